"""Finding a metric's earlier values: in the store, or by measuring them on demand."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice, repeat
from operator import contains, itemgetter
from typing import Any, NamedTuple, Protocol

from streamcheck.checks.item import DaysBack, Lookback, Point, Recent
from streamcheck.config.dataset import Dataset
from streamcheck.engines.errors import MeasureError, NoColumn, NoFiles, NoTable, TimedOut, Unavailable
from streamcheck.evaluation.privacy import may_store
from streamcheck.metrics.base import Metric
from streamcheck.metrics.counts import Count
from streamcheck.metrics.measure import Readings
from streamcheck.readers.definitions import Source
from streamcheck.values.calendar import Calendar, Partition
from streamcheck.values.lazy import lazy


class EarlierDates:
    def __init__(self, dataset: Dataset) -> None:
        self._calendar, self._first = dataset.calendar, dataset.first_partition
        self._known: dict[tuple[str, int], tuple[Partition, ...]] = {}

    def before(self, partition: Partition, count: int) -> tuple[Partition, ...]:
        """Up to `count`, the nearest first, and none from before the dataset's start."""
        if (partition.name, count) not in self._known:
            previous = self._calendar.previous(partition)
            if further := self._known.get((previous.name, count)):
                dates = (previous, *further)[:count]
            else:
                dates = _walk(self._calendar, partition, count, self._first)
            self._known[partition.name, count] = dates
        return self._known[partition.name, count]


@lru_cache(maxsize=256)  # a worker's datasets mostly land on the same date
def _walk(calendar: Calendar, partition: Partition, count: int, first: Partition | None) -> tuple[Partition, ...]:
    dates: list[Partition] = []
    while len(dates) < count and (first is None or partition > first):
        partition = calendar.previous(partition)
        dates.append(partition)
    return tuple(dates)


UNKNOWN = object()

Rows = Mapping[str, Mapping[str, Any]]
"""Values, by date and then by metric key."""


class Summary(NamedTuple):
    first_date: str | None = None
    """The earliest that has run, or is about to."""
    new_normals: Rows = {}


class Repository(Protocol):
    """What the store knows of one dataset. Dates are partition names, and both ends are included."""

    def values(self, first: str, last: str, only: Collection[str] | None = None) -> Rows: ...

    def summary(self) -> Summary: ...


class EmptyRepository:
    def values(self, first: str, last: str, only: Collection[str] | None = None) -> Rows:
        return {}

    def summary(self) -> Summary:
        return Summary()


class CachedRepository:
    """The store as it would be if each date of an evaluation up to `last` had been saved as soon as it was judged."""

    def __init__(self, past: Repository, last: Partition) -> None:
        self.unsaved: dict[str, Mapping[str, Any]] = {}
        """The values that would have been saved so far."""
        self._past, self._last = past, last
        self._rows: dict[str, Mapping[str, Any]] = {}
        self._loaded_from: Partition | None = None

    @lazy
    def summary(self) -> Summary:
        return self._past.summary()

    def note(self, date: Partition, values: Mapping[str, Any]) -> None:
        self.unsaved[date.name] = values

    def refresh(self, date: Partition, key: str, value: Any) -> None:
        self.unsaved[date.name] = {**self.unsaved.get(date.name, {}), key: value}

    def value(self, date: Partition, key: str) -> Any:
        if key in self.unsaved.get(date.name, ()):
            return self.unsaved[date.name][key]
        return self.saved_row(date).get(key, UNKNOWN)

    def saved_row(self, date: Partition) -> Mapping[str, Any]:
        if date.name not in self._rows:
            self.load_from(date)
        return self._rows.get(date.name, {})

    def load(self, dates: Iterable[Partition]) -> None:
        """In one query, and without the dates between them."""
        if names := {date.name for date in dates} - self._rows.keys():
            self._rows |= {name: {} for name in names} | dict(self._past.values(min(names), max(names), names))

    def load_from(self, date: Partition) -> None:
        """In one query, for a caller that is about to walk back that far."""
        if self._loaded_from is None or date.name < self._loaded_from.name:
            self._rows |= self._past.values(date.name, (self._loaded_from or self._last).name)
            self._loaded_from = date


