"""streamcheck recommend"""

import json
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import click

from streamcheck.cli.options import config_option, json_option, partition_of
from streamcheck.values.errors import UsageError
from streamcheck.values.numbers import to_json

if TYPE_CHECKING:
    from streamcheck.project import Project
    from streamcheck.store.recommendations import StoredRecommendation


@click.command()
@click.argument("dataset")
@click.option("--to", "last", metavar="DATE", help="The last partition to profile. The default is the last whole one.")
@click.option("--days", type=int, default=56, show_default=True, metavar="N", help="How many partitions to profile.")
@click.option("--save", metavar="NAME", help="Also write the rules to the ruleset NAME.")
@click.option("--update", is_flag=True, help="With --save, replace that ruleset, unless someone has edited it.")
@click.option("--list", "list_runs", is_flag=True, help="List the recommendations of the last 90 days.")
@click.option("--run", "run_id", metavar="ID", help="Take the rules of one of those, and profile nothing.")
@config_option
@json_option
def command(
    dataset: str,
    last: str | None,
    days: int,
    save: str | None,
    update: bool,
    list_runs: bool,
    run_id: str | None,
    config_path: str,
    as_json: bool,
) -> None:
    """Profile DATASET's recent partitions and print a contract: up to 20 DQDL rules that held for every row."""
    from streamcheck.config.loader import load_config
    from streamcheck.dqdl.library import Rulesets
    from streamcheck.project import Project

    # Checks are not compiled, since one may already name the ruleset that is about to be saved.
    with Project(load_config(config_path)) as project:
        settings, rulesets = project.config.dataset(dataset), Rulesets(project.config.rulesets)
        if list_runs:
            _print_runs(project, dataset, as_json)
            return
        exists = save is not None and rulesets.path(save).exists()
        if run_id:
            kept = {run.id: run for run in _kept_runs(project, dataset)}
            if run_id not in kept:
                raise UsageError(f"{dataset} has no recommendation '{run_id}'; --list shows those it has")
            result = vars(kept[run_id])
        else:
            calendar = settings.calendar
            to = partition_of(settings, last) if last else calendar.last_ended(datetime.now(UTC))
            result = vars(project.recommend(dataset, to.name, days))
        click.echo(json.dumps(to_json(result)) if as_json else result["ruleset"], nl=as_json)
        if save is None or (exists and not _may_replace(project, dataset, save, result["ruleset"], update)):
            return
    path = rulesets.save(save, result["ruleset"], update=exists)
    click.echo(f"\nSaved {path}. To use it, add to the dataset's checks: {{type: dqdl, ruleset: {save}}}", err=True)
    if all(check.type != "monitor" for check in settings.checks):
        click.echo("It does not watch volumes, shares or drift. For those, add: {type: monitor}", err=True)


def _may_replace(project: "Project", dataset: str, name: str, new: str, update: bool) -> bool:
    """Shows how the saved ruleset differs. Raises UsageError if that cannot be made up."""
    from streamcheck.dqdl.library import Rulesets
    from streamcheck.recommend.edits import difference, has_its_checksum

    saved = Rulesets(project.config.rulesets).text(name)
    changes = difference(saved, new, name)
    heading = f"Only in '{name}' (-), and only in this recommendation (+):" if changes else f"'{name}' has these rules."
    click.echo("\n".join(["", heading, *changes]), err=True)
    # 0.1.0 wrote no checksum, but the store may still have its text.
    is_edited = not (has_its_checksum(saved) or any(run.ruleset == saved for run in _kept_runs(project, dataset)))
    if is_edited and changes:
        raise UsageError(
            f"the ruleset '{name}' may hold someone's edits, so it was left as it is; "
            "copy in the rules that you want, or delete the file and save again"
        )
    if not update:
        raise UsageError(f"the ruleset '{name}' exists already" + "; --update replaces it" * (not is_edited))
    return not is_edited


def _kept_runs(project: "Project", dataset: str) -> "list[StoredRecommendation]":
    from streamcheck.store.recommendations import list_recommendations

    return list_recommendations(project.runner.store, dataset, datetime.now(UTC))


def _print_runs(project: "Project", dataset: str, as_json: bool) -> None:
    runs = _kept_runs(project, dataset)
    for run in runs:
        line = f"{run.id}  {run.created_at:%Y-%m-%d %H:%M} UTC  from {run.first_partition} to {run.last_partition}"
        click.echo(json.dumps(to_json(vars(run))) if as_json else line)
    if not runs:
        click.echo(f"{dataset} has no recommendation from the last 90 days.", err=True)
