"""A run's way to its rows: the Session runs statements, and a Scope writes SQL for one source on one date."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pkgutil import resolve_name
from typing import Any

from streamcheck.config.files import FileFormat
from streamcheck.config.model import Config
from streamcheck.config.templates import TemplateError, date_variables, names_in, render
from streamcheck.engines.catalogue import Column, Kind, Relation, Use, unchecked_relation
from streamcheck.engines.column_types import as_number, comparable, wrong_type
from streamcheck.engines.database import Database
from streamcheck.engines.dialects import Dialect
from streamcheck.engines.errors import MeasureError
from streamcheck.engines.paths import Leaf, follow, spelt_number
from streamcheck.engines.statement import Answer, Row, Statement
from streamcheck.engines.user_sql import bracketed, with_names_quoted
from streamcheck.readers.base import Measured, Reader, Resources
from streamcheck.readers.databases import Databases
from streamcheck.readers.definitions import Source, Template
from streamcheck.readers.partition_filter import MOST_SPELLINGS, PartitionFilter
from streamcheck.values.calendar import Partition
from streamcheck.values.lazy import lazy
from streamcheck.values.secrets import redact
from streamcheck.values.time_limit import TimeLimit

# By `Source.reader`. Each is imported only by a run that needs it.
_READERS = {
    "table": "streamcheck.readers.base:TableReader",
    "files": "streamcheck.readers.files.reader:FileReader",
    "delta": "streamcheck.readers.lake.reader:LakeReader",
    "iceberg": "streamcheck.readers.lake.reader:LakeReader",
}


@dataclass(frozen=True)
class Scope:
    """What a metric writes its SQL with. Whatever cannot be found or read raises MeasureError."""

    session: "Session"
    source: Source
    partition: Partition
    lists: tuple[str, ...] = ()
    """Those whose elements it can name. See metrics/elements.py."""

    @lazy
    def dialect(self) -> Dialect:
        return self.session.dialect(self.source)

    @lazy
    def relation(self) -> Relation:
        if self.source.location is None:
            raise MeasureError("the dataset has no table or files on this check's connection")
        location = self.render(self.source.location)
        if not self.session.offline:
            return self.session.reader(self.source).relation(self.source, self.partition, location)
        if self.source.is_embedded:
            return Relation(self.dialect.literal(location), location, self.dialect, None)
        return unchecked_relation(location, self.dialect)

    @lazy
    def file_format(self) -> FileFormat | None:
        """None unless each statement reads the rows from files."""
        if self.session.offline or not self.source.has_rows:
            return None
        return self.session.reader(self.source).format_of(self.relation)

    @property
    def now(self) -> datetime:
        """The `now()` of this date's verdict. A Definition that reads it must be `dated`."""
        return self.session.now(self.partition)

    def column(self, name: str, *kinds: Kind) -> Column:
        """The column or path called `name`, which must be of one of `kinds` if any are given."""
        if "decimal" in kinds:
            column = as_number(self.read_as(name, "number"), self.dialect)
        else:
            column = self._at_path(name) or self.relation.column(name)
        if kinds and column.kind not in (*kinds, "unknown"):
            raise wrong_type(column, " or ".join(kinds))
        return column

    def read_as(self, name: str, use: Use) -> Column:
        """As `Relation.read_as`, for paths too."""
        if not (column := self._at_path(name)):
            return self.relation.read_as(name, use)
        return spelt_number(column, self.dialect) if use == "number" and self.is_untyped(name) else column

    def leaf(self, name: str) -> Leaf | None:
        """What `name` leads to, if it is a path."""
        return follow(name, self.relation)

    def find(self, name: str) -> Column | None:
        """The column, or the path that has one value in each row. None if there is neither."""
        try:
            return self._at_path(name) or self.relation.find(name)
        except MeasureError:
            return None

    def is_untyped(self, name: str) -> bool:
        """Whether it is a path into JSON, whose text is read as a number where one is needed."""
        leaf = self.leaf(name)
        return leaf is not None and (leaf.in_json or (leaf.column.kind == "text" and self.file_format == "jsonl"))

    def _at_path(self, name: str) -> Column | None:
        leaf = self.leaf(name)
        if leaf and leaf.lists != self.lists[: len(leaf.lists)]:
            raise MeasureError(f"'{name}' has many values in a row, and one is needed here; use SQL, or a view")
        return leaf.column if leaf else None

    def as_written(self, name: str) -> Column:
        """The column's text as its file has it, before it was given a type. Any other column is itself."""
        return self.read_as(name, "text")

    def comparable(self, name: str) -> str:
        """A column's SQL for comparing and grouping, so that 'a' and 'A' differ on every engine."""
        return comparable(self.read_as(name, "identity"), self.dialect)

    @lazy
    def partition_filter(self) -> PartitionFilter | None:
        """One for all the dates that read the same rows, so that they share its look at the column."""
        if self.source.column is None:
            return None
        ask = None if self.session.offline else self._look
        rows = (self.relation.sql, self.conditions) if self.source.dated or self.source.is_embedded else ()
        return self.session.once(
            ("filter", self.source.key, *rows),
            lambda: PartitionFilter.of(self.source, self.relation, ask, self.conditions, self._result_type),
        )

    def _look(self, sql: str) -> list[Row]:
        self.session.looks.append((sql, self.dialect))
        return self.query(Statement(sql, MOST_SPELLINGS)).rows

    def _result_type(self, sql: str) -> str:
        return self.query(Statement(sql, dry_run=True)).types[0]

    def query(self, statement: Statement) -> Answer:
        """Runs it in the source's time zone, as that is on this date."""
        return self.session.query(self.source, self.in_zone(statement))

    def in_zone(self, statement: Statement) -> Statement:
        return replace(statement, timezone=self.source.timezone, at=self.partition.start)

    @lazy
    def conditions(self) -> tuple[str, ...]:
        """The source's own filters, without the partition's."""
        return tuple(self.expression(where) for where in self.source.where)

    @lazy
    def filter(self) -> str:
        """Picks the source's rows on this date."""
        partition = [self.partition_filter.condition(self.partition)] if self.partition_filter else []
        return " AND ".join([*partition, *self.conditions]) or "1 = 1"

    @property
    def rows(self) -> str:
        """Those rows as a query, to bracket as a subquery."""
        return f"SELECT * FROM {self.relation.sql_for_users} WHERE {self.filter}"

    def of(self, source: Source) -> "Scope":
        """Another source on the same date, for a statement that reads both."""
        if (source.connection, source.database) != (self.source.connection, self.source.database):
            raise MeasureError("rows can only be compared within one connection, or between files")
        return self.session.scope(source, self.partition)

    def expression(self, template: Template) -> str:
        """A user's expression over the source's columns, bracketed."""
        return bracketed(with_names_quoted(self.render(template), self.dialect, self.relation.misread_names))

    def render(self, template: Template) -> str:
        if template.params is None:
            return template.text
        calendar = self.source.calendar
        partition = calendar.days_after(self.partition, template.shift_days) if template.shift_days else self.partition
        variables: dict[str, Any] = date_variables(partition, calendar, template.values)
        # The source's own name and filters cannot be made from themselves.
        if template not in (self.source.location, *self.source.where):
            if "table" in names_in(template.text):
                variables["table"] = self.relation.sql_for_users
            if "partition_filter" in names_in(template.text):
                variables["partition_filter"] = self._filter()
        try:
            return render(template.text, variables)
        except TemplateError as error:
            raise MeasureError(str(error)) from None

    def _filter(self) -> str:
        if self.source.has_rows:
            return bracketed(self.filter)
        # With no table to look the column up in, it is compared with dates as text, as Airflow's users do.
        by_name = PartitionFilter.of(self.source, Relation("", "", self.dialect, None))
        return bracketed(by_name.condition(self.partition) if by_name else "1 = 1")


