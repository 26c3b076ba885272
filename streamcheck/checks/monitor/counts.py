"""One column's values with their rows, on a date and in its past, and what those tell of the column."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamcheck.checks.anomaly.bands import Floats, medians, quantiles
from streamcheck.values.lazy import lazy

OFTEN = 0.8  # the quantile of what happens on one date in five
_BY_CHANCE = 2  # a design effect that independent rows may seem to have
_MOSTLY_KNOWN = 0.1  # the share of new values that a category may usually have
_FEWEST_STEPS = 10  # among fewer, one fault would pass for what happens often


@dataclass(frozen=True)
class Counts:
    checksums: Any
    """Of each value that any date lists."""
    table: Floats
    """A row for each of those, and a column for each date."""
    unlisted: Floats
    """For each date, the most rows that a value can have that it does not list."""
    rows: Floats
    period: int

    def hidden_name(self, row: int) -> str:
        return f"#{self.checksums[row]:04x}"

    @lazy
    def known(self) -> Any:
        """The earlier dates that have the column."""
        return np.flatnonzero(np.isfinite(self.unlisted[:-1]))

    @lazy
    def early(self) -> Any:
        """The older half of those, which is before any fault that is still held."""
        return self.known[: (len(self.known) + 1) // 2]

    @lazy
    def at_most(self) -> Floats:
        return np.where(self.table == 0, self.unlisted, self.table)

    @lazy
    def of_new_values(self) -> Floats | None:
        """`table`, with just the values that no other early date has. None unless their rows are usually few."""
        if not len(self.known) or np.nanmax(self.unlisted):
            return None
        is_early = np.zeros(self.table.shape, dtype=bool)
        is_early[:, self.early] = self.table[:, self.early] > 0
        new: Floats = self.table * (is_early.sum(axis=1, keepdims=True) == is_early)
        return new if medians((new.sum(axis=0) / np.maximum(self.rows, 1))[self.known]) < _MOSTLY_KNOWN else None

    @lazy
    def design_effect(self) -> float:
        """How many rows count as one draw, as one customer's do. So much more than by chance does the mix move."""
        rows = np.where(self.rows > 0, self.rows, np.nan)[:-1]
        shares, found = self.at_most[:, :-1] / rows, []
        for lag in {1, self.period}:  # a weekly pattern is no noise
            one, other = shares[:, lag:], shares[:, :-lag]
            by_chance = (1 / rows[lag:] + 1 / rows[:-lag]) * np.maximum(1 - (one * other).sum(axis=0), 1e-9)
            ratios = ((one - other) ** 2).sum(axis=0) / by_chance
            if np.isfinite(ratios).sum() >= _FEWEST_STEPS:
                found.append(float(quantiles(ratios, OFTEN)))
        return min(found) if min(found, default=0) > _BY_CHANCE else 1
