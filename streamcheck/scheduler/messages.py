"""From a run to its message: what has changed since the last one, and making it fit."""

import hashlib
from functools import cached_property
from typing import Any

from sqlalchemy import Connection

from streamcheck.scheduler.batches import BatchResult
from streamcheck.store import requests
from streamcheck.values.messages import FAILING, Change, ItemResult, Run

_SHORT = 300
_WORST_FIRST = ("fail", "error", "warn", "skip", "pass")


def faults_of(run: Run) -> str:
    """What is wrong in a run, as one short word for each fault."""
    faults: list[tuple[str, str, str]]
    faults = [(item.name, item.item, item.status) for item in run.checks if item.status in FAILING]
    faults += [(step.phase, step.name, step.status) for step in run.steps if step.status == "error"]
    if run.status in FAILING and not faults:
        faults = [("", "", run.status)]
    return " ".join(hashlib.blake2b(ascii(fault).encode(), digest_size=6).hexdigest() for fault in faults)


def change_between(before: str | None, faults: str) -> Change | None:
    if not faults:
        return "recovered" if before else None
    return "ongoing" if before and set(faults.split()) <= set(before.split()) else "new"


def fitted(run: Run, body: str, limit: int) -> bytes:
    """`body`, the run as JSON, if that is within `limit` bytes.

    Otherwise detail goes first, and then whole items, the passing ones before the others. The verdict always stays.
    """
    if len(whole := body.encode()) <= limit:
        return whole
    texts = {name: _short(getattr(run, name)) for name in ("id", "owner", "runbook", "message")}
    total = len(run.checks) + (run.omitted_checks or 0)
    bare = run.model_copy(update={**texts, "metrics": {}, "checks": [], "steps": [], "omitted_checks": total})
    room = limit - len(bare.model_dump_json().encode())
    short_steps = [step.model_copy(update={"output": None, "message": _short(step.message)}) for step in run.steps]
    steps, used = _as_many_as_fit(short_steps, [step.status != "error" for step in run.steps], room // 2)
    short_items = [_without_detail(item) for item in run.checks]
    items, _ = _as_many_as_fit(short_items, [_WORST_FIRST.index(item.status) for item in run.checks], room - used)
    kept = {"steps": steps, "checks": items, "omitted_checks": total - len(items) or None}
    return bare.model_copy(update=kept).model_dump_json().encode()


def _without_detail(item: ItemResult) -> ItemResult:
    short = {name: _short(getattr(item, name)) for name in ("item", "value", "reference", "expected", "message")}
    return item.model_copy(update={**short, "sample": None, "sql": None, "metrics": {}})


def _short(value: Any) -> Any:
    text = str(value)
    return value if len(text) <= _SHORT else text[:_SHORT] + "…"


def _as_many_as_fit(parts: list[Any], ranks: list[Any], room: int) -> tuple[list[Any], int]:
    """The parts of lowest rank that fit in `room` bytes, in their own order, and the bytes that they take."""
    kept, used = [], 0
    for index in sorted(range(len(parts)), key=ranks.__getitem__):
        size = len(parts[index].model_dump_json().encode()) + 1
        if used + size <= room:
            kept.append(index)
            used += size
    return [parts[index] for index in sorted(kept)], used


class Changes:
    def __init__(self, connection: Connection, ending: BatchResult, last_published: dict[str, tuple[str, str]]) -> None:
        self._connection, self._ending, self._last_published = connection, ending, last_published
        self._published_here: dict[str, str] = {}

    def publish(self, run: Run, faults: str) -> Change | None:
        """To be called for each run that is published, in order, before the ending is stored."""
        date, before = self._last_published.get(run.run_id, ("", None))
        if nearer := max((name for name in self._published_here if date <= name <= run.partition), default=None):
            date, before = nearer, self._published_here[nearer]
        self._published_here[run.partition] = faults
        change = change_between(before, faults)
        if change == "recovered" and self._pending.get(date) == before and self._others_pending(run):
            return None
        if change == "new" and run.status == "error":
            known = any(change_between(other, faults) == "ongoing" for other in self._others_pending(run))
            return "ongoing" if known else "new"
        return change

    @cached_property
    def _pending(self) -> dict[str, str]:
        return requests.errors_to_run_again(self._connection, self._ending.batch.dataset.name)

    def _others_pending(self, run: Run) -> list[str]:
        """The faults of the other dates that still wait for their real verdict."""
        again = {request.partition for request in self._ending.follow_ups} - {run.partition}
        return [
            faults
            for date, faults in (self._pending | self._published_here).items()
            if faults and (date in again or date not in self._published_here)
        ]
