"""What steps know about the run that they are part of, and what their templates can use."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from os.path import normpath
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.config.steps import DatabaseStep, JobStep, QuarantineStep, Step
from streamcheck.config.templates import date_variables, render
from streamcheck.engines.catalogue import Kind
from streamcheck.readers.databases import Databases
from streamcheck.readers.definitions import Source
from streamcheck.readers.session import Scope, Session
from streamcheck.values.calendar import Partition
from streamcheck.values.messages import Run
from streamcheck.values.time_limit import TimeLimit

if TYPE_CHECKING:
    from streamcheck.steps.replacing import Written

Phase = Literal["before", "on_pass", "on_fail"]
SpellingNeed = Literal["as written", "only in text"] | None
"""What a check that tests a column's text needs: a type that prints it as the file does, or the text itself."""

# A name that is built from only some fields of the date, such as the month, comes round again on one of these.
_OTHER_TIMES = [timedelta(hours=1), timedelta(hours=12), *map(timedelta, (1, 7, 28, 29, 30, 31, 364, 365, 366))]


class RowRule(NamedTuple):
    text: str
    source: Source
    """The rows that its check reads."""
    broken: Callable[[Scope], str | None]
    """The condition on a row that breaks it. None if it turns out to be about all the rows together."""


def steps_of(dataset: Dataset) -> Iterator[tuple[Phase, Step]]:
    """In the order in which they run."""
    return ((phase, step) for phase in get_args(Phase) for step in getattr(dataset, phase))


def writes_of(dataset: Dataset) -> Iterator[tuple[Phase, DatabaseStep]]:
    """The same without jobs, and with a step for each target."""
    for phase, step in steps_of(dataset):
        if not isinstance(step, JobStep):
            yield from ((phase, each) for each in (step.halves if isinstance(step, QuarantineStep) else [step]))


def steps_in(phase: Phase, dataset: Dataset) -> Sequence[Step]:
    """A pass also renews what an `on_fail` quarantine wrote, or the rows of an earlier failure would stay there."""
    if phase != "on_pass":
        return dataset.before if phase == "before" else dataset.on_fail
    variables = step_variables(dataset, dataset.calendar.example)

    def target(step: DatabaseStep) -> tuple[str | None, str]:
        name = render(step.into or "", variables)
        return (None, normpath(name)) if is_folder(name) else (step.connection or dataset.connection, name.casefold())

    renewed = {target(step) for phase, step in writes_of(dataset) if phase == "on_pass"}
    steps: list[Step] = []
    for step in (step for step in dataset.on_fail if isinstance(step, QuarantineStep)):
        stale = [half for half in step.halves if target(half) not in renewed]
        steps += [step] if len(stale) == len(step.halves) else stale
    return [*steps, *dataset.on_pass]


def is_folder(target: str) -> bool:
    return target.endswith("/")


def names_the_date(template: str, dataset: Dataset, partition: Partition, run_id: str = "run_id") -> bool:
    """Whether a name holds the whole date, so that no other partition writes there."""
    start, own = partition.wall_start, render(template, step_variables(dataset, partition, run_id))
    gaps = [dataset.calendar.step, *_OTHER_TIMES]
    others = {dataset.calendar.containing(start + sign * gap) for gap in gaps for sign in (-1, 1)}
    return all(render(template, step_variables(dataset, other)) != own for other in others - {partition})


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
    row_rules: Callable[[], Iterable[RowRule]] = tuple
    """The rules about rows, of all the dataset's checks."""
    now: Callable[[Partition], datetime] = lambda partition: partition.end
    """The `now()` of the checks."""
    snapshots: Mapping[Any, Any] = field(default_factory=dict)
    """The versions of tables that the checks read, and what they proved of files."""
    writes: list["Written"] = field(default_factory=list)
    """The loads and transforms that the run has done so far, in any phase."""

    @property
    def log_fields(self) -> dict[str, str]:
        return {"dataset": self.dataset.name, "partition": self.partition.name, "run_id": self.run.run_id}

    @property
    def variables(self) -> dict[str, Any]:
        return step_variables(self.dataset, self.partition, self.run.run_id)

    def reading(self) -> Session:
        """The way in which checks reach the dataset's rows."""
        session = Session(self.config, self.databases, self.time_limit, self.dataset.name, self.now)
        session.snapshots.update(self.snapshots)
        return session

    def render(self, text: str) -> str:
        return render(text, self.variables)
