"""Ruling columns out by one earlier date, before a large table is read on several."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from streamcheck.causes.breakdowns import Breakdowns, whole_of
from streamcheck.causes.good_dates import Judged
from streamcheck.causes.ranking import LEAST_SHARE_RANKED, Key, Series, level, split
from streamcheck.causes.subjects import Subject
from streamcheck.values.calendar import Partition

FEWEST_ROWS = 10_000  # a date. With fewer, more statements cost more than more dates do
_CLEAR_CHANGE = 0.2
_LEAST_EXCESS = 0.15  # a cause has half of the change, and a good date may show three times the usual change


class Candidate(NamedTuple):
    subject: Subject
    dates: Sequence[Partition]
    """The one that failed, and then those that may be good, the most alike first."""
    columns: Sequence[str]
    judged: Judged


def likely_columns(candidates: Sequence[Candidate], breakdowns: Breakdowns) -> list[list[str]]:
    """For each, the columns over whose values the change is not seen to be spread evenly."""
    screened = [each for each in candidates if not each.subject.through]  # that failure is no change of the whole
    breakdowns.measure([(each.subject, (name,), each.dates[:2]) for each in screened for name in each.columns])
    return [
        [
            name
            for name in each.columns
            if each.subject.through or not _is_even(each, breakdowns.series(each.subject, (name,), each.dates[:2]))
        ]
        for each in candidates
    ]


def _is_even(candidate: Candidate, segments: Mapping[Key, Series]) -> bool:
    kind, whole = candidate.subject.kind, whole_of(segments)
    if not (whole and all(cell.rows for cell in whole) and _shows_the_fault(candidate, whole)):
        return False
    for series in segments.values():
        if not (found := split(kind, series, whole)):
            return False
        has_gone = not series[0].rows and found.share >= LEAST_SHARE_RANKED
        if has_gone or (found.size < 1 and found.share - found.size >= _LEAST_EXCESS * (1 - found.size)):
            return False
    return True


def _shows_the_fault(candidate: Candidate, whole: Series) -> bool:
    """The earlier date may have had a fault too. If it is the same one, all that has changed since is noise."""
    kind = candidate.subject.kind
    now, *earlier = (level(kind, cell) or 0 for cell in whole)
    if not earlier:
        return kind == "rate"
    [before], judged = earlier, candidate.judged.of(now)
    if (judged.bound is not None and not judged.passes(now, before)) or (kind == "rate" and before > now):
        return False
    is_as_expected = judged.expected is not None and abs(before - judged.expected) <= _CLEAR_CHANGE * abs(now - before)
    return is_as_expected or abs(now - before) >= _CLEAR_CHANGE * (1 if kind == "logarithm" else abs(before))
