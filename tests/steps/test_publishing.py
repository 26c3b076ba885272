"""Whole runs over several dates, in which a staging table keeps each date's file."""

import pytest

from tests.steps.conftest import WHOLE, on_one_engine
from tests.warehouses import DAY

NEXT = "2026-03-15"
LOAD = {"load": "{{ ds }}.csv", "into": "staging"}
MERGE = {"merge": "staging", "into": "people", "keys": "id"}
PAID = {"type": "column", "column_mapping": {"id": {"min": {"geq_to": 1}}}}


def run(site, date, text, *on_pass, load=LOAD, check=PAID):
    site.write(f"{date}.csv", text)
    dataset = {"table": "staging", "before": [load], "checks": [check], "on_pass": list(on_pass)}
    with site.warehouse.load({"d": dataset}) as project:
        return project.run("d", date)


def test_a_column_that_the_file_lacks_does_not_blank_the_published_one(site):
    run(site, DAY, "id,team,pay\n1,a,5\n2,a,6\n", MERGE)
    second = run(site, NEXT, "id,team\n1,b\n", MERGE)
    assert "not given: pay" in second.to_dict()["steps"][1]["message"]
    assert site.rows("people", "id, team, pay") == [(1, "b", 5), (2, "a", 6)]
    run(site, NEXT, "id,team,pay\n1,b,\n", MERGE)
    assert site.rows("people", "id, team, pay") == [(1, "b", None), (2, "a", 6)]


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
