"""dbt's tests. Their columns are SQL, pasted in as dbt pastes them, so the engine's own collations and casts apply."""

from collections.abc import Sequence
from dataclasses import field
from datetime import datetime
from typing import Any, ClassVar

from streamcheck.engines.errors import MeasureError
from streamcheck.engines.statement import Answer, Statement
from streamcheck.engines.user_sql import bracketed, one_query, with_table_replaced
from streamcheck.metrics.base import Aggregate, Computed, OwnStatement
from streamcheck.metrics.measure import measure, row_count
from streamcheck.metrics.predicates import Predicate, rows_kept
from streamcheck.readers.definitions import Definition, definition
from streamcheck.readers.session import Scope
from streamcheck.values.calendar import Partition

COUNT = "count(*)"


@definition()
class DataTest(Definition):
    def query(self, scope: Scope) -> str:
        """Its failures, as rows with the columns that dbt gives them, since `fail_calc` may name those."""
        raise NotImplementedError


@definition()
class BuiltIn(DataTest, Predicate):
    """As a predicate, it picks the table's rows that are behind the failures."""

    column: str

    def suspects(self, scope: Scope) -> str:
        """An aggregate that is 0 exactly if there are no failures."""
        return scope.dialect.count_if.format(self.sql(scope))


@definition("DbtNotNull(column)")
class NotNull(BuiltIn):
    def sql(self, scope: Scope) -> str:
        return bracketed(f"{self.column} IS NULL")

    def query(self, scope: Scope) -> str:
        return f"SELECT {self.column} {rows_kept(self, scope)}"


@definition("DbtUnique(column)")
class Unique(BuiltIn):
    """A failure is a repeated value. NULLs are none."""

    def sql(self, scope: Scope) -> str:
        return f"({bracketed(self.column)} IN (SELECT unique_field FROM ({self.query(scope)}) sc_repeats))"

    def query(self, scope: Scope) -> str:
        rows = f"{rows_kept(None, scope)} AND {bracketed(f'{self.column} IS NOT NULL')}"
        groups = f"GROUP BY {self.column} HAVING COUNT(*) > 1"
        return f"SELECT {self.column} AS unique_field, COUNT(*) AS n_records {rows} {groups}"

    def suspects(self, scope: Scope) -> str:
        count, value = scope.dialect.count, bracketed(self.column)
        return f"{count}({value}) - {count}(DISTINCT {value})"


@definition("DbtAcceptedValues(column, values)")
class AcceptedValues(BuiltIn):
    """A failure is a value that is not listed. NULL is none."""

    values: tuple[str, ...]

    def sql(self, scope: Scope) -> str:
        return f"({bracketed(self.column)} NOT IN {bracketed(', '.join(self.values))})"

    def query(self, scope: Scope) -> str:
        groups = f"{rows_kept(self, scope)} GROUP BY {self.column}"
        return f"SELECT {self.column} AS value_field, COUNT(*) AS n_records {groups}"


@definition("DbtRelationships(column, to, field)")
class Relationships(BuiltIn):
    """A failure is a row whose value the whole of `to` lacks. NULL is none."""

    to: str
    field: str

    def sql(self, scope: Scope) -> str:
        return f"({bracketed(self.column)} IN (SELECT from_field FROM ({self.query(scope)}) sc_orphans))"

    def query(self, scope: Scope) -> str:
        rows = f"{rows_kept(None, scope)} AND {bracketed(f'{self.column} IS NOT NULL')}"
        return (
            f"SELECT from_field FROM (SELECT {self.column} AS from_field {rows}) sc_child\n"
            f"LEFT JOIN (SELECT {self.field} AS to_field FROM {self.to}) sc_parent ON from_field = to_field\n"
            "WHERE to_field IS NULL"
        )


@definition("DbtCompiled(compiled, relation, reads)")
class Compiled(DataTest):
    compiled: str | None
    relation: str | None = None
    """Where the SQL names this, it is to read only the partition."""
    reads: str | None = None
    """What its Jinja reads that makes the SQL go stale."""
    expires_at: datetime | None = field(default=None, compare=False)

    def query(self, scope: Scope) -> str:
        if self.reads and not (self.compiled and self.expires_at and scope.session.clock <= self.expires_at):
            lack = "it is older than `dbt.volatile_sql_lasts`" if self.compiled else "dbt's manifest has none"
            raise MeasureError(
                f"this test uses {self.reads}, so its SQL holds only for the moment when it is compiled, and {lack}: "
                "run `dbt compile` after each `dbt run`, or use `dbt build`"
            )
        if not self.compiled:
            raise MeasureError("dbt's manifest has no compiled SQL for this test, and none was kept: run `dbt compile`")
        if (sql := one_query(self.compiled, scope.dialect)) != self.compiled:
            raise MeasureError("its SQL ends in a semicolon, which dbt cannot run either")
        if not self.relation:
            return sql
        if not (narrowed := with_table_replaced(sql, scope.dialect, self.relation, "sc_partition")):
            raise MeasureError(f"its SQL does not name {self.relation}, so it cannot have `scope: partition`")
        return f"WITH sc_partition AS ({scope.rows})\nSELECT * FROM (\n{narrowed}\n) sc_test"


