"""Ranges, what is downstream, and reruns of an accepted date."""

import pytest

from streamcheck.scheduler import acceptances
from streamcheck.scheduler.reruns import is_no_worse
from streamcheck.store import pruning
from streamcheck.values.errors import UsageError
from tests.scheduler.rig import NO_NEGATIVES, day
from tests.scheduler.test_incidents import CHAIN, bad, good, land, start, still_open
from tests.scheduler.test_mutes import SIZE, VOLUME, mute


def accept(rig, name, first, last=None, **options):
    return rig.runner().accept(name, day(first), "refunds", to=last and day(last), **{"by": "ann", **options})


def acceptance_of(rig, number):
    """The one by which a date of `orders` stands, or is the new normal."""
    date = day(number)
    with rig.store.reading() as connection:
        return acceptances.standing_acceptances(connection, "orders", {date: rig.standing("orders", date)}).get(date)


def named(states):
    return [f"{state.dataset}:{state.partition[8:]}" for state in states]


def test_a_range_takes_its_bad_dates_and_leaves_earlier_acceptances_alone(rig):
    start(rig)
    bad(rig, "orders", 9), bad(rig, "orders", 10), good(rig, "orders", 11), bad(rig, "orders", 13)
    bad(rig, "orders", 14), bad(rig, "revenue", 13)
    accept(rig, "orders", 9, by="bob")
    done = accept(rig, "orders", 1, 13)
    assert (named(done.dates), named(done.still_bad)) == (["orders:10", "orders:13"], ["revenue:13"])
    assert still_open(rig) == ["orders:14 revenue:13"]
    found = [acceptance_of(rig, number) for number in (9, 10, 11, 14)]
    assert [each and (each.by, each.at, each.reason) for each in found] == [
        ("bob", rig.now, "refunds"),
        ("ann", rig.now, "refunds"),
        None,
        None,
    ]
    for first, last, refusal in [(9, 13, "passed or been accepted"), (1, 8, "has no run"), (13, 9, "backwards")]:
        with pytest.raises(UsageError, match=refusal):
            accept(rig, "orders", first, last)


def test_a_range_is_all_or_nothing(rig, monkeypatch):
    def give_up_at_the_last(self, state, free=acceptances.Accepting._free):
        assert state.partition != day(14)
        free(self, state)

    start(rig)
    bad(rig, "orders", 13), bad(rig, "orders", 14)
    monkeypatch.setattr(acceptances.Accepting, "_free", give_up_at_the_last)
    with pytest.raises(AssertionError):
        accept(rig, "orders", 13, 14)
    assert (still_open(rig), rig.runner().history("orders").accepted) == (["orders:13 orders:14"], {})


def test_a_range_takes_the_dates_that_never_landed_if_they_are_waited_for(sqlite_rig):
    rig = sqlite_rig
    start(rig, {"a": {}, "b": {}, "report": {"upstream": ["a", "b"]}})
    rig.fill("report", day(12), day(13))
    good(rig, "a", 12), good(rig, "a", 13)
    assert named(accept(rig, "b", 10, 14).dates) == ["b:12", "b:13"]
    assert rig.settle() == [("report", day(12), "pass"), ("report", day(13), "pass")]


def test_downstream_takes_what_the_dates_caused_and_nothing_else(rig):
    others = {"customers": {}, "joined": {"depends_on": ["orders", "customers"]}, "old": {"depends_on": "orders"}}
    start(rig, CHAIN | others | {"early": {"depends_on": "orders"}, "apart": {}})
    bad(rig, "old", 12), bad(rig, "customers", 13), bad(rig, "joined", 13), bad(rig, "early", 13)
    for name in ("orders", "revenue", "report", "old", "apart"):
        bad(rig, name, 13)
    bad(rig, "revenue", 14), good(rig, "orders", 14)
    done = accept(rig, "orders", 13, 14, downstream=True)
    assert sorted(named(done.dates)) == ["orders:13", "report:13", "revenue:13"]
    assert sorted(named(done.still_bad)) == ["early:13", "joined:13", "old:13", "revenue:14"]
    assert still_open(rig) == ["apart:13", "customers:13 joined:13", "early:13", "old:12 old:13", "revenue:14"]


