"""Connecting to the two databases that a store can live in."""

from typing import Any

from sqlalchemy import URL, Engine, create_engine, event

from streamcheck.values.errors import UsageError

BUSY_SECONDS = 30

# A process that is paused inside a transaction keeps its row locks, and with them its datasets, until it is cut off.
SILENT_SECONDS = 10
SESSION_NAME = "streamcheck store"
_POSTGRES_OPTIONS = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": BUSY_SECONDS * 1000}
_POOL: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "pool_size": 8, "max_overflow": 4}
# A landing is acknowledged once it is committed, so a commit has to survive a power cut.
_SQLITE_SESSION = "PRAGMA synchronous = FULL"


def store_engine(url: URL) -> Engine:
    """An engine that begins no transaction by itself, which saves a lone read two round trips."""
    if url.get_backend_name() == "postgresql":
        return _postgres_engine(url)
    if url.get_backend_name() != "sqlite" or not url.database or url.database.startswith(":memory:"):
        raise UsageError("`store` must be a SQLite file, such as sqlite:///streamcheck.db, or a PostgreSQL database")
    engine = create_engine(url, connect_args={"timeout": BUSY_SECONDS}, **_POOL)
    event.listen(engine, "connect", lambda connection, _: connection.cursor().execute(_SQLITE_SESSION))
    return engine


def _postgres_engine(url: URL) -> Engine:
    try:
        from streamcheck.store.postgres import StoreConnection
    except ImportError:
        raise UsageError("a PostgreSQL store needs a driver: pip install 'streamcheck[postgres]'") from None
    defaults = {name: value for name, value in _POSTGRES_OPTIONS.items() if name not in url.query}
    engine = create_engine(url.set(drivername="postgresql+psycopg"), connect_args=defaults, pool_pre_ping=True, **_POOL)

    @event.listens_for(engine, "do_connect")
    def connect(_: object, __: object, arguments: list[Any], options: dict[str, Any]) -> StoreConnection:
        # Of several hosts, the primary. A single one may be a replica, which will do for commands that only read.
        primary = {"target_session_attrs": "read-write"} if "," in str(options.get("host")) else {}
        return StoreConnection.open(*arguments, **primary | options)

    return engine
