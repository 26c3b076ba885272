"""Guessing how a table is partitioned, and adding the checks that such a guess needs."""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from statistics import median
from typing import Any

from streamcheck.config.dataset import Dataset, Partitioning
from streamcheck.engines.catalogue import NUMERIC, TEMPORAL, Column, Kind
from streamcheck.engines.dialects import Dialect
from streamcheck.engines.errors import MeasureError, TimedOut, Unavailable
from streamcheck.engines.statement import Statement
from streamcheck.readers.definitions import Source, Template
from streamcheck.readers.session import Scope, Session
from streamcheck.recommend.profile import count_rows
from streamcheck.recommend.recommender import window
from streamcheck.values.calendar import YEARS, Partition
from streamcheck.values.errors import UsageError
from streamcheck.values.numbers import count_of
from streamcheck.values.privacy import words_of

DAYS = 56

# These name a table's partitions. `date` and `day` may be just a dimension's key.
_LOAD_NAMES = ("ds", "dt", "partition_date")
_PARTITION_NAMES = (*_LOAD_NAMES, "date", "day")
# A table with rows on fewer days than this has days off, such as weekends, rather than outages.
_NEARLY_EVERY_DAY = 0.9
_MOST_UNDATED = 0.1
_MOST_STAND_INS = 20
_FAR_MORE = 5  # times the rows a day
_LOADED_WITHIN = timedelta(days=3)
_AS_A_WHOLE = "checked as a whole, since no column holds dates, with rows on most days before its newest"

_ARRIVAL_WORDS = {"event", "load", "loaded", "ingested", "created", "inserted", "order", "ordered"}
_TIME_WORDS = {"date", "day", "dt", "at", "ts", "time", "timestamp"}
_EDIT_WORDS = {"updated", "modified", "changed", "edited", "deleted"}
_VERSION_WORDS = {"valid", "effective", "current", "expired"}
# A date that is changed later, or lies ahead, does not say when its row arrived.
_OTHER_WORDS = _EDIT_WORDS | {"last", "birth", "birthday", "dob", "due", "expires", "expiry", "end"}


@dataclass(frozen=True)
class TableSetup:
    """How a table is to be checked."""

    settings: dict[str, Any]
    last: Partition
    reasons: list[str] = field(default_factory=list)
    """Written above the dataset in the config, as comments."""
    checks: list[dict[str, Any]] = field(default_factory=list)
    """Checks to add to the contract and the monitor."""
    also_whole: bool = False
    """Whether a table that is checked by date needs rules for all of its rows too."""
    whole_clause: str = ""
    """Their `partition_clause`."""
    rows_a_day: float = 0
    """Of late. It is 0 unless rows come most days."""

    @property
    def summary(self) -> str:
        partition = self.settings["partition"]
        if partition == "none":
            return _AS_A_WHOLE
        return f"checked by {partition['column']}" + " and as a whole" * self.also_whole


def setup_of(session: Session, whole: Dataset) -> TableSetup:
    """`whole` is the table with `partition: none`. It stays so unless rows come most days, weekly or monthly."""
    scope = session.scope(Source.of(whole), whole.calendar.containing(datetime.now(UTC)))
    declared = map(scope.relation.column, scope.relation.partitioned_by[:1])
    likely = sorted(filter(_may_hold_dates, scope.relation.columns or ()), key=_unlikeliness)
    best = None
    for column in dict.fromkeys([*declared, *likely]):
        try:
            setup = _by_date(scope, whole, column)
        except (Unavailable, TimedOut):
            raise
        except MeasureError:
            continue  # it holds no dates after all
        if setup and not best and (column.name in scope.relation.partitioned_by or column.name.lower() in _LOAD_NAMES):
            return setup
        # Each day of a snapshot has all the old rows again, of which `created_at` would show only the few new ones.
        if setup and (not best or setup.rows_a_day > _FAR_MORE * best.rows_a_day > 0):
            best = setup
    return best or TableSetup({"partition": "none"}, scope.partition, [f"{_AS_A_WHOLE.capitalize()}."])


