"""Rules that hold a column's statistic to its own past: a forecast, or a plain ratio where that would be noisy."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamcheck.checks.anomaly.medians import Floats, quantile, trailing_medians
from streamcheck.runs.recommend.personal import HIDE_VALUES
from streamcheck.runs.recommend.profile import ENOUGH_PARTITIONS, ColumnProfile
from streamcheck.runs.recommend.proposal import Proposal, percent, quoted, round_up

_RECENT = 7
_DEVIATIONS = 5.5
# A ratio leaves room for the seasons, unless that makes it too wide to catch even a slip of units.
_LEAST_RATIO = 1.4
_LEAST_FOR_ENTROPY = 1.2
_WIDEST_RATIO = 25
FOR_SLIPS_ONLY = 5
"""The least ratio for what may jump by itself, and is only to be held to its order of magnitude."""


def forecast_of(statistic: str, column: ColumnProfile, evidence: str, fallback: Proposal | None = None) -> Proposal:
    return Proposal(f'DetectAnomalies "{statistic}" {quoted(column.name)}', evidence, fallback=fallback)


def mix_proposal(column: ColumnProfile, personal: bool, edges: Sequence[str] = ()) -> Proposal:
    """It sees one value take over, even a valid one, and a common value go."""
    rule = f'DetectAnomalies "Distribution" {quoted(column.name)}' + HIDE_VALUES * personal
    if not column.values:
        return Proposal(rule, "once it is filled, its mix of values is learnt")
    entropies = np.array([_entropy(counts) for counts in column.counts_by_partition.values()])
    commonest = column.counts.most_common(1)[0][1] / len(column.values)
    evidence = f"the commonest value has {percent(commonest)} of the rows" if commonest > 0.01 else "no value is common"
    floor = floor_under("Entropy", column, entropies, "no one value takes over", _LEAST_FOR_ENTROPY)
    plain = Proposal(rule, evidence, fallback=floor, is_broad=True)
    return Proposal(f'{rule} with edges = "{", ".join(edges)}"', evidence, fallback=plain) if edges else plain


def usual_step(values: Floats) -> float:
    """How much a statistic usually changes from one partition to the next, as a share of its size."""
    size = abs(float(np.median(values)))
    return quantile(np.abs(np.diff(values)), 0.75) / size if size and len(values) > 1 else math.inf


def bounds_around(column: ColumnProfile, means: Floats, evidence: str, least: float = _LEAST_RATIO) -> Proposal | None:
    fall, rise = _ratio(means, -1, least), _ratio(means, 1, least)
    if not (fall and rise):
        return floor_under("Mean", column, means, evidence, least)
    recent = f"median(last({_RECENT}))"
    return Proposal(f"Mean {quoted(column.name)} between ({recent} / {fall}) and ({recent} * {rise})", evidence)


def floor_under(statistic: str, column: ColumnProfile, values: Floats, evidence: str, least: float) -> Proposal | None:
    fall = _ratio(values, -1, least)
    rule = f"{statistic} {quoted(column.name)} >= median(last({_RECENT})) / {fall}"
    return Proposal(rule, evidence) if fall else None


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
