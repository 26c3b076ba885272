"""Partitions, and the calendar that says which ones exist. All that depends on the grain is here."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Literal, NamedTuple, get_args
from zoneinfo import ZoneInfo

from streamcheck.values.errors import UsageError

Minutes = Literal["1m", "2m", "3m", "4m", "5m", "6m", "10m", "12m", "15m", "20m", "30m"]
Grain = Literal["day", "hour", "week", "month", Minutes]

YEARS = range(1900, 3000)
_HOUR, _DAY, _TICK = timedelta(hours=1), timedelta(days=1), timedelta(microseconds=1)
_SHORTEST_MONTH = 28


class _GrainRules(NamedTuple):
    step: timedelta
    name: str
    """The strftime codes of a partition's name."""
    label: str
    """The same in brief, for a chart's axis."""
    noun: str
    wanted: str
    """What an error asks for."""


_GRAINS: dict[Grain, _GrainRules] = {
    "day": _GrainRules(_DAY, "%Y-%m-%d", "%-d %b", "day", "a date"),
    "hour": _GrainRules(_HOUR, "%Y-%m-%dT%H", "%-d %b %H:00", "hour", "an hour"),
    "week": _GrainRules(7 * _DAY, "%Y-%m-%d", "%-d %b", "week", "a week's first day"),
    "month": _GrainRules(30 * _DAY, "%Y-%m", "%b %Y", "month", "a month"),
    **{
        grain: _GrainRules(
            timedelta(minutes=int(grain[:-1])),
            "%Y-%m-%dT%H:%M",
            "%-d %b %H:%M",
            "minute" if grain == "1m" else f"{grain[:-1]}-minute interval",
            "a time",
        )
        for grain in get_args(Minutes)
    },
}

_NAME = re.compile(r"(\d{4})(-?)(\d{2})(?:\2(\d{2})(?:[T ](\d{2})(?::(\d{2})(?::00)?)?)?)?", re.ASCII)
_BY_FIELDS_GIVEN: dict[int, Grain] = {2: "month", 3: "day", 4: "hour", 5: "1m"}


