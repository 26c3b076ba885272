"""What is published during and after an outage of the checked database, or the silence of its connections."""

import threading
from collections import Counter

import pytest

from streamcheck.engines import watchdog
from streamcheck.engines.errors import Unavailable
from streamcheck.evaluation.evaluate import Evaluator
from streamcheck.scheduler import execute, retries
from streamcheck.store import requests
from streamcheck.values.messages import NO_DATE
from tests.scheduler.rig import Rig, day, eventually
from tests.scheduler.test_faults import unreachable
from tests.services.proxy import Proxy
from tests.warehouses import Warehouse


@pytest.fixture
def remote(new_warehouse, tmp_path, quick_polls):
    with Rig(new_warehouse("postgres"), f"sqlite:///{tmp_path}/store.db") as rig:
        yield rig


def after(rig, rounds):
    """The messages of that many half minutes."""
    messages = []
    for _ in range(rounds):
        rig.settle()
        messages += rig.last
        rig.advance(seconds=30)
    return messages


def changes(messages):
    return Counter((run["dataset"], run["change"]) for run in messages if run["change"] in ("new", "recovered"))


@pytest.mark.parametrize("dates", [range(1, 8), (5, 6, 2, 7, 3)], ids=["in order", "out of order"])
def test_an_outage_is_one_new_and_one_recovered_for_each_dataset(remote, dates, monkeypatch):
    monkeypatch.setattr(retries, "RETRY_SECONDS", (1,))
    names = [f"d{number}" for number in range(10 if dates == range(1, 8) else 2)]
    remote.configure(**{name: {} for name in names})
    for name in names:
        remote.warehouse.insert(name, [(day(number), 1) for number in range(1, 10)])
    remote.worker()
    during = []
    with unreachable(remote.warehouse.url):
        for number in dates:
            for name in names:
                remote.land(name, day(number))
            during += after(remote, 2)
        remote.settle()
    assert [run["status"] for run in during] == ["error"] * len(dates) * len(names)
    assert changes(during) == {(name, "new"): 1 for name in names}
    remote.land("d0", day(9))  # before any recheck is due
    remote.land("d1", day(3))
    later = after(remote, 3)
    assert [run["status"] for run in later] == ["pass"] * (len(during) + 1)
    assert changes(later) == {(name, "recovered"): 1 for name in names}
    assert {run["dataset"]: run["change"] for run in later} == dict.fromkeys(names, "recovered")  # each one's last


def test_a_failure_that_is_found_after_an_outage_has_its_own_recovery(remote, monkeypatch):
    monkeypatch.setattr(retries, "RETRY_SECONDS", ())
    remote.configure(orders={})
    remote.warehouse.insert("orders", [(day(1), 1), (day(2), -1), (day(3), 1)])
    remote.worker()
    with unreachable(remote.warehouse.url):
        remote.land("orders", day(1), day(2))
        remote.settle()
    remote.land("orders", day(2), day(3))  # the first date still waits for its recheck
    remote.settle()
    assert [(run["status"], run["change"]) for run in remote.last] == [("fail", "new"), ("pass", "recovered")]


@pytest.mark.parametrize(
    ("meanwhile", "status"), [("nothing", "missing"), ("rows", "pass"), ("an empty landing", "fail")]
)
def test_a_deadline_that_passes_during_an_outage(remote, meanwhile, status, monkeypatch):
    monkeypatch.setattr(retries, "RETRY_SECONDS", (1,))
    remote.configure(orders={"deadline": "6h"})
    if meanwhile == "rows":
        remote.fill("orders", day(14))
    remote.worker()
    eventually(lambda: remote.open_requests("orders"))
    with unreachable(remote.warehouse.url):
        remote.advance(hours=5)
        assert [run["status"] for run in after(remote, 4)] == ["error"]
        remote.settle()
    if meanwhile == "an empty landing":
        remote.land("orders", day(14))
    assert [run["status"] for run in after(remote, 5)] == [status]
    assert [request.partition for request in remote.open_requests("orders")] == [day(15)]


def test_a_database_that_is_back_just_after_the_look_for_rows(remote, monkeypatch):
    def has_rows(*_):
        raise Unavailable("not yet")

    monkeypatch.setattr(Evaluator, "has_rows", has_rows)
    remote.configure(orders={"deadline": "6h"})
    remote.worker()
    eventually(lambda: remote.open_requests("orders"))
    remote.advance(hours=5)
    assert remote.settle() == [("orders", day(14), "missing")]


def test_a_landing_while_the_deadline_waits_for_the_database_is_not_missing(remote):
    remote.configure(orders={"deadline": "6h"})
    remote.fill("orders", day(14))
    remote.worker()
    eventually(lambda: remote.open_requests("orders"))
    with unreachable(remote.warehouse.url):
        remote.advance(hours=5)
        assert remote.settle() == []
    remote.land("orders", day(14))
    remote.advance(seconds=1)
    assert remote.settle() == [("orders", day(14), "pass")]


