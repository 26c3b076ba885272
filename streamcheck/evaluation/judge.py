"""From what was measured to each item's verdict and result. Nothing here measures or stores."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from streamcheck.checks.baseline import Baseline
from streamcheck.checks.item import JUDGING_ERRORS, DaysBack, Item, Point, Recent, Reference, Verdict
from streamcheck.engines.error_messages import describe
from streamcheck.engines.errors import MeasureError, NoFiles
from streamcheck.evaluation.compile import Suite
from streamcheck.evaluation.history import History
from streamcheck.evaluation.lookbacks import Lookbacks
from streamcheck.metrics.base import Metric
from streamcheck.readers.definitions import Template
from streamcheck.values.calendar import Partition
from streamcheck.values.messages import ItemResult
from streamcheck.values.numbers import to_json

log = logging.getLogger(__name__)


@dataclass
class EvaluationContext:
    """One date's Evidence."""

    suite: Suite
    partition: Partition
    now: datetime
    _history: History
    _lookbacks: Lookbacks
    _render: Callable[[Template, Partition], str]

    def __post_init__(self) -> None:
        self.forecasts, self._readings = self.suite.forecasts, self._history.readings[self.partition]

    def value(self, metric: Metric) -> Any:
        value = self._readings[metric.key]
        if isinstance(value, MeasureError):
            raise value.with_traceback(None)
        return value

    def history(self, lookback: Recent) -> list[Point]:
        return self._lookbacks.recent(self.partition, lookback)

    def reference(self, lookback: DaysBack) -> Reference:
        return self._lookbacks.reference(self.partition, lookback)

    def baselines(self, lookback: DaysBack) -> Mapping[str, Baseline]:
        return self._lookbacks.baselines(self.partition, lookback)

    def is_gone(self, lookback: DaysBack, date: Partition) -> bool:
        return self._history.is_empty(date, lookback.metric.source)

    def render(self, template: Template) -> str:
        return self._render(template, self.partition) if template.dated else template.text


def judge(item: Item, context: EvaluationContext) -> Verdict:
    try:
        return item.judge(context)
    except NoFiles as error:
        return Verdict("skip" if context.suite.dataset.allow_empty else "fail", str(error))
    except MeasureError as error:
        return Verdict("error", str(error), error=error)
    except JUDGING_ERRORS as error:
        log.debug("could not judge %s of %s", item.item, item.name, exc_info=True)
        return Verdict("error", f"could not judge the value: {describe(error)}")


def result_of(item: Item, verdict: Verdict) -> ItemResult:
    return ItemResult(
        name=item.name,
        item=item.item,
        type=item.type,
        status="warn" if verdict.failed and item.severity == "warn" else verdict.status,
        severity=item.severity,
        value=to_json(verdict.value),
        reference=to_json(verdict.reference),
        reference_partition=verdict.reference_partition.name if verdict.reference_partition else None,
        expected=item.expected if verdict.expected is None else verdict.expected,
        message=verdict.message,
        metrics=to_json(verdict.metrics) if verdict.metrics else {},
        labels=dict(item.labels),
        expected_range=verdict.expected_range,
        failed_rows=verdict.failed_rows if verdict.failed else None,
    )
