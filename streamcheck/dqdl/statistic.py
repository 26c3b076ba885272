"""A number under one of Glue's metric names, and how it comes from measured metrics."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from streamcheck.checks.item import Evidence, Point, Recent
from streamcheck.dqdl.errors import NoValue
from streamcheck.engines.errors import MeasureError, NoColumn
from streamcheck.metrics.base import Metric
from streamcheck.metrics.comparisons import is_finite
from streamcheck.metrics.predicates import Predicate
from streamcheck.values.numbers import Exact, exact


class Values(Protocol):
    """The part of Evidence that today's numbers need."""

    def value(self, metric: Metric) -> Any: ...


@dataclass(frozen=True)
class Statistic:
    """Its functions take the values of `metrics`, in order."""

    name: str
    metrics: tuple[Metric, ...]
    formula: Callable[..., Any]
    """Gives None if there are no values to work on. It may raise NoValue."""
    detail: Callable[..., str] | None = None
    """Says in words what stands behind the number."""
    failed_rows: Callable[..., int] | None = None
    offenders: Predicate | None = None
    """Picks those rows."""
    undefined_when: str = "every value is NULL"
    optional: bool = False
    """It applies to some types of column only. For the others its metric is (), and it is passed over."""
    doubt: str = ""
    """Why a missing column may be the rule's fault and not the data's, which makes it an error."""

    def inputs(self, evidence: Values) -> list[Any]:
        try:
            return [evidence.value(metric) for metric in self.metrics]
        except NoColumn as error:
            raise MeasureError(f"{error}, and {self.doubt}") if self.doubt else error from None

    def value(self, evidence: Values) -> Exact | None:
        return exact(self.formula(*self.inputs(evidence)))

    def lookbacks(self, count: int) -> list[Recent]:
        return [Recent(metric, count) for metric in self.metrics if count]

    def history(self, evidence: Evidence, count: int) -> list[Point]:
        """Its finite values on the nearest `count` earlier dates that have data, the newest first."""
        series = [evidence.history(lookback) for lookback in self.lookbacks(count)]
        others = [dict(points) for points in series[1:]]
        points = []
        for date, first in series[0] if series else ():
            if not others or all(date in values for values in others):
                with suppress(NoValue):
                    points.append(Point(date, exact(self.formula(first, *(values[date] for values in others)))))
        return [point for point in points if point.value is not None and is_finite(point.value)]


def applicable(statistics: Sequence[Statistic], evidence: Values) -> list[Statistic]:
    """Without the optional ones that do not suit their column. Raises NoColumn if that leaves none."""
    suitable = [each for each in statistics if not (each.optional and () in each.inputs(evidence))]
    if statistics and not suitable:
        raise NoColumn(f"{statistics[0].name} cannot be worked out for a column of this type")
    return suitable


def named_values(statistics: Sequence[Statistic], evidence: Values) -> dict[str, Exact]:
    """Those that have a value."""
    values = {}
    for statistic in applicable(statistics, evidence):
        with suppress(NoValue):
            values[statistic.name] = statistic.value(evidence)
    return {name: value for name, value in values.items() if value is not None}
