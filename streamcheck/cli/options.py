"""Options that several commands take."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamcheck import DEFAULT_CONFIG
from streamcheck.config.base import parse_duration
from streamcheck.values.errors import ConfigError

if TYPE_CHECKING:
    from streamcheck.config.dataset import Dataset
    from streamcheck.config.model import Config
    from streamcheck.values.calendar import Partition

config_option = click.option(
    "--config",
    "-c",
    "config_path",
    metavar="FILE",
    default=DEFAULT_CONFIG,
    envvar="STREAMCHECK_CONFIG",
    help=f"The config. The default is $STREAMCHECK_CONFIG, or {DEFAULT_CONFIG}.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
date_option = click.option(
    "--date",
    "-d",
    metavar="DATE",
    help="The partition: 2026-03-14, 2026-03-14T05, 2026-03-14T05:15, 2026-03, today or yesterday.",
)
by_option = click.option("--by", metavar="NAME", help="Who decides. The default is your login name.")


def range_of(date: str | None, start: str | None, end: str | None) -> tuple[str, str] | None:
    """What --from and --to name, for a command that takes them in place of --date."""
    if start is None and end is None:
        return None
    if date is not None or start is None or end is None:
        raise click.UsageError("give either --date, or both --from and --to")
    return start, end


def partition_of(dataset: "Dataset", date: str | None) -> "Partition":
    """What --date names. A dataset without partitions needs none."""
    from streamcheck.config.selection import refuse_without_date

    if date is None and dataset.partition is not None:
        refuse_without_date([dataset])
    return dataset.calendar.parse(date or "today", datetime.now(UTC))


def config_for_rulesets(path: str) -> "Config":
    """A fault in a dataset or a missing password must not stop anyone from saving the ruleset that it waits for."""
    from streamcheck.config.loader import read_config
    from streamcheck.config.model import Config

    if path == DEFAULT_CONFIG and not Path(path).exists():
        return Config()
    config, problems = read_config(path)
    # When a setting is refused the others fall back to their defaults, and the default folder would be a guess.
    if problems and not config.model_fields_set - {"datasets"}:
        raise ConfigError(problems)
    return config


class _Duration(click.ParamType):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> timedelta:
        try:
            return parse_duration(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


DURATION = _Duration()
