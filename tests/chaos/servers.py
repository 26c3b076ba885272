"""The servers, and what can befall them. Workers reach each one through a proxy, and the test reaches it directly."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from typing import Self

import psycopg

from tests.chaos.plan import Fault
from tests.services.inbox import Inbox
from tests.services.kafka import KafkaCluster
from tests.services.postgres import Postgres
from tests.services.proxy import Proxy
from tests.services.server import Server

_OWN_NAME = "chaos"


def side_by_side(*jobs: Callable[[], object]) -> list:
    with ThreadPoolExecutor(len(jobs)) as threads:
        return [future.result() for future in [threads.submit(job) for job in jobs]]


class Database(Postgres):
    def __init__(self) -> None:
        super().__init__({"fsync": "on"})
        self.proxy = Proxy(self.port)

    @property
    def direct_url(self) -> str:
        return f"{self.url()}?application_name={_OWN_NAME}"

    @property
    def proxied_url(self) -> str:
        return self.proxy.url(self.url())

    def crash(self) -> None:
        """Every process quits at once, and the next start replays the log. SIGKILL would reach only the first."""
        self._running[0].send_signal(signal.SIGQUIT)
        self._running[0].wait()
        self.kill()

    def busiest_backend(self) -> int:
        """The process that last served a worker."""
        latest = (
            "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND application_name <> %s "
            "ORDER BY state_change DESC NULLS LAST LIMIT 1"
        )
        with psycopg.connect(self.direct_url, autocommit=True) as connection:
            while not (found := connection.execute(latest, [_OWN_NAME]).fetchone()):
                time.sleep(0.1)
        return found[0]


class Servers(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        # After a crash, the controller turns a broker away until its old session is over.
        self.kafka = KafkaCluster({"broker.session.timeout.ms": 6000})
        self.warehouse, self.store = Database(), Database()
        self.webhook = Inbox()
        self.by_name: dict[str, list] = {
            "kafka": list(self.kafka.nodes.values()),
            "warehouse": [self.warehouse],
            "store": [self.store],
        }
        self.unanswered: list[tuple[datetime, datetime]] = []
        """The spans of time in which the warehouse may have left a statement unanswered."""
        self._unanswered_since: datetime | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            parts = (self.kafka, self.warehouse, self.warehouse.proxy, self.store, self.store.proxy, self.webhook)
            side_by_side(*(lambda part=part: stack.enter_context(part) for part in parts))
            self.push(stack.pop_all())
        return self

    def suffering(self, fault: Fault, leader: Callable[[], int]) -> AbstractContextManager[None]:
        """The fault lasts as long as the block. `leader` gives the id of a broker that leads a partition."""
        if fault.target == "webhook":
            return _refusing(self.webhook)
        servers = self.by_name[fault.target]
        if fault.target == "warehouse" and fault.kind in ("silence", "freeze"):
            self._unanswered_since = self._unanswered_since or datetime.now(UTC)
        match fault.kind:
            case "silence":
                return _silent([server.proxy for server in servers], new_too=fault.hard)
            case "freeze":
                return _frozen(servers[0].busiest_backend())
            case "depose":
                return _down([self.kafka.nodes[leader()]], hard=True)
        return _down(servers, hard=fault.hard)

    def close_connections(self) -> None:
        """Until this, the connections that were silenced stay so."""
        for servers in self.by_name.values():
            for server in servers:
                server.proxy.cut()
        if self._unanswered_since:
            self.unanswered.append((self._unanswered_since, datetime.now(UTC)))
            self._unanswered_since = None


@contextmanager
def _down(servers: list[Server], *, hard: bool) -> Iterator[None]:
    side_by_side(*(getattr(server, "crash", server.kill) if hard else server.stop for server in servers))
    yield
    side_by_side(*(server.start for server in servers))


@contextmanager
def _refusing(webhook: Inbox) -> Iterator[None]:
    webhook.status = 503
    yield
    webhook.status = 200


@contextmanager
def _silent(proxies: list[Proxy], *, new_too: bool) -> Iterator[None]:
    for proxy in proxies:
        proxy.go_quiet(new_too=new_too)
    yield
    if new_too:
        for proxy in proxies:
            proxy.go_quiet()


@contextmanager
def _frozen(pid: int) -> Iterator[None]:
    with suppress(ProcessLookupError):  # its client has just left
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
