"""Whole runs over several dates, in which a staging table keeps each date's file."""

import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from streamcheck.engines.errors import Unavailable
from streamcheck.steps import run as steps_run
from streamcheck.store import pruning
from tests.steps.conftest import WHOLE, on_one_engine
from tests.warehouses import DAY

BEFORE, NEXT = "2026-03-13", "2026-03-15"
LOAD = {"load": "{{ ds }}.csv", "into": "staging"}
MERGE = {"merge": "staging", "into": "people", "keys": "id"}
PAID = {"type": "column", "column_mapping": {"id": {"min": {"geq_to": 1}}}}


def run(site, date, text, *on_pass, load=LOAD, check=PAID, **settings):
    if text is not None:
        site.write(f"{date}.csv", text)
    dataset = {"table": "staging", "before": [load], "checks": [check], "on_pass": list(on_pass)} | settings
    with site.warehouse.load({"d": dataset}) as project:
        return project.run("d", date)


def dqdl(rules):
    return {"type": "dqdl", "rules": f"Rules = [{rules}]"}


def test_a_column_that_the_file_lacks_does_not_blank_the_published_one(site):
    run(site, DAY, "id,team,pay\n1,a,5\n2,a,6\n", MERGE)
    second = run(site, NEXT, "id,team\n1,b\n", MERGE)
    assert "not given: pay" in second.to_dict()["steps"][1]["message"]
    assert site.rows("people", "id, team, pay") == [(1, "b", 5), (2, "a", 6)]
    run(site, NEXT, "id,team,pay\n1,b,\n", MERGE)
    assert site.rows("people", "id, team, pay") == [(1, "b", None), (2, "a", 6)]


def cleaned(site, sql):
    """The steps that publish through a temporary table."""
    site.write("cleaned.sql", sql)
    return {"transform": "cleaned.sql"}, MERGE | {"merge": "cleaned"}


@on_one_engine
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT *, NULL AS gone FROM staging WHERE {{ partition_filter }}",
        "WITH a AS (SELECT id, team, mail AS m FROM {{ table }} s WHERE {{ partition_filter }}) "
        "SELECT id, team, lower(a.m) AS mail, NULL AS gone FROM a",
    ],
)
def test_nor_does_it_through_a_transform(site, sql):
    run(site, DAY, "id,team,mail\n1,a,a@x\n", *cleaned(site, sql))
    site.execute("UPDATE people SET gone = 'yes'")
    assert "not given: mail" in run(site, NEXT, "id,team\n1,\n", *cleaned(site, sql)).steps[-1].message
    assert site.rows("people", "team, mail, gone") == [(None, "a@x", None)]


def test_a_transform_hands_on_dates_and_times_as_what_they_are(site):
    sql = "SELECT id, d, COALESCE(t, t) AS t, z FROM {{ table }} WHERE {{ partition_filter }}"
    rule = dqdl('ColumnValues "d" > "2026-01-01"')
    for number, date in enumerate((DAY, NEXT), start=1):
        text = f"id,d,t,z\n{number},2{number}/11/2026,2026-03-0{number}T10:00,2026-03-0{number}T23:00:00-02:00\n"
        assert run(site, date, text, *cleaned(site, sql), check=rule).status == "pass"
    assert site.rows("people", "d, t") == [("2026-11-21", "2026-03-01 10:00:00"), ("2026-11-22", "2026-03-02 10:00:00")]
    assert site.rows("people WHERE z = '2026-03-03 01:00:00+00:00'", "id") == [(2,)]


def test_a_loaded_instant_can_be_computed_with_and_merged_into_a_users_timestamp(site):
    site.execute("CREATE TABLE people (id bigint, at_time timestamp, on_day text)")
    sql = (
        "SELECT id, at_time, CAST(date(at_time) AS TEXT) || '!' AS on_day FROM {{ table }} WHERE {{ partition_filter }}"
    )
    load = LOAD | {"file_options": {"types": {"at_time": "timestamptz"}}}
    assert run(site, DAY, "id,at_time\n1,2026-03-01T10:00:00Z\n", *cleaned(site, sql), load=load).status == "pass"
    assert site.rows("people", "on_day") == [("2026-03-01!",)]


