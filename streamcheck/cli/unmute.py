"""streamcheck unmute"""

import click

import streamcheck
from streamcheck.cli.options import by_option, config_option, json_option
from streamcheck.cli.render import describe_mute, print_json


@click.command()
@click.argument("dataset")
@click.option("--check", "checks", multiple=True, metavar="GLOB", help="Only the mute that was made with this --check.")
@by_option
@config_option
@json_option
def command(dataset: str, checks: tuple[str, ...], by: str | None, config_path: str, as_json: bool) -> None:
    """End a dataset's mutes early. Dates that ran meanwhile keep their verdicts until they run again."""
    with streamcheck.load(config_path, dataset=dataset) as project:
        for check in checks or [None]:
            for mute in project.unmute(dataset, check=check, by=by):
                print_json(mute.to_dict()) if as_json else click.echo(f"Unmuted {describe_mute(mute)}")
