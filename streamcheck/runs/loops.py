"""A thread that does one job again and again, and outlives its failures."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from streamcheck.values.errors import StreamcheckError
from streamcheck.values.secrets import redact

log = logging.getLogger(__name__)

TROUBLE_AFTER_SECONDS = 60
STUCK_AFTER_SECONDS = 120
"""Longer than any attempt at Kafka or the store can take."""
_LONGEST_PAUSE_SECONDS = 2


IsOutage = Callable[[BaseException], bool]
Note = TypeVar("Note")


def take_all(notes: deque[Note]) -> list[Note]:
    """Empty a queue that other threads may be appending to."""
    return [notes.popleft() for _ in range(len(notes))]


class Loop:
    """Calls `step` whenever it is woken, and at least every `seconds`. `is_outage` tells the errors to wait out."""

    def __init__(self, job: str, step: Callable[[], None], seconds: float, is_outage: IsOutage) -> None:
        self._job, self._step, self._seconds, self._is_outage = job, step, seconds, is_outage
        self._woken, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"streamcheck-{job}", daemon=True)
        self._well_at = self._excused_at = time.monotonic()
        self._fault: str | None = None

    def start(self) -> None:
        self.note_progress()
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def wake(self) -> None:
        self._woken.set()

    def stop(self, timeout: float) -> None:
        """It takes one last step first."""
        self._stopped.set()
        self._woken.set()
        if self.is_running:
            self._thread.join(timeout)

    def note_progress(self) -> None:
        """For a step that can be long."""
        self._well_at = self._excused_at = time.monotonic()

    def trouble(self) -> str | None:
        """Why it is making no progress, even if that is an outage."""
        return self._no_progress(self._well_at, TROUBLE_AFTER_SECONDS)

    def stuck(self) -> str | None:
        """The same, unless it keeps trying and keeps finding an outage."""
        return self._no_progress(self._excused_at, STUCK_AFTER_SECONDS)

    def _no_progress(self, since: float, allowed: float) -> str | None:
        seconds = time.monotonic() - since
        if self._thread.ident is None or seconds <= self._seconds + allowed:
            return None
        return f"{self._job} has made no progress for {seconds:.0f} s" + (f": {self._fault}" if self._fault else "")

    def _run(self) -> None:
        pause = self._seconds
        while True:
            self._woken.clear()
            last = self._stopped.is_set()
            worked = self._try_step()
            if last:
                return
            if worked:
                pause = self._seconds
                self._woken.wait(pause)
            else:
                self._stopped.wait(pause)
                pause = max(self._seconds, min(2 * pause, _LONGEST_PAUSE_SECONDS))

    def _try_step(self) -> bool:
        try:
            self._step()
        except Exception as error:
            fault = redact(str(error) or type(error).__name__)
            if fault != self._fault:
                unforeseen = not isinstance(error, StreamcheckError)
                log.warning("%s is held up, and will be tried again: %s", self._job, fault, exc_info=unforeseen)
            self._fault = fault
            if self._is_outage(error):
                self._excused_at = time.monotonic()
            return False
        if self._fault:
            log.info("%s has resumed", self._job)
        self._fault = None
        self.note_progress()
        return True
