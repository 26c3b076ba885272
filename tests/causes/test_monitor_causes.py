"""The same shop, watched by a monitor."""

import pytest

from tests.causes.test_causes import COLUMNS, DAYS, STORY, cents, dqdl, failed, segment_of, setting, shop
from tests.warehouses import DAY, own_items

MONITOR = {"type": "monitor"}
WEB = {"app": "web"}
FAULTS = {
    "zeros": setting(amount=0),
    "sign": lambda row: [row | {"amount": -row["amount"]}],
    "units": cents,
    "a stuck value": setting(amount=20.5),
    "capitals": lambda row: [row | {"status": row["status"].upper()}],
    "nulls": setting(status=None),
    "repeats": lambda row: [row] * (1 + (row["id"] < 72)),
}


def failure(warehouse, rows, **dataset):
    warehouse.create("t", COLUMNS, rows)
    [item] = [item for item in own_items(warehouse.check(MONITOR, **dataset)) if item.status == "fail"]
    return item


@pytest.mark.parametrize("within", [STORY, {}], ids=["in a segment", "everywhere"])
@pytest.mark.parametrize("fault", FAULTS)
def test_each_figure_leads_to_its_segment(sqlite, fault, within):
    item = failure(sqlite, shop(FAULTS[fault], within, days=DAYS[:9]))
    assert segment_of(item) == (within or None), item


@pytest.mark.parametrize("fault", ["units", "a stuck value", "repeats"])
def test_on_every_engine(every_warehouse, fault):
    rows = [row for row in shop(FAULTS[fault], WEB, days=DAYS[:8]) if row[1] < 72]
    assert segment_of(failure(every_warehouse, rows, explain_by="app")) == WEB


def test_a_small_segment_that_has_gone_is_named_though_the_day_is_busy(sqlite):
    rows = shop(lambda row: [row], days=DAYS[:9])
    rare = [(day, 1000 + n, "NZ", *row[3:]) for day in DAYS[1:9] for n, row in enumerate(rows[:12])]
    busy = [(DAY, 2000 + n, *row[2:]) for n, row in enumerate(rows[:5])]
    item = failure(sqlite, rows + rare + busy)
    assert (item.item, item.cause.segment, item.cause.share) == ("segments", {"country": "NZ"}, 1)


def test_a_value_that_became_another_has_not_gone(sqlite):
    assert failure(sqlite, shop(setting(country="DE"), {"country": "JP"}, days=DAYS[:9])).cause is None


def test_a_stuck_value_is_found_among_thousands(sqlite):
    rows = shop(setting(id=7), WEB, days=DAYS[:8])
    rows = [(day, n if n == 7 else n + 240 * k, *rest) for k in range(15) for day, n, *rest in rows]
    assert segment_of(failure(sqlite, rows, explain_by=["country", "app"])) == WEB


@pytest.mark.parametrize(("dataset", "is_shown"), [({}, True), ({"private": "amount"}, False)])
def test_why_gives_the_typical_size(sqlite, dataset, is_shown):
    sqlite.create("t", COLUMNS, shop(cents, days=DAYS[:9]))
    with sqlite.load({"t": {"table": "t", "checks": [MONITOR], **dataset}}) as project:
        best = project.why("t", DAY).failures[0].segments[0]
    assert best.segment == STORY
    assert (best.value, best.usual) == (pytest.approx((2000, 20), rel=0.1) if is_shown else (None, None))


def test_a_sum_names_nothing_if_the_bad_rows_behind_it_are_everywhere(sqlite):
    def flip(row):
        return [row | {"amount": -9999 if row["app"] == "web" else -1}] if row["id"] < 24 else [row]

    sqlite.create("t", COLUMNS, shop(flip, {}))
    items = failed(sqlite, dqdl('Sum "amount" > 0, ColumnValues "amount" >= 0'))
    assert [item.cause for item in items] == [None, None]


def test_a_few_bad_rows_take_the_segment_of_far_more_in_their_column(sqlite):
    sqlite.create("t", COLUMNS, shop(lambda row: [row | {"status": None if row["id"] < 13 else "?"}]))
    rules = 'IsComplete "status", ColumnValues "status" in ["new", "paid"] where "status is not null"'
    assert [segment_of(item) for item in failed(sqlite, dqdl(rules))] == [STORY] * 2


def test_a_few_bad_rows_in_one_small_segment_are_no_chance(sqlite):
    rows = [(DAY, "ios", -1)] * 3 + [(DAY, "ios", 1)] * 27 + [(DAY, "web", 1)] * 70
    sqlite.create("t", {"ds": "text", "app": "text", "n": "bigint"}, rows)
    assert segment_of(*failed(sqlite, dqdl('ColumnValues "n" > 0'))) == {"app": "ios"}


def test_nothing_is_said_if_every_row_that_had_a_value_lost_it(sqlite):
    rows = shop(setting(status=None), {})
    sqlite.create("t", COLUMNS, [(*row[:4], None if row[3] == "web" else row[4], row[5]) for row in rows])
    assert segment_of(*failed(sqlite, dqdl('Completeness "status" > 0.5'))) is None


@pytest.mark.parametrize(("dataset", "is_sent"), [({}, True), ({"private": "status"}, False)])
def test_a_private_value_goes_into_no_statement(sqlite, sent, dataset, is_sent):
    sqlite.create("t", COLUMNS, shop(setting(status="divorced"), WEB, days=DAYS[:9]))
    sent.clear()
    assert sqlite.check(MONITOR, **dataset).status == "fail"
    assert any("divorced" in sql for sql in sent) == is_sent
