"""Rules on one column: that it is required, and its closed list, sign or format."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from statistics import NormalDist, fmean, median
from typing import Any

from streamcheck.recommend.formats import pattern_for
from streamcheck.recommend.profile import ColumnProfile, Profile
from streamcheck.recommend.proposal import FEWEST_BY_CHANCE, FEWEST_ROWS, Kind, Proposal
from streamcheck.values.privacy import FEWEST_ROWS_SHOWN, named_like_a_measure, named_like_identifier, words_of

_LONGEST_LIST = 12
_RAREST_SHARE = 0.01  # where one value is rarer, others are likely to be rarer still, and not seen yet
_FEWEST_FOR_A_FORMAT = 10  # distinct values
# There will be more of these, however long the list has stood still.
_OPEN_ENDED = re.compile(
    r"id|name|version|country|city|currency|language|locale|store|shop|site|product|brand|vendor|supplier|campaign"
    r"|month|quarter|season"
)


def column_proposals(profile: Profile) -> Iterator[Proposal]:
    """Of rules of one kind, the earlier are kept: those on identifiers and measures, and constant columns last."""
    for column in sorted(profile.columns, key=lambda column: (len(column.counts) == 1, not _is_central(column))):
        if column.name in profile.partition_columns or column.counts.total() < FEWEST_ROWS:
            continue
        name, conditions = column.name, list(_conditions(column, profile))
        is_listed = any(kind is Kind.LIST for kind, _, _ in conditions)
        if column.is_complete and (is_listed or _is_central(column) or not profile.is_short):
            yield Proposal(Kind.REQUIRED, (name,), f'IsComplete "{name}"', "never NULL", refuses_null=True)
        for kind, condition, evidence in conditions:
            # NULLs are left to IsComplete or the monitor, so that one cause fails one rule.
            rule = f'ColumnValues "{name}" {condition} where "`{name}` is not null"'
            hides = column.is_numeric and column.is_personal  # or results would hold its least value
            yield Proposal(kind, (name,), rule + ' with hideValues = "true"' * hides, evidence)


def _is_central(column: ColumnProfile) -> bool:
    return named_like_identifier(column.name) or named_like_a_measure(column.name)


def _conditions(column: ColumnProfile, profile: Profile) -> Iterator[tuple[Kind, str, str]]:
    values = column.counts
    if column.kind == "text" and _is_closed(column, profile):
        listed = ", ".join(f'"{value}"' for value in sorted(values))
        yield Kind.LIST, f"in [{listed}]", "each is common, and no other came"
    elif column.kind == "text" and len(values) >= _FEWEST_FOR_A_FORMAT and not profile.is_short:
        if pattern := pattern_for(values):
            yield Kind.FORMAT, f'matches "{pattern}"', "every value has this form"
    elif column.kind == "integer" and set(values) == {0, 1} and _is_closed(column, profile):
        yield Kind.LIST, "in [0, 1]", "a flag"
    elif column.is_numeric and not named_like_identifier(column.name) and _keeps_its_sign(column, profile):
        kind = Kind.SIGN if column.kind == "number" or named_like_a_measure(column.name) else Kind.SIGN_OF_A_CODE
        yield (kind, ">= 0", "never negative") if max(values) > 0 else (kind, "<= 0", "never positive")


def _is_closed(column: ColumnProfile, profile: Profile) -> bool:
    """A few values that may be shown, each of them common and in use in each quarter of the time."""
    values = column.counts
    if not 2 <= len(values) <= _LONGEST_LIST or column.is_personal or not profile.varies(column):
        return False
    if min(values.values()) < max(FEWEST_ROWS_SHOWN, _RAREST_SHARE * values.total()):
        return False
    # Values tail off. One more, as much rarer as the steepest step so far, must have had its chance to come.
    counts = sorted(values.values())
    steepest = min(rarer / commoner for rarer, commoner in pairwise(counts))
    if counts[0] * steepest * sum(profile.rows.values()) / len(column.cells) < FEWEST_BY_CHANCE:
        return False
    if any(map(_OPEN_ENDED.fullmatch, words_of(column.name)[-1:])):
        return False
    if column.kind == "text":
        # A value with a digit is one of a series, and values that all have several words may be people's names.
        is_plain = all(re.fullmatch(r"[^\d\"\\{\x00-\x1f]{1,60}", value) for value in values)
        if not is_plain or all(re.search(r"\w[ .,]+\w", value) for value in values):
            return False
    seen = {each for each in set(zip(profile.quarters, column.cells, strict=True)) if each[1] is not None}
    return len(seen) == len(set(profile.quarters)) * len(values)


def _keeps_its_sign(column: ColumnProfile, profile: Profile) -> bool:
    """Zero must be a wall, by the name, the zeros or the spread. A summer's temperatures have yet to reach it."""
    if column.has_both_signs or len(column.counts) < 2 or not all(map(math.isfinite, column.counts)):
        return False
    if named_like_a_measure(column.name):
        # Where refunds make `net_amount` negative, they will reach `tax_amount` too.
        alike = (other for other in profile.columns if words_of(other.name)[-1:] == words_of(column.name)[-1:])
        return not any(other.has_both_signs for other in alike)
    beyond_zero = median(map(_share_beyond_zero, profile.by_partition(column).values()))
    return max(column.counts[0], beyond_zero * column.counts.total()) >= FEWEST_BY_CHANCE


def _share_beyond_zero(values: list[Any]) -> float:
    """Of a bell curve with their mean and spread."""
    largest = max(abs(float(value)) for value in values) or 1  # so that no square overflows
    sizes = [abs(float(value)) / largest for value in values]
    mean = fmean(sizes)
    spread = math.sqrt(fmean((size - mean) ** 2 for size in sizes))
    return NormalDist(mean, spread).cdf(0) if spread else 0
