"""Dates that were published as `error`, and are to be checked again."""

from sqlalchemy import Connection, bindparam, select

from streamcheck.store.requests import DEADLINE
from streamcheck.store.schema import partitions, requests

_PENDING = (
    select(partitions.c.partition, partitions.c.published_faults)
    .join(requests, (requests.c.dataset == partitions.c.dataset) & (requests.c.partition == partitions.c.partition))
    .where(requests.c.dataset == bindparam("dataset"), requests.c.publish, requests.c.slot != DEADLINE)
    .where(partitions.c.unresolved == "error")
)


def pending(connection: Connection, dataset: str) -> dict[str, str]:
    """The published faults of each such date."""
    return {row.partition: row.published_faults for row in connection.execute(_PENDING, {"dataset": dataset})}
