"""What every run, check and backfill does with a dataset's checks. Start at `Evaluator.evaluate`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from streamcheck.checks.item import Item, Verdict
from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.engines.errors import MeasureError, TimedOut, Unavailable
from streamcheck.evaluation.compile import Suite, suite_of
from streamcheck.evaluation.failures import ON_A_RUN, BackfillAllowance, Budget, reasons_for, sql_and_sample
from streamcheck.evaluation.history import History, Repository
from streamcheck.evaluation.horizon import horizon_of
from streamcheck.evaluation.judge import EvaluationContext, judge, result_of
from streamcheck.evaluation.lookbacks import Lookbacks, reach_of
from streamcheck.evaluation.privacy import screened, screened_metrics
from streamcheck.evaluation.settling import Settling
from streamcheck.metrics.counts import Count
from streamcheck.metrics.measure import measure
from streamcheck.readers.databases import Databases
from streamcheck.readers.definitions import Source, Template
from streamcheck.readers.session import Session
from streamcheck.values.calendar import Partition
from streamcheck.values.messages import ItemResult, Reason
from streamcheck.values.numbers import to_json
from streamcheck.values.secrets import redact
from streamcheck.values.time_limit import TimeLimit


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
    snapshot: str | None = None
    """Of the dataset's own Delta or Iceberg table."""
    snapshots: dict[Any, Any] = field(default_factory=dict)
    """All that were read, so that the run's steps can read the same."""
    failures: dict[int, tuple[Item, Verdict]] = field(default_factory=dict)
    """By their place in `items`, those whose cause is worth looking for."""
    reasons: list[Reason] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    """What the search for causes had to leave out."""


class Evaluator:
    """Thread-safe. It keeps pooled connections for as long as its config is in force."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.databases = Databases(config)
        self._allowance = BackfillAllowance()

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
        now = partial(_now_for, dataset, clock=clock or datetime.now(UTC))
        return Session(
            self.config, self.databases, time_limit or TimeLimit(), dataset.name, now, offline=offline, clock=clock
        )

    def evaluate(
        self,
        dataset: Dataset,
        partitions: Sequence[Partition],
        repository: Repository,
        *,
        clock: datetime,
        time_limit: TimeLimit,
        backfill: bool = False,
        budget: Budget = ON_A_RUN,
    ) -> list[Evaluation]:
        """The answers are those of running the dates one by one, in date order. Raises only Cancelled.

        A `backfill` leaves whole-table metrics out of what is to be stored: today's table is not an old date's.
        """
        suite, dates = self.suite(dataset), sorted(partitions)
        settling = Settling(suite, clock)
        history = History(dataset, repository, dates, backfill, settling)
        with self.session(dataset, clock, time_limit) as session:
            # 1. Measure the dates, and then whatever history their items need and the repository lacks.
            lookbacks = Lookbacks(suite, history, dates, horizon_of(suite, dates[0], repository, session))
            wanted = lookbacks.first_wanted()
            history.add(wanted, measure(session, wanted, suite.limits))
            while wanted := lookbacks.still_wanted():
                history.add(wanted, measure(session, wanted, suite.limits, skip_empty=True))

            # 2. Judge.
            def render(template: Template, date: Partition) -> str:
                return session.scope(suite.source, date).render(template)

            contexts = [EvaluationContext(suite, date, session.now(date), history, lookbacks, render) for date in dates]
            verdicts = [[judge(item, context) for item in suite.items] for context in contexts]

            # 3. Report, with a sample of the rows behind each failure.
            evaluations = {
                context.partition: _report(context, session, history, own, explains_all=budget.explains_all)
                for context, own in zip(contexts, verdicts, strict=True)
            }

        # 4. Look for causes, on the latest dates that failed.
        failed = [each for each in reversed(evaluations.values()) if each.failures][: budget.dates]
        if backfill:
            del failed[self._allowance.take(dataset.name, len(failed), clock) :]
        if failed:
            self._explain(dataset, failed, history, clock, time_limit, budget)
        own = {date.name for date in dates}
        evaluations[dates[0]].past_values = {
            name: settling.stamped(name, values)
            for name, values in history.to_store.items()
            if values and name not in own
        }
        return [evaluations[partition] for partition in partitions]

    def _explain(
        self,
        dataset: Dataset,
        evaluations: Sequence[Evaluation],
        history: History,
        clock: datetime,
        time_limit: TimeLimit,
        budget: Budget,
    ) -> None:
        """It has a session of its own, whose time runs out long before the run's does."""
        from streamcheck.causes.probe import Probe

        seconds = min(budget.time.total_seconds(), time_limit.seconds_left / 4)
        timeouts = [item.timeout for each in evaluations for item, _ in each.failures.values() if item.timeout]
        with self.session(dataset, clock, TimeLimit(timedelta(seconds=seconds))) as session:
            session.time_limits += (time_limit,)
            session.snapshots |= evaluations[0].snapshots
            probe = Probe(session, budget.statements, min(timeouts, default=None))
            for evaluation in evaluations:
                places = list(evaluation.failures)[: budget.failures]
                failed = [(*evaluation.failures[place], evaluation.items[place]) for place in places]
                probe.know(date := evaluation.partition, history.readings[date])
                evaluation.reasons = reasons_for(failed, dataset, date, probe, history.settling.is_open, budget)
                evaluation.gaps = [redact(gap) for gap in dict.fromkeys(probe.gaps)]
                for place, reason in zip(places, evaluation.reasons, strict=True):
                    evaluation.items[place] = reason.item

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
        reach = max((reach_of(lookback, dataset.calendar) for lookback in self.suite(dataset).lookbacks), default=0)
        return reach + dataset.settles_after // dataset.calendar.step + 1 if reach and dataset.settles_after else reach

    def close(self) -> None:
        self.databases.close()


