import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pytest

from streamcheck.scheduler import foreground
from streamcheck.scheduler.backfills import BackfillOptions
from streamcheck.scheduler.errors import NoVerdict
from streamcheck.values.errors import UsageError
from tests.scheduler.rig import day, eventually

FLIGHT_CHECKS = [
    {
        "name": "volume",
        "type": "interval",
        "metrics_thresholds": {"COUNT(dep_time)": 1.5, "SUM(distance)": 1.3},
        "reference": "fresh",
    },
    {"name": "good", "type": "interval", "metrics_thresholds": {"COUNT(dep_time)": 1.5}, "reference": "last_good"},
    {"name": "stored", "type": "interval", "metrics_thresholds": {"COUNT(*)": 1.4}, "reference": "stored"},
    {"name": "delay", "type": "column", "column_mapping": {"dep_delay": {"max": {"less_than": 900}}}},
    {"name": "trend", "type": "dqdl", "rules": "Rules = [RowCount > avg(last(5)) * 0.75]", "severity": "warn"},
    {"name": "mix", "type": "dqdl", "rules": 'Rules = [DetectAnomalies "Distribution" "carrier"]', "severity": "warn"},
]


def verdicts(runs):
    return [(run.partition, run.status, run.score, run.checks) for run in runs]


def dates_of(runs):
    return [int(run.partition[-2:]) for run in runs]


def test_a_year_of_flights_gets_the_verdicts_of_single_runs(new_warehouse, shared):
    warehouse = new_warehouse("duckdb")
    warehouse.execute(f"CREATE TABLE flights AS FROM '{shared}/data/flights.parquet' ORDER BY ds")
    dataset = {"table": "flights", "checks": FLIGHT_CHECKS}
    with warehouse.load(dict.fromkeys(["together", "parallel", "singly"], dataset)) as project:
        together = project.backfill("together", "2013-01-01", "2013-12-31")
        parallel = project.backfill("parallel", "2013-01-01", "2013-12-31", parallel=4)
        with project.evaluator.databases.get("warehouse").hold():  # spares the test 365 openings of the file
            singly = [project.run("singly", run.partition) for run in together]
        assert verdicts(together) == verdicts(singly) == verdicts(parallel)
        stored = [project.runner.repository(name).values("2013-01-01", "2013-12-31") for name in ("together", "singly")]
    assert len(together) == 365
    assert {"2013-02-08", "2013-02-09"} < {run.partition for run in together if run.status == "fail"}
    assert stored[0] == stored[1]
    volumes = {
        run.partition: item
        for run in together
        for item in run.checks
        if item.item == "COUNT(dep_time)" and item.name == "volume"
    }
    echoes = [date for date, item in volumes.items() if "itself failed" in item.message and date.startswith("2013-02")]
    assert echoes == ["2013-02-15", "2013-02-16"]


@pytest.mark.parametrize("restated", [(7, 13), (13, 13), (10, 10)])
@pytest.mark.parametrize(("reference", "days_back"), [("fresh", 7), ("last_good", 1), ("stored", 4)])
def test_a_restated_past_gives_the_verdicts_of_single_runs(sqlite, restated, reference, days_back):
    sqlite.create("t", {"ds": "date"}, [(date(2026, 3, number),) for number in range(1, 21) for _ in range(10)])
    volume = {"type": "interval", "metrics_thresholds": {"COUNT(*)": 1.5}}
    checks = [
        {"type": "dqdl", "rules": "Rules = [RowCount >= avg(last(3)) * 0.8]"},
        {"name": "weekly", **volume},
        {"name": "other", "reference": reference, "days_back": days_back, **volume},
    ]
    with sqlite.load({name: {"table": "t", "checks": checks} for name in ("together", "alone")}) as project:
        for name in ("together", "alone"):
            project.backfill(name, "2026-03-01", "2026-03-13")
        first, last = (date(2026, 3, number) for number in restated)
        sqlite.execute(f"INSERT INTO t SELECT * FROM t WHERE ds BETWEEN '{first}' AND '{last}'")
        together = project.backfill("together", "2026-03-14", "2026-03-20")
        assert verdicts(together) == verdicts(project.run("alone", run.partition) for run in together)


