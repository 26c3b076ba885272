import threading

from streamcheck.scheduler import dispatcher, outbox
from streamcheck.scheduler.batches import SMALLEST_POOL
from streamcheck.store import datasets
from tests.scheduler.rig import day, eventually


def test_a_landing_becomes_a_result_with_no_poll(rig, monkeypatch):
    monkeypatch.setattr(dispatcher, "POLL_SECONDS", 3600)
    monkeypatch.setattr(outbox, "POLL_SECONDS", 3600)
    rig.configure(orders={"owner": "payments"})
    rig.fill("orders", day(13))
    rig.fill("orders", day(14), amount=-1)
    rig.worker()
    for number in (13, 14):
        rig.land("orders", day(number), id=f"load-{number}")
        rig.settle()
    [run] = rig.last
    assert rig.broker.failures == [run]
    about = [run[key] for key in ("status", "id", "sequence", "owner", "trigger", "change")]
    assert about == ["fail", "load-14", 2, "payments", "event", "new"]


def test_a_redelivery_changes_nothing_and_any_other_event_is_a_repair(rig):
    rig.configure(orders={})
    rig.fill("orders", day(14))
    worker, landing = rig.worker(), rig.landing("orders", day(14), "load-1")
    worker.submit([landing])
    assert len(rig.settle()) == 1
    worker.submit([landing])
    assert rig.settle() == []
    rig.land("orders", day(14), id="load-1")
    assert len(rig.settle()) == 1


def test_landings_fold_only_into_a_run_that_has_not_started(rig):
    rig.configure(orders={})
    rig.fill("orders", day(14))
    gate = rig.gate("orders")
    rig.worker()
    rig.land("orders", day(14), id="first")
    eventually(lambda: rig.calls)
    rig.land("orders", day(14), id="second")
    rig.land("orders", day(14), id="third\0\ud800")
    gate.set()
    rig.settle()
    assert [run["id"] for run in rig.last] == ["first", "third??"]


def test_a_burst_of_dates_is_one_evaluation_and_published_in_order(rig):
    dates = [day(number) for number in range(1, 15)]
    rig.configure(orders={})
    rig.fill("orders", *dates)
    rig.worker()
    rig.land("orders", *reversed(dates))
    assert rig.settle() == [("orders", date, "pass") for date in dates]
    assert rig.calls == [("orders", dates)]
    assert [run["sequence"] for run in rig.last] == list(range(1, 15))


def test_slow_datasets_hold_up_no_other(sqlite_rig):
    rig = sqlite_rig
    slow = {f"slow{number}": {"connection": "hanging"} for number in range(SMALLEST_POOL + 4)}
    connections = dict.fromkeys(["hanging", "warehouse"], rig.warehouse.url)
    rig.configure({"connections": connections}, quick={"connection": "warehouse"}, **slow)
    gate = threading.Event()
    rig.gates = dict.fromkeys(slow, gate)
    for name in ["quick", *slow]:
        rig.fill(name, day(14))
    rig.worker().submit([rig.landing(name, day(14)) for name in slow])
    eventually(lambda: len(rig.calls) == SMALLEST_POOL)
    rig.land("quick", day(14))
    assert [run["dataset"] for run in eventually(lambda: rig.broker.results)] == ["quick"]
    gate.set()
    assert len(rig.settle()) == len(slow) + 1


def test_open_requests_are_picked_up_by_whoever_gains_the_dataset(rig):
    rig.configure(orders={}, clicks={})
    rig.fill("orders", day(14))
    rig.fill("clicks", day(14))
    worker = rig.worker(owns=lambda name: name == "clicks")
    rig.land("orders", day(14))
    rig.land("clicks", day(14))
    assert [run["dataset"] for run in eventually(lambda: rig.broker.results)] == ["clicks"]
    worker.own(lambda name: True)
    assert rig.settle() == [("clicks", day(14), "pass"), ("orders", day(14), "pass")]


def test_a_landing_waits_for_the_config_that_knows_its_dataset(sqlite_rig):
    rig = sqlite_rig
    rig.configure(orders={}, clicks={})
    rig.fill("clicks", day(14))
    rig.configure(orders={})
    rig.worker()
    rig.land("clicks", day(14))
    rig.configure(orders={}, clicks={})
    assert rig.settle() == [("clicks", day(14), "pass")]


