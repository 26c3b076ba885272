"""The values that one evaluation knows: those that it measured, over those that the repository holds.

A range of dates must get the verdicts that its dates would get one by one. So a value that was measured again replaces
the stored one only from the first date that asked for it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from streamcheck.config.dataset import Dataset
from streamcheck.engines.errors import MeasureError, NoFiles, NoTable
from streamcheck.evaluation.privacy import may_store
from streamcheck.evaluation.settling import Settling
from streamcheck.metrics.base import Metric
from streamcheck.metrics.measure import Readings, row_count
from streamcheck.readers.definitions import Source
from streamcheck.values.calendar import Partition
from streamcheck.values.lazy import lazy

UNKNOWN = object()
"""Stands for a value that is neither stored nor measured, since None is a value."""

_ROWS_PER_QUERY = 500  # reading this many rows in vain costs about as much as the few queries of a date

Row = Mapping[str, Any]
"""One date's values, by metric key."""
Rows = Mapping[str, Row]
"""By partition name."""
Wanted = dict[Partition, dict[Metric, None]]


class Summary(NamedTuple):
    first_date: str | None = None
    """The earliest that has run, or is about to."""
    new_normals: Rows = {}


class Repository(Protocol):
    """What is stored of one dataset."""

    def values(self, first: str, last: str, only: Collection[str] | None = None) -> Rows:
        """From `first` to `last`, both included."""

    def summary(self) -> Summary: ...

    def first_stored(self) -> str | None:
        """The earliest date that has values."""


class EmptyRepository:
    def values(self, first: str, last: str, only: Collection[str] | None = None) -> Rows:
        return {}

    def summary(self) -> Summary:
        return Summary()

    def first_stored(self) -> str | None:
        return None


class History:
    """`ask` notes what to measure, `take_wanted` hands that over, and `add` takes the answers."""

    def __init__(
        self, dataset: Dataset, repository: Repository, dates: Sequence[Partition], backfill: bool, settling: Settling
    ) -> None:
        self.settling = settling
        self.readings: Readings = defaultdict(dict)
        """All that was measured, errors included."""
        self.to_store: dict[str, dict[str, Any]] = defaultdict(dict)
        """The readings that are fit to store, by partition name."""
        self.restatements = 0
        """How often a reading has differed from a stored value that was in use."""
        self._dataset, self._repository, self._dates, self._backfill = dataset, repository, dates, backfill
        self._wanted: Wanted = defaultdict(dict)
        self._first_asked_by: dict[str, dict[str, str]] = defaultdict(dict)
        self._empty: set[tuple[str, str]] = set()
        self._stored: dict[str, Row] = {}
        self._loaded_from: str | None = None
        self._merged: dict[str, tuple[Row, Row]] = {}

    def ask(self, dates: Iterable[Partition], metrics: Sequence[Metric], asked_by: Partition) -> bool:
        """Returns whether they have all been measured already."""
        is_measured = True
        for date in dates:
            readings, first_asked_by = self.readings[date], self._first_asked_by[date.name]
            for metric in metrics:
                if metric.key not in first_asked_by or asked_by.name < first_asked_by[metric.key]:
                    first_asked_by[metric.key] = asked_by.name
            if missing := [metric for metric in metrics if metric.key not in readings]:
                self._wanted[date] |= dict.fromkeys(missing)
                is_measured = False
        return is_measured

    def take_wanted(self) -> Wanted:
        wanted, self._wanted = self._wanted, defaultdict(dict)
        return wanted

    def add(self, wanted: Wanted, readings: Readings) -> None:
        for date, metrics in wanted.items():
            self.readings[date] |= readings[date]
            for source in {metric.source.key: metric.source for metric in metrics}.values():
                rows = self._row_count(date, source)
                # A table with the date in its name does not exist on dates without data.
                if rows == 0 or isinstance(rows, NoFiles) or (isinstance(rows, NoTable) and source.dated):
                    self._empty.add((date.name, source.key))
            values = self._fit_to_store(date, metrics)
            self.to_store[date.name] |= values
            if self._merged.pop(date.name, None):
                self.restatements += bool(_changed(self._stored.get(date.name, {}), values))

    def load(self, dates: Sequence[Partition], *, sparse: bool = False) -> None:
        """Reads the repository's rows for `dates`, which are newest first, in at most one query."""
        if not dates or (self._loaded_from and self._loaded_from <= dates[-1].name):
            return
        one_by_one = len(self._dates) * (len(dates) + _ROWS_PER_QUERY)
        if not sparse or (len(self._dates) > 1 and dates[0].position - dates[-1].position <= one_by_one):
            self._stored |= self._read(dates[-1].name, self._loaded_from or self._dates[-1].name)
            self._loaded_from = dates[-1].name
        elif names := {date.name for date in dates} - self._stored.keys():
            self._stored |= {name: {} for name in names} | dict(self._read(min(names), max(names), names))

    def _read(self, first: str, last: str, only: Collection[str] | None = None) -> Rows:
        return self.settling.settled(self._repository.values(first, last, only))

    @lazy
    def summary(self) -> Summary:
        return self._repository.summary()

    def row(self, date: Partition, as_of: Partition) -> Row:
        """The values of a loaded date, as the store would hold them once `as_of` had run."""
        name = date.name
        if name not in self._merged:
            stored, fresh = self._stored.get(name, {}), self.to_store.get(name)
            self._merged[name] = ({**stored, **fresh}, _changed(stored, fresh)) if fresh else (stored, {})
        row, replaced = self._merged[name]
        if not replaced:
            return row
        return {**row, **{key: old for key, old in replaced.items() if self._first_asked_by[name][key] > as_of.name}}

    def measured(self, date: Partition, metric: Metric) -> Any:
        """An earlier date's reading, which may be a MeasureError. UNKNOWN if there is none, or the date is empty."""
        if self.is_empty(date, metric.source) or not metric.source.has_past or date not in self.readings:
            return UNKNOWN
        rows = self._row_count(date, metric.source)
        # Without its row count, a zero could be an empty partition's.
        return rows if isinstance(rows, MeasureError) else self.readings[date].get(metric.key, UNKNOWN)

    def is_empty(self, date: Partition, source: Source) -> bool:
        return (date.name, source.key) in self._empty

    def _row_count(self, date: Partition, source: Source) -> Any:
        return self.readings[date].get(row_count(source).key)

    def _fit_to_store(self, date: Partition, metrics: Iterable[Metric]) -> dict[str, Any]:
        """Neither errors nor what an empty partition gave, which must never replace stored values.

        Nor a backfill's whole-table metrics, since today's table is not an old date's.
        """
        readings, is_fit, values = self.readings[date], {}, {}
        for metric in metrics:
            source, value = metric.source, readings[metric.key]
            if source.key not in is_fit:
                has_data = not (self.is_empty(date, source) or isinstance(self._row_count(date, source), MeasureError))
                is_fit[source.key] = has_data and (source.has_past or not self._backfill)
            if is_fit[source.key] and not isinstance(value, MeasureError) and may_store(metric, value, self._dataset):
                values[metric.key] = value
        return values


def _changed(stored: Row, fresh: Row) -> Row:
    """The stored values that differ from the fresh ones."""
    return {key: stored[key] for key, value in fresh.items() if key in stored and stored[key] != value}


def with_row_count(metric: Metric) -> list[Metric]:
    return [row_count(metric.source), metric] if metric.source.has_rows else [metric]
