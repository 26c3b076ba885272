"""Which work a dispatcher calls stuck."""

import threading
import time

import pytest

from streamcheck.scheduler import dispatcher, loops
from streamcheck.scheduler.leases import LeaseOwner
from streamcheck.store import datasets
from tests.scheduler.rig import day, eventually

STUCK_SECONDS = 1


@pytest.fixture
def orders(rig, monkeypatch):
    monkeypatch.setattr(loops, "STUCK_AFTER_SECONDS", STUCK_SECONDS)
    monkeypatch.setattr(dispatcher, "POLL_SECONDS", 0.02)
    rig.configure(orders={})
    rig.fill("orders", day(14))
    return rig


def test_a_run_without_a_timeout_is_stuck_once_it_has_done_nothing_for_longer_than_a_statement_may_take(orders):
    worker, gate = orders.worker(), orders.gate("orders")
    orders.land("orders", day(14))
    eventually(lambda: orders.calls and worker._running)  # the run may start before it is noted
    [(name, running)] = worker._running.items()
    worker._running[name] = running._replace(started_at=running.started_at - 86400)
    assert worker.stuck() is None  # a day long, but it keeps asking its time limit, as between statements

    longest = max(each.timeout for each in running.context.config.connections.values()).total_seconds()
    running.batch.time_limit.raise_if_cancelled = lambda: None
    time.sleep(0.1)
    running.batch.time_limit.checked_at -= longest - 100
    assert worker.stuck() is None
    running.batch.time_limit.checked_at -= 200
    assert f"the run of orders {day(14)} has done nothing for" in worker.stuck()
    gate.set()
    eventually(lambda: not worker.stuck())


def test_a_due_request_that_never_starts_is_stuck(orders, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(dispatcher, "claim", lambda *_: [])
        worker = orders.worker()
        orders.land("orders", day(14))
        assert "orders has had a request due" in eventually(worker.stuck)
    eventually(lambda: not worker.stuck())


def test_unless_a_command_has_its_dataset(orders):
    command = LeaseOwner(orders.store, is_worker=False)
    command.start()
    with orders.store.writing() as connection:
        row = datasets.lock(connection, ["orders"])["orders"]
        row.holder = command.id
        datasets.save(connection, [row])
    worker = orders.worker()
    orders.land("orders", day(14))
    time.sleep(2 * STUCK_SECONDS)
    stuck, calls = worker.stuck(), list(orders.calls)
    command.stop()
    assert (stuck, calls) == (None, [])


@pytest.mark.parametrize("hangs", [False, True])
def test_results_that_cannot_be_sent_are_stuck_if_that_is_no_outage(hangs, orders):
    released = threading.Event()
    orders.broker.up = False
    if hangs:
        orders.broker.publish = lambda messages: released.wait()
    worker = orders.worker()
    orders.land("orders", day(14))
    assert "publishing has made no progress" in eventually(worker.stuck)
    released.set()
