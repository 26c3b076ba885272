"""The dates that `interval` compares with: from the store where it has them, and otherwise measured."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from streamcheck.checks.item import DaysBack, Reference, Step
from streamcheck.engines.errors import MeasureError, TimedOut, Unavailable
from streamcheck.evaluation.compile import Suite
from streamcheck.evaluation.history import UNKNOWN, History, Wants, with_its_rows
from streamcheck.metrics.base import Metric
from streamcheck.values.calendar import Partition


class MeasuredReferences:
    """One evaluation's References. The first step back has been measured beforehand.

    Further steps are measured when an item first asks, for every item and date at once, so that they share statements.
    """

    def __init__(
        self, suite: Suite, history: History, dates: Sequence[Partition], measure: Callable[[Wants], None]
    ) -> None:
        self._calendar, self._history, self._dates, self._measure = suite.dataset.calendar, history, dates, measure
        self._lookbacks = [each for each in suite.lookbacks if isinstance(each, DaysBack)]
        self._ready: set[tuple[Partition, int, int]] = set()

    def refresh(self, date: Partition) -> None:
        """Before `date` is judged, its references as they are now take the place of what was stored."""
        for lookback in self._lookbacks:
            if lookback.days and lookback.reference != "stored" and lookback.metric.source.has_past:
                for earlier in self._history.steps_back(date, lookback.days, 1).values():
                    self._history.refresh(earlier, with_its_rows(lookback.metric))

    def nearest(self, lookback: DaysBack, date: Partition) -> Reference:
        history, metric = self._history, lookback.metric
        for earlier in history.steps_back(date, lookback.days, 1).values():
            if earlier == date:
                return Reference(date, True, history.readings[date][metric.key])
            if lookback.reference == "stored" and (stored := history.stored.value(earlier, metric.key)) is not UNKNOWN:
                return Reference(earlier, True, stored)
            if isinstance(fresh := self._fresh(earlier, metric), MeasureError):
                raise fresh
            if (value := history.stored.value(earlier, metric.key) if fresh is UNKNOWN else fresh) is not UNKNOWN:
                return Reference(earlier, True, value)
        return Reference(self._calendar.days_before(date, lookback.days), False)

    def steps(self, lookback: DaysBack, date: Partition, depth: int) -> list[Step]:
        if _measures_steps(lookback) and (date, lookback.days, depth) not in self._ready:
            self._measure_steps(lookback.days, self._dates if date in self._dates else [date], depth)
        dates = self._history.steps_back(date, lookback.days, depth)
        self._history.stored.load(dates.values())
        steps, fault = [], None
        for number, earlier in dates.items():
            value = self._history.stored.value(earlier, lookback.metric.key)
            if value is UNKNOWN and _measures_steps(lookback):
                value = self._fresh(earlier, lookback.metric)
            if isinstance(value, MeasureError):
                fault = fault or value
            elif value is not UNKNOWN:
                steps.append(Step(number, earlier, value))
        if fault and not steps:
            raise fault  # a past that cannot be read is not the lack of one
        return steps

    def measure_again(self, lookback: DaysBack, dates: Iterable[Partition]) -> bool:
        history, key = self._history, lookback.metric.key
        if not _measures_steps(lookback):
            return False
        metrics = dict.fromkeys(part for each in self._metrics(lookback.days) for part in with_its_rows(each))
        before = {date: history.stored.value(date, key) for date in dates}
        if wants := {date: metrics for date in before if any(m.key not in history.readings[date] for m in metrics)}:
            self._measure(wants)
        for date in before:
            self._fresh(date, lookback.metric)
            history.refresh(date, metrics)
        after = {date: history.stored.value(date, key) for date in before}
        return any(old is not UNKNOWN and old is not after[date] and old != after[date] for date, old in before.items())

    def is_gone(self, lookback: DaysBack, date: Partition) -> bool:
        return self._history.is_empty(date, lookback.metric.source)

    def is_judged(self, date: Partition) -> bool:
        return date >= self._dates[0] or date.name >= (self._history.stored.summary.first_date or self._dates[0].name)

    def new_normals(self, metric: Metric) -> dict[Partition, Any]:
        declared = self._history.stored.summary.new_normals.items()
        return {self._calendar.parse(name): values[metric.key] for name, values in declared if metric.key in values}

    def _fresh(self, date: Partition, metric: Metric) -> Any:
        """An outage is raised. Any other error is that date's own, such as a file from before a column was added."""
        value = self._history.fresh(date, metric) if metric.source.has_past else UNKNOWN
        if isinstance(value, MeasureError):
            value = type(value)(f"cannot measure {date}: {value}")
        if isinstance(value, Unavailable | TimedOut):
            raise value
        return value

    def _measure_steps(self, days: int, dates: Sequence[Partition], depth: int) -> None:
        history, wants = self._history, Wants()
        # Of dates that are a step apart, the earliest reaches furthest back, and the others are measured already.
        asking = set(dates)
        earliest = (date for date in dates if self._calendar.days_before(date, days) not in asking)
        earlier = {step for date in earliest for step in history.steps_back(date, days, depth).values()}
        history.stored.load(earlier | asking)
        for metric in self._metrics(days):
            for date in earlier:
                if metric.key not in history.readings[date] and history.stored.value(date, metric.key) is UNKNOWN:
                    wants.setdefault(date, {}).update(dict.fromkeys(with_its_rows(metric)))
        if wants:
            self._measure(wants)
        self._ready.update((date, days, depth) for date in dates)

    def _metrics(self, days: int) -> list[Metric]:
        return [each.metric for each in self._lookbacks if each.days == days and _measures_steps(each)]


def _measures_steps(lookback: DaysBack) -> bool:
    return lookback.reference == "last_good" and lookback.metric.source.has_past
