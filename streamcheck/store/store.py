"""The store's connections and transactions. The modules beside this one hold the statements, a table or two each."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, inspect, make_url, select
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_random_exponential

from streamcheck.engines.error_messages import database_message
from streamcheck.store.schema import REVISION, VERSION_TABLE, Upsert, facts
from streamcheck.values.errors import StreamcheckError, UsageError
from streamcheck.values.secrets import redact

BUSY_SECONDS = 30
# An engine begins no transaction by itself, which saves a lone read two round trips.
_POOL: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "pool_size": 8, "max_overflow": 4}
# A landing is acknowledged once it is committed, so a commit has to survive a power cut.
_SQLITE_SESSION = "PRAGMA synchronous = FULL"
_MIGRATION_LOCK = 0x73747265616D  # any number that other users of the database are unlikely to lock
_READ_ONLY = "25006"
_READ_ONLY_SECONDS = 5  # a worker tries to write more often than this
_ADD_FACT = Upsert(facts)
_alembic_globals = threading.Lock()


class StoreError(StreamcheckError):
    """The store cannot be used as it is."""


class StoreUnavailable(StoreError):
    """The store could not be reached, or was busy. Trying again may help."""

    is_outage = True


class NewerStore(StoreError):
    """A later version has migrated the store, so this one must leave it alone."""


with_retries = retry(
    retry=retry_if_exception_type(StoreUnavailable),
    stop=stop_after_delay(BUSY_SECONDS),
    wait=wait_random_exponential(0.05, 2),
    reraise=True,
)
"""For work that is under way, and would be a pity to lose to a restart of the store."""


class Store:
    """Safe to share between threads. It connects on first use.

    With `create=False` it neither creates nor migrates anything. With `allow_older` it reads a store from an older
    streamcheck as it is, and `is_older` says so.
    """

    def __init__(self, url: str, *, create: bool = True, allow_older: bool = False) -> None:
        parsed = make_url(url)
        self.engine = _engine(parsed)
        self.file = Path(str(parsed.database)) if self.engine.name == "sqlite" else None
        self.name = str(self.file or parsed.set(query={}))
        self._create = create
        self._allow_older = allow_older
        self._opened = self.is_older = False
        self._newer_revision: str | None = None
        self._read_only_at = float("-inf")
        # SQLite makes a second writer sleep and poll. Threads of one process can queue without that delay.
        self._one_writer = threading.Lock() if self.file else nullcontext()

    @property
    def is_read_only(self) -> bool:
        """Whether it has just refused a write as read-only. This asks the database nothing."""
        return time.monotonic() < self._read_only_at + _READ_ONLY_SECONDS

    def exists(self) -> bool:
        return self._opened or self._revision() is not None

    def open(self) -> None:
        """Create the store, or bring it up to date. Any number of processes may do so at once."""
        self.raise_if_outdated()
        if self._opened:
            return
        revision = self._revision()
        self._refuse_newer(revision)
        self.is_older = self._allow_older and revision not in (None, REVISION)
        if revision != REVISION and not self.is_older:
            if not self._create:
                state = "is from an older streamcheck" if revision else "does not exist yet"
                raise StoreError(f"the store {self.name} {state}; `streamcheck run` or a worker sets it up")
            self._migrate()
        self._opened = not self.is_older  # it may be migrated meanwhile

    def raise_if_outdated(self) -> None:
        """Raises NewerStore if opening or a write has ever found a newer schema. It asks the database nothing."""
        if self._newer_revision:
            raise NewerStore(
                f"the store {self.name} was written by a newer streamcheck (its schema is {self._newer_revision}, "
                f"and this version knows up to {REVISION}). It was left untouched; upgrade streamcheck"
            )

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A connection on which each statement sees what was committed before it."""
        self.open()
        with self._connection() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction. To write anything of a dataset, begin with `datasets.lock`.

        It may have committed although it raises StoreUnavailable.
        """
        self.open()
        with self._transaction() as connection:
            self._refuse_newer(_revision_in(connection))
            yield connection

    def remember(self, key: str, value: str) -> str:
        """Keep `value` for good, unless `key` has one already. Returns the one that is kept."""
        with self.writing() as connection:
            _ADD_FACT.run(connection, [{"key": key, "value": value}])
            return str(connection.scalar(select(facts.c.value).where(facts.c.key == key)))

    def mark(self, kind: str, names: Iterable[str]) -> None:
        """Keep these names for good, as in a set."""
        with self.writing() as connection:
            _ADD_FACT.run(connection, [{"key": f"{kind}:{name}", "value": ""} for name in names])

    def marked(self, kind: str) -> set[str]:
        with self.reading() as connection:
            keys = connection.scalars(select(facts.c.key).where(facts.c.key.startswith(f"{kind}:")))
            return {key.removeprefix(f"{kind}:") for key in keys}

    def close(self) -> None:
        self.engine.dispose()

    def _revision(self) -> str | None:
        if self.file and not self.file.exists():
            return None
        with self._connection() as connection:
            return _revision_in(connection) if inspect(connection).has_table(VERSION_TABLE) else None

    def _refuse_newer(self, revision: str | None) -> None:
        # Revisions are numbered, so an unknown one needs no Alembic to be recognised.
        if revision is not None and revision > REVISION:
            self._newer_revision = revision
            self.raise_if_outdated()

    def _migrate(self) -> None:
        if self.file:
            try:
                self.file.parent.mkdir(parents=True, exist_ok=True)
                self.file.touch()
            except OSError as error:
                raise StoreError(f"cannot create the store {self.name}: {error.strerror}") from None
            self._use_write_ahead_log()
        with self._transaction(long=True) as connection:
            if not self.file:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
                if inspect(connection).has_table(VERSION_TABLE):
                    # Every write reads this table first, so each is over before the migration, or sees its revision.
                    connection.exec_driver_sql(f"LOCK TABLE {VERSION_TABLE}")
            upgrade(connection)

    @with_retries  # SQLite does not wait its turn for this statement
    def _use_write_ahead_log(self) -> None:
        with self._connection() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    @contextmanager
    def _transaction(self, *, long: bool = False) -> Iterator[Connection]:
        """The statements of a `long` one have no time limit."""
        with self._one_writer, self._connection() as connection:
            driver: Any = connection.connection.dbapi_connection
            with nullcontext("BEGIN IMMEDIATE") if self.file else driver.beginning(long=long) as begin:
                connection.exec_driver_sql(begin)
                yield connection
                connection.commit()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except exc.TimeoutError as error:
            raise StoreUnavailable(f"the store {self.name} is busy: all its connections are in use") from error
        except exc.DBAPIError as error:
            cause = database_message(error, error.statement or "")
            passing = error.connection_invalidated or isinstance(error, exc.OperationalError | exc.InterfaceError)
            if getattr(error.orig, "sqlstate", None) == _READ_ONLY:
                passing, cause = True, f"it is read-only ({cause})"
                self._read_only_at = time.monotonic()
                self.engine.dispose()  # after a failover, only a new connection reaches the new primary
            kind = StoreUnavailable if passing else StoreError
            raise kind(redact(f"cannot use the store {self.name}: {cause}")) from error


def _engine(url: URL) -> Engine:
    if url.get_backend_name() == "postgresql":
        try:
            from streamcheck.store.postgres import postgres_engine
        except ImportError:
            raise UsageError("a PostgreSQL store needs a driver: pip install 'streamcheck[postgres]'") from None
        return postgres_engine(url, **_POOL)
    if url.get_backend_name() != "sqlite" or not url.database or url.database.startswith(":memory:"):
        raise UsageError("`store` must be a SQLite file, such as sqlite:///streamcheck.db, or a PostgreSQL database")
    engine = create_engine(url, connect_args={"timeout": BUSY_SECONDS}, **_POOL)
    event.listen(engine, "connect", lambda connection, _: connection.cursor().execute(_SQLITE_SESSION))
    return engine


def upgrade(connection: Connection) -> None:
    """Run the scripts in `migrations`, within the caller's transaction."""
    from alembic import command  # slow to import, and seldom needed
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "streamcheck.store:migrations")
    with _alembic_globals:
        command.upgrade(config, "head")


def _revision_in(connection: Connection) -> str | None:
    revision: str | None = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
    return revision
