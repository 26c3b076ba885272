"""The profiles of a date and of its past, as arrays whose last axis is the date."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any
from zlib import crc32

import numpy as np
from pydantic_core import from_json

from streamcheck.checks.anomaly.bands import Floats
from streamcheck.checks.monitor.counts import Counts
from streamcheck.metrics.profile import WHOLE, Summary
from streamcheck.values.lazy import lazy

FEWEST_ROWS = 5
_LEAST_SHARE = 0.01
_CHECKSUMS = 65536

Segment = tuple[str, str]
"""A column, and the hidden name of one of its values."""


def _numbers(values: Mapping[str, Collection[str]]) -> Any:
    """A number for each column's values, by which numpy can match them from date to date."""
    digits = "".join("".join(each) or "0000" for each in values.values()).replace("#", "")
    firsts = np.array(list(map(_first_number, values)), np.int64)
    return firsts.repeat(list(map(len, values.values()))) + np.frombuffer(bytes.fromhex(digits), ">u2")


def _first_number(column: str) -> int:
    return crc32(column.encode(errors="replace")) * _CHECKSUMS


class Parsed:
    def __init__(self, text: str) -> None:
        self.summary: Summary = from_json(text)
        segments = self.summary["segments"]
        # The last row and column stand for whatever this date lacks.
        sums = [each for by in segments for each in segments[by].values()]
        self.sums = np.full((len(sums) + 1, len(sums[0]) + 1), np.nan)
        self.sums[:-1, :-1] = sums
        self.rows = float(segments[WHOLE][WHOLE][0] or 0)
        self.unlisted = {
            column: 0 if column in self.summary["complete"] else min(counts.values())
            for column, counts in self.summary["counts"].items()
        }
        self.segment_numbers, self.value_numbers = _numbers(segments), _numbers(self.summary["counts"])
        self.counts = np.array([rows for counts in self.summary["counts"].values() for rows in counts.values()])
        self._values = {by: list(values) for by, values in segments.items()}
        self.summary["segments"] = {}  # they would take most of the cache's memory

    @lazy
    def segments(self) -> dict[Segment, int]:
        segments = ((by, value) for by, values in self._values.items() for value in values)
        return {segment: row for row, segment in enumerate(segments)}

    @lazy
    def figures(self) -> dict[tuple[str, str], int]:
        figures = [(WHOLE, "rows"), *((column, figure) for column, figure in self.summary["figures"])]
        return {figure: place for place, figure in enumerate(figures)}

    def rows_of(self, segments: Any) -> Any:
        """Where in `sums` the segments with these numbers are."""
        found = self._order[np.searchsorted(self.segment_numbers, segments, sorter=self._order) % len(self._order)]
        return np.where(self.segment_numbers[found] == segments, found, -1)

    @lazy
    def _order(self) -> Any:
        return np.argsort(self.segment_numbers)

    @lazy
    def lone_values(self) -> dict[str, set[str]]:
        """By column, the values that have one row, if they are most of the rows."""
        counts = self.summary["counts"]
        lone = {by: {value for value in counts[by] if counts[by][value] == 1} for by in self.summary["complete"]}
        return {by: values for by, values in lone.items() if 2 * len(values) > self.rows}

    @lazy
    def fingerprint(self) -> tuple[object, ...]:
        """Equal for a copy of the rows under another date."""
        whole = self.sums[self.segments[WHOLE, WHOLE]]
        amounts = [whole[place] for (_, name), place in self.figures.items() if name.startswith(("size", "length"))]
        return self.rows, self.summary["counts"], np.nan_to_num(amounts).round(2).tolist()


parsed = lru_cache(maxsize=128)(Parsed)  # the dates of a backfill share most of their past


class Profiles:
    def __init__(self, texts: Sequence[str | None], period: int) -> None:
        """Oldest first, with None for a gap. The last is the date being judged."""
        self.dates = [parsed(text) if text else None for text in texts]
        self.today, self._period = parsed(str(texts[-1])), period
        self.rows = np.array([each.rows if each else np.nan for each in self.dates])

    @lazy
    def segments(self) -> list[Segment]:
        """The whole partition, and then today's that are keys, or have rows enough to tell anything but not all."""
        rows, least = self.today.sums[:, 0], max(FEWEST_ROWS, _LEAST_SHARE * self.today.rows)
        return sorted(
            (by, value)
            for (by, value), row in self.today.segments.items()
            if by == WHOLE or (rows[row] == 1 if by in self.keys else least <= rows[row] < self.today.rows)
        )

    @lazy
    def keys(self) -> set[str]:
        """The columns most of whose values have one row each, today as on most earlier dates."""
        earlier = [each for each in self.dates[:-1] if each]
        return {
            by
            for by, values in self.today.lone_values.items()
            if 2 * sum(2 * len(values & each.lone_values.get(by, set())) > len(values) for each in earlier)
            > len(earlier)
        }

    @lazy
    def _sums(self) -> Floats:
        sums = np.full((len(self.dates), len(self.segments), len(self.today.figures)), np.nan)
        wanted = self.today.segment_numbers[[self.today.segments[segment] for segment in self.segments]]
        for at, each in enumerate(self.dates):
            if each:
                own = each.sums[each.rows_of(wanted)]
                is_alike = each.summary["figures"] == self.today.summary["figures"]
                sums[at] = own[:, :-1] if is_alike else own[:, [each.figures.get(it, -1) for it in self.today.figures]]
        return np.ascontiguousarray(sums.T)

    def sums(self, column: str, figure: str) -> Floats:
        """A row for each of `segments`."""
        sums: Floats = self._sums[self.today.figures[column, figure]]
        return sums

    @lazy
    def counts(self) -> dict[str, Counts]:
        """For each column whose values are counted today."""
        known = [(at, each) for at, each in enumerate(self.dates) if each]
        numbers, places = np.unique(np.concatenate([each.value_numbers for _, each in known]), return_inverse=True)
        table = np.zeros((len(numbers), len(self.dates)))
        dates = np.repeat([at for at, _ in known], [len(each.counts) for _, each in known])
        table[places, dates] = np.concatenate([each.counts for _, each in known])
        found = {}
        for column in self.today.summary["counts"]:
            own = slice(*np.searchsorted(numbers, [_first_number(column), _first_number(column) + _CHECKSUMS]))
            unlisted = np.array([each.unlisted.get(column, np.nan) if each else np.nan for each in self.dates])
            is_watched = (column, "values") in self.today.figures
            rows = (self.sums(column, "values")[0] if is_watched else table[own].sum(axis=0)) + 0 * unlisted
            found[column] = Counts(numbers[own] % _CHECKSUMS, table[own] + 0 * unlisted, unlisted, rows, self._period)
        return found

    def label(self, column: str, value: str) -> str | None:
        """None unless it could be shown on some date."""
        labels = (each.summary["labels"].get(column, {}).get(value) for each in reversed(self.dates) if each)
        return next(filter(None, labels), None)
