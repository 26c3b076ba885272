"""Rows that DuckDB reads from files or from a DataFrame."""

import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import compress
from typing import Any, cast, get_args

import duckdb

from streamcheck.config.files import ColumnKind
from streamcheck.measure.catalogue import NUMERIC, Column, Kind
from streamcheck.measure.drivers import DUCKDB_SETTINGS
from streamcheck.measure.files.conversion import Reading, duckdb_kind
from streamcheck.measure.files.info import BadFile
from streamcheck.measure.files.names import same_column
from streamcheck.measure.files.raw import Format
from streamcheck.measure.files.reading import read
from streamcheck.measure.files.sql import literal, quoted
from streamcheck.measure.watchdog import watched
from streamcheck.steps.bulk import bulk_insert
from streamcheck.steps.losses import loss, misfit
from streamcheck.steps.rows import Pairs, Rows, Stamps
from streamcheck.steps.workbench import StoredTable, Workbench
from streamcheck.values.budget import Budget

_POSTGRESQL_TYPES = {
    r"U?HUGEINT|UBIGINT": "NUMERIC",
    r"FLOAT": "REAL",
    r"BLOB": "BYTEA",
    r"JSON|.*\]|(STRUCT|MAP)\(.*": "JSONB",
    r"UUID": "UUID",
    r"TIME": "TIME",
    r"INTERVAL": "INTERVAL",
}
# SQLite would turn longer numbers into floats.
_SQLITE_TYPES = {r"BLOB": "BLOB", r"U?HUGEINT|UBIGINT|DECIMAL\((19|[23]\d), ?0\)": "TEXT"}
_DOUBLE = Column("", "DOUBLE", "float", "")


@contextmanager
def embedded_duckdb(zone: str, *budgets: Budget) -> Iterator[duckdb.DuckDBPyConnection]:
    # Two threads keep the one that takes the rows busy. More, or rows kept in order, would only take memory.
    settings: dict[str, Any] = {"threads": 2, "preserve_insertion_order": False, "temp_directory": ""}
    settings["disabled_optimizers"] = "common_subexpressions"  # it takes seconds on a few hundred columns
    with duckdb.connect(config=DUCKDB_SETTINGS | settings) as reader, watched(reader.interrupt, None, *budgets):
        reader.execute(f"SET TimeZone = {literal(zone)}; SET enable_progress_bar = false")
        yield reader


class _DuckDbRows(Rows):
    def __init__(
        self, bench: Workbench, reader: duckdb.DuckDBPyConnection, label: str, from_sample: bool = False
    ) -> None:
        self.label = label
        self._from_sample = from_sample
        self._bench = bench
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
            self._columns = self._translated()
        return self._columns

    def _translated(self) -> list[Column]:
        longest = self._bench.engine.longest_name
        kept = [name.encode()[:longest].decode(errors="ignore") for name in self._reading.types]
        self._names = dict(zip(kept, self._reading.types, strict=True))
        too_long = self._too_long_for_sqlite()
        return [
            self._bench.column(name, "TEXT") if own in too_long else self._column(name, own)
            for name, own in zip(kept, self._reading.types, strict=True)
        ]

    def needs_text(self, column: Column, target: Column) -> bool:
        return False

    def insert(self, table: StoredTable, pairs: Pairs, stamps: Stamps) -> int:
        values = {target: (sql, "") for target, sql in stamps.items()}
        for number, (target, column) in enumerate(pairs.items()):
            name = self._names[column.name]
            sql, changes = quoted(name), self._loss(name, target)
            if changes:  # tested on the way, which saves a pass over the rows
                sql = f"CASE WHEN {changes} THEN error('misfit {number}') ELSE {sql} END"
            values[target] = sql, self._reading.types[name]
        try:
            return bulk_insert(self._bench, self._reader, table, values, self._reading)
        except duckdb.Error as error:
            if found := re.match(r"Invalid Input Error: misfit (\d+)", str(error)):
                target = list(pairs)[int(found[1])]
                raise misfit(self.label, pairs[target], target) from None
            raise

    def _loss(self, name: str, target: Column) -> str | None:
        """DuckDB's condition on a value that `target`, in whichever engine, would not give back."""
        own_type, engine = self._reading.types[name], self._bench.engine
        column = Column(name, own_type, duckdb_kind(own_type), f"CAST({quoted(name)} AS {own_type})")
        if engine.enforces_types:
            return loss("duckdb", column, target)
        # SQLite has 64-bit integers, floats without NaN, and text.
        if column.kind == "float" and target.kind != "text":
            return f"isnan({column.sql})"
        is_exact = target.kind == "text" or (column.kind == "integer" and target.kind != "float")
        return None if is_exact or column.kind not in NUMERIC else loss("duckdb", column, _DOUBLE)

    def _too_long_for_sqlite(self) -> set[str]:
        """The decimal columns that it can hold only as text."""
        decimals = [name for name, own_type in self._reading.types.items() if duckdb_kind(own_type) == "decimal"]
        if self._bench.engine.enforces_types or self._from_sample or not decimals:
            return set()
        tests = ", ".join(f"bool_or({self._loss(name, _DOUBLE)})" for name in decimals)
        [found] = self._reader.execute(f"SELECT {tests} FROM {self._reading.sql}").fetchall()
        return set(compress(decimals, found))

    def _column(self, name: str, own_name: str) -> Column:
        engine, own_type = self._bench.engine, self._reading.types[own_name]
        if own_name in self._reading.empty:
            return self._bench.column(name, engine.types["text"], "unknown")
        if engine.name == "duckdb":
            return self._bench.column(name, own_type)
        special = _POSTGRESQL_TYPES if engine.name == "postgresql" else _SQLITE_TYPES
        matches = (sql_type for pattern, sql_type in special.items() if re.fullmatch(pattern, own_type))
        return self._bench.column(name, next(matches, engine.types[duckdb_kind(own_type)]))


