"""The statements that many metrics, and many dates, can share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Self, cast

from streamcheck.engines.errors import MeasureError
from streamcheck.engines.statement import Answer, Row, Statement
from streamcheck.metrics.base import Aggregate, Metric, OverGroups, OwnStatement, PerSegment
from streamcheck.metrics.distribution import Commonest
from streamcheck.metrics.elements import over_elements
from streamcheck.metrics.predicates import aliased, aliases
from streamcheck.readers.session import Scope
from streamcheck.values.calendar import Partition
from streamcheck.values.lazy import lazy

Measurement = tuple[Partition, Metric, Any]


@dataclass(frozen=True, eq=False)
class Scan:
    """One statement: `metrics` over the rows of `partitions`. `scope` is that of the first."""

    scope: Scope
    partitions: tuple[Partition, ...]
    metrics: tuple[Any, ...]
    timeout: timedelta | None = None
    no_rows: bool = False
    """Asks what the metrics make of no rows, even if some have landed since the date was seen to be empty."""

    def statement(self) -> Statement:
        return Statement(self._sql(self._selected), len(self.partitions), timeout=self.timeout)

    def read(self, answer: Answer) -> Iterator[Measurement]:
        """Says nothing about a date that a grouped statement found no rows for."""
        places = self._places
        for row in answer.rows or [(None,) * len(answer.columns)] * (len(self.partitions) == 1):
            partition = self._date_of(row)
            for metric, indexes in places:
                yield partition, metric, metric.read([row[index] for index in indexes])

    def halves(self) -> list[Self]:
        """Smaller scans that cover this one, to find which metric or date breaks it."""
        if len(self.metrics) > 1:
            return [replace(self, metrics=half) for half in _halves(self.metrics)]
        return [self.on(half) for half in _halves(self.partitions)] if len(self.partitions) > 1 else []

    def on(self, partitions: tuple[Partition, ...]) -> Self:
        return replace(self, scope=over_elements(self.scope, self.scope.lists, partitions[0]), partitions=partitions)

    @classmethod
    def expressions(cls, metric: Any, scope: Scope) -> Sequence[str]:
        if metric.dated:
            return cls._compile(metric, scope)
        compiled, key = scope.relation.compiled, cls.__name__ + metric.key
        if key not in compiled:
            compiled[key] = cls._compile(metric, scope)
        return compiled[key]

    @classmethod
    def _compile(cls, metric: Any, scope: Scope) -> Sequence[str]:
        return cast(Aggregate, metric).expressions(scope)

    @lazy
    def _expressions(self) -> list[Sequence[str]]:
        return [self.expressions(metric, self.scope) for metric in self.metrics]

    @lazy
    def _selected(self) -> list[str]:
        """Each expression once, however many metrics need it."""
        return list(dict.fromkeys(sql for expressions in self._expressions for sql in expressions))

    @property
    def _places(self) -> list[tuple[Any, list[int]]]:
        """Each metric, with the positions of its cells in a row."""
        index_of = {sql: index for index, sql in enumerate(self._selected)}
        return list(zip(self.metrics, ([index_of[sql] for sql in each] for each in self._expressions), strict=True))

    @property
    def _where(self) -> str | None:
        """The filter of a scan whose metrics all have the same one."""
        return where.sql(self.scope) if (where := self.metrics[0].where) else None

    def _sql(self, selected: list[str]) -> str:
        return self._select(selected)

    def _select(
        self, selected: Sequence[str], group_by: Sequence[str] = (), where: str | None = None, *, by_date: bool = True
    ) -> str:
        """A query on the source. Grouped by several dates, its last column is each row's place in `partitions`."""
        scope, conditions = self.scope, [self.scope.filter, *["1 = 0"] * self.no_rows]
        if len(self.partitions) > 1 and scope.partition_filter:
            dates = scope.partition_filter.grouping(self.partitions)
            conditions = [dates.condition, *scope.conditions]
            if by_date:
                selected, group_by = [*selected, f"{dates.index} AS sc_date"], [dates.group_by, *group_by]
        sql = f"SELECT {_listed(selected)}\nFROM {scope.relation.sql}\nWHERE {' AND '.join(conditions)}"
        sql += f" AND {where}" if where else ""
        return f"{sql}\nGROUP BY {', '.join(dict.fromkeys(group_by))}" if group_by else sql

    def _date_of(self, row: Row) -> Partition:
        return self.partitions[int(row[-1]) if len(self.partitions) > 1 else 0]

    def _rows_by_date(self, answer: Answer) -> dict[Partition, list[Row]]:
        rows_of: dict[Partition, list[Row]] = {partition: [] for partition in self.partitions}
        for row in answer.rows:
            rows_of[self._date_of(row)].append(row)
        return rows_of

    def _over(self, selected: Sequence[str], groups: str) -> str:
        """A query on the rows of another."""
        if len(self.partitions) == 1:
            return f"SELECT {_listed(selected)}\nFROM ({groups}) sc_groups"
        return f"SELECT {_listed([*selected, 'sc_date'])}\nFROM ({groups}) sc_groups\nGROUP BY sc_date"


