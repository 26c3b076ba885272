"""streamcheck emit"""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from pydantic import ValidationError

import streamcheck
from streamcheck.cli.options import DURATION, config_option, date_option, json_option, partition_of
from streamcheck.cli.render import print_json, print_line, print_run
from streamcheck.cli.selection import print_left_out, selection_options, selectors_of, sum_up, worst
from streamcheck.config.dataset import Dataset
from streamcheck.config.dbt.builds import read_build
from streamcheck.config.selection import in_brief, ranges_for, refuse_without_date, selected
from streamcheck.events.event import Malformed
from streamcheck.events.formats.landing import LandingMessage, problems_in
from streamcheck.events.router import Router
from streamcheck.project import Project
from streamcheck.scheduler.backfills import dates_between
from streamcheck.scheduler.errors import NoVerdict
from streamcheck.scheduler.side_by_side import Outcome
from streamcheck.scheduler.waiting import is_taken_in
from streamcheck.values.calendar import Partition
from streamcheck.values.errors import StreamcheckError, UsageError
from streamcheck.values.messages import EXIT_STATUS

if TYPE_CHECKING:
    from streamcheck.kafka.refusals import Refusals

Dates = Mapping[str, Sequence[str | None]]
"""By dataset, the partitions to announce. None is a landing with no date."""


@click.command()
@click.argument("dataset", required=False)
@selection_options
@click.option("--dbt", "run_results", metavar="FILE", help="In place of DATASET, what this run_results.json built.")
@date_option
@click.option("--from", "start", metavar="DATE", help="With --to, a range of dates, both ends included.")
@click.option("--to", "end", metavar="DATE")
@click.option("--part", "parts", multiple=True, metavar="KEY=VALUE", help="Only this one of its parts; repeat it.")
@click.option("--id", "event_id", metavar="TEXT", help="Echoed in the result.")
@click.option("--wait", is_flag=True, help="Print the verdict on this landing, and exit with it.")
@click.option("--timeout", type=DURATION, default="1h", show_default=True, help="How long to --wait.")
@config_option
@json_option
def command(
    dataset: str | None,
    every: bool,
    select: tuple[str, ...],
    run_results: str | None,
    date: str | None,
    start: str | None,
    end: str | None,
    parts: tuple[str, ...],
    event_id: str | None,
    wait: bool,
    timeout: timedelta,
    config_path: str,
    as_json: bool,
) -> None:
    """Tell the workers that a partition of DATASET has landed.

    With no date, they look for the partitions that have changed.
    """
    if run_results and (dataset or every or select):
        raise click.UsageError("--dbt takes the place of DATASET, --all and --select")
    selectors = () if run_results else selectors_of(dataset, every, select)
    if (start is None) != (end is None) or (date is not None and start is not None):
        raise click.UsageError("give --date, or both --from and --to")
    with streamcheck.load(config_path, dataset=dataset) as project, ExitStack() as stack:
        build = read_build(project.config, Path(run_results), datetime.now(UTC)) if run_results else None
        for fault in build.faults if build else ():
            click.echo(fault, err=True)
        status_of_build = EXIT_STATUS["error"] if wait and build and build.faults else 0
        if not build:
            datasets = [project.config.dataset(dataset)] if dataset else selected(project.config, selectors)
        elif not (datasets := list(build.datasets)):
            click.echo("the run built nothing that a dataset reads, so nothing was announced", err=True)
            raise SystemExit(status_of_build)
        if date is None and start is None:
            dates = _without_date(datasets, build.batches if build else {}, has_parts=bool(parts))
        elif not dataset:
            dates = _of_many(datasets, date if start is None else start, end)
        else:
            [found] = datasets
            partitions = [partition_of(found, date)] if start is None else dates_between(found, start, str(end))
            dates = {found.name: [partition.name for partition in partitions]}
        landings = _landings(dates, event_id, _parts(parts), build.relations if build else {})
        refusals = _refusals(project, stack) if wait and build else None
        origins = _send(project, landings, quietly=wait, as_json=as_json)
        if wait:
            status = _await(project, origins, refusals, timeout, as_json, is_selection=dataset is None)
            raise SystemExit(worst([status, status_of_build]))


def _without_date(datasets: Sequence[Dataset], batches: Mapping[str, Sequence[Partition]], *, has_parts: bool) -> Dates:
    """With `partition: none` the day is named here, so that --wait knows which to wait for."""
    looked_at = {each.name for each in datasets if (each.partition or each.has_commits) and not has_parts}
    refuse_without_date(each for each in datasets if each.partition and (has_parts or each.why_date_is_needed))
    return {
        each.name: [
            *(batch.name for batch in batches.get(each.name, ())),
            None if each.name in looked_at else partition_of(each, None).name,
        ]
        for each in datasets
    }


