"""streamcheck run"""

import sys

import click

import streamcheck
from streamcheck.cli.options import config_option, date_option, json_option, partition_of
from streamcheck.cli.render import print_run
from streamcheck.cli.running import (
    checks_only_option,
    force_option,
    ignore_order_option,
    showing_progress,
    stopping_cleanly,
)


@click.command()
@click.argument("dataset")
@date_option
@checks_only_option
@force_option
@ignore_order_option
@config_option
@json_option
def command(dataset: str, date: str | None, config_path: str, as_json: bool, **options: bool) -> None:
    """Do what the worker does for one landing: steps, checks, the store, and Kafka if it is configured.

    If the date has to wait for another, it exits with 4 and leaves a request behind.
    """
    from streamcheck.values.messages import EXIT_STATUS

    with streamcheck.load(config_path) as project, stopping_cleanly(), showing_progress():
        partition = partition_of(project.config.dataset(dataset), date)
        # Printed as soon as it is stored, so that it is seen even if Kafka then refuses it.
        run = project.runner.run(dataset, partition, on_run=lambda run: print_run(run, as_json), **options)
    sys.exit(EXIT_STATUS[run.status])
