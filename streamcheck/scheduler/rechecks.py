"""Asking for dates to be run again."""

from collections.abc import Collection
from datetime import datetime

from streamcheck.config.model import Config
from streamcheck.scheduler.batches import system_clock
from streamcheck.scheduler.signatures import checked_reason, signer
from streamcheck.store import datasets, requests
from streamcheck.store.requests import ASKED, Request
from streamcheck.store.store import Store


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
