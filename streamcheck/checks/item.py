"""What every check compiles to: metrics, and a pure function from their values to a verdict."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple, Protocol

from streamcheck.metrics.base import Metric
from streamcheck.metrics.counts import Count
from streamcheck.readers.definitions import Template
from streamcheck.values.calendar import Partition
from streamcheck.values.messages import ItemStatus, Severity

# A fault is given in to once it has lasted this many days, and this many references.
LASTING_DAYS = 28
FEWEST_REFERENCES = 4


@dataclass(frozen=True)
class DaysBack:
    """Asks for a metric on the date `days` earlier. With `last_good`, also on further steps of that size."""

    metric: Metric
    days: int
    reference: Literal["fresh", "stored", "last_good"] = "fresh"

    @property
    def patience(self) -> int:
        """How many steps a fault lasts before it is given in to."""
        return max(FEWEST_REFERENCES, math.ceil(LASTING_DAYS / self.days))

    @property
    def depths(self) -> tuple[int, ...]:
        """How many steps `last_good` looks back. The first is enough if they are all healthy."""
        return tuple(times * (self.patience + 1) for times in (1, 2, 4))


@dataclass(frozen=True)
class Recent:
    """Asks for a metric on the nearest `count` earlier dates that have data."""

    metric: Metric
    count: int


Lookback = DaysBack | Recent


class Point(NamedTuple):
    partition: Partition
    value: Any


class Step(NamedTuple):
    """A date that lies a whole number of a DaysBack's steps from another."""

    number: int
    """-1 is the nearest before it."""
    partition: Partition
    value: Any


class Reference(NamedTuple):
    """What a DaysBack found."""

    partition: Partition
    found: bool
    value: Any = None


class References(Protocol):
    """What a DaysBack can be asked."""

    def nearest(self, lookback: DaysBack, date: Partition) -> Reference:
        """The date one step before `date`, whatever it is like."""

    def steps(self, lookback: DaysBack, date: Partition, depth: int) -> Sequence[Step]:
        """The dates with data, up to `depth` steps before `date`, the nearest first. Values may be stored ones."""

    def measure_again(self, lookback: DaysBack, dates: Iterable[Partition]) -> bool:
        """Replace stored values with fresh ones. Returns whether any has changed."""

    def is_gone(self, lookback: DaysBack, date: Partition) -> bool:
        """Whether a date was found to have no rows any more."""

    def is_judged(self, date: Partition) -> bool:
        """False before the first date that has run or is being judged now: nothing can have failed then."""

    def new_normals(self, metric: Metric) -> Mapping[Partition, Any]:
        """The metric's value on each date that was accepted as the new normal for it."""


class Evidence(Protocol):
    """What was measured for one date. A MeasureError that a judge lets through makes its item `error`."""

    @property
    def partition(self) -> Partition: ...

    @property
    def now(self) -> datetime:
        """The earlier of the clock and the date's deadline."""

    @property
    def forecasts(self) -> int:
        """How many forecasts the dataset's items make in all, for sharing out its false alarms."""

    @property
    def references(self) -> References: ...

    def value(self, metric: Metric) -> Any: ...

    def history(self, lookback: Recent) -> Sequence[Point]:
        """Newest first. It never holds the date itself, nor an empty partition; a value may be None."""

    def render(self, template: Template) -> str: ...


@dataclass(frozen=True)
class Verdict:
    """A judge says `fail` whatever the severity; that is applied afterwards. Values need not be fit for JSON."""

    status: ItemStatus
    message: str = ""
    value: Any = None
    expected: str | None = None
    """By default the item's."""
    reference: Any = None
    reference_partition: Partition | None = None
    expected_range: tuple[float, float] | None = None
    metrics: Mapping[str, Any] = field(default_factory=dict)
    failed_rows: int | None = None
    offenders: Count | None = None
    """The rows to show a query for, if the item fails. It is not measured."""


def passes_if(condition: bool) -> ItemStatus:
    return "pass" if condition else "fail"


@dataclass(frozen=True)
class Item:
    """One line of a run's result. Make one with `CheckContext.item`."""

    name: str
    item: str
    type: str
    metrics: tuple[Metric, ...]
    judge: Callable[[Evidence], Verdict]
    expected: str = ""
    lookbacks: tuple[Lookback, ...] = ()
    severity: Severity = "error"
    labels: Mapping[str, str] = field(default_factory=dict)
    timeout: timedelta | None = None
    templates: tuple[Template, ...] = ()
    """Those that the judge renders itself, so that they can be tried when the config is read."""
    forecasts: int = 0
    analyzer: bool = False
    """It gives no verdict: its `metrics` go to the run's, and it shows as an item only if it ends as `error`."""
