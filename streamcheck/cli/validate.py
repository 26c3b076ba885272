"""streamcheck validate"""

from collections.abc import Iterator
from datetime import UTC, datetime

import click

import streamcheck
from streamcheck.checks.item import CheckContext
from streamcheck.cli.options import config_option, date_option, json_option, partition_of
from streamcheck.cli.render import print_json
from streamcheck.config.checks import DqdlCheck, IntervalCheck
from streamcheck.dqdl.compile import review_check
from streamcheck.evaluation.explain import connection_problems, connection_warnings
from streamcheck.events.decoding import check_registries
from streamcheck.project import Project
from streamcheck.values.errors import ConfigError, Place, Problem, UsageError
from streamcheck.values.numbers import count_of


@click.command()
@click.option("--connect", is_flag=True, help="Also try each table, column and statement in its database.")
@date_option
@config_option
@json_option
def command(connect: bool, date: str | None, config_path: str, as_json: bool) -> None:
    """Check the config, its SQL files and its rulesets. With --connect, databases plan the SQL but run none.

    It also reads each partition column, for values that are no dates.
    Tables and files with the date in their name are looked for on --date, by default the last whole partition.
    """
    try:
        with streamcheck.load(config_path) as project:
            _check_sources(project, config_path)
            doubts = _try_connections(project, date) if connect else []
    except ConfigError as error:
        if as_json:
            found = [{"file": p.place.file, "line": p.place.line, "message": p.message} for p in error.problems]
            print_json({"valid": False, "problems": found, "warnings": []})
        raise
    datasets = project.config.datasets.values()
    warnings = list(dict.fromkeys([*_warnings(project), *doubts]))
    if as_json:
        print_json({"valid": True, "problems": [], "warnings": warnings})
        return
    for warning in warnings:
        click.echo(f"warning: {warning}", err=True)
    checks = count_of(sum(len(dataset.checks) for dataset in datasets), "check")
    click.echo(f"{config_path} is valid: {count_of(len(datasets), 'dataset')}, {checks}")


def _check_sources(project: Project, config_path: str) -> None:
    try:
        check_registries(project.config)
    except UsageError as error:
        raise ConfigError([Problem(Place(config_path), str(error))]) from None


def _warnings(project: Project) -> Iterator[str]:
    """What Glue and Airflow accept, but cannot be what its author meant."""
    for dataset in project.config.datasets.values():
        for check in dataset.checks:
            if isinstance(check, DqdlCheck):
                yield from review_check(check, CheckContext(project.config, dataset, check))
            elif isinstance(check, IntervalCheck):
                yield from (f"{check.place_of()}: check '{check.name}': {doubt}" for doubt in _doubts(check))


def _doubts(check: IntervalCheck) -> Iterator[str]:
    if check.days_back == 0:
        yield "`days_back: 0` compares each date with itself"
    least = 1 if check.ratio_formula == "max_over_min" else 0
    for metric, limit in check.metrics_thresholds.items():
        if limit <= least:
            yield f"{metric} can never pass: {check.ratio_formula} is at least {least}, and must be below {limit}"


def _try_connections(project: Project, date: str | None) -> list[str]:
    """Gives warnings, or raises ConfigError."""
    problems: list[Problem] = []
    warnings: list[str] = []
    for dataset in project.config.datasets.values():
        latest = dataset.calendar.last_ended(datetime.now(UTC))
        partition = partition_of(dataset, date) if date else latest
        problems += connection_problems(project.evaluator, dataset, partition)
        if dataset.has_steps:
            from streamcheck.steps.dry_run import write_problems  # it imports DuckDB

            problems += write_problems(project.config, project.evaluator.databases, dataset, partition)
        warnings += () if problems else connection_warnings(project.evaluator, dataset, partition)
    if problems:
        raise ConfigError(problems)
    return warnings
