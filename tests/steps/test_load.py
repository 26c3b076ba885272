import duckdb
import pytest

from streamcheck.steps import loading
from streamcheck.steps.run import RetryableFailure
from streamcheck.values.time_limit import Cancelled
from tests.services.server import free_port
from tests.steps.conftest import WHOLE, on_one_engine
from tests.warehouses import DAY

NEXT = "2026-03-15"
OWN = {"table": "t"}
HOURS = (f"{DAY}T05", f"{DAY}T06")
BERLIN_HOURS = {"column": "at", "grain": "hour", "timezone": "Europe/Berlin"}


def test_values_arrive_as_the_file_has_them(site):
    text = 'id,zip,price,day,at,note\n1,00501,1.50,2026-03-14,2026-03-14T10:30:00,"a,""b""\nc"\n2,90210,,,,\\.\n'
    assert site.replace(text).rows == 2
    assert site.rows("t") == [
        (1, "00501", 1.5, DAY, f"{DAY} 10:30:00", 'a,"b"\nc'),
        (2, "90210", None, None, None, "\\."),
    ]


def test_one_column_keeps_its_nulls_and_its_end_of_data_marks(site):
    site.replace('word\n\\.\n""\n\nlast\n')
    assert site.rows("t") == [("\\.",), ("last",), (None,), (None,)]


@on_one_engine
def test_replace_table_replaces_all_rows(site):
    site.replace("id\n1\n2\n")
    site.replace("id\n3\n", date=NEXT)
    assert site.rows("t") == [(3,)]


@pytest.mark.parametrize(
    ("warehouse", "partition"),
    [("postgres", {}), ("duckdb", {}), ("sqlite", {"partition": "none"})],
    indirect=["warehouse"],
)
def test_other_dates_stay_by_default_and_a_rerun_doubles_nothing(site, partition):
    site.load(f"id,ds\n1,{DAY}\n2,{DAY}\n", dataset=partition)
    site.load(f"id,ds\n3,{NEXT}\n", date=NEXT, dataset=partition)
    site.load(f"id,ds\n2,{DAY}\n", dataset=partition)
    assert site.rows("t") == [(2, DAY), (3, NEXT)]


@pytest.mark.parametrize(
    ("warehouse", "partition", "dates"),
    [
        ("duckdb", {"column": "Day", "format": "%d/%m/%Y"}, (DAY, NEXT)),
        ("postgres", {"grain": "hour", "hour_column": "hr"}, HOURS),
        *((engine, BERLIN_HOURS, HOURS) for engine in ("sqlite", "duckdb", "postgres")),
    ],
    indirect=["warehouse"],
)
def test_rows_without_a_date_get_the_runs(site, partition, dates):
    site.write("in.csv", "id\n1\n2\n")
    check = {"type": "table", "checks": {"two": {"check_statement": "COUNT(*) = 2"}}}
    dataset = {"table": "t", "partition": partition, "before": [{"load": "in.csv", "into": "t"}], "checks": [check]}
    with site.warehouse.load({"d": dataset}) as project:
        assert [project.run("d", date).status for date in (*dates, dates[0])] == ["pass"] * 3
    assert len(site.rows("t")) == 4


@on_one_engine
def test_another_datasets_table_is_partitioned_its_way(site):
    others = {"sales": {"table": "t", "partition": {"column": "day"}}}
    site.load(f"id,day\n1,{DAY}\n", others=others)
    site.load(f"id,day\n2,{NEXT}\n", date=NEXT, others=others)
    assert site.rows("t") == [(1, DAY), (2, NEXT)]


@on_one_engine
def test_rows_of_another_date_are_refused(site):
    site.load(f"id,ds\n1,{DAY}\n")
    mixed = f"id,ds\n2,{DAY}\n3,{NEXT}\n4,\n"
    assert "2 of the 3 rows" in site.load(mixed, expect="refused")
    assert site.rows("t") == [(1, DAY)]
    assert site.load(mixed, step={"mode": "replace_table"}).rows == 3


@pytest.mark.parametrize("mode", [None, "replace_table"])
@on_one_engine
def test_where_narrows_what_is_deleted_and_written(site, mode):
    site.warehouse.create("t", {"id": "bigint", "region": "text", "ds": "date"}, [(1, "us", DAY), (2, "eu", DAY)])
    eu = {"dataset": {**OWN, "where": "region = 'eu' OR region = 'uk'"}, "step": {"mode": mode}}
    site.load("id,region\n3,eu\n", **eu)
    assert "region = 'eu'" in site.load("id,region\n4,us\n", expect="refused", **eu)
    assert site.rows("t", "id") == [(1,), (3,)]


