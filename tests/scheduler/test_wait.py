import threading
from datetime import timedelta

import pytest

from streamcheck.scheduler.errors import NoVerdict
from streamcheck.store import pruning
from tests.scheduler.rig import day, eventually

ONCE, PATIENTLY = timedelta(), timedelta(seconds=30)


def test_it_never_gives_an_old_verdict_while_a_newer_request_is_open(rig):
    rig.configure(orders={})
    runner = rig.runner()
    with pytest.raises(NoVerdict, match="does not exist yet"):
        runner.wait("orders", day(14), ONCE)
    failed = runner.run("orders", day(14))
    assert runner.wait("orders", day(14), ONCE) == failed
    gate = rig.gate("orders")
    rig.fill("orders", day(14))
    rig.worker()
    rig.land("orders", day(14))
    with pytest.raises(NoVerdict, match=r"due|running"):
        runner.wait("orders", day(14), ONCE)
    threading.Timer(0.1, gate.set).start()
    assert runner.wait("orders", day(14), PATIENTLY).status == "pass"


def test_it_follows_one_landing_even_if_that_folds_with_others(rig):
    rig.configure(orders={})
    runner = rig.runner()
    runner.run("orders", day(14))
    rig.fill("orders", day(14))
    mine, other = rig.landing("orders", day(14), "mine"), rig.landing("orders", day(14), "other")
    with pytest.raises(NoVerdict, match="no worker has taken in the landing"):
        runner.wait("orders", day(14), ONCE, origin=mine.origin)
    rig.worker().submit([mine, other])
    assert runner.wait("orders", day(14), PATIENTLY, origin=mine.origin).status == "pass"


def test_a_verdict_outlives_its_run(sqlite_rig):
    rig = sqlite_rig
    rig.configure(orders={})
    rig.fill("orders", day(13))
    passed = rig.runner().run("orders", day(13))
    rig.advance(days=1)
    with rig.store.writing() as connection:
        pruning.prune_runs(connection, "orders", rig.now, day(14), rig.now)
    found = rig.runner().wait("orders", day(13), ONCE)
    assert (found.status, found.run_id, found.checks) == ("pass", passed.run_id, [])


def test_a_blocked_date_has_no_verdict_until_it_is_missing(sqlite_rig):
    rig = sqlite_rig
    rig.configure(a={}, report={"upstream": "a", "deadline": "6h"})
    rig.worker()
    eventually(lambda: rig.open_requests("report"))
    with pytest.raises(NoVerdict, match="nothing has landed"):
        rig.runner().wait("report", day(14), ONCE)
    rig.land("report", day(14))
    rig.settle()
    with pytest.raises(NoVerdict, match=f"waiting for a {day(14)}"):
        rig.runner().wait("report", day(14), ONCE)
    rig.advance(hours=6)
    assert rig.runner().wait("report", day(14), PATIENTLY).status == "missing"
