"""Removing what is old. Where each date stands is never removed: order and backfills go by it."""

from datetime import datetime, timedelta

from sqlalchemy import BindParameter, Connection, bindparam, delete, exists, select

from streamcheck.store.requests import DEADLINE, SETTLED
from streamcheck.store.schema import arrivals, backfills, landings, metrics, partitions, requests, runs
from streamcheck.values.messages import NO_DATE

# Well past Kafka's default of a week. A redelivery that comes later still is checked again, as a repair.
LANDINGS_KEPT_FOR = timedelta(days=30)

_DATASET: BindParameter[str] = bindparam("name")
_BEFORE: BindParameter[datetime] = bindparam("before")

_still_shown = exists().where(
    partitions.c.dataset == runs.c.dataset,
    partitions.c.partition == runs.c.partition,
    partitions.c.sequence == runs.c.sequence,
    (partitions.c.partition >= bindparam("newest")) | partitions.c.unresolved.is_not(None),
)
_accepted = exists().where(
    partitions.c.dataset == runs.c.dataset,
    partitions.c.partition == runs.c.partition,
    (partitions.c.accepted_run == runs.c.run_id)
    | ((partitions.c.run_id == runs.c.run_id) & partitions.c.accepted_at.is_not(None)),
)
_RUNS = delete(runs).where(runs.c.dataset == _DATASET, runs.c.finished_at < _BEFORE, ~_still_shown, ~_accepted)
_LANDINGS = delete(landings).where(landings.c.dataset == _DATASET, landings.c.received_at < _BEFORE)
_ARRIVALS = delete(arrivals).where(arrivals.c.dataset == _DATASET, arrivals.c.received_at < _BEFORE)
_BACKFILLS = delete(backfills).where(backfills.c.dataset == _DATASET, backfills.c.updated_at < _BEFORE)

_earlier = metrics.alias("earlier")
_oldest_needed = (
    select(_earlier.c.partition)
    .where(_earlier.c.dataset == _DATASET, _earlier.c.partition <= bindparam("edge"))
    .order_by(_earlier.c.partition.desc())
    .limit(1)
    .offset(bindparam("lookback"))
    .scalar_subquery()
)
_METRICS = delete(metrics).where(
    metrics.c.dataset == _DATASET, metrics.c.measured_at < _BEFORE, metrics.c.partition < _oldest_needed
)
_DEADLINES = delete(requests).where(
    requests.c.dataset == _DATASET,
    requests.c.slot.in_((DEADLINE, SETTLED)) | (requests.c.partition == NO_DATE),
    requests.c.not_before < _BEFORE,
)


def prune_runs(connection: Connection, dataset: str, before: datetime, newest: str | None, now: datetime) -> None:
    """The latest run of the newest date stays, for the gauges, and so does one that is unresolved or accepted."""
    connection.execute(_RUNS, {"name": dataset, "before": before, "newest": newest})
    connection.execute(_BACKFILLS, {"name": dataset, "before": before})
    connection.execute(_LANDINGS, {"name": dataset, "before": now - LANDINGS_KEPT_FOR})


def prune_arrivals(connection: Connection, dataset: str, before: datetime) -> None:
    connection.execute(_ARRIVALS, {"name": dataset, "before": before})


def prune_metrics(connection: Connection, dataset: str, before: datetime, edge: str, lookback: int) -> None:
    """The dates from `edge` on keep theirs, and so do the `lookback` dates that have metrics before it."""
    connection.execute(_METRICS, {"name": dataset, "before": before, "edge": edge, "lookback": lookback})


def prune_deadlines(connection: Connection, dataset: str, before: datetime) -> None:
    connection.execute(_DEADLINES, {"name": dataset, "before": before})
