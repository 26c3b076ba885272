"""The worker's own metrics. Those about data come from the store, in web/."""

from collections.abc import Iterator, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric

from streamcheck.scheduler.dispatcher import Dispatcher
from streamcheck.values.messages import Run
from streamcheck.worker.assignment import Assignment
from streamcheck.worker.reloading import LiveConfig

OUTCOMES = ("landing", "skipped", "dead_letter")
_BUCKET_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000)


class WorkerMetrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.events = Counter(
            "streamcheck_events", "Records read, by what became of them.", ["topic", "outcome"], registry=registry
        )
        by_topic: dict[str, Any] = {"labelnames": ["topic"], "registry": registry}
        self._expired = Counter("streamcheck_expired_records", "Records that Kafka deleted unread.", **by_topic)
        self._expired_at = Gauge("streamcheck_expired_timestamp_seconds", "When that was last found.", **by_topic)
        # No dataset label: it would multiply the buckets. streamcheck_run_seconds_total has the time by dataset.
        self._duration = Histogram(
            "streamcheck_run_duration_seconds",
            "How long this worker's runs took.",
            buckets=_BUCKET_SECONDS,
            registry=registry,
        )
        ProcessCollector(registry=registry)

    def expect(self, intake_topics: Sequence[str], work_topic: str) -> None:
        """Prometheus cannot see the first increase of a counter that did not exist at zero."""
        for topic in intake_topics:
            for outcome in OUTCOMES:
                self.events.labels(topic, outcome)
        for topic in (*intake_topics, work_topic):
            self._expired.labels(topic)

    def count_expired(self, topic: str, records: int) -> None:
        self._expired.labels(topic).inc(records)
        # For the alert: a loss is mostly found at the start, before any scrape has seen the counter at zero.
        self._expired_at.labels(topic).set_to_current_time()

    def observe_run(self, run: Run) -> None:
        self._duration.observe(max(0, (run.finished_at - run.started_at).total_seconds()))


def gauges(config: LiveConfig, assignment: Assignment, dispatcher: Dispatcher) -> Iterator[Metric]:
    description = "Records in this worker's partitions that it has not dealt with. NaN if Kafka does not say."
    lag = GaugeMetricFamily("streamcheck_consumer_lag", description, labels=["topic", "partition"])
    for tp, count in sorted(assignment.lag().items()):
        lag.add_metric([tp.topic, str(tp.partition)], count)
    yield lag
    for name, description, value in [
        ("owned_datasets", "Datasets that this worker runs.", sum(map(dispatcher.owns, config.current.datasets))),
        ("config_valid", "0 while the config's files are broken.", config.problem is None),
        ("config_agreed", "0 while the group's workers differ in routing or store.", not assignment.on_hold),
        ("config_loaded_timestamp_seconds", "When the config in force was read.", config.loaded_at),
    ]:
        yield GaugeMetricFamily(f"streamcheck_{name}", description, float(value))