def _now_for(dataset: Dataset, partition: Partition, clock: datetime) -> datetime:
    """`now()` stops at the date's deadline, so that an old date is judged as it would have been."""
    if dataset.partition is None:
        return clock
    return min(clock, partition.end + (dataset.deadline.after if dataset.deadline else dataset.calendar.step))


def _itemised(items: Sequence[Item], verdicts: Sequence[Verdict]) -> Iterator[tuple[Item, Verdict]]:
    for item, verdict in zip(items, verdicts, strict=True):
        if verdict.parts is None:
            yield item, verdict
        else:
            yield from ((replace(item, item=name), part) for name, part in verdict.parts.items())


def _report(
    context: EvaluationContext, session: Session, history: History, verdicts: Sequence[Verdict], *, explains_all: bool
) -> Evaluation:
    suite, date, settling = context.suite, context.partition, history.settling
    dataset, measured = suite.dataset, history.to_store[date.name]
    values = {metric.key: measured[metric.key] for metric in suite.metrics if metric.key in measured}
    evaluation = Evaluation(
        date,
        values=settling.stamped(date.name, values),
        empty=history.is_empty(date, suite.source),
        snapshots=session.snapshots,
    )
    if dataset.has_commits and (location := suite.source.location):
        key = (suite.source.reader, session.scope(suite.source, date).render(location), suite.source.branch)
        evaluation.snapshot = session.snapshots[key].id if key in session.snapshots else None
    for item, verdict in _itemised(suite.items, verdicts):
        if isinstance(verdict.error, Unavailable):
            evaluation.unavailable = str(verdict.error)
        elif isinstance(verdict.error, TimedOut):
            evaluation.timed_out.update(metric.source for metric in item.metrics)
        if item.analyzer and verdict.status != "error":
            evaluation.metrics |= screened_metrics(to_json(verdict.metrics), item, dataset, history.readings[date])
            continue
        result = screened(result_of(item, verdict), item, dataset, history.readings, date)
        if verdict.failed:
            result = result.model_copy(update=sql_and_sample(session, dataset, date, item, verdict))
            if is_excused := settling.is_open(date) and context.is_shortfall(item, verdict):
                result = settling.excused(result, date)
            elif (holiday := dataset.holiday(date)) and context.is_of_volume(item, verdict):
                softened = {"status": "warn", "message": f"{result.message}; it is {holiday}", "excused": "holiday"}
                result = result.model_copy(update=softened)
            # Late rows are expected on every date, and an empty partition has no segments.
            if explains_all or not (is_excused or evaluation.empty or dataset.explain_by == ()):
                evaluation.failures[len(evaluation.items)] = item, verdict
        evaluation.items.append(result)
    return evaluation
