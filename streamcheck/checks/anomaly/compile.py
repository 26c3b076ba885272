"""The `anomaly` check: SQL metrics against a forecast from their own history."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from streamcheck.checks.anomaly.detector import EXPECTED, Detector
from streamcheck.checks.context import CheckContext
from streamcheck.checks.item import Evidence, Item, Point, Verdict
from streamcheck.checks.segments import by_segment, of_all_segments
from streamcheck.config.checks import AnomalyCheck
from streamcheck.metrics.base import Metric, PerSegment
from streamcheck.metrics.counts import Count
from streamcheck.metrics.queries import expression_metric
from streamcheck.values.errors import UsageError

Segment = tuple[Any, ...]


def compile_anomaly(spec: AnomalyCheck, context: CheckContext) -> list[Item]:
    source = context.source
    if not source.has_rows:
        raise UsageError("an anomaly check needs the dataset's `table` or `files`")
    items = []
    for text in spec.metrics:
        metric = expression_metric(source, context.template(text))
        watch = Detector.of(text, context, is_row_count=metric == Count(source) and not spec.by)
        judge: _Whole | _Segmented = _Whole(watch, metric, Count(source))
        if spec.by:
            watch = replace(watch, counts_a_segment=metric == Count(source))
            judge = _Segmented(watch, PerSegment(source, metric, spec.by), PerSegment(source, Count(source), spec.by))
        metrics = [judge.metric, judge.rows]
        items.append(
            context.item(text, metrics, judge, EXPECTED, lookbacks=map(watch.lookback, metrics), forecasts=watch.weight)
        )
    return items


@dataclass(frozen=True)
class _Whole:
    watch: Detector
    metric: Metric
    rows: Count

    def __call__(self, evidence: Evidence) -> Verdict:
        value = evidence.value(self.metric)
        if empty := self.watch.verdict_if_empty(evidence, self.rows):
            return empty if self.metric == self.rows else Verdict(empty.status, empty.message, value)
        return self.watch.verdict(evidence, value, evidence.history(self.watch.lookback(self.metric)))


@dataclass(frozen=True)
class _Segmented:
    watch: Detector
    metric: PerSegment
    rows: PerSegment

    def __call__(self, evidence: Evidence) -> Verdict:
        current = dict(evidence.value(self.metric))
        history, row_counts = self._histories(evidence, self.metric), self._histories(evidence, self.rows)
        # Those that are gone come first, since a message names only a few.
        gone = [segment for segment in row_counts if segment not in current]
        watch = self.watch.shared_by(len(gone) + len(current))
        verdicts = [(segment, watch.verdict_on_no_rows(evidence, row_counts[segment])) for segment in gone]
        verdicts += [(segment, watch.verdict(evidence, value, history[segment])) for segment, value in current.items()]
        return replace(of_all_segments(by_segment(self.metric.by, verdicts)), expected=None)

    def _histories(self, evidence: Evidence, metric: PerSegment) -> dict[Segment, list[Point]]:
        histories: dict[Segment, list[Point]] = defaultdict(list)
        for partition, segments in evidence.history(self.watch.lookback(metric)):
            for segment, value in segments:
                histories[segment].append(Point(partition, value))
        return histories
