"""Measuring subjects by segment, with few scans."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import add
from typing import Any

from streamcheck.causes.probe import Probe
from streamcheck.causes.ranking import Cell, Key
from streamcheck.causes.subjects import Subject
from streamcheck.metrics.base import Metric
from streamcheck.metrics.breakdown import Breakdown
from streamcheck.metrics.by_value import bundled
from streamcheck.values.calendar import Partition
from streamcheck.values.numbers import is_finite

By = tuple[str, ...]
Cells = dict[Key, Cell]
_ROWS_PER_GROUP = 1000  # adding up a group here takes about as long as scanning these in the database


class Breakdowns:
    """Where rows are many, a statement groups by several columns at once, and its groups are added up for each."""

    def __init__(self, probe: Probe, values: Mapping[str, int | None], rows: int) -> None:
        """`values` is how many each column seems to have, if that is known. `rows` are those of one date."""
        self._probe = probe
        known = {column: count for column, count in values.items() if count}
        self._bundles = [tuple(each) for each in bundled(known, rows // _ROWS_PER_GROUP) if each[1:]]
        self._read: dict[tuple[Subject, By, Partition], Cells] = {}

    def measure(self, asked: Sequence[tuple[Subject, By, Sequence[Partition]]]) -> None:
        """Each grouping is measured for all the dates that any subject wants, so that one statement serves them all."""
        metrics: dict[tuple[By, bool], list[Metric]] = defaultdict(list)
        dates: dict[tuple[By, bool], set[Partition]] = defaultdict(set)
        for subject, by, own in asked:
            key = self._grouping(subject, by), subject.value.dated
            metrics[key] += _metrics(subject, key[0])
            dates[key].update(own)
        bundles = list(self._bundles)
        for key, wanted in metrics.items():
            is_bundle = key[0] in bundles
            is_measured = self._probe.measure_on(sorted(dates[key]), wanted, is_optional=is_bundle)
            # Its columns may have more values than they seemed to, or one of them may be unreadable.
            if key[0] in self._bundles and not (is_measured or self._probe.is_spent):
                self._bundles.remove(key[0])
        if bundles != self._bundles:
            self.measure(asked)

    def series(self, subject: Subject, by: By, dates: Sequence[Partition]) -> dict[Key, list[Cell]]:
        """Each segment on each of the dates. There are none if a date is unmeasured, or has NaN or infinity."""
        grouping = self._grouping(subject, by)
        places = [grouping.index(column) for column in by]
        series: dict[Key, list[Cell]] = defaultdict(lambda: [Cell()] * len(dates))
        for place, date in enumerate(dates):
            if (cells := self._cells(subject, grouping, date)) is None:
                return {}
            for key, cell in cells.items():
                own = series[tuple([key[each] for each in places])]
                own[place] = Cell(*map(add, own[place], cell))
        return dict(series)

    def _grouping(self, subject: Subject, by: By) -> By:
        return next((each for each in self._bundles if subject.adds_up and set(by) <= set(each)), by)

    def _cells(self, subject: Subject, by: By, date: Partition) -> Cells | None:
        if (subject, by, date) not in self._read:
            values, rows, *squares = (self._probe.value(date, metric) for metric in _metrics(subject, by))
            if values is None or rows is None:
                return None
            pairs = zip(values, rows, strict=True)
            cells = {tuple(key): cell for (key, value), (_, count) in pairs if (cell := cell_of(subject, value, count))}
            if len(cells) < len(values):
                return None
            for key, total in next(filter(None, squares), ()):
                cells[tuple(key)] = Cell(*cells[tuple(key)][:2], float(total or 0))
            self._read[subject, by, date] = cells
        return self._read[subject, by, date]


def _metrics(subject: Subject, by: By) -> list[Breakdown]:
    return [Breakdown(subject.source, metric, by) for metric in (*subject.metrics, subject.squares) if metric]


def cell_of(subject: Subject, value: Any, rows: Any) -> Cell | None:
    """None for what is no finite number."""
    value, *more = value if isinstance(value, tuple) else (value,)  # distinct values come with their rows
    is_mean = subject.kind in ("mean", "logarithm")
    if value is None:
        return Cell(0, 0 if is_mean else rows or 0)
    if not (is_finite(value) and is_finite(rows)):
        return None
    squares = float(more[0]) * float(rows) if subject.kind == "logarithm" else 0
    return Cell(float(value) * (float(rows) if is_mean else 1), float(rows), squares)


def whole_of(segments: Mapping[Key, Sequence[Cell]]) -> list[Cell]:
    """On each date, all the segments together."""
    return [Cell(*map(sum, zip(*cells, strict=True))) for cells in zip(*segments.values(), strict=True)]
