"""What one run has opened and looked up, and its view of one source on one date."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self, TypeVar

from streamcheck.config.model import Config
from streamcheck.config.templates import TemplateError, date_variables, names_in, render
from streamcheck.engines.catalogue import Column, Kind, Relation, look_up, unchecked_relation
from streamcheck.engines.column_types import as_number, comparable, wrong_type
from streamcheck.engines.database import Answer, Database, Row, Statement
from streamcheck.engines.dialects import Dialect
from streamcheck.engines.errors import MeasureError
from streamcheck.engines.user_sql import bracketed, with_names_quoted
from streamcheck.readers.databases import Databases
from streamcheck.readers.definitions import Source, Template
from streamcheck.readers.partition_filter import MOST_SPELLINGS, PartitionFilter
from streamcheck.values.calendar import Partition
from streamcheck.values.lazy import lazy
from streamcheck.values.secrets import redact
from streamcheck.values.time_limit import TimeLimit

if TYPE_CHECKING:
    from streamcheck.metrics.base import Metric
    from streamcheck.readers.files.locate import FileInfo
    from streamcheck.readers.files.relation import FileRows


@dataclass(frozen=True)
class Scope:
    """Everything here raises MeasureError for what cannot be had."""

    session: "Session"
    source: Source
    partition: Partition

    @lazy
    def dialect(self) -> Dialect:
        return self.session.dialect(self.source)

    @lazy
    def relation(self) -> Relation:
        if self.source.files:
            return self.session.files_relation(self, self.render(self.source.files))
        if self.source.table:
            return self.session.table_relation(self.source, self.render(self.source.table))
        raise MeasureError("the dataset has no table or files on this check's connection")

    @property
    def now(self) -> datetime:
        """The `now()` of this date's verdict. A Definition that reads it must be `dated`."""
        return self.session.now(self.partition)

    def column(self, name: str, *kinds: Kind) -> Column:
        """The column called `name`, which must be of one of `kinds` if any are given."""
        if "decimal" in kinds:
            column = as_number(self.relation.read_as(name, "number"), self.dialect)
        else:
            column = self.relation.column(name)
        if kinds and column.kind not in (*kinds, "unknown"):
            raise wrong_type(column, " or ".join(kinds))
        return column

    def as_written(self, name: str) -> Column:
        """The column's text as its file has it, before it was given a type. Any other column is itself."""
        return self.relation.read_as(name, "text")

    def comparable(self, name: str) -> str:
        """A column's SQL for comparing and grouping, so that 'a' and 'A' differ on every engine."""
        return comparable(self.relation.read_as(name, "identity"), self.dialect)

    @lazy
    def partition_filter(self) -> PartitionFilter | None:
        """One for all the dates that read the same rows, so that they share its look at the column."""
        if self.source.column is None:
            return None
        known, key = self.session.partition_filters, (self.source.key, self.relation.sql, self.conditions)
        if key not in known:
            ask = None if self.session.offline else self._ask
            known[key] = PartitionFilter.of(self.source, self.relation, ask, self.conditions)
        found: PartitionFilter = known[key]
        return found

    def query(self, statement: Statement) -> Answer:
        """Runs it in the source's time zone, as that is on this date."""
        return self.session.query(self.source, self.in_zone(statement))

    def in_zone(self, statement: Statement) -> Statement:
        return replace(statement, timezone=self.source.timezone, at=self.partition.start)

    def _ask(self, sql: str) -> list[Row]:
        return self.query(Statement(sql, MOST_SPELLINGS)).rows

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
        partition = (
            calendar.days_before(self.partition, -template.shift_days) if template.shift_days else self.partition
        )
        variables: dict[str, Any] = date_variables(partition, calendar, template.values)
        # The source's own name and filters cannot be made from themselves.
        if template not in (self.source.table, self.source.files, *self.source.where):
            makers: dict[str, Callable[[], str]] = {
                "table": lambda: self.relation.sql_for_users,
                "partition_filter": self._filter,
            }
            variables |= {name: make() for name, make in makers.items() if name in names_in(template.text)}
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


T = TypeVar("T")


