"""Counts of rows, of values and of repeats, and the list of columns."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

from streamcheck.engines.statement import Answer, Statement
from streamcheck.metrics.base import Aggregate, Computed, OfColumn, OverGroups, OwnStatement
from streamcheck.metrics.predicates import Predicate, aliased, aliases, kept, required_by, rows_kept
from streamcheck.readers.definitions import definition
from streamcheck.readers.session import Scope


@definition("Count(source, where, column)")
class Count(Aggregate):
    """Rows; or only those that `where` keeps, and that have a value in `column`."""

    WITHOUT_FILES = 0

    where: Predicate | None = None
    column: str | None = None

    def expressions(self, scope: Scope) -> Sequence[str]:
        if self.column is not None:
            column = scope.column(self.column)
            if self.where and column.kind == "other":  # not every type can come out of a CASE
                return [scope.dialect.count_if.format(f"{self.where.sql(scope)} AND {column.sql} IS NOT NULL")]
            return [f"{scope.dialect.count}({kept(column.sql, self.where, scope)})"]
        condition = self.where.sql(scope) if self.where else ""
        counted = required_by(condition, scope) if condition else "*"
        return [f"{scope.dialect.count}({counted})" if counted else scope.dialect.count_if.format(condition)]


@definition("Share(source, predicate, where)")
class Share(Aggregate):
    """(rows that satisfy `predicate`, rows), among those that `where` keeps. Both come from one statement."""

    WITHOUT_FILES = (0, 0)

    predicate: Predicate
    where: Predicate | None = None

    def expressions(self, scope: Scope) -> Sequence[str]:
        condition = self.predicate.sql(scope)
        part = f"{self.where.sql(scope)} AND {condition}" if self.where else condition
        return [scope.dialect.count_if.format(part), *Count(self.source, self.where).expressions(scope)]

    def read(self, cells: Sequence[Any]) -> Any:
        return tuple(int(cell or 0) for cell in cells)


@definition("Present(source, column, where)")
class Present(OfColumn):
    """(rows with a value, rows)."""

    WITHOUT_FILES = (0, 0)

    def expressions(self, scope: Scope) -> Sequence[str]:
        counts = Count(self.source, self.where, self.column), Count(self.source, self.where)
        return [sql for count in counts for sql in count.expressions(scope)]

    def read(self, cells: Sequence[Any]) -> Any:
        return tuple(cells)


@definition("Distinct(source, column, where)")
class Distinct(Present):
    """(distinct values, rows with a value)."""

    COSTLY = True

    def expressions(self, scope: Scope) -> Sequence[str]:
        distinct = f"{scope.dialect.count}(DISTINCT {kept(scope.comparable(self.column), self.where, scope)})"
        return [distinct, *Count(self.source, self.where, self.column).expressions(scope)]


@definition("Frequencies(source, columns, where)")
class Frequencies(OverGroups):
    """(values seen once, distinct values, rows with a value, rows in which all of `columns` are NULL)."""

    WITHOUT_FILES = (0, 0, 0, 0)

    def expressions(self, scope: Scope, values: Sequence[str], rows: str) -> Sequence[str]:
        valued = f"({' OR '.join(f'{value} IS NOT NULL' for value in values)})"
        count_if = scope.dialect.count_if.format
        rows_with_value = f"SUM(CASE WHEN {valued} THEN {rows} END)"
        return [count_if(f"{valued} AND {rows} = 1"), count_if(valued), rows_with_value, f"SUM({rows})"]

    def read(self, cells: Sequence[Any]) -> Any:
        once, distinct, valued, rows = (int(cell or 0) for cell in cells)
        return once, distinct, valued, rows - valued


@definition("KeyFrequencies(source, column, where)")
class KeyFrequencies(Distinct):
    """Stands in for a column's Frequencies, and can share a scan. If any value repeats, it hands over to those."""

    WITHOUT_FILES: ClassVar[Any] = Frequencies.WITHOUT_FILES

    @cached_property
    def key(self) -> str:
        return self._frequencies.key

    def expressions(self, scope: Scope) -> Sequence[str]:
        return [*super().expressions(scope), *Count(self.source, self.where).expressions(scope)]

    def read(self, cells: Sequence[Any]) -> Any:
        distinct, valued, rows = (int(cell or 0) for cell in cells)
        return (distinct, distinct, valued, rows - valued) if distinct == valued else self._frequencies

    @property
    def _frequencies(self) -> Frequencies:
        return Frequencies(self.source, (self.column,), self.where)


@definition("WholeRowFrequencies(source, where)")
class WholeRowFrequencies(OwnStatement):
    """Frequencies over all the columns, whichever they are."""

    where: Predicate | None = None

    def statement(self, scope: Scope) -> Statement:
        columns = [scope.comparable(column.name) for column in scope.relation.columns or ()]
        if not columns:
            raise scope.dialect.cannot("compare whole rows without looking up their columns")
        rows = rows_kept(self.where, scope)
        groups = f"SELECT {aliased(columns)}, COUNT(*) AS sc_rows {rows} GROUP BY {', '.join(columns)}"
        totals = Frequencies(self.source, ()).expressions(scope, aliases(len(columns)), "sc_rows")
        return Statement(f"SELECT {', '.join(totals)}\nFROM ({groups}) sc_groups")

    def read(self, answer: Answer) -> Any:
        return Frequencies(self.source, ()).read(answer.rows[0])


@definition("BadKeys(source, columns, where)")
class BadKeys(OverGroups):
    """Rows whose key is repeated or has a NULL part."""

    def expressions(self, scope: Scope, values: Sequence[str], rows: str) -> Sequence[str]:
        has_null = " OR ".join(f"{value} IS NULL" for value in values)
        return [f"SUM(CASE WHEN {rows} > 1 OR {has_null} THEN {rows} END)"]

    def read(self, cells: Sequence[Any]) -> Any:
        return int(cells[0] or 0)


@definition("Columns(source)")
class Columns(Computed):
    """((name, type, kind), ...), in table order."""

    def compute(self, scope: Scope) -> Any:
        return tuple((column.name, column.type, column.kind) for column in scope.relation.columns or ())
