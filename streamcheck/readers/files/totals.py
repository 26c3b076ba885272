"""Finding a row of totals by its arithmetic, whatever language its label is in."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import islice, tee

Row = Sequence[str]

FIRST_ROWS = 200
LAST_ROWS = 12
"""How far from the end totals may stand, among averages and notes."""
_NUMBER = re.compile(r"[$€£¥]?([-\u2212(]?)[$€£¥]?(\d[\d.,]*)[$€£¥]?([-)]?)", re.ASCII)
_GROUPING = re.compile(r"[\s'\u2019]")


@dataclass
class _Sum:
    count: int = 0
    value: Decimal = Decimal(0)
    largest: Decimal = Decimal(0)
    only_grows: bool = True
    examples: set[Decimal] = field(default_factory=set)
    """Up to three different numbers."""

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
        return self.count > 1 and abs(self.value - total) <= max(rounding, abs(total) / 10**12)


def find_totals(first: Sequence[Row], last: Sequence[Row], every_row: Callable[[], Iterable[Row]]) -> int | None:
    """How many of the last rows are not data, or 0 if the totals are the first row, or None if there are none.

    `last` are the last rows, and `first` up to FIRST_ROWS before them. The rest are read only if these allow it.
    """
    rows = [*first, *last]
    for point in ".,":
        # By the row that has the totals and the row before which their sums end: each total with its sum.
        matches: dict[tuple[int, int], list[tuple[Decimal, _Sum]]] = defaultdict(list)
        for index in range(len(rows[0]) if rows else 0):
            for place, end, total, added in _sums(rows, len(first), index, point, every_row):
                matches[place, end].append((total, added))
        for place, end in sorted(matches):
            if _is_no_chance(rows, place, end, matches[place, end]):
                return len(rows) - end if place else 0
    return None


def _sums(
    rows: Sequence[Row], start: int, index: int, point: str, every_row: Callable[[], Iterable[Row]]
) -> Iterator[tuple[int, int, Decimal, _Sum]]:
    """The cells of a column, in the first row or from `start` on, that equal the sum of other rows."""
    cells = {place: _number(rows[place][index], point) for place in (0, *range(start, len(rows)))}
    if not (totals := {place: total for place, total in cells.items() if total}):
        return
    top, *last = cells.values()
    above = _sum_of(_number(row[index], point) for row in rows[1:start])
    if start >= FIRST_ROWS:  # there may be rows in between, and most files are spared a pass over them
        totals = {place: total for place, total in totals.items() if _may_be_total(total, above, rows, place)}
        if not totals:
            return
        behind, ahead = tee(every_row())
        before_last = (row for row, _ in zip(behind, islice(ahead, len(rows) - start, None), strict=False))
        above = _sum_of((_number(row[index], point) for row in islice(before_last, 1, None)), max(totals.values()))
    for end in range(len(rows) - len(last), len(rows)):
        added = _sum_of([top, *last[: end - len(rows)]], start=above)
        for place, total in totals.items():
            if place >= end and added.equals(total):
                yield place, end, total, added
    if 0 in totals and (added := _sum_of(last, start=above)).equals(totals[0]):
        yield 0, 0, totals[0], added


def _sum_of(numbers: Iterable[Decimal | None], limit: Decimal | None = None, start: _Sum | None = None) -> _Sum:
    """It stops once numbers that have all been positive pass the `limit`."""
    added = replace(start, examples=set(start.examples)) if start else _Sum()
    for number in numbers:
        added.add(number)
        if limit is not None and added.only_grows and added.count > FIRST_ROWS and added.value > limit + 1:
            break
    return added


def _may_be_total(total: Decimal, seen: _Sum, rows: Sequence[Row], place: int) -> bool:
    if seen.only_grows:
        return seen.count > 0 and seen.value <= total + 1
    margin = 1 if place == len(rows) - 1 else 2
    return abs(total) > margin * seen.largest or _stands_out(rows[place], rows[1:FIRST_ROWS])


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


def _number(text: str, point: str) -> Decimal | None:
    if not (found := _NUMBER.fullmatch(_GROUPING.sub("", text))):
        return None
    whole, _, fraction = found[2].partition(point)
    first, *groups = re.split("[.,]", whole)
    if any(len(group) != 3 for group in groups) or re.search("[.,]", fraction):
        return None
    return Decimal(f"{'-' if found[1] or found[3] else ''}{first}{''.join(groups)}.{fraction}")
