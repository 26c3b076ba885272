"""Breaking subjects down by one column, and then by two."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from statistics import fmean, median
from typing import Any

from streamcheck.causes.breakdowns import Breakdowns, By, cell_of, whole_of
from streamcheck.causes.chance import exact_evidence
from streamcheck.causes.columns import Columns
from streamcheck.causes.good_dates import Judged, good_dates
from streamcheck.causes.probe import Probe
from streamcheck.causes.ranking import (
    LEAST_EVIDENCE,
    LEAST_SHARE,
    LEAST_SHARE_OF_PARENT,
    LEAST_SHARE_RANKED,
    MOST_USUAL,
    SOME_SHARE,
    Cell,
    Series,
    Split,
    follows_its_rows,
    gone,
    has_traded_rows,
    level,
    relative_change,
    split,
)
from streamcheck.causes.subjects import Subject
from streamcheck.checks.segments import by_segment
from streamcheck.metrics.counts import Count
from streamcheck.values.calendar import Partition
from streamcheck.values.privacy import FEWEST_ROWS_SHOWN, is_listed

_LEAST_EXCESS = 0.08  # of a share of the change over the share of the rows
_SECOND_COLUMNS = 3  # that are tried with the best first one
_MOST_MOVED = 0.4
_BY_CHANCE = 0.1  # a bound on how often any of the segments tried passes the exact test by luck
_FEWEST_BAD = 3
_FAR_MORE = 3  # times as many bad rows, beside which the others are a side effect
_MOST_PER_NULL = 10
_MORE_OF_A_PAIR = 2  # evidence, since pairs are picked from many more
_EVIDENCE_TO_NARROW = 3  # few are tried
_NARROWER = 0.9  # a second column has to leave out some of the rows


@dataclass(frozen=True)
class Segment:
    values: dict[str, Any]
    split: Split
    series: Series
    may_show: bool


@dataclass
class Inquiry:
    """One subject on one date."""

    subject: Subject
    dates: list[Partition]
    """The one that failed, and then the good ones that it is compared with."""
    whole: Series
    """On each of them."""
    scale: float = 1
    is_rare: bool = False
    """It counts bad rows, and few of them are usual."""
    columns: Sequence[str] = ()
    likely: Sequence[str] = ()
    """Those of them that are not ruled out."""
    ranked: list[Segment] = field(default_factory=list)
    cause: Segment | None = None
    hidden: Segment | None = None
    """One that explains it, but whose value may not be shown."""
    opposite: list[Segment] = field(default_factory=list)
    """Those that have moved against the change, the furthest first."""
    least_evidence: float = LEAST_EVIDENCE

    @property
    def is_spread(self) -> bool:
        """No segment explains it, though enough rows have changed to show one."""
        if self.cause or self.hidden or self.subject.through:
            return False
        if self.subject.kind == "logarithm":
            return all(each.split.share < max(SOME_SHARE, 1.5 * each.split.size) for each in self.ranked)
        return self.subject.kind != "rate" or self.bad_rows >= FEWEST_ROWS_SHOWN

    @property
    def bad_rows(self) -> float:
        """Of a rate, beyond those that are usual."""
        now, *earlier = self.whole
        return abs(now.amount - now.rows * median([cell.amount / cell.rows for cell in earlier] or [0]))


def inquiry_into(
    subject: Subject, probe: Probe, dates: Sequence[Partition], judged: Judged, most_dates: int
) -> Inquiry | None:
    """`dates` are the failed one and those that may be good, as measured."""
    whole = [cell_of(subject, *(probe.value(date, metric) for metric in subject.metrics)) or Cell() for date in dates]
    if not whole[0].rows:
        return None
    judged = judged.of(now := level(subject.kind, whole[0]) or 0)
    good = good_dates(subject.kind, whole, dates, judged)[:most_dates]
    if subject.through:  # it is not the number of rows that failed, so that tells no good date
        good = [place for place, cell in enumerate(whole) if place and cell.rows][:most_dates]
    if subject.kind == "rate" and not median([whole[place].amount for place in good] or [0]):
        return Inquiry(subject, [dates[0]], whole[:1], is_rare=True) if whole[0].amount else None
    if not good:
        return None
    usual = median(whole[place].amount for place in good)
    expected = judged.expected or 0
    scale = expected / usual if subject.kind == "total" and usual * expected > 0 else 1
    is_rare = subject.kind == "rate" and fmean(level("rate", whole[place]) or 0 for place in good) <= MOST_USUAL * now
    return Inquiry(subject, [dates[at] for at in (0, *good)], [whole[at] for at in (0, *good)], scale, is_rare)


def lies_in(inquiry: Inquiry, by: By, failed: Collection[str], breakdowns: Breakdowns) -> bool:
    """Whether the change of the whole is about that of these segments of a `by` check, which are given by name."""
    _measure(breakdowns, [(inquiry, by)])
    all_series = breakdowns.series(inquiry.subject, by, inquiry.dates)
    own = {(name,): series for name, series in by_segment(by, list(all_series.items())).items() if name in failed}
    found = own and split(inquiry.subject.kind, whole_of(own), whole_of(all_series), inquiry.scale)
    return bool(found and SOME_SHARE <= found.share <= 1 / SOME_SHARE)


def find_segments(inquiries: Sequence[Inquiry], breakdowns: Breakdowns, columns: Columns) -> None:
    """Sets each one's `ranked` and `cause`. They share their statements."""
    _measure(breakdowns, [(each, (column,)) for each in inquiries for column in each.likely])
    pairs = []
    for each in inquiries:
        each.least_evidence = _least_evidence(each, breakdowns)
        found = [one for name in each.likely for one in _segments(each, (name,), breakdowns, columns)]
        each.ranked = _ranked(found)
        each.opposite = sorted((one for one in found if one.split.share < 0), key=lambda one: one.split.share)
        causes = [one for one in _eligible(each, each.ranked) if one.split.explains]
        each.cause = next((one for one in causes if one.may_show), None)
        each.hidden = next((one for one in causes if _column_tells(each.subject, one)), None)
        pairs += [(each, by) for by in _pairs_to_try(each)]
    _measure(breakdowns, pairs)
    for inquiry in inquiries:
        found = _ranked(
            [one for each, by in pairs if each is inquiry for one in _segments(each, by, breakdowns, columns)]
        )
        parent = inquiry.cause
        shown = (each for each in found if each.may_show and each.split.explains)
        inquiry.cause = next((each for each in shown if not parent or _narrows(inquiry, each, parent)), parent)
        inquiry.ranked = _ranked([*inquiry.ranked, *found])
    _reconcile(inquiries, breakdowns, columns)
    for inquiry in inquiries:
        cause = [inquiry.cause] if inquiry.cause else []
        inquiry.ranked = cause + [each for each in inquiry.ranked if not cause or each.values != cause[0].values]


