"""The `interval` check: metrics against those of an earlier date."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, TypeVar

from streamcheck.checks.baseline import (
    ABSENT,
    MOST_EMPTY_STEPS,
    Baseline,
    BaselineRule,
    Expected,
    Step,
    fraction,
    is_level,
)
from streamcheck.checks.item import CheckContext, DaysBack, Evidence, Item, Verdict, passes_if
from streamcheck.checks.segments import WHOLE, of_all_segments, segments_of
from streamcheck.checks.volume import is_short, is_volume
from streamcheck.config.checks import IntervalCheck
from streamcheck.engines.errors import MeasureError
from streamcheck.metrics.base import Metric, PerSegment
from streamcheck.metrics.counts import Count
from streamcheck.metrics.queries import expression_metric
from streamcheck.readers.definitions import Source, Template
from streamcheck.values.calendar import Calendar, Partition
from streamcheck.values.errors import UsageError
from streamcheck.values.messages import ItemStatus
from streamcheck.values.numbers import is_finite, is_number, show

Number = TypeVar("Number", float, Fraction)


def compile_interval(spec: IntervalCheck, context: CheckContext) -> list[Item]:
    source, calendar = context.dated_source(spec.table, spec.date_filter_column), context.dataset.calendar
    days = max(abs(spec.days_back), int(calendar.joins_days))
    # Airflow renders the check's own templates once, for the date being checked, and uses them on both dates.
    earlier_source = replace(source, table=source.table.shifted(days)) if spec.table and source.table else source
    items = []
    for text, limit in spec.metrics_thresholds.items():
        sql, ratio = context.template(text), _RatioLimit(spec.ratio_formula == "relative_diff", Fraction(limit))
        metric, earlier = _metric(spec, source, sql), _metric(spec, earlier_source, sql.shifted(days))
        if (sql.dated or earlier_source != source) and _shares_references(calendar, days):
            raise UsageError(
                f"two months can have one reference at {days} days back, so the check's templates cannot name the "
                "date: use `days_back: 1` for the month before, or 365 for the year before"
            )
        rule = BaselineRule(ratio.holds, (calendar.per_days(days) * calendar.step).days, bool(spec.by))
        lookback = DaysBack(earlier, metric, days, spec.reference if days else "fresh", rule)
        own_rows = Count(source) if spec.table and not context.dataset.allow_empty else None
        judge = _Judge(spec, text, ratio, lookback, own_rows, is_volume(metric, context))
        items.append(context.item(text, [metric, Count(source)], judge, ratio.in_words, lookbacks=[lookback]))
    return items


def _shares_references(calendar: Calendar, days: int) -> bool:
    four_years = [calendar.shifted(calendar.example, steps) for steps in range(49)]
    return len({calendar.days_before(each, days) for each in four_years}) < len(four_years)


def _metric(spec: IntervalCheck, source: Source, sql: Template) -> Metric:
    metric = expression_metric(source, sql)
    return PerSegment(source, metric, spec.by) if spec.by else metric


class _RatioLimit:
    """How far a value may be from its reference."""

    def __init__(self, is_relative_diff: bool, limit: Fraction) -> None:
        self.limit, self._float_limit, self._shown_limit = limit, float(limit), show(limit)
        self._is_relative_diff, self._noun = is_relative_diff, "relative difference" if is_relative_diff else "ratio"

    def of(self, now: Number, before: Number) -> Number | None:
        """None for a change of sign that has no ratio. Neither may be zero."""
        ratio = now / before
        if self._is_relative_diff:
            return abs(ratio - 1)
        return None if ratio < 0 else ratio if ratio >= 1 else 1 / ratio

    def holds(self, value: Any, expected: Any) -> bool:
        """Whether a value is fit to learn from: it passes, or there is nothing to compare it with."""
        if not (is_level(value) and is_level(expected)):
            return is_finite(value) and not is_level(expected)
        if (ratio := self.of(float(value), float(expected))) is None:
            return False
        # Fractions are slow, and give another answer only at the limit.
        if math.isclose(ratio, self._float_limit):
            return (self.of(fraction(value), fraction(expected)) or 0) < self.limit
        return ratio < self._float_limit

    def shown(self, ratio: Fraction) -> str:
        """With two decimals, unless they would put the ratio on the limit or on its other side."""
        short = round(ratio, 2)
        is_clear = short < self.limit if ratio < self.limit else min(short, ratio) > self.limit
        figure = show(short if is_clear and (short or not ratio) else ratio)
        return f"a {self._noun} of {figure} where the limit is {self._shown_limit}"

    @property
    def in_words(self) -> str:
        return f"a {self._noun} of less than {self._shown_limit} to the reference"


@dataclass(frozen=True)
class _Judge:
    spec: IntervalCheck
    name: str
    ratio: _RatioLimit
    lookback: DaysBack
    own_rows: Count | None
    is_volume: bool

    def __call__(self, evidence: Evidence) -> Verdict:
        current = evidence.value(self.lookback.own_metric)
        if self.own_rows and not evidence.value(self.own_rows):
            return Verdict("fail", f"{self.spec.table} has no rows for {evidence.partition}")
        if self.lookback.reference != "last_good":
            return self._against_one_date(current, evidence)
        if baselines := evidence.baselines(self.lookback):
            return self._against_baselines(current, baselines, evidence)
        date = evidence.reference(self.lookback).partition
        return self._without_reference(current, date, f"{date}, nor in the {MOST_EMPTY_STEPS - 1} steps before it")

    def _against_one_date(self, current: Any, evidence: Evidence) -> Verdict:
        date, found, value = evidence.reference(self.lookback)
        if not found:
            return self._without_reference(current, date, date.name)
        now, before = segments_of(self.lookback.metric, current), segments_of(self.lookback.metric, value)
        verdicts = {name: self._compare(now.get(name, ABSENT), before.get(name, ABSENT)) for name in {**before, **now}}
        verdict = self._summed_up(verdicts, current, Expected(date, value), evidence)
        if verdict.status == "fail" and (baselines := evidence.baselines(self.lookback)):
            other = self._against_baselines(current, baselines, evidence)
            if other.status == "pass" and (good := other.reference_partition) != date:
                note = f"{date} itself failed, and this passes against {good}, which `reference: last_good` would use"
                return _noted(verdict, note)
        return verdict

    def _against_baselines(self, current: Any, baselines: Mapping[str, Baseline], evidence: Evidence) -> Verdict:
        now = segments_of(self.lookback.metric, current)
        steps = {name: Step(0, evidence.partition, now.get(name, ABSENT)) for name in baselines}
        expected = {name: baseline.expected(steps[name]) for name, baseline in baselines.items()}
        due = [name for name, baseline in baselines.items() if baseline.is_due]
        verdicts = {
            name: self._against(steps[name], baseline, expected[name])
            for name, baseline in baselines.items()
            if name in now or name in due
        }
        verdicts |= {name: self._compare(value, ABSENT) for name, value in now.items() if name not in baselines}
        # Segments can step back to different dates. The item names the oldest, of those that failed if any did.
        failed = [name for name, verdict in verdicts.items() if verdict.failed and name in expected]
        oldest = min((expected[name] for name in failed or due or expected), key=lambda each: each.partition)
        return self._summed_up(verdicts, current, oldest, evidence)

    def _against(self, step: Step, baseline: Baseline, expected: Expected) -> Verdict:
        verdict = self._compare(step.value, expected.value)
        if not baseline.good or expected.value is ABSENT:
            return verdict
        if baseline.good[-1].number < -1 or expected.new_normal:
            how = [f"against {expected.partition}, the last good date"]
            how += [f"scaled to the new normal of {expected.new_normal}"] if expected.new_normal else []
            how += ["allowing for the trend"] if expected.trend else []
            verdict = _noted(verdict, ", ".join(how))
        if baseline.gives_in_to(step) and baseline.is_fault(step):
            note = f"it has lasted since {baseline.faults[0].partition}, and is the new normal from now on"
            return _noted(replace(verdict, status="warn"), note)
        return verdict

    def _summed_up(self, verdicts: dict[str, Verdict], current: Any, expected: Expected, evidence: Evidence) -> Verdict:
        if self.spec.by:
            verdict = replace(of_all_segments(verdicts), reference_partition=expected.partition)
        else:
            verdict = replace(
                verdicts[WHOLE], value=current, reference=expected.value, reference_partition=expected.partition
            )
        if expected.partition != evidence.partition and evidence.is_gone(self.lookback, expected.partition):
            return _noted(verdict, f"{expected.partition} is gone, so its stored value is used")
        return verdict

    @property
    def _when_incomparable(self) -> ItemStatus:
        return "fail" if self.spec.ignore_zero is False else "skip"

    def _without_reference(self, current: Any, date: Partition, empty: str) -> Verdict:
        value = None if self.spec.by else current
        if is_number(value) and not is_finite(value):
            return Verdict("fail", f"{self.name} is {show(value)}", value, reference_partition=date)
        message = f"nothing to compare with: no usable data for {empty}"
        return Verdict(self._when_incomparable, message, value, reference_partition=date)

    def _compare(self, current: Any, reference: Any) -> Verdict:
        verdict = self._verdict_on(current, reference)
        verdict.value, verdict.reference = (None if each is ABSENT else each for each in (current, reference))
        return verdict

    def _verdict_on(self, current: Any, reference: Any) -> Verdict:
        when_lost: ItemStatus = "warn" if self.spec.ignore_zero else "fail"
        if reference is ABSENT:
            return Verdict(self._when_incomparable, "it is new")
        if current is ABSENT:
            return Verdict(when_lost, f"it has no rows; {self.name} was {show(reference)}", shortfall=True)
        change = f"from {show(reference)} to {show(current)}"
        if current is None or reference is None:
            return Verdict("fail", f"{self.name} went {change}")
        if not (is_number(current) and is_number(reference)):
            raise MeasureError(f"{self.name} is not a number: it went {change}")
        if not (is_finite(current) and is_finite(reference)):
            return Verdict("fail", f"{self.name} went {change}")
        if reference == 0:
            return Verdict(self._when_incomparable, f"{self.name} went {change}, which gives no ratio")
        shortfall = self.is_volume and is_short(current, reference)
        if current == 0:
            return Verdict(when_lost, f"{self.name} fell {change}", shortfall=shortfall)
        now, before = fraction(current), fraction(reference)
        if (ratio := self.ratio.of(now, before)) is None:
            return Verdict("fail", f"{self.name} changed sign, {change}")
        moved = f"stayed at {show(current)}" if now == before else f"{'rose' if now > before else 'fell'} {change}"
        message = f"{self.name} {moved}, {self.ratio.shown(ratio)}"
        return Verdict(passes_if(ratio < self.ratio.limit), message, shortfall=shortfall, of_volume=self.is_volume)


def _noted(verdict: Verdict, note: str) -> Verdict:
    return replace(verdict, message=f"{verdict.message}; {note}")
