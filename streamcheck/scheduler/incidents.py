"""Which incident each bad date belongs to, and when an incident closes."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from uuid import uuid4

from sqlalchemy import Connection

from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.scheduler.lineage import Lineage, shares_time
from streamcheck.scheduler.notify.audience import Further, tell
from streamcheck.store import incidents, partitions, requests
from streamcheck.store.incidents import Incident, IncidentDate, Outcome
from streamcheck.store.requests import REVIEW, Request
from streamcheck.values.messages import NO_DATE, Run, RunStatus

ALONE_FOR = timedelta(days=1)
"""How long a dependent may stay bad after the root has recovered, before it gets an incident of its own."""
_LONGEST_GAP = timedelta(days=7)


class IncidentTracker:
    """It serves one transaction, which has locked the datasets in `names` and has stored where their dates stand."""

    def __init__(
        self,
        connection: Connection,
        config: Config,
        lineage: Lineage,
        names: Collection[str],
        now: datetime,
        outages: Collection[str] = (),
    ) -> None:
        self._connection, self._datasets, self._lineage = connection, config.datasets, lineage
        self._config, self._names, self._now = config, names, now
        incidents.lock(connection)
        related = {*names, *(each for name in names for each in lineage.ancestors(name))}
        self._open = incidents.open_among(connection, related, outages)
        self._changed: dict[str, dict[tuple[str, str], IncidentDate]] = {}
        self._further: dict[str, Further] = {}

    def failed(self, run: Run, faults: str, outage: str | None) -> Incident:
        """`outage` names the connection that was out of reach."""
        dataset = self._datasets[run.dataset]
        incident, date = next(self._bad(run.dataset, run.partition), (None, None))
        if incident and date and self._stays(incident, date, run.status, outage):
            date.status, date.run_id = run.status, run.run_id
            self._note(date)
        else:
            if date:
                self._settle(date, "moved")
            incident, date = self._place(dataset, run.partition, run.status, run.run_id, outage)
        if not outage:
            self._add_faults(incident, date, faults)
        return incident

    def caused_by(self, incident: Incident, run: Run) -> str | None:
        """The root that accounts for a dependent's bad run. An outage has many, and not all are upstream of it."""
        if any(date.is_root for _, date in self._bad(run.dataset, run.partition)):
            return None
        roots = _roots_of(self._config, self._lineage, incident, run.dataset, run.partition, run.status)
        return next((root.dataset for root in roots), None)

    def resolved(self, name: str, partition: str | None, outcome: Outcome) -> Incident | None:
        """With no partition, it is all of the dataset's dates."""
        found = list(self._bad(name, partition))
        for _, date in found:
            self._settle(date, outcome)
        return found[-1][0] if found else None

    def passed(self, run: Run) -> Incident | None:
        dataset, found = self._datasets[run.dataset], self.resolved(run.dataset, run.partition, "passed")
        if dataset.partition is None and not dataset.before:  # its earlier dates were this same table
            for incident, date in list(self._bad(run.dataset)):
                if date.partition < run.partition:
                    self._settle(date, "passed")
                    partitions.resolve(self._connection, date.dataset, date.partition)
                    found = found or incident
        return found

    def review(self, incident_id: str) -> None:
        """Has `finish` look at this one too."""
        incident = incidents.get(self._connection, incident_id)
        if incident and incident.bad_dates and all(each.id != incident_id for each in self._open):
            self._open.append(incident)

    def finish(self) -> None:
        """Stores what has changed, and the messages that tell of it. Runs and acceptances must be stored by now."""
        for incident in list(self._open):
            self._review(incident)
        changed = [each for each in self._open if each.id in self._changed]
        for incident in changed:
            if not incident.bad_dates:
                incident.closed_at = self._now
            incidents.save(self._connection, incident, self._changed[incident.id].values())
        tell(self._connection, self._config, self._lineage, changed, self._further, self._now)

    def _bad(self, name: str, partition: str | None = None) -> Iterator[tuple[Incident, IncidentDate]]:
        for incident in self._open:
            for date in incident.bad_dates:
                if date.dataset == name and partition in (None, date.partition):
                    yield incident, date

    def _stays(self, incident: Incident, date: IncidentDate, status: RunStatus, outage: str | None) -> bool:
        if not date.is_root:
            return self._explains(incident, self._datasets[date.dataset], date.partition, status)
        return incident.connection in (None, outage)

    def _place(
        self, dataset: Dataset, partition: str, status: RunStatus, run_id: str, outage: str | None
    ) -> tuple[Incident, IncidentDate]:
        if outage:
            own, cause = next((each for each in self._open if each.connection == outage), None), None
        else:
            own = self._continued(dataset.name, partition)
            causes = (each for each in self._open if self._explains(each, dataset, partition, status))
            cause = None if own else next(causes, None)
        incident = own or cause
        if incident is None:
            incident = Incident(uuid4().hex[:12], dataset.name, outage, "", self._now)
            self._open.append(incident)
        date = IncidentDate(incident.id, dataset.name, partition, cause is None, status, run_id)
        others = [each for each in incident.dates if (each.dataset, each.partition) != (dataset.name, partition)]
        incident.dates = [*others, date]
        self._note(date)
        return incident, date

    def _add_faults(self, incident: Incident, date: IncidentDate, faults: str) -> None:
        known = incident.faults.split()
        if date.is_root and (further := [each for each in faults.split() if each not in known]):
            incident.faults = " ".join([*known, *further])
            self._further.setdefault(incident.id, []).append((date, further))

    def _continued(self, name: str, partition: str) -> Incident | None:
        """The dataset's own incident, if no good date lies between that and this one, and no long gap."""
        own = [(date.partition, each) for each, date in self._bad(name) if date.is_root and not each.connection]
        own.sort(key=lambda pair: pair[0])
        nearest = [pair for pair in own if pair[0] < partition][-1:] + [pair for pair in own if pair[0] > partition][:1]
        for other, incident in nearest:
            one, two = (self._datasets[name].calendar.stored(date) for date in sorted([other, partition]))
            if not (one and two) or two.start - one.end >= _LONGEST_GAP:
                continue
            between = partitions.between(self._connection, name, *sorted([other, partition]))
            if not any(state.passed for date, state in between.items() if date not in (other, partition)):
                return incident
        return None

    def _explains(self, incident: Incident, dataset: Dataset, partition: str, status: RunStatus) -> bool:
        return any(_roots_of(self._config, self._lineage, incident, dataset.name, partition, status))

    def _review(self, incident: Incident) -> None:
        """Dependents get a day to follow the root's recovery. Those upstream go first, to be the roots of the rest."""
        dependents = [date for date in incident.bad_dates if not date.is_root and date.dataset in self._datasets]
        for date in sorted(dependents, key=lambda date: len(self._lineage.ancestors(date.dataset))):
            dataset = self._datasets[date.dataset]
            is_alone = not self._explains(incident, dataset, date.partition, date.status)
            if is_alone != (date.alone_since is not None):
                date.alone_since = self._now if is_alone else None
                self._note(date)
            if date.alone_since is None:
                continue
            self._open += self._not_read([dataset.name, *self._lineage.ancestors(dataset.name)])
            has_other_cause = any(self._explains(each, dataset, date.partition, date.status) for each in self._open)
            if has_other_cause or date.alone_since + ALONE_FOR <= self._now:
                self._settle(date, "moved")
                state = partitions.get(self._connection, date.dataset, date.partition)
                placed = self._place(dataset, date.partition, date.status, date.run_id, None)
                self._add_faults(*placed, (state and state.published_faults) or "")
        waiting = [date.alone_since for date in incident.bad_dates if date.alone_since]
        # Only a locked dataset may be given a request. Its key is the incident, as a dataset may have several.
        holder = next((date.dataset for date in incident.dates if date.dataset in self._names), None)
        if waiting and holder:
            due = min(waiting) + ALONE_FOR
            review = Request(holder, NO_DATE, "review", self._now, due, slot=f"{REVIEW}:{incident.id}")
            requests.put(self._connection, [review])

    def _not_read(self, names: Collection[str]) -> list[Incident]:
        known = {each.id for each in self._open}
        return [each for each in incidents.open_among(self._connection, names) if each.id not in known]

    def _settle(self, date: IncidentDate, outcome: Outcome) -> None:
        date.outcome = outcome
        self._note(date)

    def _note(self, date: IncidentDate) -> None:
        self._changed.setdefault(date.incident, {})[date.dataset, date.partition] = date


