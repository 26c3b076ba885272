"""What one run has opened and looked up."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self, TypeVar

from streamcheck.config.model import Config
from streamcheck.engines.catalogue import Relation, look_up, unchecked_relation
from streamcheck.engines.database import Answer, Database, Statement
from streamcheck.engines.dialects import Dialect
from streamcheck.engines.errors import MeasureError
from streamcheck.readers.databases import Databases
from streamcheck.readers.definitions import Source
from streamcheck.readers.scope import Scope
from streamcheck.values.calendar import Partition
from streamcheck.values.secrets import redact
from streamcheck.values.time_limit import TimeLimit

if TYPE_CHECKING:
    from streamcheck.metrics.base import Metric
    from streamcheck.readers.files.locate import FileInfo
    from streamcheck.readers.files.relation import FileRows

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
