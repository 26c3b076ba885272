"""`init --from URL`: a config, and a recommended ruleset for each of a database's tables."""

import re
import textwrap
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml
from sqlalchemy import make_url

from streamcheck.config.dataset import Dataset
from streamcheck.config.loader import config_from_text
from streamcheck.dqdl.library import Rulesets
from streamcheck.engines.catalogue import NUMERIC, Column
from streamcheck.engines.database import Statement
from streamcheck.engines.errors import MeasureError, TimedOut, Unavailable
from streamcheck.evaluation.evaluate import Evaluator
from streamcheck.readers.definitions import Source, Template
from streamcheck.readers.session import Scope, Session
from streamcheck.recommend.discovery import PARTITION_NAMES, date_columns, is_edited, newest_day, table_names
from streamcheck.recommend.profile import count_rows
from streamcheck.recommend.recommender import NothingToProfile, Recommendation, recommend, window
from streamcheck.values.calendar import Partition
from streamcheck.values.errors import ConfigError, UsageError
from streamcheck.values.numbers import count_of
from streamcheck.values.secrets import redact

DAYS = 56

# These name a table's partitions. `date` and `day` may be just a dimension's key.
_LOAD_NAMES = ("ds", "dt", "partition_date")
# A table with rows on fewer days than this has days off, such as weekends, rather than outages.
_NEARLY_EVERY_DAY = 0.9
_MOST_UNDATED = 0.1
_MOST_STAND_INS = 20
_AS_A_WHOLE = "checked as a whole, since no column holds dates, with rows on most days before its newest"


@dataclass(frozen=True)
class Layout:
    settings: dict[str, Any]
    last: Partition
    reasons: list[str]
    """For the config's reader."""
    checks: list[dict[str, Any]] = field(default_factory=list)
    """Beyond the recommended rules."""
    also_whole: bool = False
    """Whether a table that is checked by date needs rules for all of its rows too."""

    @property
    def summary(self) -> str:
        partition = self.settings["partition"]
        if partition == "none":
            return _AS_A_WHOLE
        return f"checked by {partition['column']}" + " and as a whole" * self.also_whole


def layout_of(session: Session, whole: Dataset) -> Layout:
    """`whole` is the table with `partition: none`. It stays so unless a column has rows on over half of its days."""
    scope = session.scope(Source.of(whole), whole.calendar.containing(datetime.now(UTC)))
    for column in date_columns(scope.relation):
        try:
            if layout := _by_date(scope, whole, column):
                return layout
        except (Unavailable, TimedOut):
            raise
        except MeasureError:
            continue  # it holds no dates after all
    return Layout({"partition": "none"}, scope.partition, [f"{_AS_A_WHOLE.capitalize()}."])


def _by_date(scope: Scope, whole: Dataset, column: Column) -> Layout | None:
    dated = _dated_rows(scope, column)
    settings: dict[str, Any] = {"partition": {"column": column.name}}
    settings |= {"where": f"{column.sql} IS NULL OR ({dated})"} if dated else {}
    dataset = Dataset.model_validate({"connection": whole.connection, "table": whole.table, **settings})
    source = Source.of(dataset)
    last = newest_day(scope.session, source)
    days = list(count_rows(scope.session, source, window(dataset, last, DAYS))) if last else []
    if not (last and days):
        return None
    is_daily = len(days) > 2 and 2 * len(days) > (last.start - days[0].start).days
    if not (is_daily or column.name.lower() in PARTITION_NAMES):
        return None

    also_whole = column.name.lower() not in _LOAD_NAMES or is_edited(scope.relation)
    layout = Layout(settings, last, [], also_whole=also_whole)
    if also_whole:
        layout.reasons.append(
            f"Checked by {column.name}, and also as a whole, since nothing proves that its old rows never change. "
            "If they never do, delete the check `whole_table`, which reads all of them on each run. "
            "If it is a dimension, keep only that check and set `partition: none`."
        )
    else:
        layout.reasons.append(f"Checked by {column.name}, whose name says that each day is loaded on its own.")
    if len(days) < _NEARLY_EVERY_DAY * ((days[-1].start - days[0].start).days + 1):
        settings["allow_empty"] = True
        first_row = scope.dialect.limit.format(query="SELECT 1 AS one FROM {{ table }}", rows=1)
        layout.checks.append({"name": "has_rows", "type": "sql", "sql": f"SELECT COUNT(*) FROM ({first_row}) AS t"})
        layout.reasons.append("Some days have no rows, so a day may be empty, but `has_rows` fails if the table is.")

    # The rules for the whole table watch its NULLs, which may be usual there.
    undated = " OR ".join([f"{column.sql} IS NULL"] * (not also_whole) + [f"NOT ({dated})"] * bool(dated))
    if undated:
        counts = f"SELECT {scope.dialect.count_if.format(undated)}, COUNT(*) FROM {scope.relation.sql}"
        strays, rows = map(int, scope.query(Statement(counts)).rows[0])
        if dated and strays > max(1, _MOST_UNDATED * rows):
            return None
        sql = f"SELECT COUNT(*) FROM {{{{ table }}}} WHERE {undated}"
        limits = {"min_threshold": 0, "max_threshold": strays}
        layout.checks.append({"name": "undated_rows", "type": "threshold", "sql": sql, **limits})
        layout.reasons.append(
            f"A row with no date is in no partition, so `undated_rows` fails on any more than "
            f"today's {count_of(strays, 'row')}." + " `where` leaves out values that are no dates." * bool(dated)
        )
    return layout


