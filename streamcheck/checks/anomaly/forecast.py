"""The range in which a metric's next value is expected. The same history always gives the same range."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from streamcheck.checks.anomaly.model import (
    LARGEST,
    Amounts,
    Counts,
    Floats,
    Model,
    Shares,
    deviation,
    fit,
    median,
    quantile,
    scale_for,
)
from streamcheck.checks.anomaly.settings import FEWEST_POINTS, SampleSize, Seasonality, Tolerance

# Real metrics stray further than a normal distribution says: noise is taken to be Student's t with this many degrees.
_TAIL_DEGREES = 12
_OVERFIT = 6  # points


@dataclass(frozen=True)
class Forecast:
    expected: float
    low: float
    high: float


def forecast(
    history: Sequence[float], seasonality: Seasonality, tolerance: Tolerance, sample: SampleSize | None = None
) -> Forecast | None:
    """`history` has one value a partition, oldest first, up to the one before the forecast, and NaN for gaps.

    None means that there is too little of it.
    """
    raw = _laid_out(history, seasonality)
    known = np.abs(raw) < LARGEST
    raw[~known] = np.nan
    if known[:: seasonality.day].sum() < FEWEST_POINTS:
        return None

    scale = Shares(sample.usual_rows) if sample and sample.is_share else scale_for(raw[known])
    model = fit(scale.forward(raw), seasonality)
    noise = _noise(model, seasonality, tolerance, sample)
    if isinstance(scale, Counts):
        # Things that come one by one are noisier where they are few, unless the history shows that they are planned.
        randomness = min(1, 1.5 * median(model.errors / scale.chance_error(raw)))
        noise = max(noise, randomness * float(scale.chance_error(scale.back(np.array(model.centres)))[0]))
    degrees = min(_degrees(noise, sample), model.points + 2)
    below, above = (noise * _multiple(chance, degrees) for chance in (tolerance.below, tolerance.above))
    lowest, highest = min(model.centres), max(model.centres)
    expected, low, high = scale.back(np.array([model.centres[0], lowest - below, highest + above])).tolist()

    if isinstance(scale, Shares):
        least, most = minimum_range_of_share(scale, model, tolerance.slack, sample)
    else:
        least, most = minimum_range_of_amount(scale, model, tolerance.slack)
    low, high = min(low, least), max(high, most)
    if isinstance(scale, Counts):
        low, high = _whole_range(raw[known], expected, low, high)
    return Forecast(*(min(max(value, scale.lowest), scale.highest) for value in (expected, low, high)))


def _laid_out(history: Sequence[float], seasonality: Seasonality) -> Floats:
    whole_weeks = np.full(seasonality.points, np.nan)
    recent = history[-seasonality.points :]
    whole_weeks[len(whole_weeks) - len(recent) :] = recent
    return whole_weeks


def _noise(model: Model, seasonality: Seasonality, tolerance: Tolerance, sample: SampleSize | None) -> float:
    """The standard deviation to expect of this forecast's error."""
    # Errors that stayed within the range count in full, so that a metric with long tails gets a wider one.
    farthest = _multiple(tolerance.below, _TAIL_DEGREES) * model.noise
    errors = model.errors
    if sample:
        # As if each had been made on as few rows as this partition has.
        errors = (
            errors
            * sample.noisier
            * np.sqrt(np.fmin(_laid_out(sample.earlier_rows, seasonality) / sample.usual_rows, 1))
        )
    # A model fits a short history better than it will fit what follows.
    noise = deviation(errors, farthest) * (1 + max(_OVERFIT / max(model.points, 2 * _OVERFIT) - 0.1, 0))
    if sample and sample.is_share:
        # A share may have been steadier than chance by luck. Even one that is planned keeps most of that room.
        chance = 0.5 / math.sqrt(sample.rows)
        noise = max(noise, min(chance, max(0.7 * chance, 1.5 * noise)))
    # Nights and weekends have fewer rows, and so more noise.
    alike = model.errors[:: seasonality.day if seasonality.day > 1 else seasonality.week]
    alike = alike[np.isfinite(alike)]
    return max(noise, quantile(alike, 0.5)) if len(alike) > 2 * FEWEST_POINTS else noise


