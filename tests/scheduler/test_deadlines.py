from datetime import UTC, datetime

import pytest

from tests.scheduler.rig import day, eventually

JOB = [{"job": ["true"]}]


def start(rig, workers=1, **options):
    """The clock stands at 01:00 on the 15th, a Sunday."""
    started = [rig.worker(**options) for _ in range(workers)]
    expected = [name for name, dataset in rig.config.datasets.items() if dataset.deadline]
    eventually(lambda: all(rig.open_requests(name) for name in expected))
    return started


def test_missing_is_published_once_by_two_workers_and_a_late_landing_recovers_it(rig):
    rig.configure(orders={"deadline": "6h"})
    start(rig, workers=2)
    rig.advance(hours=4, minutes=59)
    assert rig.settle() == []  # nor is the dataset's past reported
    rig.advance(minutes=1)
    assert rig.settle() == [("orders", day(14), "missing")]
    assert rig.last[0]["message"] == "the deadline has passed, and nothing has landed"
    assert rig.standing("orders", day(14)).unresolved == "missing"
    rig.fill("orders", day(14))
    rig.land("orders", day(14))
    assert rig.settle() == [("orders", day(14), "pass")]
    assert (rig.last[0]["change"], rig.standing("orders", day(14)).unresolved) == ("recovered", None)


def test_deadlines_that_passed_while_no_worker_was_up(rig):
    rig.configure(orders={"deadline": "6h"})
    rig.stop(*start(rig))
    rig.advance(days=3)
    start(rig, workers=2)
    assert rig.settle() == [("orders", day(number), "missing") for number in (14, 15, 16)]
    assert [run["change"] for run in rig.last] == ["new", "ongoing", "ongoing"]


def test_landings_that_waited_in_kafka_are_not_missing(rig):
    rig.configure(orders={"deadline": "6h", "partition": "none"}, clicks={})
    rig.fill("orders", day(14))
    rig.fill("clicks", day(14))
    caught_up = []
    start(rig, caught_up=lambda: bool(caught_up))
    rig.advance(hours=6)
    rig.land("clicks", day(14))
    eventually(lambda: rig.broker.results)
    rig.land("orders", day(14))
    caught_up.append(True)
    assert rig.settle() == [("clicks", day(14), "pass"), ("orders", day(14), "pass")]


@pytest.mark.parametrize(("amount", "status"), [(1, "pass"), (-1, "fail")])
def test_a_date_that_landed_is_not_missing_whatever_its_verdict(sqlite_rig, amount, status):
    rig = sqlite_rig
    rig.configure(orders={"deadline": "6h"})
    rig.fill("orders", day(14), amount=amount)
    start(rig)
    rig.land("orders", day(14))
    assert rig.settle() == [("orders", day(14), status)]
    rig.advance(hours=6)
    assert rig.settle() == []


def test_a_date_in_its_quiet_period_is_not_missing(sqlite_rig):
    rig = sqlite_rig
    rig.configure(orders={"deadline": "2h", "quiet_period": "3h"})
    start(rig)
    rig.land("orders", day(14))
    rig.advance(hours=2)
    assert rig.settle() == []


def test_an_unpublished_backfill_of_an_empty_date_does_not_silence_its_deadline(sqlite_rig):
    rig = sqlite_rig
    rig.configure(orders={"deadline": "6h"})
    rig.runner().backfill("orders", day(14), day(14))
    start(rig)
    rig.advance(hours=6)
    assert rig.settle() == [("orders", day(14), "missing")]


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({}, "pass"),
        ({"landed_when": {"path": "s3://lake/{date}/*.parquet"}}, "pass"),
        ({"landed_when": {"path": "s3://lake/{date}/_SUCCESS"}}, "missing"),
        ({"landed_when": {"path": "s3://lake/{date}/_SUCCESS*"}}, "missing"),
        ({"on_pass": JOB}, "missing"),
        ({"partition": "none"}, "missing"),
        ({"table": "dropped"}, "error"),
    ],
)
def test_data_whose_event_was_lost_is_checked_where_rows_prove_a_landing(sqlite_rig, settings, status):
    rig = sqlite_rig
    sources = {"sources": [{"topic": "s3", "format": "s3"}]}
    rig.configure(sources, orders={"deadline": "6h", **settings})
    rig.fill("orders", day(14))
    start(rig)
    rig.advance(hours=6)
    assert rig.settle() == [("orders", day(14), status)]
    assert rig.last[0]["trigger"] == "deadline"


