"""Replacing a slice of a table inside the caller's transaction, and what a step then reports."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamcheck.config.steps import DatabaseStep
from streamcheck.engines.catalogue import Column
from streamcheck.engines.writing import StoredTable, WriteConnection
from streamcheck.steps.errors import StepError
from streamcheck.steps.fitting import create_for, fit_into
from streamcheck.steps.rows import Rows, Spellings
from streamcheck.steps.slices import Slice, outside


@dataclass(frozen=True)
class Written:
    """What a load or transform did, beyond what later steps can see in its table."""

    step: DatabaseStep | None
    connection: str
    table: StoredTable
    part: Slice
    not_given: Sequence[str]
    """The columns that the rows lacked, as opposed to having NULL in them."""
    stamped: Sequence[Column]
    """The columns that were given the run's date."""
    spellings: Spellings


@dataclass(frozen=True)
class StepOutput:
    message: str
    rows: int | None = None
    output: str | None = None
    written: Written | None = None


def replace_rows(
    conn: WriteConnection, table: StoredTable, rows: Rows, part: Slice, step: DatabaseStep | None = None
) -> StepOutput:
    """Rows are deleted, not truncated, so that readers are never blocked and see the old rows until the commit."""
    with conn.confined(table, cascade=bool(step and step.cascade)):
        own = part.condition(conn, table) if table.exists else "1 = 1"
        is_free = table.ours and not conn.ask(conn.dialect.has_views, table)
        if not table.exists or (is_free and not conn.has_any(f"{table.sql} WHERE {outside(own)}")):
            fit, own = create_for(conn, table, rows.columns(), part), "1 = 1"
        else:
            fit = fit_into(conn, table, rows, part, outside(own))
            own = own if fit.table == table else part.condition(conn, fit.table)
        stamps = part.stamps(conn, fit.table, fit.pairs)
        conn.change(f"DELETE FROM {table.sql} WHERE {own}")
        written = rows.insert(fit.table, fit.pairs, stamps)
    # No later run would replace a row that lands outside the slice, so each would add it again.
    if part.where or (part.spec and len(stamps) < len(part.spec.columns)):
        strays = written - conn.count(f"{table.sql} WHERE {part.condition(conn, fit.table)}")
        if strays > 0:
            fix = f"; {late_rows_advice(table, part)}" if part.spec else ""
            raise StepError(f"{strays} of the {written} rows of {rows.label} are not among {part}{fix}")
    spellings = Spellings(
        *({target.name for target, column in fit.pairs.items() if column.name in names} for names in rows.spellings)
    )
    details = Written(step, conn.database.name, fit.table, part, fit.unfilled(stamps), list(stamps), spellings)
    return StepOutput(f"replaced {part} in {table.label}{fit.remarks(stamps)}", written, written=details)


def late_rows_advice(table: StoredTable, part: Slice) -> str:
    """A date column that the rows lack is filled with the run's date, so that every row belongs to its run."""
    column = f"a column that the rows lack (add it to {table.label}, if that exists)"
    if part.is_checked:
        return (
            f"to take late rows too, name as the dataset's partition `column` {column}, or if each run brings "
            "every date, write `partition: none`"
        )
    return (
        f"to take late rows too, name as the step's `partition_column` {column}, or if each run brings every date, "
        "write `mode: replace_table`"
    )


def overwrites_newer(action: str, newer: str) -> StepError:
    return StepError(
        f"{action} could overwrite what the newer date {newer} has published; "
        "run with --force and then run the later dates again, or give the step `force: true` if that is always right"
    )
