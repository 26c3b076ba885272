"""How the monitor watches series, and what it says of one that has left its band."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from streamcheck.checks.anomaly.bands import Floats, Series, bands, medians, quantiles
from streamcheck.checks.anomaly.settings import FEWEST_POINTS, Past, Tolerance
from streamcheck.checks.monitor.counts import OFTEN
from streamcheck.checks.monitor.months import Months
from streamcheck.checks.monitor.profiles import Profiles, parsed
from streamcheck.metrics.profile import WHOLE
from streamcheck.values.numbers import count_of
from streamcheck.values.privacy import FEWEST_ROWS_SHOWN

# Minimum effects are changes that are too small to page anyone, however steady a series has been.
LEAST_SHARE = 0.1  # an angle: 1% of the rows where there were none, and 10 points near a half
_FIRST_WEEK = 3  # times as much, on a weekday that has not been seen
_BURSTS = 2.5  # times a leap that is often made
_UNHEARD_OF = 0.35  # times the standard error: where none are expected, counts scatter far less than the angle's
FEWEST_DATES = 14  # on which something must have been absent, to be unheard of
_EPISODES = 2  # what has come this often is heard of


class Kind(IntEnum):
    """Of the findings that began together, the first by this order is taken for the cause."""

    SCHEMA = 0
    STALE = 1
    VOLUME = 2
    GONE = 3
    VALUES = 4
    REPEATS = 5
    SHIFT = 6


@dataclass(frozen=True)
class Finding:
    kind: Kind
    column: str
    figure: str
    text: str
    lasted: int
    strength: float
    """How many times as far from what was expected as the band reaches."""
    is_fall: bool = False
    in_segment: bool = False
    series: str = ""
    """Which of the figure's series it is, as far as that may be shown."""
    size: float | None = None
    """What a result gives as its value."""


@dataclass(frozen=True)
class Watch:
    """Series of one sort, and how to tell of one of them, from its row and from what was expected."""

    kind: Kind
    column: str
    figure: str
    series: Series
    tell: Callable[[int, float], str]
    in_segment: bool = False
    can_fail: Any = True
    """For each series, or for all."""
    name: Callable[[int], str] = lambda row: ""
    hides_size: Any = False
    """For each series, or for all."""
    by: Any = ""
    """For each series in a segment, that segment's column."""


def findings(
    watches: Sequence[Watch], past: Past, tolerance: Tolerance, months: Months | None = None
) -> Iterator[Finding]:
    """The watches share `tolerance`."""
    if not (total := sum(len(each.series.values) for each in watches)):
        return
    tolerance = tolerance.shared_by(total)
    if not past.weeks_seen:  # this weekday may turn out to be the weekend
        tolerance = Tolerance(tolerance.below, tolerance.above, _FIRST_WEEK * tolerance.slack)
    rows = [np.flatnonzero(_varies(each.series, tolerance) & each.can_fail) for each in watches]
    parts = [watch.series.only(own) for watch, own in zip(watches, rows, strict=True) if len(own)]
    if not parts:
        return
    series = Series.joined(parts)
    kept = np.flatnonzero(_has_moved(series, past, tolerance))
    if not len(kept):
        return
    owners = [(watch, row) for watch, own in zip(watches, rows, strict=True) for row in own.tolist()]
    series, owners = series.only(kept), [owners[at] for at in kept]
    found, today = bands(series, past, tolerance), series.values[:, -1]
    if months:
        found = months.bands(found, series, [watch.column for watch, _ in owners], tolerance)
    for at in np.flatnonzero((today < found.low) | (today > found.high)):
        (watch, row), expected = owners[at], float(found.expected[at])
        is_fall = bool(today[at] < expected)
        strength = (today[at] - expected) / ((found.low if is_fall else found.high)[at] - expected)
        text, lasted = watch.tell(row, expected), int(found.lasted[at])
        is_hidden = np.broadcast_to(watch.hides_size, len(watch.series.values))[row]
        about = watch.in_segment, watch.name(row), None if is_hidden else round(float(strength), 3)
        yield Finding(watch.kind, watch.column, watch.figure, text, lasted, strength, is_fall, *about)


# These two only save time. Most series are so near to where they were that no band could leave them out.


def _varies(series: Series, tolerance: Tolerance) -> Any:
    return np.fmax.reduce(np.abs(series.values - series.values[:, -1:]), 1) > series.least(tolerance)


def _has_moved(series: Series, past: Past, tolerance: Tolerance) -> Any:
    values, lasting, period = series.values, past.seasonality.lasting, past.seasonality.period
    first = values[np.arange(len(values)), np.isfinite(values).argmax(axis=1)]
    usual = [first, medians(values[:, :-lasting]), medians(values[:, -lasting:-1]), *values[:, [-1 - period, -2]].T]
    return np.fmax.reduce(np.abs(np.array(usual) - values[:, -1])) > series.least(tolerance)


def plain(values: Floats, effect: float) -> Series:
    return Series(values, np.full(len(values), effect), np.ones_like(values), np.zeros_like(values))


