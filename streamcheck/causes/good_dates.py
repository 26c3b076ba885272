"""Which earlier dates a failed one is compared with. A fault may have lasted for days, or another lie among them."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import pairwise, takewhile
from statistics import median, median_low
from typing import Any, NamedTuple

from streamcheck.causes.chance import spread
from streamcheck.causes.ranking import Series, level
from streamcheck.causes.subjects import Kind
from streamcheck.values.calendar import Partition
from streamcheck.values.numbers import is_finite

_WEEK = timedelta(7)
_FAR = 4  # times the noise
_FEWEST_LASTED, _FEWEST_FOR_NOISE = 3, 4
_OUTLIER = 10  # times the others' distance from their median

Gaps = Mapping[int, float]
"""By a date's place, its level less the failed one's."""


class Judged(NamedTuple):
    """What a verdict says of a level."""

    expected: float | None = None
    bound: float | None = None
    """The limit that it is beyond."""
    value: Any = None

    def of(self, now: float) -> "Judged":
        """It says nothing if its value is some other figure."""
        return self if is_finite(self.value) and abs(float(self.value) - now) <= 1e-6 * abs(now) else Judged()

    def passes(self, now: float, other: float) -> bool:
        """Whether another level is known to be on the right side of the bound."""
        return self.bound is not None and (other - self.bound) * (now - self.bound) <= 0


def good_dates(kind: Kind, whole: Series, dates: Sequence[Partition], judged: Judged) -> list[int]:
    """The places of the earlier dates that are unlike the failed one, and like each other."""
    now = level(kind, whole[0]) or 0
    by_age = sorted(range(1, len(whole)), key=dates.__getitem__, reverse=True)
    gaps: Gaps = {place: (level(kind, whole[place]) or 0) - now for place in by_age if whole[place].rows}
    if judged.expected is not None:
        return _like(judged.expected - now, gaps)
    gaps = _before_it_began(gaps)
    steps = [abs(one - other) for one, other in pairwise(gaps.values())]
    is_picked_by_level = judged.bound is not None or kind == "mean"
    if is_picked_by_level:
        # Other weekdays may be within the bound though they have the fault, or have always been unlike this one.
        near = abs(_typical(kind, gaps, now, judged)) / 2
        weeks = [place for place in gaps if not (dates[0].wall_start - dates[place].wall_start) % _WEEK]
        alike = {place for place, gap in gaps.items() if abs(gap) < near and not judged.passes(now, now + gap)}
        since = min(dates[place] for place in (0, *takewhile(alike.__contains__, weeks)))
        gaps = {place: gap for place, gap in gaps.items() if dates[place] < since}
    typical = _typical(kind, gaps, now, judged)
    # Picking dates by their gap would make noise look like a change, and a mean has no test of its own for that.
    is_noise = kind == "mean" and len(steps) + 1 >= _FEWEST_FOR_NOISE and abs(typical) < _FAR * median_low(steps)
    good = _like(typical, gaps)
    # One date between others that are like the failed one had a fault of its own.
    is_lone = is_picked_by_level and len(good) == 1 and len(gaps) >= _FEWEST_FOR_NOISE and good != [*gaps][-1:]
    return [] if is_noise or is_lone else good


def _typical(kind: Kind, gaps: Gaps, now: float, judged: Judged) -> float:
    """The gap of a good date, or 0. The widest may be those of other faults."""
    sizes = [gap for gap in gaps.values() if judged.bound is None or judged.passes(now, now + gap)]
    lower = [gap for gap in sizes if gap < 0]
    if kind == "rate" and 2 * len(lower) > len(sizes):  # the others had more bad rows still
        sizes = lower
    sizes.sort(key=abs, reverse=True)
    # Without a bound, the nearer of two may be the same fault.
    return sizes[min(2, (len(sizes) - (judged.bound is None)) // 2)] if sizes else 0


def _before_it_began(gaps: Gaps) -> Gaps:
    """Leaves out the latest dates if they are just like the failed one, and all before them are far from it."""
    places, sizes = list(gaps), list(gaps.values())
    for count in range(len(sizes) - 2, _FEWEST_LASTED - 1, -1):
        latest, older = sizes[:count], sizes[count:]
        if abs(median(latest)) <= _FAR * spread(latest) and _FAR * max(map(abs, latest)) <= min(map(abs, older)):
            return {place: gaps[place] for place in places[count:]}
    return gaps


def _like(typical: float, gaps: Gaps) -> list[int]:
    near = {place: gap for place, gap in gaps.items() if typical and 0.5 <= gap / typical <= 3}
    if len(near) < _FEWEST_FOR_NOISE:
        return sorted(near)
    middle = median(near.values())
    most = max(_OUTLIER * median(abs(gap - middle) for gap in near.values()), abs(middle) / 2)
    return sorted(place for place, gap in near.items() if abs(gap - middle) <= most)