def test_a_whole_amount_among_fractions_is_not_divided_as_an_integer(site):
    sql = "SELECT id, amount, amount / qty AS unit FROM {{ table }} WHERE {{ partition_filter }}"
    assert run(site, DAY, "id,amount,qty\n1,15.00,2\n2,15.50,2\n", *cleaned(site, sql)).status == "pass"
    assert site.rows("people", "unit, amount / 2") == [(7.5, 7.5), (7.75, 7.75)]


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("sql_type", ["json", "text"])
def test_json_objects_do_not_gain_the_keys_of_other_rows(site, sql_type, start):
    site.execute(f"CREATE TABLE people (id bigint, props {sql_type})")
    for date, objects in ((DAY, [{"a": 1}, {"b": {"c": None}}, {}, None]), (NEXT, [{"a": "x"}, {"b": {}}, {}, None])):
        lines = start + "".join(json.dumps({"id": n, "props": each}) + "\n" for n, each in enumerate(objects, start=1))
        assert run(site, date, lines, MERGE, load=LOAD | {"file_options": {"format": "jsonl"}}).status == "pass"
        stored = [text for _, text in site.rows("people", "id, CAST(props AS TEXT)")]
        assert [text and json.loads(text) for text in stored] == objects
        assert stored[-1] is None


def test_a_code_whose_length_is_checked_is_loaded_as_text(site):
    rule = dqdl('ColumnLength "zip" = 5')
    run(site, BEFORE, "id,zip\n1,10001\n", MERGE)
    assert run(site, DAY, "id,zip\n2,94110\n", MERGE, check=rule).status == "pass"
    assert run(site, NEXT, "id,zip\n3,9411\n", MERGE, check=rule).status == "fail"
    assert site.rows("people", "zip") == [("10001",), ("94110",)]


US_DATE = 'ColumnDataType "v" = "Date" with format = "MM/dd/yyyy"'


@pytest.mark.parametrize(
    ("rule", "value", "status"),
    [
        (US_DATE, "2026-03-14", "fail"),
        (US_DATE, "03/14/2026", "pass"),
        ('ColumnLength "v" = 6', "250.10", "pass"),
        ('ColumnValues "v" matches ".*T.*Z"', "2026-03-14T10:00:00Z", "pass"),
        ('ColumnValues "v" matches "true|false"', "TRUE", "fail"),
        (r'ColumnValues "v" matches "\d+\.\d\d"', "1.25\n2,1.5", "fail"),
    ],
)
def test_a_rule_on_spelling_never_judges_what_the_load_has_respelled(site, rule, value, status):
    refused = run(site, DAY, f"id,v\n1,{value}\n", check=dqdl(rule))
    assert (refused.status, "a rule tests how the column 'v' is written" in refused.message) == ("error", True)
    as_text = LOAD | {"file_options": {"types": {"v": "text"}}}
    assert run(site, DAY, None, check=dqdl(rule), load=as_text).status == status


def test_a_rule_on_spelling_needs_no_option_where_the_type_keeps_it(site):
    rules = r'ColumnValues "d" matches "\d{4}-\d\d-\d\d", ColumnValues "id" matches "\d", ColumnDataType "t" = "Date", '
    rules += 'ColumnDataType "d" = "Date" with format = "yyyy-MM-dd"'
    if site.warehouse.engine != "sqlite":
        rules += r', ColumnValues "n" matches "\d+\.\d\d"'
    text = "id,d,t,n\n1,2026-03-14,14 Mar 2026,10.50\n2,2026-03-15,15 Mar 2026,2.00\n"
    assert run(site, DAY, text, check=dqdl(rules)).status == "pass"


def test_an_empty_csv_field_is_still_empty_once_it_is_loaded(site):
    rule = dqdl('ColumnValues "name" != EMPTY')
    assert run(site, BEFORE, "id,name\n1,a\n", check=rule).status == "pass"
    assert run(site, DAY, "id,name\n1,a\n2,\n", check=rule).status == "fail"
    as_json = LOAD | {"file_options": {"format": "jsonl"}}
    assert run(site, NEXT, '{"id": 1, "name": null}', check=rule, load=as_json).status == "pass"


