"""Conditions on a column's dates and times. They convert the bounds and leave the column alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

from streamcheck.engines.catalogue import TEMPORAL
from streamcheck.engines.column_types import as_text, wrong_type
from streamcheck.engines.dialects import Dialect
from streamcheck.metrics import cast_patterns
from streamcheck.metrics.predicates import OnColumn, any_of
from streamcheck.metrics.regex import regex_test
from streamcheck.readers.definitions import definition
from streamcheck.readers.session import Scope

_TICK = timedelta(microseconds=1)
_DAY = timedelta(days=1)
_CLOCK = r"\d\d:\d\d(:\d\d(\.\d+)?)?"


# Stored keys are made from the repr of a Day and of a Now, so it is written out, and must not change.
@dataclass(frozen=True)
class Day:
    """A quoted YYYY-MM-DD. It stays text, because DQDL accepts days that are not on the calendar."""

    text: str

    def __repr__(self) -> str:
        return f"Day(text={self.text!r})"


@dataclass(frozen=True)
class Now:
    """The run's `now()`, plus an offset."""

    offset: timedelta = timedelta()

    def __repr__(self) -> str:
        return f"Now(offset={self.offset!r})"


Moment: TypeAlias = Day | Now | time
Span: TypeAlias = tuple[Any, Any]
"""From a start up to, but not including, an end. The end is None after 9999-12-31."""


def instant_of(moment: Moment, now: datetime, zone: ZoneInfo) -> datetime:
    """A day means its start, and a time of day means that time on the day of `now`."""
    if isinstance(moment, Now):
        return now.astimezone(UTC) + moment.offset
    if isinstance(moment, Day):
        return _midnight(date.fromisoformat(moment.text), zone)
    return datetime.combine(now.astimezone(zone).date(), moment, zone).astimezone(UTC)


def _midnight(day: date, zone: ZoneInfo) -> datetime:
    return datetime.combine(day, time(), zone if day > date.min else UTC)  # or it might be before the calendar starts


