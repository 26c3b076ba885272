"""What stands between a worker and a landing on a sound broker: transactions, retention and huge messages."""

import json
import threading
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import confluent_kafka
import pytest
from confluent_kafka.admin import AdminClient
from kafka import TopicPartition

from streamcheck.kafka.records import Refused
from streamcheck.kafka.subscriber import Subscriber, Tail
from tests.worker.test_worker import create_topic, march, s3_notification
from tests.worker.workers import WorkerProcess, until

CODECS = ["gzip", "lz4", "zstd", "snappy"]
HASTE = """
from streamcheck.worker import assignment, patches
assignment._RECENT_SECONDS, patches.LONG_TRANSACTION_SECONDS = 3, 1
"""


def landing(date, dataset="orders"):
    return json.dumps({"dataset": dataset, "partition": date}).encode()


def producer_for(kafka, **options):
    return confluent_kafka.Producer({"bootstrap.servers": kafka.brokers, "enable.metrics.push": False} | options)


def in_a_transaction(kafka, *records):
    """Each record is a topic and a value. The transaction is left open."""
    producer = producer_for(kafka, **{"transactional.id": uuid.uuid4().hex, "transaction.timeout.ms": 600_000})
    producer.init_transactions(60)
    producer.begin_transaction()
    for topic, value in records:
        producer.produce(topic, value, partition=0)
    assert producer.flush(60) == 0
    return producer


def delete_records(kafka, topic):
    admin = AdminClient({"bootstrap.servers": kafka.brokers, "enable.metrics.push": False})
    [deleted] = admin.delete_records([confluent_kafka.TopicPartition(topic, 0, confluent_kafka.OFFSET_END)]).values()
    deleted.result(60)


def all_is_committed(worker, *topics):
    with worker.cluster.consumer(group_id=worker.cluster.settings.group_id) as consumer:
        ends = consumer.end_offsets([TopicPartition(topic, 0) for topic in topics])
        return all(consumer.committed(partition) == end for partition, end in ends.items())


@pytest.fixture
def config(shop, topics):
    """With one partition to a topic, and a source."""
    shop["datasets"]["orders"]["landed_when"] = {"path": "s3://lake/orders/dt={date}/_SUCCESS"}
    source = {"topic": f"{topics['prefix']}-lake", "format": "s3", "start": "earliest"}
    return shop | {"kafka": topics | {"partitions": 1}, "sources": [source]}


def topics_of(worker):
    settings = worker.cluster.settings
    return settings.landed_topic, settings.work_topic, f"{settings.prefix}-lake"


def test_open_transactions_hold_back_no_deadline_and_lose_no_landing(config, kafka):
    worker = WorkerProcess(config, prelude=HASTE)
    landed, work, lake = topics_of(worker)
    create_topic(worker.cluster, lake)
    with worker:
        blocker = in_a_transaction(kafka, (landed, landing("2026-03-01")), (work, b"stray"), (lake, b"{}"))
        aborted = in_a_transaction(kafka, (landed, landing("2026-03-04")))
        worker.land("orders", "2026-03-02")
        worker.cluster.send(lake, [s3_notification("orders/dt%3D2026-03-03/_SUCCESS")])
        until(lambda: sum("transaction stays open" in message for message in worker.messages("warning")) == 3)
        until(lambda: worker.metric("consumer_lag") == 0)

        now = datetime.now(UTC)
        yesterday, since_midnight = str(now.date() - timedelta(1)), now - now.replace(hour=0, minute=0, second=0)
        due = {"deadline": f"{since_midnight.seconds + 15}s", "checks": [{"type": "sql", "sql": "SELECT 1"}]}
        worker.configure(config | {"datasets": config["datasets"] | {"absent": due}})
        assert worker.results_for("absent", yesterday)[yesterday]["status"] == "missing"

        blocker.commit_transaction(60)
        aborted.abort_transaction(60)
        until(lambda: all_is_committed(worker, landed, work, lake))
        assert sorted(worker.results_for("orders", *march(1, 2, 3))) == march(1, 2, 3)


