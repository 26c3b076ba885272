"""Short SQL for a run's files, which still works once the run and its temporary copies are gone."""

from dataclasses import dataclass

from streamcheck.config.files import FileFormat
from streamcheck.measure.files.conversion import Reading
from streamcheck.measure.files.sql import column_types, literal, quoted

_WITH_TEXT_UNTYPED: dict[FileFormat, str] = {
    "csv": "read_csv({path}, all_varchar = true)",
    "jsonl": "read_json({path}, columns = {columns})",
    "parquet": "{path}",
}


@dataclass(frozen=True)
class NamedFiles:
    location: str
    format: FileFormat
    reading: Reading

    def in_place_of_reader(self, sql: str) -> str:
        reading, path = self.reading, literal(self.location)
        # A reader defines every copy, whether or not the statement goes on to use it.
        used = {name: copy for name, copy in reading.written.items() if sql.count(copy) > sql.count(f" AS {copy}")}
        rows = path
        if used:
            # The files are read twice, because one statement may need both a column's type and its text.
            untyped = _WITH_TEXT_UNTYPED[self.format].format(
                path=path, columns=column_types(dict.fromkeys(used, "VARCHAR"))
            )
            copies = ", ".join(f"{quoted(name)}::VARCHAR AS {copy}" for name, copy in used.items())
            rows = f"{path} POSITIONAL JOIN (SELECT {copies} FROM {untyped})"
        return sql.replace(reading.sql_with_written, rows).replace(reading.sql, path)
