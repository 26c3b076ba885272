"""JSON Lines: one object on each line."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from streamcheck.config.files import FileOptions
from streamcheck.measure.files.copies import LocalFile, Scratch
from streamcheck.measure.files.info import BadFile
from streamcheck.measure.files.raw import Format, RawColumn, RawTable
from streamcheck.measure.files.sql import column_types, path_list

_LINES = "format = 'newline_delimited', records = true, hive_partitioning = false"
# Every line is looked at. Dates are left as text, since DuckDB would guess at 01-02-2024 and drop time zones.
_DETECT = (
    "sample_size = -1, union_by_name = true, map_inference_threshold = -1, field_appearance_threshold = 0, "
    "dateformat = 'never %Y', timestampformat = 'never %Y'"
)


class JsonLines(Format):
    def __init__(self, files: Sequence[LocalFile], options: FileOptions, scratch: Scratch) -> None:
        super().__init__(files, options, scratch)
        self._tidied: dict[LocalFile, Path] = {}
        if options.encoding != "utf-8":
            self._tidy()

    def table(self, duckdb: DuckDBPyConnection, files: Sequence[LocalFile]) -> RawTable:
        paths = path_list(self._tidied.get(file, file.path) for file in files)
        described = duckdb.execute(f"SELECT * FROM read_json({paths}, {_LINES}, {_DETECT}) LIMIT 0").description
        columns = tuple(_column(column[0], str(column[1])) for column in described)
        names = [column.name for column in columns]
        if not self._tidied and (_has_renamed_twin(names) or _has_other_than_objects(duckdb, paths)):
            self._tidy()
            return self.table(duckdb, files)
        types = column_types({column.name: column.type for column in columns})
        return RawTable(f"SELECT * FROM read_json({paths}, {_LINES}, columns = {types})", columns)

    def recover(self, duckdb: DuckDBPyConnection) -> None:
        self._tidy()

    def place_of(self, column: str, value: str) -> str | None:
        for file in self.files:
            for number, _, record in self._records(file):
                found = (item for key, item in record.items() if key.casefold() == column.casefold())
                if any(str(item).strip().casefold() == value.casefold() for item in found):
                    return f"{file.label}, line {number}"
        return None

    def _tidy(self) -> None:
        """Copy the files as plain UTF-8, with each key in the letter case that it first had."""
        spellings: dict[str, str] = {}
        copies = {file: self.scratch.new_path() for file in self.files}
        for file, path in copies.items():
            with path.open("w", encoding="utf-8") as copy:
                for number, line, record in self._records(file):
                    keys = [spellings.setdefault(key.casefold(), key) for key in record]
                    if len(set(keys)) < len(keys):
                        raise BadFile(f"{file.label}, line {number}: two keys differ only in letter case")
                    same = keys == list(record)
                    copy.write((line if same else json.dumps(dict(zip(keys, record.values(), strict=True)))) + "\n")
        self._tidied = copies  # only now, or a second reading would take a copy that stops at a bad line for the file

    def _records(self, file: LocalFile) -> Iterator[tuple[int, str, dict[str, Any]]]:
        for number, text in enumerate(file.lines(self.options.encoding), start=1):
            self.scratch.check_budget()
            if not (line := text.strip()):
                continue
            place = f"{file.label}, line {number}"
            if line.startswith("["):
                raise BadFile(f"{place}: this is a JSON array, and JSON Lines has one object on each line")
            try:
                record = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise BadFile(f"{place}: not a whole JSON object: {getattr(error, 'msg', error)}") from None
            if not isinstance(record, dict):
                raise BadFile(f"{place}: not a JSON object")
            yield number, line, record


def _column(name: str, detected: str) -> RawColumn:
    if detected == "JSON":  # values of several types, or only nulls
        return RawColumn(name)
    if detected in ("VARCHAR", "UUID", "TIME", "DATE") or detected.startswith("TIMESTAMP"):
        return RawColumn(name, may_spell="dates")
    return RawColumn(name, detected, "nothing")


def _has_other_than_objects(duckdb: DuckDBPyConnection, paths: str) -> bool:
    """`read_json` takes a line that is only `null` for a row of NULLs, which then cannot be told from `{}`."""
    lines = f"read_ndjson_objects({paths}, hive_partitioning = false)"
    return bool(duckdb.execute(f"SELECT 1 FROM {lines} WHERE NOT starts_with(json, '{{') LIMIT 1").fetchall())


def _has_renamed_twin(names: list[str]) -> bool:
    """DuckDB reads the keys id and ID as the columns id and ID_1."""
    folded = {name.casefold() for name in names}
    stems = (re.sub(r"_\d+$", "", name) for name in names)
    return any(stem not in names and stem.casefold() in folded for stem in stems)
