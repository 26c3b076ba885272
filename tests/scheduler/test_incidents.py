"""One cause is one incident, and an incident hides nothing."""

import threading

from streamcheck.store import incidents
from tests.scheduler.rig import NO_NEGATIVES, day

CHAIN = {"orders": {}, "revenue": {"depends_on": "orders"}, "report": {"depends_on": "revenue"}}


def start(rig, datasets=CHAIN):
    rig.configure(**datasets)
    rig.worker()


def land(rig, name, number, amount):
    rig.fill(name, day(number), amount=amount)
    rig.land(name, day(number))
    rig.settle()
    [run] = rig.last
    return run


def bad(rig, name, number):
    return land(rig, name, number, -1)


def good(rig, name, number):
    return land(rig, name, number, 1)


def still_open(rig):
    with rig.store.reading() as connection:
        found = incidents.all_open(connection)
    return sorted(" ".join(f"{date.dataset}:{date.partition[8:]}" for date in each.bad_dates) for each in found)


def test_a_root_and_its_dependents_are_one_incident_until_all_have_passed(rig):
    start(rig)
    runs = [bad(rig, "orders", 12), bad(rig, "report", 12), bad(rig, "orders", 14), bad(rig, "revenue", 14)]
    assert {run["incident"] for run in runs} == {runs[0]["incident"]}
    assert [run.get("caused_by") for run in runs] == [None, "orders", None, "orders"]
    assert good(rig, "orders", 12)["incident"] == runs[0]["incident"]
    good(rig, "orders", 14), good(rig, "report", 12)
    assert still_open(rig) == ["revenue:14"]
    rig.runner().accept("revenue", day(14), "it is rebuilt tomorrow")
    assert still_open(rig) == []
    assert "incident" not in good(rig, "orders", 15)


def test_a_good_date_between_or_another_date_makes_another_incident(rig):
    start(rig)
    bad(rig, "orders", 10), good(rig, "orders", 11), bad(rig, "orders", 12), bad(rig, "revenue", 13)
    assert still_open(rig) == ["orders:10", "orders:12", "revenue:13"]


def test_a_forgotten_incident_does_not_swallow_a_failure_weeks_later(sqlite_rig):
    start(sqlite_rig)
    bad(sqlite_rig, "orders", 1), bad(sqlite_rig, "orders", 4), bad(sqlite_rig, "orders", 14)
    assert still_open(sqlite_rig) == ["orders:01 orders:04", "orders:14"]


def test_a_dependent_that_was_already_bad_keeps_its_own(rig):
    start(rig)
    bad(rig, "revenue", 13), bad(rig, "orders", 14), bad(rig, "revenue", 14), bad(rig, "revenue", 13)
    assert still_open(rig) == ["orders:14", "revenue:13 revenue:14"]


def test_a_root_that_is_only_error_absorbs_no_fail(sqlite_rig):
    rig = sqlite_rig
    start(rig)
    rig.warehouse.execute("DROP TABLE orders", "DROP TABLE report")
    rig.land("orders", day(14))
    rig.settle()
    rig.land("report", day(14))
    rig.settle()
    bad(rig, "revenue", 14)
    assert still_open(rig) == ["orders:14 report:14", "revenue:14"]


def test_a_dependent_that_fails_again_after_the_root_has_recovered_opens_its_own(rig):
    start(rig)
    first = bad(rig, "orders", 14)["incident"]
    bad(rig, "revenue", 14), good(rig, "orders", 14)
    again = bad(rig, "revenue", 14)
    assert again["incident"] != first
    assert "caused_by" not in again
    with rig.store.reading() as connection:
        assert incidents.get(connection, first).closed_at == rig.now


def test_dependents_that_are_still_bad_a_day_later_open_one_of_their_own(rig):
    start(rig)
    bad(rig, "orders", 14), bad(rig, "report", 14), bad(rig, "revenue", 14), good(rig, "orders", 14)

    def roots(**later):
        rig.advance(**later)
        rig.settle()
        with rig.store.reading() as connection:
            return [each.dataset for each in incidents.all_open(connection)]

    assert roots(hours=23) == ["orders"]
    assert roots(hours=1) == ["revenue"]
    assert still_open(rig) == ["revenue:14 report:14"]


def test_a_whole_table_joins_within_a_day_and_a_later_pass_repairs_it(sqlite_rig):
    rig = sqlite_rig
    start(rig, {"orders": {}, "totals": {"partition": "none", "depends_on": "orders"}})
    bad(rig, "orders", 14)
    assert bad(rig, "totals", 15)["caused_by"] == "orders"
    good(rig, "orders", 14)
    rig.warehouse.execute("DELETE FROM totals")
    good(rig, "totals", 16)
    assert still_open(rig) == []
    assert rig.standing("totals", day(15)).unresolved is None


def test_an_outage_is_one_incident_and_a_failure_behind_it_gets_its_own(sqlite_rig):
    rig = sqlite_rig
    start(rig, {"a": {}, "b": {}})
    rig.fill("a", day(14)), rig.fill("b", day(14), amount=-1)
    [file] = [each for each in rig.warehouse.folder.iterdir() if str(each) in rig.warehouse.url]
    file.rename(away := file.with_name("away"))
    rig.land("a", day(14)), rig.land("b", day(14))
    for _ in range(7):
        rig.settle()
        rig.advance(seconds=30)
    with rig.store.reading() as connection:
        [outage] = incidents.all_open(connection)
    assert (outage.connection, still_open(rig)) == ("warehouse", ["a:14 b:14"])
    away.rename(file)
    rig.advance(seconds=30)
    rig.settle()
    with rig.store.reading() as connection:
        assert [(each.dataset, each.connection) for each in incidents.all_open(connection)] == [("b", None)]


def test_a_dependent_of_an_outage_names_its_own_upstream(sqlite_rig, tmp_path):
    rig, far = sqlite_rig, {"connection": "far"}
    connections = {"warehouse": rig.warehouse.url, "far": f"sqlite:///{tmp_path}/away.db"}
    report = {"connection": "warehouse", "depends_on": "b", "table": "never_built"}
    rig.configure({"connections": connections}, a=far, b=far, report=report)
    rig.worker()
    for name in "ab":
        rig.land(name, day(14))
        for _ in range(7):
            rig.settle()
            rig.advance(seconds=30)
    rig.land("report", day(14)), rig.settle()
    assert (rig.last[0]["caused_by"], still_open(rig)) == ("b", ["a:14 b:14 report:14"])


def test_an_unpublished_backfill_opens_and_closes_none(sqlite_rig):
    rig = sqlite_rig
    start(rig)
    bad(rig, "orders", 14)
    rig.fill("orders", day(14)), rig.fill("orders", day(10), amount=-1)
    rig.runner().backfill("orders", day(10), day(14), reprocess="all")
    assert still_open(rig) == ["orders:14"]


def test_dependents_that_recover_at_once_close_it(rig):
    names = [f"model{number}" for number in range(6)]
    rig.configure(orders={}, **{name: {"depends_on": "orders", "checks": [NO_NEGATIVES]} for name in names})
    runner = rig.runner()
    for name in ("orders", *names):
        rig.fill(name, day(14), amount=-1)
        incident = runner.run(name, day(14)).incident
        rig.fill(name, day(14))
    threads = [threading.Thread(target=runner.run, args=(name, day(14))) for name in ("orders", *names)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    with rig.store.reading() as connection:
        assert incidents.get(connection, incident).closed_at is not None
