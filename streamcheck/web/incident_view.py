"""Incidents: the few lines that other pages show of each, and the page of one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from streamcheck.config.model import Config
from streamcheck.scheduler.lineage import Lineage
from streamcheck.store import acceptances, incidents, mutes, partitions, views
from streamcheck.store.incidents import Incident, IncidentDate
from streamcheck.store.mutes import Mute
from streamcheck.store.views import DateStatus
from streamcheck.values.messages import FAILING, WORST_FIRST, Acceptance, Cause, ItemResult, Run
from streamcheck.web.alerting import worst_roots
from streamcheck.web.offers import Offer, offer_for
from streamcheck.web.query import NotFound, PageQuery
from streamcheck.web.summaries import (
    GONE,
    DateSummary,
    Work,
    explain,
    is_held_back,
    overruled,
    segments_of,
    suite_or_none,
    work_on,
    worst_first,
)

_MOST_INCIDENTS = 5
_MOST_DATES = 25


@dataclass(frozen=True)
class Fault:
    partition: str
    run_id: str
    item: ItemResult


@dataclass(frozen=True)
class IncidentCard:
    id: str
    dataset: str
    connection: str | None
    owner: str | None
    runbook: str | None
    status: str
    """That of the root's worst date. Once the root has recovered, that of the worst dependent."""
    opened_at: datetime
    closed_at: datetime | None
    has_root_recovered: bool
    partitions: list[str]
    """The root's, in order: those that are bad, or all if none is."""
    cause: Cause | None
    faults: list[Fault]
    """Each of the root's failing items, from its worst and newest date."""
    message: str
    """What is wrong, if no item says so."""
    affected: list[str]
    """The other datasets that are bad, or in a closed incident that were."""


@dataclass(frozen=True)
class OpenIncidents:
    worst: list[IncidentCard]
    total: int


@dataclass(frozen=True)
class DateLine:
    date: IncidentDate
    summary: DateSummary | None
    """Of its latest bad run."""
    accepted: Acceptance | None
    overruled: Run | None
    """A later run that has left the date bad, such as a pass without the steps."""
    is_held_back: bool
    """Whether it stands accepted with `on_pass` steps undone."""


@dataclass(frozen=True)
class IncidentView:
    incident: IncidentCard
    segments: dict[str, list[str]]
    """By check, its `by`."""
    dates: list[DateLine]
    """Those that are bad first, and of those the root's."""
    total_dates: int
    also_downstream: list[str]
    """What depends on the root, and has no date in the incident."""
    mutes: list[Mute]
    work: Work
    offer: Offer | None


def open_incidents(connection: Connection, config: Config, found: Sequence[Incident], more: int) -> OpenIncidents:
    """The worst first, then those that reach furthest, then the newest."""

    def urgency(incident: Incident) -> tuple[int, int, float]:
        reach = len({date.dataset for date in incident.bad_dates})
        return WORST_FIRST.index(_status(incident)), -reach, -incident.opened_at.timestamp()

    shown = sorted(found, key=urgency)[: _MOST_INCIDENTS + more]
    return OpenIncidents([card_of(connection, config, each) for each in shown], len(found))


def outside(found: Sequence[Incident], dates: Sequence[DateStatus]) -> list[DateStatus]:
    held = {(date.dataset, date.partition) for each in found for date in each.bad_dates}
    return [date for date in dates if (date.dataset, date.partition) not in held]


