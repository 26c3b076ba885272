"""One of the user's databases: its statements and its transactions."""

import logging
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import Engine, PoolProxiedConnection, make_url

from streamcheck.config.connections import FILE_ENGINES, ConnectionSettings
from streamcheck.engines.dialects import dialect_named
from streamcheck.engines.drivers import (
    CONNECT_SECONDS,
    hang_up,
    interrupt,
    is_duckdb_file,
    make_engine,
    was_never_taken,
)
from streamcheck.engines.errors import MeasureError, Unavailable
from streamcheck.engines.user_sql import one_statement
from streamcheck.engines.watchdog import GRACE_SECONDS, Threads, current, watched
from streamcheck.values.error_text import connection_message, database_message
from streamcheck.values.errors import StreamcheckError
from streamcheck.values.numbers import with_short_floats
from streamcheck.values.time_limit import TimeLimit

LOCK_WAIT_SECONDS = 5
_LEAST_TO_CONNECT = timedelta(seconds=CONNECT_SECONDS)
Row = tuple[Any, ...]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Statement:
    sql: str
    max_rows: int = 1
    parameters: Mapping[str, Any] | Sequence[Any] | None = None
    timeout: timedelta | None = None
    timezone: str = "UTC"
    """The zone in which the engine reads days and clocks."""
    at: datetime | None = None
    """When to take its offset, on a server that knows no zones by name."""


@dataclass(frozen=True)
class Answer:
    rows: list[Row]
    columns: tuple[str, ...]


class _Disconnected(Unavailable):
    """A pooled connection had died; a new one may well work."""


