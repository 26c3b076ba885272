"""Reading what workers publish: in a consumer group that misses nothing, or as a tail that commits nothing."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from os import PathLike, fspath
from typing import Any, Self

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition, errors
from kafka.consumer.fetcher import ConsumerRecord
from pydantic import ValidationError

from streamcheck.config.kafka import KafkaSettings
from streamcheck.config.loader import load_config
from streamcheck.config.model import Config
from streamcheck.kafka.clients import REQUEST_SECONDS, Cluster, KafkaProblem, plain_errors
from streamcheck.kafka.records import Refused
from streamcheck.kafka.topics import require_topic
from streamcheck.values.errors import StreamcheckError, UsageError
from streamcheck.values.messages import Run

log = logging.getLogger(__name__)

_POLL_MS = 200
_TRANSIENT = (errors.CommitFailedError, errors.RebalanceInProgressError, errors.KafkaTimeoutError)


class Subscriber:
    """Hands each result to a function, at least once, and in order within a dataset.

    `kafka` is a config's `kafka` section as a dict, or the path of a config. Subscribers with the same `group`
    share the results. A new group starts with the next result, or with `from_start` at the oldest one kept.
    """

    def __init__(
        self,
        kafka: Mapping[str, Any] | str | PathLike[str],
        *,
        group: str,
        failures_only: bool = False,
        from_start: bool = False,
    ) -> None:
        if isinstance(kafka, Mapping):
            config = Config(kafka=KafkaSettings.model_validate(kafka))
        else:
            config = load_config(fspath(kafka))
        self._cluster = Cluster(config)
        settings = self._cluster.settings
        if not group or group == settings.group_id:
            raise UsageError(f"a subscriber needs a group of its own; '{settings.group_id}' is the workers'")
        self._topic = settings.failures_topic if failures_only else settings.results_topic
        self._group = group
        self._from_start = from_start
        self._stopping = threading.Event()
        self.ready = threading.Event()
        """Set once no later result can be missed."""

    def run(self, handler: Callable[[Run], object]) -> None:
        """Returns after `stop`. What the handler raises ends it too, and that result comes again next time."""
        partitions = require_topic(self._cluster, self._topic)
        session_ms = round(self._cluster.settings.session_timeout.total_seconds() * 1000)
        options = {"auto_offset_reset": "earliest", "session_timeout_ms": session_ms, "heartbeat_interval_ms": 2000}
        with self._cluster.consumer(group_id=self._group, **options) as consumer:
            if not self._from_start:
                _start_at_the_end(consumer, partitions)
            consumer.subscribe([self._topic])
            self.ready.set()
            while not self._stopping.is_set():
                polled = {}
                with self._ignoring_transient_errors("read"):
                    polled = consumer.poll(_POLL_MS, max_records=1)
                _resume_unfinished_join(consumer)
                for partition, [record] in polled.items():
                    if run := _run_in(record):
                        handler(run)
                    with self._ignoring_transient_errors("commit, so a result may come again"):
                        _commit(consumer, {partition: record.offset + 1})

    def stop(self) -> None:
        """Let the handler finish, then return from `run`. Call it from any thread, the handler or a signal handler."""
        self._stopping.set()

    @contextmanager
    def _ignoring_transient_errors(self, doing: str) -> Iterator[None]:
        """A broker's restart or a rebalance must not end the subscriber."""
        try:
            yield
        except errors.KafkaError as error:
            if not (error.retriable or isinstance(error, _TRANSIENT)):
                raise
            log.warning("could not %s: %s", doing, type(error).__name__)
            self._stopping.wait(1)


def _start_at_the_end(consumer: KafkaConsumer, partitions: list[TopicPartition]) -> None:
    """A new group commits its start at once. Kafka's own `latest` would skip ahead again after an early crash."""
    if all(consumer.committed(partition, timeout_ms=REQUEST_SECONDS * 1000) is None for partition in partitions):
        with suppress(errors.CommitFailedError):  # another member of the group was quicker
            _commit(consumer, consumer.end_offsets(partitions))


def _resume_unfinished_join(consumer: KafkaConsumer) -> None:
    """kafka-python 3.0 forgets a join that new metadata caused if a poll ends during it, and then reads nothing."""
    if consumer._coordinator.rejoining:
        consumer._coordinator.request_rejoin()


def _commit(consumer: KafkaConsumer, offsets: Mapping[TopicPartition, int]) -> None:
    commits = {partition: OffsetAndMetadata(offset, "", -1) for partition, offset in offsets.items()}
    consumer.commit(commits, timeout_ms=REQUEST_SECONDS * 1000)


def _run_in(record: ConsumerRecord) -> Run | None:
    place = f"{record.topic}/{record.partition}/{record.offset}"
    if isinstance(record.value, Refused):
        log.warning("skipped %s: %s", place, record.value.reason)
        return None
    try:
        return Run.model_validate_json(record.value or b"")
    except ValidationError as error:
        if any(problem["loc"] == ("schema_version",) for problem in error.errors()):
            raise StreamcheckError(f"the result at {place} is from a newer streamcheck: upgrade this one") from None
        log.warning("skipped %s, which is not a result", place)
        return None


class Tail:
    """Once entered, it misses nothing that is written to the topic from then on."""

    def __init__(self, cluster: Cluster, topic: str, from_start: bool = False) -> None:
        self._cluster = cluster
        self._topic = topic
        self._from_start = from_start

    def __enter__(self) -> Self:
        self._brokers = self._cluster.brokers
        partitions = require_topic(self._cluster, self._topic)
        with ExitStack() as stack:
            self._consumer = stack.enter_context(self._cluster.consumer(auto_offset_reset="earliest"))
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
