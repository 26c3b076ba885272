"""Where a young dataset's history begins, for lookbacks that take the same time of each earlier day.

No two of a day's partitions share those dates. Each would have 168 of its own measured, only to find them empty.
"""

from bisect import bisect_left
from datetime import timedelta

from streamcheck.checks.item import Recent
from streamcheck.evaluation.compile import Suite
from streamcheck.evaluation.history import Repository
from streamcheck.evaluation.lookbacks import reach_of
from streamcheck.metrics.extent import may_have_rows
from streamcheck.readers.session import Session
from streamcheck.values.calendar import Partition

_DAYS_BACK = (56, 16, 4, 0)
_SPARE_DAYS = 7  # a lookback goes further for each time that the clocks skipped


def horizon_of(suite: Suite, date: Partition, repository: Repository, session: Session) -> Partition | None:
    """Before it, those lookbacks from `date` on can find neither rows nor stored values. None if none is known."""
    dataset, calendar = suite.dataset, suite.dataset.calendar
    spaced = [each for each in suite.lookbacks if isinstance(each, Recent) and each.every > 1]
    if not spaced:
        return None
    edges = [calendar.days_before(date, days) for days in _DAYS_BACK]
    if (stored := repository.first_stored()) and stored < date.name:
        if stored <= edges[0].name or not calendar.has(stored):  # it is not young, or has had another grain
            return None
        edges = [*(each for each in edges if each.name < stored), calendar.parse(stored)]
    spare = (dataset.settles_after or timedelta()).days + _SPARE_DAYS
    farthest = calendar.days_before(calendar.shifted(date, -max(reach_of(each, calendar) for each in spaced)), spare)
    scopes = [session.scope(source, date) for source in dict.fromkeys(each.metric.source for each in spaced)]
    timeout = min((limit.timeout for each in spaced if (limit := suite.limits.get(each.metric))), default=None)

    def has_rows_before(edge: Partition) -> bool:
        return any(may_have_rows(scope, farthest, edge, timeout) for scope in scopes)

    if not has_rows_before(edges[-1]):
        return edges[-1]
    empty = bisect_left(edges, True, hi=len(edges) - 1, key=has_rows_before)
    return edges[empty - 1] if empty else None
