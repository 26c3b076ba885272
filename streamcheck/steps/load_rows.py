"""The rows of a load, with the types that its checks and later steps need."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import cast, get_args

import duckdb

from streamcheck.config.files import ColumnKind
from streamcheck.engines.catalogue import NESTED, NUMERIC, Column, Kind
from streamcheck.engines.dialects.duckdb import DUCKDB
from streamcheck.engines.writing import WriteConnection
from streamcheck.readers.files.conversion import Misfit, Reading, duckdb_kind
from streamcheck.readers.files.formats import read
from streamcheck.readers.files.sql import literal, quoted, same_column
from streamcheck.readers.files.table import Format
from streamcheck.steps.context import SpellingNeed
from streamcheck.steps.errors import StepError
from streamcheck.steps.rows import ReaderRows, Spellings, reader_column

_DOUBLE = Column("", "DOUBLE", "float", "")
# What a spreadsheet saves in place of a whole number of 12 digits or more.
_SHORTENED = r"\s*-?\d([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)\s*"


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
    spelling_needed: Callable[[str], SpellingNeed] = lambda column: None
    outlasts_run: bool = False
    """The rows stay when the next date is loaded, so a word among those numbers would fail that date too."""

    def stored_kind(self, name: str) -> str | None:
        return self.stored.get(same_column(name, self.stored) or "")

    def is_number(self, name: str) -> bool:
        return self.kind_needed(name) == "decimal"


class LoadRows(ReaderRows):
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
            self._read_column_as(self._reading, name, "decimal" if target.kind in NUMERIC else target.kind)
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
        plain = (name for name in free if name in reading.verbatim)  # as text, 1.200 might later be cast to 1.2
        as_text += [name for name in plain if self._is_checked_as_text(name, duckdb_kind(reading.types[name]))]
        as_number = [name for name in free if reading.types[name] == "VARCHAR" and self._needs_number(reading, name)]
        valueless = (name for name in reading.empty if same_column(name, kinds) is None)
        untyped = {name for name in valueless if self._uses.stored_kind(name) in (None, "text")}
        as_integer += [name for name in untyped if self._uses.is_number(name)]
        changes: dict[str, Kind] = {
            **dict.fromkeys(as_integer, "integer"),
            **dict.fromkeys(as_text, "text"),
            **dict.fromkeys(as_number, "decimal"),
        }
        reading = self._read_as(kinds | changes) if changes else reading
        types = self._files.options.types
        declared = {name for name in reading.types if types.get(same_column(name, types) or "") == "text"}
        lost = {name for name in free if self._is_respelled(reading, name)}
        self.spellings = Spellings(declared, lost, untyped & reading.empty)
        for name in free:
            self._refuse_hidden_spelling(reading, name)
        return reading

    def _refuse_hidden_spelling(self, reading: Reading, name: str) -> None:
        """A rule would judge how the database prints it. Yet as text, it may be no date or number to other steps."""
        kind = duckdb_kind(reading.types[name])
        if kind in ("text", "other") or self._is_declared(name):
            return
        need = "only in text" if self._is_checked_as_text(name, kind) else self._uses.spelling_needed(name)
        if need == "only in text" or (need and name in self.spellings.lost and self._prints_otherwise(reading, name)):
            raise StepError(
                f"a rule tests how the column {name!r} is written, which loading it as {kind} would hide: in the "
                f"load's file_options.types, give it the type text, or {kind} to test it as the database prints it"
            )

    def _prints_otherwise(self, reading: Reading, name: str) -> bool:
        if not self._conn.dialect.enforces_types:  # it does not print them as the reader does
            return True
        written = self._read_column_as(reading, name, "text")
        printed = f"SELECT CAST({quoted(name)} AS VARCHAR) FROM {reading.sql} WHERE {quoted(name)} IS NOT NULL"
        return self._has_any(written, f"{quoted(name)} NOT IN ({printed})")

    def _stays_json(self, name: str, own_type: str) -> bool:
        """Objects that end up as JSON or text. Read as structs, each would get the others' keys, with null."""
        stored = self._uses.stored_kind(name)
        if "STRUCT(" not in own_type or stored in NESTED:
            return False
        is_copied = name in (*self._uses.texts, *self._uses.jsons) or self._is_declared(name)
        return is_copied or stored == "json" or not self._conn.dialect.runs_reader_sql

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
            if not is_id or name in reading.verbatim or self._is_declared(name):
                continue
            written = self._read_column_as(reading, name, "text")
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
        written = self._read_column_as(reading, name, "text")
        return not self._has_match(written, name, r"[.,]\d*[1-9]|[eEnN]")

    def _inexact(self, reading: Reading, names: Sequence[str]) -> list[str]:
        """The decimal columns that SQLite can hold only as text. A sample leaves them to the test in `insert`."""
        decimals = [name for name in names if duckdb_kind(reading.types[name]) == "decimal"]
        if self._conn.dialect.enforces_types or self._from_sample or not decimals:
            return []
        tests = (f"bool_or({DUCKDB.loss(reader_column(reading, name), _DOUBLE)})" for name in decimals)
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
            self._read_column_as(reading, name, "decimal")
        except Misfit:
            if self._uses.outlasts_run:
                raise
            return False
        return not (name in (*self._uses.keys, *self._uses.texts) or self._has_match(reading, name, r"^\s*[+-]?0\d"))

    def _is_declared(self, name: str) -> bool:
        return same_column(name, self._files.options.types) is not None

    def _read_column_as(self, reading: Reading, name: str, kind: Kind) -> Reading:
        """The other text columns stay text."""
        texts: dict[str, Kind] = {each: "text" for each, own_type in reading.types.items() if own_type == "VARCHAR"}
        return self._read_as(texts | {name: kind})

    def _read_as(self, kinds: Mapping[str, Kind]) -> Reading:
        known = {name: cast("ColumnKind", kind) for name, kind in kinds.items() if kind in get_args(ColumnKind)}
        return read(self._reader, self._files, known, self._from_sample)
