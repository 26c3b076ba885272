"""What checks see of files."""

import bz2
import gzip
import json
from datetime import UTC, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamcheck.engines.dialects.duckdb import DUCKDB_SETTINGS
from streamcheck.evaluation.history import EmptyRepository
from streamcheck.values.time_limit import TimeLimit
from tests.dqdl.support import NOW, assert_verdicts, dataset

BY_DT = {"partition": {"column": "dt"}}


@pytest.fixture
def write(tmp_path):
    def write_file(name, content, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path, **options)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    return write_file


@pytest.fixture
def verdicts(sqlite):
    return lambda files, expected, **settings: assert_verdicts(sqlite, expected, table=None, files=files, **settings)


def rows_of(sql):
    with duckdb.connect(config=DUCKDB_SETTINGS) as connection:
        return connection.execute(sql).fetchall()


def test_brackets_are_part_of_a_name_that_exists(write, verdicts):
    write("report [1].csv", "id\n1\n")
    write("report 1.csv", "id\n1\n2\n")
    verdicts("report [1].csv", {"RowCount = 1": "pass"})
    verdicts("report [12].csv", {"RowCount = 2": "pass"})


@pytest.mark.parametrize("layout", ["folders", "column"])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_date_has_the_columns_and_types_of_its_own_files(write, verdicts, caplog, layout, suffix):
    days = {"2026-01-01": {"amount": ["n/a"], "email": ["a"]}, "2026-03-14": {"amount": [9, 1000]}}
    for day, columns in days.items():
        columns |= {"dt": [day] * len(columns["amount"])} if layout == "column" else {}
        text = "".join(",".join(map(str, row)) + "\n" for row in [columns, *zip(*columns.values(), strict=True)])
        write(f"l/{'dt=' * (layout == 'folders')}{day}/a.{suffix}", text if suffix == "csv" else columns)
    verdicts("l/", {'Sum "amount" = 1009': "pass", 'ColumnExists "email"': "fail", "ColumnCount = 2": "pass"}, **BY_DT)
    assert "2026-01-01" not in caplog.text


def test_each_date_of_a_range_reads_its_own_folder(write, sqlite):
    for day, content in {11: "n\n1\n", 12: "n\n2.5\n", 14: "n,more\n4,x\n", 15: 'n\n"broken\n'}.items():
        write(f"l/dt=202603{day}/a.csv", content)
    with sqlite.load({"t": dataset(['Sum "n" > 0'], files="l/", **BY_DT)}) as project:
        found = project.config.dataset("t")
        dates = [found.calendar.parse(f"2026-03-{day}") for day in (11, 12, 14, 15)]
        runs = project.evaluator.evaluate(found, dates, EmptyRepository(), clock=NOW, time_limit=TimeLimit())
        sums = [(run.items[-1].status, run.items[-1].value) for run in runs]
    assert sums == [("pass", 1), ("pass", 2.5), ("pass", 4), ("error", None)]


def test_a_column_in_the_files_counts_for_more_than_their_folder(write, verdicts):
    write("l/dt=2026-03-13/a.csv", "dt,n\n2026-03-14,1\n")
    write("l/dt=2026-03-14/a.csv", "dt,n\n2026-03-14,2\n2026-03-15,7\n")
    verdicts("l/", {'Sum "n" = 3': "pass"}, **BY_DT)


def test_a_stray_word_fails_only_its_own_date(write, sqlite):
    write("a.csv", "dt;n\n12.03.2026;5\n13.03.2026;n/a\n14.03.2026;1,5\n14.03.2026;7\n")
    with sqlite.load({"t": dataset(['Sum "n" > 0'], files="a.csv", **BY_DT)}) as project:
        items = [project.check("t", f"2026-03-{day}").checks[-1] for day in (12, 13, 14)]
    assert [(item.status, item.value) for item in items] == [("pass", 5), ("fail", None), ("pass", 8.5)]
    assert "line 3" in items[1].message