class Session:
    """For one thread. An `offline` session asks no database and no file anything, and takes names as written."""

    def __init__(
        self,
        config: Config,
        databases: Databases,
        time_limit: TimeLimit,
        now: Callable[[Partition], datetime],
        *,
        offline: bool = False,
    ) -> None:
        self.config = config
        self.now = now
        self.offline = offline
        self.lessons, self.last_rows = databases.lessons, databases.last_rows
        # The second is the session's own, to stop its statements when it is left early.
        self.time_limits = (time_limit, TimeLimit())
        self.partition_filters: dict[tuple[object, ...], Any] = {}
        """Each keeps what it has seen of its column, for all the dates of the run."""
        self._databases = databases
        self._cleanup = ExitStack()
        self.file_rows: list[FileRows] = []
        """Each fills its own placeholder in a statement."""
        self.expected_names = ""
        """Text that has the name of every column that the expected metrics read."""
        self._expected_dates: set[Partition] = set()
        self._known: dict[tuple[object, ...], Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def abandon(self) -> None:
        self.time_limits[1].cancel()

    def scope(self, source: Source, partition: Partition) -> Scope:
        return self._once(("scope", source.key, partition.name), lambda: Scope(self, source, partition))

    def dialect(self, source: Source) -> Dialect:
        return self._databases.get(source.connection, source.database).dialect

    def database(self, source: Source) -> Database:
        """Held until the session ends."""

        def held() -> Database:
            database = self._databases.get(source.connection, source.database)
            self._cleanup.enter_context(database.hold())
            return database

        return self._once(("database", source.connection, source.database), held)

    def expect(self, wanted: "Mapping[Partition, Collection[Metric]]") -> None:
        """Told what will be measured, it goes over files once for all those dates and columns."""
        for metric in {metric for metrics in wanted.values() for metric in metrics if metric.source.files}:
            source = metric.source
            filters = repr((source.column, source.hour_column, source.where))
            self.expected_names += repr(metric).replace(repr(source), filters).casefold()
        self._expected_dates.update(wanted)

    def submit(self, source: Source, statement: Statement) -> Future[Answer]:
        database = self.database(source)
        try:
            statement = replace(statement, sql=self._filled_in(statement.sql))
        except MeasureError as error:  # as if the database had said it, so that it costs only the metric at fault
            refused: Future[Answer] = Future()
            refused.set_exception(error)
            return refused
        return database.threads.submit(database.query, statement, *self.time_limits, time_limits=self.time_limits)

    def query(self, source: Source, statement: Statement) -> Answer:
        return self._result(self.submit(source, statement))

    def table_relation(self, source: Source, name: str) -> Relation:
        if self.offline:
            return unchecked_relation(name, self.dialect(source))
        database = self.database(source)
        return self._once(
            ("table", source.connection, source.database, name),
            lambda: self._result(
                database.threads.submit(look_up, database, name, *self.time_limits, time_limits=self.time_limits)
            ),
        )

    def files(self, pattern: str) -> "tuple[FileInfo, ...]":
        from streamcheck.readers.files.locate import find_files

        return self._once(("files", pattern), lambda: find_files(pattern, self.config.folder, self.config.storage))

    def files_relation(self, scope: Scope, pattern: str) -> Relation:
        source = scope.source
        if self.offline:
            return Relation(scope.dialect.literal(pattern), pattern, scope.dialect, None)
        from streamcheck.readers.files.partitions import MatchedFiles

        # Sources that differ only in their filters read the same files.
        key = ("matched", pattern, replace(source, where=()).key)
        matched = self._once(key, lambda: MatchedFiles(scope, pattern, self._cleanup))
        dates = self._expected_dates if source.files and not source.files.dated else ()
        return self._once((*key, scope.partition.name), lambda: matched.rows(scope.partition, dates).relation)

    def parses(self, source: Source) -> bool:
        """Whether each statement parses whole files of text, so that one more costs more than any shortcut saves."""
        return bool(source.files) and any(
            rows.typing.table.files.files[0].format != "parquet" for rows in self.file_rows
        )

    def for_people(self, sql: str) -> str:
        """`sql` as it can be run afterwards: it names the files themselves, not this run's copies of them."""
        return redact(self._filled_in(sql, for_people=True))

    def _filled_in(self, sql: str, *, for_people: bool = False) -> str:
        fillings = [each for rows in self.file_rows for each in rows.fillings(sql, for_people=for_people)]
        for placeholder, rows_sql in fillings:
            sql = sql.replace(placeholder, rows_sql)
        return sql

    def _result(self, work: Future[T]) -> T:
        try:
            return work.result()
        except KeyboardInterrupt:
            self.abandon()
            raise

    def _once(self, key: tuple[object, ...], make: Callable[[], T]) -> T:
        """Remembers failures too, so that a dead database is waited for once."""
        if key not in self._known:
            try:
                self._known[key] = make()
            except MeasureError as error:
                self._known[key] = error
        known: T | MeasureError = self._known[key]
        if isinstance(known, MeasureError):
            raise known.with_traceback(None)
        return known
