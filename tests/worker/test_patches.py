"""Each change to Faust, on Apache Kafka. Take one out of patches.py and a test here fails."""

import asyncio
import threading
import time
import uuid
from contextlib import asynccontextmanager, closing

import confluent_kafka
import pytest
from aiokafka.errors import GroupAuthorizationFailedError, NodeNotReadyError
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.coordinator.assignors.range import RangePartitionAssignor

from streamcheck.config.model import Config
from streamcheck.kafka.clients import Cluster, KafkaRefusal, plain
from streamcheck.kafka.topics import ensure_topics
from streamcheck.worker.assignment import Assignment
from streamcheck.worker.patches import MOST_BYTES_IN_HAND
from streamcheck.worker.session import GroupSession


@pytest.fixture
def cluster(kafka):
    cluster = Cluster(Config(kafka={"brokers": kafka.brokers, "prefix": uuid.uuid4().hex, "partitions": 2}))
    with cluster.admin() as admin:
        ensure_topics(admin, cluster.settings, [cluster.settings.work_topic])
    return cluster


def send(cluster, values, partition=0):
    with cluster.producer() as producer:
        receipts = [producer.send(cluster.settings.work_topic, value, b"key", partition=partition) for value in values]
        for receipt in receipts:
            receipt.get(10)


def numbers(first, last):
    return [b"%d" % number for number in range(first, last)]


def committed(cluster, partition=0):
    with cluster.consumer(group_id=cluster.settings.group_id) as consumer:
        return consumer.committed(TopicPartition(cluster.settings.work_topic, partition)) or 0


def from_the_last_commit(commits):
    starts = {tp: commit.offset if commit else 0 for tp, commit in commits.items()}
    return Assignment(starts, {tp.topic: "" for tp in commits})


def collect_into(seen):
    async def handle(messages, assignment):
        seen.extend(message.value for message in messages)

    return handle


@asynccontextmanager
async def consuming(cluster, handle, assign=from_the_last_commit):
    session = GroupSession(cluster, "test", assign, lambda topic, records: None)
    session.add_agent("test", [cluster.settings.work_topic], handle)
    running = asyncio.ensure_future(session.run())
    try:
        yield session
    finally:
        assert await session.stop()
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)


async def until(condition):
    async with asyncio.timeout(40):
        while not condition():
            await asyncio.sleep(0.02)


def test_an_event_that_its_agent_raised_on_is_read_again(cluster):
    first, second = [], []

    async def fragile(messages, assignment):
        if any(message.value == b"3" for message in messages):
            raise RuntimeError("the store is gone")
        first.extend(message.value for message in messages)

    async def scenario():
        async with consuming(cluster, fragile) as session:
            send(cluster, numbers(0, 3))
            await until(lambda: len(first) == 3)
            send(cluster, [b"3"])
            await until(session.app.failure.done)
            send(cluster, [b"4"])
            await asyncio.sleep(0.3)
        assert str(session.app.failure.result()) == "the store is gone"
        assert committed(cluster) == 3
        async with consuming(cluster, collect_into(second)):
            await until(lambda: len(second) == 2)

    asyncio.run(scenario())
    assert (first, second) == (numbers(0, 3), numbers(3, 5))


def test_rebalances_around_a_busy_agent_skip_nothing(cluster):
    """Its queue is full and nothing is committed yet: the case in which Faust drops what it has fetched."""
    seen = []
    send(cluster, numbers(0, 2500), partition=0)
    send(cluster, numbers(2500, 5000), partition=1)

    async def scenario():
        gate = asyncio.Event()

        async def slow(messages, assignment):
            await gate.wait()
            seen.extend(message.value for message in messages)

        async def never(messages, assignment):
            await asyncio.Future()

        async with consuming(cluster, slow) as session:
            await until(lambda: session.app.assignment.fetched)
            async with consuming(cluster, never) as visitor:
                await until(lambda: visitor.app.assignment.fetched and len(session.app.assignment.safe) == 1)
            await until(lambda: len(session.app.assignment.safe) == 2)
            assert (committed(cluster, 0), committed(cluster, 1)) == (0, 0)
            gate.set()
            await until(lambda: sum(session.app.assignment.committed.values()) == 5000)
            await until(lambda: sum(session.app.assignment.lag().values()) == 0)

    asyncio.run(scenario())
    assert set(seen) == set(numbers(0, 5000))


