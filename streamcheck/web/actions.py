"""What the pages' forms do: recheck, run what waits, accept, mute and unmute."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any, Self

from aiohttp import web

from streamcheck.config.model import Config
from streamcheck.scheduler.acceptances import accept_runs
from streamcheck.scheduler.batches import system_clock
from streamcheck.scheduler.mutes import end_mute, mute
from streamcheck.scheduler.notify.notifier import Notifier
from streamcheck.scheduler.rechecks import ready_dates, recheck, run_waiting
from streamcheck.store import owners
from streamcheck.store.store import Store, StoreError
from streamcheck.values.errors import UsageError
from streamcheck.web.dataset_view import DatasetView
from streamcheck.web.incident_view import IncidentView
from streamcheck.web.offers import Offer
from streamcheck.web.run_view import RunView
from streamcheck.web.summaries import Work

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Form:
    """A box that is not ticked is empty."""

    action: str = ""
    by: str = ""
    reason: str = ""
    seen: str = ""
    dependents: str = ""
    new_normal: str = ""
    steps: str = ""
    check: str = ""
    until: str = ""
    mute: str = ""

    @classmethod
    async def of(cls, request: web.Request) -> Self:
        if request.content_type != "application/x-www-form-urlencoded":
            raise UsageError("send a form, as application/x-www-form-urlencoded")
        try:
            sent = await request.post()
        except (UnicodeError, LookupError):
            raise UsageError("send the form in UTF-8") from None
        return cls(**{each.name: str(sent.get(each.name, "")) for each in fields(cls)})


Act = Callable[[Store, Config, Any, Form], None]
"""Takes the view of the page that the form is on. Raises UsageError."""


class Actions:
    """Has a thread of its own: no crowd of visitors can take the threads or connections that runs need."""

    def __init__(self, get_config: Callable[[], Config], get_store: Callable[[], Store]) -> None:
        self._get_config, self._get_store = get_config, get_store
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="web-actions")

    async def carry_out(self, act: Act, view: object, form: Form) -> None:
        await asyncio.wrap_future(self._thread.submit(self._carry_out, act, view, form))

    def _carry_out(self, act: Act, view: object, form: Form) -> None:
        if not form.by.strip():
            raise UsageError("give your name, for whoever wonders later who did this")
        store = self._get_store()
        act(store, self._get_config(), view, form)
        log.info("%r on the status page, by %r", form.action, form.by)
        # An incident may have closed, and with no worker nobody else would say so.
        with suppress(StoreError), store.reading() as connection:
            if not owners.any_worker_alive(connection):
                Notifier(store, self._get_config, system_clock).nudge()


def act_on_dataset(store: Store, config: Config, view: DatasetView, form: Form) -> None:
    if form.action == "run":
        _run_waiting(store, config, view.work, form)
    else:
        _mute_or_unmute(store, config, view.dataset, form)


def act_on_run(store: Store, config: Config, view: RunView, form: Form) -> None:
    if form.action in ("recheck", "accept"):
        _recheck_or_accept(store, config, view.offer, form)
    elif form.action == "run":
        _run_waiting(store, config, view.work, form)
    else:
        _mute_or_unmute(store, config, view.run.dataset, form)


def act_on_incident(store: Store, config: Config, view: IncidentView, form: Form) -> None:
    if form.action in ("recheck", "accept"):
        _recheck_or_accept(store, config, view.offer, form)
    elif form.action == "run":
        _run_waiting(store, config, view.work, form)
    else:
        owner = (each.dataset for each in view.mutes if each.id == form.mute)
        _mute_or_unmute(store, config, next(owner, view.incident.dataset), form)


def _recheck_or_accept(store: Store, config: Config, offer: Offer | None, form: Form) -> None:
    taken = 2 if form.dependents else 1
    if offer is None or (form.action == "accept" and form.seen.split(".")[:taken] != offer.seen.split(".")[:taken]):
        raise UsageError("this has changed since you opened the form; here is how it stands now")
    dates = offer.dates + offer.dependents if form.dependents else offer.dates
    if form.action == "recheck":
        # A `before` step would write over a repair made by hand, and without it a repaired source is not loaded.
        if offer.steps and form.steps not in ("yes", "no"):
            raise UsageError("choose whether the steps run too")
        names = [(date.dataset, date.partition) for date in dates]
        recheck(store, config, names, checks_only=form.steps != "yes", reason=form.reason, by=form.by)
    elif form.new_normal or all(date.is_bad for date in offer.dates):
        accept_runs(store, config, dates, reason=form.reason, by=form.by, new_normal=bool(form.new_normal))
    else:
        raise UsageError("it has passed or been accepted, so there is nothing to accept")


def _run_waiting(store: Store, config: Config, work: Work, form: Form) -> None:
    if config.kafka:
        raise UsageError("a worker runs what waits")
    run_waiting(store, ready_dates(work.waiting, system_clock()), reason=form.reason, by=form.by)


def _mute_or_unmute(store: Store, config: Config, dataset: str, form: Form) -> None:
    if form.action == "mute":
        mute(store, config, dataset, until=form.until, check=form.check or None, reason=form.reason, by=form.by)
    elif form.action == "unmute":
        end_mute(store, dataset, form.mute, reason=form.reason, by=form.by)
    else:
        raise UsageError("that action is not one of this page's")
