"""Rows that keep columns from being a primary key."""

from collections.abc import Sequence
from typing import Any

from streamcheck.dqdl.measures.spread import rows_kept
from streamcheck.metrics.metrics import OverGroups
from streamcheck.metrics.predicates import Predicate
from streamcheck.readers.definitions import definition
from streamcheck.readers.scope import Scope


@definition("BadKeys(source, columns, where)")
class BadKeys(OverGroups):
    """Rows whose key is repeated or has a NULL part."""

    def expressions(self, scope: Scope, values: Sequence[str], rows: str) -> Sequence[str]:
        has_null = " OR ".join(f"{value} IS NULL" for value in values)
        return [f"SUM(CASE WHEN {rows} > 1 OR {has_null} THEN {rows} END)"]

    def read(self, cells: Sequence[Any]) -> Any:
        return int(cells[0] or 0)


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
