"""Connections to Kafka that go quiet, as when a firewall forgets them."""

import asyncio
import json
import math
import threading
import uuid

import pytest

from streamcheck.config.model import Config
from streamcheck.kafka import clients, subscriber
from streamcheck.kafka.clients import Cluster, KafkaProblem, deliver, plain_errors
from streamcheck.kafka.subscriber import Tail
from streamcheck.kafka.topics import describe_topics
from streamcheck.worker.session import ProducerRecord
from tests.worker import test_patches
from tests.worker.test_worker import create_topic, march
from tests.worker.workers import WorkerProcess, until

HASTE = "from streamcheck.kafka import clients; clients.REQUEST_SECONDS = 3"


@pytest.fixture
def proxied(kafka, topics, monkeypatch):
    monkeypatch.setattr(clients, "REQUEST_SECONDS", 2)
    yield topics | {"brokers": kafka.proxied_brokers, "partitions": 1}
    kafka.proxy.resume()
    kafka.proxy.cut()


@pytest.fixture
def cluster(proxied):
    cluster = Cluster(Config(kafka=proxied))
    create_topic(cluster, cluster.settings.work_topic)
    return cluster


def test_a_worker_replaces_every_connection_and_its_lag_is_unknown_meanwhile(shop, proxied, kafka):
    with WorkerProcess(shop | {"kafka": proxied | {"session_timeout": "30s"}}, prelude=HASTE) as worker:
        worker.land("orders", *march(1))
        worker.results_for("orders", *march(1))  # so each of its clients has connections
        kafka.proxy.go_quiet()
        worker.land("orders", *march(2))
        worker.results_for("orders", *march(2))
        assert sum("ready:" in message for message in worker.messages("info")) == 1  # it kept its place in the group

        until(lambda: worker.metric("consumer_lag") == 0)
        kafka.proxy.go_quiet(new_too=True)
        until(lambda: math.isnan(worker.metric("consumer_lag")))
        until(lambda: worker.get("/readyz")[0] == 503)
        assert worker.get("/healthz")[0] == 200


def test_the_agents_producer_replaces_a_connection_that_went_quiet_over_metadata(cluster, kafka):
    async def scenario():
        async with test_patches.consuming(cluster, test_patches.collect_into([])) as session:
            await test_patches.until(lambda: session.app.producer._producer)
            await session.send([ProducerRecord(cluster.settings.work_topic, b"key", b"first")])
            create_topic(cluster, other := cluster.settings.dead_letters_topic)
            kafka.proxy.go_quiet()
            async with asyncio.timeout(40):
                await session.retry("test", lambda: session.send([ProducerRecord(other, b"key", b"second")]))

    asyncio.run(scenario())
    with Tail(cluster, cluster.settings.dead_letters_topic, from_start=True) as tail:
        assert [record.value for record in tail.backlog()] == [b"second"]


def test_the_clients_of_commands_replace_theirs(cluster, kafka):
    topic = cluster.settings.work_topic
    with cluster.admin() as admin, cluster.producer() as producer, Tail(cluster, topic) as tail:
        deliver(producer, [(topic, None, b"first")])
        assert [record.value for record in until(tail.poll)] == [b"first"]
        assert describe_topics(admin, [topic])
        kafka.proxy.go_quiet()
        deliver(producer, [(topic, None, b"second")])
        assert [record.value for record in until(tail.poll, 30)] == [b"second"]
        with pytest.raises(KafkaProblem, match="timed out"), plain_errors("ask"):
            describe_topics(admin, [topic])
        assert describe_topics(admin, [topic])
        kafka.proxy.go_quiet(new_too=True)  # closing must not wait for an answer


def test_so_does_a_subscriber(shop, proxied, kafka, monkeypatch):
    monkeypatch.setattr(subscriber, "REQUEST_SECONDS", 2)
    with WorkerProcess(shop | {"kafka": proxied}).unstarted() as project:
        result = json.loads(project.cli("run", "orders", "--date", "2026-03-01", "--json").stdout)
    runs, follower = [], subscriber.Subscriber(proxied, group=uuid.uuid4().hex, from_start=True)
    thread = threading.Thread(target=follower.run, args=[runs.append], daemon=True)
    thread.start()
    until(lambda: runs)
    kafka.proxy.go_quiet()
    second = json.dumps(result | {"run_id": "second"}).encode()
    project.cluster.send(project.cluster.settings.results_topic, [(None, second)])
    until(lambda: runs[-1].run_id == "second", 60)
    kafka.proxy.go_quiet(new_too=True)
    follower.stop()
    thread.join(60)
    assert not thread.is_alive()
