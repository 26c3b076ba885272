"""What was measured, by partition date. One row holds all of a date's values."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, TypeAlias

from sqlalchemy import Connection, bindparam, select

from streamcheck.store.encoding import decode, encode
from streamcheck.store.schema import metrics
from streamcheck.store.statements import Upsert, among, replacing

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


def between(
    connection: Connection, dataset: str, first: str, last: str, only: Collection[str] | None = None
) -> dict[str, Values]:
    span = {"dataset": dataset, "first": first, "last": last}
    rows = (
        connection.execute(_BETWEEN, span) if only is None else connection.execute(_ONLY, {**span, "only": list(only)})
    )
    return {partition: decode(body) for partition, body in rows}


def put(connection: Connection, values: Mapping[tuple[str, str], Values], now: datetime) -> None:
    """Replace the values of each (dataset, partition)."""
    rows = [
        {"dataset": dataset, "partition": partition, "measured_at": now, "body": encode(measured)}
        for (dataset, partition), measured in values.items()
    ]
    if rows:
        _PUT.run(connection, rows)