def test_records_that_expire_unread_are_logged_and_counted_and_no_others_are(config, kafka):
    worker = WorkerProcess(config)
    landed, work, lake = topics_of(worker)

    def lose(*topics):
        for topic in topics:
            worker.cluster.send(topic, [(None, landing("2026-03-09"))] * 2)
            delete_records(kafka, topic)

    def losses():
        return [worker.metric("expired_records_total", topic=topic) for topic in (landed, work, lake)]

    create_topic(worker.cluster, lake)
    lose(lake)  # before any worker saw the source
    with worker:
        in_a_transaction(kafka, (landed, landing("2026-03-01"))).commit_transaction(60)
        in_a_transaction(kafka, (landed, landing("2026-03-08"))).abort_transaction(60)
        worker.results_for("orders", *march(1))
        until(lambda: all_is_committed(worker, landed, work, lake))
        assert (losses(), worker.metric("expired_timestamp_seconds")) == ([0, 0, 0], None)

        assert worker.terminate() == 0
        delete_records(kafka, landed)  # read, markers and all
        lose(work, lake)
        worker.start()
        worker.land("orders", "2026-03-02")
        worker.results_for("orders", *march(2))
        until(lambda: losses() == [0, 2, 2])
        assert worker.metric("expired_timestamp_seconds", topic=lake)

        in_a_transaction(kafka, (landed, b"wakes the fetch that is waiting")).abort_transaction(60)
        until(lambda: all_is_committed(worker, landed, work, lake))
        worker.pause()
        worker.cluster.send(landed, [(None, landing("2026-03-03"))])  # a fetch that was under way may take it
        lose(landed)
        worker.land("orders", "2026-03-04")
        worker.resume()
        checked = worker.results_for("orders", *march(4))
        assert losses() == [2 + ("2026-03-03" not in checked), 2, 2]
        assert sum("expired unread" in message for message in worker.messages("error")) == 3


def peak_megabytes(worker):
    return int(Path(f"/proc/{worker.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def test_a_100_mb_message_gets_a_dead_letter_and_costs_neither_memory_nor_its_neighbours(config, kafka):
    worker = WorkerProcess(config)
    landed = worker.cluster.settings.landed_topic
    with worker:
        worker.land("orders", "2026-03-09")
        worker.results_for("orders", "2026-03-09")
        before = peak_megabytes(worker)
        one_batch = {"message.max.bytes": 10**9, "batch.size": 10**9, "linger.ms": 60_000}
        for number, codec in enumerate(CODECS):
            producer = producer_for(kafka, **one_batch, **{"compression.type": codec})
            first, second = march(2 * number + 1, 2 * number + 2)
            size = 10**7 if codec == "snappy" else 10**8  # a broker would refuse more of it
            for value in (landing(first), b"x" * size, landing(second)):
                producer.produce(landed, value)
            assert producer.flush(120) == 0
        worker.results_for("orders", *march(*range(1, 9)))
        letters = worker.read("dead_letters", lambda letters: len(letters) >= 4)
        assert peak_megabytes(worker) - before < 60
        assert [(letter["offset"], letter["truncated"]) for letter in letters] == [(n, True) for n in (2, 5, 8, 11)]
        assert all("limit for a compressed message" in each["reason"] and "xxx" in each["preview"] for each in letters)

    with Tail(worker.cluster, landed, from_start=True) as tail:
        assert [isinstance(record.value, Refused) for record in tail.backlog()] == [False] + [False, True, False] * 4


def test_a_subscriber_passes_over_a_huge_message(config, kafka, caplog):
    with WorkerProcess(config).unstarted() as project:
        create_topic(project.cluster, topic := project.cluster.settings.results_topic)
        producer = producer_for(kafka, **{"message.max.bytes": 10**9, "compression.type": "zstd"})
        producer.produce(topic, bytes(10**7))
        assert producer.flush(60) == 0
        assert project.cli("run", "orders", "--date", "2026-03-01").returncode == 0
    subscriber = Subscriber(config["kafka"], group=uuid.uuid4().hex, from_start=True)
    runs = []
    threading.Thread(target=subscriber.run, args=[runs.append]).start()
    try:
        until(lambda: runs)
    finally:
        subscriber.stop()
    assert "limit for a compressed message" in caplog.text
