"""What the steps of one list share: their connections, and the temporary tables that live on those."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from streamcheck.config.steps import DatabaseStep, JobStep, LoadStep, TransformStep
from streamcheck.config.templates import render
from streamcheck.engines.catalogue import Column, unquoted
from streamcheck.engines.writing import StoredTable, WriteConnection
from streamcheck.readers.files.sql import same_column
from streamcheck.steps.context import Phase, StepContext, step_variables
from streamcheck.steps.errors import StepError
from streamcheck.steps.lineage import Flow, flows
from streamcheck.steps.outcome import StepOutput, Written
from streamcheck.steps.replacing import late_rows_advice, overwrites_newer, replace_rows
from streamcheck.steps.rows import Rows
from streamcheck.steps.slices import Slice, Slicer
from streamcheck.steps.targets import refuse_overlap, refuse_rivals, slice_to_replace
from streamcheck.values.messages import StepResult
from streamcheck.values.time_limit import TimeLimit


class WriteResult(StepResult):
    """The result of a load or a transform. It carries more to later steps than is stored or published."""

    _step: DatabaseStep
    _written: Written

    @classmethod
    def of(cls, result: StepResult, step: DatabaseStep, written: Written) -> Self:
        write = cls(**dict(result))
        write._step, write._written = step, written
        return write

    @property
    def step(self) -> DatabaseStep:
        return self._step

    @property
    def written(self) -> Written:
        return self._written


class StepSession:
    def __init__(self, phase: Phase, context: StepContext) -> None:
        self.phase = phase
        self.context = context
        self.temporaries: dict[str, tuple[WriteConnection, StoredTable]] = {}
        """By the name of the step that made them."""
        self.writes = [result for result in context.run.steps if isinstance(result, WriteResult)]
        """The run's so far."""
        self._benches: dict[str, WriteConnection] = {}

    def conn(self, connection: str | None) -> WriteConnection:
        dataset = self.context.dataset
        name = connection or dataset.connection
        if name is None:
            raise StepError("`connection` is missing, on the step and on its dataset")
        if name not in self._benches:
            self._benches[name] = WriteConnection(
                self.context.databases.get(name), dataset.calendar.timezone, self.context.time_limit
            )
        return self._benches[name]

    def close(self) -> None:
        self.temporaries.clear()
        while self._benches:
            self._benches.popitem()[1].close()

    def time_limits(self, step: DatabaseStep) -> tuple[TimeLimit, ...]:
        """Starts the step's clock."""
        return self.context.time_limit, TimeLimit(step.timeout)

    @contextmanager
    def transaction(
        self, conn: WriteConnection, step: DatabaseStep, time_limits: tuple[TimeLimit, ...]
    ) -> Iterator[None]:
        with conn.transaction(*time_limits, timeout=step.timeout):
            yield
            self.context.confirm_lease()

    def connection_of(self, table: str) -> str | None:
        """The connection that a temporary table lives on."""
        return self.temporaries[table][0].database.name if table in self.temporaries else None

    def table(self, conn: WriteConnection, name: str) -> StoredTable:
        """An earlier step's temporary table, or else the database's table."""
        if name not in self.temporaries:
            return conn.existing(name)
        home, table = self.temporaries[name]
        if home is not conn:
            raise StepError(f"{name} is on the connection '{home.database.name}', not on '{conn.database.name}'")
        return table

    def replace_rows(self, conn: WriteConnection, step: LoadStep | TransformStep, name: str, rows: Rows) -> StepOutput:
        slicer, table = Slicer.of(self.context, conn, step), conn.look_up(name, to_write=True)
        shape = table if table.exists else replace(table, columns=tuple(rows.columns()))
        part, rivals = slice_to_replace(slicer, self.phase, step, shape), refuse_rivals(slicer, shape)
        if table.exists:
            refuse_overlap(conn, table, part, rivals)
            newer = self.newer_to_protect(step)
            if newer and not part.dating and conn.has_any(f"{table.sql} WHERE {part.condition(conn, table)}"):
                raise overwrites_newer(f"replacing {name}", newer)
        outcome = replace_rows(conn, table, rows, part, cascade=step.cascade)
        table = conn.described(table)
        refuse_overlap(conn, table, part, rivals)
        if self.phase == "before" and part.checked_as:
            checked = replace(part, dating=part.checked_as)
            outcome = replace(outcome, message=outcome.message + self._unchecked(conn, step, table, checked, outcome))
        return outcome

    def _unchecked(
        self, conn: WriteConnection, step: DatabaseStep, table: StoredTable, checked: Slice, outcome: StepOutput
    ) -> str:
        """A remark on the rows just written that the checks will not see. A file's may not go on to `on_pass`."""
        assert checked.dating
        if not conn.relation(table).find(str(checked.dating.source.column)) and not checked.dating.is_expression:
            return ""  # the checks will report that
        others = (outcome.rows or 0) - conn.count(f"{table.sql} WHERE {checked.condition(conn, table)}")
        remark = f"{others} of the {outcome.rows} rows are not among {checked}, so no check of this run sees them"
        if others <= 0:
            return ""
        date = unquoted(str(checked.dating.source.column))
        of_files = (flow.sources(date) and not load.part.dating for _, load, flow in self.loads_behind(conn, step))
        if self.context.dataset.on_pass and (isinstance(step, LoadStep) or any(of_files)):
            raise StepError(f"{remark}; {late_rows_advice(table, checked)}")
        return f"; {remark}"

    def written_on(self, conn: WriteConnection) -> list[WriteResult]:
        """The run's last load or transform into each table."""
        here = (write for write in self.writes if write.written.connection == conn.database.name)
        return list({conn.identity(write.written.table.label): write for write in here}.values())

    def loads_behind(self, conn: WriteConnection, step: DatabaseStep) -> Iterator[tuple[LoadStep, Written, Flow]]:
        """The run's loads so far, each with what the step takes from it."""
        for write in self.written_on(conn):
            if isinstance(write.step, LoadStep):
                table = write.written.table
                names = [column.name for column in table.columns]
                found = flows(self.context, conn, self.context.dataset, table.label, names)
                yield from ((write.step, write.written, flow) for flow in found if flow.step is step)

    def is_declared_text(self, conn: WriteConnection, step: DatabaseStep, column: Column) -> bool:
        """Whether a column of the step's rows is a copy of one that a load's file_options.types makes text."""
        return any(
            kind == "text" and same_column(name, flow.copied(column.name))
            for load, _, flow in self.loads_behind(conn, step)
            for name, kind in load.file_options.types.items()
        )

    def newer_to_protect(self, step: DatabaseStep) -> str | None:
        """The later date whose published rows the step must leave alone, if there is one."""
        context, dataset = self.context, self.context.dataset
        publishes_later = any(not isinstance(later, JobStep) for later in dataset.on_pass)
        stages = self.phase == "on_fail" or (self.phase == "before" and publishes_later)
        if stages or context.force or step.force or context.newer_published is None:
            return None
        newer, into = dataset.calendar.parse(context.newer_published), step.into or ""
        has_table_of_its_own = context.render(into) != render(into, step_variables(dataset, newer, context.run.run_id))
        return None if has_table_of_its_own else newer.name
