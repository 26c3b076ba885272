"""A prelude for Faust's own acknowledgement: an event is done once its agent asks for the next one, or raises."""

import faust
from faust.transport.drivers import aiokafka as driver

from streamcheck.worker import patches
from streamcheck.worker.assignment import Assignment
from streamcheck.worker.session import GroupSession


def _topic_that_acks(app: faust.App, *topics: str, acks: bool) -> faust.TopicT:
    return faust.App.topic(app, *topics, acks=True)


async def _handle_and_leave_errors_to_faust(session, name, handle, batch):
    await handle(batch, session.app.assignment)


GroupSession._handle = _handle_and_leave_errors_to_faust
GroupSession.retry = lambda session, name, attempt: attempt()
patches.App.topic = _topic_that_acks
patches.Consumer.commit = driver.Consumer.commit
Assignment.to_commit = lambda assignment: {}