@on_one_engine
@pytest.mark.parametrize(("into", "status"), [("main.staging", "fail"), ('"Staging"', "fail"), ("other", "pass")])
def test_null_is_empty_in_the_loaded_table_however_it_is_spelt(site, into, status):
    site.execute("CREATE TABLE staging (ds date, id bigint, name text)")
    site.execute(f"INSERT INTO staging VALUES ('{DAY}', 1, NULL)")
    rule = dqdl('ColumnValues "name" != EMPTY')
    assert run(site, DAY, "id,name\n1,\n", check=rule, load=LOAD | WHOLE | {"into": into}).status == status


def test_the_format_of_a_loaded_folder_is_not_guessed_for_a_rule_on_empty(site):
    rule, folder = dqdl('ColumnValues "name" != EMPTY'), LOAD | {"load": "drop/"}
    site.write("drop/a.csv", "id,name\n1,a\n2,\n")
    item = run(site, DAY, None, check=rule, load=folder).checks[-1]
    assert (item.status, "`file_options.format`" in item.message) == ("error", True)
    assert run(site, DAY, None, check=rule, load=folder | {"file_options": {"format": "csv"}}).status == "fail"


def test_text_whose_day_and_month_could_be_swapped_is_not_merged_into_a_date(site):
    site.execute("CREATE TABLE people (id bigint, born date)")
    load = LOAD | {"file_options": {"types": {"born": "text"}}}
    assert "that the type date would change" in run(site, DAY, "id,born\n1,03/04/2026\n", MERGE, load=load).message
    assert run(site, DAY, "id,born\n1,2026-04-03\n", MERGE, load=load).status == "pass"


def test_a_column_with_no_value_yet_holds_numbers_if_a_rule_needs_them(site):
    rule = dqdl('ColumnValues "opt" >= 0 where "opt is not null"')
    assert run(site, BEFORE, "id,opt\n1,\n", MERGE, check=rule).status == "pass"
    assert run(site, DAY, "id,opt\n2,1.5\n", MERGE, check=rule).status == "pass"
    assert run(site, NEXT, "id,opt\n3,-1\n", MERGE, check=rule).status == "fail"
    assert site.rows("people", "id, opt") == [(1, None), (2, 1.5)]


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_a_query_that_fails_on_a_column_with_no_value_yet_names_it(site_on, engine):
    site = site_on(engine)
    steps = cleaned(site, "SELECT id, COALESCE(disc, 0) AS disc FROM {{ table }} WHERE {{ partition_filter }}")
    assert "'disc' is text because it has had no value yet" in run(site, DAY, "id,disc\n1,\n", *steps).message
    assert run(site, DAY, None, *steps, load=LOAD | {"file_options": {"types": {"disc": "decimal"}}}).status == "pass"


def test_a_text_column_gets_what_the_file_says(site):
    site.execute("CREATE TABLE people (id bigint, born text, icd text, part text, n text, ok text, at_time text)")
    first = "1,10-11-2020,250,12-,+5,True,2026-03-14T10:00", "2,13-11-2020,250.10,(7),6,false,2026-03-14T11:00"
    later = ("3,2020-11-10,250,1,7,true,2026-03-14 10:00:00",)
    for date, lines in ((BEFORE, later), (DAY, first), (NEXT, later)):
        assert run(site, date, "\n".join(["id,born,icd,part,n,ok,at_time", *lines, ""]), MERGE).status == "pass"
    assert [",".join(map(str, row)) for row in site.rows("people")] == [*first, *later]


@pytest.mark.parametrize("warehouse", ["duckdb"], indirect=True)
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id, icd AS code FROM staging WHERE {{ partition_filter }} AND price > 1",
        "SELECT id, CAST(s.icd AS text) AS code FROM (SELECT * FROM staging WHERE {{ partition_filter }}) s",
        "SELECT 0 AS id, 'x' AS code WHERE false UNION ALL "
        "SELECT id, CASE WHEN price > 1 THEN icd END FROM staging WHERE {{ partition_filter }}",
    ],
)
def test_also_under_another_name(site, sql):
    site.execute("CREATE TABLE people (id bigint, code text)")
    assert run(site, DAY, "id,icd,price\n1,250,1.5\n2,401.9,2\n3,250.10,3\n", *cleaned(site, sql)).status == "pass"
    assert site.rows("people") == [(1, "250"), (2, "401.9"), (3, "250.10")]


