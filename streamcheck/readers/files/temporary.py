"""Temporary folders that a later run removes if their process was killed."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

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
