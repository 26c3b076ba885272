"""Which rows a load or a transform may replace: its partition's or those that its `mode` names, and nobody else's."""

from collections.abc import Mapping
from datetime import timedelta
from itertools import combinations

from streamcheck.config.steps import LoadStep, TransformStep
from streamcheck.config.templates import render
from streamcheck.engines.writing import StoredTable, WriteConnection
from streamcheck.steps.context import Phase, step_variables
from streamcheck.steps.errors import StepError
from streamcheck.steps.slices import Slice, Slicer, narrowing_of
from streamcheck.steps.writers import datasets_on, writers_of

# A name that is built from only some fields of the date, such as the month, comes round again on one of these.
_OTHER_TIMES = [timedelta(hours=1), timedelta(hours=12), *map(timedelta, (1, 7, 28, 29, 30, 31, 365, 366))]


def slice_to_replace(slicer: Slicer, phase: Phase, step: LoadStep | TransformStep, table: StoredTable) -> Slice:
    """`table` has the columns that it has, or else those that it is about to be created with."""
    part, dataset = slicer.slice_of(table), slicer.context.dataset
    if not (part.dating or step.mode or is_one_partitions(slicer, step.into or "")):
        is_own = next(datasets_on(slicer.context, slicer.conn, table.label), None) is dataset
        if not (is_own and phase == "before" and dataset.partition is None):
            raise StepError(
                f"nothing tells which rows of {table.label} are those of {slicer.context.partition}: name the column "
                "that holds their date with `partition_column`, which a new table is given, or write "
                "`mode: replace_table` to replace all its rows on every run"
            )
    return part


def is_one_partitions(slicer: Slicer, into: str) -> bool:
    """Whether a table's name holds the whole date, so that no other partition writes to it."""
    context, calendar = slicer.context, slicer.context.dataset.calendar
    start = context.partition.wall_start
    others = {calendar.containing(start + sign * gap) for gap in _OTHER_TIMES for sign in (-1, 1)} - {context.partition}
    return all(render(into, step_variables(context.dataset, other)) != context.render(into) for other in others)


def refuse_rivals(slicer: Slicer, table: StoredTable) -> dict[str, Slice]:
    """Gives the other datasets that write the table, each with the `where` that has to keep its rows apart.

    `table` has no columns if they are not known yet.
    """
    context, relation = slicer.context, slicer.conn.relation(table) if table.exists else None
    writers = list(writers_of(context, slicer.conn, table.label))
    own = [writer for writer in writers if writer.dataset.name == context.dataset.name]
    for first, second in combinations(own, 2):
        if not second.builds_on_it and (first.phase, second.phase) != ("on_pass", "on_fail"):
            raise StepError(
                f"two steps write the same rows of {table.label}, so the later {second.step.TYPE} would delete what "
                f"the {first.step.TYPE} wrote: load the files in one step with a glob, give each step a table of its "
                "own, or make the later one a `merge`"
            )
    wheres = {writer.dataset.name: narrowing_of(writer.dataset, writer.variables, relation) for writer in writers}
    wheres.pop(context.dataset.name, None)
    for rival, where in wheres.items():
        if not (where and narrowing_of(context.dataset, context.variables, relation)):
            raise _shared(table, rival)
    return {rival: Slice(where=where) for rival, where in wheres.items()}


def refuse_overlap(conn: WriteConnection, table: StoredTable, part: Slice, rivals: Mapping[str, Slice]) -> None:
    """Before a write and after it, no row of the slice may meet another writer's `where`."""
    for rival, theirs in rivals.items():
        if conn.has_any(f"{table.sql} WHERE {part.condition(conn, table)} AND {theirs.condition(conn, table)}"):
            raise _shared(table, rival)


def _shared(table: StoredTable, rival: str) -> StepError:
    return StepError(
        f"the dataset '{rival}' writes {table.label} too, and would lose its rows: give each dataset a "
        "`where` on the table's columns that no row of the other meets, or a table of its own, or use `merge` in both"
    )
