import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.steps.conftest import on_one_engine
from tests.warehouses import DAY

NEXT = "2026-03-15"
COLUMNS = {"id": "bigint", "name": "text"}
MERGE = {"merge": "s", "into": "t", "keys": ["id"]}


@pytest.fixture
def tables(site):
    site.warehouse.create("t", COLUMNS, [(1, "old"), (2, "kept"), (4, None)])
    site.warehouse.create("s", COLUMNS, [(1, "new"), (3, "added"), (4, None)])
    return site


@pytest.mark.parametrize(("choice", "first", "rows"), [("update", "new", 3), ("ignore", "old", 1)])
def test_conflicts_are_settled_without_a_unique_constraint(tables, choice, first, rows):
    assert tables.ok({**MERGE, "if_conflicts": choice}).rows == rows
    tables.ok({**MERGE, "if_conflicts": choice})
    assert tables.rows("t") == [(1, first), (2, "kept"), (3, "added"), (4, None)]
    assert tables.tables() == ["s", "t"]


def test_exception_refuses_known_keys_but_not_its_own_earlier_attempt(tables):
    step, before = {**MERGE, "if_conflicts": "exception"}, tables.rows("t")
    assert "t already has 1 key (id)" in tables.refused(step, repeated=True)
    tables.execute("DELETE FROM s WHERE id = 1")
    assert "t already has 1 key (id)" in tables.refused(step)
    assert tables.rows("t") == before
    tables.ok(step, repeated=True)
    assert tables.rows("t", "id") == [(1,), (2,), (3,), (4,)]


@pytest.mark.parametrize(("row", "cause"), [((3, "x"), "more than one row for 1 key (id)"), ((None, "x"), "no value")])
@on_one_engine
def test_bad_keys_in_the_source_change_nothing(tables, row, cause):
    before = tables.rows("t")
    tables.warehouse.insert("s", [row])
    assert cause in tables.refused(MERGE)
    assert tables.rows("t") == before


def test_the_target_is_made_and_then_widens(site):
    step = {"merge": "s", "into": "t", "keys": "serial number"}
    for text in ("Serial Number,zip,pay,bonus\n1,90210,5,\n", "Serial Number,zip,pay,bonus\n2,00501,5.25,3\n"):
        site.replace(text, "s")
        site.ok(step)
    assert site.rows("t") == [(1, "90210", 5, None), (2, "00501", 5.25, 3)]


@pytest.mark.parametrize(("kind", "value"), [("text", "abc"), ("text", "1.5"), ("double", 1.5)])
def test_a_value_is_never_bent_to_fit(site, kind, value):
    site.warehouse.create("t", {"id": "bigint", "n": "bigint"})
    site.warehouse.create("s", {"id": "bigint", "n": kind}, [(1, value)])
    assert re.search("would change|invalid input|convert", site.refused(MERGE))
    assert site.rows("t") == []


@on_one_engine
def test_columns_are_chosen_and_renamed(site):
    site.warehouse.create("t", {"id": "bigint", "name": "text", "note": "text"}, [(1, "old", "mine")])
    site.warehouse.create("s", {"Key": "text", "Full Name": "text", "note": "text"}, [("1", "new", "theirs")])
    site.ok({**MERGE, "columns": {"key": "id", "Full Name": "name"}})
    assert site.rows("t") == [(1, "new", "mine")]
    assert "no column 'nmae'" in site.refused({**MERGE, "keys": "Key", "columns": ["nmae"]})


@on_one_engine
def test_only_the_checked_rows_of_a_partitioned_source_are_published(site):
    columns = {"id": "bigint", "region": "text", "ds": "date"}
    site.warehouse.create("s", columns, [(1, "eu", DAY), (2, "eu", NEXT), (3, "us", DAY)])
    eu = {"table": "s", "where": "region = 'eu'"}
    site.ok(MERGE, dataset=eu)
    assert site.rows("t", "id") == [(1,)]
    site.ok({**MERGE, "scope": "table"}, dataset=eu)
    assert site.rows("t", "id") == [(1,), (2,)]


def test_a_row_outside_where_is_not_overwritten(site):
    site.warehouse.create("s", {"id": "bigint", "region": "text"}, [(1, "eu")])
    site.warehouse.create("t", {"id": "bigint", "region": "text"}, [(1, "us")])
    eu = {"table": "s", "where": "region = 'eu'", "partition": "none"}
    assert "t has 1 key (id) outside the rows where region = 'eu'" in site.refused(MERGE, dataset=eu)
    site.ok({**MERGE, "keys": ["id", "region"]}, dataset=eu)
    assert site.rows("t") == [(1, "eu"), (1, "us")]


@on_one_engine
def test_an_older_date_may_add_rows_but_not_change_them(tables):
    assert f"newer date {NEXT}" in tables.refused(MERGE, newer_published=NEXT)
    tables.ok({**MERGE, "if_conflicts": "ignore"}, newer_published=NEXT)
    assert (1, "old") in tables.rows("t")
    tables.ok(MERGE, newer_published=NEXT, force=True)
    assert (1, "new") in tables.rows("t")


def test_rows_that_carry_their_date_show_which_are_newer(site):
    dated = {**COLUMNS, "ds": "date"}
    site.warehouse.create("t", dated, [(1, "a", "2026-03-13"), (2, "a", DAY), (3, "a", NEXT)])
    site.warehouse.create("s", COLUMNS, [(1, "b"), (2, "b")])
    site.ok(MERGE, newer_published=NEXT)
    site.warehouse.insert("s", [(3, "b")])
    assert "updating 1 key (id)" in site.refused(MERGE, newer_published=NEXT)
    assert site.rows("t") == [(1, "b", DAY), (2, "b", DAY), (3, "a", NEXT)]


def test_merges_side_by_side_insert_a_key_once(site):
    site.warehouse.create("s", COLUMNS, [(number, "x") for number in range(500)])
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: site.ok(MERGE), range(4)))
    assert site.rows("t", "COUNT(*)") == [(500,)]


def test_postgresql_types_without_equality_or_a_cast_from_text(site_on):
    site = site_on("postgres")
    site.execute(
        "CREATE TYPE mood AS ENUM ('ok')", "CREATE TABLE t (id int PRIMARY KEY, doc json, m mood, c varchar(3))"
    )
    site.warehouse.create("s", {"id": "int", "doc": "text", "m": "text", "c": "text"}, [(1, "{}", "ok", "abc")])
    site.ok(MERGE)
    assert "0 updated, 1 unchanged" in site.ok(MERGE).message
    site.execute("UPDATE s SET c = 'abcd'")
    assert "too long" in site.refused(MERGE)
