"""A column's earlier mixes of values, as one series for each share that is watched."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from streamcheck.checks.anomaly.medians import Floats, quantile, row_medians
from streamcheck.checks.anomaly.settings import Seasonality
from streamcheck.measure.metrics import Mix
from streamcheck.values.lazy import lazy

# The usual values' shares come first. These two follow.
OTHER = -2
"""The share of the commonest of all other values, whichever that is."""
TOGETHER = -1
"""The sum of the usual values' shares."""

RARE = 0.1
_MOST_WATCHED = 12
_WORST_DAYS = 0.04


@dataclass(frozen=True)
class MixHistory:
    mixes: Sequence[Mix]
    """Newest first."""
    places: Floats
    """For each date, oldest first, its place in `mixes`; NaN for a gap."""
    seasonality: Seasonality

    @property
    def days(self) -> int:
        """How many have a mix at this time of day."""
        return int(np.isfinite(self.places[::-1][self.seasonality.day - 1 :: self.seasonality.day]).sum())

    @lazy
    def usual(self) -> list[str]:
        """The values that most of the recent partitions list, the commonest first."""
        recent = self.mixes[: self.seasonality.level_points]
        times = Counter(value for mix in recent for value in mix.values)
        rows = dict.fromkeys((value for value in times if 2 * times[value] > len(recent)), 0)
        # Ranked over longer, or those that had a lucky week would be chosen, and then seem to fall.
        for mix in self.mixes[: 3 * len(recent)]:
            for value, count in zip(mix.values, mix.counts, strict=True):
                if value in rows:
                    rows[value] += count
        return sorted(rows, key=lambda value: -rows[value])[:_MOST_WATCHED]

    def shares_of(self, mixes: Sequence[Mix]) -> Floats:
        """A row for each. By itself, a value that is not listed counts as large as it can be. In the sum, as half."""
        rows, most_unlisted, values, counts = zip(*mixes, strict=True)
        column_of, other = {value: column for column, value in enumerate(self.usual)}, len(self.usual)
        columns = np.array([column_of.get(value, other) for value in chain.from_iterable(values)], dtype=int)
        owners = np.repeat(np.arange(len(mixes)), list(map(len, values)))
        listed = np.zeros((len(mixes), other + 1))
        np.maximum.at(listed, (owners, columns), np.fromiter(chain.from_iterable(counts), float))
        unlisted = np.array(most_unlisted)[:, np.newaxis]
        together = np.minimum(np.where(listed, listed, unlisted / 2)[:, :other].sum(axis=1), rows)
        shares: Floats = np.column_stack([np.where(listed, listed, unlisted), together]) / np.array(rows)[:, np.newaxis]
        return shares

    @lazy
    def shares(self) -> Floats:
        """A row for each share, and a column for each date."""
        return self._by_date(self.shares_of(self.mixes)).T

    @lazy
    def rows(self) -> Floats:
        return self._by_date(np.array([mix.rows for mix in self.mixes], dtype=float))

    @lazy
    def typical(self) -> Floats:
        return row_medians(self.shares)

    @lazy
    def alike(self) -> Floats:
        """The shares' medians of late, at this time of day, and on this weekday. Forecasts lie about between them."""
        backwards, day, week = self.shares[:, ::-1], self.seasonality.day, self.seasonality.week
        spans = (
            backwards[:, : self.seasonality.level_points],
            backwards[:, day - 1 :: day],
            backwards[:, week - 1 :: week],
        )
        return np.array([row_medians(span) for span in spans if np.isfinite(span).any()])

    @lazy
    def large_burst(self) -> float:
        """What some rare value gains on one date in ten."""
        may_burst = self.typical < RARE
        may_burst[OTHER], may_burst[TOGETHER] = True, False
        gains = (self.shares - self.typical[:, np.newaxis])[may_burst].max(axis=0)
        return quantile(gains[np.isfinite(gains)], 0.9)

    def worst(self, row: int) -> float:
        """A share on one of its worst dates, or on dates like this one. A date counts by its rows."""
        known = np.isfinite(self.rows)
        low = np.quantile(self.shares[row][known], _WORST_DAYS, weights=self.rows[known], method="inverted_cdf")
        return float(min(low, self.alike[:, row].min()))

    def _by_date(self, by_mix: Floats) -> Floats:
        with_a_gap = np.concatenate([by_mix, np.full_like(by_mix[:1], np.nan)])
        table: Floats = with_a_gap[np.nan_to_num(self.places, nan=-1).astype(int)]
        return table
