"""Columns that follow the calendar, such as the date's month or a month-to-date total. Those changes are no faults."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

import numpy as np

from streamcheck.checks.anomaly.bands import Floats
from streamcheck.checks.monitor.profiles import Profiles
from streamcheck.metrics.profile import WITHIN
from streamcheck.values.calendar import Partition

_NUMBERS = ("%d", "%j", "%u", "%V", "%m")
_FEWEST_DAYS = 7
_MOST_UNEXPLAINED = 1 / 3  # of how far a month-to-date total's size varies
_MOST_OFF = np.log(5)  # its first day may be a quiet one


def calendar_figures(profiles: Profiles, dates: Sequence[Partition | None]) -> Callable[[str, str], bool]:
    """Tells whether a column's figure is not to be judged today. Its NULLs always are."""
    starts = [date.wall_start if date else None for date in dates]
    days = np.array([start.day if start else np.nan for start in starts])
    is_last = np.array([bool(start and (start + timedelta(1)).day == 1) for start in starts])
    columns, figures = _restating_the_date(profiles, dates), set()
    for column, figure in profiles.today.figures:
        if figure == "size" and _is_month_to_date(profiles, column, days):
            columns.add(column)
        elif figure == "before" and _only_on(days == 1, 1 - _share(profiles, column, figure)):
            figures.add((column, figure))  # it holds the month's first day
        elif figure == "until the end" and _only_on(is_last, _share(profiles, column, figure)):
            figures |= {(column, each) for each in (figure, *WITHIN)}  # or its last
    return lambda column, figure: (column in columns and figure != "values") or (column, figure) in figures


def _share(profiles: Profiles, column: str, figure: str) -> Floats:
    return _per_row(profiles.sums(column, figure), profiles.sums(column, "values"))


def _per_row(sums: Floats, rows: Floats) -> Floats:
    """Of the whole partition."""
    means: Floats = sums[0] / np.where(rows[0] > 0, rows[0], np.nan)
    return means


def _only_on(is_edge: Any, shares: Floats) -> bool:
    """Whether a share is 1 today and on the other such days, and mostly 0 on the rest."""
    own, others = (shares[np.isfinite(shares) & chosen] for chosen in (is_edge, ~is_edge))
    return bool(is_edge[-1] and shares[-1] == 1 and (own == 1).all() and 2 * (others == 0).sum() > len(others) + 1)


def _is_month_to_date(profiles: Profiles, column: str, days: Floats) -> bool:
    """Whether its typical size has been in proportion to the day of the month, and is about so today."""
    sizes = _per_row(profiles.sums(column, "size"), profiles.sums(column, "values") - profiles.sums(column, "zero"))
    is_known = np.isfinite(sizes + days)[:-1]
    if len(set(days[:-1][is_known])) < _FEWEST_DAYS:
        return False
    a_day = sizes - np.log(days)
    before, before_a_day = sizes[:-1][is_known], a_day[:-1][is_known]
    if _spread(before_a_day) >= _MOST_UNEXPLAINED * _spread(before):
        return False
    is_nought_at_first = days[-1] == 1 and _share(profiles, column, "zero")[-1] == 1  # it runs until yesterday
    return bool(is_nought_at_first or abs(a_day[-1] - np.median(before_a_day)) < _MOST_OFF)


def _spread(values: Floats) -> float:
    return float(np.median(np.abs(values - np.median(values))))


def _restating_the_date(profiles: Profiles, dates: Sequence[Partition | None]) -> set[str]:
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
