"""Opening files of any format, and the SQL that reads all their columns for a load."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from duckdb import DuckDBPyConnection

from streamcheck.config.files import ColumnKind, FileFormat, FileOptions, StorageSettings
from streamcheck.engines.errors import MeasureError, NoFiles
from streamcheck.readers.files.conversion import Conversion, Reading, TypeInference
from streamcheck.readers.files.copies import Scratch, as_ranged, localise
from streamcheck.readers.files.csv_files import Csv
from streamcheck.readers.files.json_lines import JsonLines
from streamcheck.readers.files.listing import BadFile, FileInfo, plain_errors
from streamcheck.readers.files.locate import refuse_tables
from streamcheck.readers.files.parquet import Parquet
from streamcheck.readers.files.sql import quoted, same_column
from streamcheck.readers.files.table import Format, Proofs
from streamcheck.values.time_limit import TimeLimit

_FORMATS: dict[FileFormat, type[Format]] = {"csv": Csv, "jsonl": JsonLines, "parquet": Parquet}


@contextmanager
def open_files(
    files: Sequence[FileInfo],
    options: FileOptions,
    storage: StorageSettings,
    *time_limits: TimeLimit,
    by_range: bool = False,
    proofs: Proofs | None = None,
) -> Iterator[Format]:
    """The files, ready to be read. Any temporary copies of them last until the block ends.

    With `by_range`, Parquet on S3 is fetched as it is read, by a DuckDB that `ranges.register` has prepared.
    """
    refuse_tables((file.path for file in files), storage)
    with ExitStack() as cleanup:
        scratch = Scratch(cleanup, time_limits)
        local = []
        for file in files:
            with plain_errors(file.label):
                ranged = as_ranged(file, options, storage, scratch) if by_range else None
                if found := ranged or localise(file, options, storage, scratch):
                    local.append(found)
        if not local:
            raise NoFiles(f"{files[0].label} is empty" if files else "there are no files")
        if other := next((file for file in local if file.format != local[0].format), None):
            raise BadFile(f"{local[0].label} and {other.label} differ in format; use a pattern that matches only one")
        with plain_errors(local[0].label):
            opened = _FORMATS[local[0].format](local, options, scratch, {} if proofs is None else proofs)
        try:
            yield opened
        except MeasureError as error:
            raise opened.fault_behind(error) or error from None


def read(
    duckdb: DuckDBPyConnection, files: Format, kinds: Mapping[str, ColumnKind] | None = None, from_sample: bool = False
) -> Reading:
    """Look at every row, and give the SQL that reads every column, for a load.

    `kinds` are those of the table that the rows are meant for. Any other column gets the type that its values prove,
    if they all stay different in it, and is otherwise text. `from_sample` looks at the first rows only; then the SQL
    may raise an error, after which the files have to be read again without it.
    """
    files.require_same_columns()
    inference, kinds = TypeInference(duckdb, files, from_sample), kinds or {}
    names = inference.table.columns
    flat = (name for name in names if not names[name].is_nested)
    wanted = {name: kinds[known] for name in flat if (known := same_column(name, kinds))} | inference.declared
    conversions = {}
    for name, each in inference.convert([(name, wanted.get(name)) for name in names]).items():
        if isinstance(each, BadFile):
            raise each
        conversions[name] = each
    distinct = inference.stay_distinct({name: each for name, each in conversions.items() if name not in wanted})
    conversions |= {name: Conversion(inference.text(name), "VARCHAR") for name in distinct if not distinct[name]}

    def select(as_text: bool) -> str:
        cells = (
            f"{inference.guarded(name, (as_text and each.standard_text) or each.sql, each)} AS {quoted(name)}"
            for name, each in conversions.items()
        )
        return f"(SELECT {', '.join(cells)} FROM {inference.table.sql()})"

    types = {name: each.type for name, each in conversions.items()}
    empty = frozenset(name for name, each in conversions.items() if each.is_empty)
    verbatim = frozenset(name for name, each in conversions.items() if each.is_verbatim or not names[name].is_text)
    return Reading(select(False), select(True), types, empty, verbatim)