class Database:
    """Thread-safe. Use it inside `hold`, which decides how long a DuckDB file stays open."""

    def __init__(self, name: str, settings: ConnectionSettings, folder: Path, database: str | None = None) -> None:
        url = make_url(settings.url)
        self.name = name
        self.settings = settings
        self.url = url.set(database=database) if database else url
        self.dialect = dialect_named(url.get_backend_name())
        self.threads = Threads(settings.max_connections, f"streamcheck-{name}")
        """Statements run here, which keeps them within `max_connections`."""
        self._folder = folder
        self._is_file = self.dialect.name in FILE_ENGINES
        self._locks_writers_out = is_duckdb_file(url)
        self._engines: dict[tuple[bool, bool], Engine] = {}
        self._holding = threading.Condition()
        self._holders = self._waiting_writers = 0
        self._writable = False

    @contextmanager
    def hold(self, *, write: bool = False) -> Iterator[None]:
        """Keeps a DuckDB file open, read-only unless some holder writes, and closes it after the last holder."""
        if not self._locks_writers_out:
            yield
            return
        with self._holding:
            # One process cannot have a file open both ways, so a writer waits for the readers to leave.
            self._waiting_writers += write
            free = self._holding.wait_for(
                lambda: self._writable or not (self._holders if write else self._waiting_writers),
                self.settings.timeout.total_seconds(),
            )
            self._waiting_writers -= write
            self._holding.notify_all()
            if not free:
                raise Unavailable(f"connection '{self.name}': other runs kept its file busy")
            self._writable |= write
            self._holders += 1
        try:
            yield
        finally:
            with self._holding:
                self._holders -= 1
                if not self._holders:
                    self._disconnect()
                    self._writable = False
                    self._holding.notify_all()

    @property
    def is_absent_file(self) -> bool:
        return self._is_file and not Path(self.url.database or "").exists()

    @property
    def engine(self) -> Engine:
        """For checks, which cannot write through it."""
        return self._engine(for_checks=True, read_only=not self._writable)

    @property
    def writing_engine(self) -> Engine:
        """For steps, inside `hold(write=True)`."""
        return self._engine(for_checks=False, read_only=False)

    def query(self, statement: Statement, *time_limits: TimeLimit) -> Answer:
        """Runs one query in a read-only transaction, on one of `threads`. Raises MeasureError or Cancelled."""
        if ";" in statement.sql:
            one_statement(statement.sql, self.dialect)

        def query() -> Answer:
            try:
                return self._query(statement, time_limits)
            except _Disconnected:
                self.engine.dispose()  # the pool's other connections are as old
                return self._query(statement, time_limits)

        return self.threads.run(query, time_limits=time_limits)

    def connect(self, engine: Engine, *time_limits: TimeLimit) -> PoolProxiedConnection:
        """A DBAPI connection. It waits briefly for a file that another process has locked."""
        pooled = self._check_out(engine, time_limits, None)
        if self.dialect.name == "duckdb" and "zone" in pooled.info:
            _set_zone(pooled, pooled.dbapi_connection, self.dialect.zone_setting("UTC") or "")
        return pooled

    def watching(
        self,
        connection: Any,
        cursor: Any,
        timeout: timedelta | None,
        *time_limits: TimeLimit,
        is_new: bool = False,
        interrupts: bool = True,
    ) -> AbstractContextManager[None]:
        """Interrupts what a DBAPI connection runs inside the block, once time is up or the run is called off."""

        def stop_waiting() -> Unavailable | None:
            return self._hang_up(connection, reached=not (is_new and was_never_taken(cursor)))

        return watched(
            (lambda: interrupt(self.engine, connection, cursor)) if interrupts else None,
            timeout or self.settings.timeout,
            *time_limits,
            hang_up=None if self._is_file else stop_waiting,
        )

    def explain_error(self, error: Exception, *known: str) -> MeasureError:
        """A driver's error as ours, with no secret or row's value. `known` is the statement, and catalogue names."""
        error = getattr(error, "orig", None) or error
        if self._is_passing(error):
            return Unavailable(f"connection '{self.name}': {database_message(error, *known)}")
        return MeasureError(database_message(error, *known))

    def close(self) -> None:
        self.threads.close()
        self._disconnect()

    def _check_out(
        self, engine: Engine, time_limits: Sequence[TimeLimit], timeout: timedelta | None
    ) -> PoolProxiedConnection:
        # A statement's own limit is no reason to be short with a server that is slow to log in.
        limit = max(timeout or self.settings.timeout, _LEAST_TO_CONNECT)
        with nullcontext() if self._is_file else watched(None, limit, *time_limits, hang_up=self._hang_up):
            try:
                return self._connect(engine)
            except Exception as error:  # noqa: BLE001 - each driver has errors of its own
                cause = connection_message(error)
        file = f" ({self.url.database})" if self.dialect.name == "sqlite" else ""  # its errors name no file
        raise Unavailable(f"cannot connect to '{self.name}'{file}: {cause}")

    def _connect(self, engine: Engine) -> PoolProxiedConnection:
        try:
            return engine.raw_connection()
        except Exception as error:
            if not (self._locks_writers_out and self._is_passing(error)):
                raise
        from tenacity import Retrying, stop_after_delay, wait_fixed

        retrying = Retrying(stop=stop_after_delay(LOCK_WAIT_SECONDS), wait=wait_fixed(0.05), reraise=True)
        return retrying(engine.raw_connection)

    def _hang_up(self, connection: Any = None, *, reached: bool = False) -> Unavailable | None:
        """Pooled connections are likely to be as silent, and an engine may be stuck in its first connect."""
        log.warning("connection '%s' does not answer; later statements will connect anew", self.name)
        hang_up(connection)
        with self._holding:
            old, self._engines = self._engines, {}
        for engine in old.values():
            threading.Thread(target=engine.dispose, daemon=True).start()  # a driver's close may block too
        return None if reached else Unavailable(f"cannot connect to '{self.name}': it did not answer in time")

    def _query(self, statement: Statement, time_limits: tuple[TimeLimit, ...]) -> Answer:
        engine = self.engine
        pooled = self._check_out(engine, time_limits, statement.timeout)
        connection: Any = pooled.dbapi_connection
        is_new, pooled.info["used"] = "used" not in pooled.info, True
        try:
            cursor = connection.cursor()
            with self.watching(connection, cursor, statement.timeout, *time_limits, is_new=is_new):
                still_open = self._execute(pooled, cursor, statement, engine.dialect.driver)
                rows = [tuple(row) for row in cursor.fetchmany(statement.max_rows)]
                rows = with_short_floats(rows, cursor.description or ())
                answer = Answer(rows, tuple(column[0] for column in cursor.description or ()))
                cursor.close()
            if still_open:
                self._roll_back(pooled)
            return answer
        except StreamcheckError:
            pooled.invalidate()
            raise
        except Exception as error:  # noqa: BLE001 - each driver has errors of its own
            if engine.dialect.is_disconnect(error, connection, None):  # type: ignore[arg-type]
                pooled.invalidate()
                cause = database_message(error, statement.sql)
                raise _Disconnected(f"lost the connection to '{self.name}': {cause}") from None
            self._roll_back(pooled)
            raise self.explain_error(error, statement.sql) from None
        finally:
            pooled.close()

    def _execute(self, pooled: PoolProxiedConnection, cursor: Any, statement: Statement, driver: str) -> bool:
        """Leaves the cursor at the statement's rows, and says whether a transaction is still open."""
        begin, zone = self.dialect.begin, self.dialect.zone_setting(statement.timezone, statement.at)
        if zone and not self.dialect.zone_outlasts_transaction:
            begin = f"{begin}; {zone}"
        elif zone:
            _set_zone(pooled, cursor, zone)
        if begin and driver == "psycopg" and not statement.parameters:
            cursor.execute(f"{begin};\n{statement.sql}\n;ROLLBACK")  # one round trip in place of three
            for _ in begin.split(";"):
                cursor.nextset()
            return False
        if begin:
            cursor.execute(begin)
        # With no parameters at all, drivers leave % and : alone.
        cursor.execute(statement.sql, *([statement.parameters] if statement.parameters else []))
        return bool(begin)

    def _roll_back(self, pooled: PoolProxiedConnection) -> None:
        try:
            if self.dialect.begin:
                cursor = pooled.cursor()
                with self.watching(pooled.dbapi_connection, cursor, timedelta(seconds=GRACE_SECONDS)):
                    cursor.execute("ROLLBACK")
        except Exception:  # noqa: BLE001 - the statement's own outcome is the one to report
            with suppress(Exception):
                pooled.invalidate()

    def _is_passing(self, error: Exception) -> bool:
        code = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
        return any(re.search(self.dialect.passing_fault, text) for text in (str(code), str(error)))

    def _engine(self, *, for_checks: bool, read_only: bool) -> Engine:
        with self._holding:
            if (for_checks, read_only) not in self._engines:
                self._engines[for_checks, read_only] = make_engine(
                    self.url, self.settings.max_connections, self._folder, for_checks=for_checks, read_only=read_only
                )
            return self._engines[for_checks, read_only]

    def _disconnect(self) -> None:
        for engine in list(self._engines.values()):
            engine.dispose()


