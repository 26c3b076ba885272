"""Each engine's fastest way to take rows from DuckDB, in constant memory."""

import os
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from duckdb import DuckDBPyConnection

from streamcheck.engines.catalogue import Column
from streamcheck.readers.files.conversion import Reading, duckdb_kind
from streamcheck.steps.errors import StepError
from streamcheck.steps.write_connection import StoredTable, WriteConnection

Values = Mapping[Column, tuple[str, str]]
"""Columns of a table, each with the DuckDB expression that fills it and that expression's type."""

_BLOCK_BYTES = 128 << 10
_BATCH_ROWS = 2048


def bulk_insert(
    conn: WriteConnection, reader: DuckDBPyConnection, table: StoredTable, values: Values, rows: Reading
) -> int:
    into = f"{table.sql} ({', '.join(column.sql for column in values)})"
    if conn.engine.name == "duckdb":
        return conn.change(f"INSERT INTO {into} SELECT {', '.join(sql for sql, _ in values.values())} FROM {rows.sql}")
    if conn.engine.name == "postgresql":
        source, spell, send = rows.text_sql, _for_postgresql, _copy
    else:
        source, spell, send = rows.sql, _for_sqlite, _insert_batches
    select = ", ".join(f"{spell(column, *value)} AS c{number}" for number, (column, value) in enumerate(values.items()))
    return send(conn, reader, into, f"SELECT {select} FROM {source}", len(values))


def _is_nested(own_type: str) -> bool:
    return own_type.endswith("]") or own_type.startswith(("STRUCT", "MAP"))


def _for_postgresql(target: Column, sql: str, own_type: str) -> str:
    if own_type == "BLOB":
        return rf"'\x' || hex({sql})"
    if own_type.endswith("]") and target.type.endswith("]"):
        return f"'{{' || CAST(to_json({sql}) AS VARCHAR)[2:-2] || '}}'"
    return _json(sql, own_type) if _is_nested(own_type) else sql


def _json(sql: str, own_type: str) -> str:
    """JSON has no NaN or Infinity, so they go in quotes, as PostgreSQL itself writes them."""
    if not re.search(r"\b(DOUBLE|FLOAT)\b", own_type):
        return f"to_json({sql})"
    pieces = rf"""regexp_extract_all(to_json({sql}), '"(?:[^"\\]|\\.)*"|-?Infinity|NaN|[^"]')"""
    quoting = """lambda piece: if(piece IN ('NaN', 'Infinity', '-Infinity'), '"' || piece || '"', piece)"""
    is_odd = f"regexp_matches(to_json({sql}), 'NaN|Infinity')"
    return f"if({is_odd}, array_to_string(list_transform({pieces}, {quoting}), ''), CAST(to_json({sql}) AS VARCHAR))"


def _for_sqlite(target: Column, sql: str, own_type: str) -> str:
    if _is_nested(own_type):
        return _json(sql, own_type)
    native = own_type == "BLOB" or (duckdb_kind(own_type) in ("integer", "float", "boolean") and target.kind != "text")
    return sql if native else f"CAST({sql} AS VARCHAR)"


def _copy(conn: WriteConnection, reader: DuckDBPyConnection, into: str, select: str, width: int) -> int:
    """DuckDB writes CSV into a pipe while PostgreSQL's COPY takes it from the other end."""
    # Alone on a line and without quotes, \. would end the data.
    options = "FORMAT csv, HEADER false, USE_TMP_FILE false" + (", FORCE_QUOTE *" if width == 1 else "")
    outlet, inlet = os.pipe()

    def produce() -> int:
        try:
            return int(reader.execute(f"COPY ({select}) TO '/dev/fd/{inlet}' ({options})").fetchall()[0][0])
        finally:
            os.close(inlet)

    with ThreadPoolExecutor(1) as thread, conn.connection.cursor() as cursor:
        produced = thread.submit(produce)
        try:
            with cursor.copy(f"COPY {into} FROM STDIN (FORMAT csv, ENCODING 'UTF8')") as copy:
                while block := os.read(outlet, _BLOCK_BYTES):
                    copy.write(block)
                sent = produced.result()
        finally:
            while os.read(outlet, _BLOCK_BYTES):  # only after a failure: DuckDB cannot stop while it waits to write
                reader.interrupt()
            os.close(outlet)
        if cursor.rowcount != sent:
            raise StepError(f"the table took {cursor.rowcount} of {sent} rows; does a trigger leave some out?")
    return sent


def _insert_batches(conn: WriteConnection, reader: DuckDBPyConnection, into: str, select: str, width: int) -> int:
    inserted, result = 0, reader.execute(select)
    while batch := result.fetchmany(_BATCH_ROWS):
        conn.connection.executemany(f"{conn.engine.insert} {into} VALUES ({', '.join('?' * width)})", batch)
        inserted += len(batch)
    return inserted
