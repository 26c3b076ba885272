"""Letting bad dates stand."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection

from streamcheck.checks.item import DaysBack, Item, Recent
from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.evaluation.compile import Suite, suite_of
from streamcheck.scheduler.backfills import Date, dates_between
from streamcheck.scheduler.batches import system_clock
from streamcheck.scheduler.dependencies import Dependencies
from streamcheck.scheduler.incidents import IncidentTracker, with_other_causes
from streamcheck.scheduler.landings import awaited
from streamcheck.scheduler.lineage import Lineage, shares_time
from streamcheck.scheduler.signatures import checked_reason, signer
from streamcheck.store import acceptances, datasets, incidents, metrics, partitions, requests, runs
from streamcheck.store.metrics import NewNormal, Values
from streamcheck.store.partitions import PartitionState
from streamcheck.store.requests import new_id
from streamcheck.store.runs import StoredRun
from streamcheck.store.store import Store
from streamcheck.store.views import DateStatus
from streamcheck.values.calendar import Partition
from streamcheck.values.errors import UsageError
from streamcheck.values.messages import FAILING, Acceptance, ItemResult, Run
from streamcheck.values.numbers import is_finite

Failures = dict[tuple[str, str], list[ItemResult]]
"""By dataset and partition."""


@dataclass(frozen=True)
class Accepted:
    acceptance: Acceptance
    dates: list[PartitionState]
    """As they stood before. The dataset's own come first."""
    new_normals: Failures
    """The failures whose level is the new normal."""
    still_bad: list[PartitionState]
    """The bad dates downstream, for the same span of time, that were not accepted."""


class Levels(NamedTuple):
    """A run's failed items that are held against a baseline, and what they measured. A warning counts."""

    items: list[ItemResult]
    values: Values


def accept(
    store: Store,
    config: Config,
    dataset: str,
    start: Date,
    end: Date | None = None,
    *,
    reason: str,
    by: str | None = None,
    downstream: bool = False,
    new_normal: bool = False,
    now: datetime | None = None,
) -> Accepted:
    """One date, or with `end` the bad dates of a range, in one transaction. Raises UsageError if there are none.

    Accepting one date again takes the place of its last acceptance, and so can take a new normal back.
    """
    found, now = config.dataset(dataset), now or system_clock()
    span = [found.calendar.parse(start, now)] if end is None else dates_between(found, start, end, now)
    what = f"{dataset} {span[0]}" if end is None else f"{dataset} from {span[0]} to {span[-1]}"
    acceptance = Acceptance(at=now, by=signer(by), reason=checked_reason(reason))
    if not store.exists():
        raise _no_run(what)
    descendants = Lineage(config).descendants(dataset)
    with store.writing() as connection:
        accepting = Accepting(connection, config, [dataset, *(descendants if downstream else ())], now)
        states = accepting.states(found, span)
        is_taken_back = end is None and not new_normal and metrics.remove_new_normal(connection, dataset, span[0].name)
        own = [
            each
            for each in states
            if is_taken_back
            or (_holds_up(found, each) and not (end and each.accepted_at))
            or (new_normal and failed_levels(connection, suite_of(config, found), each).values)
        ]
        below = list(_bad_downstream(connection, config, found, descendants, states))
        caused = [state for state, is_caused in below if is_caused and downstream]
        if not (own or caused or (new_normal and states)):
            raise _nothing_to_accept(connection, what, span, states, dataset, now, is_range=end is not None)
        # Dependents get a new normal too, or tomorrow they would fail with no root to account for it.
        normals = accepting.accept_all(own + caused, acceptance, what, new_normal=new_normal)
    return Accepted(acceptance, own + caused, normals, [state for state, _ in below if state not in caused])


def accept_runs(
    store: Store, config: Config, seen: Collection[DateStatus], *, reason: str, by: str, new_normal: bool
) -> None:
    """Any datasets' dates, such as an incident's, all or none, unless one has run again since it was seen."""
    acceptance = Acceptance(at=system_clock(), by=signer(by), reason=checked_reason(reason))
    with store.writing() as connection:
        accepting, states = Accepting(connection, config, {each.dataset for each in seen}, acceptance.at), []
        for each in seen:
            state = partitions.get(connection, each.dataset, each.partition)
            if state is None or state.run_id != each.run_id:
                raise UsageError(f"{each.dataset} {each.partition} has just been checked again; look at that run first")
            states.append(state)
        accepting.accept_all(states, acceptance, "what failed here", new_normal=new_normal)


