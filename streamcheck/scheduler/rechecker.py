"""Running the status page's rechecks, and sending what is unsent, where there is no Kafka and so no worker."""

from collections.abc import Callable
from contextlib import closing

from streamcheck.config.model import Config
from streamcheck.evaluation.evaluate import Evaluator
from streamcheck.scheduler.batches import Batch, RunContext, system_clock
from streamcheck.scheduler.claim import ClaimLimits, claim
from streamcheck.scheduler.execute import execute
from streamcheck.scheduler.leases import LeaseOwner
from streamcheck.scheduler.loops import Loop
from streamcheck.scheduler.notify.notifier import Notifier
from streamcheck.scheduler.record import record
from streamcheck.store import requests
from streamcheck.store.store import Store, with_retries
from streamcheck.values.time_limit import Interrupt

POLL_SECONDS = 0.5
_STOP_SECONDS = 5


class Rechecker:
    """Like `run`, it starts nothing that nobody asked for, but first finishes a dataset's interrupted run."""

    def __init__(self, store: Store, config: Callable[[], Config]) -> None:
        self._store, self._config = store, config
        self._interrupt, self._stopped = Interrupt(), False
        self._notifier = Notifier(store, config, system_clock)
        self._loop = Loop("rechecking", self._run_what_is_due, POLL_SECONDS)
        self._notifying = Loop("notifying", self._send_what_is_due, POLL_SECONDS)

    def start(self) -> None:
        self._loop.start()
        self._notifying.start()

    def stop(self) -> None:
        """A run that is under way stays a request, for the next start or the next `run`."""
        self._stopped = True
        self._interrupt.fire()
        self._loop.stop(_STOP_SECONDS)
        self._notifying.stop(_STOP_SECONDS)
        self._notifier.stop()

    def _send_what_is_due(self) -> None:
        if self._config().destinations and self._store.exists():
            self._notifier.nudge()

    def _run_what_is_due(self) -> None:
        config = self._config()
        if not (self._store.exists() and self._due(config)):
            return
        # Neither outlives the work, so an idle page holds no lease and locks no database's file.
        lease_owner = LeaseOwner(self._store, is_worker=False)
        with closing(Evaluator(config)) as evaluator:
            context = RunContext(config, evaluator, self._store, lease_owner, system_clock)
            lease_owner.start()
            try:
                while batch := self._claim(context):
                    self._interrupt.reaching(batch.time_limit)
                    with_retries(record)(context, [execute(context, batch)])
                    self._notifier.nudge(at_once=True)
            finally:
                lease_owner.stop()

    def _due(self, config: Config) -> list[str]:
        if self._stopped:
            return []
        with self._store.reading() as connection:
            return [name for name in requests.asked_datasets(connection, system_clock()) if name in config.datasets]

    def _claim(self, context: RunContext) -> Batch | None:
        """Upstream first, so that a root has recovered before its dependents are judged."""
        ancestors = context.dependencies.lineage.ancestors
        for name in sorted(self._due(context.config), key=lambda name: len(ancestors(name))):
            for batch in claim(context, [name], ClaimLimits(slot=requests.ASKED)):
                return batch
        return None
