"""Changes that are too small to page anyone, however steady a metric has been."""

import math

import numpy as np

from streamcheck.checks.anomaly.model import Amounts, Model, Shares
from streamcheck.checks.anomaly.settings import Basis

_SLIGHT = 0.05
_SLIGHT_FOR_SHARES = 0.01
SLIGHT_ANGLE = 0.03  # 3 points of a share near a half
# Near 0 and 1 angles are so fine that a few rows would leave the range. They may be this times the root of all rows.
_FEW_ROWS = 0.4
# What follows the week also follows holidays, which no history of weeks can foresee. A holiday is a strong weekend: it
# may stray twice as far as the metric does within a week, up to this much.
_HOLIDAY = 0.3
_HOLIDAY_ANGLE = 0.2
# Before a weekday has been seen at all, it may turn out to be the weekend.
_UNSEEN_WEEKDAY = 3.0


def slight_for_amounts(scale: Amounts, model: Model, slack: float) -> tuple[float, float]:
    if model.weeks_seen < 2:
        slight = _HOLIDAY if model.weeks_seen else _UNSEEN_WEEKDAY
    else:
        slight = max(_SLIGHT, math.expm1(min(2 * model.swing, math.log1p(_HOLIDAY))))
    least, most = scale.back(np.array([min(model.centres), max(model.centres)])).tolist()
    return _widened(least, most, 1 + slight * slack)


def slight_for_shares(scale: Shares, model: Model, slack: float, basis: Basis | None) -> tuple[float, float]:
    lowest, highest = min(model.centres), max(model.centres)
    holiday = min(2 * model.swing, _HOLIDAY_ANGLE) if model.weeks_seen or not basis else _HOLIDAY_ANGLE
    angle = max(SLIGHT_ANGLE * slack, holiday * min(slack, 1))
    # Of a small share, that could be all.
    angles = np.array([lowest, highest, max(lowest - angle, lowest / 2), highest + angle])
    least, most, low, high = scale.back(angles).tolist()
    few_rows = _FEW_ROWS / math.sqrt(basis.rows) if basis else 0
    narrow_low, narrow_high = _widened(least, most, 1 + _SLIGHT_FOR_SHARES * slack)
    return min(low, narrow_low, least - few_rows), max(high, narrow_high, most + few_rows)


def _widened(least: float, most: float, ratio: float) -> tuple[float, float]:
    return min(least / ratio, least * ratio), max(most / ratio, most * ratio)
