"""Requests: everything that still has to run, and the landings that made them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from enum import Enum, auto
from typing import Literal
from uuid import uuid4

from sqlalchemy import Connection, Executable, bindparam, delete, exists, func, select, update

from streamcheck.store.owners import ALIVE
from streamcheck.store.schema import Upsert, among, datasets, landings, partitions, replacing, requests
from streamcheck.values.messages import NO_DATE, Landing

Trigger = Literal[
    "event", "upstream", "deadline", "recheck", "manual", "backfill", "look", "silence", "settled", "review"
]

LIVE = "live"
DEADLINE = "deadline"
LOOK = "look"
SILENCE = "silence"
SETTLED = "settled"
REVIEW = "review"
ASKED = "asked"
MOST_AT_ONCE = 400


def new_id() -> str:
    return str(uuid4())


class RequestState(Enum):
    """Where an open request stands. It is derived from the stored columns and the time."""

    DUE = auto()
    RUNNING = auto()
    BLOCKED = auto()
    """It waits for another date or dataset."""
    WOKEN = auto()
    """What blocked it may have passed, and the next claim finds out."""
    QUIET_PERIOD = auto()
    EMPTY = auto()
    """The partition had no rows yet, and is looked at again."""
    RETRYING = auto()
    """A database could not be reached, and the run is tried again."""
    BEFORE_DEADLINE = auto()
    UNSETTLED = auto()


_WORDS = {
    RequestState.DUE: "due",
    RequestState.RUNNING: "running",
    RequestState.BLOCKED: "{blocker}",
    RequestState.WOKEN: "due; when last looked at, it was {blocker}",
    RequestState.QUIET_PERIOD: "in its quiet period, which ends",
    RequestState.EMPTY: "the partition was empty; the next look is",
    RequestState.RETRYING: "a database could not be reached; the next try is",
    RequestState.BEFORE_DEADLINE: "nothing has landed yet; the deadline is",
    RequestState.UNSETTLED: "rows may still arrive; it is checked again",
}


@dataclass(frozen=True)
class Request:
    dataset: str
    partition: str
    trigger: Trigger
    created_at: datetime
    not_before: datetime
    run_id: str = field(default_factory=new_id)
    """The id that its run will have, however often that is interrupted."""
    slot: str = LIVE
    """Requests for one date fold together if they share a slot and have not started.

    It is LIVE, DEADLINE, SETTLED, ASKED, or the lease owner id of the command that asked, which alone runs them while
    it lives. With no date, it is LOOK, SILENCE, or REVIEW with a colon and an incident's id.
    """
    started: bool = False
    """Its run has begun. Nothing else of the dataset starts until that has ended."""
    landing_id: str | None = None
    blocker: str | None = None
    """What it is waiting for, in words."""
    blocked_on: str | None = None
    """The date whose next verdict may end that wait. With NO_DATE, any may."""
    attempts: int = 0
    """How often it found a database unreachable."""
    looks: int = 0
    """How often it found the partition empty."""
    crashes: int = 0
    """How often its process died, or lost the lease, while running it."""
    alone: bool = False
    """It may not share its statements with other dates."""
    backfill: str | None = None
    publish: bool = True
    checks_only: bool = False
    force: bool = False
    ignore_order: bool = False
    asked_by: str | None = None
    reason: str | None = None
    """These two are for a recheck from the status page."""

    @property
    def promises_verdict(self) -> bool:
        """Not so a deadline, which may pass without a run, nor a second run of a date that has one for now."""
        return self.trigger not in ("recheck", "settled") and (self.trigger != "deadline" or self.started)

    def state(self, now: datetime) -> RequestState:
        is_due = self.not_before <= now
        if self.blocker is not None:
            return RequestState.WOKEN if is_due else RequestState.BLOCKED
        if is_due:
            return RequestState.RUNNING if self.started else RequestState.DUE
        if self.started or self.trigger == "recheck":
            return RequestState.RETRYING
        if self.trigger == "deadline":
            return RequestState.BEFORE_DEADLINE
        if self.trigger == "settled":
            return RequestState.UNSETTLED
        return RequestState.EMPTY if self.looks else RequestState.QUIET_PERIOD

    def in_words(self, now: datetime) -> tuple[str, datetime | None]:
        """Its state, and the time that completes the sentence if it waits for one."""
        is_timed = self.blocker is None and self.not_before > now
        return _WORDS[self.state(now)].format(blocker=self.blocker), self.not_before if is_timed else None

    def describe(self, now: datetime) -> str:
        words, until = self.in_words(now)
        return f"{words} at {until.isoformat(timespec='seconds')}" if until else words


_NAMES = [each.name for each in fields(Request)]
_FOLD_KEY = ("dataset", "partition", "slot", "started")
_c = requests.c
_ALL = select(*(_c[name] for name in _NAMES))

_REPLACE = Upsert(requests, replacing(*(name for name in _NAMES if name not in _FOLD_KEY)), key=_FOLD_KEY)
_ADD = Upsert(requests, lambda offered: {"publish": _c.publish | offered.publish}, key=_FOLD_KEY)
_ADD_LANDING = Upsert(landings, returning=list(landings.primary_key))
_REMOVE = delete(requests).where(among(_c.run_id, "ids"))
_START = (
    update(requests)
    .where(among(_c.run_id, "ids"))
    .values(started=True, crashes=_c.crashes + 1, blocker=None, blocked_on=None)
)
_CHANGE = update(requests).where(_c.run_id == bindparam("id"))
_WAKE_ALL = update(requests).where(among(_c.dataset, "datasets"), _c.blocked_on.is_not(None))
# A date between a request and its blocker becomes the nearest earlier one, so it can end the wait too.
_WAKE = _WAKE_ALL.where(
    _c.blocked_on <= bindparam("last"),
    (_c.partition >= bindparam("first")) | (_c.blocked_on >= bindparam("first")) | (_c.blocked_on == NO_DATE),
)

_IS_DUE = _c.not_before <= bindparam("now")
_UNATTENDED = _c.slot.not_in(ALIVE)
_IS_DEADLINE = (_c.slot == DEADLINE) | (_c.slot == SILENCE)
_FOR_WORKER = _IS_DUE & _UNATTENDED & (~_IS_DEADLINE | _c.started | bindparam("deadlines", type_=_c.alone.type))
_FOR_COMMAND = _IS_DUE & (_c.slot == bindparam("me"))
_DUE_DATASETS = select(datasets.c.name).where(exists().where(_c.dataset == datasets.c.name, _FOR_WORKER))


def _queue(*, for_worker: bool, newest_first: bool) -> Executable:
    """The head of each dataset's queue: what has started, then live work, then deadlines, then backfills."""
    by_date = _c.partition.desc() if newest_first else _c.partition
    order = (_c.started.desc(), _c.backfill.is_not(None), _IS_DEADLINE, by_date)
    place = func.row_number().over(partition_by=_c.dataset, order_by=order).label("place")
    wanted = _c.started | (_FOR_WORKER if for_worker else _FOR_COMMAND)
    queue = _ALL.add_columns(place).where(among(_c.dataset, "datasets"), wanted).subquery()
    return select(*(queue.c[name] for name in _NAMES)).where(queue.c.place <= MOST_AT_ONCE).order_by(queue.c.place)


