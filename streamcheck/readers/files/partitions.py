"""What one run has opened of a dataset's files. A partition's columns and types are those of its own files."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any, Self, cast

from duckdb import DuckDBPyConnection

from streamcheck.config.files import FileOptions
from streamcheck.engines.catalogue import Column, Relation, unquoted
from streamcheck.engines.database import Row, Statement
from streamcheck.engines.errors import NoFiles
from streamcheck.readers.files.conversion import Typing
from streamcheck.readers.files.listing import BadFile, folder_values, label_of
from streamcheck.readers.files.locate import absolute, refuse_tables
from streamcheck.readers.files.reading import open_files
from streamcheck.readers.files.relation import FileRows
from streamcheck.readers.files.sql import literal, quoted, same_column
from streamcheck.readers.files.table import FILE, Format
from streamcheck.readers.partition_filter import MOST_SPELLINGS, PartitionFilter
from streamcheck.readers.session import Scope
from streamcheck.values.calendar import Partition

Labels = frozenset[str]


class MatchedFiles:
    """The files that a pattern matches. `scope` is that of any date that reads them."""

    def __init__(self, scope: Scope, pattern: str, cleanup: ExitStack) -> None:
        self._scope, self._source, self._session, self._cleanup = scope, scope.source, scope.session, cleanup
        self._options = FileOptions.model_validate_json(scope.source.file_options)
        self._found = {file.label: file for file in scope.session.files(pattern)}
        if not self._found:
            refuse_tables([absolute(pattern, self._session.config.folder)], self._session.config.storage)
            raise NoFiles(f"no file matches {label_of(pattern)}")
        self._opened: dict[Labels, Format] = {}
        self._rows: dict[Labels, FileRows] = {}
        self._own: dict[Partition, Labels] = {}

    def rows(self, partition: Partition, others: Collection[Partition]) -> FileRows:
        """The `others` will be asked for too, so one look finds the files of them all."""
        every = frozenset(self._found)
        if self._source.column and len(every) > 1 and partition not in self._own:
            dates = sorted({partition, *others} - self._own.keys())
            own = self._by_folder(dates) or self._by_rows(dates)
            # A date that cannot be filtered has to meet its fault, and one without rows needs columns all the same.
            newest = frozenset([max(every, key=lambda label: (bool(self._found[label].size), label))])
            self._own |= {date: own.get(date, every) or newest for date in dates}
        rows = self._rows_of(self._own.get(partition, every))
        rows.typing.table.files.require_same_columns()
        return rows

    def _by_rows(self, partitions: list[Partition]) -> dict[Partition, Labels]:
        rows = self._rows_of(frozenset(self._found))
        rows.types_ahead = False
        paths = self._matches(rows.relation, partitions)
        rows.types_ahead = True
        return {date: frozenset(file.label for file in rows.typing.table.files_at(paths[date])) for date in paths}

    def _by_folder(self, partitions: list[Partition]) -> dict[Partition, Labels] | None:
        """None unless the partition column comes from the folders' names, and so other dates' files stay closed."""
        names = [unquoted(name) for name in (self._source.column, self._source.hour_column) if name]
        folders = defaultdict(list)
        for label in self._found:
            values = {name.casefold(): value for name, value in folder_values(label).items()}
            if any(name.casefold() not in values for name in names):
                return None
            folders[tuple(values[name.casefold()] for name in names)].append(label)
        columns = [Column(name, "varchar", "text", quoted(name)) for name in names]
        if not self._source.format and all((day or "0").isdecimal() for day, *_ in folders):
            columns[0] = Column(names[0], "hugeint", "integer", f"{quoted(names[0])}::HUGEINT")
        rows = ", ".join(f"({number}, {', '.join(map(literal, key))})" for number, key in enumerate(folders))
        sql = f"(FROM (VALUES {rows}) AS folders({', '.join([FILE, *map(quoted, names)])}))"
        matches = self._matches(Relation(sql, "the folders", self._scope.dialect, tuple(columns)), partitions)
        groups = list(folders.values())
        own = {date: frozenset(label for number in matches[date] for label in groups[number]) for date in matches}
        with suppress(NoFiles, BadFile):  # a column in the files counts for more than a folder of its name
            witness = next(filter(None, reversed(own.values())), frozenset(groups[-1]))
            if same_column(names[0], self._rows_of(witness).typing.table.own_names):
                return None
        return own

    def _matches(self, relation: Relation, partitions: list[Partition]) -> dict[Partition, list[Any]]:
        """For each date that can be filtered, what the column FILE has in its rows."""

        def ask(sql: str) -> list[Row]:
            return self._scope.query(Statement(sql, MOST_SPELLINGS)).rows

        dates = PartitionFilter.of(self._source, relation, ask)
        assert dates
        faults = dates.faults(partitions)
        matches: dict[Partition, list[Any]] = {date: [] for date in partitions if date not in faults}
        if sound := list(matches):
            grouping = dates.grouping(sound)
            found = ask(f"SELECT DISTINCT {FILE}, {grouping.index} FROM {relation.sql} WHERE {grouping.condition}")
            for file, index in found:
                matches[sound[int(index)]].append(file)
        return matches

    def _rows_of(self, labels: Labels) -> FileRows:
        if labels not in self._rows:
            typing = Typing(cast("DuckDBPyConnection", _Watched(self._scope)), self._open(labels))
            # The partition's own format reads the column, so nothing else should.
            is_spelt = self._source.format and not self._options.date_format
            name = same_column(unquoted(self._source.column or ""), typing.table.columns) if is_spelt else None
            texts = [name] if name and typing.table.columns[name].type == "VARCHAR" else []
            self._rows[labels] = FileRows(typing, self._session, texts)
        return self._rows[labels]

    def _open(self, labels: Labels) -> Format:
        for more, opened in self._opened.items():
            if labels <= more and (files := [file for file in opened.files if file.label in labels]):
                return opened.only(files)
        found = [self._found[label] for label in sorted(labels)]
        opening = open_files(found, self._options, self._session.config.storage, self._session.time_limits[0])
        self._opened[labels] = self._cleanup.enter_context(opening)
        return self._opened[labels]


class _Watched:
    """Stands in for a DuckDB connection, so that the reader's own statements end when the run's time is up."""

    def __init__(self, scope: Scope) -> None:
        self._database, self._time_limits = scope.session.database(scope.source), scope.session.time_limits

    def execute(self, sql: str) -> Self:
        with closing(self._database.connect(self._database.engine, *self._time_limits)) as pooled:
            connection: Any = pooled.dbapi_connection
            with self._database.watching(connection, None, None, *self._time_limits):
                result = connection.execute(sql)
                self.description, self._rows = result.description, result.fetchall()
        return self

    def fetchall(self) -> Sequence[Any]:
        return cast("Sequence[Any]", self._rows)
