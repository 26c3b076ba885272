"""Parquet files."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from duckdb import DuckDBPyConnection, Error, InterruptException

from streamcheck.measure.files.info import BadFile
from streamcheck.measure.files.raw import Call, Format, Part, RawColumn
from streamcheck.measure.files.sql import path_list, quoted

_FIELDS = "name, type, num_children, duckdb_type, repetition_type, converted_type, precision, logical_type"


class Parquet(Format):
    def parts(self, duckdb: DuckDBPyConnection) -> list[Part]:
        """Files of one schema. Read together, others would be forced into the types of the first."""
        paths = path_list(file.path for file in self.files)
        schemas = defaultdict(list)
        for path, *field in duckdb.execute(f"SELECT file_name, {_FIELDS} FROM parquet_schema({paths})").fetchall():
            schemas[path].append(tuple(field))
        alike = defaultdict(list)
        for file in self.files:
            alike[tuple(schemas[str(file.path)][1:])].append(file)
        parts = []
        for schema, files in alike.items():
            reader = f"read_parquet({path_list([files[0].path])}, hive_partitioning = false)"
            described, fields = duckdb.execute(f"SELECT * FROM {reader} LIMIT 0").description, iter(schema)
            columns = [_column(name, sql_type, fields) for name, sql_type, *_ in described]
            parts.append(Part(files, columns, Call("read_parquet", "union_by_name = false")))
        return parts

    def recover(self, duckdb: DuckDBPyConnection) -> None:
        for file in self.files:
            self.scratch.check_budget()
            try:
                self.only([file]).parts(duckdb)
            except InterruptException:
                raise
            except Error:
                raise BadFile(f"{file.label} is not a Parquet file, or is damaged or half written") from None


def _column(name: str, sql_type: Any, fields: Iterator[tuple[Any, ...]]) -> RawColumn:
    """Takes the column's fields from those of the schema."""
    _, stored, children, own_type, *_ = next(fields)
    left = children or 0
    while left:
        left += (next(fields)[2] or 0) - 1
    if stored == "INT96":  # how Spark, Hive and Impala write an instant
        return RawColumn(name, "TIMESTAMP WITH TIME ZONE", "nothing", f"timezone('UTC', {quoted(name)})")
    if own_type == '"NULL"':
        return RawColumn(name, own_type, "nothing")
    return RawColumn(name, str(sql_type), "nothing", _with_nan(quoted(name), sql_type))


def _with_nan(sql: str, sql_type: Any) -> str:
    """Statistics leave NaN out, so DuckDB would pass over rows that have it. It has none for a product."""
    if sql_type.id in ("float", "double"):
        return f"{sql} * 1"
    if sql_type.id != "struct" or not re.search("FLOAT|DOUBLE", str(sql_type)):
        return sql
    fields = (f"{quoted(name)} := {_with_nan(f'{sql}.{quoted(name)}', child)}" for name, child in sql_type.children)
    return f"CASE WHEN {sql} IS NOT NULL THEN struct_pack({', '.join(fields)}) END"
