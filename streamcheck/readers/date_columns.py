"""The ways in which a column can hold dates. Each gives conditions that leave it bare, so that the engine can prune."""

import math
import re
from calendar import monthrange
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple, TypeVar

from streamcheck.engines.catalogue import Column
from streamcheck.engines.dialects import Dialect
from streamcheck.values.calendar import YEARS, Calendar, Partition
from streamcheck.values.date_formats import DateFormat
from streamcheck.values.numbers import is_number

_WIDEST_OFFSET = timedelta(hours=16)
_ISO_TEXT = re.compile(
    r"\d{4}-\d\d-\d\d(?:(?P<separator>[T ])(?:[01]\d|2[0-3])"
    r"(?::[0-5]\d(?::(?:[0-5]\d|60)(?:\.\d+)?)?(?P<zone> ?(?:Z|UTC|GMT|[+-](?:0\d|1[0-5])(?::?[0-5]\d)?))?)?)?",
    re.ASCII,
)

Day = tuple[int, int, int]
"""A year, month and day, which may be past the month's end."""
_NO_END = (10_000, 0, 0)
Range = tuple[str | None, str | None]
"""Literals: from one up to, but not including, the other. None is no bound."""


class Edge(NamedTuple):
    """Where one partition ends and the next begins."""

    instant: datetime
    wall: datetime


T = TypeVar("T", date, Day, Edge)


