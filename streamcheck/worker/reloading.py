"""Noticing that the config's files have changed, and reading them again."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from glob import glob
from pathlib import Path

from streamcheck.config.base import before_reads
from streamcheck.config.model import Config
from streamcheck.evaluation.evaluate import Evaluator
from streamcheck.kafka.publisher import KafkaPublisher
from streamcheck.scheduler.dispatcher import Dispatcher
from streamcheck.values.errors import UsageError

log = logging.getLogger(__name__)

_SETTLE_SECONDS = 0.25
_RETRY_SECONDS = 10
_MOST_BUSY = 0.005  # the share of a core that trying a broken config again may take
_FIXED_AT_START = ("kafka", "store", "http")

Stamps = dict[str, tuple[int, ...] | None]


class LiveConfig:
    """The newest version of the config that was valid."""

    def __init__(self, load: Callable[[], Config]) -> None:
        self._load = load
        self._read: Stamps = {}
        """Each file as it was just before it was read."""
        self._retry_at = 0.0
        self.current = self._try()
        self.loaded_at = time.time()
        self.problem: str | None = None
        """What is wrong with the files as they are now."""
        self._stamps = self._as_loaded({})

    def refresh(self) -> bool:
        """Read the files again if they have changed. True if `current` is new. It blocks."""
        # What mends a broken config may be something that is not watched, such as a package.
        retry = self.problem is not None and time.monotonic() > self._retry_at
        if (stamps := self._stamp()) == self._stamps and not retry:
            return False
        while stamps != self._stamps:  # half of a file that is being written can be a valid config
            self._stamps = stamps
            time.sleep(_SETTLE_SECONDS)
            stamps = self._stamp()
        try:
            config = self._try()
            _refuse_moved_models(self.current, config)
        except Exception as error:  # noqa: BLE001 (whatever a file provokes, the worker has a config to go on with)
            if str(error) != self.problem:
                log.error("the config is broken, so its last sound version stays in force:\n%s", error)
            self.problem = str(error)
        else:
            self._adopt(config)
        self._stamps = self._as_loaded(stamps)
        return self.problem is None

    def _try(self) -> Config:
        began, self._read = time.thread_time(), {}
        with before_reads(self._note):
            try:
                return self._load()
            finally:
                self._retry_at = time.monotonic() + max(_RETRY_SECONDS, (time.thread_time() - began) / _MOST_BUSY)

    def _note(self, path: Path) -> None:
        if (name := str(path.absolute())) not in self._read:
            self._read[name] = _stamp_of(name)

    def _as_loaded(self, before: Stamps) -> Stamps:
        """The earliest stamps, so that a file that was edited or added while loading is still noticed."""
        rulesets = {path: _stamp_of(path) for path in _rulesets(self.current)}
        stamps = dict.fromkeys(_includes(self.current)) | rulesets | self._read
        return {path: before.get(path, stamp) for path, stamp in stamps.items()}

    def _adopt(self, config: Config) -> None:
        fixed = {key: getattr(self.current, key) for key in _FIXED_AT_START}
        for key, value in fixed.items():
            if getattr(config, key) != value:
                log.warning("`%s` has changed, which takes effect only when the worker is restarted", key)
        self.current, self.loaded_at, self.problem = config.model_copy(update=fixed), time.time(), None
        log.info("reloaded the config: %d datasets", len(config.datasets))

    def _stamp(self) -> Stamps:
        """Rulesets and includes count even if they have not been read. Paths are text, as there may be thousands."""
        return {path: _stamp_of(path) for path in {*self._read, *_rulesets(self.current), *_includes(self.current)}}


class Reloader:
    """Hands each new version of the config to the parts of a worker that outlive a session."""

    def __init__(self, config: LiveConfig, publisher: KafkaPublisher, dispatcher: Dispatcher) -> None:
        self._config, self._publisher, self._dispatcher = config, publisher, dispatcher
        self._lock = threading.Lock()

    def refresh(self) -> Config:
        with self._lock:
            if self._config.refresh():
                self._publisher.config = config = self._config.current
                self._dispatcher.reload(config, Evaluator(config))
            return self._config.current


def _refuse_moved_models(old: Config, new: Config) -> None:
    """Or a developer's build in the same folder would turn the checks away from production's tables."""
    if not (old.dbt and new.dbt and old.manifest and new.manifest and old.dbt.manifest == new.dbt.manifest):
        return
    if move := new.manifest.move_since(old.manifest):
        raise UsageError(f"{new.dbt.manifest} {move}, as a developer's build does; if that is meant, restart")


def _rulesets(config: Config) -> Iterable[str]:
    with suppress(OSError), os.scandir(config.rulesets) as files:
        yield from (file.path for file in files if file.name.endswith(".dqdl"))


def _includes(config: Config) -> Iterable[str]:
    for pattern in config.include:
        yield from (str(config.folder / name) for name in glob(pattern, root_dir=config.folder, recursive=True))  # noqa: PTH207


def _stamp_of(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (it follows links, which is how Kubernetes swaps a mounted ConfigMap)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
