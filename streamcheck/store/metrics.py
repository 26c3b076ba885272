"""What was measured, by partition date. One row holds all of a date's values."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias
from uuid import UUID

from sqlalchemy import Connection, bindparam, delete, func, select

from streamcheck.store.schema import Upsert, among, metrics, new_normals, replacing

Values: TypeAlias = Mapping[str, Any]

_PUT = Upsert(metrics, replacing("measured_at", "body"))
_BETWEEN = (
    select(metrics.c.partition, metrics.c.body)
    .where(
        metrics.c.dataset == bindparam("dataset"), metrics.c.partition.between(bindparam("first"), bindparam("last"))
    )
    .order_by(metrics.c.partition)
)
_ONLY = _BETWEEN.where(among(metrics.c.partition, "only"))
_FIRST = select(func.min(metrics.c.partition)).where(metrics.c.dataset == bindparam("dataset"))


def between(
    connection: Connection, dataset: str, first: str, last: str, only: Collection[str] | None = None
) -> dict[str, Values]:
    span = {"dataset": dataset, "first": first, "last": last}
    rows = (
        connection.execute(_BETWEEN, span) if only is None else connection.execute(_ONLY, {**span, "only": list(only)})
    )
    return {partition: decode(body) for partition, body in rows}


def first_date(connection: Connection, dataset: str) -> str | None:
    first: str | None = connection.scalar(_FIRST, {"dataset": dataset})
    return first


def put(connection: Connection, values: Mapping[tuple[str, str], Values], now: datetime) -> None:
    """Replace the values of each (dataset, partition)."""
    rows = [
        {"dataset": dataset, "partition": partition, "measured_at": now, "body": encode(measured)}
        for (dataset, partition), measured in values.items()
    ]
    if rows:
        _PUT.run(connection, rows)


@dataclass(frozen=True)
class NewNormal:
    accepted_at: datetime
    reason: str
    values: Values
    """What the items that failed had measured, by metric key."""


_n = new_normals.c
_PUT_NORMAL = Upsert(new_normals, replacing("accepted_at", "reason", "body"))
_NORMALS = select(_n.partition, _n.accepted_at, _n.reason, _n.body).where(_n.dataset == bindparam("dataset"))


def put_new_normal(connection: Connection, dataset: str, partition: str, normal: NewNormal) -> None:
    about = {"dataset": dataset, "partition": partition, "accepted_at": normal.accepted_at, "reason": normal.reason}
    _PUT_NORMAL.run(connection, [{**about, "body": encode(normal.values)}])


def remove_new_normal(connection: Connection, dataset: str, partition: str) -> bool:
    """Whether there was one."""
    gone = connection.execute(delete(new_normals).where(_n.dataset == dataset, _n.partition == partition))
    return gone.rowcount > 0


def new_normals_of(connection: Connection, dataset: str) -> dict[str, NewNormal]:
    """By date."""
    rows = connection.execute(_NORMALS, {"dataset": dataset})
    return {partition: NewNormal(at, reason, decode(body)) for partition, at, reason, body in rows}


# Metric values as JSON, so that each comes back equal and of the same type.
#
# What JSON has is written as it is. Anything else is a pair: the name of its type, and its content.


_READERS: dict[str, Callable[[Any], Any]] = {
    "tuple": lambda items: tuple([_read(item) if type(item) is list else item for item in items]),
    "Decimal": Decimal,
    "Fraction": Fraction,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda parts: timedelta(*parts),
    "bytes": bytes.fromhex,
    "UUID": UUID,
}


def encode(values: Mapping[str, Any]) -> str:
    return json.dumps({key: _write(value) for key, value in values.items()}, separators=(",", ":"))


def decode(body: str) -> dict[str, Any]:
    values: dict[str, Any] = json.loads(body)
    # Most are plain numbers, and a forecast reads hundreds of dates.
    return values | {key: _read(value) for key, value in values.items() if type(value) is list}


def _write(value: Any) -> Any:
    if value is None or isinstance(value, (int, float, str)):
        return value
    if isinstance(value, (tuple, list)):
        return "tuple", [_write(item) for item in value]
    if isinstance(value, timedelta):
        return "timedelta", (value.days, value.seconds, value.microseconds)
    if isinstance(value, bytes):
        return "bytes", value.hex()
    kind = type(value).__name__
    return (kind, str(value)) if kind in _READERS else str(value)


def _read(pair: list[Any]) -> Any:
    return _READERS[pair[0]](pair[1])
