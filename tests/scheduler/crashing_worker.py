"""Starts a worker again and again, until it ends well. Its process dies whenever it evaluates the dataset `poison`."""

import multiprocessing
import os
import sys
import time

from streamcheck.evaluation.evaluate import Evaluator
from streamcheck.project import load_checked_config
from streamcheck.scheduler import leases
from streamcheck.scheduler.dispatcher import Dispatcher
from streamcheck.store import requests
from streamcheck.store.store import Store
from tests.scheduler.rig import Broker, eventually


class Crashing(Evaluator):
    def evaluate(self, dataset, *arguments, **options):
        if dataset.name == "poison":
            os._exit(9)
        time.sleep(0.3)  # so that the crash takes this run with it
        return super().evaluate(dataset, *arguments, **options)


def work(config):
    def nothing_left():
        with store.reading() as connection:
            return not any(requests.of_dataset(connection, name) for name in config.datasets)

    store = Store(config.store)
    worker = Dispatcher(config, Crashing(config), store, Broker())
    worker.own(lambda name: True)
    worker.start()
    eventually(nothing_left)
    worker.drain(1)


if __name__ == "__main__":
    leases.LEASE_SECONDS = 0.2
    config = load_checked_config(sys.argv[1])
    for _ in range(10):
        process = multiprocessing.get_context("fork").Process(target=work, args=[config])
        process.start()
        process.join()
        print(process.exitcode, flush=True)
        if process.exitcode == 0:
            break
