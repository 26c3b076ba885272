"""Holding the shares of a column's common values to their forecasts."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamcheck.checks.anomaly.forecast import SLIGHT_ANGLE, Forecast
from streamcheck.checks.anomaly.medians import Floats, quantile, row_medians
from streamcheck.checks.anomaly.scales import Shares
from streamcheck.checks.anomaly.settings import FEWEST_POINTS, Basis
from streamcheck.checks.anomaly.watch import Watch
from streamcheck.checks.item import Evidence, Point, Verdict
from streamcheck.checks.segments import NAMED_SEGMENTS
from streamcheck.measure.metrics import Commonest, Mix
from streamcheck.values.numbers import count_of

_MOST_WATCHED = 12
# Values under this share come in bursts, as one shop's or one customer's rows do. Such a value may always gain a
# twentieth of the rows, or a dozen rows, or a few times what a large burst has been so far.
_RARE = 0.1
_SLIGHT_GAIN = 0.05
_FEW_ROWS = 12
_MOST_FOR_FEW_ROWS = 0.35
_BURSTS = 3.5
_WORST_DAYS = 0.04
_SURE_ROWS = 5


def verdict_on_mix(watch: Watch, evidence: Evidence, metric: Commonest) -> Verdict:
    """Its value is how many shares left their range."""
    today = Mix(*evidence.value(metric))
    history = [Point(date, Mix(*mix) if mix[0] else None) for date, mix in evidence.history(watch.lookback(metric))]
    if not today.rows:
        return replace(watch.verdict(evidence, None, history), message=f"every value of {watch.name} is NULL")
    history = [point for point in history if point.value]
    # Each point's place in `history`, laid out by date, so that many series need to be laid out only once.
    places = np.array(watch.series(evidence.partition, (Point(date, n) for n, (date, _) in enumerate(history))))
    if np.isfinite(places[::-1][watch.rhythm.day - 1 : watch.rhythm.points : watch.rhythm.day]).sum() < FEWEST_POINTS:
        return Verdict("skip", f"a forecast needs {FEWEST_POINTS} earlier days with values")
    shares = _Shares(watch, evidence, today, [point.value for point in history], places)
    if complaints := list(shares.complaints(metric.hides_values)):
        return Verdict("fail", "; ".join(complaints[:NAMED_SEGMENTS]), len(complaints))
    return Verdict("pass", f"{count_of(len(shares.usual), 'common value')} as expected, and no other stands out", 0)


@dataclass(frozen=True)
class _Shares:
    """The shares that are watched: each usual value's, the commonest other value's, and the usual values' together."""

    watch: Watch
    evidence: Evidence
    today: Mix
    earlier: Sequence[Mix]
    """Newest first."""
    places: Floats

    @cached_property
    def usual(self) -> list[str]:
        """The values that most of the recent partitions list, the commonest first."""
        recent = self.earlier[: self.watch.rhythm.level_points]
        times = Counter(value for mix in recent for value in mix.values)
        rows: Counter[str] = Counter()
        # Ranked over longer, or those that had a lucky week would be chosen, and then seem to fall.
        for mix in self.earlier[: 3 * len(recent)]:
            rows.update(mix.listed)
        return [value for value, _ in rows.most_common() if 2 * times[value] > len(recent)][:_MOST_WATCHED]

    def complaints(self, hides_values: bool) -> Iterator[str]:
        other = next((value for value in self.today.values if value not in self.usual), None)
        *now, together = self._of(self.today)
        for row, (value, share) in enumerate(zip([*self.usual, other], now, strict=True)):
            found = None if value == other else self._forecast(row, share)
            low, high = (found.low, found.high) if found else (0, 1)
            if value == other or self._typical[row] < _RARE:
                high = max(self._typical[row], self._typical[-2], found.expected if found else 0) + self._burst
            if found and not share and self._is_sure(row):
                low = max(low, 1 / self.today.rows)
            name = "one value" if hides_values or value is None else value
            yield from _complaint(name, share, low, high, is_exact=value in self.today.values)
        # A change of format may take a little from each of many values.
        if len(self.usual) > 2 and self.today.most_unlisted and (found := self._forecast(-1, together)):
            low = min(found.low, found.expected - 2 * _SLIGHT_GAIN)
            yield from _complaint(f"the group of {len(self.usual)} usual values", together, low, 1, is_exact=True)

    def _of(self, mix: Mix) -> list[float]:
        """By itself, a value that is not listed counts as large as it can be. In the sum, as half of that."""
        listed = mix.listed
        together = min(sum(listed.get(value, mix.most_unlisted / 2) for value in self.usual), mix.rows)
        counts = [listed.pop(value, mix.most_unlisted) for value in self.usual]
        return [count / mix.rows for count in (*counts, next(iter(listed.values()), mix.most_unlisted), together)]

    @cached_property
    def _past(self) -> Floats:
        """A row for each share, and a column for each date, oldest first, with NaN for gaps."""
        return self._by_date(list(map(self._of, self.earlier))).T

    def _by_date(self, rows: list[list[float]]) -> Floats:
        """From a row for each of the earlier partitions."""
        return np.array([*rows, [math.nan] * len(rows[0])])[np.nan_to_num(self.places, nan=-1).astype(int)]

    @cached_property
    def _typical(self) -> Floats:
        return row_medians(self._past)

    @cached_property
    def _basis(self) -> Basis:
        return Basis(self.today.rows, self._by_date([[mix.rows] for mix in self.earlier])[:, 0].tolist(), is_share=True)

    @cached_property
    def _nearby(self) -> Floats:
        """Each share's median of late, and on this weekday, as angles. Its forecast lies about between them."""
        backwards, rhythm = self._past[:, ::-1], self.watch.rhythm
        same_weekday = backwards[:, rhythm.week - 1 :: rhythm.week]
        spans = [backwards[:, : rhythm.level_points], *([same_weekday] if same_weekday.size else [])]
        return Shares(self._basis.usual_rows).forward(np.array([row_medians(span) for span in spans]).T)

    @cached_property
    def _burst(self) -> float:
        """How much a rare value may gain."""
        may_burst = self._typical < _RARE
        may_burst[-2:] = True, False
        gains = (self._past - self._typical[:, np.newaxis])[may_burst].max(axis=0)
        large = quantile(gains[np.isfinite(gains)], 0.9) * self._basis.noisier
        return max(_SLIGHT_GAIN, min(_FEW_ROWS / self.today.rows, _MOST_FOR_FEW_ROWS), _BURSTS * large)

    def _is_sure(self, row: int) -> bool:
        """Whether even one of its worst days would give the value some rows, however much it varies."""
        known = np.isfinite(self._past[row])
        weights = np.array(self._basis.earlier_rows)[known]
        worst = np.quantile(self._past[row][known], _WORST_DAYS, weights=weights, method="inverted_cdf")
        return bool(worst * self.today.rows >= _SURE_ROWS)

    def _forecast(self, row: int, share: float) -> Forecast | None:
        """None for a share so near its usual size that no range could leave it out, as nearly all are."""
        angle = Shares(self._basis.usual_rows).forward(np.array(share))
        slight = min(SLIGHT_ANGLE * self.watch.tolerance.slack, float(angle)) / 2
        if np.abs(self._nearby[row] - angle).max() < max(slight, 0.75 / math.sqrt(self.today.rows)):
            return None
        # Only a value of some size can be missed.
        watch = self.watch.shared_by(int((self._typical[:-1] >= _SLIGHT_GAIN).sum()))
        return watch.forecast(self.evidence, self._past[row].tolist(), self._basis)


def _complaint(name: str, share: float, low: float, high: float, is_exact: bool) -> Iterator[str]:
    if not low <= share <= high:
        size = _percent(share) if is_exact or not share else f"at most {_percent(share)}"
        side = "below" if share < low else "above"
        yield f"{name} has {size} of the rows, {side} the expected range of {_percent(low)} to {_percent(high)}"


def _percent(share: float) -> str:
    return f"{100 * min(share, 1):.3g}%"
