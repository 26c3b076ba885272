"""Opening each driver's connections, and interrupting their statements."""

import socket
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from sqlalchemy import URL, Engine, QueuePool, create_engine, event
from sqlalchemy.exc import ArgumentError, DisconnectionError, NoSuchModuleError

from streamcheck.engines.dialects import dialect_named
from streamcheck.engines.errors import MeasureError
from streamcheck.engines.regex_search import is_found
from streamcheck.values.secrets import redact

CONNECT_SECONDS = 10
_EXTRAS = {"postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql", "trino": "trino"}

# The keepalives notice a peer that vanished, which would otherwise hang a statement for hours.
_LIBPQ_DEFAULTS = {
    "connect_timeout": str(CONNECT_SECONDS),
    "application_name": "streamcheck",
    "client_encoding": "utf8",  # or psycopg would give an SQL_ASCII database's text as bytes
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
DUCKDB_SETTINGS = {"autoinstall_known_extensions": False}


def make_engine(url: URL, size: int, folder: Path, *, for_checks: bool, read_only: bool) -> Engine:
    """Engines `for_checks` leave transactions to the dialect's `begin`; `read_only` opens a database file so."""
    backend, path = url.get_backend_name(), url.database or ":memory:"
    options: dict[str, Any] = {"poolclass": QueuePool, "pool_size": size, "max_overflow": -1, "pool_use_lifo": True}
    arguments: dict[str, Any] = {}
    try:
        if backend == "sqlite":
            arguments = {"check_same_thread": False}
            if read_only and path != ":memory:":
                # Opened this way, a mistyped path is an error and not a new, empty database.
                url = url.set(database=f"file:{quote(path)}").update_query_dict({"mode": "ro", "uri": "true"})
        elif backend == "duckdb":
            arguments = {"config": dict(DUCKDB_SETTINGS), "read_only": read_only and is_duckdb_file(url)}
        elif url.get_driver_name() in ("psycopg", "psycopg2"):
            url = url.update_query_dict(_LIBPQ_DEFAULTS | {key: str(value) for key, value in url.query.items()})
            # No statement is run twice, and preparing breaks behind PgBouncer.
            arguments = {"prepare_threshold": None} if url.get_driver_name() == "psycopg" else {}
            options |= {"isolation_level": "AUTOCOMMIT"} if for_checks else {}
        elif url.drivername in ("mysql", "mariadb") or url.get_driver_name() == "pymysql":
            from pymysql.cursors import SSCursor

            url = url.set(drivername=f"{backend}+pymysql")
            arguments = {"cursorclass": SSCursor} if for_checks else {}
            # PyMySQL's connect_timeout ends once TCP connects, and a frozen server never sends its greeting.
            arguments["read_timeout"] = CONNECT_SECONDS
        elif backend == "trino":
            arguments = {"timezone": "UTC"}  # the default is that of whoever runs it
        if for_checks and dialect_named(backend).begin:
            options["pool_reset_on_return"] = None
        engine = create_engine(url, connect_args=arguments, pool_pre_ping=not for_checks, **options)
    except (ImportError, NoSuchModuleError) as error:
        fix = f"install streamcheck's `{_EXTRAS[backend]}` extra" if backend in _EXTRAS else "install its driver"
        raise MeasureError(f"cannot open a {backend} database ({error}): {fix}") from None
    except (ArgumentError, ValueError) as error:
        raise MeasureError(f"the URL does not suit {backend}: {redact(' '.join(str(error).split()))}") from None
    event.listen(engine, "connect", lambda connection, _: _prepare(backend, connection, folder))
    if backend == "sqlite" and for_checks and path != ":memory:":
        _follow_replacements(engine, Path(path))
    return engine


def is_duckdb_file(url: URL) -> bool:
    return url.get_backend_name() == "duckdb" and not (url.database or ":memory:").startswith((":memory:", "md:"))


def _prepare(backend: str, connection: Any, folder: Path) -> None:
    if backend == "duckdb":
        # A verdict must not depend on the time zone or the working folder of whoever runs it.
        search_path = str(folder).replace("'", "''")
        connection.execute(f"SET TimeZone = 'UTC'; SET file_search_path = '{search_path}'")
    elif backend == "sqlite":
        connection.create_function("regexp", 2, _sqlite_regexp, deterministic=True)
    elif _is_pymysql(connection):
        connection._read_timeout = None  # from here on, the watchdog keeps time


def _follow_replacements(engine: Engine, path: Path) -> None:
    """A loader may rename a new file over the old one, which a pooled connection would go on reading."""

    def inode() -> int | None:
        with suppress(OSError):
            return path.stat().st_ino
        return None

    @event.listens_for(engine, "do_connect")
    def note(_: object, record: Any, *__: object) -> None:
        record.info["inode"] = inode()

    @event.listens_for(engine, "checkout")
    def compare(_: object, record: Any, __: object) -> None:
        if record.info["inode"] != inode():
            raise DisconnectionError(f"{path} was replaced")


def _sqlite_regexp(pattern: str, value: object) -> bool | None:
    return None if value is None else is_found(pattern, str(value))


def interrupt(engine: Engine, connection: Any, cursor: Any) -> None:
    """From another thread, make the database stop what a DBAPI connection is running."""
    if hasattr(connection, "interrupt"):
        connection.interrupt()
    elif hasattr(connection, "cancel_safe"):
        connection.cancel_safe(timeout=CONNECT_SECONDS)
    elif hasattr(connection, "thread_id"):
        # A new connection, since those in the pool may be as silent as this one.
        _, options = engine.dialect.create_connect_args(engine.url)
        with closing(engine.dialect.connect(**{**options, "read_timeout": CONNECT_SECONDS})) as other:
            other.cursor().execute(f"KILL QUERY {connection.thread_id()}")
    elif hasattr(connection, "cancel"):
        connection.cancel()
    else:
        cursor.cancel()


def hang_up(connection: Any) -> None:
    """From another thread, wake the one that waits on a DBAPI connection, if its driver shows its socket."""
    with suppress(Exception):
        descriptor = (connection._sock if _is_pymysql(connection) else connection).fileno()
        with socket.socket(fileno=socket.dup(descriptor)) as line:
            line.shutdown(socket.SHUT_RDWR)


def was_never_taken(cursor: Any) -> bool:
    """Trino's client connects with its first statement, which gets an id once the server has it."""
    return getattr(cursor, "query_id", "") is None


def _is_pymysql(connection: Any) -> bool:
    return type(connection).__module__.startswith("pymysql.")