@definition("MomentIs(column, operator, moments, timezone, days_start_at_midnight)")
class MomentIs(OnColumn):
    """Compares by whole days where either side is only a day, and exactly otherwise.

    The column may be a date, a timestamp, ISO text or a time of day. Text that is no date counts as NULL does.
    """

    operator: str
    moments: tuple[Moment, ...]
    timezone: str
    days_start_at_midnight: bool = False
    """Takes a date in the column for the instant at which it starts."""

    @cached_property
    def dated(self) -> bool:
        return not all(isinstance(moment, Day) for moment in self.moments)

    def sql(self, scope: Scope) -> str:
        column, dialect, zone = scope.column(self.column), scope.dialect, ZoneInfo(self.timezone)
        # No bound has nanoseconds, and one far in the future would not fit a type that has.
        if column.type in ("timestamp_ns", "time_ns"):
            column = replace(column, sql=f"CAST({column.sql} AS {column.type.removesuffix('_ns')})")
        clocks = [moment for moment in self.moments if isinstance(moment, time)]
        if column.family == "time" and len(clocks) == len(self.moments) and "with time zone" not in column.type:
            ticks = [(clock, (datetime.combine(date.min, clock) + _TICK).time()) for clock in clocks]
            if dialect.dates_are_text:
                clock = f"CASE WHEN {regex_test(column.sql, _CLOCK, dialect)} THEN {column.sql} END"
                return self._within(clock, ticks, _shortest_text)
            return self._within(column.sql, ticks, dialect.time.format)
        if column.kind not in (*TEMPORAL, "text", "unknown"):
            raise wrong_type(column, "a date, a timestamp or text")
        days, instants = zip(*(self._spans(moment, scope.now, zone) for moment in self.moments), strict=True)
        walls = [(_wall(start, zone), end and _wall(end, zone)) for start, end in instants]
        if column.kind in TEMPORAL and not dialect.dates_are_text:
            spans = {"date": days, "timestamp": walls}.get(column.kind, instants)
            return self._within(column.sql, spans, dialect.literal)
        text = as_text(column, dialect)
        tests = {
            cast_patterns.ISO_DAY: self._within(text, days, lambda day: f"'{day}'"),
            cast_patterns.ISO_WALL_TIME: self._within(f"REPLACE({text}, 'T', ' ')", walls, _shortest_text),
        }
        if dialect.instant_of_text:
            tests[cast_patterns.ISO_INSTANT] = self._within(_instant(text, dialect), instants, dialect.literal)
        cases = (
            f"WHEN {regex_test(text, shape, dialect)} THEN CASE WHEN {test} THEN 1 END" for shape, test in tests.items()
        )
        return f"CASE {' '.join(cases)} END = 1"

    def _spans(self, moment: Moment, now: datetime, zone: ZoneInfo) -> tuple[Span, Span]:
        """What a moment covers, in days and in instants."""
        start = instant_of(moment, now, zone)
        day = _wall(start, zone).date()
        next_day = day + _DAY if day < date.max else None
        if isinstance(moment, Day):
            return (day, next_day), (start, next_day and _midnight(next_day, zone))
        has_no_day = self.days_start_at_midnight and start != _midnight(day, zone)
        return (next_day if has_no_day else day, next_day), (start, start + _TICK)

    def _within(self, sql: str, spans: Sequence[Span], literal: Callable[[Any], str]) -> str:
        """Uses only `<` and `>=`, which stay right for text that leaves off its trailing zeros."""

        def before(bound: Any) -> str:
            return f"{sql} < {literal(bound)}" if bound else f"{sql} IS NOT NULL"

        def since(bound: Any) -> str:
            return f"{sql} >= {literal(bound)}" if bound else "1 = 0"

        if self.operator in ("=", "in"):
            return any_of([f"{since(start)} AND {before(end)}" for start, end in spans])
        if self.operator == "not in":
            return f"({' AND '.join(any_of([before(start), since(end)]) for start, end in spans)})"
        (start, end), (last_start, _) = spans[0], spans[-1]
        return {
            "<": before(start),
            "<=": before(end),
            ">": since(end),
            ">=": since(start),
            "between": f"({since(end)} AND {before(last_start)})",
            "not between": any_of([before(end), since(last_start)]),
        }[self.operator]


def _instant(text: str, dialect: Dialect) -> str:
    """Engines differ in which spellings of an ISO instant they read, so each is given one that all do."""
    substring, length, concat = dialect.substring, dialect.length.format, dialect.concat.format
    zone = dialect.without_clock.format(f"{substring}({text}, 14, 99)")
    with_seconds = concat(f"{substring}({text}, 1, 16)", "':00'")
    wall = f"{substring}({text}, 1, {length(text)} - {length(zone)})"
    digits = concat(f"REPLACE(TRIM({zone}), ':', '')", "'00'")
    offset = concat(concat(f"{substring}({digits}, 1, 3)", "':'"), f"{substring}({digits}, 4, 2)")
    return str(dialect.instant_of_text).format(
        wall=f"CASE WHEN {substring}({text}, 17, 1) = ':' THEN {wall} ELSE {with_seconds} END",
        offset=f"CASE WHEN TRIM({zone}) IN ('Z', 'UTC', 'GMT') THEN '+00:00' ELSE {offset} END",
    )


def _wall(instant: datetime, zone: ZoneInfo) -> datetime:
    return datetime.min if instant.date() == date.min else instant.astimezone(zone).replace(tzinfo=None)


def _shortest_text(wall: datetime | time) -> str:
    """Sorts no later than any other spelling of the same time."""
    text = wall.isoformat(timespec="microseconds").replace("T", " ").rstrip("0").removesuffix(".")
    return f"'{text.removesuffix(':00').removesuffix(':00')}'"