def test_a_date_without_files_is_empty(write, verdicts):
    write("l/dt=2026-03-13/a.parquet", {"n": [1]})
    verdicts("l/", {"RowCount = 0": "pass"}, **BY_DT)


def test_files_whose_types_differ_lose_nothing_or_are_named(write, verdicts):
    write("l/a.parquet", {"id": [2**53, 2**53 + 1], "code": [7, 8]})
    write("l/b.parquet", {"id": [0.5], "code": ["x"]})
    rule = 'Sum "code" > 0'
    items = verdicts("l/", {'IsUnique "id"': "pass", 'IsUnique "code"': "pass", rule: "error"})
    assert "a.parquet" in items[rule].message
    assert "b.parquet" in items[rule].message


def test_a_folder_of_digits_is_a_number_where_one_is_needed(write, verdicts):
    write("l/hour=01/a.parquet", {"id": [1]})
    write("l/hour=10/a.parquet", {"id": [2]})
    verdicts("l/", {'ColumnValues "hour" < 24': "pass", 'Sum "hour" = 11': "pass", 'ColumnLength "hour" = 2': "pass"})


def test_a_doubt_costs_only_the_rules_that_need_the_type(write, verdicts):
    write("a.csv", "id,day\n1,03/04/2026\n2,\n")
    rule = 'ColumnValues "day" > "2026-01-01"'
    expected = {'Sum "id" = 3': "pass", 'IsComplete "day"': ("fail", 0.5), 'IsUnique "day"': "pass", rule: "error"}
    items = verdicts("a.csv", expected | {'IsComplete "id" where "day > \'2026\'"': "error"})
    assert "file_options.date_format" in items[rule].message


def test_a_doubt_in_other_columns_does_not_stop_a_join(write, verdicts):
    for name in ("a.csv", "b.csv"):
        write(name, "id,day\n1,03/04/2026\n")
    verdicts("a.csv", {'ReferentialIntegrity "id" "b.id" = 1': "pass"}, references={"b": "b.csv"})


def test_two_codes_never_become_one_number(write, verdicts):
    write("a.csv", "version\n4.1\n4.10\n")
    expected = {'IsUnique "version"': "pass", 'Sum "version" = 8.2': "pass"}
    expected['CustomSql "select count(*) from primary where version > 4" = 2'] = "pass"
    verdicts("a.csv", expected | {'CustomSql "select count(distinct version) from primary" = 1': "error"})


def counts(condition):
    return f'CustomSql "select count(*) from primary where {condition}" = 0'


@pytest.mark.parametrize(
    ("content", "rule"),
    [
        ("k;n\n;-12,50\nb;5,25\nc;n/a\n", counts("n < 0")),
        ("k;n\n;1.200\nb;5\nc;n/a\n", counts("n > 1000")),
        ('k,n\n,"-1,200.50"\nb,5\nc,n/a\n', 'IsComplete "k" where "n < 0"'),
        ("k,n\na,5\nb,6\nc,-$5\n", counts("n < 0")),
        ("n,m\n10,9\n1,2\nn/a,n/a\n", counts("n > m")),
        ("n,m\n10,9\n1,2\n-,-\n", counts("n > '9'")),
        ("n,m\n10,9\n9,2\n-,-\n", 'CustomSql "select max(a) from (select trim(n) as a from primary) t" = 9'),
        ("k,d\n,14/03/2026\nx,15/03/2026\nx,31/02/2026\n", 'IsComplete "k" where "d >= \'2026-03-01\'"'),
        ("k,d\n,14/03/2026\nx,15/03/2026\nx,n/a\n", 'ColumnValues "d" != "2026-03-14"'),
        ("k,d\n,14 Mar 2026\nx,15 Mar 2026\nx,n/a\n", counts("d = '2026-03-14'")),
    ],
)
def test_a_stray_value_does_not_hide_the_others_from_sql(write, verdicts, content, rule):
    write("a.csv", content)
    [item] = verdicts("a.csv", {rule: "error"}).values()
    assert "line 4" in item.message


