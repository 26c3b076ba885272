"""Taking datasets' leases, and choosing the requests to run under each."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from sqlalchemy import Connection

from streamcheck.config.dataset import Dataset
from streamcheck.scheduler import deadlines
from streamcheck.scheduler.batches import SUSPECT_AFTER_CRASHES, Batch, RunContext, runs_steps
from streamcheck.scheduler.dependencies import Blocker, follows_its_past
from streamcheck.store import datasets, owners, partitions, requests
from streamcheck.store.datasets import DatasetRow
from streamcheck.store.requests import DEADLINE, MOST_AT_ONCE, Request
from streamcheck.values.messages import NO_DATE
from streamcheck.values.time_limit import TimeLimit


@dataclass(frozen=True)
class ClaimLimits:
    """What the claimant is ready to take on."""

    dates: int = 100
    newest_first: bool = False
    deadlines: bool = False
    slot: str | None = None
    """For one that is no worker, the slot that it serves in place of its own."""
    suspect: bool = True
    """Whether to take one request that was running in several crashes."""


def claim(context: RunContext, names: Collection[str], limits: ClaimLimits) -> list[Batch]:
    """One transaction gives a batch for each of these datasets that is free and has something to run."""
    with context.store.writing() as connection:
        return _Claim(context, connection, limits).batches(names)


class _Claim:
    def __init__(self, context: RunContext, connection: Connection, limits: ClaimLimits) -> None:
        self._context, self._connection, self._limits = context, connection, limits
        self._me = context.lease_owner.id
        self._now: datetime = context.clock()
        self._blocked: list[Request] = []

    def batches(self, names: Collection[str]) -> list[Batch]:
        rows = datasets.lock(self._connection, names)
        free = [name for name, row in rows.items() if not self._is_someone_else(row.holder)]
        batches = []
        for name, queue in self._queues(free).items():
            batch = self._batch(self._context.config.datasets[name], rows[name], queue)
            if batch and (self._limits.suspect or not batch.is_suspect):
                rows[name].holder, rows[name].token = self._me, batch.token
                batches.append(batch)
                if batch.is_suspect:
                    self._limits = replace(self._limits, suspect=False)
        requests.block(self._connection, self._blocked)
        requests.start(self._connection, [request for batch in batches for request in batch.requests])
        datasets.save(self._connection, [rows[batch.dataset.name] for batch in batches])
        return batches

    @cached_property
    def _alive(self) -> set[str]:
        return owners.alive(self._connection)

    def _is_someone_else(self, holder: str | None) -> bool:
        return holder not in (None, self._me, requests.LIVE, DEADLINE) and holder in self._alive

    def _queues(self, names: Sequence[str]) -> dict[str, list[Request]]:
        connection, now, limits = self._connection, self._now, self._limits
        if not self._context.lease_owner.is_worker:
            return {
                name: requests.command_queue(
                    connection, name, now, limits.slot or self._me, reverse=limits.newest_first
                )
                for name in names
            }
        queues = defaultdict(list)
        for request in requests.worker_queue(connection, names, now, deadlines=limits.deadlines):
            queues[request.dataset].append(request)
        return queues

    def _batch(self, dataset: Dataset, row: DatasetRow, queue: list[Request]) -> Batch | None:
        chosen = self._together(dataset, self._runnable(dataset, queue))
        if not chosen:
            return None
        first = chosen[0]
        more = len(chosen) < len(queue) or len(queue) == MOST_AT_ONCE
        batch = Batch(dataset, row.token + 1, chosen, TimeLimit(dataset.timeout), more)
        if first.trigger == "deadline":
            blocker = self._context.dependencies.blocker(self._connection, dataset, first)
            batch.blocker = blocker and blocker.text
            batch.landed = deadlines.has_landed(self._connection, dataset, first.partition)
        if runs_steps(dataset, first):
            state = partitions.get(self._connection, dataset.name, first.partition)
            has_run = state is not None and state.steps_left != "all"
            batch.newest_written, batch.repeated = row.newest_written, first.started or has_run or first.attempts > 0
        has_duplicates = len({request.partition for request in queue}) < len(queue)
        can_cover = first.trigger not in ("deadline", "recheck", "settled")
        if can_cover and (has_duplicates or not self._context.lease_owner.is_worker):
            batch.covered = self._covered(dataset, chosen)
        return batch

    def _runnable(self, dataset: Dataset, queue: list[Request]) -> Iterator[Request]:
        if started := [request for request in queue if request.started]:
            yield from (
                each for each in started if each.not_before <= self._now and not self._is_someone_else(each.slot)
            )
            return
        found = False
        for request in queue:
            if request.trigger in ("deadline", "silence"):
                # It is judged once everything that has landed has run.
                if found:
                    return
                if request.trigger == "silence" or self._is_overdue(dataset, request):
                    yield request
                    return
            elif request.partition == NO_DATE:
                found = True
                yield request
            elif blocker := self._blocker(dataset, request):
                until = self._now + blocker.ask_again
                self._blocked.append(
                    replace(request, blocker=blocker.text, blocked_on=blocker.partition, not_before=until)
                )
            else:
                found = True
                yield replace(request, blocker=None, blocked_on=None) if request.blocker else request

    def _blocker(self, dataset: Dataset, request: Request) -> Blocker | None:
        dependencies, connection = self._context.dependencies, self._connection
        blocker = dependencies.blocker(connection, dataset, request)
        return blocker or dependencies.runs_first(connection, dataset, request, self._now)

    def _together(self, dataset: Dataset, runnable: Iterator[Request]) -> list[Request]:
        """The first request, and those after it that can be measured together with it."""
        first = next(runnable, None)
        if first is None or _runs_alone(dataset, first):
            return [first] if first else []
        chosen = {first.partition: first}
        for request in runnable:
            fits = not _runs_alone(dataset, request) and request.backfill == first.backfill
            if not fits or len(chosen) >= self._limits.dates or request.partition in chosen:
                break
            chosen[request.partition] = request
        return list(chosen.values())

    def _is_overdue(self, dataset: Dataset, request: Request) -> bool:
        """For a deadline that is due: schedule the next, and remove this one unless its date is missing."""
        connection = self._connection
        following = deadlines.following_deadline(dataset, request, self._now)
        requests.add(connection, following)
        overdue = bool(following) and not deadlines.was_answered(connection, request)
        if overdue and deadlines.has_landed(connection, dataset, request.partition):
            overdue = self._context.dependencies.blocker(connection, dataset, request) is not None
        if not overdue:
            requests.remove(connection, [request])
        return overdue

    def _covered(self, dataset: Dataset, chosen: list[Request]) -> list[Request]:
        by_date = {request.partition: request for request in chosen}
        others = requests.between(self._connection, dataset.name, min(by_date), max(by_date))
        return [
            each
            for each in others
            if each.partition in by_date and self._covers(dataset, by_date[each.partition], each)
        ]

    def _covers(self, dataset: Dataset, request: Request, other: Request) -> bool:
        """Whether running `request` now does all that `other` asks for."""
        if other.run_id == request.run_id or other.started or other.slot == DEADLINE:
            return False
        if request.backfill and other.backfill == request.backfill:
            return True
        # A landing folds only into a run that has not started. A command may take a resumed run for its own.
        is_ours = other.slot == self._me if request.started else not self._is_someone_else(other.slot)
        return (
            (is_ours or (other.slot == self._context.reserved.get(dataset.name) and not request.started))
            and (request.publish >= other.publish or self._context.config.kafka is None)
            and runs_steps(dataset, request) >= runs_steps(dataset, other)
            and request.force >= other.force
        )


def _runs_alone(dataset: Dataset, request: Request) -> bool:
    return (
        request.alone
        or request.trigger == "deadline"
        or request.partition == NO_DATE
        or request.crashes >= SUSPECT_AFTER_CRASHES
        or runs_steps(dataset, request)
        or (follows_its_past(dataset) and not request.ignore_order)
    )
