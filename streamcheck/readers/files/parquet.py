"""Parquet files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from decimal import Context
from typing import Any

from duckdb import DuckDBPyConnection, Error, InterruptException

from streamcheck.readers.files.copies import LocalFile
from streamcheck.readers.files.listing import BadFile
from streamcheck.readers.files.sql import path_list, quoted
from streamcheck.readers.files.table import FileGroup, Format, RawColumn, ReaderCall

_FIELDS = "name, type, num_children, duckdb_type, repetition_type, converted_type, precision, logical_type"
_INSTANT_IN_NANOSECONDS = re.compile(r"TimestampType\(isAdjustedToUTC=1,.*NANOS=Nano")
_EVERY_DIGIT = Context(prec=1000)


class Parquet(Format):
    def groups(self, duckdb: DuckDBPyConnection) -> list[FileGroup]:
        """Files of one schema. Read together, others would be forced into the types of the first."""
        paths = path_list(map(self.path_of, self.files))
        schemas = defaultdict(list)
        for path, *field in duckdb.execute(f"SELECT file_name, {_FIELDS} FROM parquet_schema({paths})").fetchall():
            schemas[path].append(tuple(field))
        alike = defaultdict(list)
        for file in self.files:
            alike[tuple(schemas[str(self.path_of(file))][1:])].append(file)
        groups = []
        for schema, files in alike.items():
            reader = f"read_parquet({path_list([self.path_of(files[0])])}, hive_partitioning = false)"
            described, fields = duckdb.execute(f"SELECT * FROM {reader} LIMIT 0").description, iter(schema)
            own = [_top_field(fields) for _ in described]
            columns = [_column(name, kind, field) for (name, kind, *_), field in zip(described, own, strict=True)]
            group = FileGroup(files, columns, ReaderCall("read_parquet", "union_by_name = false"))
            for place, top in enumerate(own):
                if self._would_be_rounded(files, top):
                    group = self._with_every_digit(group, place, top[0])
            groups.append(group)
        return groups

    def recover(self, duckdb: DuckDBPyConnection) -> None:
        for file in self.files:
            self.scratch.check_time_limit()
            try:
                self.only([file]).groups(duckdb)
            except InterruptException:
                raise
            except Error:
                raise self.failed_fetch or _damaged(file) from None

    def _may_be_about_values(self, message: str) -> bool:
        """A page that cannot be decoded mostly gives an error of no class."""
        return not re.match(r"[\w ]+ Error: (?!.*(Parquet|read file))", message)

    def _read_values(self, file: LocalFile) -> None:
        with self._opened(file) as reader:
            for batch in reader.iter_batches():
                self.scratch.check_time_limit()
                batch.validate(full=True)

    def _would_be_rounded(self, files: Sequence[LocalFile], field: tuple[Any, ...]) -> bool:
        """DuckDB reads a decimal of more than 38 digits as a float, and cuts an instant to microseconds."""
        name, *_, repetition, _, precision, logical_type = field
        if repetition == "REPEATED" or not _INSTANT_IN_NANOSECONDS.match(logical_type or ""):
            return (precision or 0) > 38
        return any(map(_has_nanoseconds, self._batches(files, name)))

    def _with_every_digit(self, group: FileGroup, place: int, name: str) -> FileGroup:
        """The column as text from a file of its own, to be typed as the text of a CSV file is."""
        import pyarrow
        from pyarrow.parquet import ParquetWriter

        column, path, copy = group.columns[place], self.scratch.new_path(""), f"sc_digits_{place}"
        is_number = column.type == "DOUBLE"
        with ParquetWriter(path, pyarrow.schema({copy: "string"})) as writer:
            for batch in self._batches(group.files, name):
                if is_number:
                    texts = [each if each is None else f"{each.normalize(_EVERY_DIGIT):f}" for each in batch.tolist()]
                else:
                    texts = batch.cast("int64").cast("timestamp[ns]").cast("string")
                writer.write(pyarrow.table({copy: texts}, writer.schema))
        columns = list(group.columns)
        columns[place] = RawColumn(column.name, sql=copy if is_number else f"{copy} || 'Z'", is_text=not is_number)
        # Once the copy is gone, the rounded values have to do.
        rounded = quoted(column.name) if is_number else f"timezone('UTC', {quoted(column.name)})"
        joins = (
            (group.call, f"POSITIONAL JOIN read_parquet({path_list([path])}, hive_partitioning = false)"),
            (group.call_on_originals or group.call, f"CROSS JOIN (SELECT CAST({rounded} AS VARCHAR) AS {copy})"),
        )
        return FileGroup(
            group.files, columns, *(replace(call, clauses=f"{call.clauses} {join}") for call, join in joins)
        )

    def _batches(self, files: Sequence[LocalFile], name: str) -> Iterator[Any]:
        for file in files:
            with self._opened(file) as reader:
                for batch in reader.iter_batches(columns=[name]):
                    self.scratch.check_time_limit()
                    yield batch[name]

    @contextmanager
    def _opened(self, file: LocalFile) -> Iterator[Any]:
        from pyarrow import ArrowException
        from pyarrow.parquet import ParquetFile

        try:
            with ParquetFile(file.ranged.open() if file.ranged else file.path) as reader:
                yield reader
        except (ArrowException, OSError):
            raise _damaged(file) from None


def _has_nanoseconds(instants: Any) -> bool:
    """From the array's memory, since pyarrow's own functions take a tenth of a second to import."""
    from numpy import frombuffer

    return bool((frombuffer(instants.buffers()[1], "int64", len(instants), 8 * instants.offset) % 1000).any())


def _damaged(file: LocalFile) -> BadFile:
    return BadFile(f"{file.label} is not a Parquet file, or is damaged or half written")


def _top_field(fields: Iterator[tuple[Any, ...]]) -> tuple[Any, ...]:
    """The next column's own field in the schema, passing over those within it."""
    field = next(fields)
    left = field[2] or 0
    while left:
        left += (next(fields)[2] or 0) - 1
    return field


def _column(name: str, sql_type: Any, field: tuple[Any, ...]) -> RawColumn:
    _, stored, _, own_type, *_ = field
    if stored == "INT96":  # how Spark, Hive and Impala write an instant
        return RawColumn(name, "TIMESTAMP WITH TIME ZONE", "nothing", f"timezone('UTC', {quoted(name)})")
    if own_type == '"NULL"':
        return RawColumn(name, own_type, "nothing")
    return RawColumn(name, str(sql_type), "nothing", _with_nan(quoted(name), sql_type))


def _with_nan(sql: str, sql_type: Any) -> str:
    """Statistics leave NaN out, so DuckDB would pass over rows that have it. It has none for this.

    With the reader's own `can_have_nan`, MAX is NaN even where no value is.
    """
    if sql_type.id in ("float", "double"):
        return f"if(isnan({sql}), 'NaN'::{sql_type}, {sql})"
    if sql_type.id != "struct" or not re.search("FLOAT|DOUBLE", str(sql_type)):
        return sql
    fields = (f"{quoted(name)} := {_with_nan(f'{sql}.{quoted(name)}', child)}" for name, child in sql_type.children)
    return f"CASE WHEN {sql} IS NOT NULL THEN struct_pack({', '.join(fields)}) END"
