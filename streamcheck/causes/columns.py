"""Which columns to try as segments, and which of their values may be shown."""

from collections.abc import Collection, Sequence
from typing import Any

from streamcheck.causes.probe import Probe
from streamcheck.config.dataset import Dataset
from streamcheck.engines.catalogue import Column
from streamcheck.metrics.base import MAX_SEGMENTS
from streamcheck.metrics.breakdown import DistinctInSample
from streamcheck.metrics.counts import Distinct
from streamcheck.readers.session import Scope
from streamcheck.values.numbers import LONGEST_SHOWN
from streamcheck.values.paths import overlaps
from streamcheck.values.privacy import FEWEST_ROWS_SHOWN, is_listed, looks_personal, may_identify, named_like_a_measure
from streamcheck.values.secrets import redact

_MOST_COUNTED = 40  # columns whose distinct values are counted
_MOST_CODES = 30  # a column of integers with more values is a measure or a key


class Columns:
    def __init__(self, dataset: Dataset, probe: Probe, most: int) -> None:
        self._dataset, self._probe, self._most = dataset, probe, most
        self.private, self._named = dataset.private, [*dataset.sample_columns]
        self._by = [name for check in dataset.checks for name in getattr(check, "by", ())]

    def to_try(self, scope: Scope) -> dict[str, int | None]:
        """Each with its number of values, where that was counted."""
        if self._dataset.explain_by:
            return dict.fromkeys(self._as_declared(scope, self._dataset.explain_by))
        dates = [name for name in (scope.source.column, scope.source.hour_column) if name]
        columns = [
            column
            for column in scope.relation.columns or ()
            if not is_listed(column.name, dates) and not self._is_private(column.name) and _may_be_category(column)
        ]
        columns.sort(
            key=lambda each: (not is_listed(each.name, self._by), _is_whole(each), named_like_a_measure(each.name))
        )
        # Of a column that looks personal only the name can be told, so it gets what room the others leave.
        hidden = {column for column in columns if not self._may_show_column(column.name, ())}
        columns.sort(key=hidden.__contains__)
        found = self._count_values(scope, columns[:_MOST_COUNTED])
        few = [column for column, count in found.items() if count and _has_few_values(column, *count)]
        # One value is all that is left of two if the other is missing, but more often there never was another.
        few.sort(key=lambda column: found[column][0] <= 1 and not is_listed(column.name, self._by))
        few.sort(key=hidden.__contains__)
        return {column.name: found[column][0] for column in few[: self._most]}

    def _count_values(self, scope: Scope, columns: list[Column]) -> dict[Column, Any]:
        """(distinct values, rows with a value). A sample settles most columns, and keys cost most to count."""
        probe, date = self._probe, scope.partition
        found: dict[Column, Any] = {}
        if columns and not scope.dialect.bills_by_scan:
            probe.measure_on([date], [sample := DistinctInSample(scope.source, tuple(each.name for each in columns))])
            if sampled := probe.value(date, sample):
                found = dict(zip(columns, sampled[1:], strict=True))
                if sampled[0] < sample.ROWS:
                    return found
                columns = [column for column in columns if _is_in_doubt(column, *found[column])]
        counts = {column: Distinct(scope.source, column.name) for column in columns}
        probe.measure_on([date], list(counts.values()))
        return found | {column: probe.value(date, count) for column, count in counts.items()}

    def _as_declared(self, scope: Scope, names: Sequence[str]) -> list[str]:
        usable = []
        for name in names:
            if not (column := scope.find(name)):
                self._probe.gaps.append(f"`explain_by`: there is no column '{name}'")
            elif not self._may_show_column(name, ()):
                self._probe.gaps.append(f"`explain_by`: '{name}' is private or looks personal; see `sample_columns`")
            else:
                usable.append(name if scope.leaf(name) else column.name)
        return usable

    def may_show(self, column: str, values: Collection[Any]) -> bool:
        """Whether a column with these values is one of categories."""
        return self._may_show_column(column, [value for value in values if value is not None])

    def may_show_value(self, column: str, value: Any, rows: float) -> bool:
        """`rows` are the most that share it on one date."""
        if isinstance(value, bytes | bytearray | memoryview) or redact(str(value)) != str(value):
            return False
        if isinstance(value, str) and len(value) > LONGEST_SHOWN:
            return False
        is_category = rows >= FEWEST_ROWS_SHOWN and not (isinstance(value, str) and may_identify(value))
        return is_category or is_listed(column, self._named + self._by)

    def _may_show_column(self, column: str, values: Collection[Any]) -> bool:
        is_named = is_listed(column, self._named + self._by)
        return not self._is_private(column) and (is_named or not looks_personal(column, values))

    def _is_private(self, column: str) -> bool:
        return overlaps(column, self.private) and not is_listed(column, self._named)


def _may_be_category(column: Column) -> bool:
    return column.kind in ("text", "boolean") or _is_whole(column)


def _is_whole(column: Column) -> bool:
    return column.kind == "integer" or (column.kind == "decimal" and column.type.replace(" ", "").endswith(",0)"))


def _has_few_values(column: Column, distinct: int, rows: int) -> bool:
    return distinct <= min(_most_values(column), max(rows / 2, 1))


def _is_in_doubt(column: Column, distinct: int, rows: int) -> bool:
    """By a sample. One value may only mean that the rows are sorted."""
    is_category = 1 < distinct <= _most_values(column) / 2 and 2 * rows > DistinctInSample.ROWS
    return distinct <= _most_values(column) and not is_category


def _most_values(column: Column) -> int:
    return _MOST_CODES if _is_whole(column) else MAX_SEGMENTS