class Span(NamedTuple):
    start: Edge
    end: Edge

    @classmethod
    def of(cls, partition: Partition, calendar: Calendar) -> "Span":
        """A local time that the clocks skipped goes with the partition after it, or it would be in none."""
        start = Edge(partition.start, calendar.previous(partition).wall_end)
        return cls(start, Edge(partition.end, partition.wall_end))

    def walls(self, step: timedelta) -> list[datetime]:
        return [self.start.wall + number * step for number in range((self.end.wall - self.start.wall) // step)]


@dataclass
class DateColumn:
    """A column of a date or timestamp type. Its subclasses are for text and numbers, which may hold anything."""

    column: Column
    dialect: Dialect
    calendar: Calendar

    def condition(self, spans: Sequence[Span]) -> str:
        """`spans` are in order, here and below."""
        if self.has_few_values and len(spans) == 1 and spans[0].start.wall + self.calendar.step == spans[0].end.wall:
            return f"{self.column.sql} = {self._bound(spans[0].start)}"
        stretches = _merged((span.start, span.end) for span in spans)
        return any_of([within(self.column.sql, (self._bound(start), self._bound(end))) for start, end in stretches])

    def index(self, spans: Sequence[Span]) -> str:
        """The place in `spans` of a row that meets their condition. A binary search, to keep rows cheap."""

        def search(low: int, high: int) -> str:
            if high - low == 1:
                return str(low)
            middle = (low + high) // 2
            is_below = f"{self.column.sql} < {self._bound(spans[middle].start)}"
            return f"CASE WHEN {is_below} THEN {search(low, middle)} ELSE {search(middle, high)} END"

        return search(0, len(spans))

    @property
    def has_few_values(self) -> bool:
        """Whether each partition has one value, so that it is quicker to group by the column than by `index`."""
        return self.column.kind == "date"

    def value(self, partition: Partition) -> str:
        """A literal that puts a row into the partition."""
        return self._bound(Edge(partition.start, partition.wall_start))

    def _bound(self, edge: Edge) -> str:
        kind = self.column.kind
        return self.dialect.literal(
            edge.wall.date() if kind == "date" else edge.instant if kind == "timestamptz" else edge.wall
        )


@dataclass
class SpeltColumn(DateColumn):
    """Its conditions are right only once `read` has taken the values in `suspects`."""

    @property
    def expected(self) -> str:
        raise NotImplementedError

    def suspects(self, spans: Sequence[Span]) -> list[Range]:
        """Where a value would sort that may belong to `spans`, and that their condition may miss."""
        raise NotImplementedError

    def likeness(self, value: str) -> list[str]:
        """Expressions to group values by, so that the least and greatest of a group speak for all of it."""
        return [value]

    def read(self, value: Any) -> bool:
        """Whether its date can be told."""
        raise NotImplementedError

    def concerns(self, value: Any, span: Span) -> bool:
        """Whether a value that cannot be read may belong to `span`."""
        return True


@dataclass
class EpochColumn(SpeltColumn):
    """Numbers that count from 1970. One that is in another unit gives a year that cannot be meant."""

    per_second: int

    @property
    def expected(self) -> str:
        return "a time in the unit that `format` names"

    def suspects(self, spans: Sequence[Span]) -> list[Range]:
        first, near, past, last = map(str, self._limits)
        return [(None, first), (near, past), (last, None)]

    def likeness(self, value: str) -> list[str]:
        first, near, past, last = self._limits
        return [" ".join(["CASE", *(f"WHEN {value} < {n} THEN {n}" for n in (first, near, past, last)), "END"])]

    def read(self, value: Any) -> bool:
        first, near, past, last = self._limits
        return is_number(value) and math.isfinite(value) and (first <= value < near or past <= value < last)

    @property
    def _limits(self) -> list[int]:
        return [self._number(datetime(year, 1, 1, tzinfo=UTC)) for year in (YEARS[0], 1969, 1971, 2200)]

    def _number(self, instant: datetime) -> int:
        return int(instant.timestamp()) * self.per_second

    def _bound(self, edge: Edge) -> str:
        return str(self._number(edge.instant))


@dataclass
class FormattedColumn(SpeltColumn):
    """Text or whole numbers in one strftime format."""

    format: DateFormat

    @property
    def expected(self) -> str:
        return f"{'a number' if self._is_number else 'text'} in the format {self.format.written}"

    @property
    def has_few_values(self) -> bool:
        return self.format.head == self.format.codes

    def condition(self, spans: Sequence[Span]) -> str:
        heads = [wall.strftime(str(self.format.head)) for span in spans for wall in span.walls(self.calendar.step)]
        if self.has_few_values:
            return one_of(self.column.sql, [self._literal(head) for head in heads])
        if self.format.sorts_by_time:
            return super().condition(spans)
        start = f"{self.dialect.substring}({self.column.sql}, 1, "
        return any_of([f"{start}{len(head)}) = {self.dialect.literal(head)}" for head in heads])

    def index(self, spans: Sequence[Span]) -> str:
        if self.format.sorts_by_time:
            return super().index(spans)
        return first_of([self.condition([span]) for span in spans])

    def value(self, partition: Partition) -> str:
        return self._literal(partition.wall_start.strftime(self.format.codes))

    def suspects(self, spans: Sequence[Span]) -> list[Range]:
        if not self.format.sorts_by_time:
            return [(None, None)]
        days = ((span.start.wall.date(), (span.end.wall - self.calendar.step).date()) for span in spans)
        return _suspects(days, self._day)

    def likeness(self, value: str) -> list[str]:
        if self.has_few_values:
            return [value]
        if self._is_number:
            return [f"{value} - {value} % {10 ** (int(self.format.digits or 0) - self.format.longest_head)}"]
        return [f"{self.dialect.substring}({value}, 1, {self.format.longest_head})"]

    def read(self, value: Any) -> bool:
        if not self._is_number:
            return isinstance(value, str) and bool(self.format.read(value))
        with suppress(ArithmeticError, TypeError, ValueError):
            return value == int(value) and bool(self.format.read(str(int(value)).zfill(self.format.digits or 0)))
        return False

    @property
    def _is_number(self) -> bool:
        return self.column.kind != "text"

    def _bound(self, edge: Edge) -> str:
        return self._literal(edge.wall.strftime(str(self.format.head)))

    def _day(self, year: int, month: int, day: int) -> str:
        codes = self.format.codes.partition("%d")[0]
        return self._literal(codes.replace("%Y", f"{year:04}").replace("%m", f"{month:02}") + f"{day:02}")

    def _literal(self, start: str) -> str:
        """Sorts no later than any value that begins with `start`."""
        return str(int(start.ljust(self.format.digits or 0, "0"))) if self._is_number else self.dialect.literal(start)


@dataclass
class _IsoSpelling(DateColumn):
    """The values of an IsoColumn that have one separator and one offset. Among themselves they sort by time."""

    separator: str
    zone: str

    def _bound(self, edge: Edge) -> str:
        moment = edge.wall
        if self.zone:
            offset = re.sub(r"UTC|GMT", "Z", self.zone.strip())
            moment = edge.instant.astimezone(time.fromisoformat(f"00:00{offset}").tzinfo)
        # The shortest spelling of a time sorts before all of its others.
        text = moment.strftime(f"%Y-%m-%d{self.separator or 'T'}%H:%M")
        return f"'{text[:10] if text.endswith('00:00') else text.removesuffix(':00')}'"


@dataclass
class IsoColumn(SpeltColumn):
    """ISO 8601 text: dates, local times and times with any offset, mixed as they come."""

    format: DateFormat | None = None
    seen: set[tuple[str, str]] = field(default_factory=set)
    """The separator and the zone of each spelling that was read. A date has neither."""

    @property
    def expected(self) -> str:
        return "ISO text such as " + ("2026-03-14 or " * (not self.calendar.splits_days)) + "2026-03-14T05:00:00Z"

    @property
    def has_few_values(self) -> bool:
        return self.seen == {("", "")}

    def condition(self, spans: Sequence[Span]) -> str:
        if self.has_few_values:
            return super().condition(spans)
        conditions = {test: spelling.condition(spans) for test, spelling in self._spellings().items()}
        if len(set(conditions.values())) == 1:
            return conditions.popitem()[1]
        # The first range is implied by the rest, but it is what an index or a partition's bounds can use.
        first, last = self._days(spans[0])[0], self._days(spans[-1])[1]
        around = within(self.column.sql, (f"'{first}'", f"'{last + timedelta(days=1)}'"))
        return f"{around} AND {any_of([f'{test} AND {sql}' for test, sql in conditions.items()])}"

    def index(self, spans: Sequence[Span]) -> str:
        indexes = {test: spelling.index(spans) for test, spelling in self._spellings().items()}
        if len(set(indexes.values())) == 1:
            return indexes.popitem()[1]
        return f"CASE {' '.join(f'WHEN {test} THEN {sql}' for test, sql in indexes.items())} END"

    def value(self, partition: Partition) -> str:
        if self.format is None:
            return f"'{partition}'"
        zone = UTC if self.format.codes.endswith("Z") else self.calendar.zone
        return f"'{partition.start.astimezone(zone).strftime(self.format.codes)}'"

    def suspects(self, spans: Sequence[Span]) -> list[Range]:
        return _suspects(map(self._days, spans), "'{:04}-{:02}-{:02}'".format)

    def likeness(self, value: str) -> list[str]:
        return [f"{self.dialect.substring}({value}, 1, 13)", self._zone(value)]

    def read(self, value: Any) -> bool:
        found = _ISO_TEXT.fullmatch(value) if isinstance(value, str) and _day_of(value) else None
        if not found or (self.calendar.splits_days and not found["separator"]):
            return False
        self.seen.add((found["separator"] or "", found["zone"] or ""))
        return True

    def concerns(self, value: Any, span: Span) -> bool:
        day, (first, last) = _day_of(value), self._days(span)
        return day is None or first <= day <= last

    def _bound(self, edge: Edge) -> str:
        return f"'{edge.wall.date()}'"

    def _spellings(self) -> dict[str, _IsoSpelling]:
        """By the condition that picks their rows. With none seen, it allows for all that have no offset."""
        sql = self.column.sql
        return {
            f"{self.dialect.substring}({sql}, 11, 1) = '{separator}' AND {self._zone(sql)} = '{zone}'": _IsoSpelling(
                self.column, self.dialect, self.calendar, separator, zone
            )
            for separator, zone in sorted(self.seen or {("T", ""), (" ", "")})
        }

    def _zone(self, value: str) -> str:
        return self.dialect.without_clock.format(f"{self.dialect.substring}({value}, 14, 99)")

    def _days(self, span: Span) -> tuple[date, date]:
        """The first and last day that its rows can begin with."""
        return (span.start.instant - _WIDEST_OFFSET).date(), (span.end.instant + _WIDEST_OFFSET).date()


def _day_of(value: Any) -> date | None:
    with suppress(TypeError, ValueError):
        return date.fromisoformat(value[:10]) if re.match(r"\d{4}-\d\d-\d\d", value) else None
    return None


def _suspects(days: Iterable[tuple[date, date]], literal: Callable[[int, int, int], str]) -> list[Range]:
    """For values that start with the year: each run of days, and the gaps that its other spellings and junk sort into.

    What is left out begins with another year or month, so it is no row of these days. A clean column has nothing in
    the gaps, and so an index answers for them at once.
    """

    def after(year: int, month: int) -> tuple[Day, Day]:
        return (year, month, monthrange(year, month)[1] + 1), (year + month // 12, month % 12 + 1, 1)

    gaps = {((0, 0, 0), (1900, 1, 1)), after(1999, 12), ((2099, 12, 32), _NO_END)}  # 14/03/2026, 20/03/2026, n/a
    for first, last in _merged(days):
        gaps.add(((first.year, first.month, first.day), (last.year, last.month, last.day + 1)))
        for day in (first + timedelta(later) for later in range((last - first).days + 1)):
            gaps |= {after(day.year - 1, 12), after(day.year, 12), after(day.year, day.month)}  # 2026/03/14, 2026-03-4
            if day.month == 1:
                gaps.add(after(day.year, 9))  # 2026-1-14
            if day.day <= 3:
                gaps.add(((day.year, day.month, day.day * 10 - 1), (day.year, day.month, day.day * 10)))  # 2026-03-1
    ranges = _merged(sorted(gaps))
    return [(literal(*low) if low[0] else None, literal(*high) if high < _NO_END else None) for low, high in ranges]


def _merged(ranges: Iterable[tuple[T, T]]) -> list[tuple[T, T]]:
    """Sorted ranges, with those that touch made one."""
    joined: list[tuple[T, T]] = []
    for low, high in ranges:
        if joined and low <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(high, joined[-1][1])
        else:
            joined.append((low, high))
    return joined


def within(sql: str, bounds: Range, hint: str = "{}") -> str:
    tests = [f"{sql} {operator} {bound}" for operator, bound in zip((">=", "<"), bounds, strict=True) if bound]
    return " AND ".join(map(hint.format, tests)) or f"{sql} IS NOT NULL"


def one_of(sql: str, values: Sequence[str]) -> str:
    return f"{sql} = {values[0]}" if len(values) == 1 else f"{sql} IN ({', '.join(values)})"


def any_of(conditions: Sequence[str]) -> str:
    return conditions[0] if len(conditions) == 1 else f"({' OR '.join(f'({sql})' for sql in conditions)})"


def first_of(conditions: Sequence[str]) -> str:
    """The place of the first that holds."""
    return f"CASE {' '.join(f'WHEN {sql} THEN {number}' for number, sql in enumerate(conditions))} END"
