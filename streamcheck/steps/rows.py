"""Rows on their way into a table, and those among them that come from another table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence

from streamcheck.engines.catalogue import NUMERIC, Column
from streamcheck.engines.writing import StoredTable, WriteConnection
from streamcheck.steps.errors import StepError

Pairs = Mapping[Column, Column]
"""Columns of a table, each with the incoming column that fills it."""
Stamps = Mapping[Column, str]
"""Columns of a table, each with the literal that fills it."""


class Rows(ABC):
    label: str
    from_query: bool = False
    """A query's author chose its columns, and has ROUND."""

    @abstractmethod
    def columns(self, meant_for: Sequence[Column] = ()) -> list[Column]:
        """Their columns in the target engine's types. One that has no values is of the kind "unknown"."""

    def is_declared_text(self, column: Column) -> bool:
        """Whether a load's file_options.types makes it text."""
        return False

    @abstractmethod
    def needs_text(self, column: Column, target: Column) -> bool:
        """Whether a text column holds codes, such as 007, and not just a stray word among `target`'s values."""

    @abstractmethod
    def insert(self, table: StoredTable, pairs: Pairs, stamps: Stamps) -> int:
        """Refuses a value that its column would not give back."""


class TableRows(Rows):
    def __init__(
        self,
        conn: WriteConnection,
        table: StoredTable,
        condition: str = "1 = 1",
        *,
        from_query: bool = False,
        keys: Collection[Column] = (),
        declared: Callable[[Column], bool] = lambda column: False,
    ) -> None:
        self.label = table.label
        self.from_query = from_query
        self.sql = f"{table.sql} WHERE {condition}"
        self._conn = conn
        self._table = table
        self._keys = keys
        self._declared = declared

    def columns(self, meant_for: Sequence[Column] = ()) -> list[Column]:
        return list(self._table.columns)

    def is_declared_text(self, column: Column) -> bool:
        # Nobody knows any more how a key that is stored as a fraction was written, so as text it might not match.
        return column not in self._keys and self._declared(column)

    def needs_text(self, column: Column, target: Column) -> bool:
        if target.kind not in NUMERIC or (column in self._keys and target.kind != "integer"):
            return False
        is_number = self._conn.matches(column, r" *[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)? *")
        if self._conn.has_any(f"{self.sql} AND NOT {is_number}") and not self._declared(column):
            raise StepError(
                f"{self.label} has a value in the column {column.name!r} that is not a number, as those of the target "
                "are; repair it, or if the column is text, say so in the load's file_options.types"
            )
        return True

    def require_fit(self, column: Column, target: Column) -> None:
        changes = self._conn.dialect.loss(column, target, rounds=self.from_query)
        if changes and self._conn.has_any(f"{self.sql} AND ({changes})"):
            raise misfit(self.label, column, target)

    def insert(self, table: StoredTable, pairs: Pairs, stamps: Stamps) -> int:
        for target, column in pairs.items():
            self.require_fit(column, target)
        values = {target: self._conn.cast(column, target) for target, column in pairs.items()} | dict(stamps)
        into = f"{table.sql} ({', '.join(target.sql for target in values)})"
        return self._conn.change(
            f"{self._conn.dialect.insert} {into} SELECT {', '.join(values.values())} FROM {self.sql}"
        )


def misfit(label: str, column: Column, target: Column) -> StepError:
    return StepError(
        f"{label} has a value in the column {column.name!r} that the type {target.type.lower()} would change; give the "
        "table's column a type that holds it, or load the column as text with file_options.types"
    )
