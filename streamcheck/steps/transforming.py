"""The transform step."""

from dataclasses import replace
from typing import Any

from streamcheck.config.steps import TransformStep
from streamcheck.config.templates import names_in
from streamcheck.steps.binding import Sql
from streamcheck.steps.errors import StepError
from streamcheck.steps.failed_dates import refuse_unfiltered, withheld, without
from streamcheck.steps.outcome import Outcome
from streamcheck.steps.querying import query_of, run_query
from streamcheck.steps.rows import TableRows
from streamcheck.steps.slices import Slicer
from streamcheck.steps.transforms import Query, Table
from streamcheck.steps.workbench import StoredTable, Workbench
from streamcheck.steps.workshop import Workshop
from streamcheck.steps.writers import beside


def transform(step: TransformStep, shop: Workshop) -> Outcome:
    budgets = shop.budgets(step)
    query, own_connection = query_of(step, shop.context.config.folder, shop.context.variables)
    first = query.tables[0] if query.tables else Table()
    bench = shop.bench(step.connection or own_connection or first.connection or shop.connection_of(first.name))
    schema = bench.schema_of(first)

    def resolve(table: Table) -> StoredTable:
        if table.connection not in (None, bench.database.name):
            raise StepError(f"all tables must be on the connection '{bench.database.name}', and {table.name} is not")
        name = f"{table.schema}.{table.name}" if table.schema else table.name
        beside_first = beside(shop.context, bench, schema, name)
        is_there = name not in shop.temporaries and beside_first != name and bench.look_up(beside_first).exists
        return shop.table(bench, beside_first if is_there else name)

    def vet(sql: str) -> str:
        refuse_unfiltered(shop, bench, sql)
        for hidden in withheld(shop, bench):
            if (narrowed := without(bench, sql, hidden)) != sql:
                sql = narrowed
                remarks.append(hidden.remark)
        return sql

    remarks: list[str] = []
    with shop.transaction(bench, step, budgets):
        written = shop.context.render(step.into or "")
        into = beside(shop.context, bench, schema, written) if written else None
        if into:
            bench.look_up(into, to_write=True)  # before the query, which may read it
            _refuse_accidental_overwrite(bench, written, into, query)
        result = run_query(bench, query, step.label, resolve, _variables(shop, bench, query), vet)
        if into is None:
            outcome = Outcome("into a temporary table", bench.count(result.sql))
        else:
            rows = TableRows(bench, result, from_query=True)
            outcome = shop.replace_rows(bench, step, into, rows)
            bench.rows(f"DROP TABLE {result.sql}")
    if into is None:
        shop.temporaries[step.label] = bench, result
    return replace(outcome, message=outcome.message + "".join(remarks))


def _variables(shop: Workshop, bench: Workbench, query: Query) -> dict[str, Any]:
    context, variables = shop.context, shop.context.variables
    used = names_in(query.sql) - query.arguments.keys() - query.parameters.keys()
    if context.dataset.table and used & {"table", "partition_filter"}:
        table = bench.existing(context.render(context.dataset.table))
        condition = Slicer(context, bench, None, None).slice_of(table).condition(bench, table)
        variables |= {"table": Sql(table.sql), "partition_filter": Sql(f"({condition})")}
    return variables


def _refuse_accidental_overwrite(bench: Workbench, written: str, into: str, query: Query) -> None:
    """Reading staging.orders `into: orders` is not meant to replace staging.orders."""
    if into != written and any(bench.identity(table.name) == bench.identity(into) for table in query.tables):
        raise StepError(f"`into: {written}` would be {into}, the transform's own input: write its schema")
