"""Finding a row of totals by its arithmetic, whatever language its label is in."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cache
from itertools import islice, tee
from math import isfinite
from typing import Any

from streamcheck.readers.files.sql import ROWS, literal

Row = Sequence[str]
Select = Callable[[str], Sequence[Any] | None]
"""Gives the one row of a statement in which ROWS stands for the file, or None if DuckDB cannot read that."""

FIRST_ROWS = 200
LAST_ROWS = 12
"""How far from the end totals may stand, among averages and notes."""
_MOST_ADDED = 50_000
"""How many numbers Python adds before DuckDB takes over."""
_MINUS = "\u2212"
_OTHER = {".": ",", ",": "."}
# These patterns are in the syntax that Python and DuckDB share.
_NUMBERS = {
    point: re.compile(
        rf"[$€£¥]?([-{_MINUS}(]?)[$€£¥]?(\d+(?:[{group}]\d{{3}})*)(?:[{point}](\d*))?[$€£¥]?([-)]?)", re.ASCII
    )
    for point, group in _OTHER.items()
}
_GAPS = "[\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000'\u2019]"
_GROUPING = re.compile(_GAPS)


@dataclass
class _Sum:
    count: int = 0
    value: Decimal = Decimal(0)
    largest: Decimal = Decimal(0)
    only_grows: bool = True
    examples: set[Decimal] = field(default_factory=set)
    """Up to three different numbers."""
    error: Decimal = Decimal(0)
    """How far off `value` may be."""

    def add(self, number: Decimal | None) -> None:
        if number:
            self.count, self.value = self.count + 1, self.value + number
            self.largest, self.only_grows = max(self.largest, abs(number)), self.only_grows and number > 0
            if len(self.examples) < 3:
                self.examples.add(number)

    def equals(self, total: Decimal) -> bool:
        """But for rounding, to the total's last place or in floats."""
        places = -int(total.as_tuple().exponent)
        rounding = Decimal(10) ** -places if places else Decimal("0.5")
        return self.count > 1 and abs(self.value - total) <= max(rounding, abs(total) / 10**12) + self.error


def find_totals(
    first: Sequence[Row], last: Sequence[Row], every_row: Callable[[], Iterable[Row]], select: Select
) -> int | None:
    """How many of the last rows are not data, or 0 if the totals are the first row, or None if there are none.

    `last` are the last rows, and `first` up to FIRST_ROWS before them. The rest are read only if these allow it.
    """
    rows, start = [*first, *last], len(first)
    every = (_Column(rows, start, index, point) for point in ".," for index in range(len(rows[0]) if rows else 0))
    columns = [column for column in every if column.totals]

    def between() -> Iterable[Row]:
        behind, ahead = tee(every_row())
        return islice((row for row, _ in zip(behind, islice(ahead, len(last), None), strict=False)), 1, None)

    if start >= FIRST_ROWS:  # there may be rows in between, and most files are spared a pass over them
        stands_out = cache(lambda place: _stands_out(rows[place], rows[1:FIRST_ROWS]))
        for column in columns:
            column.keep_likely_totals(rows[1:start], stands_out)
        columns = _near_their_sums(_not_outgrown([each for each in columns if each.totals], between()), select)
    for point in ".,":
        # By the row that has the totals and the row before which their sums end: each total with its sum.
        matches: dict[tuple[int, int], list[tuple[Decimal, _Sum]]] = defaultdict(list)
        for column in (column for column in columns if column.point == point):
            above = _sum_of(map(column.number, between() if start >= FIRST_ROWS else rows[1:start]))
            for place, end, total, added in column.matches(above):
                matches[place, end].append((total, added))
        for place, end in sorted(matches):
            if _is_no_chance(rows, place, end, matches[place, end]):
                return len(rows) - end if place else 0
    return None