class GroupScan(Scan):
    """For OverGroups metrics that have the same columns and filter."""

    @classmethod
    def _compile(cls, metric: OverGroups, scope: Scope) -> Sequence[str]:
        return metric.expressions(scope, aliases(len(metric.columns)), "sc_rows")

    def _sql(self, selected: list[str]) -> str:
        metric: OverGroups = self.metrics[0]
        columns = [self.scope.comparable(column) for column in metric.columns]
        groups = self._select([aliased(columns), f"{self.scope.dialect.count}(*) AS sc_rows"], columns, self._where)
        return self._over(selected, groups)


class SegmentScan(Scan):
    """For PerSegment metrics that have the same `by`."""

    def statement(self) -> Statement:
        most = self.metrics[0].MOST_SEGMENTS * len(self.partitions) + 1
        groups = self.metrics[0].grouped_by(self.scope)
        query = self._select([*self._selected, aliased(groups[: len(self.metrics[0].by)])], groups)
        return Statement(self.scope.dialect.limited(query, most), most, timeout=self.timeout)

    def read(self, answer: Answer) -> Iterator[Measurement]:
        by: tuple[str, ...] = self.metrics[0].by
        rows_of, most = self._rows_by_date(answer), self.metrics[0].MOST_SEGMENTS
        if any(len(rows) > most for rows in rows_of.values()):
            raise MeasureError(f"{', '.join(by)} has more than {most} values, the limit for `by`")
        segment, places = slice(len(self._selected), len(self._selected) + len(by)), self._places
        for partition, rows in rows_of.items():
            rows.sort(key=lambda row: str(row[segment]))
            for metric, indexes in places:
                values = ((row[segment], metric.metric.read([row[index] for index in indexes])) for row in rows)
                yield partition, metric, tuple(values)

    @classmethod
    def _compile(cls, metric: PerSegment, scope: Scope) -> Sequence[str]:
        return metric.metric.expressions(scope)


class CommonestScan(Scan):
    """For one Commonest metric. Rare values come back as one row with no value, so nothing has to be sorted."""

    def statement(self) -> Statement:
        [value], count = self._selected, self.scope.dialect.count
        kept = " AND ".join(filter(None, [f"{value} IS NOT NULL", self._where]))
        groups = self._select([f"{value} AS sc_0", f"{count}(*) AS sc_rows"], [value], kept)
        date, over = (", sc_date", "OVER (PARTITION BY sc_date)") if len(self.partitions) > 1 else ("", "OVER ()")
        is_common = (
            f"COUNT(*) {over} <= {Commonest.MOST_VALUES} OR (sc_rows >= 3 AND sc_rows * 100 >= SUM(sc_rows) {over})"
        )
        named = f"SELECT CASE WHEN {is_common} THEN sc_0 END AS sc_value, sc_rows{date}\nFROM ({groups}) sc_groups"
        query = f"SELECT sc_value, SUM(sc_rows), MAX(sc_rows){date}\nFROM ({named}) sc_named\nGROUP BY sc_value{date}"
        return Statement(query, 101 * len(self.partitions), timeout=self.timeout)

    def read(self, answer: Answer) -> Iterator[Measurement]:
        metric: Commonest = self.metrics[0]
        for partition, rows in self._rows_by_date(answer).items():
            rare = next(((int(row[1]), int(row[2])) for row in rows if row[0] is None), (0, 0))
            yield partition, metric, metric.read(((row[0], int(row[1])) for row in rows if row[0] is not None), *rare)

    @classmethod
    def _compile(cls, metric: Commonest, scope: Scope) -> Sequence[str]:
        return [scope.comparable(metric.column)]


class LoneScan(Scan):
    """For one OwnStatement metric on one date."""

    def statement(self) -> Statement:
        metric: OwnStatement = self.metrics[0]
        return replace(metric.statement(self.scope), timeout=self.timeout)

    def read(self, answer: Answer) -> Iterator[Measurement]:
        yield self.partitions[0], self.metrics[0], self.metrics[0].read(answer)


def _listed(selected: Sequence[str]) -> str:
    return ",\n       ".join(selected)


def _halves(items: tuple[Any, ...]) -> tuple[tuple[Any, ...], ...]:
    return items[: len(items) // 2], items[len(items) // 2 :]
