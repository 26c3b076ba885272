"""The workers, and what can befall them."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tests.worker.workers import WorkerProcess

WORKERS = 3
GRACE_SECONDS = 3
LATE_SECONDS = 2  # for a busy machine to end a process, and to notice
# A date is checked again after 3 seconds, and not after 15, or with steps after five minutes.
_HASTE = "from streamcheck.scheduler import retries; retries.RECHECK_WITH_STEPS_SECONDS = retries.RECHECK_SECONDS = 3\n"


class Worker(WorkerProcess):
    def __init__(self, name: str, config: dict[str, Any], prelude: str = "") -> None:
        super().__init__(config, "--grace", f"{GRACE_SECONDS}s", joins=False, prelude=_HASTE + prelude)
        self.name = name

    def dismiss(self) -> str | None:
        """Send SIGTERM, and say so if it does not end well within its grace."""
        began = time.monotonic()
        status, seconds = self.terminate(), time.monotonic() - began
        if status or seconds > GRACE_SECONDS + LATE_SECONDS:
            return self.last_words(f"{status}, {seconds:.1f} s after SIGTERM")
        return None

    def last_words(self, status: object) -> str:
        return f"{self.name} exited with {status}: {self.log.read_text()[-1500:]}"

    @property
    def exit_status(self) -> int | None:
        return self._running[0].poll()

    def runs_finished(self) -> float:
        return self.metric("run_duration_seconds_count") or 0


class Fleet(ExitStack):
    """Each method is one fault, and returns when that is over. A worker suffers one at a time."""

    def __init__(self, config: dict[str, Any], prelude: str, seed: int) -> None:
        super().__init__()
        self._config, self._prelude = config, prelude
        self._chance = random.Random(seed)
        self._changed = threading.Condition()
        self.everyone: list[Worker] = []
        self.running: list[Worker] = []
        """Those that no fault has hold of."""
        self.exits: list[str] = []

    def hire(self) -> None:
        with self._changed:
            worker = Worker(f"worker{len(self.everyone) + 1}", self._config, self._prelude)
            self.everyone.append(worker)
            self.push(worker)
        worker.start()
        self._release(worker)

    def kill(self, seconds: float) -> None:
        with self._victim() as worker:
            worker.kill()
            time.sleep(seconds)
            worker.start()

    def pause(self, seconds: float) -> None:
        with self._victim() as worker:
            worker.pause()
            time.sleep(seconds)
            worker.resume()

    def add(self, seconds: float) -> None:
        self.hire()
        time.sleep(seconds)
        self._dismiss()

    def remove(self, seconds: float) -> None:
        self._dismiss()
        time.sleep(seconds)
        self.hire()

    def revive(self, worker: Worker) -> None:
        """As a supervisor would, if it has ended by itself."""
        if worker.exit_status is not None:
            self.exits.append(worker.last_words(worker.wait()))
            worker.start()

    def _dismiss(self) -> None:
        if complaint := self._take().dismiss():
            self.exits.append(complaint)

    @contextmanager
    def _victim(self) -> Iterator[Worker]:
        worker = self._take()
        yield worker
        self._release(worker)

    def _take(self) -> Worker:
        with self._changed:
            assert self._changed.wait_for(lambda: self.running, 300), "no worker came free"
            worker = self.running.pop(self._chance.randrange(len(self.running)))
        self.revive(worker)
        return worker

    def _release(self, worker: Worker) -> None:
        with self._changed:
            self.running.append(worker)
            self._changed.notify()
