"""Sending the store's outbox, and cutting a message down to the size that the broker takes."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Protocol

from streamcheck.scheduler.loops import Loop, take_all
from streamcheck.store import outbox
from streamcheck.store.store import Store
from streamcheck.values.messages import WORST_FIRST, ItemResult, Outgoing, Run

POLL_SECONDS = 1.0  # for what a command or a dead worker left behind
_SHORT = 300


class Publisher(Protocol):
    def publish(self, messages: Sequence[Outgoing]) -> None:
        """Send the messages in order, and return only once the broker has accepted them all.

        Raise if it has not, within a bounded time. They are then offered again.
        """

    def close(self) -> None: ...


def send_outbox(
    store: Store, publisher: Publisher, datasets: Collection[str], on_page: Callable[[], None] = lambda: None
) -> None:
    """Send these datasets' messages, and only then forget them. A crash in between repeats some, and loses none."""
    while True:
        with store.reading() as connection:
            page = outbox.oldest(connection, datasets)
        if page:
            publisher.publish(page)
            with store.writing() as connection:
                outbox.remove(connection, page)
            on_page()
        if len(page) < outbox.PAGE:
            return


class Sender:
    """A worker's thread for the outbox."""

    def __init__(self, store: Store, publisher: Publisher, owner_id: str, owns: Callable[[str], bool]) -> None:
        self._store, self._publisher, self._owner_id, self._owns = store, publisher, owner_id, owns
        self._notified: deque[str] = deque()
        self._unsent: set[str] = set()
        self._next_poll = 0.0
        self.loop = Loop("publishing", self._step, POLL_SECONDS)

    def send(self, datasets: Iterable[str]) -> None:
        """These datasets have new messages in the outbox."""
        self._notified.extend(datasets)
        self.loop.wake()

    def _step(self) -> None:
        self._unsent.update(take_all(self._notified))
        if time.monotonic() >= self._next_poll:
            with self._store.reading() as connection:
                found = outbox.unsent(connection, self._owner_id)
            self._unsent.update(name for name, writer in found if writer == self._owner_id or self._owns(name))
            self._next_poll = time.monotonic() + POLL_SECONDS
        if self._unsent:
            send_outbox(self._store, self._publisher, self._unsent, self.loop.note_progress)
            self._unsent.clear()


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
    ranks = [(item.status == "pass", WORST_FIRST.index(item.status)) for item in run.checks]
    items, _ = _as_many_as_fit(short_items, ranks, room - used)
    kept = {"steps": steps, "checks": items, "omitted_checks": total - len(items) or None}
    return bare.model_copy(update=kept).model_dump_json().encode()


def _without_detail(item: ItemResult) -> ItemResult:
    short = {name: _short(getattr(item, name)) for name in ("item", "value", "reference", "expected", "message")}
    return item.model_copy(update={**short, "sample": None, "sql": None, "findings": None, "metrics": {}})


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
