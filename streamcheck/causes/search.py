"""Explaining the failures of one date."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from streamcheck.causes import screening
from streamcheck.causes.breakdowns import Breakdowns
from streamcheck.causes.columns import Columns
from streamcheck.causes.good_dates import Judged
from streamcheck.causes.probe import Probe
from streamcheck.causes.ranking import Series
from streamcheck.causes.segments import Inquiry, Segment, find_segments, inquiry_into, lies_in
from streamcheck.causes.subjects import failed_metric, subjects_of
from streamcheck.causes.values import changed_values, offending_values
from streamcheck.checks.item import Item, Verdict
from streamcheck.config.dataset import Dataset
from streamcheck.metrics.base import PerSegment
from streamcheck.metrics.breakdown import CountOnOneDate
from streamcheck.metrics.counts import Count
from streamcheck.readers.definitions import Source
from streamcheck.values.calendar import Partition
from streamcheck.values.messages import Cause, RankedSegment, Value
from streamcheck.values.numbers import count_of, is_finite, show, to_json
from streamcheck.values.privacy import FEWEST_ROWS_SHOWN

MOST_RANKED = 10
_MOST_OPPOSITE = 3
_MOST_SHARE_OF_ALL = 1.1  # up to here, it is all of the change but for noise
_VALUES_SAID = 3
_MOST_WITH_VALUES = 5  # failures, each of which takes a statement


class Width(NamedTuple):
    columns: int
    """To try, without `explain_by`."""
    dates: int
    """Good ones to compare with."""


_USUAL, _SMALL, _BILLED = Width(16, 5), Width(16, 12), Width(6, 2)
_MOST_ROWS_OF_SMALL = 1000  # more dates of such a table cost little, and its noise needs them


@dataclass
class Failure:
    item: Item
    verdict: Verdict
    cause: Cause | None = None
    hidden_cause: str | None = None
    """What can be said of a segment whose value may not be shown."""
    segments: list[RankedSegment] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    compared_with: list[Partition] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """To add to its message."""


def explain(
    failures: Sequence[Failure],
    dataset: Dataset,
    date: Partition,
    probe: Probe,
    is_open: Callable[[Partition], bool],
    *,
    ranks_all: bool,
) -> None:
    """Fills in the failures. `is_open` tells the dates that may still get rows.

    With `ranks_all`, segments are ranked even in columns that can hold no cause.
    """
    by_source: dict[Source, list[Failure]] = {}
    if dataset.explain_by == ():
        probe.gaps.append("the dataset has `explain_by: none`")
        return
    for failure in failures:
        if failure.item.metrics and (source := failure.item.metrics[0].source).has_rows:
            by_source.setdefault(source, []).append(failure)
    for source, alike in by_source.items():
        references = [each.verdict.reference_partition for each in alike if each.verdict.reference_partition]
        earlier = _earlier_dates(dataset, source, date, references, is_open)
        width = _width(source, probe, date, earlier)
        earlier = earlier[: width.dates + 2]
        _find_segments(alike, Columns(dataset, probe, width.columns), probe, date, earlier, width, ranks_all)
        for failure in alike[:_MOST_WITH_VALUES]:
            _find_values(failure, dataset, probe, date, failure.compared_with or earlier[: width.dates])


def _width(source: Source, probe: Probe, date: Partition, earlier: list[Partition]) -> Width:
    if probe.session.dialect(source).bills_by_scan:
        return _BILLED
    nearest, rows = earlier[: _USUAL.dates + 2], Count(source)
    if nearest == earlier:
        return _USUAL
    for dates in ([date], nearest):  # one date is enough to tell a large table
        probe.measure_on(dates, [rows])
        counts = [probe.value(each, rows) for each in dates]
        if None in counts or max(counts) > _MOST_ROWS_OF_SMALL:
            return _USUAL
    return _SMALL


def _earlier_dates(
    dataset: Dataset, source: Source, date: Partition, references: list[Partition], is_open: Callable[[Partition], bool]
) -> list[Partition]:
    """Those that may be good, the most alike first: the verdicts' references, the same weekday, the latest."""
    if not source.has_past:
        return []
    calendar, first, latest = dataset.calendar, dataset.first_partition, date
    while is_open(calendar.previous(latest)):
        latest = calendar.previous(latest)
    weeks = [calendar.days_before(date, 7 * back) for back in range(1, 5)]
    recent = [
        calendar.days_before(latest, back) if calendar.splits_days else calendar.shifted(latest, -back)
        for back in range(1, _SMALL.dates)
    ]
    dates = [*dict.fromkeys([*references, *weeks, *recent])]
    dates = [each for each in dates if each < date and each.start < each.end and not is_open(each)]
    # A table with the date in its name takes a statement for each.
    return [each for each in dates if first is None or each >= first][
        : 1 if source.dated and not source.is_embedded else None
    ]


