"""Real dispatchers, commands, store and warehouse, with a clock that the test moves and a list in place of Kafka."""

import itertools
import json
import threading
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

from streamcheck.evaluation.evaluate import Evaluator
from streamcheck.project import load_checked_config
from streamcheck.scheduler.dispatcher import Dispatcher
from streamcheck.scheduler.runner import Runner
from streamcheck.store import outbox, partitions, requests
from streamcheck.store.store import Store
from streamcheck.values.errors import StreamcheckError
from streamcheck.values.messages import Landing

NO_NEGATIVES = {"name": "amounts", "type": "table", "checks": {"positive": {"check_statement": "amount >= 0"}}}


def day(number):
    return f"2026-03-{number:02}"


def eventually(condition, seconds=30):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.005)
    return result


class Broker:
    def __init__(self):
        self.up = True
        self.results, self.failures = [], []

    def publish(self, messages):
        if not self.up:
            raise StreamcheckError("the broker is away")
        self.results += [json.loads(message.body) for message in messages]
        self.failures += [json.loads(message.body) for message in messages if message.is_failure]

    def close(self):
        pass


class GatedEvaluator(Evaluator):
    """Notes each call, and holds those of a dataset that has a gate until the test opens it."""

    def __init__(self, config, rig):
        super().__init__(config)
        self._rig = rig

    def evaluate(self, dataset, partitions, past, *, time_limit, **options):
        self._rig.calls.append((dataset.name, [partition.name for partition in partitions]))
        gate = self._rig.gates.get(dataset.name)
        while gate and not gate.is_set():
            time_limit.sleep(0.005)
        return super().evaluate(dataset, partitions, past, time_limit=time_limit, **options)


class Rig(ExitStack):
    def __init__(self, warehouse, store_url):
        super().__init__()
        self.warehouse, self.store_url = warehouse, store_url
        self.now = datetime(2026, 3, 15, 1, tzinfo=UTC)
        self.broker = Broker()
        self.calls, self.gates, self.workers = [], {}, []
        self.store = Store(store_url)
        self.callback(self.store.close)
        self._offsets = itertools.count()

    def configure(self, settings=(), **datasets):
        """Each dataset gets a table of its name, unless it has one, and a check that fails on a negative amount."""
        for name in datasets:
            self.warehouse.execute(f"CREATE TABLE IF NOT EXISTS {name} (ds TEXT, amount INTEGER)")
        full = {name: {"table": name, "checks": [NO_NEGATIVES], **own} for name, own in datasets.items()}
        # No test gives this config to anything that would connect to the broker.
        settings = {"store": self.store_url, "kafka": {"brokers": "embedded"}, **dict(settings)}
        self.config_path = self.warehouse.config(full, **settings)
        self.config = load_checked_config(self.config_path)
        for worker in self.workers:
            worker.reload(self.config, self._evaluator())

    def fill(self, dataset, *dates, amount=1):
        for date in dates:
            self.warehouse.execute(f"DELETE FROM {dataset} WHERE ds = '{date}'")
        self.warehouse.insert(dataset, [(date, amount) for date in dates])

    def worker(self, owns=lambda name: True, **options):
        store = Store(self.store_url)
        self.callback(store.close)
        worker = Dispatcher(self.config, self._evaluator(), store, self.broker, clock=lambda: self.now, **options)
        self.callback(lambda: worker in self.workers and self.stop(worker))
        self.workers.append(worker)
        worker.own(owns)
        worker.start()
        return worker

    def stop(self, worker, grace=0):
        self.workers.remove(worker)
        worker.drain(grace)

    def runner(self, **options):
        runner = Runner(self.config, self._evaluator(), self.broker, **{"clock": lambda: self.now, **options})
        self.callback(runner.close)
        return runner

    def landing(self, dataset, date, id=None):
        return Landing(dataset, date, f"landed/0/{next(self._offsets)}@0", id)

    def land(self, dataset, *dates, id=None):
        self.workers[0].submit([self.landing(dataset, date, id) for date in dates])

    def gate(self, dataset):
        self.gates[dataset] = threading.Event()
        return self.gates[dataset]

    def advance(self, **duration):
        self.now += timedelta(**duration)

    def settle(self):
        """Waits until nothing is due or unsent. Returns what was published since last time, each run once."""

        def quiet():
            with self.store.reading() as connection:
                due = requests.due_datasets(connection, self.now, deadlines=True)
                return not due and not outbox.oldest(connection, self.config.datasets)

        eventually(quiet)
        self.last = list({run["run_id"]: run for run in self.broker.results}.values())
        self.broker.results = []
        return [(run["dataset"], run["partition"], run["status"]) for run in self.last]

    def open_requests(self, dataset):
        with self.store.reading() as connection:
            return requests.of_dataset(connection, dataset)

    def blockers(self, dataset):
        return {request.partition: request.blocker for request in self.open_requests(dataset) if request.blocker}

    def standing(self, dataset, date):
        with self.store.reading() as connection:
            return partitions.get(connection, dataset, date)

    def _evaluator(self):
        evaluator = GatedEvaluator(self.config, self)
        self.callback(evaluator.close)
        return evaluator