class _Column:
    """A column's numbers, with one decimal separator. A total may be in the first row, or from `start` on."""

    def __init__(self, rows: Sequence[Row], start: int, index: int, point: str) -> None:
        self.index, self.point, self._length = index, point, len(rows)
        cells = {place: self.number(rows[place]) for place in (0, *range(start, len(rows)))}
        self.ends = list(cells.values())
        self.totals = {place: total for place, total in cells.items() if total}

    def keep_likely_totals(self, first: Sequence[Row], stands_out: Callable[[int], bool]) -> None:
        seen = _sum_of(map(self.number, first))

        def is_likely(place: int, total: Decimal) -> bool:
            if seen.only_grows:
                return seen.count > 0 and seen.value <= total + 1
            margin = 1 if place == self._length - 1 else 2
            return abs(total) > margin * seen.largest or stands_out(place)

        self.totals = {place: total for place, total in self.totals.items() if is_likely(place, total)}

    def number(self, row: Row) -> Decimal | None:
        if not (found := _NUMBERS[self.point].fullmatch(_GROUPING.sub("", row[self.index]))):
            return None
        before, whole, fraction, after = found.groups("")
        return Decimal(f"{'-' if before or after else ''}{whole.replace(_OTHER[self.point], '')}.{fraction}")

    def float_sql(self, text: str) -> str:
        """`number` for DuckDB. The slow functions are left for the values that need them."""
        pattern, bare = literal(_NUMBERS[self.point].pattern), f"regexp_replace({text}, {literal(_GAPS)}, '', 'g')"
        plain = f"replace(replace({text}, '{_OTHER[self.point]}', ''), '{self.point}', '.')"
        sign = f"if(regexp_matches({text}, '[-{_MINUS}()]'), -1, 1)"
        signed = f"{sign} * CAST(regexp_replace({plain}, '[^0-9.]', '', 'g') AS DOUBLE)"
        is_number = f"regexp_full_match({text}, {pattern}) OR regexp_full_match({bare}, {pattern})"
        return f"CASE WHEN {is_number} THEN coalesce(TRY_CAST({plain} AS DOUBLE), {signed}) END"

    def matches(self, above: _Sum) -> Iterator[tuple[int, int, Decimal, _Sum]]:
        """The totals that equal the sum of other rows, given that of the rows between the first and the last."""
        top, *last = self.ends
        for end in range(self._length - len(last), self._length):
            added = _sum_of([top, *last[: end - self._length]], start=above)
            for place, total in self.totals.items():
                if place >= end and added.equals(total):
                    yield place, end, total, added
        if 0 in self.totals and (added := _sum_of(last, start=above)).equals(self.totals[0]):
            yield 0, 0, self.totals[0], added


def _not_outgrown(columns: list[_Column], rows: Iterable[Row]) -> list[_Column]:
    """Leaves out those in which numbers that have all been positive soon pass every total, as ids do."""
    growing = {column: (_Sum(), max(column.totals.values()) + 1) for column in columns}
    outgrown = set()
    for row in islice(rows, _MOST_ADDED // len(columns) if columns else 0):
        for column, (added, limit) in list(growing.items()):
            added.add(column.number(row))
            if added.only_grows and added.count > FIRST_ROWS and added.value > limit:
                outgrown.add(column)
            if column in outgrown or not added.only_grows:
                del growing[column]
        if not growing:
            break
    return [column for column in columns if column not in outgrown]


def _near_their_sums(columns: list[_Column], select: Select) -> list[_Column]:
    """Leaves out those in which no total is near the sum in floats, so that only a true total costs an exact pass."""
    numbers = [f"{column.float_sql(f'#{column.index + 1}')} AS n{place}" for place, column in enumerate(columns)]
    sums = [f"[coalesce(fsum(n{place}), 0), coalesce(sum(abs(n{place})), 0)]" for place in range(len(columns))]
    if not columns or not (found := select(f"SELECT {', '.join(sums)} FROM (SELECT {', '.join(numbers)} FROM {ROWS})")):
        return columns

    def is_near(column: _Column, value: float, size: float) -> bool:
        if not isfinite(size):
            return True
        above = Decimal(value) - _sum_of(column.ends).value
        return any(column.matches(_Sum(2, above, error=Decimal(size) / 10**12)))

    return [column for column, (value, size) in zip(columns, found, strict=True) if is_near(column, value, size)]


def _sum_of(numbers: Iterable[Decimal | None], start: _Sum | None = None) -> _Sum:
    added = replace(start, examples=set(start.examples)) if start else _Sum()
    for number in numbers:
        added.add(number)
    return added


def _is_no_chance(rows: Sequence[Row], place: int, end: int, matches: list[tuple[Decimal, _Sum]]) -> bool:
    """Enough digits that agree prove it. With fewer, the row also has to look like totals and to adjoin its data."""
    row, data, below = rows[place], rows[:place] or rows[1:], rows[place + 1 :] if place else ()
    stands_out, has_label = _stands_out(row, data), not re.match(r"\s*\d", row[0])
    digits = sum(len(total.normalize().as_tuple().digits) for total, added in matches if len(added.examples) > 2)
    # A sum of both signs often lands among its own numbers, the more so the more rows are tried.
    is_unusual = stands_out or any(added.only_grows or abs(total) > 2 * added.largest for total, added in matches)
    has_long_footer = 0 < end <= len(rows) - end
    if digits - has_long_footer >= (3 if is_unusual else 4 if place == end and not below else 6):
        return True
    if place != end or not (stands_out or all(_stands_out(each, data) for each in below)):
        return False
    for total, added in matches:
        is_plain = stands_out and has_label and total != 3 * min(added.examples)  # not 10, 20, 30
        least = 2 if is_plain else 3 if stands_out or has_label or len(row) == 1 else 6
        if added.count >= least and (stands_out or added.largest < abs(total)):
            return True
    return False


def _stands_out(row: Row, data: Sequence[Row]) -> bool:
    """Whether it has a gap where every row of data has a value, or a word where every one has digits."""
    return any(
        all(re.search(pattern, each[index]) for each in data)
        for index, cell in enumerate(row)
        for pattern in (r"\S", r"\d")
        if not re.search(pattern, cell)
    )
