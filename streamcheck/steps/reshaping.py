"""Changing a table's columns without losing its grants, indexes and triggers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from streamcheck.engines.catalogue import Column
from streamcheck.steps.write_connection import StoredTable, WriteConnection


def remake(conn: WriteConnection, table: StoredTable, columns: Sequence[Column]) -> StoredTable:
    """The table with these columns and no rows."""
    if not conn.ask(conn.engine.is_furnished, table):
        with _dropped(conn, table):
            return conn.create(table, columns)
    old, new = ({column.sql: column.type for column in each} for each in (table.columns, columns))
    changes = [
        *(f"DROP COLUMN {name}" for name in old if name not in new),
        *(f"ADD COLUMN {name} {new[name]}" for name in new if name not in old),
        *(f"ALTER COLUMN {name} TYPE {new[name]} USING NULL" for name in old if new.get(name, old[name]) != old[name]),
    ]
    conn.change(f"DELETE FROM {table.sql}")
    conn.rows(f"ALTER TABLE {table.sql} {', '.join(changes)}")
    return conn.described(table)


def extend(
    conn: WriteConnection,
    table: StoredTable,
    wider: Mapping[Column, Column],
    extra: Sequence[Column],
    staying: str = "1 = 1",
) -> StoredTable:
    """The table with other types for some of its columns, and with further ones. Rows not `staying` may be blanked."""
    if wider and not conn.engine.enforces_types:  # SQLite cannot change a column's type
        copy = conn.create_temporary(table.label, table.columns)
        conn.change(f"INSERT INTO {copy.sql} SELECT * FROM {table.sql}")
        with _dropped(conn, table):
            conn.create(table, [wider.get(column, column) for column in table.columns])
            conn.change(f"INSERT INTO {table.sql} SELECT * FROM {copy.sql}")
        conn.rows(f"DROP TABLE {copy.sql}")
    else:
        for old, new in wider.items():
            value = f"CAST({conn.cast(old, new)} AS {new.type})"
            value = f"CASE WHEN {staying} THEN {value} END" if old.kind == "text" else value
            conn.rows(f"ALTER TABLE {table.sql} ALTER COLUMN {old.sql} TYPE {new.type} USING {value}")
    for column in extra:
        conn.rows(f"ALTER TABLE {table.sql} ADD COLUMN {conn.dialect.quote(column.name)} {column.type}")
    return conn.described(table) if wider or extra else table


@contextmanager
def _dropped(conn: WriteConnection, table: StoredTable) -> Iterator[None]:
    """The block creates the table again."""
    indexes_and_triggers = conn.ask(conn.engine.indexes_and_triggers, table)
    conn.rows(f"DROP TABLE {table.sql}")
    yield
    for (statement,) in indexes_and_triggers:
        conn.rows(str(statement))