@on_one_engine
def test_where_also_guards_other_tables_that_have_its_columns(site):
    site.warehouse.create("shared", {"id": "bigint", "region": "text"}, [(1, "us"), (2, "eu")])
    eu = {**OWN, "where": "region = 'eu'"}
    site.replace("id,region\n3,eu\n", "shared", dataset=eu)
    site.replace("id\n4\n", "lookup", dataset=eu)
    assert (site.rows("shared", "id"), site.rows("lookup")) == ([(1,), (3,)], [(4,)])


def test_a_users_table_keeps_its_definition(site):
    site.execute("CREATE TABLE t (serial_number INTEGER PRIMARY KEY, code TEXT, paid BOOLEAN, src TEXT DEFAULT 'x')")
    site.replace("CODE;Serial Number;paid\n1.50;007;yes\n")
    result = site.replace("CODE;Serial Number;paid\n1.50;007;yes\n2;8.0;no\n")
    assert site.rows("t") == [(7, "1.50", True, "x"), (8, "2", False, "x")]
    assert "not given: src" in result.message
    site.replace("serial_number\n1\n1\n", expect="refused")
    assert len(site.rows("t")) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,day\n1,2026-03-14\nx,2026-03-14\n", "in.csv, line 3: a value in the column 'id' is not a whole number"),
        ("id,day\n1,2026-03-14\n\n2.5,2026-03-14\n", "line 4: a value in the column 'id'"),
        ("id,day\n1,2026-02-30\n", "line 2: a value in the column 'day' is not a date"),
        ("id,day\n1,2026-03-14 10:00\n", "is not a date"),
        ("id,day\n1,01/02/2026\n", "date_format"),
        ("id,day\n1,2026-03-14\n2\n", "line 3: the row has 1 field"),
        ("ident,day\n1,2026-03-14\n", "has 'ident', which t does not, and lacks 'id'"),
        ("Ann,Leeds\nBob,York\n", "in.csv has none of the columns of t; if it has no header"),
        ("", "is empty"),
    ],
)
def test_a_bad_file_leaves_the_old_rows(site_on, text, cause):
    site = site_on("sqlite")  # which would take anything
    site.warehouse.create("t", {"id": "bigint", "day": "date"}, [(9, DAY)])
    assert cause in site.replace(text, expect="refused")
    assert site.rows("t") == [(9, DAY)]


def test_a_table_that_a_step_made_follows_its_files(site):
    site.replace("id,amount\n1,oops\n")
    site.replace("ID,amount,more\n2,5,x\n")
    assert site.rows("t", "id, amount, more") == [(2, 5, "x")]


def test_columns_widen_to_hold_a_later_date(site):
    site.load("id,zip,price\n1,90210,5\n", dataset=OWN)
    site.load("id,zip,price,note\n2,00501,5.25,new\n", date=NEXT, dataset=OWN)
    site.load("id,zip,price\n3,10001,0.125\n", date="2026-03-16", dataset=OWN)
    assert "line 3: a value in the column 'id'" in site.load(
        "id,zip,price\n01,1,1\nabc,1,1\n", dataset=OWN, expect="refused"
    )
    assert site.rows("t", "id, zip, price, note") == [
        (1, "90210", 5, None),
        (2, "00501", 5.25, "new"),
        (3, "10001", 0.125, None),
    ]


def test_parquet_and_json_lines(site):
    with duckdb.connect() as writer:
        for name, kind in (("a.parquet", "parquet"), ("a.jsonl", "json")):
            query = "SELECT 1 AS id, '007' AS code, '' AS blank, DATE '2026-03-14' AS day, {'tags': ['x']} AS extra"
            writer.execute(f"COPY ({query}) TO '{site.folder / name}' (FORMAT {kind})")
            site.ok({"load": name, "into": kind + "_rows", **WHOLE})
            assert site.rows(kind + "_rows", "id, code, blank, day") == [(1, "007", "", DAY)]
            assert "x" in str(site.rows(kind + "_rows", "extra"))


@on_one_engine
@pytest.mark.parametrize("sample_above", [0, loading.SAMPLE_ABOVE_BYTES])
@pytest.mark.parametrize("line", ["null", "7"])
def test_a_line_that_is_no_object_is_refused(site, monkeypatch, sample_above, line):
    monkeypatch.setattr(loading, "SAMPLE_ABOVE_BYTES", sample_above)
    site.write("a.jsonl", '{"id": 1}\n' * 20_000 + line + '\n{"id": 2}\n')
    assert "a.jsonl, line 20001: not a JSON object" in site.refused({"load": "a.jsonl", "into": "t", **WHOLE})
    assert site.tables() == []


@on_one_engine
def test_a_glob_with_the_date_in_its_folder(site):
    site.write(f"lake/ds={DAY}/a.csv", "id,name\n1,a\n")
    site.write(f"lake/ds={DAY}/b.csv", "NAME;ID\nb;2\n")
    site.write(f"lake/ds={DAY}/_SUCCESS", "")
    site.ok({"load": "lake/ds={{ ds }}/", "into": "t"})
    assert site.rows("t") == [(1, "a", DAY), (2, "b", DAY)]
    assert "no file matches lake/ds=2026-03-15/" in site.refused({"load": "lake/ds={{ ds }}/", "into": "t"}, date=NEXT)