def card_of(connection: Connection, config: Config, incident: Incident) -> IncidentCard:
    bad_roots = [date for date in incident.bad_dates if date.is_root]
    roots = bad_roots or [date for date in incident.dates if date.is_root]
    read = worst_roots(roots)[: 1 if incident.connection else None]
    by_id = views.runs_by_id(connection, [date.run_id for date in read])
    runs = [by_id[date.run_id] for date in read if date.run_id in by_id]
    faults: dict[tuple[str, str], Fault] = {}
    for run in runs:
        for item in worst_first([item for item in run.checks if item.status in FAILING]):
            faults.setdefault((item.name, item.item), Fault(run.partition, run.run_id, item))
    dataset = None if incident.connection else config.datasets.get(incident.dataset)
    names = dict.fromkeys(date.dataset for date in incident.bad_dates or incident.dates)
    causes = (fault.item.cause for fault in faults.values() if fault.item.cause)
    return IncidentCard(
        incident.id,
        incident.dataset,
        incident.connection,
        owner=dataset.owner if dataset else None,
        runbook=dataset.runbook if dataset else None,
        status=_status(incident),
        opened_at=incident.opened_at,
        closed_at=incident.closed_at,
        has_root_recovered=not bad_roots,
        partitions=sorted({date.partition for date in roots}),
        cause=max(causes, key=lambda each: (len(each.segment), each.share), default=None),
        faults=list(faults.values()),
        message=next((run.message for run in runs if run.message), "") if runs else GONE,
        affected=[name for name in names if incident.connection or name != incident.dataset],
    )


def incident_view(connection: Connection, config: Config, now: datetime, query: PageQuery) -> IncidentView:
    incident = incidents.get(connection, query.name) if query.name.isprintable() else None
    if incident is None:
        raise NotFound("there is no such incident; it may be older than the store's retention")
    card, bad = card_of(connection, config, incident), incident.bad_dates
    shown = sorted(incident.dates, key=lambda date: date.outcome is not None)[: _MOST_DATES + query.more]
    runs = views.runs_by_id(connection, [date.run_id for date in shown])
    names = {date.dataset for date in incident.dates}
    roots, dependents = ([date for date in bad if date.is_root == is_root] for is_root in (True, False))
    mutable = [] if incident.connection or not roots else [fault.item for fault in card.faults]
    return IncidentView(
        card,
        segments={name: by for (name, _), by in segments_of(suite_or_none(config, incident.dataset)).items()},
        dates=[_line(connection, config, date, runs.get(date.run_id)) for date in shown],
        total_dates=len(incident.dates),
        also_downstream=[
            name for name in Lineage(config).descendants(incident.dataset) if name not in names and not card.connection
        ],
        mutes=[each for each in mutes.in_force(connection, now) if each.dataset in names],
        work=work_on(connection, config, {(date.dataset, date.partition) for date in incident.dates}, query.more),
        offer=offer_for(connection, config, standing(connection, roots), standing(connection, dependents), mutable),
    )


def standing(connection: Connection, dates: Sequence[IncidentDate]) -> list[DateStatus]:
    wanted, names = {(date.dataset, date.partition) for date in dates}, [date.partition for date in dates]
    found = views.dates_between(connection, {name for name, _ in wanted}, min(names), max(names)) if dates else []
    held = (date for date in found if (date.dataset, date.partition) in wanted)
    return sorted(held, key=lambda date: (date.dataset, date.partition))


def _status(incident: Incident) -> str:
    dates = incident.bad_dates or incident.dates
    return min(dates, key=lambda date: (not date.is_root, WORST_FIRST.index(date.status))).status


def _line(connection: Connection, config: Config, date: IncidentDate, run: Run | None) -> DateLine:
    status = run and DateStatus(run.dataset, run.partition, run.status, run.run_id, run.finished_at, None)
    accepted, state = None, partitions.get(connection, date.dataset, date.partition)
    if date.outcome == "accepted":
        by_run = acceptances.between(connection, date.dataset, date.partition, date.partition).get(date.partition, {})
        accepted = by_run.get(date.run_id) or next(reversed(by_run.values()), None)
    return DateLine(
        date,
        explain(status, run) if status else None,
        accepted,
        overruled=overruled(connection, date.dataset, date.partition, state.run_id)
        if state and not date.outcome
        else None,
        is_held_back=bool(accepted and state and is_held_back(config, date.dataset, state.status)),
    )