@on_one_engine
def test_a_checked_number_is_respelled_into_text_only_if_it_is_declared_one(site):
    site.execute("CREATE TABLE people (name text, id text)")
    merge = MERGE | {"keys": "name"}
    assert run(site, BEFORE, "name,id\na,250\n", merge).status == "pass"
    assert "give it the type text, or decimal" in run(site, DAY, "name,id\nb,250.10\n", merge).message
    run(site, DAY, None, merge, load=LOAD | {"file_options": {"types": {"id": "decimal"}}})
    assert site.rows("people") == [("a", "250"), ("b", "250.1")]


@on_one_engine
def test_a_function_is_not_called_early_and_what_it_renames_is_not_respelled(site):
    site.execute("CREATE TABLE people (id bigint, code text)")
    site.write(
        "p.py",
        "import pathlib, streamcheck\n\n@streamcheck.transform\ndef cleaned():\n"
        "    pathlib.Path(__file__).with_name('called').touch()\n"
        "    return 'SELECT id, icd AS code FROM staging WHERE {{ partition_filter }}'\n",
    )
    steps = {"transform": "p:cleaned"}, MERGE | {"merge": "cleaned"}
    assert run(site, DAY, "id,icd\n0,250.10\n", *steps).status == "fail"
    assert not (site.folder / "called").exists()
    assert "give it the type text" in run(site, DAY, "id,icd\n1,250.10\n", *steps).message
    run(site, DAY, None, *steps, load=LOAD | {"file_options": {"types": {"icd": "text"}}})
    assert site.rows("people") == [(1, "250.10")]


@on_one_engine
def test_a_key_keeps_its_spelling_through_a_transform(site):
    transform, merge = cleaned(site, "SELECT icd AS code FROM staging WHERE {{ partition_filter }}")
    for date, code in ((DAY, "4.1"), (NEXT, "4.10")):
        run(site, date, f"id,icd\n1,{code}\n", transform, merge | {"keys": "code"})
    assert site.rows("people") == [("4.1",), ("4.10",)]


def test_a_whole_key_that_pandas_wrote_as_a_float_is_the_same_key(site):
    run(site, DAY, "id,name\n1,a\n2,a\n", MERGE)
    assert run(site, NEXT, "id,name\n1.0,b\n3.0,b\n", MERGE).status == "pass"
    assert site.rows("people", "id, name") == [(1, "b"), (2, "a"), (3, "b")]


@pytest.mark.parametrize(("first", "second"), [("1.0", "1"), ("1", "1.0\n2,2.5")])
def test_a_text_key_is_not_inserted_in_a_second_spelling_unless_it_is_declared_text(site, first, second):
    merge = MERGE | {"keys": "code"}
    run(site, DAY, f"id,code\n1,{first}\n", merge)
    assert "write the key 'code' in two ways" in run(site, NEXT, f"id,code\n1,{second}\n", merge).message
    assert site.rows("people", "COUNT(*)") == [(1,)]
    run(site, NEXT, None, merge, load=LOAD | {"file_options": {"types": {"code": "text"}}})
    assert site.rows("people", "code")[:2] == [("1",), ("1.0",)]


@pytest.mark.parametrize("keys", ["id", "ean"])
def test_a_long_number_that_a_spreadsheet_shortened_is_refused(site, keys):
    merge = MERGE | {"keys": keys}
    run(site, DAY, "id,ean\n1,4006381333931\n", merge)
    assert "in the column 'ean', as a spreadsheet" in run(site, NEXT, "id,ean\n1,4.00638E+12\n", merge).message
    assert site.rows("people", "ean") == [(4006381333931,)]
    assert run(site, NEXT, None, merge, load=LOAD | {"file_options": {"types": {"ean": "integer"}}}).status == "pass"


def test_a_new_column_is_taken_for_a_rename_only_if_the_last_date_had_the_missing_one(site):
    run(site, BEFORE, "id,b\n1,x\n", MERGE)
    assert "has 'c', which staging does not, and lacks 'b'" in run(site, DAY, "id,c\n1,z\n", MERGE).message
    run(site, DAY, "id\n1\n", MERGE)
    assert run(site, NEXT, "id,c\n1,z\n", MERGE).status == "pass"
    assert site.rows("people", "id, b, c") == [(1, "x", "z")]


