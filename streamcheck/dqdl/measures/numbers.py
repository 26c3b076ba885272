"""Conditions on a column's numbers and lengths, and their extremes."""

from collections.abc import Sequence
from typing import Any

from streamcheck.dqdl import spellings
from streamcheck.dqdl.measures.comparisons import compared
from streamcheck.dqdl.measures.text import OnColumn, regex_test
from streamcheck.engines.catalogue import NUMERIC, Column
from streamcheck.engines.column_types import as_number, as_text, as_zero_or_one, wrong_type
from streamcheck.engines.errors import MeasureError, NoFiles
from streamcheck.metrics.metrics import Count, OfColumn, kept
from streamcheck.readers.definitions import definition
from streamcheck.readers.scope import Scope
from streamcheck.values.numbers import Exact

_WHOLE = Column("", "bigint", "integer", "")


@definition("NumberIs(column, operator, numbers)")
class NumberIs(OnColumn):
    """NaN meets no condition. NULL meets only `!=` and `not in`."""

    operator: str
    numbers: tuple[Exact, ...]

    def sql(self, scope: Scope) -> str:
        dialect = scope.dialect
        is_equality = self.operator in ("=", "!=", "in", "not in")
        column = scope.column(self.column) if is_equality else scope.relation.read_as(self.column, "number")
        column = typed = as_number(column, dialect)
        if column.kind in (*NUMERIC, "unknown"):
            value = dialect.only_number.format(column.sql)
        elif column.kind == "boolean":
            value, typed = as_zero_or_one(column, dialect), _WHOLE
        elif column.kind == "text" and is_equality:
            text = as_text(column, dialect)
            is_number = regex_test(text, spellings.PLAIN_NUMBER, dialect)
            value = f"CASE WHEN {is_number} THEN CAST({text} AS {dialect.double}) END"
            typed = Column(column.name, "double", "float", value)
            if any(not -(2**53) < number < 2**53 for number in self.numbers):
                raise MeasureError(
                    f"'{column.name}' is text, so put numbers this long in quotes to compare all their digits"
                )
        else:
            raise wrong_type(column, "a number")
        test = compared(value, self.operator, self.numbers, typed, dialect)
        if column.kind in ("float", "decimal") and dialect.is_nan:
            test = f"({test} AND NOT {dialect.is_nan.format(column.sql)})"
        return f"({test} OR {value} IS NULL)" if self.operator in ("!=", "not in") else test


@definition("IsZero(column)")
class IsZero(OnColumn):
    def sql(self, scope: Scope) -> str:
        return f"{scope.column(self.column, *NUMERIC).sql} = 0"


def length_of(name: str, scope: Scope, *, as_written: bool) -> str:
    """NULL has length 0. With `as_written`, whatever a file holds as text has a length, and so has an integer."""
    column = scope.as_written(name) if as_written else scope.column(name)
    has_digits = as_written and column.kind == "integer"
    if column.kind not in ("text", "unknown") and column.type != "uuid" and not has_digits:
        raise wrong_type(column, "text")
    return f"COALESCE({scope.dialect.length.format(as_text(column, scope.dialect))}, 0)"


@definition("LengthIs(column, operator, numbers, as_written)")
class LengthIs(OnColumn):
    operator: str
    numbers: tuple[Exact, ...]
    as_written: bool = False

    def sql(self, scope: Scope) -> str:
        length = length_of(self.column, scope, as_written=self.as_written)
        return compared(length, self.operator, self.numbers, _WHOLE, scope.dialect)


@definition("LeastAndGreatest(source, column, where, optional)")
class LeastAndGreatest(OfColumn):
    """Of a numeric column. With `optional`, a column of another type gives () and no error."""

    optional: bool = False

    def expressions(self, scope: Scope) -> Sequence[str]:
        try:
            values = self._values(scope)
        except MeasureError:
            if self.optional and scope.relation.find(self.column):
                return Count(self.source).expressions(scope)  # a statement needs something to select
            raise
        return [f"{function}({kept(values, self.where, scope)})" for function in ("MIN", "MAX")]

    def read(self, cells: Sequence[Any]) -> Any:
        return tuple(cells) if len(cells) == 2 else ()

    def without_files(self, error: NoFiles) -> Any:
        return (None, None)

    def _values(self, scope: Scope) -> str:
        return scope.dialect.only_number.format(scope.column(self.column, *NUMERIC).sql)


@definition("ShortestAndLongest(source, column, where, optional, as_written)")
class ShortestAndLongest(LeastAndGreatest):
    as_written: bool = False

    def _values(self, scope: Scope) -> str:
        return length_of(self.column, scope, as_written=self.as_written)
