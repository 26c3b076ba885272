"""Rules about categories, and about the length and pattern of other text."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamcheck.runs.recommend.patterns import MIXED_CASE, is_blind_to_case, loose_pattern_for, pattern_for
from streamcheck.runs.recommend.profile import FEW_VALUES, LONGEST_TEXT, ColumnProfile, Profile
from streamcheck.runs.recommend.proposal import Candidate, Proposal, certain, quoted
from streamcheck.runs.recommend.shares import values_rule
from streamcheck.values.identifying import FEWEST_ROWS_SHOWN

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
        if pattern := loose_pattern_for(column.counts):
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
    """The values worth listing, if they make up nearly all rows. One that few rows have may point at someone."""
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
    evidence = f"{len(categories)} known value{'s' * (len(categories) > 1)}"
    condition = f"in [{', '.join(map(quoted, categories))}]"
    return values_rule(
        column, condition, evidence, strict=closed and len(categories) <= FEW_VALUES, may_drift=not closed
    )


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
        yield certain(Proposal(f"{rule} >= median(last(7)) {where}", "these are in every partition"))
