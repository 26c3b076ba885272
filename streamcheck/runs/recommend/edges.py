"""Round numbers that split a column's values. Changed units or signs move many across, and no outlier can."""

import math

import numpy as np

from streamcheck.checks.anomaly.medians import Floats, quantile
from streamcheck.runs.recommend.profile import ColumnProfile
from streamcheck.runs.recommend.proposal import round_up

# With no more values than this, each one's own share is watched.
_FEW_NUMBERS = 5
_THIN_SIDE = 0.03
_CLEAR_SHIFT = 0.15  # as an angle


def edges_for(column: ColumnProfile, personal: bool) -> list[str]:
    if column.kind not in ("integer", "number") or len(column.counts) <= _FEW_NUMBERS or column.moves:
        return []
    values, digits = np.array(column.values, dtype=float), 1 if personal else 2
    # The zeros of a discount say nothing of its size.
    edges = _quantiles(values[values != 0], (0.2, 0.5, 0.8), digits) | {0.0}
    # Of edges with the same values below them, the one nearest to zero stays.
    below = {_share_below(values, edge): edge for edge in sorted(edges, key=abs, reverse=True)}
    edges = {edge for share, edge in below.items() if _THIN_SIDE < share < 1 - _THIN_SIDE}
    if 0 in edges:
        edges |= _in_the_short_tail(values, digits)
    return [round_up(edge) for edge in sorted(edges)]


def _in_the_short_tail(values: Floats, digits: int) -> set[float]:
    """Values on both sides of zero, such as delays, may look the same with their sign flipped but for their tails."""

    def shift(edge: float) -> float:
        return abs(math.asin(_share_below(values, edge) ** 0.5) - math.asin(_share_below(-values, edge) ** 0.5))

    best = max(sorted(_quantiles(-values, (0.05, 0.1, 0.9, 0.95), digits)), key=shift)
    return {best} if shift(best) > _CLEAR_SHIFT else set()


def _quantiles(values: Floats, shares: tuple[float, ...], digits: int) -> set[float]:
    return {float(round_up(quantile(values, share), digits)) for share in shares}


def _share_below(values: Floats, edge: float) -> float:
    return float((values < edge).mean())
