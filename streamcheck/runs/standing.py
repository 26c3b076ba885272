"""What a run changes about where its date stands, when it is not published or leaves its steps out."""

from streamcheck.config.dataset import Dataset
from streamcheck.runs.turns import FinishedRun
from streamcheck.store.partitions import PartitionState, StepsLeft
from streamcheck.values.results import PASSING


def steps_left(dataset: Dataset, outcome: FinishedRun, before: PartitionState | None) -> StepsLeft | None:
    """Which of the date's steps have still to run, after this run."""
    if not (outcome.request.checks_only and dataset.has_steps):
        return None
    passed = outcome.run.status in PASSING
    if passed and not (dataset.before or dataset.on_pass):
        return None
    if before is None or (before.status == "missing" and not before.passed):
        return "all"
    if before.steps_left or before.passed:
        return before.steps_left
    return "some" if before.status == "error" or (passed and dataset.on_pass) else None


def why_failure_stands(outcome: FinishedRun, before: PartitionState | None, left: StepsLeft | None) -> str | None:
    """For a run that cannot take the place of the date's published failure."""
    if before is None or before.unresolved is None:
        return None
    if not outcome.request.publish:
        return f"the date's published `{before.unresolved}` stands, as this run was not published"
    if left and outcome.run.status in PASSING:
        return f"the date's published `{before.unresolved}` stands until its steps have run"
    return None
