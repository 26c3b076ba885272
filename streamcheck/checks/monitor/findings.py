"""The series that the monitor watches, and what it says of one that has left its band."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from streamcheck.checks.anomaly.bands import Floats, Series, bands, medians, quantiles
from streamcheck.checks.anomaly.settings import Past, Tolerance
from streamcheck.checks.monitor.profiles import Profiles, parsed
from streamcheck.metrics.profile import WHOLE
from streamcheck.values.numbers import count_of
from streamcheck.values.privacy import FEWEST_ROWS_SHOWN

# Minimum effects: changes that are too small to page anyone, however steady a series has been.
_SHARE = 0.1  # an angle: 1% of the rows where there were none, and 10 points near a half
_SIZE = 0.2  # a logarithm
_LENGTH = 0.03
_IN_A_SEGMENT = 0.35  # for all of those
_FIRST_WEEK = 3  # times as much, on a weekday that has not been seen

_OFTEN = 0.8  # the quantile of what happens on one date in five
_BURSTS = 2.5  # times such a leap
_SURE_ROWS = 6  # a value that is due this many is missed
_CHANCE_DATES = 3  # what keys have begun to do on this many dates is no incident
_FAR_FROM_ZERO = 3  # times a key's larger steps

_SHARES = {
    "zero": "are 0 or false",
    "negative": "are negative",
    "fraction": "have a fraction",
    "blank": "are empty",
    "padded": "start or end with a space",
    "lower": "have small letters",
    "upper": "have capitals",
    "old": "are over a year old",
    "before": "are before the partition's start",
    "until the end": "are before the partition's end",
    "first quarter": "are before a quarter of the partition has passed",
    "first half": "are before half of the partition has passed",
    "three quarters": "are before three quarters of the partition have passed",
}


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


def findings(watches: Sequence[Watch], past: Past, tolerance: Tolerance) -> Iterator[Finding]:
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


def _plain(values: Floats, effect: float) -> Series:
    return Series(values, np.full(len(values), effect), np.ones_like(values), np.zeros_like(values))


class _Sample:
    """The rows behind some series."""

    def __init__(self, rows: Floats, is_drawn: Any = True) -> None:
        self.rows = np.where(rows > 0, rows, np.nan)
        self.usual = np.nan_to_num(medians(self.rows[:, :-1]), nan=1)[:, None]
        self.noisier = np.sqrt(np.fmax(self.usual / self.rows, 1))
        self.error = is_drawn / np.sqrt(self.rows)

    def shares(self, counts: Floats, effect: Any) -> Series:
        """On Anscombe's angle, a share has the same standard error wherever it lies."""
        angles = np.arcsin(np.sqrt((np.minimum(counts / self.rows, 1) * self.usual + 3 / 8) / (self.usual + 3 / 4)))
        spread = partial(np.broadcast_to, shape=angles.shape)
        return Series(angles, effect + np.zeros(len(angles)), spread(self.noisier), spread(self.error / 2))

    def share(self, row: int, angle: float) -> str:
        usual = self.usual[row, 0]
        return _percent((np.sin(angle) ** 2 * (usual + 3 / 4) - 3 / 8) / usual)


def _bursts(series: Series) -> float:
    """How far some one of these series often leaps. Which one it will be, no history can tell."""
    leaps = np.abs(np.diff(series.values[:, :-1]))
    return _BURSTS * float(quantiles(np.fmax.reduce(leaps, initial=np.nan), _OFTEN))


def _percent(share: float) -> str:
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
            Kind.SCHEMA, WHOLE, "types", _plain(np.array(had, dtype=float), 0.2), tell, name=lambda row: lost[row][0]
        )


def copies(profiles: Profiles, previous: str | None) -> Iterator[Watch]:
    """`previous` is the profile of the partition before."""
    today, sample = profiles.today, _Sample(profiles.rows[None])
    repeats = np.array([[each.summary["repeats"] if each else np.nan for each in profiles.dates]])

    def tell(_: int, expected: float) -> str:
        share = _percent(repeats[0, -1] / today.rows)
        return f"{share} of the rows repeat another, where about {sample.share(0, expected)} were expected to"

    is_more = repeats[0, -1] > 0
    yield Watch(Kind.REPEATS, WHOLE, "repeats", sample.shares(repeats, _SHARE), tell, can_fail=is_more)
    if previous and parsed(previous).fingerprint == today.fingerprint and today.rows >= FEWEST_ROWS_SHOWN:
        pairs = pairwise([None, *profiles.dates[:-1]])
        same = [one.fingerprint == other.fingerprint if one and other else np.nan for one, other in pairs]
        text = "the values are those of the partition before, as in a stale copy"
        yield Watch(Kind.STALE, WHOLE, "stale", _plain(np.array([[*same, 1]], dtype=float), 0.2), lambda *_: text)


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


