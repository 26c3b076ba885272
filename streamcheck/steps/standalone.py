"""Transforms that are called from plain Python, outside any run."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from streamcheck.config.connections import ConnectionSettings
from streamcheck.config.loader import load_config
from streamcheck.engines.database import Database
from streamcheck.engines.dialects import dialect_of
from streamcheck.engines.writing import StoredTable, WriteConnection
from streamcheck.steps.errors import StepError
from streamcheck.steps.querying import run_query
from streamcheck.steps.replacing import replace_rows
from streamcheck.steps.rows import TableRows
from streamcheck.steps.slices import Slice
from streamcheck.steps.transforms import Query, Table
from streamcheck.values.errors import StreamcheckError, UsageError, did_you_mean


class _Session:
    """A connection that stays open for as long as a call or a temporary table needs it."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.conn: WriteConnection | None = None
        self.users = 0
        self.abandoned: list[StoredTable] = []
        self.lock = threading.RLock()

    @contextmanager
    def transaction(self) -> Iterator[WriteConnection]:
        with self.lock:
            self.users += 1
            try:
                self.conn = self.conn or WriteConnection(self.database)
                with self.conn.transaction():
                    yield self.conn
            finally:
                self.release()

    def release(self, table: StoredTable | None = None) -> None:
        """The garbage collector may call this at any moment, so a table is only noted here and dropped later."""
        self.abandoned += [table] if table else []
        with self.lock:
            self.users -= 1
            if self.conn and not self.users:
                self.conn.close()
                self.database.close()
                self.conn, self.abandoned = None, []
            elif self.conn and table is None:
                self._drop_abandoned(self.conn)

    def _drop_abandoned(self, conn: WriteConnection) -> None:
        with suppress(StreamcheckError), conn.plain_errors():  # at worst they go with the connection
            while self.abandoned:
                conn.rows(f"DROP TABLE IF EXISTS {self.abandoned.pop().sql}")


class Temporary:
    """Keeps a temporary table's connection open."""

    def __init__(self, session: _Session, table: StoredTable) -> None:
        self.session = session
        self.table = table
        session.users += 1
        self.close = weakref.finalize(self, session.release, table)


_sessions: weakref.WeakValueDictionary[str, _Session] = weakref.WeakValueDictionary()
_sessions_lock = threading.Lock()


def run_transform(query: Query, label: str, output: Table, connection: str | None) -> Table:
    first = query.tables[0] if query.tables else Table()
    output = replace(
        output,
        connection=output.connection or connection or first.connection,
        database=output.database or first.database,
        schema=output.schema or first.schema,
    )
    session = _session_of(output)
    for table in query.tables:
        at_home = replace(table, connection=table.connection or output.connection)
        if _session_of(replace(at_home, database=table.database or output.database)) is not session:
            raise UsageError(f"{label}: all its tables must be in one database, and {table.name} is in another")
    with session.transaction() as conn:
        schema = conn.schema_of(first.name, first.schema)
        result = run_query(conn, query, label, lambda table: _resolve(conn, table, schema), {})
        if not output.name:
            name, temporary = result.parts[0], Temporary(session, result)
            return replace(output, name=name, schema=output.schema or schema, _temporary=temporary)
        output = replace(output, schema=output.schema or schema)
        rows = TableRows(conn, result, from_query=True)
        replace_rows(conn, conn.look_up(_full_name(conn, output), to_write=True), rows, Slice())
        conn.rows(f"DROP TABLE {result.sql}")
    return output


def read_rows(table: Table) -> list[dict[str, Any]]:
    with _session_of(table).transaction() as conn:
        stored = _resolve(conn, table, None)
        names = [column.name for column in stored.columns]
        return [dict(zip(names, row, strict=True)) for row in conn.rows(f"SELECT * FROM {stored.sql}")]


def _resolve(conn: WriteConnection, table: Table, default_schema: str | None) -> StoredTable:
    if table._temporary:
        if not table._temporary.close.alive:
            raise StepError(f"the temporary table of {table._temporary.table.label} has been closed")
        return table._temporary.table
    beside_first = conn.look_up(_full_name(conn, replace(table, schema=table.schema or default_schema)))
    return beside_first if beside_first.exists else conn.existing(_full_name(conn, table))


def _full_name(conn: WriteConnection, table: Table) -> str:
    takes_schema = table.schema and conn.dialect.has_schema and len(conn.parts_of(table.name)) == 1
    return f"{table.schema}.{table.name}" if takes_schema else table.name


def _session_of(table: Table) -> _Session:
    if table._temporary:
        return table._temporary.session
    name, settings, folder = _connection(table.connection)
    database = Database(name, settings, folder, None if dialect_of(settings.url).is_file else table.database)
    with _sessions_lock:
        return _sessions.setdefault(database.url.render_as_string(hide_password=False), _Session(database))


def _connection(written: str | None) -> tuple[str, ConnectionSettings, Path]:
    if written is None:
        raise UsageError("no connection: give one to the first Table, to output_table or to @transform")
    if "://" in written:
        try:
            settings = ConnectionSettings.model_validate(written, context={"folder": Path.cwd()})
        except ValidationError as error:  # its own text would quote the URL, password and all
            raise UsageError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        return written.partition(":")[0], settings, Path.cwd()
    config = load_config(os.environ.get("STREAMCHECK_CONFIG") or "streamcheck.yaml")
    if written not in config.connections:
        raise UsageError(f"there is no connection '{written}'{did_you_mean(written, config.connections)}")
    return written, config.connections[written], config.folder
