"""Leases: a dataset is run by one worker or command at a time, for as long as that keeps up its heartbeat."""

import logging
import threading
from contextlib import suppress
from uuid import uuid4

from streamcheck.store import datasets, owners
from streamcheck.store.store import Store, StoreError, with_retries
from streamcheck.values.time_limit import Cancelled

log = logging.getLogger(__name__)

LEASE_SECONDS = 6.0


class LeaseOwner:
    """One heartbeat keeps all its leases. LEASE_SECONDS after the last beat, anyone may take them."""

    def __init__(self, store: Store, *, is_worker: bool) -> None:
        self.id = uuid4().hex
        self.is_worker = is_worker
        self._store = store
        self._stopped = threading.Event()
        self._heartbeat: threading.Thread | None = None

    def start(self) -> None:
        if self._heartbeat is None:
            self._store.open()  # a store that was never reached is not waited for
            (self._renew if self.is_worker else with_retries(self._renew))()
            self._heartbeat = threading.Thread(target=self._beat, name="streamcheck-heartbeat", daemon=True)
            self._heartbeat.start()

    def stop(self) -> None:
        """Give up every lease at once."""
        self._stopped.set()
        if self._heartbeat:
            self._heartbeat.join()
            with suppress(StoreError), self._store.writing() as connection:  # if not, they expire
                owners.remove(connection, self.id)

    def confirm(self, dataset: str, token: int) -> None:
        """Raise Cancelled unless the lease is still ours. If it is, it stays so for LEASE_SECONDS."""
        try:
            kept = self._keeps(dataset, token)
        except StoreError as error:
            raise Cancelled(str(error)) from error
        if not kept:
            raise Cancelled(f"another process has taken over {dataset}")

    @with_retries
    def _keeps(self, dataset: str, token: int) -> bool:
        self._renew()
        with self._store.writing() as connection:
            return datasets.lock(connection, [dataset])[dataset].token == token

    def _beat(self) -> None:
        while not self._stopped.wait(LEASE_SECONDS / 4):
            try:
                self._renew()
                with self._store.reading() as connection:
                    owners.cut_off_silent(connection)
            except StoreError as error:
                log.debug("no heartbeat: %s", error)

    def _renew(self) -> None:
        with self._store.writing() as connection:
            owners.renew(connection, self.id, LEASE_SECONDS, is_worker=self.is_worker)
