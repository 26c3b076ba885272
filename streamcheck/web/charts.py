"""Where a series' lines and marks go. templates/chart.html draws them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median

from streamcheck.values.calendar import Calendar
from streamcheck.web.dataset_view import Series, SeriesPoint
from streamcheck.web.summaries import as_float

WIDTH, HEIGHT = 440, 170
LEFT, RIGHT, TOP, BOTTOM = 48, 428, 12, 142

_FEWEST_DATES = 7
_LARGEST = 1e300  # leaves room to subtract
_UNITS = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    point: SeriesPoint
    has_value: bool
    """Without one, the mark sits on the axis."""


@dataclass(frozen=True)
class Chart:
    values: str
    references: str
    ranges: str
    """These three are SVG paths."""
    marks: list[Mark]
    y_ticks: list[tuple[float, str]]
    x_ticks: list[tuple[float, str]]
    slot_width: float


class Scale:
    """From numbers to heights, with round ticks at both ends."""

    def __init__(self, numbers: Sequence[float]) -> None:
        low, high = min(numbers, default=0), max(numbers, default=0)
        if high - low <= max(abs(high) * 1e-9, 1 / _LARGEST):
            low, high = (min(low, 0), max(high, 0)) if abs(high) > 1 / _LARGEST else (0, 1)
        rough = (high - low) / 4
        power = 10.0 ** math.floor(math.log10(rough))
        self._step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
        if all(number.is_integer() for number in numbers):
            self._step = max(self._step, 1)
        self._first, self._last = math.floor(low / self._step), math.ceil(high / self._step)

    def y(self, number: float) -> float:
        share = (number / self._step - self._first) / (self._last - self._first)
        return round(BOTTOM - min(max(share, 0), 1) * (BOTTOM - TOP), 1)

    def ticks(self) -> list[tuple[float, str]]:
        numbers = [index * self._step for index in range(self._first, self._last + 1)]
        largest = max(map(abs, numbers))
        fitting = [(size, unit) for size, unit in _UNITS if size <= min(largest, 100 * self._step)]
        size, unit = fitting[0] if fitting and 1e4 <= largest < 1e15 else (1, "")
        return [(self.y(number), f"{number / size:.10g}{unit if number else ''}") for number in numbers]


def chart_of(series: Series, dates: Sequence[str]) -> Chart:
    """`dates` are the slots of the x axis. A date without a number breaks the line."""
    slot_width = (RIGHT - LEFT) / len(dates)
    xs = {date: round(LEFT + (index + 0.5) * slot_width, 1) for index, date in enumerate(dates)}
    values = _finite((point.partition, point.value) for point in series.points)
    references = _finite((point.partition, point.reference) for point in series.points)
    lows, highs = (
        _finite((point.partition, point.expected_range[end]) for point in series.points if point.expected_range)
        for end in (0, 1)
    )
    # A young forecast's range is very wide, and would flatten the line. It is cut off at the chart's edge instead.
    usual_range = [median(ends.values()) for ends in (lows, highs) if ends]
    scale = Scale([*values.values(), *references.values(), *usual_range])

    def stretches(numbers: dict[str, float]) -> list[list[str]]:
        return [list(stretch) for present, stretch in groupby(dates, numbers.__contains__) if present]

    def line(numbers: dict[str, float]) -> str:
        return "".join(_path((xs[date], scale.y(numbers[date])) for date in each) for each in stretches(numbers))

    def band(stretch: list[str]) -> str:
        edges = [(date, round(xs[date] + side * slot_width, 1)) for date in stretch for side in (-0.5, 0.5)]
        top = [(x, scale.y(highs[date])) for date, x in edges]
        return _path([*top, *((x, scale.y(lows[date])) for date, x in reversed(edges))]) + "Z"

    def mark(point: SeriesPoint) -> Mark:
        value = values.get(point.partition)
        return Mark(xs[point.partition], BOTTOM if value is None else scale.y(value), point, value is not None)

    most_x_ticks = 3 if Calendar.of_name(dates[0]).splits_days else 4  # an hour has a longer label
    return Chart(
        values=line(values),
        references=line(references),
        ranges="".join(map(band, stretches({date: low for date, low in lows.items() if date in highs}))),
        marks=list(map(mark, series.points)),
        y_ticks=scale.ticks() if values else [],
        x_ticks=[(xs[date], date) for date in dates[:: -math.ceil(len(dates) / most_x_ticks)]],
        slot_width=round(slot_width, 1),
    )


def charted_dates(window: Sequence[str], first_checked: str) -> Sequence[str]:
    """A young dataset's few dates get the whole width."""
    return window[min(window.index(first_checked), len(window) - _FEWEST_DATES) :]


def _finite(values: Iterable[tuple[str, object]]) -> dict[str, float]:
    numbers = ((date, as_float(value)) for date, value in values)
    return {date: number for date, number in numbers if number is not None and abs(number) < _LARGEST}


def _path(spots: Iterable[tuple[float, float]]) -> str:
    # "h0" gives a lone spot a length, so that its round cap is drawn.
    return "M" + "L".join(f"{x} {y}" for x, y in spots) + "h0"
