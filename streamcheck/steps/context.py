"""What steps know about the run that they are part of, and what their templates can use."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, get_args

from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.config.steps import Step
from streamcheck.config.templates import date_variables, render
from streamcheck.engines.catalogue import Kind
from streamcheck.readers.databases import Databases
from streamcheck.values.calendar import Partition
from streamcheck.values.messages import Run
from streamcheck.values.time_limit import TimeLimit

if TYPE_CHECKING:
    from streamcheck.steps.replacing import Written

Phase = Literal["before", "on_pass", "on_fail"]
SpellingNeed = Literal["as written", "only in text"] | None
"""What a check that tests a column's text needs: a type that prints it as the file does, or the text itself."""


def steps_of(dataset: Dataset) -> Iterator[tuple[Phase, Step]]:
    """In the order in which they run."""
    return ((phase, step) for phase in get_args(Phase) for step in getattr(dataset, phase))


def step_variables(dataset: Dataset, partition: Partition, run_id: str = "run_id") -> dict[str, Any]:
    return date_variables(partition, dataset.calendar, dataset.params) | {"dataset": dataset.name, "run_id": run_id}


@dataclass(frozen=True)
class StepContext:
    config: Config
    databases: Databases
    dataset: Dataset
    partition: Partition
    time_limit: TimeLimit
    run: Run
    """The run so far, which jobs get as JSON. Before the checks its status means nothing, and is left out."""
    newer_published: str | None = None
    """A later date of this dataset whose steps have published, if there is one."""
    force: bool = False
    """Allows overwriting what that later date has published."""
    repeated: bool = False
    """This date's steps may have run before: the run was interrupted, or is a retry or a repair."""
    confirm_lease: Callable[[], None] = lambda: None
    """Called before each commit and each job. Raises Cancelled if the dataset has passed to someone else."""
    failed_dates: Callable[[], Collection[str]] = tuple
    """The dataset's other dates whose rows have not passed, and that nobody has accepted."""
    kind_needed: Callable[[str], Kind | None] = lambda column: None
    """Numbers or text, if some check cannot be made on that column of the dataset's table unless it holds those."""
    spelling_needed: Callable[[str], SpellingNeed] = lambda column: None
    writes: list["Written"] = field(default_factory=list)
    """The loads and transforms that the run has done so far, in any phase."""

    @property
    def log_fields(self) -> dict[str, str]:
        return {"dataset": self.dataset.name, "partition": self.partition.name, "run_id": self.run.run_id}

    @property
    def variables(self) -> dict[str, Any]:
        return step_variables(self.dataset, self.partition, self.run.run_id)

    def render(self, text: str) -> str:
        return render(text, self.variables)
