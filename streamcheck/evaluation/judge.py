"""From what was measured to each item's result."""

import logging
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from streamcheck.checks.item import Item, Point, Recent, Verdict
from streamcheck.engines.database import Statement
from streamcheck.engines.error_messages import describe
from streamcheck.engines.errors import MeasureError, NoFiles, TimedOut, Unavailable
from streamcheck.evaluation.compile import Suite
from streamcheck.evaluation.history import History
from streamcheck.evaluation.privacy import screened, screened_metrics
from streamcheck.evaluation.references import MeasuredReferences
from streamcheck.metrics.base import Metric
from streamcheck.metrics.counts import Count
from streamcheck.readers.definitions import Source, Template
from streamcheck.readers.session import Session
from streamcheck.values.calendar import Partition
from streamcheck.values.messages import ItemResult
from streamcheck.values.numbers import to_json

SAMPLE_ROWS = 5
log = logging.getLogger(__name__)


@dataclass
class EvaluationContext:
    """One date's Evidence, and what judging its items has found so far."""

    suite: Suite
    session: Session
    past: History
    references: MeasuredReferences
    partition: Partition
    unavailable: str | None = None
    timed_out: set[Source] = field(default_factory=set)
    analyzed: dict[str, Any] = field(default_factory=dict)

    @property
    def now(self) -> datetime:
        return self.session.now(self.partition)

    @property
    def forecasts(self) -> int:
        return self.suite.forecasts

    def value(self, metric: Metric) -> Any:
        value = self.past.readings[self.partition][metric.key]
        if isinstance(value, MeasureError):
            raise value.with_traceback(None)
        return value

    def history(self, lookback: Recent) -> list[Point]:
        return self.past.recent(self.partition, lookback)

    def render(self, template: Template) -> str:
        return (
            self.session.scope(self.suite.source, self.partition).render(template) if template.dated else template.text
        )

    def results(self) -> list[ItemResult]:
        results, dataset, readings = [], self.suite.dataset, self.past.readings
        for item in self.suite.items:
            verdict = self._verdict(item)
            if item.analyzer and verdict.status != "error":
                self.analyzed |= screened_metrics(to_json(verdict.metrics), dataset)
            else:
                results.append(screened(self._result(item, verdict), item, dataset, readings, self.partition))
        return results

    def _verdict(self, item: Item) -> Verdict:
        try:
            return item.judge(self)
        except NoFiles as error:
            return Verdict("skip" if self.suite.dataset.allow_empty else "fail", str(error))
        except MeasureError as error:
            if isinstance(error, Unavailable):
                self.unavailable = str(error)
            elif isinstance(error, TimedOut):
                self.timed_out.update(metric.source for metric in item.metrics)
            return Verdict("error", str(error))
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            # A value of a type that no judge foresaw must not cost the other items their verdicts.
            log.debug("could not judge %s of %s", item.item, item.name, exc_info=True)
            return Verdict("error", f"could not judge the value: {describe(error)}")

    def _result(self, item: Item, verdict: Verdict) -> ItemResult:
        failed = verdict.status in ("fail", "warn")
        return ItemResult(
            name=item.name,
            item=item.item,
            type=item.type,
            status="warn" if failed and item.severity == "warn" else verdict.status,
            severity=item.severity,
            value=to_json(verdict.value),
            reference=to_json(verdict.reference),
            reference_partition=verdict.reference_partition.name if verdict.reference_partition else None,
            expected=item.expected if verdict.expected is None else verdict.expected,
            message=verdict.message,
            metrics=to_json(verdict.metrics) if verdict.metrics else {},
            labels=dict(item.labels),
            expected_range=verdict.expected_range,
            failed_rows=verdict.failed_rows if failed else None,
            **(self._offending_rows(item, verdict.offenders) if failed and verdict.offenders else {}),
        )

    def _offending_rows(self, item: Item, offenders: Count) -> dict[str, Any]:
        """The verdict stands even if these cannot be had."""
        scope, shown = self.session.scope(offenders.source, self.partition), {}
        try:
            condition = f"{scope.filter} AND {offenders.where.sql(scope)}" if offenders.where else scope.filter
            shown["sql"] = self.session.for_people(f"SELECT * FROM {scope.relation.sql} WHERE {condition}")
            found = (scope.relation.find(name) for name in self.suite.dataset.sample_columns)
            if columns := [column for column in found if column]:
                query = f"SELECT {', '.join(c.sql for c in columns)} FROM {scope.relation.sql} WHERE {condition}"
                limited = scope.dialect.limit.format(query=query, rows=SAMPLE_ROWS)
                answer = scope.query(Statement(limited, SAMPLE_ROWS, timeout=item.timeout))
                shown["sample"] = to_json([dict(zip(answer.columns, row, strict=True)) for row in answer.rows])
        except MeasureError as error:
            log.warning("no failing rows to show for %s of %s: %s", item.item, item.name, error)
        return shown
