"""Turning files into SQL that DuckDB can run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from duckdb import DuckDBPyConnection, Error, InterruptException

from streamcheck.config.files import ColumnKind, FileFormat, FileOptions, StorageSettings
from streamcheck.measure.errors import NoFiles
from streamcheck.measure.files.conversion import Reading, Typing
from streamcheck.measure.files.copies import Scratch, localise
from streamcheck.measure.files.csv_files import Csv
from streamcheck.measure.files.info import BadFile, FileInfo
from streamcheck.measure.files.json_lines import JsonLines
from streamcheck.measure.files.local import plain_errors
from streamcheck.measure.files.names import same_column
from streamcheck.measure.files.parquet import Parquet
from streamcheck.measure.files.raw import Format, RawColumn, RawTable
from streamcheck.measure.files.sql import literal, quoted
from streamcheck.values.budget import Budget
from streamcheck.values.errors import did_you_mean

_FORMATS: dict[FileFormat, type[Format]] = {"csv": Csv, "jsonl": JsonLines, "parquet": Parquet}


@contextmanager
def open_files(
    files: Sequence[FileInfo], options: FileOptions, storage: StorageSettings, *budgets: Budget
) -> Iterator[Format]:
    """The files, ready to be read. Any temporary copies of them last until the block ends."""
    if not files:
        raise NoFiles("there are no files")
    with ExitStack() as cleanup:
        scratch = Scratch(cleanup, budgets)
        local = []
        for file in files:
            with plain_errors(file.label):
                if found := localise(file, options, storage, scratch):
                    local.append(found)
        if not local:
            raise NoFiles(f"{files[0].label} is empty")
        if other := next((file for file in local if file.format != local[0].format), None):
            raise BadFile(f"{local[0].label} and {other.label} differ in format; use a pattern that matches only one")
        with plain_errors(local[0].label):
            opened = _FORMATS[local[0].format](local, options, scratch)
        yield opened


def read(
    duckdb: DuckDBPyConnection, files: Format, kinds: Mapping[str, ColumnKind] | None = None, from_sample: bool = False
) -> Reading:
    """Look at every row, and give the SQL that reads them with their types.

    `kinds` are those of the table that the rows are meant for. `from_sample` looks at the first rows only; then the
    SQL may raise an error, after which the files have to be read again without it.
    """

    def attempt() -> Reading:
        raw = _raw_table(duckdb, files)
        return Typing(duckdb, files, from_sample).read(raw, _wanted(raw, files, kinds or {}))

    try:
        return attempt()
    except InterruptException:
        raise
    except Error:
        files.recover(duckdb)
    try:
        return attempt()
    except InterruptException:
        raise
    except Error as error:
        # Only the first line: the others quote the row.
        raise BadFile(f"{files.files[0].label} cannot be read: {str(error).splitlines()[0]}") from None


def _raw_table(duckdb: DuckDBPyConnection, files: Format) -> RawTable:
    """All the files as one table, with a column for each name=value folder that they have no column for."""
    groups = defaultdict(list)
    for file in files.files:
        groups[file.folder_values].append(file)
    selects: list[str] = []
    columns: dict[str, RawColumn] = {}
    for values, members in groups.items():
        table = files.table(duckdb, members)
        own = {column.name.casefold() for column in table.columns}
        extra = {name: value for name, value in values if name.casefold() not in own}
        constants = [f"{literal(value)} AS {quoted(name)}" for name, value in extra.items()]
        selects.append(f"SELECT {', '.join(['*', *constants])} FROM ({table.sql})")
        for column in (*table.columns, *map(RawColumn, extra)):
            columns.setdefault(column.name.casefold(), column)
    sql = " UNION ALL BY NAME ".join(selects)
    if len(selects) == 1:
        return RawTable(sql, tuple(columns.values()))
    described = duckdb.execute(f"SELECT * FROM ({sql}) LIMIT 0").description  # the union may have widened a type
    merged = (RawColumn(name, str(sql_type), columns[name.casefold()].may_spell) for name, sql_type, *_ in described)
    return RawTable(sql, tuple(merged))


def _wanted(raw: RawTable, files: Format, kinds: Mapping[str, ColumnKind]) -> dict[str, ColumnKind]:
    names = [column.name for column in raw.columns]
    wanted = {name: kinds[known] for name in names if (known := same_column(name, kinds))}
    for declared, kind in files.options.types.items():
        name = same_column(declared, names)
        if name is None:
            raise BadFile(
                f"{files.files[0].label} has no column {declared!r}, which file_options.types names"
                + did_you_mean(declared, names)
            )
        wanted[name] = kind
    return wanted
