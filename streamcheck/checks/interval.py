"""The `interval` check: metrics against those of an earlier date."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from streamcheck.checks.context import CheckContext
from streamcheck.checks.item import DaysBack, Evidence, Item, Reference, Verdict, passes_if
from streamcheck.checks.segments import by_segment, of_all_segments
from streamcheck.config.checks import IntervalCheck
from streamcheck.measure.definitions import Source, Template
from streamcheck.measure.errors import MeasureError
from streamcheck.measure.metrics import Count, Metric, PerSegment, expression_metric
from streamcheck.values.numbers import exact, is_number, show
from streamcheck.values.partitions import Partition
from streamcheck.values.results import ItemStatus

_NOTHING = object()  # a segment with no rows


def compile_interval(spec: IntervalCheck, context: CheckContext) -> list[Item]:
    source, days = context.dated_source(spec.table, spec.date_filter_column), abs(spec.days_back)
    # Airflow renders the check's own templates once, for the date being checked, and uses them on both dates.
    earlier_source = replace(source, table=source.table.shifted(days)) if spec.table and source.table else source
    items = []
    for text, limit in spec.metrics_thresholds.items():
        sql = context.template(text)
        lookback = DaysBack(_metric(spec, earlier_source, sql.shifted(days)), days, spec.reference)
        own_rows = Count(source) if spec.table and not context.dataset.allow_empty else None
        judge = _Judge(spec, text, Fraction(limit), _metric(spec, source, sql), lookback, own_rows)
        metrics = [judge.metric, Count(source)]
        items.append(context.item(text, metrics, judge, f"{spec.ratio_formula} < {limit}", lookbacks=[lookback]))
    return items


def _metric(spec: IntervalCheck, source: Source, sql: Template) -> Metric:
    metric = expression_metric(source, sql)
    return PerSegment(source, metric, spec.by) if spec.by else metric


@dataclass(frozen=True)
class _Judge:
    spec: IntervalCheck
    name: str
    limit: Fraction
    metric: Metric
    lookback: DaysBack
    own_rows: Count | None

    def __call__(self, evidence: Evidence) -> Verdict:
        current = evidence.value(self.metric)
        if self.own_rows and not evidence.value(self.own_rows):
            return Verdict("fail", f"{self.spec.table} has no rows for {evidence.partition}")
        reference = evidence.reference(self.lookback)
        if reference.found:
            verdict = self._against(current, reference.value)
        else:
            verdict = self._without_reference(current, reference.partition)
        notes = [
            verdict.message,
            *([f"{reference.partition} is gone, so its stored value is used"] if reference.gone else []),
        ]
        if verdict.status == "fail" and (good := self._date_that_clears(current, reference, evidence)):
            notes.append(
                f"{reference.partition} itself failed, and this passes against {good}, "
                "which `reference: last_good` would use"
            )
        return replace(verdict, message="; ".join(notes), reference_partition=reference.partition)

    def _date_that_clears(self, current: Any, reference: Reference, evidence: Evidence) -> Partition | None:
        """The last good date, if it shows that the odd value is the failed reference's and not the current one."""
        if not reference.found or evidence.status_of(reference.partition) != "fail":
            return None
        try:
            # Nothing is measured for a note: the failed date's own run has stored what it was compared with.
            good = evidence.reference(replace(self.lookback, reference="last_good"))
            is_echo = (
                good.found
                and self._against(reference.value, good.value).status == "fail"
                and self._against(current, good.value).status == "pass"
            )
        except MeasureError:
            return None
        return good.partition if is_echo else None

    def _against(self, current: Any, reference: Any) -> Verdict:
        if not self.spec.by:
            return replace(self._compare(current, reference), value=current, reference=reference)
        now, before = by_segment(self.spec.by, current), by_segment(self.spec.by, reference)
        return of_all_segments(
            {name: self._compare(now.get(name, _NOTHING), before.get(name, _NOTHING)) for name in before | now}
        )

    @property
    def _when_incomparable(self) -> ItemStatus:
        return "fail" if self.spec.ignore_zero is False else "skip"

    def _without_reference(self, current: Any, date: Partition) -> Verdict:
        value = None if self.spec.by else current
        if is_number(value) and not math.isfinite(current):
            return Verdict("fail", f"{self.name} is {show(value)}", value)
        passed = "no passing date back to" if self.spec.reference == "last_good" else "no data for"
        return Verdict(self._when_incomparable, f"nothing to compare with: {passed} {date}", value)

    def _compare(self, current: Any, reference: Any) -> Verdict:
        when_lost: ItemStatus = "warn" if self.spec.ignore_zero else "fail"
        if reference is _NOTHING:
            return Verdict(self._when_incomparable, "it is new")
        if current is _NOTHING:
            return Verdict(when_lost, f"it has no rows; {self.name} was {show(reference)}")
        change = f"from {show(reference)} to {show(current)}"
        if current is None or reference is None:
            return Verdict("fail", f"{self.name} went {change}")
        now, before = exact(current), exact(reference)
        if now is None or before is None or not (is_number(current) and is_number(reference)):
            raise MeasureError(f"{self.name} is not a number: it went {change}")
        if not (math.isfinite(now) and math.isfinite(before)):
            return Verdict("fail", f"{self.name} went {change}")
        now, before = Fraction(now), Fraction(before)
        if before == 0:
            return Verdict(self._when_incomparable, f"{self.name} went {change}, which gives no ratio")
        if now == 0:
            return Verdict(when_lost, f"{self.name} fell {change}")
        if self.spec.ratio_formula == "relative_diff":
            ratio = abs(now - before) / abs(before)
        elif (now < 0) != (before < 0):
            return Verdict("fail", f"{self.name} changed sign, {change}")
        else:
            ratio = max(now / before, before / now)
        moved = f"stayed at {show(current)}" if now == before else f"{'rose' if now > before else 'fell'} {change}"
        # Two decimals, unless they would put the ratio on the limit or on its other side.
        short = round(ratio, 2)
        shown = short if (short - self.limit) * (ratio - self.limit) > 0 and (short or not ratio) else ratio
        return Verdict(
            passes_if(ratio < self.limit), f"{self.name} {moved}: ratio {show(shown)}, limit {show(self.limit)}"
        )