def _of_many(datasets: Sequence[Dataset], start: str | None, end: str | None) -> Dates:
    ranges = ranges_for(datasets, start, end, datetime.now(UTC))
    print_left_out([each.name for each in datasets if each.name not in ranges])
    due = (each for each in datasets if each.name in ranges)
    return {each.name: [partition.name for partition in dates_between(each, *ranges[each.name])] for each in due}


def _parts(options: Sequence[str]) -> list[dict[str, Any]] | None:
    """Every combination of the values given for each key."""
    values = defaultdict(list)
    for option in options:
        key, equals, value = option.partition("=")
        if not (key and equals):
            raise UsageError(f"--part takes KEY=VALUE, such as region=eu, not '{option}'")
        values[key.lower()].append(value)
    return [dict(zip(values, each, strict=True)) for each in product(*values.values())] if values else None


def _landings(
    dates: Dates, event_id: str | None, parts: list[dict[str, Any]] | None, relations: Mapping[str, str | None]
) -> list[list[LandingMessage]]:
    try:
        return [
            [
                LandingMessage(dataset=name, partition=date, part=parts, id=event_id, dbt_relation=relations.get(name))
                for date in dates[name]
            ]
            for name in dates
        ]
    except ValidationError as error:
        raise UsageError(problems_in(error)) from None


def _refusals(project: Project, stack: ExitStack) -> "Refusals":
    from streamcheck.kafka.clients import Cluster
    from streamcheck.kafka.refusals import Refusals

    return Refusals(Cluster(project.config), stack)


def _send(
    project: Project, by_dataset: Sequence[Sequence[LandingMessage]], *, quietly: bool, as_json: bool
) -> dict[str, LandingMessage]:
    """The landings, by the origin that a worker will know each by. If one would be a dead letter, none is sent."""
    from streamcheck.kafka.clients import Cluster
    from streamcheck.kafka.topics import announce

    cluster, router = Cluster(project.config), Router(project.config)
    topic = cluster.settings.landed_topic
    try:
        lasts = [router.arrival_of(own[-1]) for own in by_dataset]
    except Malformed as problem:
        raise UsageError(str(problem)) from None
    landings = [landing for own in by_dataset for landing in own]
    origins = dict(zip(announce(cluster, landings), landings, strict=True))
    if as_json and not quietly:
        for landing in landings:
            print_json(landing.model_dump())
    elif not quietly:
        for own, last in zip(by_dataset, lasts, strict=True):
            end = f"to {own[-1].partition}" if own[-1].partition else "and whatever else has changed"
            span = f" {end} ({len(own):,} landings)" if len(own) > 1 else ""
            parts = f" {in_brief(last.part_names)}" if last.parts else ""
            about = f"{last.dataset} {own[0].partition}{span}{parts}" if span else last
            click.echo(f"announced {about} on {topic}")
    return origins


def _await(
    project: Project,
    landings: Mapping[str, LandingMessage],
    refusals: "Refusals | None",
    timeout: timedelta,
    as_json: bool,
    *,
    is_selection: bool,
) -> int:
    """Print each verdict, and return the exit status."""
    deadline = time.monotonic() + timeout.total_seconds()
    outcomes = {landing.dataset: Outcome(landing.dataset) for landing in landings.values()}

    def is_taken(origin: str) -> bool:
        return is_taken_in(project.runner.store, landings[origin].dataset, landings[origin].partition, origin)

    refused = refusals.among(landings, is_taken, deadline) if refusals else {}
    for origin, landing in landings.items():
        left = timedelta(seconds=round(max(0, deadline - time.monotonic()), 1))
        outcome = outcomes[landing.dataset]
        if origin in refused:
            outcome.error = StreamcheckError(f"the worker refused the landing: {refused[origin]}")
            continue
        try:
            if landing.partition is None:
                runs = project.runner.wait_for_look(landing.dataset, left, origin=origin)
            else:
                runs = [project.runner.wait(landing.dataset, landing.partition, left, origin=origin)]
        except NoVerdict as error:
            if not is_selection:
                raise
            outcome.error = outcome.error or error
            continue
        # A look gives the verdicts of the batches that were announced before it, too.
        known = {(run.partition, run.status) for run in outcome.runs}
        runs = [run for run in runs if (run.partition, run.status) not in known]
        outcome.runs += runs
        if not outcome.runs:
            click.echo(f"{landing.dataset}: no partition had changed, so none was checked", err=True)
        for run in runs:
            (print_line if is_selection or len(landings) > 1 or len(runs) > 1 else print_run)(run, as_json)
    if is_selection:
        return sum_up(list(outcomes.values()))
    return worst(EXIT_STATUS[run.status] for outcome in outcomes.values() for run in outcome.runs)