def standing_acceptances(
    connection: Connection, dataset: str, states: dict[str, PartitionState]
) -> dict[str, Acceptance]:
    """By date."""
    normals, found = metrics.new_normals_of(connection, dataset), {}
    for date, by_run in acceptances.between(connection, dataset, min(states), max(states)).items() if states else ():
        if date in states and (date in normals or states[date].accepted_at):
            acceptance = by_run.get(states[date].run_id) or list(by_run.values())[-1]
            found[date] = acceptance.model_copy(update={"new_normal": date in normals or None})
    return found


class Accepting:
    """One transaction's acceptances, of dates of the datasets in `names`."""

    def __init__(self, connection: Connection, config: Config, names: Collection[str], now: datetime) -> None:
        self._connection, self._config, self._now = connection, config, now
        self._dependencies = Dependencies(config)
        self._waiting = {name: self._dependencies.waiting_on(config.datasets[name]) for name in names}
        self._rows = datasets.lock(connection, set(names).union(*self._waiting.values()))
        self._accepted: list[PartitionState] = []

    def states(self, dataset: Dataset, span: Sequence[Partition]) -> list[PartitionState]:
        """Where the dates stand. One that never landed, and that something waits for, is stored as `missing`."""
        connection, name = self._connection, dataset.name
        states = partitions.between(connection, name, span[0].name, span[-1].name)
        if any(each.blocker for other in self._waiting[name] for each in requests.of_dataset(connection, other)):
            coming = {each.partition for each in requests.of_dataset(connection, name) if each.promises_verdict}
            for date in (each for each in span if each.name not in states and each.name not in coming):
                if self._dependencies.is_awaited(connection, dataset, date.name):
                    states[date.name] = self._store_as_missing(name, date)
        return [states[date.name] for date in span if date.name in states]

    def accept(self, state: PartitionState, acceptance: Acceptance, *, lasting: bool = True) -> None:
        """A `lasting` one outlives reruns that fail in the same way."""
        acceptances.put(self._connection, state.dataset, state.partition, state.run_id, acceptance)
        if _holds_up(self._config.datasets[state.dataset], state):
            partitions.accept(self._connection, state, acceptance.reason, self._now, lasting=lasting)
            self._accepted.append(state)

    def accept_all(
        self, states: Sequence[PartitionState], acceptance: Acceptance, what: str, *, new_normal: bool
    ) -> Failures:
        """It finishes too, and returns the new normals. `what` names the dates if there is none to take."""
        normals: Failures = {}
        for state in states if new_normal else ():
            suite = suite_of(self._config, self._config.datasets[state.dataset])
            items, values = failed_levels(self._connection, suite, state)
            if values:
                level = NewNormal(acceptance.at, acceptance.reason, values)
                metrics.put_new_normal(self._connection, state.dataset, state.partition, level)
                normals[state.dataset, state.partition] = items
        if new_normal and not normals:
            raise UsageError(
                f"{what} has no level to take as the new normal: that needs a monitor, a forecast or an `interval` "
                "item with `reference: last_good` that measured a number and failed. "
                "To let the date stand, accept it without that"
            )
        for state in states:
            self.accept(state, acceptance)
        self.finish()
        return normals

    def finish(self) -> None:
        """Closes incidents, and frees what waits."""
        if not self._accepted:
            return
        names = {state.dataset for state in self._accepted}
        tracker = IncidentTracker(self._connection, self._config, self._dependencies.lineage, names, self._now)
        for state in self._accepted:
            tracker.resolved(state.dataset, state.partition, "accepted")
            self._free(state)
        tracker.finish()

    def _free(self, state: PartitionState) -> None:
        connection, dataset, date = self._connection, self._config.datasets[state.dataset], state.partition
        if awaited(connection, dataset, date):  # nobody expects the rest any more
            still_open = requests.between(connection, dataset.name, date, date)
            requests.remove(connection, [each for each in still_open if each.blocker and not each.backfill])
        if not state.accepted_at:
            publish = state.published_faults is not None
            following = self._dependencies.downstream_requests(connection, dataset, date, self._now, publish=publish)
            requests.add(connection, following)
            requests.wake(connection, self._waiting[dataset.name], [date], self._now)

    def _store_as_missing(self, name: str, partition: Partition) -> PartitionState:
        """For a date that will never land, such as a holiday. Nobody is told."""
        row, now = self._rows[name], self._now
        run = Run(
            run_id=new_id(),
            dataset=name,
            partition=partition.name,
            status="missing",
            sequence=row.sequence + 1,
            trigger="manual",
            message="nothing had landed when it was accepted",
            started_at=now,
            finished_at=now,
        )
        row.count(run)
        state = PartitionState(name, partition.name, partition.start, run.status, row.sequence, run.run_id, now)
        runs.add(self._connection, [StoredRun(run, run.model_dump_json(), published=False)])
        partitions.record(self._connection, [state])
        datasets.save(self._connection, [row])
        return state