def figures(profiles: Profiles) -> Iterator[Watch]:
    """Each column's shares and sizes: in the whole partition, and in each segment of another column."""
    rows = profiles.sums(WHOLE, "rows")
    by = np.array([column for column, _ in profiles.segments])
    is_drawn = ~np.isin(by, list(profiles.keys))[:, None]  # a key's row is no random draw
    of_rows = _Sample(rows, is_drawn)
    for column, figure in profiles.today.figures:
        sums = profiles.sums(column, figure)
        if figure == "values":
            of_values, sums = _Sample(sums, is_drawn), rows - sums
        if figure == "values" or figure in _SHARES:
            sample = of_rows if figure == "values" else of_values
            if not (sums[0] > 0).any() or (sums[0] == sample.rows[0]).all():
                continue  # it never varies
            series = sample.shares(sums, _SHARE)
        elif figure in ("size", "length"):
            nothing = profiles.sums(column, "zero" if figure == "size" else "blank")
            sample = _Sample(profiles.sums(column, "values") - nothing, is_drawn)
            means = sums / sample.rows
            within = (profiles.sums(column, f"{figure} squared") - sums * means)[:, :-1]
            variance = np.nansum(within, axis=1) / np.maximum(np.nansum(sample.rows[:, :-1] - 1, axis=1), 1)
            chance = np.sqrt(np.maximum(variance, 0))[:, None] * sample.error
            series = Series(means, np.full(len(by), _SIZE if figure == "size" else _LENGTH), sample.noisier, chance)
        else:
            continue
        tell = partial(_tell_of_figure, profiles, column, figure, sums, sample)
        kind = Kind.SHIFT if "quarter" in figure or "half" in figure else Kind.VALUES
        is_few = (sample.rows[:, -1] < FEWEST_ROWS_SHOWN) & (figure != "values")
        yield Watch(kind, column, figure, series.only(slice(1)), tell, hides_size=is_few[:1])
        others = np.flatnonzero((by != WHOLE) & (by != column) & (kind == Kind.VALUES))
        series.effect[others] = _IN_A_SEGMENT
        drawn = others[is_drawn[others, 0]]
        series.effect[drawn] = np.fmax(_IN_A_SEGMENT, _bursts(series.only(drawn)))
        can_fail = is_drawn[others, 0]
        if not can_fail.all():
            can_fail[~can_fail] = _tells_of_a_key(profiles, column, figure, others[~can_fail])
        tell, name = partial(_at, tell, others), partial(_at, partial(_name_of_segment, profiles), others)
        yield Watch(kind, column, figure, series.only(others), tell, True, can_fail, name, is_few[others])


def _tells_of_a_key(profiles: Profiles, column: str, figure: str, keys: Any) -> Any:
    """A share of one row is all or nothing, so it flips whenever a value happens to be whole, or to cross zero."""
    if figure not in _SHARES or figure == "blank":
        return True
    if figure == "fraction":
        return False
    has_value = profiles.sums(column, "values")[keys, :-1] > 0
    shares = np.where(has_value, profiles.sums(column, figure)[keys, :-1], np.nan)
    has_flipped = np.fmax.accumulate(shares, axis=1) > np.fmin.accumulate(shares, axis=1)
    if len(set(has_flipped[has_flipped[:, -1]].argmax(axis=1))) < _CHANCE_DATES:
        return True
    if figure not in ("zero", "negative") or (column, "size") not in profiles.today.figures:
        return False
    has_size = has_value & (profiles.sums(column, "zero")[keys, :-1] == 0)
    sizes = np.exp(np.where(has_size, profiles.sums(column, "size")[keys, :-1], np.nan))
    last = sizes[np.arange(len(keys)), -1 - has_size[:, ::-1].argmax(axis=1)]
    return last > _FAR_FROM_ZERO * quantiles(np.abs(np.diff(sizes)), 0.9)


def _at(tell: Callable[..., str], rows: Any, row: int, *more: float) -> str:
    return tell(rows[row], *more)


def _name_of_segment(profiles: Profiles, row: int) -> str:
    by, value = profiles.segments[row]
    return f"{by}={profiles.label(by, value) or 'one value'}"


