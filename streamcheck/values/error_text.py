"""Taking out of an error's text whatever may be a row's value."""

import re

from streamcheck.values.secrets import redact

GAP = "…"
_KEPT_AT_EACH_END = 1000

_SIZED_TYPE = r"(?:varying|(?:var)?char|character|numeric|decimal|bit|timestamp)\(\d+(?:, ?\d+)?\)|u?int\d+"
_PLACE = r"(?:on|at|in) (?:line|row|byte|position):? \d+|precision \d+, scale \d+"
_WORD = r"""[^\s()\[\]{},;"'`=]+"""
_PIECE = re.compile(
    rf"""(?P<usual>(?:{_SIZED_TYPE}|{_PLACE}|[a-z]+n't|[a-z]+\(s\)|-)(?=[\s,.:;!)]|$))"""
    rf"""|(?P<enclosed>(?<!\w)(?P<quote>["'`]).*?(?P=quote)(?!\w)|\([^()]*\)|\[[^\[\]]*\]|\{{[^{{}}]*\}})|{_WORD}""",
    re.IGNORECASE,
)
_NAME = re.compile(r"[^\W\d]\w*")


def without_values(text: str, *known: str) -> str:
    """`text` with a gap for whatever may be a row's value. `known` is the statement, and names from the catalogue.

    Quoted or bracketed text stays if `known` has it. So does any other word, or if errors are usually made of it.
    A value can hold quotes and usual words too, so from the first piece that goes to the last only names stay.
    """
    text = " ".join(redact(text).split())
    if len(text) > 2 * _KEPT_AT_EACH_END:
        text = f"{text[:_KEPT_AT_EACH_END]}{GAP}{text[-_KEPT_AT_EACH_END:]}"
    source = " ".join(redact(" ".join(known)).casefold().split())
    doubtful = [piece for piece in _PIECE.finditer(text) if not _is_harmless(piece, source)]
    if not doubtful:
        return text
    start, end = doubtful[0].start(), doubtful[-1].end()
    words = (word.rstrip(".:") for word in re.findall(_WORD, text[start:end]))
    names = [word for word in words if _is_name(word, source)]
    kept = "".join(f" {name} {GAP}" for name in list(dict.fromkeys(names))[:5])
    return text[:start] + GAP + kept + text[end:].lstrip("\"')")


def _is_harmless(piece: re.Match[str], source: str) -> bool:
    if piece["usual"]:
        return True
    if piece["enclosed"]:
        inside = piece[0][1:-1]
        return _has(source, inside) or inside.casefold() in _TYPE_NAMES or _are_names(inside, source)
    word = piece[0].rstrip(".:!?")
    return word.casefold() in _ERROR_WORDS or _has(source, word) or _are_names(word, source)


def _are_names(text: str, source: str) -> bool:
    """Such as shop.orders, or a key's columns."""
    return all(_NAME.fullmatch(part) and _has(source, part) for part in re.split(r"\.|, ", text.replace('"', "")))


def _is_name(word: str, source: str) -> bool:
    return len(word) > 1 and word.casefold() not in _ERROR_WORDS and _are_names(word, source)


def _has(source: str, text: str) -> bool:
    text = text.casefold()
    return not text or (text in source and bool(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", source)))


# The words that databases and Python build their errors from. One that is missing makes a message poorer, never unsafe.
_GRAMMAR = """
a about after again against all already also an and another any are as at be because been before being between both but
by can can't cannot could couldn't did do does doesn't don't due during each either else every for from had has have
here if in inside instead into is isn't it it's its least less many more most much must neither no non nor not of on
once one only or other out outside over same should since so some still such than that the their there these this
those through to too two under until up use used using via was were what when where whether which while with within
without would yet you your
"""
_TYPES = """
array bigint binary bit blob bool boolean bytea bytes char character date datetime datetime.date datetime.datetime
decimal decimal.decimal dict double enum float fraction hugeint inet int integer interval json jsonb list map nonetype
numeric precision real set smallint str string struct text time timedelta timestamp timestamptz tinyint tuple ubigint
uhugeint uinteger union usmallint utf-8 utf8 utinyint uuid varbinary varchar variant varying xml zone
"""
_WORDS = """
abort absolute access according add addition affect aggregate allocate allow alter ambiguous argument assign attempt
attribute automatically available bad balance base begin behavior bind binder block bound bounds bracket busy byte
callable cancel candidate capture cascade cast catalog change check class clause close code codec collation column
command commit compare comparison compile concatenate concurrent condition configuration conflict connect connection
constant constraint contain context conversion convert copy correct corrupt count create csv current cursor data
database datatype date/time day deadlock decode default deferred define delete delimiter deny depend dependency
destination detail detect dialect differ different digit dimension directory disk displacement distinct divide division
domain drop duplicate element empty encode end enough entry equal error escape evaluate exceed exception exclusion
execute exhausted exist expect explicit expression extension extra extract fail failure false few field file find finite
first foreign format found full function generate generated give given got group handle header hexadecimal hour identity
illegal image implement implicit incompatible incomplete incorrect index indices inexact infinite infinity inherit input
insert instance internal interrupt invalid io isoformat item iterable key large length limit line literal load lock
logarithm long magic malformed marked match math maximum memory minimum minute mismatch miss misuse mode modify modulo
month multiple multiplication name nan near need negative nest new not-null nothing null nullable number object occur
offset open operand operation operator option order output overflow owner parameter parentheses parenthesis parquet
parse parser partition path pattern perform permission policy position positional positive possible present previous
primary privilege process provide query quote raise random range read read-only readonly recognize record recursion
refer reference regex regexp regular relation remain rename repeat replace representation request require resolve
restrict result return revert root round routine row row-level rule scalar scale schema second security select sequence
serialization serialize server short single size small sniff source space specifier specify square start statement store
strict subquery subscript subscriptable subtraction supply support surrogate syntax table take target temporary
terminate timeout timezone token transaction trigger true truncate try tuple twice type unable undefined underflow
unexpected unicode unique unit unknown unnest unpack unrecognized unsigned unsupported unterminated update valid value
variable view violate violation window write wrong year zero
"""


def _forms(word: str) -> list[str]:
    stem = word.removesuffix("e")
    endings = [f"{word}s", f"{word}es", f"{word}(s)", f"{word}ly", f"{word[:-1]}ies", f"{word[:-1]}ied"]
    return [word, *endings, *(f"{start}{end}" for start in (stem, word + word[-1]) for end in ("ed", "ing"))]


_ERROR_WORDS = frozenset(_GRAMMAR.split()).union(*map(_forms, (_TYPES + _WORDS).split()))
_TYPE_NAMES = frozenset(_TYPES.split())