def _set_zone(pooled: PoolProxiedConnection, cursor: Any, setting: str) -> None:
    """Datasets in different zones share connections."""
    if pooled.info.get("zone") != setting:
        cursor.execute(setting)
        if cursor.description:
            cursor.fetchall()  # Trino applies it only once its answer is read
        pooled.info["zone"] = setting


# A COMMIT that is held up on its way, or in a frozen backend, then finds its session ended by the time we give up.
_COMMIT_SOON = f"SET LOCAL idle_in_transaction_session_timeout = {int(GRACE_SECONDS * 1000)}"
# Asked inside the transaction, since a pooler hides the backend. Its start tells it from the backend's later ones.
_WHICH = "SELECT pg_backend_pid(), date_part('epoch', now())"
_END = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = %s AND date_part('epoch', xact_start) = %s"
_END_SECONDS = 0.5


@contextmanager
def transaction(
    database: Database, connection: Any, begin: Sequence[str], timeout: timedelta | None, *time_limits: TimeLimit
) -> Iterator[None]:
    """Runs `begin` on a DBAPI connection, and commits after the block or rolls back. Driver's errors pass through."""
    on_postgres, which = database.dialect.name == "postgresql", None
    try:
        with database.watching(connection, None, timeout, *time_limits):
            for statement in begin:
                connection.execute(statement)
            which = connection.execute(_WHICH).fetchone() if on_postgres else None
            yield
            if on_postgres:
                connection.execute(_COMMIT_SOON)
        # Not interrupted, since that could not tell whether it came too late.
        with (
            current.task.committing if current.task else nullcontext(),
            database.watching(connection, None, timeout, *time_limits, interrupts=False),
        ):
            connection.execute("COMMIT")
    except BaseException:
        if not _rolled_back(database, connection) and which:
            ending = threading.Thread(target=_end, args=(database, which), daemon=True)
            ending.start()
            ending.join(_END_SECONDS)
        raise


def _rolled_back(database: Database, connection: Any) -> bool:
    # PostgreSQL has nothing to undo, so its answer is due at once. A file may take long.
    limit = timedelta(seconds=1) if database.dialect.name == "postgresql" else None
    try:
        with database.watching(connection, None, limit, interrupts=False):
            connection.execute("ROLLBACK")
    except Exception:  # noqa: BLE001 - none had begun, or the connection is gone
        return False
    return True


def _end(database: Database, which: tuple[int, float]) -> None:
    """A server that never heard that we hung up would keep the transaction's locks."""
    with suppress(Exception), closing(database.connect(database.engine)) as pooled:
        pooled.cursor().execute(_END, which)
