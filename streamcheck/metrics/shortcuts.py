"""Quicker statements for metrics whose plain ones are slow, used where a look at the data says that they pay.

Each is exact. Where its assumption turns out false for a date, it gives no value, and the plain scan runs instead.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from streamcheck.engines.statement import Answer, Statement
from streamcheck.metrics.base import Metric
from streamcheck.metrics.counts import Distinct, Frequencies, KeyFrequencies, Share
from streamcheck.metrics.scans import GroupScan, Measurement, Scan
from streamcheck.readers.session import Scope
from streamcheck.values.calendar import Partition

SAMPLE_ROWS = 20_000  # fewer than this in a statement are not worth a shortcut
MOST_DISTINCT = 0.35  # of a sample's rows
WIDEST_GAP = 8  # between neighbouring keys, on average
REMEMBER_SECONDS = 3600


class Shortcut(Scan):
    """For one metric."""

    @classmethod
    def suits(cls, metric: Metric, scope: Scope) -> bool:
        raise NotImplementedError

    def pays(self) -> bool | None:
        """May run a small query. None means that there is no data to tell from."""
        raise NotImplementedError

    def plain(self) -> Scan:
        kind = GroupScan if isinstance(self.metrics[0], Frequencies) else Scan
        return kind(self.scope, self.partitions, self.metrics, self.timeout)

    def remember(self, pays: bool) -> None:
        self.scope.session.databases.shortcut_pays[self._cache_key] = pays, time.monotonic()

    def is_worth_it(self) -> bool:
        """What `pays` said, for up to an hour."""
        pays, checked_at = self.scope.session.databases.shortcut_pays.get(self._cache_key, (False, -math.inf))
        if time.monotonic() - checked_at < REMEMBER_SECONDS:
            return pays
        found = self.pays()
        if found is not None:
            self.remember(found)
        return bool(found)

    @property
    def _cache_key(self) -> tuple[object, ...]:
        return type(self), self.metrics[0].key, len(self.partitions) > 1

    def _first_row(self, sql: str) -> Sequence[Any]:
        return self.scope.query(Statement(sql, timeout=self.timeout)).rows[0]

    def _sample(self, column: str) -> str:
        return self.scope.dialect.limited(self._select([f"{column} AS sc_0"], by_date=False), SAMPLE_ROWS)

    def _by_date(self, answer: Answer) -> Iterator[tuple[Partition, list[int]]]:
        return ((self._date_of(row), [int(cell or 0) for cell in row]) for row in answer.rows)


class OncePerValue(Shortcut):
    """A Share whose predicate is slow, such as a regex, tested on each distinct value and not on each row."""

    @classmethod
    def suits(cls, metric: Metric, scope: Scope) -> bool:
        column = metric.predicate.costly_column if isinstance(metric, Share) else None
        if column is None or scope.leaf(column):  # its statement gives the values under the column's name
            return False
        # Equal values of other types can differ as text: 1.0 and 1.00.
        return bool(scope.dialect.by_bytes) and scope.column(column).kind == "text"

    def pays(self) -> bool | None:
        groups = f"SELECT COUNT(*) AS sc_rows FROM ({self._sample(self._column)}) sc_sample GROUP BY sc_0"
        values, rows = self._first_row(f"SELECT COUNT(*), SUM(sc_rows) FROM ({groups}) sc_groups")
        return rows == SAMPLE_ROWS and values <= MOST_DISTINCT * SAMPLE_ROWS if rows else None

    def statement(self) -> Statement:
        share: Share = self.metrics[0]
        exact = str(self.scope.dialect.by_bytes).format(self._column)
        selected = [f"{exact} AS {self._column}", "COUNT(*) AS sc_rows"]
        values = f"FROM ({self._select(selected, [exact], self._where, by_date=False)}) sc_values"
        good = f"SUM(CASE WHEN {share.predicate.sql(self.scope)} THEN sc_rows ELSE 0 END)"
        if len(self.partitions) == 1:
            return Statement(f"SELECT SUM(sc_rows) - {good}, SUM(sc_rows)\n{values}", timeout=self.timeout)
        # Dates share most of their values, so each is tested once for all of them.
        sql = self._select([f"(SELECT SUM(sc_rows) - {good} {values})", "COUNT(*)"], where=self._where)
        return Statement(sql, len(self.partitions), timeout=self.timeout)

    def read(self, answer: Answer) -> Iterator[Measurement]:
        for date, (bad, rows, *_) in self._by_date(answer):
            if not bad or len(self.partitions) == 1:
                yield date, self.metrics[0], (rows - bad, rows)
            else:
                self.remember(False)

    @property
    def _column(self) -> str:
        return self.scope.column(self.metrics[0].predicate.costly_column).sql


class AllDifferent(Shortcut):
    """Frequencies of a column that turns out to be a key, from a count of its distinct values."""

    @classmethod
    def suits(cls, metric: Metric, scope: Scope) -> bool:
        is_one_column = isinstance(metric, Frequencies) and len(metric.columns) == 1
        return scope.dialect.slow_grouping and is_one_column and scope.column(_column_of(metric)).kind == "integer"

    def pays(self) -> bool | None:
        counts = f"SELECT COUNT(DISTINCT sc_0), COUNT(sc_0), COUNT(*) FROM ({self._sample(self._key)}) s"
        distinct, values, rows = self._first_row(counts)
        return distinct == values if rows else None

    def statement(self) -> Statement:
        metric = self.metrics[0]
        selected = _as_key(metric).expressions(self.scope)
        return Statement(self._select(selected), len(self.partitions), timeout=self.timeout)

    def read(self, answer: Answer) -> Iterator[Measurement]:
        metric = self.metrics[0]
        for date, (distinct, valued, rows, *_) in self._by_date(answer):
            if isinstance(metric, Distinct):
                yield date, metric, (distinct, valued)
            elif isinstance(value := _as_key(metric).read([distinct, valued, rows]), Metric):
                self.remember(False)
            else:
                yield date, metric, value

    @property
    def _key(self) -> str:
        return self.scope.column(_column_of(self.metrics[0])).sql


class DenseKeys(AllDifferent):
    """Distinct integers counted as bits in 64-bit words, so that there are up to 64 times fewer groups."""

    @classmethod
    def suits(cls, metric: Metric, scope: Scope) -> bool:
        counts_values = isinstance(metric, Distinct) or (isinstance(metric, Frequencies) and len(metric.columns) == 1)
        return bool(scope.dialect.key_bit) and counts_values and scope.column(_column_of(metric)).kind == "integer"

    def pays(self) -> bool | None:
        key = self._key
        first_date = replace(self, partitions=self.partitions[:1])
        low, high, rows = self._first_row(first_date._select([f"MIN({key})", f"MAX({key})", f"COUNT({key})"]))
        if not rows:
            return None
        # With fewer possible keys than rows there are repeats, and few enough groups for the plain scan.
        return bool(rows * len(self.partitions) >= SAMPLE_ROWS and rows - 1 <= high - low <= WIDEST_GAP * rows)

    def statement(self) -> Statement:
        key = self._key
        bit = str(self.scope.dialect.key_bit).format(key)
        selected = [f"BIT_OR({bit}) AS sc_word", f"COUNT({key}) AS sc_valued", "COUNT(*) AS sc_rows"]
        words = self._select(selected, [f"{key} >> 6"], self._where)
        sql = self._over(["SUM(BIT_COUNT(sc_word))", "SUM(sc_valued)", "SUM(sc_rows)"], words)
        return Statement(sql, len(self.partitions), timeout=self.timeout)


SHORTCUTS = (OncePerValue, DenseKeys, AllDifferent)


def for_few_rows(metric: Metric, scope: Scope) -> Metric:
    """A metric of the same value that needs no statement of its own, if there is one that has not failed before."""
    is_one_column = isinstance(metric, Frequencies) and len(metric.columns) == 1
    if is_one_column and metric.key not in scope.session.databases.repeating:
        column = scope.find(_column_of(metric))
        if column and column.kind in ("integer", "text"):
            return _as_key(metric)
    return metric


def _as_key(metric: Any) -> KeyFrequencies:
    return KeyFrequencies(metric.source, _column_of(metric), metric.where)


def _column_of(metric: Any) -> str:
    return str(metric.columns[0] if isinstance(metric, Frequencies) else metric.column)