def _find_segments(
    failures: Sequence[Failure],
    columns: Columns,
    probe: Probe,
    date: Partition,
    earlier: list[Partition],
    width: Width,
    ranks_all: bool,
) -> None:
    subjects = [
        (each, one) for each in failures for one in subjects_of(each.item, each.verdict, probe, columns, date, earlier)
    ]
    if not (subjects := [(each, one) for each, one in subjects if earlier or one.kind == "rate"]):
        return
    source = subjects[0][1].source
    # A rule that reads other rows, as one on keys does, would take a statement for each date.
    dates_of = {one: [date] if isinstance(one.value, CountOnOneDate) else [date, *earlier] for _, one in subjects}

    @cache
    def inquire() -> list[Inquiry | None]:
        for dates in ([date, *earlier], [date]):
            probe.measure_on(dates, [metric for one, own in dates_of.items() if own == dates for metric in one.metrics])
        return [inquiry_into(one, probe, dates_of[one], _judged(each), width.dates) for each, one in subjects]

    rows = probe.value(date, Count(source)) or 0
    screens = not ranks_all and rows >= screening.FEWEST_ROWS and width is not _BILLED
    if not (screens or any(inquire())):
        return
    scope = probe.session.scope(source, date)
    to_try, names = columns.to_try(scope), [column.name for column in scope.relation.columns or ()]
    candidates = [
        screening.Candidate(
            one, dates_of[one], [name for name in to_try if one.may_be_explained_by(name, names)], _judged(each)
        )
        for each, one in subjects
    ]
    breakdowns = Breakdowns(probe, to_try, rows)
    likely = screening.likely_columns(candidates, breakdowns) if screens else [each.columns for each in candidates]
    if screens and not any(likely):
        return
    inquiries = []
    for (failure, _), inquiry, candidate, own in zip(subjects, inquire(), candidates, likely, strict=True):
        if inquiry and _is_about_the_whole(failure, inquiry, breakdowns):
            inquiry.columns, inquiry.likely = candidate.columns, own
            inquiries.append((failure, inquiry))
    find_segments([inquiry for _, inquiry in inquiries], breakdowns, columns)
    for failure in failures:
        for inquiry in (inquiry for each, inquiry in inquiries if each is failure):
            if inquiry.cause or inquiry.hidden or not failure.segments:
                _report(failure, inquiry, columns)
            # Once a change is seen everywhere, a later subject could only find where it shows most.
            if inquiry.cause or (inquiry.is_spread and inquiry.subject.kind != "total"):
                break
        if failure.hidden_cause and not failure.cause:
            failure.remarks.append(failure.hidden_cause)


def _judged(failure: Failure) -> Judged:
    """With `last(k)`, the reference is a limit and not what was expected."""
    verdict = failure.verdict
    reference, bound = (float(each) if is_finite(each) else None for each in (verdict.reference, verdict.bound))
    return Judged(reference if verdict.bound is None else None, bound, verdict.value)


def _is_about_the_whole(failure: Failure, inquiry: Inquiry, breakdowns: Breakdowns) -> bool:
    """The segments that fail a `by` check may be a small part of what has changed."""
    metric = failure.verdict.metric or failure.item.metrics[0]
    failed = [name for name, _ in failure.verdict.findings]
    return not isinstance(metric, PerSegment) or lies_in(inquiry, metric.by, failed, breakdowns)


