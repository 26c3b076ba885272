"""Counting each partition's rows, and drawing one sample from all of them."""

import math
import re
from collections.abc import Sequence
from datetime import date, datetime
from itertools import takewhile
from typing import Any

from streamcheck.checks.anomaly.model import LARGEST
from streamcheck.engines.catalogue import Column
from streamcheck.engines.database import Row, Statement
from streamcheck.engines.errors import MeasureError, NoTable
from streamcheck.metrics.counts import Count
from streamcheck.metrics.measure import measure
from streamcheck.readers.definitions import Source
from streamcheck.readers.scope import Scope
from streamcheck.readers.session import Session
from streamcheck.recommend.profile import LONGEST_TEXT, ColumnProfile, Kind, Profile
from streamcheck.values.calendar import Partition
from streamcheck.values.numbers import is_number

MOST_ROWS = 60_000
MOST_CELLS = 1_500_000

_KINDS: dict[str, Kind] = {"integer": "integer", "decimal": "number", "float": "number", "text": "text"}
_KINDS |= {"boolean": "boolean", "date": "moment", "timestamp": "moment", "timestamptz": "moment"}
# Rows are taken eight neighbours at a time, so that repeats of a key show. The steps between them follow the golden
# ratio, which falls in with no period in the data, and needs no random function that each engine spells differently.
_MODULUS = 1_000_003
_DRAW = f"(sc_row - sc_row % 8) * 77254 % {_MODULUS}"
# DQDL has no way to write the others as a parameter, or inside a `where`.
_NAMEABLE = re.compile(r"(?!\d{4}-\d\d-\d\d$|\d{1,2}:\d\d)[^\"\\`{\x00-\x1f]+")


def count_rows(session: Session, source: Source, partitions: Sequence[Partition]) -> dict[Partition, int]:
    """Of the partitions that have any. Raises MeasureError."""
    count = Count(source)
    readings = measure(session, {partition: [count] for partition in partitions})
    rows = {partition: readings[partition][count.key] for partition in partitions}
    for found in rows.values():
        if isinstance(found, MeasureError) and not (isinstance(found, NoTable) and source.dated):
            raise found
    return {partition: found for partition, found in rows.items() if isinstance(found, int) and found}


def draw_profile(session: Session, source: Source, rows: dict[Partition, int]) -> Profile:
    """The newest partition's columns count. It takes one statement, unless each partition is a table or file."""
    partitions = list(rows)
    newest = session.scope(source, partitions[-1])
    all_columns = newest.relation.columns or ()
    columns = [column for column in all_columns if _NAMEABLE.fullmatch(column.name)]
    share = min(MOST_ROWS, MOST_CELLS // max(len(columns), 1)) / sum(rows.values())
    drawn: list[Row] = []
    owners: list[Partition] = []
    for group in [[partition] for partition in partitions] if source.dated else [partitions]:
        scope = session.scope(source, group[0])
        answer = scope.query(_statement(scope, group, [column.name for column in columns], share))
        drawn += answer.rows
        owners += [group[int(row[-1])] for row in answer.rows]
    profiles = (_profile(column, [row[place] for row in drawn], owners) for place, column in enumerate(columns))
    names = tuple(column.name for column in all_columns)
    by = (newest.relation.find(name) for name in (source.column, source.hour_column) if name)
    partition_columns = frozenset(column.name for column in by if column)

    def has_other_columns(partition: Partition) -> bool:
        return {column.name for column in session.scope(source, partition).relation.columns or ()} != set(names)

    older = frozenset(takewhile(has_other_columns, partitions))
    return Profile(rows, names, tuple(profiles), partition_columns, len(drawn), not source.has_past, older)


def _statement(scope: Scope, partitions: Sequence[Partition], names: Sequence[str], share: float) -> Statement:
    index, conditions = "0", [scope.filter]
    if len(partitions) > 1 and scope.partition_filter:
        dates = scope.partition_filter.grouping(partitions)
        index, conditions = dates.index, [dates.condition, *scope.conditions]
    cells = [*(_cell(scope.relation.find(name), scope) for name in names), index]
    aliases = [f"sc_{place}" for place in range(len(cells))]
    selected = ", ".join(f"{cell} AS {alias}" for cell, alias in zip(cells, aliases, strict=True))
    rows = f"FROM {scope.relation.sql} WHERE {' AND '.join(conditions)}"
    query = f"SELECT {selected} {rows}"
    if share < 1:
        numbered = f"SELECT {selected}, ROW_NUMBER() OVER () AS sc_row {rows}"
        query = (
            f"SELECT {', '.join(aliases)} FROM ({numbered}) AS sc_rows WHERE {_DRAW} < {math.ceil(share * _MODULUS)}"
        )
    return Statement(scope.dialect.limit.format(query=query, rows=2 * MOST_ROWS), 2 * MOST_ROWS)


def _cell(column: Column | None, scope: Scope) -> str:
    if column is None:
        return "NULL"  # an older file, from before the column was added
    if column.kind == "text":
        return f"SUBSTR(CAST({column.sql} AS {scope.dialect.text}), 1, {LONGEST_TEXT})"
    if column.kind == "other" and column.type != "uuid":
        return f"CASE WHEN {column.sql} IS NOT NULL THEN 1 END"
    return column.sql


def _profile(column: Column, cells: list[Any], owners: list[Partition]) -> ColumnProfile:
    """SQLite lets a cell be of any type, so a column's kind is only believed if its cells bear it out."""
    kind = "token" if column.type == "uuid" else _KINDS.get(column.kind, "other")
    types = set(map(type, cells)) - {type(None)}
    if column.kind == "unknown" and types:
        kind = "text" if types == {str} else "integer" if types == {int} else "number"
    try:
        if kind in ("integer", "number") and types - {int}:
            numbers = [None if cell is None else _number(cell) for cell in cells]
            if types and all(number is None for number in numbers):
                return ColumnProfile(column.name, "other", cells, owners)  # it is filled, if only with NaN
            cells = numbers
        elif kind == "moment":
            cells = [None if cell is None else _moment(cell) for cell in cells]
    except (TypeError, ValueError):
        kind = "other"
    return ColumnProfile(column.name, kind, cells, owners)


def _number(cell: Any) -> float | None:
    """Beyond these sizes, arithmetic overflows and a bound has more digits than DQDL reads."""
    if not is_number(cell):
        raise TypeError(cell)
    number = float(cell)
    if abs(number) < 1 / LARGEST:
        return 0.0
    return number if abs(number) < LARGEST else None


def _moment(cell: Any) -> datetime:
    """Zones are dropped: rules on dates leave days to spare."""
    return datetime.fromisoformat(cell.isoformat() if isinstance(cell, date) else cell).replace(tzinfo=None)