def test_what_is_safe_is_committed_before_a_partition_is_given_up(cluster):
    seen = []
    send(cluster, numbers(0, 3), partition=0)
    send(cluster, numbers(3, 6), partition=1)

    async def scenario():
        async with consuming(cluster, collect_into(seen)) as session:
            session.app.consumer.commit_interval = 3600
            await until(lambda: len(seen) == 6)
            async with consuming(cluster, collect_into(seen)) as visitor:
                await until(lambda: visitor.joined)
                return list(visitor.app.assignment.safe.values())

    assert asyncio.run(scenario()) == [3]


def test_a_crash_inside_faust_ends_the_session(cluster):
    async def scenario():
        async with consuming(cluster, collect_into([])) as session:
            await until(lambda: session.joined)
            await session.app.producer.crash(RuntimeError("broken"))
            await until(session.app.failure.done)
            return session.app.failure.result()

    assert str(asyncio.run(scenario())) == "broken"


def test_nothing_is_fetched_before_the_start_is_known(cluster, caplog):
    seen, placing = [], threading.Event()
    send(cluster, numbers(0, 5))

    def slowly_from_three(commits):
        placing.set()
        time.sleep(0.7)
        return Assignment({tp: 3 if tp.partition == 0 else 0 for tp in commits}, {tp.topic: "" for tp in commits})

    async def scenario():
        async with consuming(cluster, collect_into(seen), slowly_from_three) as session:
            before, consumer = session.app.assignment, session.app.consumer
            await until(placing.is_set)
            consumer._thread.tp_fetch_request_timeout_secs = 0  # as in a worker that has run for five minutes
            await consumer.verify_all_partitions_active()
            await until(lambda: b"4" in seen)
            assert not before.fetched

    asyncio.run(scenario())
    assert seen == numbers(3, 5)
    assert not [record for record in caplog.records if record.name.startswith("faust") and record.levelname == "ERROR"]


def test_commits_pass_holes_and_aborted_transactions_are_not_read(cluster, kafka):
    seen = []
    producer = KafkaProducer(bootstrap_servers=kafka.brokers, transactional_id=cluster.settings.prefix)
    producer.init_transactions()
    for number, value in enumerate(numbers(0, 9)):
        producer.begin_transaction()
        last = producer.send(cluster.settings.work_topic, value, partition=0).get(20).offset
        producer.abort_transaction() if number % 2 else producer.commit_transaction()
    producer.close()

    async def scenario():
        async with consuming(cluster, collect_into(seen)):
            await until(lambda: committed(cluster) == last + 2)  # past the last marker too

    asyncio.run(scenario())
    assert seen == [b"0", b"2", b"4", b"6", b"8"]


def test_tombstones_and_huge_records_reach_the_agent(cluster):
    seen = []
    values = [None, b"\xff" * 900_000, b"after"]
    send(cluster, values)

    async def scenario():
        async with consuming(cluster, collect_into(seen)):
            await until(lambda: b"after" in seen)

    asyncio.run(scenario())
    assert seen == values


