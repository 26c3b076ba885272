"""Reading a Java regex into parts whose meaning depends on no engine, flag or locale."""

import re
import sys
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby, pairwise
from typing import Literal, NoReturn, TypeAlias

from streamcheck.engines.errors import MeasureError

Ranges: TypeAlias = tuple[tuple[int, int], ...]

_SURROGATES: Ranges = ((0xD800, 0xDFFF),)  # no engine stores them, and some refuse them in a pattern


def union(*sets: Iterable[tuple[int, int]]) -> Ranges:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(span for ranges in sets for span in ranges):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return tuple(merged)


def complement(ranges: Ranges) -> Ranges:
    edges = union(ranges, _SURROGATES, [(-1, -1), (sys.maxunicode + 1, sys.maxunicode + 1)])
    return tuple((end + 1, start - 1) for (_, end), (start, _) in pairwise(edges))


def intersection(first: Ranges, second: Ranges) -> Ranges:
    return complement(union(complement(first), complement(second)))


def spans(*pairs: str) -> Ranges:
    """Ranges from their first and last characters: spans("az", "_")."""
    return union((ord(pair[0]), ord(pair[-1])) for pair in pairs)


@lru_cache(maxsize=4096)
def either_case(ranges: Ranges, *, unicode: bool) -> Ranges:
    """Java folds only ASCII letters, unless the `u` flag is on."""
    cased = _cased() if unicode else [chr(code) for code in range(128)]
    inside = [letter for letter in cased if any(low <= ord(letter) <= high for low, high in ranges)]
    others = (other for letter in inside for other in (letter.lower(), letter.upper()) if len(other) == 1)
    return union(ranges, spans(*others))


@cache
def _cased() -> list[str]:
    return [letter for letter in map(chr, range(0x20000)) if letter.lower() != letter.upper()]


EVERYTHING = complement(())
LINE_BREAKS = spans("\n", "\r", "\x85", "\u2028\u2029")
SHORTHANDS = {
    "d": spans("09"),
    "w": spans("az", "AZ", "09", "_"),
    "s": spans(" ", "\t\r"),
    "h": spans(" ", "\t", "\xa0", "\u1680", "\u180e", "\u2000\u200a", "\u202f", "\u205f", "\u3000"),
    "v": spans("\n\r", "\x85", "\u2028\u2029"),
}
_POSIX = {
    "Lower": spans("az"),
    "Upper": spans("AZ"),
    "Alpha": spans("az", "AZ"),
    "Digit": spans("09"),
    "Alnum": spans("az", "AZ", "09"),
    "XDigit": spans("af", "AF", "09"),
    "Punct": spans("!/", ":@", "[`", "{~"),
    "Graph": spans("!~"),
    "Print": spans(" ~"),
    "Blank": spans(" ", "\t"),
    "Space": SHORTHANDS["s"],
    "Cntrl": spans("\x00\x1f", "\x7f"),
    "ASCII": spans("\x00\x7f"),
}


@lru_cache(maxsize=256)
def named(name: str) -> Ranges:
    r"""The characters of `\p{name}`: a POSIX class or a Unicode general category. Empty if it is neither."""
    if name in _POSIX:
        return _POSIX[name]
    prefix = name.removeprefix("Is").removeprefix("gc=")
    return union(
        span for category, span in _categories() if prefix and category.startswith(prefix) and category != "Cs"
    )


@cache
def _categories() -> list[tuple[str, tuple[int, int]]]:
    runs, start = [], 0
    for category, members in groupby(map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))):
        end = start + len(list(members))
        runs.append((category, (start, end - 1)))
        start = end
    return runs


_LONGEST_PATTERN = 10_000
_DEEPEST_NESTING = 50
_MOST_REPEATS = 1000
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "a": "\a", "e": "\x1b"}
_QUANTIFIER = re.compile(r"(?:([*+?])|\{([0-9]{1,9})(,([0-9]{0,9}))?\})([?+]?)")
_FLAGS = re.compile(r"\?([idmsux]*)(?:-([idmsux]*))?([:)])")
_OPENING = re.compile(r"\?(?:=|!|<=|<!|>|<([A-Za-z][A-Za-z0-9]*)>)")
_CODE_POINT = re.compile(r"x\{([0-9a-fA-F]{1,6})\}|x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})")
_SURROGATE_PAIR = re.compile(r"u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})")
_OCTAL = re.compile(r"0([0-3][0-7]{2}|[0-7]{1,2})")
_PROPERTY = re.compile(r"([pP])(?:\{([^}]*)\}|([A-Z]))")
_BACKREFERENCE = re.compile(r"([1-9])|k<(\w+)>")
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)
_IGNORED = re.compile(r"(?:\s|#[^\n]*)*", re.ASCII)


