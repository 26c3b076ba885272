"""Which dates wait for which: `depends_on_past`, `wait_for_downstream` and `upstream`."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.store import partitions, requests
from streamcheck.store.requests import Request

_STATES = {"fail": "failed", "error": "ended in an error", "missing": "is missing"}


class Blocker(NamedTuple):
    partition: str
    text: str


def follows_its_past(dataset: Dataset) -> bool:
    return dataset.depends_on_past or dataset.wait_for_downstream


class Dependencies:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._downstream: dict[str, list[Dataset]] = defaultdict(list)
        for dataset in config.datasets.values():
            for name in dataset.upstream:
                self._downstream[name].append(dataset)

    def waiting_on(self, dataset: Dataset) -> set[str]:
        """The datasets whose requests a verdict on this one can free."""
        names = {each.name for each in self._downstream.get(dataset.name, ())}
        names.update(name for name in dataset.upstream if self._config.datasets[name].wait_for_downstream)
        return names | {dataset.name} if follows_its_past(dataset) else names

    def blocker(self, connection: Connection, dataset: Dataset, request: Request) -> Blocker | None:
        if request.ignore_order:
            return None
        for name, partition in self._needed(connection, dataset, request.partition):
            # What an upstream's steps write is what gets checked. A dataset's own past matters only to its steps.
            needs_steps = name in dataset.upstream or not request.checks_only
            if why := _why_not_passed(connection, self._config.datasets[name], partition, request, needs_steps):
                return Blocker(partition, f"waiting for {name} {partition}, which {why}")
        return None

    def is_awaited(self, connection: Connection, dataset: Dataset, partition: str) -> bool:
        """Whether some request is blocked that needs this date."""
        return any(
            (dataset.name, partition) in self._needed(connection, self._config.datasets[name], request.partition)
            for name in self.waiting_on(dataset)
            for request in requests.of_dataset(connection, name)
            if request.blocker and request.partition >= partition
        )

    def downstream_requests(
        self, connection: Connection, name: str, partition: str, now: datetime, *, publish: bool
    ) -> list[Request]:
        """The requests that follow from a date's passing.

        A request that lacks another upstream waits where people can see it. A backfill of one upstream would leave
        hundreds of those, so an unpublished run asks only for what is ready.
        """
        return [
            Request(dataset.name, partition, "upstream", now, now, publish=publish)
            for dataset in self._datasets_after(name, partition)
            if publish
            or all(_has_passed(connection, self._config.datasets[other], partition) for other in dataset.upstream)
        ]

    def _datasets_after(self, name: str, partition: str) -> list[Dataset]:
        """Those downstream of `name`, except one with an upstream that starts later: it would wait for ever."""
        return [
            each
            for each in self._downstream.get(name, ())
            if all(_has_begun(self._config.datasets[other], partition) for other in (each.name, *each.upstream))
        ]

    def _needed(self, connection: Connection, dataset: Dataset, partition: str) -> Iterator[tuple[str, str]]:
        for name in dataset.upstream:
            yield name, partition
        if not follows_its_past(dataset):
            return
        found = (table.last_date_before(connection, dataset.name, partition) for table in (partitions, requests))
        earlier = max(filter(None, found), default=None)
        if earlier and _has_begun(dataset, earlier):
            yield dataset.name, earlier
            for child in self._datasets_after(dataset.name, earlier) if dataset.wait_for_downstream else ():
                yield child.name, earlier


def _has_begun(dataset: Dataset, partition: str) -> bool:
    return dataset.first_partition is None or partition >= dataset.first_partition.name


def _has_passed(connection: Connection, dataset: Dataset, partition: str) -> bool:
    state = partitions.get(connection, dataset.name, partition)
    return state is not None and state.passed and not (state.owes_steps and dataset.has_steps)


def _why_not_passed(
    connection: Connection, dataset: Dataset, partition: str, waiter: Request, needs_steps: bool
) -> str | None:
    state = partitions.get(connection, dataset.name, partition)
    if state is None:
        return "has not been checked yet"
    if not state.passed:
        return _STATES[state.status]
    if needs_steps and state.owes_steps and dataset.has_steps:
        return "has been checked without its steps"
    for other in requests.between(connection, dataset.name, partition, partition):
        # Live dates do not wait for a backfill, nor does anyone for an accepted date that is itself held up.
        outranked = (other.backfill and not waiter.backfill) or (other.blocker and state.accepted_at)
        if other.promises_verdict and not outranked:
            return "is to be checked again"
    return None
