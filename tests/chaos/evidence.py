"""Everything that the checker looks at."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from tests.chaos.plan import Event


class Sent(NamedTuple):
    event: Event
    partition: int | None
    offset: int | None
    """A commit has neither."""
    at: datetime


class Answer(NamedTuple):
    """How a worker stood at the end of a roll call."""

    worker: str
    healthy: bool
    worked: bool
    """It finished a run during the roll call."""


class RollCall(NamedTuple):
    answers: list[Answer]
    backlog: int
    """Uncommitted records, open requests and unsent messages that were left."""
    seconds: float


class Incident(NamedTuple):
    root: str
    is_closed: bool
    bad_dates: set[tuple[str, str]]


@dataclass
class Evidence:
    sent: list[Sent]
    results: list[bytes]
    failures: list[bytes]
    dead_letters: list[bytes]
    stored_runs: list[str]
    stored_landings: set[tuple[str, str, int, int]]
    """Dataset, date, and the partition and offset of the event."""
    standings: dict[tuple[str, str], tuple[str, str, str | None]]
    """For each dataset and date, the store's run_id, status and unresolved status."""
    published: dict[tuple[str, str, str], list[tuple[int, int]]]
    """For each dataset, date and target table, the ids and amounts of its rows."""
    roll_calls: list[RollCall]
    incidents: dict[str, Incident]
    notifications: list[dict[str, str]]
    """What the webhook accepted, in order."""
    unanswered: list[tuple[datetime, datetime]] = field(default_factory=list)
    """The spans of time in which the warehouse had silent connections or a frozen backend."""
    exits: list[str] = field(default_factory=list)
    """The last words of each worker that ended unasked, or late or with an error when it was asked to."""