def test_it_measures_many_dates_at_once_and_publishes_only_if_asked(rig):
    rig.configure(orders={})
    runner = rig.runner()
    assert dates_of(runner.backfill("orders", day(1), day(12))) == list(range(1, 13))
    assert len(rig.calls) == 2
    assert (rig.settle(), rig.standing("orders", day(12)).unresolved) == ([], None)
    runner.backfill("orders", day(13), day(14), publish=True, reverse=True)
    assert rig.settle() == [("orders", day(14), "fail"), ("orders", day(13), "fail")]


@pytest.mark.parametrize(("reprocess", "dates"), [("none", [4]), ("failed", [2, 4]), ("all", [1, 2, 3, 4])])
def test_reprocess(sqlite_rig, reprocess, dates):
    sqlite_rig.configure(orders={})
    sqlite_rig.fill("orders", day(1))
    runner = sqlite_rig.runner()
    runner.backfill("orders", day(1), day(3))
    runner.accept("orders", day(3), "closed that day")
    assert dates_of(runner.backfill("orders", day(1), day(4), reprocess=reprocess)) == dates


def test_an_interrupted_backfill_resumes_where_it_stopped(rig):
    def interrupt(run):
        raise KeyboardInterrupt

    rig.configure(orders={})
    runner = rig.runner()
    runner.backfill("orders", day(1), day(14))
    with pytest.raises(KeyboardInterrupt):
        runner.carry_out(runner.plan_backfill("orders", day(1), day(14), BackfillOptions("all")), interrupt)
    history = runner.history("orders")
    assert ([(each.done, each.total) for each in history.backfills], history.requests) == ([(8, 14)], [])
    resumed = runner.plan_backfill("orders", day(1), day(14), BackfillOptions("all"))
    assert resumed.left_failing == dict.fromkeys(map(day, range(1, 9)), "fail")
    assert dates_of(runner.backfill("orders", day(1), day(14), reprocess="all")) == list(range(9, 15))
    assert runner.history("orders").backfills == []
    assert len(runner.backfill("orders", day(1), day(14), reprocess="all")) == 14


def test_the_same_backfill_started_twice_runs_each_date_once(rig):
    rig.configure(orders={})
    gate = rig.gate("orders")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(rig.runner().backfill, "orders", day(1), day(12))
        eventually(lambda: rig.calls)
        second = pool.submit(rig.runner().backfill, "orders", day(1), day(12))
        eventually(lambda: len(rig.open_requests("orders")) == 16)  # all but the eight that have begun, twice
        gate.set()
    assert sorted(dates_of(first.result())) == sorted(dates_of(second.result())) == list(range(1, 13))
    history = rig.runner().history("orders")
    assert (len(history.runs), history.requests, history.backfills) == (12, [], [])


def test_it_yields_to_a_live_landing(rig, monkeypatch):
    monkeypatch.setattr(foreground, "YIELD_SECONDS", 60)
    rig.configure(orders={})
    rig.fill("orders", day(14))
    gate = rig.gate("orders")
    rig.worker()
    backfill = threading.Thread(target=rig.runner().backfill, args=("orders", day(1), day(12)))
    backfill.start()
    eventually(lambda: rig.calls)
    rig.land("orders", day(14))
    gate.set()
    backfill.join()
    assert [dates[0] for _, dates in rig.calls] == [day(1), day(14), day(9)]
    assert rig.settle() == [("orders", day(14), "pass")]


