"""The two agents. Each returns only when its messages are safe: in the next topic, or in the store."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from faust.types import Message
from prometheus_client import Counter
from pydantic import Field, ValidationError

from streamcheck.config.model import Config
from streamcheck.events.formats.landing import LandingMessage
from streamcheck.events.router import Arrival, Finding, Routed, Router
from streamcheck.kafka.dead_letters import DeadLetter
from streamcheck.kafka.records import Refused
from streamcheck.values.errors import UsageError
from streamcheck.values.messages import Landing, origin_of
from streamcheck.worker.assignment import Assignment
from streamcheck.worker.group import Group
from streamcheck.worker.session import GroupSession, Record

log = logging.getLogger(__name__)

INTAKE, CHECK = "intake", "check"
_LAST_TIMESTAMP = datetime(9999, 1, 1, tzinfo=UTC).timestamp()

Rejection = tuple[Message, str]


class _Work(LandingMessage):
    """A landing on the work topic."""

    origin: str = Field(pattern=r"^[A-Za-z0-9_./@-]+$", max_length=320)


class Agents:
    """`confirm_routing` raises if the config's files now route events otherwise, and the batch is then read again."""

    def __init__(
        self,
        config: Config,
        group: Group,
        session: GroupSession,
        *,
        submit: Callable[[Sequence[Landing]], None],
        confirm_routing: Callable[[], None],
        events: Counter,
    ) -> None:
        self._config = config
        self._router = Router(config)
        self._source_topics = {source.topic for source in config.sources}
        self._group = group
        self._session = session
        self._submit = submit
        self._confirm_routing = confirm_routing
        self._events = events

    async def intake(self, messages: Sequence[Message], assignment: Assignment) -> None:
        """Batch events of any format into landings, and send each to the partition of its dataset's owner."""
        if any(message.topic in self._source_topics for message in messages):
            # A dataset that was added a moment ago may claim these events, and nothing would show that it missed them.
            await asyncio.to_thread(self._confirm_routing)
        work: list[Record] = []
        rejections: list[Rejection] = []
        placed: list[tuple[str, str]] = []
        for message in messages:
            routed = self._route(message)
            origin = origin_of(message.topic, message.partition, message.offset, round(message.timestamp * 1000))
            landings = [self._work(arrival, origin) for arrival in routed.landings]
            work += landings
            if reason := routed.rejected:  # it may have held landings too
                rejections.append((message, reason))
            else:
                placed.append((message.topic, "landing" if landings else "skipped"))
            if reason := routed.undated:
                log.warning("the event at %s starts no run: %s", origin, reason, extra={"topic": message.topic})
        await self._session.patiently(INTAKE, lambda: self._session.send(work))
        await self._reject(INTAKE, rejections, assignment)
        for topic, outcome in placed:
            self._events.labels(topic, outcome).inc()

    async def check(self, messages: Sequence[Message], assignment: Assignment) -> None:
        """Write landings to the store as requests. The dispatcher runs them, so no check ever holds up an offset."""
        landings: list[Landing] = []
        rejections: list[Rejection] = []
        for message in messages:
            try:
                landings.append(self._landing_in(message))
            except UsageError as error:
                rejections.append((message, str(error)))
        if landings:
            await self._session.patiently(CHECK, lambda: asyncio.to_thread(self._submit, landings))
        await self._reject(CHECK, rejections, assignment)

    def _route(self, message: Message) -> Routed:
        if isinstance(message.value, Refused):
            return Routed((Finding("rejected", message.value.reason),))
        return self._router.route(message.topic, message.value, _headers(message))

    def _work(self, arrival: Arrival, origin: str) -> Record:
        work = _Work(dataset=arrival.dataset, partition=arrival.partition.name, id=arrival.id, origin=origin)
        topic, partition = self._group.settings.work_topic, self._group.partition_of(work.dataset)
        return Record(topic, work.dataset.encode(), work.model_dump_json().encode(), partition)

    def _landing_in(self, message: Message) -> Landing:
        """The dataset may have been removed or changed since intake, and anyone may have written to the topic."""
        if isinstance(message.value, Refused):
            raise UsageError(message.value.reason)
        try:
            work = _Work.model_validate_json(message.value or b"")
        except ValidationError:
            landed = self._group.settings.landed_topic
            raise UsageError(f"only workers write to the work topic; landings go to {landed}") from None
        partition = self._config.dataset(work.dataset).calendar.parse(work.partition)
        return Landing(work.dataset, partition.name, work.origin, work.id)

    async def _reject(self, agent: str, rejections: Sequence[Rejection], assignment: Assignment) -> None:
        if not rejections or assignment.holding:  # they are read again once the workers agree
            return
        await asyncio.to_thread(self._confirm_routing)
        letters = [self._dead_letter(message, reason) for message, reason in rejections]
        await self._session.patiently(agent, lambda: self._session.send(letters))
        for message, _ in rejections:
            self._events.labels(message.topic, "dead_letter").inc()
        first, reason = rejections[0]
        more = f" (and {len(rejections) - 1} more)" if len(rejections) > 1 else ""
        place = f"{first.topic}/{first.partition}/{first.offset}"
        log.warning("dead letter from %s%s: %s", place, more, reason, extra={"topic": first.topic})

    def _dead_letter(self, message: Message, reason: str) -> Record:
        settings = self._group.settings
        written = datetime.fromtimestamp(message.timestamp, UTC) if 0 < message.timestamp < _LAST_TIMESTAMP else None
        refused = message.value if isinstance(message.value, Refused) else None
        letter = DeadLetter(
            reason=reason,
            topic=message.topic,
            partition=message.partition,
            offset=message.offset,
            timestamp=written,
            truncated=refused is not None,
        )
        value = message.value if refused is None else refused.start
        body = letter.carrying(message.key, value, _headers(message), settings.max_message_bytes)
        return Record(settings.dead_letters_topic, message.topic.encode(), body)


def _headers(message: Message) -> list[tuple[str, bytes]]:
    return list(message.headers or ())  # type: ignore[arg-type]  # the driver always gives pairs
