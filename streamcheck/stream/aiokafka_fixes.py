"""Every change to aiokafka, the client under Faust."""

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import Any

import aiokafka
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.consumer import fetcher
from aiokafka.protocol.commit import OffsetFetchRequest, OffsetFetchRequest_v1
from aiokafka.protocol.group import JoinGroupRequest, SyncGroupRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.memory_records import _MemoryRecordsPy
from faust.types import TP

from streamcheck.stream import clients
from streamcheck.stream.records import Batches

_WAIT_FOR_THE_GROUP = (JoinGroupRequest.API_KEY, SyncGroupRequest.API_KEY)


def mend_aiokafka() -> None:
    fetcher.MemoryRecords = batches_in
    aiokafka.conn.AIOKafkaConnection = _Connection
    # Later versions have one error code for the whole reply. aiokafka overlooks it, and reports no commits.
    OffsetFetchRequest._CLASSES = (OffsetFetchRequest_v1,)
    # It has no setting for this, and would make a deleted topic again before its owner could.
    aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)


def batches_in(fetched: bytes) -> Batches:
    return Batches(_MemoryRecordsPy(fetched))


def progress_of(consumer: Any) -> Iterator[tuple[TP, int, int, int, float]]:
    """Each partition with its position, where its oldest open transaction begins, its end, and when that was heard."""
    for tp in consumer.assignment():
        state = consumer._subscription.subscription.assignment.state_value(tp)
        if state.has_valid_position and state.highwater is not None:
            stable_end = state.highwater if state.lso is None or state.lso < 0 else state.lso
            yield TP(*tp), state.position, stable_end, state.highwater, state.timestamp / 1000


class _Connection(AIOKafkaConnection):  # type: ignore[misc]
    """Ends itself when the broker is silent, and the client then makes another.

    aiokafka gives every request as long as a rebalance may take. It also keeps the connection if that request was for
    metadata, or if its caller stopped waiting.
    """

    async def connect(self) -> Any:
        async with asyncio.timeout(clients.REQUEST_SECONDS):
            return await super().connect()

    def send(self, request: Any, expect_response: bool = True) -> Any:
        reply = super().send(request, expect_response)
        if expect_response:
            # Replies come in order, so whatever follows a join waits with it.
            joining = any(sent and sent.API_KEY in _WAIT_FOR_THE_GROUP for _, sent, _ in self._requests)
            seconds = self._request_timeout if joining else clients.REQUEST_SECONDS
            self._loop.call_later(seconds, self._end_if_silent, self._correlation_id, 0)
        return reply

    def _end_if_silent(self, request: int, received: int) -> None:
        if all(request != waiting for waiting, _, _ in self._requests):
            return
        if (so_far := len(self._reader._buffer)) != received:  # a long reply is on its way
            self._loop.call_later(clients.REQUEST_SECONDS, self._end_if_silent, request, so_far)
        else:
            self._writer.transport.abort()  # a plain close would wait for the broker to take what is unsent
            self.close(reason=CloseReason.CONNECTION_TIMEOUT)
