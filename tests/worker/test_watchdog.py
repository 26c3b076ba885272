"""A worker that is stuck must not look well."""

import asyncio

import pytest

from streamcheck.config.model import Config
from streamcheck.scheduler import loops
from streamcheck.store.store import Store
from streamcheck.values.errors import StreamcheckError
from streamcheck.worker import consuming
from streamcheck.worker.consuming import Consuming
from tests.worker.test_faust_fixes import until


@pytest.fixture
def watched(topics, tmp_path, monkeypatch):
    """Consuming, with an agent that never finishes, and its list of sessions."""
    monkeypatch.setattr(consuming, "WATCH_SECONDS", 0.1)
    config, store, sessions = Config(kafka=topics), Store(f"sqlite:///{tmp_path}/store.db"), []

    async def never(messages, assignment):
        await asyncio.Future()

    def equip(config, group, session):
        session.add_agent("intake", group.intake_topics, never)
        sessions.append((group, session))

    yield Consuming(lambda: config, store, equip=equip, on_assigned=print, on_expired=print), sessions
    store.close()


def test_an_agent_that_cannot_finish_its_batch_is_reported(watched, monkeypatch):
    worker, sessions = watched

    async def scenario():
        running = asyncio.ensure_future(worker.run())
        await until(lambda: not worker.not_ready())
        monkeypatch.setattr(loops, "STUCK_AFTER_SECONDS", 2)
        assert worker.stuck() is None
        group, _ = sessions[0]
        group.cluster.send(group.settings.landed_topic, [(None, b"{}")])
        await until(worker.stuck)
        reason = worker.stuck()
        running.cancel()
        await asyncio.wait([running])
        return reason

    assert "the intake agent has been unable to finish" in asyncio.run(scenario())


def test_a_consumer_that_stays_out_of_its_group_while_kafka_answers_ends_the_worker(watched):
    worker, sessions = watched

    async def scenario():
        running = asyncio.ensure_future(worker.run())
        await until(lambda: not worker.not_ready())
        _, stuck = sessions[0]
        stuck.app.joined = False
        await asyncio.sleep(0.3)
        assert (running.done(), worker.not_ready()) == (False, "joining the consumer group")
        stuck._well_at -= 3600
        await running

    with pytest.raises(StreamcheckError, match="has not joined its group"):
        asyncio.run(scenario())
