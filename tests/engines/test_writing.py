"""What a write would silently change, in a value or in another table."""

from contextlib import closing, contextmanager

import pytest

from streamcheck.engines.errors import WriteError
from streamcheck.engines.writing import WriteConnection


@contextmanager
def writing(warehouse):
    with warehouse.load({}) as project:
        conn = WriteConnection(project.evaluator.databases.get("warehouse"), "Europe/Berlin")
        with closing(conn), conn.transaction():
            yield conn


# The engines, a column's type, the target's type, a value that fits it, and one that does not.
CASES = [
    ("duckdb postgres", "DOUBLE PRECISION[]", "INTEGER[]", "ARRAY[1, 2]", "ARRAY[0.4, 2]"),
    ("duckdb", "STRUCT(a INT, b TEXT)", "STRUCT(a INT)", "{a: 1, b: NULL}", "{a: 1, b: 'x'}"),
    ("duckdb postgres sqlite", "INTEGER", "BOOLEAN", "1", "2"),
    ("duckdb postgres", "TIMESTAMPTZ", "TIMESTAMP", "'2026-10-25 02:30:00+01'", "'2026-10-25 02:30:00+02'"),
    ("duckdb postgres", "TIMESTAMPTZ", "TIMESTAMP(3)", "'2026-03-14 00:00:01.002'", "'2026-03-14 00:00:01.0021'"),
    ("duckdb", "TIMESTAMP_NS", "TIMESTAMP", "'2026-03-14 00:00:01.000002'", "'2026-03-14 00:00:01.0000021'"),
    ("duckdb postgres", "TIMESTAMP", "TIMESTAMP(0)", "'infinity'", "'2026-03-14 00:00:01.5'"),
    ("duckdb postgres", "TIMESTAMP", "DATE", "'2026-03-14'", "'2026-03-14 00:00:01'"),
]


@pytest.mark.parametrize("engine", ["duckdb", "postgres", "sqlite"])
def test_just_the_values_that_a_type_would_change_are_found(new_warehouse, engine):
    with writing(new_warehouse(engine)) as conn:
        for _, own, wanted, fits, changes in (case for case in CASES if engine in case[0]):
            table = conn.create_temporary(
                "t", [conn.column("fits", "INT"), conn.column("a", own), conn.column("b", wanted)]
            )
            conn.change(f"INSERT INTO {table.sql} (fits, a) VALUES (1, {fits}), (0, {changes}), (1, NULL)")
            loss = conn.dialect.loss(*table.columns[1:])
            assert conn.rows(f"SELECT fits FROM {table.sql} WHERE {loss}") == [(0,)], (own, wanted)


def test_a_nested_value_goes_into_a_text_column_as_json(new_warehouse):
    with writing(new_warehouse("duckdb")) as conn:
        text = conn.cast(conn.column("a", "STRUCT(b VARCHAR)"), conn.column("", "VARCHAR"))
        assert conn.rows(f"SELECT {text} FROM (SELECT {{b: 'x'}} AS a)") == [('{"b":"x"}',)]


def delete(sqlite, key, **options):
    with writing(sqlite) as conn, conn.confined(conn.existing("dim"), **options):
        conn.change(f"DELETE FROM dim WHERE id = {key}")


def test_a_write_to_sqlite_makes_no_new_orphans(sqlite):
    sqlite.execute(
        "CREATE TABLE dim (id INT PRIMARY KEY, code INT)",
        "CREATE TABLE child (id INT REFERENCES DIM (id))",
        "CREATE TABLE loose (code INT REFERENCES dim (code))",
        "INSERT INTO dim VALUES (1, 1), (2, 2)",
        "INSERT INTO child VALUES (1), (9)",
    )
    with pytest.raises(WriteError, match="would break a foreign key of child"):
        delete(sqlite, 1)
    delete(sqlite, 2)
    assert sqlite.execute("SELECT id FROM dim") == [(1,)]
    delete(sqlite, 1, cascade=True)
    assert sqlite.execute("SELECT id FROM dim") == []
