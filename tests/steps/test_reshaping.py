"""What others have added to a table outlasts a change of its columns."""

import pytest

INDEXES = {
    "sqlite": "SELECT name FROM sqlite_master WHERE type = 'index'",
    "duckdb": "SELECT index_name FROM duckdb_indexes()",
    "postgresql": "SELECT indexname FROM pg_indexes WHERE tablename = 't'",
}


def test_an_index_stays(site):
    site.replace("id,code,old\n1,2,3\n")
    site.execute("CREATE INDEX by_id ON t (id)")
    site.replace("id,code,new\n4,x,y\n")
    assert site.rows("t") == [(4, "x", "y")]
    assert site.execute(INDEXES[site.warehouse.engine]) == [("by_id",)]


def test_sqlite_widens_a_column_without_losing_or_firing_a_trigger(site_on):
    site = site_on("sqlite")
    site.load("id\n1\n", dataset={"table": "t"})
    site.execute(
        "CREATE TABLE seen (id)", "CREATE TRIGGER note AFTER INSERT ON t BEGIN INSERT INTO seen VALUES (new.id); END"
    )
    site.load("id\n007\n", dataset={"table": "t"}, date="2026-03-15")
    assert site.rows("seen") == [("007",)]


def test_grants_and_views_stay(site_on):
    site = site_on("postgres")
    site.replace("id,zip,old\n1,00501,x\n")
    site.execute("GRANT SELECT ON t TO PUBLIC")
    site.replace("id,zip\nA1,00501\n")
    site.execute("CREATE VIEW v AS SELECT id, zip FROM t")
    site.replace("id,zip,more\n2,90210,x\n")
    assert site.rows("v") == [("2", "90210")]
    assert site.execute("SELECT has_table_privilege('public', 't', 'SELECT')") == [(True,)]


def test_a_users_table_keeps_its_key_when_a_transform_adds_a_column(site):
    site.execute("CREATE TABLE t (id INTEGER PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    site.write("q.sql", "SELECT 1 AS id, 2 AS more")
    site.ok({"transform": "q.sql", "into": "t", "mode": "replace_table"})
    assert site.rows("t") == [(1, 2)]
    with pytest.raises(Exception, match=r"(?i)constraint"):
        site.execute("INSERT INTO t VALUES (1, 3)")
