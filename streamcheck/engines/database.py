"""One of the user's databases: its statements and its transactions."""

import json
import logging
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, PoolProxiedConnection, QueuePool, make_url
from sqlalchemy.exc import ArgumentError, NoSuchModuleError

from streamcheck.config.connections import ConnectionSettings
from streamcheck.engines.dialects import dialect_of, driver_named
from streamcheck.engines.drivers import CONNECT_SECONDS, ConnectionUse, Driver, inode_of
from streamcheck.engines.error_messages import connection_message, database_message
from streamcheck.engines.errors import MeasureError, Unavailable
from streamcheck.engines.statement import Answer, Statement
from streamcheck.engines.user_sql import one_statement
from streamcheck.engines.watchdog import GRACE_SECONDS, Threads, watched
from streamcheck.values.errors import StreamcheckError, UsageError
from streamcheck.values.lazy import lazy
from streamcheck.values.numbers import with_short_floats
from streamcheck.values.secrets import redact
from streamcheck.values.time_limit import TimeLimit

LOCK_WAIT_SECONDS = 5
_LEAST_TO_CONNECT = timedelta(seconds=CONNECT_SECONDS)

T = TypeVar("T")
Work = Callable[[Engine, PoolProxiedConnection, Any], tuple[T, bool]]
"""Given a connection and its cursor, it gives a result and says whether it left a transaction open."""

log = logging.getLogger(__name__)


class _Disconnected(Unavailable):
    """A pooled connection had died; a new one may well work."""


