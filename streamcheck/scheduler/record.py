"""Storing a batch's results: runs, metrics, messages and new requests, all in one transaction."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection

from streamcheck.config.dataset import Dataset
from streamcheck.scheduler.batches import BatchResult, FinishedRun, RunContext, runs_steps
from streamcheck.scheduler.changes import Changes
from streamcheck.scheduler.faults import faults_of
from streamcheck.scheduler.incidents import IncidentTracker
from streamcheck.scheduler.landings import note_arrivals
from streamcheck.scheduler.outbox import fitted
from streamcheck.scheduler.reruns import is_inconclusive, outliving
from streamcheck.store import backfills, datasets, looks, metrics, outbox, partitions, requests, runs
from streamcheck.store.datasets import DatasetRow
from streamcheck.store.metrics import Values
from streamcheck.store.partitions import PartitionState, StepsLeft
from streamcheck.store.runs import StoredRun
from streamcheck.values.messages import FAILING, NO_DATE, PASSING, Outgoing, Run

log = logging.getLogger(__name__)


@dataclass
class Recorded:
    runs: list[Run] = field(default_factory=list)
    messages: list[Outgoing] = field(default_factory=list)
    woken: set[str] = field(default_factory=set)
    """The datasets that may have something to run now."""


def record(context: RunContext, results: Sequence[BatchResult]) -> Recorded:
    """Store the results and give up their leases. One whose lease has passed to someone else is dropped."""
    with context.store.writing() as connection:
        recorded = _Recording(context, connection).store(results)
    for run in recorded.runs:
        where = {"dataset": run.dataset, "partition": run.partition, "run_id": run.run_id}
        log.info("%s %s: %s", run.dataset, run.partition, run.status, extra=where)
    return recorded


@dataclass
class _Entry:
    finished: FinishedRun
    run: Run
    faults: str | None
    """None if it does not change what people have been told about its date."""
    follows_fault: bool


class _Recording:
    def __init__(self, context: RunContext, connection: Connection) -> None:
        self._context, self._connection = context, connection
        self._now = context.clock()
        self._recorded = Recorded()
        self._entries: list[_Entry] = []
        self._states: list[PartitionState] = []
        self._values: dict[tuple[str, str], Values] = {}

    def store(self, results: Sequence[BatchResult]) -> Recorded:
        connection, dependencies = self._connection, self._context.dependencies
        waiting = {result.batch.dataset.name: dependencies.waiting_on(result.batch.dataset) for result in results}
        rows = datasets.lock(connection, set(waiting).union(*waiting.values()))
        results = [result for result in results if self._has_lease(result, rows[result.batch.dataset.name])]
        to_publish = [each.request.run_id for result in results for each in result.finished if each.request.publish]
        last_published = partitions.last_published(connection, to_publish)
        for result in results:
            row = rows[result.batch.dataset.name]
            self._add_runs(result, row, last_published)
            self._add_values(result)
            row.holder = None
        partitions.record(connection, self._states)
        datasets.save(connection, [rows[result.batch.dataset.name] for result in results])
        self._replace_requests(results)
        tracker = self._track_incidents(results)
        if self._entries:
            runs.add(connection, [self._stored(entry) for entry in self._entries])
            metrics.put(connection, self._values, self._now)
            outbox.add(connection, self._recorded.messages, self._context.lease_owner.id, self._now)
        if tracker:
            tracker.finish()  # its messages are made of the stored runs
        for result in results:
            self._wake(result, waiting[result.batch.dataset.name])
        return self._recorded

    def _has_lease(self, result: BatchResult, row: DatasetRow) -> bool:
        kept = (row.holder, row.token) == (self._context.lease_owner.id, result.batch.token)
        if not kept:
            log.warning("a run was dropped: its lease is no longer ours", extra={"dataset": row.name})
        return kept

    def _add_runs(self, result: BatchResult, row: DatasetRow, last_published: dict[str, tuple[str, str]]) -> None:
        changes = Changes(self._connection, result, last_published)
        dataset, states = result.batch.dataset, self._states_before(result)
        for finished in result.finished:
            run, faults, change = finished.run, None, None
            before = states.get(run.partition)
            left = steps_left(dataset, finished, before)
            stands = why_failure_stands(finished, before, left)
            accepted = None if stands or result.outage or finished.outage else outliving(self._connection, run, before)
            if finished.request.publish and not stands:
                faults = faults_of(run)
                change = changes.publish(run, faults)
                if accepted or (faults and before and before.accepted_at):
                    change = "ongoing" if accepted else "new"
            row.count(run)
            added = {
                "sequence": row.sequence,
                "change": change,
                "accepted": accepted,
                "message": "; ".join(filter(None, [run.message, stands])),
                "checks_only": (finished.request.checks_only and dataset.has_steps) or None,
            }
            follows_fault = bool(last_published.get(run.run_id, ("", ""))[1])
            self._entries.append(_Entry(finished, run.model_copy(update=added), faults, follows_fault))
            if not stands:
                self._add_state(self._entries[-1], row, left, before)
            elif not finished.request.checks_only:
                self._states.append(replace(states[run.partition], steps_left=None))
            # A mistyped year must not become the newest date, which gauges follow and older dates may not overwrite.
            if finished.partition.start <= self._now + dataset.calendar.step:
                row.newest_partition = max(row.newest_partition or "", run.partition)
                if finished.wrote:
                    row.newest_written = max(row.newest_written or "", run.partition)

    def _states_before(self, result: BatchResult) -> dict[str, PartitionState]:
        """A published pass with all its steps replaces whatever stood, so the usual run reads nothing."""
        dates = [
            each.run.partition
            for each in result.finished
            if each.request.checks_only or not each.request.publish or each.run.status != "pass"
        ]
        return partitions.between(self._connection, result.batch.dataset.name, min(dates), max(dates)) if dates else {}

    def _track_incidents(self, results: Sequence[BatchResult]) -> IncidentTracker | None:
        """The usual run, a pass after a pass, has nothing to do here."""
        entries = [each for each in self._entries if each.faults or (each.faults == "" and each.follows_fault)]
        reviews = [request for result in results for request in result.batch.requests if request.trigger == "review"]
        if not (entries or reviews):
            return None
        config, lineage = self._context.config, self._context.dependencies.lineage
        names = {each.run.dataset for each in entries} | {request.dataset for request in reviews}
        outages = {each.finished.outage for each in entries if each.finished.outage}
        tracker = IncidentTracker(self._connection, config, lineage, names, self._now, outages)
        for request in reviews:
            tracker.review(request.slot.partition(":")[2])
        for entry in sorted(entries, key=lambda entry: len(lineage.ancestors(entry.run.dataset))):
            run, outage = entry.run, entry.finished.outage
            if run.accepted:
                tracker.resolved(run.dataset, run.partition, "accepted")
            elif incident := tracker.failed(run, entry.faults, outage) if entry.faults else tracker.passed(run):
                caused_by = tracker.caused_by(incident, run) if entry.faults and not outage else None
                entry.run = run.model_copy(update={"incident": incident.id, "caused_by": caused_by})
        return tracker

    def _stored(self, entry: _Entry) -> StoredRun:
        run, publish = entry.run, entry.finished.request.publish
        body, kafka = run.model_dump_json(), self._context.config.kafka
        self._recorded.runs.append(run)
        if publish and kafka:
            message = fitted(run, body, kafka.max_message_bytes)
            is_failure = run.status in FAILING and not run.accepted
            self._recorded.messages.append(Outgoing(run.dataset, run.sequence or 0, message, is_failure))
        return StoredRun(run, body, publish)

    def _add_state(self, entry: _Entry, row: DatasetRow, left: StepsLeft | None, before: PartitionState | None) -> None:
        finished, run, accepted = entry.finished, entry.run, entry.run.accepted
        is_unresolved = entry.faults and not accepted
        self._states.append(
            PartitionState(
                run.dataset,
                run.partition,
                finished.partition.start,
                run.status,
                row.sequence,
                run.run_id,
                run.finished_at,
                entry.faults,
                unresolved=run.status if is_unresolved else None,
                unresolved_at=run.finished_at if is_unresolved else None,
                accepted_at=accepted.at if accepted else None,
                accepted_reason=accepted.reason if accepted else None,
                accepted_run=before.accepted_run if before and (accepted or is_inconclusive(run)) else None,
                steps_left=left,
                by_learnt_deadline=finished.request.trigger == "silence" or None,
            )
        )

    def _add_values(self, result: BatchResult) -> None:
        """A run replaces its date's values. A backfill only adds to them: it cannot measure a whole table's past."""
        name = result.batch.dataset.name
        measured = {each.run.partition: each.values for each in result.finished if each.values}
        added = dict(result.past_values)
        if result.batch.requests[0].backfill:
            added |= {date: {**added.get(date, {}), **values} for date, values in measured.items()}
            measured = {}
        current = metrics.between(self._connection, name, min(added), max(added)) if added else {}
        current |= measured
        for date in added.keys() | measured.keys():
            self._values[name, date] = {**current.get(date, {}), **added.get(date, {})}

    def _replace_requests(self, results: Sequence[BatchResult]) -> None:
        old, done = [], []
        for result in results:
            batch, dates = result.batch, {each.run.partition for each in result.finished}
            answered = [request for request in batch.requests + batch.covered if request.partition in dates]
            old += batch.requests + [request for request in batch.covered if request.partition in dates]
            done += [] if result.outage else answered
        requests.remove(self._connection, old)
        requests.add(self._connection, [request for result in results for request in result.follow_ups])
        requests.put(self._connection, [request for result in results for request in result.landings])
        arrived = [(result.batch.dataset.name, date) for result in results for date in result.arrived]
        note_arrivals(self._connection, self._context.config, arrived, self._now)
        for result in results:
            if result.seen:
                looks.put(self._connection, result.batch.dataset.name, result.seen)
        backfills.advance(self._connection, done, self._now)

    def _wake(self, result: BatchResult, waiting: set[str]) -> None:
        connection, dataset = self._connection, result.batch.dataset
        if result.batch.more or result.landings:
            self._recorded.woken.add(dataset.name)
        found_nothing = result.batch.requests[0].trigger == "look" and not result.landings
        if not (waiting and (result.finished or found_nothing)):
            return
        accepted = {each.run.run_id for each in self._entries if each.run.accepted and not dataset.has_steps}
        downstream = [
            replace(request, slot=self._context.reserved.get(request.dataset, request.slot))
            for each in result.finished
            # Without its steps, a run has published nothing new for others to read.
            if (each.run.status in PASSING and runs_steps(dataset, each.request) == dataset.has_steps)
            or each.run.run_id in accepted
            for request in self._context.dependencies.downstream_requests(
                connection, dataset, each.run.partition, self._now, publish=each.request.publish
            )
        ]
        requests.add(connection, downstream)
        requests.wake(connection, waiting, [each.run.partition for each in result.finished] or [NO_DATE], self._now)
        self._recorded.woken |= waiting


def steps_left(dataset: Dataset, finished: FinishedRun, before: PartitionState | None) -> StepsLeft | None:
    """Which of the date's steps have still to run, after this run."""
    if not (finished.request.checks_only and dataset.has_steps):
        return None
    passed = finished.run.status in PASSING
    if passed and not (dataset.before or dataset.on_pass):
        return None
    if before is None or (before.status == "missing" and not before.passed):
        return "all"
    if before.steps_left or before.passed:
        return before.steps_left
    return "some" if before.status == "error" or (passed and dataset.on_pass) else None


def why_failure_stands(finished: FinishedRun, before: PartitionState | None, left: StepsLeft | None) -> str | None:
    """For a run that cannot take the place of the date's published failure."""
    if before is None or before.unresolved is None:
        return None
    if not finished.request.publish:
        return f"the date's published `{before.unresolved}` stands, as this run was not published"
    if left and finished.run.status in PASSING:
        return f"the date's published `{before.unresolved}` stands until its steps have run"
    return None
