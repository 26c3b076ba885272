"""What can be done about some dates. A page's forms offer it, and actions.py holds what they send against it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b

from sqlalchemy import Connection

from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.scheduler.acceptances import failed_levels
from streamcheck.scheduler.incidents import with_other_causes
from streamcheck.store import partitions
from streamcheck.store.views import DateStatus
from streamcheck.values.messages import ItemResult
from streamcheck.web.summaries import suite_or_none

_DATES_TRIED_FOR_A_LEVEL = 5


@dataclass(frozen=True)
class Offer:
    dates: list[DateStatus]
    dependents: list[DateStatus]
    """Bad dates downstream, which an action takes in on request."""
    seen: str
    """It changes with the runs of `dates`, and after its dot with those of `dependents`, so that
    nobody accepts a failure that they have not seen."""
    steps: list[str]
    """What a recheck with steps may run."""
    publishes: bool
    """Whether there are `on_pass` steps, which an acceptance does not run."""
    levels: list[str]
    """The failed items that can be the new normal, of the latest dates."""
    mutable: list[str]
    """The checks that failed, and then their items that did."""


def offer_for(
    connection: Connection,
    config: Config,
    dates: Sequence[DateStatus],
    dependents: Sequence[DateStatus],
    faults: Sequence[ItemResult],
) -> Offer | None:
    """There is none for datasets that have left the config."""
    own, below = ([date for date in each if date.dataset in config.datasets] for each in (dates, dependents))
    if not own:
        own, below = below, []
    if not own:
        return None
    roots, keys = ({(date.dataset, date.partition) for date in each} for each in (own, below))
    shared = with_other_causes(connection, config, roots, keys) if below else set()
    below = [date for date in below if (date.dataset, date.partition) not in shared]
    names = dict.fromkeys(date.dataset for date in own + below)
    checks = [item.name for item in faults]
    items = [item.title or item.item for item in faults if item.item != item.name]
    latest = own[-_DATES_TRIED_FOR_A_LEVEL:]
    return Offer(
        own,
        below,
        seen=f"{_digest(own)}.{_digest(below)}",
        steps=[phase for name in names for phase in _phases(config.datasets[name])],
        publishes=any(config.datasets[name].on_pass for name in names),
        levels=list(dict.fromkeys(name for date in latest for name in _levels(connection, config, date))),
        mutable=list(dict.fromkeys(checks + items)),
    )


def _digest(dates: Sequence[DateStatus]) -> str:
    return blake2b(" ".join(date.run_id for date in dates).encode(), digest_size=8).hexdigest()


def _phases(dataset: Dataset) -> Iterable[str]:
    return (f"{phase} of {dataset.name}" for phase in ("before", "on_pass", "on_fail") if getattr(dataset, phase))


def _levels(connection: Connection, config: Config, date: DateStatus) -> list[str]:
    suite, state = suite_or_none(config, date.dataset), partitions.get(connection, date.dataset, date.partition)
    items = failed_levels(connection, suite, state).items if suite and state else []
    return [f"{item.name}: {item.title or item.item}" for item in items]
