"""The one forecast: many series at once, each as trend + season + level + noise, on a scale that evens its noise.

Nothing is remembered between runs. The history is walked in date order, and a clear fault is left out of the level.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamcheck.checks.anomaly.settings import FEWEST_POINTS, Past, Tolerance

Floats: TypeAlias = NDArray[np.float64]

_TAIL_DEGREES = 12  # real metrics stray further than a normal distribution says: noise is Student's t
_LARGEST_ERROR = 2.17  # times the third quartile of all errors, which makes 2.5 deviations of normal noise
RECOVERED = 0.5  # of the width of the band
_JUMP = 0.7  # of the width of the band
_CLEAR_TREND = 2.5  # standard errors
_SLOWER = 0.1
_LEAST_GAIN = 0.2  # how far the level moves towards each good value


@dataclass(frozen=True)
class Series:
    """A row for each series and a column for each date, oldest first, with NaN for gaps. The last is to be judged."""

    values: Floats
    effect: Floats
    """For each series, the change that is too small to report."""
    noisier: Floats
    """How many times its usual noise a value has, for resting on fewer rows."""
    chance: Floats
    """Its standard error if rows were drawn one by one. No band is narrower than that allows."""

    def only(self, rows: NDArray[Any] | slice) -> "Series":
        return Series(self.values[rows], self.effect[rows], self.noisier[rows], self.chance[rows])

    @staticmethod
    def joined(parts: "list[Series]") -> "Series":
        fields = zip(*((each.values, each.effect, each.noisier, each.chance) for each in parts), strict=True)
        values, effect, noisier, chance = map(np.concatenate, fields)
        return Series(values, effect, noisier, chance)

    def least(self, tolerance: Tolerance) -> Floats:
        """How far each one's band reaches at least, on the date being judged."""
        by_chance = _normal_multiple(tolerance.below) * self.chance[:, -1]
        return RECOVERED * np.fmax(by_chance, tolerance.slack * self.effect)


@dataclass(frozen=True)
class Bands:
    """For each series. With too little history, the first three are NaN."""

    expected: Floats
    low: Floats
    high: Floats
    lasted: NDArray[np.int64]
    """How many dates ago a fault began that has not ended. 0 if there is none."""


def medians(table: Floats) -> Floats:
    """Along the last axis, passing over gaps. Unlike numpy's, it is quick and does not warn."""
    return quantiles(table, 0.5)


def quantiles(table: Floats, share: float) -> Floats:
    ordered = np.sort(table, axis=-1).ravel()  # gaps sort last
    firsts = np.arange(0, table.size, table.shape[-1]).reshape(table.shape[:-1])
    place = firsts + share * np.maximum(np.isfinite(table).sum(axis=-1) - 1, 0)
    middle: Floats = (ordered[place.astype(int)] + ordered[np.ceil(place).astype(int)]) / 2
    return middle


def _mean(table: Floats) -> Floats:
    mean: Floats = np.nansum(table, axis=-1) / np.maximum(np.isfinite(table).sum(axis=-1), 1)
    return mean


def deviation(errors: Floats) -> Floats:
    """The standard deviation of errors around 0, which a few incidents among them hardly raise."""
    sizes = np.abs(errors)
    return np.sqrt(_mean(np.minimum(sizes, _LARGEST_ERROR * quantiles(sizes, 0.75)[:, None]) ** 2))


def _normal_multiple(chance: float) -> float:
    return -NormalDist().inv_cdf(chance)


def _multiple(chance: float, degrees: Floats) -> Floats:
    """How many deviations noise exceeds that seldom on one side, by Wallace's approximation to Student's t."""
    return np.sqrt(degrees * np.expm1(_normal_multiple(chance) ** 2 * (degrees - 1.5) / (degrees - 1) ** 2))


