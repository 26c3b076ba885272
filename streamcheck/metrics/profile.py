"""The profile of a partition: all that the monitor measures, whatever columns the table has today."""

import json
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any, ClassVar, NotRequired, TypedDict

from streamcheck.engines.catalogue import NUMERIC, TEMPORAL, Column
from streamcheck.engines.column_types import as_text, as_zero_or_one, wrong_type
from streamcheck.engines.dialects import Dialect
from streamcheck.engines.statement import Statement
from streamcheck.metrics.base import Aggregate, Computed, Metric, OwnStatement
from streamcheck.metrics.predicates import OnColumn
from streamcheck.readers.definitions import definition
from streamcheck.readers.session import Scope
from streamcheck.values.calendar import Partition
from streamcheck.values.privacy import is_listed

WHOLE = ""
"""Stands for the column of the one segment that has all the rows, and for its value."""
COUNTED = ("zero", "negative", "fraction", "blank", "padded", "lower", "upper")
"""The figures of numbers and text that count rows."""
LOGARITHMS = ("size", "length")


class Summary(TypedDict):
    """A value is known by its `hidden_name`."""

    repeats: int
    """Rows that equal another in every watched column."""
    repeated_keys: NotRequired[dict[str, int]]
    """Under the name of the `key`, how many of its values have several rows, if any do. Checksums cannot tell."""
    figures: list[tuple[str, str]]
    """A column and a figure, for each of a segment's sums after the first, which is its rows."""
    segments: dict[str, dict[str, list[float | None]]]
    """By column and value."""
    complete: list[str]
    """The columns whose `counts` have every value."""
    counts: dict[str, dict[str, int]]
    """By column, the rows of each value; or if there are many, of the commonest."""
    labels: dict[str, dict[str, str]]
    """By column, the values that may be shown."""


@definition("Profile(source, columns, exclude, by, unique_key, named, private)")
class Profile(Metric):
    """A Summary as JSON, which the store passes on unread."""

    WITHOUT_FILES: ClassVar[Any] = None

    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    unique_key: tuple[str, ...] = ()
    named: tuple[str, ...] = ()
    """The dataset's `sample_columns`."""
    private: tuple[str, ...] = ()

    def includes(self, column: str) -> bool:
        return (not self.columns or is_listed(column, self.columns)) and not is_listed(column, self.exclude)


@definition("ColumnTypes(source)")
class ColumnTypes(Computed):
    """((name, kind of type), ...). A past schema cannot be measured again, so no key of the check may rename this."""

    WITHOUT_FILES: ClassVar[Any] = None

    def compute(self, scope: Scope) -> Any:
        # Text files have no types but those of the day's values, and a day's amounts may all be whole.
        is_guessed = scope.file_format in ("csv", "jsonl")
        return tuple(
            (column.name, "number" if is_guessed and column.kind in NUMERIC else column.family)
            for column in scope.relation.columns or ()
        )


@definition("RowsByValue(source, columns)")
class RowsByValue(OwnStatement):
    """The SQL to show with a finding about these columns. It is never run, since it returns rows' values."""

    columns: tuple[str, ...]

    def statement(self, scope: Scope) -> Statement:
        names = ", ".join(scope.relation.column(name).sql for name in self.columns)
        rows = f"{scope.relation.sql} WHERE {scope.filter}"
        return Statement(f"SELECT {names}, {scope.dialect.count}(*) FROM {rows} GROUP BY {names}", 0)


@definition("HasFigure(column, figure)")
class HasFigure(OnColumn):
    """The row adds to this figure of its column."""

    figure: str

    def sql(self, scope: Scope) -> str:
        term = _term(self.column, self.figure, scope)
        return f"{term} IS NOT NULL" if self.figure in LOGARITHMS else f"{term} = 1"


@definition("MeanFigure(source, column, figure)")
class MeanFigure(Aggregate):
    """(the mean of one of the LOGARITHMS, the mean of its square)."""

    column: str
    figure: str

    def expressions(self, scope: Scope) -> Sequence[str]:
        term = _term(self.column, self.figure, scope)
        return [f"AVG({term})", f"AVG({term} * {term})"]

    def read(self, cells: Sequence[Any]) -> Any:
        return tuple(cells)


