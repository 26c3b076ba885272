"""Statistics of a column: extremes, sums, means and spreads."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

from streamcheck.engines.catalogue import NESTED, NUMERIC, Column
from streamcheck.engines.column_types import as_number, as_text, as_zero_or_one, digits_of, has_nanoseconds
from streamcheck.engines.database import Answer, Statement
from streamcheck.engines.errors import MeasureError, NoFiles
from streamcheck.metrics.base import OfColumn, OverGroups, OwnStatement
from streamcheck.metrics.comparisons import length_of
from streamcheck.metrics.counts import Count
from streamcheck.metrics.predicates import Predicate, kept, rows_kept
from streamcheck.readers.definitions import definition
from streamcheck.readers.session import Scope
from streamcheck.values.numbers import exact, is_number

_SAFE_DIGITS = 26  # a trillion such numbers add up to no more than 38 digits
# These have no order, or one that a bound written as text would not follow.
_UNORDERED = (*NESTED, "json", "bit", "bignum", "variant")
_FLOAT_DIGITS = 15


@definition("Extreme(source, column, where, function, of_numbers)")
class Extreme(OfColumn):
    function: Literal["MIN", "MAX"] = "MIN"
    of_numbers: bool = False
    """Reads a file's codes, such as 007, as numbers."""

    def expressions(self, scope: Scope) -> Sequence[str]:
        column = scope.relation.read_as(self.column, "number") if self.of_numbers else scope.column(self.column)
        column = as_number(column, scope.dialect)
        if column.family in _UNORDERED or column.type.startswith(("enum", "union")):
            raise MeasureError(
                f"the {column.type} column '{column.name}' has no minimum or maximum to hold to a bound; "
                "test it with a `table` check"
            )
        values = as_zero_or_one(column, scope.dialect) if column.kind == "boolean" else column.sql
        if column.type == "uuid" and scope.dialect.by_bytes:  # not every engine has their MIN
            values = scope.dialect.by_bytes.format(as_text(column, scope.dialect))
        extreme = f"{self.function}({kept(values, self.where, scope)})"
        return [extreme, f"CAST({extreme} AS {scope.dialect.text})"] if has_nanoseconds(column) else [extreme]

    def read(self, cells: Sequence[Any]) -> Any:
        """A time that has nanoseconds is text, since Python's would drop them."""
        return cells[1] if len(cells) > 1 and re.search(r"\.\d{6}0*[1-9]", cells[1] or "") else cells[0]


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


def _sums(function: str, metric: OfColumn, scope: Scope) -> list[str]:
    """One sum, in a type wide enough for it. Where there is none, numbers too large for it have a second."""
    column, dialect = scope.column(metric.column, *NUMERIC), scope.dialect
    precision, scale = digits_of(column) or (0, 0)
    if precision <= _SAFE_DIGITS or not dialect.unbounded_integer:
        return [f"{function}({kept(_summable(column, scope), metric.where, scope)})"]
    value, limit = kept(column.sql, metric.where, scope), Decimal(1).scaleb(_SAFE_DIGITS - scale)
    lowest = 0 if column.type == "uhugeint" else -limit
    is_small = f"{column.sql} BETWEEN {dialect.literal(lowest)} AND {dialect.literal(limit)}"
    small = f"CASE WHEN {is_small} THEN {value} END"
    digits = f"REPLACE(CAST(CASE WHEN NOT {is_small} THEN {value} END AS {dialect.text}), '.', '')"
    return [
        f"SUM({small if scale else f'CAST({small} AS DECIMAL(38, 0))'})",
        f"CAST(SUM(CAST({digits} AS {dialect.unbounded_integer})) AS {dialect.text}) || 'e-{scale}'",
    ]


def _summable(column: Column, scope: Scope) -> str:
    if column.kind == "integer" and scope.dialect.wide_integer:
        return f"CAST({column.sql} AS {scope.dialect.wide_integer})"
    is_single = column.kind == "float" and "double" not in column.type
    return f"CAST({column.sql} AS {scope.dialect.double})" if is_single else column.sql