def bands(series: Series, past: Past, tolerance: Tolerance) -> Bands:
    history, period = series.values[:, :-1], past.seasonality.period
    points = np.isfinite(history).sum(axis=1)
    is_early_fault = _early_faults(series, past, tolerance)
    slope = _slope(np.where(is_early_fault, np.nan, history), past)
    history = history - slope[:, None] * np.arange(-history.shape[1], 0)
    season = _season(np.where(is_early_fault, np.nan, history), period)
    adjusted, noisier = history - season[:, :-1], series.noisier[:, :-1]
    learnt = np.where(is_early_fault, np.nan, adjusted)

    # Steps from date to date measure the noise, since a change of level is only one of them.
    packed = np.argsort(np.isnan(learnt), axis=1, kind="stable")
    known, weights = np.take_along_axis(learnt, packed, 1), np.take_along_axis(noisier, packed, 1)
    step = deviation(np.diff(known) / np.maximum(weights[:, 1:], weights[:, :-1]))
    spread = deviation((learnt - medians(learnt)[:, None]) / noisier)
    # The more a series wanders, the more its level is its last value. This is its autocorrelation.
    gain = np.clip(1 - step**2 / np.maximum(2 * spread**2, 1e-30), _LEAST_GAIN, 1)
    noise = step / np.sqrt(1 + (1 - gain) ** 2)
    degrees = np.minimum(_TAIL_DEGREES, points + 2.0)

    least = tolerance.slack * series.effect

    def widths(noise: Floats) -> Iterator[Floats]:
        for chance in (tolerance.below, tolerance.above):
            own = (_multiple(chance, degrees) * noise)[:, None] * series.noisier
            yield np.fmax(np.fmax(own, _normal_multiple(chance) * series.chance), least[:, None])

    # A first walk tells faults from noise. What is left counts in full, so that long tails widen the band.
    start = medians(known[:, : 2 * FEWEST_POINTS + 1])
    gains = gain[:, None] / np.nan_to_num(noisier, nan=1) ** 2  # a date counts by its rows
    first = _walk(adjusted, start, gains, list(widths(noise)), past)
    noise = np.maximum(noise, np.sqrt(_mean(np.where(first.is_fault, np.nan, first.errors / noisier) ** 2)))
    final = list(widths(noise))
    walk = _walk(adjusted, start, gains, final, past) if first.has_strayed else first
    below, above = _narrowed(final[0][:, -1], final[1][:, -1], walk.side)

    expected = np.where(points < FEWEST_POINTS, np.nan, walk.level + season[:, -1])
    # Of a weekday that has come only once or twice, either value may have been the incident.
    is_held = np.arange(history.shape[1], 0, -1) <= walk.lasted[:, None]
    alike = np.where(is_held, np.nan, history)[:, ::period]
    alike = np.where(np.isfinite(alike).sum(axis=1, keepdims=True) < FEWEST_POINTS, alike, np.nan)
    centres = np.column_stack([expected, walk.former + season[:, -1], alike]) + 0 * expected[:, None]
    low, high = np.fmin.reduce(centres, 1) - below, np.fmax.reduce(centres, 1) + above
    usual = walk.usual + season[:, -1]
    low, high = np.minimum(low, usual - RECOVERED * below), np.maximum(high, usual + RECOVERED * above)
    return Bands(expected, low, high, walk.lasted)


def _early_faults(series: Series, past: Past, tolerance: Tolerance) -> NDArray[np.bool_]:
    """The dates of a fault that was judged after very few good ones, and has not ended.

    Medians pass over a fault only where it is a small part of the history. Else it is taken for noise, or the level.
    """
    history, lasting = series.values[:, :-1], past.seasonality.lasting
    is_known, is_fault = np.isfinite(history), np.zeros(history.shape, dtype=bool)
    rank, chance = is_known.cumsum(axis=1), min(tolerance.below, tolerance.above)
    if rank[:, -1].min() > lasting + FEWEST_POINTS + 1:
        return is_fault
    for count in (FEWEST_POINTS + 1, FEWEST_POINTS):
        good, is_later = np.where(rank <= count, history, np.nan), is_known & (rank > count)
        low, high = np.fmin.reduce(good, 1)[:, None], np.fmax.reduce(good, 1)[:, None]
        by_noise = _multiple(chance, np.array(count + 2.0)) * (high - low) * series.noisier[:, :-1]
        by_chance = _normal_multiple(chance) * series.chance[:, :-1]
        width = np.fmax(np.fmax(by_noise, by_chance), tolerance.slack * series.effect[:, None])
        is_held = ((history > high + width) | ~is_later).all(axis=1) | ((history < low - width) | ~is_later).all(axis=1)
        is_held &= (np.array(past.patience)[is_later.argmax(axis=1)] == lasting) & (rank[:, -1] <= count + lasting)
        is_fault |= is_later & is_held[:, None]
    return is_fault