@pytest.mark.parametrize("event_is_lost", [False, True])
def test_a_date_that_is_still_blocked_is_missing_and_runs_once_it_is_freed(rig, event_is_lost):
    rig.configure(orders={"deadline": "6h", "depends_on_past": True})
    rig.fill("orders", day(13), amount=-1)
    rig.fill("orders", day(14))
    start(rig, workers=2)
    rig.land("orders", *([day(13)] if event_is_lost else [day(13), day(14)]))
    rig.settle()
    rig.advance(hours=6)
    assert rig.settle() == [("orders", day(14), "missing")]
    assert rig.last[0]["message"].endswith(f"it is still waiting for orders {day(13)}, which failed")
    rig.runner().accept("orders", day(13), "refunds")
    assert rig.settle() == [("orders", day(14), "pass")]


def test_weekdays_and_time_zone(sqlite_rig):
    rig = sqlite_rig
    deadline = {"after": "6h", "weekdays": ["mon", "fri"]}
    rig.configure(orders={"deadline": deadline, "partition": {"timezone": "Asia/Tokyo"}})
    start(rig)
    assert rig.open_requests("orders")[0].not_before == datetime(2026, 3, 16, 21, tzinfo=UTC)
    rig.advance(days=8)
    assert rig.settle() == [("orders", day(16), "missing"), ("orders", day(20), "missing")]


@pytest.mark.parametrize(
    ("date", "hours"), [("2026-03-29", ["00", "01", "03", "04", "05"]), ("2026-10-25", ["00", "01", "02", "03"])]
)
def test_hourly_deadlines_across_daylight_saving(sqlite_rig, date, hours):
    rig = sqlite_rig
    rig.configure(orders={"deadline": "10m", "partition": {"grain": "hour", "timezone": "Europe/Berlin"}})
    rig.now = rig.config.dataset("orders").calendar.parse(f"{date}T00").start
    rig.advance(minutes=15)
    start(rig)
    rig.advance(hours=5)
    assert rig.settle() == [("orders", f"{date}T{hour}", "missing") for hour in hours]


def test_nothing_is_expected_before_the_start_date(sqlite_rig):
    rig = sqlite_rig
    rig.configure(orders={"deadline": "6h", "start_date": day(17)})
    start(rig)
    rig.advance(days=4)
    assert rig.settle() == [("orders", day(17), "missing")]


@pytest.mark.parametrize("slip", [{"start_date": "2062-01-01"}, {"deadline": {"after": "6h", "weekdays": ["fri"]}}])
def test_a_corrected_config_brings_the_deadline_forward(sqlite_rig, slip):
    rig = sqlite_rig
    rig.configure(orders={"deadline": "6h", **slip})
    rig.stop(*start(rig))
    rig.configure(orders={"deadline": "6h"})
    start(rig)
    eventually(lambda: [each.partition for each in rig.open_requests("orders")] == [day(14)])
    rig.advance(hours=6)
    assert rig.settle() == [("orders", day(14), "missing")]


def test_a_changed_config_moves_or_removes_the_deadline(rig):
    rig.configure(moved={"deadline": "6h"}, removed={"deadline": "6h"})
    start(rig)
    rig.configure(moved={"deadline": "9h"}, removed={})
    eventually(lambda: not rig.open_requests("removed"))
    rig.advance(hours=7)
    assert rig.settle() == []
    rig.advance(hours=1)
    assert rig.settle() == [("moved", day(14), "missing")]


def test_a_checks_only_pass_does_not_answer_the_deadline(rig):
    rig.configure(orders={"deadline": "6h", "on_pass": JOB})
    rig.fill("orders", day(14))
    rig.runner().backfill("orders", day(14), day(14), checks_only=True)
    start(rig)
    rig.advance(hours=5)
    assert rig.settle() == [("orders", day(14), "missing")]