def _added(sums: Sequence[Any]) -> Any:
    return sums[0] if len(sums) == 1 or sums[1] is None else sum(exact(each) or 0 for each in sums)


@definition("Sum(source, column, where)")
class Sum(OfColumn):
    def expressions(self, scope: Scope) -> Sequence[str]:
        return _sums("SUM", self, scope)

    def read(self, cells: Sequence[Any]) -> Any:
        return _added(cells)


@definition("Mean(source, column, where)")
class Mean(OfColumn):
    """Divided here, because several engines round AVG to the column's own scale."""

    def expressions(self, scope: Scope) -> Sequence[str]:
        count = Count(self.source, self.where, self.column)
        return [*_sums(scope.dialect.total, self, scope), *count.expressions(scope)]

    def read(self, cells: Sequence[Any]) -> Any:
        total, count = exact(_added(cells[:-1])), cells[-1]
        if total is None or not count:
            return None
        return total if isinstance(total, float) else Fraction(total, count)


def tidied(value: float, *, scale: float = 0) -> float:
    """Takes the last-digit noise of floating point off a result that is a short number, so that 0.9999999999999999
    is a perfect correlation on every engine. Any other result keeps all its digits.

    `scale` is the size of the terms, for a result in which they may cancel out.
    """
    short = round(value, 8) + 0.0 if scale else float(f"{value:.8g}")
    return short if math.isclose(short, value, rel_tol=1e-14, abs_tol=scale * 1e-14) else value


def as_double(name: str, scope: Scope) -> str:
    return f"CAST({scope.dialect.only_number.format(scope.column(name, *NUMERIC).sql)} AS {scope.dialect.double})"


def _finite(name: str, scope: Scope) -> str:
    """Some aggregates abort on NaN and infinities. Those times 0 are NaN, which the caller adds to its result."""
    value = as_double(name, scope)
    may_be_nan = scope.dialect.is_nan and scope.column(name).kind == "float"
    return f"CASE WHEN {value} * 0 = 0 THEN {value} END" if may_be_nan else value


def _ends(names: Sequence[str], where: Predicate | None, scope: Scope) -> list[str]:
    """The least and greatest value of each column that can hold more digits than a float."""
    columns = (scope.column(name, *NUMERIC) for name in names)
    wide = (
        scope.dialect.only_number.format(column.sql)
        for column in columns
        if (digits_of(column) or (math.inf,))[0] > _FLOAT_DIGITS
        and (column.kind == "decimal" or "big" in column.type or "huge" in column.type)
    )
    return [f"{function}({kept(sql, where, scope)})" for sql in wide for function in ("MIN", "MAX")]


def _refuse_if_too_close(ends: Sequence[Any]) -> None:
    """Spreads are worked out in floating point, where such values would all be one."""
    for low, high in zip(ends[::2], ends[1::2], strict=True):
        if is_number(low) and math.isfinite(high - low) and 0 < (high - low) * 10 ** (_FLOAT_DIGITS - 2) < abs(high):
            raise MeasureError(
                "the values differ only in digits that floating point drops, so their spread cannot be worked out; "
                "use Range, or subtract a constant in a view"
            )


@definition("PopulationVariance(source, column, where)")
class PopulationVariance(OfColumn):
    def expressions(self, scope: Scope) -> Sequence[str]:
        value, finite = (kept(read(self.column, scope), self.where, scope) for read in (as_double, _finite))
        variance = str(scope.dialect.variance).format(finite)
        variance = variance if finite == value else f"COALESCE({variance}, 0) + SUM({value} * 0)"
        return [variance, *_ends([self.column], self.where, scope)]

    def read(self, cells: Sequence[Any]) -> Any:
        _refuse_if_too_close(cells[1:])
        return cells[0]


@definition("Pearson(source, column, where, other)")
class Pearson(OfColumn):
    other: str = ""

    def expressions(self, scope: Scope) -> Sequence[str]:
        first, second = kept(as_double(self.column, scope), self.where, scope), as_double(self.other, scope)
        finite = kept(_finite(self.column, scope), self.where, scope), _finite(self.other, scope)
        correlation = str(scope.dialect.correlation).format(*finite)
        correlation = correlation if finite == (first, second) else f"{correlation} + SUM({first} * 0 * {second})"
        return [correlation, *_ends([self.column, self.other], self.where, scope)]

    def read(self, cells: Sequence[Any]) -> Any:
        _refuse_if_too_close(cells[1:])
        return cells[0]


