import gc
import subprocess
import sys
from datetime import date

import pytest

import streamcheck
from streamcheck import Table
from tests.warehouses import DAY

NEXT = "2026-03-15"
STAFF = {"staff": {"table": "staff"}}
PIPELINES = """
import streamcheck

@streamcheck.transform
def earning(staff, at_least=0):
    return "SELECT * FROM {{ staff }} WHERE pay >= {{ at_least }} AND team <> :but", {"but": "none"}

@streamcheck.transform
def broken(staff):
    raise KeyError("oops")
"""


@pytest.fixture
def staffed(site):
    rows = [("ann", "ops", 10), ("o'neil", "ops", 20), ("5%", "dev", 30)]
    site.warehouse.create("staff", {"name": "text", "team": "text", "pay": "bigint"}, rows)
    site.write("pipelines.py", PIPELINES)
    return site


def query(site, sql, into="out", mode="replace_table", **args):
    site.write("q.sql", sql)
    return {"transform": "q.sql", "args": {**STAFF, **args}, "into": into, "mode": mode}


def test_transforms_chain_through_temporary_tables(staffed):
    staffed.write("count.sql", "SELECT team, COUNT(*) AS n FROM {{ rich }} GROUP BY team; -- done\n")
    results = staffed.run(
        {"transform": "pipelines:earning", "args": {**STAFF, "at_least": 20}},
        {"job": ["true"]},
        {"transform": "count.sql", "args": {"rich": {"table": "earning"}}, "name": "teams"},
        {"merge": "teams", "into": "headcount", "keys": "team"},
    )
    assert [(result.status, result.rows) for result in results] == [("ok", 2), ("ok", None), ("ok", 2), ("ok", 2)]
    assert staffed.rows("headcount") == [("dev", 1), ("ops", 1)]
    assert staffed.tables() == ["headcount", "staff"]


def test_values_are_bound_and_the_rest_is_left_alone(staffed):
    sql = """SELECT name, ':x ? $1 {}' AS odd FROM {{ staff }} -- it's for {{ ds }}
        WHERE name = {{ who }} OR name = '5%' OR name IN {{ more }} OR name IN ({{ more }})"""
    staffed.ok(query(staffed, sql, who="o'neil", more=["x' OR '1'='1", "y"]))
    assert staffed.rows("out") == [("o'neil", ":x ? $1 {}"), ("5%", ":x ? $1 {}")]
    assert "inside quotes" in staffed.refused(query(staffed, "SELECT '{{ who }}' AS a", who="' || 1 || '"))


@pytest.mark.parametrize("ds", ["{{ ds }}", "'{{ ds }}'"])
def test_a_result_with_the_date_replaces_only_that_date(staffed, ds):
    step = query(staffed, "SELECT COUNT(*) AS n, " + ds + " AS ds FROM {{ staff }}", mode=None)
    for day in (DAY, NEXT, DAY):
        staffed.ok(step, date=day)
    assert staffed.rows("out") == [(3, DAY), (3, NEXT)]


def test_the_datasets_table_and_filter(site):
    site.warehouse.create("t", {"id": "bigint", "ds": "date"}, [(1, DAY), (2, NEXT), (3, DAY)])
    site.write("q.sql", "SELECT * FROM {{ table }} WHERE {{ partition_filter }}")
    for day in (DAY, NEXT):
        site.ok({"transform": "q.sql", "into": "out"}, dataset={"table": "t", "where": "id < 3"}, date=day)
    assert site.rows("out") == [(1, DAY), (2, NEXT)]


def test_a_query_may_read_the_table_that_it_replaces(staffed):
    staffed.ok(query(staffed, "SELECT name, pay * 2 AS pay FROM {{ staff }} WHERE pay = 10", into="staff"))
    assert staffed.rows("staff", "name, pay") == [("ann", 20)]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELECT nothing_here FROM {{ staff }}", "nothing_here"),
        ("SELECT {{ staf }}", "did you mean 'staff'"),
        ("SELECT 1 AS a; DROP TABLE staff", "a transform runs one statement"),
        ("DELETE FROM {{ staff }}", "must be a query"),
    ],
)
def test_a_failure_leaves_the_old_table_and_skips_the_rest(staffed, sql, cause):
    staffed.warehouse.create("out", {"a": "bigint"}, [(1,)])
    first = {"transform": "pipelines:earning", "args": STAFF}
    results = staffed.run(first, query(staffed, sql), {"job": ["touch", "ran"]})
    assert [result.status for result in results] == ["ok", "error", "skipped"]
    assert cause in results[1].message
    assert (staffed.rows("out"), staffed.tables()) == ([(1,)], ["out", "staff"])
    assert not (staffed.folder / "ran").exists()


