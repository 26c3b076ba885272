"""Telling work that is stuck from work that is slow."""

import time
from collections.abc import Collection, Iterable
from datetime import timedelta

from sqlalchemy import Connection

from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.runs import loops
from streamcheck.runs.turns import Batch, runs_steps
from streamcheck.store import datasets, holders

_WITHOUT_A_CONNECTION = timedelta(hours=1)


def overdue(batches: Collection[tuple[Batch, Config, float]]) -> str | None:
    """Names a run that should have ended long ago. Each batch comes with its config, and the time that it started."""
    now = time.monotonic()
    # With no `timeout`, any number of statements may each take their time, after queueing behind those of other runs.
    active_at = max((batch.time_limit.checked_at for batch, _, _ in batches), default=now)
    for batch, _, started_at in batches:
        dataset, first = batch.dataset, batch.requests[0]
        if dataset.timeout is not None:
            limit, since, what = dataset.timeout, started_at, "has not ended in"
        elif runs_steps(dataset, first):  # a user's function may take as long as it likes
            continue
        else:
            limit = max(_longest_statement(each.dataset, config) for each, config, _ in batches)
            since, what = active_at, "has done nothing for"
        if now - since > limit.total_seconds() + loops.STUCK_AFTER_SECONDS:
            run = f"the run of {dataset.name} {first.partition}"
            return f"{run} {what} {now - since:.0f} s, though its timeouts allow {limit.total_seconds():g} s"
    return None


def _longest_statement(dataset: Dataset, config: Config) -> timedelta:
    limits = [each.timeout for each in (*config.connections.values(), *dataset.checks)]
    if dataset.files or not dataset.connection:
        limits.append(_WITHOUT_A_CONNECTION)
    return max(filter(None, limits))


class Unclaimed:
    """The datasets that have a due request, and yet give no batch when they are claimed."""

    def __init__(self) -> None:
        self._tried: dict[str, tuple[float, float]] = {}  # first and last, in an unbroken row of tries

    def note(self, claimed: Iterable[str], excused: Iterable[str]) -> None:
        now = time.monotonic()
        for name in claimed:
            first, last = self._tried.get(name, (now, now))
            self._tried[name] = (first if now - last < loops.STUCK_AFTER_SECONDS / 4 else now), now
        for name in excused:
            del self._tried[name]

    def review(self, connection: Connection, me: str, due: Iterable[str]) -> None:
        """Forget those that are no longer due, or whose lease a command or an earlier owner has."""
        if not self._tried:
            return
        waiting = set(due)
        if any(last - first > loops.STUCK_AFTER_SECONDS / 2 for first, last in self._tried.values()):
            others = holders.alive(connection) - {me}
            waiting -= {row.name for row in datasets.read_all(connection) if row.holder in others}
        self._tried = {name: times for name, times in self._tried.items() if name in waiting}

    def stuck(self) -> str | None:
        for name, (first, last) in self._tried.copy().items():
            if last - first > loops.STUCK_AFTER_SECONDS:
                return f"{name} has had a request due for {last - first:.0f} s, and no run of it has started"
        return None