@pytest.mark.parametrize(("dates", "status"), [([], "missing"), ([day(14)], "pass")])
def test_a_deadline_that_passes_during_an_outage_while_an_earlier_date_has_failed(remote, dates, status):
    remote.configure(orders={"deadline": "6h", "depends_on_past": True})
    remote.fill("orders", day(13), amount=-1)
    remote.worker()
    remote.land("orders", day(13))
    assert remote.settle() == [("orders", day(13), "fail")]
    with unreachable(remote.warehouse.url):
        remote.advance(hours=5)
        assert remote.settle() == [("orders", day(14), "missing")]
    remote.fill("orders", day(13), *dates)
    remote.land("orders", day(13))
    assert [run["status"] for run in after(remote, 5)] == ["pass", status]


@pytest.fixture
def proxied(postgres, tmp_path, quick_polls, monkeypatch):
    monkeypatch.setattr(watchdog, "GRACE_SECONDS", 0.5)
    with Proxy(postgres.port) as proxy:
        warehouse = Warehouse(proxy.url(postgres.new_database()), tmp_path)
        with Rig(warehouse, f"sqlite:///{tmp_path}/store.db") as rig:
            rig.configure(orders={"timeout": "2s"})
            rig.fill("orders", day(14))
            rig.worker()
            yield rig, proxy


@pytest.mark.parametrize("second", ["pass", "error"], ids=["answers", "silent again"])
def test_a_date_that_met_a_silent_connection_is_checked_again_once(proxied, second):
    rig, proxy = proxied
    proxy.go_quiet_after(b"COUNT(")
    rig.land("orders", day(14))
    assert rig.settle() == [("orders", day(14), "error")]
    assert "the connection was silent" in rig.last[0]["checks"][0]["message"]
    if second == "error":
        proxy.go_quiet_after(b"COUNT(")
    assert [(run["trigger"], run["status"]) for run in after(rig, 4)] == [("recheck", second)]
    assert rig.open_requests("orders") == []


@pytest.mark.parametrize("second", ["pass", "error"], ids=["answers", "silent again"])
def test_a_look_that_met_a_silent_connection_is_made_again_once(proxied, second):
    rig, proxy = proxied
    proxy.go_quiet_after(b"COUNT(")
    rig.land("orders", NO_DATE)
    assert rig.settle() == [("orders", day(14), "error")]
    assert "cannot tell which partitions have changed: timed out" in rig.last[0]["message"]
    if second == "error":
        proxy.go_quiet_after(b"COUNT(")
    assert [run["status"] for run in after(rig, 4)] == [second]
    with rig.store.reading() as connection:
        assert requests.look_of(connection, "orders") is None


def test_a_steps_timeout_covers_asking_another_connection(postgres, tmp_path, quick_polls, monkeypatch, caplog):
    """A write asks a second connection whether its table of the same name is the same table."""
    monkeypatch.setattr(watchdog, "GRACE_SECONDS", 0.5)
    url = postgres.new_database()
    (tmp_path / "copy.sql").write_text("SELECT ds FROM orders WHERE {{ partition_filter }}")
    with Proxy(postgres.port) as proxy, Rig(Warehouse(url, tmp_path), f"sqlite:///{tmp_path}/store.db") as rig:
        rig.configure(
            {"connections": {"warehouse": url, "other": proxy.url(url)}},
            orders={"connection": "warehouse", "on_pass": [{"transform": "copy.sql", "into": "copy", "timeout": "2s"}]},
            bystander={"connection": "other", "table": "orders"},
        )
        rig.fill("orders", day(14))
        rig.worker()
        rig.land("bystander", day(14))
        rig.settle()
        proxy.go_quiet()
        rig.land("orders", day(14))
        assert rig.settle() == [("orders", day(14), "error")]
        assert "connection 'other' does not answer" in caplog.text
        assert [run["status"] for run in after(rig, 12)] == ["pass"]


def test_a_run_ends_although_its_work_never_looks_at_the_clock(sqlite_rig, monkeypatch):
    free = threading.Event()
    monkeypatch.setattr(execute._threads, "_grace", 0.2)
    monkeypatch.setattr(Evaluator, "evaluate", lambda *_, **__: free.wait())
    sqlite_rig.callback(free.set)
    sqlite_rig.configure(orders={"timeout": "1s"})
    sqlite_rig.worker()
    sqlite_rig.land("orders", day(14))
    assert sqlite_rig.settle() == [("orders", day(14), "error")]
    assert "timed out after 1 s" in sqlite_rig.last[0]["message"]
