"""What a step that succeeded has to report."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamcheck.engines.catalogue import Column
from streamcheck.engines.writing import StoredTable
from streamcheck.steps.slices import Slice


@dataclass(frozen=True)
class Written:
    """What later steps cannot tell from the table that a step has filled."""

    connection: str
    table: StoredTable
    part: Slice
    not_given: Sequence[str]
    """The columns that the rows lacked, as opposed to having NULL in them."""
    stamped: Sequence[Column]
    """The columns that were given the run's date."""


@dataclass(frozen=True)
class StepOutput:
    message: str
    rows: int | None = None
    output: str | None = None
    written: Written | None = None
