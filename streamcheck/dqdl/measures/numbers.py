"""Conditions on a column's numbers and lengths, and their extremes."""

from collections.abc import Sequence
from typing import Any

from streamcheck.dqdl import spellings
from streamcheck.dqdl.measures.text import OnColumn, as_text, number_literal, regex_test, wrong_type
from streamcheck.measure.catalogue import NUMERIC
from streamcheck.measure.definitions import definition
from streamcheck.measure.errors import NoColumn, NoFiles
from streamcheck.measure.metrics import Count, OfColumn, kept
from streamcheck.measure.scope import Scope
from streamcheck.values.numbers import Exact


def comparison(sql: str, operator: str, literals: Sequence[str]) -> str:
    """`between` leaves out its ends, as in DQDL."""
    if operator == "between":
        return f"({sql} > {literals[0]} AND {sql} < {literals[1]})"
    if operator == "not between":
        return f"({sql} <= {literals[0]} OR {sql} >= {literals[1]})"
    if operator.endswith("in"):
        return f"{sql} {operator.upper()} ({', '.join(literals)})"
    return f"{sql} {operator.replace('!=', '<>')} {literals[0]}"


@definition("NumberIs(column, operator, numbers)")
class NumberIs(OnColumn):
    """NaN meets no condition. NULL meets only `!=` and `not in`."""

    operator: str
    numbers: tuple[Exact, ...]

    def sql(self, scope: Scope) -> str:
        column, dialect = scope.column(self.column), scope.dialect
        if column.kind in (*NUMERIC, "unknown"):
            value = dialect.only_number.format(column.sql)
        elif column.kind == "boolean":
            value = f"CASE {column.sql} WHEN {dialect.literal(True)} THEN 1 WHEN {dialect.literal(False)} THEN 0 END"
        elif column.kind == "text" and self.operator in ("=", "!=", "in", "not in"):
            text = as_text(column, dialect)
            is_number = regex_test(text, spellings.PLAIN_NUMBER, dialect)
            value = f"CASE WHEN {is_number} THEN CAST({text} AS {dialect.double}) END"
        else:
            raise wrong_type(column, "a number")
        test = comparison(value, self.operator, [number_literal(number, column, dialect) for number in self.numbers])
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
        return comparison(length, self.operator, list(map(scope.dialect.literal, self.numbers)))


@definition("LeastAndGreatest(source, column, where, optional)")
class LeastAndGreatest(OfColumn):
    """Of a numeric column. With `optional`, a column of another type gives () and no error."""

    optional: bool = False

    def expressions(self, scope: Scope) -> Sequence[str]:
        try:
            values = self._values(scope)
        except NoColumn:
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