def _holds_up(dataset: Dataset, state: PartitionState) -> bool:
    """Whether it takes an acceptance for others to go ahead."""
    return state.status in FAILING or (state.owes_steps and dataset.has_steps)


def _no_run(what: str) -> UsageError:
    return UsageError(f"{what} has no run to accept, and nothing waits for it")


def _nothing_to_accept(
    connection: Connection,
    what: str,
    span: Sequence[Partition],
    states: Sequence[PartitionState],
    dataset: str,
    now: datetime,
    *,
    is_range: bool,
) -> UsageError:
    if states:
        return UsageError(f"{what} has passed{' or been accepted' * is_range}, so there is nothing to accept")
    coming = [
        each for each in requests.between(connection, dataset, span[0].name, span[-1].name) if each.promises_verdict
    ]
    return UsageError(f"{what} has no run to accept yet: {coming[0].describe(now)}") if coming else _no_run(what)


def failed_levels(connection: Connection, suite: Suite, state: PartitionState) -> Levels:
    run = None if state.status == "pass" else runs.get(connection, state.run_id)
    failed = [each for each in (run.checks if run else ()) if each.status in ("fail", "warn")]
    date = state.partition
    stored = metrics.between(connection, state.dataset, date, date).get(date, {}) if failed else {}
    taken: list[ItemResult] = []
    levels: dict[str, Any] = {}
    for result in failed:
        # A monitor's items are not known before it runs, and share their series.
        own = (each for each in suite.items if each.name == result.name)
        items = [each for each in own if result.type == "monitor" or each.item == result.item]
        if values := {key: value for item in items for key, value in _levels_of(item, stored)}:
            taken.append(result)
            levels |= values
    return Levels(taken, levels)


def _levels_of(item: Item, stored: Values) -> Iterator[tuple[str, Any]]:
    for each in item.lookbacks:
        if isinstance(each, DaysBack) and each.reference == "last_good":
            value = stored.get(key := item.metrics[0].key)
            if is_finite(value) or isinstance(value, tuple):
                yield key, value
        elif isinstance(each, Recent) and each.is_forecast and each.metric.key in stored:
            yield each.new_normal_key, True  # a forecast needs only the date


def _bad_downstream(
    connection: Connection, config: Config, root: Dataset, descendants: Sequence[str], states: Sequence[PartitionState]
) -> Iterator[tuple[PartitionState, bool]]:
    """Each bad date that shares time with one of the root's, and whether that is its only cause."""
    found = incidents.open_among(connection, descendants)
    incident_of = {(date.dataset, date.partition): incident for incident in found for date in incident.bad_dates}
    own = {(each.dataset, each.partition) for each in states}
    # Accepting a model in the middle of an incident speaks for the root above it too.
    above = incidents.open_among(connection, [root.name])
    own |= {
        (date.dataset, date.partition)
        for incident in above
        if any(not each.is_root and (each.dataset, each.partition) in own for each in incident.dates)
        for date in incident.dates
        if date.is_root
    }
    shared = with_other_causes(connection, config, own, incident_of)
    for name in descendants:
        for state in partitions.bad(connection, name):
            key = name, state.partition
            sources = [each for each in states if shares_time(root, each.partition, config.datasets[name], key[1])]
            if not sources:
                continue
            if key in incident_of:
                together = {(date.dataset, date.partition) for date in incident_of[key].dates}
                is_caused = any((each.dataset, each.partition) in together for each in sources)
                yield state, is_caused and key not in shared
            else:  # it was never published
                yield state, any(each.status in FAILING for each in sources)
