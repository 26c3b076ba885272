"""A small process that stands between streamcheck and a job, so that not even kill -9 leaves the job running.

It is run as a script, with the standard library alone. It reads one line of JSON that says what to run, and reports
in lines of JSON. The job's output goes to its standard error. When its standard input closes, streamcheck has gone
or wants the job ended.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
from typing import Any

GRACE_SECONDS = 5
_TICK_SECONDS = 0.01


def main() -> None:
    request = json.loads(sys.stdin.readline())
    try:
        job = subprocess.Popen(request["command"], stdin=request["input"], stdout=sys.stderr, start_new_session=True)
    except (OSError, ValueError) as error:
        _report(failure=f"cannot start {request['command'][0]}: {getattr(error, 'strerror', error)}")
        return
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    failure: str | None = "was ended"
    try:
        _report(started=job.pid)
        failure = _wait(job, request["timeout"], [sys.stdin] if request["attended"] else [])
    finally:
        if failure:  # what a failed job left running must not meet its retry
            _end_group(job)
    _report(failure=failure)


def _wait(job: "subprocess.Popen[bytes]", timeout: float | None, lifelines: list[Any]) -> str | None:
    """Why the job failed, if it did."""
    started = time.monotonic()
    while (status := job.poll()) is None:
        if select.select(lifelines, [], [], _TICK_SECONDS)[0]:
            return "was ended"
        if timeout is not None and time.monotonic() - started >= timeout:
            return f"timed out after {timeout:g} s, and was ended"
    if status < 0:
        return f"was killed by signal {-status}"
    return f"exited with status {status}" if status else None


def _end_group(job: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    with contextlib.suppress(ProcessLookupError, PermissionError):  # the group is empty
        os.killpg(job.pid, signal.SIGTERM)
        while time.monotonic() < deadline:
            job.poll()
            os.killpg(job.pid, 0)
            time.sleep(_TICK_SECONDS)
        os.killpg(job.pid, signal.SIGKILL)
    job.wait()


def _report(**report: object) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(report).encode() + b"\n")


if __name__ == "__main__":
    main()
