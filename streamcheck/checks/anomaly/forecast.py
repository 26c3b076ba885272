"""The range in which a metric's next value is expected. The same history always gives the same range."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from streamcheck.checks.anomaly.medians import Floats, median, quantile
from streamcheck.checks.anomaly.model import Model, fit
from streamcheck.checks.anomaly.scales import LARGEST, Counts, Scale, Shares, scale_for
from streamcheck.checks.anomaly.settings import FEWEST_POINTS, Basis, Rhythm, Tolerance

# Real metrics stray further than a normal distribution says: noise is taken to be Student's t with this many degrees.
_TAIL_DEGREES = 12

# Changes that are too small to page anyone, however steady the metric has been.
_SLIGHT = 0.05
_SLIGHT_FOR_SHARES = 0.01
_SLIGHT_ANGLE = 0.03  # 3 points of a share near a half
# What follows the week also follows holidays, which no history of weeks can foresee. A holiday is a strong weekend: it
# may stray twice as far as the metric does within a week, up to this much.
_HOLIDAY = 0.3
# Before a weekday has been seen at all, it may turn out to be the weekend.
_UNSEEN_WEEKDAY = 3.0


@dataclass(frozen=True)
class Forecast:
    expected: float
    low: float
    high: float


def forecast(
    history: Sequence[float], rhythm: Rhythm, tolerance: Tolerance, basis: Basis | None = None
) -> Forecast | None:
    """`history` has one value a partition, oldest first, up to the one before the forecast, and NaN for gaps.

    None means that there is too little of it.
    """
    raw = np.full(rhythm.points, np.nan)
    recent = history[-rhythm.points :]
    raw[len(raw) - len(recent) :] = recent
    known = np.abs(raw) < LARGEST
    raw[~known] = np.nan
    if known[:: rhythm.day].sum() < FEWEST_POINTS:
        return None

    scale = Shares(basis.usual_rows) if basis and basis.is_share else scale_for(raw[known])
    model = fit(scale.forward(raw), rhythm)
    noise, points = _noise(model, rhythm, basis), int(np.isfinite(model.errors).sum())
    if isinstance(scale, Counts):
        # Things that come one by one are noisier where they are few, unless the history shows that they are planned.
        randomness = min(1, 1.5 * median(model.errors / scale.chance_error(raw)))
        noise = max(noise, randomness * float(scale.chance_error(scale.back(np.array(model.centres)))[0]))
    below, above = (noise * _multiple(chance, points) for chance in (tolerance.below, tolerance.above))
    if isinstance(scale, Shares):
        slight = max(_SLIGHT_ANGLE, min(2 * model.swing, _HOLIDAY / 2)) * tolerance.slack
        below, above = max(below, slight), max(above, slight)
    lowest, highest = min(model.centres), max(model.centres)
    expected, least, most, low, high = scale.back(
        np.array([model.centres[0], lowest, highest, lowest - below, highest + above])
    ).tolist()

    ratio = 1 + _slight(scale, model) * tolerance.slack
    low, high = min(low, least / ratio, least * ratio), max(high, most / ratio, most * ratio)
    if isinstance(scale, Counts):
        low, high = _whole_range(raw[known], expected, low, high)
    return Forecast(*(min(max(value, scale.lowest), scale.highest) for value in (expected, low, high)))


def _noise(model: Model, rhythm: Rhythm, basis: Basis | None) -> float:
    """The standard deviation to expect of this forecast's error."""
    noise = model.noise
    if basis:
        noise *= math.sqrt(max(basis.usual_rows / basis.rows, 1))
    if basis and basis.is_share:
        # However steady a share has been, a few rows may fall the other way. This is half of what chance would do.
        noise = max(noise, 0.25 / math.sqrt(basis.rows))
    # Nights and weekends have fewer rows, and so more noise.
    alike = model.errors[:: rhythm.day if rhythm.day > 1 else rhythm.week]
    alike = alike[np.isfinite(alike)]
    return max(noise, quantile(alike, 0.5)) if len(alike) > 2 * FEWEST_POINTS else noise


def _multiple(chance: float, points: int) -> float:
    """How many standard deviations noise exceeds that seldom on one side, by Wallace's approximation to Student's t."""
    degrees = min(_TAIL_DEGREES, points + 2)
    normal = NormalDist().inv_cdf(chance)
    return math.sqrt(degrees * math.expm1(normal**2 * (degrees - 1.5) / (degrees - 1) ** 2))


def _slight(scale: Scale, model: Model) -> float:
    if isinstance(scale, Shares):
        return _SLIGHT_FOR_SHARES
    if model.weeks_seen < 2:
        return _HOLIDAY if model.weeks_seen else _UNSEEN_WEEKDAY
    return max(_SLIGHT, math.expm1(min(2 * model.swing, math.log1p(_HOLIDAY))))


def _whole_range(counts: Floats, expected: float, low: float, high: float) -> tuple[float, float]:
    """A small count that now and then moves by one or two has no noise by any median, yet is not constant."""
    steps = np.abs(np.diff(counts))
    blips = ((steps > 0) & (steps <= 2)).sum() // 2
    if blips >= min(len(counts) / 20, FEWEST_POINTS):
        low, high = min(low, round(expected) - 2), max(high, round(expected) + 2)
    return min(low, round(expected)), max(high, round(expected))
