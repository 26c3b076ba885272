"""What a dataset's steps would do on a date, told without touching a database or a data file."""

import shlex
from dataclasses import dataclass
from typing import Any

from sqlalchemy import make_url

from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.config.steps import JobStep, LoadStep, MergeStep, Step, TransformStep
from streamcheck.config.templates import names_in, render
from streamcheck.engines.writing import writable_dialect
from streamcheck.readers.files.listing import label_of
from streamcheck.steps.context import PHASES, step_variables
from streamcheck.steps.querying import dry_sql, query_of
from streamcheck.values.calendar import Partition
from streamcheck.values.errors import StreamcheckError
from streamcheck.values.numbers import show
from streamcheck.values.secrets import redact, redact_within


@dataclass(frozen=True)
class ExplainedStep:
    phase: str
    summary: str
    sql: str | None = None
    """A transform's query."""


def explain_steps(config: Config, dataset: Dataset, partition: Partition) -> list[ExplainedStep]:
    """It calls the functions of transforms, for their SQL."""
    variables = step_variables(dataset, partition)
    explained = []
    for phase in PHASES:
        for step in getattr(dataset, phase):
            summary, sql = _summary(step, variables), None
            try:
                if isinstance(step, TransformStep):
                    sql, parameters = _query(config, dataset, step, variables)
                    summary += (
                        f", with {', '.join(show(redact_within(each)) for each in parameters)}" if parameters else ""
                    )
            except StreamcheckError as error:
                summary += f": {error}"
            explained.append(ExplainedStep(phase, redact(summary), sql and redact(sql)))
    return explained


def _summary(step: Step, variables: dict[str, Any]) -> str:
    if isinstance(step, JobStep):
        return f"job {' '.join(_shown(str(word), variables) for word in step.as_written('job'))}"
    into = render(step.into, variables) if step.into else "a temporary table"
    if isinstance(step, MergeStep):
        by = f"by {', '.join(step.keys)}, if_conflicts: {step.if_conflicts}"
        return f"merge {render(step.merge, variables)} into {into} {by}"
    source = label_of(render(step.load, variables)) if isinstance(step, LoadStep) else step.transform
    return f"{step.TYPE} {source} into {into}" + (f", mode: {step.mode}" if step.mode else "")


def _shown(word: str, variables: dict[str, Any]) -> str:
    """A word of a command. One that reads the environment stays as it was written."""
    return shlex.quote(word if "${" in word or "var" in names_in(word) else redact(render(word, variables)))


def _query(config: Config, dataset: Dataset, step: TransformStep, variables: dict[str, Any]) -> tuple[str, list[Any]]:
    query, own_connection = query_of(step, config.folder, variables)
    choices = (step.connection, own_connection, *(table.connection for table in query.tables), dataset.connection)
    name = next((name for name in (*choices, *config.connections) if name in config.connections), "")
    dialect = writable_dialect(name, make_url(config.connections[name].url))
    return dry_sql(query, dataset, variables, dialect, "<partition_filter>")
