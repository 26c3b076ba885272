"""Metrics: immutable values that say what to measure. The planner decides in which statements.

A value is None, a bool, a number, text, a date or datetime, or a tuple of those.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple
from zlib import crc32

from streamcheck.engines.catalogue import NESTED, NUMERIC, Column
from streamcheck.engines.column_types import as_number, as_text, as_zero_or_one, digits_of, has_nanoseconds
from streamcheck.engines.database import Answer, Statement
from streamcheck.engines.errors import MeasureError, NoFiles
from streamcheck.engines.user_sql import level_of, one_query
from streamcheck.metrics.predicates import Predicate
from streamcheck.readers.definitions import Definition, Source, Template, definition
from streamcheck.readers.scope import Scope
from streamcheck.values.numbers import LONGEST_SHOWN, exact, show
from streamcheck.values.privacy import FEWEST_ROWS_SHOWN, hidden_name, looks_personal, may_identify

MAX_SEGMENTS = 200
_SAFE_DIGITS = 26  # a trillion such numbers add up to no more than 38 digits
# These have no order, or one that a bound written as text would not follow.
_UNORDERED = (*NESTED, "json", "bit", "bignum", "variant")
_USUAL_AGGREGATE = re.compile(r"\b(count|sum|avg|min|max|list)\s*\(", re.IGNORECASE)


@definition()
class Metric(Definition):
    """Subclass one of the four kinds below: Aggregate, OverGroups, OwnStatement or Computed."""

    source: Source

    def without_files(self, error: NoFiles) -> Any:
        """The value on a date that has no files, and so no columns either."""
        raise error


@definition()
class Aggregate(Metric):
    """Aggregates over the partition's rows. These share one scan."""

    COSTLY: ClassVar[bool] = False
    """Whether it sorts or hashes all the rows, which keeps some engines from scanning in parallel."""

    def expressions(self, scope: Scope) -> Sequence[str]:
        raise NotImplementedError

    def read(self, cells: Sequence[Any]) -> Any:
        """The value, from what the expressions gave."""
        return cells[0]


@definition()
class OverGroups(Metric):
    """Aggregates over the distinct values of `columns`, NULL among them. Those with equal fields share a scan."""

    columns: tuple[str, ...]
    where: Predicate | None = None

    def expressions(self, scope: Scope, values: Sequence[str], rows: str) -> Sequence[str]:
        """`values` is the SQL for a group's value in each column, and `rows` for its number of rows."""
        raise NotImplementedError

    def read(self, cells: Sequence[Any]) -> Any:
        return cells[0]


@definition()
class OwnStatement(Metric):
    """Needs a statement to itself, on each date."""

    def statement(self, scope: Scope) -> Statement:
        raise NotImplementedError

    def read(self, answer: Answer) -> Any:
        """By default the first row, or None if there is none."""
        return answer.rows[0] if answer.rows else None


@definition()
class Computed(Metric):
    """Worked out in Python: from the catalogue, from files, or with `scope.query`."""

    def compute(self, scope: Scope) -> Any:
        raise NotImplementedError


def kept(sql: str, where: Predicate | None, scope: Scope) -> str:
    """`sql` on the rows that `where` keeps, and NULL on the others, which aggregates pass over."""
    return f"CASE WHEN {where.sql(scope)} THEN {sql} END" if where else sql


@definition("Count(source, where, column)")
class Count(Aggregate):
    """Rows; or only those that `where` keeps, and that have a value in `column`."""

    where: Predicate | None = None
    column: str | None = None

    def expressions(self, scope: Scope) -> Sequence[str]:
        if self.column is not None:
            column = scope.column(self.column)
            if self.where and column.kind == "other":  # not every type can come out of a CASE
                return [scope.dialect.count_if.format(f"{self.where.sql(scope)} AND {column.sql} IS NOT NULL")]
            return [f"{scope.dialect.count}({kept(column.sql, self.where, scope)})"]
        return [scope.dialect.count_if.format(self.where.sql(scope)) if self.where else f"{scope.dialect.count}(*)"]

    def without_files(self, error: NoFiles) -> Any:
        return 0


