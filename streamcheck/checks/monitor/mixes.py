"""The mix of each column's values: their shares, those that are new, and those that are gone."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamcheck.checks.anomaly.bands import Floats, Series, deviation, medians, quantiles
from streamcheck.checks.monitor.counts import OFTEN, Counts
from streamcheck.checks.monitor.findings import LEAST_SHARE, Kind, Sample, Watch, bursts, of_rows, percent, plain
from streamcheck.checks.monitor.profiles import Profiles

_SURE_ROWS = 6  # a value that is due this many is missed
_SURE_ANGLE = 4.5  # times its noise: the same, for one whose rows come in groups


def mixes(profiles: Profiles) -> Iterator[Watch]:
    for column, counts in profiles.counts.items():
        if len(counts.known):
            yield from _Mix(profiles, column, counts).watches()


class _Mix:
    def __init__(self, profiles: Profiles, column: str, counts: Counts) -> None:
        self._profiles, self._column, self._counts = profiles, column, counts
        self._sample = Sample(counts.rows[None])
        self._shares = self._sample.shares(counts.at_most)
        self._is_listed = counts.table[:, counts.known] > 0
        self._is_rare = (counts.table[:, counts.early] > 0).mean(axis=1) <= 0.5

    def watches(self) -> Iterator[Watch]:
        yield from self._of_shares()
        yield from self._of_new_values()
        yield from self._of_values_gone()

    def _name(self, row: int) -> str:
        return self._profiles.label(self._column, self._counts.hidden_name(row)) or "one value"

    def _of_shares(self) -> Iterator[Watch]:
        """Each value that is common, or is there today."""
        counts, sample, is_rare = self._counts, self._sample, self._is_rare
        series = sample.in_groups(self._shares, counts.design_effect)
        # Each rare value may do what any of them often does.
        series.effect[is_rare] = np.fmax(LEAST_SHARE, bursts(series.only(is_rare)) * sample.noisier[0, -1])

        def tell(row: int, expected: float) -> str:
            hedge = "at most " if counts.unlisted[-1] and not counts.table[row, -1] else ""
            share, due = percent(counts.at_most[row, -1] / counts.rows[-1]), sample.share(0, expected)
            return f"{self._name(row)} is {hedge}{share} of {self._column}, where about {due} was expected"

        for kind, is_own in ((Kind.VALUES, is_rare & (counts.table[:, -1] > 0)), (Kind.SHIFT, ~is_rare)):
            own = np.flatnonzero(is_own)
            yield Watch(kind, self._column, "mix", series.only(own), of_rows(tell, own), name=of_rows(self._name, own))

    def _of_new_values(self) -> Iterator[Watch]:
        """All together, since a new spelling gives one for each of the old."""
        new, sample = self._counts.of_new_values, self._sample
        if new is None or not new[:, -1].any():
            return
        rows, commonest = new.sum(axis=0), int(new[:, -1].argmax())

        def tell(_: int, expected: float) -> str:
            share, due = percent(rows[-1] / sample.rows[0, -1]), sample.share(0, expected)
            label = self._profiles.label(self._column, self._counts.hidden_name(commonest))
            what = f"new values such as {label} are" if label else "new values are"
            if label and new[commonest, -1] == rows[-1]:
                what = f"{label} is"
            return f"{what} {share} of {self._column}, where about {due} was expected"

        series = sample.shares_of_a_kind(rows[None], self._counts.design_effect)
        yield Watch(Kind.VALUES, self._column, "mix", series, tell, name=lambda _: "new values")

    def _of_values_gone(self) -> Iterator[Watch]:
        is_listed, today = self._is_listed, self._counts.table[:, -1]
        until_last = is_listed.shape[1] - is_listed[:, ::-1].argmax(axis=1)
        gone = np.flatnonzero((today == 0) & (2 * is_listed.sum(axis=1) > until_last))
        if self._counts.unlisted[-1] or not len(gone):
            return
        counts, is_complete, rows = self._counts.table[gone], self._counts.unlisted == 0, self._sample.rows
        shares = np.where(counts > 0, counts, np.nan) / rows
        # A snapshot whose keys seldom leave owes them all. Else it takes enough rows even on one of its poor dates.
        is_steady = (is_listed[:, :-1] & ~is_listed[:, 1:]).any(axis=0).sum() < (1 - OFTEN) * is_listed.shape[1]
        poor = quantiles(shares, 0.1)[:, None] * rows
        is_due = poor >= 0.5
        if not (self._profiles.keys and is_steady):
            is_due = (poor >= _SURE_ROWS) & ~self._may_miss(self._shares.only(gone), counts)
        # Once missed, it is due until it is back, also on a quiet date.
        dates = np.arange(counts.shape[1])
        last_missed = np.maximum.accumulate(np.where(is_due & is_complete & (counts == 0), dates, -1), axis=1)
        is_due |= last_missed > np.maximum.accumulate(np.where(counts > 0, dates, -1), axis=1)
        due = medians(shares) * rows[0, -1]

        def tell(row: int, _: float) -> str:
            name = f"{self._name(gone[row])} of {self._column}"
            return f"there are no rows for {name}, where about {due[row]:.0f} were expected"

        # If other values have come in their place, no rows are lost: the column is wrong.
        kind = Kind.VALUES if 2 * today[self._is_rare].sum() >= due[is_due[:, -1]].sum() else Kind.GONE
        is_there = plain(np.where(is_due & is_complete, counts > 0, np.nan), 0.5)
        yield Watch(kind, self._column, "gone", is_there, tell, name=of_rows(self._name, gone))

    def _may_miss(self, shares: Series, counts: Floats) -> Any:
        """For each value and date, whether its share swings so widely that chance may leave it no rows."""
        angles, noisier = np.where(counts > 0, shares.values, np.nan)[:, :-1], shares.noisier[:, :-1]
        steps = [
            deviation((angles[:, lag:] - angles[:, :-lag]) / np.maximum(noisier[:, lag:], noisier[:, :-lag]))
            for lag in {1, self._counts.period}
        ]
        return medians(angles)[:, None] < _SURE_ANGLE * np.fmin.reduce(steps)[:, None] / np.sqrt(2) * shares.noisier
