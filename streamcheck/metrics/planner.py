"""The planner, which merges the metrics of every check, and of many dates, into few statements."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache, partial
from typing import Any, TypeVar

from streamcheck.engines.errors import MeasureError
from streamcheck.engines.statement import Statement
from streamcheck.metrics.base import Aggregate, Computed, Metric, OverGroups, PerSegment
from streamcheck.metrics.comparisons import IsNoNumber, IsZero
from streamcheck.metrics.distribution import Commonest
from streamcheck.metrics.elements import lists_in, over_elements
from streamcheck.metrics.predicates import AllOf, Fails, IsNull
from streamcheck.metrics.profile import Profile
from streamcheck.metrics.profile_scan import ProfileScan
from streamcheck.metrics.scans import CommonestScan, GroupScan, LoneScan, Scan, SegmentScan
from streamcheck.metrics.shortcuts import SHORTCUTS, for_few_rows
from streamcheck.readers.definitions import Source, Template
from streamcheck.readers.partition_filter import PartitionFilter
from streamcheck.readers.session import Scope, Session
from streamcheck.values.calendar import Partition
from streamcheck.values.paths import EACH

MAX_DATES = 400  # in one statement
FEW_ROWS = 5_000  # below this, one more statement costs more than it saves
_USES_ZONE = r"from_unixtime|unix_timestamp"

T = TypeVar("T")
Wanted = Mapping[Partition, Collection[Metric]]


@dataclass(frozen=True)
class CheckTimeout:
    """A check's own timeout. Its metrics get statements of their own, so that it times out alone."""

    check: str
    timeout: timedelta


@dataclass
class Plan:
    scans: list[Scan] = field(default_factory=list)
    computed: list[tuple[Scope, Computed]] = field(default_factory=list)
    refused: list[tuple[Partition, Metric, MeasureError]] = field(default_factory=list)
    """Metrics whose SQL cannot even be written, as when a column is missing."""


def make_plan(
    session: Session, wanted: Wanted, limits: Mapping[Metric, CheckTimeout], *, shortcuts: bool = False
) -> Plan:
    """Planning runs small queries: on partition columns of text or numbers, and to see which `shortcuts` pay."""
    plan = Plan()
    session.expect(wanted)
    _look_at_dates(session, wanted)
    for source, partitions, metrics in _batches(session, wanted):
        scope = session.scope(source, partitions[0])
        expected_rows = session.databases.row_counts.get(source, FEW_ROWS) * len(partitions)
        is_small = scope.dialect.splits_distinct and expected_rows < FEW_ROWS
        splits = scope.dialect.splits_distinct and not is_small
        clocks_change = source.has_rows and len(_offsets(scope)) > 1
        shares: dict[tuple[type[Scan], Hashable, CheckTimeout | None, tuple[str, ...]], list[Metric]] = defaultdict(
            list
        )
        for metric in metrics:
            limit = limits.get(metric) if limits else None
            try:
                own = over_elements(scope, lists_in(_names_in_lists(metric), scope))
            except MeasureError as unfit:
                plan.refused += [(partition, metric, unfit) for partition in partitions]
                continue
            if clocks_change and (error := _zone_error(metric, scope)):
                plan.refused += [(partition, metric, error) for partition in partitions]
            elif isinstance(metric, Computed):
                plan.computed.append((own, metric))
            elif shortcuts and not is_small and (shortcut := _shortcut(metric, own, partitions, limit)):
                plan.scans.append(shortcut)
            else:
                measured = for_few_rows(metric, own) if shortcuts and is_small else metric
                shares[*_shape_of(measured, splits), limit, own.lists].append(measured)
        for (kind, _, limit, lists), sharing in shares.items():
            own = over_elements(scope, lists)
            for chunk in _chunks(kind, sharing, own, partitions, plan):
                plan.scans.append(kind(own, partitions, chunk, limit.timeout if limit else None))
    return plan


@lru_cache(maxsize=4096)
def _names_in_lists(metric: Metric) -> tuple[str, ...]:
    """The paths over whose elements a metric is measured. Without any, it is over the table's rows."""
    names = [getattr(metric, "column", None), getattr(metric, "other", None), *getattr(metric, "columns", ())]
    where = getattr(metric, "where", None)
    for test in where.predicates if isinstance(where, AllOf) else [where]:
        match test:  # these filters pick values, and any other picks rows
            case IsZero(column=name) | IsNoNumber(column=name) | Fails(predicate=IsNull(column=name)):
                names.append(name)
    return tuple(name for name in names if name and EACH in name)


