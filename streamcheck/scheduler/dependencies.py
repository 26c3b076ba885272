"""Which dates wait for which: `parts`, `depends_on_past`, `wait_for_downstream`, `upstream` and `depends_on`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection

from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.scheduler.landings import awaited
from streamcheck.scheduler.lineage import Lineage, overlapping
from streamcheck.store import partitions, requests
from streamcheck.store.partitions import PartitionState
from streamcheck.store.requests import ASKED, LIVE, LOOK, Request
from streamcheck.values.messages import NO_DATE

_STATES = {"fail": "failed", "error": "ended in an error", "missing": "is missing"}
_SOON = timedelta(seconds=2)
GIVES_WAY_FOR = timedelta(minutes=10)
# By slot. A recheck waits for no landing, as without Kafka nobody may ever run that.
_GIVES_WAY_TO = {LIVE: (LIVE, LOOK), ASKED: (ASKED,)}


class Blocker(NamedTuple):
    partition: str
    text: str
    ask_again: timedelta = timedelta(minutes=15)
    """A verdict wakes what waits for it. This is for other cases, such as workers whose configs differ."""


def follows_its_past(dataset: Dataset) -> bool:
    return dataset.depends_on_past or dataset.wait_for_downstream


class Dependencies:
    def __init__(self, config: Config) -> None:
        self.config, self._datasets = config, config.datasets
        self.lineage = Lineage(config)
        self._downstream: dict[str, list[Dataset]] = defaultdict(list)
        for dataset in config.datasets.values():
            for name in dataset.upstream:
                self._downstream[name].append(dataset)

    def waiting_on(self, dataset: Dataset) -> set[str]:
        """The datasets whose requests a verdict on this one can free."""
        names = set(self.lineage.children(dataset.name))
        names.update(name for name in dataset.upstream if self._datasets[name].wait_for_downstream)
        return names | {dataset.name} if follows_its_past(dataset) else names

    def blocker(self, connection: Connection, dataset: Dataset, request: Request) -> Blocker | None:
        if request.ignore_order:
            return None
        needs_landing = request.trigger == "upstream" or (dataset.parts and request.trigger in ("event", "deadline"))
        if needs_landing and (missing := awaited(connection, dataset, request.partition)):
            return Blocker(request.partition, f"waiting for {missing}")
        for other, dates in self._needed(connection, dataset, request.partition):
            # What an upstream's steps write is what gets checked. A dataset's own past matters only to its steps.
            needs_steps = other.name in dataset.upstream or not request.checks_only
            for date, why in _not_passed(connection, other, dates, request, needs_steps):
                return Blocker(date, f"waiting for {other.name} {date}, which {why}")
        return None

    def runs_first(self, connection: Connection, dataset: Dataset, request: Request, now: datetime) -> Blocker | None:
        """`depends_on` blocks nothing, so a request gives way only to work that is under way, and not for long."""
        gives_way_until = request.created_at + (dataset.quiet_period or timedelta()) + GIVES_WAY_FOR
        if not dataset.depends_on or request.slot not in _GIVES_WAY_TO or now >= gives_way_until:
            return None
        ancestors, slots = self.lineage.ancestors(dataset.name), _GIVES_WAY_TO[request.slot]
        for other in requests.live_of(connection, ancestors, slots, now + _SOON):
            source = self._datasets[other.dataset]
            has_no_dates = other.partition == NO_DATE or source.partition is None or dataset.partition is None
            if has_no_dates or other.partition in overlapping(source, dataset, request.partition):
                return Blocker(NO_DATE, f"waiting for {other.dataset}, which is checked first", _SOON)
        return None

    def is_awaited(self, connection: Connection, dataset: Dataset, partition: str) -> bool:
        """Whether some request is blocked that needs this date."""
        return any(
            other.name == dataset.name and partition in dates
            for name in self.waiting_on(dataset)
            for request in requests.of_dataset(connection, name)
            if request.blocker
            for other, dates in self._needed(connection, self._datasets[name], request.partition)
        )

    def downstream_requests(
        self, connection: Connection, dataset: Dataset, partition: str, now: datetime, *, publish: bool
    ) -> list[Request]:
        """The requests that follow from a date's passing.

        A request that lacks another upstream waits where people can see it. A backfill of one upstream would leave
        hundreds of those, so an unpublished run asks only for what is ready.
        """
        return [
            Request(child.name, date, "upstream", now, _not_before(child, dataset, date, now), publish=publish)
            for child, dates in self._dates_after(dataset, partition)
            for date in dates
            if publish or self._is_ready(connection, child, date)
        ]

    def _is_ready(self, connection: Connection, dataset: Dataset, date: str) -> bool:
        for other, dates in self._upstream_dates(dataset, date):
            states = partitions.between(connection, other.name, dates[0], dates[-1])
            if any(_why_not_passed(other, states.get(each), needs_steps=True) for each in dates):
                return False
        return not awaited(connection, dataset, date)

    def _dates_after(self, dataset: Dataset, partition: str) -> Iterator[tuple[Dataset, list[str]]]:
        """Those downstream of a date, except any with an upstream that starts later: it would wait for ever."""
        for child in self._downstream.get(dataset.name, ()):
            involved = [self._datasets[name] for name in (child.name, *child.upstream)]
            dates = overlapping(child, dataset, partition)
            yield child, [date for date in dates if all(_has_begun(each, child, date) for each in involved)]

    def _upstream_dates(self, dataset: Dataset, partition: str) -> Iterator[tuple[Dataset, list[str]]]:
        for other in (self._datasets[name] for name in dataset.upstream):
            dates = overlapping(other, dataset, partition)
            if expected := dates if len(dates) == 1 else [date for date in dates if _is_expected(other, date)]:
                yield other, expected

    def _needed(self, connection: Connection, dataset: Dataset, partition: str) -> Iterator[tuple[Dataset, list[str]]]:
        yield from self._upstream_dates(dataset, partition)
        if not follows_its_past(dataset):
            return
        found = (table.last_date_before(connection, dataset.name, partition) for table in (partitions, requests))
        earlier = max(filter(None, found), default=None)
        if earlier and _has_begun(dataset, dataset, earlier):
            yield dataset, [earlier]
            for child, dates in self._dates_after(dataset, earlier) if dataset.wait_for_downstream else ():
                # A month cannot pass before its later days have.
                if over := [date for date in dates if overlapping(dataset, child, date)[-1] < partition]:
                    yield child, over


def _has_begun(dataset: Dataset, other: Dataset, date: str) -> bool:
    """Whether the dataset has a partition within `other`'s date."""
    first = dataset.first_partition
    return first is None or any(each >= first.name for each in overlapping(dataset, other, date)[-1:])


