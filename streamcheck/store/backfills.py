"""How far each backfill has come."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime, timedelta

from sqlalchemy import Connection, bindparam, delete, exists, select, update

from streamcheck.store.owners import ALIVE, any_worker_alive
from streamcheck.store.requests import Request
from streamcheck.store.schema import Upsert, backfills, replacing, requests

# After this long, what a backfill had done may itself be what somebody wants done again.
RESUMABLE_FOR = timedelta(days=7)


@dataclass(frozen=True)
class Backfill:
    id: str
    dataset: str
    first_partition: str
    last_partition: str
    options: str
    after_sequence: int
    total: int
    done: int
    started_at: datetime
    updated_at: datetime


_c, _r = backfills.c, requests.c
_PUT = Upsert(backfills, replacing("total", "done", "updated_at"))
_ADVANCE = update(backfills).where(_c.id == bindparam("backfill")).values(done=_c.done + bindparam("dates"))
_OTHER_WORK = exists().where(
    _r.dataset == bindparam("dataset"), _r.backfill.is_(None), _r.not_before <= bindparam("now")
)
_ANY_OTHER_WORK = select(_OTHER_WORK, _OTHER_WORK.where(_r.slot.in_(ALIVE)))


def put(connection: Connection, backfill: Backfill) -> None:
    _PUT.run(connection, [vars(backfill)])


def advance(connection: Connection, done: Iterable[Request], now: datetime) -> None:
    distinct = {(request.backfill, request.partition) for request in done if request.backfill}
    if dates_done := Counter(backfill for backfill, _ in distinct):
        rows = [{"backfill": backfill, "dates": dates, "updated_at": now} for backfill, dates in dates_done.items()]
        connection.execute(_ADVANCE, rows)


def must_yield(connection: Connection, dataset: str, now: datetime) -> bool:
    """Whether a landing, a deadline or a `run` is due, and someone is there to take it."""
    due, of_a_command = connection.execute(_ANY_OTHER_WORK, {"dataset": dataset, "now": now}).one()
    return bool(of_a_command or (due and any_worker_alive(connection)))


def drop_abandoned(connection: Connection, dataset: str, now: datetime) -> int:
    """Withdraw the blocked dates of backfills that can no longer be resumed. Returns how many.

    Nothing landed for them, and their steps must not start months later, on the day that the blocker is repaired.
    """
    recent = select(_c.id).where(_c.dataset == dataset, _c.updated_at > now - RESUMABLE_FOR)
    abandoned = (_r.dataset == dataset, _r.blocker.is_not(None), _r.backfill.is_not(None), _r.backfill.not_in(recent))
    return connection.execute(delete(requests).where(*abandoned)).rowcount


def unfinished(connection: Connection, dataset: str, now: datetime) -> list[Backfill]:
    """Those that can be resumed, the newest first."""
    query = select(*(_c[field.name] for field in fields(Backfill))).where(_c.dataset == dataset, _c.done < _c.total)
    recent = query.where(_c.updated_at > now - RESUMABLE_FOR).order_by(_c.started_at.desc())
    return [Backfill(*row) for row in connection.execute(recent)]
