"""Scales on which a metric's noise is about the same size at any level."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from streamcheck.checks.anomaly.medians import Floats, quantile

LARGEST = 1e50
"""A value beyond this counts as infinite. Below it, none of the arithmetic can overflow."""


@dataclass(frozen=True)
class Amounts:
    """Logarithmic beyond `unit` and linear within it, so zeros and negative values need no special case."""

    unit: float
    lowest: float = -math.inf
    highest: float = math.inf

    def forward(self, values: Floats) -> Floats:
        return np.arcsinh(values / self.unit)

    def back(self, values: Floats) -> Floats:
        return np.sinh(np.clip(values, -300, 300)) * self.unit


@dataclass(frozen=True)
class Counts(Amounts):
    unit: float = 2
    lowest: float = 0

    def chance_error(self, counts: Floats) -> Floats:
        """The standard deviation of a Poisson count of this size, on this scale."""
        return np.sqrt(np.abs(counts) + 0.5) / np.hypot(counts, self.unit)


@dataclass(frozen=True)
class Shares:
    """Anscombe's angle, on which a share of n rows has a standard error of 1 / (2 sqrt n) wherever it lies."""

    rows: float = 10_000
    lowest: float = 0
    highest: float = 1

    def forward(self, values: Floats) -> Floats:
        angles: Floats = np.arcsin(np.sqrt((values * self.rows + 3 / 8) / (self.rows + 3 / 4)))
        return angles

    def back(self, values: Floats) -> Floats:
        shares: Floats = (np.sin(np.clip(values, 0, math.pi / 2)) ** 2 * (self.rows + 3 / 4) - 3 / 8) / self.rows
        return shares


Scale: TypeAlias = Amounts | Shares


def scale_for(values: Floats) -> Scale:
    """Tell the kind of a metric from its history, since any SQL expression may stand behind it."""
    middle = quantile(values, 0.5)
    is_whole = bool((values == np.round(values)).all())
    comes_and_goes = is_whole and (values == 0).sum() > 1
    # An amount such as 0.8 is no share just because it has stayed under 1. A share presses against it.
    is_capped = middle > 0.98 or (middle > 0.5 and values.max() == 1)
    if values.min() >= 0 and values.max() <= 1 and is_capped and not comes_and_goes:
        return Shares()
    if values.min() >= 0 and is_whole:
        return Counts()
    spread = quantile(np.abs(values - middle), 0.75) or float(np.abs(values).mean()) / 20 or 1
    small = quantile(values, 0.1)
    return Amounts(max(min(spread, small) if quantile(values, 0.02) > 0 else 3 * spread, 1 / LARGEST))
