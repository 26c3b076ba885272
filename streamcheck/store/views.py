"""What gauges and pages read. Each query costs in proportion to what is shown, however long the history is."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any

from pydantic_core import from_json
from sqlalchemy import ColumnElement, Connection, Select, false, func, select, tuple_

from streamcheck.store.owners import ALIVE, any_worker_alive
from streamcheck.store.requests import Request
from streamcheck.store.schema import among, backfills, datasets, outbox, partitions, requests, runs
from streamcheck.values.messages import FAILING, Run, RunStatus

UNRESOLVED_FOR = timedelta(days=7)


@dataclass(frozen=True, slots=True)
class DateStatus:
    """Where one date of one dataset stands."""

    dataset: str
    partition: str
    status: RunStatus
    run_id: str
    finished_at: datetime
    accepted_reason: str | None

    @property
    def is_bad(self) -> bool:
        return self.status in FAILING and self.accepted_reason is None


@dataclass(frozen=True)
class RunEntry:
    run_id: str
    status: RunStatus
    trigger: str
    finished_at: datetime


_p = partitions.c
_DATES = select(_p.dataset, _p.partition, _p.status, _p.run_id, _p.finished_at, _p.accepted_reason)


def newest_dates(connection: Connection) -> dict[str, DateStatus]:
    # As a join, SQLite may scan every date; as a subquery, it must look each dataset up.
    newest = select(datasets.c.name, datasets.c.newest_partition)
    found = _dates(connection, _DATES.where(tuple_(_p.dataset, _p.partition).in_(newest)))
    return {date.dataset: date for date in found}


def unresolved_dates(connection: Connection, now: datetime) -> list[DateStatus]:
    """Dates whose failure was published in the last week and still stands, with the status that was published."""
    columns = (_p.dataset, _p.partition, _p.unresolved, _p.run_id, _p.finished_at, _p.accepted_reason)
    return _dates(connection, select(*columns).where(_p.unresolved_at >= now - UNRESOLVED_FOR))


def dates_between(connection: Connection, names: Collection[str], first: str, last: str) -> list[DateStatus]:
    query = _DATES.where(among(_p.dataset, "names"), _p.partition.between(first, last))
    return _dates(connection, query.params(names=list(names)))


def latest_by_day_and_status(connection: Connection, names: Collection[str], first: str, last: str) -> list[DateStatus]:
    """As `dates_between`, but of a day's many partitions only the last that has each status."""
    latest = (
        select(_p.dataset, func.max(_p.partition))
        .where(among(_p.dataset, "names"), _p.partition.between(first, last))
        .group_by(_p.dataset, func.substr(_p.partition, 1, len("2026-03-14")), _p.status, _p.accepted_reason.is_(None))
    )
    return _dates(connection, _DATES.where(tuple_(_p.dataset, _p.partition).in_(latest)).params(names=list(names)))


def runs_by_id(connection: Connection, run_ids: Collection[str]) -> dict[str, Run]:
    """Those that retention has removed are left out."""
    return {run.run_id: run for run in map(Run.model_validate_json, _bodies(connection, run_ids))}


def plain_runs(connection: Connection, run_ids: Collection[str]) -> Iterator[dict[str, Any]]:
    """As `runs_by_id`, but plain JSON, since a scrape has no time to validate them all."""
    return map(from_json, _bodies(connection, run_ids))


def _bodies(connection: Connection, run_ids: Collection[str]) -> Iterable[str]:
    return connection.scalars(select(runs.c.body).where(among(runs.c.run_id, "ids")), {"ids": list(run_ids)})


def runs_of_date(connection: Connection, dataset: str, partition: str, limit: int) -> list[RunEntry]:
    """The latest first."""
    r = runs.c
    query = select(r.run_id, r.status, r.trigger, r.finished_at).where(r.dataset == dataset, r.partition == partition)
    # The arithmetic keeps the database from walking all of the dataset's runs for the sake of their order.
    return [RunEntry(*row) for row in connection.execute(query.order_by((r.sequence + 0).desc()).limit(limit))]


def _dates(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[DateStatus]:
    return [DateStatus(*row) for row in connection.execute(query)]


@dataclass(frozen=True)
class Backlog:
    count: int
    since: datetime


@dataclass(frozen=True)
class BackfillProgress:
    dataset: str
    first_partition: str
    last_partition: str
    done: int
    total: int
    started_at: datetime
    updated_at: datetime
    running: bool
    """Its command is alive, or was killed and has left its dates to a worker."""


_r = requests.c
_AWAIT_DATA = ("deadline", "look", "silence", "settled", "review")
_IS_BLOCKED = _r.blocker.is_not(None) & (_r.trigger != "deadline")


def due_requests(connection: Connection, now: datetime) -> dict[str, Backlog]:
    """By dataset, requests that could be running, or are. A backfill is slow by choice, so it is no backlog."""
    return _backlogs(connection, _r.blocker.is_(None) & (_r.not_before <= now), since=_r.not_before)


def blocked_requests(connection: Connection) -> dict[str, Backlog]:
    """By dataset, requests that wait for another date or dataset, other than backfills."""
    return _backlogs(connection, _IS_BLOCKED, since=_r.created_at)


def blocked_dates(connection: Connection) -> Iterable[tuple[str, str, datetime]]:
    """The dataset and date of each of those, and when it was made. The oldest first."""
    query = select(_r.dataset, _r.partition, _r.created_at).where(_IS_BLOCKED, _r.backfill.is_(None))
    return connection.execute(query.order_by(_r.created_at)).all()


def _backlogs(connection: Connection, which: ColumnElement[bool], since: ColumnElement[datetime]) -> dict[str, Backlog]:
    query = select(_r.dataset, func.count(), func.min(since)).where(which, _r.backfill.is_(None)).group_by(_r.dataset)
    return {dataset: Backlog(count, oldest) for dataset, count, oldest in connection.execute(query)}


def unsent_messages(connection: Connection) -> Backlog | None:
    count, since = connection.execute(select(func.count(), func.min(outbox.c.created_at))).one()
    return Backlog(count, since) if count else None


def open_dates(connection: Connection, names: Collection[str], limit: int | None) -> tuple[list[Request], int]:
    """The oldest few, and how many there are. Those that only await data are left out."""
    shown = (among(_r.dataset, "names"), _r.backfill.is_(None), _r.trigger.not_in(_AWAIT_DATA))
    query = select(*(_r[field.name] for field in fields(Request))).where(*shown).order_by(_r.created_at, _r.partition)
    chosen = {"names": list(names)}
    oldest = [Request(*row) for row in connection.execute(query.limit(limit), chosen)]
    return oldest, connection.execute(select(func.count()).where(*shown), chosen).scalar_one()


def unfinished_backfills(connection: Connection, names: Collection[str], since: datetime) -> list[BackfillProgress]:
    """Those that are running, or that stopped after `since`. The latest first."""
    b = backfills.c
    attended = _r.slot.in_(ALIVE) | (_r.blocker.is_(None) if any_worker_alive(connection) else false())
    running = b.id.in_(select(_r.backfill).where(_r.backfill.is_not(None), attended))
    query = select(b.dataset, b.first_partition, b.last_partition, b.done, b.total, b.started_at, b.updated_at, running)
    query = query.where(among(b.dataset, "names"), b.done < b.total, running | (b.updated_at >= since))
    rows = connection.execute(query.order_by(b.started_at.desc()), {"names": list(names)})
    return [BackfillProgress(*row) for row in rows]
