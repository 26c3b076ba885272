"""The errors that reach a user."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from streamcheck.values.secrets import redact


class StreamcheckError(Exception):
    """Something went wrong that is not the data's fault. Commands exit with 3."""

    is_outage = False
    """Kafka or the store is away, and a worker should wait for it."""

    def __str__(self) -> str:
        return redact(super().__str__())


def is_outage(error: BaseException) -> bool:
    return isinstance(error, StreamcheckError) and error.is_outage


class UsageError(StreamcheckError, ValueError):
    """The caller asked for something that makes no sense. Commands exit with 2."""


@dataclass(frozen=True)
class Place:
    """Where something stands in a user's file."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Problem:
    place: Place
    message: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", redact(self.message))

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class ConfigError(UsageError):
    """Everything that is wrong with a config, reported at once."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__("\n".join(map(str, self.problems)))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence ending that names the nearest known word, or nothing if none is near."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), by_folded, n=1)
    return f"; did you mean '{by_folded[nearest[0]]}'?" if nearest else ""
