"""Files on this machine."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from streamcheck.engines.errors import MeasureError
from streamcheck.readers.files.info import FileInfo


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