@pytest.mark.parametrize("order", [1, -1])
def test_an_empty_list_or_a_null_field_takes_another_dates_type(site_on, order):
    site, load = site_on("duckdb"), LOAD | {"file_options": {"format": "jsonl"}}
    lines = [
        '{"id": 1, "tags": [], "o": {"a": null, "b": null}}',
        '{"id": 2, "tags": ["x"], "o": {"a": "y", "b": null}}',
    ]
    for date, line in zip((BEFORE, DAY), lines[::order], strict=True):
        assert run(site, date, line, MERGE, load=load).status == "pass"
    assert run(site, NEXT, '{"id": 3, "tags": [], "o": {"a": null, "b": "z"}}', MERGE, load=load).status == "pass"
    assert site.rows("people", "tags, o.a, o.b") == [(["x"], "y", None), ([], None, "z"), ([], None, None)]


def test_fractions_become_text_only_as_they_were_written(site):
    codes = [(1, "250"), (2, "250.10"), (3, "038.9")]
    run(site, DAY, "id,icd\n1,250\n2,250.10\n", MERGE)
    second = run(site, NEXT, "id,icd\n3,038.9\n", MERGE)
    if site.warehouse.engine != "postgresql":  # whose numbers keep their places
        assert "the type text and then run the earlier dates again" in second.message
        for date in (NEXT, DAY):
            assert (
                run(site, date, None, MERGE, load=LOAD | {"file_options": {"types": {"icd": "text"}}}).status == "pass"
            )
    assert site.rows("people", "id, icd") == codes


def test_the_target_of_a_merge_widens_for_any_code(site):
    whole = {"load": LOAD | WHOLE, "partition": "none"}
    run(site, BEFORE, "id,sku,size\n1,12345,1\n", MERGE, **whole)
    run(site, DAY, "id,sku,size\n2,00501,2\n3,12E3,3\n", MERGE, **whole)
    assert (
        "the column 'size' that is not a number" in run(site, NEXT, "id,sku,size\n4,1.50,XL\n", MERGE, **whole).message
    )
    run(site, NEXT, None, MERGE, partition="none", load=LOAD | WHOLE | {"file_options": {"types": {"size": "text"}}})
    assert site.rows("people") == [(1, "12345", "1"), (2, "00501", "2"), (3, "12E3", "3"), (4, "1.50", "XL")]


@pytest.mark.parametrize("warehouse", ["duckdb"], indirect=True)
def test_published_text_stays_text(site):
    for date, text in ((DAY, "1,007\n"), (NEXT, "1,1.50\n2,3\n"), (NEXT, "1,1.50\n2,3\n")):
        run(site, date, "id,z\n" + text, MERGE, partition="none")
    assert site.rows("people") == [(1, "1.50"), (2, "3")]


@on_one_engine
def test_late_rows_are_neither_dropped_nor_published_unchecked(site):
    late, by_time = f"id,ts\n1,{DAY} 10:00:00\n-5,{BEFORE} 23:59:00\n2,\n", {"partition": {"column": "ts"}}
    run(site, BEFORE, f"id,ts\n9,{BEFORE} 10:00:00\n", MERGE, **by_time)
    site.write("q.sql", "SELECT * FROM raw")
    through = [LOAD | WHOLE | {"into": "raw"}, {"transform": "q.sql", "into": "staging", **WHOLE}]
    for before in ([LOAD], [LOAD | WHOLE], through):
        refused = run(site, DAY, late, MERGE | {"scope": "table"}, before=before, **by_time)
        assert "2 of the 3 rows" in refused.message
        assert "the dataset's partition `column`" in refused.message
    assert "no check of this run sees them" in run(site, DAY, late, load=LOAD | WHOLE, **by_time).steps[0].message
    site.execute("ALTER TABLE staging ADD COLUMN ds DATE")
    assert run(site, DAY, late, MERGE).status == "fail"
    assert run(site, DAY, late.replace("-5", "5"), MERGE).status == "pass"
    assert site.rows("people", "id") == [(1,), (2,), (5,), (9,)]


