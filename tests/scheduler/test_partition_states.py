"""What unpublished and checks-only runs change about where a date stands, and what they leave."""

from datetime import timedelta

import pytest

from streamcheck.scheduler.backfills import BackfillOptions
from streamcheck.scheduler.errors import NoVerdict
from streamcheck.store import views
from tests.scheduler.rig import day

PUBLISHES = {"on_pass": [{"merge": "orders", "into": "published", "keys": ["ds"]}]}


def wait(runner, date, dataset="orders"):
    return runner.wait(dataset, date, timedelta(0)).status


def planned(runner, first, last, **options):
    return runner.plan_backfill("orders", day(first), day(last), BackfillOptions(**options)).dates


@pytest.mark.parametrize("trial", ["pass", "error"])
def test_an_unpublished_run_leaves_a_published_failure_standing(rig, trial):
    rig.configure(orders={"depends_on_past": True}, report={"upstream": "orders"})
    rig.fill("orders", day(13), amount=-1)
    failed = rig.runner().run("orders", day(13))
    looser = [] if trial == "pass" else [{"type": "sql", "sql": "SELECT nothing"}]
    rig.configure(orders={"depends_on_past": True, "checks": looser}, report={"upstream": "orders"})
    runner = rig.runner()
    [run] = runner.backfill("orders", day(13), day(13), reprocess="all")
    assert (run.status, run.message) == (trial, "the date's published `fail` stands, as this run was not published")

    assert wait(runner, day(13)) == "fail"
    with rig.store.reading() as connection:
        assert [(each.run_id, each.status) for each in views.unresolved_dates(connection, rig.now)] == [
            (failed.run_id, "fail")
        ]
        newest = [date.run_id for date in views.newest_dates(connection).values()]
        assert [each["run_id"] for each in views.plain_runs(connection, newest)] == [failed.run_id]
        assert views.newest_dates(connection)["orders"].is_bad
    assert rig.open_requests("report") == []
    with pytest.raises(NoVerdict, match="2026-03-13, which failed"):
        runner.run("orders", day(14))
    assert planned(runner, 13, 13, reprocess="failed") == [day(13)]
    history = runner.history("orders")
    assert ([each.run_id for each in history.runs], history.counting) == ([run.run_id, failed.run_id], {failed.run_id})

    rig.configure(orders={"checks": []}, report={})
    assert rig.runner().run("orders", day(13)).change == "recovered"
    assert wait(runner, day(13)) == "pass"


def test_without_kafka_a_run_counts_as_published_and_a_backfill_only_if_asked(sqlite_rig):
    rig = sqlite_rig
    rig.configure({"kafka": None}, orders={})
    runner = rig.runner()
    runner.run("orders", day(13))
    runner.backfill("orders", day(14), day(14))
    rig.fill("orders", day(13), day(14))
    runner.backfill("orders", day(13), day(14), reprocess="failed")
    assert [wait(runner, day(13)), wait(runner, day(14))] == ["fail", "pass"]
    runner.backfill("orders", day(13), day(14), reprocess="failed", publish=True)
    assert wait(runner, day(13)) == "pass"


def test_a_resumed_backfill_does_not_repeat_dates_whose_failure_stands(sqlite_rig):
    def interrupt(run):
        raise KeyboardInterrupt

    sqlite_rig.configure(orders={})
    runner = sqlite_rig.runner()
    runner.backfill("orders", day(1), day(10), publish=True)
    with pytest.raises(KeyboardInterrupt):
        runner.carry_out(runner.plan_backfill("orders", day(1), day(10), BackfillOptions("all")), interrupt)
    assert planned(runner, 1, 10, reprocess="all") == [day(9), day(10)]


def test_a_checks_only_run_has_not_run_its_steps(rig):
    rig.configure(orders={**PUBLISHES, "depends_on_past": True}, report={"upstream": "orders"})
    rig.fill("orders", day(12), day(13), day(14))
    runner = rig.runner()
    runs = runner.backfill("orders", day(12), day(13), checks_only=True)
    assert [(run.status, run.checks_only) for run in runs] == [("pass", True)] * 2
    assert planned(runner, 12, 13, checks_only=True) == []
    with pytest.raises(NoVerdict, match="checked without its steps"):
        wait(runner, day(13))
    for dataset, date, options in [("orders", 14, {}), ("report", 13, {}), ("report", 13, {"checks_only": True})]:
        with pytest.raises(NoVerdict, match="orders 2026-03-13, which has been checked without its steps"):
            runner.run(dataset, day(date), **options)

    assert [run.checks_only for run in runner.backfill("orders", day(12), day(13))] == [None, None]
    assert rig.warehouse.execute("SELECT ds FROM published ORDER BY ds") == [(day(12),), (day(13),)]
    assert wait(runner, day(13)) == "pass"

    runner.run("orders", day(13), checks_only=True)  # nor does it undo the steps that have run
    assert (wait(runner, day(13)), planned(runner, 12, 13)) == ("pass", [])


def test_a_checks_only_pass_does_not_mend_a_date_that_has_still_to_publish(sqlite_rig):
    rig = sqlite_rig
    rig.configure(orders=PUBLISHES)
    runner = rig.runner()
    runner.run("orders", day(13))
    runner.backfill("orders", day(14), day(14))
    rig.fill("orders", day(13), day(14))
    told, untold = (runner.run("orders", day(number), checks_only=True) for number in (13, 14))
    assert (told.status, told.change, wait(runner, day(13))) == ("pass", None, "fail")
    assert (untold.status, planned(runner, 14, 14)) == ("pass", [day(14)])
    assert runner.run("orders", day(13)).change == "recovered"


@pytest.mark.parametrize(("steps", "loaded"), [("before", True), ("on_fail", False)])
def test_a_checks_only_pass_counts_where_no_step_is_left_to_run(sqlite_rig, steps, loaded):
    rig = sqlite_rig
    rig.configure(orders={steps: [{"job": ["true"]}]})
    runner = rig.runner()
    if loaded:
        assert runner.run("orders", day(13)).status == "fail"
    rig.fill("orders", day(13))
    runner.run("orders", day(13), checks_only=True)
    assert wait(runner, day(13)) == "pass"


def test_a_wait_for_steps_ends_with_an_acceptance_or_with_the_steps_removed(sqlite_rig):
    rig = sqlite_rig
    rig.configure(orders=PUBLISHES)
    rig.fill("orders", day(13), day(14))
    runner = rig.runner()
    runner.backfill("orders", day(13), day(14), checks_only=True)
    runner.accept("orders", day(13), "published by hand")
    assert wait(runner, day(13)) == "pass"
    rig.configure(orders={})
    assert wait(rig.runner(), day(14)) == "pass"


def test_steps_that_an_unpublished_run_has_run_are_not_run_again(sqlite_rig):
    sqlite_rig.configure(orders=PUBLISHES)
    runner = sqlite_rig.runner()
    runner.run("orders", day(13), checks_only=True)
    sqlite_rig.fill("orders", day(13))
    assert [run.status for run in runner.backfill("orders", day(13), day(13))] == ["pass"]
    assert (wait(runner, day(13)), planned(runner, 13, 13)) == ("fail", [])