def _reconcile(inquiries: Sequence[Inquiry], breakdowns: Breakdowns, columns: Columns) -> None:
    """One fault often fails several items. Each takes its answer from another that shows the fault's rows better."""
    witnesses = sorted(inquiries, key=lambda each: each.subject.kind == "total")
    offered = []
    for each in inquiries:
        better = [other for other in witnesses if _shows_better(other, each)]
        if cause := next((other.cause for other in better if other.cause), None):
            offered.append((each, cause))
        elif each.subject.is_of_amounts and any(other.is_spread for other in better):
            each.cause = each.hidden = None
    _measure(breakdowns, [(each, tuple(cause.values)) for each, cause in offered])
    for each, cause in offered:
        own = (one for one in _segments(each, tuple(cause.values), breakdowns, columns) if one.values == cause.values)
        holding = (one for one in own if one.split.share >= LEAST_SHARE and not one.split.is_even)
        each.cause = next((one for one in holding if one.may_show), each.cause)


def _shows_better(witness: Inquiry, inquiry: Inquiry) -> bool:
    theirs, own = witness.subject, inquiry.subject
    if theirs.is_of_amounts or theirs.through or theirs.source != own.source:
        return False
    is_alike = any(map(own.reads, theirs.columns))
    if not own.is_of_amounts:
        return is_alike and theirs.kind == own.kind == "rate" and witness.bad_rows > _FAR_MORE * inquiry.bad_rows
    if theirs.kind == "total" or theirs.counts_repeats:
        return own.kind == "total" and follows_its_rows(inquiry.whole)
    if is_alike and theirs.counts_nulls:  # unlike a bad value, a NULL can move it only by about one row's worth
        return relative_change(own.kind, inquiry.whole) <= _MOST_PER_NULL * witness.bad_rows / witness.whole[0].rows
    return is_alike


def _least_evidence(inquiry: Inquiry, breakdowns: Breakdowns) -> float:
    """The fewer segments there are to name, the less the exact test asks of each: Bonferroni's correction."""
    if not inquiry.is_rare:
        return LEAST_EVIDENCE  # dates differ by more than chance, which no count of segments allows for
    columns = (breakdowns.series(inquiry.subject, (name,), inquiry.dates[:1]) for name in inquiry.columns)
    tried = sorted(cell.rows for each in columns for [cell] in each.values() if cell.rows >= FEWEST_ROWS_SHOWN)
    least = min(LEAST_EVIDENCE, math.log(max(len(tried), 5) / _BY_CHANCE))
    bad, rows = int(inquiry.whole[0].amount) // (1 + inquiry.subject.counts_repeats), int(inquiry.whole[0].rows)
    if inquiry.dates[1:] or not _FEWEST_BAD <= bad < FEWEST_ROWS_SHOWN or bad >= rows:
        return least
    # So few must all be in a segment, which a small one is far less likely to manage: Tarone's correction.
    evidence = [exact_evidence(bad, int(size), bad, rows) for size in tried if size <= rows]
    chances = accumulate(math.exp(-each) for each in evidence)
    return min([least, *(each - 1e-9 for each, chance in zip(evidence, chances, strict=True) if chance <= _BY_CHANCE)])


