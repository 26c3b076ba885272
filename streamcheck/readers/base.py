"""The seam between a run and the places that hold rows. Each kind of source has a Reader."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from streamcheck.config.files import FileFormat
from streamcheck.config.model import Config
from streamcheck.engines.catalogue import Relation
from streamcheck.engines.database import Database
from streamcheck.engines.errors import MeasureError
from streamcheck.engines.lookup import look_up
from streamcheck.readers.databases import Databases
from streamcheck.readers.definitions import Source
from streamcheck.values.calendar import Partition
from streamcheck.values.time_limit import TimeLimit

if TYPE_CHECKING:
    from streamcheck.readers.files.listing import FileInfo

T = TypeVar("T")


class Resources:
    """What one run has opened and looked up. It is for one thread, and closes everything when it is left."""

    def __init__(self, config: Config, databases: Databases, time_limit: TimeLimit, dataset: str) -> None:
        self.config = config
        self.dataset = dataset
        """The name that its statements are tagged with."""
        self.cleanup = ExitStack()
        # The second limit stops the run's statements when it is left early.
        self.time_limits: tuple[TimeLimit, ...] = (time_limit, TimeLimit())
        self.databases = databases
        self.snapshots: dict[tuple[object, ...], Any] = {}
        """What a run's sessions share: by reader, location and branch, the version of each table that it reads
        throughout, and what it has proved of each version of some files."""
        self._known: dict[tuple[object, ...], Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def abandon(self) -> None:
        self.time_limits[1].cancel()

    def database(self, source: Source) -> Database:
        """It is held open until the run ends."""

        def held() -> Database:
            database = self.databases.get(source.connection, source.database)
            self.cleanup.enter_context(database.hold())
            return database

        return self.once(("database", source.connection, source.database), held)

    def files(self, pattern: str) -> "tuple[FileInfo, ...]":
        from streamcheck.readers.files.locate import find_files

        return self.once(("files", pattern), lambda: find_files(pattern, self.config.folder, self.config.storage))

    def start(self, database: Database, work: Callable[..., T], *arguments: Any) -> Future[T]:
        """Calls `work` on one of the database's threads, with the time limits as its last arguments."""
        return database.threads.submit(work, *arguments, *self.time_limits, time_limits=self.time_limits)

    def wait(self, work: Future[T]) -> T:
        try:
            return work.result()
        except KeyboardInterrupt:
            self.abandon()
            raise

    def once(self, key: tuple[object, ...], make: Callable[[], T]) -> T:
        """Failures are remembered too, so that a dead database is waited for only once."""
        if key not in self._known:
            try:
                self._known[key] = make()
            except MeasureError as error:
                self._known[key] = error
        known: T | MeasureError = self._known[key]
        if isinstance(known, MeasureError):
            raise known.with_traceback(None)
        return known


class Measured(Protocol):
    """A metric, as far as readers know it."""

    @property
    def source(self) -> Source: ...


class Reader(ABC):
    """Reaches one kind of source for one run. Only `relation` has to be written."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources

    @abstractmethod
    def relation(self, source: Source, partition: Partition, location: str) -> Relation:
        """What to select the partition's rows from. It may have other rows too, since a filter follows."""

    def expect(self, metrics: Collection[Measured], partitions: Collection[Partition]) -> None:  # noqa: B027
        """Is told what will be measured, so that one pass can prepare for all of it."""

    def complete(self, sql: str, *, for_people: bool) -> str:
        """Fills in any placeholders that its relations have. SQL `for_people` has to work after the run."""
        return sql

    def cause_of_failure(self, sql: str, error: MeasureError) -> MeasureError | None:
        """What went wrong in the reader itself while the database ran this completed SQL."""
        return None

    def format_of(self, relation: Relation) -> FileFormat | None:
        """The format of the files behind one of its relations, if every statement reads files."""
        return None


class TableReader(Reader):
    def relation(self, source: Source, partition: Partition, location: str) -> Relation:
        resources, database = self.resources, self.resources.database(source)
        return resources.once(
            ("table", source.connection, source.database, location),
            lambda: resources.wait(
                resources.start(database, partial(look_up, dataset=resources.dataset), database, location)
            ),
        )
