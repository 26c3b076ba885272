"""streamcheck accept"""

import click

import streamcheck
from streamcheck.cli.options import config_option, date_option, json_option, partition_of
from streamcheck.cli.render import print_json


@click.command()
@click.argument("dataset")
@date_option
@click.option("--reason", required=True, help="Why it may stand. History and the status page show it.")
@click.option("--new-normal", is_flag=True, help="The change is here to stay: hold later dates against this level.")
@config_option
@json_option
def command(dataset: str, date: str | None, reason: str, new_normal: bool, config_path: str, as_json: bool) -> None:
    """Let a failed date stand: clear its alert, and free what waits on it.

    Its run keeps its status, and no step runs. It also takes a date that never landed, if another waits for it.
    Without --new-normal the date is no baseline, so the same fault fails again.
    """
    with streamcheck.load(config_path) as project:
        partition = partition_of(project.config.dataset(dataset), date)
        state = project.runner.accept(dataset, partition, reason, new_normal=new_normal)
    if as_json:
        about = {"dataset": dataset, "partition": state.partition, "run_id": state.run_id, "status": state.status}
        print_json({**about, "reason": reason, "new_normal": new_normal})
    else:
        how = " as the new normal" if new_normal else ""
        click.echo(f"Accepted {dataset} {state.partition} ({state.status}){how}.")
