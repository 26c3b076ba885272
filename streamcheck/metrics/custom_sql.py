"""Metrics and predicates made from Spark SQL, which DQDL's `where` and CustomSql hold."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Any, TypeAlias
from zoneinfo import ZoneInfo

from streamcheck.config.templates import without_tags
from streamcheck.engines.catalogue import Column, Relation
from streamcheck.engines.column_types import comparable_pair
from streamcheck.engines.dialects import Dialect
from streamcheck.engines.errors import MeasureError, NoColumn
from streamcheck.engines.statement import Answer, Statement
from streamcheck.engines.user_sql import bracketed, one_query, with_names_quoted
from streamcheck.metrics.base import Aggregate, Metric, OwnStatement
from streamcheck.metrics.counts import Count
from streamcheck.metrics.joins import RowOfCounts, tallies
from streamcheck.metrics.predicates import Predicate, has_equal, rows_kept
from streamcheck.readers.definitions import Definition, Source, Template, definition
from streamcheck.readers.session import Scope
from streamcheck.values.numbers import count_of, is_number

References: TypeAlias = tuple[tuple[str, Source], ...]
_READS_CLOCK = re.compile(r"current_(date|timestamp)|\b(now|curdate|unix_timestamp)\s*\(\s*\)", re.IGNORECASE)
_AGGREGATE = r"(?:count|sum|avg|min|max)\((?:\*|\w+|`[^`{]+`)\)"
_ARITHMETIC = r"(?:[ ()+*.\d]|-(?!-)|/(?!\*))*"  # and no comment, which could hide the aggregate
_PLAIN_AGGREGATE = re.compile(
    rf"\s*select ({_ARITHMETIC}(?:{_AGGREGATE}{_ARITHMETIC})+) from primary\s*", re.IGNORECASE
)
_COUNT_WHERE = re.compile(r"\s*select\s+count\([*1]\)\s+from\s+primary\s+where\s(.+)", re.IGNORECASE | re.DOTALL)
# Whatever could make the rest of such a query more than a condition on one row.
_BEYOND_A_ROW = re.compile(
    r"\b(select|primary|from|by|having|qualify|window|over|limit|offset|fetch|for|into|union|except|intersect|minus"
    r"|settings|format|option|using|with|table|rownum)\b|--|/[*/]|[;#{]",
    re.IGNORECASE,
)
_NOT_ONE_NUMBER = "with a condition, the query must return one number, but it returned {}"
_OPENING_WITH = re.compile(r"with\s+(recursive\s+)?", re.IGNORECASE)
_MAY_HAVE_POSITIONS = re.compile(r"\[|->|\b(slice|array_position|(try_)?element_at)\s*\(", re.IGNORECASE)


def is_shifted(sql: Template, dialect: Dialect) -> bool:
    """Whether it has positions in arrays that have to be translated.

    A store may hold values that were measured without that, so such SQL has keys of its own.
    """
    if not _MAY_HAVE_POSITIONS.search(sql.text):
        return False
    from streamcheck.metrics.spark_sql import has_shifted_positions

    return has_shifted_positions(without_tags(sql.text, "1"), dialect)


def _translated(sql: Template, scope: Scope, tables: Mapping[str, Scope]) -> str:
    text = scope.render(sql)
    now = scope.now.astimezone(ZoneInfo(scope.source.timezone)) if _READS_CLOCK.search(text) else None
    return _translate(text, scope.relation, tuple((alias, table.relation) for alias, table in tables.items()), now)


@lru_cache(maxsize=4096)  # many rules share a filter, and sqlglot is slow
def _translate(text: str, primary: Relation, tables: tuple[tuple[str, Relation], ...], now: datetime | None) -> str:
    from streamcheck.metrics.spark_sql import Target, to_database_sql

    columns = {
        _table_name(number): {column.name: column.family for column in relation.columns or ()}
        for number, relation in enumerate([relation for _, relation in tables] or [primary])
    }
    names = {alias: _table_name(number) for number, (alias, _) in enumerate(tables)}
    own = () if tables else primary.columns or ()
    namesakes = [each.name for each in own if each.sql.startswith(f"{primary.dialect.quote(each.name)}.")]
    sql = to_database_sql(text, Target(primary.dialect, columns, names, now, namesakes))
    return with_names_quoted(sql, primary.dialect, primary.misread_names)


def _table_name(number: int) -> str:
    return f"sc_reference_{number}" if number else "sc_primary"


@definition("SparkCondition(condition, shifted)")
class SparkCondition(Predicate):
    """A rule's `where`."""

    condition: Template
    shifted: bool = False
    """See `is_shifted`."""

    @cached_property
    def dated(self) -> bool:
        return self.condition.dated or bool(_READS_CLOCK.search(self.condition.text))

    def sql(self, scope: Scope) -> str:
        return bracketed(_translated(self.condition, scope, {}))


