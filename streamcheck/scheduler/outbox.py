"""Sending the store's outbox."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Protocol

from streamcheck.scheduler.loops import IsOutage, Loop, take_all
from streamcheck.store import outbox
from streamcheck.store.store import Store
from streamcheck.values.messages import Outgoing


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


POLL_SECONDS = 1.0  # for what a command or a dead worker left behind


class Sender:
    def __init__(
        self, store: Store, publisher: Publisher, holder: str, owns: Callable[[str], bool], is_outage: IsOutage
    ) -> None:
        self._store, self._publisher, self._holder, self._owns = store, publisher, holder, owns
        self._told: deque[str] = deque()
        self._unsent: set[str] = set()
        self._next_poll = 0.0
        self.loop = Loop("publishing", self._step, POLL_SECONDS, is_outage)

    def send(self, datasets: Iterable[str]) -> None:
        """These datasets have new messages in the outbox."""
        self._told.extend(datasets)
        self.loop.wake()

    def _step(self) -> None:
        self._unsent.update(take_all(self._told))
        if time.monotonic() >= self._next_poll:
            with self._store.reading() as connection:
                found = outbox.unsent(connection, self._holder)
            self._unsent.update(name for name, holder in found if holder == self._holder or self._owns(name))
            self._next_poll = time.monotonic() + POLL_SECONDS
        if self._unsent:
            send_outbox(self._store, self._publisher, self._unsent, self.loop.note_progress)
            self._unsent.clear()
