"""Rows on their way into a table: from another table, or through the embedded DuckDB."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from typing import Any, NamedTuple

import duckdb

from streamcheck.engines.catalogue import NUMERIC, Column
from streamcheck.engines.dialects.duckdb import DUCKDB_SETTINGS
from streamcheck.engines.watchdog import watched
from streamcheck.engines.writing import BulkRows, StoredTable, WriteConnection
from streamcheck.readers.files.conversion import Reading, duckdb_kind
from streamcheck.readers.files.sql import literal, quoted
from streamcheck.steps.errors import StepError
from streamcheck.values.time_limit import TimeLimit

Pairs = Mapping[Column, Column]
"""Columns of a table, each with the incoming column that fills it."""
Stamps = Mapping[Column, str]
"""Columns of a table, each with the literal that fills it."""


class Spellings(NamedTuple):
    """What became of a file's text, by the names of the columns that now hold its values."""

    declared_text: Set[str] = frozenset()
    """file_options.types makes these text."""
    lost: Set[str] = frozenset()
    """These got a type from their values that may not print them as they were written."""
    untyped: Set[str] = frozenset()
    """These are text only because they have had no value yet."""


class Rows(ABC):
    label: str
    spellings = Spellings()
    from_query: bool = False
    """They are a transform's result, which may add columns to a user's table and be rounded to a decimal's scale."""

    @abstractmethod
    def columns(self, meant_for: Sequence[Column] = ()) -> list[Column]:
        """Their columns in the target engine's types, read as the kinds in `meant_for`. An empty one is "unknown"."""

    def needs_text(self, column: Column, target: Column) -> bool:
        """Whether a text column holds codes, such as 007, and not just a stray word among `target`'s values."""
        return False

    @abstractmethod
    def would_change(self, column: Column, target: Column) -> bool:
        """Whether `target`'s type would change any of the column's values."""

    @abstractmethod
    def insert(self, table: StoredTable, pairs: Pairs, stamps: Stamps) -> int:
        """Gives the number of rows. Refuses a value that its column's type would change."""


class TableRows(Rows):
    def __init__(
        self,
        conn: WriteConnection,
        table: StoredTable,
        condition: str = "1 = 1",
        *,
        from_query: bool = False,
        keys: Collection[Column] = (),
        spellings: Spellings = Rows.spellings,
    ) -> None:
        self.label = table.label
        self.from_query = from_query
        self.sql = f"{table.sql} WHERE {condition}"
        self._conn = conn
        self._table = table
        self._keys = keys
        self.spellings = spellings

    def columns(self, meant_for: Sequence[Column] = ()) -> list[Column]:
        return list(self._table.columns)

    def needs_text(self, column: Column, target: Column) -> bool:
        # A key that is stored as a fraction has lost its spelling, so as text it might not match the next file's.
        if column in self._keys and target.kind != "integer":
            return False
        if column.name in self.spellings.declared_text:
            return True
        if target.kind not in NUMERIC:
            return False
        is_number = self._conn.matches(column, r" *[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)? *")
        if self._conn.has_any(f"{self.sql} AND NOT {is_number}"):
            raise StepError(
                f"{self.label} has a value in the column {column.name!r} that is not a number, as those of the target "
                "are; repair it, or if the column is text, say so in the load's file_options.types"
            )
        return True

    def would_change(self, column: Column, target: Column) -> bool:
        changes = self._conn.dialect.loss(column, target, rounds=self.from_query)
        return bool(changes) and self._conn.has_any(f"{self.sql} AND ({changes})")

    def require_fit(self, column: Column, target: Column) -> None:
        if self.would_change(column, target):
            raise misfit(self.label, column, target)

    def insert(self, table: StoredTable, pairs: Pairs, stamps: Stamps) -> int:
        for target, column in pairs.items():
            self.require_fit(column, target)
            if target.kind == "text" != column.kind and column.name in self.spellings.lost:
                kind = "decimal" if column.kind == "float" else column.kind
                raise StepError(
                    f"the column {column.name!r} of {self.label} was loaded as {kind}, so a text column would "
                    f"not get it as the file has it: in the load's file_options.types, give it the type text, or "
                    f"{kind} if its spelling does not matter"
                )
        values = {target: self._conn.cast(column, target) for target, column in pairs.items()} | dict(stamps)
        into = f"{table.sql} ({', '.join(target.sql for target in values)})"
        return self._conn.change(
            f"{self._conn.dialect.insert} {into} SELECT {', '.join(values.values())} FROM {self.sql}"
        )


def misfit(label: str, column: Column, target: Column) -> StepError:
    return StepError(
        f"{label} has a value in the column {column.name!r} that the type {target.type.lower()} would change; give the "
        "table's column a type that holds it, or load the column as another type with file_options.types"
    )


