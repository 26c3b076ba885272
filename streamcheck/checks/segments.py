"""`by`: judging each segment of a partition, and reporting them as one item."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import Any

from streamcheck.checks.baseline import Segments
from streamcheck.checks.item import Verdict
from streamcheck.metrics.base import Metric, PerSegment
from streamcheck.values.messages import WORST_FIRST
from streamcheck.values.numbers import LONGEST_SHOWN, count_of, show, to_json

NAMED_SEGMENTS = 5
WHOLE = ""
"""The name of the one segment of a metric without `by`."""


def segments_of(metric: Metric, value: Any) -> Segments:
    return by_segment(metric.by, value) if isinstance(metric, PerSegment) else {WHOLE: value}


def by_segment(by: Sequence[str], measured: Sequence[tuple[Sequence[Any], Any]]) -> dict[str, Any]:
    """A PerSegment metric's values, by the name that messages give each segment."""
    return {
        ", ".join(f"{column}={_spelled(value)}" for column, value in zip(by, segment, strict=True)): metric
        for segment, metric in measured
    }


def _spelled(value: Any) -> str:
    """Unlike `show`, which rounds and shortens, it never gives two values one name."""
    plain = to_json(value)
    if isinstance(value, str) and len(value) > LONGEST_SHOWN:
        return f"{show(value)} #{blake2b(value.encode(errors='replace'), digest_size=4).hexdigest()}"
    return repr(plain) if isinstance(plain, float) and not plain.is_integer() else show(value)


def of_all_segments(verdicts: Mapping[str, Verdict]) -> Verdict:
    """The worst verdict, naming the segments that have it. Its value is how many segments did not pass."""
    status = min({verdict.status for verdict in verdicts.values()}, key=WORST_FIRST.index, default="skip")
    worst = {name: verdict for name, verdict in verdicts.items() if verdict.status == status}
    if not worst:
        return Verdict("skip", "there are no segments")
    shortfall = all(verdict.shortfall for verdict in worst.values())
    base = replace(next(iter(worst.values())), reference=None, expected_range=None, shortfall=shortfall)
    base.of_volume = all(verdict.of_volume or verdict.shortfall for verdict in worst.values())
    if status == "skip":
        return replace(base, value=None)
    if status == "pass":
        given_in = [f"{name}: {verdict.message}" for name, verdict in verdicts.items() if verdict.lasted]
        message = "; ".join([f"{count_of(len(worst), 'segment')} as expected", *given_in[:NAMED_SEGMENTS]])
        return replace(base, message=message, value=0)
    named = [f"{name}: {verdict.message}" for name, verdict in list(worst.items())[:NAMED_SEGMENTS]]
    more = [f"and {len(worst) - NAMED_SEGMENTS} more"] if len(worst) > NAMED_SEGMENTS else []
    return replace(base, message="; ".join(named + more), value=len(worst), bound=None, findings=list(worst.items()))
