"""From what was measured to each item's verdict and result. Nothing here measures or stores."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from streamcheck.checks.baseline import Baseline, is_level
from streamcheck.checks.item import JUDGING_ERRORS, DaysBack, Item, Point, Recent, Reference, Verdict
from streamcheck.checks.volume import is_of_every_row
from streamcheck.engines.error_messages import describe
from streamcheck.engines.errors import MeasureError, NoColumn, NoFiles
from streamcheck.evaluation.compile import Suite
from streamcheck.evaluation.history import History
from streamcheck.evaluation.lookbacks import Lookbacks
from streamcheck.metrics.base import Metric
from streamcheck.metrics.counts import Columns
from streamcheck.metrics.measure import row_count
from streamcheck.readers.definitions import Template
from streamcheck.values.calendar import Partition
from streamcheck.values.messages import MOST_FINDINGS, Finding, ItemResult
from streamcheck.values.numbers import is_finite, to_json

_NEAREST = 7
_LEAST_PART_OF_ROWS = 0.25  # late rows may be larger than the others, but hardly four times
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

    @property
    def unsettled_before(self) -> int:
        return self._history.settling.open_before(self.partition)

    @property
    def first_judged(self) -> str:
        return self._lookbacks.first_judged

    @property
    def excuses_volume(self) -> bool:
        return self.is_holiday(self.partition) or self._history.settling.is_open(self.partition)

    def is_holiday(self, date: Partition) -> bool:
        return self.suite.dataset.holiday(date) is not None

    def new_normals(self, metric: Metric) -> list[str]:
        key = Recent(metric, 0).new_normal_key
        return [name for name, values in self._history.summary.new_normals.items() if key in values]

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

    def is_shortfall(self, item: Item, verdict: Verdict) -> bool:
        """Whether a failure is one of volume alone. With no rows at all, any is that is not about the columns."""
        if not item.metrics:
            return False
        metric = item.metrics[0]
        if self._history.is_empty(self.partition, metric.source):
            reading = self._readings[metric.key]
            return isinstance(reading, NoFiles) or not (isinstance(metric, Columns) or isinstance(reading, NoColumn))
        return verdict.shortfall and not self._has_its_rows(item, verdict)

    def is_of_volume(self, item: Item, verdict: Verdict) -> bool:
        """Whether a failure is a shortfall, or else only a change of volume from earlier dates."""
        if self.is_shortfall(item, verdict):
            return True
        return verdict.of_volume and not (verdict.shortfall and self._has_its_rows(item, verdict))

    def _has_its_rows(self, item: Item, verdict: Verdict) -> bool:
        """A sum that has fallen far further than the number of rows has bad values."""
        metric, value, reference = item.metrics[0], verdict.value, verdict.reference
        if not (is_finite(value) and is_level(reference) and is_of_every_row(metric)):
            return False
        rows = row_count(metric.source).key
        usual = [self._history.row(date, self.partition).get(rows) for date in self.compared_with(item, verdict)]
        now, most = self._readings.get(rows), max(filter(None, usual), default=0)
        lacking = 1 - float(value) / float(reference)
        return isinstance(now, int) and most > 0 and 1 - now / most < _LEAST_PART_OF_ROWS * lacking

    def compared_with(self, item: Item, verdict: Verdict) -> list[Partition]:
        """The earlier dates that a verdict rests on most, the nearest first."""
        if verdict.reference_partition:
            return [verdict.reference_partition]
        recent = next((each for each in item.lookbacks if isinstance(each, Recent)), None)
        return [point.partition for point in self.history(recent)[:_NEAREST]] if recent else []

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
        title=item.labels.get("name"),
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
        bound=_bound(verdict),
        findings=list(islice(_findings(verdict), MOST_FINDINGS)) if verdict.findings and verdict.failed else None,
    )


def _bound(verdict: Verdict) -> Any:
    return to_json(verdict.bound) if verdict.failed and is_finite(verdict.bound) and is_finite(verdict.value) else None


def _findings(verdict: Verdict, within: str = "") -> Iterator[Finding]:
    for name, each in verdict.findings:
        if each.findings:
            yield from _findings(each, f"{within}{name}: ")
        else:
            yield Finding(
                name=within + name,
                value=to_json(each.value),
                reference=to_json(each.reference),
                expected_range=each.expected_range,
                bound=_bound(each),
                failed_rows=each.failed_rows,
            )
