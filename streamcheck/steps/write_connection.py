"""A connection that steps write through."""

import os
import threading
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, cast

from streamcheck.engines.catalogue import Column, Kind, Relation, kind_of, name_parts, table_sql
from streamcheck.engines.database import Database, Row, transaction
from streamcheck.engines.errors import Unavailable
from streamcheck.engines.watchdog import raise_if_over
from streamcheck.engines.writing import MARK, engine_of, refuse_path
from streamcheck.steps.errors import StepError
from streamcheck.steps.transforms import Table
from streamcheck.values.errors import StreamcheckError
from streamcheck.values.time_limit import TimeLimit

# By file. DuckDB would let two merges insert the same key, and SQLite would refuse the second writer.
_turns: dict[str, threading.Lock] = defaultdict(threading.Lock)


@dataclass(frozen=True)
class StoredTable:
    """A table's name, and the table if there is one."""

    parts: tuple[str, ...]
    sql: str
    label: str
    columns: tuple[Column, ...] = ()
    ours: bool = False
    """A step created it."""

    @property
    def exists(self) -> bool:
        return bool(self.columns)


class WriteConnection:
    """For one thread at a time. Its temporary tables are the engine's own, so even a crash leaves none behind."""

    def __init__(self, database: Database, zone: str = "UTC", *time_limits: TimeLimit, write: bool = True) -> None:
        self.database = database
        self.dialect = database.dialect
        self.engine = engine_of(database.name, database.url)
        self.zone = zone
        self.changed = 0
        """How many rows its own statements have updated or deleted."""
        # What an error may quote, since it is no row's value.
        self._statement = ""
        self._names: set[str] = set()
        with ExitStack() as cleanup:
            cleanup.enter_context(database.hold(write=write))
            pooled = database.connect(database.writing_engine if write else database.engine, *time_limits)
            cleanup.callback(pooled.invalidate)  # really closes it, which a return to the pool would not
            self.connection = cast("Any", pooled.dbapi_connection)
            if self.engine.name == "postgresql":
                from psycopg import RawCursor

                self.connection.autocommit = True
                self.connection.cursor_factory = RawCursor  # binds $1, and leaves % alone
            self._cleanup = cleanup.pop_all()

    def close(self) -> None:
        self._cleanup.close()

    @contextmanager
    def transaction(self, *time_limits: TimeLimit, timeout: timedelta | None = None) -> Iterator[None]:
        """Commits all that the block wrote, or none of it. A driver's errors come out as MeasureErrors."""
        begin = [statement.format(zone=self.dialect.literal(self.zone)) for statement in self.engine.begin]
        with (
            self._turn(time_limits),
            self.plain_errors(),
            transaction(self.database, self.connection, begin, timeout, *time_limits),
        ):
            yield

    @contextmanager
    def plain_errors(self) -> Iterator[None]:
        try:
            yield
        except StreamcheckError:
            raise
        except Exception as error:  # noqa: BLE001 - each driver has errors of its own
            explained = self.database.explain_error(error, self._statement, *self._names)
            if getattr(self.connection, "broken", False):
                raise Unavailable(f"lost the connection to '{self.database.name}': {explained}") from None
            raise explained from None

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        self._statement = sql
        result = self.connection.execute(sql, *([parameters] if parameters else []))
        return [tuple(row) for row in result.fetchall()] if result.description else []

    def change(self, sql: str) -> int:
        """Runs an INSERT, UPDATE or DELETE, and tells how many rows it changed."""
        self._statement = sql
        result = self.connection.execute(sql)
        rows = int(result.fetchall()[0][0] if result.description else result.rowcount)  # DuckDB answers with a row
        self.changed += 0 if sql.startswith("INSERT") else rows
        return rows

    def count(self, rows: str) -> int:
        return int(self.rows(f"SELECT COUNT(*) FROM {rows}")[0][0])

    def has_any(self, rows: str) -> bool:
        return bool(self.rows(f"SELECT 1 FROM {rows} LIMIT 1"))

    def column(self, name: str, sql_type: str, kind: Kind | None = None) -> Column:
        return Column(name, sql_type, kind or kind_of(sql_type.lower(), self.dialect), self.dialect.quote(name))

    def matches(self, column: Column, pattern: str) -> str:
        return f"({self.engine.matches.format(column.sql, self.dialect.literal(f'^({pattern})$'))})"

    def cast(self, column: Column, target: Column) -> str:
        # A cast to the text column's own type would cut off what is too long, where an insert refuses it.
        if target.kind == "text" or column.type == target.type or not self.engine.enforces_types:
            return column.sql
        # Straight between a float and a decimal, the engines lose digits.
        via_text = {column.kind, target.kind} == {"float", "decimal"}
        return f"CAST({f'CAST({column.sql} AS TEXT)' if via_text else column.sql} AS {target.type})"

    def relation(self, table: StoredTable) -> Relation:
        return Relation(table.sql, table.label, self.dialect, table.columns)

    def parts_of(self, name: str) -> list[str]:
        parts = name_parts(name, self.dialect)
        if parts is None or len(parts) > 3:
            raise StepError(f"{name!r} is not the name of a table")
        return parts

    def schema_of(self, table: Table) -> str | None:
        above = self.parts_of(table.name)[:-1] if table.name else []
        return self.dialect.quote(above[-1]) if above else table.schema

    def identity(self, name: str) -> tuple[str, str]:
        """The schema and the name. Equal for two spellings of one table, such as orders and public.Orders."""
        if found := self._find(name):
            return found[0], found[1]
        *above, table = self.parts_of(name)
        schema = above[-1] if above else self.rows(self.engine.default_schema)[0][0]
        return str(schema).casefold(), table.casefold()

    def look_up(self, name: str, *, to_write: bool = False) -> StoredTable:
        """The table of that name, in whatever letter case. Writers of one table take turns until they commit."""
        parts = self.parts_of(refuse_path(name) if to_write else name)
        if to_write and self.engine.lock:
            self.rows(self.engine.lock.format(name=self.dialect.literal(parts[-1].casefold())))
        found = self._find(name)
        if not found:
            return StoredTable(tuple(parts), table_sql(parts, self.dialect), name)
        *spelled, comment, is_view = found
        if to_write and is_view:
            raise StepError(f"{name} is a view, whose rows are another table's: name that table in `into`")
        parts[-2:] = spelled[-len(parts) :]
        table = StoredTable(tuple(parts), table_sql(parts, self.dialect), name, ours=MARK in (comment or ""))
        return self.described(table)

    def _find(self, name: str) -> Row | None:
        parts, literal = self.parts_of(name), self.dialect.literal
        schema = parts[-2] if len(parts) > 1 else ""
        if not self.engine.has_schema and schema.casefold() not in ("", "main"):
            raise StepError(f"{name}: {self.engine.name} has no schemas")
        found = self.rows(self.engine.find.format(schema=literal(schema), name=literal(parts[-1])))
        found = [row for row in found if row[1] == parts[-1]] or found
        if len(found) > 1:
            raise StepError(
                f"'{name}' could be {' or '.join(sorted(table_sql(row[:2], self.dialect) for row in found))}"
            )
        return found[0] if found else None

    def existing(self, name: str) -> StoredTable:
        table = self.look_up(name)
        if not table.exists:
            raise StepError(f"'{self.database.name}' has no table {name}")
        return table

    def described(self, table: StoredTable) -> StoredTable:
        described = self.ask(self.engine.describe, table)
        self._names.update(table.parts, (row[0] for row in described))
        return replace(table, columns=tuple(self.column(row[0], row[1]) for row in described))

    def ask(self, question: str | None, table: StoredTable) -> list[Row]:
        """The answer to one of the engine's queries about a table. It has no rows if the engine has no such query."""
        if question is None:
            return []
        quoted, schema, name = map(self.dialect.literal, (table.sql, *("", *table.parts)[-2:]))
        return self.rows(question.format(table=table.sql, quoted=quoted, schema=schema, name=name))

    def create(self, table: StoredTable, columns: Sequence[Column]) -> StoredTable:
        """Creates the table, and its schema if need be."""
        if len(table.parts) > 1 and self.engine.has_schema:
            schema = table.parts[-2]
            # Asked first, because even IF NOT EXISTS takes the right to create one.
            if not self.rows(self.engine.has_schema.format(schema=self.dialect.literal(schema))):
                self.rows(f"CREATE SCHEMA IF NOT EXISTS {self.dialect.quote(schema)}")
        for statement in self.engine.create:
            self.rows(statement.format(table=table.sql, columns=_definitions(columns)))
        return replace(self.described(table), ours=True)

    def temporary_name(self, label: str) -> StoredTable:
        name = f"_tmp_{uuid.uuid4().hex[:16]}"
        return StoredTable((name,), self.dialect.quote(name), label)

    def create_temporary(self, label: str, columns: Sequence[Column]) -> StoredTable:
        table = self.temporary_name(label)
        self.rows(f"CREATE TEMPORARY TABLE {table.sql} ({_definitions(columns)})")
        return self.described(table)

    @contextmanager
    def _turn(self, time_limits: Sequence[TimeLimit]) -> Iterator[None]:
        lock = threading.Lock() if self.engine.lock else _turns[os.path.realpath(self.database.url.database or "")]
        while not lock.acquire(timeout=0.05):
            raise_if_over(*time_limits)
        try:
            yield
        finally:
            lock.release()


def _definitions(columns: Sequence[Column]) -> str:
    return ", ".join(f"{column.sql} {column.type}" for column in columns)