def test_every_compression_is_read_and_so_is_a_header_name_that_is_not_utf8(cluster, kafka):
    class Latin1(str):
        def encode(self, encoding):
            return super().encode("latin-1")

    seen = []
    records = [(b"before" * 50, []), (b"odd" * 50, [(Latin1("größe"), b"1")]), (b"after" * 50, [("size", b"2")])]
    codecs = [None, "gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        options = {"bootstrap.servers": kafka.brokers, "compression.type": codec or "none", "linger.ms": 1000}
        producer = confluent_kafka.Producer(options)
        producer.produce(cluster.settings.work_topic, b"packed" * 50, partition=0)
        assert producer.flush(20) == 0
    for codec in codecs[:2]:
        with closing(
            KafkaProducer(bootstrap_servers=kafka.brokers, compression_type=codec, linger_ms=1000)
        ) as producer:
            for value, headers in records:
                producer.send(cluster.settings.work_topic, value, headers=headers, partition=0)
            producer.flush()

    async def handle(messages, assignment):
        seen.extend((message.value, [name for name, _ in message.headers]) for message in messages)

    async def scenario():
        async with consuming(cluster, handle) as session:
            await until(lambda: len(seen) == 11 or session.app.failure.done())

    asyncio.run(scenario())
    lenient = [(b"before" * 50, []), (b"odd" * 50, ["gr\ufffd\ufffde"]), (b"after" * 50, ["size"])]
    assert seen == [(b"packed" * 50, [])] * 5 + lenient * 2


def test_large_records_are_not_fetched_faster_than_they_are_handled(cluster):
    seen = []
    send(cluster, [bytes(900_000)] * 30)

    async def scenario():
        gate = asyncio.Event()

        async def slow(messages, assignment):
            await gate.wait()
            seen.extend(message.offset for message in messages)

        async with consuming(cluster, slow) as session:
            await until(lambda: session.app.assignment.bytes_in_hand > MOST_BYTES_IN_HAND)
            await asyncio.sleep(0.5)
            assert sum(session.app.assignment.fetched.values()) == MOST_BYTES_IN_HAND // 900_000 + 1
            gate.set()
            await until(lambda: len(seen) == 30)

    asyncio.run(scenario())


def test_a_fatal_group_error_ends_the_session_and_does_not_hang_it(cluster, kafka):
    stranger = KafkaConsumer(
        cluster.settings.work_topic,
        bootstrap_servers=kafka.brokers,
        group_id=cluster.settings.group_id,
        partition_assignment_strategy=[RangePartitionAssignor],
    )
    while not stranger.assignment():
        stranger.poll(100)

    async def scenario():
        async with consuming(cluster, collect_into([])) as session:
            await until(session.app.failure.done)
            return plain(session.app.failure.result(), "consume")

    problem = asyncio.run(scenario())
    stranger.close()
    assert isinstance(problem, KafkaRefusal)
    assert "set kafka.group" in str(problem)


def test_so_does_one_that_comes_after_the_group_has_formed(cluster):
    async def scenario():
        async with consuming(cluster, collect_into([])) as session:
            await until(lambda: session.joined)
            coordinator = session.app.consumer._thread._consumer._coordinator
            coordinator._pending_exception = GroupAuthorizationFailedError("withdrawn")  # as a heartbeat would
            await until(session.app.failure.done)
            return plain(session.app.failure.result(), "consume")

    assert "denied access to the consumer group" in str(asyncio.run(scenario()))


def test_it_stops_cleanly_while_fetches_are_failing(cluster):
    async def scenario():
        async with consuming(cluster, collect_into([])) as session:
            await until(lambda: session.joined)
            consumer, failed = session.app.consumer._thread._consumer, []

            async def send_but_no_fetch(node, request, send=consumer._client.send, **options):
                if "Fetch" in type(request).__name__:
                    failed.append(request)
                    raise NodeNotReadyError
                return await send(node, request, **options)

            consumer._fetcher._retry_backoff = 60
            consumer._client.send = send_but_no_fetch
            await until(lambda: failed)
        return consumer

    assert not any(connection.connected() for connection in asyncio.run(scenario())._client._conns.values())


def test_a_failure_to_place_the_partitions_ends_the_session(cluster):
    def broken(commits):
        raise RuntimeError("no answer")

    async def scenario():
        async with consuming(cluster, collect_into([]), broken) as session:
            await until(session.app.failure.done)
            return session.app.failure.result()

    assert str(asyncio.run(scenario())) == "no answer"


def test_faust_takes_nothing_from_its_surroundings_and_leaves_nothing(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BROKER_URL", "amqp://127.0.0.1:1")

    async def scenario():
        async with consuming(cluster, collect_into([])) as session:
            await until(lambda: session.joined)
            return session.app.consumer._thread._consumer

    consumer = asyncio.run(scenario())
    assert consumer._fetcher._fetch_max_wait_ms == cluster.fetch_wait_ms
    assert consumer._coordinator._max_poll_interval > 7 * 86400
    assert not list(tmp_path.iterdir())
