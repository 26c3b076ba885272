"""What `run` and `backfill` share."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

from streamcheck.values.error_text import RedactingFormatter

checks_only_option = click.option("--checks-only", is_flag=True, help="Leave out the dataset's steps.")
force_option = click.option("--force", is_flag=True, help="Let steps overwrite what a newer date has published.")
ignore_order_option = click.option(
    "--ignore-order", is_flag=True, help="Do not wait for earlier dates or for upstream datasets."
)

_WORTH_HEARING = ("streamcheck.steps.jobs", "streamcheck.scheduler.foreground", "streamcheck.scheduler.execute")


class _ToTerminal(logging.Handler):
    _last = ""

    def emit(self, record: logging.LogRecord) -> None:
        line = RedactingFormatter().format(record)
        if line != self._last or record.name == "streamcheck.steps.jobs":  # each date of a batch meets the same outage
            sys.stderr.write(f"{line}\n")  # a progress bar watches this, and makes room
        self._last = line


@contextmanager
def showing_progress() -> Iterator[None]:
    """Jobs' output, retries and waits go to standard error."""
    handler = _ToTerminal()
    logging.getLogger("streamcheck").addHandler(handler)
    for name in _WORTH_HEARING:
        logging.getLogger(name).setLevel(logging.INFO)
    try:
        yield
    finally:
        logging.getLogger("streamcheck").removeHandler(handler)


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Schedulers stop a task with SIGTERM. Like Ctrl-C, it has to end our jobs and give up our lease."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
