"""Conditions on a row, and the ways to combine them."""

from streamcheck.readers.definitions import Definition, Template, definition
from streamcheck.readers.session import Scope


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
    return f"CASE WHEN {where.sql(scope)} THEN {sql} END" if where else sql


def rows_kept(where: Predicate | None, scope: Scope) -> str:
    """FROM and WHERE."""
    return f"FROM {scope.relation.sql} WHERE {scope.filter}" + (f" AND {where.sql(scope)}" if where else "")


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
class IsNull(Predicate):
    column: str

    def sql(self, scope: Scope) -> str:
        return f"{scope.column(self.column).sql} IS NULL"


@definition("Fails(predicate)")
class Fails(Predicate):
    """False or NULL, so it picks exactly the rows that `predicate` does not."""

    predicate: Predicate

    def sql(self, scope: Scope) -> str:
        return f"CASE WHEN {self.predicate.sql(scope)} THEN 0 ELSE 1 END = 1"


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
    """The row's values in `columns` occur again among the partition's rows that `where` keeps."""

    columns: tuple[str, ...]
    where: Predicate | None = None

    def sql(self, scope: Scope) -> str:
        kept = f"{scope.filter} AND {self.where.sql(scope)}" if self.where else scope.filter
        names = [scope.comparable(column) for column in self.columns]
        rows = f"FROM {scope.relation.sql} WHERE {kept} GROUP BY {', '.join(names)} HAVING COUNT(*) > 1"
        if len(names) == 1:
            return f"{names[0]} IN (SELECT {names[0]} {rows})"
        # IN would miss keys with a NULL part.
        keys = {f"repeated_{number}": name for number, name in enumerate(names)}
        selected = ", ".join(f"{name} AS {key}" for key, name in keys.items())
        same = " AND ".join(f"({key} = {name} OR {key} IS NULL AND {name} IS NULL)" for key, name in keys.items())
        some_value = " OR ".join(f"{key} IS NOT NULL" for key in keys)
        repeated = f"(SELECT {selected} {rows}) AS repeated"
        return f"EXISTS (SELECT 1 FROM {repeated} WHERE {same} AND ({some_value}){scope.dialect.uncached})"


@definition("HasBadKey(columns, where)")
class HasBadKey(Predicate):
    """Picks those rows. Its subquery does not refer to the row, so it runs only once."""

    columns: tuple[str, ...]
    where: Predicate | None = None

    def sql(self, scope: Scope) -> str:
        names = [scope.comparable(column) for column in self.columns]
        key, complete = ", ".join(names), " AND ".join(f"{name} IS NOT NULL" for name in names)
        repeated = f"SELECT {key} {rows_kept(self.where, scope)} AND {complete} GROUP BY {key} HAVING COUNT(*) > 1"
        return f"(NOT ({complete}) OR ({key}) IN ({repeated}))"
