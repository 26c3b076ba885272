"""Running a plan, so that one broken metric leaves the others their values."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

from streamcheck.engines.error_messages import describe
from streamcheck.engines.errors import MeasureError, NoFiles, TimedOut, Unavailable
from streamcheck.engines.statement import Answer
from streamcheck.metrics.base import Metric
from streamcheck.metrics.counts import Count
from streamcheck.metrics.planner import CheckTimeout, Plan, Wanted, make_plan
from streamcheck.metrics.scans import Scan
from streamcheck.metrics.shortcuts import Shortcut
from streamcheck.metrics.statistics import no_numbers
from streamcheck.metrics.strays import stray_counts
from streamcheck.readers.definitions import Source
from streamcheck.readers.session import Session
from streamcheck.values.calendar import Partition

Readings = dict[Partition, dict[str, Any]]
"""By date and metric key: a value, or the MeasureError that stands in its place."""


def measure(
    session: Session, wanted: Wanted, limits: Mapping[Metric, CheckTimeout] | None = None, *, skip_empty: bool = False
) -> Readings:
    """Plans and runs the statements for `wanted`. Raises only Cancelled.

    With `skip_empty`, a date whose row count is 0 may get None for its other metrics, which saves a statement.
    """
    strays, limits = list(stray_counts(session, wanted)), dict(limits or {})
    for partition, metric, _, count in strays:
        wanted = {**wanted, partition: list(dict.fromkeys([*wanted[partition], count]))}
        limits |= {count: limits[metric]} if metric in limits else {}
    readings = _run(session, make_plan(session, wanted, limits, shortcuts=True), skip_empty)
    for partition, metric, name, count in strays:
        if found := readings[partition][count.key]:
            readings[partition][metric.key] = found if isinstance(found, MeasureError) else no_numbers(name, found)
    _follow_up(session, wanted, limits, readings)
    return readings


def _follow_up(session: Session, wanted: Wanted, limits: Mapping[Metric, CheckTimeout], readings: Readings) -> None:
    """Where a metric has answered with another metric, it takes that one's value."""
    asked = [
        (partition, metric, further)
        for partition, metrics in wanted.items()
        for metric in metrics
        if isinstance(further := readings[partition].get(metric.key), Metric)
    ]
    if asked:
        session.databases.repeating.update(metric.key for _, metric, further in asked if further == metric)
        more = {partition: [each[2] for each in group] for partition, group in groupby(asked, itemgetter(0))}
        answers = measure(session, more, {further: limits[metric] for _, metric, further in asked if metric in limits})
        for partition, metric, further in asked:
            readings[partition][metric.key] = answers[partition][further.key]


def _run(session: Session, plan: Plan, skip_empty: bool) -> Readings:
    runner = _Runner(session, skip_empty)
    for partition, metric, error in plan.refused:
        runner.fail([partition], [metric], error)
    try:
        runner.waiting += plan.scans
        runner.start_more()
        for scope, computed in plan.computed:
            try:
                runner.readings[scope.partition][computed.key] = computed.compute(scope)
            except MeasureError as error:
                runner.fail([scope.partition], [computed], error)
        runner.finish()
    except BaseException:
        session.abandon()
        wait(runner.running)
        raise
    return runner.readings


@lru_cache(maxsize=4096)
def row_count(source: Source) -> Count:
    return Count(source)


class _Runner:
    def __init__(self, session: Session, skip_empty: bool) -> None:
        self.session, self.skip_empty = session, skip_empty
        self.readings: Readings = defaultdict(dict)
        self.waiting: list[Scan] = []
        self.running: dict[Future[Answer], Scan] = {}
        self.copies: dict[Scan, list[Partition]] = {}
        """For a scan of one empty date, the other empty dates that take its values."""

    def start_more(self) -> None:
        while self.waiting:
            scan = self.waiting[0]
            try:
                database = self.session.database(scan.scope.source)
                # Half is left for other datasets, so that a slow one holds up no other.
                if len(self.running) >= max(1, database.settings.max_connections // 2):
                    return
                self.running[self.session.submit(scan.scope.source, scan.scope.in_zone(scan.statement()))] = scan
            except MeasureError as error:
                self.fail(self._dates_of(scan), scan.metrics, error)
            del self.waiting[0]

    def finish(self) -> None:
        while self.running:
            for future in wait(self.running, return_when=FIRST_COMPLETED).done:
                scan = self.running.pop(future)
                try:
                    self._keep(scan, future.result())
                except MeasureError as error:
                    self._narrow_down(scan, error)
                except (ArithmeticError, LookupError, TypeError, ValueError) as error:
                    self._narrow_down(scan, MeasureError(f"could not read the database's answer: {describe(error)}"))
            self.start_more()

    def fail(self, partitions: Iterable[Partition], metrics: Iterable[Metric], error: MeasureError) -> None:
        for metric in metrics:
            has_value = isinstance(error, NoFiles) and metric.WITHOUT_FILES is not NoFiles
            for partition in partitions:
                self.readings[partition][metric.key] = metric.WITHOUT_FILES if has_value else error

    def _keep(self, scan: Scan, answer: Answer) -> None:
        unanswered = dict.fromkeys(scan.partitions)
        copies, rows = self.copies.get(scan, ()), row_count(scan.scope.source)
        for partition, measurements in groupby(list(scan.read(answer)), itemgetter(0)):
            unanswered.pop(partition, None)
            values = {metric.key: value for _, metric, value in measurements}
            if count := values.get(rows.key):
                self.session.databases.row_counts[rows.source] = count
            for date in (partition, *copies):
                self.readings[date] |= values
        if unanswered and isinstance(scan, Shortcut):
            self.waiting.append(scan.plain().on(tuple(unanswered)))
        elif unanswered and self.skip_empty and rows in scan.metrics:
            for date in unanswered:
                self.readings[date] |= {metric.key: None for metric in scan.metrics} | {rows.key: 0}
        elif unanswered:
            # Only the engine knows what an aggregate makes of no rows, but that is the same on every date.
            first, *others = unanswered
            self.waiting.append(replace(scan.on((first,)), no_rows=True))
            self.copies[self.waiting[-1]] = others

    def _narrow_down(self, scan: Scan, error: MeasureError) -> None:
        """Runs a failed scan again in parts, until the error is left with the metric and the date that cause it."""
        if isinstance(error, Unavailable):
            for other in [other for other in self.waiting if other.scope.source == scan.scope.source]:
                self.waiting.remove(other)
                self.fail(self._dates_of(other), other.metrics, error)
        halves: list[Scan] = []
        if isinstance(error, TimedOut) and len(scan.partitions) > 1:
            halves = [scan.on((partition,)) for partition in scan.partitions]  # the limit is meant for one date
        elif not isinstance(error, Unavailable | TimedOut):
            halves = [scan.plain()] if isinstance(scan, Shortcut) else scan.halves()
        if not halves:
            self.fail(self._dates_of(scan), scan.metrics, error)
        if scan in self.copies:
            self.copies |= dict.fromkeys(halves, self.copies[scan])
        self.waiting += halves

    def _dates_of(self, scan: Scan) -> list[Partition]:
        return [*scan.partitions, *self.copies.get(scan, ())]
