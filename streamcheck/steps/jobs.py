"""The job step."""

import fcntl
import hashlib
import io
import json
import logging
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from streamcheck.config.steps import JobStep
from streamcheck.engines.errors import TimedOut
from streamcheck.engines.watchdog import raise_if_over
from streamcheck.steps import job_supervisor
from streamcheck.steps.context import Phase, StepContext
from streamcheck.steps.errors import JobFailed, StepError
from streamcheck.steps.replacing import StepOutput
from streamcheck.values.secrets import MASKS, Masks, redact
from streamcheck.values.time_limit import TimeLimit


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


TAIL_LINES = 20
TAIL_CHARACTERS = 4000
_LONGEST_LINE = 64 << 10
_SUPERVISOR_GONE = {"failure": "was ended from outside"}

log = logging.getLogger(__name__)


def run_job(step: JobStep, phase: Phase, context: StepContext) -> StepOutput:
    job = _Job(step, phase, context)
    try:
        with slot(job.identity, step.concurrent_run_limit, context.time_limit, TimeLimit(step.timeout)) as lock:
            return job.run(lock) if step.wait else job.start(lock)
    except TimedOut as error:
        waiting = "" if job.attempts else " while other runs of the job filled its concurrent_run_limit"
        raise JobFailed(f"{error}{waiting}", job.output) from None


class _Job:
    def __init__(self, step: JobStep, phase: Phase, context: StepContext) -> None:
        self.step = step
        self.phase = phase
        self.context = context
        self.command = [context.render(word) for word in step.job]
        self.identity = json.dumps([str(context.config.folder.resolve()), step.name or step.job])
        self.attempts = 0
        self._tail: deque[str] = deque(maxlen=TAIL_LINES)
        self._about = context.log_fields

    @property
    def output(self) -> str:
        return "\n".join(self._tail.copy())[-TAIL_CHARACTERS:]

    def run(self, lock: int) -> StepOutput:
        while failure := self._attempt(lock):
            if self.attempts > self.step.retries:
                tries = f" on the last of {self.attempts} attempts" if self.attempts > 1 else ""
                raise JobFailed(failure + tries, self.output)
            log.warning("job %s %s; trying again", self.step.label, redact(failure), extra=self._about)
            pause = TimeLimit(self.step.retry_delay)
            while not pause.expired:
                raise_if_over(self.context.time_limit)
                self.context.time_limit.sleep(0.02)
        return StepOutput(
            f"succeeded on attempt {self.attempts}" if self.attempts > 1 else "succeeded", output=self.output
        )

    def start(self, lock: int) -> StepOutput:
        """The job outlives this process, and so cannot write to its log."""
        descriptor, path = tempfile.mkstemp(".log", f"{self.context.dataset.name}-", jobs_folder())
        with os.fdopen(descriptor, "wb") as output, self._supervisor(lock, output) as supervisor:
            report = self._report(supervisor)
        threading.Thread(target=supervisor.wait, daemon=True).start()
        if "started" not in report:
            raise JobFailed(report["failure"], "")
        return StepOutput(f"started as process {report['started']}; its output goes to {path}")

    def _attempt(self, lock: int) -> str | None:
        """Why it failed, if it did."""
        self._tail.clear()
        with self._supervisor(lock, subprocess.PIPE) as supervisor:
            relay = threading.Thread(target=self._relay, args=(supervisor.stderr, _masks_for_output()), daemon=True)
            relay.start()
            try:
                report = self._report(supervisor)
                if group := report.get("started"):
                    report = self._report(supervisor)
                    if report == _SUPERVISOR_GONE:
                        with suppress(ProcessLookupError, PermissionError):  # the group is empty
                            os.killpg(group, signal.SIGKILL)
            finally:
                _close(supervisor.stdin)  # ends the job if it is still running
                supervisor.wait()
                relay.join(1)  # a child that the job left running may keep the pipe open
        failure: str | None = report["failure"]
        return failure

    @contextmanager
    def _supervisor(self, lock: int, output: int | IO[bytes]) -> Iterator["subprocess.Popen[bytes]"]:
        raise_if_over(self.context.time_limit)
        self.context.confirm_lease()
        self.attempts += 1
        with tempfile.TemporaryFile() as run:
            run.write(json.dumps(self._run_so_far()).encode() + b"\n")
            run.seek(0)
            supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", job_supervisor.__file__],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                cwd=self.context.config.folder,
                env=self._environment(),
                pass_fds=(lock, run.fileno()),
                start_new_session=True,
            )
            timeout = None if self.step.timeout is None else self.step.timeout.total_seconds()
            request = {"command": self.command, "input": run.fileno(), "timeout": timeout, "attended": self.step.wait}
        try:
            assert supervisor.stdin is not None
            supervisor.stdin.write(json.dumps(request).encode() + b"\n")
            yield supervisor
        finally:
            _close(supervisor.stdin)
            _close(supervisor.stdout)

    def _report(self, supervisor: "subprocess.Popen[bytes]") -> dict[str, Any]:
        assert supervisor.stdout is not None
        while not select.select([supervisor.stdout], [], [], 0.05)[0]:
            raise_if_over(self.context.time_limit)
        line = supervisor.stdout.readline()
        return dict(json.loads(line)) if line else _SUPERVISOR_GONE

    def _relay(self, output: IO[bytes], masks: Masks) -> None:
        with io.TextIOWrapper(io.BufferedReader(output), encoding="utf-8", errors="replace") as text:  # type: ignore[type-var]
            while line := text.readline(_LONGEST_LINE):
                said = masks.redact(line.rstrip().replace("\0", ""))
                self._tail.append(said)
                log.info("%s: %s", self.step.label, said, extra=self._about)

    def _run_so_far(self) -> dict[str, Any]:
        run = self.context.run.to_dict()
        unknown = ("status", "score", "finished_at") if self.phase == "before" else ()
        return {key: value for key, value in run.items() if key not in unknown} | {"phase": self.phase}

    def _environment(self) -> dict[str, str]:
        path = os.environ.get("PATH", os.defpath).split(os.pathsep)
        own = str(Path(sys.executable).parent)
        if sys.prefix != sys.base_prefix and own not in path:
            path.insert(0, own)  # `python` is then streamcheck's, as if its virtual environment had been activated
        return {
            **os.environ,
            "PATH": os.pathsep.join(path),
            "PYTHONUNBUFFERED": "1",  # or a Python job that is ended takes its last output with it
            **{f"STREAMCHECK_{name.upper()}": value for name, value in self._about.items()},
            "STREAMCHECK_ATTEMPT": str(self.attempts),
            **{name: self.context.render(value) for name, value in self.step.env.items()},
        }


def _masks_for_output() -> Masks:
    """A job inherits every variable, and may print any. Folders such as HOME stay, to keep its tracebacks whole."""
    masks = MASKS.copy()
    for name, value in os.environ.items():
        if not os.path.isdir(value):  # noqa: PTH112 - it never raises
            masks.add_variable(name, value)
    return masks


def _close(stream: IO[bytes] | None) -> None:
    if stream:
        stream.close()
