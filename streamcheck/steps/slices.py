"""Which rows of a table belong to a run: those of its date, as far as its dataset's `where` lets them."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from streamcheck.config.dataset import Dataset, Partitioning
from streamcheck.config.steps import DatabaseStep, MergeStep
from streamcheck.config.templates import render
from streamcheck.engines.catalogue import Column, Kind, Relation, unquoted
from streamcheck.engines.user_sql import bracketed, with_names_quoted
from streamcheck.engines.writing import StoredTable, WriteConnection
from streamcheck.readers.definitions import Source
from streamcheck.readers.partition_filter import PartitionFilter
from streamcheck.steps.context import StepContext
from streamcheck.steps.rows import Stamps
from streamcheck.steps.writers import datasets_on
from streamcheck.values.calendar import Partition


@dataclass(frozen=True)
class Dating:
    """How a table tells dates apart, and the date in question."""

    source: Source
    partition: Partition

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.source.column, self.source.hour_column) if name]

    @property
    def is_expression(self) -> bool:
        return _is_expression(str(self.source.column))

    def new_columns(self) -> dict[str, Kind]:
        """What a table that has yet to be created needs for it."""
        source = self.source
        kind: Kind = (
            "text"
            if source.format
            else "date"
            if not source.calendar.splits_days or source.hour_column
            else "timestamp"
        )
        hour: dict[str, Kind] = {unquoted(source.hour_column): "integer"} if source.hour_column else {}
        return hour if self.is_expression else {unquoted(str(source.column)): kind, **hour}


@dataclass(frozen=True)
class Slice:
    """With no `dating` and no `where` it is the whole table."""

    dating: Dating | None = None
    where: str | None = None
    checked_as: Dating | None = field(default=None, compare=False)
    """How the checks will look for the new rows, if these replace every date's."""
    is_checked: bool = field(default=False, compare=False)
    """It is in the dataset's own table."""

    @property
    def stamping(self) -> Dating | None:
        return self.dating or self.checked_as

    def narrowing(self, conn: WriteConnection, table: StoredTable) -> str:
        """The condition without the date."""
        if self.where is None:
            return "1 = 1"
        return bracketed(with_names_quoted(self.where, conn.dialect, conn.relation(table).misread_names))

    def dates(self, conn: WriteConnection, table: StoredTable) -> PartitionFilter:
        """Right until the next write, since it looks at how the table's rows spell their dates."""
        assert self.stamping
        where = [self.narrowing(conn, table)]
        found = PartitionFilter.of(self.stamping.source, conn.relation(table), conn.rows, where)
        assert found  # the source has a column
        return found

    def condition(self, conn: WriteConnection, table: StoredTable) -> str:
        if self.dating is None:
            return self.narrowing(conn, table)
        return f"{self.dates(conn, table).condition(self.dating.partition)} AND {self.narrowing(conn, table)}"

    def stamps(self, conn: WriteConnection, table: StoredTable, filled: Collection[Column]) -> Stamps:
        """The date, for those of its columns that the incoming rows do not fill."""
        dating = self.stamping
        if dating is None or not (self.dating or conn.relation(table).find(str(dating.source.column))):
            return {}
        values = self.dates(conn, table).values(dating.partition)
        unfilled = set(table.columns) - set(filled)  # an expression is none of them
        return {column: value for column, value in values.items() if column in unfilled}

    def __str__(self) -> str:
        rows = f"the rows of {self.dating.partition}" if self.dating else "the rows" if self.where else "all rows"
        return f"{rows} where {self.where}" if self.where else rows


def outside(condition: str) -> str:
    """The opposite of a condition, also where that is NULL."""
    return f"CASE WHEN {condition} THEN 0 ELSE 1 END = 1"


@dataclass(frozen=True)
class Slicer:
    """Finds the slice of each table that one step touches."""

    context: StepContext
    conn: WriteConnection
    by_date: bool | None
    """What the step says. None leaves it to the table."""
    column: str | None
    """The partition column, if the step names one."""

    @classmethod
    def of(cls, context: StepContext, conn: WriteConnection, step: DatabaseStep) -> "Slicer":
        choice = step.scope if isinstance(step, MergeStep) else step.mode
        return cls(context, conn, choice.endswith("partition") if choice else None, step.partition_column)

    def slice_of(self, table: StoredTable) -> Slice:
        """`table` has the columns that it has, or else those that it is about to be created with."""
        dataset = self.context.dataset
        owners = list(datasets_on(self.context, self.conn, table.label))
        is_own = any(owner is dataset for owner in owners)
        relation = self.conn.relation(table)
        where = narrowing_of(dataset, self.context.variables, None if is_own else relation)
        if self.by_date is False:
            return Slice(None, where, self._dating(relation, owners, is_own) if is_own else None, is_own)
        return Slice(self._dating(relation, owners, is_own), where, None, is_own)

    def _dating(self, relation: Relation, owners: list[Dataset], is_own: bool) -> Dating | None:
        dataset, partition = self.context.dataset, self.context.partition
        declared = next((owner for owner in (owners[:1] if is_own else owners) if Source.of(owner).column), None)
        partitioning = (declared or dataset).partition or Partitioning()
        column = partitioning.column
        has_column = _is_about(column, relation) if _is_expression(column) else relation.find(column)
        if not (declared or self.column or self.by_date or (has_column and not is_own)):
            return None
        calendar = (declared or dataset).calendar if partitioning.grain == dataset.calendar.grain else dataset.calendar
        source = Source(
            self.conn.database.name, column=self.column or column, grain=calendar.grain, timezone=calendar.timezone
        )
        if partitioning.grain != source.grain:
            return Dating(source, partition)
        source = replace(source, hour_column=partitioning.hour_column, format=partitioning.format)
        return Dating(source, calendar.parse(partition))


def narrowing_of(dataset: Dataset, variables: dict[str, Any], relation: Relation | None) -> str | None:
    """The dataset's `where`, unless it is given a table that lacks the columns for it."""
    where = render(dataset.where, variables) if dataset.where else None
    return where if where and (relation is None or _is_about(where, relation)) else None


def _is_expression(column: str) -> bool:
    return ("(" in column or "::" in column) and unquoted(column) == column


def _is_about(where: str, relation: Relation) -> bool:
    """Whether a table has the columns that a condition reads."""
    from sqlglot import exp, parse_one
    from sqlglot.errors import SqlglotError

    try:
        tree = parse_one(bracketed(where), read=relation.dialect.sqlglot)
    except SqlglotError:
        return True  # then the database decides, and at worst refuses; leaving it out could delete too much
    nodes = tree.walk(prune=lambda node: isinstance(node, exp.Select))
    return all(relation.find(node.name) for node in nodes if isinstance(node, exp.Column))