def _degrees(noise: float, sample: SampleSize | None) -> float:
    """Only the part of a value's noise that does not come from the luck of the draw has long tails."""
    if not (sample and sample.is_of_a_value):
        return _TAIL_DEGREES
    beyond_chance = 1 - 0.25 / sample.rows / noise**2
    return _TAIL_DEGREES / max(beyond_chance, 0.5) ** 2


def _multiple(chance: float, degrees: float) -> float:
    """How many standard deviations noise exceeds that seldom on one side, by Wallace's approximation to Student's t."""
    normal = NormalDist().inv_cdf(chance)
    return math.sqrt(degrees * math.expm1(normal**2 * (degrees - 1.5) / (degrees - 1) ** 2))


def _whole_range(counts: Floats, expected: float, low: float, high: float) -> tuple[float, float]:
    """A small count that now and then moves by one or two has no noise by any median, yet is not constant."""
    steps = np.abs(np.diff(counts))
    blips = ((steps > 0) & (steps <= 2)).sum() // 2
    if blips >= min(len(counts) / 20, FEWEST_POINTS):
        low, high = min(low, round(expected) - 2), max(high, round(expected) + 2)
    return min(low, round(expected)), max(high, round(expected))


# Minimum effects: changes that are too small to page anyone, however steady a metric has been.
_MINIMUM_EFFECT = 0.05
_MINIMUM_EFFECT_ON_SHARES = 0.01
MINIMUM_ANGLE = 0.03  # 3 points of a share near a half
# Near 0 and 1 angles are so fine that a few rows would leave the range. They may be this times the root of all rows.
_FEW_ROWS = 0.4
# What follows the week also follows holidays, which no history of weeks can foresee. A holiday is a strong weekend: it
# may stray twice as far as the metric does within a week, up to this much.
_HOLIDAY = 0.3
_HOLIDAY_ANGLE = 0.2
# Before a weekday has been seen at all, it may turn out to be the weekend.
_UNSEEN_WEEKDAY = 3.0


def minimum_range_of_amount(scale: Amounts, model: Model, slack: float) -> tuple[float, float]:
    if model.weeks_seen < 2:
        effect = _HOLIDAY if model.weeks_seen else _UNSEEN_WEEKDAY
    else:
        effect = max(_MINIMUM_EFFECT, math.expm1(min(2 * model.swing, math.log1p(_HOLIDAY))))
    least, most = scale.back(np.array([min(model.centres), max(model.centres)])).tolist()
    return _widened(least, most, 1 + effect * slack)


def minimum_range_of_share(scale: Shares, model: Model, slack: float, sample: SampleSize | None) -> tuple[float, float]:
    lowest, highest = min(model.centres), max(model.centres)
    holiday = min(2 * model.swing, _HOLIDAY_ANGLE) if model.weeks_seen or not sample else _HOLIDAY_ANGLE
    angle = max(MINIMUM_ANGLE * slack, holiday * min(slack, 1))
    # Of a small share, that could be all.
    angles = np.array([lowest, highest, max(lowest - angle, lowest / 2), highest + angle])
    least, most, low, high = scale.back(angles).tolist()
    few_rows = _FEW_ROWS / math.sqrt(sample.rows) if sample else 0
    narrow_low, narrow_high = _widened(least, most, 1 + _MINIMUM_EFFECT_ON_SHARES * slack)
    return min(low, narrow_low, least - few_rows), max(high, narrow_high, most + few_rows)


def _widened(least: float, most: float, ratio: float) -> tuple[float, float]:
    return min(least / ratio, least * ratio), max(most / ratio, most * ratio)
