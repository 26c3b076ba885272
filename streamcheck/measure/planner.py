"""The one planner: it merges the metrics of every check, and of many dates, into few statements."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from streamcheck.measure.definitions import Source
from streamcheck.measure.errors import MeasureError
from streamcheck.measure.metrics import Aggregate, Commonest, Computed, Metric, OverGroups, PerSegment
from streamcheck.measure.scans import CommonestScan, GroupScan, LoneScan, Scan, SegmentScan
from streamcheck.measure.scope import Scope
from streamcheck.measure.session import Session
from streamcheck.measure.shortcuts import SHORTCUTS
from streamcheck.values.partitions import Partition

MAX_DATES = 400  # in one statement
FEW_ROWS = 5_000  # below this, one more statement costs more than it saves

Wanted = Mapping[Partition, Collection[Metric]]


@dataclass(frozen=True)
class TimeLimit:
    """A check's own timeout. Its metrics get statements of their own, so that it times out alone."""

    check: str
    timeout: timedelta


@dataclass
class Plan:
    scans: list[Scan] = field(default_factory=list)
    computed: list[tuple[Scope, Computed]] = field(default_factory=list)
    refused: list[tuple[Partition, Metric, MeasureError]] = field(default_factory=list)
    """Metrics whose SQL cannot even be written, as when a column is missing."""


def make_plan(session: Session, wanted: Wanted, limits: Mapping[Metric, TimeLimit], *, shortcuts: bool = False) -> Plan:
    """Only with `shortcuts` does planning read rows, to see which of them pay."""
    plan = Plan()
    for source, partitions, metrics in _batches(wanted):
        scope = session.scope(source, partitions[0])
        splits = scope.dialect.splits_distinct and session.last_rows.get(source, FEW_ROWS) * len(partitions) >= FEW_ROWS
        shares: dict[tuple[type[Scan], Hashable, TimeLimit | None], list[Metric]] = defaultdict(list)
        for metric in metrics:
            limit = limits.get(metric) if limits else None
            if isinstance(metric, Computed):
                plan.computed.append((scope, metric))
            elif shortcuts and (shortcut := _shortcut(metric, scope, partitions, limit)):
                plan.scans.append(shortcut)
            else:
                shares[*_shape_of(metric, splits), limit].append(metric)
        for (kind, _, limit), sharing in shares.items():
            for chunk in _chunks(kind, sharing, scope, partitions, plan):
                plan.scans.append(kind(scope, partitions, chunk, limit.timeout if limit else None))
    return plan


def _batches(wanted: Wanted) -> Iterator[tuple[Source, tuple[Partition, ...], Sequence[Metric]]]:
    """Dates that want the same metrics of a source go together, where one statement can tell them apart."""
    dates_wanting: dict[tuple[Metric, ...], list[Partition]] = defaultdict(list)
    for partition in sorted(wanted):
        dates_wanting[tuple(wanted[partition])].append(partition)
    for metrics, partitions in dates_wanting.items():
        for (source, together), chosen in _grouped(
            metrics, lambda metric: (metric.source, _spans_dates(metric))
        ).items():
            size = MAX_DATES if together and len(partitions) > 2 else 1  # two plain scans beat one grouped
            for start in range(0, len(partitions), size):
                yield source, tuple(partitions[start : start + size]), chosen


def _spans_dates(metric: Metric) -> bool:
    shareable = isinstance(metric, Aggregate | OverGroups | PerSegment | Commonest)
    return shareable and metric.source.column is not None and not metric.dated


def _shortcut(metric: Metric, scope: Scope, partitions: tuple[Partition, ...], limit: TimeLimit | None) -> Scan | None:
    try:
        for kind in SHORTCUTS:
            if kind.suits(metric, scope):
                shortcut = kind(scope, partitions, (metric,), limit.timeout if limit else None)
                return shortcut if shortcut.is_worth_it() else None
    except MeasureError:
        pass  # the plain scan will say what is wrong
    return None


def _shape_of(metric: Metric, splits_distinct: bool) -> tuple[type[Scan], Hashable]:
    """Metrics of one shape can share a statement."""
    if isinstance(metric, Aggregate):
        return Scan, metric.COSTLY and splits_distinct
    if isinstance(metric, OverGroups):
        return GroupScan, (metric.columns, metric.where)
    if isinstance(metric, PerSegment):
        return SegmentScan, metric.by
    return CommonestScan if isinstance(metric, Commonest) else LoneScan, metric


def _chunks(
    kind: type[Scan], metrics: list[Metric], scope: Scope, partitions: tuple[Partition, ...], plan: Plan
) -> Iterator[tuple[Metric, ...]]:
    """Splits metrics at the engine's limit on columns, and sets aside those that cannot be written."""
    chunk: list[Metric] = []
    width = 0
    for metric in metrics:
        try:
            needs = 1 if kind is LoneScan else len(kind.expressions(metric, scope))
        except MeasureError as error:
            plan.refused += [(partition, metric, error) for partition in partitions]
            continue
        if chunk and width + needs > scope.dialect.max_columns:
            yield tuple(chunk)
            chunk, width = [], 0
        chunk.append(metric)
        width += needs
    if chunk:
        yield tuple(chunk)


def _grouped(metrics: Sequence[Metric], key: Callable[[Metric], Any]) -> dict[Any, list[Metric]]:
    groups = defaultdict(list)
    for metric in metrics:
        groups[key(metric)].append(metric)
    return groups