@dataclass(frozen=True)
class Characters:
    ranges: Ranges


@dataclass(frozen=True)
class Anchor:
    at: Literal["start", "end", "line start", "line end", "word edge", "no word edge"]


@dataclass(frozen=True)
class Group:
    branches: tuple[tuple["Part", ...], ...]
    opening: str = "?:"
    """What follows the parenthesis: nothing for a capturing group, else `?:`, `?=`, `?!`, `?<=`, `?<!` or `?>`."""


@dataclass(frozen=True)
class Repeat:
    part: "Part"
    fewest: int
    most: int | None
    lazy: bool


@dataclass(frozen=True)
class Backreference:
    group: int


Part: TypeAlias = Characters | Anchor | Group | Repeat | Backreference

_ESCAPED_ANCHORS = {
    "A": Anchor("start"),
    "z": Anchor("end"),
    "Z": Anchor("end"),
    "b": Anchor("word edge"),
    "B": Anchor("no word edge"),
}


def read_regex(pattern: str) -> Group:
    """The parts of `pattern`, or a MeasureError that says what is wrong with it."""
    if len(pattern) > _LONGEST_PATTERN:
        raise MeasureError(f"a regex has at most {_LONGEST_PATTERN:,} characters")
    return _RegexParser(pattern).whole()


