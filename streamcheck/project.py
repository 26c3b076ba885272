"""A loaded config, and what can be done with it. The CLI and the Python API both go through here."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from uuid import uuid4

from streamcheck.config.dataset import Dataset
from streamcheck.config.loader import read_config
from streamcheck.config.model import Config
from streamcheck.config.reuse import Known
from streamcheck.config.selection import Range, ranges_for, selected
from streamcheck.evaluation.compile import suite_of
from streamcheck.evaluation.evaluate import Evaluator
from streamcheck.evaluation.failures import ON_REQUEST
from streamcheck.evaluation.history import EmptyRepository, Repository
from streamcheck.scheduler.errors import NotSent, NoVerdict
from streamcheck.scheduler.muting import can_be_muted, muted
from streamcheck.scheduler.side_by_side import Outcome, Work, side_by_side
from streamcheck.values.calendar import Partition
from streamcheck.values.errors import ConfigError, Problem, StreamcheckError
from streamcheck.values.messages import Run, Why, score_of, status_of
from streamcheck.values.time_limit import Interrupt, TimeLimit

if TYPE_CHECKING:
    from streamcheck.recommend.recommender import Recommendation
    from streamcheck.scheduler.acceptances import Accepted
    from streamcheck.scheduler.backfills import BackfillPlan
    from streamcheck.scheduler.backtests import Comparison
    from streamcheck.scheduler.history import OpenIncident
    from streamcheck.scheduler.mutes import Muted
    from streamcheck.scheduler.outbox import Publisher
    from streamcheck.scheduler.runner import Runner
    from streamcheck.store.mutes import Mute
    from streamcheck.store.store import Store

log = logging.getLogger(__name__)

Selectors = str | Sequence[str]
"""Globs of datasets' names, or `owner:NAME`."""
OnRun = Callable[[Run], None]


def load_checked_config(path: str | Path, *, only: str | None = None, known: Known | None = None) -> Config:
    """The config, once its checks have compiled. Raises ConfigError, with every problem. See `read_config`."""
    config, problems = read_config(path, only=only, known=known, compiler=_compile)
    if problems:
        raise ConfigError(sorted(problems, key=lambda problem: (problem.place.file, problem.place.line or 0)))
    return config


def _compile(config: Config, dataset: Dataset) -> Iterator[Problem]:
    try:
        suite_of(config, dataset)
    except ConfigError as error:
        yield from error.problems
    if dataset.has_steps:
        from streamcheck.steps.validation import step_problems

        yield from step_problems(config, dataset)


