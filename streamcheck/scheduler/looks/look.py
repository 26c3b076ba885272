"""Making a look, and turning what it finds into requests."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from streamcheck.config.dataset import Dataset
from streamcheck.engines.error_messages import describe
from streamcheck.engines.errors import MeasureError, Unavailable
from streamcheck.scheduler.batches import (
    GIVE_UP_AFTER_CRASHES,
    RETRY_SECONDS,
    Batch,
    BatchResult,
    FinishedRun,
    RunContext,
    connection_in,
)
from streamcheck.scheduler.landings import look_request
from streamcheck.scheduler.looks.commits import touched_by_commits
from streamcheck.scheduler.looks.rows import RowLook, last_checked
from streamcheck.scheduler.looks.seen import Found, Seen, last_ended
from streamcheck.store import looks, requests
from streamcheck.store.requests import Request
from streamcheck.store.store import StoreUnavailable
from streamcheck.values.time_limit import Cancelled

log = logging.getLogger(__name__)


def schedule_looks(connection: Connection, owned: Mapping[str, Dataset], now: datetime) -> None:
    """A watched dataset always has a look waiting, and each makes the next."""
    requests.put(connection, [look_request(name, now) for name, dataset in owned.items() if dataset.watch])


def look(context: RunContext, batch: Batch) -> BatchResult:
    """Raises Cancelled and StoreUnavailable."""
    dataset, [request], now = batch.dataset, batch.requests, context.clock()
    with context.store.reading() as connection:
        seen = Seen.model_validate_json(looks.get(connection, dataset.name) or "{}")
    try:
        found = _find(context, batch, seen, now)
    except (Cancelled, StoreUnavailable):
        raise
    except Exception as error:  # it has no date under which a fault of ours could be reported otherwise
        if not isinstance(error, MeasureError):
            log.exception("the look broke off", extra={"dataset": dataset.name})
        return _failed(context, batch, seen, error, context.clock())
    quiet = dataset.quiet_period or timedelta()
    landings = [
        Request(
            dataset.name,
            each.name,
            "event",
            now,
            max(now + quiet, each.end if dataset.partition else now),
            landing_id=request.landing_id,
        )
        for each in (*found.changed, *found.others)
    ]
    return BatchResult(
        batch,
        follow_ups=[look_request(dataset.name, now, dataset.watch)] if dataset.watch else [],
        landings=landings,
        arrived=[each.name for each in found.changed],
        seen=found.seen.model_dump_json(exclude_defaults=True) if found.seen != seen else None,
    )


def _find(context: RunContext, batch: Batch, seen: Seen, now: datetime) -> Found:
    dataset, [request] = batch.dataset, batch.requests
    if request.crashes >= GIVE_UP_AFTER_CRASHES:
        raise MeasureError(f"the process died, or lost its lease, in each of {request.crashes} tries")
    if dataset.why_date_is_needed:  # the config has changed since the landing
        raise MeasureError(dataset.why_date_is_needed)
    with context.evaluator.session(dataset, now, batch.time_limit) as session:
        if dataset.has_commits:
            return touched_by_commits(session, dataset, seen, now)
        return RowLook(session, context.store, context.evaluator.suite(dataset), seen, now).find()


def _failed(context: RunContext, batch: Batch, seen: Seen, error: Exception, now: datetime) -> BatchResult:
    """Nothing lands until a look works, so that is reported as an `error`, under a date that the next one lands."""
    dataset, [request] = batch.dataset, batch.requests
    wait = timedelta(seconds=RETRY_SECONDS[min(request.attempts, len(RETRY_SECONDS) - 1)])
    again = replace(look_request(dataset.name, now, wait, request.landing_id), attempts=request.attempts + 1)
    is_outage = isinstance(error, Unavailable)
    # A statement that a warehouse has refused, or that timed out, waits for the next landing: each try is billed.
    # One that met silence gets one more, as a run does: the statement itself may be what stalls the connection.
    is_silent = batch.time_limit.met_silence
    is_first_silence = is_silent and not (request.attempts and seen.reported)
    retries = [again] if is_outage or is_first_silence or dataset.has_commits else []
    what = "have new commits" if dataset.has_commits else "have changed"
    message = f"cannot tell which partitions {what}: {error if isinstance(error, MeasureError) else describe(error)}"
    if retries and (seen.reported or (is_outage and request.attempts < len(RETRY_SECONDS))):
        log.info("%s", message, extra={"dataset": dataset.name})
        return BatchResult(batch, follow_ups=retries)
    partition = dataset.calendar.stored(seen.reported or "")
    if partition is None and not dataset.has_commits:
        with context.store.reading() as connection:
            partition = last_checked(connection, dataset, now)  # a later one may rightly have no rows
    partition = partition or last_ended(dataset, now)
    reported = seen.model_copy(update={"reported": partition.name})
    finished = FinishedRun.unchecked(batch, partition, "error", "event", message, now)
    outage = connection_in(str(error), context.config) if is_outage else dataset.connection if is_silent else None
    finished = replace(finished, outage=outage)
    return BatchResult(batch, [finished], retries, seen=reported.model_dump_json(exclude_defaults=True))
