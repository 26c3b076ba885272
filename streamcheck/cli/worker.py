"""streamcheck worker"""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from streamcheck.cli.options import DURATION, config_option
from streamcheck.values.errors import StreamcheckError, UsageError
from streamcheck.worker.logs import configure_logging

if TYPE_CHECKING:
    from streamcheck.worker.worker import Worker

log = logging.getLogger(__name__)

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_LINGER_SECONDS = 3
_WIND_UP_SECONDS = 4  # the end of the grace: for cancelling runs, storing the others and sending their results
_SHORTEST_GRACE_SECONDS = 2
_EXIT_SECONDS = 0.25


@click.command()
@click.option("--grace", type=DURATION, default="30s", show_default=True, help="Time to stop in, after SIGTERM.")
@click.option("--log-format", type=click.Choice(["text", "json"]), help="The default is text on a terminal, else json.")
@click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info")
@config_option
def command(grace: timedelta, log_format: str | None, log_level: str, config_path: str) -> None:
    """Consume landings, run their checks and publish the verdicts, until stopped."""
    from streamcheck.project import load_checked_config
    from streamcheck.worker.worker import Worker

    configure_logging(as_json=log_format == "json" if log_format else not sys.stderr.isatty(), level=log_level)
    seconds = grace.total_seconds()
    worker = Worker(partial(load_checked_config, config_path, known={}), max(seconds / 2, seconds - _WIND_UP_SECONDS))
    gc.freeze()  # modules and compiled checks last as long as the process, so full collections need not walk them
    raise SystemExit(asyncio.run(_run(worker, max(seconds, _SHORTEST_GRACE_SECONDS))))


async def _run(worker: "Worker", grace: float) -> int:
    from streamcheck.worker.watchdog import start_watchdog

    loop = asyncio.get_running_loop()
    status = 0

    def give_up() -> None:
        nonlocal status
        status = 3
        _stop(worker, loop, grace, status)

    stop_on_signals(worker, grace)
    start_watchdog(worker.stuck, give_up)
    try:
        await worker.run()
    except StreamcheckError as error:
        log.error("%s", error)
        status = 2 if isinstance(error, UsageError) else 3
    except Exception:
        log.exception("the worker crashed")
        status = 3
    exit_soon(status)
    return status


def stop_on_signals(worker: "Worker", grace: float = 30) -> None:
    """The first signal asks it to drain, and ends the process within `grace` seconds. A second one ends it at once."""
    loop = asyncio.get_running_loop()

    def stop(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, lambda number, _: os._exit(128 + number))
        _stop(worker, loop, grace, 0)

    for number in _SIGNALS:
        loop.add_signal_handler(number, lambda: None)  # wakes the loop, whichever thread the signal reaches
        signal.signal(number, stop)  # runs even while the loop is blocked


def exit_soon(status: int) -> None:
    """Python waits for its threads, and one may be stuck in a driver or on a broker that has gone."""
    _later(_LINGER_SECONDS, os._exit, status)


def _stop(worker: "Worker", loop: asyncio.AbstractEventLoop, grace: float, status: int) -> None:
    _later(grace - 2 * _EXIT_SECONDS, log.warning, "the grace is over; what is unfinished stays in Kafka and the store")
    _later(grace - _EXIT_SECONDS, os._exit, status)
    loop.call_soon_threadsafe(worker.stop)


def _later(seconds: float, action: Callable[[Any], object], argument: object) -> None:
    timer = threading.Timer(seconds, action, [argument])
    timer.daemon = True
    timer.start()