@dataclass(frozen=True)
class Uses:
    """What the config does with the columns of a load."""

    keys: Collection[str] = ()
    """A merge tells rows apart by these."""
    is_number: Callable[[str], bool] = lambda column: False
    """A check needs it to hold numbers."""
    outlasts_run: bool = False
    """The rows stay when the next date is loaded, so a word in such a column would fail that date too."""


class FileRows(_DuckDbRows):
    def __init__(
        self,
        bench: Workbench,
        reader: duckdb.DuckDBPyConnection,
        files: Format,
        from_sample: bool,
        uses: Uses | None = None,
    ) -> None:
        first, *others = files.files
        super().__init__(bench, reader, f"{first.label} and {len(others)} more" if others else first.label, from_sample)
        self._files = files
        self._uses = uses or Uses()

    def needs_text(self, column: Column, target: Column) -> bool:
        name = self._names[column.name]
        is_declared = same_column(name, self._files.options.types) is not None
        if not is_declared:  # raises on a stray word, which would otherwise make the column text for good
            self._read_as({name: "decimal" if target.kind in NUMERIC else target.kind} | self._texts(but=name))
        return is_declared or target.kind in NUMERIC

    def _read(self, meant_for: Sequence[Column]) -> Reading:
        kinds = {column.name: column.kind for column in meant_for}
        reading, uses = self._read_as(kinds), self._uses
        free = {name: each for name, each in reading.types.items() if same_column(name, kinds) is None}
        for name, own_type in free.items():
            wanted: Kind | None = None
            if own_type == "VARCHAR" and name not in reading.empty and uses.is_number(name):
                wanted = "decimal"
            elif self._is_fraction_key(name, own_type) and not uses.is_number(name):
                wanted = "text"  # 4.10 is not the 4.1 of another date
            if wanted:
                with nullcontext() if uses.outlasts_run else suppress(BadFile):
                    reading = self._read_as(kinds | {name: wanted})
                    kinds[name] = wanted
        return reading

    def _is_fraction_key(self, name: str, own_type: str) -> bool:
        has_fraction = duckdb_kind(own_type) in ("decimal", "float") and not re.search(r", ?0\)", own_type)
        return has_fraction and self._files.files[0].format == "csv" and bool(same_column(name, self._uses.keys))

    def _texts(self, but: str) -> dict[str, Kind]:
        return {name: "text" for name, own_type in self._reading.types.items() if own_type == "VARCHAR" and name != but}

    def _read_as(self, kinds: Mapping[str, Kind]) -> Reading:
        known = {name: cast("ColumnKind", kind) for name, kind in kinds.items() if kind in get_args(ColumnKind)}
        return read(self._reader, self._files, known, self._from_sample)


class FrameRows(_DuckDbRows):
    """A pandas, Polars or Arrow table, without its index."""

    def __init__(self, bench: Workbench, reader: duckdb.DuckDBPyConnection, frame: object, label: str) -> None:
        super().__init__(bench, reader, label)
        self._frame = frame
        self._view = bench.temporary_name(label).parts[0]
        reader.register(self._view, frame)

    def _read(self, meant_for: Sequence[Column]) -> Reading:
        described = self._reader.execute(f"SELECT * FROM {self._view} LIMIT 0").description
        # A categorical column would become an enum that no later value could join.
        types = {name: re.sub(r"^ENUM\(.*", "VARCHAR", str(sql_type), flags=re.S) for name, sql_type, *_ in described}
        return Reading(self._view, self._view, types, frozenset())

    def insert(self, table: StoredTable, pairs: Pairs, stamps: Stamps) -> int:
        if self._bench.engine.name != "duckdb":
            return super().insert(table, pairs, stamps)
        self._bench.connection.register(self._view, self._frame)
        inserted = super().insert(table, pairs, stamps)
        self._bench.connection.unregister(self._view)
        return inserted