@on_one_engine
def test_a_merge_leaves_out_loaded_rows_only_if_told_to(site):
    site.write("in.csv", f"id,ds\n1,{DAY}\n2,{BEFORE}\n")
    load = {"load": "in.csv", "into": "staging", **WHOLE}
    assert "1 of the rows just loaded" in site.refused(load, MERGE)
    assert [site.ok(load, MERGE | {"scope": scope}).rows for scope in ("partition", "table")] == [1, 2]


@on_one_engine
def test_an_error_withholds_only_rows_that_have_not_passed(site):
    site.write("q.sql", "SELECT id FROM staging")
    publish, load = {"transform": "q.sql", "into": "people", **WHOLE}, LOAD | {"mode": "replace_partition"}
    broken = {"type": "table", "checks": {"c": {"check_statement": "nonsense > 0"}}}
    days = [f"2026-03-0{day}" for day in range(1, 6)]
    for number, day in enumerate(days[:4]):
        run(site, day, f"id\n{number}\n", load=load)  # the first of them fails
    for day in days[:2]:
        (site.folder / f"{day}.csv").unlink()
        assert run(site, day, None, load=load).status == "error"
    assert run(site, days[2], None, {"job": ["false"]}, load=load).status == "error"
    assert run(site, days[3], "id\n-3\n", load=load, check=broken).status == "error"
    last = run(site, days[4], "id\n4\n", publish, load=load)
    assert last.steps[-1].message.endswith(f"left out: {days[0]}, {days[3]}")
    assert site.rows("people") == [(1,), (2,), (4,)]


@on_one_engine
@pytest.mark.parametrize("interruption", ["killed", "postponed"])
def test_rows_that_an_interrupted_try_loaded_do_not_inherit_the_dates_pass(site, monkeypatch, interruption):
    site.write("q.sql", "SELECT id FROM staging")
    publish, load = {"transform": "q.sql", "into": "people", **WHOLE}, LOAD | {"mode": "replace_partition"}
    assert run(site, DAY, "id\n1\n", load=load).status == "pass"
    site.write(f"{DAY}.csv", "id\n-1\n")
    if interruption == "killed":
        config = site.warehouse.config({"d": {"table": "staging", "before": [load], "checks": [PAID]}})
        command = ["-m", "tests.steps.dying", "1", "after", "run", "d", "--date", DAY, "--config", config]
        assert subprocess.run([sys.executable, *command], cwd=Path(__file__).parents[2]).returncode == -9
        (site.folder / f"{DAY}.csv").unlink()
    else:

        def load_and_lose_the_answer(*arguments):
            monkeypatch.undo()
            steps_run.load(*arguments)
            (site.folder / f"{DAY}.csv").unlink()
            raise Unavailable("lost the connection")

        monkeypatch.setattr(steps_run, "load", load_and_lose_the_answer)
    retry = run(site, DAY, None, load=load)
    assert "no file matches" in retry.message
    assert site.rows("staging", "id") == [(-1,)]
    assert run(site, DAY, None, load=load).status == "error"  # which wrote nothing, and must not bring the pass back

    last = run(site, NEXT, "id\n2\n", publish, load=load)
    assert site.rows("people") == [(2,)]
    assert last.steps[-1].message.endswith(f"left out: {DAY}")
    assert retry.message.endswith("may have written rows that have not been checked")


def test_a_users_table_needs_no_place_for_the_date(site_on):
    site = site_on("sqlite")
    site.execute("CREATE TABLE people (id INTEGER, team TEXT, origin TEXT DEFAULT 'hr')")
    assert run(site, DAY, "id,team\n1,a\n", MERGE).status == "pass"
    assert site.rows("people") == [(1, "a", "hr")]


