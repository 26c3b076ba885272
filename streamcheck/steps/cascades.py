"""Refusing a write that changes or deletes further rows, through a foreign key, a trigger, a rule or inheritance."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from streamcheck.steps.errors import StepError
from streamcheck.steps.write_connection import StoredTable, WriteConnection

_MAY_REACH = (
    "SELECT 1 FROM pg_class WHERE oid = to_regclass({quoted}) AND (relhastriggers OR relhasrules OR relhassubclass)"
)
# The partitions of a table are that table, and have no name here.
_CHANGED = (
    "SELECT CASE WHEN relid = to_regclass({quoted}) OR relid IN (SELECT relid FROM pg_partition_tree({quoted})) "
    "THEN '' ELSE relid::regclass::text END, n_tup_upd + n_tup_del FROM pg_stat_xact_user_tables "
    "WHERE n_tup_upd + n_tup_del > 0 AND schemaname NOT LIKE 'pg_temp%'"
)


@contextmanager
def confined(conn: WriteConnection, table: StoredTable, *, cascade: bool = False) -> Iterator[None]:
    """The block writes to `table`. Rows that triggers add elsewhere, as to a log, are no harm."""
    if cascade or conn.engine.name == "duckdb":  # which has neither cascades nor triggers
        yield
    elif conn.engine.name == "sqlite":
        with _watching_triggers(conn, table):
            yield
    elif conn.ask(_MAY_REACH, table):
        before, own = _changed(conn, table), conn.changed
        yield
        conn.rows("SET CONSTRAINTS ALL IMMEDIATE")  # deferred triggers would fire only at the commit
        beyond = _changed(conn, table) - before - Counter({"": conn.changed - own})
        if beyond:
            raise _reaches(table, max(beyond) or table.label)
    else:
        yield


def _changed(conn: WriteConnection, table: StoredTable) -> Counter[str]:
    """How many rows of each table PostgreSQL has lately seen this connection update or delete."""
    if conn.rows("SHOW track_counts") != [("on",)]:
        raise StepError(f"track_counts is off, so what writing {table.label} reaches is unknown: write `cascade: true`")
    counts: Counter[str] = Counter()
    for name, rows in conn.ask(_CHANGED, table):
        counts[name] += rows
    return counts


@contextmanager
def _watching_triggers(conn: WriteConnection, table: StoredTable) -> Iterator[None]:
    """SQLite asks about each trigger's statements as it prepares ours. Its foreign keys are off."""
    reached: list[str] = []

    def authorize(action: int, name: str, _column: str, _database: str, trigger: str | None) -> int:
        # Updating its own table is the only way for a trigger to fill in a column.
        harms = action == sqlite3.SQLITE_DELETE or (action == sqlite3.SQLITE_UPDATE and name != table.parts[-1])
        if trigger and harms:
            reached.append(name)
        return sqlite3.SQLITE_OK

    conn.connection.set_authorizer(authorize)
    try:
        yield
    finally:
        conn.connection.set_authorizer(None)
    if reached:
        raise _reaches(table, reached[0])


def _reaches(table: StoredTable, other: str) -> StepError:
    return StepError(
        f"writing {table.label} would also change or delete rows of {other}, through a foreign key, a trigger or "
        "inheritance; publish with a `merge`, which deletes nothing, or write `cascade: true` if that is meant"
    )