def _is_expected(dataset: Dataset, date: str) -> bool:
    partition = dataset.calendar.parse(date)
    return partition >= (dataset.first_partition or partition) and (
        dataset.deadline is None or dataset.deadline.expects(partition)
    )


def _not_before(dataset: Dataset, upstream: Dataset, date: str, now: datetime) -> datetime:
    """An upstream may pass a day that is not over, and the hours to come have no rows yet."""
    is_finer = dataset.partition is not None and dataset.calendar.step < upstream.calendar.step
    return max(now, dataset.calendar.parse(date).end) if is_finer else now


def _not_passed(
    connection: Connection, dataset: Dataset, dates: Sequence[str], waiter: Request, needs_steps: bool
) -> Iterator[tuple[str, str]]:
    """Each date that the waiter has to wait for, and why."""
    states = partitions.between(connection, dataset.name, dates[0], dates[-1])
    for date in dates:
        if why := _why_not_passed(dataset, states.get(date), needs_steps=needs_steps):
            yield date, why
    for other in requests.between(connection, dataset.name, dates[0], dates[-1]):
        state = states.get(other.partition)
        # Live dates do not wait for a backfill, nor does anyone for an accepted date that is itself held up.
        outranked = (other.backfill and not waiter.backfill) or (other.blocker and state and state.accepted_at)
        if other.promises_verdict and not outranked:
            yield other.partition, "is to be checked again"


def _why_not_passed(dataset: Dataset, state: PartitionState | None, *, needs_steps: bool) -> str | None:
    if state is None:
        return "has not been checked yet"
    if not state.passed:
        return _STATES[state.status]
    if needs_steps and state.owes_steps and dataset.has_steps:
        return "has been checked without its steps"
    return None