def _look_at_dates(session: Session, wanted: Wanted) -> None:
    """Has each filter look at its column once for all of its dates, rather than once for each."""
    dates_of: dict[PartitionFilter, list[Partition]] = defaultdict(list)
    for partition in sorted(wanted):
        for source in {metric.source.key: metric.source for metric in wanted[partition]}.values():
            with suppress(MeasureError):  # each metric will say so
                if found := session.scope(source, partition).partition_filter:
                    dates_of[found].append(partition)
    for found, dates in dates_of.items():
        for start in range(0, len(dates), MAX_DATES):
            found.faults(dates[start : start + MAX_DATES])


def _batches(session: Session, wanted: Wanted) -> Iterator[tuple[Source, tuple[Partition, ...], Sequence[Metric]]]:
    """Dates that want the same metrics of a source go together, where one statement can tell them apart."""
    dates_wanting: dict[tuple[Metric, ...], list[Partition]] = defaultdict(list)
    for partition in sorted(wanted):
        dates_wanting[tuple(wanted[partition])].append(partition)
    for metrics, partitions in dates_wanting.items():
        by_source = _grouped(metrics, lambda metric: (metric.source, _spans_dates(metric)))
        for (source, together), chosen in by_source.items():
            size = MAX_DATES if together and len(partitions) > 2 else 1  # two plain scans beat one grouped
            by_key = _grouped(partitions, partial(_batch_key, session, source) if size > 1 else lambda _: None)
            for alike in by_key.values():
                for start in range(0, len(alike), size):
                    yield source, tuple(alike[start : start + size]), chosen


def _batch_key(session: Session, source: Source, partition: Partition) -> Hashable:
    """Equal for dates that can share a statement. A date that cannot be filtered goes alone, to spoil no other."""
    scope = session.scope(source, partition)
    try:
        if scope.partition_filter and (faults := scope.partition_filter.faults([partition])):
            return str(faults[partition])
        return scope.relation if source.is_embedded else _offsets(scope)
    except MeasureError as error:
        return error


def _spans_dates(metric: Metric) -> bool:
    shareable = isinstance(metric, Aggregate | OverGroups | PerSegment | Commonest | Profile)
    return shareable and metric.source.column is not None and not metric.dated


def _offsets(scope: Scope) -> frozenset[timedelta | None]:
    """The partition's offsets from UTC, on an engine that may know no zones and take an offset in their place."""
    if not scope.dialect.knows_zone:
        return frozenset()
    # From just before its start, since local times that the clocks skipped go with it.
    moments = (end - timedelta(seconds=1) for end in (scope.partition.start, scope.partition.end))
    return frozenset(moment.astimezone(scope.source.calendar.zone).utcoffset() for moment in moments)


def _zone_error(metric: Metric, scope: Scope) -> MeasureError | None:
    """For a date on which the clocks change: an error if a user's SQL would read times at one fixed offset."""
    source, dialect = scope.source, scope.dialect
    try:
        names = [re.escape(column.name) for column in scope.relation.columns or () if column.kind == "timestamptz"]
        texts = [part.text for part in metric.parts() if isinstance(part, Template) and part != source.table]
        texts += [source.column] if source.column and not scope.relation.find(source.column) else []
        uses_zone = re.search(rf"\b({'|'.join([_USES_ZONE, *names])})\b", " ".join(texts), re.IGNORECASE)
        asking = Statement(str(dialect.knows_zone).format(zone=dialect.literal(source.timezone)))
        if not uses_zone or scope.query(asking).rows[0][0]:
            return None
    except MeasureError as error:
        return error
    return MeasureError(
        f"the clocks change on this date, and the server does not know the `timezone` {source.timezone}, "
        "so this SQL would read some times wrongly: load the server's time zone tables"
    )


def _shortcut(
    metric: Metric, scope: Scope, partitions: tuple[Partition, ...], limit: CheckTimeout | None
) -> Scan | None:
    with suppress(MeasureError):  # the plain scan will say what is wrong
        if scope.file_format in ("csv", "jsonl"):
            return None  # each further statement would parse the files again
        for kind in SHORTCUTS:
            if kind.suits(metric, scope):
                shortcut = kind(scope, partitions, (metric,), limit.timeout if limit else None)
                return shortcut if shortcut.is_worth_it() else None
    return None


def _shape_of(metric: Metric, splits_distinct: bool) -> tuple[type[Scan], Hashable]:
    """Metrics of one shape can share a statement."""
    if isinstance(metric, Aggregate):
        return Scan, metric.COSTLY and splits_distinct
    if isinstance(metric, OverGroups):
        return GroupScan, (metric.columns, metric.where)
    if isinstance(metric, PerSegment):
        return SegmentScan, metric.by
    if isinstance(metric, Profile):
        return ProfileScan, metric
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
