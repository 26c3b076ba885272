"""Whether a table has rows in a stretch of time, found without measuring each of its partitions."""

from datetime import timedelta

from streamcheck.engines.errors import MeasureError
from streamcheck.engines.statement import Statement
from streamcheck.readers.date_columns import DateColumn, Interval
from streamcheck.readers.session import Scope
from streamcheck.values.calendar import Partition


def may_have_rows(scope: Scope, first: Partition, end: Partition, timeout: timedelta | None) -> bool:
    """From `first` up to, but not in, `end`. True also where it cannot be told quickly.

    It leaves out the source's own filters, so that the database can stop at its first row.
    """
    source = scope.source
    if source.reader != "table" or source.dated or source.hour_column:
        return True
    try:
        # Text and numbers have to be proved to be dates, partition by partition.
        if not scope.partition_filter or type(dates := scope.partition_filter.dates) is not DateColumn:
            return True
        stretch = Interval(*(Interval.of(each, source.calendar).start for each in (first, end)))
        query = f"SELECT 1 AS sc_one FROM {scope.relation.sql} WHERE {dates.condition([stretch])}"
        return bool(scope.query(Statement(scope.dialect.limited(query, 1), timeout=timeout)).rows)
    except MeasureError:
        return True  # measuring will say what is wrong
