"""streamcheck run, and what `backfill` shares with it."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import click

import streamcheck
from streamcheck.cli.options import config_option, date_option, json_option, partition_of
from streamcheck.cli.render import print_run
from streamcheck.cli.selection import line_printer, selection_options, selectors_of, sum_up
from streamcheck.engines.error_messages import RedactingFormatter
from streamcheck.values.messages import EXIT_STATUS

checks_only_option = click.option("--checks-only", is_flag=True, help="Leave out the dataset's steps.")
force_option = click.option("--force", is_flag=True, help="Let steps overwrite what a newer date has published.")
ignore_order_option = click.option(
    "--ignore-order", is_flag=True, help="Do not wait for earlier dates or for upstream datasets."
)

_PROGRESS_LOGGERS = ("streamcheck.steps.jobs", "streamcheck.scheduler.foreground", "streamcheck.scheduler.execute")


class _ToTerminal(logging.Handler):
    _last = ""

    def emit(self, record: logging.LogRecord) -> None:
        line = RedactingFormatter().format(record)
        if line != self._last or record.name == "streamcheck.steps.jobs":  # each date of a batch meets the same outage
            sys.stderr.write(f"{line}\n")  # a progress bar watches this, and makes room
        self._last = line


@contextmanager
def in_foreground() -> Iterator[None]:
    """Jobs' output, retries and waits go to standard error, and SIGTERM acts like Ctrl-C."""
    handler = _ToTerminal()
    for name in _PROGRESS_LOGGERS:
        logging.getLogger(name).setLevel(logging.INFO)
    with ExitStack() as undo:
        logging.getLogger("streamcheck").addHandler(handler)
        undo.callback(logging.getLogger("streamcheck").removeHandler, handler)
        # Schedulers stop a task with SIGTERM, which has to end our jobs and give up our lease.
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            undo.callback(signal.signal, signal.SIGTERM, before)
        yield


@click.command()
@click.argument("dataset", required=False)
@selection_options
@date_option
@checks_only_option
@force_option
@ignore_order_option
@config_option
@json_option
def command(
    dataset: str,
    every: bool,
    select: tuple[str, ...],
    date: str | None,
    config_path: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Do what the worker does for one landing: steps, checks, the store, and Kafka if it is configured.

    If the date has to wait for another, it exits with 4 and leaves a request behind.
    """
    selectors = selectors_of(dataset, every, select)
    with streamcheck.load(config_path, dataset=dataset) as project, in_foreground():
        if selectors:
            sys.exit(sum_up(project.run_all(date, select=selectors, on_run=line_printer(as_json), **options)))
        partition = partition_of(project.config.dataset(dataset), date)
        # Printed as soon as it is stored, so that it is seen even if Kafka then refuses it.
        run = project.runner.run(dataset, partition, on_run=lambda run: print_run(run, as_json), **options)
    sys.exit(EXIT_STATUS[run.status])
