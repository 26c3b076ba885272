"""The worker on Apache Kafka, with PostgreSQL as warehouse and store.

    python -m benchmarks.worker [--small] [latency] [throughput] [burst] [scaling]

Landings are sent and results read with librdkafka, so that the harness takes little of the machine.
"""

import argparse
import json
import statistics
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date, timedelta
from pathlib import Path

import psutil
import psycopg
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from tests.services.kafka import Kafka
from tests.services.postgres import Postgres
from tests.worker.workers import WorkerProcess, until

DAYS = [str(date(2025, 1, 1) + timedelta(days=number)) for number in range(400)]
COUNT = "SELECT COUNT(*) FROM orders WHERE ds = '{{ ds }}'"
SMALL_RUN = {
    "table": "orders",
    "checks": [
        {"name": "volume", "type": "interval", "metrics_thresholds": {"COUNT(*)": 1.5, "SUM(amount)": 2}},
        {"name": "amounts", "type": "column", "column_mapping": {"amount": {"null_check": {"equal_to": 0}}}},
    ],
}


class Rig:
    """Workers with a group and a store of their own, and the two ends of their topics."""

    def __init__(self, kafka: Kafka, prefix: str, workers: list[WorkerProcess]) -> None:
        self.workers = workers
        self._landed = f"{prefix}.landed"
        client = {"bootstrap.servers": kafka.brokers, "log_level": 0}
        self._producer = Producer(client | {"linger.ms": 0})
        self._consumer = Consumer(client | {"group.id": "unused"})
        self._consumer.assign([TopicPartition(f"{prefix}.results", number, OFFSET_BEGINNING) for number in range(3)])

    def land(self, datasets, days) -> None:
        for day in days:
            for dataset in datasets:
                self._producer.produce(self._landed, json.dumps({"dataset": dataset, "partition": day}))
            self._producer.flush()

    def await_results(self, count: int) -> None:
        for _ in range(count):
            record = self._consumer.poll(120)
            assert record is not None, "no result came"
            assert json.loads(record.value())["status"] == "pass", record.value()

    def seconds_for(self, datasets, days) -> float:
        began = time.perf_counter()
        self.land(datasets, days)
        self.await_results(len(datasets) * len(days))
        return time.perf_counter() - began

    def cpu_seconds(self) -> float:
        return sum(psutil.Process(self.workers[0].pid).cpu_times()[:2])

    def megabytes(self, field: str = "VmRSS") -> float:
        lines = Path(f"/proc/{self.workers[0].pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


class Bench:
    def __init__(self, kafka: Kafka, postgres: Postgres, small: bool) -> None:
        self.kafka, self.postgres, self.small = kafka, postgres, small
        self.warehouse = postgres.new_database()
        with psycopg.connect(self.warehouse) as database:
            database.execute(
                "CREATE TABLE orders AS SELECT DATE '2024-12-01' + day AS ds, amount"
                " FROM generate_series(0, 450) day, generate_series(1, 100) amount ORDER BY 1;"
                "CREATE INDEX ON orders (ds); ANALYZE orders"
            )

    @contextmanager
    def rig(self, datasets: dict, workers: int = 1, **connection: int) -> Iterator[Rig]:
        prefix = uuid.uuid4().hex[:12]
        config = {
            "kafka": {"brokers": self.kafka.brokers, "prefix": prefix},
            "store": self.postgres.new_database(),
            "connections": {"warehouse": {"url": self.warehouse, **connection}},
            "datasets": datasets,
        }
        with ExitStack() as stack:
            started = [stack.enter_context(WorkerProcess(config)) for _ in range(workers)]
            until(lambda: sum(worker.metric("owned_datasets") for worker in started) == len(datasets))
            yield Rig(self.kafka, prefix, started)

    def latency(self) -> None:
        days = DAYS[: 70 if self.small else 400]
        with self.rig({"orders": {"checks": [{"name": "rows", "type": "sql", "sql": COUNT}]}}) as rig:
            print(f"idle worker: {rig.megabytes():.0f} MB")
            waits, cpu = [], rig.cpu_seconds()
            time.sleep(3)
            print(f"idle worker: {(rig.cpu_seconds() - cpu) / 3:.1%} of a core")
            for day in days:
                waits.append(rig.seconds_for(["orders"], [day]))
                time.sleep(0.02)
            print(f"idle worker after {len(days)} runs: {rig.megabytes():.0f} MB")
        with psycopg.connect(self.warehouse, autocommit=True) as database:
            began = time.perf_counter()
            for day in days:
                database.execute(COUNT.replace("{{ ds }}", day)).fetchall()
            sql = (time.perf_counter() - began) / len(days)
        beyond = [1000 * (wait - sql) for wait in waits[20:]]  # the first ones warm up the JVM and the connections
        p50, p99 = statistics.median(beyond), statistics.quantiles(beyond, n=100, method="inclusive")[98]
        print(f"landing to result beyond the SQL's {1000 * sql:.1f} ms: p50 {p50:.1f} ms, p99 {p99:.1f} ms")

    def throughput(self) -> None:
        names = [f"orders{number}" for number in range(100 if self.small else 1000)]
        with self.rig(dict.fromkeys(names, SMALL_RUN)) as rig:
            print(f"idle worker with {len(names)} datasets: {rig.megabytes():.0f} MB")
            # A date at a time, so that no statement can serve two runs.
            cold, cpu = len(names) / rig.seconds_for(names, DAYS[:1]), rig.cpu_seconds()
            warm = statistics.mean(len(names) / rig.seconds_for(names, [day]) for day in DAYS[1:4])
            cost = 1000 * (rig.cpu_seconds() - cpu) / (3 * len(names))
            print(f"runs a second over {len(names)} datasets: {cold:.0f} cold, then {warm:.0f} at {cost:.1f} ms of CPU")

    def burst(self) -> None:
        names, days = [f"orders{number}" for number in range(100 if self.small else 1000)], DAYS[:100]
        total = len(names) * len(days)
        with self.rig(dict.fromkeys(names, SMALL_RUN)) as rig:
            worker, idle, began = rig.workers[0], rig.megabytes(), time.perf_counter()
            rig.land(names, days)
            rig.await_results(total)
            seconds = time.perf_counter() - began
            assert worker.metric("events_total", outcome="landing") == total
            print(
                f"burst of {total} landings: all results in {seconds:.0f} s ({total / seconds:.0f} a second); "
                f"memory from {idle:.0f} MB to a peak of {rig.megabytes('VmHWM'):.0f} MB"
            )

    def scaling(self) -> None:
        names = [f"orders{number}" for number in range(120 if self.small else 600)]
        waiting = {"checks": [{"name": "waits", "type": "sql", "sql": "SELECT 1 FROM pg_sleep(0.2)"}]}
        rates = {}
        for workers in (1, 4):
            with self.rig(dict.fromkeys(names, waiting), workers, max_connections=4) as rig:
                rates[workers] = len(names) / rig.seconds_for(names, DAYS[:1])
                shares = [int(worker.metric("owned_datasets")) for worker in rig.workers]
        print(
            f"a 200 ms query on 4 connections a worker: {rates[1]:.1f} runs a second on one worker, {rates[4]:.1f} on "
            f"four ({rates[4] / rates[1]:.1f}x; they own {shares} datasets)"
        )


def main() -> None:
    parts = ["latency", "throughput", "burst", "scaling"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="part", help=f"{', '.join(parts)}; all of them by default")
    parser.add_argument("--small", action="store_true", help="fewer datasets and landings")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    with Kafka() as kafka, Postgres(settings={"fsync": "on"}) as postgres:
        bench = Bench(kafka, postgres, arguments.small)
        for part in arguments.parts or parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
