"""Places where a Kafka client does not do what its name suggests."""

import asyncio
import json
import threading
from datetime import UTC, datetime

import pytest
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.errors import NotCoordinatorForGroupError
from aiokafka.protocol.commit import OffsetFetchRequest
from faust.types import TP

from streamcheck.config.model import Config
from streamcheck.kafka.clients import Cluster, KafkaProblem, KafkaRefusal
from streamcheck.kafka.publisher import KafkaPublisher
from streamcheck.kafka.subscriber import Tail
from streamcheck.kafka.topics import describe_topics, ensure_topics
from streamcheck.scheduler.outbox import fitted
from streamcheck.values.messages import ItemResult, Outgoing, Run
from streamcheck.worker.assignment import Assignment
from streamcheck.worker.session import ProducerRecord
from tests.services.fixtures import started
from tests.services.kafka import Kafka
from tests.worker.test_patches import cluster, collect_into, consuming, numbers, send, until
from tests.worker.workers import until as eventually

__all__ = ["cluster"]


def test_a_producer_with_unsent_records_closes_and_keeps_our_error(cluster):
    def fail_with_a_record_unsent():
        with cluster.producer() as producer:
            producer._accumulator.ready = lambda *_, **__: (set(), 0.05, False)  # as when the broker is away
            producer.send(cluster.settings.work_topic, b"unsent")
            raise KafkaProblem("ours")

    before = set(threading.enumerate())
    with pytest.raises(KafkaProblem, match="ours"):
        fail_with_a_record_unsent()
    eventually(lambda: set(threading.enumerate()) <= before, 10)


def test_a_coordinator_that_has_moved_is_not_taken_for_one_with_no_commits(cluster, monkeypatch):
    seen, refused = [], set()

    async def refuse_each_asker_once(coordinator, request, real=GroupCoordinator._send_req):
        response = await real(coordinator, request)
        if isinstance(request, OffsetFetchRequest) and asyncio.current_task() not in refused:
            refused.add(asyncio.current_task())
            code = NotCoordinatorForGroupError.errno
            if response.API_VERSION >= 2:  # as a broker words it in each version
                response.topics, response.error_code = [], code
            else:
                response.topics = [(name, [(each[0], -1, "", code) for each in own]) for name, own in response.topics]
        return response

    async def consume(first, last):
        send(cluster, numbers(first, last))
        async with consuming(cluster, collect_into(seen)):
            await until(lambda: numbers(first, last)[-1] in seen)

    asyncio.run(consume(0, 3))
    monkeypatch.setattr(GroupCoordinator, "_send_req", refuse_each_asker_once)
    asyncio.run(consume(3, 5))
    assert refused
    assert seen == numbers(0, 5)


def test_lowering_the_size_limit_frees_a_stored_message_that_the_broker_refuses(cluster):
    def publish(limit):
        settings = cluster.settings.model_copy(update={"max_message_bytes": limit})
        publisher = KafkaPublisher(Config(kafka=settings))
        try:
            publisher.publish([Outgoing("orders", 1, stored, is_failure=False)])
        finally:
            publisher.close()

    now = datetime.now(UTC)
    items = [ItemResult(name="many", item=str(number), type="sql", status="pass") for number in range(1000)]
    about = {"run_id": "1", "dataset": "orders", "partition": "2026-03-14", "status": "pass", "trigger": "event"}
    run = Run(**about, started_at=now, finished_at=now, checks=items)
    stored, topic = fitted(run, run.model_dump_json(), 100_000), cluster.settings.results_topic
    with cluster.admin() as admin:
        small = {"num_partitions": 1, "configs": {"max.message.bytes": "30000"}}
        admin.create_topics({topic: small}, wait_for_metadata=True)

    with pytest.raises(KafkaRefusal, match=r"lower kafka\.max_message_bytes"):
        publish(100_000)
    publish(20_000)
    with Tail(cluster, topic, from_start=True) as tail:
        [message] = [json.loads(record.value) for record in tail.backlog()]
    assert (message["run_id"], len(message["checks"]) + message["omitted_checks"]) == ("1", 1000)


def test_a_deleted_topic_is_not_made_again_by_reading_or_writing_it():
    async def scenario():
        async with consuming(own, collect_into([])) as session:
            await until(lambda: session.joined)
            admin.delete_topics([topic])
            await until(lambda: not describe_topics(admin, [topic]))
            with pytest.raises(KafkaProblem):  # it asks for the topic until its time is up, as does the consumer
                await session.send([ProducerRecord(topic, b"key", b"value")])

    with started(Kafka, properties={"auto.create.topics.enable": "true"}) as broker:  # Kafka's default
        own = Cluster(Config(kafka={"brokers": broker.brokers}))
        topic = own.settings.work_topic
        with own.admin() as admin:
            ensure_topics(admin, own.settings, [topic])
            asyncio.run(scenario())
            assert describe_topics(admin, [topic]) == {}


def test_no_commit_is_tried_for_a_deleted_topic(cluster, monkeypatch):
    async def scenario():
        async with consuming(cluster, collect_into([])) as session:
            await until(lambda: session.joined)
            with cluster.admin() as admin:
                admin.delete_topics([topic])
            client = session.app.consumer._thread._ensure_consumer()
            await until(lambda: not client.partitions_for_topic(topic))
            monkeypatch.setattr(client, "commit", commit)
            monkeypatch.setattr(Assignment, "to_commit", lambda _: {TP(topic, 0): 5})
            session.app.assignment.topic_ids = {topic: ""}
            await session.app.consumer.commit()

    async def commit(offsets):
        tried.append(offsets)

    topic, tried = cluster.settings.work_topic, []
    asyncio.run(scenario())
    assert tried == []


def test_reading_a_backlog_ends_with_an_error_when_the_broker_goes(monkeypatch):
    monkeypatch.setattr("streamcheck.kafka.clients.REQUEST_SECONDS", 2)
    with started(Kafka) as broker:
        own = Cluster(Config(kafka={"brokers": broker.brokers}))
        with own.admin() as admin:
            ensure_topics(admin, own.settings, [own.settings.work_topic])
        send(own, [b"unread"])
        with Tail(own, own.settings.work_topic, from_start=True) as tail:
            broker.kill()
            with pytest.raises(KafkaProblem):
                list(tail.backlog())
