"""Staying in the consumer group: waiting for Kafka, joining, and joining again when topics or routing change."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from typing import Any, NoReturn

from aiokafka.errors import KafkaError

from streamcheck.config.model import Config
from streamcheck.kafka.clients import plain
from streamcheck.scheduler import loops
from streamcheck.store.store import Store
from streamcheck.values.errors import StreamcheckError
from streamcheck.worker.assignment import Assignment
from streamcheck.worker.group import Group
from streamcheck.worker.patches import OnExpired
from streamcheck.worker.retry import may_pass, patiently
from streamcheck.worker.session import GroupSession

log = logging.getLogger(__name__)

WATCH_SECONDS = 2
_MOST_FAILURES = 5
_STEADY_SECONDS = 60


class Rejoin(Exception):
    """Something that a session took as given has changed."""


class Consuming:
    """`equip` adds the agents to each new session. `on_assigned` is told of each assignment, from a thread."""

    def __init__(
        self,
        config: Callable[[], Config],
        store: Store,
        *,
        equip: Callable[[Config, Group, GroupSession], None],
        on_assigned: Callable[[Group, Assignment], None],
        on_expired: OnExpired,
    ) -> None:
        self._config = config
        self._store = store
        self._equip = equip
        self._on_assigned = on_assigned
        self._on_expired = on_expired
        self._session: GroupSession | None = None
        self._waiting_for: str | None = "starting"
        self._tried_at = time.monotonic()

    @property
    def assignment(self) -> Assignment:
        session = self._session
        return session.app.assignment if session else Assignment()

    def not_ready(self) -> str | None:
        session = self._session
        return self._waiting_for or (session.deaf() if session and session.joined else "joining the consumer group")

    def stuck(self) -> str | None:
        """From any thread."""
        if (seconds := time.monotonic() - self._tried_at) > loops.STUCK_AFTER_SECONDS:
            return f"an attempt to reach Kafka, the store or the config's files has not ended in {seconds:.0f} s"
        session = self._session
        return session.stuck() if session else None

    async def run(self) -> NoReturn:
        """Until cancelled, or until a fault that waiting will not mend."""
        failures = 0
        while True:
            began = time.monotonic()
            try:
                await self._stay()
            except Rejoin as change:
                log.info("%s: joining the consumer group again", change)
            except (KafkaError, StreamcheckError) as error:
                problem = plain(error, "consume") if isinstance(error, KafkaError) else error
                failures = failures + 1 if time.monotonic() - began < _STEADY_SECONDS else 1
                if not may_pass(problem) or failures == _MOST_FAILURES:
                    raise problem from None
                log.warning("%s; joining the consumer group again", problem)
                await asyncio.sleep(failures)

    async def _stay(self) -> None:
        config, group = await patiently(lambda: asyncio.to_thread(self._prepare), self._wait_for)
        self._wait_for(None)

        def assign(commits: Any) -> Assignment:
            assignment = group.assign(commits)
            self._on_assigned(group, assignment)
            return assignment

        self._session = session = GroupSession(group.cluster, str(group.member_id), assign, self._on_expired)
        self._equip(config, group, session)
        try:
            await first_of(session.run(), self._watch(group, session))
        except BaseException as cause:
            self._session = None
            if not await session.stop():  # what is left of it could still be a member, so no other may start
                raise StreamcheckError(f"the worker could not leave its consumer group after: {cause}") from cause
            raise

    def _prepare(self) -> tuple[Config, Group]:
        config = self._config()
        return config, Group(config, self._store)

    def _wait_for(self, cause: str | None) -> None:
        self._waiting_for, self._tried_at = cause, time.monotonic()

    async def _watch(self, group: Group, session: GroupSession) -> NoReturn:
        def kafka_is_away(cause: str) -> None:
            self._wait_for(cause)
            session.excuse()

        with ExitStack() as connection:
            watch = _TopicWatch(group, connection)
            while True:
                await asyncio.sleep(WATCH_SECONDS)
                changed = await patiently(lambda: asyncio.to_thread(watch.changed), kafka_is_away)
                self._wait_for(None)
                if changed:
                    raise Rejoin(f"topic {', '.join(changed)} was created, deleted or resized")
                await asyncio.to_thread(confirm_routing, group, self._config())
                if hung := session.hung():
                    raise StreamcheckError(f"{hung}, although Kafka answers")


def confirm_routing(group: Group, config: Config) -> None:
    if not group.routes_as(config):
        raise Rejoin("the datasets or sources have changed")


class _TopicWatch:
    """The consumer itself cannot tell a topic from a new one of the same name."""

    def __init__(self, group: Group, connection: ExitStack) -> None:
        self._group = group
        self._connection = connection
        self._admin: Any = None

    def changed(self) -> list[str]:
        admin, self._admin = self._admin, None  # a connection that fails is not used again
        if admin is None:
            self._connection.close()
            admin = self._connection.enter_context(self._group.cluster.admin())
        topics = self._group.look_up_topics(admin)
        self._admin = admin
        return sorted({name for name, _ in topics.items() ^ self._group.topics.items()})


async def first_of(*coroutines: Coroutine[Any, Any, Any]) -> None:
    """Run them until one ends, cancel the others and wait for them, and raise what the first one raised."""
    tasks = [asyncio.ensure_future(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
