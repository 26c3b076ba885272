"""streamcheck backfill"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

import streamcheck
from streamcheck.cli.options import config_option, json_option
from streamcheck.cli.render import console, print_date, print_json
from streamcheck.cli.run import checks_only_option, force_option, ignore_order_option, in_foreground
from streamcheck.cli.selection import print_totals, printing, selection_options, selectors_of, sum_up, worst
from streamcheck.project import Project
from streamcheck.scheduler.errors import NoVerdict
from streamcheck.values.messages import EXIT_STATUS, WORST_FIRST, Run

if TYPE_CHECKING:
    from streamcheck.scheduler.backfills import BackfillPlan


@click.command()
@click.argument("dataset", required=False)
@selection_options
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
def command(
    dataset: str,
    every: bool,
    select: tuple[str, ...],
    start: str,
    end: str,
    dry_run: bool,
    config_path: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Run a range of dates, both ends included. If it is interrupted, the same command resumes it.

    The exit status is that of the worst date in the range, also if an earlier run judged it.
    """
    from streamcheck.scheduler.backfills import BackfillOptions

    selectors = selectors_of(dataset, every, select)
    with streamcheck.load(config_path, dataset=dataset) as project, in_foreground():
        if selectors:
            sys.exit(_many(project, selectors, start, end, as_json, dry_run=dry_run, **options))
        plan = project.runner.plan_backfill(dataset, start, end, BackfillOptions(**options))
        _explain(plan)
        if dry_run:
            _list_dates(plan, as_json)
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


def _many(project: Project, selectors: Sequence[str], start: str, end: str, as_json: bool, **options: Any) -> int:
    plans: dict[str, BackfillPlan] = {}

    def on_plan(plan: "BackfillPlan") -> None:
        with printing:
            if plans.setdefault(plan.dataset.name, plan) is plan:  # it is planned again for each further turn
                _explain(plan)
            if options["dry_run"]:
                _list_dates(plan, as_json, f"{plan.dataset.name} ")

    def on_run(run: Run) -> None:
        with printing:
            print_date(run, as_json, f"{run.dataset} ")

    outcomes = project.backfill_all(start, end, select=selectors, on_run=on_run, on_plan=on_plan, **options)
    earlier = [] if options["dry_run"] else [_standing(plan, f"{name} ") for name, plan in plans.items()]
    return worst([*earlier, sum_up(outcomes)])


def _list_dates(plan: "BackfillPlan", as_json: bool, heading: str = "") -> None:
    for date in plan.dates:
        print_json({"dataset": plan.dataset.name, "partition": date}) if as_json else click.echo(heading + date)


def _explain(plan: "BackfillPlan") -> None:
    left_out = ", ".join(f"{count:,} {reason}" for reason, count in plan.left_out.items())
    hint = "; see --reprocess" if "run before" in left_out else ""
    to_run = f"{len(plan.dates):,} to run" + (f" (left out: {left_out}{hint})" if left_out else "")
    click.echo(f"{plan.dataset.name}, {plan.first} to {plan.last}: {to_run}", err=True)


@contextmanager
def _progress(plan: "BackfillPlan", as_json: bool) -> Iterator[Callable[[Run], None]]:
    """Gives the function that shows a run."""
    if not sys.stderr.isatty() or (as_json and sys.stdout.isatty()):
        yield lambda run: print_date(run, as_json)
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    # Lines and bar share a console when they share a terminal, or they would be drawn over each other.
    where = console() if sys.stdout.isatty() else Console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=where, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=len(plan.dates))

        def show_and_advance(run: Run) -> None:
            print_date(run, as_json)
            bar.advance(task)

        yield show_and_advance


def _sum_up(plan: "BackfillPlan", runs: list[Run]) -> int:
    """Print the totals, and return the exit status."""
    if runs:
        print_totals(runs)
    return worst([_standing(plan), *(EXIT_STATUS[run.status] for run in runs)])


def _standing(plan: "BackfillPlan", heading: str = "") -> int:
    """Print the worst date that was left as an earlier run judged it, and return its exit status."""
    if not (failing := plan.left_failing):
        return 0
    date = min(failing, key=lambda date: (WORST_FIRST.index(failing[date]), date))
    others = f", and {len(failing) - 1:,} more did not pass" if len(failing) > 1 else ""
    click.echo(f"{heading}{date} stands as {failing[date]} from an earlier run{others}", err=True)
    return EXIT_STATUS[failing[date]]
