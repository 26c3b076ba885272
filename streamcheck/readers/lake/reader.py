"""The reader of `delta` and `iceberg` datasets.

A relation is a placeholder. In each statement it becomes a view of just the columns and files that are needed there.
"""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import pyarrow

from streamcheck.engines.catalogue import Column, Relation, kind_of
from streamcheck.engines.database import Database
from streamcheck.engines.dialects.duckdb import DUCKDB
from streamcheck.engines.errors import MeasureError
from streamcheck.readers.base import Reader, Resources
from streamcheck.readers.definitions import Source
from streamcheck.readers.lake.pushdown import scans_in
from streamcheck.readers.lake.snapshot import RowFilter, Snapshot, latest_snapshot, plain_errors
from streamcheck.values.calendar import Partition

_ONE_AT_A_TIME = threading.Lock()  # DuckDB registers its Arrow scan on first use, which is not thread-safe


@dataclass
class _Rows:
    """An Arrow stream can be read only once, and is then empty. This gives a new one for each scan."""

    snapshot: Snapshot
    location: str
    schema: pyarrow.Schema
    wanted: RowFilter
    error: MeasureError | None = None

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pyarrow.RecordBatchReader.from_batches(self.schema, self._batches()).__arrow_c_stream__()

    def _batches(self) -> Iterator[pyarrow.RecordBatch]:
        try:
            with plain_errors(self.location):
                for batch in self.snapshot.batches(self.schema.names, self.wanted):
                    yield batch.cast(self.schema)
        except MeasureError as error:
            self.error = error
            raise


@dataclass
class _Table:
    snapshot: Snapshot
    relation: Relation
    database: Database
    prunes_on: set[str]
    views: dict[tuple[tuple[str, ...], RowFilter], str] = field(default_factory=dict)


class LakeReader(Reader):
    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        self._tables: list[_Table] = []
        self._rows: dict[str, _Rows] = {}

    def relation(self, source: Source, partition: Partition, location: str) -> Relation:
        table = self._table(source, location)
        dated = (table.relation.find(name) for name in (source.column, source.hour_column) if name)
        table.prunes_on.update(column.name for column in dated if column and column.name in table.snapshot.schema.names)
        return table.relation

    def snapshot(self, source: Source, location: str) -> Snapshot:
        return self._table(source, location).snapshot

    def complete(self, sql: str, *, for_people: bool) -> str:
        for table in (table for table in self._tables if table.relation.sql in sql):
            word, snapshot = table.relation.sql, table.snapshot
            if for_people:
                sql = sql.replace(word, snapshot.sql_for_people)
                continue
            for start, columns, wanted in reversed(scans_in(sql, word, snapshot.schema, sorted(table.prunes_on))):
                sql = sql[:start] + self._view(table, columns, wanted) + sql[start + len(word) :]
        return sql

    def cause_of_failure(self, sql: str, error: MeasureError) -> MeasureError | None:
        return next((rows.error for name, rows in self._rows.copy().items() if rows.error and name in sql), None)

    def _table(self, source: Source, location: str) -> _Table:
        key = (source.reader, location, source.branch)
        return self.resources.once(key, lambda: self._open(source, location, key))

    def _open(self, source: Source, location: str, key: tuple[str, str, str | None]) -> _Table:
        resources, database = self.resources, self.resources.database(source)

        def load(*_: object) -> Snapshot:
            if key not in resources.snapshots:
                resources.snapshots[key] = latest_snapshot(source, location, resources.config)
            snapshot: Snapshot = resources.snapshots[key]
            return snapshot

        snapshot = resources.wait(resources.start(database, load))
        for name, count in Counter(map(str.casefold, snapshot.schema.names)).items():
            if count > 1:
                raise MeasureError(
                    f"{location} has {count} columns called '{name}' in different letter case: rename one"
                )
        with self._duckdb(database) as duckdb, plain_errors(location):
            types = duckdb.from_arrow(_Rows(snapshot, location, snapshot.schema, None)).types
        spelt = zip(snapshot.schema.names, (str(each).lower() for each in types), strict=True)
        columns = tuple(Column(name, kind, kind_of(kind, DUCKDB), DUCKDB.quote(name)) for name, kind in spelt)
        relation = Relation(f"sc_{source.reader}_{len(self._tables)}_table", location, DUCKDB, columns)
        self._tables.append(_Table(snapshot, relation, database, set(snapshot.partition_columns)))
        resources.cleanup.callback(self._drop_views, self._tables[-1])
        return self._tables[-1]

    def _view(self, table: _Table, columns: tuple[str, ...], wanted: RowFilter) -> str:
        if (columns, wanted) not in table.views:
            name = table.views[columns, wanted] = f"sc_rows_{uuid4().hex}"
            schema = pyarrow.schema(map(table.snapshot.schema.field, columns))
            self._rows[name] = _Rows(table.snapshot, table.relation.label, schema, wanted)
            with self._duckdb(table.database) as duckdb:
                duckdb.from_arrow(self._rows[name]).create_view(name)
        return table.views[columns, wanted]

    def _drop_views(self, table: _Table) -> None:
        with self._duckdb(table.database) as duckdb:
            for name in table.views.values():
                duckdb.execute(f"DROP VIEW IF EXISTS {name}")

    @contextmanager
    def _duckdb(self, database: Database) -> Iterator[Any]:
        with _ONE_AT_A_TIME, closing(database.connect(database.engine)) as pooled:
            yield pooled.dbapi_connection
