"""The partitions that this worker reads from one rebalance to the next, and which offsets are safe to commit."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from aiokafka.structs import OffsetAndMetadata
from faust.types import TP, Message

_numbers = count(1)
_RECENT_SECONDS = 10
_LAG_IS_KNOWN_SECONDS = 5
_HEADER_OVERHEAD_BYTES = 100  # what an empty one takes in memory

Commits = Mapping[TP, OffsetAndMetadata | None]
"""Each assigned partition, with its last commit."""


@dataclass
class Assignment:
    """Reading starts afresh with each one, so records that were fetched under an earlier one no longer count."""

    safe: dict[TP, int] = field(default_factory=dict)
    """For each partition, the offset before which every record is safe elsewhere. It is what gets committed."""
    topic_ids: Mapping[str, str] = field(default_factory=dict)
    """Committed beside the offsets, which mean nothing in a later topic of the same name."""
    on_hold: bool = False
    """Commit nothing, so that everything is read again after the next rebalance."""
    number: int = field(default_factory=lambda: next(_numbers))
    committed: dict[TP, int] = field(default_factory=dict)
    fetched: dict[TP, int] = field(default_factory=dict)
    """The offset after the last record that was fetched."""
    bytes_in_hand: int = 0
    """The size of the records that were handed over and are not yet safe."""
    unfetched: dict[TP, int] = field(default_factory=dict)
    """How many more records could be read. Those behind an open transaction cannot."""
    heard_at: dict[TP, float] = field(default_factory=dict)
    """When `unfetched` was last known to be true."""
    written_at: dict[TP, float] = field(default_factory=dict)
    """The timestamp of the last record that was acknowledged."""
    began_at: float = field(default_factory=time.time)

    def hand_over(self, message: Message) -> None:
        message.generation_id = self.number
        self.bytes_in_hand += size_of(message)

    def acknowledge(self, messages: Iterable[Message]) -> None:
        """Agents call this in the order of handing over, once the messages are safe."""
        for message in messages:
            if message.generation_id == self.number:
                self.safe[message.tp] = message.offset + 1
                self.bytes_in_hand -= size_of(message)
                self.written_at[message.tp] = message.timestamp

    def move_to(self, tp: TP, offset: int) -> bool:
        """Pass over offsets that hold nothing to read, such as a transaction's marker. Not with records in hand."""
        if self.fetched.get(tp, 0) > self.safe[tp]:
            return False
        self.fetched.pop(tp, None)
        self.safe[tp] = offset
        return True

    def to_commit(self) -> dict[TP, int]:
        if self.on_hold:
            return {}
        return {tp: offset for tp, offset in self.safe.copy().items() if offset != self.committed.get(tp)}

    def lag(self) -> dict[TP, float]:
        """If a partition's broker is silent, this is its last known lag, or NaN in place of 0."""
        unheard = self.unheard(_LAG_IS_KNOWN_SECONDS)
        return {tp: self._waiting(tp) or (math.nan if tp in unheard else 0) for tp in self.safe.copy()}

    def unheard(self, seconds: float) -> set[TP]:
        """The partitions whose brokers have said nothing of them for this long."""
        since = time.time() - seconds
        return {tp for tp in self.safe.copy() if self.heard_at.get(tp, 0) < since}

    def caught_up(self) -> bool:
        """Whether no old record is waiting. The first moments do not count: other workers may still be forwarding."""
        recently = time.time() - _RECENT_SECONDS
        if self.began_at > recently or self.unheard(_RECENT_SECONDS):
            return False
        return all(not self._waiting(tp) or self.written_at.get(tp, 0) > recently for tp in self.safe.copy())

    def _waiting(self, tp: TP) -> int:
        return self.unfetched.get(tp, 0) + max(0, self.fetched.get(tp, 0) - self.safe[tp])


def size_of(record: Any) -> int:
    """Of a record or a message."""
    headers = sum(len(name) + len(content or b"") + _HEADER_OVERHEAD_BYTES for name, content in record.headers or ())
    return len(record.key or b"") + len(record.value or b"") + headers