_WORKER_QUEUE = _queue(for_worker=True, newest_first=False)
_COMMAND_QUEUE = {reverse: _queue(for_worker=False, newest_first=reverse) for reverse in (False, True)}
_DATED = (_c.dataset == bindparam("dataset")) & (_c.partition != NO_DATE)
_OF_DATASET = _ALL.where(_DATED).order_by(_c.partition, _c.created_at)
_BETWEEN = _OF_DATASET.where(_c.partition.between(bindparam("first"), bindparam("last")))
_LIVE = _ALL.where(among(_c.dataset, "datasets"), among(_c.slot, "slots"), _IS_DUE, _c.attempts == 0)
_LAST_BEFORE = (
    select(_c.partition)
    .where(_DATED, _c.partition < bindparam("partition"), _c.slot != DEADLINE)
    .order_by(_c.partition.desc())
    .limit(1)
)
_ERRORS_TO_RUN_AGAIN = select(partitions.c.partition, partitions.c.published_faults).where(
    (partitions.c.dataset == _c.dataset) & (partitions.c.partition == _c.partition),
    (_c.dataset == bindparam("dataset")) & _c.publish & (_c.slot != DEADLINE) & (_c.trigger != "settled"),
    partitions.c.unresolved == "error",
)


def put(connection: Connection, new: Sequence[Request]) -> None:
    """Add requests. Each takes the place of the one that waits in its slot."""
    if new:
        _REPLACE.run(connection, [vars(request) for request in new])


def add(connection: Connection, new: Sequence[Request]) -> None:
    """Add requests, except where one waits in the slot already."""
    if new:
        _ADD.run(connection, [vars(request) for request in new])


def remove(connection: Connection, old: Iterable[Request]) -> None:
    ids = [request.run_id for request in old]
    for start in range(0, len(ids), 10_000):  # a statement takes only so many parameters
        connection.execute(_REMOVE, {"ids": ids[start : start + 10_000]})


