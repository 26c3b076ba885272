"""Making each file a plain local one that DuckDB can read.

A remote file is downloaded once, so that every statement of a run sees the same bytes."""

import bz2
import codecs
import gzip
import lzma
import os
import re
import shutil
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING, Any

from duckdb import DuckDBPyConnection, connect

from streamcheck.config.files import FORMATS_BY_EXTENSION, FileFormat, FileOptions, StorageSettings
from streamcheck.engines.dialects.duckdb import DUCKDB_SETTINGS
from streamcheck.engines.watchdog import raise_if_over, watched
from streamcheck.readers.files.listing import BadFile, FileInfo, is_http, is_s3
from streamcheck.readers.files.locate import open_file
from streamcheck.values.time_limit import TimeLimit

if TYPE_CHECKING:
    from streamcheck.readers.files.ranges import RangedFile

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SURROGATE = re.compile("[\ud800-\udfff]")
_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zstd": zstd.open,
}


@dataclass(frozen=True)
class LocalFile:
    label: str
    """What messages call it."""
    path: Path
    """Its plain bytes."""
    format: FileFormat
    encoding: str
    stored: Path
    """Its bytes as they are stored, which may be compressed."""
    compression: str | None
    """As DuckDB calls it, if it knows it."""
    ranged: "RangedFile | None" = None
    """What has to be read in place of the paths, if the file is fetched only in part."""

    @property
    def duckdb_encoding(self) -> str:
        return "latin-1" if self.encoding == "iso8859-1" else self.encoding

    def lines(self, longest: int = -1) -> Iterator[str]:
        """The text, with its line ends as they are. A line that is longer than `longest` comes in pieces."""
        with self.decoding(), self._open("strict") as text:
            yield from text if longest < 0 else iter(lambda: text.readline(longest), "")

    @contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            line = self._first_undecodable_line()
            raise BadFile(
                f"{self.label} is not {self.encoding} text{f' in line {line}' if line else ''}; save it as UTF-8, "
                "or set file_options.encoding, such as cp1252"
            ) from None

    def _open(self, errors: str) -> IO[str]:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        return self.path.open(encoding=encoding, errors=errors, newline="")

    def _first_undecodable_line(self) -> int | None:
        with suppress(UnicodeError), self._open("surrogateescape") as text:  # UTF-16 has bytes that it cannot escape
            found = (number for number, line in enumerate(text, 1) if not line.isascii() and SURROGATE.search(line))
            return next(found, None)
        return None


class Scratch:
    """A temporary folder that exists only once it is needed, for work that can be called off."""

    def __init__(self, cleanup: ExitStack, time_limits: tuple[TimeLimit, ...]) -> None:
        self._cleanup = cleanup
        self._time_limits = time_limits
        self._numbers = count()

    @cached_property
    def _folder(self) -> Path:
        return self._cleanup.enter_context(temporary_folder())

    def new_path(self, label: str) -> Path:
        """For a copy of the file with this label. It keeps the name=value folders, which are columns."""
        folders = (folder for folder in label.split("/")[:-1] if "=" in folder)
        folder = self._folder.joinpath(str(next(self._numbers)), *folders)
        folder.mkdir(parents=True)
        return folder / "copy"

    def check_time_limit(self) -> None:
        raise_if_over(*self._time_limits)

    @contextmanager
    def duckdb(self) -> Iterator[DuckDBPyConnection]:
        with connect(config=dict(DUCKDB_SETTINGS)) as own, watched(own.interrupt, None, *self._time_limits):
            yield own.execute("SET enable_progress_bar = false")

    def copy(self, stream: IO[bytes], label: str) -> Path:
        path = self.new_path(label)
        with path.open("wb") as copy:
            while block := stream.read(1 << 20):
                self.check_time_limit()
                copy.write(block)
        return path


def as_ranged(file: FileInfo, options: FileOptions, storage: StorageSettings, scratch: Scratch) -> LocalFile | None:
    """None unless it is a Parquet file on S3."""
    suffix = PurePosixPath(file.label.lower()).suffix
    named = options.format or FORMATS_BY_EXTENSION.get(suffix)
    if not (is_s3(file.path) and file.size) or named not in ("parquet", None) or suffix in _DECOMPRESSORS:
        return None
    from streamcheck.readers.files.ranges import RangedFile

    ranged = RangedFile(file, storage.s3, scratch)
    if not named and ranged.read(0, 4) != b"PAR1":
        return None
    return LocalFile(file.label, ranged.path, "parquet", options.encoding, ranged.path, None, ranged)


def localise(file: FileInfo, options: FileOptions, storage: StorageSettings, scratch: Scratch) -> LocalFile | None:
    """The file, downloaded and decompressed if need be. None if it has no bytes."""
    path, name = Path(file.path), PurePosixPath(file.label.lower())
    if is_http(file.path) or is_s3(file.path):
        with open_file(file, storage) as stream:
            path = scratch.copy(stream, file.label)
    stored, compression = path, {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}.get(name.suffix)
    if decompress := _DECOMPRESSORS.get(name.suffix):
        try:
            with decompress(path) as stream:
                path, name = scratch.copy(stream, file.label), name.with_suffix("")
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError):
            raise BadFile(
                f"{file.label} cannot be decompressed: it is damaged, cut short, or of another kind"
            ) from None
    with path.open("rb") as stream:
        start = stream.read(4)
    file_format = options.format or FORMATS_BY_EXTENSION.get(name.suffix) or ("parquet" if start == b"PAR1" else None)
    if not start and file_format != "parquet":  # no Parquet writer that finished leaves an empty file
        return None
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise BadFile(f"{file.label} is a spreadsheet or a zip archive; save it as CSV")
    if file_format is None:
        raise BadFile(
            f"{file.label}: its name does not tell its format; set file_options.format: csv, jsonl or parquet"
        )
    is_utf_16 = options.encoding == "utf-8" and start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return LocalFile(file.label, path, file_format, "utf-16" if is_utf_16 else options.encoding, stored, compression)


_PREFIX = "streamcheck-files-"
_SECONDS_TO_LOCK = 60
"""A younger folder may be one whose process has yet to lock it."""


@contextmanager
def temporary_folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix=_PREFIX) as name, ExitStack() as held:
        folder = Path(name)
        with suppress(OSError):  # where there are no locks, nothing is known to be abandoned
            held.enter_context(_locked(folder))
        for other in folder.parent.glob(f"{_PREFIX}*"):
            with suppress(OSError):  # it is in use, gone, or another user's
                if other != folder and time.time() - other.lstat().st_mtime > _SECONDS_TO_LOCK:
                    with _locked(other):
                        shutil.rmtree(other)
        yield folder


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    if sys.platform == "win32":
        raise OSError("folders cannot be locked")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
