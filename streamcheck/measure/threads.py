"""A pool of threads that can do without one that is stuck."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from streamcheck.measure.watchdog import GRACE_SECONDS, Task, clear_alarm, current, set_alarm, why_over
from streamcheck.values.budget import TimeLimit

T = TypeVar("T")


class Threads:
    """Runs `size` tasks at a time. One that is given up frees its place, and does not keep the process from exiting.

    A task that outlasts one of its time limits by `grace` seconds is given up, and at once if it has not begun.
    """

    def __init__(self, size: int, name: str, grace: float = GRACE_SECONDS + 2) -> None:
        self._size, self._name, self._grace = size, name, grace
        self._queue: SimpleQueue[tuple[Task, Callable[[], Any], tuple[TimeLimit, ...]] | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._tasks = 0  # neither counts what was given up
        self._running: set[Future[Any]] = set()

    def submit(self, work: Callable[..., T], *arguments: Any, time_limits: Sequence[TimeLimit] = ()) -> Future[T]:
        task = Task()

        def give_up() -> None:
            time.sleep(self._grace if task.future in self._running else 0)
            task.give_up(why_over(*time_limits))

        task.future.add_done_callback(lambda future: self._forget(future, give_up))
        with self._lock:
            set_alarm(give_up, time_limits)
            self._tasks += 1
            self._queue.put((task, lambda: work(*arguments), tuple(time_limits)))
            self._staff()
        return task.future

    def run(self, work: Callable[..., T], *arguments: Any, time_limits: Sequence[TimeLimit] = ()) -> T:
        """On one of these threads, which may be the calling one."""
        if current.task and current.task.future in self._running:
            return work(*arguments)
        return self.submit(work, *arguments, time_limits=time_limits).result()

    def close(self) -> None:
        """Ends the threads that are idle."""
        for _ in range(self._threads):
            self._queue.put(None)

    def _staff(self) -> None:
        if self._threads < min(self._size, self._tasks):
            threading.Thread(target=self._serve, name=self._name, daemon=True).start()
            self._threads += 1

    def _forget(self, future: Future[Any], alarm: Callable[[], None]) -> None:
        clear_alarm(alarm)
        with self._lock:
            self._tasks -= 1
            if future in self._running:  # its thread is still at it
                self._running.remove(future)
                self._threads -= 1
                self._staff()

    def _serve(self) -> None:
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        """Says whether this thread is still wanted."""
        queued = self._queue.get()
        with self._lock:
            if queued is None:
                spare = self._threads > self._tasks
                self._threads -= spare
                return not spare
            task, work, current.time_limits = queued
            if task.future.done():
                return True
            self._running.add(task.future)
        current.task, result, error = task, None, None
        try:
            result = work()
        except BaseException as raised:  # noqa: BLE001 - it goes to whoever waits
            error = raised
        current.task, current.time_limits = None, ()
        with self._lock:
            wanted = task.future in self._running
            self._running.discard(task.future)
        with suppress(InvalidStateError):
            if error is None:
                task.future.set_result(result)
            else:
                task.future.set_exception(error)
        return wanted
