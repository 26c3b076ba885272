"""What one worker counts of its own runs."""

from prometheus_client import CollectorRegistry, Histogram

from streamcheck.values.messages import Run

_BUCKET_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000)


class RunMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        # No dataset label: it would multiply the buckets. streamcheck_run_seconds_total has the time by dataset.
        self._duration = Histogram(
            "streamcheck_run_duration_seconds",
            "How long this worker's runs took.",
            buckets=_BUCKET_SECONDS,
            registry=registry,
        )

    def observe(self, run: Run) -> None:
        self._duration.observe(max(0, (run.finished_at - run.started_at).total_seconds()))