class Project:
    """Use it as a context manager, or call `close`. Dates are names such as "2026-03-14", or `datetime.date`s."""

    def __init__(self, config: Config, make_publisher: "Callable[[Config], Publisher] | None" = None) -> None:
        self.config = config
        self.evaluator = Evaluator(config)
        self._make_publisher = make_publisher

    @cached_property
    def runner(self) -> "Runner":
        from streamcheck.scheduler.runner import Runner

        publisher = self._make_publisher(self.config) if self._make_publisher and self.config.kafka else None
        return Runner(self.config, self.evaluator, publisher)

    @cached_property
    def _read_only_store(self) -> "Store":
        from streamcheck.store.store import Store

        return Store(self.config.store, create=False, allow_older=True)

    def repository(self, dataset: str) -> Repository:
        """The dataset's history. Reading it neither creates nor migrates a store."""
        from streamcheck.evaluation.repository import StoreRepository

        return StoreRepository(self._read_only_store, dataset)

    def check(self, dataset: str | Dataset, date: str | date, *, past: Repository | None = None) -> Run:
        """Measure and judge one date. Nothing is stored, published or changed, and no step runs."""
        dataset = self._found(dataset)
        [run] = self._check(dataset, [dataset.calendar.parse(date)], TimeLimit(dataset.timeout), past)
        return run

    def _check(
        self,
        dataset: Dataset,
        partitions: Sequence[Partition],
        time_limit: TimeLimit,
        past: Repository | None = None,
        *,
        backfill: bool = False,
    ) -> list[Run]:
        started = datetime.now(UTC)
        if past is None:  # most checks never look back, and need not wait for the store's imports
            past = self.repository(dataset.name) if self.evaluator.suite(dataset).lookbacks else EmptyRepository()
        evaluations = self.evaluator.evaluate(
            dataset, partitions, past, clock=started, time_limit=time_limit, backfill=backfill
        )
        mutes = self._mutes_for(dataset) if any(can_be_muted(each.items) for each in evaluations) else []
        for each in evaluations:
            each.items = muted(dataset, each.items, mutes, in_outage=bool(each.unavailable) or time_limit.met_silence)
        return [
            Run(
                run_id=str(uuid4()),
                dataset=dataset.name,
                partition=evaluation.partition.name,
                status=status_of(evaluation.items),
                owner=dataset.owner,
                runbook=dataset.runbook,
                trigger="check",
                score=score_of(evaluation.items),
                started_at=started,
                finished_at=datetime.now(UTC),
                checks=evaluation.items,
                metrics=evaluation.metrics,
                snapshot=evaluation.snapshot,
            )
            for evaluation in evaluations
        ]

    def _mutes_for(self, dataset: Dataset) -> "list[Mute]":
        """Rules that are only being tried have none. A check needs no store, and without one it hides nothing."""
        if not self.config.files_read or self.config.datasets.get(dataset.name) is not dataset:
            return []
        try:
            return self.mutes(dataset.name)
        except StreamcheckError as error:
            log.warning("%s is judged without its mutes, if it has any: %s", dataset.name, error)
            return []

    def backtest(self, dataset: str | Dataset, start: str | date, end: str | date) -> list[Run]:
        """`check` over a range, both ends included, with the verdicts of a backfill."""
        [outcome] = self.backtest_all(start, end, select=self._found(dataset))
        if outcome.error:
            raise outcome.error
        return outcome.runs

    def backtest_all(self, start: str | date, end: str | date, *, select: Selectors | Dataset = "*") -> list[Outcome]:
        """`backtest` for many datasets side by side."""
        return self._backtest(self._selected(select), start, end)

    def compare(
        self,
        old: str | Path,
        start: str | date | None,
        end: str | date | None = None,
        *,
        select: Selectors | Dataset = "*",
    ) -> "Comparison":
        """A backtest under this config and under the one at `old`, which is given this one's store and connections."""
        from streamcheck.scheduler.backtests import Comparison

        datasets = self._selected(select)
        before = load_checked_config(old, only=select.name if isinstance(select, Dataset) else None)
        names, is_all = {each.name for each in datasets}, select in ("*", ["*"])
        shared = {"store": self.config.store, "connections": {**before.connections, **self.config.connections}}
        new = self._backtest(datasets, start, end)
        with Project(before.model_copy(update=shared)) as other:
            theirs = [before.datasets[name] for name in before.datasets if is_all or name in names]
            return Comparison(other._backtest(theirs, start, end) if theirs else [], new)

    def _backtest(self, datasets: Sequence[Dataset], start: str | date | None, end: str | date | None) -> list[Outcome]:
        from streamcheck.scheduler.backtests import dates_to_judge

        now, by_name = datetime.now(UTC), {each.name: each for each in datasets}
        ranges = ranges_for(datasets, start, end, now)

        def work(configured: Dataset, outcome: Outcome, interrupt: Interrupt) -> None:
            dataset = by_name[configured.name]
            dates = dates_to_judge(dataset, ranges[dataset.name], now)
            outcome.runs = self._check(dataset, dates, _time_for(dataset, dates, interrupt), backfill=len(dates) > 1)

        return self._for_each(datasets, ranges, work, in_order=False)

    def _found(self, dataset: str | Dataset) -> Dataset:
        return self.config.dataset(dataset) if isinstance(dataset, str) else dataset

    def _selected(self, select: Selectors | Dataset) -> list[Dataset]:
        return [select] if isinstance(select, Dataset) else selected(self.config, select)

    def why(self, dataset: str, date: str | date) -> Why:
        """`check`, with the segments and values behind each failure. It searches for longer than a run does."""
        found = self.config.dataset(dataset)
        [evaluation] = self.evaluator.evaluate(
            found,
            [found.calendar.parse(date)],
            self.repository(dataset),
            clock=datetime.now(UTC),
            time_limit=TimeLimit(found.timeout),
            budget=ON_REQUEST,
        )
        errors = [f"{item.name}: {item.message}" for item in evaluation.items if item.status == "error"]
        return Why(
            dataset=found.name,
            partition=evaluation.partition.name,
            status=status_of(evaluation.items),
            failures=evaluation.reasons,
            notes=[*dict.fromkeys(errors), *evaluation.gaps],
        )

    def run(self, dataset: str, date: str | date, **options: Any) -> Run:
        """What the worker does for one landing: steps, checks, the store, and Kafka if it is configured."""
        return self.runner.run(dataset, date, **options)

    def backfill(self, dataset: str, start: str | date, end: str | date, **options: Any) -> list[Run]:
        """`run` from `start` to `end`, both included. It publishes only with `publish=True`."""
        return self.runner.backfill(dataset, start, end, **options)

    def check_all(
        self, date: str | date | None = None, *, select: Selectors = "*", on_run: OnRun = lambda run: None
    ) -> list[Outcome]:
        """`check` for many datasets side by side. `on_run` is called from several threads."""
        datasets = selected(self.config, select)
        models = self.config.manifest.relations if self.config.manifest else {}  # `dbt test` takes no date either
        ranges = ranges_for(datasets, date, None, datetime.now(UTC), dateless=models)

        def work(dataset: Dataset, outcome: Outcome, interrupt: Interrupt) -> None:
            partitions = list(dataset.calendar.between(*ranges[dataset.name]))
            outcome.runs = self._check(dataset, partitions, _time_for(dataset, partitions, interrupt))
            for run in outcome.runs:
                on_run(run)

        return self._for_each(datasets, ranges, work, in_order=False)

    def run_all(
        self,
        date: str | date | None = None,
        *,
        select: Selectors = "*",
        on_run: OnRun = lambda run: None,
        **options: Any,
    ) -> list[Outcome]:
        """`run` for many datasets side by side, each after its `upstream` and `depends_on`."""
        datasets = selected(self.config, select)
        ranges = ranges_for(datasets, date, None, self.runner.clock())

        def work(dataset: Dataset, outcome: Outcome, interrupt: Interrupt) -> None:
            done, first_error = {run.partition for run in outcome.runs}, None
            for partition in dataset.calendar.between(*ranges[dataset.name]):
                interrupt.raise_if_fired()
                try:
                    if partition.name not in done:
                        note = _noting(outcome, on_run)
                        runner.run(dataset.name, partition, on_run=note, interrupt=interrupt, **options)
                except (NoVerdict, NotSent) as error:  # the other hours of a day may well go ahead
                    first_error = first_error or error
            if first_error:
                raise first_error

        with self.runner.reserving(ranges) as runner:
            return self._for_each(datasets, ranges, work, in_order=True)

    def backfill_all(
        self,
        start: str | date,
        end: str | date,
        *,
        select: Selectors = "*",
        on_run: OnRun = lambda run: None,
        on_plan: "Callable[[BackfillPlan], None]" = lambda plan: None,
        dry_run: bool = False,
        **options: Any,
    ) -> list[Outcome]:
        """`backfill` for many datasets side by side, each after its `upstream` and `depends_on`."""
        from streamcheck.scheduler.backfills import BackfillOptions

        datasets, how = selected(self.config, select), BackfillOptions(**options)
        ranges = ranges_for(datasets, start, end, self.runner.clock())

        def work(dataset: Dataset, outcome: Outcome, interrupt: Interrupt) -> None:
            plan = runner.plan_backfill(dataset.name, *ranges[dataset.name], how)
            on_plan(plan)
            if not dry_run:
                runner.carry_out(plan, _noting(outcome, on_run), interrupt)

        with nullcontext(self.runner) if dry_run else self.runner.reserving(ranges) as runner:
            return self._for_each(datasets, ranges, work, in_order=True)

    def _for_each(
        self, datasets: Sequence[Dataset], ranges: dict[str, Range], work: Work, *, in_order: bool
    ) -> list[Outcome]:
        due = [dataset for dataset in datasets if dataset.name in ranges]
        outcomes = {each.dataset: each for each in side_by_side(self.config, due, work, in_order=in_order)}
        return [outcomes.get(dataset.name) or Outcome(dataset.name, left_out=True) for dataset in datasets]

    def accept(
        self,
        dataset: str,
        date: str | date,
        reason: str,
        *,
        to: str | date | None = None,
        by: str | None = None,
        downstream: bool = False,
        new_normal: bool = False,
    ) -> "Accepted":
        """Let a failed date stand, or those from `date` up to `to`.

        With `new_normal`, its level is the one that later dates are held against.
        """
        return self.runner.accept(dataset, date, reason, to=to, by=by, downstream=downstream, new_normal=new_normal)

    def mute(
        self,
        dataset: str,
        *,
        until: str | date | timedelta,
        reason: str,
        check: str | None = None,
        by: str | None = None,
    ) -> "Muted":
        """Have the failures of all checks, or of those that match the glob `check`, only warn for a while."""
        return self.runner.mute(dataset, until=until, reason=reason, check=check, by=by)

    def unmute(self, dataset: str, *, check: str | None = None, by: str | None = None) -> "list[Mute]":
        """End the mute that was made with this `check`, or else all of the dataset's."""
        from streamcheck.scheduler.mutes import unmute

        return unmute(self.runner.store, dataset, check=check, by=by)

    def incidents(self) -> "list[OpenIncident]":
        """Those that are open, the oldest first."""
        from streamcheck.scheduler.history import open_incidents

        return open_incidents(self.runner.store, self.config)

    def mutes(self, dataset: str | None = None) -> "list[Mute]":
        """Those in force, the oldest first."""
        from streamcheck.scheduler.mutes import mutes_in_force

        return mutes_in_force(self._read_only_store, dataset)

    def recommend(self, dataset: str, to: str | date, days: int = 56) -> "Recommendation":
        """Rules from the `days` partitions up to `to`. The store keeps them for 90 days."""
        from streamcheck.recommend.recommender import recommend_and_keep

        return recommend_and_keep(self.evaluator, self.runner.store, self.config.dataset(dataset), to, days)

    def close(self) -> None:
        if "runner" in vars(self):
            self.runner.close()
        if "_read_only_store" in vars(self):
            self._read_only_store.close()
        self.evaluator.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _time_for(dataset: Dataset, dates: Sequence[Partition], interrupt: Interrupt) -> TimeLimit:
    return interrupt.reaching(TimeLimit(dataset.timeout and dataset.timeout * len(dates)))  # it is each date's own


def _noting(outcome: Outcome, on_run: OnRun) -> OnRun:
    """A run that is stored belongs to the outcome, whatever goes wrong after it."""

    def note(run: Run) -> None:
        outcome.runs.append(run)
        on_run(run)

    return note
