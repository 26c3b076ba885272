"""From a failure to the number that is broken down by segment."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any, Literal

from streamcheck.causes.columns import Columns
from streamcheck.causes.probe import Probe
from streamcheck.checks.item import Item, Verdict
from streamcheck.checks.volume import select_list
from streamcheck.engines.catalogue import unquoted
from streamcheck.metrics.base import Aggregate, Metric, PerSegment
from streamcheck.metrics.breakdown import CountOnOneDate, SumOfSquares, TopValues
from streamcheck.metrics.comparisons import NumberIs
from streamcheck.metrics.counts import Count, Distinct, Frequencies, Present, Share
from streamcheck.metrics.custom_sql import PlainAggregate, SparkCondition
from streamcheck.metrics.distribution import Commonest
from streamcheck.metrics.predicates import AllOf, AnyOf, Fails, Holds, IsNull, OnColumn, Predicate, Repeated, all_of
from streamcheck.metrics.profile import HasFigure, MeanFigure
from streamcheck.metrics.queries import Expression, expression_metric
from streamcheck.metrics.statistics import (
    CentralMoments,
    Extreme,
    LeastAndGreatest,
    Mean,
    Pearson,
    PopulationVariance,
    Quartiles,
    ShortestAndLongest,
    Sum,
)
from streamcheck.metrics.text import TextIn
from streamcheck.readers.definitions import Definition, Source, Template
from streamcheck.values.calendar import Partition
from streamcheck.values.numbers import exact, is_finite

Kind = Literal["total", "rate", "mean", "logarithm"]
_FEW_VALUES = 50
_LEAST_GAIN = 0.2  # of the largest gain


@dataclass(frozen=True)
class Subject:
    """A `total` adds up over segments. A `rate` counts some of the `rows`. A `mean` is weighted by them.

    So is a mean `logarithm`, which a change of units moves alike in every segment.
    """

    kind: Kind
    value: Aggregate
    rows: Count
    through: str | None = None
    """A column that its cause must have, since the failure is in the mix of that column's values."""
    has_lost_a_value: bool = False
    """That column has, as the check has found."""
    squares: SumOfSquares | None = None
    """Of a column's sum or mean. They show how far a few large rows may have swayed it."""

    @property
    def source(self) -> Source:
        return self.value.source

    @property
    def metrics(self) -> tuple[Aggregate, Count]:
        return self.value, self.rows

    @cached_property
    def counts_repeats(self) -> bool:
        return any(isinstance(part, Repeated) for part in self.value.parts())

    @cached_property
    def counts_nulls(self) -> bool:
        among = set(self.rows.parts())
        tests = [part for part in self.value.parts() if isinstance(part, OnColumn) and part not in among]
        return bool(tests) and all(each in (IsNull(each.column), HasFigure(each.column, "values")) for each in tests)

    @property
    def is_of_amounts(self) -> bool:
        """A few large rows sway it, so it tells less of where a fault is than one that counts rows."""
        return self.kind != "logarithm" and not isinstance(self.value, Count)

    @cached_property
    def adds_up(self) -> bool:
        """Whether a segment's figure follows from those of its parts."""
        if isinstance(self.value, Expression | PlainAggregate):
            return self.kind == "total" and not _has_word(self.value.sql.text, "distinct")
        return isinstance(self.value, Count | Sum | MeanFigure)

    @cached_property
    def columns(self) -> set[str]:
        """Those that it names outside of SQL."""
        ignored = set(self.source.parts())
        return {name for part in self.value.parts() if part not in ignored for name in _names_in(part)}

    def may_be_explained_by(self, column: str, all_columns: Sequence[str]) -> bool:
        """That the rows with a bad value have that value explains nothing. Of a rule on several columns, it may."""
        return not self.reads(column) or (self.kind == "rate" and sum(map(self.reads, all_columns)) > 1)

    def is_about(self, column: str, value: Any) -> bool:
        """Whether the rule itself may be what picks this value."""
        return self.reads(column) and (value is None or _has_word(self._text, str(value)))

    def reads(self, column: str) -> bool:
        return _has_word(self._names, column)

    @cached_property
    def _names(self) -> str:
        return re.sub(r"'[^']*'", "", self._text)

    @cached_property
    def _text(self) -> str:
        """Its columns and SQL, other than those that pick its rows."""
        ignored = {part for each in (self.source, self.rows.where) if each for part in each.parts()}
        return " ".join(name for part in self.value.parts() if part not in ignored for name in _names_in(part))


def _has_word(text: str, word: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE) is not None


def _names_in(part: Definition) -> list[str]:
    if isinstance(part, Template):
        return [part.text]
    names = [getattr(part, "column", None), getattr(part, "other", None), *getattr(part, "columns", ())]
    return [name for name in (*names, *(pair[0] for pair in getattr(part, "keys", ()))) if isinstance(name, str)]


