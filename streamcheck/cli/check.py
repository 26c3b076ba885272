"""streamcheck check"""

from pathlib import Path
from typing import Any

import click

import streamcheck
from streamcheck.cli.common import config_for_rulesets, config_option, date_option, json_option, partition_of
from streamcheck.cli.render import print_run
from streamcheck.config.checks import DqdlCheck
from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.config.text import read_text
from streamcheck.config.yaml_reader import Key
from streamcheck.runs.known_past import NoPast
from streamcheck.runs.project import Project
from streamcheck.values.errors import Place, UsageError
from streamcheck.values.results import EXIT_STATUS, Run


@click.command()
@click.argument("dataset", required=False)
@click.argument("more_rulesets", nargs=-1, metavar="")
@date_option
@click.option("--ruleset", "rulesets", multiple=True, metavar="NAME...", help="Try these, not the dataset's checks.")
@click.option("--rules", metavar="FILE", help="Try a DQDL file, or DQDL itself, not the dataset's checks.")
@click.option("--file", "data", metavar="PATH", help="Check a CSV, Parquet or JSON Lines file; needs no config.")
@click.option("--reference", "references", multiple=True, metavar="ALIAS=NAME", help="What a DQDL alias stands for.")
@click.option("--no-fail", is_flag=True, help="Exit with 0 even if the data fails.")
@config_option
@json_option
def command(
    dataset: str | None,
    more_rulesets: tuple[str, ...],
    date: str | None,
    rulesets: tuple[str, ...],
    rules: str | None,
    data: str | None,
    references: tuple[str, ...],
    no_fail: bool,
    config_path: str,
    as_json: bool,
) -> None:
    """Measure and judge one date of DATASET. Nothing is stored, published or changed."""
    if data and rulesets and dataset:  # in `--file F --ruleset a b`, click takes b for the dataset
        more_rulesets = (dataset, *more_rulesets)
        dataset = None
    if bool(dataset) == bool(data):
        raise click.UsageError("name a DATASET, or a file with --file")
    if more_rulesets and not rulesets:
        raise click.UsageError(f"unexpected argument '{more_rulesets[0]}'; a date goes after --date")
    if data and not (rules or rulesets):
        raise click.UsageError("--file needs --rules or --ruleset")
    aliases = dict(_alias(text) for text in references)
    if dataset:
        with streamcheck.load(config_path) as project:
            run = _check(project, project.config.dataset(dataset), date, rules, rulesets + more_rulesets, aliases)
    else:
        # The files that aliases name become datasets too.
        paths = {Path(str(data)).name: str(data)} | {path: path for path in aliases.values()}
        datasets = {name: _file_dataset(name, path) for name, path in paths.items()}
        folder = (config_for_rulesets(config_path) if rulesets else Config()).rulesets
        with Project(Config().model_copy(update={"datasets": datasets, "rulesets": folder})) as project:
            run = _check(project, next(iter(datasets.values())), date, rules, rulesets + more_rulesets, aliases)
    print_run(run, as_json)
    raise SystemExit(0 if no_fail and run.status == "fail" else EXIT_STATUS[run.status])


def _check(
    project: Project,
    dataset: Dataset,
    date: str | None,
    rules: str | None,
    rulesets: tuple[str, ...],
    aliases: dict[str, str],
) -> Run:
    for check in dataset.checks:
        aliases = (check.references if isinstance(check, DqdlCheck) else {}) | aliases
    trials: list[dict[Any, Any]] = [{"name": name, "ruleset": name} for name in dict.fromkeys(rulesets)]
    if rules:
        is_inline = "[" in rules and "=" in rules
        key = Key.at("rules", Place("--rules" if is_inline else rules))
        trials.append({"name": "rules", key: rules if is_inline else read_text(Path(rules)) or " "})
    if trials:
        checks = tuple(DqdlCheck.model_validate({**trial, "type": "dqdl", "references": aliases}) for trial in trials)
        dataset = dataset.model_copy(update={"checks": checks})
    has_store = bool(project.config.files_read)
    return project.check(dataset, partition_of(dataset, date).name, past=None if has_store else NoPast())


def _alias(text: str) -> tuple[str, str]:
    alias, _, name = text.partition("=")
    if not (alias and name):
        raise UsageError(f"--reference takes ALIAS=NAME, not '{text}'")
    return alias, name


def _file_dataset(name: str, path: str) -> Dataset:
    if not any(mark in path for mark in ("://", "*", "?", "[")) and not Path(path).exists():
        raise UsageError(f"there is no file {path}")
    return Dataset.model_validate({"name": name[:200] or "file", "files": path, "partition": "none"})