def test_downstream_leaves_a_date_with_two_causes_to_the_other_incident(rig):
    month = {"partition": {"grain": "month"}, "depends_on": "orders"}
    start(rig, {"orders": {}, "clicks": {}, "joined": {"depends_on": ["orders", "clicks"]}, "month": month})
    bad(rig, "orders", 10), good(rig, "orders", 11), rig.advance(seconds=1)
    bad(rig, "orders", 12), bad(rig, "clicks", 10), bad(rig, "joined", 10)
    rig.fill("month", day(1), amount=-1), rig.land("month", "2026-03"), rig.settle()
    done = accept(rig, "orders", 10, downstream=True)
    assert (named(done.dates), sorted(named(done.still_bad))) == (["orders:10"], ["joined:10", "month:"])
    assert still_open(rig) == ["clicks:10 joined:10", "orders:12 month:"]


def test_downstream_of_a_model_in_the_middle(sqlite_rig):
    start(sqlite_rig)
    bad(sqlite_rig, "orders", 14), bad(sqlite_rig, "revenue", 14), bad(sqlite_rig, "report", 14)
    assert named(accept(sqlite_rig, "revenue", 14, downstream=True).dates) == ["revenue:14", "report:14"]


def test_downstream_of_a_root_that_has_been_repaired(sqlite_rig):
    rig = sqlite_rig
    start(rig)
    bad(rig, "orders", 14), bad(rig, "report", 14), good(rig, "orders", 14)
    assert named(accept(rig, "orders", 14, downstream=True).dates) == ["report:14"]
    assert (still_open(rig), acceptance_of(rig, 14)) == ([], None)


def test_a_range_can_be_the_new_normal(sqlite_rig):
    rig = sqlite_rig
    start(rig, {"orders": {"checks": [VOLUME]}})
    assert [land(rig, "orders", *each)["status"] for each in [(11, 100), (12, 10), (13, 10)]] == [
        "pass",
        "fail",
        "fail",
    ]
    assert [*accept(rig, "orders", 11, 13, new_normal=True).new_normals] == [("orders", day(12)), ("orders", day(13))]
    assert acceptance_of(rig, 13).describe() == "accepted as the new normal by ann: refunds"
    assert (land(rig, "orders", 14, 10)["status"], still_open(rig)) == ("pass", [])


def test_a_new_normal_reaches_the_dependents_that_are_accepted_with_it(sqlite_rig):
    rig = sqlite_rig
    start(rig, {"orders": {"checks": [VOLUME]}, "revenue": {"checks": [VOLUME], "depends_on": "orders"}})
    for each in [(12, 100), (13, 10)]:
        land(rig, "orders", *each), land(rig, "revenue", *each)
    accept(rig, "orders", 13, new_normal=True, downstream=True)
    assert [land(rig, name, 14, 10)["status"] for name in ("orders", "revenue")] == ["pass", "pass"]


def test_a_rerun_that_fails_as_before_pages_nobody_and_keeps_gates_open(rig):
    start(rig, {"orders": {"checks": [NO_NEGATIVES, SIZE], "depends_on_past": True}, "report": {"upstream": "orders"}})
    rig.fill("report", day(13), day(14))
    bad(rig, "orders", 13)
    accept(rig, "orders", 13), rig.settle(), rig.broker.failures.clear()
    with rig.store.writing() as connection:
        pruning.prune_runs(connection, "orders", rig.now.replace(year=2030), day(14), rig.now)
    rig.land("orders", day(13), day(14)), rig.fill("orders", day(14))
    rig.advance(seconds=1)
    assert ("report", day(13), "pass") in rig.settle()
    again = next(run for run in rig.last if (run["dataset"], run["partition"]) == ("orders", day(13)))
    assert (again["status"], again["change"], "incident" in again) == ("fail", "ongoing", False)
    assert again["accepted"] == {"at": "2026-03-15T01:00:00+00:00", "by": "ann", "reason": "refunds"}
    assert (rig.broker.failures, still_open(rig), rig.blockers("orders")) == ([], [], {})
    assert (rig.standing("orders", day(13)).passed, rig.standing("orders", day(13)).unresolved) == (True, None)

    other = land(rig, "orders", 13, -9)
    assert (other["change"], "accepted" in other, rig.broker.failures) == ("new", False, [other])
    assert "accepted" not in bad(rig, "orders", 13)
    assert (still_open(rig), acceptance_of(rig, 13)) == (["orders:13"], None)
    assert {each.by for each in rig.runner().history("orders").accepted.values()} == {"ann"}


def test_small_steps_do_not_add_up_to_a_large_one(sqlite_rig):
    rig = sqlite_rig
    start(rig, {"orders": {"checks": [SIZE]}})
    land(rig, "orders", 14, -100), accept(rig, "orders", 14)
    assert [land(rig, "orders", 14, amount)["change"] for amount in (-108, -116)] == ["ongoing", "new"]


