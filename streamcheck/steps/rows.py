"""Rows on their way into a table: from another table, from files or from a DataFrame."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, cast, get_args

import duckdb

from streamcheck.config.files import ColumnKind
from streamcheck.engines.catalogue import NESTED, NUMERIC, Column, Kind
from streamcheck.engines.dialects.duckdb import DUCKDB, DUCKDB_SETTINGS
from streamcheck.engines.watchdog import watched
from streamcheck.engines.writing import BulkRows, StoredTable, WriteConnection
from streamcheck.readers.files.conversion import Misfit, Reading, duckdb_kind
from streamcheck.readers.files.formats import read
from streamcheck.readers.files.sql import literal, quoted, same_column
from streamcheck.readers.files.table import Format
from streamcheck.steps.errors import StepError
from streamcheck.values.time_limit import TimeLimit

Pairs = Mapping[Column, Column]
"""Columns of a table, each with the incoming column that fills it."""
Stamps = Mapping[Column, str]
"""Columns of a table, each with the literal that fills it."""


@dataclass(frozen=True)
class Spellings:
    """What became of a file's text, by the names of the columns that now hold its values."""

    declared_text: Set[str] = frozenset()
    """file_options.types makes these text."""
    lost: Set[str] = frozenset()
    """These got a type from their values that may not print them as they were written."""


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
        "table's column a type that holds it, or load the column as text with file_options.types"
    )


_DOUBLE = Column("", "DOUBLE", "float", "")
# What a spreadsheet saves in place of a whole number of 12 digits or more.
_SHORTENED = r"\s*-?\d([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)\s*"


@contextmanager
def embedded_duckdb(zone: str, *time_limits: TimeLimit) -> Iterator[duckdb.DuckDBPyConnection]:
    # Two threads keep the one that takes the rows busy. More, or rows kept in order, would only take memory.
    settings: dict[str, Any] = {"threads": 2, "preserve_insertion_order": False, "temp_directory": ""}
    settings["disabled_optimizers"] = "common_subexpressions"  # it takes seconds on a few hundred columns
    with duckdb.connect(config=DUCKDB_SETTINGS | settings) as reader, watched(reader.interrupt, None, *time_limits):
        reader.execute(f"SET TimeZone = {literal(zone)}; SET enable_progress_bar = false")
        yield reader


class _DuckDbRows(Rows):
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
        changes = self._conn.dialect.load_loss(_own_column(self._reading, self._names[column.name]), target)
        return bool(changes) and self._has_any(self._reading, str(changes))

    def _has_any(self, reading: Reading, condition: str) -> bool:
        return bool(self._reader.execute(f"SELECT 1 FROM {reading.sql} WHERE {condition} LIMIT 1").fetchall())

    def insert(self, table: StoredTable, pairs: Pairs, stamps: Stamps) -> int:
        values = {target: (sql, "") for target, sql in stamps.items()}
        for number, (target, column) in enumerate(pairs.items()):
            name = self._names[column.name]
            sql, changes = quoted(name), self._conn.dialect.load_loss(_own_column(self._reading, name), target)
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


def _own_column(reading: Reading, name: str) -> Column:
    own_type = reading.types[name]
    return Column(name, own_type, duckdb_kind(own_type), f"CAST({quoted(name)} AS {own_type})")


@dataclass(frozen=True)
class LoadUses:
    """What the config does with the columns of a load."""

    keys: Collection[str] = ()
    """A merge tells rows apart by these."""
    texts: Collection[str] = ()
    """A later step copies these into a text column, which has to get them as they are written."""
    jsons: Collection[str] = ()
    """And these into a JSON column."""
    dates: Collection[str] = ()
    """The partition columns, which are read as dates wherever they go."""
    stored: Mapping[str, str] = field(default_factory=dict)
    """The `Column.family` of each column that the load's table has now."""
    kind_needed: Callable[[str], Kind | None] = lambda column: None
    """What a check needs it to hold: decimal for any numbers, or text."""
    outlasts_run: bool = False
    """The rows stay when the next date is loaded, so a word among those numbers would fail that date too."""

    def stored_kind(self, name: str) -> str | None:
        return self.stored.get(same_column(name, self.stored) or "")

    def is_number(self, name: str) -> bool:
        return self.kind_needed(name) == "decimal"


