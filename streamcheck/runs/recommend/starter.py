"""`init --from URL`: a config, and a recommended ruleset for each of a database's tables."""

import re
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml
from sqlalchemy import make_url

from streamcheck.config.dataset import Dataset
from streamcheck.config.loader import config_from_text
from streamcheck.dqdl.library import Rulesets
from streamcheck.measure.definitions import Source
from streamcheck.measure.errors import MeasureError, Unavailable
from streamcheck.runs.evaluate import Evaluator
from streamcheck.runs.recommend.discovery import PARTITION_NAMES, date_columns, table_names
from streamcheck.runs.recommend.recommender import NothingToProfile, Recommendation, recommend, window
from streamcheck.runs.recommend.sample import count_rows
from streamcheck.values.errors import ConfigError, UsageError
from streamcheck.values.numbers import count_of
from streamcheck.values.partitions import Partition
from streamcheck.values.secrets import redact

MOST_TABLES = 50
CONNECTION = "warehouse"
PASSWORD_VARIABLE = "DATABASE_PASSWORD"
URL_VARIABLE = "DATABASE_URL"

_DAYS = 56
# A table with rows on fewer days than this has days off, such as weekends, rather than outages.
_NEARLY_EVERY_DAY = 0.9
_AS_A_WHOLE = "as a whole, since no column holds only dates, with rows on most days before its newest"
_HEADER = """\
# The rules are in rulesets/, each with its evidence. Review them, and each dataset's `partition`, which is a guess.
# Dates are in UTC unless `partition` names a `timezone`.
"""


@dataclass(frozen=True)
class Starter:
    rulesets: Path
    example: Recommendation
    """The largest, to try first."""
    variable: str | None
    """The environment variable that stands in the config for a secret."""


def write_starter(
    path: Path, url: str, tables: Sequence[str], schema: str | None, report: Callable[[str], None]
) -> Starter:
    """Writes nothing until every table has been profiled, and overwrites nothing."""
    try:
        config = config_from_text(yaml.safe_dump({"connections": {CONNECTION: url}}), Path.cwd())
    except ConfigError as error:
        raise UsageError(f"--from: {error.problems[0].message}") from None
    rulesets = Rulesets(path.parent / config.rulesets.name)
    datasets: dict[str, Any] = {}
    recommendations = []
    with closing(Evaluator(config)) as evaluator:
        named = _named(tables or table_names(evaluator.databases.get(CONNECTION), schema))
        for name in named:
            if rulesets.path(name).exists():
                raise UsageError(f"{rulesets.path(name)} already exists, and init overwrites nothing")
        for name, table in named.items():
            try:
                settings, last = _partitioning(evaluator, name, table)
                found = recommend(evaluator, _dataset(name, table, **settings), last, _DAYS)
            except (NothingToProfile, MeasureError) as error:
                if tables or isinstance(error, Unavailable):
                    raise
                report(f"{table}: left out, as {error}")
                continue
            by = _AS_A_WHOLE if settings["partition"] == "none" else f"by {settings['partition']['column']}"
            report(f"{table}: {count_of(found.rules, 'rule')}, checked {by}")
            datasets[name] = _entry(name, table, **settings)
            recommendations.append(found)
    if not datasets:
        raise UsageError("found no table with rows; name one with --table, or a schema with --schema")

    written, variable = (url, None) if "${" in url else _for_the_config(config.connections[CONNECTION].url, path.parent)
    for found in recommendations:
        rulesets.save(found.dataset, found.ruleset)
    sections = {"connections": {CONNECTION: written}}, {"datasets": datasets}
    connection, checks = (yaml.safe_dump(section, sort_keys=False, allow_unicode=True) for section in sections)
    # A table or a column may be named like a variable.
    path.write_text(_HEADER + connection + "\n" + checks.replace("${", "$${"), "utf-8")
    return Starter(rulesets.folder, max(recommendations, key=lambda found: found.rows), variable)


def _named(tables: Sequence[str]) -> dict[str, str]:
    """Each table under a name that suits both a dataset and a file."""
    if len(tables) > MOST_TABLES:
        raise UsageError(f"there are {len(tables)} tables, and init takes up to {MOST_TABLES}: pick some with --table")
    named: dict[str, str] = {}
    for table in dict.fromkeys(tables):
        name = re.sub(r"[^a-z0-9_]+", "_", table.lower()).strip("_")[:80] or "table"
        named[f"{name}_{len(named) + 1}" if name in named else name] = table
    return named


def _dataset(name: str, table: str, **settings: Any) -> Dataset:
    return Dataset.model_validate({"name": name, "connection": CONNECTION, **_entry(name, table, **settings)})


def _entry(name: str, table: str, **settings: Any) -> dict[str, Any]:
    """The dataset as the config holds it."""
    return {"table": table, **settings, "checks": [{"name": "recommended", "type": "dqdl", "ruleset": name}]}


def _partitioning(evaluator: Evaluator, name: str, table: str) -> tuple[dict[str, Any], Partition]:
    """The dataset's settings, and its last day. A table with rows on under half of all days is checked whole."""
    whole = _dataset(name, table, partition="none")
    with evaluator.session(whole) as session:
        for column, last in date_columns(session, whole):
            dataset = _dataset(name, table, partition={"column": column})
            days = list(count_rows(session, Source.of(dataset), window(dataset, last, _DAYS)))
            is_daily = len(days) > 2 and 2 * len(days) > (last.start - days[0].start).days
            if is_daily or (days and column.lower() in PARTITION_NAMES):
                rests = len(days) < _NEARLY_EVERY_DAY * ((days[-1].start - days[0].start).days + 1)
                return {"partition": {"column": column}} | ({"allow_empty": True} if rests else {}), last
    return {"partition": "none"}, whole.calendar.containing(datetime.now(UTC))


def _for_the_config(url: str, folder: Path) -> tuple[str, str | None]:
    """With no secret in it, and with a database file's path relative to the config if the file is beside it."""
    parsed = make_url(url)
    if any(redact(value) != value for values in parsed.normalized_query.values() for value in values):
        return f"${{{URL_VARIABLE}}}", URL_VARIABLE
    if parsed.password:
        return str(parsed).replace(":***@", f":${{{PASSWORD_VARIABLE}}}@", 1), PASSWORD_VARIABLE
    file = Path(parsed.database or "")
    if file.is_absolute() and file.resolve().is_relative_to(folder.resolve()):
        return str(parsed.set(database=str(file.resolve().relative_to(folder.resolve())))), None
    return url, None
