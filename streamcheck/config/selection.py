"""Many datasets at once: which they are, and which partitions of each one date stands for."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from fnmatch import fnmatchcase

from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.values.calendar import Calendar, Partition
from streamcheck.values.errors import UsageError, did_you_mean

_OWNER = "owner:"
_INSTANT = timedelta(microseconds=1)

Range = tuple[Partition, Partition]
"""The first and the last, both included."""


def selected(config: Config, selectors: str | Sequence[str]) -> list[Dataset]:
    """Those that match any glob or `owner:NAME`, in the config's order. A selector that matches none is a slip."""
    names: set[str] = set()
    for selector in [selectors] if isinstance(selectors, str) else selectors:
        if selector.startswith(_OWNER):
            pattern, texts = selector.removeprefix(_OWNER), {each.name: each.owner for each in config.datasets.values()}
        else:
            pattern, texts = selector, {name: name for name in config.datasets}
        found = {name for name, text in texts.items() if text and (text == pattern or fnmatchcase(text, pattern))}
        if not found:
            hint = did_you_mean(pattern, set(filter(None, texts.values())))
            raise UsageError(f"no dataset matches '{selector}'{hint}")
        names |= found
    if not names:
        raise UsageError("no dataset is selected")
    return [dataset for name, dataset in config.datasets.items() if name in names]


def refuse_without_date(datasets: Iterable[Dataset]) -> None:
    """Raises UsageError if there are any of these, which need a date that was not given."""
    if names := [dataset.name for dataset in datasets]:
        raise UsageError(f"say which partition of {in_brief(names)}, such as --date yesterday")


def in_brief(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def ranges_for(
    datasets: Sequence[Dataset],
    start: str | date | None,
    end: str | date | None,
    now: datetime,
    *,
    dateless: Collection[str] = (),
) -> dict[str, Range]:
    """Each dataset's partitions from `start` to `end`, or of the one date `start`. Those with none are left out.

    With no date, those named in `dateless` get their last partition that has ended.
    """
    latest = {}
    if start is None:
        refuse_without_date(each for each in datasets if each.partition and each.name not in dateless)
        latest = {each.name: each.calendar.last_ended(now) for each in datasets if each.partition}
    found = {each.name: dates for each in datasets if (dates := _range(each, start or "today", end, now))}
    found |= {name: (partition, partition) for name, partition in latest.items()}
    if not found:
        span = f"within {start or 'today'}" if end is None else f"from {start} to {end}"
        raise UsageError(f"no partition of the selected datasets has ended {span}, on or after its start_date")
    return found


def _range(dataset: Dataset, start: str | date, end: str | date | None, now: datetime) -> Range | None:
    """A date of another grain stands for the partitions that have ended within it.

    So a command that runs for each day meets every hour and every month once, and none before it is complete.
    """
    calendar = dataset.calendar
    first, last = _period(calendar, start, now), _period(calendar, end or start, now)
    if last.end <= first.start:
        raise UsageError(f"the range runs backwards: {first} is after {last}")
    lowest, highest = calendar.containing(first.start), calendar.containing(last.end - _INSTANT)
    if dataset.partition is None and end is None:  # the table is the same whichever day it is filed under
        lowest = highest = max(lowest, min(highest, calendar.containing(now)))
    elif dataset.partition and (highest.start, highest.end) != (last.start, last.end):
        highest = calendar.last_ended(min(last.end, now))
    lowest = max(lowest, dataset.first_partition or lowest)
    return (lowest, highest) if lowest <= highest else None


def _period(calendar: Calendar, named: str | date, now: datetime) -> Partition:
    """The month, day, hour or minutes that a name stands for by its shape, in the dataset's time zone."""
    name = named.isoformat() if isinstance(named, date) else named.strip()
    period = replace(Calendar.of_name(name), timezone=calendar.timezone).parse(name, now)
    # A name with minutes does not say how many they are.
    return calendar.containing(period.start) if calendar.splits_days and calendar.has(name) else period
