"""The dates that `last_good` steps back through: from the store where it has them, and otherwise measured."""

from collections.abc import Callable, Iterable, Sequence

from streamcheck.checks.item import DaysBack, Step
from streamcheck.measure.errors import MeasureError, TimedOut, Unavailable
from streamcheck.runs.known_past import UNKNOWN
from streamcheck.runs.past import History, Wants, merged, with_its_rows
from streamcheck.values.partitions import Partition


class SteppedPast:
    """What a healthy date needs has been measured beforehand. The rest is measured when an item first asks.

    It is then measured for every item with that step, and for every date of the evaluation, in shared statements.
    """

    def __init__(
        self,
        history: History,
        lookbacks: Sequence[DaysBack],
        dates: Sequence[Partition],
        measure: Callable[[Wants], None],
    ) -> None:
        self._history, self._dates, self._measure = history, dates, measure
        self._lookbacks = [each for each in lookbacks if each.reference == "last_good" and each.metric.source.has_past]
        self._ready = {(date.name, each.days, each.depths[0]) for date in dates for each in self._lookbacks}

    def earlier(self, lookback: DaysBack, date: Partition, depth: int) -> list[Step]:
        """Only for `last_good` is anything measured."""
        history, metric = self._history, lookback.metric
        may_measure = lookback.reference == "last_good" and metric.source.has_past
        if may_measure and (date.name, lookback.days, depth) not in self._ready:
            self._prepare(lookback, self._dates if date in self._dates else [date], depth)
        dates = history.steps_back(date, lookback.days, depth)
        history.stored.load(dates.values())
        steps, fault = [], None
        for number, earlier in dates.items():
            value = history.stored.value(earlier, metric.key)
            if value is UNKNOWN and may_measure:
                value = history.fresh(earlier, metric)
            if isinstance(value, MeasureError):
                fault = fault or type(value)(f"cannot measure {earlier}: {value}")
                # Any other fault is that date's own, such as a file from before the column was added.
                if isinstance(value, Unavailable | TimedOut):
                    raise type(value)(f"cannot measure {earlier}: {value}")
            elif value is not UNKNOWN:
                steps.append(Step(number, earlier, value))
        if fault and not steps:
            raise fault  # a past that cannot be read is not the lack of one
        return steps

    def measure_again(self, lookback: DaysBack, dates: Iterable[Partition]) -> bool:
        """Whether that has changed the value of any of them."""
        history, key = self._history, lookback.metric.key
        if not lookback.metric.source.has_past:
            return False
        metrics = dict.fromkeys(part for each in self._like(lookback) for part in with_its_rows(each.metric))
        before = {date: history.stored.value(date, key) for date in dates}
        if wants := {date: metrics for date in before if any(m.key not in history.readings[date] for m in metrics)}:
            self._measure(wants)
        for date in before:
            if isinstance(fault := history.fresh(date, lookback.metric), Unavailable | TimedOut):
                raise type(fault)(f"cannot measure {date}: {fault}")
            history.refresh(date, metrics)
        after = {date: history.stored.value(date, key) for date in before}
        return any(old is not UNKNOWN and old is not after[date] and old != after[date] for date, old in before.items())

    def _prepare(self, lookback: DaysBack, dates: Sequence[Partition], depth: int) -> None:
        if wants := merged(self._history.unknown_steps(dates, each, depth) for each in self._like(lookback)):
            self._measure(wants)
        self._ready.update((date.name, lookback.days, depth) for date in dates)

    def _like(self, lookback: DaysBack) -> list[DaysBack]:
        return [each for each in self._lookbacks if each.days == lookback.days]
