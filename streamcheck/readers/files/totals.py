"""Finding a row of totals by its arithmetic, whatever language its label is in."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import islice, tee

Row = Sequence[str]

LAST_ROWS = 5
"""How far from the end totals may stand, with notes or averages below them."""
_ENOUGH = 200  # positive numbers, to take it that none below them is negative
_NUMBER = re.compile(r"[$€£¥]?([-\u2212(]?)[$€£¥]?(\d[\d.,]*)[$€£¥]?([-)]?)", re.ASCII)
_GROUPING = re.compile(r"[\s'\u2019]")


def rows_of_totals(first: Sequence[Row], last: Sequence[Row], every_row: Callable[[], Iterable[Row]]) -> int:
    """How many rows at the end are totals and what follows them; 0 if there are none.

    `last` are the last rows, and `first` some of those before them. The others are read only if these allow a total.
    """
    for place, row in enumerate(last):
        above, rows_left = [*first, *last[:place]], len(last) - place
        for point in ".,":
            for index, least in _suspects(row, above, last[place + 1 :], point).items():
                numbers = (_number(each[index], point) for each in _all_but(every_row(), rows_left))
                if _adds_up(filter(None, numbers), _number(row[index], point) or Decimal(0), least):
                    return rows_left
    return 0


def _suspects(row: Row, above: list[Row], below: Sequence[Row], point: str) -> dict[int, int]:
    """The cells that may be sums, each with the number of values above it that would rule out chance."""
    stands_out, is_numbered = _stands_out(row, above), re.match(r"\s*\d", row[0])
    if not (stands_out or all(_stands_out(each, above) for each in below)):
        return {}
    suspects = {}
    for index, cell in enumerate(row):
        total = _number(cell, point)
        seen = [number for each in above if (number := _number(each[index], point))] if total else []
        is_too_small = total and seen and min(seen) > 0 and sum(seen) > total + 1
        if total and seen and not is_too_small and (stands_out or max(map(abs, seen)) < abs(total)):
            suspects[index] = 2 if stands_out and not is_numbered and total != 3 * seen[0] else 3  # not 10, 20, 30
        elif is_numbered and not stands_out:
            return {}  # totals start with a label, unless every column is summed
    return suspects


def _all_but(rows: Iterable[Row], count: int) -> Iterator[Row]:
    behind, ahead = tee(rows)
    return (row for row, _ in zip(behind, islice(ahead, count, None), strict=False))


def _adds_up(numbers: Iterable[Decimal], total: Decimal, least: int) -> bool:
    count, added, only_grows = 0, Decimal(0), True
    for count, number in enumerate(numbers, start=1):
        added, only_grows = added + number, only_grows and number > 0
        if only_grows and count > _ENOUGH and added > total + 1:
            return False  # which spares most files a pass
    places = -int(total.as_tuple().exponent)
    return count >= least and abs(added - total) <= (Decimal(10) ** -places if places else Decimal("0.5"))


def _stands_out(row: Row, above: list[Row]) -> bool:
    """Whether it has a gap where every row above has a value, or a word where every one has digits."""
    return any(
        all(re.search(pattern, each[index]) for each in above)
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
