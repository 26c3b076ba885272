"""Sending events and reading what came of them, with librdkafka, which the worker's own clients share no code with."""

import json
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, Producer, TopicPartition

from tests.chaos.evidence import Sent
from tests.chaos.plan import IN_PARTS, UNDATED, WATCHED, Event, Garbage, Load, Part
from tests.chaos.warehouse import Warehouse

PREFIX = "chaos"
LANDED = f"{PREFIX}.landed"
LANDED_PARTITIONS = 3
_BURST_SECONDS = 0.4
_WAIT_SECONDS = 120


def _options(brokers: str) -> dict[str, Any]:
    return {"bootstrap.servers": brokers, "log_level": 0, "reconnect.backoff.max.ms": 500, "enable.metrics.push": False}


class Feeder:
    """The upstream pipelines."""

    def __init__(self, brokers: str, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self._producer = Producer(_options(brokers) | {"enable.idempotence": True})
        self._offered: list[tuple[Event, datetime]] = []
        self._commits: list[Sent] = []
        self._counting = threading.Lock()

    def feed(self, events: Sequence[Event], seconds: float = 0) -> None:
        """Send them in bursts over `seconds`, and return once the broker has them all."""
        size = -(-len(events) // max(1, int(seconds / _BURST_SECONDS)))
        with ThreadPoolExecutor(1) as repairer:  # repairs wait for the warehouse, and the rest need not
            repairs = []
            for position, event in enumerate(events):
                if position and not position % size:
                    time.sleep(_BURST_SECONDS)
                if isinstance(event, Load) and event.is_written_late:
                    repairs.append(repairer.submit(self._write, event))
                else:
                    self._send(event)
            for repair in repairs:
                repair.result()
        assert not self._producer.flush(_WAIT_SECONDS), "the broker did not accept every event"

    def sent(self, landed: Sequence[Message]) -> list[Sent]:
        """Each event, with its place among the landed topic's records. A receipt lacks that after some retries."""
        records = sorted(landed, key=lambda record: int(record.key()))
        assert [int(record.key()) for record in records] == list(range(len(self._offered))), "the broker lost events"
        pairs = zip(self._offered, records, strict=True)
        return [Sent(event, record.partition(), record.offset(), at) for (event, at), record in pairs] + self._commits

    def _write(self, load: Load) -> None:
        self._warehouse.write(load)
        if load.dataset == WATCHED:
            self._commits.append(Sent(load, None, None, datetime.now(UTC)))
        else:
            self._send(load)

    def _send(self, event: Event) -> None:
        value = event.value if isinstance(event, Garbage) else json.dumps(_landing(event)).encode()
        with self._counting:
            number = len(self._offered)
            self._offered.append((event, datetime.now(UTC)))
        # In turn, so that one date's landings pass through different workers and can overtake each other.
        self._producer.produce(LANDED, value, key=str(number), partition=number % LANDED_PARTITIONS)


def _landing(event: Load | Part) -> dict[str, Any]:
    if isinstance(event, Part):
        return {"dataset": IN_PARTS, "partition": event.date, "part": {"region": "eu"}, "id": "0"}
    landing: dict[str, Any] = {"dataset": event.dataset, "id": str(event.number)}
    landing |= {} if event.dataset == UNDATED else {"partition": event.date}
    return landing | ({"part": {"region": "us"}} if event.dataset == IN_PARTS else {})


class Reader:
    """It joins no group and commits nothing."""

    def __init__(self, brokers: str) -> None:
        self._options = _options(brokers) | {"group.id": PREFIX, "enable.auto.commit": False}

    def uncommitted(self) -> int:
        """How many records the workers' group has yet to commit."""
        with closing(Consumer(self._options)) as consumer:
            partitions = [*_partitions(consumer, LANDED), *_partitions(consumer, f"{PREFIX}.work")]
            commits = consumer.committed(partitions, _WAIT_SECONDS)
            return sum(consumer.get_watermark_offsets(tp, _WAIT_SECONDS)[1] - max(0, tp.offset) for tp in commits)

    def leader(self) -> int:
        """The broker that leads the first partition of the landed topic."""
        with closing(Consumer(self._options)) as consumer:
            return consumer.list_topics(LANDED, _WAIT_SECONDS).topics[LANDED].partitions[0].leader

    def values(self, role: str) -> list[bytes]:
        return [record.value() for record in self.records(role)]

    def records(self, role: str) -> list[Message]:
        records = []
        with closing(Consumer(self._options | {"enable.partition.eof": True})) as consumer:
            unfinished = len(partitions := _partitions(consumer, f"{PREFIX}.{role}"))
            consumer.assign(partitions)
            while unfinished:
                record = consumer.poll(_WAIT_SECONDS)
                if record.error():
                    assert record.error().code() == KafkaError._PARTITION_EOF, record.error()
                    unfinished -= 1
                else:
                    records.append(record)
        return records


def _partitions(consumer: Consumer, topic: str) -> list[TopicPartition]:
    numbers = consumer.list_topics(topic, _WAIT_SECONDS).topics[topic].partitions
    return [TopicPartition(topic, number, 0) for number in numbers]