def _report(failure: Failure, inquiry: Inquiry, columns: Columns) -> None:
    subject, cause = inquiry.subject, inquiry.cause
    has_figures = subject.kind == "rate" or not any(map(subject.reads, columns.private))

    def figure(level: float | None, cells: Series) -> float | None:
        if level is None or not has_figures:
            return None
        if subject.kind != "logarithm":
            return level
        # The monitor's typical size, which of a few rows would tell their values.
        return math.exp(level) if all(cell.rows >= FEWEST_ROWS_SHOWN for cell in cells) else None

    failure.compared_with = inquiry.dates[1:]
    ranked, opposite = ([one for one in each if one.may_show] for each in (inquiry.ranked, inquiry.opposite))
    failure.segments = [
        RankedSegment(
            segment=to_json(segment.values),
            share=round(segment.split.share, 2),
            share_of_rows=round(segment.split.size, 4),
            value=figure(segment.split.now, segment.series[:1]),
            usual=figure(segment.split.usual, segment.series[1:]),
        )
        for segment in ranked[: MOST_RANKED - len(opposite[:_MOST_OPPOSITE])] + opposite[:_MOST_OPPOSITE]
    ]
    if cause:
        failure.cause = Cause(segment=to_json(cause.values), share=round(min(cause.split.share, 1), 2))
        failure.remarks.append(_in_words(failure, cause, opposite))
    elif inquiry.hidden:
        failure.hidden_cause = _in_words(failure, inquiry.hidden, opposite)


def _in_words(failure: Failure, cause: Segment, opposite: Sequence[Segment]) -> str:
    what = "these rows are" if failure.verdict.shows_rows and not failure.compared_with else "the change is"
    now, *before = (cell.rows for cell in cause.series)
    state = ", which has no rows" if not now else ", which is new" if before and not any(before) else ""
    where = spelt(cause.values) + state if cause.may_show else f"a hidden value of {' and '.join(cause.values)}"
    # Only another value of one of its columns is sure to be other rows.
    apart = (one for one in opposite if any(cause.values.get(name, own) != own for name, own in one.values.items()))
    share = cause.split.share
    if other := next(apart, None):
        against = f"{spelt(other.values)} moved the other way ({other.split.share:.0%})"
    elif share > _MOST_SHARE_OF_ALL and cause.split.is_rest_unusual:
        against = f"the other rows moved the other way ({1 - share:.0%})"
    else:
        return f"{min(share, 1):.0%} of {what} in {where}"
    return f"{share:.0%} of {what} in {where}, while {against}"


def clause_on(cause: Cause, message: str) -> re.Match[str] | None:
    """Where `_in_words` has told the cause. The groups `state` and `against` hold what it adds, or are empty."""
    adds = r"(?P<state>, which (?:has no rows|is new)|)(?P<against>, while .+? moved the other way \(-?\d+%\)|)"
    return re.search(rf"; \d+% of [a-z ]+ in {re.escape(spelt(cause.segment))}{adds}(?=;|$)", message)


def spelt(segment: dict[str, object]) -> str:
    return " and ".join(
        f"{column} {'IS NULL' if value is None else f'= {show(value)}'}" for column, value in segment.items()
    )


def _find_values(failure: Failure, dataset: Dataset, probe: Probe, date: Partition, earlier: list[Partition]) -> None:
    item, metric = failure.item, failed_metric(failure.item, failure.verdict, probe)
    if item.offenders and failure.verdict.shows_rows:
        failure.values = offending_values(item.offenders, getattr(metric, "where", None), dataset, probe, date)
    else:
        failure.values = changed_values(metric, dataset, probe, date, earlier)
    for kind in ("offending", "new", "missing"):
        values = [each for each in failure.values if each.kind == kind]
        if kind != "offending":  # a forecast of the mix names some itself
            values = [each for each in values if f"{each.value} has " not in failure.verdict.message]
        if said := values[:_VALUES_SAID]:
            listed = ", ".join(each.value + f" ({count_of(each.rows, 'row')})" * (kind != "missing") for each in said)
            failure.remarks.append(f"the {kind} values of {said[0].column} include {listed}")
