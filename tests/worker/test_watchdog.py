"""A worker that is stuck must not look well."""

import asyncio

import pytest

from streamcheck.config.model import Config
from streamcheck.kafka.clients import Cluster
from streamcheck.scheduler import loops
from streamcheck.values.errors import StreamcheckError
from streamcheck.worker.agents import Agents
from streamcheck.worker.worker import Worker
from tests.services.server import HOST, free_port
from tests.worker.test_patches import until


@pytest.fixture
def config(topics, tmp_path):
    return Config(kafka=topics, store=f"sqlite:///{tmp_path}/store.db", http=f"{HOST}:{free_port()}")


@pytest.fixture
def worker(config, monkeypatch):
    """Its intake agent never finishes."""

    async def never(agents, messages, assignment):
        await asyncio.Future()

    monkeypatch.setattr("streamcheck.worker.worker.WATCH_SECONDS", 0.1)
    monkeypatch.setattr("streamcheck.worker.worker.WATCH_GROUP_SECONDS", 0.1)
    monkeypatch.setattr(Agents, "intake", never)
    return Worker(lambda: config, grace=0)


def test_an_agent_that_cannot_finish_its_batch_is_reported(worker, config, monkeypatch):
    async def scenario():
        running = asyncio.ensure_future(worker.run())
        await until(lambda: not worker.not_ready())
        monkeypatch.setattr(loops, "STUCK_AFTER_SECONDS", 2)
        assert worker.stuck() is None
        Cluster(config).send(config.kafka.landed_topic, [(None, b"{}")])
        await until(worker.stuck)
        reason = worker.stuck()
        running.cancel()
        await asyncio.wait([running])
        return reason

    assert "the intake agent has been unable to finish" in asyncio.run(scenario())


def test_a_consumer_that_stays_out_of_its_group_while_kafka_answers_ends_the_worker(worker):
    async def scenario():
        running = asyncio.ensure_future(worker.run())
        await until(lambda: not worker.not_ready())
        stuck = worker._session
        stuck.app.joined = False
        await asyncio.sleep(0.3)
        assert (running.done(), worker.not_ready()) == (False, "joining the consumer group")
        stuck._healthy_at -= 3600
        await running

    with pytest.raises(StreamcheckError, match="has not joined its group"):
        asyncio.run(scenario())
