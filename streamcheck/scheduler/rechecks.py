"""Asking for dates to be run again, or for those that are due to be run where there is no worker."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime

from streamcheck.config.model import Config
from streamcheck.scheduler.batches import system_clock
from streamcheck.scheduler.signatures import checked_reason, signer
from streamcheck.store import datasets, owners, requests
from streamcheck.store.requests import ASKED, Request
from streamcheck.store.store import Store
from streamcheck.values.errors import UsageError
from streamcheck.values.messages import NO_DATE


def recheck(
    store: Store,
    config: Config,
    dates: Collection[tuple[str, str]],
    *,
    checks_only: bool,
    reason: str,
    by: str | None = None,
    now: datetime | None = None,
) -> None:
    """Each is a dataset and a partition, and runs as by `streamcheck run`. Raises UsageError.

    It is no landing, so it teaches no deadline, and leaves alone a landing that waits.
    """
    now, by, reason = now or system_clock(), signer(by), checked_reason(reason)
    asked = [
        Request(
            name,
            config.dataset(name).calendar.parse(date).name,
            "manual",
            now,
            now,
            slot=ASKED,
            checks_only=checks_only and config.datasets[name].has_steps,
            asked_by=by,
            reason=reason,
        )
        for name, date in dates
    ]
    with store.writing() as connection:
        datasets.lock(connection, {each.dataset for each in asked})
        requests.put(connection, asked)


def ready_dates(waiting: Iterable[Request], now: datetime) -> dict[tuple[str, str], Request]:
    """By dataset and partition, a request that is due, and that no recheck answers for.

    Where a date has several, it is the one whose run does most of what the others ask for.
    """
    unstarted = [each for each in waiting if not (each.started or each.backfill or each.partition == NO_DATE)]
    asked = {(each.dataset, each.partition) for each in unstarted if each.slot == ASKED}
    due = (each for each in unstarted if each.not_before <= now and each.promises_verdict)
    ranked = sorted(due, key=lambda each: (not each.checks_only, each.force, each.publish))
    return {key: each for each in ranked if (key := (each.dataset, each.partition)) not in asked}


def run_waiting(store: Store, dates: Collection[tuple[str, str]], *, reason: str, by: str) -> None:
    """Hands the dates' requests, as they were made, to whoever runs rechecks. Raises UsageError."""
    by, reason, names = signer(by), checked_reason(reason), {name for name, _ in dates}
    with store.writing() as connection:
        datasets.lock(connection, names)
        alive = owners.alive(connection)
        waiting = (each for name in names for each in requests.of_dataset(connection, name) if each.slot not in alive)
        ready = [each for key, each in ready_dates(waiting, system_clock()).items() if key in dates]
        if not ready:
            raise UsageError("nothing here is ready to run any more")
        requests.remove(connection, ready)
        requests.put(connection, [replace(each, slot=ASKED, asked_by=by, reason=reason) for each in ready])
