"""Levels that people have accepted as here to stay. They outlive reruns of their date, and retention."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, select

from streamcheck.store.encoding import decode, encode
from streamcheck.store.metrics import Values
from streamcheck.store.schema import new_normals
from streamcheck.store.statements import Upsert, replacing


@dataclass(frozen=True)
class NewNormal:
    accepted_at: datetime
    reason: str
    values: Values
    """What the items that failed had measured, by metric key."""


_c = new_normals.c
_PUT = Upsert(new_normals, replacing("accepted_at", "reason", "body"))
_OF_DATASET = select(_c.partition, _c.accepted_at, _c.reason, _c.body).where(_c.dataset == bindparam("dataset"))


def put(connection: Connection, dataset: str, partition: str, normal: NewNormal) -> None:
    about = {"dataset": dataset, "partition": partition, "accepted_at": normal.accepted_at, "reason": normal.reason}
    _PUT.run(connection, [{**about, "body": encode(normal.values)}])


def remove(connection: Connection, dataset: str, partition: str) -> bool:
    """Whether there was one."""
    gone = connection.execute(delete(new_normals).where(_c.dataset == dataset, _c.partition == partition))
    return gone.rowcount > 0


def of_dataset(connection: Connection, dataset: str) -> dict[str, NewNormal]:
    """By date."""
    rows = connection.execute(_OF_DATASET, {"dataset": dataset})
    return {partition: NewNormal(at, reason, decode(body)) for partition, at, reason, body in rows}
