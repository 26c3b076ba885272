"""Storing a batch's results: runs, metrics, messages and new requests, all in one transaction."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection

from streamcheck.config.dataset import Dataset
from streamcheck.scheduler.batches import BatchResult, FinishedRun, runs_steps
from streamcheck.scheduler.context import RunContext
from streamcheck.scheduler.messages import Changes, faults_of, fitted
from streamcheck.store import backfills, datasets, metrics, outbox, partitions, requests, runs
from streamcheck.store.datasets import DatasetRow
from streamcheck.store.metrics import Values
from streamcheck.store.partitions import PartitionState, StepsLeft
from streamcheck.store.runs import StoredRun
from streamcheck.values.messages import FAILING, PASSING, Outgoing, Run


def steps_left(dataset: Dataset, outcome: FinishedRun, before: PartitionState | None) -> StepsLeft | None:
    """Which of the date's steps have still to run, after this run."""
    if not (outcome.request.checks_only and dataset.has_steps):
        return None
    passed = outcome.run.status in PASSING
    if passed and not (dataset.before or dataset.on_pass):
        return None
    if before is None or (before.status == "missing" and not before.passed):
        return "all"
    if before.steps_left or before.passed:
        return before.steps_left
    return "some" if before.status == "error" or (passed and dataset.on_pass) else None


def why_failure_stands(outcome: FinishedRun, before: PartitionState | None, left: StepsLeft | None) -> str | None:
    """For a run that cannot take the place of the date's published failure."""
    if before is None or before.unresolved is None:
        return None
    if not outcome.request.publish:
        return f"the date's published `{before.unresolved}` stands, as this run was not published"
    if left and outcome.run.status in PASSING:
        return f"the date's published `{before.unresolved}` stands until its steps have run"
    return None


log = logging.getLogger(__name__)


@dataclass
class Recorded:
    runs: list[Run] = field(default_factory=list)
    messages: list[Outgoing] = field(default_factory=list)
    woken: set[str] = field(default_factory=set)
    """The datasets that may have something to run now."""


def record(context: RunContext, endings: Sequence[BatchResult]) -> Recorded:
    """Store the endings and give up their leases. One whose lease has passed to someone else is dropped."""
    with context.store.writing() as connection:
        recorded = _Recording(context, connection).store(endings)
    for run in recorded.runs:
        where = {"dataset": run.dataset, "partition": run.partition, "run_id": run.run_id}
        log.info("%s %s: %s", run.dataset, run.partition, run.status, extra=where)
    return recorded


