"""JSON Lines, with one object on each line, and JSON arrays of objects."""

import codecs
import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from duckdb import BinderException, DuckDBPyConnection

from streamcheck.config.files import FileOptions
from streamcheck.readers.files.copies import SURROGATE, LocalFile, Scratch
from streamcheck.readers.files.json_shape import may_have_floats, row_pattern
from streamcheck.readers.files.listing import BadFile, folder_values
from streamcheck.readers.files.sql import column_types, literal, path_list
from streamcheck.readers.files.table import FileGroup, Format, Proofs, RawColumn, ReaderCall

# Dates are left as text, since DuckDB would guess at 01-02-2024 and drop time zones.
_DETECT = (
    "records = true, union_by_name = true, map_inference_threshold = -1, "
    "field_appearance_threshold = 0, dateformat = 'never %Y', timestampformat = 'never %Y'"
)
_FIRST_ROWS = 2048
_LINES = "auto_detect = false, header = false, delim = chr(1), quote = '', escape = '', columns = {'json': 'VARCHAR'}"
# Numbers that a float may not tell from their neighbours. No program prints a float with 18 digits.
_LONG_INTEGER = r"-?\d{16,}"
_LONG_DECIMAL = r"-?(?:\d{13,}\.\d+|[1-9][\d.]{18,}|0\.0*[1-9]\d{17,})"
_STRING_OR_LONG_NUMBER = re.compile(rf'"(?:[^"\\]|\\.)*"|(?<![\w.+-])({_LONG_DECIMAL})(?![\w.])')


class JsonLines(Format):
    def __init__(self, files: Sequence[LocalFile], options: FileOptions, scratch: Scratch, proofs: Proofs) -> None:
        super().__init__(files, options, scratch, proofs)
        self._known: dict[tuple[LocalFile, ...], FileGroup] = {}
        self._as_utf_8 = {file: self._copy(file, str.strip) for file in files if not _is_plain_utf_8(file)}
        self._copies |= self._as_utf_8
        self._json_columns: Collection[str] = ()

    def with_json_columns(self, names: Collection[str]) -> Self:
        changed = self.only(self.files)
        changed._known, changed._json_columns = {}, names
        return changed

    def groups(self, duckdb: DuckDBPyConnection) -> list[FileGroup]:
        layouts = defaultdict(list)
        for file in self.files:
            layouts["array" if _is_array(file) else "newline_delimited"].append(file)
        for layout, files in layouts.items():
            if tuple(files) not in self._known:
                key = ("group", frozenset(self._json_columns), *files)
                self._known[tuple(files)] = self.proofs.get(key) or self._group(duckdb, files, f"format = '{layout}'")
                if self._copies.keys().isdisjoint(files):
                    self.proofs[key] = self._known[tuple(files)]
        return [self._known[tuple(files)] for files in layouts.values()]

    def recover(self, duckdb: DuckDBPyConnection) -> None:
        for file in self.files:
            for _ in self._records(file):
                pass
            if file not in self._copies:
                self._copies[file] = self._as_utf_8[file] = self._copy(file, str.strip)

    def line_of(self, file: LocalFile, column: str, value: str) -> int | None:
        for line, record in self._records(file):
            found = (item for key, item in record.items() if key.casefold() == column.casefold())
            if any(str(item).strip().casefold() == value.casefold() for item in found):
                return line
        return None

    def _may_be_about_values(self, message: str) -> bool:
        return message.startswith("Invalid Input Error") and "JSON" in message

    def _read_values(self, file: LocalFile) -> None:
        for line, record in _values(file, _object_or_fault):
            self.scratch.check_time_limit()
            if fault := _fault_in(record):
                raise BadFile(f"{file.label}, line {line}: {fault}")

    def _group(self, duckdb: DuckDBPyConnection, files: list[LocalFile], layout: str) -> FileGroup:
        arguments = (
            f"{path_list(self._as_utf_8.get(file, file.path) for file in files)}, {layout}, hive_partitioning = false"
        )
        objects = f"read_json_objects({arguments})"
        found: set[str] = set()
        if not (types := _types_of_uniform_rows(duckdb, arguments)):
            types = _types(duckdb, arguments, -1)
            found = _oddities(duckdb, objects, types)
        if "other" in found:
            self.recover(duckdb)
        columns = [
            RawColumn(name, "JSON", "nothing")
            if name in self._json_columns
            else _column(name, str(each), "long" in found)
            for name, each in types.items()
        ]
        call = ReaderCall(
            "read_json",
            f"{layout}, records = true, columns = {column_types({each.name: each.type for each in columns})}",
        )
        if has_twins := _has_renamed_twin(list(types)):
            self._refuse_twins(files)
        folders = {name.casefold() for file in files for name in folder_values(file.label)}
        absent = " OR ".join(_is_absent([name]) for name in types if name.casefold() in folders)
        is_partly_absent = absent and duckdb.execute(f"SELECT 1 FROM {objects} WHERE {absent} LIMIT 1").fetchall()
        # DuckDB's JSON reader takes neither a byte order mark nor UTF-16, but its CSV reader can hand it the lines.
        by_line = "newline" in layout and any(file in self._as_utf_8 for file in files)
        if by_line or is_partly_absent or has_twins:
            columns, call = _by_key(duckdb, objects, columns), ReaderCall("read_json_objects", layout)
        if "long" in found:
            self._copies |= {file: self._copy(file, _with_long_numbers_quoted) for file in files}
        lines = f"{_LINES}, encoding = {literal(files[0].duckdb_encoding)}"
        return FileGroup(
            files, columns, call, ReaderCall("read_csv", lines, "WHERE trim(json) <> ''") if by_line else None
        )

    def _refuse_twins(self, files: list[LocalFile]) -> None:
        for file in files:
            for line, record in self._records(file):
                if len({key.casefold() for key in record}) < len(record):
                    raise BadFile(f"{file.label}, line {line}: two keys differ only in letter case")

    def _copy(self, file: LocalFile, change: Callable[[str], str]) -> Path:
        path = self.scratch.new_path(file.label)
        with path.open("w", encoding="utf-8") as copy:
            for line in file.lines():
                self.scratch.check_time_limit()
                copy.write(change(line) + "\n")
        return path

    def _records(self, file: LocalFile) -> Iterator[tuple[int, dict[str, Any]]]:
        for line, record in _values(file):
            self.scratch.check_time_limit()
            if not isinstance(record, dict):
                raise BadFile(f"{file.label}, line {line}: not a JSON object")
            yield line, record