def test_a_slow_query_is_cancelled(site):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT COUNT(*) AS a FROM n"
    assert "timed out after 0.2 s" in site.refused({**query(site, endless), "timeout": 0.2})


def test_faults_in_a_function_say_where(site_on):
    site = site_on("sqlite")
    site.write("pipelines.py", PIPELINES)
    assert "KeyError: 'oops' (pipelines.py:10)" in site.refused({"transform": "pipelines:broken", "args": STAFF})
    assert "missing a required argument: 'staff'" in site.refused({"transform": "pipelines:broken"})
    site.write("pipelines.py", "def broken(): ...")
    assert "put @streamcheck.transform" in site.refused({"transform": "pipelines:broken"})


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_the_schema_defaults_to_the_first_tables(site_on, engine):
    site = site_on(engine)
    site.execute("CREATE SCHEMA hr", "CREATE TABLE hr.staff AS SELECT 1 AS id")
    hr = {"staff": {"table": "hr.staff"}}
    site.ok(query(site, "SELECT * FROM {{ staff }}", **hr))
    site.ok(
        query(site, "SELECT * FROM {{ staff }}", "known", **hr), others={"k": {"table": "known", "partition": "none"}}
    )
    assert "own input" in site.refused(query(site, "SELECT 2 AS id", "staff", **hr))
    copied = everything(Table("staff", site.warehouse.url, schema="hr"), output_table="copied")
    assert copied.schema == "hr"
    assert site.rows("hr.out") == site.rows("known") == site.rows("hr.copied") == [(1,)]


@streamcheck.transform
def everything(table):
    return "SELECT * FROM {{ table }}"


@streamcheck.transform
def joined(staff, bonus, since=date(2026, 3, 14)):
    return "SELECT s.name, b.amount, {{ since }} AS since FROM {{ staff }} s JOIN {{ bonus }} b ON b.name = s.name"


def frames():
    import pandas
    import polars
    import pyarrow

    data = {"name": ["ann", "zoe"], "amount": [1.5, None]}
    categories = pandas.DataFrame(data, index=[7, 8]).astype({"name": "category"})
    return [categories, polars.DataFrame(data), pyarrow.table(data)]


def test_plain_python_with_frames_and_temporary_tables(staffed):
    staff = Table("staff", connection=staffed.warehouse.url)
    for frame in frames():
        with joined(everything(staff), frame) as result:
            assert [(row["name"], row["amount"], str(row["since"])) for row in result.rows()] == [("ann", 1.5, DAY)]
            everything(result, output_table=Table("out"))
        with pytest.raises(streamcheck.StreamcheckError, match="closed"):
            result.rows()
    assert joined(staff, frames()[0][:0]).rows() == []
    gc.collect()
    assert (staffed.rows("out"), staffed.tables()) == ([("ann", 1.5, DAY)], ["out", "staff"])


def test_plain_python_lets_go_of_a_duckdb_file(site_on, monkeypatch):
    site = site_on("duckdb")
    site.warehouse.create("t", {"id": "bigint"}, [(1,)])
    monkeypatch.setenv("STREAMCHECK_CONFIG", str(site.warehouse.config({})))
    everything(everything(Table("t", connection="warehouse")), output_table="out")
    opening = "import duckdb, sys; print(duckdb.connect(sys.argv[1]).execute('FROM out').fetchall())"
    assert subprocess.check_output([sys.executable, "-c", opening, site.folder / "warehouse.duckdb"]) == b"[(1,)]\n"


def test_plain_python_needs_one_connection(tmp_path):
    with pytest.raises(streamcheck.UsageError, match="no connection"):
        everything(Table("t"))
    with pytest.raises(streamcheck.UsageError, match="one database"):
        joined(Table("a", f"sqlite:///{tmp_path}/a.db"), Table("b", f"sqlite:///{tmp_path}/b.db"))
    assert "hunter22" not in repr(Table("t", "postgresql://u:hunter22@127.0.0.1/x"))