@contextmanager
def embedded_duckdb(zone: str, *time_limits: TimeLimit) -> Iterator[duckdb.DuckDBPyConnection]:
    # Two threads keep the one that takes the rows busy. More, or rows kept in order, would only take memory.
    settings: dict[str, Any] = {"threads": 2, "preserve_insertion_order": False, "temp_directory": ""}
    settings["async_threads"] = 0  # or rows pile up in memory while a slower database takes them
    settings["disabled_optimizers"] = "common_subexpressions"  # it takes seconds on a few hundred columns
    with duckdb.connect(config=DUCKDB_SETTINGS | settings) as reader, watched(reader.interrupt, None, *time_limits):
        reader.execute(f"SET TimeZone = {literal(zone)}; SET enable_progress_bar = false")
        yield reader


class ReaderRows(Rows):
    """Rows that the embedded DuckDB reads."""

    def __init__(self, conn: WriteConnection, reader: duckdb.DuckDBPyConnection, label: str) -> None:
        self.label = label
        self._conn = conn
        self._reader = reader
        self._reading = Reading("", "", {}, frozenset())
        self._meant_for: Sequence[Column] = ()
        self._columns: list[Column] | None = None
        self._names: dict[str, str] = {}  # as the engine will keep them, to what DuckDB calls them

    @abstractmethod
    def _read(self, meant_for: Sequence[Column]) -> Reading: ...

    def columns(self, meant_for: Sequence[Column] = ()) -> list[Column]:
        if self._columns is None or meant_for != self._meant_for:  # each reading is a pass over the rows
            self._reading, self._meant_for = self._read(meant_for), meant_for
            longest = self._conn.dialect.longest_name
            kept = [name.encode()[:longest].decode(errors="ignore") for name in self._reading.types]
            self._names = dict(zip(kept, self._reading.types, strict=True))
            self._columns = [*map(self._column, kept, self._reading.types)]
        return self._columns

    def would_change(self, column: Column, target: Column) -> bool:
        changes = self._conn.dialect.load_loss(reader_column(self._reading, self._names[column.name]), target)
        return bool(changes) and self._has_any(self._reading, str(changes))

    def _has_any(self, reading: Reading, condition: str) -> bool:
        return bool(self._reader.execute(f"SELECT 1 FROM {reading.sql} WHERE {condition} LIMIT 1").fetchall())

    def insert(self, table: StoredTable, pairs: Pairs, stamps: Stamps) -> int:
        values = {target: (sql, "") for target, sql in stamps.items()}
        for number, (target, column) in enumerate(pairs.items()):
            name = self._names[column.name]
            sql, changes = quoted(name), self._conn.dialect.load_loss(reader_column(self._reading, name), target)
            if changes:  # tested on the way, which saves a pass over the rows
                sql = f"CASE WHEN {changes} THEN error('misfit {number}') ELSE {sql} END"
            values[target] = sql, self._reading.types[name]
        rows = BulkRows(self._reader, table, values, self._reading.sql, self._reading.text_sql)
        try:
            return self._conn.dialect.bulk_insert(self._conn, rows)
        except duckdb.Error as error:
            if found := re.match(r"Invalid Input Error: misfit (\d+)", str(error)):
                target = list(pairs)[int(found[1])]
                raise misfit(self.label, pairs[target], target) from None
            raise

    def _column(self, name: str, own_name: str) -> Column:
        dialect, own_type = self._conn.dialect, self._reading.types[own_name]
        if own_name in self._reading.empty:
            return self._conn.column(name, dialect.types["text"], "unknown")
        return self._conn.column(name, dialect.type_for(own_type, duckdb_kind(own_type)))


def reader_column(reading: Reading, name: str) -> Column:
    own_type = reading.types[name]
    return Column(name, own_type, duckdb_kind(own_type), f"CAST({quoted(name)} AS {own_type})")


class FrameRows(ReaderRows):
    """A pandas, Polars or Arrow table, without its index."""

    def __init__(self, conn: WriteConnection, reader: duckdb.DuckDBPyConnection, frame: object, label: str) -> None:
        super().__init__(conn, reader, label)
        self._frame = frame
        self._view = conn.temporary_name(label).parts[0]
        reader.register(self._view, frame)

    def _read(self, meant_for: Sequence[Column]) -> Reading:
        described = self._reader.execute(f"SELECT * FROM {self._view} LIMIT 0").description
        # A categorical column would become an enum that no later value could join.
        types = {name: re.sub(r"^ENUM\(.*", "VARCHAR", str(sql_type), flags=re.S) for name, sql_type, *_ in described}
        return Reading(self._view, self._view, types, frozenset())

    def insert(self, table: StoredTable, pairs: Pairs, stamps: Stamps) -> int:
        if not self._conn.dialect.runs_reader_sql:
            return super().insert(table, pairs, stamps)
        self._conn.connection.register(self._view, self._frame)
        inserted = super().insert(table, pairs, stamps)
        self._conn.connection.unregister(self._view)
        return inserted