@definition("CustomQuery(text, references, shifted)")
class CustomQuery(Definition):
    """A query in which `primary` and each alias stand for a source's rows on the date."""

    text: Template
    references: References = ()
    shifted: bool = False
    """See `is_shifted`."""
    private: tuple[str, ...] = field(default=(), compare=False)
    """The columns that the datasets among its references do not show."""

    def sql(self, scope: Scope) -> str:
        tables = {"primary": scope} | {alias: scope.of(source) for alias, source in self.references}
        query = one_query(_translated(self.text, scope, tables), scope.dialect)
        named = ", ".join(f"{_table_name(number)} AS ({table.rows})" for number, table in enumerate(tables.values()))
        if opening := _OPENING_WITH.match(query):
            return f"{opening[0]}{named},\n{query[opening.end() :]}"
        return f"WITH {named}\n{query}"

    def compared(self, scope: Scope) -> tuple[list[str], list[str], str]:
        """SQL for each returned column in the primary, SQL for it in the query, and a FROM clause for the query."""
        if scope.session.offline:
            raise MeasureError("the statement depends on which columns the rule's query returns")
        if not scope.dialect.nests_with:
            raise scope.dialect.cannot("compare rows with those of a query; have it count the bad ones")
        rows = f"FROM ({self.sql(scope)}) sc_good"
        dialect, pairs = scope.dialect, []
        for name in scope.query(Statement(f"SELECT * {rows} WHERE 1 = 0", dry_run=True)).columns:
            if not (own := scope.relation.find(name)):
                raise NoColumn(
                    f"without a condition, the query must return the good rows of primary, which has no '{name}'"
                )
            pairs.append(comparable_pair(own, Column(name, own.type, own.kind, dialect.quote(name)), dialect))
        return [left for left, _ in pairs], [right for _, right in pairs], rows


@definition("OneNumber(source, query)")
class OneNumber(OwnStatement):
    """What a query returns, which must be a single number or NULL."""

    query: CustomQuery

    def statement(self, scope: Scope) -> Statement:
        return Statement(scope.dialect.first_rows.format(query=self.query.sql(scope), rows=2), 2)

    def read(self, answer: Answer) -> Any:
        if len(answer.columns) != 1:
            found = count_of(len(answer.columns), "column")
        elif len(answer.rows) != 1:
            found = "several rows" if answer.rows else "no row"
        else:
            return _number(answer.rows[0][0])
        raise MeasureError(_NOT_ONE_NUMBER.format(found))


@definition("PlainAggregate(source, sql)")
class PlainAggregate(Aggregate):
    """OneNumber for a query so simple that it can share a scan, with other metrics and with other dates."""

    sql: Template

    def expressions(self, scope: Scope) -> Sequence[str]:
        return [bracketed(_translated(self.sql, scope, {}))]

    def read(self, cells: Sequence[Any]) -> Any:
        return _number(cells[0])


@definition("CountWhere(source, query)")
class CountWhere(Aggregate):
    """OneNumber for `select count(*) from primary where ...`, which can share a scan too."""

    query: CustomQuery

    @cached_property
    def key(self) -> str:
        return OneNumber(self.source, self.query).key  # which is what stores hold

    @cached_property
    def dated(self) -> bool:
        return self._count.dated

    def expressions(self, scope: Scope) -> Sequence[str]:
        return self._count.expressions(scope)

    @property
    def _count(self) -> Count:
        sql = self.query.text
        return Count(self.source, SparkCondition(replace(sql, text=_COUNT_WHERE.sub(r"\1", sql.text))))


def one_number(source: Source, query: CustomQuery) -> Metric:
    if (counted := _COUNT_WHERE.fullmatch(query.text.text)) and not _BEYOND_A_ROW.search(counted[1]):
        return CountWhere(source, query)
    plain = _PLAIN_AGGREGATE.fullmatch(query.text.text)
    return PlainAggregate(source, replace(query.text, text=plain[1])) if plain else OneNumber(source, query)


def _number(cell: Any) -> Any:
    if cell is not None and not is_number(cell):
        raise MeasureError(_NOT_ONE_NUMBER.format(f"a {type(cell).__name__}"))
    return cell


@definition("RowsReturned(source, query)")
class RowsReturned(RowOfCounts):
    """(rows that equal one of the query's on the columns that it returns, rows)."""

    query: CustomQuery

    def statement(self, scope: Scope) -> Statement:
        left, right, rows = self.query.compared(scope)
        both = tallies(left, rows_kept(None, scope), right, rows)
        return Statement(f"SELECT SUM(CASE WHEN rights > 0 THEN lefts END), SUM(lefts) FROM (\n{both}\n) sc_rows")


@definition("NotReturned(query)")
class NotReturned(Predicate):
    query: CustomQuery

    def sql(self, scope: Scope) -> str:
        left, right, rows = self.query.compared(scope)
        # Engines cannot hash a comparison that lets NULL equal NULL, so they get the values' text to hash.
        as_key = f"COALESCE(CAST({{}} AS {scope.dialect.text}), '')".format
        ours, theirs = ([*map(as_key, side), *side] for side in (left, right))
        return f"NOT {has_equal(ours, theirs, rows, scope, keys=len(left))}"
