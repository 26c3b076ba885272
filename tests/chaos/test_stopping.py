"""SIGTERM ends a worker within its grace, whatever its servers are suffering."""

import time
import uuid

import pytest

from streamcheck.config.model import Config
from streamcheck.kafka.clients import Cluster
from tests.chaos.fleet import Worker
from tests.chaos.plan import SERVER_FAULTS, Fault
from tests.chaos.servers import Servers
from tests.services.fixtures import started
from tests.worker.test_worker import march
from tests.worker.workers import until


@pytest.fixture(scope="module")
def servers():
    with started(Servers) as running:
        yield running


@pytest.mark.parametrize("name", SERVER_FAULTS)
def test_sigterm_ends_a_worker_within_its_grace(name, servers):
    fault = Fault(*name.split(), hard=True)
    kafka = {"prefix": uuid.uuid4().hex[:12], "partitions": 1}
    config = {
        "kafka": kafka | {"brokers": servers.kafka.proxied_brokers},
        "store": servers.store.proxy.url(servers.store.new_database()),
        "connections": {"warehouse": servers.warehouse.proxied_url},
        "datasets": {"orders": {"checks": [{"type": "sql", "sql": "SELECT 1 FROM pg_sleep(0.5)"}]}},
    }
    cluster = Cluster(Config(kafka=kafka | {"brokers": servers.kafka.brokers}))
    landed = cluster.settings.landed_topic

    def leader():
        with cluster.admin() as admin:
            return admin.describe_topics([landed])[0]["partitions"][0]["leader_id"]

    with Worker("worker", config) as worker:
        until(lambda: worker.get("/readyz")[0] == 200)
        # Enough to keep it at work on all three servers when the fault comes.
        worker.land("orders", *march(1))
        worker.results_for("orders", *march(1))
        worker.land("orders", *march(*range(2, 32)))
        until(lambda: worker.metric("due_requests"))
        with servers.suffering(fault, leader):
            time.sleep(2)
            complaint = worker.dismiss()
    assert complaint is None
