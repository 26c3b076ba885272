"""streamcheck mute"""

import click

import streamcheck
from streamcheck.cli.options import by_option, config_option, json_option
from streamcheck.cli.render import describe_mute, in_spans, print_json


@click.command()
@click.argument("dataset")
@click.option(
    "--check", "checks", multiple=True, metavar="GLOB", help="Only what matches; quote it, and repeat it for more."
)
@click.option("--until", metavar="DATE", required=True, help="The last muted day, or a duration such as 7d or 6h.")
@click.option("--reason", required=True, help="Why. Each muted result says it.")
@by_option
@config_option
@json_option
def command(
    dataset: str, checks: tuple[str, ...], until: str, reason: str, by: str | None, config_path: str, as_json: bool
) -> None:
    """Have failures only warn for a while, so that nobody is paged and on_pass steps run.

    Dates of an open incident in which nothing else is wrong are accepted. An empty partition still fails, unless you
    give --check not_empty, and an error stays one unless --check names its check.
    """
    with streamcheck.load(config_path, dataset=dataset) as project:
        for check in checks or [None]:
            done = project.mute(dataset, until=until, reason=reason, check=check, by=by)
            accepted = [(state.dataset, state.partition) for state in done.accepted]
            if as_json:
                print_json(done.mute.to_dict() | {"accepted": [date for _, date in accepted]})
            else:
                click.echo(f"Muted {describe_mute(done.mute)}")
                if accepted:
                    click.echo(f"Accepted {in_spans(accepted)}, where nothing else was wrong.")
    if done.still_bad:
        click.echo(f"Still bad: {in_spans(done.still_bad)}. See `streamcheck incidents`.", err=True)
