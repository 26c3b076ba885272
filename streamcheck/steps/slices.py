"""The rows of a table that belong to a run: those of its date that meet its dataset's `where`."""

from collections.abc import Collection
from dataclasses import dataclass, field

from streamcheck.engines.catalogue import Column, Kind, unquoted
from streamcheck.engines.user_sql import bracketed, with_names_quoted
from streamcheck.engines.writing import StoredTable, WriteConnection
from streamcheck.readers.definitions import Source
from streamcheck.readers.partition_filter import PartitionFilter
from streamcheck.steps.rows import Stamps
from streamcheck.values.calendar import Partition


@dataclass(frozen=True)
class PartitionSpec:
    """A partition, and the columns by which a table holds it."""

    source: Source
    partition: Partition

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.source.column, self.source.hour_column) if name]

    def new_columns(self) -> dict[str, Kind]:
        """The columns that a new table needs for it."""
        source = self.source
        kind: Kind = (
            "text"
            if source.format
            else "date"
            if not source.calendar.splits_days or source.hour_column
            else "timestamp"
        )
        hour: dict[str, Kind] = {unquoted(source.hour_column): "integer"} if source.hour_column else {}
        return hour if is_expression(str(source.column)) else {unquoted(str(source.column)): kind, **hour}


@dataclass(frozen=True)
class Slice:
    """Some of a table's rows. With no `spec` and no `where` it is all of them."""

    spec: PartitionSpec | None = None
    where: str | None = None
    checked_as: PartitionSpec | None = field(default=None, compare=False)
    """The partition that the checks will read, where a write replaces the rows of every date."""
    is_checked: bool = field(default=False, compare=False)
    """It is in the dataset's own table."""

    @property
    def stamp_spec(self) -> PartitionSpec | None:
        return self.spec or self.checked_as

    def where_sql(self, conn: WriteConnection, table: StoredTable) -> str:
        """The condition without the date."""
        if self.where is None:
            return "1 = 1"
        return bracketed(with_names_quoted(self.where, conn.dialect, conn.relation(table).misread_names))

    def dates(self, conn: WriteConnection, table: StoredTable) -> PartitionFilter:
        """Valid until the next write, since it depends on how the table's rows spell their dates."""
        assert self.stamp_spec
        where = [self.where_sql(conn, table)]
        found = PartitionFilter.of(self.stamp_spec.source, conn.relation(table), conn.rows, where)
        assert found  # the source has a column
        return found

    def condition(self, conn: WriteConnection, table: StoredTable) -> str:
        if self.spec is None:
            return self.where_sql(conn, table)
        return f"{self.dates(conn, table).condition(self.spec.partition)} AND {self.where_sql(conn, table)}"

    def stamps(self, conn: WriteConnection, table: StoredTable, filled: Collection[Column]) -> Stamps:
        """The run's date as literals, for the partition columns that the incoming rows do not fill."""
        spec = self.stamp_spec
        if spec is None or not (self.spec or conn.relation(table).find(str(spec.source.column))):
            return {}
        values = self.dates(conn, table).values(spec.partition)
        unfilled = set(table.columns) - set(filled)  # an expression is none of them
        return {column: value for column, value in values.items() if column in unfilled}

    def __str__(self) -> str:
        rows = f"the rows of {self.spec.partition}" if self.spec else "the rows" if self.where else "all rows"
        return f"{rows} where {self.where}" if self.where else rows


def outside(condition: str) -> str:
    """The opposite of a condition, also where that is NULL."""
    return f"CASE WHEN {condition} THEN 0 ELSE 1 END = 1"


def is_expression(column: str) -> bool:
    return ("(" in column or "::" in column) and unquoted(column) == column
