"""Parquet files on S3, of which only the bytes that DuckDB asks for are fetched."""

import io
import re
import threading
from datetime import UTC, datetime
from itertools import groupby
from math import ceil
from typing import Any
from weakref import WeakValueDictionary

from duckdb import DuckDBPyConnection
from fsspec import AbstractFileSystem

from streamcheck.config.files import S3Settings
from streamcheck.engines.errors import MeasureError, Unavailable
from streamcheck.readers.files.copies import Scratch
from streamcheck.readers.files.listing import FileInfo, plain_errors
from streamcheck.readers.files.remote import S3Tree

_PROTOCOL = "sc-ranges"
_BLOCK_BYTES = 1 << 14
_BLOCKS_PER_REQUEST = 512
_SMALL_BYTES = 1 << 18
"""Up to this size, a second request would take longer than the rest of the file does."""
_FILES: "WeakValueDictionary[str, RangedFile]" = WeakValueDictionary()
_REGISTERING = threading.Lock()


class RangedFile:
    """What it has fetched stays in a sparse local copy, for the run's later statements. Any thread may read it."""

    def __init__(self, file: FileInfo, settings: S3Settings, scratch: Scratch) -> None:
        self._file, self._s3, self._scratch = file, S3Tree(settings), scratch
        self._blocks: set[int] = set()
        self._locks: dict[int, threading.Lock] = {}
        self._etag: str | None = None
        self.size = file.size or 0
        self.path = scratch.new_path(file.label)
        self.path.touch()
        self.url = f"{_PROTOCOL}://{self.path}"
        self.error: MeasureError | None = None
        """Why a read failed, of which DuckDB passes on only the words."""
        _FILES[self.url] = self

    def open(self) -> io.RawIOBase:
        return _Stream(self)

    def read(self, start: int, count: int) -> bytes:
        low, high = (start, min(start + count, self.size)) if self.size > _SMALL_BYTES else (0, self.size)
        blocks = range(low // _BLOCK_BYTES, ceil(high / _BLOCK_BYTES))
        try:
            # Statements that run side by side ask for the same ranges, and one request serves them all.
            with self._locks.setdefault(low, threading.Lock()), plain_errors(self._file.label):
                for is_fetched, adjoining in groupby(blocks, self._blocks.__contains__):
                    missing = [] if is_fetched else list(adjoining)
                    for first in range(0, len(missing), _BLOCKS_PER_REQUEST):
                        self._fetch(missing[first : first + _BLOCKS_PER_REQUEST])
                with self.path.open("rb") as copy:
                    copy.seek(start)
                    return copy.read(count)
        except MeasureError as error:
            self.error = error
            raise

    def _fetch(self, blocks: list[int]) -> None:
        self._scratch.check_time_limit()
        start, end = blocks[0] * _BLOCK_BYTES, min((blocks[-1] + 1) * _BLOCK_BYTES, self.size)
        content, size, etag = self._s3.read_range(self._file.path, start, end)
        self._etag = self._etag or etag
        if (len(content), size, etag) != (end - start, self.size, self._etag):
            raise Unavailable(f"{self._file.label} changed while it was being read")
        with self.path.open("r+b") as copy:
            copy.seek(start)
            copy.write(content)
        self._blocks.update(blocks)


class _Stream(io.RawIOBase):
    def __init__(self, file: RangedFile) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = (0, self._position, self._file.size)[whence] + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        content = self._file.read(self._position, self._file.size if size < 0 else size)
        self._position += len(content)
        return content


class _FileSystem(AbstractFileSystem):  # type: ignore[misc]
    protocol = _PROTOCOL

    def glob(self, path: str, **_: Any) -> list[str]:
        return [re.sub(r"\[(.)\]", r"\1", path)]  # it is one file's path, escaped

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "size": _FILES[self.unstrip_protocol(path)].size, "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)  # no two copies have one path

    def _open(self, path: str, **_: Any) -> io.RawIOBase:
        return _FILES[self.unstrip_protocol(path)].open()


def register(duckdb: DuckDBPyConnection) -> None:
    """Lets every connection to that database read the `url` of a RangedFile."""
    with _REGISTERING:
        if not duckdb.filesystem_is_registered(_PROTOCOL):
            duckdb.register_filesystem(_FileSystem())
