"""Columns that follow the day of the month, such as a month-to-date total. They are held to the month before."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np

from streamcheck.checks.anomaly.bands import RECOVERED, Bands, Floats, Series, deviation, medians
from streamcheck.checks.anomaly.settings import Past, Tolerance
from streamcheck.values.calendar import Partition

_FEWEST_PAIRS = 10
_CLOSER = 2.5  # times as near to the month before as to its own median, or to the week before
_LEAST_SWING = 0.5  # of the change that is too small to report
_DEVIATIONS = 5
_OF_ITS_SWING = 0.3  # a month's first days are few, and may be a weekend


class Months:
    def __init__(self, past: Past, date: Partition, figures: Sequence[tuple[str, Series]]) -> None:
        """`figures` are those of the whole partition, each with its column."""
        days = {(_month(each), each.wall_start.day): at for at, each in enumerate(past.dates) if each}
        # A table of business days may lack the very day.
        found = ((at, [days.get((month - 1, day + off)) for off in (0, -1, 1)]) for (month, day), at in days.items())
        pairs = [(at, known[0]) for at, near in found if (known := [each for each in near if each is not None])]
        self._later, self._earlier = np.array(pairs, dtype=int).reshape(-1, 2).T
        self._alike = _a_month_before(date, past.dates)
        self.columns: set[str] = set()
        if past.seasonality.has_weekdays and len(pairs) >= _FEWEST_PAIRS and self._alike and figures:
            follows = self._follow(Series.joined([series for _, series in figures]))
            self.columns = {column for (column, _), is_own in zip(figures, follows, strict=True) if is_own}

    def _follow(self, series: Series) -> Sequence[bool]:
        """Whether each has repeated the month before, day by day. A single date that has is no proof."""
        values, steps = series.values[:, self._later], self._steps(series)
        week_before = series.values[:, self._later - 7]
        swing = np.fmin(deviation(values - medians(values)[:, None]), deviation(values - week_before))
        is_known = np.isfinite(steps).sum(axis=1) >= _FEWEST_PAIRS
        return list(is_known & (swing > np.maximum(_CLOSER * deviation(steps), _LEAST_SWING * series.effect)))

    def _steps(self, series: Series) -> Floats:
        steps: Floats = series.values[:, self._later] - series.values[:, self._earlier]
        return steps

    def bands(self, found: Bands, series: Series, columns: Sequence[str], tolerance: Tolerance) -> Bands:
        """`found`, with other bands for the series of these columns. `columns` has each one's."""
        if self.columns.isdisjoint(columns):
            return found
        then = series.values[:, self._alike]
        expected = medians(then)
        is_own = np.isin(columns, list(self.columns)) & np.isfinite(expected)
        swing = np.abs(expected - medians(series.values[:, :-1]))
        noise = deviation(self._steps(series))
        width = np.fmax.reduce([series.least(tolerance) / RECOVERED, _DEVIATIONS * noise, _OF_ITS_SWING * swing])
        return replace(
            found,
            expected=np.where(is_own, expected, found.expected),
            low=np.where(is_own, np.fmin.reduce(then, 1) - width, found.low),
            high=np.where(is_own, np.fmax.reduce(then, 1) + width, found.high),
            lasted=found.lasted * ~is_own,
        )


def _month(date: Partition) -> int:
    return 12 * date.wall_start.year + date.wall_start.month


def _a_month_before(date: Partition, dates: Sequence[Partition | None]) -> list[int]:
    """The places of the three nearest days, since one may have had a fault. At a month's end, also of its last."""
    days = {at: each.wall_start.day for at, each in enumerate(dates) if each and _month(each) == _month(date) - 1}
    nearest = sorted(days, key=lambda at: abs(days[at] - date.wall_start.day))
    return nearest[:3] + [*days][-1:] * ((date.wall_start + timedelta(1)).day == 1)