def _tell_of_figure(
    profiles: Profiles, column: str, figure: str, sums: Floats, sample: _Sample, row: int, expected: float
) -> str:
    by, value = profiles.segments[row]
    label, rows = profiles.label(by, value), sample.rows[row, -1]
    where = "" if by == WHOLE else f"where {by} is {label}, " if label else f"for one value of {by}, "
    if figure != "values" and rows < FEWEST_ROWS_SHOWN:  # a figure of so few would tell their values
        return f"{where}{column} is far from its earlier values"
    if figure in ("size", "length"):
        ratio = np.exp(np.clip(sums[row, -1] / rows - expected, -50, 50))
        return f"{where}the typical {figure} of {column} is {ratio:.3g} times what was expected"
    what = f"of {column} is NULL" if figure == "values" else f"of the values of {column} {_SHARES[figure]}"
    return f"{where}{_percent(sums[row, -1] / rows)} {what}, where about {sample.share(row, expected)} was expected"


def mixes(profiles: Profiles) -> Iterator[Watch]:
    """The share of each value that is common, or is so today; and whether any is gone that was due."""
    for column in profiles.today.summary["counts"]:
        yield from _mix(profiles, column)


def _mix(profiles: Profiles, column: str) -> Iterator[Watch]:
    values, counts, unlisted = profiles.counts(column)
    is_watched = (column, "values") in profiles.today.figures
    sample = _Sample((profiles.sums(column, "values")[0] if is_watched else counts.sum(axis=0))[None] + 0 * unlisted)
    if not np.isfinite(unlisted[:-1]).any():
        return

    def name(row: int) -> str:
        return profiles.label(column, values[row]) or "one value"

    series = sample.shares(np.where(counts == 0, unlisted, counts), _SHARE)
    # Rare values come in bursts, as one customer's rows do. Each may do what any of them often does.
    known = np.flatnonzero(np.isfinite(unlisted[:-1]))
    is_listed = counts[:, known] > 0
    is_rare = is_listed[:, : (len(known) + 1) // 2].mean(axis=1) <= 0.5  # before any fault that is still held
    series.effect[is_rare] = np.fmax(_SHARE, _bursts(series.only(is_rare)) * sample.noisier[0, -1])
    rows = np.flatnonzero((counts[:, -1] > 0) | ~is_rare)

    def tell(row: int, expected: float) -> str:
        share = _percent(max(counts[row, -1], unlisted[-1]) / sample.rows[0, -1])
        hedge = "at most " if unlisted[-1] and not counts[row, -1] else ""
        return f"{name(row)} is {hedge}{share} of {column}, where about {sample.share(0, expected)} was expected"

    is_usual = ~is_rare[rows]
    for kind, own in ((Kind.VALUES, rows[~is_usual]), (Kind.SHIFT, rows[is_usual])):
        yield Watch(kind, column, "mix", series.only(own), partial(_at, tell, own), name=partial(_at, name, own))

    until_last = len(known) - is_listed[:, ::-1].argmax(axis=1)
    if unlisted[-1] or not (is_gone := (counts[:, -1] == 0) & (2 * is_listed.sum(axis=1) > until_last)).any():
        return
    # How many rows even one of its poor dates would give it. A snapshot whose keys seldom leave owes them all.
    is_steady = (is_listed[:, :-1] & ~is_listed[:, 1:]).any(axis=0).sum() < (1 - _OFTEN) * len(known)
    gone, fewest = np.flatnonzero(is_gone), 0.5 if profiles.keys and is_steady else _SURE_ROWS
    shares = np.where(counts[gone] > 0, counts[gone], np.nan) / sample.rows
    is_due = quantiles(shares, 0.1)[:, None] * sample.rows >= fewest
    # Once missed, it is due until it is back, also on a quiet date.
    dates = np.arange(counts.shape[1])
    last_missed = np.maximum.accumulate(np.where(is_due & (unlisted == 0) & (counts[gone] == 0), dates, -1), axis=1)
    is_due |= last_missed > np.maximum.accumulate(np.where(counts[gone] > 0, dates, -1), axis=1)
    due = medians(shares) * sample.rows[0, -1]

    def tell_of_gone(row: int, _: float) -> str:
        return f"there are no rows for {name(gone[row])} of {column}, where about {due[row]:.0f} were expected"

    # If other values have come in their place, no rows are lost: the column is wrong.
    kind = Kind.VALUES if 2 * counts[is_rare, -1].sum() >= due[is_due[:, -1]].sum() else Kind.GONE
    is_there = np.where(is_due & (unlisted == 0), counts[gone] > 0, np.nan)
    yield Watch(kind, column, "gone", _plain(is_there, 0.5), tell_of_gone, name=partial(_at, name, gone))