class Database:
    """Thread-safe. Use it inside `hold`, which decides how long a file that locks others out stays open."""

    def __init__(self, name: str, settings: ConnectionSettings, folder: Path, database: str | None = None) -> None:
        url = make_url(settings.url)
        self.name = name
        self.settings = settings
        self.dialect = dialect_of(url.drivername)
        self.url = self.dialect.url_of_database(url, database) if database else url
        self.threads = Threads(settings.max_connections, f"streamcheck-{name}")
        """Statements run here, which keeps them within `max_connections`."""
        self.tables_with_own_types: set[str] = set()
        """Those for which the dialect's `quick_describe` was not enough, and is not tried again."""
        self._folder = folder
        self._locks_writers_out = self.dialect.locks_file(url)
        self._engines: dict[ConnectionUse, Engine] = {}
        self._holding = threading.Condition()
        self._holders = self._waiting_writers = 0
        self._writable = False
        self._held_inode: int | None = None

    @contextmanager
    def hold(self, *, write: bool = False) -> Iterator[None]:
        """Keeps such a file open, read-only unless some caller writes, and closes it when the last one leaves."""
        if not self._locks_writers_out:
            yield
            return
        with self._holding:
            # A loader may rename a new file over the open one. The wait is short, since the holder may wait for us.
            if not self._holding.wait_for(lambda: self._held_inode in (None, self._inode), LOCK_WAIT_SECONDS):
                raise Unavailable(f"connection '{self.name}': its file was replaced, and a run still has the old one")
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
            self._held_inode = self._held_inode or self._inode
        try:
            yield
        finally:
            with self._holding:
                self._holders -= 1
                if not self._holders:
                    self._disconnect()
                    self._writable, self._held_inode = False, None
                    self._holding.notify_all()

    @property
    def _inode(self) -> int | None:
        return inode_of(Path(self.url.database or ""))

    @property
    def is_absent_file(self) -> bool:
        return self.dialect.is_file and not Path(self.url.database or "").exists()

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
        return self._call(lambda _, pooled, cursor: self._answer(statement, pooled, cursor), statement, time_limits)

    def inspect(self, ask: Callable[[Connection], T], about: str, *time_limits: TimeLimit) -> T:
        """The same for a question to the catalogue through the library. Its errors may repeat `about`."""
        return self._call(
            lambda engine, pooled, _: (ask(Connection(engine, pooled)), True), Statement(about), time_limits
        )

    def connect(self, engine: Engine, *time_limits: TimeLimit) -> PoolProxiedConnection:
        """A DBAPI connection. It waits briefly for a file that another process has locked."""
        pooled = self._check_out(engine, time_limits, None)
        if self.dialect.is_file and "zone" in pooled.info:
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
            return self._hang_up(connection, reached=not is_new or self.driver.has_reached_server(cursor))

        return watched(
            (lambda: self.driver.cancel(self.engine, connection, cursor)) if interrupts else None,
            timeout or self.settings.timeout,
            *time_limits,
            hang_up=None if self.dialect.is_file else stop_waiting,
            is_confirmed=self.driver.confirms_cancel,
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
        with nullcontext() if self.dialect.is_file else watched(None, limit, *time_limits, hang_up=self._hang_up):
            try:
                return self._connect(engine)
            except Exception as error:  # noqa: BLE001 - each driver has errors of its own
                cause = connection_message(error)
        file = f" ({self.url.database})" if self.dialect.is_file and str(self.url.database) not in cause else ""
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
        self.driver.hang_up(connection)
        with self._holding:
            old, self._engines = self._engines, {}
        for engine in old.values():
            threading.Thread(target=engine.dispose, daemon=True).start()  # a driver's close may block too
        return None if reached else Unavailable(f"cannot connect to '{self.name}': it did not answer in time")

    def _call(self, work: Work[T], statement: Statement, time_limits: tuple[TimeLimit, ...]) -> T:
        def call() -> T:
            with suppress(_Disconnected):
                return self._call_once(work, statement, time_limits)
            self.engine.dispose()  # the pool's other connections are as old
            return self._call_once(work, statement, time_limits)

        return self.threads.run(call, time_limits=time_limits)

    def _call_once(self, work: Work[T], statement: Statement, time_limits: tuple[TimeLimit, ...]) -> T:
        engine = self.engine
        pooled = self._check_out(engine, time_limits, statement.timeout)
        connection: Any = pooled.dbapi_connection
        is_new, pooled.info["used"] = "used" not in pooled.info, True
        try:
            cursor = connection.cursor()
            with self.watching(connection, cursor, statement.timeout, *time_limits, is_new=is_new):
                result, still_open = work(engine, pooled, cursor)
                cursor.close()
            if still_open and self.dialect.begin and not self._ends_cleanly(engine, pooled):
                pooled.invalidate()
            return result
        except StreamcheckError:
            pooled.invalidate()
            raise
        except Exception as error:  # noqa: BLE001 - each driver has errors of its own
            # Not every library can tell an expired session by its error, so the session itself is asked.
            is_known_lost = engine.dialect.is_disconnect(error, connection, None)  # type: ignore[arg-type]
            if is_known_lost or not self._ends_cleanly(engine, pooled):
                pooled.invalidate()
                if not self.dialect.is_file:
                    cause = database_message(error, statement.sql)
                    raise _Disconnected(f"lost the connection to '{self.name}': {cause}") from None
            raise self.explain_error(error, statement.sql) from None
        finally:
            pooled.close()

    def _answer(self, statement: Statement, pooled: PoolProxiedConnection, cursor: Any) -> tuple[Answer, bool]:
        begin, zone = self.dialect.begin, self.dialect.zone_setting(statement.timezone, statement.at)
        if zone and not self.dialect.zone_outlasts_transaction:
            begin = f"{begin}; {zone}"
        elif zone:
            _set_zone(pooled, cursor, zone)
        still_open = self.driver.execute(cursor, begin, statement)
        rows = [tuple(row) for row in cursor.fetchmany(statement.max_rows)]
        columns = cursor.description or ()  # some drivers work it out anew each time
        names, types = tuple(column[0] for column in columns), tuple(map(self.driver.type_of_result, columns))
        if statement.is_users_own and "json" in types:  # as text, its `false` would be true
            rows = [tuple(map(_json_scalar, row, types)) for row in rows]
        return Answer(with_short_floats(rows, types), names, types), still_open

    def _ends_cleanly(self, engine: Engine, pooled: PoolProxiedConnection) -> bool:
        """Ends any transaction, and says whether the connection can be used again."""
        connection: Any = pooled.dbapi_connection
        try:
            if self.dialect.begin:
                cursor = connection.cursor()
                with self.watching(connection, cursor, timedelta(seconds=GRACE_SECONDS)):
                    cursor.execute("ROLLBACK")
            elif self.driver.has_sessions and not self.dialect.is_file:
                with self.watching(connection, None, _LEAST_TO_CONNECT, interrupts=False):
                    return engine.dialect.do_ping(connection)
        except Exception:  # noqa: BLE001 - the statement's own outcome is the one to report
            return False
        return True

    def _is_passing(self, error: Exception) -> bool:
        code = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
        return any(re.search(self.dialect.passing_fault, text) for text in (str(code), str(error)))

    def _engine(self, *, for_checks: bool, read_only: bool) -> Engine:
        use = ConnectionUse(self._folder, for_checks, read_only, self.settings)
        with self._holding:
            if use not in self._engines:
                self._engines[use] = self._create_engine(use)
            return self._engines[use]

    def _create_engine(self, use: ConnectionUse) -> Engine:
        options: dict[str, Any] = {"poolclass": QueuePool, "pool_size": self.settings.max_connections}
        options |= {"max_overflow": -1, "pool_use_lifo": True, "pool_pre_ping": not use.for_checks}
        if use.for_checks and self.dialect.begin:
            options["pool_reset_on_return"] = None
        for key in set(self.settings.logins) - set(self.driver.logins):
            takes = " or ".join([*(f"`{login}`" for login in self.driver.logins), "a login in its URL"])
            raise MeasureError(f"connection '{self.name}': {self.dialect.name} takes no `{key}`, but {takes}")
        try:
            return self.driver.create_engine(self.url, use, **options)
        except (ImportError, NoSuchModuleError) as error:
            extra = self.dialect.driver and self.dialect.driver.extra
            fix = f"install streamcheck's `{extra}` extra" if extra else "install its driver"
            raise MeasureError(f"cannot open a {self.dialect.name} database ({error}): {fix}") from None
        except UsageError as error:  # it is a ValueError too
            raise MeasureError(f"connection '{self.name}': {error}") from None
        except (ArgumentError, ValueError) as error:
            cause = redact(" ".join(str(error).split()))
            raise MeasureError(f"the URL does not suit {self.dialect.name}: {cause}") from None

    @lazy
    def driver(self) -> Driver:
        return self.dialect.driver or driver_named(self.url.get_driver_name())

    def _disconnect(self) -> None:
        for engine in list(self._engines.values()):
            engine.dispose()


def _json_scalar(cell: Any, spelled: str) -> Any:
    is_scalar = spelled == "json" and isinstance(cell, str) and re.fullmatch(r"true|false|null|-?\d[\d.eE+-]*", cell)
    return json.loads(cell) if is_scalar else cell


def _set_zone(pooled: PoolProxiedConnection, cursor: Any, setting: str) -> None:
    """Datasets in different zones share connections."""
    if pooled.info.get("zone") != setting:
        cursor.execute(setting)
        if cursor.description:
            cursor.fetchall()  # an engine may apply it only once its answer is read
        pooled.info["zone"] = setting
