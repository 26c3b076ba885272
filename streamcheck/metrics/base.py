"""What a metric is: an immutable value that says what to measure. The planner decides in which statements."""

from collections.abc import Sequence
from typing import Any, ClassVar

from streamcheck.engines.database import Answer, Statement
from streamcheck.engines.errors import NoFiles
from streamcheck.metrics.predicates import Predicate
from streamcheck.readers.definitions import Definition, Source, definition
from streamcheck.readers.session import Scope

MAX_SEGMENTS = 200


@definition()
class Metric(Definition):
    """Subclass one of the four kinds below: Aggregate, OverGroups, OwnStatement or Computed."""

    source: Source

    def without_files(self, error: NoFiles) -> Any:
        """The value on a date that has no files, and so no columns either."""
        raise error


@definition()
class Aggregate(Metric):
    """Aggregates over the partition's rows. These share one scan."""

    COSTLY: ClassVar[bool] = False
    """Whether it sorts or hashes all the rows, which keeps some engines from scanning in parallel."""

    def expressions(self, scope: Scope) -> Sequence[str]:
        raise NotImplementedError

    def read(self, cells: Sequence[Any]) -> Any:
        """The value, from what the expressions gave."""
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

    def compute(self, scope: Scope) -> Any:
        raise NotImplementedError


@definition()
class OfColumn(Aggregate):
    """An aggregate of one column's values. It is None when there are none."""

    column: str
    where: Predicate | None = None

    def without_files(self, error: NoFiles) -> Any:
        return None


@definition("PerSegment(source, metric, by)")
class PerSegment(Metric):
    """`metric` for each combination of values in `by`: ((values, the metric's value), ...), in a fixed order.

    More than MAX_SEGMENTS on one date is an error.
    """

    metric: Aggregate
    by: tuple[str, ...]

    def without_files(self, error: NoFiles) -> Any:
        return ()


@definition()
class Counts(OwnStatement):
    def read(self, answer: Answer) -> Any:
        return tuple(int(cell or 0) for cell in answer.rows[0])
