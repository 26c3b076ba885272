"""What is known about a file before it is opened."""

from dataclasses import dataclass
from datetime import datetime
from urllib.parse import unquote, urlsplit

from streamcheck.engines.errors import MeasureError

NO_FOLDER_VALUE = "__HIVE_DEFAULT_PARTITION__"


class BadFile(MeasureError):
    """A file is malformed, or could be read in more than one way."""


@dataclass(frozen=True)
class FileInfo:
    path: str
    """An absolute path, or a URL."""
    size: int | None
    modified: datetime | None
    """In UTC. Like `size`, it is None only if an HTTP server does not say."""

    @property
    def label(self) -> str:
        return label_of(self.path)


def is_http(path: str) -> bool:
    return path.lower().startswith(("http://", "https://"))


def is_s3(path: str) -> bool:
    return path.lower().startswith(("s3://", "s3a://"))


def folder_values(label: str) -> dict[str, str | None]:
    """The columns that Hive-style folders give a file, such as ds=2026-03-14."""
    pairs = (folder.partition("=") for folder in label.split("/")[:-1])
    values = {unquote(name): unquote(value) for name, equals, value in pairs if name and equals}
    return {name: None if value in ("", NO_FOLDER_VALUE) else value for name, value in values.items()}


def label_of(path: str) -> str:
    """The path for messages. A URL loses its password and its query, where signatures and tokens travel."""
    if not is_http(path):
        return path
    url = urlsplit(path)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
