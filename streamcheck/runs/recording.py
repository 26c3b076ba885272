"""Storing what turns came to: runs, metrics, messages and new requests, all in one transaction."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection

from streamcheck.runs.changes import Changes
from streamcheck.runs.messages import faults_of, fitted
from streamcheck.runs.setting import Setting
from streamcheck.runs.standing import steps_left, why_failure_stands
from streamcheck.runs.turns import Ending, Outcome, runs_steps
from streamcheck.store import backfills, datasets, metrics, outbox, partitions, requests, runs
from streamcheck.store.datasets import DatasetRow
from streamcheck.store.metrics import Values
from streamcheck.store.partitions import Standing, StepsLeft
from streamcheck.store.runs import StoredRun
from streamcheck.values.outgoing import Outgoing
from streamcheck.values.results import FAILING, PASSING, Run

log = logging.getLogger(__name__)


@dataclass
class Recorded:
    runs: list[Run] = field(default_factory=list)
    messages: list[Outgoing] = field(default_factory=list)
    woken: set[str] = field(default_factory=set)
    """The datasets that may have something to run now."""


def record(setting: Setting, endings: Sequence[Ending]) -> Recorded:
    """Store the endings and give up their leases. One whose lease has passed to someone else is dropped."""
    with setting.store.writing() as connection:
        recorded = _Recording(setting, connection).store(endings)
    for run in recorded.runs:
        where = {"dataset": run.dataset, "partition": run.partition, "run_id": run.run_id}
        log.info("%s %s: %s", run.dataset, run.partition, run.status, extra=where)
    return recorded


class _Recording:
    def __init__(self, setting: Setting, connection: Connection) -> None:
        self._setting, self._connection = setting, connection
        self._now = setting.clock()
        self._recorded = Recorded()
        self._runs: list[StoredRun] = []
        self._standings: list[Standing] = []
        self._values: dict[tuple[str, str], Values] = {}

    def store(self, endings: Sequence[Ending]) -> Recorded:
        connection, order = self._connection, self._setting.order
        waiting = {ending.turn.dataset.name: order.waiting_on(ending.turn.dataset) for ending in endings}
        rows = datasets.lock(connection, set(waiting).union(*waiting.values()))
        endings = [ending for ending in endings if self._has_lease(ending, rows[ending.turn.dataset.name])]
        to_publish = [each.request.run_id for ending in endings for each in ending.outcomes if each.request.publish]
        last_published = partitions.last_published(connection, to_publish)
        for ending in endings:
            row = rows[ending.turn.dataset.name]
            self._add_runs(ending, row, last_published)
            self._add_values(ending)
            row.holder = None
        if self._runs:
            runs.add(connection, self._runs)
            partitions.record(connection, self._standings)
            metrics.put(connection, self._values, self._now)
            outbox.add(connection, self._recorded.messages, self._setting.holder.id, self._now)
        datasets.save(connection, [rows[ending.turn.dataset.name] for ending in endings])
        self._replace_requests(endings)
        for ending in endings:
            self._wake(ending, waiting[ending.turn.dataset.name])
        return self._recorded

    def _has_lease(self, ending: Ending, row: DatasetRow) -> bool:
        kept = (row.holder, row.token) == (self._setting.holder.id, ending.turn.token)
        if not kept:
            log.warning("a run was dropped: its lease is no longer ours", extra={"dataset": row.name})
        return kept

    def _add_runs(self, ending: Ending, row: DatasetRow, last_published: dict[str, tuple[str, str]]) -> None:
        changes = Changes(self._connection, ending, last_published)
        dataset, standings = ending.turn.dataset, self._standings_before(ending)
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

    def _standings_before(self, ending: Ending) -> dict[str, Standing]:
        """A published run with all its steps replaces whatever stood, so the usual run reads nothing."""
        dates = [each.run.partition for each in ending.outcomes if each.request.checks_only or not each.request.publish]
        return partitions.between(self._connection, ending.turn.dataset.name, min(dates), max(dates)) if dates else {}

    def _add_run(self, outcome: Outcome, run: Run, row: DatasetRow) -> None:
        body, kafka = run.model_dump_json(), self._setting.config.kafka
        self._recorded.runs.append(run)
        self._runs.append(StoredRun(run, body, outcome.request.publish))
        if outcome.request.publish and kafka:
            message = fitted(run, body, kafka.max_message_bytes)
            self._recorded.messages.append(Outgoing(run.dataset, row.sequence, message, run.status in FAILING))

    def _add_standing(
        self, outcome: Outcome, row: DatasetRow, published_faults: str | None, left: StepsLeft | None
    ) -> None:
        run = outcome.run
        self._standings.append(
            Standing(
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

    def _add_values(self, ending: Ending) -> None:
        """A run replaces its date's values. A backfill only adds to them: it cannot measure a whole table's past."""
        name = ending.turn.dataset.name
        measured = {each.run.partition: each.values for each in ending.outcomes if each.values}
        added = dict(ending.past_values)
        if ending.turn.requests[0].backfill:
            added |= {date: {**added.get(date, {}), **values} for date, values in measured.items()}
            measured = {}
        current = metrics.between(self._connection, name, min(added), max(added)) if added else {}
        current |= measured
        for date in added.keys() | measured.keys():
            self._values[name, date] = {**current.get(date, {}), **added.get(date, {})}

    def _replace_requests(self, endings: Sequence[Ending]) -> None:
        old, done = [], []
        for ending in endings:
            turn, dates = ending.turn, {outcome.run.partition for outcome in ending.outcomes}
            answered = [request for request in turn.requests + turn.covered if request.partition in dates]
            old += turn.requests + [request for request in turn.covered if request.partition in dates]
            done += [] if ending.outage else answered
        requests.remove(self._connection, old)
        requests.add(self._connection, [request for ending in endings for request in ending.follow_ups])
        backfills.advance(self._connection, done, self._now)

    def _wake(self, ending: Ending, waiting: set[str]) -> None:
        connection, dataset = self._connection, ending.turn.dataset
        if ending.turn.more:
            self._recorded.woken.add(dataset.name)
        if not (waiting and ending.outcomes):
            return
        downstream = [
            request
            for each in ending.outcomes
            # Without its steps, a run has published nothing new for others to read.
            if each.run.status in PASSING and runs_steps(dataset, each.request) == dataset.has_steps
            for request in self._setting.order.downstream_requests(
                connection, dataset.name, each.run.partition, self._now, publish=each.request.publish
            )
        ]
        requests.add(connection, downstream)
        requests.wake(connection, waiting, [each.run.partition for each in ending.outcomes], self._now)
        self._recorded.woken |= waiting
