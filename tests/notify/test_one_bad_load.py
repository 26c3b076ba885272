"""One bad load flows into 22 models: Apache Kafka, two workers, a PostgreSQL store, and a kill -9."""

import random
from contextlib import closing
from uuid import uuid4

import psutil

from streamcheck.store import incidents, notifications
from streamcheck.store.store import Store
from tests.scheduler.rig import day
from tests.services.inbox import SECRET
from tests.worker.workers import WorkerProcess, until

DATE = day(14)
IN_CENTS = f"WHERE ds = '{DATE}' AND country = 'US' AND app = 'android'"
STAGING = [f"staging_{number}" for number in range(4)]
MODELS = dict.fromkeys(STAGING, "orders") | {f"mart_{number}": STAGING[number % 4] for number in range(18)}
REVENUE = {"name": "revenue", "type": "interval", "metrics_thresholds": {"SUM(amount)": 1.5}}


def fill(warehouse):
    pick = random.Random(1)
    rows = [
        (
            day(number),
            pick.choice(["US", "DE", "FR", "BR"]),
            pick.choice(["web", "ios", "android"]),
            pick.randint(20, 80),
        )
        for number in range(1, 15)
        for _ in range(600)
    ]
    warehouse.create("orders", {"ds": "text", "country": "text", "app": "text", "amount": "integer"}, rows)
    warehouse.execute(*(f"CREATE VIEW {name} AS SELECT ds, amount FROM {parent}" for name, parent in MODELS.items()))
    warehouse.execute(f"UPDATE orders SET amount = amount * 100 {IN_CENTS}")


def is_sending(worker, inbox):
    ends = (each.raddr for each in psutil.Process(worker.pid).net_connections() if each.raddr)
    return any(f"{end.ip}:{end.port}" == inbox.address for end in ends)


def test_one_message_names_the_country_and_the_app_and_one_tells_of_the_repair(kafka, postgres, sqlite, inbox):
    fill(sqlite)
    datasets = {"orders": {"owner": "payments"}} | {name: {"depends_on": parent} for name, parent in MODELS.items()}
    config = {
        "kafka": {"brokers": kafka.brokers, "prefix": uuid4().hex[:12], "partitions": 4, "session_timeout": "6s"},
        "store": postgres.new_database(),
        "connections": {"shop": sqlite.url},
        "public_url": "https://checks.example",
        "notify": [{"url": inbox.hook}],
        "datasets": {name: {"table": name, "checks": [REVENUE], **own} for name, own in datasets.items()},
    }
    with (
        WorkerProcess(config, "--log-level", "debug") as first,
        WorkerProcess(config, "--log-level", "debug") as second,
        closing(Store(config["store"])) as store,
    ):

        def still_open():
            with store.reading() as connection:
                return incidents.all_open(connection)

        def all_sent():
            with store.reading() as connection:
                return not notifications.backlogs(connection)

        # The worker dies with the message on its way, and the models' landings in hand.
        inbox.status = 503
        inbox.open.clear()
        first.land("orders", DATE)
        until(lambda: inbox.tries)
        killed, survivor = (first, second) if is_sending(first, inbox) else (second, first)
        assert is_sending(killed, inbox)
        for name in MODELS:
            survivor.land(name, DATE)
        killed.kill()
        inbox.status = 200
        inbox.open.set()

        until(lambda: sum(len(each.bad_dates) for each in still_open()) == 23 and all_sent())
        [incident] = still_open()
        assert (incident.dataset, inbox.titles) == ("orders", [f"orders {DATE} failed"])
        message = inbox.posts[0]["message"]
        cause, check, downstream, *_, link = message.splitlines()
        assert cause.startswith("Cause: ") and "country = 'US'" in cause and "app = 'android'" in cause
        assert check.startswith("- revenue: ") and "SUM(amount)" in check
        assert message.count("'android'") == 1
        assert downstream.startswith("Affects 22 datasets downstream: staging_0, ")
        assert survivor.get(link.removeprefix("Details: https://checks.example"))[0] == 200

        sqlite.execute(f"UPDATE orders SET amount = amount / 100 {IN_CENTS}")
        for name in datasets:
            survivor.land(name, DATE)
        until(lambda: not still_open() and all_sent())
        assert survivor.metric("unsent_notifications", destination="json") == 0
        assert survivor.terminate() == 0
        assert inbox.titles[1:] == [f"Resolved: orders {DATE}"]
        assert SECRET not in first.log.read_text() + second.log.read_text()
