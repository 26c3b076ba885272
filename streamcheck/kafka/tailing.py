"""Reading a topic as it grows, without a consumer group and so without disturbing anyone."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Self

from kafka import TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from streamcheck.kafka.clients import Cluster
from streamcheck.kafka.errors import KafkaProblem, plain_errors
from streamcheck.kafka.topics import describe_topics

_POLL_MS = 200


class Tail:
    """Once entered, it misses nothing that is written to the topic from then on."""

    def __init__(self, cluster: Cluster, topic: str, from_start: bool = False) -> None:
        self._cluster = cluster
        self._topic = topic
        self._from_start = from_start

    def __enter__(self) -> Self:
        self._brokers = self._cluster.brokers
        with self._cluster.admin() as admin:
            topic = describe_topics(admin, [self._topic]).get(self._topic)
        if topic is None:
            raise KafkaProblem(f"topic {self._topic} does not exist; a worker creates it when it starts")
        with ExitStack() as stack:
            self._consumer = stack.enter_context(self._cluster.consumer(auto_offset_reset="earliest"))
            partitions = [TopicPartition(self._topic, number) for number in range(topic.partitions)]
            self._consumer.assign(partitions)
            self._ends = self._consumer.end_offsets(partitions)
            starts = self._consumer.beginning_offsets(partitions) if self._from_start else self._ends
            for partition, offset in starts.items():
                self._consumer.seek(partition, offset)
            self._close = stack.pop_all().close
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    def __iter__(self) -> Iterator[ConsumerRecord]:
        while True:
            yield from self.poll()

    def backlog(self) -> Iterator[ConsumerRecord]:
        """Records up to where the topic ended on entry."""
        while any(self._consumer.position(partition) < end for partition, end in self._ends.items()):
            records = self.poll()
            if not records:  # polling a broker that has gone raises nothing, but asking it does
                with plain_errors(f"read topic {self._topic}"):
                    self._consumer.end_offsets(list(self._ends))
            yield from records

    def poll(self) -> list[ConsumerRecord]:
        """What has come, after a short wait if nothing has. It is in order within each of the topic's partitions."""
        if self._cluster.brokers != self._brokers:
            raise KafkaProblem("the embedded broker has been restarted, at another address")
        with plain_errors(f"read topic {self._topic}"):
            return [record for records in self._consumer.poll(_POLL_MS).values() for record in records]
