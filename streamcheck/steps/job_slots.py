"""The limit on a job's concurrent runs. It is kept with file locks, so it holds across a machine's processes."""

import fcntl
import hashlib
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamcheck.measure.watchdog import raise_if_over
from streamcheck.steps.errors import StepError
from streamcheck.values.budget import TimeLimit


def jobs_folder() -> Path:
    folder = Path(tempfile.gettempdir()) / f"streamcheck-jobs-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.is_symlink() or folder.stat().st_uid != os.getuid():
        raise StepError(f"{folder} belongs to another user; remove it, or set TMPDIR")
    return folder


@contextmanager
def slot(job: str, limit: int, *time_limits: TimeLimit) -> Iterator[int]:
    """Waits for a free slot. It stays taken until every process that was given the descriptor has closed it."""
    stem = jobs_folder() / hashlib.sha256(job.encode()).hexdigest()[:24]
    while True:
        for number in range(limit):
            with stem.with_suffix(f".{number}.lock").open("a") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield lock.fileno()
                return
        raise_if_over(*time_limits)
        time.sleep(0.05)
