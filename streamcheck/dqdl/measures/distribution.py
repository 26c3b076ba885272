"""What the Distribution analyzer measures: ((a bin or a value, rows), ...), without NULLs."""

from dataclasses import field
from datetime import timedelta
from itertools import pairwise
from typing import Any

from streamcheck.dqdl.conditions import is_finite
from streamcheck.dqdl.measures.spread import as_double, rows_kept
from streamcheck.engines.catalogue import NUMERIC
from streamcheck.engines.column_types import as_text
from streamcheck.engines.database import Row, Statement
from streamcheck.engines.errors import MeasureError
from streamcheck.metrics.metrics import Computed
from streamcheck.readers.definitions import definition
from streamcheck.readers.scope import Scope
from streamcheck.values.numbers import show
from streamcheck.values.privacy import FEWEST_ROWS_SHOWN, looks_personal, may_identify

_LONGEST_VALUE = 200


@definition("BinsOrCommonest(source, column, bins)")
class BinsOrCommonest(Computed):
    column: str
    bins: int
    timeout: timedelta | None = field(default=None, compare=False)
    private: bool = field(default=False, compare=False)

    def compute(self, scope: Scope) -> Any:
        return self._bins(scope) if scope.column(self.column).kind in NUMERIC else self._commonest(scope)

    def _bins(self, scope: Scope) -> Any:
        value, rows = as_double(self.column, scope), rows_kept(None, scope)
        [(low, high)] = self._ask(scope, f"SELECT MIN({value}), MAX({value}) {rows}")
        if low is None:
            return ()
        if not is_finite(high - low):
            raise MeasureError(f"'{self.column}' holds NaN or infinity, which fit in no bin")
        edges = list(dict.fromkeys(low + (high - low) * step / self.bins for step in range(self.bins)))
        # Each bin is the difference of two running counts.
        from_edge = (scope.dialect.count_if.format(f"{value} >= {edge:.17e}") for edge in edges)
        [counts] = self._ask(scope, f"SELECT {', '.join(from_edge)} {rows}")
        labels = (f"{show(start)} to {show(end)}" for start, end in pairwise([*edges, high]))
        if self.private:  # the outer edges are two rows' values
            labels = (f"bin {number + 1}" for number in range(len(edges)))
        return tuple(zip(labels, (count - later for count, later in pairwise([*counts, 0])), strict=True))

    def _commonest(self, scope: Scope) -> Any:
        text = as_text(scope.column(self.column), scope.dialect)
        exact = scope.dialect.exact_text.format(text)
        query = f"SELECT MIN({text}), COUNT(*) {rows_kept(None, scope)} AND {text} IS NOT NULL GROUP BY {exact}"
        found = self._ask(scope, scope.dialect.limit.format(query=f"{query} ORDER BY 2 DESC, 1", rows=self.bins))
        private = self.private or looks_personal(self.column, [value for value, _ in found])
        shown = {value for value, rows in found if rows >= FEWEST_ROWS_SHOWN and not (private or may_identify(value))}
        return tuple(
            (value[:_LONGEST_VALUE] if value in shown else f"(hidden {rank})", rows)
            for rank, (value, rows) in enumerate(found, 1)
        )

    def _ask(self, scope: Scope, sql: str) -> list[Row]:
        return scope.query(Statement(sql, self.bins, timeout=self.timeout)).rows
