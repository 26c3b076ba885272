"""How much of a change lies in a segment, and whether the other rows are as usual. Nothing here measures."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import sub
from statistics import fmean, median
from typing import Any, NamedTuple

from streamcheck.causes.chance import exact_evidence, g_evidence, spread
from streamcheck.causes.subjects import Kind

LEAST_SHARE, SOME_SHARE, LEAST_SHARE_RANKED = 0.7, 0.5, 0.1
_LEAST_SHARE_OF_ALL = 0.9  # where no bad rows are usual, no noise accounts for those outside the segment
LEAST_SHARE_OF_PARENT = 0.85
"""For a second column to narrow a segment down."""
_MOST_SPILL = 0.25  # how far the other rows may have moved, for their size, beside the segment
_LEAST_SIGNAL = 3.0  # standard deviations of the earlier dates
_LEAST_ODDS = 0.05  # rows whose amounts are next to nothing would not show a change of units
_FEWEST_OTHERS = 15
_FEWEST_OTHERS_TESTED = 5  # where a test of the counts allows for luck
MOST_USUAL = 0.25  # of the bad rows, for the rest of them to be put to the exact test
_DATES_FOR_NOISE = 4
_LEAST_SHIFT, _LEAST_SHIFT_BY_ROWS, _CLEAR_SHIFT = 4.0, 3.5, 4.25  # standard deviations, as `_shift` gives them
_LEAST_T, _LEAST_T_OF_REST = 3.0, 2.5  # standard errors
_STEADY = 8  # standard deviations
LEAST_EVIDENCE = 8.0  # a log-likelihood ratio: among some hundred segments, chance seldom gives one this


class Cell(NamedTuple):
    """Some rows on one date. A mean is held as its sum, so that cells add up."""

    amount: float = 0
    rows: float = 0
    squares: float = 0
    """The sum of the rows' squared amounts, where that is measured."""


Key = tuple[Any, ...]
Series = Sequence[Cell]
"""On the date that failed, and then on the earlier ones."""


def level(kind: Kind, cell: Cell) -> float | None:
    return cell.amount if kind == "total" else cell.amount / cell.rows if cell.rows else None


@dataclass(frozen=True)
class Split:
    """A segment beside the rest of the rows."""

    share: float
    """Of the whole change. It is over 1 if the rest moved the other way."""
    size: float
    """Its part of the rows."""
    now: float | None
    usual: float | None
    explains: bool
    """The change is in the segment, the rest is as usual, and neither is by chance."""
    is_unusual: bool
    """It is far from its own earlier dates, whichever way."""
    is_rest_unusual: bool
    is_even: bool = False
    """The rest has moved by about the same factor, so that its share only shows how large its amounts are."""

    @property
    def fit(self) -> float:
        """As for the split of a regression tree: it is greatest for just the rows that changed."""
        share = min(self.share, 1)
        return (share - self.size) ** 2 / (self.size * (1 - self.size)) if 0 < self.size < share else 0


