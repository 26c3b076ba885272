"""Which rows of a table belong to a run: those of its date, as far as its dataset's `where` lets them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date

from streamcheck.config.dataset import Dataset, Partitioning
from streamcheck.config.templates import render
from streamcheck.measure.catalogue import Column, Kind, Relation, name_parts, unquoted
from streamcheck.measure.definitions import Source
from streamcheck.measure.partition_filter import PartitionFilter
from streamcheck.measure.user_sql import bracketed, with_names_quoted
from streamcheck.steps.context import StepContext
from streamcheck.steps.rows import Stamps
from streamcheck.steps.variables import step_variables
from streamcheck.steps.workbench import StoredTable, Workbench
from streamcheck.values.partitions import Partition


@dataclass(frozen=True)
class Dating:
    """How a table tells dates apart, and the date in question."""

    source: Source
    partition: Partition

    def filter(self, relation: Relation) -> PartitionFilter:
        found = PartitionFilter.of(self.source, relation)
        assert found  # the source has a column
        return found

    def new_columns(self) -> dict[str, Kind]:
        """What a table that has yet to be created needs for it."""
        source = self.source
        kind: Kind = "text" if source.format else "date" if source.grain == "day" or source.hour_column else "timestamp"
        hour: dict[str, Kind] = {unquoted(source.hour_column): "integer"} if source.hour_column else {}
        return {unquoted(str(source.column)): kind, **hour}


@dataclass(frozen=True)
class Slice:
    """With no `dating` and no `where` it is the whole table."""

    dating: Dating | None = None
    where: str | None = None
    unsure_on: date | None = field(default=None, compare=False)
    """The run's date, if there is no `dating` only because nothing said which column holds it."""
    checked_as: Dating | None = field(default=None, compare=False)
    """How the checks will look for the new rows, if these replace every date's."""

    @property
    def stamping(self) -> Dating | None:
        return self.dating or self.checked_as

    def narrowing(self, relation: Relation) -> str:
        """The condition without the date."""
        if self.where is None:
            return "1 = 1"
        return bracketed(with_names_quoted(self.where, relation.dialect, relation.misread_names))

    def condition(self, relation: Relation) -> str:
        if self.dating is None:
            return self.narrowing(relation)
        return f"{self.dating.filter(relation).condition(self.dating.partition)} AND {self.narrowing(relation)}"

    def stamps(self, relation: Relation, filled: set[Column]) -> Stamps:
        """The date, for those of its columns that the incoming rows do not fill."""
        dating = self.stamping
        if dating is None or not (self.dating or relation.find(str(dating.source.column))):
            return {}
        values = dating.filter(relation).values(dating.partition)
        return {column: value for column, value in values.items() if column not in filled}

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
    bench: Workbench
    by_date: bool | None
    """What the step says. None leaves it to the table."""
    column: str | None
    """The partition column, if the step names one."""

    def slice_of(self, table: StoredTable) -> Slice:
        """`table` has the columns that it has, or else those that it is about to be created with."""
        dataset = self.context.dataset
        owners = list(self.datasets_on(table.label))
        is_own = any(owner is dataset for owner in owners)
        relation = self.bench.relation(table)
        where = self.context.render(dataset.where) if dataset.where else None
        if where and not is_own and not _is_about(where, relation):
            where = None
        if self.by_date is False:
            return Slice(None, where, checked_as=self._dating(relation, owners, is_own) if is_own else None)
        dating = self._dating(relation, owners, is_own)
        return Slice(dating, where, None if dating or is_own else self.context.partition.wall_start.date())

    def datasets_on(self, name: str) -> Iterator[Dataset]:
        """The datasets whose table this is, starting with the run's own."""
        bench, running = self.bench, self.context.dataset
        wanted = bench.parts_of(name)[-1].casefold()
        for dataset in sorted(self.context.config.datasets.values(), key=lambda other: other.name != running.name):
            if not dataset.table or dataset.connection != bench.database.name:
                continue
            table = render(dataset.table, step_variables(dataset, self.context.partition))
            parts = name_parts(table, bench.dialect)
            if parts and parts[-1].casefold() == wanted and bench.identity(table) == bench.identity(name):
                yield running if dataset.name == running.name else dataset

    def _dating(self, relation: Relation, owners: list[Dataset], is_own: bool) -> Dating | None:
        dataset, partition = self.context.dataset, self.context.partition
        declared = next((owner for owner in (owners[:1] if is_own else owners) if Source.of(owner).column), None)
        partitioning = (declared or dataset).partition or Partitioning()
        if not (declared or self.column or self.by_date or (not is_own and relation.find(partitioning.column))):
            return None
        source = Source(
            self.bench.database.name, column=self.column or partitioning.column, grain=dataset.calendar.grain
        )
        if partitioning.grain != source.grain:
            return Dating(source, partition)
        source = replace(source, hour_column=partitioning.hour_column, format=partitioning.format)
        return Dating(source, declared.calendar.parse(partition) if declared else partition)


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