def with_other_causes(
    connection: Connection, config: Config, roots: Collection[tuple[str, str]], dates: Collection[tuple[str, str]]
) -> set[tuple[str, str]]:
    """The bad dates that a root other than these accounts for as well. Each is a dataset and a partition."""
    lineage = Lineage(config)
    found = incidents.open_among(connection, {each for name, _ in dates for each in (name, *lineage.ancestors(name))})
    bad = (date for incident in found for date in incident.bad_dates if (date.dataset, date.partition) in dates)
    return {
        (date.dataset, date.partition)
        for date in bad
        for incident in found
        for root in _roots_of(config, lineage, incident, date.dataset, date.partition, date.status)
        if (root.dataset, root.partition) not in roots
    }


def _roots_of(
    config: Config, lineage: Lineage, incident: Incident, name: str, partition: str, status: RunStatus
) -> Iterator[IncidentDate]:
    """The incident's dates that can account for a bad one. An `error` says nothing of rows, so not for a `fail`."""
    ancestors = lineage.ancestors(name)
    return (
        root
        for root in incident.bad_dates
        if root.is_root
        and root.dataset in ancestors
        and (root.status, status) != ("error", "fail")
        and shares_time(config.datasets[root.dataset], root.partition, config.datasets[name], partition)
    )