def _by_date(scope: Scope, whole: Dataset, column: Column) -> TableSetup | None:
    dated = _dated_rows(scope, column)
    settings: dict[str, Any] = {"partition": {"column": column.name}}
    settings |= {"where": f"{column.sql} IS NULL OR ({dated})"} if dated else {}
    dataset = Dataset.model_validate({"connection": whole.connection, "table": whole.table, **settings})
    by_date = scope.session.scope(Source.of(dataset), scope.partition)
    last = _newest_day(by_date, column, dated)
    days = list(counts := count_rows(scope.session, by_date.source, window(dataset, last, DAYS)))
    is_daily = len(days) > 2 and 2 * len(days) > (last.start - days[0].start).days
    is_declared = column.name in scope.relation.partitioned_by
    period = {} if is_daily or not days else _period_of(by_date, dataset, days, column)
    if not (is_daily or period or (days and (is_declared or column.name.lower() in _PARTITION_NAMES))):
        return None

    # A table is partitioned so that nobody has to pay for reading all of it.
    also_whole = not is_declared and (column.name.lower() not in _LOAD_NAMES or _is_edited(by_date, days))
    if period:
        settings["partition"] |= period
        last = Partitioning.model_validate(settings["partition"]).calendar.containing(last.start)
    rows, clause = median([*counts.values()][-7:]) if is_daily else 0, _there_by_then(by_date, column, dated)
    setup = TableSetup(settings, last, also_whole=also_whole, whole_clause=clause, rows_a_day=rows)
    if also_whole:
        setup.reasons.append(
            f"Checked by {column.name}, and also as a whole, since nothing proves that its old rows never change. "
            "If they never do, delete the check `whole_table`, which reads all of them on each run. "
            "Its `partition_clause` keeps an old date from failing for rows that came later. "
            "If it is a dimension, keep only that check and set `partition: none`."
        )
    elif is_declared:
        setup.reasons.append(f"Checked by {column.name}, by which the table is partitioned.")
    else:
        grain = period.get("grain", "day")
        setup.reasons.append(f"Checked by {column.name}, whose name says that each {grain} is loaded on its own.")
    if not period and len(days) < _NEARLY_EVERY_DAY * ((days[-1].start - days[0].start).days + 1):
        settings["allow_empty"] = True
        setup.checks.append({"name": "has_rows", "type": "sql", "sql": _has_rows(by_date, column, dated)})
        setup.reasons.append(
            "Some days have no rows, so a day may be empty, but `has_rows` fails if a whole year up to that day is."
        )

    # The rules for the whole table watch its NULLs, which may be usual there.
    undated = " OR ".join([f"{column.sql} IS NULL"] * (not also_whole) + [f"NOT ({dated})"] * bool(dated))
    if undated:
        strays = _count(scope, undated)
        if dated and strays > max(1, _MOST_UNDATED * _count(scope, "1 = 1")):
            return None
        sql = f"SELECT COUNT(*) FROM {{{{ table }}}} WHERE {undated}"
        limits = {"min_threshold": 0, "max_threshold": strays}
        setup.checks.append({"name": "undated_rows", "type": "threshold", "sql": sql, **limits})
        setup.reasons.append(
            f"A row with no date is in no partition, so `undated_rows` fails on any more than "
            f"today's {count_of(strays, 'row')}." + " `where` leaves out values that are no dates." * bool(dated)
        )
    return setup


def _period_of(scope: Scope, dataset: Dataset, days: list[Partition], column: Column) -> dict[str, str]:
    """The partition's settings if rows come on one day of each week, or of each month. `days` are the latest."""
    if len(days) <= 2:
        days = list(count_rows(scope.session, scope.source, window(dataset, days[-1], 2 * DAYS)))
    steps = list(pairwise(day.wall_start for day in days))
    if len(steps) >= 2 and all((later - earlier).days == 7 for earlier, later in steps):
        return {"grain": "week", "week_starts": f"{days[0].wall_start:%A}".lower()}
    if len(steps) >= 2 and all(
        (later.month - earlier.month) % 12 == 1 and (later - earlier).days >= 28 for earlier, later in steps
    ):
        return {"grain": "month"} | ({"format": "%Y%m%d"} if column.kind in NUMERIC else {})
    return {}


def _count(scope: Scope, condition: str) -> int:
    return int(scope.query(Statement(f"SELECT COUNT(*) FROM {scope.relation.sql} WHERE {condition}")).rows[0][0])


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