class LoadRows(_DuckDbRows):
    def __init__(
        self,
        conn: WriteConnection,
        reader: duckdb.DuckDBPyConnection,
        files: Format,
        from_sample: bool,
        find_uses: Callable[[Collection[str]], LoadUses] = lambda names: LoadUses(),
    ) -> None:
        first, *others = files.files
        super().__init__(conn, reader, f"{first.label} and {len(others)} more" if others else first.label)
        self._from_sample = from_sample
        self._files = files
        self._find_uses = find_uses
        self._uses = LoadUses()

    def needs_text(self, column: Column, target: Column) -> bool:
        name = self._names[column.name]
        is_wanted = name in self._uses.texts or self._is_checked_as_text(name, target.kind)
        if is_wanted or column.name in self.spellings.declared_text:
            return True
        try:  # a stray word must not make the column text for good
            self._read_as(self._texts(self._reading) | {name: "decimal" if target.kind in NUMERIC else target.kind})
        except Misfit as error:
            raise Misfit(f"{error}; if the column is text, say so in file_options.types") from None
        return target.kind in NUMERIC

    def _read(self, meant_for: Sequence[Column]) -> Reading:
        kinds = {column.name: column.kind for column in meant_for}
        reading = self._read_as(kinds)
        if not self._columns:
            self._uses = self._find_uses(reading.types)
            self._refuse_shortened(reading)
            if objects := [name for name in reading.types if self._stays_json(name, reading.types[name])]:
                self._files = self._files.with_json_columns(objects)
                reading = self._read_as(kinds)
        free = [name for name in reading.types if same_column(name, kinds) is None and name not in reading.empty]
        as_text = [name for name in self._inexact(reading, free) if not self._uses.is_number(name)]
        fraction_keys = [name for name in free if self._is_fraction_key(name, reading.types[name])]
        as_integer = [name for name in fraction_keys if self._stays_whole(reading, name)]
        as_text += [name for name in fraction_keys if name not in as_integer]
        as_text += [name for name in free if self._needs_spelling(reading, name)]
        as_text += [name for name in free if self._is_checked_as_text(name, duckdb_kind(reading.types[name]))]
        as_number = [name for name in free if reading.types[name] == "VARCHAR" and self._needs_number(reading, name)]
        changes: dict[str, Kind] = {
            **dict.fromkeys(as_integer, "integer"),
            **dict.fromkeys(as_text, "text"),
            **dict.fromkeys(as_number, "decimal"),
        }
        reading = self._read_as(kinds | changes) if changes else reading
        types = self._files.options.types
        declared = {name for name in reading.types if types.get(same_column(name, types) or "") == "text"}
        self.spellings = Spellings(declared, {name for name in free if self._is_respelled(reading, name)})
        return reading

    def _stays_json(self, name: str, own_type: str) -> bool:
        """Objects that end up as JSON or text. Read as structs, each would get the others' keys, with null."""
        stored = self._uses.stored_kind(name)
        if "STRUCT(" not in own_type or stored in NESTED:
            return False
        is_copied = name in (*self._uses.texts, *self._uses.jsons) or same_column(name, self._files.options.types)
        return bool(is_copied) or stored == "json" or not self._conn.dialect.runs_reader_sql

    def _is_checked_as_text(self, name: str, kind: Kind) -> bool:
        """Whether what looks like numbers is a code, such as a postcode whose length a rule tests."""
        is_declared = same_column(name, [*self._files.options.types, *self._uses.dates])
        return kind in NUMERIC and not is_declared and self._uses.kind_needed(name) == "text"

    def _refuse_shortened(self, reading: Reading) -> None:
        """In a key, or where the table has whole numbers, 4.00638E+12 is an id that has lost its last digits."""
        if self._files.format != "csv":
            return
        for name in reading.types:
            is_id = name in self._uses.keys or self._uses.stored_kind(name) == "integer"
            if not is_id or name in reading.verbatim or same_column(name, self._files.options.types):
                continue
            written = self._read_as(self._texts(reading) | {name: "text"})
            if self._has_match(written, name, f"^{_SHORTENED}$"):
                raise Misfit(
                    f"{self.label} has a value such as 1.23457E+12 in the column {name!r}, as a spreadsheet writes a "
                    "long number whose last digits it has dropped; export the file again, or if the value is right, "
                    "give the column its type in file_options.types"
                )

    def _has_match(self, reading: Reading, name: str, pattern: str) -> bool:
        return self._has_any(reading, f"regexp_matches({quoted(name)}, {literal(pattern)})")

    def _stays_whole(self, reading: Reading, name: str) -> bool:
        """Whether the table has whole numbers, and so has the file, though it writes them as pandas does: 1.0."""
        if self._uses.stored_kind(name) != "integer":
            return False
        written = self._read_as(self._texts(reading) | {name: "text"})
        return not self._has_match(written, name, r"[.,]\d*[1-9]|[eEnN]")

    def _inexact(self, reading: Reading, names: Sequence[str]) -> list[str]:
        """The decimal columns that SQLite can hold only as text. A sample leaves them to the test in `insert`."""
        decimals = [name for name in names if duckdb_kind(reading.types[name]) == "decimal"]
        if self._conn.dialect.enforces_types or self._from_sample or not decimals:
            return []
        tests = (f"bool_or({DUCKDB.loss(_own_column(reading, name), _DOUBLE)})" for name in decimals)
        [found] = self._reader.execute(f"SELECT {', '.join(tests)} FROM {reading.sql}").fetchall()
        return list(compress(decimals, found))

    def _is_respelled(self, reading: Reading, name: str) -> bool:
        """Whether the type that the column's values gave it may print them otherwise than the file does."""
        kind = duckdb_kind(reading.types[name])
        if kind == "text" or same_column(name, [*self._files.options.types, *self._uses.dates]):
            return False
        if kind in ("integer", "decimal") and self._conn.dialect.any_number and self._uses.is_number(name):
            return False  # that type keeps each value's own number of places
        stored = self._uses.stored_kind(name) or kind
        return name not in reading.verbatim or (stored != kind and self._files.format == "csv")

    def _needs_spelling(self, reading: Reading, name: str) -> bool:
        """Whether a column must be text here for a later step's text column to get what the file says."""
        if name not in self._uses.texts or (self._uses.is_number(name) and name not in self._uses.keys):
            return False
        return self._is_respelled(reading, name)

    def _is_fraction_key(self, name: str, own_type: str) -> bool:
        """Such a key is loaded as text, so that 4.10 does not match the 4.1 of another date."""
        has_fraction = duckdb_kind(own_type) in ("decimal", "float") and not re.search(r", ?0\)", own_type)
        return has_fraction and self._files.format == "csv" and name in self._uses.keys

    def _needs_number(self, reading: Reading, name: str) -> bool:
        """Whether a text column can be the numbers that a check needs: it has no words, codes or spelling to keep."""
        if not self._uses.is_number(name):
            return False
        try:
            self._read_as(self._texts(reading) | {name: "decimal"})
        except Misfit:
            if self._uses.outlasts_run:
                raise
            return False
        return not (name in (*self._uses.keys, *self._uses.texts) or self._has_match(reading, name, r"^\s*[+-]?0\d"))

    def _texts(self, reading: Reading) -> dict[str, Kind]:
        return {name: "text" for name, own_type in reading.types.items() if own_type == "VARCHAR"}

    def _read_as(self, kinds: Mapping[str, Kind]) -> Reading:
        known = {name: cast("ColumnKind", kind) for name, kind in kinds.items() if kind in get_args(ColumnKind)}
        return read(self._reader, self._files, known, self._from_sample)


class FrameRows(_DuckDbRows):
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
