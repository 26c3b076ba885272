"""Gathering the earlier values that items look back on: from the repository, or else by having them measured."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import dropwhile, islice
from operator import itemgetter
from typing import Any

from streamcheck.checks.baseline import Baseline, Learner, Segments, Step
from streamcheck.checks.item import JUDGING_ERRORS, DaysBack, Lookback, Point, Recent, Reference
from streamcheck.checks.segments import segments_of
from streamcheck.engines.errors import MeasureError, NoColumn, TimedOut, Unavailable
from streamcheck.evaluation.compile import Suite
from streamcheck.evaluation.history import UNKNOWN, History, Row, Wanted, with_row_count
from streamcheck.metrics.base import Metric
from streamcheck.metrics.measure import row_count
from streamcheck.values.calendar import Calendar, Partition
from streamcheck.values.lazy import lazy

MEASURED_REACH = 100  # how many partitions back to look for data, at least
STORED_REACH = 400  # the same, for a source whose history only the store has

# Twice as quick as Point(...), and an hourly forecast makes hundreds for each metric.
_as_point = partial(tuple.__new__, Point)


def reach_of(lookback: Lookback, calendar: Calendar) -> int:
    """The most partitions back that a lookback can read."""
    if isinstance(lookback, Recent):
        least = MEASURED_REACH if lookback.metric.source.has_past else STORED_REACH
        return max(3 * lookback.count, least) * lookback.every
    steps = lookback.rule.depths[-1] if lookback.reference == "last_good" else 1
    return steps * calendar.most_per_days(lookback.days)


class _NotMeasured(Exception):
    """A lookback has asked for values, and is tried again in the next round."""


class Lookbacks:
    """Measure `first_wanted`, and then `still_wanted` until it is empty. After that the answers need no I/O."""

    def __init__(
        self, suite: Suite, history: History, dates: Sequence[Partition], horizon: Partition | None = None
    ) -> None:
        """`horizon` is as `horizon_of` gives it."""
        self._suite, self._history, self._dates = suite, history, dates
        self._calendar, self._first = suite.dataset.calendar, suite.dataset.first_partition
        self._first_spaced = max(filter(None, [self._first, horizon]), default=None)
        self._open = [(date, lookback) for date in dates for lookback in suite.lookbacks]
        self._restatements, self._settling = 0, history.settling
        self._baselines: dict[tuple[str, DaysBack], Mapping[str, Baseline] | Exception] = {}
        self._rows: dict[tuple[str, int, int, bool], tuple[Sequence[Partition], Sequence[Row]]] = {}
        self._dates_back: dict[tuple[str, int, int, bool], dict[int, Partition]] = {}
        self._segments: dict[tuple[str, str], tuple[Any, Segments]] = {}

    def first_wanted(self) -> Wanted:
        """The dates themselves, and the references that are measured whatever the repository holds."""
        for date in self._dates:
            self._history.ask([date], self._suite.metrics, date)
        for date, lookback in self._open:
            if isinstance(lookback, DaysBack) and lookback.reference != "stored":
                self._ask(list(self._steps_back(date, lookback, 1).values()), lookback.metric, date)
        return self._history.take_wanted()

    def still_wanted(self) -> Wanted:
        """It takes rounds, since a date that turns out to be empty or bad sends a lookback further."""
        if self._restatements != self._history.restatements:  # finished baselines may rest on a replaced value
            self._restatements = self._history.restatements
            self._open = [(date, lookback) for date in self._dates for lookback in self._suite.lookbacks]
        self._rows.clear()
        self._open = [(date, lookback) for date, lookback in self._open if not self._gather(date, lookback)]
        return self._history.take_wanted()

    def recent(self, date: Partition, lookback: Recent) -> list[Point]:
        metric = lookback.metric
        with suppress(KeyError):
            dates, rows = self._earlier(date, lookback.count, lookback)
            return list(map(_as_point, zip(dates, map(itemgetter(metric.key), rows), strict=True)))
        points, fault = [], None
        for earlier, value in self._values_before(date, lookback):
            if isinstance(value, Unavailable | TimedOut):
                raise value
            if isinstance(value, MeasureError):
                # That date's own fault, such as a file from before the column was added.
                if not isinstance(value, NoColumn) and earlier.name < self.first_judged:
                    fault = fault or MeasureError(f"cannot measure {earlier}: {value}")
            elif value is not UNKNOWN:
                points.append(Point(earlier, value))
                if len(points) == lookback.count:
                    break
        if fault and not points:
            raise fault  # a history that cannot be read is an error, and not the lack of one
        return points

    def reference(self, date: Partition, lookback: DaysBack) -> Reference:
        history, metric = self._history, lookback.metric
        for earlier in self._steps_back(date, lookback, 1).values():
            if earlier == date:
                return Reference(date, True, history.readings[date][metric.key])
            value = UNKNOWN if lookback.reference == "stored" else self._measured(earlier, metric)
            if value is UNKNOWN:
                history.load([earlier], sparse=True)
                value = history.row(earlier, date).get(metric.key, UNKNOWN)
            if value is UNKNOWN:
                value = self._measured(earlier, metric)
            if isinstance(value, MeasureError):
                if lookback.reference != "last_good":
                    raise value
            elif value is not UNKNOWN:
                return Reference(earlier, True, value)
        return Reference(self._calendar.days_before(date, lookback.days), False)

    def baselines(self, date: Partition, lookback: DaysBack) -> Mapping[str, Baseline]:
        baselines = self._baselines.get((date.name, lookback), {})
        if isinstance(baselines, Exception):
            raise baselines
        return baselines

    def _ask(self, dates: Sequence[Partition], metric: Metric, asked_by: Partition) -> bool:
        """Returns whether there is nothing to wait for. A source with no past cannot be measured for other dates."""
        metrics = with_row_count(metric) if metric.source.has_past else []
        return self._history.ask(dates, metrics, asked_by)

    def _gather(self, date: Partition, lookback: Lookback) -> bool:
        """Returns whether the lookback can now be answered. If not, it has asked for what it lacks."""
        if isinstance(lookback, Recent):
            return self._gather_recent(date, lookback)
        try:
            if lookback.reference == "stored":
                self._steps(lookback, date, date, 1, measure=True)
            if self._needs_baselines(date, lookback):
                self._baselines[date.name, lookback] = self._learn(date, lookback)
        except _NotMeasured:
            return False
        except (MeasureError, *JUDGING_ERRORS) as error:
            self._baselines[date.name, lookback] = error
        return True

    def _gather_recent(self, date: Partition, lookback: Recent) -> bool:
        """The nearest dates are taken to have data. Further back, a cheap count first finds those that do."""
        history, metric, found, is_done = self._history, lookback.metric, 0, True
        with suppress(KeyError):
            list(map(itemgetter(metric.key), self._earlier(date, lookback.count, lookback)[1]))
            return True
        rows, metrics = row_count(metric.source), with_row_count(metric)
        for distance, (earlier, value) in enumerate(self._values_before(date, lookback)):
            if value is not UNKNOWN:
                found += not isinstance(value, MeasureError)
            elif metric.source.has_past and not history.is_empty(earlier, metric.source):
                has_data = (
                    distance < lookback.count or rows.key in history.readings[earlier] or not rows.source.has_rows
                )
                is_done &= history.ask([earlier], metrics if has_data else [rows], date)
                found += has_data
            if found == lookback.count or isinstance(value, Unavailable | TimedOut):
                break
        return is_done

    def _values_before(self, date: Partition, lookback: Recent) -> Iterator[tuple[Partition, Any]]:
        """Nearest first. The repository is asked for the farther dates only if the nearest are not enough."""
        metric, reach = lookback.metric, reach_of(lookback, self._calendar) // lookback.every
        for start, count in ((0, lookback.count), (lookback.count, reach)):
            dates, rows = self._earlier(date, count, lookback)
            for earlier, row in zip(dates[start:], rows[start:], strict=True):
                yield earlier, row[metric.key] if metric.key in row else self._history.measured(earlier, metric)

    def _earlier(self, date: Partition, count: int, lookback: Recent) -> tuple[Sequence[Partition], Sequence[Row]]:
        """Up to `count` dates, nearest first, and their rows, which serve all the metrics."""
        every, settles = lookback.every, self._settling.affects(lookback.metric)
        if (key := (date.name, count, every, settles)) not in self._rows:
            if every == 1:
                end = bisect_left(self._timeline, date)
                if settles:
                    end = bisect_left(self._timeline, True, hi=end, key=self._settling.is_open)
                dates = self._timeline[max(end - count, 0) : end][::-1]
            else:
                spaced = _spaced(self._calendar, date, every, self._first_spaced)
                dates = list(islice(dropwhile(self._settling.is_open, spaced) if settles else spaced, count))
            self._history.load(dates, sparse=every > 1)
            self._rows[key] = dates, [self._history.row(earlier, date) for earlier in dates]
        return self._rows[key]

    @lazy
    def first_judged(self) -> str:
        """From this date on, one that cannot be measured reports that itself, so later ones pass over it."""
        return min(self._dates[0].name, self._history.summary.first_date or self._dates[0].name)

    @lazy
    def _timeline(self) -> Sequence[Partition]:
        unbroken = (each for each in self._suite.lookbacks if isinstance(each, Recent) and each.every == 1)
        reach = max(reach_of(each, self._calendar) for each in unbroken)
        reach += self._settling.open_before(self._dates[0])
        return timeline(self._calendar, self._dates[0], self._dates[-1], reach, self._first)

    def _needs_baselines(self, date: Partition, lookback: DaysBack) -> bool:
        """With `fresh` or `stored`, they serve only to say that a failure is the reference's fault."""
        value = self._history.readings[date].get(lookback.own_metric.key, UNKNOWN)
        if isinstance(value, MeasureError) or not lookback.days:
            return False
        if lookback.reference == "last_good":
            return True
        if value is UNKNOWN or not (reference := self.reference(date, lookback)).found:
            return False
        now, before = segments_of(lookback.metric, value), segments_of(lookback.metric, reference.value)
        return not (lookback.rule.is_steady(before, now) and lookback.rule.is_steady(now, before))

    def _learn(self, date: Partition, lookback: DaysBack) -> Mapping[str, Baseline]:
        summary, key, is_last_good = self._history.summary, lookback.own_metric.key, lookback.reference == "last_good"
        new_normals = {
            self._calendar.parse(name): segments_of(lookback.metric, self._once_settled(name, lookback, row[key], date))
            for name, row in summary.new_normals.items()
            if key in row
        }
        # One query, for all the steps that a healthy series needs.
        self._history.load(list(self._steps_back(date, lookback, lookback.rule.memory).values()), sparse=True)
        steps = partial(self._steps, lookback, date, measure=is_last_good)
        baselines = Learner(lookback.rule, steps, self.first_judged, new_normals).baselines(date)
        if is_last_good:
            # Stored values will do for the dates in between, but those that the verdict rests on may be restated.
            references = sorted({each.good[-1].partition for each in baselines.values() if each.is_due})
            before = [self._history.row(reference, date) for reference in references]
            if not self._ask(references, lookback.metric, date):
                raise _NotMeasured
            if before != [self._history.row(reference, date) for reference in references]:
                return self._learn(date, lookback)
            for reference in references:
                self._measured(reference, lookback.metric)  # an outage must not pass for a purged partition
        return baselines

    def _once_settled(self, name: str, lookback: DaysBack, accepted: Any, as_of: Partition) -> Any:
        """A new normal may have been accepted before all its rows had arrived."""
        date = self._calendar.parse(name)
        if not self._settling.affects(lookback.metric) or self._settling.is_open(date) or date > as_of:
            return accepted
        self._history.load([date], sparse=True)
        return self._history.row(date, as_of).get(lookback.own_metric.key, accepted)

    def _steps(self, lookback: DaysBack, as_of: Partition, date: Partition, depth: int, *, measure: bool) -> list[Step]:
        """The dates with data, up to `depth` steps before `date`, nearest first. A holiday is no good date."""
        history, metric, dates = self._history, lookback.metric, self._steps_back(date, lookback, depth)
        if lookback.reference == "last_good":
            dates = {number: each for number, each in dates.items() if not self._suite.dataset.holiday(each)}
        history.load(list(dates.values()), sparse=True)
        steps, unstored, faults = [], [], []
        for number, earlier in dates.items():
            value = history.row(earlier, as_of).get(metric.key, UNKNOWN)
            if value is not UNKNOWN:
                steps.append(Step(number, earlier, self._segments_on(earlier, metric, value)))
            elif measure and not history.is_empty(earlier, metric.source):
                unstored.append(number)
        if unstored and not self._ask([dates[number] for number in unstored], metric, as_of):
            raise _NotMeasured
        for number in unstored:
            value = self._measured(dates[number], metric)
            if isinstance(value, MeasureError):
                if dates[number].name < self.first_judged:
                    faults.append(value)
            elif value is not UNKNOWN:
                steps.append(Step(number, dates[number], self._segments_on(dates[number], metric, value)))
        if faults and not steps:
            raise faults[0]
        return sorted(steps, reverse=True) if unstored else steps

    def _steps_back(self, date: Partition, lookback: DaysBack, depth: int) -> dict[int, Partition]:
        """By their number, from -1 on, the dates that exist and are not before the dataset's start.

        Those that have not settled take no number, so that they use up none of the steps.
        """
        days = lookback.days
        key = date.name, days, depth, (settles := bool(days) and self._settling.affects(lookback.metric))
        if key not in self._dates_back:
            self._dates_back[key] = {}
            while settles and self._settling.is_open(earlier := self._calendar.days_before(date, days)):
                date = earlier
            for number in range(-1, -depth - 1, -1):
                date = self._calendar.days_before(date, days)
                if date.start < date.end and (self._first is None or date >= self._first):
                    self._dates_back[key][number] = date
        return self._dates_back[key]

    def _segments_on(self, date: Partition, metric: Metric, value: Any) -> Segments:
        """Kept, since naming segments is slow and the dates of a backfill share most of their steps."""
        known = self._segments.get((date.name, metric.key))
        if known is None or known[0] is not value:
            known = self._segments[date.name, metric.key] = value, segments_of(metric, value)
        return known[1]

    def _measured(self, date: Partition, metric: Metric) -> Any:
        """An outage is raised. Any other error is returned, since it is that date's own."""
        value = self._history.measured(date, metric)
        if isinstance(value, MeasureError):
            value = type(value)(f"cannot measure {date}: {value}")
        if isinstance(value, Unavailable | TimedOut):
            raise value
        return value


def _spaced(calendar: Calendar, date: Partition, every: int, start: Partition | None) -> Iterator[Partition]:
    """The dates before `date` that are `every` apart by the local clock, nearest first, back to the `start`."""
    while (date := calendar.shifted(date, -every)) >= (start or date):
        if date.start < date.end:
            yield date


@lru_cache(maxsize=256)  # a worker's datasets mostly land on the same date
def timeline(
    calendar: Calendar, first: Partition, last: Partition, reach: int, start: Partition | None
) -> tuple[Partition, ...]:
    """The dates from `reach` before `first` up to `last`, but none before the dataset's `start`."""
    earlier = [first]
    while len(earlier) <= reach:
        earlier.append(calendar.previous(earlier[-1]))
    dates = (*earlier[:0:-1], *calendar.between(first, last))
    return dates[bisect_left(dates, start) :] if start else dates