def _types(duckdb: DuckDBPyConnection, arguments: str, rows: int) -> dict[str, Any]:
    """By that many rows of each file, or with -1 by all."""
    select = f"SELECT * FROM read_json({arguments}, {_DETECT}, sample_size = {rows}) LIMIT 0"
    return {name: sql_type for name, sql_type, *_ in duckdb.execute(select).description}


def _types_of_uniform_rows(duckdb: DuckDBPyConnection, arguments: str) -> dict[str, Any] | None:
    """None unless every row is like the first ones, which takes half as long to prove as finding their types."""
    try:
        types = _types(duckdb, arguments, _FIRST_ROWS)
    except BinderException:  # they have no keys
        return None
    if not (pattern := row_pattern(types)):
        return None
    unlike = f"SELECT 1 FROM read_json_objects({arguments}) WHERE NOT regexp_full_match(json, {literal(pattern)})"
    return None if duckdb.execute(f"{unlike} LIMIT 1").fetchall() else types


def _oddities(duckdb: DuckDBPyConnection, objects: str, types: dict[str, Any]) -> set[str]:
    """It has "other" if a row is no object, and "long" if a float would lose digits of a number."""
    long = rf"regexp_extract(json, '[:,\[]\s*({_LONG_INTEGER}|{_LONG_DECIMAL})\s*[,\]}}]', 1)"
    has_long = f"regexp_matches(json, '[0-9.]{{15}}') AND {long} <> ''" if may_have_floats(types) else "false"
    # `read_json` takes a bare `null` for a row of NULLs, which then cannot be told from `{}`.
    cases = f"CASE WHEN NOT starts_with(json, '{{') THEN 'other' WHEN {has_long} THEN 'long' END"
    return {row[0] for row in duckdb.execute(f"SELECT DISTINCT {cases} FROM {objects}").fetchall()}


