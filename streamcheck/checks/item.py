"""What every check compiles to: items, each with its metrics and a pure function from their values to a verdict."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

from streamcheck.checks.baseline import Baseline, BaselineRule
from streamcheck.config.checks import CheckBase
from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.engines.dialects import Dialect
from streamcheck.metrics.base import Metric
from streamcheck.metrics.counts import Count
from streamcheck.readers.databases import connection_dialect
from streamcheck.readers.definitions import Source, Template
from streamcheck.values.calendar import Partition
from streamcheck.values.messages import ItemStatus, Severity

JUDGING_ERRORS = (ArithmeticError, LookupError, TypeError, ValueError)
"""What a value of an unforeseen type can raise. It makes that item `error`, and the others keep their verdicts."""


@dataclass(frozen=True, eq=False)
class DaysBack:
    """Asks for a metric on the date `days` earlier, and for the baselines learnt from further steps of that size."""

    metric: Metric
    own_metric: Metric
    """The same, for the date being checked. They differ if the check's SQL names the date."""
    days: int
    reference: Literal["fresh", "stored", "last_good"]
    rule: BaselineRule


@dataclass(frozen=True)
class Recent:
    """Asks for a metric on the nearest `count` earlier dates that have data."""

    metric: Metric
    count: int
    every: int = 1
    """Only one in this many counts, from the date being checked."""
    is_forecast: bool = False

    @property
    def new_normal_key(self) -> str:
        """Apart from the metric's own, which an `interval` item may have."""
        return f"{self.metric.key}@forecast"


Lookback = DaysBack | Recent


class Point(NamedTuple):
    partition: Partition
    value: Any


class Reference(NamedTuple):
    """What a DaysBack found."""

    partition: Partition
    found: bool
    value: Any = None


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
    def unsettled_before(self) -> int:
        """How many partitions just before this one may still get rows, and so are left out of its history."""

    @property
    def first_judged(self) -> str:
        """The name of the dataset's first date to run."""

    @property
    def excuses_volume(self) -> bool:
        """Whether a change of volume may only warn: on a holiday, or while rows are still arriving."""

    def is_holiday(self, date: Partition) -> bool: ...

    def new_normals(self, metric: Metric) -> Collection[str]:
        """The names of the dates on which a forecast of it failed, and was accepted as the new normal."""

    def value(self, metric: Metric) -> Any: ...

    def history(self, lookback: Recent) -> Sequence[Point]:
        """Newest first. It never holds the date itself, nor an empty partition; a value may be None."""

    def reference(self, lookback: DaysBack) -> Reference:
        """The date one step back, good or bad."""

    def baselines(self, lookback: DaysBack) -> Mapping[str, Baseline]:
        """By segment. There are none if there is no earlier data."""

    def is_gone(self, lookback: DaysBack, date: Partition) -> bool:
        """Whether an earlier date was found to have no rows any more."""

    def render(self, template: Template) -> str: ...


@dataclass(slots=True)  # not frozen, which takes three times as long to make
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
    shows_rows: bool = False
    """Whether to give a query for the item's `offenders`, if it fails."""
    shortfall: bool = False
    """All that is wrong is too little volume, as checks/volume.py defines it."""
    of_volume: bool = False
    """All that is wrong is a change of volume, either way."""
    lasted: int = 0
    """For a forecast, how many of its points ago the fault began."""
    parts: "Mapping[str, Verdict] | None" = None
    """By name, the items that stand in its place, where only the table tells which they are."""
    metric: Metric | None = None
    """The one that it is about, if that is not the item's first."""
    leads: tuple[Metric, ...] | None = None
    """Those in which to look for its cause, if that is not just the one that it is about."""
    bound: Any = None
    """The limit that the value was held to, if there is just one that it broke."""
    broken_bounds: tuple[tuple[str, Any], ...] = ()
    """For a `column` check, the sign and the limit of each."""
    operand: "tuple[Item, Verdict] | None" = None
    """For a composite, the first rule in it that failed."""
    findings: "Sequence[tuple[str, Verdict]]" = ()
    """If it sums up several verdicts, those that failed, each with its name."""
    error: Exception | None = None
    """What made the status `error`, if a measurement did."""

    @property
    def failed(self) -> bool:
        return self.status in ("fail", "warn")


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
    offenders: Count | None = None
    """For a rule about rows, those that break it. It is not measured."""
    forecasts: int = 0
    analyzer: bool = False
    """It gives no verdict: its `metrics` go to the run's, and it shows as an item only if it ends as `error`."""

    @property
    def all_metrics(self) -> tuple[Metric, ...]:
        """With those of earlier dates."""
        return (*self.metrics, *(lookback.metric for lookback in self.lookbacks))


