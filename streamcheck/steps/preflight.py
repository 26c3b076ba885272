"""The refusals that a run's writes would meet, found from the catalogue and the files, with nothing written."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from streamcheck.config.connections import ConnectionSettings
from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.config.steps import LoadStep, TransformStep
from streamcheck.engines.database import Database
from streamcheck.engines.errors import MeasureError, NoFiles
from streamcheck.engines.writing import WriteConnection
from streamcheck.readers.databases import Databases
from streamcheck.readers.files.locate import find_files
from streamcheck.readers.files.reading import open_files
from streamcheck.steps.context import PHASES, Phase, StepContext
from streamcheck.steps.errors import StepError
from streamcheck.steps.file_rows import FileRows, embedded_duckdb
from streamcheck.steps.querying import dry_sql
from streamcheck.steps.slices import Slicer
from streamcheck.steps.targets import refuse_rivals, slice_to_replace
from streamcheck.steps.transforms import Query, Table
from streamcheck.steps.writers import beside, sources_of
from streamcheck.values.calendar import Partition
from streamcheck.values.errors import Problem, StreamcheckError
from streamcheck.values.messages import Run
from streamcheck.values.time_limit import TimeLimit


def write_problems(config: Config, databases: Databases, dataset: Dataset, partition: Partition) -> Iterator[Problem]:
    now = datetime.now(UTC)
    about = {"dataset": dataset.name, "partition": partition.name, "started_at": now, "finished_at": now}
    run = Run.model_validate({"run_id": "validate", "status": "pass", "trigger": "run", **about})
    context = StepContext(config, databases, dataset, partition, TimeLimit(), run)
    for phase in PHASES:
        for step in getattr(dataset, phase):
            try:
                if isinstance(step, LoadStep | TransformStep) and step.into:
                    _try(context, phase, step)
            except StreamcheckError as error:
                yield Problem(step.place_of(step.TYPE), f"datasets.{dataset.name}.{phase}: {step.TYPE}: {error}")


def _try(context: StepContext, phase: Phase, step: LoadStep | TransformStep) -> None:
    connection, query, _ = sources_of(context, context.dataset, phase, step)
    database = context.databases.get(connection or "")
    with (
        closing(_conn(context, database)) as conn,
        database.watching(conn.connection, None, None),
        conn.plain_errors(),
    ):
        first = query.tables[0] if query.tables else Table()
        schema = conn.schema_of(first.name, first.schema)
        table = conn.look_up(beside(context, conn, schema, context.render(step.into or "")), to_write=True)
        slicer, exists = Slicer.of(context, conn, step), table.exists
        if not exists:
            names = _file_columns(context, conn, step) if isinstance(step, LoadStep) else _outputs(context, conn, query)
            table = replace(table, columns=tuple(conn.column(name, "") for name in names or ()))
        if table.columns:  # otherwise only the run can tell what they will be
            part = slice_to_replace(slicer, phase, step, table)
            if exists:
                part.condition(conn, table)  # raises if the column cannot tell the partition, as a date an hour
        refuse_rivals(slicer, table)


def _conn(context: StepContext, database: Database) -> WriteConnection:
    if not database.is_absent_file:
        return WriteConnection(database, write=False)
    # An empty database stands in for a file that the first run will make.
    empty = Database(
        database.name, ConnectionSettings(url=f"{database.dialect.name}:///:memory:"), context.config.folder
    )
    return WriteConnection(empty, write=False)


def _file_columns(context: StepContext, conn: WriteConnection, step: LoadStep) -> list[str] | None:
    found = find_files(context.render(step.load), context.config.folder, context.config.storage)
    with (
        suppress(NoFiles),
        open_files(found, step.file_options, context.config.storage, context.time_limit) as files,
        embedded_duckdb(conn.zone) as reader,
    ):
        return [column.name for column in FileRows(conn, reader, files, from_sample=True).columns()]
    return None


def _outputs(context: StepContext, conn: WriteConnection, query: Query) -> list[str] | None:
    """The database is asked only about `*`, since the query's tables may not be there before the first run."""
    with suppress(SqlglotError, StepError, MeasureError), conn.plain_errors():
        sql, parameters = dry_sql(query, context.dataset, context.variables, conn.dialect)
        with suppress(SqlglotError):
            tree = parse_one(sql, read=conn.dialect.sqlglot)
            if isinstance(tree, exp.Query) and not (tree.is_star or tree.find(exp.Columns)):
                return [each.output_name or "?" for each in tree.selects]
        described = conn.connection.execute(f"SELECT * FROM (\n{sql}\n) AS q LIMIT 0", parameters).description
        return [column[0] for column in described]
    return None
