"""The dates before a partition. Hourly forecasts reach back through thousands, so no list is walked twice."""

from functools import lru_cache

from streamcheck.config.dataset import Dataset
from streamcheck.values.partitions import Calendar, Partition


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
