"""All the files as one table with no value changed, and what each format does to read them."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from duckdb import DuckDBPyConnection, Error, InterruptException

from streamcheck.config.files import FileOptions
from streamcheck.engines.error_messages import database_message
from streamcheck.engines.errors import MeasureError
from streamcheck.readers.files.copies import LocalFile, Scratch
from streamcheck.readers.files.listing import NO_FOLDER_VALUE, BadFile, folder_values
from streamcheck.readers.files.sql import ROWS, literal, path_list, quoted


@dataclass(frozen=True)
class RawColumn:
    name: str
    type: str = "VARCHAR"
    may_spell: Literal["anything", "dates", "nothing"] = "anything"
    """What its text may turn out to be. JSON has numbers of its own but no dates; Parquet has both."""
    sql: str | None = None
    """How to select it, if not by its name."""
    is_text: bool = True
    """False if the files have it as numbers, so that 4 and 4.0 are one value."""
    conflict: str | None = None
    """Which files give it different types. It is then read as text, from which one type may be proved."""
    is_absent: str | None = None
    """SQL that is true of a row that lacks it, so that a folder of its name gives the value."""

    @property
    def is_nested(self) -> bool:
        return bool(re.match(r"(STRUCT|MAP|UNION)\(|.*\]$", self.type, re.DOTALL))


@dataclass(frozen=True)
class ReaderCall:
    """A call of one of DuckDB's readers, but for the paths."""

    function: str
    options: str
    clauses: str = ""
    cell: str = "{}"
    """What to make of each value."""


@dataclass(frozen=True)
class FileGroup:
    """Files that one call reads."""

    files: Sequence[LocalFile]
    columns: Sequence[RawColumn]
    call: ReaderCall
    call_on_originals: ReaderCall | None = None
    """What gives the same rows once the run's copies are gone, if `call` does not."""


Proofs = dict[tuple[object, ...], Any]
"""What passes over some files have shown, for the next reading of the same bytes with the same options.

Each key has the paths that were read, so nothing that was learnt from a copy is found again once the copy is gone.
"""


class Format(ABC):
    """Reads a set of files of one format."""

    finds_malformed_rows = True
    """Whether `groups` has looked at every row that could be malformed."""

    def __init__(self, files: Sequence[LocalFile], options: FileOptions, scratch: Scratch, proofs: Proofs) -> None:
        self.files = files
        self.format = files[0].format
        self.options = options
        self.scratch = scratch
        self.proofs = proofs
        self._copies: dict[LocalFile, Path] = {}
        self._faults: dict[LocalFile, MeasureError | None] = {}

    @abstractmethod
    def groups(self, duckdb: DuckDBPyConnection) -> list[FileGroup]: ...

    @abstractmethod
    def recover(self, duckdb: DuckDBPyConnection) -> None:
        """DuckDB refused the files. Raise a BadFile that says where and why, or make them fit for another try."""

    def fault_behind(self, error: MeasureError) -> MeasureError | None:
        """What is wrong with a file, if it shows only once values are read. DuckDB's words for it quote them."""
        return next(filter(None, map(self._fault_in, self.files)), None) if self.may_have_caused(error) else None

    def may_have_caused(self, error: MeasureError) -> bool:
        return type(error) is MeasureError and self._may_be_about_values(str(error))

    def _fault_in(self, file: LocalFile) -> MeasureError | None:
        if file not in self._faults:
            try:
                self._read_values(file)
                self._faults[file] = None
            except MeasureError as fault:
                self._faults[file] = fault
        return self._faults[file]

    def _may_be_about_values(self, message: str) -> bool:
        return False

    def _read_values(self, file: LocalFile) -> None:  # noqa: B027 - most faults show earlier
        """Raise a BadFile that says which cannot be read."""

    def path_of(self, file: LocalFile) -> Path | str:
        """What DuckDB reads."""
        return file.ranged.url if file.ranged else self._copies.get(file, file.path)

    @property
    def failed_fetch(self) -> MeasureError | None:
        return next((file.ranged.error for file in self.files if file.ranged and file.ranged.error), None)

    def only(self, files: Sequence[LocalFile]) -> Self:
        some = copy(self)
        some.files = files
        return some

    def with_json_columns(self, names: Collection[str]) -> Self:
        """The same files, in which these columns are read as the JSON that they are written in, if they are."""
        return self

    def require_same_columns(self) -> None:  # noqa: B027 - most formats join their files by column name
        """Raise a BadFile if the files cannot be parts of one table."""

    def line_of(self, file: LocalFile, column: str, value: str) -> int | None:
        """Where a column first has this value."""
        return None

    @property
    def delimiters(self) -> set[str]:
        return set()