def test_codes_are_compared_only_where_text_gives_the_answer_that_numbers_would(write, verdicts):
    write("a.csv", "lo,hi,zip,mixed\n10,9,00501,-3\n01,02,10001,n/a\n")
    expected = {counts("lo > hi"): "error", 'CustomSql "select sum(lo) from primary" = 11': "error"}
    right = ("lo > 9", "zip >= '10000'", "mixed < 0", "mixed = 'n/a'", "mixed like '-%'")
    verdicts("a.csv", expected | dict.fromkeys(map(counts, right), ("fail", 1)))
    verdicts("a.csv", {counts("lo > hi"): ("fail", 1)}, file_options={"types": {"lo": "integer", "hi": "integer"}})


@pytest.mark.parametrize(
    "files",
    [
        {"dt=2026-03-14/a.jsonl": '{"k": "a", "dt": "2026-03-14"}\n', "dt=2026-03-14/b.jsonl": '{"k": null}\n'},
        {"dt=2026-03-14/a.jsonl": '{"k": "a", "dt": "2026-03-14"}\n{"k": null}\n'},
        {"dt=2026-03-14/a.csv": "k,v\na,1\n", "DT=2026-03-14/b.csv": "k,v\n,1\n", "DT=2026-03-15/b.csv": "k,v\n,1\n"},
        {"_dt=1/dt=2026-03-14/a.csv": "k,v\na,1\n,1\n"},
    ],
)
def test_every_row_in_the_dates_folder_is_read(write, verdicts, files):
    for name, content in files.items():
        write(f"l/{name}", content)
    verdicts("l/", {"RowCount = 2": "pass", 'IsComplete "k"': ("fail", 0.5)}, **BY_DT)


def test_long_json_numbers_stay_apart(write, verdicts):
    write("a.jsonl", '{"iccid":89440000000000000011}\n{"iccid":89440000000000000029}\n')
    rule = 'ColumnValues "iccid" = 89440000000000000011'
    items = verdicts("a.jsonl", {'IsUnique "iccid"': "pass", rule: ("fail", 0.5)})
    assert rows_of(items[rule].sql) == [(Decimal(89440000000000000029),)]


def test_json_strings_are_numbers_where_one_is_needed(write, verdicts):
    write("a.jsonl", '{"amount": "1.50"}\n{"amount": "2"}\n')
    verdicts("a.jsonl", {'Sum "amount" = 3.5': "pass", 'ColumnLength "amount" in [1, 4]': "pass"})


def test_nan_is_not_hidden_by_parquet_statistics(write, verdicts):
    values = [101.0, float("nan"), 150.0]
    write("a.parquet", {"w": values, "box": [{"w": value} for value in values]})
    counts = (f'CustomSql "select count(*) from primary where {column} > 1000" = 1' for column in ("w", "box.w"))
    verdicts("a.parquet", dict.fromkeys(counts, "pass"))


def test_int96_is_an_instant_in_utc(write, verdicts):
    # In New York these are the evening of the 13th, and twice that of the 14th.
    times = [datetime(2026, 3, day, hour, tzinfo=UTC) for day, hour in ((14, 1), (15, 1), (15, 2))]
    write("a.parquet", {"ts": times}, use_deprecated_int96_timestamps=True, store_schema=False)
    verdicts("a.parquet", {"RowCount = 2": "pass"}, partition={"column": "ts", "timezone": "America/New_York"})


