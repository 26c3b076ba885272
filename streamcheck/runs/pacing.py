"""How many dates a backfill takes in one batch. That bounds what a landing waits, and what an interruption loses."""

import threading
import time

from sqlalchemy import make_url

from streamcheck.config.dataset import NOT_EMPTY, Dataset
from streamcheck.config.model import Config
from streamcheck.measure.drivers import is_duckdb_file
from streamcheck.runs.executing import execute
from streamcheck.runs.lanes import pool_of
from streamcheck.runs.setting import RunContext
from streamcheck.runs.turns import Batch, BatchResult
from streamcheck.store.requests import MOST_AT_ONCE
from streamcheck.values.results import Run

BATCH_SECONDS = 10
FIRST_BATCH_DATES = 8
TRIAL_SECONDS = 1


class Pace:
    """Executes a command's batches, and sizes each by how long the one before took."""

    def __init__(self, context: RunContext, dataset: Dataset, parallel: int) -> None:
        self._context, self._parallel = context, parallel
        self._first = FIRST_BATCH_DATES * parallel
        self._on_trial = _reads_only_duckdb_files(context.config, dataset)
        self._seconds: float = BATCH_SECONDS
        # A batch that runs out of time is done again date by date.
        self._most_seconds = dataset.timeout.total_seconds() / 2 if dataset.timeout else float("inf")
        self.dates = MOST_AT_ONCE if self._on_trial else self._first

    def execute(self, batch: Batch) -> BatchResult:
        on_trial = self._on_trial and len(batch.requests) > self._first
        if self._on_trial:
            self._on_trial, self.dates = False, self._first
        began = time.monotonic()
        ending = self._try(batch) if on_trial else execute(self._context, batch, self._parallel)
        self.note(ending, time.monotonic() - began)
        return ending

    def note(self, ending: BatchResult, seconds: float) -> None:
        # Empty dates, as at the start of a generous range, say nothing of how long full ones take.
        full = sum(not _is_empty(outcome.run) for outcome in ending.outcomes)
        if not full:
            return
        if len(ending.batch.requests) <= self._parallel:
            # Even the smallest batch can be slow because it scans the whole table. More dates then cost little more.
            self._seconds = max(BATCH_SECONDS, 2.5 * seconds)
        fitting = int(full * min(self._seconds, self._most_seconds) / max(seconds, 0.001))
        self.dates = max(self._parallel, min(fitting, MOST_AT_ONCE))

    def _try(self, batch: Batch) -> BatchResult:
        """All at once, if that proves quick. If not, the requests go back as they were."""
        timer = threading.Timer(TRIAL_SECONDS, batch.time_limit.cancel)
        timer.start()
        try:
            ending = execute(self._context, batch, self._parallel)
        finally:
            timer.cancel()
        return BatchResult(batch, follow_ups=batch.requests) if ending.follow_ups or ending.outage else ending


def _reads_only_duckdb_files(config: Config, dataset: Dataset) -> bool:
    """Each batch opens such a file again, with cold caches, and calling a statement off there costs nobody anything."""
    names = pool_of(config, dataset).connections
    urls = [make_url(config.connections[name].url) for name in names if name]
    return bool(urls) and not dataset.files and all(map(is_duckdb_file, urls))


def _is_empty(run: Run) -> bool:
    return any(item.name == NOT_EMPTY and item.status == "fail" for item in run.checks)