FILE = "sc_file"
"""The column that has each row's file."""
Originals = Callable[[Sequence[LocalFile]], str]
"""Gives the SQL that names files as their users know them."""


class RawTable:
    def __init__(self, duckdb: DuckDBPyConnection, files: Format, where: str | None = None) -> None:
        self.files = files
        self.where = where
        self._duckdb = duckdb
        self._is_same: dict[tuple[LocalFile, ...], bool] = {}
        self._groups: list[FileGroup] = self._recovering(self._find_groups)
        by_name = defaultdict(list)
        for group in self._groups:
            for column in group.columns:
                by_name[column.name.casefold()].append((group.files[0], column))
        self.columns = {column.name: column for column in map(self._merged, by_name.values())}

    def sql(self, *, with_file: bool = False, originals: Originals | None = None) -> str:
        """A SELECT in brackets. With `originals`, it can be run once the run's copies are gone."""
        selects = (
            self._on_originals(group, originals(group.files), with_file)
            if originals
            else self._select(group, group.call, path_list(map(self.files.path_of, group.files)), with_file)
            for group in self._groups
        )
        rows = f"({' UNION ALL BY NAME '.join(selects)})"
        return f"(FROM {rows} WHERE {self.where})" if self.where else rows

    def query(self, sql: str, *, with_file: bool = False) -> list[Any]:
        """The rows of a statement in which ROWS stands for the table. A malformed file is a BadFile."""
        return self._recovering(
            lambda: self._duckdb.execute(sql.replace(ROWS, self.sql(with_file=with_file))).fetchall()
        )

    def files_at(self, paths: Sequence[str]) -> list[LocalFile]:
        """The files that values of the column FILE stand for."""
        wanted = set(paths)
        return [file for file in self.files.files if str(self.files.path_of(file)) in wanted]

    def _select(self, group: FileGroup, call: ReaderCall, paths: str, with_file: bool = False) -> str:
        merged = {name.casefold(): column for name, column in self.columns.items()}
        cells = [_cell(column, merged[column.name.casefold()], call) for column in group.columns] + [FILE] * with_file
        filename = f", filename = '{FILE}'" if any(FILE in cell for cell in cells) else ""
        reader = f"{call.function}({paths}, {call.options}, hive_partitioning = false{filename})"
        return f"SELECT {', '.join(cells)} FROM {reader} {call.clauses}".rstrip()

    def _on_originals(self, group: FileGroup, paths: str, with_file: bool) -> str:
        """If DuckDB gets other rows from the originals than from our copies, the SQL says so instead of giving them."""
        call, [first, *_] = group.call_on_originals or group.call, group.files
        if len({file.compression for file in group.files}) == 1 and first.compression and first.format != "parquet":
            call = replace(call, options=f"{call.options}, compression = {literal(first.compression)}")
        if (key := tuple(group.files)) not in self._is_same:
            self._is_same[key] = self._reads_the_same(group, call)
        if self._is_same[key]:
            return self._select(group, call, paths, with_file)
        refusal = literal(f"DuckDB cannot read {first.label} as streamcheck did, so these rows cannot be shown")
        cells = (f"CAST(sc_error AS {column.type}) AS {quoted(name)}" for name, column in self.columns.items())
        return f"SELECT {', '.join(cells)} FROM (SELECT error({refusal})::VARCHAR AS sc_error)"

    def _reads_the_same(self, group: FileGroup, call: ReaderCall) -> bool:
        copies = [self.files.path_of(file) for file in group.files]
        stored = [file.ranged.url if file.ranged else file.stored for file in group.files]
        if copies == stored:
            return True
        selects = self._select(group, group.call, path_list(copies)), self._select(group, call, path_list(stored))
        digests = (f"(SELECT [count(*), sum(hash(sc_row))] FROM ({select}) AS sc_row)" for select in selects)
        try:
            return self._duckdb.execute(f"SELECT {' IS NOT DISTINCT FROM '.join(digests)}").fetchall() == [(True,)]
        except InterruptException:
            raise
        except Error:
            return False

    def _find_groups(self) -> list[FileGroup]:
        groups = self.files.groups(self._duckdb)
        self.own_names = {column.name for group in groups for column in group.columns}
        """The columns that are in the files, and not in their folders' names."""
        return list(map(_with_folder_columns, groups))

    def _recovering(self, work: Callable[[], list[Any]]) -> list[Any]:
        try:
            return work()
        except InterruptException:
            raise
        except Error:
            if self.files.failed_fetch:
                raise self.files.failed_fetch from None
            self.files.recover(self._duckdb)
        try:
            self._groups = self._find_groups()
            return work()
        except InterruptException:
            raise
        except Error as error:
            labels = [file.label for file in self.files.files]
            cause = MeasureError(database_message(error, *labels))
            fault = self.files.failed_fetch or self.files.fault_behind(cause)
            raise fault or BadFile(f"{labels[0]} cannot be read: {cause}") from None

    def _merged(self, columns: list[tuple[LocalFile, RawColumn]]) -> RawColumn:
        first = replace(columns[0][1], sql=None)
        by_type = {column.type: (file, column) for file, column in columns[::-1] if column.type != '"NULL"'}
        if len(by_type) < 2:
            return next((replace(column, name=first.name, sql=None) for _, column in by_type.values()), first)
        nulls = [f"NULL::{each}" for each in by_type]
        one, *others = (each[1] for each in self._duckdb.execute(f"SELECT {', '.join(nulls)}").description)
        if all(_agree(one, other) for other in others):
            return replace(
                first, type=str(self._duckdb.execute(f"SELECT coalesce({', '.join(nulls)})").description[0][1])
            )
        has = " and ".join(f"{each.lower()} in {file.label}" for each, (file, _) in list(by_type.items())[::-1][:2])
        return RawColumn(first.name, is_text="VARCHAR" in by_type, conflict=f"the column {first.name!r} is {has}")


