"""The reader of `files` datasets. A partition's columns and types are those of its own files."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Self, cast

from duckdb import DuckDBPyConnection

from streamcheck.config.files import FileFormat, FileOptions
from streamcheck.engines.catalogue import Column, Relation, unquoted
from streamcheck.engines.dialects.duckdb import DUCKDB
from streamcheck.engines.errors import MeasureError, NoFiles
from streamcheck.engines.statement import Row, Statement
from streamcheck.readers.base import Measured, Reader, Resources
from streamcheck.readers.definitions import Source
from streamcheck.readers.files.conversion import Conversion, TypeInference
from streamcheck.readers.files.formats import open_files
from streamcheck.readers.files.listing import BadFile, FileInfo, folder_values, label_of
from streamcheck.readers.files.locate import absolute, refuse_tables
from streamcheck.readers.files.relation import FileColumns, FileRelation
from streamcheck.readers.files.sql import literal, path_list, quoted, same_column
from streamcheck.readers.files.table import FILE, Format
from streamcheck.readers.partition_filter import MOST_SPELLINGS, PartitionFilter
from streamcheck.values.calendar import Partition

Labels = frozenset[str]


class FileReader(Reader):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._columns: list[FileColumns] = []
        self._expected_text = ""  # it has the name of every column that the expected metrics read
        self._expected_dates: set[Partition] = set()

    def relation(self, source: Source, partition: Partition, location: str) -> Relation:
        # Sources that differ only in their filters read the same files.
        key = ("matched", location, replace(source, where=()).key)
        matched = self.resources.once(key, lambda: _MatchedFiles(self, source, location))
        others = () if source.files and source.files.dated else self._expected_dates
        return self.resources.once((*key, partition.name), lambda: matched.columns(partition, others).relation)

    def expect(self, metrics: Collection[Measured], partitions: Collection[Partition]) -> None:
        for metric in metrics:
            source = metric.source
            filters = repr((source.column, source.hour_column, source.where))
            self._expected_text += repr(metric).replace(repr(source), filters).casefold()
        self._expected_dates.update(partitions)

    def complete(self, sql: str, *, for_people: bool) -> str:
        find = self.resources.files if for_people else None
        for placeholder, select in [each for columns in self._columns for each in columns.fillings(sql, find)]:
            sql = sql.replace(placeholder, select)
        return sql

    def cause_of_failure(self, sql: str, error: MeasureError) -> MeasureError | None:
        opened = [columns.inference.table.files for columns in self._columns.copy()]
        suspects = (each for each in opened if each.failed_fetch or each.may_have_caused(error))
        owners = {
            file: each for each in suspects for file in each.files if path_list([each.path_of(file)])[1:-1] in sql
        }
        read = [each.only([file]) for file, each in owners.items()]
        causes = chain((each.failed_fetch for each in read), (each.fault_behind(error) for each in read))
        return next(filter(None, causes), None)

    def format_of(self, relation: Relation) -> FileFormat:
        assert isinstance(relation, FileRelation)
        return relation.file_columns.inference.table.files.format

    def new_columns(self, source: Source, inference: TypeInference, own_rows: TypeInference | None) -> FileColumns:
        columns, texts = inference.table.columns, []
        # A partition column that has its own `format` stays text, for that format to read.
        if source.format and not inference.table.files.options.date_format:
            name = same_column(unquoted(source.column or ""), columns)
            texts = [name] if name and columns[name].type == "VARCHAR" else []
        self._columns.append(
            FileColumns(inference, f"sc_files_{len(self._columns)}", self._is_expected, texts, own_rows)
        )
        return self._columns[-1]

    def _is_expected(self, column: str) -> bool:
        return re.search(rf"(?<!\w){re.escape(column.casefold())}(?!\w)", self._expected_text) is not None


class _MatchedFiles:
    """The files that one pattern matches, and which of them each date reads."""

    def __init__(self, reader: FileReader, source: Source, pattern: str) -> None:
        self._reader, self._source, self._resources = reader, source, reader.resources
        self._config = reader.resources.config
        self._duckdb = cast("DuckDBPyConnection", _TimeLimitedConnection(reader.resources, source))
        self._options = FileOptions.model_validate_json(source.file_options)
        self._found = {file.label: file for file in self._resources.files(pattern)}
        if not self._found:
            refuse_tables([absolute(pattern, self._config.folder)], self._config.storage)
            raise NoFiles(f"no file matches {label_of(pattern)}")
        self._opened: dict[Labels, Format] = {}
        self._columns: dict[Labels, FileColumns] = {}
        self._own: dict[Partition, Labels] = {}

    def columns(self, partition: Partition, others: Collection[Partition]) -> FileColumns:
        """The `others` will be asked for too, so one look finds the files of them all."""
        every = frozenset(self._found)
        if self._source.column and len(every) > 1 and partition not in self._own:
            dates = sorted({partition, *others} - self._own.keys())
            own = self._by_folder(dates) or self._by_rows(dates)
            # A date that cannot be filtered gets every file, and so its error. One without rows still needs columns.
            newest = frozenset([max(every, key=lambda label: (bool(self._found[label].size), label))])
            self._own |= {date: own.get(date, every) or newest for date in dates}
        columns = self._columns_of(self._own.get(partition, every))
        columns.inference.table.files.require_same_columns()
        with suppress(MeasureError):  # a date that cannot be filtered is reported when it is measured
            return self._without_other_dates_strays(columns, partition)
        return columns

    def _without_other_dates_strays(self, columns: FileColumns, partition: Partition) -> FileColumns:
        """In a file of many dates, a word among the numbers fails only the date whose row has it."""
        inference = columns.inference
        if not self._source.column or inference.table.files.format == "parquet":
            return columns
        names = [columns.relation.column(name).name for name in (self._source.column, self._source.hour_column) if name]
        typed = {name: each for name, each in columns.typed(names).items() if isinstance(each, Conversion)}
        if not inference.with_strays or not inference.table.own_names.issuperset(names):
            return columns
        dated = tuple(Column(name, each.type.lower(), each.kind, each.sql) for name, each in typed.items())
        relation = Relation(inference.table.sql(), columns.relation.label, columns.relation.dialect, dated)
        where = self._filter(relation, partition).condition(partition)
        own_rows = TypeInference(self._duckdb, inference.table.files, where=where)
        return self._reader.new_columns(self._source, inference, own_rows)

    def _by_rows(self, partitions: list[Partition]) -> dict[Partition, Labels]:
        columns = self._columns_of(frozenset(self._found))
        columns.types_ahead = False
        paths = self._matches(columns.relation, partitions)
        columns.types_ahead = True
        return {date: frozenset(file.label for file in columns.inference.table.files_at(paths[date])) for date in paths}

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
        matches = self._matches(Relation(sql, "the folders", DUCKDB, tuple(columns)), partitions)
        groups = list(folders.values())
        own = {date: frozenset(label for number in matches[date] for label in groups[number]) for date in matches}
        with suppress(NoFiles, BadFile):  # a column in the files counts for more than a folder of its name
            witness = next(filter(None, reversed(own.values())), frozenset(groups[-1]))
            if same_column(names[0], self._columns_of(witness).inference.table.own_names):
                return None
        return own

    def _matches(self, relation: Relation, partitions: list[Partition]) -> dict[Partition, list[Any]]:
        """For each date that can be filtered, what the column FILE has in its rows."""
        dates = self._filter(relation, partitions[0])
        faults = dates.faults(partitions)
        matches: dict[Partition, list[Any]] = {date: [] for date in partitions if date not in faults}
        if sound := list(matches):
            grouping = dates.grouping(sound)
            sql = f"SELECT DISTINCT {FILE}, {grouping.index} FROM {relation.sql} WHERE {grouping.condition}"
            for file, index in self._ask(sql, sound[0]):
                matches[sound[int(index)]].append(file)
        return matches

    def _filter(self, relation: Relation, partition: Partition) -> PartitionFilter:
        dates = PartitionFilter.of(self._source, relation, lambda sql: self._ask(sql, partition))
        assert dates
        return dates

    def _ask(self, sql: str, partition: Partition) -> list[Row]:
        sql, database = self._reader.complete(sql, for_people=False), self._resources.database(self._source)
        statement = Statement(sql, MOST_SPELLINGS, timezone=self._source.timezone, at=partition.start)
        return self._resources.wait(self._resources.start(database, database.query, statement)).rows

    def _columns_of(self, labels: Labels) -> FileColumns:
        if labels not in self._columns:
            inference = TypeInference(self._duckdb, self._open(labels))
            self._columns[labels] = self._reader.new_columns(self._source, inference, None)
        return self._columns[labels]

    def _open(self, labels: Labels) -> Format:
        for more, opened in self._opened.items():
            if labels <= more and (files := [file for file in opened.files if file.label in labels]):
                return opened.only(files)
        found = [self._found[label] for label in sorted(labels)]
        proofs = self._resources.snapshots.setdefault(("files", self._source.file_options, *map(_version, found)), {})
        opening = open_files(
            found, self._options, self._config.storage, *self._resources.time_limits, by_range=True, proofs=proofs
        )
        self._opened[labels] = self._resources.cleanup.enter_context(opening)
        if any(file.ranged for file in self._opened[labels].files):
            from streamcheck.readers.files.ranges import register

            database = self._resources.database(self._source)
            with closing(database.connect(database.engine)) as pooled:
                register(cast("DuckDBPyConnection", pooled.dbapi_connection))
        return self._opened[labels]


def _version(file: FileInfo) -> object:
    """It differs once a local file is written or replaced, even by a program that keeps its size and date."""
    try:
        status = Path(file.path).stat()
    except OSError:  # a remote file is read from a new copy each time, and one that is gone is reported later
        return object()
    return file.path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class _TimeLimitedConnection:
    """Stands in for a DuckDB connection, so that the reader's own statements end when the run's time is up."""

    def __init__(self, resources: Resources, source: Source) -> None:
        self._database, self._time_limits = resources.database(source), resources.time_limits

    def execute(self, sql: str) -> Self:
        with closing(self._database.connect(self._database.engine, *self._time_limits)) as pooled:
            connection: Any = pooled.dbapi_connection
            with self._database.watching(connection, None, None, *self._time_limits):
                result = connection.execute(sql)
                self.description, self._rows = result.description, result.fetchall()
        return self

    def fetchall(self) -> Sequence[Any]:
        return cast("Sequence[Any]", self._rows)