def test_a_landing_from_before_a_change_of_grain_ends_as_an_error(sqlite_rig):
    rig = sqlite_rig
    rig.configure(orders={})
    rig.fill("orders", day(14))
    rig.worker()
    rig.land("orders", f"{day(13)}T05", day(14))
    assert rig.settle() == [("orders", f"{day(13)}T05", "error"), ("orders", day(14), "pass")]


def test_draining_finishes_short_runs_and_leaves_long_ones_under_the_same_id(rig):
    rig.configure(short={}, long={})
    rig.fill("short", day(14))
    rig.fill("long", day(14))
    short, long = rig.gate("short"), rig.gate("long")
    worker = rig.worker()
    worker.submit([rig.landing("short", day(14)), rig.landing("long", day(14))])
    eventually(lambda: len(rig.calls) == 2)
    short.set()
    rig.stop(worker, grace=1)
    [left] = rig.open_requests("long")
    assert (left.started, left.crashes, rig.open_requests("short")) == (True, 0, [])
    long.set()
    rig.worker()
    assert rig.settle() == [("short", day(14), "pass"), ("long", day(14), "pass")]
    assert rig.last[1]["run_id"] == left.run_id


def test_messages_outlast_the_broker_and_the_worker(rig):
    rig.configure(orders={})
    rig.fill("orders", day(13), day(14))
    rig.broker.up = False
    worker = rig.worker()
    for date in (day(13), day(14)):
        rig.land("orders", date)
        eventually(lambda: not rig.open_requests("orders"))
    rig.stop(worker)
    rig.broker.up = True
    rig.worker()
    rig.settle()
    assert rig.last == [run.to_dict() for run in reversed(rig.runner().history("orders").runs)]


def test_two_workers_that_both_think_they_own_everything_run_each_landing_once(rig):
    names, dates = [f"d{number}" for number in range(5)], [day(number) for number in range(1, 11)]
    rig.configure(**{name: {} for name in names})
    for name in names:
        rig.fill(name, *dates)
    workers = [rig.worker(), rig.worker()]
    for date in dates:
        landings = [rig.landing(name, date) for name in names]
        for worker in workers:
            worker.submit(landings)
    assert sorted(rig.settle()) == [(name, date, "pass") for name in names for date in dates]


def test_a_quiet_period_starts_again_with_each_landing_and_survives_a_restart(rig):
    rig.configure(orders={"quiet_period": "5m"})
    rig.fill("orders", day(14))
    worker = rig.worker()
    rig.land("orders", day(14))
    rig.advance(minutes=4)
    rig.land("orders", day(14))
    rig.stop(worker)
    rig.worker()
    rig.advance(minutes=4)
    assert rig.settle() == []
    rig.advance(minutes=1)
    assert rig.settle() == [("orders", day(14), "pass")]


def test_an_empty_partition_is_looked_at_again_briefly(rig):
    rig.configure(orders={})
    worker = rig.worker()
    rig.land("orders", day(13), day(14))
    assert rig.settle() == []
    rig.stop(worker)
    rig.worker()
    rig.fill("orders", day(14))
    published = []
    for seconds in (2, 3, 5):
        rig.advance(seconds=seconds)
        published.append(rig.settle())
    assert published == [[("orders", day(14), "pass")], [], [("orders", day(13), "fail")]]


def test_the_gauges_follow_the_newest_date_that_could_be_real(rig):
    rig.configure(orders={})
    rig.fill("orders", day(1), day(14), "2062-03-14")
    rig.worker()
    for date in (day(14), "2062-03-14", day(1)):
        rig.land("orders", date)
        rig.settle()
    with rig.store.reading() as connection:
        [row] = datasets.read_all(connection)
    assert (row.newest_partition, row.runs_pass, row.sequence) == (day(14), 3, 3)


def test_each_date_of_a_burst_has_its_own_timeout(sqlite_rig):
    rig = sqlite_rig
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT COUNT(*) FROM n"
    sql = f"{{% if ds == '{day(13)}' %}}{endless}{{% else %}}SELECT 1{{% endif %}}"
    rig.configure(orders={"timeout": "1s", "checks": [{"name": "slow", "type": "sql", "sql": sql}]})
    rig.fill("orders", day(13), day(14))
    rig.worker()
    rig.land("orders", day(13), day(14))
    assert rig.settle() == [("orders", day(13), "error"), ("orders", day(14), "pass")]
