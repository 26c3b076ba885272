"""OpenLineage run events: the outputs of a run that completed."""

from collections.abc import Iterator
from typing import Any

from streamcheck.config.sources import EventSource
from streamcheck.events.event import Event, Malformed, NotALanding, OtherFormat, TableWritten, field, peek, shown

_SUBSET = "outputFacets.subset.outputCondition.partitions"


def read(event: Event, source: EventSource) -> Iterator[TableWritten | Malformed]:
    body = event.body
    if peek(body, "job") is None and peek(body, "schemaURL") is None:
        raise OtherFormat("not an OpenLineage event: it has neither job nor schemaURL")
    if body.get("eventType") != "COMPLETE":
        raise NotALanding(f"its eventType is {shown(body.get('eventType'))}, not 'COMPLETE'")
    if not body.get("outputs"):
        raise NotALanding("the run names no outputs")
    nominal_start = peek(body, "run.facets.nominalTime.nominalStartTime")
    for output in field(body, "outputs", kind=list):
        if peek(output, "facets.lifecycleStateChange.lifecycleStateChange") == "DROP":
            continue
        try:
            name, namespace = field(output, "name", kind=str), field(output, "namespace", kind=str)
            partitions = _named_partitions(output) or [nominal_start]
        except Malformed as problem:
            yield problem
            continue
        for partition in partitions:
            yield TableWritten(name, partition, namespace, id=peek(body, "run.runId"), time=body.get("eventTime"))


def _named_partitions(output: Any) -> list[Any]:
    if peek(output, _SUBSET) is None:
        return []
    return [field(partition, "dimensions", kind=dict) for partition in field(output, _SUBSET, kind=list)]
