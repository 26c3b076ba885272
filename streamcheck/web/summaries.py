"""What several pages tell: what is wrong, and what is still to run."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection

from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.evaluation.compile import Suite, suite_of
from streamcheck.metrics.base import PerSegment
from streamcheck.scheduler.lineage import Lineage, shares_time
from streamcheck.store import owners, views
from streamcheck.store.requests import Request
from streamcheck.store.views import BackfillProgress, DateStatus
from streamcheck.values.calendar import Calendar
from streamcheck.values.errors import StreamcheckError
from streamcheck.values.messages import FAILING, NO_DATE, WORST_FIRST, Acceptance, ItemResult, Run

# What the pages show for a date or an item, worst first.
MARKS = (*WORST_FIRST[:4], "accepted", *WORST_FIRST[4:], "none")

GONE = "the run is older than the store's retention"

_MOST_PROBLEMS = 6
_MOST_OPEN_DATES = 12
_STOPPED_BACKFILLS_SHOW_FOR = timedelta(days=1)


@dataclass(frozen=True)
class DateSummary:
    date: DateStatus
    check: str | None
    """The check that `reason` is about."""
    reason: str
    other_faults: int
    accepted: Acceptance | None = None


@dataclass(frozen=True)
class Problems:
    newest: list[DateSummary]
    total: int


@dataclass(frozen=True)
class Work:
    waiting: list[Request]
    waiting_total: int
    backfills: list[BackfillProgress]
    has_worker: bool


def mark_of(date: DateStatus | None) -> str:
    """A date's status for people: one of MARKS."""
    if date is None:
        return "none"
    return date.status if date.accepted_reason is None else "accepted"


def end_of(date: DateStatus | None, dataset: Dataset) -> datetime | None:
    """When its partition ends, from which the data's age counts."""
    if date is None:
        return None
    return (dataset.calendar.stored(date.partition) or Calendar.of_name(date.partition).parse(date.partition)).end


def worst_first(items: Sequence[ItemResult]) -> list[ItemResult]:
    return sorted(items, key=lambda item: MARKS.index(item.status))


def explain(date: DateStatus, run: Run | None) -> DateSummary:
    if run is None:
        return DateSummary(date, None, GONE, 0)
    if faults := worst_first([item for item in run.checks if item.status not in ("pass", "skip")]):
        return DateSummary(date, faults[0].name, faults[0].message or faults[0].item, len(faults) - 1)
    broken_steps = (f"{step.name}: {step.message}" for step in run.steps if step.status == "error")
    return DateSummary(date, None, run.message or next(broken_steps, ""), 0)


def bad_dates(connection: Connection, newest: Collection[DateStatus], now: datetime) -> list[DateStatus]:
    """Those that alerts are about, and newest dates that are bad though no one was told. The newest first."""
    found = [*views.unresolved_dates(connection, now), *(date for date in newest if date.is_bad)]
    by_date = {(date.partition, date.dataset): date for date in found}
    return [by_date[key] for key in sorted(by_date, reverse=True)]


def problems_among(connection: Connection, bad: Sequence[DateStatus], more: int) -> Problems:
    """Each dataset gets a line before any gets a second, so that one with many bad hours hides no other."""
    newest_of_each = {date.dataset: date for date in reversed(bad)}
    shown = sorted(bad, key=lambda date: date is not newest_of_each[date.dataset])[: _MOST_PROBLEMS + more]
    runs = views.runs_by_id(connection, [date.run_id for date in shown])
    return Problems([explain(date, runs.get(date.run_id)) for date in shown], len(bad))


def work_of(connection: Connection, names: Collection[str], now: datetime, more: int) -> Work:
    return Work(
        *views.open_dates(connection, names, _MOST_OPEN_DATES + more),
        views.unfinished_backfills(connection, names, now - _STOPPED_BACKFILLS_SHOW_FOR),
        owners.any_worker_alive(connection),
    )


def work_on(connection: Connection, config: Config, dates: Collection[tuple[str, str]], more: int) -> Work:
    """Each is a dataset and a partition. Without Kafka it has what waits downstream too, which somebody must run."""
    names, lineage, datasets = {name for name, _ in dates}, Lineage(config), config.datasets
    below = {} if config.kafka else {name: set(lineage.descendants(name)) for name in names if name in datasets}

    def follows(request: Request) -> bool:
        return request.partition != NO_DATE and any(
            shares_time(datasets[name], date, datasets[request.dataset], request.partition)
            for name, date in dates
            if request.dataset in below.get(name, ())
        )

    found, _ = views.open_dates(connection, names.union(*below.values()), None)
    waiting = [each for each in found if (each.dataset, each.partition) in dates or follows(each)]
    return Work(waiting[: _MOST_OPEN_DATES + more], len(waiting), [], owners.any_worker_alive(connection))


def overruled(connection: Connection, dataset: str, partition: str, run_id: str) -> Run | None:
    """The date's latest run, if the failure of this one stands in spite of it."""
    later = [each.run_id for each in views.runs_of_date(connection, dataset, partition, 1) if each.run_id != run_id]
    return views.runs_by_id(connection, later).get(later[0]) if later else None


def is_held_back(config: Config, dataset: str, status: str) -> bool:
    """Whether a run with that status has left `on_pass` steps undone, which an acceptance does not change."""
    return status in FAILING and dataset in config.datasets and bool(config.datasets[dataset].on_pass)


def suite_or_none(config: Config, name: str) -> Suite | None:
    """The pages also show a dataset that has left the config, or whose checks do not compile."""
    try:
        return suite_of(config, config.dataset(name))
    except StreamcheckError:
        return None


def segments_of(suite: Suite | None) -> dict[tuple[str, str], list[str]]:
    """The `by` of each item that has one. Such an item's value is its number of failing segments."""
    return {
        (item.name, item.item): list(item.metrics[0].by)
        for item in (suite.items if suite else ())
        if item.metrics and isinstance(item.metrics[0], PerSegment)
    }


# How `values.numbers.to_json` spells what a float would distort. Other text, even "12", is no measurement.
_SPELT = re.compile(r"-?(?:Infinity|NaN|\d+\.\d{9,}|[\d.]{16,}(?:E[+-]\d+)?)", re.ASCII)


def as_float(value: object) -> float | None:
    if isinstance(value, list) and len(value) == 1:  # the row of a one-column query
        return as_float(value[0])
    if isinstance(value, int | float) or (isinstance(value, str) and _SPELT.fullmatch(value)):
        with suppress(OverflowError, ValueError):
            return float(value)
    return None
