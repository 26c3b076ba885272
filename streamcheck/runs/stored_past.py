"""A dataset's past, as checks see it."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import TypeVar

from sqlalchemy import Connection

from streamcheck.runs.evaluate import Evaluation
from streamcheck.store import metrics, partitions
from streamcheck.store.errors import StoreUnavailable
from streamcheck.store.metrics import Values
from streamcheck.store.store import Store
from streamcheck.values.budget import Cancelled
from streamcheck.values.results import RunStatus, status_of

Found = TypeVar("Found")


class StoredPast:
    """It only reads. Where there is no store yet, there is no past."""

    def __init__(self, store: Store, dataset: str) -> None:
        self._store, self._dataset = store, dataset

    def values(self, first: str, last: str) -> Mapping[str, Values]:
        return self._read(metrics.between, first, last)

    def statuses(self, first: str, last: str) -> Mapping[str, RunStatus]:
        standings = self._read(partitions.between, first, last)
        return {name: "pass" if each.accepted_at else each.status for name, each in standings.items()}

    def _read(
        self, read: Callable[[Connection, str, str, str], dict[str, Found]], first: str, last: str
    ) -> dict[str, Found]:
        try:
            if not self._store.exists():
                return {}
            with self._store.reading() as connection:
                return read(connection, self._dataset, first, last)
        except StoreUnavailable as error:
            raise Cancelled(str(error)) from error  # our own outage must not become a verdict


class PastInProgress:
    """The stored past, and earlier dates that other threads are evaluating. Asking for one of those waits for it."""

    def __init__(self, stored: StoredPast, chunks: Sequence[tuple[str, str, Future[list[Evaluation]]]]) -> None:
        self._stored, self._chunks = stored, chunks

    def values(self, first: str, last: str) -> Mapping[str, Values]:
        values = dict(self._stored.values(first, last))
        for each in self._evaluations(first, last):
            for date, measured in {**each.past_values, each.partition.name: each.values}.items():
                if measured and first <= date <= last:
                    values[date] = {**values.get(date, {}), **measured}
        return values

    def statuses(self, first: str, last: str) -> Mapping[str, RunStatus]:
        fresh = {each.partition.name: status_of(each.items) for each in self._evaluations(first, last)}
        return {**self._stored.statuses(first, last), **fresh}

    def _evaluations(self, first: str, last: str) -> list[Evaluation]:
        overlapping = (future for start, end, future in self._chunks if start <= last and first <= end)
        return [each for future in overlapping for each in future.result() if first <= each.partition.name <= last]
