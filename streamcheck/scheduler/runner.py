"""What commands and the Python API do with the store."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from datetime import timedelta
from typing import Any

from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.evaluation.evaluate import Evaluator
from streamcheck.evaluation.repository import StoreRepository
from streamcheck.events.event import too_far_ahead
from streamcheck.scheduler.acceptances import Accepted, accept
from streamcheck.scheduler.backfills import BackfillOptions, BackfillPlan, Date, begin_backfill, plan_backfill
from streamcheck.scheduler.batches import Clock, RunContext, system_clock
from streamcheck.scheduler.errors import NoVerdict
from streamcheck.scheduler.foreground import ForegroundRunner
from streamcheck.scheduler.history import RunHistory, read_history
from streamcheck.scheduler.leases import LeaseOwner
from streamcheck.scheduler.mutes import Muted, mute
from streamcheck.scheduler.notify.notifier import Notifier
from streamcheck.scheduler.outbox import Publisher
from streamcheck.scheduler.retention import apply_retention
from streamcheck.scheduler.waiting import wait_for_look, wait_for_verdict
from streamcheck.store import partitions
from streamcheck.store.partitions import PartitionState
from streamcheck.store.requests import Request
from streamcheck.store.store import Store
from streamcheck.values.errors import StreamcheckError, UsageError
from streamcheck.values.messages import Run
from streamcheck.values.time_limit import Interrupt

PRUNE_EVERY_RUNS = 100  # there may be no worker to do it

OnRun = Callable[[Run], None]


class Runner:
    """With Kafka in the config and no publisher, messages stay in the outbox for a worker."""

    def __init__(
        self, config: Config, evaluator: Evaluator, publisher: Publisher | None = None, *, clock: Clock = system_clock
    ) -> None:
        self.config, self.clock = config, clock
        self._evaluator, self._publisher = evaluator, publisher
        self._reserved: dict[str, str] = {}
        self.store = Store(config.store)
        self._read_only_store = Store(config.store, create=False, allow_older=True)
        self._notifier = Notifier(self.store, lambda: config, clock)

    def repository(self, dataset: str) -> StoreRepository:
        """The dataset's history. Reading it neither creates nor migrates a store."""
        return StoreRepository(self._read_only_store, dataset)

    def run(
        self,
        dataset: str,
        date: Date,
        *,
        checks_only: bool = False,
        force: bool = False,
        ignore_order: bool = False,
        on_run: OnRun = lambda run: None,
        interrupt: Interrupt | None = None,
    ) -> Run:
        """What a worker does for one landing. Raises NoVerdict if the date has to wait for another."""
        found = self.config.dataset(dataset)
        partition, now = found.calendar.parse(date), self.clock()
        if reason := too_far_ahead(partition, now):
            raise UsageError(reason)
        with self._foreground(found, on_run, interrupt) as foreground:
            slot = foreground.context.lease_owner.id
            options: dict[str, Any] = {"checks_only": checks_only, "force": force, "ignore_order": ignore_order}
            foreground.carry_out([Request(dataset, partition.name, "manual", now, now, slot=slot, **options)])
        if foreground.blocked:
            raise NoVerdict(f"{dataset} {partition} is {foreground.blocked[0].blocker}")
        return foreground.runs[0]

    def backfill(self, dataset: str, start: Date, end: Date, **options: Any) -> list[Run]:
        """`run` over a range, both ends included. The options are those of BackfillOptions."""
        return self.carry_out(self.plan_backfill(dataset, start, end, BackfillOptions(**options)))

    @contextmanager
    def reserving(self, names: Iterable[str]) -> Iterator["Runner"]:
        """For many datasets. What one asks of another waits for that one's turn, or a worker would run it too."""
        owner, runner = LeaseOwner(self.store, is_worker=False), copy(self)
        runner._reserved = dict.fromkeys(names, owner.id)
        owner.start()
        try:
            yield runner
        finally:
            owner.stop()

    def plan_backfill(self, dataset: str, start: Date, end: Date, options: BackfillOptions) -> BackfillPlan:
        return plan_backfill(self.store, self.config.dataset(dataset), start, end, options, self.clock())

    def carry_out(
        self, plan: BackfillPlan, on_run: OnRun = lambda run: None, interrupt: Interrupt | None = None
    ) -> list[Run]:
        """Raises NoVerdict, with the runs so far, if the remaining dates have to wait."""
        if not (plan.dates or plan.resumes):
            return []
        with self._foreground(
            plan.dataset, on_run, interrupt, reverse=plan.options.reverse, parallel=plan.options.parallel
        ) as foreground:
            if own := begin_backfill(self.store, plan, foreground.context.lease_owner.id, self.clock()):
                foreground.carry_out(own)
        left = len(plan.dates) - len(foreground.runs)
        if foreground.blocked:
            first = foreground.blocked[0]
            others = f", and {left - 1} more wait too" if left > 1 else ""
            raise NoVerdict(f"{first.dataset} {first.partition} is {first.blocker}{others}", foreground.runs)
        if foreground.outage and left:
            raise StreamcheckError(
                f"stopped with {left} dates to go; the same backfill resumes it: {foreground.outage}"
            )
        return foreground.runs

    def wait(self, dataset: str, date: Date, timeout: timedelta, *, origin: str | None = None) -> Run:
        """The date's verdict, once nothing newer is on its way. With `origin`, not before that landing's."""
        found = self.config.dataset(dataset)
        return wait_for_verdict(self.store, found, found.calendar.parse(date).name, timeout, origin, self.clock)

    def wait_for_look(self, dataset: str, timeout: timedelta, *, origin: str) -> list[Run]:
        """The verdicts that follow a landing with no date. There are none if nothing had changed."""
        return wait_for_look(self.store, self.config.dataset(dataset), timeout, origin, self.clock)

    def state(self, dataset: str, date: Date) -> PartitionState | None:
        name = self.config.dataset(dataset).calendar.parse(date).name
        with self.store.reading() as connection:
            return partitions.get(connection, dataset, name)

    def accept(self, dataset: str, date: Date, reason: str, *, to: Date | None = None, **options: Any) -> Accepted:
        """Let failed dates stand: their alert clears, and what waits on them goes ahead."""
        self.config.read_all()
        accepted = accept(self.store, self.config, dataset, date, to, reason=reason, now=self.clock(), **options)
        self._notifier.flush()
        return accepted

    def mute(self, dataset: str, **options: Any) -> Muted:
        self.config.read_all()
        muted = mute(self.store, self.config, dataset, now=self.clock(), **options)
        self._notifier.flush()
        return muted

    def history(
        self, dataset: str, *, start: Date | None = None, end: Date | None = None, limit: int = 30
    ) -> RunHistory:
        found = self.config.dataset(dataset)
        first = found.calendar.span(start, self.clock())[0].name if start else None
        last = found.calendar.span(end, self.clock())[1].name if end else None
        if first and last and last < first:
            raise UsageError(f"the range runs backwards: {first} is after {last}")
        return read_history(self.store, dataset, first, last, limit, self.clock())

    def close(self) -> None:
        self._notifier.close()
        self.store.close()
        self._read_only_store.close()
        if self._publisher:
            self._publisher.close()

    @contextmanager
    def _foreground(
        self, dataset: Dataset, on_run: OnRun, interrupt: Interrupt | None, *, reverse: bool = False, parallel: int = 1
    ) -> Iterator[ForegroundRunner]:
        self.config.read_all()  # a verdict reaches other datasets, so their mistakes must show before any write
        lease_owner = LeaseOwner(self.store, is_worker=False)
        context = RunContext(self.config, self._evaluator, self.store, lease_owner, self.clock, self._reserved)
        interrupt = interrupt or Interrupt()

        def note(run: Run) -> None:
            if run.incident:
                self._notifier.nudge()  # a backfill may go on for hours
            on_run(run)

        foreground = ForegroundRunner(context, dataset, self._publisher, note, reverse, parallel, interrupt)
        lease_owner.start()
        try:
            yield foreground
        finally:
            lease_owner.stop()
            self._notifier.flush()
        if any((run.sequence or 0) % PRUNE_EVERY_RUNS == 0 for run in foreground.runs):
            apply_retention(context, lambda name: name == dataset.name)
