"""The `interval` check: metrics against those of an earlier date."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, TypeVar

from streamcheck.checks.baseline import (
    ABSENT,
    MOST_EMPTY_STEPS,
    Baseline,
    Expected,
    Learner,
    Segments,
    fraction,
    is_finite,
    is_level,
)
from streamcheck.checks.item import CheckContext, DaysBack, Evidence, Item, Step, Verdict, passes_if
from streamcheck.checks.segments import by_segment, of_all_segments
from streamcheck.config.checks import IntervalCheck
from streamcheck.engines.errors import MeasureError
from streamcheck.metrics.base import Metric, PerSegment
from streamcheck.metrics.counts import Count
from streamcheck.metrics.queries import expression_metric
from streamcheck.readers.definitions import Source, Template
from streamcheck.values.calendar import Partition
from streamcheck.values.messages import ItemStatus
from streamcheck.values.numbers import is_number, show

Number = TypeVar("Number", float, Fraction)
_WHOLE = ""  # the one segment of a check without `by`


def compile_interval(spec: IntervalCheck, context: CheckContext) -> list[Item]:
    source, days = context.dated_source(spec.table, spec.date_filter_column), abs(spec.days_back)
    # Airflow renders the check's own templates once, for the date being checked, and uses them on both dates.
    earlier_source = replace(source, table=source.table.shifted(days)) if spec.table and source.table else source
    items = []
    for text, limit in spec.metrics_thresholds.items():
        sql = context.template(text)
        lookback = DaysBack(_metric(spec, earlier_source, sql.shifted(days)), days, spec.reference if days else "fresh")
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
        if self.lookback.reference == "last_good":
            return self._against_last_good(current, evidence)
        return self._against_one_date(current, evidence)

    def _against_last_good(self, current: Any, evidence: Evidence) -> Verdict:
        while baselines := self._baselines(evidence):
            # The store vouches for the dates in between, but what the verdict rests on may have been restated.
            references = {baseline.expected(0).partition for baseline in baselines.values() if baseline.is_due}
            if not evidence.references.measure_again(self.lookback, references):
                return self._against_baselines(current, baselines, evidence)
        date = evidence.references.nearest(self.lookback, evidence.partition).partition
        return self._without_reference(current, date, f"{date}, nor in the {MOST_EMPTY_STEPS - 1} steps before it")

    def _against_one_date(self, current: Any, evidence: Evidence) -> Verdict:
        date, found, value = evidence.references.nearest(self.lookback, evidence.partition)
        if not found:
            return self._without_reference(current, date, date.name)
        now, before = self._segments(current), self._segments(value)
        verdicts = {name: self._compare(now.get(name, ABSENT), before.get(name, ABSENT)) for name in {**before, **now}}
        verdict = self._summed_up(verdicts, current, Expected(date, value), evidence)
        if verdict.status == "fail" and (good := self._date_that_clears(current, evidence)) not in (None, date):
            note = f"{date} itself failed, and this passes against {good}, which `reference: last_good` would use"
            return _noted(verdict, note)
        return verdict

    def _date_that_clears(self, current: Any, evidence: Evidence) -> Partition | None:
        """The last good date, if this one passes against it. It goes by the store: nothing is measured for a note."""
        if not (self.lookback.days and (baselines := self._baselines(evidence))):
            return None
        verdict = self._against_baselines(current, baselines, evidence)
        return verdict.reference_partition if verdict.status == "pass" else None

    def _baselines(self, evidence: Evidence) -> dict[str, Baseline]:
        references = evidence.references

        def earlier(date: Partition, depth: int) -> list[Step]:
            steps = references.steps(self.lookback, date, depth)
            return [Step(number, partition, self._segments(value)) for number, partition, value in steps]

        new_normals = {date: self._segments(value) for date, value in references.new_normals(self.metric).items()}
        learner = Learner(self.lookback, self._holds, earlier, references.is_judged, new_normals, bool(self.spec.by))
        return learner.baselines(evidence.partition)

    def _against_baselines(self, current: Any, baselines: dict[str, Baseline], evidence: Evidence) -> Verdict:
        now = self._segments(current)
        expected = {name: baseline.expected(0) for name, baseline in baselines.items()}
        verdicts = {
            name: self._against(Step(0, evidence.partition, now.get(name, ABSENT)), baseline)
            for name, baseline in baselines.items()
            if name in now or baseline.is_due
        }
        verdicts |= {name: self._compare(value, ABSENT) for name, value in now.items() if name not in baselines}
        # Segments can step back to different dates. The item names that of a segment that did not pass, or the oldest.
        named = [
            expected[name] for name, each in verdicts.items() if each.status in ("fail", "warn") and name in expected
        ]
        oldest = [expected[name] for name, baseline in baselines.items() if baseline.is_due] or expected.values()
        return self._summed_up(verdicts, current, min(named or oldest, key=lambda each: each.partition), evidence)

    def _against(self, step: Step, baseline: Baseline) -> Verdict:
        expected = baseline.expected(0)
        verdict = self._compare(step.value, expected.value)
        if not baseline.good or expected.value is ABSENT:
            return verdict
        if baseline.good[-1].number < -1 or expected.new_normal:
            how = [f"against {expected.partition}, the last good date"]
            how += [f"scaled to the new normal of {expected.new_normal}"] if expected.new_normal else []
            how += ["allowing for the trend"] if expected.trend else []
            verdict = _noted(verdict, ", ".join(how))
        if baseline.is_fault(step) and baseline.gives_in_to(step):
            note = f"it has lasted since {baseline.faults[0].partition}, and is the new normal from now on"
            return _noted(replace(verdict, status="warn"), note)
        return verdict

    def _summed_up(self, verdicts: dict[str, Verdict], current: Any, expected: Expected, evidence: Evidence) -> Verdict:
        if self.spec.by:
            verdict = of_all_segments(verdicts)
        else:
            verdict = replace(verdicts[_WHOLE], value=current, reference=expected.value)
        if expected.partition != evidence.partition and evidence.references.is_gone(self.lookback, expected.partition):
            verdict = _noted(verdict, f"{expected.partition} is gone, so its stored value is used")
        return replace(verdict, reference_partition=expected.partition)

    def _segments(self, value: Any) -> Segments:
        return by_segment(self.spec.by, value) if self.spec.by else {_WHOLE: value}

    @property
    def _when_incomparable(self) -> ItemStatus:
        return "fail" if self.spec.ignore_zero is False else "skip"

    def _without_reference(self, current: Any, date: Partition, empty: str) -> Verdict:
        value = None if self.spec.by else current
        if is_number(value) and not is_finite(value):
            return Verdict("fail", f"{self.name} is {show(value)}", value, reference_partition=date)
        message = f"nothing to compare with: no data for {empty}"
        return Verdict(self._when_incomparable, message, value, reference_partition=date)

    def _holds(self, value: Any, expected: Any) -> bool:
        """Whether a value is fit to learn from: it passes, or there is nothing to hold it against."""
        if not (is_finite(value) and is_level(expected)):
            return is_finite(value)
        if not value or (ratio := self._ratio(float(value), float(expected))) is None:
            return False
        # Fractions are slow, and give another answer only at the limit.
        if math.isclose(ratio, limit := float(self.limit)):
            return (self._ratio(fraction(value), fraction(expected)) or 0) < self.limit
        return ratio < limit

    def _ratio(self, now: Number, before: Number) -> Number | None:
        """None for a change of sign that has no ratio. Neither may be zero."""
        if self.spec.ratio_formula == "relative_diff":
            return abs(now / before - 1)
        ratio = now / before
        return None if ratio < 0 else ratio if ratio >= 1 else 1 / ratio

    def _compare(self, current: Any, reference: Any) -> Verdict:
        when_lost: ItemStatus = "warn" if self.spec.ignore_zero else "fail"
        if reference is ABSENT:
            return Verdict(self._when_incomparable, "it is new")
        if current is ABSENT:
            return Verdict(when_lost, f"it has no rows; {self.name} was {show(reference)}")
        change = f"from {show(reference)} to {show(current)}"
        if current is None or reference is None:
            return Verdict("fail", f"{self.name} went {change}")
        if not (is_number(current) and is_number(reference)):
            raise MeasureError(f"{self.name} is not a number: it went {change}")
        if not (is_finite(current) and is_finite(reference)):
            return Verdict("fail", f"{self.name} went {change}")
        now, before = fraction(current), fraction(reference)
        if before == 0:
            return Verdict(self._when_incomparable, f"{self.name} went {change}, which gives no ratio")
        if now == 0:
            return Verdict(when_lost, f"{self.name} fell {change}")
        if (ratio := self._ratio(now, before)) is None:
            return Verdict("fail", f"{self.name} changed sign, {change}")
        moved = f"stayed at {show(current)}" if now == before else f"{'rose' if now > before else 'fell'} {change}"
        # Two decimals, unless they would put the ratio on the limit or on its other side.
        short = round(ratio, 2)
        shown = short if (short - self.limit) * (ratio - self.limit) > 0 and (short or not ratio) else ratio
        return Verdict(
            passes_if(ratio < self.limit), f"{self.name} {moved}: ratio {show(shown)}, limit {show(self.limit)}"
        )


def _noted(verdict: Verdict, note: str) -> Verdict:
    return replace(verdict, message=f"{verdict.message}; {note}")
