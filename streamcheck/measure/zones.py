"""Standing in for a time zone with its offset, on a server that may know no zones by name."""

import re
from datetime import timedelta

from streamcheck.measure.database import Statement
from streamcheck.measure.definitions import Source, Template
from streamcheck.measure.errors import MeasureError
from streamcheck.measure.metrics import Metric
from streamcheck.measure.scope import Scope
from streamcheck.values.partitions import Partition

_USES_ZONE = r"from_unixtime|unix_timestamp"


def offsets_of(source: Source, partition: Partition) -> frozenset[timedelta | None]:
    """Two if the clocks change during the partition."""
    moments = partition.start, partition.end - timedelta(seconds=1)
    return frozenset(moment.astimezone(source.calendar.zone).utcoffset() for moment in moments)


def check_zone(metric: Metric, scope: Scope) -> None:
    """Raises MeasureError if a user's SQL would read instants by a clock that is wrong for part of the date."""
    source, dialect = scope.source, scope.dialect
    if not (dialect.knows_zone and source.has_rows) or len(offsets_of(source, scope.partition)) == 1:
        return
    relation = scope.relation
    names = [re.escape(column.name) for column in relation.columns or () if column.kind == "timestamptz"]
    texts = [part.text for part in metric.parts() if isinstance(part, Template) and part != source.table]
    texts += [source.column] if source.column and not relation.find(source.column) else []
    if not re.search(rf"\b({'|'.join([_USES_ZONE, *names])})\b", " ".join(texts), re.IGNORECASE):
        return
    asking = Statement(dialect.knows_zone.format(zone=dialect.literal(source.timezone)))
    if not scope.session.query(source, asking).rows[0][0]:
        raise MeasureError(
            f"the clocks change on {scope.partition}, and the server does not know the `timezone` {source.timezone}, "
            "so this SQL would read some times wrongly: load the server's time zone tables"
        )
