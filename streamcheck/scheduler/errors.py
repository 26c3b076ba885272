"""How a command can end short of a published verdict."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from streamcheck.values.errors import StreamcheckError

if TYPE_CHECKING:
    from streamcheck.values.messages import Run


class NoVerdict(StreamcheckError):
    """A date is still waiting. Commands exit with 4."""

    def __init__(self, message: str, runs: Sequence["Run"] = ()) -> None:
        super().__init__(message)
        self.runs = list(runs)
        """What a backfill got done before it had to wait."""


class NotSent(StreamcheckError):
    """The runs are stored, but their messages are still in the outbox."""


class NobodyListening(StreamcheckError):
    """A publisher could not send, but its broker is one that is expected to be away. A command only warns."""
