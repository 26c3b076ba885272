"""Rules about categories, and about the length and pattern of other text."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from streamcheck.recommend.profile import FEW_VALUES, LONGEST_TEXT, ColumnProfile, Profile
from streamcheck.recommend.proposal import Candidate, Proposal, certain, quoted, values_rule
from streamcheck.values.numbers import count_of
from streamcheck.values.privacy import FEWEST_ROWS_SHOWN

_COVERAGE = 0.96
# Each trait of a pattern may leave out this share of the values, or one odd value would loosen it for all.
_ODD = 0.015
_MOST_SHAPES = 3
_MOST_WORDS = 8
_MANY_VALUES = 30
_SLOT = "w"  # stands for a word in a layout, such as w-w
_WORD = re.compile(r"[A-Za-z0-9]+")
_RUN = re.compile(r"[A-Z]+|[a-z]+|[0-9]+")
_CLASSES = {"A-Z": re.compile("[A-Z]"), "a-z": re.compile("[a-z]"), "0-9": re.compile("[0-9]")}
# Quotes and backslashes are left out, as each engine would want them escaped in its own way.
_PUNCTUATION = " !#$%&()*+,./:;<=>?@_{|}~-"
_SPECIAL = "$()*+.?{|}"
# For text of which little else can be said, its case and padding; the strictest comes first.
_LOOSE = ("[^a-z ]+", "[^A-Z ]+", "[^a-z]*[^a-z ]", "[^A-Z]*[^A-Z ]", ".*[a-z](.*[^ ])?", ".*[^ ]")
# Written so that no engine has to backtrack far on a long text.
MIXED_CASE = "[^A-Za-z]*([A-Z][^a-z]*[a-z]|[a-z][^A-Z]*[A-Z]).*"

Trait = TypeVar("Trait", bound=Hashable)


def pattern_for(counts: Counter[str], may_grow: bool) -> str | None:
    """A pattern that nearly all values match. With `may_grow`, numbers may get longer, as a counter does."""
    return _first_to_cover(_patterns(counts, may_grow), counts)


def is_blind_to_case(pattern: str | None, counts: Counter[str]) -> bool:
    """Whether most values have both cases, and would still match if they lost one."""
    mixed = Counter({value: count for value, count in counts.items() if re.fullmatch(MIXED_CASE, value)})

    def still_match(change: Callable[[str], str]) -> int:
        return sum(count for value, count in mixed.items() if not pattern or re.fullmatch(pattern, change(value)))

    return 2 * max(still_match(str.lower), still_match(str.upper)) > counts.total()


def _patterns(counts: Counter[str], may_grow: bool) -> Iterator[str]:
    """The strictest first."""
    shapes: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for value, count in counts.items():
        shapes[_WORD.sub(_SLOT, value), *map(_case_of, _WORD.findall(value))][value] = count
    usable = [shape for shape in shapes if set(shape[0]) <= {_SLOT, *_PUNCTUATION} and 1 < len(shape) <= _MOST_WORDS]
    usable.sort(key=lambda shape: -shapes[shape].total())
    spelt = [_spell(shape[0], shapes[shape], may_grow) for shape in usable[:_MOST_SHAPES]]
    yield from ("|".join(spelt[:many]) for many in range(1, len(spelt) + 1))
    yield from _loose_patterns(counts)


def _first_to_cover(patterns: Iterable[str], counts: Counter[str]) -> str | None:
    return next((pattern for pattern in patterns if _covers(pattern, counts)), None)


def _covers(pattern: str, counts: Counter[str]) -> bool:
    matches = re.compile(pattern).fullmatch
    return sum(count for value, count in counts.items() if matches(value)) >= _COVERAGE * counts.total()


def _usual(weighted: Iterable[tuple[Trait, int]]) -> list[Trait]:
    """The traits, without the rarest ones, which together may make up the share `_ODD`."""
    counts = _tally(weighted)
    usual, left = [], counts.total()
    for trait, count in counts.most_common():
        if left > _ODD * counts.total():
            usual.append(trait)
        left -= count
    return usual


def _case_of(word: str) -> str:
    return "upper" if word == word.upper() else "lower" if word.islower() else "title" if word[0].isupper() else "mixed"


def _spell(layout: str, values: Counter[str], may_grow: bool) -> str:
    places = zip(*map(_WORD.findall, values), strict=True)
    words = (_word(_tally(zip(place, values.values(), strict=True)), may_grow) for place in places)
    return "".join(next(words) if mark == _SLOT else f"[{mark}]" if mark in _SPECIAL else mark for mark in layout)


def _tally(weighted: Iterable[tuple[Trait, int]]) -> Counter[Trait]:
    tally: Counter[Trait] = Counter()
    for trait, count in weighted:
        tally[trait] += count
    return tally


def _word(words: Mapping[str, int], may_grow: bool) -> str:
    """Run by run, as in [A-Z]{2}[0-9]+, if all the words are built alike; otherwise as one class."""
    runs = [_RUN.findall(word) for word in words]
    if len({tuple(_classes_in(run[0]) for run in word) for word in runs}) == 1:
        places = zip(*runs, strict=True)
        return "".join(_repeated(_tally(zip(place, words.values(), strict=True)), may_grow) for place in places)
    if all(_case_of(word) == "title" for word in words):
        return "[A-Z][A-Za-z0-9]*[a-z][A-Za-z0-9]*"
    return _repeated(words, may_grow)


def _repeated(texts: Mapping[str, int], may_grow: bool) -> str:
    classes = _classes_in("".join(texts))
    lengths = _usual((len(text), count) for text, count in texts.items())
    shortest, longest = min(lengths), max(lengths)
    if shortest < longest and (len(texts) < _MANY_VALUES or longest - shortest > 1):
        return f"[{classes}]+"
    if may_grow and classes == "0-9" and not any(text.startswith("0") for text in texts):
        return f"[0-9]{{{shortest},}}"
    if shortest < longest:
        return f"[{classes}]{{{shortest},{longest}}}"
    return f"[{classes}]" if longest == 1 else f"[{classes}]{{{longest}}}"


def _loose_patterns(counts: Counter[str]) -> Iterator[str]:
    """Patterns that say nothing of lengths or words. Names and titles, for example, only begin and end alike."""
    first, second, last = (_class_at(place, counts) for place in (0, 1, -1))
    if first and last:
        absent = [name for name in ("a-z", "A-Z") if _covers(f"[^{name}]*", counts)]
        middle = f"[^{absent[0]}]*" if absent else ".*"
        yield from [f"{first}{second}({middle}{last})?"] if second else []
        yield f"{first}({middle}{last})?"
    yield from _LOOSE


def _class_at(place: int, counts: Counter[str]) -> str | None:
    marks = ((value[place], count) for value, count in counts.items() if len(value) > max(place, 0))
    usual = _usual((_classes_in(mark) or mark, count) for mark, count in marks)
    members = [member for member in (*_CLASSES, *_PUNCTUATION) if member in usual]
    return f"[{''.join(members)}]" if usual and len(members) == len(usual) else None


def _classes_in(text: str) -> str:
    return "".join(name for name, member in _CLASSES.items() if member.search(text))


_MOST_CATEGORIES = 120
_MOST_SEGMENTS = 40
_SMALLEST_SEGMENT = 5
_DEVIATIONS_FROM_NONE = 2.8
# Short, on one line, free of what needs escaping, and not what DQDL would read as a date or a time.
_LISTABLE = re.compile(r"(?!\d{1,2}:\d\d|\d{4}-\d\d-\d\d)[^\"\\{\x00-\x1f]{0,60}")


def text_candidates(column: ColumnProfile, profile: Profile, personal: bool) -> Iterator[Candidate]:
    if categories := [] if personal else _categories(column):
        yield _category_candidate(column, categories)
        return
    longest = max(map(len, column.counts))
    if column.describes_partition and len(column.counts) < FEW_VALUES and not any(map(str.isdigit, column.values[0])):
        # "Jan" and "Feb" do not say how long the next month's name is.
        if pattern := _first_to_cover(_loose_patterns(column.counts), column.counts):
            yield values_rule(column, f"matches {quoted(pattern)}", "the usual case", may_drift=True)
        return
    may_grow = column.nearly_unique or column.describes_partition or column.moves
    if longest < LONGEST_TEXT:
        pattern = pattern_for(column.counts, may_grow)
        has_counter = pattern is not None and ",}" in pattern
        yield certain(_length(column, may_change=has_counter or profile.is_short))
        if pattern:
            yield values_rule(column, f"matches {quoted(pattern)}", "the usual form")
        if is_blind_to_case(pattern, column.counts):
            yield values_rule(column, f"matches {quoted(MIXED_CASE)}", "it has both cases", may_drift=True)


def _categories(column: ColumnProfile) -> list[str]:
    """The values worth listing, if they make up nearly all rows. A rare value could identify someone."""
    common = (value for value, count in column.counts.items() if count >= FEWEST_ROWS_SHOWN)
    listed = list(filter(_LISTABLE.fullmatch, common))
    covered = sum(column.counts[value] for value in listed) / len(column.values)
    will_last = column.recurs or not (column.describes_partition or column.moves)
    # Where most of the values are rare, more are to come.
    is_whole = covered >= 0.95 and 2 * len(listed) >= len(column.counts)
    return sorted(listed) if len(listed) <= _MOST_CATEGORIES and is_whole and will_last else []


def _category_candidate(column: ColumnProfile, categories: list[str]) -> Candidate:
    groups = list(column.counts_by_partition.values())
    early = set().union(*groups[: len(groups) // 4 + 1])
    closed = len(categories) == len(column.counts) == len(early)
    is_strict = closed and len(categories) <= FEW_VALUES
    condition = f"in [{', '.join(map(quoted, categories))}]"
    evidence = count_of(len(categories), "known value")
    return values_rule(column, condition, evidence, strict=is_strict, may_drift=not closed)


def _length(column: ColumnProfile, may_change: bool) -> Proposal:
    """This rule takes no threshold, so it leaves room for the one odd row."""
    shortest, longest = min(map(len, column.counts)), max(map(len, column.counts))
    if shortest == longest:
        condition = f"between {shortest - 1} and {shortest + 3}" if may_change else f"= {shortest}"
        evidence = f"always {shortest} characters"
    else:
        room = longest - shortest + 1 + 2 * may_change
        condition = f"between {shortest - room} and {longest + room}" if shortest >= room else f"< {longest + room}"
        evidence = f"{shortest} to {longest} characters"
    return Proposal(f"ColumnLength {quoted(column.name)} {condition}{column.without_nulls}", evidence)


def segment_candidates(column: ColumnProfile, profile: Profile) -> Iterator[Candidate]:
    """One rule that notices when a value that every partition has is gone, however few rows go with it."""
    groups = column.counts_by_partition.values()
    smallest = _SMALLEST_SEGMENT * (4 if profile.is_short else 1)

    def is_regular(value: Any) -> bool:
        if "'" in str(value) or not _LISTABLE.fullmatch(str(value)):
            return False
        counts = sorted(counts[value] for counts in groups)
        shares = np.array([counts[value] / counts.total() for counts in groups])
        # Rows that come in bursts can be many on one day and none on the next.
        steady = np.median(shares) - _DEVIATIONS_FROM_NONE * shares.std() > 0
        return bool(steady) and counts[len(counts) // 25] >= smallest

    regular = sorted(value for value, _ in column.counts.most_common(_MOST_SEGMENTS) if is_regular(value))
    if len(regular) < 2:
        return
    rule, count = f"DistinctValuesCount {quoted(column.name)}", len(regular)
    if count == len(column.counts) <= FEW_VALUES:
        yield certain(
            Proposal(f"{rule} >= {count}{column.where_filled}", f"each of the {count} values is in every partition")
        )
    elif count > FEW_VALUES or profile.is_short:  # the forecast of its distribution watches only the commonest
        where = f'where "{column.sql} in ({", ".join(map(repr, regular))})"'
        yield certain(Proposal(f"{rule} >= median(last(7)) {where}", "these are in every partition", "history"))
