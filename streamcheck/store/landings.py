"""The landings that have been taken in."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, exists, select

from streamcheck.store.schema import landings
from streamcheck.store.statements import Upsert
from streamcheck.values.messages import Landing

_ADD = Upsert(landings, returning=list(landings.primary_key))


def add(connection: Connection, offered: Sequence[Landing], now: datetime) -> list[Landing]:
    """Record the landings, and return those that were not seen before, in order."""
    by_identity = {(landing.dataset, landing.partition, landing.origin): landing for landing in offered}
    rows = [
        {"dataset": dataset, "partition": partition, "origin": origin, "received_at": now}
        for dataset, partition, origin in by_identity
    ]
    added = {tuple(row) for row in _ADD.run(connection, rows)}
    return [landing for identity, landing in by_identity.items() if identity in added]


def has(connection: Connection, dataset: str, partition: str, origin: str) -> bool:
    found = exists().where(
        landings.c.dataset == dataset, landings.c.partition == partition, landings.c.origin == origin
    )
    return bool(connection.scalar(select(found)))
