"""What can happen around a worker, on Apache Kafka."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
from kafka import TopicPartition

from streamcheck.kafka.clients import deliver
from streamcheck.kafka.subscriber import Tail
from streamcheck.kafka.topics import describe_topics
from streamcheck.worker.group import work_partition
from tests.services.fixtures import started
from tests.services.kafka import Kafka
from tests.services.postgres import PASSWORD, Postgres
from tests.worker.workers import WorkerProcess, until


def march(*days):
    return [f"2026-03-{day:02}" for day in days]


def s3_notification(key):
    s3 = {"bucket": {"name": "lake"}, "object": {"key": key}}
    return None, json.dumps(
        {"Records": [{"eventSource": "aws:s3", "eventName": "ObjectCreated:Put", "s3": s3}]}
    ).encode()


def create_topic(cluster, name, partitions=1):
    with cluster.admin() as admin:
        admin.create_topics({name: {"num_partitions": partitions}}, wait_for_metadata=True)


def test_sources_start_at_their_end_once_unless_they_say_earliest(shop, topics):
    latest, earliest, later = (f"{topics['prefix']}-{name}" for name in ("latest", "earliest", "later"))
    shop["sources"] = [
        {"topic": latest, "format": "s3"},
        {"topic": earliest, "format": "s3", "start": "earliest"},
        {"topic": later, "format": "s3"},
    ]
    shop["datasets"]["orders"]["landed_when"] = {"path": "s3://lake/orders/dt={date}/_SUCCESS"}
    worker = WorkerProcess(shop | {"kafka": topics})

    def notify(topic, day):
        worker.cluster.send(topic, [s3_notification(f"orders/dt%3D2026-03-{day:02}/_SUCCESS")])

    for day, topic in enumerate((latest, earliest), start=1):
        create_topic(worker.cluster, topic, partitions=2)
        notify(topic, day)
    with worker:
        worker.kill()
        notify(latest, 3)
        worker.start()
        worker.cluster.send(latest, [s3_notification("somebody/elses.csv")])
        until(lambda: worker.metric("events_total", topic=latest, outcome="skipped") == 1)
        create_topic(worker.cluster, later)
        notify(later, 4)
        assert sorted(worker.results_for("orders", *march(2, 3, 4))) == march(2, 3, 4)
        assert worker.read("dead_letters") == []


def test_a_topic_that_is_made_again_loses_nothing_although_its_offsets_repeat(shop, topics):
    with WorkerProcess(shop | {"kafka": topics | {"partitions": 1}}) as worker:
        landed, work = worker.cluster.settings.landed_topic, worker.cluster.settings.work_topic
        worker.land("orders", *march(1, 2))
        first = worker.results_for("orders", *march(1, 2))

        worker.pause()  # so that it cannot notice the topic's absence
        with worker.cluster.admin() as admin:
            admin.delete_topics([landed, work])
            until(lambda: not describe_topics(admin, [landed, work]))
        create_topic(worker.cluster, landed)
        worker.land("orders", *march(1, 3, 4))
        worker.resume()

        second = worker.results_for("orders", *march(3, 4))
        assert second["2026-03-01"]["sequence"] > first["2026-03-01"]["sequence"]


def test_a_rolling_change_loses_no_landing_of_a_new_dataset(shop, topics, postgres):
    old = shop | {"kafka": topics, "store": postgres.new_database()}
    added = [f"new{number}" for number in range(8)]
    assert len({work_partition(name, 4) % 2 for name in added}) == 2  # some for each worker
    new = old | {"datasets": dict.fromkeys(["orders", *added], shop["datasets"]["orders"])}

    with WorkerProcess(old) as behind, WorkerProcess(new) as ahead:
        until(lambda: behind.metric("config_agreed") == 0)
        for name in [*added, "orders", "nobodys"]:
            ahead.land(name, *march(1, 2, 3))
        ahead.results_for("orders", *march(1, 2, 3))  # what both know is not held up
        until(lambda: behind.metric("consumer_lag") == 0)
        assert ahead.read("dead_letters") == []

        behind.configure(new)
        runs = ahead.read("results", lambda runs: len({run["run_id"] for run in runs}) >= 27)
        assert len({(run["dataset"], run["partition"]) for run in runs}) == 27
        letters = ahead.read("dead_letters", lambda letters: len(letters) >= 3)
        assert all("nobodys" in letter["reason"] for letter in letters)
        until(lambda: (ahead.metric("owned_datasets") or 0) + (behind.metric("owned_datasets") or 0) == 9)

        with WorkerProcess(new | {"store": "sqlite:///its-own.db"}).unstarted() as stranger:
            refused = stranger.cli("worker")
        assert refused.returncode == 3
        assert "different store" in refused.stderr
        assert ahead.get("/readyz")[0] == behind.get("/readyz")[0] == 200


def test_it_waits_for_the_store_and_for_kafka_at_the_start_and_later(shop):
    with started(Kafka) as broker, started(Postgres) as database:
        config = shop | {"kafka": {"brokers": broker.brokers, "partitions": 1}, "store": database.new_database()}
        broker.stop()
        database.stop()
        with WorkerProcess(config, joins=False) as worker:
            until(lambda: "store" in worker.get("/readyz")[1])
            database.start()
            until(lambda: "cannot reach Kafka" in worker.get("/readyz")[1])
            assert worker.get("/readyz")[0] == 503
            broker.start()
            until(lambda: worker.get("/readyz")[0] == 200)

            database.stop()
            worker.land("orders", "2026-03-01")
            until(lambda: worker.metric("consumer_lag", topic="streamcheck.work") == 1)
            with worker.cluster.consumer(group_id="streamcheck") as consumer:
                assert not consumer.committed(TopicPartition("streamcheck.work", 0))
            broker.stop()
            database.start()
            until(lambda: worker.get("/readyz")[0] == 503)
            broker.start()
            worker.land("orders", "2026-03-02")
            assert sorted(worker.results_for("orders", *march(1, 2))) == march(1, 2)
            assert PASSWORD not in worker.log.read_text()


def test_a_slow_dataset_holds_up_no_other_and_sigterm_lets_it_finish(topics, postgres):
    url = postgres.new_database()
    datasets = {
        "slow": {"checks": [{"name": "waits", "type": "sql", "sql": "SELECT 1 FROM pg_advisory_xact_lock_shared(7)"}]},
        "quick": {"checks": [{"name": "one", "type": "sql", "sql": "SELECT 1"}]},
    }
    config = {"kafka": topics | {"partitions": 1}, "connections": {"warehouse": url}, "datasets": datasets}
    with WorkerProcess(config) as worker, psycopg.connect(url, autocommit=True) as gate:
        gate.execute("SELECT pg_advisory_lock(7)")
        worker.land("slow", "2026-03-01")
        until(lambda: gate.execute("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted").fetchone())
        worker.land("quick", "2026-03-01")
        worker.results_for("quick", "2026-03-01")

        worker.ask_to_stop()
        until(lambda: worker.get("/readyz")[0] == 503)
        gate.execute("SELECT pg_advisory_unlock(7)")
        assert worker.wait() == 0
        assert [(run["dataset"], run["status"]) for run in worker.read("results")] == [
            ("quick", "pass"),
            ("slow", "pass"),
        ]


def test_commands_publish_without_a_worker(shop, topics):
    lineage = f"{topics['prefix']}-lineage"
    with WorkerProcess(shop | {"kafka": topics | {"openlineage": {"topic": lineage}}}).unstarted() as project:
        assert project.cli("run", "orders", "--date", "2026-03-10").returncode == 1
        assert project.cli("backfill", "orders", "--from", "2026-03-01", "--to", "2026-03-02").returncode == 0
        assert (
            project.cli("backfill", "orders", "--from", "2026-03-03", "--to", "2026-03-04", "--publish").returncode == 0
        )
        assert [run["partition"] for run in project.read("results")] == march(10, 3, 4)
        assert [run["partition"] for run in project.read("failures")] == march(10)
        with Tail(project.cluster, lineage, from_start=True) as tail:
            assert [json.loads(record.value)["job"]["namespace"] for record in tail.backlog()] == ["streamcheck"] * 3


def test_topics_are_not_created_when_the_config_forbids_it(shop, topics):
    with WorkerProcess(shop | {"kafka": topics | {"create_topics": False}}).unstarted() as project:
        refused = project.cli("worker")
    assert refused.returncode == 3
    assert f"{topics['prefix']}.dead-letters" in refused.stderr


def test_workers_that_come_and_go_alarm_nobody(shop, topics, postgres):
    config = shop | {"kafka": topics, "store": postgres.new_database()}
    done = threading.Event()

    def keep_landing():
        """So that there are always offsets to commit."""
        with first.cluster.producer() as producer:
            while not done.wait(0.05):
                producer.send(first.cluster.settings.landed_topic, b'{"dataset": "orders", "partition": "2026-03-01"}')

    with WorkerProcess(config) as first, ThreadPoolExecutor() as pool:
        landing = pool.submit(keep_landing)
        try:
            with WorkerProcess(config) as second:
                assert second.terminate() == 0
                lines = second.logged()
            until(lambda: first.metric("owned_datasets") == 1 and first.get("/readyz")[0] == 200)
        finally:
            done.set()
        landing.result()
        assert first.terminate() == 0
        lines += first.logged()
    assert [line for line in lines if line["level"] == "error" or "rebalancing" in line["message"]] == []


def test_a_source_event_that_follows_an_edit_is_routed_by_the_new_config(shop, topics):
    lake = f"{topics['prefix']}-lake"
    shop |= {"kafka": topics, "sources": [{"topic": lake, "format": "s3"}]}
    claiming = shop["datasets"]["orders"] | {"landed_when": {"path": "s3://lake/orders/dt={date}/_SUCCESS"}}
    worker = WorkerProcess(shop)
    create_topic(worker.cluster, lake)
    with worker, worker.cluster.producer() as producer:
        # The second dataset's event is not skipped by the old config, since the first claims it too.
        for name, date in zip(("first", "second"), march(1, 2), strict=True):
            shop["datasets"][name] = claiming
            worker.configure(shop)
            deliver(producer, [(lake, *s3_notification(f"orders/dt%3D{date}/_SUCCESS"))])
            assert worker.results_for(name, date)[date]["status"] == "pass"


def test_an_idle_worker_exits_once_a_newer_version_has_migrated_its_store(shop, topics, postgres):
    url = postgres.new_database()
    with WorkerProcess(shop | {"kafka": topics, "store": url}) as worker:
        with psycopg.connect(url) as connection:
            connection.execute("UPDATE streamcheck_version SET version_num = '0999'")
        assert worker.wait() == 3
        [error] = (line for line in worker.logged() if line["level"] == "error")
        assert "newer streamcheck" in error["message"]


LATE_COMMIT = """
import asyncio, sys
from aiokafka import AIOKafkaConsumer
from aiokafka.errors import CommitFailedError
from streamcheck.worker.logs import configure_logging