def _column_tells(subject: Subject, segment: Segment) -> bool:
    """Whether its column is worth naming alone. The failure already names its own, and a few rows are no group."""
    is_own = subject.through or any(map(subject.reads, segment.values))
    return not is_own and max(cell.rows for cell in segment.series) >= FEWEST_ROWS_SHOWN


def _eligible(inquiry: Inquiry, segments: list[Segment]) -> list[Segment]:
    through = inquiry.subject.through
    return [segment for segment in segments if not through or is_listed(through, segment.values)]


def _pairs_to_try(inquiry: Inquiry) -> list[By]:
    """If two columns explain a change together, then a value of each holds nearly all of it."""
    shown = (each for each in inquiry.ranked if each.may_show)
    holding = [each for each in shown if each.split.share >= max(SOME_SHARE, each.split.size + _LEAST_EXCESS)]
    if not (best := inquiry.cause or next(iter(_eligible(inquiry, holding)), None)):
        return []
    [first] = best.values
    others = dict.fromkeys(column for segment in holding for column in segment.values if column != first)
    return [tuple(sorted((first, second), key=inquiry.columns.index)) for second in list(others)[:_SECOND_COLUMNS]]


def _narrows(inquiry: Inquiry, segment: Segment, parent: Segment) -> bool:
    """Whether it explains the change within its parent, as the parent does within the partition."""
    if not (parent.values.items() <= segment.values.items()):
        return False
    within = _split(inquiry, segment.series, parent.series, _EVIDENCE_TO_NARROW)
    return bool(within and within.explains and within.share >= LEAST_SHARE_OF_PARENT and within.size <= _NARROWER)


def _ranked(segments: list[Segment]) -> list[Segment]:
    """Rounded, so that of two columns that split the rows alike, the earlier is named on every engine."""
    return sorted((each for each in segments if each.split.fit), key=lambda segment: -round(segment.split.fit, 6))


def _measure(breakdowns: Breakdowns, asked: Sequence[tuple[Inquiry, By]]) -> None:
    breakdowns.measure([(inquiry.subject, by, inquiry.dates) for inquiry, by in asked])


def _segments(inquiry: Inquiry, by: By, breakdowns: Breakdowns, columns: Columns) -> Iterator[Segment]:
    all_series = breakdowns.series(inquiry.subject, by, inquiry.dates)
    if not (whole := whole_of(all_series)) or not whole[0].rows:
        return
    are_categories = all(columns.may_show(name, {key[place] for key in all_series}) for place, name in enumerate(by))
    least = min(LEAST_EVIDENCE, inquiry.least_evidence + _MORE_OF_A_PAIR * (len(by) - 1))
    splits = {key: found for key, series in all_series.items() if (found := _split(inquiry, series, whole, least))}
    if inquiry.subject.has_lost_a_value and by == (inquiry.subject.through,) and (lost := gone(all_series)):
        splits = lost
    elif inquiry.subject.through and len(by) == 1 and _have_moved(splits.values()):
        return
    for key, found in splits.items():
        named, series = dict(zip(by, key, strict=True)), all_series[key]
        if abs(found.share) >= LEAST_SHARE_RANKED and (found.fit or (found.share < 0 and found.is_unusual)):
            if any(inquiry.subject.is_about(*each) for each in named.items()):
                continue
            most = max(cell.rows for cell in series)
            may_show = are_categories and all(columns.may_show_value(*each, most) for each in named.items())
            yield Segment(named, found, series, may_show)


def _have_moved(totals: Collection[Split]) -> bool:
    """Whether rows have changed their value, rather than gone or been added."""
    changes = [(each.now or 0) - (each.usual or 0) for each in totals]
    gained, lost = max([0, *changes]), -min([0, *changes])
    new = sum(each.now or 0 for each in totals if not each.usual)
    return max(min(gained, lost), new) > _MOST_MOVED * max(gained, lost)


def _split(inquiry: Inquiry, segment: Series, whole: Series, least_evidence: float) -> Split | None:
    subject = inquiry.subject
    if subject.counts_repeats:
        least_evidence *= 2  # one repeat makes two bad rows
    found = split(
        subject.kind, segment, whole, inquiry.scale, least_evidence if isinstance(subject.value, Count) else 0
    )
    if found and subject.kind == "total" and subject.is_of_amounts and has_traded_rows(segment, whole):
        # Their amounts have moved with them, so only the amount a row can tell what has changed.
        a_row = split("mean", segment, whole)
        return a_row and replace(a_row, now=found.now, usual=found.usual)
    return found
