"""Columns that only restate the partition's date, such as its month. Their changes are no faults."""

from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np

from streamcheck.checks.monitor.profiles import Profiles
from streamcheck.values.calendar import Partition

_NUMBERS = ("%d", "%j", "%u", "%V", "%m")


def calendar_columns(profiles: Profiles, dates: Sequence[Partition | None]) -> set[str]:
    """Each has one value a date, which is a number of that date or changes just when a period of the calendar does."""
    found, figures = set(), profiles.today.figures
    for column, counts in profiles.counts.items():
        is_alone = ((counts.table > 0).sum(axis=0) == 1) & (counts.unlisted == 0)
        if not is_alone[-1] or 2 * is_alone[:-1].sum() <= len(counts.known) or len(counts.table) == 1:
            continue
        if (column, "fraction") in figures and profiles.sums(column, "fraction")[0, -1]:
            continue  # such as a monthly rate
        starts = [date.wall_start for date, is_own in zip(dates, is_alone, strict=True) if date and is_own]
        if _turns_with_a_period(counts.table[:, is_alone].argmax(axis=0), starts):
            found.add(column)
        elif (column, "size") in figures:
            sizes = np.exp(profiles.sums(column, "size")[0] / counts.rows)[is_alone].round()
            matches = (sizes == [int(start.strftime(form)) for start in starts] for form in _NUMBERS)
            if any(each[-1] and each.mean() > 0.5 for each in matches):
                found.add(column)
    return found


def _turns_with_a_period(values: Any, starts: Sequence[datetime]) -> bool:
    changes = values[1:] != values[:-1]
    for periods in zip(*map(_periods, starts), strict=True):
        turns = np.array([one != other for one, other in pairwise(periods)])
        is_usual = turns.any() and changes[turns].all() and 2 * changes[~turns].sum() < (~turns).sum()
        if is_usual and values[-1] == values[1:][turns][-1]:
            return True
    return False


def _periods(start: datetime) -> tuple[object, ...]:
    """Its weekend, weeks from Monday and from Sunday, month, quarter and year."""
    day = start.toordinal()
    return start.weekday() > 4, (day - 1) // 7, day // 7, start.month, (start.month - 1) // 3, start.year