def _by_key(duckdb: DuckDBPyConnection, objects: str, detected: list[RawColumn]) -> list[RawColumn]:
    """Columns that are taken from each row's JSON. Keys that differ only in letter case make one."""
    keys = defaultdict(list)
    for (key,) in duckdb.execute(f"SELECT DISTINCT unnest(json_keys(json)) FROM {objects} ORDER BY 1").fetchall():
        keys[key.casefold()].append(key)
    twins = defaultdict(list)
    for column in detected:
        folded = column.name.casefold()
        twins[folded if column.name in keys.get(folded, ()) else folded.rpartition("_")[0]].append(column)
    columns = []
    for folded, (first, *others) in twins.items():
        column = first if all(other.type == first.type for other in others) else RawColumn(first.name)
        value = f"coalesce({', '.join(f'json_extract(json, {_pointer(key)})' for key in keys[folded])})"
        sql = f"json_transform({value}, {literal(json.dumps(column.type))})"
        columns.append(replace(column, sql=sql, is_absent=_is_absent(keys[folded])))
    return columns


def _pointer(key: str) -> str:
    return literal("/" + key.replace("~", "~0").replace("/", "~1"))


def _is_absent(keys: list[str]) -> str:
    return " AND ".join(f"NOT json_exists(json, {_pointer(key)})" for key in keys)


def _with_long_numbers_quoted(line: str) -> str:
    """DuckDB's parser would round them."""
    return _STRING_OR_LONG_NUMBER.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], line.strip())


def _is_plain_utf_8(file: LocalFile) -> bool:
    """DuckDB lets a byte order mark pass in some statements, and refuses it in others."""
    with file.path.open("rb") as stream:
        return file.encoding == "utf-8" and stream.read(3) != codecs.BOM_UTF8


def _is_array(file: LocalFile) -> bool:
    return next((text for line in file.lines(4096) if (text := line.strip())), "").startswith("[")


def _object_or_fault(pairs: list[tuple[str, Any]]) -> BadFile | None:
    """In place of an object, what is wrong with it. A key may be a row's value, and is not named."""
    if len(dict(pairs)) < len(pairs):
        return BadFile("an object has the same key twice")
    return _fault_in([each for pair in pairs for each in pair])


def _fault_in(value: Any) -> BadFile | None:
    if isinstance(value, list):
        return next(filter(None, map(_fault_in, value)), None)
    if isinstance(value, str) and SURROGATE.search(value):
        return BadFile("a string has half of a surrogate pair, which is no character")
    return value if isinstance(value, BadFile) else None


def _values(file: LocalFile, as_object: Callable[[Any], Any] | None = None) -> Iterator[tuple[int, Any]]:
    """Each row, with the line that it starts on."""
    decoder, line = json.JSONDecoder(parse_float=str, parse_int=str, object_pairs_hook=as_object), 1
    try:
        if not _is_array(file):
            for line, text in enumerate(file.lines(), start=1):
                if text.strip():
                    yield line, decoder.decode(text.strip())
            return
        text = "".join(file.lines())
        decoder.decode(text)
        end, gap = 0, re.compile(r"\s*[\[,]\s*(?=[^\s\]])")
        while before := gap.match(text, end):
            line += before[0].count("\n")
            record, end = decoder.raw_decode(text, before.end())
            yield line, record
            line += text.count("\n", before.end(), end)
    except (json.JSONDecodeError, RecursionError) as error:
        raise BadFile(
            f"{file.label}, line {line + getattr(error, 'lineno', 1) - 1}: not a whole JSON object "
            f"({getattr(error, 'msg', 'nested too deeply')}); write one object on each line, or one array of objects"
        ) from None


def _column(name: str, detected: str, has_long_numbers: bool) -> RawColumn:
    if detected == "JSON":  # values of several types, or only nulls
        return RawColumn(name)
    if detected in ("VARCHAR", "UUID", "TIME", "DATE") or detected.startswith("TIMESTAMP"):
        return RawColumn(name, may_spell="dates")
    if has_long_numbers and detected == "DOUBLE":
        return RawColumn(name, is_text=False)
    return RawColumn(
        name, re.sub(r"DOUBLE(?=[,)\[])", "VARCHAR", detected) if has_long_numbers else detected, "nothing"
    )


def _has_renamed_twin(names: list[str]) -> bool:
    """DuckDB reads the keys id and ID as the columns id and ID_1."""
    folded = {name.casefold() for name in names}
    stems = (re.sub(r"_\d+$", "", name) for name in names)
    return any(stem not in names and stem.casefold() in folded for stem in stems)
