"""Metrics that only the search for a cause asks for. They are never stored."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

from streamcheck.engines.column_types import as_text
from streamcheck.engines.statement import Answer, Statement
from streamcheck.metrics.base import OfColumn, OwnStatement, PerSegment
from streamcheck.metrics.counts import Count
from streamcheck.metrics.predicates import kept, rows_kept
from streamcheck.metrics.statistics import as_double
from streamcheck.readers.definitions import definition
from streamcheck.readers.session import Scope

_MOST_VALUES, _FEWEST_ROWS = 30, 3


@definition("Breakdown(source, metric, by)")
class Breakdown(PerSegment):
    """With room for the combinations of two columns."""

    MOST_SEGMENTS = 2000

    def grouped_by(self, scope: Scope) -> list[str]:
        """'us' is not 'US', whatever the collation."""
        texts = [scope.comparable(name) for name in self.by if scope.read_as(name, "identity").kind == "text"]
        return [*super().grouped_by(scope), *texts]


@definition("SumOfSquares(source, column, where)")
class SumOfSquares(OfColumn):
    def expressions(self, scope: Scope) -> Sequence[str]:
        value = as_double(self.column, scope)
        # Some engines refuse a product that is too large or too small for a float.
        square = f"CASE WHEN ABS({value}) BETWEEN 1e-100 AND 1e100 THEN {value} * {value} END"
        return [f"SUM({kept(square, self.where, scope)})"]


@definition("TopValues(source, column)")
class TopValues(OwnStatement):
    """The commonest values as text, however many others there are. They are for a filter, and are not to be shown."""

    column: str

    def statement(self, scope: Scope) -> Statement:
        column = scope.column(self.column)
        rows = f"{rows_kept(None, scope)} AND {column.sql} IS NOT NULL"
        query = (
            f"SELECT MIN({as_text(column, scope.dialect)}), COUNT(*) {rows} "
            f"GROUP BY {scope.comparable(self.column)} HAVING COUNT(*) >= {_FEWEST_ROWS} ORDER BY 2 DESC, 1"
        )
        return Statement(scope.dialect.limited(query, _MOST_VALUES), _MOST_VALUES)

    def read(self, answer: Answer) -> Any:
        return tuple(value for value, _ in answer.rows if isinstance(value, str))


@definition("DistinctInSample(source, columns)")
class DistinctInSample(OwnStatement):
    """Of the first rows that come: how many there are, and then each column's (distinct values, rows with a value)."""

    ROWS: ClassVar[int] = 2000

    columns: tuple[str, ...]

    def statement(self, scope: Scope) -> Statement:
        names = [f"sc_{number}" for number in range(len(self.columns))]
        values = (f"{scope.comparable(column)} AS {name}" for column, name in zip(self.columns, names, strict=True))
        sample = scope.dialect.limited(f"SELECT {', '.join(values)} {rows_kept(None, scope)}", self.ROWS)
        counts = ", ".join(f"{scope.dialect.distinct_of_few.format(name)}, COUNT({name})" for name in names)
        return Statement(f"SELECT COUNT(*), {counts} FROM ({sample}) sc_sample", 1)

    def read(self, answer: Answer) -> Any:
        rows, *counts = map(int, answer.rows[0])
        return rows, *zip(counts[::2], counts[1::2], strict=True)


@definition("CountOnOneDate(source, where, column)")
class CountOnOneDate(Count):
    """For a filter that may look at the date's other rows, so that dates cannot share its SQL."""

    @cached_property
    def dated(self) -> bool:
        return True
