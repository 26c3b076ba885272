"""The transform step."""

from dataclasses import replace
from functools import partial
from typing import Any

from streamcheck.config.steps import TransformStep
from streamcheck.config.templates import names_in
from streamcheck.engines.writing import StoredTable, WriteConnection
from streamcheck.steps.binding import Sql
from streamcheck.steps.errors import StepError
from streamcheck.steps.failed_dates import refuse_unfiltered, withheld, without
from streamcheck.steps.outcome import StepOutput
from streamcheck.steps.querying import query_of, run_query
from streamcheck.steps.rows import TableRows
from streamcheck.steps.session import StepSession
from streamcheck.steps.slices import Slicer
from streamcheck.steps.transforms import Query, Table
from streamcheck.steps.writers import beside


def transform(step: TransformStep, shop: StepSession) -> StepOutput:
    time_limits = shop.time_limits(step)
    query, own_connection = query_of(step, shop.context.config.folder, shop.context.variables)
    first = query.tables[0] if query.tables else Table()
    conn = shop.conn(step.connection or own_connection or first.connection or shop.connection_of(first.name))
    schema = conn.schema_of(first.name, first.schema)

    def resolve(table: Table) -> StoredTable:
        if table.connection not in (None, conn.database.name):
            raise StepError(f"all tables must be on the connection '{conn.database.name}', and {table.name} is not")
        name = f"{table.schema}.{table.name}" if table.schema else table.name
        beside_first = beside(shop.context, conn, schema, name)
        is_there = name not in shop.temporaries and beside_first != name and conn.look_up(beside_first).exists
        return shop.table(conn, beside_first if is_there else name)

    def vet(sql: str) -> str:
        refuse_unfiltered(shop, conn, sql)
        for hidden in withheld(shop, conn):
            if (narrowed := without(conn, sql, hidden)) != sql:
                sql = narrowed
                remarks.append(hidden.remark)
        return sql

    remarks: list[str] = []
    with shop.transaction(conn, step, time_limits):
        written = shop.context.render(step.into or "")
        into = beside(shop.context, conn, schema, written) if written else None
        if into:
            conn.look_up(into, to_write=True)  # before the query, which may read it
            _refuse_accidental_overwrite(conn, written, into, query)
        result = run_query(conn, query, step.label, resolve, _variables(shop, conn, query), vet)
        if into is None:
            outcome = StepOutput("into a temporary table", conn.count(result.sql))
        else:
            rows = TableRows(conn, result, from_query=True, declared=partial(shop.is_declared_text, conn, step))
            outcome = shop.replace_rows(conn, step, into, rows)
            conn.rows(f"DROP TABLE {result.sql}")
    if into is None:
        shop.temporaries[step.label] = conn, result
    return replace(outcome, message=outcome.message + "".join(remarks))


def _variables(shop: StepSession, conn: WriteConnection, query: Query) -> dict[str, Any]:
    context, variables = shop.context, shop.context.variables
    used = names_in(query.sql) - query.arguments.keys() - query.parameters.keys()
    if context.dataset.table and used & {"table", "partition_filter"}:
        table = conn.existing(context.render(context.dataset.table))
        condition = Slicer(context, conn, None, None).slice_of(table).condition(conn, table)
        variables |= {"table": Sql(table.sql), "partition_filter": Sql(f"({condition})")}
    return variables


def _refuse_accidental_overwrite(conn: WriteConnection, written: str, into: str, query: Query) -> None:
    """Reading staging.orders `into: orders` is not meant to replace staging.orders."""
    if into != written and any(conn.identity(table.name) == conn.identity(into) for table in query.tables):
        raise StepError(f"`into: {written}` would be {into}, the transform's own input: write its schema")
