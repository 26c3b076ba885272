"""Messages that the broker has not accepted yet."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, insert, select

from streamcheck.store.owners import ALIVE
from streamcheck.store.schema import among, outbox
from streamcheck.values.messages import Outgoing

PAGE = 200

_c = outbox.c
_ADD = insert(outbox)
_OLDEST = (
    select(_c.dataset, _c.sequence, _c.body, _c.is_failure)
    .where(among(_c.dataset, "datasets"))
    .order_by(_c.dataset, _c.sequence)
    .limit(PAGE)
)
_REMOVE = delete(outbox).where(_c.dataset == bindparam("name"), _c.sequence <= bindparam("last"))
_UNSENT = select(_c.dataset, _c.holder).where((_c.holder == bindparam("me")) | _c.holder.not_in(ALIVE)).distinct()


def add(connection: Connection, messages: Sequence[Outgoing], owner_id: str, now: datetime) -> None:
    if messages:
        connection.execute(_ADD, [{**vars(message), "holder": owner_id, "created_at": now} for message in messages])


def oldest(connection: Connection, datasets: Collection[str]) -> list[Outgoing]:
    """Up to a PAGE of these datasets' messages, each dataset's in order."""
    return [Outgoing(*row) for row in connection.execute(_OLDEST, {"datasets": list(datasets)})]


def remove(connection: Connection, sent: Sequence[Outgoing]) -> None:
    """Forget a page that `oldest` gave."""
    last = {message.dataset: message.sequence for message in sent}
    connection.execute(_REMOVE, [{"name": name, "last": sequence} for name, sequence in last.items()])


def unsent(connection: Connection, owner_id: str) -> list[tuple[str, str]]:
    """Datasets with messages that this lease owner or a dead one stored, each with the id of who stored them."""
    return [(dataset, stored_by) for dataset, stored_by in connection.execute(_UNSENT, {"me": owner_id})]