class _Recording:
    def __init__(self, context: RunContext, connection: Connection) -> None:
        self._context, self._connection = context, connection
        self._now = context.clock()
        self._recorded = Recorded()
        self._runs: list[StoredRun] = []
        self._standings: list[PartitionState] = []
        self._values: dict[tuple[str, str], Values] = {}

    def store(self, endings: Sequence[BatchResult]) -> Recorded:
        connection, order = self._connection, self._context.order
        waiting = {ending.batch.dataset.name: order.waiting_on(ending.batch.dataset) for ending in endings}
        rows = datasets.lock(connection, set(waiting).union(*waiting.values()))
        endings = [ending for ending in endings if self._has_lease(ending, rows[ending.batch.dataset.name])]
        to_publish = [each.request.run_id for ending in endings for each in ending.outcomes if each.request.publish]
        last_published = partitions.last_published(connection, to_publish)
        for ending in endings:
            row = rows[ending.batch.dataset.name]
            self._add_runs(ending, row, last_published)
            self._add_values(ending)
            row.holder = None
        if self._runs:
            runs.add(connection, self._runs)
            partitions.record(connection, self._standings)
            metrics.put(connection, self._values, self._now)
            outbox.add(connection, self._recorded.messages, self._context.holder.id, self._now)
        datasets.save(connection, [rows[ending.batch.dataset.name] for ending in endings])
        self._replace_requests(endings)
        for ending in endings:
            self._wake(ending, waiting[ending.batch.dataset.name])
        return self._recorded

    def _has_lease(self, ending: BatchResult, row: DatasetRow) -> bool:
        kept = (row.holder, row.token) == (self._context.holder.id, ending.batch.token)
        if not kept:
            log.warning("a run was dropped: its lease is no longer ours", extra={"dataset": row.name})
        return kept

    def _add_runs(self, ending: BatchResult, row: DatasetRow, last_published: dict[str, tuple[str, str]]) -> None:
        changes = Changes(self._connection, ending, last_published)
        dataset, standings = ending.batch.dataset, self._standings_before(ending)
        for outcome in ending.outcomes:
            run, faults, change = outcome.run, None, None
            left = steps_left(dataset, outcome, standings.get(run.partition))
            stands = why_failure_stands(outcome, standings.get(run.partition), left)
            if outcome.request.publish and not stands:
                faults = faults_of(run)
                change = changes.publish(run, faults)
            row.count(run)
            added = {
                "sequence": row.sequence,
                "change": change,
                "message": "; ".join(filter(None, [run.message, stands])),
                "checks_only": (outcome.request.checks_only and dataset.has_steps) or None,
            }
            self._add_run(outcome, run.model_copy(update=added), row)
            if not stands:
                self._add_standing(outcome, row, faults, left)
            elif not outcome.request.checks_only:
                self._standings.append(replace(standings[run.partition], steps_left=None))
            # A mistyped year must capture neither the gauges nor the right to overwrite.
            if outcome.partition.start <= self._now + dataset.calendar.step:
                row.newest_partition = max(row.newest_partition or "", run.partition)
                if outcome.wrote:
                    row.newest_written = max(row.newest_written or "", run.partition)

    def _standings_before(self, ending: BatchResult) -> dict[str, PartitionState]:
        """A published run with all its steps replaces whatever stood, so the usual run reads nothing."""
        dates = [each.run.partition for each in ending.outcomes if each.request.checks_only or not each.request.publish]
        return partitions.between(self._connection, ending.batch.dataset.name, min(dates), max(dates)) if dates else {}

    def _add_run(self, outcome: FinishedRun, run: Run, row: DatasetRow) -> None:
        body, kafka = run.model_dump_json(), self._context.config.kafka
        self._recorded.runs.append(run)
        self._runs.append(StoredRun(run, body, outcome.request.publish))
        if outcome.request.publish and kafka:
            message = fitted(run, body, kafka.max_message_bytes)
            self._recorded.messages.append(Outgoing(run.dataset, row.sequence, message, run.status in FAILING))

    def _add_standing(
        self, outcome: FinishedRun, row: DatasetRow, published_faults: str | None, left: StepsLeft | None
    ) -> None:
        run = outcome.run
        self._standings.append(
            PartitionState(
                run.dataset,
                run.partition,
                outcome.partition.start,
                run.status,
                row.sequence,
                run.run_id,
                run.finished_at,
                published_faults,
                unresolved=run.status if published_faults else None,
                unresolved_at=run.finished_at if published_faults else None,
                steps_left=left,
            )
        )

    def _add_values(self, ending: BatchResult) -> None:
        """A run replaces its date's values. A backfill only adds to them: it cannot measure a whole table's past."""
        name = ending.batch.dataset.name
        measured = {each.run.partition: each.values for each in ending.outcomes if each.values}
        added = dict(ending.past_values)
        if ending.batch.requests[0].backfill:
            added |= {date: {**added.get(date, {}), **values} for date, values in measured.items()}
            measured = {}
        current = metrics.between(self._connection, name, min(added), max(added)) if added else {}
        current |= measured
        for date in added.keys() | measured.keys():
            self._values[name, date] = {**current.get(date, {}), **added.get(date, {})}

    def _replace_requests(self, endings: Sequence[BatchResult]) -> None:
        old, done = [], []
        for ending in endings:
            batch, dates = ending.batch, {outcome.run.partition for outcome in ending.outcomes}
            answered = [request for request in batch.requests + batch.covered if request.partition in dates]
            old += batch.requests + [request for request in batch.covered if request.partition in dates]
            done += [] if ending.outage else answered
        requests.remove(self._connection, old)
        requests.add(self._connection, [request for ending in endings for request in ending.follow_ups])
        backfills.advance(self._connection, done, self._now)

    def _wake(self, ending: BatchResult, waiting: set[str]) -> None:
        connection, dataset = self._connection, ending.batch.dataset
        if ending.batch.more:
            self._recorded.woken.add(dataset.name)
        if not (waiting and ending.outcomes):
            return
        downstream = [
            request
            for each in ending.outcomes
            # Without its steps, a run has published nothing new for others to read.
            if each.run.status in PASSING and runs_steps(dataset, each.request) == dataset.has_steps
            for request in self._context.order.downstream_requests(
                connection, dataset.name, each.run.partition, self._now, publish=each.request.publish
            )
        ]
        requests.add(connection, downstream)
        requests.wake(connection, waiting, [each.run.partition for each in ending.outcomes], self._now)
        self._recorded.woken |= waiting
