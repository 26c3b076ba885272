"""Reading a dataset's history from the store."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from typing import TypeVar

from sqlalchemy import Connection

from streamcheck.evaluation.evaluate import Evaluation
from streamcheck.evaluation.history import Rows, Summary
from streamcheck.store import metrics, partitions
from streamcheck.store.store import Store, StoreUnavailable
from streamcheck.values.time_limit import Cancelled

T = TypeVar("T")
Chunk = tuple[str, Future[list[Evaluation]]]
"""The last of some dates, and their evaluations."""


class StoreRepository:
    """It only reads. A store that does not exist yet has no history."""

    def __init__(self, store: Store, dataset: str, pending: Sequence[Chunk] = ()) -> None:
        """`pending` are earlier dates that other threads are evaluating. Asking for one of them waits for it."""
        self._store, self._dataset, self._pending = store, dataset, tuple(pending)

    def values(self, first: str, last: str, only: Collection[str] | None = None) -> Rows:
        values = self._read(lambda connection: metrics.between(connection, self._dataset, first, last, only)) or {}
        # A later chunk may have measured these dates too, as its history.
        for each in [each for end, future in self._pending if first <= end for each in future.result()]:
            for date, measured in {**each.past_values, each.partition.name: each.values}.items():
                if measured and first <= date <= last and (only is None or date in only):
                    values[date] = {**values.get(date, {}), **measured}
        return values

    def summary(self) -> Summary:
        def read(connection: Connection) -> Summary:
            declared = {} if self._store.is_older else metrics.new_normals_of(connection, self._dataset)
            first = partitions.first_date(connection, self._dataset)
            return Summary(first, {date: each.values for date, each in declared.items()})

        return self._read(read) or Summary()

    def first_stored(self) -> str | None:
        return self._read(lambda connection: metrics.first_date(connection, self._dataset))

    def _read(self, read: Callable[[Connection], T]) -> T | None:
        try:
            if not self._store.exists():
                return None
            with self._store.reading() as connection:
                return read(connection)
        except StoreUnavailable as error:
            raise Cancelled(str(error)) from error  # our own outage must not become a verdict