def _agree(one: Any, other: Any) -> bool:
    """Whether DuckDB joins two types without loss, as it does integers, and structs of which one has more fields."""
    if one.id == other.id and one.id in ("struct", "list", "map"):
        fields = dict(one.children)
        return all(_agree(fields[name], child) for name, child in other.children if name in fields)
    return one == other or all(re.fullmatch(r"u?(tiny|small|big)?int(eger)?|null", each.id) for each in (one, other))


def _cell(column: RawColumn, merged: RawColumn, call: ReaderCall) -> str:
    sql = column.sql or call.cell.format(quoted(column.name))
    if column.type != merged.type:
        sql = f"CAST({f'to_json({sql})' if column.is_nested and not merged.is_nested else sql} AS {merged.type})"
    return sql if sql == quoted(merged.name) else f"{sql} AS {quoted(merged.name)}"


def _with_folder_columns(group: FileGroup) -> FileGroup:
    """Each name=value folder is a column, in any letter case, for the rows that have none of that name."""
    folders = [folder_values(file.label) for file in group.files]
    columns = {column.name.casefold(): column for column in group.columns}
    names = {name.casefold(): name for each in folders[::-1] for name in each}
    for folded, name in names.items():
        values = {next((each[key] for key in each if key.casefold() == folded), None) for each in folders}
        if len(values) == 1:
            sql = literal(*values)
        else:
            spelled = "".join(each if each.isalnum() else f"(?:{re.escape(each)}|%..)" for each in name)
            found = f"regexp_extract({FILE}, {literal(f'(?i).*/{spelled}=([^/]*)/')}, 1)"
            sql = f"url_decode(nullif(nullif({found}, ''), '{NO_FOLDER_VALUE}'))"
        own = columns.setdefault(folded, RawColumn(name, sql=sql))
        if own.is_absent:
            either = f"CASE WHEN {own.is_absent} THEN CAST({sql} AS {own.type}) ELSE {own.sql} END"
            columns[folded] = replace(own, sql=either)
    return replace(group, columns=list(columns.values()))