def split(kind: Kind, segment: Series, whole: Series, scale: float = 1, least_evidence: float = 0) -> Split | None:
    """`scale` takes the earlier totals to the level that was expected. `least_evidence` is for counts of rows.

    With no earlier dates, a rate should have been 0. None if nothing has changed.
    """
    rest = [Cell(*map(sub, each, own)) for own, each in zip(segment, whole, strict=True)]
    inside, outside, overall = (_Change.of(kind, series, scale) for series in (segment, rest, whole))
    if not overall.by:
        return None
    sizes = [own.rows / each.rows for own, each in zip(segment, whole, strict=True) if each.rows]
    size = max(sizes[0], median(sizes[1:] or [0]))
    # What the rest adds to the change. All else is the segment's, also what its growing or vanishing does to a mean.
    weight = 1 if kind == "total" else rest[0].rows / whole[0].rows
    of_rest = outside.by * weight
    of_segment = overall.by - of_rest
    share = of_segment / overall.by
    explains = False
    is_most = share >= (LEAST_SHARE if whole[1:] else _LEAST_SHARE_OF_ALL)
    if kind in ("rate", "logarithm") and len(whole) > _DATES_FOR_NOISE and not outside.is_unusual:
        is_most = share >= SOME_SHARE  # beside a small segment, the rest's own noise may be much of the change
    fewest = _FEWEST_OTHERS_TESTED if kind == "rate" else _FEWEST_OTHERS
    if is_most and _is_large_enough(rest, size, fewest) and outside.now is not None and outside.usual is not None:
        # Had the change been even, the rest would have moved this much: by its rows, or by its part of the amount.
        odds = [(1 - size) / size]
        if kind == "rate":  # only a row that was good can turn bad
            rooms = [1 - (each.usual or 0) if overall.by > 0 else each.usual or 0 for each in (outside, inside)]
            odds.append(odds[0] * rooms[0] / rooms[1] if min(rooms) >= 0 and rooms[1] else odds[0])
        elif kind != "logarithm" and inside.usual:
            amounts = [max(abs(each.usual or 0), each.noise) for each in (outside, inside)]
            odds.append(amounts[0] / amounts[1] * (1 if kind == "total" else odds[0]))
        if_even = abs(of_segment) * min(odds)
        explains = (
            min(odds) >= _LEAST_ODDS * odds[0]
            and abs(of_rest) <= _MOST_SPILL * if_even
            and if_even >= _LEAST_SIGNAL * outside.noise * weight
            and if_even >= _LEAST_T_OF_REST * _sampling_error(kind, rest) * weight
            and abs(overall.by) >= 2 * overall.noise
            and not (kind == "total" and _has_followed(rest, overall))
            and (kind != "logarithm" or abs(inside.by - outside.by) >= _LEAST_T * _error(segment[0], rest[0]))
            and (not least_evidence or _evidence(kind, segment, rest, inside, outside) >= least_evidence)
        )
    if kind == "total" and share > size and _has_gone(segment, rest):
        explains = True
    elif kind == "total" and share >= SOME_SHARE:
        by_dates, by_rows = (each * math.copysign(1, overall.by) for each in _shift(segment, rest))
        if len(whole) <= _DATES_FOR_NOISE:
            explains = explains and by_rows >= _LEAST_SHIFT_BY_ROWS
        elif explains:
            explains = by_dates >= _STEADY or (by_dates >= _LEAST_SHIFT and by_rows >= _LEAST_SHIFT_BY_ROWS)
        else:  # in a small partition the rest's own noise may be much of the change
            is_usual = abs(of_rest) <= min(2 * outside.noise, abs(overall.by)) and not _has_followed(rest, overall)
            explains = is_usual and by_rows >= _CLEAR_SHIFT and _is_large_enough(rest, size, _FEWEST_OTHERS_TESTED)
    if explains and segment[0].rows:
        weight = 1 if kind == "total" else segment[0].rows / whole[0].rows
        explains = abs(of_segment) >= _LEAST_T * _sampling_error(kind, segment) * weight
    is_even = outside.is_unusual and inside.growth != 0 and 0.5 <= outside.growth / inside.growth <= 2
    return Split(share, size, inside.now, inside.usual, explains, inside.is_unusual, outside.is_unusual, is_even)


def gone(values: Mapping[Key, Series]) -> dict[Key, Split]:
    """The values of a column that are due and have no rows, each with its share of all the rows that they lack.

    There are none if other values may have taken their place: new ones, old ones, or the only one that is left.
    """
    usual = {key: median(cell.rows for cell in series[1:]) for key, series in values.items()}
    lacking = {key: usual[key] for key, series in values.items() if usual[key] and not series[0].rows}
    left = [series for key, series in values.items() if usual[key] and series[0].rows]
    new = sum(series[0].rows for series in values.values() if not any(cell.rows for cell in series[1:]))
    total = sum(lacking.values())
    if len(left) < 2 or 2 * new >= total:
        return {}
    now, *earlier = (sum(cell.rows for cell in cells) for cells in zip(*left, strict=True))
    if now - median(earlier) > max(total / 2, 2 * spread(earlier)):
        return {}
    return {
        key: Split(rows / total, rows / sum(usual.values()), 0, rows, rows >= LEAST_SHARE * total, True, False)
        for key, rows in lacking.items()
    }


def follows_its_rows(total: Series) -> bool:
    """Whether it has changed about as its number of rows has."""
    amount, rows = median(cell.amount for cell in total[1:]), median(cell.rows for cell in total[1:])
    if not (amount and rows):
        return False
    by_amount, by_rows = total[0].amount / amount, total[0].rows / rows
    return (by_amount - 1) * (by_rows - 1) > 0 and by_rows / 2 < by_amount < 2 * by_rows


def relative_change(kind: Kind, series: Series) -> float:
    return abs(_Change.of(kind, series, 1).growth)


def _error(*cells: Cell) -> float:
    """The standard error of the difference of two means, as in Welch's test."""
    if min(cell.rows for cell in cells) < 2:
        return math.inf
    return math.sqrt(sum(_squared_deviations(cell) / cell.rows / (cell.rows - 1) for cell in cells))


def _squared_deviations(cell: Cell) -> float:
    return max(cell.squares - cell.amount**2 / cell.rows, 0)


def _sampling_error(kind: Kind, series: Series) -> float:
    """The standard error of the change of a sum or a mean, given its rows. It is 0 without their squares."""
    if kind == "logarithm" or not any(cell.squares for cell in series):
        return 0
    now, *earlier = (
        _squared_deviations(cell) / (1 if kind == "total" else cell.rows**2) if cell.rows else 0 for cell in series
    )
    return math.sqrt(now + sum(earlier) / max(len(earlier), 1) ** 2)


def has_traded_rows(segment: Series, whole: Series) -> bool:
    """Whether rows have moved between it and the rest, as when they get a new label."""
    own, overall = (series[0].rows - median(cell.rows for cell in series[1:]) for series in (segment, whole))
    rest = [each.rows - cell.rows for cell, each in zip(segment[1:], whole[1:], strict=True)]
    return abs(overall) <= abs(own) / 3 and abs(own) >= max(_LEAST_SIGNAL * spread(rest), median(rest) / 10)


