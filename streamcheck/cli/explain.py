"""streamcheck explain"""

from dataclasses import asdict

import click

import streamcheck
from streamcheck.cli.options import config_option, date_option, json_option, partition_of
from streamcheck.cli.render import print_json
from streamcheck.evaluation.explain import ScanCounts, explain
from streamcheck.steps.dry_run import explain_steps
from streamcheck.values.numbers import count_of
from streamcheck.values.secrets import redact, redact_within


@click.command()
@click.argument("dataset")
@date_option
@config_option
@json_option
def command(dataset: str, date: str | None, config_path: str, as_json: bool) -> None:
    """Print the SQL that one date of DATASET would run.

    It counts the scans too. It reads the catalogue, and a partition column of text or numbers, but no other.
    """
    with streamcheck.load(config_path, dataset=dataset) as project:
        chosen = project.config.dataset(dataset)
        partition = partition_of(chosen, date)
        explanation = explain(project.evaluator, chosen, partition)
        steps = explain_steps(project.config, chosen, partition)
    if as_json:
        print_json(redact_within({**asdict(explanation), "steps": [asdict(step) for step in steps]}))
        return
    _print(_cost(explanation.scans), None)
    for note in explanation.notes:
        _print(note, None)
    for step in (step for step in steps if step.phase == "before"):
        _print(f"before: {step.summary}", step.sql)
    for statement in explanation.statements:
        first, last = statement.partitions[0], statement.partitions[-1]
        dates = first if first == last else f"{first} to {last}"
        _print(f"{statement.connection}, {dates}: {', '.join(statement.checks) or 'row count'}", statement.sql)
    for step in (step for step in steps if step.phase != "before"):
        _print(f"{step.phase}: {step.summary}", step.sql)


def _cost(scans: ScanCounts) -> str:
    further = {
        "of the partition column alone": scans.partition_column,
        "for earlier dates, until the store has their metrics": scans.earlier_dates,
    }
    parts = [count_of(scans.date, "scan"), *(f"{count} more {what}" for what, count in further.items() if count)]
    return f"this date's checks take {', and '.join(parts)}"


def _print(comment: str, sql: str | None) -> None:
    click.secho(f"-- {' '.join(redact(comment).split())}", dim=True)
    click.echo(f"{redact(sql)};\n" if sql else "")
