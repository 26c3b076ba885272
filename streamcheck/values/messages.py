"""What goes over Kafka: a landing, the result of a run, and a result that waits in the outbox."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from operator import is_
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_serializer

NO_DATE = ""
"""In place of a partition, it means: look what has changed."""


@dataclass(frozen=True)
class Landing:
    """Two landings with the same dataset, partition and origin are one event, delivered twice."""

    dataset: str
    partition: str
    origin: str
    """Where the event came from, as `origin_of` writes it."""
    id: str | None = None
    """The sender's own name for the event. It is echoed, and identifies nothing."""
    parts: tuple[str, ...] = ()
    """Those of the dataset's `part_names` that have landed. With none, the whole partition has."""


def origin_of(topic: str, partition: int, offset: int, timestamp_ms: int) -> str:
    """The timestamp tells apart the repeated offsets of a topic that was deleted and made again."""
    return f"{topic}/{partition}/{offset}@{timestamp_ms}"


Severity = Literal["error", "warn"]
ItemStatus = Literal["pass", "warn", "fail", "error", "skip"]
RunStatus = Literal["pass", "warn", "fail", "error", "missing"]
Change = Literal["new", "ongoing", "recovered"]
Excuse = Literal["muted", "unsettled", "holiday"]

WORST_FIRST: tuple[Any, ...] = ("fail", "missing", "error", "warn", "pass", "skip")
"""The one order of statuses. `skip` is last, so that it is the worst of several only if nothing was judged."""
PASSING: tuple[RunStatus, ...] = ("pass", "warn")
FAILING: tuple[RunStatus, ...] = ("fail", "error", "missing")
EXIT_STATUS: dict[RunStatus, int] = {"pass": 0, "warn": 0, "fail": 1, "missing": 1, "error": 3}


def _only_if_set(description: str) -> Any:
    return Field(default=None, description=description, exclude_if=partial(is_, None))


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, defer_build=True)


class Cause(Message):
    """The segment that explains a failure."""

    segment: dict[str, Any]
    """One or two columns, each with its value."""
    share: float
    """How much of the failure lies in it, from 0 to 1."""


MOST_FINDINGS = 100


class Finding(Message):
    """One of several things that failed an item: a segment, a rule of a composite, or a figure that is watched."""

    name: str
    value: Any = None
    reference: Any = _only_if_set("What it was compared with, if that came from the data.")
    expected_range: tuple[float, float] | None = _only_if_set("The range that a forecast allows.")
    bound: Any = _only_if_set("The limit that a number broke.")
    failed_rows: int | None = _only_if_set("How many rows broke a rule about rows.")


class ItemResult(Message):
    """The verdict on one metric, column statistic, statement or top-level DQDL rule."""

    name: str
    """The check's name."""
    item: str
    """What was judged. With `name`, it identifies the item within its dataset."""
    title: str | None = _only_if_set("The short name that the config gives the rule, to show in place of `item`.")
    type: str
    status: ItemStatus
    severity: Severity = "error"
    value: Any = None
    """What was measured. NaN, infinities and decimals too long for a float are strings."""
    reference: Any = None
    """What it was compared with, if that came from the data."""
    reference_partition: str | None = None
    expected: str = ""
    message: str = ""
    metrics: dict[str, Any] = {}
    """For DQDL, the rule's metrics under Glue's names."""
    labels: dict[str, str] = {}
    expected_range: tuple[float, float] | None = _only_if_set("The range that a forecast allows.")
    failed_rows: int | None = _only_if_set("How many rows broke a row-level item.")
    bound: Any = _only_if_set("For a failed item, the limit that its number broke.")
    findings: list[Finding] | None = _only_if_set("For a failed item that sums up several things, the first 100.")
    sql: str | None = _only_if_set("For a failed item, a query that shows those rows or repeats the measurement.")
    sample: list[dict[str, Any]] | None = _only_if_set("A few of those rows, if the dataset names `sample_columns`.")
    cause: Cause | None = _only_if_set("The segment that explains the failure, if one does.")
    excused: Excuse | None = _only_if_set("Why a failure only warns, and needs nobody's attention.")


