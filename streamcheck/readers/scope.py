"""What a metric writes its SQL with: one source, on one date."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from streamcheck.config.templates import TemplateError, date_variables, names_in, render
from streamcheck.engines.catalogue import Column, Kind, Relation
from streamcheck.engines.column_types import as_number, comparable, wrong_type
from streamcheck.engines.database import Answer, Row, Statement
from streamcheck.engines.dialects import Dialect
from streamcheck.engines.errors import MeasureError
from streamcheck.engines.user_sql import bracketed, with_names_quoted
from streamcheck.readers.definitions import Source, Template
from streamcheck.readers.partition_filter import MOST_SPELLINGS, PartitionFilter
from streamcheck.values.calendar import Partition
from streamcheck.values.lazy import lazy

if TYPE_CHECKING:
    from streamcheck.readers.session import Session


@dataclass(frozen=True)
class Scope:
    """Everything here raises MeasureError for what cannot be had."""

    session: "Session"
    source: Source
    partition: Partition

    @lazy
    def dialect(self) -> Dialect:
        return self.session.dialect(self.source)

    @lazy
    def relation(self) -> Relation:
        if self.source.files:
            return self.session.files_relation(self, self.render(self.source.files))
        if self.source.table:
            return self.session.table_relation(self.source, self.render(self.source.table))
        raise MeasureError("the dataset has no table or files on this check's connection")

    @property
    def now(self) -> datetime:
        """The `now()` of this date's verdict. A Definition that reads it must be `dated`."""
        return self.session.now(self.partition)

    def column(self, name: str, *kinds: Kind) -> Column:
        """The column called `name`, which must be of one of `kinds` if any are given."""
        if "decimal" in kinds:
            column = as_number(self.relation.read_as(name, "number"), self.dialect)
        else:
            column = self.relation.column(name)
        if kinds and column.kind not in (*kinds, "unknown"):
            raise wrong_type(column, " or ".join(kinds))
        return column

    def as_written(self, name: str) -> Column:
        """The column's text as its file has it, before it was given a type. Any other column is itself."""
        return self.relation.read_as(name, "text")

    def comparable(self, name: str) -> str:
        """A column's SQL for comparing and grouping, so that 'a' and 'A' differ on every engine."""
        return comparable(self.relation.read_as(name, "identity"), self.dialect)

    @lazy
    def partition_filter(self) -> PartitionFilter | None:
        """One for all the dates that read the same rows, so that they share its look at the column."""
        if self.source.column is None:
            return None
        known, key = self.session.partition_filters, (self.source.key, self.relation.sql, self.conditions)
        if key not in known:
            ask = None if self.session.offline else self._ask
            known[key] = PartitionFilter.of(self.source, self.relation, ask, self.conditions)
        found: PartitionFilter = known[key]
        return found

    def query(self, statement: Statement) -> Answer:
        """Runs it in the source's time zone, as that is on this date."""
        return self.session.query(self.source, self.in_zone(statement))

    def in_zone(self, statement: Statement) -> Statement:
        return replace(statement, timezone=self.source.timezone, at=self.partition.start)

    def _ask(self, sql: str) -> list[Row]:
        return self.query(Statement(sql, MOST_SPELLINGS)).rows

    @lazy
    def conditions(self) -> tuple[str, ...]:
        """The source's own filters, without the partition's."""
        return tuple(self.expression(where) for where in self.source.where)

    @lazy
    def filter(self) -> str:
        """Picks the source's rows on this date."""
        partition = [self.partition_filter.condition(self.partition)] if self.partition_filter else []
        return " AND ".join([*partition, *self.conditions]) or "1 = 1"

    @property
    def rows(self) -> str:
        """Those rows as a query, to bracket as a subquery."""
        return f"SELECT * FROM {self.relation.sql_for_users} WHERE {self.filter}"

    def of(self, source: Source) -> "Scope":
        """Another source on the same date, for a statement that reads both."""
        if (source.connection, source.database) != (self.source.connection, self.source.database):
            raise MeasureError("rows can only be compared within one connection, or between files")
        return self.session.scope(source, self.partition)

    def expression(self, template: Template) -> str:
        """A user's expression over the source's columns, bracketed."""
        return bracketed(with_names_quoted(self.render(template), self.dialect, self.relation.misread_names))

    def render(self, template: Template) -> str:
        if template.params is None:
            return template.text
        calendar = self.source.calendar
        partition = (
            calendar.days_before(self.partition, -template.shift_days) if template.shift_days else self.partition
        )
        variables: dict[str, Any] = date_variables(partition, calendar, template.values)
        # The source's own name and filters cannot be made from themselves.
        if template not in (self.source.table, self.source.files, *self.source.where):
            makers: dict[str, Callable[[], str]] = {
                "table": lambda: self.relation.sql_for_users,
                "partition_filter": self._filter,
            }
            variables |= {name: make() for name, make in makers.items() if name in names_in(template.text)}
        try:
            return render(template.text, variables)
        except TemplateError as error:
            raise MeasureError(str(error)) from None

    def _filter(self) -> str:
        if self.source.has_rows:
            return bracketed(self.filter)
        # With no table to look the column up in, it is compared with dates as text, as Airflow's users do.
        by_name = PartitionFilter.of(self.source, Relation("", "", self.dialect, None))
        return bracketed(by_name.condition(self.partition) if by_name else "1 = 1")
