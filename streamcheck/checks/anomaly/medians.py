"""Medians over arrays with gaps (NaN). numpy's own `nanmedian` would take most of the time a forecast may have."""

import math
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]

# An error counts for no more than this many times the third quartile of them all: 2.5 deviations of normal noise.
_LARGEST_ERROR = 2.17
_LOST_BY_THAT = 1.02


def quantile(values: Floats, share: float) -> float:
    """The value that `share` of the others lie below, without interpolation. There must be no gaps."""
    return float(np.sort(values)[round(share * (len(values) - 1))])


def row_medians(table: Floats) -> Floats:
    """The median of each row; NaN for a row of gaps."""
    ordered = np.sort(table, axis=1)  # gaps sort last
    present = (~np.isnan(table)).sum(axis=1)
    rows = np.arange(len(table))
    medians: Floats = (ordered[rows, (present - 1) // 2] + ordered[rows, present // 2]) / 2
    return medians


def median(values: Floats) -> float:
    ordered = np.sort(values[~np.isnan(values)])
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2 if len(ordered) else math.nan


def deviation(errors: Floats, farthest: float = 0) -> float:
    """The standard deviation of errors around 0, which a few incidents among them hardly raise. 0 if there are none.

    An error that is under `farthest` is not taken for an incident.
    """
    sizes = np.abs(errors[np.isfinite(errors)])
    if not len(sizes):
        return 0
    sizes = np.where(sizes < farthest, sizes, np.minimum(sizes, _LARGEST_ERROR * quantile(sizes, 0.75)))
    return _LOST_BY_THAT * math.sqrt(float(sizes @ sizes) / len(sizes))


def medians_of_the_others(table: Floats) -> Floats:
    """For each cell, the median of the rest of its row, so that no value helps to predict itself."""
    width = table.shape[1]
    copies = np.repeat(table[:, np.newaxis, :], width, axis=1)
    copies[:, np.arange(width), np.arange(width)] = np.nan
    return row_medians(copies.reshape(-1, width)).reshape(table.shape)


def trailing_medians(values: Floats, window: int) -> Floats:
    """For each value, the median of the `window` values before it; then one more, for the value to come."""
    return row_medians(sliding_window_view(np.concatenate([np.full(window, np.nan), values]), window))