def _term(name: str, figure: str, scope: Scope) -> str:
    column = scope.relation.column(name)
    terms = dict(figures_of(column, readable(column, scope.dialect), scope.dialect, ()))
    if figure not in terms:  # an earlier date's file may have another type
        raise wrong_type(column, f"a type with the figure '{figure}'")
    return terms[figure]


def as_json(summary: Summary) -> str:
    return json.dumps(summary, separators=(",", ":"), sort_keys=True)


def figures_of(column: Column, value: str, dialect: Dialect, dates: Sequence[Partition]) -> Iterator[tuple[str, str]]:
    """Each figure's name, and the SQL for what one row adds to it. `value` is the SQL for what `readable` gave."""

    def count(condition: str) -> str:
        return f"CASE WHEN {condition} THEN 1 ELSE 0 END"

    def logarithm(name: str, amount: str) -> Iterator[tuple[str, str]]:
        yield name, f"CASE WHEN {amount} > 0 THEN {dialect.log}({amount}) END"

    yield "values", count(f"{value} IS NOT NULL")
    if column.kind in (*NUMERIC, "boolean"):
        yield "zero", count(f"{value} = 0")
    if column.kind in NUMERIC:
        yield "negative", count(f"{value} < 0")
        if column.kind != "integer":
            # One driver brings a FLOOR of its own, which takes neither NULL nor a huge number.
            yield "fraction", count(f"{value} <> FLOOR(CASE WHEN ABS({value}) < 1e15 THEN {value} ELSE 0 END)")
        yield from logarithm("size", f"ABS({value})")
    elif column.kind == "text":
        exact, length = dialect.exact_text.format, dialect.length.format
        yield "blank", count(f"{length(value)} = 0")
        is_padded = dialect.is_padded or f"{length('TRIM({0})')} < {length('{0}')}"
        yield "padded", count(is_padded.format(value))
        yield "lower", count(f"{exact(value)} <> {exact(f'UPPER({value})')}")
        yield "upper", count(f"{exact(value)} <> {exact(f'LOWER({value})')}")
        yield from logarithm("length", f"CAST({length(value)} AS {dialect.double})")
    elif column.kind in TEMPORAL:
        for name in ("old", "before", "until the end", "near", *(WITHIN if column.kind != "date" else ())):
            edges = " ".join(
                f"WHEN {place} THEN {_edge(name, column, dialect, date)}" for place, date in enumerate(dates)
            )
            yield name, count(f"{value} < CASE sc_date {edges} END")


WITHIN = {"first quarter": 0.25, "first half": 0.5, "three quarters": 0.75}


def _edge(name: str, column: Column, dialect: Dialect, date: Partition) -> str:
    length = date.end - date.start
    after = {"old": -timedelta(days=366), "before": timedelta(), "until the end": length, "near": timedelta(days=1826)}
    offset = after[name] if name in after else length * WITHIN[name]
    if column.kind == "timestamptz" and not dialect.dates_are_text:
        return dialect.literal(date.start + offset)
    wall = date.wall_start + offset
    if column.kind == "date":
        # The day that holds the partition's last moment is not after it.
        day = (wall + timedelta(days=1, seconds=-1) if name == "until the end" else wall).date()
        return f"'{day}'" if dialect.dates_are_text else dialect.literal(day)
    return f"'{wall.isoformat(' ')}'" if dialect.dates_are_text else dialect.literal(wall)


def readable(column: Column, dialect: Dialect) -> str:
    """The column as its figures read it. NaN, infinity and text among numbers become NULL."""
    if column.kind in NUMERIC:
        number = f"CAST({dialect.only_number.format(column.sql)} AS {dialect.double})"
        return f"CASE WHEN ABS({number}) < 1e300 THEN {number} END"
    if column.kind == "boolean":
        return as_zero_or_one(column, dialect)
    if column.kind == "text":
        return as_text(column, dialect)
    if column.kind in TEMPORAL:
        return f"REPLACE({column.sql}, 'T', ' ')" if dialect.dates_are_text else column.sql
    return f"CASE WHEN {column.sql} IS NOT NULL THEN 1 END"
