"""A connection to a PostgreSQL store that notices when its server has fallen silent.

No time limit can tell silence from a slow statement, so after a short wait it asks the server on a new connection.
"""

import logging
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, Self
from uuid import uuid4

import psycopg
from sqlalchemy import URL, Engine, create_engine, event

from streamcheck.engines.drivers import hang_up
from streamcheck.store.owners import SESSION_NAME, SILENT_SECONDS

log = logging.getLogger(__name__)

STATEMENT_SECONDS = 30
ASK_AFTER_SECONDS = 2.0
_DEFAULT_OPTIONS = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": STATEMENT_SECONDS * 1000}
_CONNECT_TO_ASK_SECONDS = 2
# The server ends a usual statement before this, unless the backend itself is frozen.
_MOST_SECONDS = STATEMENT_SECONDS + 5
_IS_WORKING = (
    "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = %s "
    "AND state IN ('active', 'disabled') AND wait_event_type IS DISTINCT FROM 'Client')"
)


def postgres_engine(url: URL, **pool: Any) -> Engine:
    defaults = {name: value for name, value in _DEFAULT_OPTIONS.items() if name not in url.query}
    engine = create_engine(url.set(drivername="postgresql+psycopg"), connect_args=defaults, pool_pre_ping=True, **pool)

    @event.listens_for(engine, "do_connect")
    def connect(_: object, __: object, arguments: list[Any], options: dict[str, Any]) -> "StoreConnection":
        # Of several hosts, the primary. A single one may be a replica, which will do for commands that only read.
        primary = {"target_session_attrs": "read-write"} if "," in str(options.get("host")) else {}
        return StoreConnection.open(*arguments, **primary | options)

    return engine


class StoreConnection(psycopg.Connection[Any]):
    _is_long = False
    _begin = "BEGIN ISOLATION LEVEL READ COMMITTED"
    _name: str | None = None  # a connection that only asks about another has none
    _connect: Callable[..., "StoreConnection"]
    _was_silent_for: float | None = None

    @classmethod
    def open(cls, *arguments: Any, **options: Any) -> Self:
        # A name of its own finds its backend, also behind a pooler.
        name = f"{SESSION_NAME} {uuid4().hex[:12]}"
        connect = partial(cls.connect, *arguments, **options)
        self = connect(application_name=name, autocommit=True)
        self._name, self._connect = name, connect
        settings = (
            f"idle_in_transaction_session_timeout = '{SILENT_SECONDS}s'",
            f"statement_timeout = '{STATEMENT_SECONDS}s'",
            f"application_name = '{name}'",
        )
        try:
            # A pooler makes up the process id that it greets with. Its backends are shared, and must be left as found.
            if self.execute("SELECT pg_backend_pid()").fetchall() == [(self.info.backend_pid,)]:
                self.execute("; ".join(f"SET {each}" for each in settings))
            else:
                self._begin += "".join(f"; SET LOCAL {each}" for each in settings)
                self.prepare_threshold = None
        except BaseException:
            self.close()
            raise
        return self

    @contextmanager
    def beginning(self, *, long: bool) -> Iterator[str]:
        """Gives the SQL that begins the block's transaction. A `long` one goes on while the server works on it."""
        self._is_long = long
        try:
            yield self._begin + "; SET LOCAL statement_timeout = 0" * long
        finally:
            self._is_long = False

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        """psycopg does all its waiting here, and resumes `gen` ten times a second even if nothing has come."""
        try:
            return super().wait(self._watching(gen), *arguments, **options)
        except psycopg.OperationalError:
            if self._was_silent_for is None:
                raise
            raise psycopg.OperationalError(f"it did not answer for {self._was_silent_for:.0f} s") from None

    def _watching(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        try:
            wanted = next(steps)
            heard = asked = time.monotonic()
            is_lost = False
            while True:
                ready = yield wanted
                now = time.monotonic()
                if ready:
                    heard, asked, is_lost = now, now, False
                elif is_lost:  # only now, since the answer may have come while we asked
                    self._hang_up(now - heard)
                elif now - asked > ASK_AFTER_SECONDS:
                    is_lost = not ((self._is_long or now - heard < _MOST_SECONDS) and self._is_worked_on())
                    asked = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as done:
            return done.value

    def _is_worked_on(self) -> bool:
        if self._name is None:
            return False
        # A server or pooler with no connection to spare cannot say. Long work would never end if that cut it short.
        try:
            other = self._connect(
                application_name="streamcheck", autocommit=True, connect_timeout=_CONNECT_TO_ASK_SECONDS
            )
        except psycopg.OperationalError as error:
            return self._is_long and any(words in str(error) for words in ("too many", "slots are reserved"))
        with closing(other):
            try:
                return other.execute(_IS_WORKING, [self._name]).fetchall() == [(True,)]
            except psycopg.Error:
                return self._is_long

    def _hang_up(self, seconds: float) -> None:
        if self._name:
            log.warning("the store has not answered for %.0f s; connecting anew", seconds)
        self._was_silent_for = seconds
        hang_up(self)
