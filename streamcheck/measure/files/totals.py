"""Finding a row of totals by its arithmetic, whatever language its label is in."""

import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal

Row = Sequence[str]

LAST_ROWS = 5
"""How far from the end totals may stand, with notes or averages below them."""
_NUMBER = re.compile(r"[$€£¥]?([-\u2212(]?)[$€£¥]?(\d[\d.,]*)[$€£¥]?([-)]?)", re.ASCII)
_GROUPING = re.compile(r"[\s'\u2019]")


def rows_of_totals(first: Sequence[Row], last: Sequence[Row], every_row: Callable[[], Iterable[Row]]) -> int:
    """How many rows at the end are totals and what follows them; 0 if there are none.

    `last` are the last rows, and `first` some of those before them. The others are read only if these allow a total.
    """
    for place, row in enumerate(last):
        above, below = [*first, *last[:place]], last[place + 1 :]
        for point in ".,":
            if any(_is_total(row, index, point, above, below, every_row) for index in range(len(row))):
                return len(last) - place
    return 0


def _is_total(
    row: Row, index: int, point: str, above: list[Row], below: Sequence[Row], every_row: Callable[[], Iterable[Row]]
) -> bool:
    total = _number(row[index], point)
    if not total or not above or (point == "," and not any("," in each[index] or "." in each[index] for each in above)):
        return False
    seen = [number for each in above if (number := _number(each[index], point))]
    # 10, 20, 30 may be chance. So a row that is laid out like the others has to show more.
    stands_out, is_numbered = _stands_out(row, above), re.match(r"\s*\d", row[0])
    if not stands_out:
        # Totals start with a label, unless every column is summed.
        is_followed_by_data = not all(_stands_out(each, above) for each in below)
        if (index > 0 and is_numbered) or is_followed_by_data or any(abs(number) >= abs(total) for number in seen):
            return False
        if index == 0 and not all(_may_be_sum(row, other, point, above) for other in range(len(row))):
            return False
    only_grows, addends, added, last = bool(seen) and min(seen) > 0, 0, Decimal(0), list[Decimal]()
    for each in every_row():
        last.append(_number(each[index], point) or Decimal(0))
        if len(last) > len(below) + 1 and (number := last.pop(0)):
            addends, added = addends + 1, added + number
            if only_grows and added > total + 1:
                return False
    places = -int(total.as_tuple().exponent)
    rounding = Decimal(10) ** -places if places else Decimal("0.5")
    two_will_do = stands_out and not is_numbered and seen and total != 3 * seen[0]
    return addends >= (2 if two_will_do else 3) and abs(added - total) <= rounding


def _may_be_sum(row: Row, index: int, point: str, above: list[Row]) -> bool:
    total = _number(row[index], point)
    numbers = [number for each in above if (number := _number(each[index], point))]
    return total is not None and (min(numbers, default=0) < 0 or sum(numbers) <= total + 1)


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
