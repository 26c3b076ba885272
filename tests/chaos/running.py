"""One fault run, from starting the servers to gathering the evidence."""

import re
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import psycopg

from tests.chaos import warehouse
from tests.chaos.evidence import Answer, Evidence, Incident, RollCall
from tests.chaos.fleet import WORKERS, Fleet, Worker
from tests.chaos.plan import (
    LOOKED_AT,
    PLAIN,
    SESSION_SECONDS,
    TIMEOUT_SECONDS,
    UNDATED,
    WATCHED,
    WEEK_BEFORE,
    Fault,
    Load,
    Round,
)
from tests.chaos.servers import Servers, side_by_side
from tests.chaos.topics import PREFIX, Feeder, Reader
from tests.worker.workers import until

ROLL_CALL_SECONDS = 150

# A date of each plain dataset that the plan leaves alone. Whoever owns any work partition owns some of them.
_PROBES = [Load(1, name, "2019-01-01", good=True) for name in PLAIN]
_FIRST_LOOK = Load(1, UNDATED, WEEK_BEFORE, good=True)
# What is meant to wait: learnt deadlines, incidents' reviews, a date that lacks a part, and the watch's next look.
_BACKLOG = f"""
    SELECT (SELECT COUNT(*) FROM streamcheck_outbox)
        + (SELECT COUNT(*) FROM streamcheck_notifications WHERE sent_at IS NULL) + COUNT(*)
    FROM streamcheck_requests
    WHERE trigger NOT IN ('silence', 'review')
        AND NOT (starts_with(COALESCE(blocker, ''), 'waiting for region') AND not_before > %(now)s)
        AND NOT (dataset = '{WATCHED}' AND slot = 'look' AND not_before > created_at AND created_at > %(commit)s)
"""


def run(rounds: Sequence[Round], seed: int, *, prelude: str = "", logs: Path | None = None) -> Evidence:
    """`prelude` is Python that each worker runs first. Every log is copied to `logs`."""
    with ExitStack() as stack:
        return _Run(stack, seed, prelude, logs).play(rounds)


