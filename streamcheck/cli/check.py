"""streamcheck check"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_origin

import click
from pydantic import ValidationError

import streamcheck
from streamcheck.cli.backtest import show_backtest, show_comparison
from streamcheck.cli.options import config_for_rulesets, config_option, date_option, json_option, partition_of, range_of
from streamcheck.cli.render import on_terminal, print_run
from streamcheck.cli.selection import line_printer, selection_options, selectors_of, sum_up
from streamcheck.config.base import read_text
from streamcheck.config.checks import DqdlCheck
from streamcheck.config.dataset import Dataset
from streamcheck.config.files import FileOptions
from streamcheck.config.model import Config
from streamcheck.config.yaml_reader import Key
from streamcheck.evaluation.history import EmptyRepository
from streamcheck.project import Project, Selectors
from streamcheck.values.errors import Place, UsageError
from streamcheck.values.messages import EXIT_STATUS, Run


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _file_options(command: Callable[..., None]) -> Callable[..., None]:
    """An option for each key of a dataset's file_options."""
    for key, field in reversed(FileOptions.model_fields.items()):
        repeats = get_origin(field.annotation) in (tuple, dict)
        command = click.option(
            _flag(key),
            multiple=repeats,
            is_flag=field.annotation is bool,
            metavar="COLUMN=TYPE" if key == "types" else "VALUE",
            help=f"With --file: file_options.{key}{'; give it once for each' * repeats}.",
        )(command)
    return command


@click.command()
@click.argument("dataset", required=False)
@click.argument("more_rulesets", nargs=-1, metavar="")
@selection_options
@date_option
@click.option("--from", "start", metavar="DATE", help="In place of --date, a backtest from this date on.")
@click.option("--to", "end", metavar="DATE", help="The backtest's last date.")
@click.option("--against", metavar="FILE", help="Print only the verdicts that differ from this older config's.")
@click.option("--ruleset", "rulesets", multiple=True, metavar="NAME...", help="Try these, not the dataset's checks.")
@click.option("--rules", metavar="FILE", help="Try a DQDL file, or DQDL itself, not the dataset's checks.")
@click.option("--file", "data", metavar="PATH", help="Check a CSV, Parquet or JSON Lines file; needs no config.")
@click.option("--reference", "references", multiple=True, metavar="ALIAS=NAME", help="What a DQDL alias stands for.")
@click.option("--no-fail", is_flag=True, help="Exit with 0 even if the data fails.")
@click.option("--passes", is_flag=True, help="Also list what passed or was skipped.")
@config_option
@json_option
@_file_options
def command(
    dataset: str | None,
    more_rulesets: tuple[str, ...],
    every: bool,
    select: tuple[str, ...],
    date: str | None,
    start: str | None,
    end: str | None,
    against: str | None,
    rulesets: tuple[str, ...],
    rules: str | None,
    data: str | None,
    references: tuple[str, ...],
    no_fail: bool,
    passes: bool,
    config_path: str,
    as_json: bool,
    **file_options: Any,
) -> None:
    """Measure and judge a date of DATASET, or a range. Nothing is stored, published or changed.

    With --against, it exits with 1 if any verdict differs.
    """
    span = range_of(date, start, end)
    lists_passes = passes or not on_terminal()  # a pipe gets every line, for grep

    def backtest(project: Project, chosen: Selectors | Dataset) -> None:
        if against:
            comparison = project.compare(against, *(span or (date, None)), select=chosen)
            raise SystemExit(show_comparison(comparison, as_json=as_json, no_fail=no_fail))
        if span:
            outcomes = project.backtest_all(*span, select=chosen)
            raise SystemExit(show_backtest(outcomes, as_json=as_json, passes=passes, no_fail=no_fail))

    if every or select:
        selectors = selectors_of(dataset, every, select)
        if data or rules or rulesets or references or any(file_options.values()):
            raise click.UsageError("--all and --select run each dataset's own checks, and take no rules or file")
        with streamcheck.load(config_path) as project:
            backtest(project, selectors)
            outcomes = project.check_all(date, select=selectors, on_run=line_printer(as_json, passes=lists_passes))
        raise SystemExit(sum_up(outcomes, no_fail=no_fail))
    if data and rulesets and dataset:  # in `--file F --ruleset a b`, click takes b for the dataset
        more_rulesets = (dataset, *more_rulesets)
        dataset = None
    if bool(dataset) == bool(data):
        raise click.UsageError("name a DATASET, or a file with --file, or give --all or --select")
    if more_rulesets and not rulesets:
        raise click.UsageError(f"unexpected argument '{more_rulesets[0]}'; a date goes after --date")
    if data and not (rules or rulesets):
        raise click.UsageError("--file needs --rules or --ruleset")
    if data and (span or against):
        raise click.UsageError("a file has no dates and no config, so --file takes no --from, --to or --against")
    given = {key: value for key, value in file_options.items() if value}
    if dataset and given:
        raise click.UsageError(f"{_flag(min(given))} goes with --file; a dataset has file_options in its config")
    aliases = dict(_alias(text) for text in references)
    if dataset:
        with streamcheck.load(config_path, dataset=dataset) as project:
            tried = _on_trial(project.config.dataset(dataset), rules, rulesets + more_rulesets, aliases)
            backtest(project, tried)
            run = project.check(tried, partition_of(tried, date).name)
    else:
        # The files that aliases name become datasets too.
        paths = {Path(str(data)).name: str(data)} | {path: path for path in aliases.values()}
        options = _options(given)
        datasets = {name: _file_dataset(name, path, options) for name, path in paths.items()}
        folder = (config_for_rulesets(config_path) if rulesets else Config()).rulesets
        with Project(Config().model_copy(update={"datasets": datasets, "rulesets": folder})) as project:
            tried = _on_trial(next(iter(datasets.values())), rules, rulesets + more_rulesets, aliases)
            run = project.check(tried, partition_of(tried, date).name, past=EmptyRepository())
        run = _with_flags_advised(run)
    print_run(run, as_json, passes=lists_passes)
    raise SystemExit(0 if no_fail and run.status == "fail" else EXIT_STATUS[run.status])


