"""Which lease owners are alive. Only the database's clock decides that, so the machines' own may differ."""

from sqlalchemy import Connection, Double, bindparam, delete, exists, select, text, update
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.expression import FunctionElement

from streamcheck.store.schema import Upsert, holders

# A process that is paused inside a transaction keeps its row locks, and with them its datasets, until it is cut off.
SILENT_SECONDS = 10
SESSION_NAME = "streamcheck store"


class _UnixTime(FunctionElement[float]):
    type = Double()
    inherit_cache = True


compiles(_UnixTime, "sqlite")(lambda *_, **__: "((julianday('now') - 2440587.5) * 86400)")
compiles(_UnixTime, "postgresql")(lambda *_, **__: "date_part('epoch', clock_timestamp())")

ALIVE = select(holders.c.id).where(holders.c.expires > _UnixTime())

_ADD = Upsert(holders)
_RENEW = update(holders).where(holders.c.id == bindparam("holder")).values(expires=_UnixTime() + bindparam("seconds"))
_ANY_WORKER = select(exists(ALIVE.where(holders.c.is_worker)))
_CUT_OFF = text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
    "WHERE datname = current_database() AND usename = current_user AND starts_with(application_name, :name) "
    "AND wait_event_type = 'Client' AND backend_xid IS NOT NULL "
    "AND state_change < clock_timestamp() - make_interval(secs => :seconds)"
)


def renew(connection: Connection, owner_id: str, seconds: float, *, is_worker: bool) -> None:
    _ADD.run(connection, [{"id": owner_id, "is_worker": is_worker, "expires": 0}])
    connection.execute(_RENEW, {"holder": owner_id, "seconds": seconds})


def remove(connection: Connection, owner_id: str) -> None:
    connection.execute(delete(holders).where(holders.c.id == owner_id))


def remove_dead(connection: Connection) -> None:
    connection.execute(delete(holders).where(holders.c.expires < _UnixTime()))


def cut_off_silent(connection: Connection) -> None:
    """End streamcheck's sessions that hold locks and have fallen silent in the middle of a batch of statements.

    PostgreSQL's timeout for idle transactions misses those, even when it lists them as idle.
    """
    if connection.dialect.name == "postgresql":
        connection.execute(_CUT_OFF, {"name": SESSION_NAME, "seconds": SILENT_SECONDS})


def alive(connection: Connection) -> set[str]:
    return set(connection.scalars(ALIVE))


def any_worker_alive(connection: Connection) -> bool:
    return bool(connection.scalar(_ANY_WORKER))