class RankedSegment(Cause):
    share: float
    """Of the change. It is negative if the segment moved the other way, and over 1 if the other rows did."""
    share_of_rows: float
    value: float | None
    """Its own total, mean, or share of bad rows. It is null where that could be a private value."""
    usual: float | None


class Value(Message):
    kind: Literal["offending", "new", "missing"]
    column: str
    value: str
    """As messages spell it, so text is in quotes."""
    rows: int
    """For a missing value, on an earlier date."""


class Reason(Message):
    """What lies behind one failed item."""

    item: ItemResult
    compared_with: list[str]
    segments: list[RankedSegment]
    """The cause first, if there is one, and then those that hold most of the change for their size."""
    values: list[Value]


class Why(Message):
    dataset: str
    partition: str
    status: RunStatus
    failures: list[Reason]
    notes: list[str]
    """What could not be checked or searched."""


class StepResult(Message):
    """How one load, transform, merge, quarantine or job ended."""

    phase: Literal["before", "on_pass", "on_fail"]
    type: Literal["load", "transform", "merge", "quarantine", "job"]
    name: str
    status: Literal["ok", "error", "skipped"]
    rows: int | None = None
    seconds: float = 0
    message: str = ""
    output: str | None = _only_if_set("The tail of a job's output.")


class Acceptance(Message):
    """Somebody's word that a bad date may stand."""

    at: datetime
    by: str | None = None
    """Null for one that version 0.1 stored."""
    reason: str
    new_normal: bool | None = _only_if_set("True if later dates are held against this one's level.")

    @field_serializer("at", when_used="json")
    def _with_offset(self, at: datetime) -> str:
        return at.isoformat()  # as `history --json` has always printed it

    def describe(self) -> str:
        how = " as the new normal" if self.new_normal else ""
        return f"accepted{how}{f' by {self.by}' if self.by else ''}: {self.reason}"


class Asked(Message):
    """Who asked for a recheck, and why."""

    by: str
    reason: str


class Run(Message):
    """The verdict on one partition of one dataset."""

    schema_version: Literal[1] = 1
    run_id: str
    """A repeated message has the same id and content."""
    dataset: str
    partition: str
    status: RunStatus
    sequence: int | None = None
    """Rises with each stored run of the dataset."""
    id: str | None = None
    """The `id` of the landing that caused the run; the last one, if several folded into it."""
    owner: str | None = None
    runbook: str | None = None
    change: Change | None = None
    incident: str | None = _only_if_set("The incident that this run belongs to, or whose date it repairs.")
    caused_by: str | None = _only_if_set("The incident's root, if that is another dataset.")
    accepted: Acceptance | None = _only_if_set("The date's acceptance, if this run fails no worse than it did then.")
    trigger: str
    asked: Asked | None = _only_if_set("Who asked for this run on the status page, and why.")
    score: float | None = None
    """The share of judged items that passed. Skipped ones do not count."""
    message: str = ""
    """Why the run is `missing`, why it is `error` when no item says so, or why it leaves a failure standing."""
    started_at: datetime
    finished_at: datetime
    steps: list[StepResult] = []
    snapshot: str | None = _only_if_set("The Delta version or Iceberg snapshot that the checks read.")
    checks_only: bool | None = _only_if_set("True if the dataset has steps and this run left them out.")
    checks: list[ItemResult] = []
    metrics: dict[str, Any] = {}
    """What DQDL analyzers measured, under Glue's names."""
    omitted_checks: int | None = _only_if_set("How many items were left out to fit the broker's size limit.")

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def status_of(items: Iterable[ItemResult]) -> RunStatus:
    judged: list[RunStatus] = ["pass", *(item.status for item in items if item.status != "skip")]
    return min(judged, key=WORST_FIRST.index)


def score_of(items: Iterable[ItemResult]) -> float | None:
    judged = [item.status for item in items if item.status != "skip"]
    return judged.count("pass") / len(judged) if judged else None


@dataclass(frozen=True)
class Outgoing:
    dataset: str
    """The message's key."""
    sequence: int
    body: bytes
    """The run as JSON, already under the broker's size limit."""
    is_failure: bool
    """Whether it goes to the failures topic as well as to the results topic."""
