"""Data quality checks that run in your own database when a partition lands."""

from importlib import import_module
from os import PathLike, environ, fspath
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamcheck.config.model import Config
    from streamcheck.kafka.subscriber import Subscriber
    from streamcheck.project import Project
    from streamcheck.scheduler.outbox import Publisher
    from streamcheck.steps.transforms import Table, transform
    from streamcheck.values.errors import ConfigError, StreamcheckError, UsageError
    from streamcheck.values.messages import Run

__all__ = [
    "ConfigError",
    "Project",
    "Run",
    "StreamcheckError",
    "Subscriber",
    "Table",
    "UsageError",
    "load",
    "transform",
]

DEFAULT_CONFIG = "streamcheck.yaml"

# Imported when first used, so that the command starts quickly.
_HOMES = {
    "ConfigError": "values.errors",
    "StreamcheckError": "values.errors",
    "UsageError": "values.errors",
    "Run": "values.messages",
    "Project": "project",
    "Subscriber": "kafka.subscriber",
    "Table": "steps.transforms",
    "transform": "steps.transforms",
}


def load(path: str | PathLike[str] | None = None, *, dataset: str | None = None) -> "Project":
    """Read a config: `path`, or else $STREAMCHECK_CONFIG or streamcheck.yaml. Raises ConfigError.

    With `dataset`, any other is read and compiled only when it is needed, and its mistakes are raised only then.
    """
    from streamcheck.project import Project, load_checked_config

    chosen = fspath(path or environ.get("STREAMCHECK_CONFIG") or DEFAULT_CONFIG)
    return Project(load_checked_config(chosen, only=dataset), _kafka_publisher)


def _kafka_publisher(config: "Config") -> "Publisher":
    from streamcheck.kafka.publisher import KafkaPublisher

    return KafkaPublisher(config)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamcheck' has no attribute {name!r}")
    return getattr(import_module(f"streamcheck.{_HOMES[name]}"), name)
