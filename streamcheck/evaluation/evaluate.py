"""Measure first, judge afterwards: what every run, check and backfill does with a dataset's checks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.engines.errors import MeasureError
from streamcheck.evaluation.compile import Suite, suite_of
from streamcheck.evaluation.history import History, Repository, Wants, merged, reach_of
from streamcheck.evaluation.judge import EvaluationContext
from streamcheck.evaluation.references import MeasuredReferences
from streamcheck.metrics.base import Metric
from streamcheck.metrics.counts import Count
from streamcheck.metrics.measure import measure
from streamcheck.readers.databases import Databases
from streamcheck.readers.definitions import Source
from streamcheck.readers.session import Session
from streamcheck.values.calendar import Partition
from streamcheck.values.messages import ItemResult
from streamcheck.values.time_limit import TimeLimit

__all__ = ["Evaluation", "Evaluator", "Repository"]


@dataclass
class Evaluation:
    partition: Partition
    items: list[ItemResult] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)
    """What analyzers measured."""
    values: dict[str, Any] = field(default_factory=dict)
    """By metric key, to replace the date's stored metrics. Empty if nothing was measured that should."""
    past_values: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Earlier dates that were measured on demand, to merge into their stored metrics."""
    empty: bool = False
    unavailable: str | None = None
    """Why a database could not be reached, which makes the date worth trying again."""
    timed_out: set[Source] = field(default_factory=set)
    """What the items that ran out of time were reading."""


class Evaluator:
    """Thread-safe. It keeps pooled connections for as long as its config is in force."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.databases = Databases(config)

    def suite(self, dataset: Dataset) -> Suite:
        """Raises ConfigError."""
        return suite_of(self.config, dataset)

    def session(
        self,
        dataset: Dataset,
        clock: datetime | None = None,
        time_limit: TimeLimit | None = None,
        *,
        offline: bool = False,
    ) -> Session:
        at = clock or datetime.now(UTC)
        return Session(
            self.config, self.databases, time_limit or TimeLimit(), lambda p: now_for(dataset, p, at), offline=offline
        )

    def evaluate(
        self,
        dataset: Dataset,
        partitions: Sequence[Partition],
        past: Repository,
        *,
        clock: datetime,
        time_limit: TimeLimit,
        backfill: bool = False,
    ) -> list[Evaluation]:
        """The answers are those of running the dates one by one, in date order. Raises only Cancelled.

        A `backfill` leaves whole-table metrics out of what is to be stored: today's table is not an old date's.
        """
        suite, dates = self.suite(dataset), sorted(partitions)
        history = History(dataset, past, dates[-1])
        with self.session(dataset, clock, time_limit) as session:
            measuring = _Measuring(suite, session, history, dates)
            measuring.measure(first_wants(suite, dates, history))
            measuring.measure_past()
            evaluations = {date: measuring.judge(date, backfill) for date in dates}
        for date, metrics in measuring.measured.items():
            if date not in evaluations and (values := history.worth_storing(date, metrics)):
                evaluations[dates[0]].past_values[date.name] = values
        return [evaluations[partition] for partition in partitions]

    def has_rows(self, dataset: Dataset, partition: Partition, time_limit: TimeLimit) -> bool:
        """Raises MeasureError."""
        rows = Count(self.suite(dataset).source)
        with self.session(dataset, time_limit=time_limit) as session:
            count = measure(session, {partition: [rows]})[partition][rows.key]
        if isinstance(count, MeasureError):
            raise count
        return bool(count)

    def lookback(self, dataset: Dataset) -> int:
        """The most partitions back that any of the dataset's items can read."""
        return max((reach_of(lookback, dataset.calendar) for lookback in self.suite(dataset).lookbacks), default=0)

    def close(self) -> None:
        self.databases.close()


def now_for(dataset: Dataset, partition: Partition, clock: datetime) -> datetime:
    """`now()` stops at the date's deadline, so that an old date is judged as it would have been."""
    if dataset.partition is None:
        return clock
    return min(clock, partition.end + (dataset.deadline.after if dataset.deadline else dataset.calendar.step))


def first_wants(suite: Suite, dates: Sequence[Partition], history: History) -> Wants:
    """The dates themselves, and the references that are measured afresh whatever the store holds."""
    wants: Wants = {date: dict.fromkeys(suite.metrics) for date in dates}
    return merged([wants, *(history.wanted(date, suite.lookbacks, without_store=True) for date in dates)])


@dataclass
class _Measuring:
    suite: Suite
    session: Session
    history: History
    dates: Sequence[Partition]
    measured: dict[Partition, dict[Metric, None]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._references = MeasuredReferences(self.suite, self.history, self.dates, self.measure)

    def measure(self, wants: Wants) -> None:
        for date, values in measure(self.session, wants, self.suite.limits).items():
            self.history.readings[date] |= values
        for date, metrics in wants.items():
            self.measured.setdefault(date, {}).update(metrics)

    def measure_past(self) -> None:
        """In rounds, since a date that turns out to be empty sends a lookback further."""
        while wants := merged(self.history.wanted(date, self.suite.lookbacks) for date in self.dates):
            self.measure(wants)

    def judge(self, date: Partition, backfill: bool) -> Evaluation:
        self._references.refresh(date)
        context = EvaluationContext(self.suite, self.session, self.history, self._references, date)
        items = context.results()
        storable = [metric for metric in self.suite.metrics if metric.source.has_past or not backfill]
        values = self.history.worth_storing(date, storable)
        self.history.stored.note(date, values)
        empty = self.history.is_empty(date, self.suite.source)
        return Evaluation(
            date,
            items,
            context.analyzed,
            values,
            empty=empty,
            unavailable=context.unavailable,
            timed_out=context.timed_out,
        )