class Session(Resources):
    """An `offline` session asks no database and no file anything, and takes names as they are written."""

    def __init__(
        self,
        config: Config,
        databases: Databases,
        time_limit: TimeLimit,
        dataset: str,
        now: Callable[[Partition], datetime],
        *,
        offline: bool = False,
        clock: datetime | None = None,
    ) -> None:
        super().__init__(config, databases, time_limit, dataset)
        self.now = now
        self.clock = clock or datetime.now(UTC)
        self.offline = offline
        self.looks: list[tuple[str, Dialect]] = []
        """What was asked about partition columns."""
        self._readers: dict[str, Reader] = {}

    def scope(self, source: Source, partition: Partition) -> Scope:
        return self.once(("scope", source.key, partition.name), lambda: Scope(self, source, partition))

    def dialect(self, source: Source) -> Dialect:
        return self.databases.get(source.connection, source.database).dialect

    def reader(self, source: Source) -> Reader:
        if source.reader not in self._readers:
            self._readers[source.reader] = resolve_name(_READERS[source.reader])(self)
        return self._readers[source.reader]

    def expect(self, wanted: Mapping[Partition, Collection[Measured]]) -> None:
        """Tells the readers what will be measured."""
        by_source = defaultdict(set)
        for metric in () if self.offline else set().union(*wanted.values()):
            by_source[metric.source].add(metric)
        for source, metrics in by_source.items():
            self.reader(source).expect(metrics, wanted)

    def submit(self, source: Source, statement: Statement) -> Future[Answer]:
        database = self.database(source)
        try:
            statement = replace(statement, sql=self._completed(statement.sql), dataset=self.dataset)
        except MeasureError as error:  # as if the database had said it, so that it costs only the metric at fault
            refused: Future[Answer] = Future()
            refused.set_exception(error)
            return refused
        return self.start(database, self._run, database, statement)

    def _run(self, database: Database, statement: Statement, *time_limits: TimeLimit) -> Answer:
        try:
            return database.query(statement, *time_limits)
        except MeasureError as error:
            causes = (reader.cause_of_failure(statement.sql, error) for reader in list(self._readers.values()))
            raise next(filter(None, causes), error) from None

    def query(self, source: Source, statement: Statement) -> Answer:
        return self.wait(self.submit(source, statement))

    def runnable(self, sql: str) -> str:
        """`sql` as the source's database can run it, for as long as the session is open."""
        return self._completed(sql)

    def for_people(self, sql: str) -> str:
        """`sql` as it can be run afterwards: it names the files themselves, not this run's copies of them."""
        return redact(self._completed(sql, for_people=True))

    def _completed(self, sql: str, *, for_people: bool = False) -> str:
        for reader in self._readers.values():
            sql = reader.complete(sql, for_people=for_people)
        return sql