@definition("CentralMoments(source, columns, where)")
class CentralMoments(OwnStatement):
    """Means of products of deviations, over the rows that have a value in every column; None if there are none.

    For one column these are the second, third and fourth powers. For two they are xx, xy and yy.
    """

    columns: tuple[str, ...]
    where: Predicate | None = None

    def statement(self, scope: Scope) -> Statement:
        values = dict(zip("xy", (as_double(column, scope) for column in self.columns), strict=False))
        rows = rows_kept(self.where, scope) + "".join(f" AND {sql} IS NOT NULL" for sql in values.values())
        # An average of equal floats is not always that float, which would give a constant column a spread.
        means = (
            f"CASE WHEN MIN({v}) = MAX({v}) THEN MIN({v}) ELSE AVG({v}) END AS mean_{x}" for x, v in values.items()
        )
        products = ("xx", "xy", "yy") if len(values) == 2 else ("xx", "xxx", "xxxx")
        moments = (f"AVG({' * '.join(f'({x} - mean_{x})' for x in product)})" for product in products)
        ends = {f"end_{number}": sql for number, sql in enumerate(_ends(self.columns, None, scope))}
        overall = [*means, *(f"{sql} AS {name}" for name, sql in ends.items())]
        return Statement(
            f"SELECT {', '.join([*moments, *(f'MIN({name})' for name in ends)])}\n"
            f"FROM (SELECT {', '.join(f'{sql} AS {x}' for x, sql in values.items())} {rows}) AS sc_values\n"
            f"CROSS JOIN (SELECT {', '.join(overall)} {rows}) AS sc_means"
        )

    def read(self, answer: Answer) -> Any:
        moments, ends = answer.rows[0][:3], answer.rows[0][3:]
        _refuse_if_too_close(ends)
        return None if None in moments else tuple(map(float, moments))


@definition("ShannonEntropy(source, columns, where)")
class ShannonEntropy(OverGroups):
    """In natural logarithms, of the values that are not NULL."""

    def expressions(self, scope: Scope, values: Sequence[str], rows: str) -> Sequence[str]:
        terms = (rows, f"{rows} * LN(CAST({rows} AS {scope.dialect.double}))")
        return [f"SUM(CASE WHEN {values[0]} IS NOT NULL THEN {term} END)" for term in terms]

    def read(self, cells: Sequence[Any]) -> Any:
        return tidied(math.log(cells[0]) - float(cells[1]) / int(cells[0]), scale=10) if cells[0] else None


@definition("Quartiles(source, column, where)")
class Quartiles(OwnStatement):
    """The first and third, each interpolated between the two nearest values; None if there are no values."""

    column: str
    where: Predicate | None = None

    def statement(self, scope: Scope) -> Statement:
        value = scope.dialect.only_number.format(scope.column(self.column, *NUMERIC).sql)
        ranked = (
            f"SELECT {value} AS x, ROW_NUMBER() OVER (ORDER BY {value}) AS place, COUNT(*) OVER () AS n "
            f"{rows_kept(self.where, scope)} AND {value} IS NOT NULL"
        )
        nearest = (
            f"4 * place + {quarter} > {quarter} * n AND 4 * place < {quarter} * n + {8 - quarter}" for quarter in (1, 3)
        )
        return Statement(f"SELECT place, x, n\nFROM ({ranked}) AS sc_ranked\nWHERE {' OR '.join(nearest)}", 4)

    def read(self, answer: Answer) -> Any:
        if not answer.rows:
            return None
        value_at: dict[int, Any] = {place - 1: exact(value) for place, value, _ in answer.rows}
        positions = (Fraction(quarter * (answer.rows[0][2] - 1), 4) for quarter in (1, 3))
        return tuple(
            value_at[math.floor(at)] + (value_at[math.ceil(at)] - value_at[math.floor(at)]) * (at % 1)
            for at in positions
        )
