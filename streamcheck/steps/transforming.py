"""The transform step."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from streamcheck.config.steps import TransformStep
from streamcheck.config.templates import names_in
from streamcheck.engines.dialects.duckdb import DUCKDB
from streamcheck.engines.errors import MeasureError, TimedOut, Unavailable
from streamcheck.engines.writing import StoredTable, WriteConnection
from streamcheck.readers.definitions import Source
from streamcheck.steps.context import is_folder
from streamcheck.steps.errors import StepError
from streamcheck.steps.failed_dates import refuse_unfiltered, withheld, without
from streamcheck.steps.folders import Folder
from streamcheck.steps.queries import Query, Sql, TableName, bind, is_embedded, run_query
from streamcheck.steps.replacing import StepOutput
from streamcheck.steps.rows import TableRows
from streamcheck.steps.session import StepSession
from streamcheck.steps.staged_writes import write_staged
from streamcheck.steps.staging import staging
from streamcheck.steps.targets import Slicer, replace_target
from streamcheck.steps.transforms import query_of
from streamcheck.steps.writers import in_schema
from streamcheck.values.time_limit import TimeLimit


def transform(step: TransformStep, session: StepSession) -> StepOutput:
    time_limits = session.time_limits(step)
    query = query_of(step, session.context.config.folder, session.context.variables)
    session.queries[id(step)], first = query, query.first_table
    if is_embedded(query, session.context.dataset, session.context.render(step.into or "")):
        return _transform_embedded(step, session, query, time_limits)
    conn = session.conn(step.connection or query.connection or first.connection or session.connection_of(first.name))
    schema = query.default_schema(conn)

    def resolve(table: TableName) -> StoredTable:
        if table.connection not in (None, conn.database.name):
            raise StepError(f"all tables must be on the connection '{conn.database.name}', and {table.name} is not")
        name = f"{table.schema}.{table.name}" if table.schema else table.name
        qualified = in_schema(session.context, conn, schema, name)
        is_there = name not in session.temporaries and qualified != name and conn.look_up(qualified).exists
        return session.table(conn, qualified if is_there else name)

    def only_passed_rows(sql: str) -> str:
        refuse_unfiltered(session, conn, sql)
        for hidden in withheld(session, conn).values():
            if (narrowed := without(conn, sql, hidden)) != sql:
                sql = narrowed
                remarks.append(hidden.remark)
        return sql

    def run() -> StoredTable:
        return run_query(conn, query, step.label, resolve, _variables(session, conn, query), only_passed_rows)

    remarks: list[str] = []
    written = session.context.render(step.into or "")
    if is_folder(written):
        folder = Folder.of(session.context, step)
        with staging(session.context, step, time_limits) as stage:
            with _naming_untyped_columns(session, query), session.transaction(conn, step, time_limits):
                result = run()
                staged = stage.table(conn, result)
                conn.rows(f"DROP TABLE {result.sql}")
            with folder.replacing(session, stage, staged) as outcome:
                return replace(outcome, message=outcome.message + "".join(remarks))
    with _naming_untyped_columns(session, query), session.transaction(conn, step, time_limits):
        into = in_schema(session.context, conn, schema, written) if written else None
        if into:
            conn.look_up(into, to_write=True)  # before the query, which may read it
            _refuse_accidental_overwrite(conn, written, into, query)
        result = run()
        if into is None:
            outcome = StepOutput("into a temporary table", conn.count(result.sql))
        else:
            rows = TableRows(conn, result, from_query=True, spellings=session.spellings_of(conn, step, result))
            outcome = replace_target(session, conn, step, into, rows)
            conn.rows(f"DROP TABLE {result.sql}")
    if into is None:
        session.temporaries[step.label] = conn, result
    return replace(outcome, message=outcome.message + "".join(remarks))


def _transform_embedded(
    step: TransformStep, session: StepSession, query: Query, time_limits: tuple[TimeLimit, ...]
) -> StepOutput:
    context = session.context
    if query.tables:
        raise StepError(
            f"the query reads {{{{ table }}}}, which is in no database, and also the table {query.first_table.name}: "
            "put the rows into a temporary table with a transform that has no `into`, and join that"
        )
    with staging(context, step, time_limits) as stage:
        values = context.variables | {"partition_filter": Sql("(1 = 1)")}
        if "table" in names_in(query.sql):
            values["table"] = Sql(f"({stage.reading.scope(Source.of(context.dataset), context.partition).rows})")
        staged = stage.query(
            *bind(query.sql, {**values, **query.arguments, **query.parameters}, DUCKDB, query.parameters)
        )
        return write_staged(session, stage, step, staged, step.label, step.connection or query.connection)


@contextmanager
def _naming_untyped_columns(session: StepSession, query: Query) -> Iterator[None]:
    """A query that computes with such a column fails, and the database's error does not say why it is text."""
    try:
        yield
    except MeasureError as error:
        untyped = (name for write in session.context.writes for name in sorted(write.spellings.untyped))
        name = next((each for each in untyped if re.search(rf"\b{re.escape(each)}\b", query.sql, re.IGNORECASE)), None)
        if name is None or isinstance(error, Unavailable | TimedOut):
            raise
        raise StepError(
            f"{error}; the column {name!r} is text because it has had no value yet, and the load's "
            "file_options.types can give it another type"
        ) from None


def _variables(session: StepSession, conn: WriteConnection, query: Query) -> dict[str, Any]:
    context, variables = session.context, session.context.variables
    used = names_in(query.sql) - query.arguments.keys() - query.parameters.keys()
    if context.dataset.table and used & {"table", "partition_filter"}:
        table = conn.existing(context.render(context.dataset.table))
        condition = Slicer(context, conn).slice_of(table).condition(conn, table)
        variables |= {"table": Sql(table.sql), "partition_filter": Sql(f"({condition})")}
    return variables


def _refuse_accidental_overwrite(conn: WriteConnection, written: str, into: str, query: Query) -> None:
    """Reading staging.orders `into: orders` is not meant to replace staging.orders."""
    if into != written and any(conn.identity(table.name) == conn.identity(into) for table in query.tables):
        raise StepError(f"`into: {written}` would be {into}, the transform's own input: write its schema")
