"""Finding a dataset's partition in what an event says: a date, a time, or partition keys."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import unquote

from streamcheck.config.dataset import Dataset, Partitioning
from streamcheck.config.sources import KEY_IN_BRACES
from streamcheck.events.errors import Malformed, NotALanding, Undated, shown
from streamcheck.values.calendar import YEARS, Partition
from streamcheck.values.errors import UsageError

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

_NULL_PARTITION = "it is Hive's partition for NULL"
_LONGEST = 100  # no date is this long, so what is cut stays no date
_SPLIT_DATE = ("year", "month", "day")
_SPLIT_DATE_TEMPLATE = "{year}-{month}-{day}"
_DATE = re.compile(r"(\d{4})([-/])(\d\d?)\2(\d\d?)(?:[T ](\d\d?)(\D.{0,30}|\d\d\d?\d?Z?)?)?", re.ASCII)
_COMPACT_DATE = re.compile(r"(\d{4})()(\d\d)(\d\d)(?:[T ]?(\d\d)(\d\d(?:\d\d)?Z?|:.{0,30})?)?", re.ASCII)


def partition_at(dataset: Dataset, value: Any, hour: Any = None) -> Partition:
    """The partition that a date or a time falls in. A time with an offset is moved to the dataset's zone."""
    if _HIVE_NULL in (value, hour):
        raise NotALanding(_NULL_PARTITION)
    moment, has_hour = _read(dataset, value)
    calendar = dataset.calendar
    if hour is not None:
        if not re.fullmatch(r"[01]?[0-9]|2[0-3]", str(hour)):
            raise Malformed(f"the hour {shown(hour)} is not on the calendar")
        moment = moment.replace(hour=int(hour))
    elif calendar.grain == "hour" and not has_hour:
        raise Malformed(f"{shown(value)} names no hour, and the dataset is hourly")
    try:
        return calendar.parse(calendar.containing(moment))  # parse refuses an hour that the clocks skip
    except UsageError as error:
        raise Malformed(str(error)) from None


def partition_in_keys(dataset: Dataset, keys: Mapping[str, Any], template: str | None) -> Partition:
    """The partition that partition keys name. Their names are in lower case."""
    if template:
        return partition_at(dataset, _filled(template, keys))
    partitioning = dataset.partition or Partitioning()
    column, hour_key = partitioning.column.lower(), (partitioning.hour_column or "hour").lower()
    if keys.keys() >= set(_SPLIT_DATE) and (column not in keys or column in _SPLIT_DATE):
        date = _filled(_SPLIT_DATE_TEMPLATE, keys)
    else:
        date = keys[column] if column in keys else _only_date(dataset, keys)
    return partition_at(dataset, date, keys.get(hour_key) if partitioning.grain == "hour" else None)


def partition_in_path(dataset: Dataset, placeholders: Mapping[str, str]) -> Partition:
    date = unquote(placeholders["date"]) if "date" in placeholders else _filled(_SPLIT_DATE_TEMPLATE, placeholders)
    return partition_at(dataset, date, placeholders.get("hour"))


def key_value(keys: Mapping[str, Any], name: str) -> Any:
    if name.lower() not in keys:
        raise Malformed(f"landed_when names the partition key '{name}', but the event has {shown(list(keys))}")
    return keys[name.lower()]


def _filled(template: str, keys: Mapping[str, Any]) -> str:
    text = KEY_IN_BRACES.sub(lambda found: str(key_value(keys, found[1])), template)
    return _HIVE_NULL if _HIVE_NULL in text else text


def _only_date(dataset: Dataset, keys: Mapping[str, Any]) -> Any:
    dated = [value for value in keys.values() if _looks_like_a_date(dataset, value)]
    if len(dated) > 1:
        raise Malformed("several partition keys look like dates: say which with landed_when's `date`")
    if dated:
        return dated[0]
    if _HIVE_NULL in keys.values():
        raise NotALanding(_NULL_PARTITION)
    problem = Malformed if dataset.partition else Undated
    raise problem("no partition key looks like a date: say how they make one with landed_when's `keys` and `date`")


def _looks_like_a_date(dataset: Dataset, value: Any) -> bool:
    try:
        _read(dataset, value)
    except Malformed:
        return False
    return True


def _read(dataset: Dataset, value: Any) -> tuple[datetime, bool]:
    """The moment that a value names, and whether it gave an hour."""
    text = str(value)[:_LONGEST].strip() if type(value) in (str, int) else ""
    moment, has_hour = _in_own_format(dataset, text) or _in_iso_format(text, value)
    if moment.year not in YEARS:
        raise Malformed(f"{shown(value)} is outside the years {YEARS[0]} to {YEARS[-1]}")
    return moment, has_hour


def _in_own_format(dataset: Dataset, text: str) -> tuple[datetime, bool] | None:
    """A catalogue spells a partition as its column does."""
    if dataset.partition and (spelling := dataset.partition.format):
        with suppress(ValueError):
            moment = datetime.strptime(text, spelling)
            # strptime would also read 20260314 with %Y%m%d%H, as four o'clock on 1 March.
            if moment.strftime(spelling) == text:
                return moment, "%H" in spelling
    return None


def _in_iso_format(text: str, value: Any) -> tuple[datetime, bool]:
    found = _DATE.fullmatch(text) or _COMPACT_DATE.fullmatch(text)
    if not found:
        raise Malformed(f"{shown(value)} is not a date such as 2026-03-14")
    year, _, month, day, hour, rest = found.groups("")
    try:
        return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest}"), bool(hour)
    except ValueError:
        raise Malformed(f"{shown(value)} is not on the calendar") from None