@dataclass(frozen=True, order=True)
class Partition:
    """One day, or other grain, of a dataset: from `start` up to, but not including, `end`, both in UTC.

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

    A partition begins when the local clock first reaches its name. So one that daylight saving skips is none, and the
    time that it repeats belongs to the partition in which the clocks go back.
    """

    grain: Grain = "day"
    timezone: str = "UTC"
    week_starts: int = 0
    """Monday is 0, as it is for every grain but `week`."""

    @classmethod
    def of_name(cls, name: str) -> "Calendar":
        """For a stored name with no dataset at hand, or whose dataset has changed its grain since.

        It is in UTC, and the finest that has such names: a week is taken for its first day.
        """
        return next((calendar for calendar in map(cls, _BY_FIELDS_GIVEN.values()) if calendar.has(name)), cls())

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def step(self) -> timedelta:
        """A partition's usual length."""
        return _GRAINS[self.grain].step

    @property
    def noun(self) -> str:
        """What a sentence calls one partition. An s makes it plural."""
        return _GRAINS[self.grain].noun

    @property
    def splits_days(self) -> bool:
        """Whether it takes a time of day to tell a partition."""
        return self.step < _DAY

    @property
    def splits_hours(self) -> bool:
        return self.step < _HOUR

    @property
    def joins_days(self) -> bool:
        """Whether a partition has several days."""
        return self.step > _DAY

    @property
    def is_uneven(self) -> bool:
        """Whether one partition may be much longer than another."""
        return self.grain == "month" or (self.splits_days and self.timezone != "UTC")

    @property
    def days(self) -> "Calendar":
        """The days of the same time zone."""
        return Calendar("day", self.timezone)

    @property
    def units(self) -> "Calendar":
        """The periods that its partitions are made of, and that a date's fields spell: minutes, hours or days."""
        return self.days if self.joins_days else Calendar("1m", self.timezone) if self.splits_hours else self

    @property
    def date_fields(self) -> tuple[str, ...]:
        """The fields of a date that it takes to tell a partition."""
        return ("year", "month") if self.grain == "month" else ("year", "month", "day")

    @property
    def digits_format(self) -> str:
        """The strftime codes of a partition that is written as a whole number."""
        return "".join(re.findall("%.", _GRAINS[self.grain].name))

    @property
    def example(self) -> Partition:
        return self.containing(datetime(2026, 3, 14, 5, 15))

    def per_days(self, days: int = 1) -> int:
        """How many partitions of the usual length it takes to cover that many days."""
        return -(-days * _DAY // self.step)

    def most_per_days(self, days: int) -> int:
        """The most partitions that `days_before` can go back by."""
        if self.grain == "month":
            return -(-days // _SHORTEST_MONTH)
        return self.per_days(days) + (days * _HOUR // self.step if self.splits_days else 0)  # a day may have 25 hours

    def stretch(self, partition: Partition) -> tuple[float, float]:
        """The least and the most time whose rows it may hold, as multiples of what most partitions do."""
        length = partition.end - partition.start
        if not self.is_uneven:
            return 1, 1
        if self.grain == "month":
            return min(length / (31 * _DAY), 1), max(length / self.step, 1)
        # A column of local times has the rows of both passes under a time that the clocks repeat.
        is_repeated = partition.wall_start.replace(tzinfo=self.zone, fold=1).astimezone(UTC) > partition.start
        return min(length / self.step, 1), max(length / self.step, 1 + is_repeated)

    def label(self, partition: Partition) -> str:
        return partition.wall_start.strftime(_GRAINS[self.grain].label)

    def has(self, name: str) -> bool:
        """Whether a stored name is that of one of its partitions."""
        return self.stored(name) is not None

    def stored(self, name: str) -> Partition | None:
        """The partition that is stored under `name`. None if the dataset's grain or time zone has changed since."""
        with suppress(UsageError):
            if (partition := self.parse(name)).name == name:
                return partition
        return None

    def holding(self, name: str) -> Partition:
        """The partition in which a stored one of any grain begins."""
        return self.containing(self._read(name)[0])

    def parse(self, name: str | date | Partition, now: datetime | None = None) -> Partition:
        """The partition called `name`, or a UsageError. Given `now`, it also knows `today` and `yesterday`."""
        if not self.splits_days and (day := self._relative_day(name, now)):
            return self.containing(day.wall_start)
        wall, written_as = self._read(name)
        partition = self.containing(wall)
        if _GRAINS[written_as].name.count("%") < _GRAINS[self.grain].name.count("%"):
            raise self._refusal(name)
        if partition.wall_start != wall:
            raise self._refusal(name, f": it lies in the {self.noun} {partition}")
        if partition.start >= partition.end:
            raise UsageError(f"{partition} does not exist in {self.timezone}: the clocks skip it")
        return partition

    def span(self, name: str | date | Partition, now: datetime | None = None) -> tuple[Partition, Partition]:
        """The first and the last partition that a name stands for: a month, day or hour is all that overlap it."""
        whole = self._relative_day(name, now)
        if whole is None:
            written_as = self._read(name)[1]
            is_period = written_as in ("month", "day") or (written_as == "hour" and self.splits_hours)
            whole = (Calendar(written_as, self.timezone) if is_period else self).parse(name)
        return self.containing(whole.start), self.containing(whole.end - _TICK)

    def containing(self, instant: datetime) -> Partition:
        """The partition that an instant falls in. One without a zone is read as local time."""
        if instant.tzinfo is None:
            return _partition_at(self, self._position_of(instant))
        partition = self.containing(instant.astimezone(self.zone).replace(tzinfo=None))
        while partition.end <= instant:  # the clocks have gone back
            partition = self.next(partition)
        return partition

    def next(self, partition: Partition) -> Partition:
        return self._existing(self._position_of(partition.wall_end), 1)

    def previous(self, partition: Partition) -> Partition:
        return self._existing(self._position_of(partition.wall_start) - 1, -1)

    def last_ended(self, instant: datetime) -> Partition:
        return self.previous(self.containing(instant))

    def shifted(self, partition: Partition, steps: int) -> Partition:
        """That many partitions later by the local clock. It has no length if the clocks skipped it."""
        return _partition_at(self, partition.position + steps)

    def days_before(self, partition: Partition, days: int) -> Partition:
        """The one that holds the local time `days` before its start. It has no length if the clocks skipped it."""
        return self.containing(partition.wall_start - days * _DAY)

    def days_after(self, partition: Partition, days: int) -> Partition:
        """The way back from `days_before`: the first that starts at least `days` after it does."""
        return self.shifted(self.containing(partition.wall_start + days * _DAY - _TICK), 1)

    def between(self, first: Partition, last: Partition) -> Iterator[Partition]:
        """Every partition from `first` to `last`, both included."""
        while first <= last:
            yield first
            first = self.next(first)

    def _position_of(self, wall: datetime) -> int:
        if self.grain == "month":
            return 12 * wall.year + wall.month - 1
        return (wall - datetime.min - self.week_starts * _DAY) // self.step  # the first day of all was a Monday

    def _wall_at(self, position: int) -> datetime:
        if self.grain == "month":
            return datetime(position // 12, position % 12 + 1, 1)
        return datetime.min + self.week_starts * _DAY + position * self.step

    def _existing(self, position: int, direction: int) -> Partition:
        while (partition := _partition_at(self, position)).start >= partition.end:
            position += direction
        return partition

    def _relative_day(self, name: object, now: datetime | None) -> Partition | None:
        if now is None or name not in ("today", "yesterday"):
            return None
        today = self.days.containing(now)
        return today if name == "today" else self.days.previous(today)

    def _read(self, name: str | date | Partition) -> tuple[datetime, Grain]:
        """The local time at which a name begins, and the grain that it is written as."""
        found = _NAME.fullmatch(_text(name))
        if not found:
            raise self._refusal(name)
        given = [int(digits) for digits in found.group(1, 3, 4, 5, 6) if digits]
        year, month, day, hour, minute = *given, *(1, 0, 0)[len(given) - 2 :]
        try:
            wall = datetime(year, month, day, hour, minute)
        except ValueError as error:
            raise UsageError(f"{_text(name)!r} is not on the calendar: {error}") from None
        if wall.year not in YEARS:
            raise UsageError(f"{_text(name)!r} is outside the years {YEARS[0]} to {YEARS[-1]}")
        return wall, _BY_FIELDS_GIVEN[len(given)]

    def _refusal(self, name: str | date | Partition, detail: str = "") -> UsageError:
        return UsageError(f"{_text(name)[:40]!r} is not {_GRAINS[self.grain].wanted} such as {self.example}{detail}")


def _text(name: str | date | Partition) -> str:
    return name.isoformat() if isinstance(name, date) else str(name).strip()


def _first_reached(wall: datetime, zone: ZoneInfo) -> datetime:
    """When the local clock first shows `wall`, or jumps past it."""
    first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if first <= second:
        return first

    def is_reached(seconds: int) -> bool:
        return (second + timedelta(seconds=seconds)).astimezone(zone).replace(tzinfo=None) >= wall

    return second + timedelta(seconds=bisect_left(range(int((first - second).total_seconds())), True, key=is_reached))


@lru_cache(maxsize=32768)
def _partition_at(calendar: Calendar, position: int) -> Partition:
    walls = calendar._wall_at(position), calendar._wall_at(position + 1)
    start, end = (_first_reached(wall, calendar.zone) for wall in walls)
    return Partition(walls[0].strftime(_GRAINS[calendar.grain].name), start, end, *walls, position=position)
