"""How a guess from the sample becomes a rule: it names what to measure, and is then fitted to the measurements."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from functools import partial
from typing import Literal

import numpy as np

from streamcheck.checks.anomaly.model import Floats, quantile
from streamcheck.recommend.profile import ENOUGH_PARTITIONS, HIDE_VALUES, ColumnProfile, looks_personal

Basis = Literal["fixed", "history", "forecast"]
"""What a rule compares with: a constant, earlier values through `last()`, or the range that DetectAnomalies expects."""


@dataclass(frozen=True)
class Proposal:
    rule: str
    evidence: str
    basis: Basis = "fixed"
    essential: bool = False
    """Kept even if it alarms now and then, as long as it is not plainly noisy."""
    fallback: "Proposal | None" = None
    """A blunter rule, to use if this one turns out to be noisy."""
    is_broad: bool = False
    """It catches many faults that its fallback misses, so it is kept even after one alarm."""

    @property
    def with_fallbacks(self) -> list["Proposal"]:
        return [self, *(self.fallback.with_fallbacks if self.fallback else ())]


@dataclass(frozen=True)
class Measurements:
    """What a probe measured in each partition that gave a number, and how many rows that was about."""

    values: Floats
    rows: Floats


@dataclass(frozen=True)
class Candidate:
    probes: tuple[str, ...]
    """DQDL rules that are run only for the values they measure."""
    fit: Callable[..., Iterable[Proposal | None]]
    """Takes a Measurements for each probe. None stands for a rule that turned out not to fit."""


def certain(*proposals: Proposal | None) -> Candidate:
    return Candidate((), lambda: proposals)


def quoted(text: str) -> str:
    """Names and values that would need escaping never get this far."""
    return f'"{text}"'


def _rounded(value: float, digits: int = 2, *, rounding: str) -> str:
    """To significant digits, and never with an exponent, which DQDL cannot read."""
    number = Decimal(f"{value:.12g}")
    rounded = number.quantize(Decimal(1).scaleb(number.adjusted() - digits + 1), rounding)
    return f"{rounded.normalize():f}" if rounded else "0"


round_down = partial(_rounded, rounding=ROUND_FLOOR)
round_up = partial(_rounded, rounding=ROUND_CEILING)


def span(values: Floats) -> str:
    """The least and the greatest value, for a comment."""
    low, high = round_down(values.min(), 3), round_up(values.max(), 3)
    return f"always {low}" if low == high else f"seen from {low} to {high}"


def percent(share: float) -> str:
    """Rounded down, so that only all is 100%."""
    return f"{math.floor(share * 1000 + 1e-9) / 10:g}%"


# A ruleset has dozens of these bounds, and should be quiet on 99 days of 100.
_FALSE_ALARMS = 0.0005
_SIMULATED_PARTITIONS = 20_000
# Outside causes, such as weather or a sale, give a share longer tails than sampling does. Student's t models them.
_TAIL_DEGREES = 5
_UNSEEN_VARIATION = 0.1  # as a share of the most that there could be
_QUIET_SEASON = 0.4  # of the rows that were seen
_LEAST_MARGIN = 0.01
_LEAST_DRIFT = 0.04
# Room for stray rows, in units of 1 / sqrt(rows): 2 rows of 30, 4 of 100, 14 of 1,000.
_STRAYS = 0.45
_WIDEST_FOR_STRAYS = 0.08
_STEADY_MARGIN = 0.05
# A rule that lets most rows be wrong is not worth reading.
_WIDEST_MARGIN = 0.6
_INCIDENTS_PER_PARTITION = 0.04


@dataclass(frozen=True)
class ShareBound:
    usual: float
    lowest_seen: float
    least: float
    partitions: int

    @property
    def margin(self) -> float:
        return self.usual - self.least

    @property
    def is_useful(self) -> bool:
        return self.least > _LEAST_DRIFT and self.margin <= _WIDEST_MARGIN

    @property
    def fixed(self) -> str:
        return f">= {math.floor(self.least * 100 + 1e-9) / 100:g}"

    def proposal(self, rule: str, evidence: str, *, follows: bool, fallback: Proposal | None = None) -> Proposal:
        """`rule` with this bound at its end. With `follows`, the bound is a distance below the recent median."""
        # With one partition there may never be a history, as for a table that is checked only by hand.
        if not follows or self.partitions == 1:
            return Proposal(f"{rule} {self.fixed}", evidence, fallback=fallback)
        distance = math.ceil(max(self.margin, _LEAST_DRIFT) * 100 - 1e-9) / 100
        return Proposal(f"{rule} >= median(last(14)) - {distance:g}", evidence, "history", fallback=fallback)

    def describe(self, rows: str) -> str:
        if self.lowest_seen == 1:
            return f"all {rows}"
        lowest = percent(self.lowest_seen)
        return f"{percent(self.usual)} of {rows}" + (f", {lowest} at worst" if lowest != percent(self.usual) else "")


def bound_for(series: Measurements, room: float = 0, of_rows: float = 1) -> ShareBound:
    """A lower bound on a share, at least `room` below its usual value. The probe saw the share `of_rows` of rows."""
    order = np.argsort(series.values)
    shares, rows = np.clip(series.values[order], 0, 1), np.maximum(series.rows[order] * of_rows, 1)
    usual = float(np.median(shares))
    # The worst few partitions are left out as incidents, unless the share varies widely without them too.
    calm = int(len(shares) * _INCIDENTS_PER_PARTITION)
    least = _least(shares[calm:], rows[calm:])
    if usual - least > _STEADY_MARGIN and shares[0] < shares[calm] < 1:
        least = _least(shares, rows)
    for_strays = min(_STRAYS / math.sqrt(np.median(rows)), _WIDEST_FOR_STRAYS)
    margin = max(room, for_strays, _STEADY_MARGIN if len(shares) < ENOUGH_PARTITIONS else _LEAST_MARGIN)
    return ShareBound(usual, float(shares[0]), min(least, usual - margin), len(shares))


def _least(shares: Floats, rows: Floats) -> float:
    """Simulates partitions like these: each draws its own true share, and then its rows."""
    if shares[0] == 1:
        return 1
    mean = (shares @ rows + 0.5) / (rows.sum() + 1)
    most = mean * (1 - mean)
    # The variance between partitions, beyond what their sizes explain.
    spare_rows = rows.sum() - rows @ rows / rows.sum()
    between = (rows @ (shares - mean) ** 2 - (len(rows) - 1) * most) / spare_rows if len(rows) > 1 else 0
    unseen = _UNSEEN_VARIATION**2 if len(rows) < ENOUGH_PARTITIONS else 0.1 / rows.mean()
    chance = np.random.default_rng(0)
    variances = max(between, unseen * most) * _TAIL_DEGREES / chance.chisquare(_TAIL_DEGREES, _SIMULATED_PARTITIONS)
    weights = np.maximum(most / variances - 1, 1)
    # Small partitions are left to the replay, or a table's first thin days would blunt its rules for good.
    sizes = chance.choice(rows[rows >= np.median(rows) / 4], _SIMULATED_PARTITIONS)
    sizes = np.ceil(sizes * chance.uniform(_QUIET_SEASON, 1, _SIMULATED_PARTITIONS)).astype(int)
    simulated = chance.binomial(sizes, chance.beta(mean * weights, (1 - mean) * weights)) / sizes
    return quantile(simulated, _FALSE_ALARMS)


def values_rule(
    column: ColumnProfile,
    condition: str,
    evidence: str,
    *,
    strict: bool = False,
    may_drift: bool = False,
    room: float = 0,
) -> Candidate:
    """A ColumnValues rule, with a threshold that fits and that lets at least the share `room` break it.

    A `strict` one has no threshold, if no row has broken it.
    """
    rule = f"ColumnValues {quoted(column.name)} {condition}{column.without_nulls if strict else column.where_filled}"
    if column.kind in ("integer", "number") and looks_personal(column):
        rule += HIDE_VALUES  # or results would hold its least and greatest value

    def fit(series: Measurements) -> Iterator[Proposal]:
        bound = bound_for(series, room, of_rows=column.filled)
        steady = not may_drift and bound.usual >= 1 - _LEAST_MARGIN
        if strict and bound.lowest_seen == 1:
            yield Proposal(rule, f"{evidence}; met by all values")
        elif bound.is_useful:
            met = f"{evidence}; met by {bound.describe('values')}"
            yield bound.proposal(f"{rule} with threshold", met, follows=not steady)

    return Candidate((f"{rule} with threshold >= 0",), fit)
