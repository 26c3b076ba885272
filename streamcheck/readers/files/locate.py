"""Finding and opening files, wherever they are."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from streamcheck.config.files import StorageSettings
from streamcheck.engines.errors import MeasureError
from streamcheck.readers.files.info import FileInfo as FileInfo
from streamcheck.readers.files.info import is_http, is_s3
from streamcheck.readers.files.local import LocalTree, plain_errors
from streamcheck.readers.files.s3 import S3Tree
from streamcheck.readers.files.walking import walk


def find_files(pattern: str, folder: Path, storage: StorageSettings) -> tuple[FileInfo, ...]:
    """The files that a path, folder, glob or URL stands for, in the order of their paths.

    A relative path starts at `folder`. No match is no error, but being denied or getting no answer is.
    """
    if is_http(pattern):
        from streamcheck.readers.files.http import find_url

        file = find_url(pattern)
        return (file,) if file else ()
    if is_s3(pattern):
        bucket, _, key = pattern.partition("://")[2].partition("/")
        found = walk(S3Tree(storage.s3), f"s3://{bucket}/", key.rstrip("/").split("/") if key else ["*"])
    elif "://" in pattern.removeprefix("file://"):
        scheme = pattern.partition("://")[0]
        raise MeasureError(f"{scheme}:// is not supported: files are local, or at s3://, http:// or https://")
    else:
        path = Path(pattern.removeprefix("file://")).expanduser()
        start = path.anchor or f"{folder.absolute()}/"
        found = walk(LocalTree(), start, path.relative_to(path.anchor).parts or ["*"])
    return tuple(sorted(set(found), key=lambda file: file.path))


def absolute(pattern: str, folder: Path) -> str:
    """A pattern or URL that means the same from any folder."""
    local = pattern.removeprefix("file://")
    return pattern if "://" in local else str(folder.absolute() / Path(local).expanduser())


@contextmanager
def open_file(file: FileInfo, storage: StorageSettings) -> Iterator[BinaryIO]:
    """The file's bytes as they are stored. A failure to read them is a MeasureError."""
    if is_http(file.path):
        from streamcheck.readers.files.http import open_url

        with open_url(file.path) as response:
            yield response
    elif is_s3(file.path):
        with S3Tree(storage.s3).open(file.path) as stream:
            yield stream
    else:
        with plain_errors(file.path), Path(file.path).open("rb") as stream:
            yield stream
