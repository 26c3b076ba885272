"""streamcheck accept"""

import click

import streamcheck
from streamcheck.cli.options import by_option, config_option, date_option, json_option, partition_of, range_of
from streamcheck.cli.render import console, in_spans, plain, print_json
from streamcheck.values.messages import FAILING


@click.command()
@click.argument("dataset")
@date_option
@click.option("--from", "start", metavar="DATE", help="In place of --date, the bad dates from this one on.")
@click.option("--to", "end", metavar="DATE", help="The last date of that range.")
@click.option("--reason", required=True, help="Why it may stand. History and the status page show it.")
@click.option("--downstream", is_flag=True, help="Also the bad dates that these have caused in other datasets.")
@click.option("--new-normal", is_flag=True, help="The change is here to stay: hold later dates against this level.")
@by_option
@config_option
@json_option
def command(
    dataset: str,
    date: str | None,
    start: str | None,
    end: str | None,
    reason: str,
    downstream: bool,
    new_normal: bool,
    by: str | None,
    config_path: str,
    as_json: bool,
) -> None:
    """Let a failed date stand: clear its alert, and free what waits on it.

    Its run keeps its status, and no step runs. It also takes a date that never landed, if another waits for it.
    Without --new-normal the date is no baseline, so the same fault fails again on the next date.
    With it, every failure of the date that has a level is taken as normal, and printed.
    """
    span = range_of(date, start, end)
    with streamcheck.load(config_path, dataset=dataset) as project:
        first, last = span or (partition_of(project.config.dataset(dataset), date).name, None)
        done = project.accept(dataset, first, reason, to=last, by=by, downstream=downstream, new_normal=new_normal)
    for state in done.dates:
        normal = done.new_normals.get((state.dataset, state.partition), [])
        if as_json:
            about = {"dataset": state.dataset, "partition": state.partition, "run_id": state.run_id}
            given = {"reason": reason, "new_normal": bool(normal), "by": done.acceptance.by}
            items = [each.model_dump(mode="json", include={"name", "item", "message"}) for each in normal]
            print_json({**about, "status": state.status, **given, "new_normal_for": items})
        else:
            how = " as the new normal for:" if normal else "."
            click.echo(f"Accepted {state.dataset} {state.partition} ({state.status}){how}")
            for each in normal:
                item = each.title or each.item
                console().print(plain(f"  {each.name}: {f'{item}: ' * (item not in each.message)}{each.message}"))
    datasets = project.config.datasets
    held = (each for each in done.dates if datasets[each.dataset].on_pass and each.status in FAILING)
    if dates := in_spans((each.dataset, each.partition) for each in held):
        hint = "They run once the date passes: mute the failing checks and `run` it again"
        click.echo(f"No on_pass step has run for the accepted runs of {dates}. {hint}.", err=True)
    if left := in_spans((state.dataset, state.partition) for state in done.still_bad):
        hint = "They have another cause, so accept them by name" if downstream else "See --downstream"
        click.echo(f"Still bad downstream: {left}. {hint}.", err=True)