@definition("Share(source, predicate, where)")
class Share(Aggregate):
    """(rows that satisfy `predicate`, rows), among those that `where` keeps. Both come from one statement."""

    predicate: Predicate
    where: Predicate | None = None

    def expressions(self, scope: Scope) -> Sequence[str]:
        condition = self.predicate.sql(scope)
        part = f"{self.where.sql(scope)} AND {condition}" if self.where else condition
        return [scope.dialect.count_if.format(part), *Count(self.source, self.where).expressions(scope)]

    def read(self, cells: Sequence[Any]) -> Any:
        return tuple(int(cell or 0) for cell in cells)

    def without_files(self, error: NoFiles) -> Any:
        return (0, 0)


@definition()
class OfColumn(Aggregate):
    """An aggregate of one column's values. It is None when there are none."""

    column: str
    where: Predicate | None = None

    def without_files(self, error: NoFiles) -> Any:
        return None


@definition("Present(source, column, where)")
class Present(OfColumn):
    """(rows with a value, rows)."""

    def expressions(self, scope: Scope) -> Sequence[str]:
        counts = Count(self.source, self.where, self.column), Count(self.source, self.where)
        return [sql for count in counts for sql in count.expressions(scope)]

    def read(self, cells: Sequence[Any]) -> Any:
        return tuple(cells)

    def without_files(self, error: NoFiles) -> Any:
        return (0, 0)


@definition("Distinct(source, column, where)")
class Distinct(Present):
    """(distinct values, rows with a value)."""

    COSTLY = True

    def expressions(self, scope: Scope) -> Sequence[str]:
        distinct = f"{scope.dialect.count}(DISTINCT {kept(scope.comparable(self.column), self.where, scope)})"
        return [distinct, *Count(self.source, self.where, self.column).expressions(scope)]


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


@definition("Expression(source, sql)")
class Expression(Aggregate):
    """A user's own aggregate, such as SUM(amount)."""

    sql: Template

    @cached_property
    def dated(self) -> bool:
        # A window function would see the other dates of a shared statement.
        return self.source.dated or self.sql.dated or bool(re.search(r"\bover\b", self.sql.text, re.IGNORECASE))

    def expressions(self, scope: Scope) -> Sequence[str]:
        sql = scope.expression(self.sql)
        # The usual aggregates are told without loading a parser.
        if _USUAL_AGGREGATE.search(sql) or level_of(sql, scope.dialect) != "row":
            return [sql]
        return [f"MIN{sql}", *Count(self.source).expressions(scope)]

    def read(self, cells: Sequence[Any]) -> Any:
        """A table of totals has one row a date, and needs no aggregate. Of several, the engine would pick any."""
        if len(cells) > 1 and cells[1] > 1:
            raise MeasureError(f"{self.sql.text} is not an aggregate such as SUM(x), and there are {cells[1]:,} rows")
        return cells[0]


@definition("DistinctExpression(source, sql)")
class DistinctExpression(Expression):
    COSTLY = True


def expression_metric(source: Source, sql: Template) -> Aggregate:
    """The metric for a user's aggregate."""
    if re.fullmatch(r"count\s*\(\s*[*1]\s*\)", sql.text, re.IGNORECASE):
        return Count(source)
    return (DistinctExpression if re.search(r"\(\s*distinct\b", sql.text, re.IGNORECASE) else Expression)(source, sql)


@definition("PerSegment(source, metric, by)")
class PerSegment(Metric):
    """`metric` for each combination of values in `by`: ((values, the metric's value), ...), in a fixed order.

    More than MAX_SEGMENTS on one date is an error.
    """

    metric: Aggregate
    by: tuple[str, ...]

    def without_files(self, error: NoFiles) -> Any:
        return ()


