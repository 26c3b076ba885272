"""Waiting out Kafka and the store."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_exponential

from streamcheck.kafka.clients import KafkaProblem, KafkaRefusal
from streamcheck.store.store import StoreUnavailable

log = logging.getLogger(__name__)

LONGEST_PAUSE_SECONDS = 5

T = TypeVar("T")


def may_pass(error: BaseException) -> bool:
    return isinstance(error, StoreUnavailable | KafkaProblem) and not isinstance(error, KafkaRefusal)


async def patiently(attempt: Callable[[], Awaitable[T]], on_wait: Callable[[str], None] = lambda cause: None) -> T:
    """Try for as long as the fault is one that may pass."""

    def report(state: RetryCallState) -> None:
        cause = str(state.outcome and state.outcome.exception())
        on_wait(cause)
        if state.attempt_number % 12 == 1:
            log.warning("waiting: %s", cause)

    retrying = AsyncRetrying(
        retry=retry_if_exception(may_pass), wait=wait_exponential(0.2, max=LONGEST_PAUSE_SECONDS), before_sleep=report
    )
    async for trial in retrying:
        with trial:
            outcome = await attempt()
    return outcome
