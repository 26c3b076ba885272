"""Publishing runs. Commands create one whether or not they will publish, so Kafka is imported and reached late."""

import json
import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from streamcheck.config.kafka import KafkaSettings
from streamcheck.config.model import Config
from streamcheck.scheduler.errors import NobodyListening
from streamcheck.scheduler.outbox import fitted
from streamcheck.values.messages import Outgoing, Run

log = logging.getLogger(__name__)


class KafkaPublisher:
    """Sends each run to the results topic, and to the failures and OpenLineage topics where they apply."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._lock = threading.Lock()
        self._connection = ExitStack()
        self._producer: Any = None

    def publish(self, messages: Sequence[Outgoing]) -> None:
        """Returns once the broker has accepted them all, or raises KafkaProblem or NobodyListening."""
        from streamcheck.kafka.clients import Cluster, KafkaProblem, deliver
        from streamcheck.kafka.topics import ensure_topics

        cluster = Cluster(self.config)
        with self._lock:
            try:
                if self._producer is None:
                    with cluster.admin() as admin:
                        ensure_topics(admin, cluster.settings, cluster.settings.verdict_topics)
                    self._producer = self._connection.enter_context(cluster.producer())
                deliver(self._producer, self._records(messages, cluster.settings))
            except KafkaProblem as problem:
                self.close()  # drops what is still queued, as it will be offered again
                if cluster.settings.embedded:  # it lives in a worker, and comes and goes with it
                    raise NobodyListening(str(problem)) from problem
                raise

    def close(self) -> None:
        self._producer = None
        self._connection.close()

    def _records(self, messages: Sequence[Outgoing], settings: KafkaSettings) -> Iterator[tuple[str, bytes, bytes]]:
        for message in messages:
            key, body = message.dataset.encode(), message.body
            if len(body) > settings.max_message_bytes:  # the limit was lowered, as the broker refused this message
                body = fitted(Run.model_validate_json(body), body.decode(), settings.max_message_bytes)
            yield settings.results_topic, key, body
            if message.is_failure:
                yield settings.failures_topic, key, body
            if settings.openlineage and (event := self._lineage(message, settings.max_message_bytes)):
                yield settings.openlineage.topic, key, event

    def _lineage(self, message: Outgoing, max_bytes: int) -> bytes | None:
        from streamcheck.kafka.lineage import lineage_event

        run = Run.model_validate_json(message.body)
        if (event := lineage_event(run, self.config)) is None:
            return None
        if len(body := json.dumps(event).encode()) > max_bytes:
            about = {"dataset": run.dataset, "partition": run.partition, "run_id": run.run_id}
            log.warning("the run's OpenLineage event is too large to publish", extra=about)
            return None
        return body
