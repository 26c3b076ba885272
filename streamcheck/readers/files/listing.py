"""Paths, and matching a glob one folder at a time, so that only folders with a wildcard are ever listed."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Protocol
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


_WILDCARD = re.compile(r"[*?\[]")
# What writers leave beside their data: _SUCCESS, _temporary/, .part.crc, and Excel's lock files.
_HIDDEN = ("_", ".", "~$")


class Tree(Protocol):
    """Folders and files. A folder's path ends with a slash. What does not exist is empty; what is denied raises."""

    def file(self, path: str) -> FileInfo | None: ...

    def entries(self, folder: str, prefix: str) -> Iterable[tuple[str, FileInfo | None]]:
        """The names in `folder` that start with `prefix`, each with its file, or with None if it is a folder."""


def walk(tree: Tree, folder: str, parts: Sequence[str]) -> Iterator[FileInfo]:
    """The files that `parts` match below `folder`. A folder that matches stands for every file in it."""
    part, *rest = parts or ["*"]
    wildcard = _WILDCARD.search(part)
    if wildcard and "*" not in part and "?" not in part and part in dict(tree.entries(folder, part)):
        wildcard = None  # brackets that are part of a name, as in "report [1].csv"
    if part == "**":
        yield from walk(tree, folder, rest)
        for name, file in tree.entries(folder, ""):
            if file is None and _matches(name, "*"):
                yield from walk(tree, f"{folder}{name}/", parts)
    elif wildcard:
        for name, file in tree.entries(folder, part[: wildcard.start()]):
            if not _matches(name, part):
                continue
            if file is None:
                yield from walk(tree, f"{folder}{name}/", rest)
            elif not rest:
                yield file
    elif not rest and (file := tree.file(folder + part)):
        yield file
    else:
        yield from walk(tree, f"{folder}{part}/", rest)


def _matches(name: str, pattern: str) -> bool:
    # As in Spark, a folder such as _date=2026-03-14 holds data.
    is_partition = name.startswith("_") and "=" in name
    if name.startswith(_HIDDEN) and not is_partition and not pattern.startswith(_HIDDEN):
        return False
    # The extension may be in any letter case, or *.csv would pass over EXPORT.CSV without a word.
    stem, dot, extension = name.rpartition(".")
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(stem + dot + extension.lower(), pattern)


@contextmanager
def plain_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MeasureError(f"cannot read {path}: {error.strerror or error}") from None


class LocalTree:
    """Unlike `glob`, this does not take a folder that it may not read for an empty one."""

    def file(self, path: str) -> FileInfo | None:
        with plain_errors(path):
            try:
                found = Path(path).stat()
            except (FileNotFoundError, NotADirectoryError):
                return None
        if not stat.S_ISREG(found.st_mode):
            return None
        return FileInfo(path, found.st_size, datetime.fromtimestamp(found.st_mtime, UTC))

    def entries(self, folder: str, prefix: str) -> Iterator[tuple[str, FileInfo | None]]:
        with plain_errors(folder):
            try:
                with os.scandir(folder) as listing:
                    found = [entry for entry in listing if entry.name.startswith(prefix)]
            except (FileNotFoundError, NotADirectoryError):
                return
            for entry in found:
                if entry.is_dir():
                    yield entry.name, None
                elif file := self.file(entry.path):
                    yield entry.name, file
