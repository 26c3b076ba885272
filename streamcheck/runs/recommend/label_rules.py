"""Rules about a column that holds one value a partition, such as its month or a batch's number."""

from collections.abc import Iterator

import numpy as np

from streamcheck.runs.recommend.forecast_rules import FOR_SLIPS_ONLY, bounds_around
from streamcheck.runs.recommend.profile import FEW_VALUES, ColumnProfile, Profile
from streamcheck.runs.recommend.proposal import Candidate, Proposal, certain, quoted
from streamcheck.runs.recommend.shares import values_rule
from streamcheck.values.identifying import FEWEST_ROWS_SHOWN

_DATE_PARTS = {"year": "between 1899 and 3000", "month": "between 0 and 13", "day": "between 0 and 32"}


def label_candidates(column: ColumnProfile, profile: Profile, personal: bool) -> Iterator[Candidate]:
    part = _date_part(column) if column.kind == "integer" else None
    if part and profile.date_column:
        condition = f"{column.sql} <> {part}({profile.date_column.sql})"
        yield certain(Proposal(f'RowCount = 0 where "{condition}"', f"it is the partition's {part}"))
        return
    if part:
        yield values_rule(column, _DATE_PARTS[part], f"the partition's {part}", strict=True)
    elif column.kind == "integer" and column.recurs and _are_categories(column) and not personal:
        yield values_rule(column, f"in {sorted(column.counts)}", "its known values", may_drift=True)
    elif column.kind == "integer" and min(column.counts) > 0:
        # A short history may not have reached hour 0 or weekday 0.
        condition, evidence = (">= 0", "not negative") if profile.is_short else ("> 0", "positive")
        yield values_rule(column, condition, evidence, strict=True)
    if not profile.is_short:
        if column.kind in ("integer", "number") and not (personal or column.recurs or column.named_like_a_date):
            values = np.array([next(iter(counts)) for counts in column.counts_by_partition.values()], dtype=float)
            yield certain(bounds_around(column, values, "it keeps its size", FOR_SLIPS_ONLY))
        rule = f"DistinctValuesCount {quoted(column.name)} <= 1{column.without_nulls}"
        yield certain(Proposal(rule, "one value in each partition"))


def _are_categories(column: ColumnProfile) -> bool:
    return len(column.counts) <= FEW_VALUES and min(column.counts.values()) >= FEWEST_ROWS_SHOWN


def _date_part(column: ColumnProfile) -> str | None:
    groups = column.counts_by_partition
    for part in _DATE_PARTS:
        # On 1 January alone, only the name can tell the day from the month.
        is_told = len(column.counts) > 1 or part in column.name.lower() or part == "year"
        if is_told and all(getattr(partition.wall_start, part) in counts for partition, counts in groups.items()):
            return part
    return None
