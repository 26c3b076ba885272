"""Holding the shares of a column's common values to their forecasts."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from streamcheck.checks.anomaly.settings import FEWEST_POINTS
from streamcheck.checks.anomaly.watch import Watch
from streamcheck.checks.item import Evidence, Point, Verdict
from streamcheck.checks.segments import NAMED_SEGMENTS
from streamcheck.measure.metrics import Commonest
from streamcheck.values.numbers import count_of

_MOST_WATCHED = 12
# The mix of values shifts with every promotion and storm, so more of a change is slight than for other shares.
_SLACK = 3
# Rare values come in bursts. One is not reported until it has gained this share of the rows, and this many.
_SLIGHT_GAIN = 0.05
_FEW_ROWS = 3


@dataclass(frozen=True)
class _Mix:
    """One partition's values."""

    rows: int
    most_unlisted: int
    counts: dict[str, int]
    """The commonest first."""

    def share(self, value: str) -> float:
        """At most, for a value that is not listed."""
        return self.counts.get(value, self.most_unlisted) / self.rows

    def commonest_but(self, usual: Sequence[str]) -> str:
        return next((value for value in self.counts if value not in usual), "")


def verdict_on_mix(watch: Watch, evidence: Evidence, metric: Commonest) -> Verdict:
    """Each usual value has a forecast, and one more is for the commonest of all the others, whichever that is.

    The verdict's value is how many of those failed.
    """
    today = _mix(evidence.value(metric))
    history = [Point(date, _mix(value)) for date, value in evidence.history(watch.lookback(metric))]
    if not today:
        return replace(watch.verdict(evidence, None, history), message=f"every value of {watch.name} is NULL")
    history = [point for point in history if point.value]
    usual = _usual([point.value for point in history[: watch.rhythm.level_points]])
    basis = watch.basis(today.rows, [point.value.rows for point in history], is_share=True)
    slack = watch.tolerance.slack
    # Of two values, each share says all about the other.
    watch = replace(watch, tolerance=replace(watch.tolerance, slack=_SLACK * slack)).shared_by(len(usual))

    def complaint(value: str, share_in: Callable[[_Mix], float]) -> str | None:
        series = watch.series(evidence.partition, [Point(date, share_in(mix)) for date, mix in history])
        found, share = watch.forecast(evidence, series, basis), share_in(today)
        if found is None:
            raise _TooShort
        low = found.low if value in usual else 0
        high = max(found.high, found.expected + slack * max(_SLIGHT_GAIN, _FEW_ROWS / today.rows))
        if low <= share <= high:
            return None
        name = "one value" if metric.hides_values or not value else value
        size = _percent(share) if value in today.counts or not share else f"at most {_percent(share)}"
        side = "below" if share < low else "above"
        return f"{name} is {size} of the values, {side} the expected range of {_percent(low)} to {_percent(high)}"

    try:
        complaints = [complaint(today.commonest_but(usual), lambda mix: mix.share(mix.commonest_but(usual)))]
        complaints += [complaint(value, lambda mix: mix.share(value)) for value in usual]
    except _TooShort:
        return Verdict("skip", f"a forecast needs {FEWEST_POINTS} earlier days with values")
    found = [each for each in complaints if each]
    if not found:
        return Verdict("pass", f"{count_of(len(usual), 'common value')} as expected, and no other stands out", 0)
    return Verdict("fail", "; ".join(found[:NAMED_SEGMENTS]), len(found))


class _TooShort(Exception):
    pass


def _mix(measured: Any) -> _Mix | None:
    rows, most_unlisted, values, counts = measured
    return _Mix(rows, most_unlisted, dict(zip(values, counts, strict=True))) if rows else None


def _usual(recent: Sequence[_Mix]) -> list[str]:
    """The values that most of the recent partitions list, the commonest first."""
    listed = Counter(value for mix in recent for value in mix.counts)
    usual = [value for value, times in listed.items() if 2 * times > len(recent)]
    return sorted(usual, key=lambda value: -sum(mix.share(value) for mix in recent))[:_MOST_WATCHED]


def _percent(share: float) -> str:
    return f"{round(100 * min(share, 1), 1):g}%"