def _dated_rows(scope: Scope, column: Column) -> str | None:
    """A condition that keeps the rows whose date can be told; None if all can. Raises MeasureError if there is none."""
    is_number = column.kind in NUMERIC
    shape = f"{column.sql} BETWEEN 19000101 AND 99991231" if is_number else f"{column.sql} LIKE '____-__-__%'"
    condition, stand_ins = None, list[str]()
    while True:
        source = replace(scope.source, column=column.name, where=(Template(condition),) if condition else ())
        found = scope.session.scope(source, scope.partition).partition_filter
        if not (found and (values := found.unreadable())):
            return condition
        if condition:
            # Only what has a date's shape is named, such as 0000-00-00: anything else could be personal.
            stand_ins += map(scope.dialect.literal, values)
            if len(stand_ins) > _MOST_STAND_INS or not all(re.fullmatch(r"[\d :TZ.+-]+", str(v)) for v in values):
                raise found.refusal(values[0])
        condition = f"{shape} AND {column.sql} NOT IN ({', '.join(stand_ins)})" if stand_ins else shape


MOST_TABLES = 50
CONNECTION = "warehouse"
PASSWORD_VARIABLE = "DATABASE_PASSWORD"
URL_VARIABLE = "DATABASE_URL"

_WHOLE = ".whole"  # no dataset's name has a dot
_WIDTH = 110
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
    entries: list[str] = []
    recommendations: list[Recommendation] = []
    with closing(Evaluator(config)) as evaluator:
        named = _named(tables or table_names(evaluator.databases.get(CONNECTION), schema))
        for file in (rulesets.path(name + ending) for name in named for ending in ("", _WHOLE)):
            if file.exists():
                raise UsageError(f"{file} already exists, and init overwrites nothing")
        for name, table in named.items():
            try:
                layout, found = _set_up(evaluator, name, table)
            except (NothingToProfile, MeasureError) as error:
                if tables or isinstance(error, Unavailable):
                    raise
                report(f"{table}: left out, as {error}")
                continue
            rules = count_of(sum(each.rules for each in found), "rule")
            report(f"{table}: {rules}, {layout.summary}")
            entries.append(_entry(name, table, layout))
            recommendations += found
    if not entries:
        raise UsageError("found no table with rows; name one with --table, or a schema with --schema")

    written, variable = (url, None) if "${" in url else _for_the_config(config.connections[CONNECTION].url, path.parent)
    for each in recommendations:
        rulesets.save(each.dataset, each.ruleset)
    connection = yaml.safe_dump({"connections": {CONNECTION: written}}, allow_unicode=True)
    path.write_text(_HEADER + connection + "\ndatasets:\n" + "\n".join(entries), "utf-8")
    own = (each for each in recommendations if each.dataset in named)
    return Starter(rulesets.folder, max(own, key=lambda each: each.rows), variable)


def _named(tables: Sequence[str]) -> dict[str, str]:
    """Each table under a name that suits both a dataset and a file."""
    if len(tables) > MOST_TABLES:
        raise UsageError(f"there are {len(tables)} tables, and init takes up to {MOST_TABLES}: pick some with --table")
    named: dict[str, str] = {}
    for table in dict.fromkeys(tables):
        name = re.sub(r"[^a-z0-9_]+", "_", table.lower()).strip("_")[:80] or "table"
        named[f"{name}_{len(named) + 1}" if name in named else name] = table
    return named


def _set_up(evaluator: Evaluator, name: str, table: str) -> tuple[Layout, list[Recommendation]]:
    """Each recommendation is under the name of its ruleset."""

    def dataset(name: str, **settings: Any) -> Dataset:
        return Dataset.model_validate(
            {"name": name, "connection": CONNECTION, "table": table, "checks": [_rules(name)], **settings}
        )

    whole = dataset(name, partition="none")
    with evaluator.session(whole) as session:
        layout = layout_of(session, whole)
    datasets = [dataset(name, **layout.settings)]
    if layout.also_whole:
        datasets.append(dataset(name + _WHOLE, partition="none", where=layout.settings.get("where")))
    return layout, [recommend(evaluator, each, layout.last, DAYS) for each in datasets]


def _rules(ruleset: str) -> dict[str, Any]:
    return {"name": "recommended", "type": "dqdl", "ruleset": ruleset}


def _entry(name: str, table: str, layout: Layout) -> str:
    """The dataset as the config holds it, under the reasons for its layout."""
    whole = [_rules(name + _WHOLE) | {"name": "whole_table", "scope": "table"}] * layout.also_whole
    settings = {"table": table, **layout.settings, "checks": [_rules(name), *whole, *layout.checks]}
    # A table or a column may be named like a variable.
    text = yaml.safe_dump({name: settings}, sort_keys=False, allow_unicode=True, width=_WIDTH).replace("${", "$${")
    comment = "".join(f"# {line}\n" for reason in layout.reasons for line in textwrap.wrap(reason, _WIDTH))
    return textwrap.indent(comment + text, "  ")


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