class Sample:
    """The rows behind some series."""

    def __init__(self, rows: Floats, is_drawn: Any = True) -> None:
        self.rows = np.where(rows > 0, rows, np.nan)
        self.usual = np.nan_to_num(medians(self.rows[:, :-1]), nan=1)[:, None]
        self.noisier = np.sqrt(np.fmax(self.usual / self.rows, 1))
        self.error = is_drawn / np.sqrt(self.rows)

    def shares(self, counts: Floats) -> Series:
        """On Anscombe's angle, a share has the same standard error wherever it lies."""
        angles = np.arcsin(np.sqrt((np.minimum(counts / self.rows, 1) * self.usual + 3 / 8) / (self.usual + 3 / 4)))
        spread = partial(np.broadcast_to, shape=angles.shape)
        return Series(angles, np.full(len(angles), LEAST_SHARE), spread(self.noisier), spread(self.error / 2))

    def in_groups(self, series: Series, size: float) -> Series:
        """Where so many rows count as one draw."""
        return replace(series, chance=series.chance * np.sqrt(np.minimum(size, self.rows)))

    def shares_of_a_kind(self, counts: Floats, group_size: float) -> Series:
        """Rows of a kind that the table is known to have come in groups. Of one that is unheard of, a few tell."""
        series, is_known = self.shares(counts), np.isfinite(self.rows[0, :-1] + counts[0, :-1])
        some, rows = counts[0, :-1][is_known], self.rows[0, :-1][is_known]
        for has_any in (some > 0, some < rows) if len(rows) >= FEWEST_DATES else ():
            if (has_any[1:] > has_any[:-1]).sum() < _EPISODES and not has_any[:FEWEST_POINTS].any():
                return replace(series, chance=_UNHEARD_OF * series.chance)
        return self.in_groups(series, group_size)

    def share(self, row: int, angle: float) -> str:
        usual = self.usual[row, 0]
        return percent((np.sin(angle) ** 2 * (usual + 3 / 4) - 3 / 8) / usual)


def bursts(series: Series) -> float:
    """How far some one of these series often leaps. Which one it will be, no history can tell."""
    leaps = np.abs(np.diff(series.values[:, :-1]))
    return _BURSTS * float(quantiles(np.fmax.reduce(leaps, initial=np.nan), OFTEN))


def percent(share: float) -> str:
    return f"{round(100 * min(max(share, 0), 1), 1):g}%"


def schema(types: Sequence[Mapping[str, str]]) -> Iterator[Watch]:
    """For each column and type that some date had, whether each date has it. A gap has no columns."""
    now = types[-1]
    lost = sorted({(name, kind) for each in types for name, kind in each.items() if now.get(name) != kind})

    def tell(row: int, _: float) -> str:
        name, kind = lost[row]
        return f"{name} has changed from {kind} to {now[name]}" if name in now else f"{name} was dropped"

    had = [[each.get(name) == kind if each else np.nan for each in types] for name, kind in lost]
    if lost:
        yield Watch(
            Kind.SCHEMA, WHOLE, "types", plain(np.array(had, dtype=float), 0.2), tell, name=lambda row: lost[row][0]
        )


def copies(profiles: Profiles, previous: str | None) -> Iterator[Watch]:
    """`previous` is the profile of the partition before."""
    today, sample = profiles.today, Sample(profiles.rows[None])
    repeats = np.array([[each.summary["repeats"] if each else np.nan for each in profiles.dates]])

    def tell(_: int, expected: float) -> str:
        share = percent(repeats[0, -1] / today.rows)
        return f"{share} of the rows repeat another, where about {sample.share(0, expected)} were expected to"

    is_more = repeats[0, -1] > 0
    yield Watch(Kind.REPEATS, WHOLE, "repeats", sample.shares(repeats), tell, can_fail=is_more)
    if previous and parsed(previous).fingerprint == today.fingerprint and today.rows >= FEWEST_ROWS_SHOWN:
        pairs = pairwise([None, *profiles.dates[:-1]])
        same = [one.fingerprint == other.fingerprint if one and other else np.nan for one, other in pairs]
        text = "the values are those of the partition before, as in a stale copy"
        yield Watch(Kind.STALE, WHOLE, "stale", plain(np.array([[*same, 1]], dtype=float), 0.2), lambda *_: text)


def repeated_keys(profiles: Profiles) -> Iterator[Finding]:
    """The config says that there are none, so it takes no forecast."""
    for key, count in profiles.today.summary.get("repeated_keys", {}).items():
        lasted = 0
        for back, each in enumerate(profiles.dates[-2::-1], 1):
            if each and "repeated_keys" not in each.summary:
                break
            lasted = back if each else lasted
        text = f"the key ({key}) has {count_of(count, 'value')} with more than one row"
        yield Finding(Kind.REPEATS, WHOLE, "key", text, lasted, np.inf, size=count)


def of_rows(tell: Callable[..., str], rows: Any) -> Callable[..., str]:
    """`tell`, for a series that has only these rows."""
    return lambda row, *more: tell(rows[row], *more)