def failed_metric(item: Item, verdict: Verdict, probe: Probe) -> Metric:
    metric = verdict.metric or item.metrics[0]
    whole = metric.metric if isinstance(metric, PerSegment) else metric
    return _simplified(whole, probe, is_condition=item.type == "table")


def subjects_of(
    item: Item, verdict: Verdict, probe: Probe, columns: Columns, date: Partition, earlier: Sequence[Partition]
) -> list[Subject]:
    """To be tried in order. There are none for a query of the user's own, or a rule about the schema or the files."""
    metric = failed_metric(item, verdict, probe)
    if item.offenders and item.offenders.where and verdict.shows_rows:
        return [_rate(item.offenders.source, item.offenders.where, getattr(metric, "where", None))]
    metrics = [metric] if verdict.leads is None else verdict.leads
    return [one for each in metrics for one in _subjects(each, item, verdict, probe, columns, date, earlier)]


def _subjects(
    metric: Metric,
    item: Item,
    verdict: Verdict,
    probe: Probe,
    columns: Columns,
    date: Partition,
    earlier: Sequence[Partition],
) -> list[Subject]:
    source, where = metric.source, getattr(metric, "where", None)
    match metric:
        case Count(where=None, column=None):
            return [Subject("total", metric, metric)]
        case Count(column=None) if where:
            # Rows that should not be there are a rate. Rows that should be, and are not, are a total.
            return [Subject("total", metric, Count(source)) if _has_fallen(verdict) else _rate(source, where, None)]
        case Distinct() if verdict.leads:
            return [Subject("total", Count(source), Count(source), metric.column, has_lost_a_value=True)]
        case Distinct():
            # A few values turn up in every segment, so their counts are far from adding up.
            is_key = (
                max((each for each in (verdict.value, verdict.reference, verdict.bound) if is_finite(each)), default=0)
                > _FEW_VALUES
            )
            return [Subject("total", metric, Count(source, where))] if is_key else []
        case Frequencies() if _has_fallen(verdict) and 0 < verdict.value < 1:  # a share of unique values
            return [_rate(source, all_of(where, Repeated(metric.columns, where)), where)]
        case Present():
            return [_rate(source, all_of(where, IsNull(metric.column)), where)]
        case Share():
            return [_rate(source, all_of(where, Fails(metric.predicate)), where)]
        case Mean():
            return [_mean(metric)]
        case PopulationVariance() | Pearson():
            return [Subject("mean", metric, Count(source, where, metric.column))]
        case MeanFigure():
            return [Subject("logarithm", metric, Count(source, HasFigure(metric.column, metric.figure)))]
        case Sum():
            return [Subject("total", metric, Count(source, where), squares=SumOfSquares(source, metric.column, where))]
        case Quartiles(column=column) | CentralMoments(columns=(column,)):  # what moves these moves the mean
            return [_mean(Mean(source, column, where))]
        case Extreme() | LeastAndGreatest() if not isinstance(metric, ShortestAndLongest):
            return _beyond_the_usual(metric, verdict, probe, date, earlier)
        case Commonest():
            rows = Count(source)
            # Their values go into SQL, and so into the database's log.
            gainers = _gainers(metric, probe, date, earlier) if columns.may_show(unquoted(metric.column), ()) else []
            return [Subject("total", rows, rows, through=unquoted(metric.column)), *gainers]
        case Expression() | PlainAggregate() if item.type != "table" or metric != item.metrics[0]:
            adds_up = (
                re.fullmatch(r"(?is)\W*(sum|count\w*)\s*\(.*", metric.sql.text) and len(_aggregates(metric, probe)) == 1
            )
            summed = re.fullmatch(r'(?i)\s*sum\s*\(\s*"?([^\W\d]\w*)"?\s*\)\s*', metric.sql.text)
            squares = SumOfSquares(source, summed[1]) if summed else None
            return [Subject("total" if adds_up else "mean", metric, Count(source), squares=squares)]
    return []


def _mean(mean: Mean) -> Subject:
    source, column, where = mean.source, mean.column, mean.where
    return Subject("mean", mean, Count(source, where, column), squares=SumOfSquares(source, column, where))


def _has_fallen(verdict: Verdict) -> bool:
    limit = verdict.reference if is_finite(verdict.reference) else verdict.bound
    return is_finite(verdict.value) and is_finite(limit) and (verdict.value < limit or not verdict.value)


def _rate(source: Source, offenders: Predicate | None, among: Predicate | None) -> Subject:
    plain = (OnColumn, AllOf, AnyOf, Fails, Holds, SparkCondition, Template)
    is_plain = offenders is None or all(isinstance(part, plain) for part in offenders.parts())
    return Subject("rate", (Count if is_plain else CountOnOneDate)(source, offenders), Count(source, among))


