"""How `init` sets a table up. Where the data does not prove a choice, it takes the one under which more can fail."""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from streamcheck.config.dataset import Dataset
from streamcheck.measure.catalogue import NUMERIC, Column
from streamcheck.measure.database import Statement
from streamcheck.measure.definitions import Source, Template
from streamcheck.measure.errors import MeasureError, TimedOut, Unavailable
from streamcheck.measure.scope import Scope
from streamcheck.measure.session import Session
from streamcheck.runs.recommend.discovery import PARTITION_NAMES, date_columns, is_edited, newest_day
from streamcheck.runs.recommend.recommender import window
from streamcheck.runs.recommend.sample import count_rows
from streamcheck.values.numbers import count_of
from streamcheck.values.partitions import Partition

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
