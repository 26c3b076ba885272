"""Holding the shares of a column's common values to their forecasts."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from streamcheck.checks.anomaly.bands import Floats, medians, quantiles
from streamcheck.checks.anomaly.detector import Detector, laid_out
from streamcheck.checks.anomaly.forecast import MINIMUM_ANGLE, Forecast, Shares
from streamcheck.checks.anomaly.settings import FEWEST_POINTS, Past, SampleSize
from streamcheck.checks.item import Evidence, Point, Verdict
from streamcheck.checks.segments import NAMED_SEGMENTS
from streamcheck.metrics.distribution import Commonest, Mix
from streamcheck.values.lazy import lazy
from streamcheck.values.numbers import count_of
from streamcheck.values.privacy import FEWEST_ROWS_SHOWN, hidden_name

# The usual values' shares come first. These two follow.
OTHER = -2
"""The share of the commonest of all other values, whichever that is."""
TOGETHER = -1
"""The sum of the usual values' shares."""

RARE = 0.1
_MOST_WATCHED = 12
_WORST_DAYS = 0.04


@dataclass(frozen=True)
class MixHistory:
    mixes: Sequence[Mix]
    """Newest first."""
    places: Floats
    """For each date, oldest first, its place in `mixes`; NaN for a gap."""
    past: Past

    @lazy
    def older(self) -> int:
        """How many of `places` make the older half of the mixes, which no fault that is still held can have reached."""
        known = np.flatnonzero(np.isfinite(self.places))
        return int(known[max(len(known) // 2, FEWEST_POINTS) - 1]) + 1

    @lazy
    def usual(self) -> list[str]:
        """The values that most of the older or of the latest partitions list, the commonest first."""
        rows: Counter[str] = Counter()
        for mixes in (self.mixes[len(self.mixes) // 2 :], self.mixes[:FEWEST_POINTS]):
            times = Counter(value for mix in mixes for value in mix.values)
            for mix in mixes:
                pairs = zip(mix.values, mix.counts, strict=True)
                rows.update({value: count for value, count in pairs if 2 * times[value] > len(mixes)})
        return [value for value, _ in rows.most_common(_MOST_WATCHED)]

    def shares_of(self, mixes: Sequence[Mix]) -> Floats:
        """A row for each. By itself, a value that is not listed counts as large as it can be. In the sum, as half."""
        rows, most_unlisted, values, counts = zip(*mixes, strict=True)
        column_of, other = {value: column for column, value in enumerate(self.usual)}, len(self.usual)
        columns = np.array([column_of.get(value, other) for value in chain.from_iterable(values)], dtype=int)
        owners = np.repeat(np.arange(len(mixes)), list(map(len, values)))
        listed = np.zeros((len(mixes), other + 1))
        np.maximum.at(listed, (owners, columns), np.fromiter(chain.from_iterable(counts), float))
        unlisted = np.array(most_unlisted)[:, np.newaxis]
        together = np.minimum(np.where(listed, listed, unlisted / 2)[:, :other].sum(axis=1), rows)
        shares: Floats = np.column_stack([np.where(listed, listed, unlisted), together]) / np.array(rows)[:, np.newaxis]
        return shares

    @lazy
    def shares(self) -> Floats:
        """A row for each share, and a column for each date."""
        return self._by_date(self.shares_of(self.mixes)).T

    @lazy
    def rows(self) -> Floats:
        return self._by_date(np.array([mix.rows for mix in self.mixes], dtype=float))

    @lazy
    def typical(self) -> Floats:
        return medians(self.shares[:, : self.older])

    @lazy
    def alike(self) -> Floats:
        """The shares' medians over the older dates, and over those on this weekday."""
        older = self.shares[:, : self.older]
        spans = (older, older[:, :: self.past.seasonality.period])
        return np.array([medians(span) for span in spans if np.isfinite(span).any()])

    @lazy
    def large_burst(self) -> float:
        """What some rare value gains on one date in ten."""
        may_burst = self.typical < RARE
        may_burst[OTHER], may_burst[TOGETHER] = True, False
        gains = (self.shares - self.typical[:, np.newaxis])[may_burst].max(axis=0)
        return float(quantiles(gains[: self.older], 0.9))

    def worst(self, row: int) -> float:
        """A share on one of its worst dates, or on dates like this one. A date counts by its rows."""
        known = np.isfinite(self.rows) & (np.arange(len(self.rows)) < self.older)
        low = np.quantile(self.shares[row][known], _WORST_DAYS, weights=self.rows[known], method="inverted_cdf")
        return float(min(low, self.alike[:, row].min()))

    def _by_date(self, by_mix: Floats) -> Floats:
        with_a_gap = np.concatenate([by_mix, np.full_like(by_mix[:1], np.nan)])
        table: Floats = with_a_gap[np.nan_to_num(self.places, nan=-1).astype(int)]
        return table


# Rare values come in bursts, as one shop's or one customer's rows do. Such a value may always gain a twentieth of the
# rows, or a dozen rows unless that is too much of the partition, or a few times what a large burst has been so far.
_MINIMUM_GAIN = 0.05
_FEW_ROWS = 12
_MOST_FOR_FEW_ROWS = 0.35
_BURSTS = 3.5
# A value is missed if even one of its worst days would give it this many rows, however much it varies.
_SURE_ROWS = 5


def verdict_on_mix(detector: Detector, evidence: Evidence, metric: Commonest) -> Verdict:
    """Its value is how many shares left their range."""
    today = Mix(*evidence.value(metric))
    points = [Point(date, Mix(*mix) if mix[0] else None) for date, mix in evidence.history(detector.lookback(metric))]
    if not today.rows:
        return replace(
            detector.verdict(evidence, metric, None, points), message=f"every value of {detector.name} is NULL"
        )
    points = [point for point in points if point.value]
    mixes = [today, *(point.value for point in points)]
    shown = set() if metric.hides_values else _shown_names(mixes)
    today, *mixes = _with_names_restored(mixes)
    past = detector.past(evidence, metric, points)
    places = np.array(laid_out([Point(date, place) for place, (date, _) in enumerate(points)], past))
    if np.isfinite(places).sum() < FEWEST_POINTS:
        return Verdict("skip", f"{past.why_too_short} with values")
    history = MixHistory(mixes, places, past)
    found = list(_complaints(detector, evidence, history, today, shown))
    if complaints := [each for each, lasted in found if not past.why_given_in(lasted)]:
        message = "; ".join(verdict.message for _, verdict in complaints[:NAMED_SEGMENTS])
        return Verdict("fail", message, len(complaints), findings=complaints)
    if found:
        (_, first), lasted = found[0]
        return Verdict("pass", f"{first.message}; {past.why_given_in(lasted)}", 0)
    return Verdict("pass", f"{count_of(len(history.usual), 'common value')} as expected, and no other stands out", 0)


def _shown_names(mixes: list[Mix]) -> set[str]:
    """Those that enough rows shared on some date. If such a one is hidden, the column looks personal."""
    pairs = (pair for mix in mixes for pair in zip(mix.values, mix.counts, strict=True))
    common = {name for name, rows in pairs if rows >= FEWEST_ROWS_SHOWN}
    return set() if any(name.startswith("#") for name in common) else common


def _with_names_restored(mixes: list[Mix]) -> list[Mix]:
    """A value with 9 rows on one date and 10 on the next must be one value."""
    known = {name for mix in mixes for name in mix.values if not name.startswith("#")}
    names = {hidden_name(name): name for name in sorted(known)}
    return [mix._replace(values=tuple(names.get(name, name) for name in mix.values)) for mix in mixes]


def _complaints(
    detector: Detector, evidence: Evidence, history: MixHistory, today: Mix, shown: set[str]
) -> Iterator[tuple[tuple[str, Verdict], int]]:
    """Each comes with how long its fault has lasted."""
    sample = SampleSize(today.rows, history.rows.tolist(), is_share=True)
    shares: list[float] = history.shares_of([today])[0].tolist()
    scale = Shares(sample.usual_rows)
    angles = scale.forward(np.array(shares))
    distances = np.abs(scale.forward(history.alike) - angles).max(axis=0)
    # Of two values, each share says all about the other; and only a value of some size can stray by chance.
    detector = detector.shared_by(int((history.typical[:OTHER] >= RARE).sum()) - 1)
    few_rows = min(_FEW_ROWS / today.rows, _MOST_FOR_FEW_ROWS)
    burst = max(
        _MINIMUM_GAIN, few_rows, _BURSTS * history.large_burst * math.sqrt(max(sample.usual_rows / today.rows, 1))
    )
    ceiling = history.alike.max(axis=0)

    def forecast(row: int) -> Forecast | None:
        """None for a share so near its usual size that no range could leave it out, as nearly all are."""
        effect = min(MINIMUM_ANGLE * detector.tolerance.slack, angles[row]) / 2
        is_near = distances[row] < max(effect, 0.75 / math.sqrt(today.rows))
        is_near &= abs(shares[row] - history.shares[row][-1]) < _MINIMUM_GAIN
        return None if is_near else detector.forecast(evidence, history.shares[row].tolist(), history.past, sample)

    def complaint(value: str | None, share: float, low: float, high: float) -> Iterator[tuple[str, Verdict]]:
        name = value if value is not None and value in shown else "one value"
        return _outside(name, share, low, high, "" if value in today.values or not share else "at most ")

    for row, value in enumerate(history.usual):
        found = forecast(row)
        low, high = (found.low, found.high) if found else (0, 1)
        if low * today.rows < 1:
            low = 0  # the scale overstates how unlikely no rows are
        if history.typical[row] < RARE:
            high = max(ceiling[row], ceiling[OTHER], found.expected if found else 0) + burst
        if found and found.expected * today.rows < 1:
            low = 0  # it has been let go
        elif not shares[row] and history.worst(row) * today.rows >= _SURE_ROWS:
            low = max(low, 1 / today.rows)
        yield from ((each, found.lasted if found else 0) for each in complaint(value, shares[row], low, high))
    other = next((value for value in today.values if value not in history.usual), None)
    yield from ((each, 0) for each in complaint(other, shares[OTHER], 0, ceiling[OTHER] + burst))
    # A change of format may take a little from each of many values.
    if len(history.usual) > 2 and today.most_unlisted and (found := forecast(TOGETHER)):
        low = min(found.low, found.expected - 2 * _MINIMUM_GAIN)
        group = f"the group of {len(history.usual)} common values"
        yield from ((each, found.lasted) for each in _outside(group, shares[TOGETHER], low, 1, "about "))


def _outside(name: str, share: float, low: float, high: float, hedge: str) -> Iterator[tuple[str, Verdict]]:
    if not low <= share <= high:
        side, limits = "below" if share < low else "above", f"{_percent(low)} to {_percent(high)}"
        message = f"{name} has {hedge}{_percent(share)} of the rows, {side} the expected range of {limits}"
        yield name, Verdict("fail", message, share, bound=float(low if share < low else high))


def _percent(share: float) -> str:
    return f"{100 * min(share, 1):.3g}%"
