"""Finding a database's tables, and guessing how each is partitioned."""

import re
from datetime import UTC, datetime

from sqlalchemy import inspect
from sqlalchemy.exc import SQLAlchemyError

from streamcheck.engines.catalogue import TEMPORAL, Column, Relation
from streamcheck.engines.database import Database
from streamcheck.metrics.measure import measure
from streamcheck.metrics.statistics import Extreme
from streamcheck.readers.definitions import Source
from streamcheck.readers.session import Session
from streamcheck.values.calendar import YEARS, Partition
from streamcheck.values.errors import UsageError
from streamcheck.values.privacy import words_of

PARTITION_NAMES = ("ds", "dt", "partition_date", "date", "day")

_SYSTEM_SCHEMA = re.compile(r"information_schema|performance_schema|pg_.*|mysql|sys|system|temp", re.IGNORECASE)
_ARRIVAL_WORDS = {"event", "load", "loaded", "ingested", "created", "inserted", "order", "ordered"}
_TIME_WORDS = {"date", "day", "dt", "at", "ts", "time", "timestamp"}
_EDIT_WORDS = {"updated", "modified", "changed", "edited", "deleted"}
# A date that is changed later, or lies ahead, does not say when its row arrived.
_OTHER_WORDS = _EDIT_WORDS | {"last", "birth", "birthday", "dob", "due", "expires", "expiry", "end"}


def table_names(database: Database, schema: str | None) -> list[str]:
    """Those of `schema`. By default those of the connection's own, or of every other if that has none."""

    def spelt(*parts: str | None) -> str:
        return ".".join(p if re.fullmatch(r"[a-z_][a-z0-9_]*", p) else database.dialect.quote(p) for p in parts if p)

    with database.hold():
        database.connect(database.engine).close()
        try:
            catalogue = inspect(database.engine)
            names = [
                spelt(schema, table) for table in catalogue.get_table_names(schema or catalogue.default_schema_name)
            ]
            if not names and not schema:
                others = [name.split(".") for name in catalogue.get_schema_names()]
                names = [
                    spelt(*other, table)
                    for other in others
                    if not any(map(_SYSTEM_SCHEMA.fullmatch, other))
                    for table in catalogue.get_table_names(".".join(other))
                ]
        except SQLAlchemyError as error:
            raise database.explain_error(error, schema or "") from None
    return sorted(names)


def date_columns(relation: Relation) -> list[Column]:
    """The columns that could partition a table, likeliest first."""
    return sorted(filter(_may_hold_dates, relation.columns or ()), key=_unlikeliness)


def is_edited(relation: Relation) -> bool:
    """Whether a column's name says that rows change after they are written."""
    return any(not _EDIT_WORDS.isdisjoint(words_of(column.name)) for column in relation.columns or ())


def newest_day(session: Session, source: Source) -> Partition | None:
    """The newest that has ended, unless all rows are today's."""
    calendar, column = source.calendar, str(source.column)
    today = calendar.containing(datetime.now(UTC))
    ends = [Extreme(source.whole(), column, function="MIN"), Extreme(source.whole(), column, function="MAX")]
    measured = measure(session, {today: ends})[today]
    try:
        oldest, newest = (calendar.parse(_within_years(str(measured[metric.key])[:10])) for metric in ends)
    except UsageError:
        return None
    return min(newest, calendar.previous(today)) if oldest < today else newest


def _within_years(day: str) -> str:
    """Stand-ins such as 9999-12-31 and 0001-01-01 do not make a column any less one of dates."""
    day = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", day)
    is_spelt_out = re.fullmatch(r"\d{4}-\d\d-\d\d", day)
    return min(max(day, f"{YEARS[0]}-01-01"), f"{YEARS[-1]}-12-31") if is_spelt_out else day


def _may_hold_dates(column: Column) -> bool:
    words = words_of(column.name)
    is_named_so = column.name.lower() in PARTITION_NAMES or not _TIME_WORDS.isdisjoint(words[-1:])
    can_spell_one = column.kind in ("text", "integer", "unknown") and is_named_so
    return (column.kind in TEMPORAL or can_spell_one) and _OTHER_WORDS.isdisjoint(words)


def _unlikeliness(column: Column) -> tuple[int, bool, bool]:
    name = column.name.lower()
    rank = PARTITION_NAMES.index(name) if name in PARTITION_NAMES else len(PARTITION_NAMES)
    return rank, _ARRIVAL_WORDS.isdisjoint(words_of(column.name)), column.kind != "date"