def test_it_yields_to_a_deadline(rig, monkeypatch):
    monkeypatch.setattr(foreground, "YIELD_SECONDS", 60)
    rig.configure(orders={"deadline": "6h"})
    rig.fill("orders", day(14))
    gate = rig.gate("orders")
    rig.worker()
    eventually(lambda: rig.open_requests("orders"))
    with ThreadPoolExecutor() as pool:
        pool.submit(rig.runner().backfill, "orders", day(1), day(12))
        eventually(lambda: rig.calls)
        rig.advance(hours=6)
        gate.set()
    assert [dates[0] for _, dates in rig.calls] == [day(1), day(14), day(9)]


def test_it_yields_to_a_run_where_there_is_no_worker(rig, monkeypatch):
    monkeypatch.setattr(foreground, "YIELD_SECONDS", 60)
    rig.configure(orders={})
    gate = rig.gate("orders")
    with ThreadPoolExecutor() as pool:
        pool.submit(rig.runner().backfill, "orders", day(1), day(12))
        eventually(lambda: rig.calls)
        pool.submit(rig.runner().run, "orders", day(14))
        eventually(lambda: len(rig.open_requests("orders")) == 13)
        gate.set()
    assert [dates[0] for _, dates in rig.calls] == [day(1), day(14), day(9)]


def test_blocked_dates_are_withdrawn_once_it_cannot_be_resumed_but_no_landing_is(rig, monkeypatch):
    monkeypatch.setattr("streamcheck.scheduler.runner.PRUNE_EVERY_RUNS", 1)
    rig.configure(a={}, report={"upstream": "a"})
    with pytest.raises(NoVerdict):
        rig.runner().backfill("report", day(1), day(3))
    rig.worker()
    rig.land("report", day(14))
    rig.settle()
    for days, left in [(6, 4), (8, 1)]:
        runner = rig.runner(clock=lambda days=days: rig.now + timedelta(days))
        runner.run("report", day(20), ignore_order=True)
        assert list(rig.blockers("report")) == [day(1), day(2), day(3), day(14)][-left:]


def test_with_depends_on_past_it_stops_at_a_failure_and_a_worker_goes_on_after_the_repair(rig):
    rig.configure(orders={"depends_on_past": True})
    rig.fill("orders", *map(day, range(1, 6)))
    runner = rig.runner()
    runner.backfill("orders", day(1), day(5))
    rig.fill("orders", day(2), amount=-1)
    with pytest.raises(NoVerdict, match="and 2 more wait too") as stopped:
        runner.backfill("orders", day(1), day(5), reprocess="all")
    assert [run.status for run in stopped.value.runs] == ["pass", "fail"]
    rig.worker()
    rig.fill("orders", day(2))
    rig.land("orders", day(2))
    assert rig.settle() == [("orders", day(2), "pass")]
    history = runner.history("orders")
    assert (history.requests, history.backfills, len(history.runs)) == ([], [], 11)


def test_a_whole_table_is_never_taken_for_an_old_date(sqlite_rig):
    rig = sqlite_rig
    rig.configure(orders={"partition": "none"})
    rig.fill("orders", day(1))
    runner = rig.runner()
    runner.run("orders", day(2))
    then = runner.repository("orders").values(day(1), day(3))
    rig.fill("orders", day(2), day(3), amount=-1)
    assert dates_of(runner.backfill("orders", day(1), day(3), reprocess="all")) == [1, 3]
    assert list(then) == [day(2)]
    assert runner.repository("orders").values(day(1), day(3)) == then
    assert rig.standing("orders", day(2)).status == "pass"


def test_it_keeps_a_dates_whole_table_metrics(sqlite_rig):
    rig = sqlite_rig
    total = {"name": "total", "type": "column", "column_mapping": {"amount": {"max": {"geq_to": 0}}}, "scope": "table"}
    rig.configure(orders={"checks": [total]})
    rig.fill("orders", day(1), amount=5)
    runner = rig.runner()
    runner.run("orders", day(1))
    rig.fill("orders", day(2), amount=77)
    runner.backfill("orders", day(1), day(1), reprocess="all")
    kept = list(runner.repository("orders").values(day(1), day(1))[day(1)].values())
    assert 5 in kept and 77 not in kept


