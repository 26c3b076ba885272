"""What streamcheck needs of a database's library: connecting, cancelling, listing tables, and reading its errors."""

import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamcheck.config.connections import ConnectionSettings
from streamcheck.engines.statement import Description, Statement
from streamcheck.values.error_text import without_values

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection, Engine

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
    settings: ConnectionSettings = field(compare=False)


class Driver:
    """The defaults suit any DBAPI library that SQLAlchemy knows."""

    packages: tuple[str, ...] = ()
    """The libraries that it is for, as they are imported."""
    extra: str | None = None
    """streamcheck's extra that installs one."""
    logins: tuple[str, ...] = ()
    """Which of a connection's keys for logging in it takes."""
    has_sessions: bool = True
    """False if each request stands alone, so that no connection can expire."""
    confirms_cancel: bool = False
    """Whether a cancel that raises nothing proves that the server is stopping the statement, however slowly."""

    def create_engine(self, url: "URL", use: ConnectionUse, **options: Any) -> "Engine":
        """`options` are those of SQLAlchemy's `create_engine`. A ValueError says what is wrong with the settings."""
        from sqlalchemy import create_engine

        options["connect_args"] = {**options.get("connect_args", {}), **use.settings.connect_args}
        return create_engine(url, **options)

    def execute(self, cursor: Any, begin: str | None, statement: Statement) -> bool:
        """Runs `begin` and leaves the cursor at the statement's rows. True if a transaction is still open."""
        if begin:
            cursor.execute(begin)
        # With no parameters at all, drivers leave % and : alone.
        cursor.execute(commented(statement), *([statement.parameters] if statement.parameters else []))
        return bool(begin)

    def cancel(self, engine: "Engine", connection: Any, cursor: Any) -> None:
        """From another thread, makes the database stop what the connection is running."""
        cancel = getattr(connection, "cancel", None) or getattr(cursor, "cancel", None)
        if cancel is None:
            raise NotImplementedError(f"{package_of(connection)} has no way to cancel a statement")
        cancel()

    def type_of_result(self, column: Sequence[Any]) -> str:
        """The type of one of the columns in a cursor's description. Empty if the library does not say."""
        return ""

    def describe(self, connection: "Connection", parts: Sequence[str]) -> Description:
        """For a dialect that has no SQL for it. A table that is not there has no columns."""
        from sqlalchemy import inspect
        from sqlalchemy.exc import CompileError, NoSuchTableError

        def spelled(sql_type: Any) -> str:
            with suppress(CompileError):
                return str(sql_type.compile(connection.dialect))
            return "other"

        # SQLAlchemy spells a name that the engine keeps in capitals in small letters.
        restore = connection.dialect.denormalize_name if connection.dialect.requires_name_normalize else str
        try:
            found = inspect(connection).get_columns(parts[-1], ".".join(parts[:-1]) or None)
        except NoSuchTableError:
            return Description(())
        return Description(tuple((str(restore(column["name"])), spelled(column["type"])) for column in found))

    def table_names(self, connection: "Connection", schema: str | None) -> list[str]:
        """The tables of `schema`, or of the connection's own."""
        from sqlalchemy import inspect

        catalogue = inspect(connection)
        return catalogue.get_table_names(schema or catalogue.default_schema_name)

    def default_schema(self, connection: "Connection") -> str | None:
        return getattr(connection.dialect, "default_schema_name", None)

    def schema_names(self, connection: "Connection") -> list[str]:
        from sqlalchemy import inspect

        return inspect(connection).get_schema_names()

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
        message = without_values(self.error_text(error), *known, *re.findall(r"\n\nLINE \d+:(.*)", str(error)))
        code = self.error_code(error)
        return f"{message} ({code})" if code and code not in message else message

    def error_code(self, error: Any) -> str | None:
        """What to look the error up by, when its text has to be cut."""
        return None

    def error_text(self, error: Any) -> str:
        # Engines quote the statement under their message, and one that many checks share would only confuse.
        return re.split(r"\n+LINE \d+:", str(error) or type(error).__name__)[0]

    def quotes_no_rows(self, error: Any) -> bool:
        """Whether the error's class or code proves that its text holds no row's value."""
        return isinstance(error, OSError | ImportError)


def commented(statement: Statement) -> str:
    """Its SQL with its dataset in a comment, for an engine that has no tags."""
    return f"/* {tag_of(statement)} */ {statement.sql}" if statement.dataset else statement.sql


def tag_of(statement: Statement) -> str:
    """It is safe in a comment, a header and a list."""
    return ":".join(filter(None, ["streamcheck", re.sub(r"[^\w.-]", "_", statement.dataset, flags=re.ASCII)]))


def hang_up(connection: Any) -> None:
    """Shuts the socket of anything that has a `fileno`."""
    with suppress(Exception), socket.socket(fileno=socket.dup(connection.fileno())) as line:
        line.shutdown(socket.SHUT_RDWR)


def package_of(thing: object) -> str:
    """The library that defines an object's class. Its compiled part may be named with an underscore."""
    return type(thing).__module__.partition(".")[0].lstrip("_")


def inode_of(path: Path) -> int | None:
    """It changes when another file is renamed over this one."""
    with suppress(OSError):
        return path.stat().st_ino
    return None
