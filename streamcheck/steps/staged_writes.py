"""Writing staged rows to a step's target."""

from streamcheck.config.steps import LoadStep, TransformStep
from streamcheck.readers.files.conversion import Reading
from streamcheck.steps.context import is_folder
from streamcheck.steps.folders import Folder
from streamcheck.steps.replacing import StepOutput
from streamcheck.steps.session import StepSession
from streamcheck.steps.staging import Stage, StagedRows
from streamcheck.steps.targets import replace_target


def write_staged(
    session: StepSession,
    stage: Stage,
    step: LoadStep | TransformStep,
    staged: Reading,
    label: str,
    connection: str | None,
) -> StepOutput:
    """To a folder or a table, or with no `into` to a temporary table. `label` is what errors call the rows."""
    into = session.context.render(step.into or "")
    if is_folder(into):
        with Folder.of(session.context, step).replacing(session, stage, staged) as outcome:
            return outcome
    conn = session.conn(connection)
    with session.transaction(conn, step, stage.time_limits):
        rows = StagedRows(conn, stage, staged, label, from_query=isinstance(step, TransformStep))
        if into or isinstance(step, LoadStep):
            return replace_target(session, conn, step, into, rows)
        table = conn.create_temporary(step.label, rows.columns())
        count = rows.insert(table, dict(zip(table.columns, rows.columns(), strict=True)), {})
    session.temporaries[step.label] = conn, table
    return StepOutput("into a temporary table", count)
