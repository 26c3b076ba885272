"""What one look leaves for the next."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from streamcheck.config.dataset import Dataset
from streamcheck.values.calendar import Partition


class Seen(BaseModel):
    reported: str | None = None
    """The partition under which a failed look was reported."""

    table: dict[str, Any] | None = None
    """Of commits: a TableState."""
    ahead: list[str] = []
    """Of commits: touched partitions that were too far in the future to wait for."""

    counts: dict[str, int | None] = {}
    """Of rows: by partition, or None where they could not be counted."""
    counted_at: datetime | None = None
    came_late: str | None = None
    """Of rows: the newest partition that one look found empty, and a later one filled."""


@dataclass(frozen=True)
class Found:
    seen: Seen
    changed: list[Partition]
    others: list[Partition] = field(default_factory=list)
    """To be checked too, though no rows have come for them."""


def last_ended(dataset: Dataset, now: datetime) -> Partition:
    """Or today, if it has no partitions."""
    return dataset.calendar.last_ended(now) if dataset.partition else dataset.calendar.containing(now)
