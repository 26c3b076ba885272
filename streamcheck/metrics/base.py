"""What a metric is: an immutable value that says what to measure. The planner decides in which statements.

What a metric measures is None, a bool, a number, text, a date or datetime, or a tuple of those.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

from streamcheck.engines.errors import MeasureError, NoFiles
from streamcheck.engines.statement import Answer, Statement
from streamcheck.metrics.predicates import Predicate
from streamcheck.readers.definitions import Definition, Source, definition
from streamcheck.readers.session import Scope

MAX_SEGMENTS = 200


@definition()
class Metric(Definition):
    """Subclass one of the four kinds below: Aggregate, OverGroups, OwnStatement or Computed."""

    WITHOUT_FILES: ClassVar[Any] = NoFiles
    """The value on a date that has no files, and so no columns either. By default that is an error."""

    source: Source


@definition()
class Aggregate(Metric):
    """Aggregates over the partition's rows. These share one scan."""

    COSTLY: ClassVar[bool] = False
    """Whether it sorts or hashes all the rows, which keeps some engines from scanning in parallel."""

    def expressions(self, scope: Scope) -> Sequence[str]:
        raise NotImplementedError

    def read(self, cells: Sequence[Any]) -> Any:
        """The value, from what the expressions gave; or if they cannot tell, a costlier metric that can."""
        return cells[0]


@definition()
class OverGroups(Metric):
    """Aggregates over the distinct values of `columns`, NULL among them. Those with equal fields share a scan."""

    columns: tuple[str, ...]
    where: Predicate | None = None

    def expressions(self, scope: Scope, values: Sequence[str], rows: str) -> Sequence[str]:
        """`values` is the SQL for a group's value in each column, and `rows` for its number of rows."""
        raise NotImplementedError

    def read(self, cells: Sequence[Any]) -> Any:
        return cells[0]


@definition()
class OwnStatement(Metric):
    """Needs a statement to itself, on each date."""

    def statement(self, scope: Scope) -> Statement:
        raise NotImplementedError

    def read(self, answer: Answer) -> Any:
        """By default the first row, or None if there is none."""
        return answer.rows[0] if answer.rows else None


@definition()
class Computed(Metric):
    """Worked out in Python: from the catalogue, from files, or with `scope.query`."""

    READS_ROWS: ClassVar[bool] = False

    def compute(self, scope: Scope) -> Any:
        raise NotImplementedError


@definition()
class OfColumn(Aggregate):
    """An aggregate of one column's values. It is None when there are none."""

    WITHOUT_FILES: ClassVar[Any] = None

    column: str
    where: Predicate | None = None


@definition("PerSegment(source, metric, by)")
class PerSegment(Metric):
    """`metric` for each combination of values in `by`: ((values, the metric's value), ...), in a fixed order.

    More than MAX_SEGMENTS on one date is an error.
    """

    WITHOUT_FILES = ()
    MOST_SEGMENTS: ClassVar[int] = MAX_SEGMENTS

    metric: Aggregate
    by: tuple[str, ...]

    def grouped_by(self, scope: Scope) -> list[str]:
        """It starts with the columns themselves, whose values are equal as their collation has it."""
        return [scope.read_as(name, "identity").sql for name in self.by]


@definition("Unworkable(source, reason)")
class Unworkable(Aggregate):
    """Stands for a rule that can never be judged, so that `explain` and `validate --connect` report it."""

    reason: str

    def expressions(self, scope: Scope) -> Sequence[str]:
        raise MeasureError(self.reason)