def test_an_error_or_a_mute_only_interrupts_an_acceptance_and_a_repair_ends_it(sqlite_rig):
    rig = sqlite_rig
    start(rig)
    bad(rig, "orders", 14), accept(rig, "orders", 14)
    rig.warehouse.execute("ALTER TABLE orders RENAME TO away")
    rig.land("orders", day(14))
    assert (rig.settle(), still_open(rig)) == ([("orders", day(14), "error")], ["orders:14"])
    rig.warehouse.execute("ALTER TABLE away RENAME TO orders")
    assert (bad(rig, "orders", 14)["accepted"]["by"], still_open(rig)) == ("ann", [])
    mute(rig, until="1h"), bad(rig, "orders", 14), rig.advance(hours=1)
    assert "accepted" in bad(rig, "orders", 14)
    good(rig, "orders", 14)
    assert "accepted" not in bad(rig, "orders", 14)


def dqdl(rule):
    return {"name": "rule", "type": "dqdl", "rules": f"Rules = [{rule}]"}


def rows(count, amount=1, shop=101):
    return [(shop, amount)] * count


COUNT = {"name": "n", "type": "interval", "metrics_thresholds": {"COUNT(*)": 1.5}, "days_back": -1}
VALUE = {"name": "v", "sql": "SELECT MAX(amount) FROM t WHERE ds = '{{ ds }}'"}
OTHERS = rows(100, shop=102)


@pytest.mark.parametrize(
    ("check", "accepted", "no_worse", "worse"),
    [
        (
            NO_NEGATIVES,
            rows(10, -1) + rows(90),
            [rows(11, -1) + rows(89), rows(20, -1) + rows(180), rows(1, -1) + rows(99)],
            [rows(20, -1) + rows(80), rows(40, -1) + rows(160), rows(10, -1), []],
        ),
        (
            dqdl('Completeness "amount" = 1'),
            rows(1, None) + rows(99),
            [rows(1, None) + rows(120)],
            [rows(8, None) + rows(92)],
        ),
        (dqdl("RowCount > 100"), rows(50), [rows(48), rows(90)], [rows(30)]),
        (dqdl('Mean "amount" between 10 and 20'), rows(1, 50), [rows(1, 52), rows(1, 25)], [rows(1, 70), rows(1, 2)]),
        (dqdl('(Sum "amount" < 0) or (RowCount > 9)'), rows(2, 50), [rows(2, 51)], [rows(2, 500)]),
        (COUNT, rows(40), [rows(38), rows(100)], [rows(20), rows(500)]),
        (
            COUNT | {"by": ["shop"]},
            rows(40) + OTHERS,
            [rows(41) + OTHERS],
            [rows(10) + OTHERS, rows(100) + rows(40, shop=102), rows(40) + rows(40, shop=102)],
        ),
        (
            COUNT | {"by": ["shop"]},
            rows(40) + OTHERS,
            [rows(60) + OTHERS],
            [rows(500) + OTHERS, OTHERS],
        ),
        (
            dqdl('(Mean "amount" < 10) and ((RowCount < 3) and (Sum "amount" < 1000))'),
            rows(2, 50),
            [rows(2, 20)],
            [rows(3, 50), rows(2, 70)],
        ),
        (VALUE | {"type": "value", "pass_value": 10}, rows(1, 50), [rows(1, 20)], [rows(1, 70), rows(1, 2)]),
        (
            VALUE | {"type": "threshold", "min_threshold": 10, "max_threshold": 20},
            rows(1, 2),
            [rows(1, 9)],
            [rows(1, 1), rows(1, 21)],
        ),
        ({"name": "q", "type": "sql", "sql": "SELECT MIN(amount) > 0 FROM t"}, rows(1, -1), [rows(2, -1)], [[]]),
    ],
    ids=[
        "rows",
        "share",
        "bound",
        "range",
        "composite",
        "reference",
        "segments",
        "a segment nearer",
        "nested",
        "value",
        "threshold",
        "truth",
    ],
)
def test_what_is_about_the_same_and_what_is_clearly_worse(sqlite, check, accepted, no_worse, worse):
    def run(own):
        sqlite.execute(f"DELETE FROM t WHERE ds = '{day(14)}'")
        if own:
            sqlite.insert("t", [(day(14), *row) for row in own])
        found = project.check("t", day(14))
        assert found.status == "fail"
        return found

    before = [(day(13), *row) for row in rows(100) + OTHERS]
    sqlite.create("t", {"ds": "text", "shop": "integer", "amount": "integer"}, before)
    with sqlite.load({"t": {"table": "t", "checks": [check]}}) as project:
        first = run(accepted)
        found = [is_no_worse(run(own), first) for own in (accepted, *no_worse, *worse)]
    assert found == [True] * (1 + len(no_worse)) + [False] * len(worse)


