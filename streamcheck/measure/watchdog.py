"""Ending work that outlives its time limit or its run: first by asking, then by hanging up, then by leaving it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from typing import Any

from streamcheck.measure.errors import MeasureError, TimedOut
from streamcheck.values.budget import Budget, Cancelled
from streamcheck.values.secrets import redact

GRACE_SECONDS = 3.0
"""How long a statement has to stop, once its time is up."""
_TICK_SECONDS = 0.05
_LAST_WORD_SECONDS = 1.0
# A cancel that comes before its statement is lost, so it is repeated. On a server each one opens a connection.
# The late ones are for a driver that cannot be hung up on, and sends its statement again by itself.
_CANCELS_ON_A_SERVER = (0, 0.3, 1.2, 15, 35, 70)
_CANCELS_IN_PROCESS = (*(tick * _TICK_SECONDS for tick in range(60)), 5, 15, 35, 70)

log = logging.getLogger(__name__)

Plan = list[tuple[float, Callable[[], object]]]
"""What to do, and how many seconds after time is up."""


@dataclass(eq=False)
class Alarm:
    """Once set, it follows its plan from the moment that a budget is over. Each action has a thread of its own."""

    budgets: Sequence[Budget]
    make_plan: Callable[[], Plan]
    _plan: Plan | None = None

    def set(self) -> None:
        _start_patrol()
        _alarms.add(self)
        if not _any_set.is_set():
            _any_set.set()

    def clear(self) -> None:
        _alarms.discard(self)

    def look(self, now: float) -> None:
        if self._plan is None and why_over(*self.budgets):
            self._plan = sorted(((now + after, act) for after, act in self.make_plan()), key=lambda each: each[0])
        if self._plan and self._plan[0][0] <= now:  # one a tick, so that a paused process does not do all at once
            threading.Thread(target=self._plan[0][1], daemon=True).start()
            del self._plan[0]


@dataclass
class Task:
    """A thread's work, which somebody waits for."""

    future: Future[Any] = field(default_factory=Future)
    committing: threading.Lock = field(default_factory=threading.Lock)
    """Held for a commit, so that nobody is told that it failed and then sees it happen."""

    def give_up(self, error: BaseException | None) -> None:
        with self.committing, suppress(InvalidStateError):
            self.future.set_exception(error)


class _Current(threading.local):
    task: Task | None = None
    budgets: tuple[Budget, ...] = ()


current = _Current()
"""This thread's task, and all the budgets that it is under."""

_alarms: set[Alarm] = set()
_any_set = threading.Event()


@contextmanager
def watched(
    interrupt: Callable[[], None] | None,
    timeout: timedelta | None,
    *budgets: Budget,
    hang_up: Callable[[], MeasureError | None] | None = None,
) -> Iterator[None]:
    """Calls `interrupt` if the block outlasts `timeout` or a budget, then raises TimedOut or Cancelled.

    A block that waits for a server needs `hang_up`, which must not block, and may return an error to raise instead.
    If the block still goes on, the thread's task ends without it.
    """
    raise_if_over(*budgets)
    watch = _Watch(interrupt, hang_up, (*budgets, Budget(timeout)), current.task)
    alarm, outer = Alarm(watch.budgets, watch.plan), current.budgets
    current.budgets = outer + watch.budgets
    alarm.set()
    failure = None
    try:
        yield
    except Exception as error:  # noqa: BLE001 - it is raised below
        failure = error
    finally:
        alarm.clear()
        current.budgets = outer
        watch.end()
    # Some engines answer an interrupted statement with what they had so far, which is no result.
    if (failure or watch.interrupted) and (reason := watch.reason() or failure):
        raise reason


class _Watch:
    def __init__(
        self,
        interrupt: Callable[[], None] | None,
        hang_up: Callable[[], MeasureError | None] | None,
        budgets: tuple[Budget, ...],
        task: Task | None,
    ) -> None:
        self._interrupt, self._hang_up, self.budgets, self._task = interrupt, hang_up, budgets, task
        self.interrupted = self._ended = False
        self._silence: MeasureError | None = None
        self._state, self._interrupting = threading.Lock(), threading.Lock()

    def plan(self) -> Plan:
        cancels = _CANCELS_ON_A_SERVER if self._hang_up else _CANCELS_IN_PROCESS
        last: Plan = [(GRACE_SECONDS, self._stop_waiting), (GRACE_SECONDS + _LAST_WORD_SECONDS, self._leave)]
        return [(after, self._cancel) for after in cancels] + last

    def end(self) -> None:
        with self._state:
            self._ended = True
        # The connection is about to be closed, which an engine in this process does not survive during an interrupt.
        if self.interrupted and self._interrupting.acquire(timeout=_LAST_WORD_SECONDS if self._hang_up else -1):
            self._interrupting.release()

    def reason(self) -> Exception | None:
        reason = why_over(*self.budgets)
        return reason if isinstance(reason, Cancelled) else self._silence or reason

    def _cancel(self) -> None:
        with self._state:
            if self._ended or not self._interrupt or not self._interrupting.acquire(blocking=False):
                return
            self.interrupted = True
        try:
            self._interrupt()
        except Exception as error:  # noqa: BLE001 - each driver has errors of its own
            log.debug("could not interrupt a statement: %s", redact(str(error)))
        finally:
            self._interrupting.release()

    def _stop_waiting(self) -> None:
        with self._state:
            if self._ended or not self._hang_up:
                return
            seconds = next((each.timeout.total_seconds() for each in self.budgets if each.expired and each.timeout), 0)
            self._silence = self._hang_up() or TimedOut(f"timed out after {seconds:g} s: the connection was silent")
            for budget in self.budgets:
                budget.met_silence = True

    def _leave(self) -> None:
        if self._task and not self._ended:
            self._task.give_up(self.reason())


def why_over(*budgets: Budget) -> Cancelled | TimedOut | None:
    for budget in budgets:
        if budget.cancelled:
            return Cancelled("the run was called off")
    for budget in budgets:
        if budget.timeout is not None and budget.expired:
            return TimedOut(f"timed out after {budget.timeout.total_seconds():g} s, and was cancelled")
    return None


def raise_if_over(*budgets: Budget) -> None:
    for budget in budgets:
        budget.raise_if_cancelled()
    if reason := why_over(*budgets):
        raise reason


@cache
def _start_patrol() -> None:
    threading.Thread(target=_patrol, name="streamcheck-watchdog", daemon=True).start()


def _patrol() -> None:
    while _any_set.wait():
        time.sleep(_TICK_SECONDS)
        _any_set.clear()
        for alarm in list(_alarms):
            _any_set.set()
            with suppress(RuntimeError):  # no thread can be started just now
                alarm.look(time.monotonic())
