"""streamcheck why"""

import click
from rich.table import Table

import streamcheck
from streamcheck.causes.search import spelt
from streamcheck.cli.options import config_option, date_option, json_option, partition_of
from streamcheck.cli.render import console, plain, print_json, print_table, status_text
from streamcheck.values.messages import EXIT_STATUS, Reason
from streamcheck.values.numbers import count_of, show


@click.command()
@click.argument("dataset")
@date_option
@config_option
@json_option
def command(dataset: str, date: str | None, config_path: str, as_json: bool) -> None:
    """Rank the segments and values behind each failure of one date of DATASET.

    It checks the date as it is now, and stores and changes nothing. The exit status is that of `check`.
    """
    with streamcheck.load(config_path, dataset=dataset) as project:
        why = project.why(dataset, partition_of(project.config.dataset(dataset), date).name)
    if as_json:
        print_json(why.model_dump(mode="json"))
    else:
        for reason in why.failures:
            _print(reason)
        for note in why.notes:
            console().print(plain(f"note: {note}", "dim"))
        summary = f"  {count_of(len(why.failures), 'failure')}" if why.failures else "  no item failed"
        console().print(status_text(why.status) + plain(f"  {why.dataset} {why.partition}", "bold") + plain(summary))
    raise SystemExit(EXIT_STATUS[why.status])


def _print(reason: Reason) -> None:
    item = reason.item
    title = item.title or " ".join(item.item.split())
    console().print(status_text(item.status) + plain(f"  {item.name}") + plain(f" {title}", "cyan"))
    console().print(plain(item.message))
    if reason.segments and not item.cause:
        console().print(plain("No one segment explains it. These hold the most for their size:"))
    if reason.segments:
        table = Table("segment", "of the change", "of the rows", "value", "usual", box=None, header_style="dim")
        for each in reason.segments:
            figures = ("" if figure is None else show(figure) for figure in (each.value, each.usual))
            table.add_row(plain(spelt(each.segment)), f"{each.share:.0%}", f"{each.share_of_rows:.0%}", *figures)
        print_table(table)
    for value in reason.values:
        console().print(plain(f" {value.kind} in {value.column}: {value.value}, {count_of(value.rows, 'row')}"))
    if reason.compared_with:
        console().print(plain(f"compared with {', '.join(sorted(reason.compared_with))}", "dim"))
    if item.sql:
        console().print(plain(item.sql, "dim"))
    click.echo()
