"""The page of one run."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from streamcheck.config.model import Config
from streamcheck.scheduler.acceptances import standing_acceptances
from streamcheck.scheduler.lineage import Lineage, shares_time
from streamcheck.store import incidents, metrics, mutes, partitions, views
from streamcheck.store.incidents import Incident, IncidentDate
from streamcheck.store.mutes import Mute
from streamcheck.store.views import DateStatus, RunEntry
from streamcheck.values.messages import Acceptance, Run
from streamcheck.web.incident_view import IncidentCard, card_of, standing
from streamcheck.web.offers import Offer, offer_for
from streamcheck.web.query import NotFound, PageQuery
from streamcheck.web.summaries import Work, is_held_back, overruled, segments_of, suite_or_none, work_on, worst_first

_MOST_RUNS = 20


@dataclass(frozen=True)
class RunView:
    run: Run
    date: DateStatus
    """Where the run's date stands now, which a later run may have changed."""
    runs_of_date: list[RunEntry]
    overruled: Run | None
    """A later run that did not take this one's place, such as a pass without the steps."""
    is_held_back: bool
    """Whether the run has left `on_pass` steps undone."""
    new_normal: metrics.NewNormal | None
    accepted: Acceptance | None
    incident: IncidentCard | None
    segments: dict[str, list[str]]
    """By check, its `by`."""
    mutes: list[Mute]
    work: Work
    offer: Offer | None
    """Only the run that counts for its date has one."""


def run_view(connection: Connection, config: Config, now: datetime, query: PageQuery) -> RunView:
    run = views.runs_by_id(connection, [query.name]).get(query.name) if query.name.isprintable() else None
    if run is None:
        raise NotFound("there is no such run; it may be older than the store's retention")
    name, partition = run.dataset, run.partition
    [date] = views.dates_between(connection, [name], partition, partition)
    states, incident = partitions.between(connection, name, partition, partition), _incident_of(connection, run)
    faults = worst_first([item for item in run.checks if item.status not in ("pass", "skip")])
    dependents = standing(connection, _dependents(config, incident, date)) if incident and date.is_bad else []
    return RunView(
        run,
        date,
        views.runs_of_date(connection, name, partition, _MOST_RUNS),
        overruled=overruled(connection, name, partition, run.run_id) if date.run_id == run.run_id else None,
        is_held_back=is_held_back(config, name, run.status),
        new_normal=metrics.new_normals_of(connection, name).get(partition),
        accepted=standing_acceptances(connection, name, states).get(partition),
        incident=card_of(connection, config, incident) if incident else None,
        segments={check: by for (check, _), by in segments_of(suite_or_none(config, name)).items()},
        mutes=mutes.in_force(connection, now, name),
        work=work_on(connection, config, {(name, partition)}, query.more),
        offer=offer_for(connection, config, [date], dependents, faults) if date.run_id == run.run_id else None,
    )


def _dependents(config: Config, incident: Incident, date: DateStatus) -> list[IncidentDate]:
    """The incident's bad dates that are made from this one."""
    below, datasets = set(Lineage(config).descendants(date.dataset)), config.datasets
    return [
        each
        for each in incident.bad_dates
        if each.dataset in below
        and not each.is_root
        and shares_time(datasets[date.dataset], date.partition, datasets[each.dataset], each.partition)
    ]


def _incident_of(connection: Connection, run: Run) -> Incident | None:
    """The date may have been handed to another since the run named one."""
    for incident in incidents.open_among(connection, [run.dataset]):
        if any((date.dataset, date.partition) == (run.dataset, run.partition) for date in incident.bad_dates):
            return incident
    return incidents.get(connection, run.incident) if run.incident else None
