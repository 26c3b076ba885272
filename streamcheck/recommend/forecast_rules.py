"""Rules that hold a column's statistic to its own history: a forecast, or a plain ratio where that would be noisy."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamcheck.checks.anomaly.model import Floats, quantile, trailing_medians
from streamcheck.recommend.profile import ENOUGH_PARTITIONS, FEW_VALUES, HIDE_VALUES, ColumnProfile, Profile
from streamcheck.recommend.proposal import Candidate, Proposal, certain, percent, quoted, round_up, values_rule
from streamcheck.values.privacy import FEWEST_ROWS_SHOWN

_RECENT = 7
_DEVIATIONS = 5.5
# A ratio leaves room for the seasons, unless that makes it too wide to catch even a slip of units.
_LEAST_RATIO = 1.4
_LEAST_FOR_ENTROPY = 1.2
_WIDEST_RATIO = 25
FOR_SLIPS_ONLY = 5
"""The least ratio for a statistic that jumps in normal data, so that only a change of units should alarm."""


def forecast_of(statistic: str, arguments: str, evidence: str, fallback: Proposal | None = None) -> Proposal:
    return Proposal(f'DetectAnomalies "{statistic}" {arguments}', evidence, "forecast", fallback=fallback)


def mix_proposal(column: ColumnProfile, personal: bool, edges: Sequence[str] = ()) -> Proposal:
    """A rule that fails when one value takes over, even a valid one, or when a common value disappears."""
    rule = f'DetectAnomalies "Distribution" {quoted(column.name)}' + HIDE_VALUES * personal
    if not column.values:
        return Proposal(rule, "once it is filled, its mix of values is learnt", "forecast")
    entropies = np.array([_entropy(counts) for counts in column.counts_by_partition.values()])
    commonest = column.counts.most_common(1)[0][1] / len(column.values)
    evidence = f"the commonest value has {percent(commonest)} of the rows" if commonest > 0.01 else "no value is common"
    floor = floor_under("Entropy", column, entropies, "no one value takes over", _LEAST_FOR_ENTROPY)
    plain = Proposal(rule, evidence, "forecast", fallback=floor, is_broad=True)
    if not edges:
        return plain
    return Proposal(f'{rule} with edges = "{", ".join(edges)}"', evidence, "forecast", fallback=plain)


def usual_step(values: Floats) -> float:
    """How much a statistic usually changes from one partition to the next, as a share of its size."""
    size = abs(float(np.median(values)))
    return quantile(np.abs(np.diff(values)), 0.75) / size if size and len(values) > 1 else math.inf


def bounds_around(column: ColumnProfile, means: Floats, evidence: str, least: float = _LEAST_RATIO) -> Proposal | None:
    fall, rise = _ratio(means, -1, least), _ratio(means, 1, least)
    if not (fall and rise):
        return floor_under("Mean", column, means, evidence, least)
    recent = f"median(last({_RECENT}))"
    rule = f"Mean {quoted(column.name)} between ({recent} / {fall}) and ({recent} * {rise})"
    return Proposal(rule, evidence, "history")


def floor_under(statistic: str, column: ColumnProfile, values: Floats, evidence: str, least: float) -> Proposal | None:
    fall = _ratio(values, -1, least)
    rule = f"{statistic} {quoted(column.name)} >= median(last({_RECENT})) / {fall}"
    return Proposal(rule, evidence, "history") if fall else None


def _ratio(values: Floats, side: int, least: float) -> str | None:
    """How many times a positive statistic may lie below (-1) or above (1) its recent median."""
    if len(values) < ENOUGH_PARTITIONS or values.min() <= 0:
        return None
    logs = np.log(values)
    strays = np.maximum(side * (logs - trailing_medians(logs, _RECENT)[:-1])[_RECENT:], 0)
    reach = max(_DEVIATIONS * math.sqrt(2 * float(np.mean(strays**2))), math.log(least))
    return round_up(math.exp(reach)) if reach < math.log(_WIDEST_RATIO) else None


def _entropy(counts: Counter[Any]) -> float:
    shares = np.array(list(counts.values())) / counts.total()
    return float(-(shares * np.log(shares)).sum())


_DATE_PARTS = {"year": "between 1899 and 3000", "month": "between 0 and 13", "day": "between 0 and 32"}


def label_candidates(column: ColumnProfile, profile: Profile, personal: bool) -> Iterator[Candidate]:
    part = _date_part(column) if column.kind == "integer" else None
    if part and profile.date_column:
        condition = f"{column.sql} <> {part}({profile.date_column.sql})"
        yield certain(Proposal(f'RowCount = 0 where "{condition}"', f"it is the partition's {part}"))
        return
    are_categories = len(column.counts) <= FEW_VALUES and min(column.counts.values()) >= FEWEST_ROWS_SHOWN
    if part:
        yield values_rule(column, _DATE_PARTS[part], f"the partition's {part}", strict=True)
    elif column.kind == "integer" and column.recurs and are_categories and not personal:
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


def _date_part(column: ColumnProfile) -> str | None:
    groups = column.counts_by_partition
    for part in _DATE_PARTS:
        # On 1 January alone, only the name can tell the day from the month.
        is_told = len(column.counts) > 1 or part in column.name.lower() or part == "year"
        if is_told and all(getattr(partition.wall_start, part) in counts for partition, counts in groups.items()):
            return part
    return None
