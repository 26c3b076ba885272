"""Files as they are written, and what each format does to read them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from duckdb import DuckDBPyConnection

from streamcheck.config.files import FileOptions
from streamcheck.readers.files.copies import LocalFile, Scratch


@dataclass(frozen=True)
class RawColumn:
    name: str
    type: str = "VARCHAR"
    may_spell: Literal["anything", "dates", "nothing"] = "anything"
    """What its text may turn out to be. JSON has numbers of its own but no dates; Parquet has both."""
    sql: str | None = None
    """How to select it, if not by its name."""
    is_text: bool = True
    """False if the files have it as numbers, so that 4 and 4.0 are one value."""
    conflict: str | None = None
    """Which files give it different types. It is then read as text, from which one type may be proved."""


@dataclass(frozen=True)
class Call:
    """A call of one of DuckDB's readers, but for the paths."""

    function: str
    options: str
    clauses: str = ""
    cell: str = "{}"
    """What to make of each value."""


@dataclass(frozen=True)
class Part:
    """Files that one call reads."""

    files: Sequence[LocalFile]
    columns: Sequence[RawColumn]
    call: Call
    call_on_originals: Call | None = None
    """What gives the same rows once the run's copies are gone, if `call` does not."""


class Format(ABC):
    """Reads a set of files of one format."""

    def __init__(self, files: Sequence[LocalFile], options: FileOptions, scratch: Scratch) -> None:
        self.files = files
        self.options = options
        self.scratch = scratch
        self._copies: dict[LocalFile, Path] = {}

    @abstractmethod
    def parts(self, duckdb: DuckDBPyConnection) -> list[Part]: ...

    @abstractmethod
    def recover(self, duckdb: DuckDBPyConnection) -> None:
        """DuckDB refused the files. Raise a BadFile that says where and why, or make them fit for another try."""

    def path_of(self, file: LocalFile) -> Path:
        """What DuckDB reads."""
        return self._copies.get(file, file.path)

    def only(self, files: Sequence[LocalFile]) -> Self:
        some = copy(self)
        some.files = files
        return some

    def require_same_columns(self) -> None:  # noqa: B027 - most formats join their files by column name
        """Raise a BadFile if the files cannot be parts of one table."""

    def line_of(self, file: LocalFile, column: str, value: str) -> int | None:
        """Where a column first has this value."""
        return None

    def delimiter_of(self, file: LocalFile) -> str | None:
        return None
