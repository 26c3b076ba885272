"""Partitions, and the calendar that says which ones exist. All that depends on the grain is here."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from streamcheck.values.errors import UsageError

Grain = Literal["day", "hour"]


class _GrainRules(NamedTuple):
    step: timedelta
    name: str
    """The strftime codes of a partition's name."""
    label: str
    """The same in brief, for a chart's axis."""
    noun: str


_GRAINS: dict[Grain, _GrainRules] = {
    "day": _GrainRules(timedelta(days=1), "%Y-%m-%d", "%-d %b", "a date"),
    "hour": _GrainRules(timedelta(hours=1), "%Y-%m-%dT%H", "%-d %b %H:00", "an hour"),
}

YEARS = range(1900, 3000)
_DAY = timedelta(days=1)
_NAME = re.compile(r"(\d{4})(-?)(\d{2})\2(\d{2})(?:[T ](\d{2})(?::00){0,2})?", re.ASCII)


@dataclass(frozen=True, order=True)
class Partition:
    """One day or hour of a dataset: from `start` up to, but not including, `end`, both in UTC.

    Names of one grain sort in time order.
    """

    name: str
    start: datetime = field(compare=False)
    end: datetime = field(compare=False)
    wall_start: datetime = field(compare=False, repr=False)
    """The start as a clock in the dataset's time zone shows it."""
    wall_end: datetime = field(compare=False, repr=False)
    position: int = field(compare=False, repr=False)
    """Counted by that clock, so that 9 o'clock stays 24 hours from 9 o'clock when the clocks change."""

    def __str__(self) -> str:
        return self.name

    def __hash__(self) -> int:
        return hash(self.name)  # the generated one builds a tuple each time


@dataclass(frozen=True)
class Calendar:
    """A dataset's grain and time zone.

    An hour that daylight saving repeats is one long partition; an hour that it skips is none.
    """

    grain: Grain = "day"
    timezone: str = "UTC"

    @classmethod
    def of_name(cls, name: str) -> "Calendar":
        """For a stored name with no dataset at hand, or whose dataset has changed its grain since. It is in UTC."""
        return next((calendar for calendar in map(cls, _GRAINS) if calendar.has(name)), cls())

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def step(self) -> timedelta:
        """A partition's usual length."""
        return _GRAINS[self.grain].step

    @property
    def splits_days(self) -> bool:
        """Whether it takes a time of day to tell a partition."""
        return self.step < _DAY

    @property
    def days(self) -> "Calendar":
        """The days of the same time zone."""
        return replace(self, grain="day")

    @property
    def digits_format(self) -> str:
        """The strftime codes of a partition that is written as a whole number."""
        return "".join(re.findall("%.", _GRAINS[self.grain].name))

    @property
    def example(self) -> Partition:
        return self.containing(datetime(2026, 3, 14, 5))

    def per_days(self, days: int = 1) -> int:
        """How many partitions there are in that many days."""
        return days * _DAY // self.step

    def label(self, partition: Partition) -> str:
        return partition.wall_start.strftime(_GRAINS[self.grain].label)

    def has(self, name: str) -> bool:
        """Whether a stored name is of this grain."""
        return len(name) == len(self.example.name)

    def parse(self, name: str | date | Partition, now: datetime | None = None) -> Partition:
        """The partition called `name`, or a UsageError. Given `now`, it also knows `today` and `yesterday`."""
        if now and name in ("today", "yesterday") and not self.splits_days:
            today = self.days.containing(now)
            return self.containing((today if name == "today" else self.days.previous(today)).wall_start)
        partition = _partition_at(self, self._read(name.isoformat() if isinstance(name, date) else str(name).strip()))
        if partition.start >= partition.end:
            raise UsageError(f"{partition} does not exist in {self.timezone}: the clocks skip it")
        return partition

    def span(self, name: str | date | Partition, now: datetime | None = None) -> tuple[Partition, Partition]:
        """The first and the last partition that a name stands for: with hours, a day is all of its hours."""
        with suppress(UsageError):
            day = self.days.parse(name, now)
            if self.splits_days and len(str(name).strip()) <= len(day.name):
                return self.containing(day.start), self.previous(self.containing(day.end))
        partition = self.parse(name, now)
        return partition, partition

    def containing(self, instant: datetime) -> Partition:
        """The partition that an instant falls in. One without a zone is read as local time."""
        wall = instant.astimezone(self.zone).replace(tzinfo=None) if instant.tzinfo else instant
        return _partition_at(self, datetime.min + (wall - datetime.min) // self.step * self.step)

    def next(self, partition: Partition) -> Partition:
        return self._neighbour(partition, self.step)

    def previous(self, partition: Partition) -> Partition:
        return self._neighbour(partition, -self.step)

    def days_before(self, partition: Partition, days: int) -> Partition:
        """The same local time, `days` earlier. It has no length if the clocks skipped that hour."""
        return self.containing(partition.wall_start - days * _DAY)

    def between(self, first: Partition, last: Partition) -> Iterator[Partition]:
        """Every partition from `first` to `last`, both included."""
        while first <= last:
            yield first
            first = self.next(first)

    def _neighbour(self, partition: Partition, step: timedelta) -> Partition:
        neighbour = _partition_at(self, partition.wall_start + step)
        return neighbour if neighbour.start < neighbour.end else self._neighbour(neighbour, step)

    def _read(self, text: str) -> datetime:
        shown = repr(text[:40])
        found = _NAME.fullmatch(text)
        if not found or (found[5] is None if self.splits_days else found[5] not in (None, "00")):
            raise UsageError(f"{shown} is not {_GRAINS[self.grain].noun} such as {self.example}")
        try:
            wall = datetime(int(found[1]), int(found[3]), int(found[4]), int(found[5] or 0))
        except ValueError as error:
            raise UsageError(f"{shown} is not on the calendar: {error}") from None
        if wall.year not in YEARS:
            raise UsageError(f"{shown} is outside the years {YEARS[0]} to {YEARS[-1]}")
        return wall


@lru_cache(maxsize=16384)
def _partition_at(calendar: Calendar, wall: datetime) -> Partition:
    walls = wall, wall + calendar.step
    start, end = (moment.replace(tzinfo=calendar.zone).astimezone(UTC) for moment in walls)
    name = wall.strftime(_GRAINS[calendar.grain].name)
    return Partition(name, start, end, *walls, position=(wall - datetime.min) // calendar.step)
