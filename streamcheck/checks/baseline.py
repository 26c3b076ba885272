"""Baselines: what a date is compared with, learnt from the good dates before it.

Stored verdicts are not read. Earlier values are judged again in date order, so a date gets one answer whether the dates
before it ran one by one, in reverse, or not at all. Dates from before the dataset's first run are taken to be good.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from fractions import Fraction
from itertools import combinations
from statistics import median
from typing import Any, NamedTuple

from streamcheck.engines.errors import MeasureError
from streamcheck.values.calendar import Partition
from streamcheck.values.numbers import exact, is_finite

ABSENT = object()
"""The value of a segment that has no rows."""

# A fault becomes the new normal once it has lasted this many days, and this many references.
LASTING_DAYS = 28
FEWEST_REFERENCES = 4
MOST_EMPTY_STEPS = 8
FEW_ROWS = 2
CLEAR_TREND = 1.5  # standard deviations of the Mann-Kendall statistic: three dates in a row will do

Segments = Mapping[str, Any]
"""One date's values, by the segment's name."""


@dataclass
class BaselineRule:
    """How one item's baselines are learnt."""

    holds: Callable[[Any, Any], bool]
    """Whether a value passes, given what was expected. Neither is ABSENT; None is expected of a new series."""
    days: int
    """The size of a step."""
    has_segments: bool

    def __post_init__(self) -> None:
        self.lasting_steps = max(FEWEST_REFERENCES, math.ceil(LASTING_DAYS / (self.days or 1)))
        self.memory = self.lasting_steps + 1
        """How many good dates a baseline keeps."""
        self.depths = (self.memory, 2 * self.memory, 4 * self.memory)
        """How many steps to look back. The first is enough if they are all healthy."""

    def is_steady(self, older: Segments, newer: Segments) -> bool:
        """Whether each segment of the older date passes on the newer one."""
        return all(name in newer and self.holds(newer[name], value) for name, value in older.items())


class Step(NamedTuple):
    """An earlier date, and its value or Segments."""

    number: int
    """-1 is one step before the date being judged."""
    partition: Partition
    value: Any


class Expected(NamedTuple):
    partition: Partition
    """The date that it comes from."""
    value: Any
    new_normal: Partition | None = None
    """The date to whose level it was scaled."""
    trend: bool = False
    """It was carried along the trend, over the dates that were stepped past."""


