"""streamcheck history"""

from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

import streamcheck
from streamcheck.cli.options import config_option, json_option
from streamcheck.cli.render import console, describe_mute, plain, print_json, print_table, status_text, what_went_wrong
from streamcheck.values.errors import UsageError

if TYPE_CHECKING:
    from streamcheck.scheduler.history import RunHistory
    from streamcheck.store.requests import Request


@click.command()
@click.argument("dataset")
@click.option("--date", "-d", metavar="DATE", help="Only this date.")
@click.option("--from", "start", metavar="DATE", help="The first date to show.")
@click.option("--to", "end", metavar="DATE", help="The last date to show.")
@click.option(
    "--limit", "-n", type=click.IntRange(1, 10**6), metavar="N", help="At most N runs: 30, or all of a range."
)
@config_option
@json_option
def command(
    dataset: str,
    date: str | None,
    start: str | None,
    end: str | None,
    limit: int | None,
    config_path: str,
    as_json: bool,
) -> None:
    """Show past runs, the newest date first, and the dates that are still waiting.

    With --json, each line is a run's message, or a request with the status "waiting".
    """
    if date and (start or end):
        raise UsageError("give either --date, or --from and --to")
    start, end = start or date, end or date
    limit = limit or (10**6 if start else 30)
    with streamcheck.load(config_path, dataset=dataset) as project:
        history, now = project.runner.history(dataset, start=start, end=end, limit=limit), project.runner.clock()
    waiting = [request for request in reversed(history.requests) if request.trigger != "deadline" or request.started]
    if not as_json:
        _print(history, waiting[:limit], now)
        _print_notes(dataset, history, waiting[limit:], limit, now)
        return
    for request in waiting:
        print_json(_request_as_json(request, now))
    for run in history.runs:
        print_json(run.model_copy(update={"accepted": history.accepted.get(run.run_id)}).to_dict())


def _request_as_json(request: "Request", now: datetime) -> dict[str, Any]:
    return {
        "dataset": request.dataset,
        "partition": request.partition,
        "status": "waiting",
        "trigger": request.trigger,
        "message": request.describe(now),
        "requested_at": request.created_at.isoformat(),
    }


def _print(history: "RunHistory", waiting: "list[Request]", now: datetime) -> None:
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="dim")
    for title in ("date", "status", "trigger", "when (UTC)"):
        table.add_column(title, no_wrap=True)
    table.add_column("", overflow="fold")
    for request in waiting:
        about: tuple[str, ...] = (request.trigger, f"{request.created_at:%Y-%m-%d %H:%M:%S}", request.describe(now))
        table.add_row(plain(request.partition), plain("WAITING", "bold blue"), *map(plain, about))
    for run in history.runs:
        notes = ["checks only"] if run.checks_only else []
        if accepted := history.accepted.get(run.run_id):
            notes.append(accepted.describe())
        note = "; ".join(filter(None, [*notes, what_went_wrong(run)]))
        about = (run.trigger, f"{run.finished_at:%Y-%m-%d %H:%M:%S}", note)
        superseded = None if run.run_id in history.counting else "dim"
        table.add_row(plain(run.partition), status_text(run.status), *map(plain, about), style=superseded)
    if table.row_count:
        print_table(table)


def _print_notes(dataset: str, history: "RunHistory", not_shown: "list[Request]", limit: int, now: datetime) -> None:
    notes = [] if history.runs else [f"{dataset} has no runs to show."]
    if len(history.runs) == limit:
        notes.append(f"These are the newest {limit} runs; see --limit.")
    if not_shown:
        oldest = not_shown[-1]
        notes.append(f"{len(not_shown):,} more dates wait. The oldest is {oldest.partition}: {oldest.describe(now)}.")
    notes += [
        f"A backfill from {each.first_partition} to {each.last_partition} has done {each.done:,} of {each.total:,}."
        for each in history.backfills
    ]
    notes += [
        f"{each.partition} has its deadline at {each.not_before:%Y-%m-%d %H:%M} UTC."
        for each in history.requests
        if each.trigger == "deadline" and not each.started
    ]
    notes += [f"Muted {describe_mute(each)}" for each in history.mutes[-limit:]]
    for note in notes:
        console().print(plain(note, "dim"))
