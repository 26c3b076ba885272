"""PartitionState in for a time zone with its offset, on a server that may know no zones by name."""

import re
from datetime import timedelta

from streamcheck.measure.database import Statement
from streamcheck.measure.definitions import Template
from streamcheck.measure.errors import MeasureError
from streamcheck.measure.metrics import Metric
from streamcheck.measure.scope import Scope

_USES_ZONE = r"from_unixtime|unix_timestamp"


def offsets_of(scope: Scope) -> frozenset[timedelta | None]:
    """Two if the clocks change during the partition, and none on an engine that needs no stand-in."""
    if not scope.dialect.knows_zone:
        return frozenset()
    moments = scope.partition.start, scope.partition.end - timedelta(seconds=1)
    return frozenset(moment.astimezone(scope.source.calendar.zone).utcoffset() for moment in moments)


def zone_fault(metric: Metric, scope: Scope) -> MeasureError | None:
    """An error if a user's SQL would read instants by a clock that is wrong for part of the date."""
    source, dialect = scope.source, scope.dialect
    if not (dialect.knows_zone and source.has_rows and len(offsets_of(scope)) > 1):
        return None
    try:
        names = [re.escape(column.name) for column in scope.relation.columns or () if column.kind == "timestamptz"]
        texts = [part.text for part in metric.parts() if isinstance(part, Template) and part != source.table]
        texts += [source.column] if source.column and not scope.relation.find(source.column) else []
        uses_zone = re.search(rf"\b({'|'.join([_USES_ZONE, *names])})\b", " ".join(texts), re.IGNORECASE)
        asking = Statement(dialect.knows_zone.format(zone=dialect.literal(source.timezone)))
        if not uses_zone or scope.query(asking).rows[0][0]:
            return None
    except MeasureError as error:
        return error
    return MeasureError(
        f"the clocks change on this date, and the server does not know the `timezone` {source.timezone}, "
        "so this SQL would read some times wrongly: load the server's time zone tables"
    )
