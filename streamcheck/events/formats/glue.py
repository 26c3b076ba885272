"""The Glue Data Catalog's events on EventBridge."""

from collections.abc import Iterator

from streamcheck.config.sources import EventSource
from streamcheck.events.event import (
    Event,
    Malformed,
    NotALanding,
    OtherFormat,
    TableWritten,
    field,
    is_eventbridge,
    require_eventbridge,
    shown,
)

_WRITES = ("CreatePartition", "BatchCreatePartition", "UpdatePartition", "BatchUpdatePartition")


def read(event: Event, source: EventSource) -> Iterator[TableWritten | Malformed]:
    body = event.body
    if not is_eventbridge(body):
        raise OtherFormat("not a Glue event: it has no detail-type")
    require_eventbridge(body, "aws.glue", "Glue Data Catalog Table State Change")
    change = field(body, "detail.typeOfChange", kind=str)
    if change not in _WRITES:
        raise NotALanding(f"the change is {shown(change)}, which neither creates nor updates a partition")
    name = f"{field(body, 'detail.databaseName', kind=str)}.{field(body, 'detail.tableName', kind=str)}"
    for partition in field(body, "detail.changedPartitions", kind=list):
        if not isinstance(partition, str):
            yield Malformed(f"detail.changedPartitions must hold text such as '[2026-03-14]', not {shown(partition)}")
            continue
        values = partition.removeprefix("[").removesuffix("]").split(", ")
        yield TableWritten(name, values, id=body.get("id"), time=body.get("time"))
