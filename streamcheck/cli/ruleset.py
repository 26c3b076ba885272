"""streamcheck ruleset"""

import json
import sys
from pathlib import Path
from typing import Any

import click

from streamcheck.cli.options import config_for_rulesets, config_option, json_option
from streamcheck.config.base import read_text
from streamcheck.config.checks import DqdlCheck
from streamcheck.config.model import Config
from streamcheck.dqdl.compile import review
from streamcheck.dqdl.library import Rulesets
from streamcheck.dqdl.parser import parse
from streamcheck.values.errors import UsageError
from streamcheck.values.numbers import count_of


@click.group()
def command() -> None:
    """Named DQDL rulesets: the .dqdl files in the config's `rulesets` folder."""


@command.command()
@click.argument("name")
@click.option("--from", "origin", required=True, metavar="FILE", help="The DQDL to save; - is standard input.")
@click.option("--description", metavar="TEXT", help="Kept as the file's opening comment.")
@click.option("--update", is_flag=True, help="Replace the ruleset if it exists.")
@config_option
@json_option
def save(name: str, origin: str, description: str | None, update: bool, config_path: str, as_json: bool) -> None:
    """Check that a file is DQDL, and save it as NAME."""
    config = config_for_rulesets(config_path)
    text = _standard_input() if origin == "-" else read_text(Path(origin))
    for warning in review(parse(text, origin)):
        click.echo(f"warning: {warning}", err=True)
    Rulesets(config.rulesets).save(name, text, description=description, update=update)
    summary = _summary(config, name)
    click.echo(json.dumps(summary) if as_json else f"Saved {_contents(summary)} in {summary['path']}")


@command.command("list")
@config_option
@json_option
def list_all(config_path: str, as_json: bool) -> None:
    """List the rulesets, and the datasets that use them."""
    config = config_for_rulesets(config_path)
    summaries = [_summary(config, name) for name in Rulesets(config.rulesets).names()]
    if as_json:
        click.echo(json.dumps(summaries))
    elif not summaries:
        click.echo(f"There is no ruleset in {config.rulesets}. `streamcheck ruleset save NAME --from FILE` adds one.")
    for summary in () if as_json else summaries:
        users = f"; used by {', '.join(summary['datasets'])}" if summary["datasets"] else ""
        click.echo(f"{summary['name']}: {_contents(summary)}{users}")
        for line in (summary["error"] or summary["description"]).splitlines():
            click.echo(f"    {line}")


@command.command()
@click.argument("name")
@config_option
@json_option
def show(name: str, config_path: str, as_json: bool) -> None:
    """Print a ruleset."""
    config = config_for_rulesets(config_path)
    text = Rulesets(config.rulesets).text(name)
    click.echo(json.dumps(_summary(config, name) | {"text": text}) if as_json else text.rstrip("\n"))


def _standard_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise UsageError("standard input is not UTF-8 text") from None


def _summary(config: Config, name: str) -> dict[str, Any]:
    library = Rulesets(config.rulesets)
    users = [
        dataset.name
        for dataset in config.datasets.values()
        if any(isinstance(check, DqdlCheck) and name in check.ruleset for check in dataset.checks)
    ]
    summary = {"name": name, "path": str(library.path(name)), "datasets": users}
    try:
        ruleset = library.load(name)
    except UsageError as error:
        return summary | {"description": "", "rules": None, "analyzers": None, "error": str(error)}
    counts = {"rules": len(ruleset.rules), "analyzers": len(ruleset.analyzers)}
    return summary | {"description": library.description(name), **counts, "error": None}


def _contents(summary: dict[str, Any]) -> str:
    counts = [count_of(summary[f"{noun}s"], noun) for noun in ("rule", "analyzer") if summary[f"{noun}s"]]
    return " and ".join(counts) or "cannot be read"
