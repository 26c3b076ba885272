"""Partitions, and the calendar that says which ones exist."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Literal
from zoneinfo import ZoneInfo

from streamcheck.values.errors import UsageError

Grain = Literal["day", "hour"]

YEARS = range(1900, 3000)
_NAME = re.compile(r"(\d{4})(-?)(\d{2})\2(\d{2})(?:[T ](\d{2})(?::00){0,2})?", re.ASCII)


@dataclass(frozen=True, order=True)
class Partition:
    """One day or hour of a dataset: from `start` up to, but not including, `end`, both in UTC.

    Names of one grain sort in time order.
    """

    name: str
    start: datetime = field(compare=False)
    end: datetime = field(compare=False)

    @property
    def wall_start(self) -> datetime:
        """The start as a clock in the dataset's time zone shows it."""
        return datetime.fromisoformat(self.name)

    @property
    def wall_end(self) -> datetime:
        return self.wall_start + (timedelta(hours=1) if "T" in self.name else timedelta(days=1))

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Calendar:
    """A dataset's grain and time zone.

    An hour that daylight saving repeats is one long partition; an hour that it skips is none.
    """

    grain: Grain = "day"
    timezone: str = "UTC"

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def step(self) -> timedelta:
        return timedelta(days=1) if self.grain == "day" else timedelta(hours=1)

    def parse(self, name: str | date | Partition) -> Partition:
        """The partition called `name`, or a UsageError that says why there is none."""
        wall = _read_name(name.isoformat() if isinstance(name, date) else str(name).strip(), self.grain)
        partition = _partition_at(self, wall)
        if partition.start >= partition.end:
            raise UsageError(f"{partition} does not exist in {self.timezone}: the clocks skip it")
        return partition

    def containing(self, instant: datetime) -> Partition:
        """The partition that an instant falls in. One without a zone is read as local time."""
        local = instant.astimezone(self.zone) if instant.tzinfo else instant
        hour = local.hour if self.grain == "hour" else 0
        return _partition_at(self, datetime(local.year, local.month, local.day, hour))

    def next(self, partition: Partition) -> Partition:
        return self._neighbour(partition, self.step)

    def previous(self, partition: Partition) -> Partition:
        return self._neighbour(partition, -self.step)

    def days_before(self, partition: Partition, days: int) -> Partition:
        """The same local time, `days` earlier. It has no length if the clocks skipped that hour."""
        return _partition_at(self, partition.wall_start - timedelta(days=days))

    def between(self, first: Partition, last: Partition) -> Iterator[Partition]:
        """Every partition from `first` to `last`, both included."""
        while first <= last:
            yield first
            first = self.next(first)

    def _neighbour(self, partition: Partition, step: timedelta) -> Partition:
        neighbour = _partition_at(self, partition.wall_start + step)
        return neighbour if neighbour.start < neighbour.end else self._neighbour(neighbour, step)


def _read_name(text: str, grain: Grain) -> datetime:
    shown = repr(text[:40])
    example = "a date such as 2026-03-14" if grain == "day" else "an hour such as 2026-03-14T05"
    found = _NAME.fullmatch(text)
    if not found or (found[5] is None if grain == "hour" else found[5] not in (None, "00")):
        raise UsageError(f"{shown} is not {example}")
    try:
        wall = datetime(int(found[1]), int(found[3]), int(found[4]), int(found[5] or 0))
    except ValueError as error:
        raise UsageError(f"{shown} is not on the calendar: {error}") from None
    if wall.year not in YEARS:
        raise UsageError(f"{shown} is outside the years {YEARS[0]} to {YEARS[-1]}")
    return wall


@lru_cache(maxsize=16384)
def _partition_at(calendar: Calendar, wall: datetime) -> Partition:
    name = wall.date().isoformat() if calendar.grain == "day" else wall.isoformat(timespec="hours")
    start, end = (moment.replace(tzinfo=calendar.zone).astimezone(UTC) for moment in (wall, wall + calendar.step))
    return Partition(name, start, end)
