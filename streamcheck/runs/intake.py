"""Turning landings into requests."""

from collections.abc import Sequence
from datetime import timedelta

from streamcheck.runs.setting import RunContext
from streamcheck.store import datasets, landings, requests
from streamcheck.store.requests import Request
from streamcheck.values.landings import Landing


def take_in(context: RunContext, offered: Sequence[Landing]) -> set[str]:
    """One transaction for them all. Returns the datasets that have a new request.

    A landing takes the place of the request that waits for its date, which starts the quiet period again.
    """
    now = context.clock()
    with context.store.writing() as connection:
        datasets.lock(connection, {landing.dataset for landing in offered})
        latest = {(each.dataset, each.partition): each for each in landings.add(connection, offered, now)}
        new = [
            Request(name, date, "event", now, now + _quiet_period(context, name), landing_id=landing.id)
            for (name, date), landing in latest.items()
        ]
        requests.put(connection, new)
    return {request.dataset for request in new}


def _quiet_period(context: RunContext, name: str) -> timedelta:
    dataset = context.config.datasets.get(name)
    return (dataset.quiet_period if dataset else None) or timedelta()
