"""Taking records from aiokafka's consumer, and keeping track of what is left. It all runs in the consumer's thread."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError
from faust.types import TP

from streamcheck.stream.aiokafka_fixes import progress_of
from streamcheck.stream.assignment import Assignment, size_of

log = logging.getLogger(__name__)

WAIT_SECONDS = 0.25
LONG_TRANSACTION_SECONDS = 60
_MOST_RECORDS, _MOST_BYTES = 500, 4 * 2**20
_AT_A_TIME = 4  # aiokafka counts records, however large they batch out to be

OnExpired = Callable[[str, int], None]
"""Told of a topic, and how many of its offsets were deleted unread."""


class Fetching:
    """Under one assignment, from when its partitions are placed until they are revoked."""

    def __init__(self, consumer: AIOKafkaConsumer, assignment: Assignment, on_expired: OnExpired) -> None:
        self.assignment = assignment
        self._consumer, self._on_expired = consumer, on_expired
        self._held: dict[TP, tuple[int, float]] = {}  # where an open transaction stops reading, and when to say so

    def note_progress(self) -> None:
        now = time.monotonic()
        for tp, position, stable_end, end, heard_at in progress_of(self._consumer):
            self.assignment.move_to(tp, position)
            self.assignment.unfetched[tp] = max(0, stable_end - position)
            self.assignment.heard_at[tp] = heard_at
            if not stable_end <= position < end:
                continue
            offset, warn_at = self._held.get(tp, (None, now))
            if offset != position:
                self._held[tp] = position, now + LONG_TRANSACTION_SECONDS
            elif now > warn_at:
                self._held[tp] = position, math.inf
                held = "a producer's transaction stays open at %s/%d/%d; later records are not read until it ends"
                log.warning(held, *tp, position, extra={"topic": tp.topic})

    async def recover(self, partition: TopicPartition, offset: int) -> None:
        """From an offset that the broker does not have. Should this fail, the next fetch finds that out again."""
        with suppress(KafkaError, TimeoutError):
            async with asyncio.timeout(4 * WAIT_SECONDS + 1):
                first = (await self._consumer.beginning_offsets([partition]))[partition]
            if partition in self._consumer.assignment() and self.assignment.move_to(TP(*partition), first):
                self._consumer.seek(partition, first)
                self._report(partition, offset, first)
                return
        await asyncio.sleep(WAIT_SECONDS)

    def _report(self, partition: TopicPartition, offset: int, first: int) -> None:
        place, about = f"{partition.topic}/{partition.partition}", {"topic": partition.topic}
        if first <= offset:
            log.warning("%s ends before offset %d, so it is read again from its start", place, offset, extra=about)
            return
        self._on_expired(partition.topic, first - offset)
        log.error(
            "records expired unread: Kafka deleted offsets %d to %d of %s, so up to %d landings or events are lost. "
            "Announce them again, or run `streamcheck backfill --publish`",
            *(offset, first - 1, place, first - offset),
            extra=about,
        )


async def fetch(consumer: AIOKafkaConsumer, current: Callable[[], Fetching | None]) -> tuple[Assignment, list[Any]]:
    """Through aiokafka's public call, which raises the group's errors. Faust goes round it, and hangs on them."""
    records: list[Any] = []
    assignment, size = Assignment(), 0
    try:
        # It would otherwise wait out a rebalance, and the thread could not stop.
        async with asyncio.timeout(4 * WAIT_SECONDS):
            # Only the first call waits, so no rebalance can come between two records.
            wait_ms = 1000 * WAIT_SECONDS
            until = time.monotonic() + 2 * WAIT_SECONDS  # expanding records holds up the heartbeats
            while batches := await consumer.getmany(timeout_ms=wait_ms, max_records=_AT_A_TIME):
                fetching, wait_ms = current(), 0
                assert fetching, "partitions are paused until they are placed"
                assignment = fetching.assignment
                for partition, batch in batches.items():
                    assignment.fetched[TP(*partition)] = batch[-1].offset + 1
                    records += batch
                    size += sum(map(size_of, batch))
                if len(records) >= _MOST_RECORDS or size >= _MOST_BYTES or time.monotonic() > until:
                    break
    except (TimeoutError, NoOffsetForPartitionError):  # the second is for a partition that is still being placed
        pass
    except OffsetOutOfRangeError as error:
        if fetching := current():
            await fetching.recover(*error.args[0].popitem())
    if fetching := current():
        fetching.note_progress()
    return assignment, records
