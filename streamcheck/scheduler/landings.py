"""From landings to requests, and which landings a date still waits for."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection

from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.config.selection import in_brief
from streamcheck.store import arrivals, datasets, partitions, requests
from streamcheck.store.arrivals import WHOLE
from streamcheck.store.requests import LOOK, SILENCE, Request
from streamcheck.values.messages import NO_DATE, Landing

LEAST_SILENCE = timedelta(hours=1)
"""No learnt deadline passes sooner than this after a landing."""
_PARTS_NAMED = 10


def take_in(connection: Connection, config: Config, landings: Sequence[Landing], now: datetime) -> set[str]:
    """Returns the datasets that have a new request.

    A landing takes the place of the request that waits for its date, which starts the quiet period again.
    """
    datasets.lock(connection, {landing.dataset for landing in landings})
    fresh = {(each.dataset, each.partition): each for each in requests.add_landings(connection, landings, now)}
    requests.put(connection, [_request(config.datasets.get(each.dataset), each, now) for each in fresh.values()])
    # Repeats count too: the parts that one message names may come here one by one.
    dated = [each for each in landings if each.partition != NO_DATE and each.dataset in config.datasets]
    in_parts = [(each.dataset, each.partition, part) for each in dated for part in each.parts]
    arrivals.add(connection, in_parts, now)
    whole = {(each.dataset, each.partition) for each in dated if not each.parts}
    for name, date in {(name, date) for name, date, _ in in_parts}:
        if not _missing_parts(connection, config.datasets[name], date):
            whole.add((name, date))
            requests.wake(connection, [name], [date], now)
    note_arrivals(connection, config, whole, now)
    return {name for name, _ in fresh}


def note_arrivals(connection: Connection, config: Config, whole: Collection[tuple[str, str]], now: datetime) -> None:
    """Each is a dataset and a partition that has landed with all its parts.

    Those of a dataset with a written deadline are kept too, so that it has a learnt one as soon as that is removed.
    """
    arrivals.add(connection, [(name, date, WHOLE) for name, date in whole], now)
    learning = {name for name, _ in whole if config.datasets[name].learns_deadline}
    requests.add(connection, [silence_request(name, now, now + LEAST_SILENCE) for name in learning])


def look_request(name: str, now: datetime, wait: timedelta = timedelta(), landing_id: str | None = None) -> Request:
    return Request(name, NO_DATE, "look", now, now + wait, slot=LOOK, landing_id=landing_id)


def silence_request(name: str, now: datetime, due: datetime) -> Request:
    return Request(name, NO_DATE, "silence", now, due, slot=SILENCE)


def awaited(connection: Connection, dataset: Dataset, date: str) -> str | None:
    """What has still to land before the date may run, in words. Without `parts` or `upstream`, nothing can."""
    if not (dataset.parts or (dataset.upstream and dataset.landed_when)):
        return None
    missing = _missing_parts(connection, dataset, date)
    if not missing:
        return None
    state = partitions.get(connection, dataset.name, date)
    if state and state.status not in ("missing", "error"):  # a command has run it, so its rows are there
        return None
    return in_brief(missing, _PARTS_NAMED) if dataset.parts else "its own landing"


def _missing_parts(connection: Connection, dataset: Dataset, date: str) -> list[str]:
    landed = arrivals.landed_among(connection, dataset.name, date, (WHOLE, *dataset.part_names))
    return [] if WHOLE in landed else [part for part in dataset.part_names or [WHOLE] if part not in landed]


def _request(dataset: Dataset | None, landing: Landing, now: datetime) -> Request:
    if landing.partition == NO_DATE:
        return look_request(landing.dataset, now, landing_id=landing.id)
    quiet = (dataset and dataset.quiet_period) or timedelta()
    return Request(landing.dataset, landing.partition, "event", now, now + quiet, landing_id=landing.id)
