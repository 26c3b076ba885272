"""The worker's log: a JSON object a line for machines, or plain lines for a terminal. Both are redacted."""

import json
import logging
import re
import sys
import threading
import time
from datetime import UTC, datetime

from streamcheck.engines.error_messages import RedactingFormatter, format_traceback
from streamcheck.values.secrets import redact

CONTEXT = ("dataset", "partition", "run_id", "status", "topic")
"""Fields that any logger can add with `extra`."""

_LIBRARIES = ("faust", "mode", "aiokafka", "aiohttp", "alembic")
_REPEAT_SECONDS = 30
# What aiokafka says when a worker joins or leaves. One that was thrown out of its group gets UnknownMemberIdError.
_REBALANCING = re.compile(
    r"Heartbeat failed for group \S+ because it is rebalancing"
    r"|Heartbeat failed for group \S+ generation id is not +current"
    r"|OffsetCommit failed for group \S+ due to group error .*(RebalanceInProgress|IllegalGeneration)Error"
)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: str(getattr(record, name)) for name in CONTEXT if hasattr(record, name)},
        }
        if record.exc_info and record.exc_info[1]:
            entry["exception"] = format_traceback(record.exc_info[1])
        # Field by field, since JSON's escapes would hide a secret from `redact`.
        return json.dumps({name: redact(text) for name, text in entry.items()})


class TextFormatter(RedactingFormatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S")


def _rebalances_are_routine(record: logging.LogRecord) -> bool:
    """A commit that a rebalance overtakes loses nothing: its records are read again, and recognised."""
    if not (record.name.startswith("aiokafka") and _REBALANCING.match(record.getMessage())):
        return True
    record.levelno, record.levelname = logging.INFO, "INFO"
    return logging.getLogger(record.name).isEnabledFor(logging.INFO)


class _OncePerWhile(logging.Filter):
    """While a broker is away, the Kafka libraries say so many times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._said_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith(_LIBRARIES) or record.levelno < logging.WARNING:
            return True
        line, now = (record.pathname, record.lineno), time.monotonic()
        if line in self._said_at and now - self._said_at[line] < _REPEAT_SECONDS:
            return False
        self._said_at[line] = now
        return True


def configure_logging(*, as_json: bool, level: str = "info") -> None:
    """Log to standard error. Libraries are heard below a warning only at `debug`."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter() if as_json else TextFormatter())
    handler.addFilter(_rebalances_are_routine)  # first, or one could hide a real error from the same line
    handler.addFilter(_OncePerWhile())
    own = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(
        handlers=[handler], level=logging.INFO if own == logging.DEBUG else max(own, logging.WARNING), force=True
    )
    logging.getLogger("streamcheck").setLevel(own)
    logging.getLogger("mode.timers").setLevel(logging.ERROR)  # it warns of every commit that takes over a second
    logging.captureWarnings(True)
    threading.excepthook = _log_thread_death


def _log_thread_death(death: threading.ExceptHookArgs) -> None:
    """Python would print the traceback bare: neither JSON nor redacted."""
    logging.getLogger(__name__).error("a thread died", exc_info=death.exc_value)