def _between(scope: Scope, column: Column, first: str, after_last: str, dated: str | None) -> str:
    """Picks the rows of a range of days, each given as a Jinja expression for its ISO text."""
    assert scope.partition_filter
    kind = scope.partition_filter.dates.column.kind
    digits_only = " | replace('-', '')" * (kind in NUMERIC)
    low, high = (_start_of(f"{{{{ {day}{digits_only} }}}}", kind, scope.dialect) for day in (first, after_last))
    return f"{column.sql} >= {low} AND {column.sql} < {high}" + f" AND {dated}" * bool(dated)


def _start_of(day: str, kind: Kind, dialect: Dialect) -> str:
    """A literal of the column's own type, since not every engine compares a date with a time."""
    if kind in ("timestamp", "timestamptz") and not dialect.dates_are_text:
        return (dialect.timestamp if kind == "timestamp" else dialect.utc_timestamp).format(f"{day} 00:00:00")
    return day if kind in NUMERIC else dialect.date.format(day) if kind in TEMPORAL else f"'{day}'"


def _newest_day(scope: Scope, column: Column, dated: str | None) -> Partition:
    """The newest that has rows and has ended, or else today. Stand-ins such as 9999-12-31 do not count."""
    ended = scope.render(Template.of(_between(scope, column, f"'{YEARS[0]}-01-01'", "ds", dated)))
    [(newest,)] = scope.query(Statement(f"SELECT MAX({column.sql}) FROM {scope.relation.sql} WHERE {ended}")).rows
    try:
        return scope.source.calendar.parse(str(newest)[:10])
    except UsageError:
        return scope.partition


def _has_rows(scope: Scope, column: Column, dated: str | None) -> str:
    """Rows with no date, or with a stand-in for one, must not make an emptied table look filled."""
    year = _between(scope, column, "macros.ds_add(ds, -366)", "tomorrow_ds", dated)
    first_row = scope.dialect.limited(f"SELECT 1 AS one FROM {{{{ table }}}} WHERE {year}", 1)
    return f"SELECT COUNT(*) FROM ({first_row}) t"


def _there_by_then(scope: Scope, column: Column, dated: str | None) -> str:
    """Leaves out only the days that have ended since the partition, so a run on time sees every row."""
    since = _between(scope, column, "next_ds", "macros.datetime.utcnow() | ds", dated)
    return f"{column.sql} IS NULL OR NOT ({since})"


def _is_edited(scope: Scope, days: list[Partition]) -> bool:
    """Whether rows may change after their day: a column's name says so, or older rows hold dates from well after it."""
    columns = scope.relation.columns or ()
    if any((_EDIT_WORDS | _VERSION_WORDS).intersection(words_of(column.name)) for column in columns):
        return True

    def after(day: Partition, by: timedelta, column: Column) -> str:
        return f"{column.sql} >= {_start_of(str(day.wall_start.date() + by), column.kind, scope.dialect)}"

    def some_row(condition: str, among: list[Partition]) -> bool:
        return bool(count_rows(scope.session, scope.source.narrowed(Template(condition)), among))

    def lies_ahead(column: Column) -> bool:
        """Even in the newest rows, as a day of check-in does. One years ahead is a stand-in for "not yet"."""
        soon, far = (after(days[-1], by, column) for by in (_LOADED_WITHIN, timedelta(days=366)))
        return some_row(f"{soon} AND NOT ({far})", days[-1:])

    older, times = days[: len(days) // 2 + 1], [c for c in columns if c.kind in TEMPORAL and not lies_ahead(c)]
    return bool(times) and some_row(" OR ".join(after(older[-1], _LOADED_WITHIN, column) for column in times), older)


def _may_hold_dates(column: Column) -> bool:
    words = words_of(column.name)
    is_named_so = column.name.lower() in _PARTITION_NAMES or not _TIME_WORDS.isdisjoint(words[-1:])
    can_spell_one = column.kind in ("text", "integer", "unknown") and is_named_so
    return (column.kind in TEMPORAL or can_spell_one) and _OTHER_WORDS.isdisjoint(words)


def _unlikeliness(column: Column) -> tuple[int, bool, bool]:
    name = column.name.lower()
    rank = _PARTITION_NAMES.index(name) if name in _PARTITION_NAMES else len(_PARTITION_NAMES)
    return rank, _ARRIVAL_WORDS.isdisjoint(words_of(column.name)), column.kind != "date"
