"""A stuck worker says so, and exits to be restarted. One that waits rightly does neither."""

import time

from tests.scheduler.test_faults import unreachable
from tests.worker.workers import WorkerProcess, until

DATE = "2026-03-01"
ONE = [{"name": "one", "type": "sql", "sql": "SELECT 1"}]
STUCK_SECONDS = 6
HASTE = f"""
import threading
from streamcheck.scheduler import loops
from streamcheck.worker import watchdog
loops.STUCK_AFTER_SECONDS, loops.TROUBLE_AFTER_SECONDS = {STUCK_SECONDS}, 2
watchdog.TICK_SECONDS, watchdog.GIVE_UP_SECONDS = 0.2, 6
def hang_for_good(*_, **__):
    threading.Event().wait()
"""


def hasty(config, damage=""):
    return WorkerProcess(config, "--grace", "2s", prelude=HASTE + damage)


def test_a_run_that_hangs_is_reported_with_its_place_and_the_worker_exits(shop, topics):
    shop["datasets"]["orders"]["timeout"] = "1s"
    damage = "from streamcheck.scheduler import dispatcher; dispatcher.execute = hang_for_good"
    with hasty(shop | {"kafka": topics}, damage) as worker:
        worker.land("orders", DATE)
        [report] = until(lambda: worker.messages("error"))
        status, reason = worker.get("/healthz")
        assert (status, f"the run of orders {DATE} has not ended" in reason) == (503, True)
        assert "streamcheck-run" in report
        assert "in hang_for_good" in report
        assert worker.wait() == 3


def test_a_blocked_event_loop_is_reported_and_sigterm_still_ends_it(shop, topics):
    damage = "from streamcheck.worker import agents; agents.Agents._route = hang_for_good"
    with hasty(shop | {"kafka": topics}, damage) as worker:
        worker.land("orders", DATE)
        until(lambda: any("in hang_for_good" in message for message in worker.messages("error")))
        assert worker.terminate() == 0


def test_a_frozen_interpreter_ends_with_its_threads_places(shop, topics):
    damage = """
from streamcheck.worker import agents
agents.Agents._route = lambda *_: __import__("ctypes").PyDLL(None).sleep(600)  # it keeps the interpreter's lock
"""
    with hasty(shop | {"kafka": topics}, damage) as worker:
        worker.land("orders", DATE)
        assert worker.wait() == 1
        assert "in intake" in worker.log.read_text()


def test_an_outage_and_a_long_run_are_not_being_stuck(topics, postgres):
    store = postgres.new_database()
    slow = [{"name": "slow", "type": "sql", "sql": f"SELECT 1 FROM pg_sleep({2 * STUCK_SECONDS})"}]
    datasets = {"slow": {"checks": slow}, "bounded": {"checks": slow, "timeout": "1m"}, "quick": {"checks": ONE}}
    config = {"kafka": topics, "store": store, "connections": {"db": postgres.new_database()}, "datasets": datasets}
    patient = "from streamcheck.worker import session, watchdog; watchdog.GIVE_UP_SECONDS = 60; "
    patient += "session.LONGEST_PAUSE_SECONDS = 1"
    with hasty(config, patient) as worker:
        worker.land("slow", DATE)
        worker.land("bounded", DATE)
        until(lambda: worker.metric("due_requests") == 2)
        time.sleep(STUCK_SECONDS + 1)
        with unreachable(store):
            worker.land("quick", DATE)
            until(lambda: "cannot use the store" in worker.get("/readyz")[1])
            time.sleep(STUCK_SECONDS + 1)
            assert worker.get("/healthz")[0] == 200
        assert {worker.results_for(name, DATE)[DATE]["status"] for name in datasets} == {"pass"}
        assert worker.messages("error") == []
