"""A dataset's past, as checks see it."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future

from sqlalchemy import Connection

from streamcheck.runs.evaluate import Evaluation
from streamcheck.runs.known_past import Rows
from streamcheck.store import metrics, new_normals
from streamcheck.store.errors import StoreUnavailable
from streamcheck.store.store import Store
from streamcheck.values.budget import Cancelled


class StoredPast:
    """It only reads. Where there is no store yet, there is no past."""

    def __init__(self, store: Store, dataset: str) -> None:
        self._store, self._dataset = store, dataset

    def values(self, first: str, last: str, only: Collection[str] | None = None) -> Rows:
        return self._read(lambda connection: metrics.between(connection, self._dataset, first, last, only))

    def new_normals(self) -> Rows:
        def read(connection: Connection) -> Rows:
            found = {} if self._store.is_older else new_normals.of_dataset(connection, self._dataset)
            return {date: each.values for date, each in found.items()}

        return self._read(read)

    def _read(self, read: Callable[[Connection], Rows]) -> Rows:
        try:
            if not self._store.exists():
                return {}
            with self._store.reading() as connection:
                return read(connection)
        except StoreUnavailable as error:
            raise Cancelled(str(error)) from error  # our own outage must not become a verdict


class PastInProgress:
    """The stored past, and earlier dates that other threads are evaluating. Asking for one of those waits for it."""

    def __init__(self, stored: StoredPast, chunks: Sequence[tuple[str, str, Future[list[Evaluation]]]]) -> None:
        self._stored, self._chunks = stored, chunks

    def values(self, first: str, last: str, only: Collection[str] | None = None) -> Rows:
        values = dict(self._stored.values(first, last, only))
        for each in self._evaluations(first, last):
            for date, measured in {**each.past_values, each.partition.name: each.values}.items():
                if measured and first <= date <= last and (only is None or date in only):
                    values[date] = {**values.get(date, {}), **measured}
        return values

    def new_normals(self) -> Rows:
        return self._stored.new_normals()

    def _evaluations(self, first: str, last: str) -> list[Evaluation]:
        overlapping = (future for start, end, future in self._chunks if start <= last and first <= end)
        return [each for future in overlapping for each in future.result() if first <= each.partition.name <= last]
