"""How data files are read, and how the storage that holds them is reached."""

import codecs
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from streamcheck.config.base import Names, Secret, Section, Text

FileFormat = Literal["csv", "parquet", "jsonl"]
ColumnKind = Literal["text", "integer", "decimal", "float", "boolean", "date", "timestamp", "timestamptz"]
FORMATS_BY_EXTENSION: dict[str, FileFormat] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", ".txt"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
}


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not an encoding, such as utf-8, utf-16 or cp1252") from None
    return codecs.lookup(name).name


def _delimiter(text: str) -> str:
    delimiter = "\t" if text in ("tab", r"\t") else text
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError(f"{text!r} is not a delimiter: write one character, or tab")
    return delimiter


class FileOptions(Section):
    """What a file cannot say about itself. Most files need none of it."""

    REFUSED: ClassVar[Mapping[str, str]] = {
        "header": "a header is expected; for a file without one, name its `columns`",
        "sep": "write `delimiter`",
        "separator": "write `delimiter`",
    }

    format: FileFormat | None = None
    """By default the file's extension decides."""
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    """Such as cp1252. UTF-16 is known by its byte order mark."""
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = None
    """By default whichever of comma, semicolon, tab and bar splits the rows evenly."""
    quote: Literal["double", "none"] | None = None
    """Whether double quotes enclose fields. By default they do, unless a tab-separated file shows otherwise."""
    skip_rows: Annotated[int, Field(ge=0, le=100)] | None = None
    """How many lines stand above the header. By default titles and empty lines are recognised."""
    skip_footer: Annotated[int, Field(ge=0, le=100)] | None = None
    """How many rows at the end of a CSV file are not data, such as a total."""
    empty_rows: Literal["skip", "keep"] | None = None
    """Whether a row with no value at all is a row of NULLs. By default it is only in a file of one column."""
    columns: Names = ()
    """The column names of a CSV file that has no header."""
    null_values: Names = ()
    """Texts that mean NULL, such as NA. An empty field always does."""
    trim_spaces: bool = False
    """Remove the spaces around text. Around numbers and dates they never count."""
    date_format: Names = ()
    """How dates and timestamps are spelled, in strptime codes such as %d/%m/%Y."""
    earliest_year: Annotated[int, Field(ge=1000, le=9900)] | None = None
    """The first year that two digits can stand for. With 1930, 55 is 1955 and 26 is 2026."""
    decimal_separator: Literal[".", ","] | None = None
    """By default the numbers themselves have to show it."""
    types: dict[Text, ColumnKind] = {}
    """Column types. A value that does not fit is an error; others get a type only when something reads them."""


class S3Settings(Section):
    """S3 or a compatible store. Whatever is left out comes from the usual AWS variables, files and roles."""

    endpoint: Annotated[str, StringConstraints(pattern=r"^https?://")] | None = None
    region: str | None = None
    access_key_id: Text | None = None
    secret_access_key: Secret | None = Field(default=None, repr=False)
    session_token: Secret | None = Field(default=None, repr=False)
    profile: str | None = None
    anonymous: bool = False
    """Send no credentials, for a public bucket."""

    @model_validator(mode="after")
    def _keys_come_in_pairs(self) -> Self:
        if bool(self.access_key_id) != bool(self.secret_access_key):
            raise ValueError("give both access_key_id and secret_access_key, or neither")
        return self


class StorageSettings(Section):
    """How to reach files that are not on this machine."""

    s3: S3Settings = S3Settings()
