"""One scan that groups rows by the values of several columns, each by itself.

The rows are a subquery called `sc_source`, with `sc_date`. The columns are among its own, and are `comparable`. Each
query gives `sc_date`, a column's place as `sc_n`, a value as text as `sc_value`, and the `sums`, which are by name.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from streamcheck.engines.catalogue import Column
from streamcheck.engines.column_types import as_text
from streamcheck.engines.dialects import Dialect

T = TypeVar("T")
_MOST_COMBINATIONS = 1000  # the sums of more would not stay in the processor's cache
MANY_ROWS = 10_000
"""A date. With fewer, planning GROUPING SETS takes longer than they save."""


def by_value(rows: str, columns: Sequence[Column], sums: Mapping[str, str], dialect: Dialect, rows_a_date: int) -> str:
    if not dialect.grouping_sets or rows_a_date < MANY_ROWS:
        return _by_a_join(rows, columns, sums, dialect)
    place = " ".join(f"WHEN {column.sql} IS NOT NULL THEN {number}" for number, column in enumerate(columns))
    value = " ".join(f"WHEN {column.sql} IS NOT NULL THEN {_text(column, dialect)}" for column in columns)
    selected = ", ".join(["sc_date", f"CASE {place} END AS sc_n", f"CASE {value} END AS sc_value", *sums])
    groups = _by_sets(rows, [[column] for column in columns], sums)
    return f"SELECT * FROM (SELECT {selected} FROM {groups}) sc_values WHERE sc_n IS NOT NULL"


def by_few_values(
    rows: str, values: Mapping[Column, int], sums: Mapping[str, str], dialect: Dialect, rows_a_date: int
) -> str:
    """For columns that have so many `values`. Where rows are many, each is added up once for several columns."""
    if dialect.grouping_sets and rows_a_date >= MANY_ROWS:
        rows = _by_sets(rows, bundled(values), {f"{name}_part": sql for name, sql in sums.items()})
        sums = {name: f"SUM({name}_part)" for name in sums}
    return _by_a_join(rows, list(values), sums, dialect)


def bundled(values: Mapping[T, int], most: int = _MOST_COMBINATIONS) -> list[list[T]]:
    """Columns that have so many `values`, in sets with at `most` that many combinations, or else alone."""
    bundles: list[list[T]] = []
    room = 0
    for column in sorted(values, key=values.__getitem__):
        if room <= values[column]:
            bundles.append([])
            room = min(most, _MOST_COMBINATIONS)
        bundles[-1].append(column)
        room //= values[column] + 1  # and NULL
    return bundles


def _by_a_join(rows: str, columns: Sequence[Column], sums: Mapping[str, str], dialect: Dialect) -> str:
    """Each row is joined to the columns' numbers."""
    numbers = " UNION ALL ".join(f"SELECT {number} AS sc_n{dialect.no_table}" for number in range(len(columns)))
    value = " ".join(f"WHEN {number} THEN {_text(column, dialect)}" for number, column in enumerate(columns))
    pairs = f"SELECT sc_source.*, sc_n, CASE sc_n {value} END AS sc_value FROM {rows} CROSS JOIN ({numbers}) sc_numbers"
    return (
        f"SELECT sc_date, sc_n, sc_value, {_named(sums)} FROM ({pairs}) sc_pairs "
        "WHERE sc_value IS NOT NULL GROUP BY sc_date, sc_n, sc_value"
    )


def _by_sets(rows: str, sets: Sequence[Sequence[Column]], sums: Mapping[str, str]) -> str:
    """In a set's groups, the columns of the others are NULL."""
    lists = [", ".join(column.sql for column in each) for each in sets]
    grouped = f"GROUPING SETS ({', '.join(f'(sc_date, {each})' for each in lists)})"
    return f"(SELECT sc_date, {', '.join(lists)}, {_named(sums)} FROM {rows} GROUP BY {grouped}) sc_source"


def _named(sums: Mapping[str, str]) -> str:
    return ", ".join(f"{sql} AS {name}" for name, sql in sums.items())


def _text(column: Column, dialect: Dialect) -> str:
    if column.kind == "float":  # or 0 and -0 would name their group by which came first
        column = replace(column, sql=f"CASE WHEN {column.sql} = 0 THEN ABS({column.sql}) ELSE {column.sql} END")
    return dialect.exact_text.format(as_text(column, dialect))
