"""Running a transform's SQL into a temporary table, inside the caller's transaction."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from streamcheck.config.base import read_text
from streamcheck.config.dataset import Dataset
from streamcheck.config.steps import TableArgument, TransformStep
from streamcheck.config.templates import names_in, render
from streamcheck.engines.catalogue import unchecked_relation
from streamcheck.engines.writing import StoredTable, WritableDialect, WriteConnection
from streamcheck.steps.binding import Sql, bind
from streamcheck.steps.errors import StepError
from streamcheck.steps.file_rows import FrameRows, embedded_duckdb
from streamcheck.steps.functions import described, find_transform
from streamcheck.steps.transforms import Query, Table
from streamcheck.values.errors import StreamcheckError


def run_query(
    conn: WriteConnection,
    query: Query,
    label: str,
    resolve: Callable[[Table], StoredTable],
    variables: Mapping[str, Any],
    vet: Callable[[str], str] = lambda sql: sql,
) -> StoredTable:
    """The result is kept apart first, so that a query may read the very table that it replaces."""
    values = {**variables, **query.arguments, **query.parameters}
    frames = []
    for name in (names_in(query.sql) | query.parameters.keys()) & values.keys():
        if isinstance(values[name], Table):
            values[name] = Sql(resolve(values[name]).sql)
        elif is_frame(values[name]):
            frames.append(_store_frame(conn, values[name], name))
            values[name] = Sql(frames[-1].sql)
    sql, parameters = bind(query.sql, values, conn.dialect, query.parameters)
    sql = vet(sql)
    result = conn.temporary_name(label)
    conn.rows(f"CREATE TEMPORARY TABLE {result.sql} AS\n{sql}\n", parameters)
    for frame in frames:
        conn.rows(f"DROP TABLE {frame.sql}")
    return conn.dialect.typed_result(conn, conn.described(result))


def dry_sql(
    query: Query,
    dataset: Dataset,
    variables: Mapping[str, Any],
    dialect: WritableDialect,
    partition_filter: str = "(1 = 1)",
) -> tuple[str, list[Any]]:
    """The query and its parameters, with tables named as written and no database asked."""
    values = {**variables, "table": Table(render(dataset.table or "table", variables))}
    values |= {"partition_filter": Sql(partition_filter), **query.arguments, **query.parameters}
    for key, value in values.items():
        if isinstance(value, Table) or is_frame(value):
            values[key] = Sql(unchecked_relation(value.name if isinstance(value, Table) else key, dialect).sql)
    return bind(query.sql, values, dialect, query.parameters)


def is_frame(value: object) -> bool:
    library = type(value).__module__.partition(".")[0]
    return library in ("pandas", "polars", "pyarrow") and type(value).__name__ in (
        "DataFrame",
        "LazyFrame",
        "Table",
        "RecordBatch",
    )


def _store_frame(conn: WriteConnection, frame: object, name: str) -> StoredTable:
    with embedded_duckdb(conn.zone) as reader:
        rows = FrameRows(conn, reader, frame, name)
        columns = rows.columns()
        table = conn.create_temporary(name, columns)
        rows.insert(table, dict(zip(table.columns, columns, strict=True)), {})
    return table


def query_of(step: TransformStep, folder: Path, variables: dict[str, Any]) -> tuple[Query, str | None]:
    """The step's SQL with its arguments, and the connection that its function asks for."""
    arguments = {name: _argument(value, variables) for name, value in step.args.items()}
    if step.is_sql_file:
        return Query(read_text(folder / step.transform), arguments), None
    function = find_transform(step.transform, folder)
    try:
        return function.query(**arguments), function.connection
    except StreamcheckError:
        raise
    except (Exception, SystemExit) as error:  # noqa: BLE001 - a user's function can raise anything
        raise StepError(f"{step.transform} failed: {described(error)}") from None


def _argument(value: Any, variables: dict[str, Any]) -> Any:
    if isinstance(value, TableArgument):
        return Table(render(value.table, variables), value.connection)
    if isinstance(value, list):
        return [_argument(item, variables) for item in value]
    return render(value, variables) if isinstance(value, str) else value
