"""Rules about dates and timestamps: by themselves, against their partition, and against each other."""

import math
from collections.abc import Iterator
from datetime import datetime
from itertools import permutations

import numpy as np

from streamcheck.checks.anomaly.model import quantile
from streamcheck.recommend.profile import ColumnProfile, Profile
from streamcheck.recommend.proposal import Candidate, Proposal, certain, round_up, values_rule
from streamcheck.values.numbers import count_of

_FAR_YEAR = 2100
_TAIL = 0.002
# More than the hour of rows that can cross midnight when the clocks change.
_STRAY_SHARE = 0.04
_MOST_ORDERED = 6
# Every partition must have had this many rows beyond an hour, for a rule to count on some.
_SURE_ROWS = 10


def date_candidates(column: ColumnProfile, profile: Profile, personal: bool) -> Iterator[Candidate]:
    yield from _lag(column, profile)
    # A default such as 1970 or 9999, or a wrong unit, lands far off. Bounds on `now()` would cost a scan a date.
    years = np.array([value.year for value in column.values], dtype=float)
    earliest, latest = int(quantile(years, _TAIL)), int(quantile(years, 1 - _TAIL))
    first = earliest - 1 - (latest - earliest) // 2
    if first > 1000 and latest < _FAR_YEAR and not personal:
        yield values_rule(column, f'between "{first}-01-01" and "{_FAR_YEAR}-01-01"', "a plausible date")


def _few_rows_where(condition: str, evidence: str, profile: Profile) -> Candidate:
    most = round_up(math.ceil(_STRAY_SHARE * profile.usual_rows))
    return certain(Proposal(f'RowCount <= {most} where "{condition}"', evidence))


def _lags(column: ColumnProfile) -> tuple[float, float]:
    """The least and the most days by which the values follow their partition, strays aside."""
    lags = [
        (cell.date() - partition.wall_start.date()).days
        for cell, partition in zip(column.cells, column.partitions, strict=True)
        if cell is not None
    ]
    return quantile(np.array(lags, dtype=float), _TAIL), quantile(np.array(lags, dtype=float), 1 - _TAIL)


def _lag(column: ColumnProfile, profile: Profile) -> Iterator[Candidate]:
    """Catches a copy of another day, and a wrong time zone. A side with a long tail of dates gets no bound."""
    if not profile.date_column:
        return
    (least, most), lag = _lags(column), f"datediff({column.sql}, {profile.date_column.sql})"
    if profile.is_short and (least, most) != (0, 0):
        return
    if least == most:
        when = f"{count_of(round(abs(least)), 'day')} {'after' if least > 0 else 'before'}" if least else "on"
        yield _few_rows_where(f"{lag} <> {least:.0f}", f"it falls {when} the partition's date", profile)
    elif least >= -1 and most <= 1:
        outside = f"{lag} not between {least:.0f} and {most:.0f}"
        yield _few_rows_where(outside, "it is within a day of the partition", profile)
    elif least >= 0:
        yield _few_rows_where(f"{lag} < 0", "it is not before the partition's date", profile)
    elif most <= 0:
        yield _few_rows_where(f"{lag} > 0", "it is not after the partition's date", profile)


def order_candidates(columns: list[ColumnProfile], profile: Profile) -> Iterator[Candidate]:
    """Each date is held to the one that it follows most closely."""
    gaps: dict[tuple[int, int], float] = {}
    for (first, earlier), (second, later) in permutations(enumerate(columns[:_MOST_ORDERED]), 2):
        pairs = zip(earlier.cells, later.cells, strict=True)
        seconds = np.array([(end - start).total_seconds() for start, end in pairs if start and end])
        if len(seconds) > 1 / _TAIL / 10 and quantile(seconds, _TAIL) >= 0 and seconds.mean() > 0:
            gaps[first, second] = float(seconds.mean())
    for second in sorted({second for _, second in gaps}):
        first, _ = min((pair for pair in gaps if pair[1] == second), key=gaps.__getitem__)
        earlier, later = columns[first], columns[second]
        yield _few_rows_where(f"{later.sql} < {earlier.sql}", f"{later.name} is not before {earlier.name}", profile)


def whole_day_candidates(columns: list[ColumnProfile], profile: Profile) -> Iterator[Candidate]:
    """A load that was cut short lacks one end of the day, even if its row count looks normal."""
    if profile.is_short or len({partition.wall_start.hour for partition in profile.rows}) > 1:
        return
    clock = next((each for each in columns if len({at.hour for at in each.counts}) > 6 and _lags(each) == (0, 0)), None)
    if clock is None:
        return
    days: list[list[datetime]] = [sorted(counts.elements()) for counts in clock.counts_by_partition.values()]
    days = [times for times in days if len(times) > 2 * _SURE_ROWS]
    if len(days) < len(profile.rows):
        return
    # An hour to spare, for when the clocks change.
    early, late = max(times[_SURE_ROWS].hour for times in days) + 1, min(times[-_SURE_ROWS].hour for times in days) - 1
    if early < late:
        hour = f"hour({clock.sql})"
        yield certain(
            Proposal(f'RowCount > 0 where "{hour} <= {early}"', "every day has rows from its start"),
            Proposal(f'RowCount > 0 where "{hour} >= {late}"', "every day has rows up to its end"),
        )