@definition("DbtOutcome(source, test, limit, fail_calc, conditions, is_private)")
class Outcome(OwnStatement):
    """(failures, and for each of `conditions` whether they meet it), from the statement that dbt would run."""

    test: DataTest
    limit: int | None = None
    fail_calc: str = COUNT
    conditions: tuple[str, ...] = ()
    is_private: bool = False
    """Whether `fail_calc` may give a private value, in place of which it gives None."""

    def statement(self, scope: Scope) -> Statement:
        rows = self.test.query(scope)
        if self.limit is not None:
            rows = scope.dialect.limited(f"{rows}\n", self.limit)
        tests = [bracketed(f"{self.fail_calc} {condition}") for condition in self.conditions]
        cells = [self.fail_calc, *(f"CASE WHEN {test} THEN 1 WHEN NOT {test} THEN 0 END" for test in tests)]
        return Statement(f"SELECT {', '.join(cells)}\nFROM (\n{rows}\n) dbt_internal_test", 2, is_users_own=True)

    def read(self, answer: Answer) -> Any:
        """dbt refuses the same answers."""
        if len(answer.rows) != 1 or len(answer.rows[0]) != 1 + len(self.conditions):
            raise MeasureError(f"the fail_calc {self.fail_calc} does not give one value")
        failures, *met = answer.rows[0]
        if failures is None or None in met:
            raise MeasureError(f"the fail_calc {self.fail_calc}, or a condition on it, gives NULL: use COALESCE")
        if isinstance(failures, bool | str) or not hasattr(failures, "__mod__") or failures % 1:
            raise MeasureError(f"the fail_calc {self.fail_calc} does not give a whole number")
        return (None if self.is_private else int(failures), *map(bool, met))


@definition("DbtFailures(source, test)")
class Failures(Aggregate):
    """The plain `Outcome` of a built-in test, from a shared scan. Only if that finds suspects are they grouped."""

    test: BuiltIn

    def expressions(self, scope: Scope) -> Sequence[str]:
        return [self.test.suspects(scope)]

    def read(self, cells: Sequence[Any]) -> Any:
        if cells[0] and not isinstance(self.test, NotNull):
            return Outcome(self.source, self.test)
        return (int(cells[0] or 0),)


@definition("DbtRepeats(source, test)")
class Repeats(Failures):
    COSTLY: ClassVar[bool] = True


@definition("DbtOutcomeOn(source, outcome, date)")
class OutcomeOn(OwnStatement):
    """(`date`, and what `outcome` gives there)."""

    outcome: Outcome
    date: str

    def statement(self, scope: Scope) -> Statement:
        return self.outcome.statement(scope.session.scope(self.source, self.source.calendar.parse(self.date)))

    def read(self, answer: Answer) -> Any:
        return (self.date, *self.outcome.read(answer))


@definition("DbtUnfinished(source, outcome, reach)")
class Unfinished(Computed):
    """On the last date that has ended with rows, the `OutcomeOn` the unfinished partition, if that has any. Else None.

    A build writes those rows hours before their partition can have a run, whose volume has to be whole.
    """

    outcome: Outcome
    reach: int
    """How many partitions back that date is looked for."""

    def compute(self, scope: Scope) -> Any:
        calendar = self.source.calendar
        present = calendar.containing(scope.session.clock)
        if scope.partition >= present or not self._with_rows(scope, [present]):
            return None
        if scope.partition < (last := calendar.last_ended(scope.session.clock)):
            recent = list(calendar.between(calendar.shifted(last, -self.reach), last))
            if any(each > scope.partition for each in self._with_rows(scope, recent)):
                return None
        return OutcomeOn(self.source, self.outcome, present.name)

    def _with_rows(self, scope: Scope, dates: Sequence[Partition]) -> list[Partition]:
        rows = row_count(self.source)
        wanted = {date: [rows] for date in dates}
        key = ("dbt rows", rows.key, dates[0].name)
        readings = scope.session.once(key, lambda: measure(scope.session, wanted, skip_empty=True))
        # Where they cannot be counted, the test's own statement says why.
        return [date for date in dates if readings[date][rows.key] != 0]
