"""streamcheck wait"""

import sys
from datetime import timedelta

import click

import streamcheck
from streamcheck.cli.options import DURATION, config_option, date_option, json_option, partition_of
from streamcheck.cli.render import print_run
from streamcheck.values.messages import EXIT_STATUS


@click.command()
@click.argument("dataset")
@date_option
@click.option("--timeout", type=DURATION, default="1h", show_default=True, help="Such as 90s or 2h; 0 looks once.")
@config_option
@json_option
def command(dataset: str, date: str | None, timeout: timedelta, config_path: str, as_json: bool) -> None:
    """Block until a date has a verdict, and exit with it; with 4 if there is none in time.

    While the date is about to be checked again, its old verdict does not count. An accepted date exits with 0.
    """
    with streamcheck.load(config_path, dataset=dataset) as project:
        partition = partition_of(project.config.dataset(dataset), date)
        run = project.runner.wait(dataset, partition, timeout)
        state = project.runner.state(dataset, partition)
    print_run(run, as_json)
    if state and state.accepted_at and state.run_id == run.run_id:
        click.echo(f"accepted: {state.accepted_reason}", err=True)
        return
    sys.exit(EXIT_STATUS[run.status])