def _slope(history: Floats, past: Past) -> Floats:
    """The usual change over a week, which neither the season nor one step in level can bend; 0 unless it is clear."""
    lag = past.seasonality.period
    if not past.seasonality.has_weekdays:  # a trend of months cannot wait for two years
        lag = min(lag, max(sum(date is not None for date in past.dates) // 2, FEWEST_POINTS + 1))
    changes = history[:, lag:] - history[:, :-lag]
    usual, count = medians(changes), np.isfinite(changes).sum(axis=1)
    is_clear = np.abs(usual) * np.sqrt(count) >= _CLEAR_TREND * deviation(changes - usual[:, None])
    is_clear &= quantiles(changes * np.sign(usual)[:, None], 0.4) >= np.abs(usual) / 4  # one step may be half of them
    fewest = 2 * lag if past.seasonality.has_weekdays else max(lag, FEWEST_POINTS + 1)
    return np.where(is_clear & (count >= fewest), usual / lag, 0)


def _season(history: Floats, period: int) -> Floats:
    """Its part in each value, as the other values tell it, and in the one to come. It is Tukey's median polish."""
    count = len(history)
    if period == 1:
        return np.zeros((count, history.shape[1] + 1))
    table = history.reshape(count, -1, period).transpose(0, 2, 1)
    effects = np.zeros((count, period))
    for _ in range(2):  # each week's level comes off first, so that a step is not taken for a season
        table = table - medians((table - effects[..., None]).transpose(0, 2, 1))[:, None, :]
        effects = medians(table)
    others = medians(np.where(np.eye(table.shape[2], dtype=bool), np.nan, table[:, :, None, :]))
    middle = _mean(effects)[:, None]
    # A season that is not there would only add noise, so it is shrunk by how much of it chance would give.
    periods = np.isfinite(table).sum(axis=(1, 2)) / np.maximum(np.isfinite(effects).sum(axis=1), 1)
    # Of two weeks, even a median may be an incident's, so every error counts in full.
    errors = (table - others).reshape(count, -1)
    variance = np.where(periods >= FEWEST_POINTS, deviation(errors) ** 2, _mean(errors**2))
    by_chance = math.pi / 2 * variance / np.maximum(periods, 1)
    found = _mean((effects - middle) ** 2)
    kept = np.maximum(found - by_chance, 0) / np.maximum(found, 1e-20) * (periods >= 2)
    parts = np.where(np.isnan(others), table, others).transpose(0, 2, 1).reshape(count, -1)
    season: Floats = np.nan_to_num(kept[:, None] * (np.column_stack([parts, effects[:, 0]]) - middle))
    return season


@dataclass(frozen=True)
class _Walk:
    level: Floats
    usual: Floats
    """The level as it moves far more slowly. A return to it is no fault, if one that was missed has led away."""
    former: Floats
    """The level before a recent change that was learnt, or the end of that would be another incident. Else NaN."""
    lasted: NDArray[np.int64]
    side: Floats
    """The sign of a fault that has not ended, or 0."""
    errors: Floats
    """NaN where a fault only goes on."""
    is_fault: NDArray[np.bool_]
    has_strayed: bool


def _narrowed(below: Floats, above: Floats, side: Floats) -> tuple[Floats, Floats]:
    """A fault has ended only once the value is well back, or one near the edge would come and go."""
    return np.where(side < 0, RECOVERED * below, below), np.where(side > 0, RECOVERED * above, above)


def _walk(values: Floats, level: Floats, gains: Floats, widths: list[Floats], past: Past) -> _Walk:
    (count, length), grace = values.shape, past.seasonality.grace
    errors, is_fault = np.full(values.shape, np.nan), np.zeros(values.shape, dtype=bool)
    lasted, side, former, left_at = np.zeros(count, dtype=np.int64), np.zeros(count), level + np.nan, np.zeros(count)
    last, usual, has_strayed = level, level, False
    for at in range(length):
        value, patience = values[:, at], past.patience[at]
        error, is_skipped = value - level, np.isnan(value)
        below, above = widths[0][:, at], widths[1][:, at]
        width = np.where(error < 0, *(_narrowed(below, above, side) if has_strayed else (below, above)))
        is_out, errors[:, at] = np.abs(error) > width, error
        if has_strayed := has_strayed or bool(is_out.any()):
            goes_on = is_out & (side * error > 0)
            # A fault comes with a jump. What drifts away step by step is followed.
            is_fault[:, at] = goes_on | (is_out & (np.abs(value - last) > _JUMP * width))
            is_back = (np.abs(value - former) <= np.maximum(below, above)) & (at - left_at <= grace)
            is_back |= ~goes_on & (np.abs(value - usual) <= RECOVERED * width)
            starts_anew = is_out & (is_back | (patience == 0))
            gives_in = starts_anew | (is_fault[:, at] & (lasted >= patience))
            is_held = is_fault[:, at] & ~gives_in
            is_left = is_out & ~is_held
            former, left_at = (
                np.where(is_left, np.where(starts_anew, np.nan, level), former),
                np.where(is_left, at, left_at),
            )
            level, side = np.where(gives_in, value, level), np.where(is_skipped, side, np.sign(error) * is_held)
            lasted, is_skipped = (lasted + 1) * (side != 0), is_skipped | is_held
            errors[goes_on, at], usual = np.nan, np.where(gives_in, value, usual)
        usual = np.where(is_skipped, usual, usual + gains[:, at] * _SLOWER * (value - usual))
        level, last = (
            np.where(is_skipped, level, level + gains[:, at] * (value - level)),
            np.where(is_skipped, last, value),
        )
    return _Walk(
        level, usual, np.where(length - left_at <= grace, former, np.nan), lasted, side, errors, is_fault, has_strayed
    )
