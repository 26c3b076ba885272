"""Sending the store's outbox."""

from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from streamcheck.store import outbox
from streamcheck.store.store import Store
from streamcheck.values.outgoing import Outgoing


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