class Mix(NamedTuple):
    rows: int
    """Those that have a value."""
    most_unlisted: int
    """How many of them the commonest value that is not listed has."""
    values: tuple[str, ...]
    """As messages show them, or else by their `hidden_name`. The commonest comes first."""
    counts: tuple[int, ...]


@definition("Commonest(source, column, hides_values)")
class Commonest(Metric):
    """The fields of a Mix, for one column.

    A few values are all listed. Of many, only those that have a hundredth of the rows, and three of them, can be.
    """

    MOST_VALUES: ClassVar[int] = 20

    column: str
    hides_values: bool = False
    """Whether each value gives way to a checksum, which is too short to tell whose it is."""

    def without_files(self, error: NoFiles) -> Any:
        return (0, 0, (), ())

    def read(self, counts: Iterable[tuple[Any, int]], unlisted: int, most_unlisted: int) -> Any:
        """From the common values' rows, and those of the others: in all, and of the largest."""
        found = [(value.decode(errors="replace") if isinstance(value, bytes) else value, n) for value, n in counts]
        is_personal = looks_personal(self.column, [value for value, _ in found])
        named: Counter[str] = Counter()
        for value, rows in found:
            is_kept = self.hides_values or (rows >= FEWEST_ROWS_SHOWN and not is_personal)
            named[self._name(value) if is_kept else hidden_name(self._name(value))] += rows
        ranked = sorted(named.items(), key=lambda item: (-item[1], item[0]))
        listed, rest = dict(ranked[: self.MOST_VALUES]), ranked[self.MOST_VALUES :]
        most_unlisted = max(most_unlisted, rest[0][1] if rest else 0)
        return named.total() + unlisted, most_unlisted, tuple(listed), tuple(listed.values())

    def _name(self, value: Any) -> str:
        """Long texts, such as URLs, may differ only in the part that is not shown."""
        shown, is_cut = show(value), isinstance(value, str) and len(value) > LONGEST_SHOWN
        checksum = f"{crc32((value if is_cut else shown).encode(errors='replace')) % 4096:03x}"
        if self.hides_values:
            return checksum
        # A fault can put such a value into any column.
        if isinstance(value, str) and may_identify(value[: 2 * LONGEST_SHOWN]):
            return f"a value that looks personal (#{checksum})"
        return f"{shown} (#{checksum})" if is_cut else shown


@definition("Frequencies(source, columns, where)")
class Frequencies(OverGroups):
    """(values seen once, distinct values, rows with a value, rows with none). Only all-NULL is no value."""

    def expressions(self, scope: Scope, values: Sequence[str], rows: str) -> Sequence[str]:
        valued = f"({' OR '.join(f'{value} IS NOT NULL' for value in values)})"
        count_if = scope.dialect.count_if.format
        rows_with_value = f"SUM(CASE WHEN {valued} THEN {rows} END)"
        return [count_if(f"{valued} AND {rows} = 1"), count_if(valued), rows_with_value, f"SUM({rows})"]

    def read(self, cells: Sequence[Any]) -> Any:
        once, distinct, valued, rows = (int(cell or 0) for cell in cells)
        return once, distinct, valued, rows - valued

    def without_files(self, error: NoFiles) -> Any:
        return (0, 0, 0, 0)


@definition("Query(source, sql, parameters)")
class Query(OwnStatement):
    """The first row of a user's query."""

    sql: Template
    parameters: str = "null"
    """The driver's bind values, as JSON."""

    def statement(self, scope: Scope) -> Statement:
        query = one_query(scope.render(self.sql), scope.dialect)
        return Statement(scope.dialect.first_rows.format(query=query, rows=1), 1, json.loads(self.parameters))


@definition("Columns(source)")
class Columns(Computed):
    """((name, type, kind), ...), in table order."""

    def compute(self, scope: Scope) -> Any:
        return tuple((column.name, column.type, column.kind) for column in scope.relation.columns or ())
