"""The worker: consumes landings, has their requests run, and serves metrics and health, until it is stopped."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial

from streamcheck.config.model import Config
from streamcheck.evaluation.evaluate import Evaluator
from streamcheck.kafka.clients import kafka_settings
from streamcheck.kafka.embedded import embedded_broker, find_embedded_broker
from streamcheck.kafka.publisher import KafkaPublisher
from streamcheck.kafka.topics import wanted_partitions
from streamcheck.scheduler import loops
from streamcheck.scheduler.dispatcher import Dispatcher
from streamcheck.store.store import NewerStore, Store
from streamcheck.web.app import create_app, serve
from streamcheck.web.run_metrics import RunMetrics
from streamcheck.worker.agents import CHECK, INTAKE, Agents
from streamcheck.worker.assignment import Assignment
from streamcheck.worker.consuming import Consuming, confirm_routing, first_of
from streamcheck.worker.group import Group
from streamcheck.worker.metrics import WorkerMetrics
from streamcheck.worker.reloading import LiveConfig
from streamcheck.worker.retry import may_pass
from streamcheck.worker.session import GroupSession

log = logging.getLogger(__name__)

WATCH_SECONDS = 1


class Worker:
    """`load` reads the config, and is called again whenever its files change. Runs get `grace` seconds at the end."""

    def __init__(self, load: Callable[[], Config], grace: float) -> None:
        self._live = LiveConfig(load)
        config = self._live.current
        self._settings = kafka_settings(config)
        self._grace = grace
        self._stopping = asyncio.Event()
        self._loop_ran_at = time.monotonic()
        self._reloading = threading.Lock()
        self._owns: Callable[[str], bool] = lambda dataset: False
        self._store = Store(config.store)
        self._evaluator = Evaluator(config)
        self._publisher = KafkaPublisher(config)
        self._metrics = WorkerMetrics(self._live, lambda: self._consuming.assignment, lambda name: self._owns(name))
        self._consuming: Consuming = Consuming(
            self._config,
            self._store,
            equip=self._equip,
            on_assigned=self._on_assigned,
            on_expired=self._metrics.expired,
        )
        self._dispatcher = Dispatcher(
            config,
            self._evaluator,
            self._store,
            self._publisher,
            on_run=RunMetrics(self._metrics.registry).observe,
            caught_up=lambda: self._consuming.assignment.caught_up(),
            is_outage=may_pass,
        )
        self.url: str | None = None
        """Where the status page is, once it is served."""

    def stop(self) -> None:
        self._stopping.set()

    def not_ready(self) -> str | None:
        return "stopping" if self._stopping.is_set() else self._consuming.not_ready() or self._dispatcher.trouble()

    def stuck(self) -> str | None:
        """What a restart might mend, which an outage is not. From any thread."""
        if self._stopping.is_set():  # that has a time limit of its own
            return None
        if (seconds := time.monotonic() - self._loop_ran_at) > loops.STUCK_AFTER_SECONDS:
            return f"the event loop has not run for {seconds:.0f} s"
        return self._consuming.stuck() or self._dispatcher.stuck()

    async def run(self) -> None:
        """Returns after `stop`, once drained. Raises StreamcheckError for a fault that waiting will not mend."""
        config = self._live.current
        async with AsyncExitStack() as stack:
            pages = create_app(
                self._config,
                lambda: self._store,
                registry=self._metrics.registry,
                health=self.stuck,
                ready=self.not_ready,
            )
            stack.callback(self._store.close)
            self.url = await stack.enter_async_context(serve(pages, config.http.host, config.http.port))
            log.info("status page, /metrics, /healthz and /readyz at %s", self.url)
            if self._settings.embedded and not find_embedded_broker(config.folder):
                topics = {source.topic: 1 for source in config.sources} | wanted_partitions(self._settings)
                address = stack.enter_context(embedded_broker(config.folder, topics))
                log.info("the embedded broker is at %s; it forgets everything when this worker stops", address)
            self._dispatcher.start()
            stack.push_async_callback(self._drain)
            await first_of(self._consuming.run(), self._watch_config(), self._watch_store(), self._until_stopped())
        log.info("stopped")

    async def _until_stopped(self) -> None:
        await self._stopping.wait()
        log.info("stopping: running checks have %g s to finish", self._grace)
        self._dispatcher.own(lambda dataset: False)
        self._dispatcher.begin_draining(self._grace)  # leaving the group can take a while

    async def _drain(self) -> None:
        await asyncio.to_thread(self._dispatcher.drain, self._grace)
        await asyncio.to_thread(self._publisher.close)
        await asyncio.to_thread(self._evaluator.close)

    def _config(self) -> Config:
        return self._live.current

    def _equip(self, config: Config, group: Group, session: GroupSession) -> None:
        agents = Agents(
            config,
            group,
            session,
            submit=self._dispatcher.submit,
            confirm_routing=lambda: confirm_routing(group, self._refresh()),
            events=self._metrics.events,
        )
        self._metrics.expect(group.intake_topics, group.settings.work_topic)
        session.add_agent(INTAKE, group.intake_topics, agents.intake)
        session.add_agent(CHECK, [group.settings.work_topic], agents.check)

    def _on_assigned(self, group: Group, assignment: Assignment) -> None:
        self._owns = partial(group.owns, assignment)
        self._dispatcher.own(self._owns)
        datasets = self._live.current.datasets
        owned, topics = sum(map(self._owns, datasets)), ", ".join(group.intake_topics)
        log.info("ready: this worker owns %d of %d datasets; landings come on %s", owned, len(datasets), topics)

    async def _watch_config(self) -> None:
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            await asyncio.to_thread(self._refresh)

    async def _watch_store(self) -> None:
        """The heartbeat is a write, so even an idle worker soon finds out that a newer version has the store."""
        try:
            while True:
                await asyncio.sleep(WATCH_SECONDS)
                self._loop_ran_at = time.monotonic()
                self._store.raise_if_outdated()
        except NewerStore:
            self._grace = 0  # no run could be stored
            raise

    def _refresh(self) -> Config:
        with self._reloading:
            if self._live.refresh():
                self._publisher.config = config = self._live.current
                self._evaluator = Evaluator(config)
                self._dispatcher.reload(config, self._evaluator)
            return self._live.current
