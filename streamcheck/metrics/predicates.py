"""Conditions on a row, the ways to combine them, and the SQL that applies one as a filter."""

import re
from collections.abc import Sequence

from streamcheck.metrics.elements import of_any_element
from streamcheck.readers.definitions import Definition, Template, definition
from streamcheck.readers.session import Scope

_HAS_VALUE = re.compile(r"\((?:NOT (\S+) IS NULL|(\S+) IS NOT NULL)\)")


@definition()
class Predicate(Definition):
    def sql(self, scope: Scope) -> str:
        """Safe to put beside AND, OR and NOT. It may be NULL, which counts as false."""
        raise NotImplementedError

    @property
    def costly_column(self) -> str | None:
        """Its only column, if it is so slow to test (a regex) that testing each distinct value once may pay."""
        return None


def kept(sql: str, where: Predicate | None, scope: Scope) -> str:
    """`sql` on the rows that `where` keeps, and NULL on the others, which aggregates pass over."""
    condition = where and where.sql(scope)
    return f"CASE WHEN {condition} THEN {sql} END" if condition and required_by(condition, scope) != sql else sql


def required_by(condition: str, scope: Scope) -> str | None:
    """A column's SQL, if all that `condition` says is that it has a value. Aggregates see to that more quickly."""
    found = _HAS_VALUE.fullmatch(condition)
    name = found and (found[1] or found[2])
    # A row type can be neither NULL nor NOT NULL.
    return name if name and any(c.sql == name and c.kind != "other" for c in scope.relation.columns or ()) else None


def rows_kept(where: Predicate | None, scope: Scope) -> str:
    """The FROM and WHERE clauses for the partition's rows that `where` keeps."""
    return f"FROM {scope.relation.sql} WHERE {scope.filter}" + (f" AND {where.sql(scope)}" if where else "")


def aliases(count: int) -> list[str]:
    """Names for the columns of a subquery."""
    return [f"sc_{number}" for number in range(count)]


def aliased(columns: Sequence[str]) -> str:
    return ", ".join(f"{sql} AS {alias}" for sql, alias in zip(columns, aliases(len(columns)), strict=True))


def has_equal(left: Sequence[str], right: Sequence[str], right_rows: str, scope: Scope, *, keys: int = 0) -> str:
    """Whether one of `right_rows` has this row's values. NULL equals NULL, except in the first `keys` columns."""
    same = scope.dialect.same
    pairs = list(zip(aliases(len(left)), left, strict=True))
    tests = [
        f"{alias} = {sql}" if number < keys else same.format(alias, sql) for number, (alias, sql) in enumerate(pairs)
    ]
    if not keys and (key := scope.dialect.join_key):
        tests += [f"{key.format(alias)} = {key.format(sql)}" for alias, sql in pairs]
    others = f"SELECT {aliased(right)} {right_rows}"
    return f"EXISTS (SELECT 1 FROM ({others}) sc_other WHERE {' AND '.join(tests)}{scope.dialect.uncached})"


def is_among(left: Sequence[str], right: Sequence[str], right_rows: str, scope: Scope) -> str:
    """The same for values that are not NULL. Where it can, its subquery leaves the row out, and so runs only once."""
    row = scope.dialect.row if len(left) > 1 else "{}"
    if row is None:
        return has_equal(left, right, right_rows, scope, keys=len(left))
    return f"({', '.join(left)}) IN (SELECT {row.format(', '.join(right))} {right_rows})"


@definition()
class OnColumn(Predicate):
    column: str


@definition("Holds(condition)")
class Holds(Predicate):
    """A user's condition is true."""

    condition: Template

    def sql(self, scope: Scope) -> str:
        return scope.expression(self.condition)


@definition("IsNull(column)")
class IsNull(OnColumn):
    """The row's value is NULL, or one of its elements is."""

    def sql(self, scope: Scope) -> str:
        return of_any_element([self.column], scope, lambda own: f"{own.column(self.column).sql} IS NULL")


@definition("Fails(predicate)")
class Fails(Predicate):
    """False or NULL, so it picks exactly the rows that `predicate` does not."""

    predicate: Predicate

    def sql(self, scope: Scope) -> str:
        return f"CASE WHEN {self.predicate.sql(scope)} THEN 0 ELSE 1 END = 1"


@definition("Every(column, predicate)")
class Every(Predicate):
    """`predicate` is true of each of the row's elements on the path `column`, and so of an empty list."""

    column: str
    predicate: Predicate

    def sql(self, scope: Scope) -> str:
        return f"(NOT {of_any_element([self.column], scope, Fails(self.predicate).sql)})"


@definition("AllOf(predicates)")
class AllOf(Predicate):
    predicates: tuple[Predicate, ...]

    def sql(self, scope: Scope) -> str:
        return f"({' AND '.join(predicate.sql(scope) for predicate in self.predicates)})"


def all_of(*predicates: Predicate | None) -> Predicate | None:
    given = tuple(predicate for predicate in predicates if predicate)
    return AllOf(given) if len(given) > 1 else next(iter(given), None)


@definition("AnyOf(predicates)")
class AnyOf(Predicate):
    predicates: tuple[Predicate, ...]

    def sql(self, scope: Scope) -> str:
        return any_of([predicate.sql(scope) for predicate in self.predicates])

    @property
    def costly_column(self) -> str | None:
        columns = {predicate.costly_column for predicate in self.predicates}
        return columns.pop() if len(columns) == 1 else None


def any_of(tests: list[str]) -> str:
    return f"({' OR '.join(tests)})" if tests else "1 = 0"


@definition("Repeated(columns, where)")
class Repeated(Predicate):
    """The row's values in `columns` occur again among the partition's rows that `where` keeps. None means all.

    In lists, those of one of its elements do, among all the elements.
    """

    columns: tuple[str, ...]
    where: Predicate | None = None

    def sql(self, scope: Scope) -> str:
        return of_any_element(self.columns, scope, self._test, queries=True)

    def _test(self, scope: Scope) -> str:
        names = self.columns or [column.name for column in scope.relation.columns or ()]
        key = [scope.comparable(name) for name in names]
        if len(key) == 1:
            return self._is_listed(key, scope)
        has_value = any_of([f"{part} IS NOT NULL" for part in key])
        return f"({has_value} AND {has_equal(key, key, self._repeats(key, has_value, scope), scope)})"

    def _repeats(self, key: Sequence[str], among: str, scope: Scope) -> str:
        return f"{rows_kept(self.where, scope)} AND {among} GROUP BY {', '.join(key)} HAVING COUNT(*) > 1"

    def _is_listed(self, key: Sequence[str], scope: Scope) -> str:
        """Misses keys with a NULL part."""
        is_whole = " AND ".join(f"{part} IS NOT NULL" for part in key)
        if len(key) > 1:  # beside an OR, one engine compares only the first part of `(a, b) IN (...)`
            return has_equal(key, key, self._repeats(key, is_whole, scope), scope, keys=len(key))
        # An engine may move the outer test into HAVING, and then no longer see that the key is grouped by.
        repeats = f"FROM (SELECT {aliased(key)} {self._repeats(key, is_whole, scope)}) sc_repeats"
        return is_among(key, aliases(len(key)), repeats, scope)


@definition("HasBadKey(columns, where)")
class HasBadKey(Repeated):
    """The row's key is repeated, or has a NULL part."""

    def _test(self, scope: Scope) -> str:
        key = [scope.comparable(column) for column in self.columns]
        return any_of([*(f"{part} IS NULL" for part in key), self._is_listed(key, scope)])
