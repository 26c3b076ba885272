"""The worker's own metrics. Those about data come from the store, in web/."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from faust.types import TP
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric

from streamcheck.worker.assignment import Assignment
from streamcheck.worker.reloading import LiveConfig

OUTCOMES = ("landing", "skipped", "dead_letter")


class WorkerMetrics:
    def __init__(self, live: LiveConfig, assignment: Callable[[], Assignment], owns: Callable[[str], bool]) -> None:
        self._live = live
        self._assignment = assignment
        self._owns = owns
        self.registry = CollectorRegistry()
        self.events = Counter(
            "streamcheck_events", "Records read, by what became of them.", ["topic", "outcome"], registry=self.registry
        )
        by_topic: dict[str, Any] = {"labelnames": ["topic"], "registry": self.registry}
        self._expired = Counter("streamcheck_expired_records", "Records that Kafka deleted unread.", **by_topic)
        self._expired_at = Gauge("streamcheck_expired_timestamp_seconds", "When that was last found.", **by_topic)
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def expect(self, intake_topics: Sequence[str], work_topic: str) -> None:
        """Prometheus cannot see the first increase of a counter that did not exist at zero."""
        for topic in intake_topics:
            for outcome in OUTCOMES:
                self.events.labels(topic, outcome)
        for topic in (*intake_topics, work_topic):
            self._expired.labels(topic)

    def expired(self, topic: str, records: int) -> None:
        self._expired.labels(topic).inc(records)
        # For the alert: a loss is mostly found at the start, before any scrape has seen the counter at zero.
        self._expired_at.labels(topic).set_to_current_time()

    def collect(self) -> Iterable[Metric]:
        assignment = self._assignment()
        yield _lag(assignment.lag())
        owned = sum(map(self._owns, self._live.current.datasets))
        gauges = [
            ("owned_datasets", "Datasets that this worker runs.", owned),
            ("config_valid", "0 while the config's files are broken.", self._live.problem is None),
            ("config_agreed", "0 while the group's workers differ in routing or store.", not assignment.holding),
            ("config_loaded_timestamp_seconds", "When the config in force was read.", self._live.loaded_at),
        ]
        for name, description, value in gauges:
            yield GaugeMetricFamily(f"streamcheck_{name}", description, float(value))


def _lag(records: dict[TP, float]) -> Metric:
    description = "Records in this worker's partitions that it has not dealt with. NaN if Kafka does not say."
    gauge = GaugeMetricFamily("streamcheck_consumer_lag", description, labels=["topic", "partition"])
    for tp, count in sorted(records.items()):
        gauge.add_metric([tp.topic, str(tp.partition)], count)
    return gauge