def _is_large_enough(rest: Series, size: float, fewest: int) -> bool:
    """A few rows may have escaped by luck a fault that struck at random."""
    return 0 < size < 1 and rest[0].rows >= (fewest if size <= 0.9 else 10 * _FEWEST_OTHERS)


def _has_gone(segment: Series, rest: Series) -> bool:
    """Whether it has no rows, though even its least part of an earlier date would give it too many to miss by luck.

    If the rest has grown by about as many, the rows have only changed their value.
    """
    if segment[0].rows or len(segment) <= _DATES_FOR_NOISE:
        return False
    odds = min(own.rows / max(other.rows, 1) for own, other in zip(segment[1:], rest[1:], strict=True))
    usual, others = (median(cell.rows for cell in each[1:]) for each in (segment, rest))
    return rest[0].rows * math.log1p(odds) >= LEAST_EVIDENCE and rest[0].rows - others < usual / 2


def _has_followed(rest: Series, overall: "_Change") -> bool:
    """Whether the other rows have been lost or doubled too, though they hold too little of the total to show it."""
    usual = median(cell.rows for cell in rest[1:])
    return bool(usual and overall.usual) and (rest[0].rows / usual - 1) / (overall.by / (overall.usual or 1)) > 0.6


class _Change(NamedTuple):
    now: float | None
    usual: float | None
    noise: float

    @classmethod
    def of(cls, kind: Kind, series: Series, scale: float) -> "_Change":
        now, *earlier = (level(kind, cell) for cell in series)
        known = [each * scale for each in earlier if each is not None]
        if not known:
            return cls(now, 0 if kind == "rate" else None, 0)
        return cls(now, fmean(known) if kind == "rate" else median(known), spread(known))

    @property
    def by(self) -> float:
        return 0 if self.now is None or self.usual is None else self.now - self.usual

    @property
    def growth(self) -> float:
        return self.by / self.usual if self.usual else 0

    @property
    def is_unusual(self) -> bool:
        return abs(self.by) > _LEAST_SIGNAL * self.noise


def _evidence(kind: Kind, segment: Series, rest: Series, inside: _Change, outside: _Change) -> float:
    """How unlikely it is that counted rows fall so unevenly by chance."""
    seen = [segment[0].amount, rest[0].amount]
    if kind == "total":
        if len(segment) > 3 and abs(inside.by) >= max(_FEWEST_OTHERS, _STEADY * max(inside.noise, outside.noise)):
            return math.inf  # the earlier dates show that these rows do not come by chance
        even = [(each.usual or 0) + 0.5 for each in (inside, outside)]
    else:
        rows = [segment[0].rows, rest[0].rows]
        usual = [(each.usual or 0) * count for each, count in zip((inside, outside), rows, strict=True)]
        if not rows[0]:
            return math.inf if segment[1:] and min(cell.rows for cell in segment[1:]) >= LEAST_EVIDENCE else 0
        if sum(usual) <= MOST_USUAL * sum(seen):
            bad = [max(round(count - each), 0) for count, each in zip(seen, usual, strict=True)]
            if all(each <= count for each, count in zip(bad, rows, strict=True)):  # a list may have several
                return exact_evidence(bad[0], int(rows[0]), sum(bad), int(sum(rows)))
        more = sum(seen) - sum(usual)
        even = [each + more * count / sum(rows) if more > 0 else each for each, count in zip(usual, rows, strict=True)]
        even = [each + 0.01 for each in even]
    return g_evidence(seen, even)


def _shift(segment: Series, rest: Series) -> tuple[float, float]:
    """How far a segment's total has moved against the rest's, which an even change would leave as it is.

    It is in standard deviations: of the earlier dates, and then of those or of rows drawn at random if that is more.
    """
    pairs = list(zip(segment, rest, strict=True))
    amount = sum(abs(cell.amount) for pair in pairs[1:] for cell in pair)
    row = amount / sum(cell.rows for pair in pairs[1:] for cell in pair) if amount else 1
    # asinh is a logarithm that also takes nought and negative totals.
    now, *earlier = (math.asinh(own.amount / row) - math.asinh(other.amount / row) for own, other in pairs)
    moved, noise = now - median(earlier), max(spread(earlier), 1e-9)
    rows = _usual_rows(segment), min(rest[0].rows, _usual_rows(rest))
    return moved / noise, moved / max(noise, math.sqrt(sum(1 / (count + 0.5) for count in rows)))


def _usual_rows(series: Series) -> float:
    """Those that add to a total. A sum of whole numbers, such as flags, has no more of them than it comes to."""
    is_whole = all(cell.amount >= 0 and cell.amount % 1 == 0 for cell in series[1:])
    return median(min(cell.amount, cell.rows) if is_whole else cell.rows for cell in series[1:])