def start(connection: Connection, chosen: Sequence[Request]) -> None:
    """Each counts as crashed from now on, until it is removed or put back."""
    if chosen:
        connection.execute(_START, {"ids": [request.run_id for request in chosen]})


def block(connection: Connection, blocked: Sequence[Request]) -> None:
    changes = [
        {"id": each.run_id, "blocker": each.blocker, "blocked_on": each.blocked_on, "not_before": each.not_before}
        for each in blocked
    ]
    if changes:
        connection.execute(_CHANGE, changes)


def wake(connection: Connection, names: Collection[str], partitions: Collection[str], now: datetime) -> None:
    """Have these datasets look again at whatever waits for one of these dates."""
    span = {"first": min(partitions), "last": max(partitions)}
    connection.execute(_WAKE, {"datasets": list(names), **span, "not_before": now})


def wake_all(connection: Connection, names: Collection[str], now: datetime) -> None:
    connection.execute(_WAKE_ALL, {"datasets": list(names), "not_before": now})


def due_datasets(connection: Connection, now: datetime, *, deadlines: bool) -> list[str]:
    return list(connection.scalars(_DUE_DATASETS, {"now": now, "deadlines": deadlines}))


def asked_datasets(connection: Connection, now: datetime) -> list[str]:
    """Those with a recheck from the status page that is due."""
    return list(connection.scalars(select(_c.dataset).distinct().where(_FOR_COMMAND), {"now": now, "me": ASKED}))


def worker_queue(connection: Connection, names: Collection[str], now: datetime, *, deadlines: bool) -> list[Request]:
    rows = connection.execute(_WORKER_QUEUE, {"datasets": list(names), "now": now, "deadlines": deadlines})
    return [Request(*row) for row in rows]


def command_queue(connection: Connection, name: str, now: datetime, owner_id: str, *, reverse: bool) -> list[Request]:
    rows = connection.execute(_COMMAND_QUEUE[reverse], {"datasets": [name], "now": now, "me": owner_id})
    return [Request(*row) for row in rows]


def of_dataset(connection: Connection, dataset: str) -> list[Request]:
    return [Request(*row) for row in connection.execute(_OF_DATASET, {"dataset": dataset})]


def between(connection: Connection, dataset: str, first: str, last: str) -> list[Request]:
    return [Request(*row) for row in connection.execute(_BETWEEN, {"dataset": dataset, "first": first, "last": last})]


def look_of(connection: Connection, dataset: str) -> Request | None:
    """The oldest, if one has started and another waits."""
    row = connection.execute(_ALL.where(_c.dataset == dataset, _c.slot == LOOK).order_by(_c.created_at)).first()
    return Request(*row) if row else None


def live_of(connection: Connection, names: Collection[str], slots: Collection[str], due_by: datetime) -> list[Request]:
    """Those in the slots that are running or due, unless they have met an outage."""
    rows = connection.execute(_LIVE, {"datasets": list(names), "slots": list(slots), "now": due_by})
    return [Request(*row) for row in rows]


def deadlines(connection: Connection) -> list[Request]:
    """Each dataset's next deadline."""
    return [Request(*row) for row in connection.execute(_ALL.where(_c.slot == DEADLINE, ~_c.started))]


def last_date_before(connection: Connection, dataset: str, partition: str) -> str | None:
    found: str | None = connection.scalar(_LAST_BEFORE, {"dataset": dataset, "partition": partition})
    return found


def errors_to_run_again(connection: Connection, dataset: str) -> dict[str, str]:
    """The published faults of each date that stands at `error` and has a request."""
    rows = connection.execute(_ERRORS_TO_RUN_AGAIN, {"dataset": dataset})
    return {row.partition: row.published_faults for row in rows}


def add_landings(connection: Connection, offered: Sequence[Landing], now: datetime) -> list[Landing]:
    """Record the landings, and return those that were not seen before, in order."""
    by_identity = {(landing.dataset, landing.partition, landing.origin): landing for landing in offered}
    rows = [
        {"dataset": dataset, "partition": partition, "origin": origin, "received_at": now}
        for dataset, partition, origin in by_identity
    ]
    added = {tuple(row) for row in _ADD_LANDING.run(connection, rows)}
    return [landing for identity, landing in by_identity.items() if identity in added]


def received_at(connection: Connection, dataset: str, partition: str, origin: str) -> datetime | None:
    """When a worker took in the landing, if one has."""
    c = landings.c
    found: datetime | None = connection.scalar(
        select(c.received_at).where(c.dataset == dataset, c.partition == partition, c.origin == origin)
    )
    return found