def _aggregates(metric: Expression | PlainAggregate, probe: Probe) -> list[Any]:
    from sqlglot import exp

    dialect = "spark" if isinstance(metric, PlainAggregate) else probe.session.dialect(metric.source).sqlglot
    selected = [] if metric.sql.dated else select_list(f"SELECT {metric.sql.text}", dialect)
    return list({found: None for each in selected for found in each.find_all(exp.AggFunc)})


def _simplified(metric: Metric, probe: Probe, *, is_condition: bool) -> Metric:
    """The one aggregate of a user's expression. Some, of a plain column, have a metric that tells more."""
    from sqlglot import exp

    if not isinstance(metric, Expression | PlainAggregate) or len(found := _aggregates(metric, probe)) != 1:
        return metric
    [aggregate], source = found, metric.source
    if not isinstance(aggregate.parent, exp.Filter | exp.WithinGroup | exp.Window):
        inner = aggregate.this
        if isinstance(aggregate, exp.Count) and isinstance(inner, exp.Star | exp.Literal):
            return Count(source)
        if isinstance(inner, exp.Distinct) and isinstance(aggregate, exp.Count) and _is_column(*inner.expressions):
            return Distinct(source, inner.expressions[0].name)
        if isinstance(aggregate, exp.Min | exp.Max) and _is_column(inner):
            return Extreme(source, inner.name, None, "MIN" if isinstance(aggregate, exp.Min) else "MAX")
        if isinstance(aggregate, exp.Avg) and _is_column(inner):
            return Mean(source, inner.name)
        if is_condition:
            return expression_metric(source, Template(aggregate.sql(probe.session.dialect(source).sqlglot or None)))
    return metric


def _is_column(node: Any, *more: Any) -> bool:
    from sqlglot import exp

    return isinstance(node, exp.Column) and not node.table and not more


def _beyond_the_usual(
    metric: Extreme | LeastAndGreatest, verdict: Verdict, probe: Probe, date: Partition, earlier: Sequence[Partition]
) -> list[Subject]:
    """An extreme is one row's, which proves nothing about a segment. So the rows beyond its limit are counted."""
    if isinstance(metric, Extreme) and is_finite(verdict.bound):
        probe.measure_on([date], [metric])
        if not is_finite(extreme := probe.value(date, metric)):
            return []
        is_at_bound = exact(extreme) == exact(verdict.bound)
        return _beyond(metric, ("<", ">")[metric.function == "MAX"] + "=" * is_at_bound, verdict.bound)
    ends = LeastAndGreatest(metric.source, metric.column, metric.where)
    probe.measure_on([date, *earlier], [ends])
    pairs: list[Any] = [probe.value(each, ends) or (None, None) for each in (date, *earlier)]
    now, *before = pairs
    before = [pair for pair in before if all(map(is_finite, pair))]
    if not (before and all(map(is_finite, now))):
        return []
    usual = [median(float(pair[end]) for pair in before) for end in (0, 1)]
    if isinstance(metric, Extreme):
        end = int(metric.function == "MAX")
    else:
        end = int(float(now[1]) - usual[1] >= usual[0] - float(now[0]))
    return _beyond(metric, ("<", ">")[end], usual[end])


def _beyond(metric: Extreme | LeastAndGreatest, sign: Any, limit: Any) -> list[Subject]:
    if (number := exact(limit)) is None:
        return []
    return [_rate(metric.source, all_of(metric.where, NumberIs(metric.column, sign, (number,))), metric.where)]


def _gainers(metric: Commonest, probe: Probe, date: Partition, earlier: Sequence[Partition]) -> list[Subject]:
    """The rows with the values that are new, or else with those whose share has grown most."""
    source, column = metric.source, metric.column
    probe.measure_on([date], [top := TopValues(source, column)])
    counts = {value: Count(source, TextIn(column, (value,))) for value in probe.value(date, top) or ()}
    if not counts:
        return []
    probe.measure_on([date, *earlier], [rows := Count(source, None, column), *counts.values()])
    now, *before = (
        {value: (probe.value(each, count) or 0) / total for value, count in counts.items()} if total else {}
        for each in (date, *earlier)
        for total in [probe.value(each, rows)]
    )
    if not (now and (before := [each for each in before if each])):
        return []
    usual = {value: median(each[value] for each in before) for value in now}
    gains = {value: now[value] - usual[value] for value in now}
    most = max(gains.values())
    gaining = [value for value in gains if gains[value] > _LEAST_GAIN * most]
    new = [value for value in gaining if not usual[value]]
    valued = Fails(IsNull(column))
    chosen = new if sum(gains[value] for value in new) >= most / 2 else gaining
    return [_rate(source, all_of(valued, TextIn(column, tuple(chosen))), valued)] if chosen else []
