"""Measuring for an explanation: through the planner, within a budget, and with no second try."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from streamcheck.engines.errors import MeasureError, Unavailable
from streamcheck.metrics.base import Metric
from streamcheck.metrics.planner import make_plan
from streamcheck.readers.session import Session
from streamcheck.values.calendar import Partition

log = logging.getLogger(__name__)


class Probe:
    """What cannot be measured is left out, where a check would narrow it down with more statements."""

    def __init__(self, session: Session, statements: int, timeout: timedelta | None) -> None:
        """`timeout` is for each statement. The session's own time limit is for all of them."""
        self.session, self._statements_left, self._timeout = session, statements, timeout
        self.gaps: list[str] = []
        """Why something was left out."""
        self._values: dict[Partition, dict[str, Any]] = defaultdict(dict)
        self._asked: set[tuple[Partition, str]] = set()
        self._is_down = False

    @property
    def is_spent(self) -> bool:
        return self._is_down or self._statements_left <= 0 or self.session.time_limits[0].expired

    def value(self, date: Partition, metric: Metric) -> Any:
        """None if it was not measured."""
        return self._values[date].get(metric.key)

    def know(self, date: Partition, readings: Mapping[str, Any]) -> None:
        """Takes what the run has measured, by metric key."""
        values = {key: value for key, value in readings.items() if not isinstance(value, MeasureError)}
        self._values[date] |= values
        self._asked.update((date, key) for key in values)

    def measure_on(self, dates: Sequence[Partition], metrics: Sequence[Metric], *, is_optional: bool = False) -> bool:
        """Returns whether nothing went wrong. An error in what `is_optional` is no gap."""
        # The dates that lack anything get the same metrics, and so can share a statement.
        lacking = [(date, metric) for date in dates for metric in metrics if (date, metric.key) not in self._asked]
        if not lacking:
            return True
        new = list(dict.fromkeys(metric for _, metric in lacking))
        self._asked.update((date, metric.key) for date, metric in lacking)
        if self._gives_up():
            return False
        plan = make_plan(self.session, {date: new for date, _ in lacking}, {})
        is_whole = not plan.refused
        for scan in plan.scans:
            if self._gives_up():
                return False
            # Files are read by this process, at no charge, and may take a statement for each date.
            if not scan.scope.source.is_embedded:
                self._statements_left -= 1 + scan.scope.dialect.bills_by_scan
            try:
                answer = scan.scope.query(replace(scan.statement(), timeout=self._timeout))
                for date, metric, value in list(scan.read(answer)):
                    self._values[date][metric.key] = value
            except MeasureError as error:
                is_whole, self._is_down = False, isinstance(error, Unavailable)
                if self.is_spent or not is_optional:
                    self._note(str(error))
        return is_whole

    def _gives_up(self) -> bool:
        if self.is_spent and not self._is_down:
            self._note("the search stopped at its limit of statements or time")
        return self.is_spent

    def _note(self, gap: str) -> None:
        if gap not in self.gaps:
            log.info("looking for a cause in %s: %s", self.session.dataset, gap)
            self.gaps.append(gap)
