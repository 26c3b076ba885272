"""The one run path has three stages: claim a batch, execute it, record its result. These values pass between them."""

from dataclasses import dataclass, field, replace

from streamcheck.config.dataset import Dataset
from streamcheck.store.metrics import Values
from streamcheck.store.requests import Request
from streamcheck.values.calendar import Partition
from streamcheck.values.messages import Run
from streamcheck.values.time_limit import TimeLimit

# A crash takes innocent runs with it. Those that were at two crashes run one at a time, which singles out the culprit.
SUSPECT_AFTER_CRASHES = 2
GIVE_UP_AFTER_CRASHES = 5


@dataclass
class Batch:
    """A dataset's lease, and the requests to run under it: one for each date."""

    dataset: Dataset
    token: int
    requests: list[Request]
    """As they were before this batch started them."""
    time_limit: TimeLimit
    more: bool = False
    """Other requests were due as well."""
    covered: list[Request] = field(default_factory=list)
    """Waiting requests for the same dates, which these runs make needless."""
    blocker: str | None = None
    """For a deadline: what its date is still waiting for."""
    landed: bool = False
    """For a deadline: whether its date has a request."""
    newest_written: str | None = None
    """For steps: the newest date that has published data."""
    repeated: bool = False
    """For steps: whether they may have run for this date before."""

    @property
    def is_suspect(self) -> bool:
        return self.requests[0].crashes >= SUSPECT_AFTER_CRASHES


@dataclass(frozen=True)
class FinishedRun:
    request: Request
    partition: Partition
    run: Run
    """Still without its `sequence` and `change`."""
    values: Values = field(default_factory=dict)
    wrote: bool = False
    """Its steps have published data."""


@dataclass
class BatchResult:
    """What a batch leaves behind. Its requests go, and `follow_ups` come in their place."""

    batch: Batch
    finished: list[FinishedRun] = field(default_factory=list)
    follow_ups: list[Request] = field(default_factory=list)
    past_values: dict[str, Values] = field(default_factory=dict)
    outage: str | None = None
    """Why a database has stayed out of reach."""

    @classmethod
    def put_back(cls, batch: Batch, *, alone: bool = False, crashed: bool = False) -> "BatchResult":
        """Nothing came of the batch. Its requests are the first to run again."""
        again = [
            replace(each, started=True, alone=each.alone or alone, crashes=each.crashes + crashed)
            for each in batch.requests
        ]
        return cls(batch, follow_ups=again)


def runs_steps(dataset: Dataset, request: Request) -> bool:
    return dataset.has_steps and not request.checks_only
