"""What the steps of one list share: their connections, and the temporary tables that live on those."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from streamcheck.config.steps import DatabaseStep, JobStep, LoadStep, TransformStep
from streamcheck.config.templates import render
from streamcheck.engines.writing import StoredTable, WriteConnection
from streamcheck.steps.context import Phase, StepContext, step_variables
from streamcheck.steps.errors import StepError
from streamcheck.steps.outcome import StepOutput, Written
from streamcheck.steps.replacing import overwrites_newer, replace_rows
from streamcheck.steps.rows import Rows
from streamcheck.steps.slices import Slicer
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
        refuse_overlap(conn, conn.described(table), part, rivals)
        return outcome

    def written_on(self, conn: WriteConnection) -> list[WriteResult]:
        """The run's last load or transform into each table."""
        here = (write for write in self.writes if write.written.connection == conn.database.name)
        return list({conn.identity(write.written.table.label): write for write in here}.values())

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
