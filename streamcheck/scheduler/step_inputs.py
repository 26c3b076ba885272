"""What steps need to know of a dataset's checks and verdicts, which they cannot import."""

from dataclasses import dataclass
from functools import lru_cache
from numbers import Number
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from streamcheck.config.checks import ColumnCheck
from streamcheck.config.dataset import Dataset
from streamcheck.engines.catalogue import Column, Kind, Relation, unquoted
from streamcheck.evaluation.compile import Suite
from streamcheck.evaluation.evaluate import Evaluator
from streamcheck.metrics.base import Metric
from streamcheck.metrics.cast_patterns import ISO_DAY
from streamcheck.metrics.planner import make_plan
from streamcheck.metrics.text import CastsToDate, MatchesRegex
from streamcheck.readers.definitions import Source
from streamcheck.readers.files.sql import same_column
from streamcheck.readers.session import Scope, Session
from streamcheck.store import acceptances, partitions, runs
from streamcheck.store.partitions import PartitionState
from streamcheck.store.store import Store, StoreUnavailable
from streamcheck.values.calendar import Partition
from streamcheck.values.messages import PASSING
from streamcheck.values.time_limit import Cancelled, TimeLimit

if TYPE_CHECKING:
    from streamcheck.steps.context import SpellingNeed

_MOST_RUNS = 100

UNCHECKED_ROWS = "an interrupted try may have written rows that have not been checked"
"""Ends the message of a run whose `before` step failed. Stored runs are searched for these words, so they must stay."""


def failed_dates(store: Store, dataset: Dataset, running: Partition) -> list[str]:
    """The other dates whose rows have not passed, and that nobody has accepted."""
    try:
        with store.reading() as connection:
            states = partitions.between(connection, dataset.name, "0", "9")
            same_grain = (name for name in states if name != running.name and dataset.calendar.has(name))
            return [name for name in same_grain if not _rows_passed(connection, states[name])]
    except StoreUnavailable as error:
        raise Cancelled(str(error)) from None  # no verdict could be recorded either


def _rows_passed(connection: Connection, state: PartitionState) -> bool:
    """An `error` says nothing against rows that it left alone, or that passed before an `on_pass` step failed.

    An unpublished failure ends no acceptance, but its rows may be worse than those that were accepted.
    """
    if state.status in PASSING or not (state.accepted_at or state.status == "error"):
        return state.passed
    date = state.partition
    accepted = acceptances.between(connection, state.dataset, date, date).get(date, {})
    if state.accepted_at and (state.run_id in accepted or not runs.get(connection, state.run_id)):
        return True
    for run in runs.newest(connection, state.dataset, date, date, _MOST_RUNS):
        if run.accepted or run.run_id in accepted:
            return True
        first = run.steps[0] if run.steps else None
        # A failed write is rolled back whole, but nobody knows what a failed job did.
        if first and first.phase == "before" and first.status == "error" and first.type != "job":
            if UNCHECKED_ROWS in run.message:
                return False
            continue
        return run.status in PASSING or any(step.phase == "on_pass" and step.status != "skipped" for step in run.steps)
    return False


def kind_needed(evaluator: Evaluator, dataset: Dataset, partition: Partition, column: str) -> Kind | None:
    """Numbers or text, if some check can be made on the column only when it holds those. Numbers come first."""
    for check in (check for check in dataset.checks if isinstance(check, ColumnCheck) and not check.table):
        for name, rules in check.column_mapping.items():
            bounds = [bound for kind, rule in rules.items() if kind in ("min", "max") for bound in rule.bounds.values()]
            if same_column(unquoted(name), [column]) and any(isinstance(bound, Number) for bound in bounds):
                return "decimal"
    if not (metrics := _metrics_on(evaluator.suite(dataset), column)):
        return None

    def refused(kind: Kind) -> set[object]:
        with _Supposing(evaluator, column, kind) as session:
            return {metric for _, metric, _ in make_plan(session, {partition: metrics}, {}).refused}

    as_text, as_number = refused("text"), refused("decimal")
    return "decimal" if as_text - as_number else "text" if as_number - as_text else None


def spelling_needed(suite: Suite, column: str) -> "SpellingNeed":
    """Whether a regex or a date's format is held against the column's text."""
    parts = (part for metric in _metrics_on(suite, column) for part in metric.parts())
    tests = (part for part in parts if isinstance(part, MatchesRegex) and part.is_users)
    own = [test for test in tests if same_column(unquoted(test.column), [column])]
    if any(isinstance(test, CastsToDate) and test.pattern != ISO_DAY for test in own):
        return "only in text"  # any stored date would pass
    return "as written" if own else None


def _metrics_on(suite: Suite, column: str) -> list[Metric]:
    return [metric for metric, text in _own_metrics(suite) if repr(column)[1:-1].casefold() in text]


@lru_cache(maxsize=8)  # a load asks about each of its columns
def _own_metrics(suite: Suite) -> list[tuple[Metric, str]]:
    """Those on the dataset's table, each with a text that has the names of its columns."""
    return [(metric, repr(metric).casefold()) for metric in suite.metrics if metric.source.table == suite.source.table]


@dataclass(frozen=True, eq=False)
class _Supposed(Relation):
    """A table of which only one column's kind is known."""

    name: str = ""
    kind: Kind = "unknown"

    def find(self, written: str) -> Column | None:
        found = super().find(written)
        if found and found.name.casefold() == self.name.casefold():
            return Column(found.name, self.kind, self.kind, found.sql)
        return found


class _Supposing(Session):
    """Asks no database, and takes one column to be of the given kind."""

    def __init__(self, evaluator: Evaluator, column: str, kind: Kind) -> None:
        super().__init__(evaluator.config, evaluator.databases, TimeLimit(), "", lambda date: date.end, offline=True)
        self._column, self._kind = column, kind

    def scope(self, source: Source, partition: Partition) -> Scope:
        scope = super().scope(source, partition)
        supposed = _Supposed("t", "t", self.dialect(source), None, name=self._column, kind=self._kind)
        vars(scope).setdefault("relation", supposed)  # where the lazy property keeps its value
        return scope
