"""What one run has opened and looked up."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self, TypeVar

from streamcheck.config.files import FileOptions
from streamcheck.config.model import Config
from streamcheck.measure.catalogue import Relation, look_up, look_up_query, unchecked_relation
from streamcheck.measure.database import Answer, Database, Statement
from streamcheck.measure.databases import Databases
from streamcheck.measure.definitions import Source
from streamcheck.measure.dialects import Dialect
from streamcheck.measure.errors import MeasureError, NoFiles
from streamcheck.measure.scope import Scope
from streamcheck.values.budget import Budget
from streamcheck.values.partitions import Partition
from streamcheck.values.secrets import redact

if TYPE_CHECKING:
    from streamcheck.measure.files.for_people import NamedFiles
    from streamcheck.measure.files.locate import FileInfo

T = TypeVar("T")


class Session:
    """For one thread. An `offline` session asks no database and no file anything, and takes names as written."""

    def __init__(
        self,
        config: Config,
        databases: Databases,
        budget: Budget,
        now: Callable[[Partition], datetime],
        *,
        offline: bool = False,
    ) -> None:
        self.config = config
        self.now = now
        self.offline = offline
        self.lessons, self.last_rows = databases.lessons, databases.last_rows
        # The second is the session's own, to stop its statements when it is left early.
        self.budgets = (budget, Budget())
        self.partition_filters: dict[tuple[object, ...], Any] = {}
        """Each keeps what it has seen of its column, for all the dates of the run."""
        self._databases = databases
        self._cleanup = ExitStack()
        self._named_files: list[NamedFiles] = []
        self._known: dict[tuple[object, ...], Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def abandon(self) -> None:
        self.budgets[1].cancel()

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

    def query(self, source: Source, statement: Statement) -> Answer:
        database = self.database(source)
        return self._in_turn(database, lambda: database.query(statement, *self.budgets))

    def table_relation(self, source: Source, name: str) -> Relation:
        if self.offline:
            return unchecked_relation(name, self.dialect(source))
        database = self.database(source)
        return self._once(
            ("table", source.connection, source.database, name),
            lambda: self._in_turn(database, lambda: look_up(database, name, *self.budgets)),
        )

    def files(self, pattern: str) -> "tuple[FileInfo, ...]":
        from streamcheck.measure.files.locate import find_files

        return self._once(("files", pattern), lambda: find_files(pattern, self.config.folder, self.config.storage))

    def files_relation(self, source: Source, pattern: str) -> Relation:
        if self.offline:
            return Relation(self.dialect(source).literal(pattern), pattern, self.dialect(source), None)
        return self._once(("reader", pattern, source.file_options), lambda: self._read_files(source, pattern))

    def for_people(self, sql: str) -> str:
        """`sql` as it can be run afterwards: it names the files themselves, not this run's way of reading them."""
        for files in self._named_files:
            sql = files.in_place_of_reader(sql)
        return redact(sql)

    def _read_files(self, source: Source, pattern: str) -> Relation:
        from streamcheck.measure.files.for_people import NamedFiles
        from streamcheck.measure.files.reading import open_files, read

        files = self.files(pattern)
        if not files:
            raise NoFiles(f"no file matches {pattern.partition('?')[0]}")
        database, options = self.database(source), FileOptions.model_validate_json(source.file_options)
        with closing(database.connect(database.engine, *self.budgets)) as pooled:
            connection: Any = pooled.dbapi_connection
            opened = self._cleanup.enter_context(open_files(files, options, self.config.storage, self.budgets[0]))
            reading = read(connection, opened)
        location = files[0].label if len(files) == 1 else pattern if "://" in pattern else self.config.folder / pattern
        self._named_files.append(NamedFiles(str(location), opened.files[0].format, reading))
        label = files[0].label if len(files) == 1 else "the files"
        plain = look_up_query(database, reading.sql, label, *self.budgets)
        if not reading.written:
            return plain
        return replace(plain, sql=reading.sql_with_written, written=reading.written, sql_without_written=reading.sql)

    def _in_turn(self, database: Database, work: Callable[[], T]) -> T:
        try:
            return database.threads.submit(work).result()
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