@pytest.mark.parametrize(
    "files",
    [
        {"dt=2026-03-14/r=eu/a.parquet": {"v": [1, -1]}, "dt=2026-03-14/r=us/a.parquet": {"v": [2]}},
        {f"r={number}/a.parquet": {"v": [number - 1 or 5]} for number in range(30)} | {"r=0/_SUCCESS": "x"},
        {"a.csv": "Report\n\nid;v\n1;2,5\n;\n2;-1,0\n"},
        {"a.csv": "id, name, v\n1, a, 2\n2, b, -1\n"},
        {"a.csv": "id,v\r\n1,2\n2,-1\r\n"},
        {"a.csv.gz": gzip.compress(b"id,v\n1,2\n2,-1\n")},
        {"a.txt": "id\tv\n1\t2\n2\t-1\n".encode("utf-16")},
        {"a.tsv": 'name\tv\n"a\t-1\nb"\t2\n'},
        {"wrapped.csv": '"A\ntitle"\n\nid,"unit\nprice",v\n1,2,-1\n2,9,5\n'},
        {"bom.jsonl": '\ufeff{"v": -1}\r\n\r\n{"v": 2}\r\n'},
        {"wide.jsonl": '{"v": -1}\n{"v": 2}\n'.encode("utf-16")},
        {"A.CSV.GZ": gzip.compress(b"id,v\n1,2\n2,-1\n")},
        {"a [1].json": '[{"v": 2}, {"V": -1}]'},
    ],
    ids=lambda files: next(iter(files)),
)
def test_the_query_for_failed_rows_gives_the_rows_that_were_judged(write, verdicts, files):
    for name, content in files.items():
        write(f"l/{name}", content)
    [item] = verdicts("l/", {'ColumnValues "v" > 0': "fail"}).values()
    assert rows_of(f"SELECT v FROM ({item.sql})") == [(-1,)]
    assert len(item.sql) < 2000


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "\ufeffk,v\na,-1\n".encode("utf-16-be")),
        ("a.csv", "v,k\r\n1,a\n2,b\r-3,c\n"),
        ("a.csv.bz2", bz2.compress(b"k,v\na,-1\n")),
    ],
    ids=["big-endian", "line ends", "bz2"],
)
def test_the_query_for_failed_rows_never_gives_other_rows(write, verdicts, name, content):
    write(name, content)
    [item] = verdicts(name, {'ColumnValues "v" > 0': "fail"}).values()
    with pytest.raises(duckdb.Error, match="these rows cannot be shown"):
        rows_of(item.sql)


def test_the_query_for_failed_rows_sees_the_same_text(write, verdicts):
    write("a.csv", 'id, name\n1, Zoë\n2, "Lee, A"\n3, Bo\n'.encode("latin-1"))
    rule = 'ColumnValues "name" in ["Zoë", "Lee, A"]'
    items = verdicts("a.csv", {rule: "fail"}, file_options={"encoding": "latin-1"})
    assert rows_of(f"SELECT name FROM ({items[rule].sql})") == [("Bo",)]


@pytest.mark.parametrize("log", ["_delta_log/00000000000000000000.json", "metadata/00001-a.metadata.json"])
@pytest.mark.parametrize("files", ["lake/", "lake/t/data/dt={{ ds }}/", "lake/t/data/dt=1999-01-01/*.parquet"])
def test_the_folder_of_a_delta_or_iceberg_table_is_refused(write, verdicts, log, files):
    write("lake/t/data/dt=2026-03-14/a.parquet", {"id": [1]})
    write(f"lake/t/{log}", "{}")
    [item] = verdicts(files, {"RowCount >= 0": "error"}).values()
    assert ("a Delta table" if "delta" in log else "an Iceberg table") in item.message


def test_check_takes_the_options_that_it_advises(write, invoke):
    write("a.tsv", "id\tamount\n1\t1.200\n2\t950\n")
    command = ("check", "--file", "a.tsv", "--json", "--rules", 'Rules = [Sum "amount" = 2150]')
    assert "set --decimal-separator" in json.loads(invoke(*command).stdout)["checks"][-1]["message"]
    assert invoke(*command, "--decimal-separator", ",", "--types", "id=text").exit_code == 0
    assert "--types" in invoke(*command, "--types", "id=word").output
