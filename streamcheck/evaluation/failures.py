"""What a failed item's result gains once it has been judged: SQL, a sample and a cause."""

import logging
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from streamcheck.checks.item import Item, Verdict
from streamcheck.config.dataset import Dataset
from streamcheck.engines.errors import MeasureError
from streamcheck.engines.statement import Statement
from streamcheck.metrics.comparisons import NumberIs
from streamcheck.metrics.counts import Count
from streamcheck.metrics.dates import Day, MomentIs
from streamcheck.metrics.planner import make_plan
from streamcheck.metrics.predicates import AllOf, Fails, IsNull, Predicate, all_of
from streamcheck.metrics.statistics import Extreme
from streamcheck.readers.session import Session
from streamcheck.values.calendar import Partition
from streamcheck.values.messages import ItemResult, Reason
from streamcheck.values.numbers import exact, is_number, to_json
from streamcheck.values.paths import EACH
from streamcheck.values.secrets import redact
from streamcheck.values.time_limit import Cancelled

if TYPE_CHECKING:
    from streamcheck.causes.probe import Probe

SAMPLE_ROWS = 5
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Budget:
    """For the causes of one evaluation, however many dates it has."""

    dates: int
    failures: int
    """On each of them."""
    statements: int
    """One that is billed by the scan counts twice."""
    time: timedelta
    explains_all: bool = False
    """Even failures that are expected, and with a ranking where there is no cause."""


ON_A_RUN = Budget(dates=3, failures=20, statements=80, time=timedelta(seconds=30))
ON_REQUEST = Budget(dates=1, failures=100, statements=400, time=timedelta(minutes=5), explains_all=True)


class BackfillAllowance:
    """A backfill is many evaluations, so its dates are counted across them. Thread-safe."""

    DATES = 10
    PERIOD = timedelta(hours=1)

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._taken: dict[str, list[datetime]] = {}

    def take(self, dataset: str, dates: int, now: datetime) -> int:
        """How many of that many dates may be explained."""
        with self._lock:
            recent = [each for each in self._taken.get(dataset, ()) if now - each < self.PERIOD]
            allowed = min(dates, self.DATES - len(recent))
            self._taken[dataset] = recent + [now] * allowed
        return allowed


def sql_and_sample(session: Session, dataset: Dataset, date: Partition, item: Item, verdict: Verdict) -> dict[str, Any]:
    item, verdict = verdict.operand or (item, verdict)
    shown: dict[str, Any] = {}
    try:
        if rows := item.offenders if verdict.shows_rows and item.offenders else _beyond_bounds(item, verdict):
            _add_rows(shown, session, dataset, date, rows, item.timeout)
        elif item.metrics:
            shown["sql"] = _measurement(session, date, item, verdict)
    except MeasureError as error:
        log.log(
            logging.WARNING if verdict.shows_rows else logging.DEBUG,
            "no failing rows to show for %s of %s: %s",
            item.item,
            item.name,
            error,
        )
    return shown


def _beyond_bounds(item: Item, verdict: Verdict) -> Count | None:
    """The rows that keep a `column` check's minimum or maximum from its bounds.

    They are not the item's `offenders`, which a quarantine would take.
    """
    metric = item.metrics[0] if verdict.broken_bounds else None
    if not isinstance(metric, Extreme) or verdict.value is None or EACH in metric.column:
        return None
    column, within = metric.column, list[Predicate]()
    for sign, limit in verdict.broken_bounds:
        if sign == "=":  # an extreme that falls short of it has no rows at fault
            sign = ">=" if metric.function == "MIN" else "<="
            if not _is_past(verdict.value, limit, metric):
                return None
        if is_number(verdict.value) and (number := exact(limit)) is not None:
            within.append(NumberIs(column, sign, (number,)))
        elif _is_day(limit) and _is_day(verdict.value):
            within.append(MomentIs(column, sign, (Day(str(limit)),), metric.source.timezone))
        else:
            return None
    return Count(metric.source, all_of(metric.where, Fails(IsNull(column)), Fails(AllOf(tuple(within)))))


def _is_past(value: Any, limit: Any, metric: Extreme) -> bool:
    pair: tuple[Any, Any] = (exact(value), exact(limit)) if is_number(value) else (str(value), str(limit))
    return None not in pair and sorted(pair)[metric.function == "MAX"] == pair[0]


def _is_day(value: Any) -> bool:
    return re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)) is not None


def _add_rows(
    shown: dict[str, Any], session: Session, dataset: Dataset, date: Partition, rows: Count, timeout: timedelta | None
) -> None:
    scope = session.scope(rows.source, date)
    condition = f"{scope.filter} AND {rows.where.sql(scope)}" if rows.where else scope.filter
    shown["sql"] = session.for_people(f"SELECT * FROM {scope.relation.sql} WHERE {condition}")
    if columns := [column for column in map(scope.find, dataset.sample_columns) if column]:
        query = f"SELECT {', '.join(c.sql for c in columns)} FROM {scope.relation.sql} WHERE {condition}"
        answer = scope.query(Statement(scope.dialect.limited(query, SAMPLE_ROWS), SAMPLE_ROWS, timeout=timeout))
        names = [column.name for column in columns]
        shown["sample"] = to_json([dict(zip(names, row, strict=True)) for row in answer.rows])


def _measurement(session: Session, date: Partition, item: Item, verdict: Verdict) -> str:
    """A rule about the columns or the files has no statement, and gets one that shows the columns."""
    metric = verdict.metric or item.metrics[0]
    if scans := make_plan(session, {date: [metric]}, {}).scans:
        return session.for_people(scans[0].statement().sql)
    relation = session.scope(metric.source, date).relation
    return session.for_people(f"SELECT * FROM {relation.sql_for_users} WHERE {relation.no_rows}")


def reasons_for(
    failed: Sequence[tuple[Item, Verdict, ItemResult]],
    dataset: Dataset,
    date: Partition,
    probe: "Probe",
    is_open: Callable[[Partition], bool],
    budget: Budget,
) -> list[Reason]:
    """Each has its result, with the cause added. Raises only Cancelled."""
    from streamcheck.causes.search import Failure, explain

    failures = [Failure(*(verdict.operand or (item, verdict))) for item, verdict, _ in failed]
    try:
        explain(failures, dataset, date, probe, is_open, ranks_all=budget.explains_all)
    except Cancelled:
        raise
    except Exception as error:  # noqa: BLE001 - no fault in explaining a verdict may cost the verdict
        # Only our own errors are known to hold no row's value.
        probe.gaps.append(str(error) if isinstance(error, MeasureError) else f"it ended with {type(error).__name__}")
        log.warning("could not look for the cause in %s on %s: %s", dataset.name, date, probe.gaps[-1])
    reasons = []
    for failure, (*_, result) in zip(failures, failed, strict=True):
        message = "; ".join([result.message, *map(redact, failure.remarks)])
        reasons.append(
            Reason(
                item=result.model_copy(update={"cause": failure.cause, "message": message}),
                compared_with=[each.name for each in failure.compared_with],
                segments=failure.segments,
                values=[each for each in failure.values if redact(each.value) == each.value],
            )
        )
    return reasons