def reruns(sqlite, dataset, history, *versions):
    """The first version's run, and whether each version is no worse. Rows are a shop and an amount."""
    past = [(day(number), *row) for number in range(1, 14) for row in history]
    sqlite.create("t", {"ds": "text", "shop": "text", "amount": "integer"}, past)
    runs = []
    with sqlite.load({"t": {"table": "t", **dataset}}) as project:
        for own in versions:
            sqlite.execute(f"DELETE FROM t WHERE ds = '{day(14)}'")
            sqlite.insert("t", [(day(14), *row) for row in own])
            runs.append(project.check("t", day(14)))
    assert {run.status for run in runs} == {"fail"}
    return runs[0], [is_no_worse(run, runs[0]) for run in runs]


def shops(count, **differences):
    """Each has 40 rows of 10, unless it is given a number of rows and an amount."""
    return [row for n in range(count) for row in rows(*differences.get(f"s{n}", (40, 10)), f"s{n}")]


def test_a_segment_that_the_message_has_no_room_for_counts_too(sqlite):
    five = {f"s{number}": (10, 10) for number in range(5)}
    versions = [shops(8, **five, **last) for last in ({"s5": (10, 10)}, {}, {"s6": (10, 10)}, {"s5": (2, 10)})]
    first, found = reruns(sqlite, {"checks": [COUNT | {"by": ["shop"]}]}, shops(8), *versions)
    assert found == [True, True, False, False]
    assert first.to_dict()["checks"][-1]["findings"][-1] == {"name": "shop='s5'", "value": 10, "reference": 40}


def test_a_monitors_findings_are_held_to_those_that_were_accepted(sqlite):
    faults = [{"s1": (40, 1000)}, {"s1": (39, 1000)}, {"s2": (40, 1000)}, {"s1": (40, 100_000)}]
    first, found = reruns(sqlite, {"checks": [{"type": "monitor"}]}, shops(4), *(shops(4, **each) for each in faults))
    assert "amount size shop='s1'" in [each.name for item in first.checks for each in item.findings or ()]
    assert found == [True, True, False, False]


@pytest.mark.parametrize(
    "check", [dqdl('ColumnValues "amount" < 500'), COUNT | {"metrics_thresholds": {"SUM(amount)": 1.2}}]
)
def test_a_fault_of_the_same_size_in_another_segment_is_not_the_accepted_one(sqlite, check):
    def with_bad_rows(**counts):
        bad = [row for shop, count in counts.items() for row in rows(count, 1000, shop)]
        return bad + shops(6, **{shop: (400 - counts.get(shop, 0), 10) for shop in map("s{}".format, range(6))})

    faults = [{"s1": 200, "s2": 20}, {"s1": 150}, {"s2": 20}, {"s2": 200}, {"s3": 100}]
    first, found = reruns(sqlite, {"checks": [check]}, with_bad_rows(), *(with_bad_rows(**each) for each in faults))
    assert first.checks[-1].cause.segment == {"shop": "s1"}
    assert found == [True, True, True, False, False]


def test_another_value_that_strays_from_its_share_is_worse(sqlite):
    versions = [shops(4, **{name: (count, 10)}) for name, count in [("s1", 5), ("s1", 8), ("s2", 5), ("s1", 1)]]
    _, found = reruns(sqlite, {"checks": [dqdl('DetectAnomalies "Distribution" "shop"')]}, shops(4), *versions)
    assert found == [True, True, False, False]


@pytest.mark.parametrize(
    "check",
    [
        dqdl('(ColumnValues "amount" between 0 and 20) and (RowCount > 0)'),
        COUNT | {"metrics_thresholds": {"MAX(amount)": 1.5}, "by": ["shop"]},
        COUNT | {"metrics_thresholds": {"MAX(amount)": 1.5}},
    ],
)
def test_a_private_number_is_in_no_finding_and_cannot_be_shown_to_be_no_worse(sqlite, check):
    versions = [shops(2, s1=(1, 76543)), shops(2, s1=(30, 9876543))]
    first, found = reruns(sqlite, {"checks": [check], "private": ["amount"]}, shops(2), *versions)
    assert "76543" not in str(first.checks) and not found[1]
