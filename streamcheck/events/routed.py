"""What a message comes to, and why."""

from dataclasses import dataclass
from typing import Any, Literal

from streamcheck.events.announcements import Announcement
from streamcheck.values.calendar import Partition

Outcome = Literal["landing", "skipped", "undated", "rejected"]

_REASONS_SHOWN = 3


@dataclass(frozen=True)
class Arrival:
    """A partition to check."""

    dataset: str
    partition: Partition
    id: str | None = None


@dataclass(frozen=True)
class Finding:
    """What became of a message, or of one file or partition that it names."""

    outcome: Outcome
    reason: str
    arrival: Arrival | None = None
    unclaimed: Announcement | None = None


@dataclass(frozen=True)
class Routed:
    """A message may hold both landings and a part that is rejected. Neither may be dropped."""

    findings: tuple[Finding, ...]
    recognised: bool = True
    """False if the message is not in its topic's format at all."""

    @property
    def landings(self) -> tuple[Arrival, ...]:
        """One for each dataset and partition, however often the message names it."""
        arrivals = (finding.arrival for finding in self.findings if finding.arrival)
        return tuple({(arrival.dataset, arrival.partition): arrival for arrival in arrivals}.values())

    @property
    def rejected(self) -> str | None:
        """Why the message is a dead letter, if it is one."""
        return self._reasons("rejected")

    @property
    def skipped(self) -> str | None:
        """Why nothing is to be done, if that is so."""
        return None if self.landings or self.rejected else self._reasons("undated", "skipped")

    @property
    def undated(self) -> str | None:
        """Worth a warning: an event was about a dataset of ours, but could not start a run."""
        return self._reasons("undated")

    def to_dict(self) -> dict[str, Any]:
        landings = [
            {"dataset": each.dataset, "partition": each.partition.name, "id": each.id} for each in self.landings
        ]
        why = [{"outcome": finding.outcome, "reason": finding.reason} for finding in self.findings]
        return {"landings": landings, "rejected": self.rejected, "skipped": self.skipped, "findings": why}

    def _reasons(self, *outcomes: Outcome) -> str | None:
        reasons = list(dict.fromkeys(finding.reason for finding in self.findings if finding.outcome in outcomes))
        more = [f"and {len(reasons) - _REASONS_SHOWN:,} more"] if len(reasons) > _REASONS_SHOWN else []
        return "; ".join(reasons[:_REASONS_SHOWN] + more) or None