MEASURED_REACH = 100  # how many partitions back to look for data, at least
STORED_REACH = 400  # the same, for a past that only the store has
# Twice as quick as Point(...), and an hourly forecast makes hundreds for each metric.
_as_point = partial(tuple.__new__, Point)

Wants = dict[Partition, dict[Metric, None]]


def reach_of(lookback: Lookback, calendar: Calendar) -> int:
    """The most partitions back that a lookback can read."""
    if isinstance(lookback, Recent):
        return max(3 * lookback.count, MEASURED_REACH if lookback.metric.source.has_past else STORED_REACH)
    steps = lookback.depths[-1] if lookback.reference == "last_good" else 1
    return lookback.days * steps * (25 if calendar.grain == "hour" else 1)


def merged(all_wants: Iterable[Wants]) -> Wants:
    together: Wants = {}
    for wants in all_wants:
        for date, metrics in wants.items():
            together.setdefault(date, {}).update(metrics)
    return together


class History:
    """The past as one evaluation sees it. `wanted` says what to measure, until the other methods can answer."""

    def __init__(self, dataset: Dataset, past: Repository, last: Partition) -> None:
        self.readings: Readings = defaultdict(dict)
        """Everything measured in this evaluation."""
        self.stored = CachedRepository(past, last)
        self._dataset, self._dates = dataset, EarlierDates(dataset)
        self._nearest_rows: dict[tuple[Partition, int], tuple[list[Partition], list[Mapping[str, Any]]]] = {}
        self._steps: dict[tuple[Partition, int, int], dict[int, Partition]] = {}
        # The dates of a backfill share nearly all of their past. It is kept by metric key, and then by date.
        self._points: dict[str, dict[str, Point]] = defaultdict(dict)

    def wanted(self, partition: Partition, lookbacks: Iterable[Lookback], *, without_store: bool = False) -> Wants:
        """All but the further steps of `last_good`, which are measured only if a verdict needs them."""
        wants: Wants = defaultdict(dict)
        for lookback in lookbacks:
            needs_store = isinstance(lookback, Recent) or lookback.reference == "stored"
            if not lookback.metric.source.has_past or (needs_store and without_store):
                continue
            unknown = (
                self._unknown_recent(partition, lookback)
                if isinstance(lookback, Recent)
                else self._unknown_reference(partition, lookback)
            )
            for date, metric in unknown:
                wants[date] |= dict.fromkeys(with_its_rows(metric))
        return wants

    def steps_back(self, partition: Partition, days: int, depth: int) -> dict[int, Partition]:
        """By their number, from -1 on, the dates that exist and are not before the dataset's start."""
        if (partition, days, depth) not in self._steps:
            calendar, first = self._dataset.calendar, self._dataset.first_partition
            dates = ((-step, calendar.days_before(partition, step * days)) for step in range(1, depth + 1))
            self._steps[partition, days, depth] = {
                number: date for number, date in dates if date.start < date.end and (first is None or date >= first)
            }
        return self._steps[partition, days, depth]

    def refresh(self, date: Partition, metrics: Iterable[Metric]) -> None:
        """From now on, what was measured again stands in for stored values, as it would once the run is stored."""
        for key, value in self.worth_storing(date, metrics).items():
            self.stored.refresh(date, key, value)
            self._points[key].pop(date.name, None)

    def recent(self, partition: Partition, lookback: Recent) -> list[Point]:
        metric = lookback.metric
        dates, rows = self._nearest(partition, lookback)
        if not any(metric.key in row for row in self.stored.unsaved.values()):
            with suppress(KeyError):
                return list(map(_as_point, zip(dates, map(itemgetter(metric.key), rows), strict=True)))
        points: list[Point] = []
        fault, found = None, self._points[metric.key]
        for date in self._earlier(partition, lookback):
            if date.name not in found:
                value = self.stored.value(date, metric.key)
                if value is UNKNOWN and metric.source.has_past:
                    value = self.fresh(date, metric)
                if isinstance(value, Unavailable | TimedOut):
                    raise value
                # Any other fault is that date's own, such as a file from before the column was added.
                if isinstance(value, MeasureError) and not isinstance(value, NoColumn):
                    fault = fault or MeasureError(f"cannot measure {date}: {value}")
                if value is UNKNOWN or isinstance(value, MeasureError):
                    continue
                found[date.name] = Point(date, value)
            points.append(found[date.name])
            if len(points) == lookback.count:
                break
        if fault and not points:
            raise fault  # a past that cannot be read is not the lack of one
        return points

    def worth_storing(self, date: Partition, metrics: Iterable[Metric]) -> dict[str, Any]:
        """Neither errors nor what an empty partition gave, which must never stand in place of stored values."""
        readings, has_data, values = self.readings[date], {}, {}
        for metric in metrics:
            source, value = metric.source, readings[metric.key]
            if source.key not in has_data:
                rows = readings.get(_rows_of(source).key)
                has_data[source.key] = not (self.is_empty(date, source) or isinstance(rows, MeasureError))
            if has_data[source.key] and not isinstance(value, MeasureError) and may_store(metric, value, self._dataset):
                values[metric.key] = value
        return values

    def _unknown_reference(self, partition: Partition, lookback: DaysBack) -> Iterator[tuple[Partition, Metric]]:
        metric = lookback.metric
        for date in self.steps_back(partition, lookback.days, 1).values():
            is_stored = lookback.reference == "stored" and self.stored.value(date, metric.key) is not UNKNOWN
            if not is_stored and metric.key not in self.readings[date]:
                yield date, metric

    def _unknown_recent(self, partition: Partition, lookback: Recent) -> Iterator[tuple[Partition, Metric]]:
        """The nearest dates are taken to have data. Further back, a cheap count first finds those that do."""
        metric, found = lookback.metric, 0
        if all(map(contains, self._nearest(partition, lookback)[1], repeat(metric.key))):
            return
        rows, points = _rows_of(metric.source), self._points[metric.key]
        for distance, date in enumerate(self._earlier(partition, lookback)):
            if date.name in points or self.stored.value(date, metric.key) is not UNKNOWN:
                found += 1
            elif metric.key in self.readings[date] or self.is_empty(date, metric.source):
                fresh = self.fresh(date, metric)
                if isinstance(fresh, Unavailable | TimedOut):
                    return
                if fresh is not UNKNOWN and not isinstance(fresh, MeasureError):
                    found += 1
                    points[date.name] = Point(date, fresh)
            elif distance < lookback.count or rows.key in self.readings[date] or not metric.source.has_rows:
                found += 1
                yield date, metric
            else:
                yield date, rows
            if found == lookback.count:
                return

    def _nearest(self, partition: Partition, lookback: Recent) -> tuple[list[Partition], list[Mapping[str, Any]]]:
        """The nearest dates and their stored rows. Usually those hold it all, for each of many metrics."""
        if (partition, lookback.count) not in self._nearest_rows:
            dates = list(islice(self._earlier(partition, lookback), lookback.count))
            self._nearest_rows[partition, lookback.count] = dates, list(map(self.stored.saved_row, dates))
        return self._nearest_rows[partition, lookback.count]

    def _earlier(self, partition: Partition, lookback: Recent) -> Iterator[Partition]:
        dates = self._dates.before(partition, reach_of(lookback, self._dataset.calendar))
        # The store is asked for the farther dates only if the nearest are not enough.
        for part in filter(None, (dates[: lookback.count], dates[lookback.count :])):
            self.stored.load_from(part[-1])
            yield from part

    def is_empty(self, date: Partition, source: Source) -> bool:
        rows = self.readings[date].get(_rows_of(source).key) if date in self.readings else None
        # A table with the date in its name does not exist on dates without data.
        return rows == 0 or isinstance(rows, NoFiles) or (isinstance(rows, NoTable) and source.dated)

    def fresh(self, date: Partition, metric: Metric) -> Any:
        if date not in self.readings or self.is_empty(date, metric.source):
            return UNKNOWN
        rows = self.readings[date].get(_rows_of(metric.source).key)
        # Without its row count, a zero could be an empty partition's.
        return rows if isinstance(rows, MeasureError) else self.readings[date].get(metric.key, UNKNOWN)


@lru_cache(maxsize=4096)
def _rows_of(source: Source) -> Count:
    return Count(source)


def with_its_rows(metric: Metric) -> list[Metric]:
    return [_rows_of(metric.source), metric] if metric.source.has_rows else [metric]
