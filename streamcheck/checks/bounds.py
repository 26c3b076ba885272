"""Holding a measured value to a bound."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from fractions import Fraction
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pytimeparse2

from streamcheck.engines.errors import MeasureError
from streamcheck.values.numbers import Exact, exact, is_number, show

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_CLOCK = re.compile(r"\d\d:\d\d")


def band(centre: Exact, tolerance: Fraction | None) -> tuple[Exact, Exact]:
    margin = abs(Fraction(centre)) * tolerance if tolerance and math.isfinite(centre) else 0
    return centre - margin, centre + margin


def in_like_terms(value: Any, bound: Any, timezone: str) -> tuple[Any, Any]:
    """The two as things that Python can order. Only texts that spell no date or time are compared as texts."""
    if is_number(value) and exact(bound) is not None:
        return exact(value), exact(bound)
    pair = value, bound
    with suppress(ValueError):
        if any(isinstance(each, date) for each in pair) or _both_spell(_DAY, pair):
            return _instant(value, timezone), _instant(bound, timezone)
        if any(isinstance(each, time) for each in pair) or _both_spell(_CLOCK, pair):
            return _clock(value), _clock(bound)
        if any(isinstance(each, timedelta) for each in pair):
            return _duration(value), _duration(bound)
        if any(isinstance(each, UUID) for each in pair):
            return UUID(str(value)), UUID(str(bound))
    if isinstance(value, str) and isinstance(bound, str):
        return pair
    raise MeasureError(f"cannot compare {show(value)} with {show(bound)}")


def _both_spell(start: re.Pattern[str], pair: tuple[Any, Any]) -> bool:
    return all(isinstance(each, str) and start.match(each) for each in pair)


def _instant(value: Any, timezone: str) -> tuple[timedelta, Fraction]:
    moment = datetime.fromisoformat(str(value))
    moment = moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone))
    return moment - datetime(1970, 1, 1, tzinfo=UTC), _beyond_microseconds(value)


def _clock(value: Any) -> tuple[time, Fraction]:
    clock = time.fromisoformat(str(value))
    if clock.tzinfo or not _CLOCK.match(str(value)):
        raise ValueError  # with an offset, the order depends on the day
    return clock, _beyond_microseconds(value)


def _beyond_microseconds(value: Any) -> Fraction:
    digits = re.search(r"\.\d{6}(\d+)", str(value))
    return Fraction(f"0.{digits[1]}" if digits else 0)


def _duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    # A bare number has no unit, and 1:30 may be hours or minutes.
    is_unclear = exact(value) not in (None, 0) or str(value).count(":") == 1
    seconds = None if is_unclear else pytimeparse2.parse(str(value))
    if seconds is None:
        raise ValueError
    return timedelta(seconds=seconds)
