"""What streamcheck needs of a database's library: connecting, cancelling, and reading its errors."""

import re
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamcheck.values.error_text import without_values

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

CONNECT_SECONDS = 10
STATES_NOT_ABOUT_ROWS = ("08", "25", "28", "2B", "3D", "40", "42501", "53", "55", "57", "58")
"""SQLSTATE classes about the session or the server: connecting, rights, transactions, resources, locks, shutdowns."""


@dataclass(frozen=True)
class ConnectionUse:
    """What connections are opened for."""

    folder: Path
    """The config's, where relative paths start."""
    for_checks: bool
    """Checks leave transactions to the dialect's `begin`."""
    read_only: bool
    """A database file is to be opened so."""


class Driver:
    """The defaults suit any DBAPI library that SQLAlchemy knows."""

    packages: tuple[str, ...] = ()
    """The libraries that it is for, as they are imported."""
    extra: str | None = None
    """streamcheck's extra that installs one."""

    def create_engine(self, url: "URL", use: ConnectionUse, **options: Any) -> "Engine":
        """`options` are those of SQLAlchemy's `create_engine`."""
        from sqlalchemy import create_engine

        return create_engine(url, **options)

    def execute(self, cursor: Any, begin: str | None, sql: str, parameters: Any) -> bool:
        """Runs `begin` and leaves the cursor at the rows of `sql`. True if a transaction is still open."""
        if begin:
            cursor.execute(begin)
        # With no parameters at all, drivers leave % and : alone.
        cursor.execute(sql, *([parameters] if parameters else []))
        return bool(begin)

    def cancel(self, engine: "Engine", connection: Any, cursor: Any) -> None:
        """From another thread, makes the database stop what the connection is running."""
        (connection if hasattr(connection, "cancel") else cursor).cancel()

    def hang_up(self, connection: Any) -> None:
        """From another thread, wakes the one that waits on the connection. It must not block."""
        hang_up(connection)

    def has_reached_server(self, cursor: Any) -> bool:
        """About the first statement of a connection, for a library that connects only then."""
        return True

    def error_message(self, error: Any, *known: str) -> str:
        """The error's text, without rows' values. `known` is what it may repeat."""
        if self.quotes_no_rows(error):
            return self.error_text(error)
        return without_values(self.error_text(error), *known, *re.findall(r"\n\nLINE \d+:(.*)", str(error)))

    def error_text(self, error: Any) -> str:
        # Engines quote the statement under their message, and one that many checks share would only confuse.
        return re.split(r"\n+LINE \d+:", str(error) or type(error).__name__)[0]

    def quotes_no_rows(self, error: Any) -> bool:
        """Whether the error's class or code proves that its text holds no row's value."""
        return isinstance(error, OSError | ImportError)


def hang_up(connection: Any) -> None:
    """Shuts the socket of anything that has a `fileno`."""
    with suppress(Exception), socket.socket(fileno=socket.dup(connection.fileno())) as line:
        line.shutdown(socket.SHUT_RDWR)


def package_of(thing: object) -> str:
    """The library that defines an object's class. Its compiled part may be named with an underscore."""
    return type(thing).__module__.partition(".")[0].lstrip("_")