@pytest.mark.parametrize(("date", "hours"), [("2026-03-29", 23), ("2025-10-26", 24)])
def test_a_day_of_hours_across_daylight_saving(sqlite_rig, date, hours):
    rig = sqlite_rig
    rig.now = datetime(2026, 4, 1, tzinfo=UTC)
    rig.configure(orders={"partition": {"grain": "hour", "timezone": "Europe/Berlin"}})
    names = [run.partition for run in rig.runner().backfill("orders", date, date)]
    assert (len(set(names)), names[0], names[-1]) == (hours, f"{date}T00", f"{date}T23")


def test_a_range_may_say_yesterday(sqlite_rig):
    rig = sqlite_rig
    rig.configure(orders={}, clicks={"partition": {"grain": "hour", "timezone": "America/New_York"}})
    assert dates_of(rig.runner().backfill("orders", "yesterday", "today")) == [14, 15]
    hours = rig.runner().plan_backfill("clicks", "yesterday", "yesterday", BackfillOptions()).dates
    assert (hours[0], hours[-1]) == (f"{day(13)}T00", f"{day(13)}T23")


def test_run_refuses_a_mistyped_year_as_events_do(sqlite_rig):
    sqlite_rig.configure(orders={})
    with pytest.raises(UsageError, match="more than 2 days in the future"):
        sqlite_rig.runner().run("orders", "2062-03-14")
    assert not sqlite_rig.store.exists()


def test_dates_outside_the_datasets_life_are_left_out(sqlite_rig):
    sqlite_rig.configure(orders={"start_date": day(14)})
    plan = sqlite_rig.runner().plan_backfill("orders", day(1), day(20), BackfillOptions())
    assert (plan.dates, plan.left_out) == ([day(14), day(15)], {"before start_date": 13, "not begun yet": 5})


@pytest.mark.parametrize(
    ("start", "end", "options", "refusal"),
    [
        (day(2), day(1), {}, "runs backwards"),
        (day(20), day(21), {}, "has not begun yet"),
        ("1900-01-01", day(1), {}, "a range may have 20,000"),
        (day(1), "2026-02-30", {}, "not on the calendar"),
        (day(1), day(2), {"reverse": True}, "depends on its past"),
        (day(1), day(2), {"reprocess": "completed"}, "none, failed, all"),
        (day(1), day(2), {"parallel": 0}, "from 1 to 64"),
    ],
)
def test_refusals(sqlite_rig, start, end, options, refusal):
    sqlite_rig.configure(orders={"depends_on_past": True})
    with pytest.raises(UsageError, match=refusal):
        sqlite_rig.runner().backfill("orders", start, end, **options)
    assert not sqlite_rig.store.exists()


def test_a_backfill_gives_the_verdicts_of_single_runs_on_every_engine(every_warehouse):
    counts = {1: 4, 2: 4, 3: 1, 5: 4, 6: 5}  # the 4th is empty
    rows = [(date(2026, 3, number), n % 3) for number, count in counts.items() for n in range(count)]
    every_warehouse.create("t", {"ds": "date", "x": "integer"}, rows)
    checks = [
        {"type": "interval", "metrics_thresholds": {"COUNT(*)": 1.5}, "days_back": -1, "reference": "last_good"},
        {"type": "dqdl", "rules": 'Rules = [RowCount > avg(last(2)) / 2, Uniqueness "x" > 0.3]'},
    ]
    dataset = {"table": "t", "start_date": "2026-03-01", "checks": checks}
    with every_warehouse.load({"together": dataset, "alone": dataset}) as project:
        together = project.backfill("together", "2026-03-01", "2026-03-06")
        assert verdicts(together) == verdicts(project.run("alone", run.partition) for run in together)
    assert [run.status for run in together] == ["pass", "pass", "fail", "fail", "pass", "fail"]