@pytest.mark.parametrize(
    ("where", "mode", "counted"),
    [
        ("", None, []),
        ("WHERE {{ partition_filter }}", None, [(NEXT, 1)]),
        ("", "replace_table", [(NEXT, 1)]),
        ("", "replace_partition", [(NEXT, 1)]),
    ],
)
def test_a_transform_does_not_publish_a_failed_date_unwittingly(site_on, where, mode, counted):
    site, load = site_on("sqlite"), LOAD | {"mode": mode}
    site.warehouse.create("counts", {"ds": "date", "n": "bigint"})
    site.write("q.sql", "SELECT {{ ds }} AS ds, COUNT(*) AS n FROM {{ staff }} " + where)
    count = {"transform": "q.sql", "args": {"staff": {"table": "staging"}}, "into": "counts"}
    assert run(site, DAY, "id\n0\n1\n", count, load=load).status == "fail"
    second = run(site, NEXT, "id\n1\n", count, load=load)
    assert ("would read every date in staging" in second.steps[-1].message) == (not counted)
    assert site.rows("counts") == counted


def test_a_later_date_publishes_a_failed_ones_rows_only_once_it_is_accepted(site):
    site.write("q.sql", "SELECT id FROM {{ table }}")
    publish, load = {"transform": "q.sql", "into": "people", **WHOLE}, LOAD | {"mode": "replace_partition"}
    assert run(site, DAY, "id\n-999\n", publish, load=load).status == "fail"
    assert run(site, NEXT, "id\n1\n", publish, load=load).status == "pass"
    assert site.rows("people") == [(1,)]
    with site.warehouse.load({"d": {"table": "staging"}}) as project:
        project.accept("d", DAY, "it is right")
    run(site, NEXT, "id\n1\n", publish, load=load)
    assert site.rows("people") == [(-999,), (1,)]


@on_one_engine
def test_an_acceptance_publishes_only_the_rows_that_it_covers(site):
    site.write("q.sql", "SELECT id FROM {{ table }}")
    dataset = {
        "table": "staging",
        "before": [LOAD | {"mode": "replace_partition"}],
        "checks": [PAID],
        "on_pass": [{"transform": "q.sql", "into": "people", **WHOLE}],
        "on_fail": [{"transform": "q.sql", "into": "rejected", **WHOLE}],
    }
    site.write(f"{NEXT}.csv", "id\n1\n")
    with site.warehouse.load({"d": dataset}) as project:

        def rerun(value, publish=True):
            """The run, and what the next date then publishes of its rows."""
            site.write(f"{DAY}.csv", f"id\n{value}\n")
            [run] = project.runner.backfill("d", DAY, DAY, reprocess="all", publish=publish)
            assert project.run("d", NEXT).status == "pass"
            return run, [number for (number,) in site.rows("people") if number != 1]

        assert rerun(-100)[1] == []
        project.accept("d", DAY, "it is right")
        covered, published = rerun(-101)
        assert (covered.accepted.reason, published) == ("it is right", [-101])
        assert [step.phase for step in covered.steps] == ["before", "on_fail"]
        broken, published = rerun("n/a")
        assert (broken.status, published) == ("error", [-101]), "a load that failed has left the accepted rows alone"
        assert rerun(-100)[1] == [-100]
        assert rerun(-9000, publish=False)[1] == [], "it ends no acceptance, but nobody has accepted its rows"
        with project.runner.store.writing() as connection:
            pruning.prune_runs(connection, "d", later := datetime.now(UTC), NEXT, later)
        assert (project.run("d", NEXT).status, site.rows("people")) == ("pass", [(1,)])
        assert rerun(-102, publish=False)[1] == [-102]


@pytest.mark.parametrize("check", [PAID, {"type": "dqdl", "rules": 'Rules = [ColumnValues "id" > 0]'}])
def test_a_word_on_the_first_day_does_not_fail_the_next(site, check):
    first = run(site, DAY, "id\n5\nn/a\n", check=check)
    assert (first.status, "line 3: a value in the column 'id' is not a number" in first.message) == ("error", True)
    assert run(site, NEXT, "id\n7\n", check=check).status == "pass"
    assert run(site, DAY, "id\n5\n6\n", check=check).status == "pass"


@on_one_engine
@pytest.mark.parametrize(
    ("text", "on_pass", "loaded"),
    [("4.1\n4.10", [], [4.1, 4.1]), ("4.1\n4.10", [MERGE], ["4.1", "4.10"]), ("007\n7", [], ["007", "7"])],
)
def test_a_check_on_numbers_turns_no_key_or_code_into_one(site, text, on_pass, loaded):
    run(site, DAY, f"id\n{text}\n", *on_pass)
    assert [value for (value,) in site.rows("staging", "id")] == loaded