async def commit_as(brokers, topic, **stale):
    async with AIOKafkaConsumer(topic, bootstrap_servers=brokers, group_id=topic, enable_auto_commit=False) as consumer:
        member = {name: getattr(consumer._coordinator, name) for name in stale}
        vars(consumer._coordinator).update(stale)
        try:
            await consumer.commit(dict.fromkeys(consumer.assignment(), 0))
        except CommitFailedError:
            print("refused")
        vars(consumer._coordinator).update(member)

configure_logging(as_json=True, level="debug")
asyncio.run(commit_as(*sys.argv[1:], generation=99))
asyncio.run(commit_as(*sys.argv[1:], member_id="thrown-out"))
"""


def test_a_commit_that_a_rebalance_overtook_is_no_error_but_that_of_a_worker_thrown_out_is(shop, topics):
    with WorkerProcess(shop | {"kafka": topics}).unstarted() as project:
        create_topic(project.cluster, topics["prefix"])
        command = [sys.executable, "-c", LATE_COMMIT, project.cluster.brokers[0], topics["prefix"]]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert ran.stdout.split() == ["refused", "refused"], ran.stderr
    lines = map(json.loads, ran.stderr.splitlines())
    assert [line["level"] for line in lines if "due to group error" in line["message"]] == ["info", "error"]
