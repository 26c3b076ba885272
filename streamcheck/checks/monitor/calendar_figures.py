"""Columns that label a period, a batch or a version, such as the date's month. Their changes are no faults."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

import numpy as np

from streamcheck.checks.anomaly.bands import Floats, medians
from streamcheck.checks.monitor.counts import Counts
from streamcheck.checks.monitor.profiles import Profiles
from streamcheck.metrics.profile import WITHIN
from streamcheck.values.calendar import Partition

_NUMBERS = ("%d", "%j", "%u", "%V", "%m")
_LASTING = 5  # dates, for a value to be more than a passing fault
_COMMON = 0.2  # of a date's rows
_FAR_LARGER, _LARGEST_OF_A_DATE = np.log(5), np.log(366)
_MOST_FLIPS = 4  # a value becomes common and then rare, perhaps with a day of doubt
_OF_THE_MIX = ("mix", "gone", "length")


def calendar_figures(profiles: Profiles, dates: Sequence[Partition | None]) -> Callable[[str, str], bool]:
    """Tells whether a column's figure is not to be judged today. Its NULLs always are."""
    columns, figures = set(), set()
    firsts, lasts = _first_days(dates, 0), _first_days(dates, 1)
    for column, figure in profiles.today.figures:
        if figure == "before" and any(_only_on(each, 1 - _mean_of(profiles, column, figure)) for each in firsts):
            figures.add((column, figure))  # it holds the period's first day
        elif figure == "until the end" and any(_only_on(each, _mean_of(profiles, column, figure)) for each in lasts):
            figures |= {(column, each) for each in (figure, *WITHIN)}  # or its last
    for column, counts in profiles.counts.items():
        if len(counts.table) == 1:
            continue
        is_alone = ((counts.table > 0).sum(axis=0) == 1) & (counts.unlisted == 0)
        if is_alone[-1] and 2 * is_alone[:-1].sum() > len(counts.known):
            figures.add((column, "length"))  # a counter gains a digit, and any other change shows in the mix
            is_label = is_alone & ~_is_void(profiles, column)
            if is_label[-1] and _restates_the_date(profiles, column, dates, is_label):
                columns.add(column)
            if not is_label[-1] or _restates_the_date(profiles, column, dates, np.append(is_label[:-1], False)):
                continue  # any other change is a fault
        if _is_replaced_in_turn(counts):
            is_whole = not _mean_of(profiles, column, "fraction")[-1] > 0
            figures |= {(column, each) for each in (*_OF_THE_MIX, *["size"] * bool(is_alone[-1] and is_whole))}
    return lambda column, figure: (column in columns and figure != "values") or (column, figure) in figures


def _first_days(dates: Sequence[Partition | None], days_on: int) -> list[Any]:
    """Which dates are that many days before the start of a month, and which of a quarter."""
    days = [date and date.wall_start + timedelta(days_on) for date in dates]
    return [
        np.array([bool(day and day.day == 1 and (day.month - 1) % months == 0) for day in days]) for months in (1, 3)
    ]


def _mean_of(profiles: Profiles, column: str, figure: str) -> Floats:
    """On each date, in the whole partition. It is 0 if the column has no such figure."""
    if (column, figure) not in profiles.today.figures or (column, "values") not in profiles.today.figures:
        return np.zeros(len(profiles.dates))
    values = profiles.sums(column, "values")[0]
    shares: Floats = profiles.sums(column, figure)[0] / np.where(values > 0, values, np.nan)
    return shares


def _only_on(is_edge: Any, shares: Floats) -> bool:
    """Whether a share is 1 today and on the other such days, and mostly 0 on the rest."""
    own, others = (shares[np.isfinite(shares) & chosen] for chosen in (is_edge, ~is_edge))
    return bool(is_edge[-1] and shares[-1] == 1 and (own == 1).all() and 2 * (others == 0).sum() > len(others) + 1)


def _is_replaced_in_turn(counts: Counts) -> bool:
    """Whether new values have twice come to stay, and those of the first dates have faded, as an app's versions do."""
    if len(counts.known) < 3 * _LASTING:
        return False
    shares = counts.table[:, counts.known] / np.maximum(counts.rows[counts.known], 1)
    first, latest = medians(shares[:, :_LASTING]), medians(shares[:, -_LASTING:])
    is_common = shares >= _COMMON
    has_come = (is_common.sum(axis=1) >= _LASTING) & (first < _COMMON / 10)
    # Values that come in bursts, as a heavy user's do, are common now and then.
    has_come &= (is_common[:, 1:] != is_common[:, :-1]).sum(axis=1) <= _MOST_FLIPS
    came_on = is_common[has_come].argmax(axis=1)
    return bool(len(came_on) and np.ptp(came_on) >= _LASTING and np.minimum(first, latest).sum() < _COMMON)


def _is_void(profiles: Profiles, column: str) -> Any:
    """The dates on which it is empty, negative, 0 or far too large. A flag or a weekday may be 0 time and again."""
    zero = _mean_of(profiles, column, "zero")
    known = zero[np.isfinite(zero)] == 1
    may_be_zero = len(known) <= 7 or known[0] or (known[1:] > known[:-1]).sum() > 1
    empty = _mean_of(profiles, column, "blank") + _mean_of(profiles, column, "negative") + zero * (not may_be_zero)
    sizes = _mean_of(profiles, column, "size")
    return (empty == 1) | (sizes > max(medians(sizes) + _FAR_LARGER, _LARGEST_OF_A_DATE))


def _restates_the_date(profiles: Profiles, column: str, dates: Sequence[Partition | None], is_known: Any) -> bool:
    """Whether its one value a date is a number of that date, or changes just when a period of the calendar does."""
    if not is_known.any() or _mean_of(profiles, column, "fraction")[-1] > 0:  # such as a monthly rate
        return False
    counts = profiles.counts[column]
    starts = [date.wall_start for date, is_own in zip(dates, is_known, strict=True) if date and is_own]
    if _turns_with_a_period(counts.table[:, is_known].argmax(axis=0), starts):
        return True
    if (column, "size") not in profiles.today.figures:
        return False
    sizes = np.exp(profiles.sums(column, "size")[0] / counts.rows)[is_known].round()
    matches = (sizes == [int(start.strftime(form)) for start in starts] for form in _NUMBERS)
    return any(each[-1] and each.mean() > 0.5 for each in matches)


def _turns_with_a_period(values: Any, starts: Sequence[datetime]) -> bool:
    changes = values[1:] != values[:-1]
    for periods in zip(*map(_periods, starts), strict=True):
        turns = np.array([one != other for one, other in pairwise(periods)])
        due = np.flatnonzero(turns)
        if 2 * changes[due].sum() >= len(due):  # once in a while it may turn a few dates late
            for start, end in pairwise([*due, len(turns)]):
                late = start + changes[start:end].argmax()
                if late - start <= _LASTING and values[late + 1] == values[end]:
                    turns[start] = False
                    turns[late] = True
        is_usual = turns.any() and changes[turns].all() and 2 * changes[~turns].sum() < (~turns).sum()
        if is_usual and values[-1] == values[1:][turns][-1]:
            return True
    return False


def _periods(start: datetime) -> tuple[object, ...]:
    """Its weekend, weeks from Monday and Sunday, month, quarter and year, and whether it starts or ends a month."""
    day, edges = start.toordinal(), (start.day == 1, (start + timedelta(1)).day == 1)
    return start.weekday() > 4, (day - 1) // 7, day // 7, start.month, (start.month - 1) // 3, start.year, *edges
