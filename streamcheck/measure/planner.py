"""The one planner: it merges the metrics of every check, and of many dates, into few statements."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from streamcheck.measure.definitions import Source
from streamcheck.measure.errors import MeasureError
from streamcheck.measure.metrics import Aggregate, Commonest, Computed, Metric, OverGroups, PerSegment
from streamcheck.measure.partition_filter import PartitionFilter
from streamcheck.measure.scans import CommonestScan, GroupScan, LoneScan, Scan, SegmentScan
from streamcheck.measure.scope import Scope
from streamcheck.measure.session import Session
from streamcheck.measure.shortcuts import SHORTCUTS
from streamcheck.measure.zones import check_zone, offsets_of
from streamcheck.values.partitions import Partition

MAX_DATES = 400  # in one statement
FEW_ROWS = 5_000  # below this, one more statement costs more than it saves

T = TypeVar("T")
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
    """It looks at partition columns of text or numbers, and with `shortcuts` at rows, to see which of those pay."""
    plan = Plan()
    session.expect(wanted)
    for source, partitions, metrics in _batches(session, _without_faults(session, wanted, plan)):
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


def _without_faults(session: Session, wanted: Wanted, plan: Plan) -> Wanted:
    """Refuses what cannot be measured rightly on a date, so that it costs the other dates nothing."""
    faults: dict[tuple[Partition, Metric], MeasureError] = {}
    dates_of: dict[Source, list[Partition]] = defaultdict(list)
    for partition, metrics in wanted.items():
        for source in {metric.source for metric in metrics}:
            dates_of[source].append(partition)
    for source, partitions in dates_of.items():
        for partition, fault in _filter_faults(session, source, partitions).items():
            faults |= {(partition, m): fault for m in wanted[partition] if m.source == source and _reads_rows(m)}
        for partition in partitions if session.dialect(source).knows_zone else ():
            for metric in (metric for metric in wanted[partition] if metric.source == source):
                try:
                    check_zone(metric, session.scope(source, partition))
                except MeasureError as error:
                    faults[partition, metric] = error
    plan.refused += [(partition, metric, error) for (partition, metric), error in faults.items()]
    if not faults:
        return wanted
    return {date: [metric for metric in metrics if (date, metric) not in faults] for date, metrics in wanted.items()}


def _reads_rows(metric: Metric) -> bool:
    """The others may not need the filter, and meet its fault if they do."""
    return isinstance(metric, Aggregate | OverGroups | PerSegment | Commonest)


def _filter_faults(session: Session, source: Source, partitions: list[Partition]) -> dict[Partition, MeasureError]:
    """Dates that share a filter are looked at in one statement."""
    sharing: dict[int, tuple[PartitionFilter, list[Partition]]] = {}
    for partition in sorted(partitions) if source.column and source.has_rows else ():
        with suppress(MeasureError):  # each metric will say so
            if found := session.scope(source, partition).partition_filter:
                sharing.setdefault(id(found), (found, []))[1].append(partition)
    faults: dict[Partition, MeasureError] = {}
    for found, dates in sharing.values():
        for start in range(0, len(dates), MAX_DATES):
            faults |= found.faults(dates[start : start + MAX_DATES])
    return faults


def _batches(session: Session, wanted: Wanted) -> Iterator[tuple[Source, tuple[Partition, ...], Sequence[Metric]]]:
    """Dates that want the same metrics of a source go together, where one statement can tell them apart."""
    dates_wanting: dict[tuple[Metric, ...], list[Partition]] = defaultdict(list)
    for partition in sorted(wanted):
        dates_wanting[tuple(wanted[partition])].append(partition)
    for metrics, partitions in dates_wanting.items():
        for (source, together), chosen in _grouped(
            metrics, lambda metric: (metric.source, _spans_dates(metric))
        ).items():
            size = MAX_DATES if together and len(partitions) > 2 else 1  # two plain scans beat one grouped
            for alike in (
                _grouped(partitions, partial(_setting, session, source)).values() if size > 1 else [partitions]
            ):
                for start in range(0, len(alike), size):
                    yield source, tuple(alike[start : start + size]), chosen


def _setting(session: Session, source: Source, partition: Partition) -> Hashable:
    """What the dates of one statement have to share: their files, or an offset that stands in for the time zone."""
    if source.files:
        try:
            return session.scope(source, partition).relation
        except MeasureError as error:
            return error
    return session.dialect(source).knows_zone and offsets_of(source, partition)


def _spans_dates(metric: Metric) -> bool:
    return _reads_rows(metric) and metric.source.column is not None and not metric.dated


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


def _grouped(items: Sequence[T], key: Callable[[T], Any]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