@pytest.mark.parametrize(("last", "row"), [("7,1.5,", (7, 1.5, None)), ("007,1.125,x", ("007", 1.125, "x"))])
def test_a_large_file_may_differ_from_its_first_rows(site, monkeypatch, last, row):
    monkeypatch.setattr(loading, "SAMPLE_ABOVE_BYTES", 0)
    start = "id,price,note\n" + "1000,9.5,\n" * 12_000
    assert site.replace(f"{start}{last}\n").rows == 12_001
    assert site.rows("t WHERE price < 9") == [row]
    assert "line 12002: the row has 4 fields" in site.replace(f"{start}1,2,3,4\n", expect="refused")
    assert site.rows("t", "COUNT(*)") == [(12_001,)]


@on_one_engine
def test_an_older_date_does_not_replace_what_a_newer_one_published(site):
    site.replace("id\n2\n", date=NEXT)
    old = {"newer_published": NEXT}
    assert f"newer date {NEXT}" in site.replace("id\n1\n", expect="refused", **old)
    assert f"newer date {NEXT}" in site.replace("id\n1\n", expect="refused", phase="before", **old)
    assert site.rows("t") == [(2,)]
    site.replace("id\n1\n", force=True, **old)
    site.load("id\n1\n", step={"force": True, **WHOLE}, **old)
    site.replace("id\n1\n", phase="before", dataset={"on_pass": [{"merge": "t", "into": "u", "keys": "id"}]}, **old)
    for _ in range(2):
        site.load("id\n1\n", "t_{{ ds_nodash }}", **old)
        site.load(f"id,ds\n1,{DAY}\n", "dated", **old)


def test_a_run_that_lost_its_lease_commits_nothing(site):
    def lost():
        raise Cancelled("someone else has the dataset")

    site.replace("id\n1\n")
    with pytest.raises(Cancelled):
        site.replace("other\n2\n", confirm_lease=lost)
    assert site.rows("t", "id") == [(1,)]


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_names_are_quoted_and_a_missing_schema_is_made(site_on, engine):
    site, long = site_on(engine), "How satisfied were you with the delivery of your order, all in all?"
    for _ in range(2):
        site.replace(f'order,"a""; DROP TABLE x; --",100%,"{long}"\n1,2,3,4\n', 'raw."My Table"')
    assert site.rows('raw."My Table"') == [(1, 2, 3, 4)]


def test_an_unreachable_database_is_worth_retrying(site_on):
    site = site_on("sqlite")
    site.warehouse.url = f"postgresql://user:hunter22@127.0.0.1:{free_port()}/shop"
    [result] = site.load("id\n1\n", expect="run")
    assert isinstance(result, RetryableFailure)
    assert result.message.startswith("unavailable: ")
    assert "hunter22" not in result.message


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_a_number_is_not_rounded_to_fit(site_on, engine, monkeypatch):
    site = site_on(engine)
    site.execute("CREATE TABLE t (id BIGINT, price NUMERIC(10, 2))")
    site.replace("id,price\n1,1.250\n2,0.30000000000000004\n")
    site.replace("id,price\n1,1.239\n", "s")
    assert "'price' that the type" in site.refused({"merge": "s", "into": "t", "keys": "id"})
    monkeypatch.setattr(loading, "SAMPLE_ABOVE_BYTES", 0)
    late = "id,price\n" + "1,9.5\n" * 10_001 + "2,1.239\n"
    assert "'price' that the type" in site.replace(late, expect="refused")
    assert site.rows("t") == [(1, 1.25), (2, 0.3)]


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("timestamp", ["2026-03-12 10:00:00", "2026-03-13 10:00:00"], f"{DAY} 10:00:00"),
        ("bigint", [20260313], 20260314),
        ("date", [None, "2026-03-13"], DAY),
    ],
)
def test_a_partition_column_has_to_be_named(site_on, kind, old, new):
    site = site_on("postgres")
    site.warehouse.create("t", {"seen": kind}, [(value,) for value in old])
    assert "`partition_column`" in site.load(f"seen\n{new}\n", expect="refused")
    site.load(f"seen\n{new}\n", step={"partition_column": "seen"})
    assert len(site.rows("t")) == len(old) + 1


def test_a_file_that_is_rewritten_meanwhile_is_not_loaded(site_on, monkeypatch):
    site, insert = site_on("sqlite"), loading.LoadRows.insert
    site.replace("id\n1\n")
    monkeypatch.setattr(loading.LoadRows, "insert", lambda *args: site.write("in.csv", "id\nx7\n") or insert(*args))
    assert "changed while it was being read" in site.replace("id\n2\n", expect="refused")
    assert site.rows("t") == [(1,)]