class _Run:
    def __init__(self, stack: ExitStack, seed: int, prelude: str, logs: Path | None) -> None:
        self._servers = servers = stack.enter_context(Servers())
        folder = servers.warehouse.folder
        self._warehouse = stack.enter_context(closing(warehouse.Warehouse(servers.warehouse.direct_url, folder)))
        self._feeder, self._reader = Feeder(servers.kafka.brokers, self._warehouse), Reader(servers.kafka.brokers)
        config = {
            "kafka": {
                "brokers": servers.kafka.proxied_brokers,
                "prefix": PREFIX,
                "partitions": 6,
                "session_timeout": f"{SESSION_SECONDS}s",
            },
            "store": servers.store.proxied_url,
            "connections": {"warehouse": {"url": servers.warehouse.proxied_url, "timeout": f"{TIMEOUT_SECONDS}s"}},
            "notify": [{"url": servers.webhook.hook}],
            "datasets": warehouse.datasets(folder),
        }
        self._fleet = stack.enter_context(Fleet(config, prelude, seed))
        if logs:
            stack.callback(self._keep_logs, logs)

    def play(self, rounds: Sequence[Round]) -> Evidence:
        loads = [event for each in rounds for event in each.events if isinstance(event, Load)]
        self._warehouse.create(loads + _PROBES)
        side_by_side(*[self._fleet.hire] * WORKERS)
        until(lambda: all(worker.get("/readyz")[0] == 200 for worker in self._fleet.running))
        # A table's first look leaves its past alone, so the loads must come after that.
        self._feeder.feed([_FIRST_LOOK])
        until(lambda: len(self._from_store("SELECT dataset FROM streamcheck_looks")) == len(LOOKED_AT))
        roll_calls = []
        for number, each in enumerate(rounds, start=1):
            print(f"round {number}: {', '.join(map(_describe, each.faults))}")
            faults = [lambda fault=fault: self._inflict(fault) for fault in each.faults]
            side_by_side(lambda each=each: self._feeder.feed(each.events, each.seconds), *faults)
            roll_calls.append(call := self._roll_call())
            print(f"  {call.backlog} items waiting after {call.seconds:.0f} s", flush=True)
            self._servers.close_connections()
        return self._gather(roll_calls)

    def _inflict(self, fault: Fault) -> None:
        time.sleep(fault.at)
        if fault.target == "worker":
            getattr(self._fleet, fault.kind)(fault.seconds)
        else:
            with self._servers.suffering(fault, self._reader.leader):
                time.sleep(fault.seconds)

    def _roll_call(self) -> RollCall:
        """With the faults over, every worker has to run something, and then nothing may be left waiting."""
        began, workers = time.monotonic(), self._fleet.running
        counts: dict[Worker, float] = {}
        worked: set[Worker] = set()
        while True:
            for worker in workers:
                self._fleet.revive(worker)
                with suppress(OSError):  # it has just ended, or does not answer
                    count = worker.runs_finished()
                    if count > counts.get(worker, count):
                        worked.add(worker)
                    counts[worker] = count
            backlog = self._backlog()
            seconds = time.monotonic() - began
            if (len(worked) == len(workers) and not backlog) or seconds > ROLL_CALL_SECONDS:
                answers = [Answer(worker.name, _is_healthy(worker), worker in worked) for worker in workers]
                return RollCall(answers, backlog, seconds)
            if len(worked) < len(workers):
                self._feeder.feed(_PROBES)
            time.sleep(1)

    def _backlog(self) -> int:
        # In the order that work flows, so that nothing slips from a place not yet counted to one that was.
        uncommitted = self._reader.uncommitted()
        times = {"now": datetime.now(UTC), "commit": self._warehouse.committed_at}
        return uncommitted + self._from_store(_BACKLOG, times)[0][0]

    def _from_store(self, sql: str, parameters: dict | None = None) -> list[tuple]:
        with psycopg.connect(self._servers.store.direct_url) as connection:
            return connection.execute(sql, parameters).fetchall()

    def _gather(self, roll_calls: list[RollCall]) -> Evidence:
        landings = self._from_store("SELECT dataset, partition, origin FROM streamcheck_landings")
        standings = self._from_store(
            "SELECT dataset, partition, run_id, status, unresolved FROM streamcheck_partitions"
        )
        rows = self._from_store("SELECT id, dataset, closed_at IS NOT NULL FROM streamcheck_incidents")
        incidents = {id: Incident(root, is_closed, set()) for id, root, is_closed in rows}
        bad = "SELECT incident, dataset, partition FROM streamcheck_incident_dates WHERE outcome IS NULL"
        for id, *date in self._from_store(bad):
            incidents[id].bad_dates.add(tuple(date))
        return Evidence(
            sent=self._feeder.sent(self._reader.records("landed")),
            results=self._reader.values("results"),
            failures=self._reader.values("failures"),
            dead_letters=self._reader.values("dead-letters"),
            stored_runs=[body for (body,) in self._from_store("SELECT body FROM streamcheck_runs")],
            stored_landings={(name, date, *map(int, re.split("[/@]", origin)[1:3])) for name, date, origin in landings},
            standings={row[:2]: row[2:] for row in standings},
            published=self._warehouse.published(),
            roll_calls=roll_calls,
            incidents=incidents,
            notifications=self._servers.webhook.posts,
            unanswered=self._servers.unanswered,
            exits=self._fleet.exits,
        )

    def _keep_logs(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, servers in (self._servers.by_name | {"worker": self._fleet.everyone}).items():
            for number, server in enumerate(servers, start=1):
                shutil.copy(server.log, folder / f"{name}{number}.log")


def _is_healthy(worker: Worker) -> bool:
    with suppress(OSError):
        return worker.get("/healthz")[0] == 200
    return False


def _describe(fault: Fault) -> str:
    return f"{fault.name}{' (hard)' * fault.hard} at {fault.at:.0f} s for {fault.seconds:.0f} s"
