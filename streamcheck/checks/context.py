"""What a check type compiles with."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from streamcheck.checks.item import Evidence, Item, Lookback, Verdict
from streamcheck.config.checks import CheckBase
from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.engines.dialects import Dialect, dialect_named
from streamcheck.metrics.base import Metric
from streamcheck.readers.definitions import Source, Template


@dataclass(frozen=True)
class CheckContext:
    """Compiling needs no database. It raises ConfigError, or UsageError to blame the check's first line."""

    config: Config
    dataset: Dataset
    check: CheckBase

    @cached_property
    def params(self) -> dict[str, Any]:
        return self.dataset.params | self.check.params

    @cached_property
    def dialect(self) -> Dialect:
        """That of the check's connection."""
        settings = self.config.connections.get(self.source.connection)
        return dialect_named(re.split("[+:]", settings.url)[0] if settings else "duckdb")

    def template(self, text: str) -> Template:
        return Template.of(text, self.params)

    @cached_property
    def source(self) -> Source:
        """The dataset's partition, as this check's `scope` and `connection` make it."""
        source = Source.of(self.dataset)
        connection = self.check.connection or self.check.conn_id or source.connection
        if source.files and connection != source.connection:
            source = replace(source, files=None, file_options="{}", where=())
        source = replace(source, connection=connection, database=self.check.database)
        return source.whole() if self.check.scope == "table" else source

    def table(self, name: str, date_column: str | None = None) -> Source:
        """A table that the check names: all of it, or the date's rows if `date_column` is given."""
        connection = self.check.connection or self.check.conn_id or self.dataset.connection or self.source.connection
        calendar, partition = self.dataset.calendar, self.dataset.partition
        source = Source(
            connection, self.check.database, self.template(name), grain=calendar.grain, timezone=calendar.timezone
        )
        if date_column is None or self.check.scope == "table":
            return source.whole()
        if partition is None or partition.column != date_column:
            return replace(source, column=date_column)
        return replace(source, column=date_column, hour_column=partition.hour_column, format=partition.format)

    def rows(self, table: str | None, *clauses: str | None) -> Source:
        """For checks that take Airflow's `table` and `partition_clause`."""
        source = self.table(table) if table else self.source
        templates = (self.template(clause) for clause in clauses if clause)
        return source.narrowed(*(template for template in templates if template.text.strip()))

    def dated_source(self, table: str | None, date_column: str | None) -> Source:
        """For checks that compare dates, and take Airflow's `table` and `date_filter_column`."""
        if table:
            return self.table(table, date_column or "ds")
        if date_column in (None, self.source.column) or self.check.scope == "table":
            return self.source
        return replace(self.source, column=date_column, hour_column=None, format=None, has_past=True)

    def item(
        self,
        item: str,
        metrics: Iterable[Metric],
        judge: Callable[[Evidence], Verdict],
        expected: str = "",
        *,
        lookbacks: Iterable[Lookback] = (),
        labels: Mapping[str, str] | None = None,
        templates: Iterable[Template] = (),
        forecasts: int = 0,
        analyzer: bool = False,
    ) -> Item:
        """`metrics` are those of the date itself; what is to be looked back on later must be among them."""
        check = self.check
        return Item(
            name=check.name,
            item=item,
            type=check.type,
            metrics=tuple(metrics),
            judge=judge,
            expected=expected,
            lookbacks=tuple(lookbacks),
            severity=check.severity,
            labels={**check.labels, **(labels or {})},
            timeout=check.timeout,
            templates=tuple(templates),
            forecasts=forecasts,
            analyzer=analyzer,
        )
