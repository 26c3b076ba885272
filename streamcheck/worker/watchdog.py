"""Watching the worker from a thread of its own: it reports one that is stuck, and in the end has it restarted."""

import faulthandler
import logging
import sys
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable

log = logging.getLogger(__name__)

TICK_SECONDS = 5.0
GIVE_UP_SECONDS = 120.0
_FRAMES = 12


def start_watchdog(stuck: Callable[[], str | None], give_up: Callable[[], None]) -> None:
    """`stuck` says what is wrong. `give_up` must end the process."""
    threading.Thread(target=_watch, args=(stuck, give_up), name="streamcheck-health", daemon=True).start()


def _watch(stuck: Callable[[], str | None], give_up: Callable[[], None]) -> None:
    since: float | None = None
    while True:
        # Should a library freeze the interpreter, this thread stops too. faulthandler's is not Python's.
        faulthandler.dump_traceback_later(GIVE_UP_SECONDS, exit=True)
        problem = stuck()
        if problem is None:
            if since is not None:
                log.info("the worker is no longer stuck")
            since = None
        elif since is None:
            since = time.monotonic()
            log.error("the worker is stuck: %s. Its threads stand at:\n%s", problem, _stacks())
        elif time.monotonic() - since > GIVE_UP_SECONDS:
            log.error("the worker is still stuck, and exits so that it is restarted: %s", problem)
            give_up()
            return
        time.sleep(TICK_SECONDS)


def _stacks() -> str:
    """Threads that stand at the same place are listed together. No variable's value is shown."""
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    places = defaultdict(list)
    for ident, frame in sys._current_frames().items():
        if ident != threading.get_ident():
            # Without source lines, which would be read from a disk that may be what hangs.
            frames = list(traceback.walk_stack(frame))[:_FRAMES]
            lines = (f"  {each.f_code.co_filename}:{line} in {each.f_code.co_name}" for each, line in frames)
            places["\n".join(lines)].append(names.get(ident, str(ident)))
    return "\n".join(f"{', '.join(sorted(threads))}\n{place}" for place, threads in places.items())