def _on_trial(dataset: Dataset, rules: str | None, rulesets: tuple[str, ...], aliases: dict[str, str]) -> Dataset:
    """The dataset with these in place of its checks, if there are any."""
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
    return dataset


def _alias(text: str) -> tuple[str, str]:
    alias, _, name = text.partition("=")
    if not (alias and name):
        raise UsageError(f"--reference takes ALIAS=NAME, not '{text}'")
    return alias, name


def _options(given: dict[str, Any]) -> FileOptions:
    if "types" in given:
        given["types"] = dict(text.rpartition("=")[::2] for text in given["types"])
    if len(given.get("columns", ())) == 1:
        given["columns"] = given["columns"][0].split(",")
    try:
        return FileOptions.model_validate({k: list(v) if isinstance(v, tuple) else v for k, v in given.items()})
    except ValidationError as error:
        problem = error.errors()[0]
        raise UsageError(f"{_flag(str(problem['loc'][0]))}: {problem['msg'].removeprefix('Value error, ')}") from None


def _with_flags_advised(run: Run) -> Run:
    """The reader's messages name keys of a config, and there is none."""

    def reworded(message: str) -> str:
        return re.sub(r"(?:the )?file_options\.(\w+)", lambda key: _flag(key[1]), message)

    checks = [item.model_copy(update={"message": reworded(item.message)}) for item in run.checks]
    return run.model_copy(update={"checks": checks, "message": reworded(run.message)})


def _file_dataset(name: str, path: str, options: FileOptions) -> Dataset:
    if not any(mark in path for mark in ("://", "*", "?", "[")) and not Path(path).exists():
        raise UsageError(f"there is no file {path}")
    settings = {"name": name[:200] or "file", "files": path, "partition": "none"}
    return Dataset.model_validate(settings).model_copy(update={"file_options": options})