class _RegexParser:
    def __init__(self, pattern: str) -> None:
        self._written = pattern
        self._text = _QUOTED.sub(lambda found: found[0] if found[1] is None else re.escape(found[1]), pattern)
        self._at = 0
        self._depth = 0
        self._flags: set[str] = set()
        self._groups: list[str | None] = []  # the name of each capturing group so far

    def whole(self) -> Group:
        branches = self._branches()
        if self._at < len(self._text):
            self._refuse("a ')' closes nothing")
        return Group(branches)

    def _refuse(self, reason: str) -> NoReturn:
        raise MeasureError(f'the regex "{self._written[:80]}" cannot be used: {reason}')

    def _take(self, text: str) -> bool:
        found = self._text.startswith(text, self._at)
        self._at += len(text) * found
        return found

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self._text, self._at)
        self._at = found.end() if found else self._at
        return found

    def _peek(self) -> str:
        if "x" in self._flags:
            self._match(_IGNORED)
        return self._text[self._at : self._at + 1]

    def _next(self) -> str:
        if self._at >= len(self._text):
            self._refuse("it ends too early")
        self._at += 1
        return self._text[self._at - 1]

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > _DEEPEST_NESTING:
            self._refuse(f"it is nested more than {_DEEPEST_NESTING} deep")

    def _branches(self) -> tuple[tuple[Part, ...], ...]:
        branches: list[list[Part]] = [[]]
        while self._peek() not in ("", ")"):
            if self._take("|"):
                branches.append([])
            elif part := self._atom():
                branches[-1].append(self._repeated(part))
        return tuple(map(tuple, branches))

    def _repeated(self, part: Part) -> Part:
        found = self._peek() and self._match(_QUANTIFIER)
        if not found:
            return part
        most: int | None
        if found[1]:
            fewest, most = int(found[1] == "+"), 1 if found[1] == "?" else None
        else:
            fewest = int(found[2])
            most = fewest if not found[3] else int(found[4]) if found[4] else None
        if not fewest <= (fewest if most is None else most) <= _MOST_REPEATS:
            self._refuse(f"{found[0]} must count upwards, to at most {_MOST_REPEATS}")
        repeat = Repeat(part, fewest, most, lazy=found[5] == "?")
        return Group(((repeat,),), "?>") if found[5] == "+" else repeat

    def _atom(self) -> Part | None:
        character = self._next()
        if character == "(":
            return self._group()
        if character == "[":
            return Characters(self._class())
        if character == ".":
            breaks = spans("\n") if "d" in self._flags else LINE_BREAKS
            return Characters(EVERYTHING if "s" in self._flags else complement(breaks))
        if character == "^":
            return Anchor("line start" if "m" in self._flags else "start")
        if character == "$":
            return Anchor("line end" if "m" in self._flags else "end")
        if character in "*+?{":
            self._refuse(f"'{character}' has nothing to repeat; write \\{character} for the character itself")
        if character != "\\":
            return Characters(self._folded(spans(character)))
        if found := self._match(_BACKREFERENCE):
            return self._backreference(found)
        if anchor := _ESCAPED_ANCHORS.get(self._text[self._at : self._at + 1]):
            self._at += 1
            return anchor
        return Characters(self._shorthand() or self._folded(spans(self._escaped_character())))

    def _group(self) -> Group | None:
        outer_flags, opening = self._flags, ""
        if found := self._match(_FLAGS):
            self._flags = (self._flags | set(found[1])) - set(found[2] or "")
            if found[3] == ")":
                return None
            opening = "?:"
        elif (found := self._match(_OPENING)) and not found[1]:
            opening = found[0]
        elif not found and self._peek() == "?":
            self._refuse(f"'({self._text[self._at : self._at + 2]}' is not supported")
        else:
            self._groups.append(found[1] if found else None)
        self._descend()
        branches = self._branches()
        if not self._take(")"):
            self._refuse("a '(' is never closed")
        self._flags, self._depth = outer_flags, self._depth - 1
        return Group(branches, opening)

    def _backreference(self, found: re.Match[str]) -> Backreference:
        number = int(found[1]) if found[1] else self._groups.index(found[2]) + 1 if found[2] in self._groups else 0
        if not 0 < number <= min(len(self._groups), 9) or "i" in self._flags:
            self._refuse("a backreference needs one of the first nine groups before it, and cannot ignore case")
        return Backreference(number)

    def _class(self) -> Ranges:
        if re.match(r":[a-z]+:\]", self._text[self._at : self._at + 12]):
            self._refuse(r"Java has no [:name:] classes; write \p{Alpha}, \p{Digit} and so on")
        self._descend()
        negated = self._take("^")
        members: list[Ranges] = []
        allowed, first = EVERYTHING, True
        while self._peek() != "]" or first:
            if self._take("&&"):
                allowed, members = intersection(allowed, union(*members)), []
            else:
                members.append(self._class() if self._take("[") else self._range())
            first = False
        self._at, self._depth = self._at + 1, self._depth - 1
        ranges = intersection(allowed, union(*members))
        return complement(ranges) if negated else ranges

    def _range(self) -> Ranges:
        escaped = self._take("\\")
        if escaped and (shorthand := self._shorthand()):
            return shorthand
        low = high = self._escaped_character() if escaped else self._next()
        if not self._text.startswith(("-]", "-["), self._at) and self._take("-"):
            high = self._escaped_character() if self._take("\\") else self._next()
        if low > high:
            self._refuse(f"the range {low}-{high} runs backwards")
        return self._folded(spans(low + high))

    def _folded(self, ranges: Ranges) -> Ranges:
        return either_case(ranges, unicode="u" in self._flags) if "i" in self._flags else ranges

    def _shorthand(self) -> Ranges:
        r"""The class that follows a backslash, such as \d or \P{L}; empty if something else follows."""
        letter = self._text[self._at : self._at + 1]
        if found := self._match(_PROPERTY):
            ranges = self._folded(named(found[2] or found[3] or ""))
            if not ranges:
                self._refuse(rf"\{found[0]} is neither a POSIX class nor a Unicode general category")
        elif letter.isascii() and letter.lower() in SHORTHANDS:
            ranges = SHORTHANDS[self._next().lower()]
        else:
            return ()
        return complement(ranges) if letter.isupper() else ranges

    def _escaped_character(self) -> str:
        if found := self._match(_SURROGATE_PAIR):
            return bytes.fromhex(found[1] + found[2]).decode("utf-16-be")
        if found := self._match(_CODE_POINT):
            code = int(found[1] or found[2] or found[3], 16)
            if code > sys.maxunicode or 0xD800 <= code <= 0xDFFF:
                self._refuse(rf"\{found[0]} is not a character")
            return chr(code)
        if found := self._match(_OCTAL):
            return chr(int(found[1], 8))
        character = self._next()
        if character == "c":
            return chr(ord(self._next()) ^ 64)
        if character.isascii() and character.isalnum() and character not in _CONTROLS:
            self._refuse(rf"\{character} is not supported")
        return _CONTROLS.get(character, character)