@dataclass(frozen=True)
class CheckContext:
    """What a check is compiled with. Compiling needs no database.

    It raises ConfigError, or UsageError to blame the check's first line.
    """

    config: Config
    dataset: Dataset
    check: CheckBase

    @cached_property
    def params(self) -> dict[str, Any]:
        return self.dataset.params | self.check.params

    @cached_property
    def dialect(self) -> Dialect:
        """That of the check's connection."""
        return connection_dialect(self.config, self.source.connection)

    def template(self, text: str) -> Template:
        return Template.of(text, self.params)

    @cached_property
    def source(self) -> Source:
        """The dataset's partition, as this check's `scope` and `connection` make it."""
        source = Source.of(self.dataset)
        connection = self.check.connection or self.check.conn_id or source.connection
        if source.is_embedded and connection != source.connection:
            source = replace(source, files=None, delta=None, iceberg=None, branch=None, file_options="{}", where=())
        source = replace(source, connection=connection, database=self.check.database)
        return source.whole() if self.check.scope == "table" else source

    def table(self, name: str, date_column: str | None = None) -> Source:
        """A table that the check names: all of it, or the date's rows if `date_column` is given."""
        connection = self.check.connection or self.check.conn_id or self.dataset.connection or self.source.connection
        calendar, partition = self.dataset.calendar, self.dataset.partition
        source = Source(connection, self.check.database, self.template(name)).on(calendar)
        if date_column is None or self.check.scope == "table":
            return source.whole()
        if partition is None or partition.column != date_column:
            return replace(source, column=date_column)
        return replace(source, column=date_column, hour_column=partition.hour_column, format=partition.format)

    def rows(self, table: str | None, *clauses: str | None) -> Source:
        """For checks that take Airflow's `table` and `partition_clause`."""
        source = self.table(table) if table else self.source
        templates = (self.template(clause) for clause in clauses if clause)
        return source.narrowed(*(template for template in templates if template.text.strip()))

    def dated_source(self, table: str | None, date_column: str | None) -> Source:
        """For checks that compare dates, and take Airflow's `table` and `date_filter_column`."""
        if table:
            return self.table(table, date_column or "ds")
        if date_column in (None, self.source.column) or self.check.scope == "table":
            return self.source
        return replace(self.source, column=date_column, hour_column=None, format=None, has_past=True)

    def item(
        self,
        item: str,
        metrics: Iterable[Metric],
        judge: Callable[[Evidence], Verdict],
        expected: str = "",
        *,
        lookbacks: Iterable[Lookback] = (),
        labels: Mapping[str, str] | None = None,
        templates: Iterable[Template] = (),
        offenders: Count | None = None,
        forecasts: int = 0,
        analyzer: bool = False,
    ) -> Item:
        """`metrics` are those of the date itself. They must include those that later dates will look back on."""
        check = self.check
        return Item(
            name=check.name,
            item=item,
            type=check.type,
            metrics=tuple(metrics),
            judge=judge,
            expected=expected,
            lookbacks=tuple(lookbacks),
            severity=check.severity,
            labels={**check.labels, **(labels or {})},
            timeout=check.timeout,
            templates=tuple(templates),
            offenders=offenders,
            forecasts=forecasts,
            analyzer=analyzer,
        )
