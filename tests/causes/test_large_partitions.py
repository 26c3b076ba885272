"""The shortcuts for large partitions: several columns in one statement, and columns ruled out by one earlier date."""

import pytest

from streamcheck.causes import breakdowns, screening
from streamcheck.metrics.breakdown import Breakdown
from tests.causes.test_causes import (
    COLUMNS,
    DAYS,
    OF_AMOUNTS,
    OF_ROWS,
    STORY,
    cents,
    dqdl,
    failed,
    interval,
    segment_of,
    setting,
    shop,
)
from tests.warehouses import DAY

NULLS = [dqdl('Completeness "status" > 0.99, DetectAnomalies "Completeness" "status"')]


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(screening, "FEWEST_ROWS", 1)
    monkeypatch.setattr(breakdowns, "_ROWS_PER_GROUP", 1)


def by_segment(sent):
    return [sql for sql in sent if "GROUP BY" in sql and "AS sc_0" in sql and "sc_groups" not in sql]


@pytest.mark.parametrize("within", [STORY, {"app": "web"}, {}], ids=["two columns", "one column", "everywhere"])
@pytest.mark.parametrize(
    ("fault", "checks"),
    [
        (cents, OF_AMOUNTS),
        (lambda row: [row] * (row["id"] > 230), OF_ROWS),
        (lambda row: [row, row], [*OF_ROWS, dqdl('IsUnique "id"')]),
        (setting(status=None), NULLS),
    ],
    ids=["cents", "lost", "doubled", "nulls"],
)
def test_they_change_no_message(sqlite, request, within, fault, checks):
    sqlite.create("t", COLUMNS, shop(fault, within))
    plain = failed(sqlite, *checks)
    assert {each.cause is not None for each in plain} == {bool(within)}
    request.getfixturevalue("as_if_large")
    assert failed(sqlite, *checks) == plain


@pytest.mark.usefixtures("as_if_large")
def test_on_every_engine(every_warehouse):
    every_warehouse.create("t", COLUMNS, shop(cents, days=DAYS[:15:7]))
    items = failed(every_warehouse, interval("SUM(amount)"), dqdl('ColumnValues "amount" < 100, Mean "amount" < 25'))
    assert [segment_of(item) for item in items] == [STORY] * 3


def test_an_even_change_costs_a_large_table_two_dates_and_a_cause_no_scan_for_its_pair(sqlite, sent):
    def search(within):
        sqlite.create("t", COLUMNS, shop(cents, within, days=DAYS[:15:7]) * 260)
        sent.clear()
        return segment_of(*failed(sqlite, interval("SUM(amount)"))), by_segment(sent)

    cause, statements = search({})
    assert (cause, len(statements)) == (None, 2)
    assert not any(DAYS[14] in sql for sql in sent)
    cause, statements = search(STORY)
    assert (cause, len(statements)) == (STORY, 3)


@pytest.mark.usefixtures("as_if_large")
def test_an_earlier_date_with_the_same_fault_rules_nothing_out(sqlite):
    rows = shop(cents, on=DAYS[:9], days=DAYS[1:])
    rows += [(DAY, *row[1:5], row[5] + 1) for row in rows if row[0] == DAYS[7]]
    sqlite.create("t", COLUMNS, rows)
    assert segment_of(*failed(sqlite, dqdl('Mean "amount" < 25'))) == STORY


@pytest.mark.usefixtures("as_if_large")
def test_nor_does_one_with_a_larger_fault_of_its_own(sqlite):
    rows = shop(lambda row: [], {"country": "DE"})
    sqlite.create("t", COLUMNS, [row for row in rows if row[0] != DAYS[7] or row[1] < 12] * 5)
    assert segment_of(*failed(sqlite, dqdl("RowCount > 1100"))) == {"country": "DE"}


@pytest.mark.usefixtures("as_if_large")
def test_a_small_segment_that_has_gone_is_not_ruled_out_by_a_quiet_day(sqlite):
    rows = shop(setting(country="LU"), {"country": "JP", "app": "web"}, on=DAYS)
    sqlite.create("t", COLUMNS, [row for row in rows * 2 if row[0] != DAY or (row[2] != "LU" and row[1] < 120)])
    assert segment_of(*failed(sqlite, interval("COUNT(*)"))) == {"country": "LU"}


@pytest.mark.usefixtures("as_if_large")
def test_columns_with_too_many_combinations_are_measured_apart(sqlite, monkeypatch):
    monkeypatch.setattr(Breakdown, "MOST_SEGMENTS", 12)
    sqlite.create("t", COLUMNS, shop(cents))
    assert segment_of(*failed(sqlite, OF_AMOUNTS[0])) == STORY
    with sqlite.load({"t": {"table": "t", "checks": [OF_AMOUNTS[0]]}}) as project:
        assert project.why("t", DAY).notes == []


@pytest.mark.usefixtures("as_if_large")
def test_why_still_ranks_a_change_that_is_spread_evenly(sqlite):
    sqlite.create("t", COLUMNS, shop(cents, {}))
    with sqlite.load({"t": {"table": "t", "checks": [OF_AMOUNTS[0]]}}) as project:
        [failure] = project.why("t", DAY).failures
    assert failure.segments
    assert failure.item.cause is None


def test_ruling_out_a_wide_table_leaves_statements_for_its_cause(sqlite, monkeypatch):
    monkeypatch.setattr(screening, "FEWEST_ROWS", 1)
    more = {f"kind_{number}": "text" for number in range(13)}
    rows = shop(lambda row: cents(row) * 2, days=DAYS[:22:7])
    sqlite.create("t", more | COLUMNS, [(*[str(row[1] // 12 % 2)] * len(more), *row) for row in rows])
    items = failed(sqlite, interval("SUM(amount)"), dqdl('IsUnique "id"'))
    assert [segment_of(item) for item in items] == [STORY] * 2
