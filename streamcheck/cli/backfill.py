"""streamcheck backfill"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

import streamcheck
from streamcheck.cli.history import what_went_wrong
from streamcheck.cli.options import config_option, json_option
from streamcheck.cli.render import console, plain, print_json, status_text
from streamcheck.cli.run import checks_only_option, force_option, ignore_order_option, in_foreground
from streamcheck.scheduler.errors import NoVerdict
from streamcheck.values.messages import EXIT_STATUS, WORST_FIRST, Run

if TYPE_CHECKING:
    from streamcheck.scheduler.backfills import BackfillPlan


@click.command()
@click.argument("dataset")
@click.option("--from", "start", metavar="DATE", required=True, help="The first date; also today or yesterday.")
@click.option("--to", "end", metavar="DATE", required=True, help="The last date.")
@click.option(
    "--reprocess",
    type=click.Choice(["none", "failed", "all"]),
    default="none",
    show_default=True,
    help="Which of the dates that have a run to run again.",
)
@click.option("--reverse", is_flag=True, help="Start with the newest date.")
@click.option("--parallel", type=int, metavar="N", default=1, help="Measure N parts of the range at once.")
@click.option("--publish", is_flag=True, help="Let the results raise and clear alerts, and send them to Kafka.")
@click.option("--dry-run", is_flag=True, help="List the dates that would run, and change nothing.")
@checks_only_option
@force_option
@ignore_order_option
@config_option
@json_option
def command(dataset: str, start: str, end: str, dry_run: bool, config_path: str, as_json: bool, **options: Any) -> None:
    """Run a range of dates, both ends included. If it is interrupted, the same command resumes it.

    The exit status is that of the worst date in the range, also if an earlier run judged it.
    """
    from streamcheck.scheduler.backfills import BackfillOptions

    with streamcheck.load(config_path) as project, in_foreground():
        plan = project.runner.plan_backfill(dataset, start, end, BackfillOptions(**options))
        _explain(plan)
        if dry_run:
            for date in plan.dates:
                print_json({"dataset": dataset, "partition": date}) if as_json else click.echo(date)
            return
        try:
            with _progress(plan, as_json) as show:
                runs = project.runner.carry_out(plan, show)
        except NoVerdict as waiting:
            if status := _sum_up(plan, waiting.runs):  # a failure, and what now waits for it
                click.echo(f"stopped: {waiting}", err=True)
                sys.exit(status)
            raise
    sys.exit(_sum_up(plan, runs))


def _explain(plan: "BackfillPlan") -> None:
    left_out = ", ".join(f"{count:,} {reason}" for reason, count in plan.left_out.items())
    hint = "; see --reprocess" if "run before" in left_out else ""
    to_run = f"{len(plan.dates):,} to run" + (f" (left out: {left_out}{hint})" if left_out else "")
    click.echo(f"{plan.dataset.name}, {plan.first} to {plan.last}: {to_run}", err=True)


@contextmanager
def _progress(plan: "BackfillPlan", as_json: bool) -> Iterator[Callable[[Run], None]]:
    """Gives the function that shows a run: every run as JSON, or else a line for each that did not simply pass."""

    def show(run: Run) -> None:
        if as_json:
            print_json(run.to_dict())
        elif run.status != "pass" or run.message:
            line = plain(f"{run.partition}  ") + status_text(run.status) + plain(f"  {what_went_wrong(run)}")
            console().print(line, no_wrap=True, overflow="ellipsis")

    if not sys.stderr.isatty() or (as_json and sys.stdout.isatty()):
        yield show
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    # Lines and bar share a console when they share a terminal, or they would be drawn over each other.
    where = console() if sys.stdout.isatty() else Console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=where, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=len(plan.dates))

        def show_and_advance(run: Run) -> None:
            show(run)
            bar.advance(task)

        yield show_and_advance


def _sum_up(plan: "BackfillPlan", runs: list[Run]) -> int:
    """Print the totals, and return the exit status."""
    counts = Counter(run.status for run in runs)
    if runs:
        click.echo(", ".join(f"{counts[status]:,} {status}" for status in WORST_FIRST if status in counts), err=True)
    if failing := plan.left_failing:
        date = min(failing, key=lambda date: (WORST_FIRST.index(failing[date]), date))
        others = f", and {len(failing) - 1:,} more did not pass" if len(failing) > 1 else ""
        click.echo(f"{date} stands as {failing[date]} from an earlier run{others}", err=True)
    return EXIT_STATUS[min([*counts, *failing.values()], key=WORST_FIRST.index, default="pass")]
