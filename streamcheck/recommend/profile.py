"""Counting the partitions' rows, and drawing a sample of them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile
from typing import Any, Literal

from streamcheck.engines.catalogue import NUMERIC, TEMPORAL, Column
from streamcheck.engines.errors import MeasureError, NoTable
from streamcheck.engines.statement import Row, Statement
from streamcheck.metrics.counts import Count
from streamcheck.metrics.measure import measure
from streamcheck.metrics.predicates import aliased, aliases
from streamcheck.readers.definitions import Source
from streamcheck.readers.session import Scope, Session
from streamcheck.values import privacy
from streamcheck.values.calendar import Partition
from streamcheck.values.numbers import is_number
from streamcheck.values.paths import overlaps

MOST_ROWS = 60_000
MOST_CELLS = 1_500_000
# DQDL has no way to write any other name as a parameter, or inside a `where`.
NAMEABLE = re.compile(r"(?!\d{4}-\d\d-\d\d$|\d{1,2}:\d\d)[^\"\\`{\x00-\x1f]+")

ValueKind = Literal["integer", "number", "text", "moment", "token", "other"]
"""A "moment" or a "token", such as a UUID, is only tested for equality, and an "other" only for NULL."""


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    name: str
    kind: ValueKind
    cells: Sequence[Any]
    """One for each sampled row."""
    private: bool = False

    @cached_property
    def counts(self) -> Counter[Any]:
        counts = Counter(self.cells)
        del counts[None]
        return counts

    @cached_property
    def chance_of_a_tie(self) -> float:
        return sum(count * (count - 1) for count in self.counts.values()) / math.perm(len(self.cells), 2)

    @cached_property
    def is_complete(self) -> bool:
        return self.counts.total() == len(self.cells)

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("integer", "number")

    @cached_property
    def has_both_signs(self) -> bool:
        return self.is_numeric and any(float(n) < 0 for n in self.counts) and any(float(n) > 0 for n in self.counts)

    @cached_property
    def is_personal(self) -> bool:
        identifies = self.kind == "text" and any(map(privacy.may_identify, self.counts))
        return self.private or identifies or privacy.looks_personal(self.name, self.counts)


@dataclass(frozen=True)
class Profile:
    rows: dict[Partition, int]
    """How many rows each partition has in all, oldest first. Empty partitions are left out."""
    columns: tuple[ColumnProfile, ...]
    places: Sequence[int]
    """For each sampled row, the place of its partition in `rows`."""
    partition_columns: frozenset[str]
    is_whole_table: bool

    @property
    def is_short(self) -> bool:
        """Too few partitions and rows for a rare NULL, or a rare spelling, to have come yet."""
        return not self.is_whole_table and len(self.rows) < 14 and sum(self.rows.values()) < 10_000

    @cached_property
    def quarters(self) -> list[int]:
        """For each sampled row, in which quarter of the partitions it came. A whole table's go by its first date."""
        clock = next((each for each in self.columns if each.kind == "moment" and each.is_complete), None)
        times = clock.cells if clock and self.is_whole_table else self.places
        ranks = {time: rank for rank, time in enumerate(sorted(set(times)))}
        return [4 * ranks[time] // len(ranks) for time in times]

    def by_partition(self, column: ColumnProfile) -> dict[int, list[Any]]:
        """The sampled values, without NULLs, by their partition's place."""
        groups = defaultdict(list)
        for place, cell in zip(self.places, column.cells, strict=True):
            if cell is not None:
                groups[place].append(cell)
        return groups

    def varies(self, column: ColumnProfile) -> bool:
        """Within a partition, as the month or a batch's name does not."""
        first: dict[int, Any] = {}
        cells = zip(self.places, column.cells, strict=True)
        return any(first.setdefault(place, cell) != cell for place, cell in cells if cell is not None)


def count_rows(session: Session, source: Source, partitions: Sequence[Partition]) -> dict[Partition, int]:
    """The number of rows in each partition that has any. Raises MeasureError."""
    count = Count(source)
    readings = measure(session, {partition: [count] for partition in partitions})
    rows = {partition: readings[partition][count.key] for partition in partitions}
    for found in rows.values():
        if isinstance(found, MeasureError) and not (isinstance(found, NoTable) and source.dated):
            raise found
    return {partition: found for partition, found in rows.items() if isinstance(found, int) and found}


def draw_profile(session: Session, source: Source, rows: dict[Partition, int], private: Sequence[str]) -> Profile:
    """Samples the newest partition's columns, in one statement unless each partition is a table or file."""
    newest = session.scope(source, max(rows)).relation
    columns = [column for column in newest.columns or () if NAMEABLE.fullmatch(column.name)]
    names = [column.name for column in columns]
    # Files from before a column was added would break all of its rules.
    partitions = list(dropwhile(lambda each: not all(map(session.scope(source, each).relation.find, names)), rows))
    rows = {partition: rows[partition] for partition in partitions}
    share = min(MOST_ROWS, MOST_CELLS // max(len(columns), 1)) / sum(rows.values())
    drawn: list[Row] = []
    places: list[int] = []
    for first, group in enumerate([[partition] for partition in partitions] if source.dated else [partitions]):
        scope = session.scope(source, group[0])
        answer = scope.query(_statement(scope, group, names, share))
        drawn += answer.rows
        places += [first + int(row[-1]) for row in answer.rows]
    profiles = (
        ColumnProfile(column.name, _kind_of(column, cells), cells, overlaps(column.name, private))
        for column, cells in zip(columns, zip(*drawn, strict=True), strict=False)
    )
    by = (newest.find(name) for name in (source.column, source.hour_column) if name)
    return Profile(
        rows, tuple(profiles), places, frozenset(column.name for column in by if column), not source.has_past
    )


def _statement(scope: Scope, partitions: Sequence[Partition], names: Sequence[str], share: float) -> Statement:
    index, conditions = "0", [scope.filter]
    if len(partitions) > 1 and scope.partition_filter:
        dates = scope.partition_filter.grouping(partitions)
        index, conditions = dates.index, [dates.condition, *scope.conditions]
    columns = [scope.relation.find(name) for name in names]
    rows = f"{scope.relation.sql} WHERE {' AND '.join(conditions)}"
    if share < 1:
        # Rows are taken eight neighbours at a time, so that repeats of a key show. The steps between them follow the
        # golden ratio, which falls in with no period in the data, and needs no engine's own random function.
        step, modulus, remainder = 77_254, 1_000_003, scope.dialect.remainder.format
        selected = aliased([*(column.sql if column else "NULL" for column in columns), index])
        numbered = f"(SELECT {selected}, {scope.dialect.row_number} AS sc_row FROM {rows}) sc_rows"
        draw = remainder(f"(sc_row - {remainder('sc_row', 8)}) * {step}", modulus)
        rows = f"{numbered} WHERE {draw} < {math.ceil(share * modulus)}"
        *own, index = aliases(len(columns) + 1)  # so that only the drawn rows are made into text
        columns = [column and replace(column, sql=alias) for column, alias in zip(columns, own, strict=True)]
    cells = [*(_cell(column, scope) for column in columns), index]
    query = f"SELECT {', '.join(f'{cell} AS sc_cell_{number}' for number, cell in enumerate(cells))} FROM {rows}"
    return Statement(scope.dialect.limited(query, 2 * MOST_ROWS), 2 * MOST_ROWS)


def _cell(column: Column | None, scope: Scope) -> str:
    if column is None:
        return "NULL"  # one file lacks it
    if column.kind in ("text", *TEMPORAL):  # Python has no date for `infinity`
        return f"SUBSTR(CAST({column.sql} AS {scope.dialect.text}), 1, 200)"
    if column.kind == "other" and column.type != "uuid":
        return f"CASE WHEN {column.sql} IS NOT NULL THEN 1 END"
    return column.sql


def _kind_of(column: Column, cells: Sequence[Any]) -> ValueKind:
    """SQLite lets a cell be of any type, so a column's kind is only believed if its cells are of that kind."""
    if column.kind in TEMPORAL:
        return "moment"
    one_of_each = {type(cell): cell for cell in cells if cell is not None}
    if column.kind in ("text", "unknown") and set(one_of_each) == {str}:
        return "text"
    if column.kind in (*NUMERIC, "unknown") and all(map(is_number, one_of_each.values())):
        return "integer" if set(one_of_each) == {int} else "number"
    return "token" if column.type == "uuid" else "other"
