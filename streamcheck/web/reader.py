"""Reading the store without holding up the event loop, which in a worker also consumes Kafka."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import TypeVar

from sqlalchemy import Connection

from streamcheck.config.model import Config
from streamcheck.store.store import Store, StoreUnavailable

# Under Prometheus's default timeout of 10 s, so that a hung store is not mistaken for a dead worker.
READ_SECONDS = 8

Result = TypeVar("Result")


class StoreReader:
    """Has two threads of its own: no crowd of visitors can take the threads or connections that runs need."""

    def __init__(self, get_config: Callable[[], Config], get_store: Callable[[], Store]) -> None:
        self._get_config = get_config
        self._get_store = get_store
        self._threads = ThreadPoolExecutor(2, thread_name_prefix="web")

    async def read(self, view: Callable[[Connection, Config, datetime], Result]) -> Result:
        """Raises StoreError."""

        def read_now() -> Result:
            with self._get_store().reading() as connection:
                return view(connection, self._get_config(), datetime.now(UTC))

        try:
            return await asyncio.wait_for(asyncio.wrap_future(self._threads.submit(read_now)), READ_SECONDS)
        except TimeoutError:
            raise StoreUnavailable(f"the store did not answer within {READ_SECONDS} s") from None