@dataclass
class Baseline:
    """One series: its latest good dates, and the faults since. Feed it dates in order, through `learn`."""

    rule: BaselineRule
    good: list[Step] = field(default_factory=list)
    faults: list[Step] = field(default_factory=list)
    new_normal: Partition | None = None

    def expected(self, step: Step) -> Expected:
        """What to compare `step` with: the last good value, or that carried along the trend past the dates since.

        Nobody knows whether the trend went on meanwhile. So a value may pass against either, unless it only continues
        the fault before it: then it must pass against both.
        """
        if not self.good:
            return Expected(self.faults[-1].partition, self.faults[-1].value)  # such as NULL on every date
        last = self.good[-1]
        plain, skipped = Expected(last.partition, last.value, self.new_normal), step.number - last.number - 1
        if not (skipped and is_level(last.value) and is_level(step.value) and (growth := _trend(self.good))):
            return plain
        trended = plain._replace(value=_times(last.value, math.exp(growth * skipped)), trend=True)
        should_pass = not self._continues_fault(step)
        suitable = (each for each in (trended, plain) if self.rule.holds(step.value, each.value) == should_pass)
        return next(suitable, trended)

    @property
    def is_due(self) -> bool:
        """Whether the segment should have rows: the last two good dates had it, or the only one."""
        latest = self.good[-2:]
        return bool(latest) and all(step.value is not ABSENT for step in latest)

    def fails(self, step: Step) -> bool:
        if step.value is ABSENT:
            return self.is_due
        expected = self.expected(step).value if self.good else ABSENT
        return not self.rule.holds(step.value, None if expected is ABSENT else expected)

    def is_fault(self, step: Step) -> bool:
        """Whether it is a clear one. Any other failure is learnt, or it would go on failing for weeks."""
        return self.fails(step) and not (self._is_back_to_usual(step) or self._is_chance(step))

    def gives_in_to(self, fault: Step) -> bool:
        """Whether it has lasted long enough to be the new normal. It must also have settled at a level."""
        if len(self.faults) < FEWEST_REFERENCES or fault.number - self.faults[0].number < self.rule.lasting_steps:
            return False
        return self._continues_fault(fault)

    def learn(self, step: Step, *, is_fault: bool) -> None:
        if is_fault and not self.gives_in_to(step):
            self.faults.append(step)
            return
        self.good = [step] if is_fault else [*self.good, step][-self.rule.memory :]
        self.faults, self.new_normal = [], None

    def scale(self, factor: Fraction | None, new_normal: Partition) -> None:
        """A factor of None says that the segment is gone."""
        self.good = [
            step._replace(value=ABSENT if factor is None or step.value is ABSENT else _times(step.value, factor))
            for step in self.good
        ]
        self.faults, self.new_normal = [], new_normal

    def _continues_fault(self, step: Step) -> bool:
        if not self.faults:
            return False
        new, old = step.value, self.faults[-1].value
        return new is old if new is ABSENT or old is ABSENT else self.rule.holds(new, old)

    def _is_chance(self, step: Step) -> bool:
        """Whether a segment of a few rows has gained or lost one or two, as it has done before."""
        if not (self.rule.has_segments and self.good):
            return False
        first, last = self.good[0], self.good[-1]
        now, before = (0 if each is ABSENT else each for each in (step.value, last.value))
        has_varied = last.number - first.number >= len(self.good) or any(each.value != last.value for each in self.good)
        return has_varied and type(now) is type(before) is int and abs(now - before) <= FEW_ROWS

    def _is_back_to_usual(self, step: Step) -> bool:
        """By all the good dates, or by their older half, since a dip that just passed may have lasted."""
        if not (self.good and is_level(self.good[-1].value) and is_level(step.value)) or self._continues_fault(step):
            return False
        levels = [each for each in self.good if is_level(each.value)]
        return any(self._returns_to(part, step) for part in (levels, levels[: max(3, (len(levels) + 1) // 2)]))

    def _returns_to(self, levels: Sequence[Step], step: Step) -> bool:
        """Whether it passes against the line through `levels`, and lies nearer to it than the last good date does."""
        growth, last = _trend(levels), self.good[-1]
        *line, latest = (_log(each.value) + growth * (step.number - 1 - each.number) for each in (*levels, last))
        usual = median(line)
        is_nearer = abs(_log(step.value) - usual) < abs(latest - usual)
        return is_nearer and self.rule.holds(step.value, math.copysign(math.exp(usual), last.value))


def _trend(steps: Sequence[Step]) -> float:
    """The growth of one step, as a logarithm: the median over all pairs of dates (Theil-Sen).

    It is 0 unless most pairs agree, since two slack dates would otherwise drag the baseline down for weeks.
    """
    logs = [(step.number, _log(step.value)) for step in steps if is_level(step.value)]
    slopes = [(b - a) / (j - i) for (i, a), (j, b) in combinations(logs, 2)]
    agreement = abs(sum((slope > 0) - (slope < 0) for slope in slopes))
    deviation = math.sqrt(len(slopes) * (2 * len(logs) + 5) / 9)
    return median(slopes) if agreement > CLEAR_TREND * deviation else 0


class _Change(NamedTuple):
    """What a new normal does to one segment."""

    factor: Fraction | None
    since: Partition
    """The last date known to be at the old level."""


@dataclass
class Learner:
    """Makes the baselines of one item, a segment each."""

    rule: BaselineRule
    earlier: Callable[[Partition, int], Sequence[Step]]
    """The Segments of the dates with data, up to so many steps before a date, the nearest first."""
    first_judged: str
    """The name of the first date that has run, or is running. Nothing can have failed before it."""
    new_normals: Mapping[Partition, Segments]
    _changes: dict[Partition, dict[str, _Change]] = field(default_factory=dict)

    def baselines(self, date: Partition) -> dict[str, Baseline]:
        """As they stand when `date`, which is step 0, is judged. There are none if there is no earlier data."""
        return self._replay(date, [each for each in sorted(self.new_normals) if each <= date])

    def _replay(self, date: Partition, new_normals: list[Partition]) -> dict[str, Baseline]:
        steps, steady = self._window(date, new_normals)
        baselines = self._from_good_dates(steps[:steady])
        new_normals = [each for each in new_normals if not steady or each > steps[0].partition]
        for place, step in enumerate(steps[steady:], steady):
            while new_normals and new_normals[0] <= step.partition:
                self._scale(baselines, new_normals.pop(0), steps)
            self._learn(baselines, step, steps[0], step.number - steps[place - 1].number > MOST_EMPTY_STEPS)
        for new_normal in new_normals:
            self._scale(baselines, new_normal, steps)
        return baselines

    def _from_good_dates(self, steps: Sequence[Step]) -> dict[str, Baseline]:
        latest = steps[-self.rule.memory :]
        return {
            name: Baseline(self.rule, [Step(number, date, value.get(name, ABSENT)) for number, date, value in latest])
            for name in {name: None for step in steps for name in step.value}
        }

    def _learn(self, baselines: dict[str, Baseline], step: Step, first: Step, after_gap: bool) -> None:
        for name in [name for name in step.value if name not in baselines]:
            baselines[name] = Baseline(self.rule)
            if step is not first:
                baselines[name].learn(first._replace(value=ABSENT), is_fault=False)
        judged = []
        for name, baseline in baselines.items():
            own = Step(step.number, step.partition, step.value.get(name, ABSENT))
            # After a long gap the item skipped, so that date is good unless it continues an open fault.
            was_not_judged = step.partition.name < self.first_judged or (after_gap and not baseline.faults)
            if was_not_judged and baseline.fails(own):
                baseline.good.clear()  # it is good all the same, but the jump to it is no trend
                baseline.learn(own, is_fault=False)
            else:
                judged.append((baseline, own, baseline.is_fault(own)))
        failed = any(is_fault and not baseline.gives_in_to(own) for baseline, own, is_fault in judged)
        for baseline, own, is_fault in judged:
            # A segment that turns up on a bad date may be the fault itself, such as a label that was misspelt.
            if not (failed and baseline.good and baseline.good[-1].value is ABSENT):
                baseline.learn(own, is_fault=is_fault)

    def _window(self, date: Partition, new_normals: Sequence[Partition]) -> tuple[Sequence[Step], int]:
        """The dates to learn from, oldest first, and how many of the oldest are known to be good.

        They begin with the latest stretch that has been steady for as long as a fault can last, which is good whatever
        came before it. Failing that, they begin where the data does.
        """
        # A reference from before the first run is good as it is, so nothing further back is measured.
        enough = 2 if self.rule.has_segments else 1
        with suppress(MeasureError):
            steps = self.earlier(date, enough)
            if len(steps) == enough and steps[0].partition.name < self.first_judged:
                return steps[::-1], 0
        for depth in self.rule.depths:
            steps = self.earlier(date, depth)
            if steps and steps[0].number < -MOST_EMPTY_STEPS:
                return [], 0
            end = 0  # where the steady stretch ends that `step` may belong to
            for place, step in enumerate(steps):
                if place and not self._is_steady(step, steps[place - 1], new_normals):
                    end = place
                if place - end >= FEWEST_REFERENCES and steps[end].number - step.number >= self.rule.lasting_steps:
                    return steps[: place + 1][::-1], place - end + 1
            # A long gap is where the data begins, unless the dataset had run before it.
            ends_in_gap = depth + (steps[-1].number if steps else 0) >= MOST_EMPTY_STEPS
            reached = date.wall_start - timedelta(days=depth * self.rule.days)
            if ends_in_gap and not (steps and self.first_judged < reached.date().isoformat()):
                break
        return (steps[::-1] if ends_in_gap else self._from_a_usual_date(steps[::-1])), 0

    def _is_steady(self, older: Step, newer: Step, new_normals: Sequence[Partition]) -> bool:
        if new_normals and any(older.partition < each <= newer.partition for each in new_normals):
            return False
        return self.rule.is_steady(older.value, newer.value)

    def _from_a_usual_date(self, steps: Sequence[Step]) -> Sequence[Step]:
        """A series that is never steady is cut off somewhere, and must not be learnt from a fault that lies there."""
        oldest = steps[: self.rule.memory]
        totals = [sum(abs(float(value)) for value in step.value.values() if is_level(value)) for step in oldest]
        return steps[totals.index(sorted(totals)[len(totals) // 2]) :]

    def _scale(self, baselines: dict[str, Baseline], new_normal: Partition, steps: Sequence[Step]) -> None:
        if not baselines:
            return
        for name, (factor, since) in self._changes_at(new_normal).items():
            if name in baselines and baselines[name].good:
                # Good values come first, since an earlier new normal has scaled them.
                before = [step.value for step in baselines[name].good if step.partition <= since]
                before = before or [step.value.get(name) for step in steps if step.partition <= since]
                if not (factor and before and _has_moved(before[-1], baselines[name].good[-1], factor, since)):
                    baselines[name].scale(factor, new_normal)

    def _changes_at(self, date: Partition) -> dict[str, _Change]:
        """For each segment that failed on a date that was accepted as the new normal."""
        if date not in self._changes:
            changes = self._changes[date] = {}
            earlier_ones = [each for each in sorted(self.new_normals) if each < date]
            for name, baseline in self._replay(date, earlier_ones).items():
                value = self.new_normals[date].get(name, ABSENT)
                if not (baseline.good and baseline.fails(step := Step(0, date, value))):
                    continue
                expected = baseline.expected(step)
                if value is ABSENT:
                    changes[name] = _Change(None, expected.partition)
                elif is_finite(value) and is_level(expected.value):
                    changes[name] = _Change(fraction(value) / fraction(expected.value), expected.partition)
        return self._changes[date]


def is_level(value: Any) -> bool:
    """Whether a ratio can be taken to it."""
    return is_finite(value) and value != 0


def fraction(value: Any) -> Fraction:
    number = exact(value) or 0
    return number if type(number) is Fraction else Fraction(number)  # copying a Fraction is slow


def _log(value: Any) -> float:
    return math.log(abs(value))


def _times(value: Any, factor: float | Fraction) -> Fraction:
    return fraction(value) * Fraction(factor)


def _has_moved(old: Any, last_good: Step, factor: Fraction, since: Partition) -> bool:
    """Whether a series is at the new level already, as on a weekday where the same change just passed."""
    if not (last_good.partition > since and is_level(old) and is_level(last_good.value)):
        return False
    moved = fraction(last_good.value) / fraction(old)
    return moved / factor > 0 and abs(math.log(moved / factor)) < abs(math.log(abs(moved)))
