"""dbt's data tests, with dbt's verdicts."""

import operator
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from streamcheck.checks.item import CheckContext, Evidence, Item, Verdict
from streamcheck.config.checks import DbtCheck
from streamcheck.engines.user_sql import may_want_more_rows
from streamcheck.metrics import dbt
from streamcheck.metrics.base import Metric
from streamcheck.metrics.counts import Count
from streamcheck.metrics.planner import MAX_DATES
from streamcheck.readers.definitions import Source, Template
from streamcheck.values.errors import UsageError
from streamcheck.values.messages import ItemStatus
from streamcheck.values.numbers import count_of

_COMPARISON = re.compile(r"\s*(=|!=|<>|<=|>=|<|>)\s*([0-9]{1,18})\s*")
_OPERATORS: dict[str, Callable[[int, int], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_NOUNS = {"unique": "repeated value", "accepted_values": "unaccepted value"}
_ROWS = {"not_null": " with NULL", "relationships": " with no parent"}


def compile_dbt(spec: DbtCheck, context: CheckContext) -> list[Item]:
    if spec.scope == "partition" and context.dataset.partition is None:
        raise UsageError("`scope: partition` needs a partition column: give the model an `event_time` or a `partition`")
    source, test = _source(spec, context), _test(spec)
    in_python = [_comparison(condition) for condition in (spec.warn_if, spec.error_if)]
    counts_rows = "".join(spec.fail_calc.lower().split()) == dbt.COUNT
    is_plain = counts_rows and all(in_python) and (spec.limit or 0) >= 0
    outcome = dbt.Outcome(source, test, spec.limit)
    if not is_plain:
        is_private = bool(context.dataset.private) and not counts_rows
        outcome = dbt.Outcome(source, test, spec.limit, spec.fail_calc, (spec.warn_if, spec.error_if), is_private)
    metrics: list[Metric] = [outcome]
    if is_plain and isinstance(test, dbt.BuiltIn) and not isinstance(test, dbt.Relationships):
        metrics = [(dbt.Repeats if isinstance(test, dbt.Unique) else dbt.Failures)(source, test)]
    if spec.scope == "partition" and source.column:
        metrics.append(
            dbt.Unfinished(source, outcome, min(context.dataset.lookback // source.calendar.step, MAX_DATES))
        )

    def judge(evidence: Evidence) -> Verdict:
        own = verdict_on(*evidence.value(metrics[0]))
        if own.status == "fail" or len(metrics) == 1 or not (unfinished := evidence.value(metrics[1])):
            return own
        early = verdict_on(*unfinished[1:])
        if early.status == "fail" and not (is_plain and _stays_failed(spec, context)):
            early.status = "warn"
        if early.status in ("pass", own.status):
            return own
        message = f"in {unfinished[0]}, which has not ended, {early.message}"
        return Verdict(early.status, message, early.value, metric=dbt.OutcomeOn(source, outcome, unfinished[0]))

    def verdict_on(failures: Any, *met: bool) -> Verdict:
        if is_plain:
            failures = failures if spec.limit is None else min(failures, spec.limit)
            met = tuple(meets(failures) for meets in in_python if meets)
        should_warn, should_error = met
        status: ItemStatus = "fail" if should_error and spec.severity == "error" else "warn" if should_warn else "pass"
        message = _counted(spec, failures) if counts_rows else f"{spec.fail_calc} is {_shown(failures)}"
        if status != "pass" and (condition := spec.error_if if status == "fail" else spec.warn_if) != "!= 0":
            message += f", and it is to {status} if {condition}"
        bound = 0 if spec.error_if == spec.warn_if == "!= 0" else None
        rows = failures if is_plain and spec.limit is None and spec.test in _ROWS else None
        return Verdict(status, message, failures, failed_rows=rows, shows_rows=failures != 0, bound=bound)

    expected = f"not {spec.error_if if spec.severity == 'error' else spec.warn_if}".replace("not != ", "= ")
    offenders = Count(source, test) if isinstance(test, dbt.BuiltIn) else None
    return [context.item(spec.name, metrics, judge, expected, offenders=offenders)]


def _source(spec: DbtCheck, context: CheckContext) -> Source:
    """dbt has rendered its Jinja already, so any braces that are left are text."""
    if spec.test:
        return context.source.narrowed(Template(spec.where)) if spec.where else context.source
    return context.source if spec.scope == "partition" else replace(context.source, table=None, where=())


def _test(spec: DbtCheck) -> dbt.DataTest:
    match spec.test:
        case "not_null":
            return dbt.NotNull(spec.column)
        case "unique":
            return dbt.Unique(spec.column)
        case "accepted_values":
            return dbt.AcceptedValues(spec.column, spec.values)
        case "relationships":
            return dbt.Relationships(spec.column, spec.to, spec.field)
    return dbt.Compiled(spec.sql, spec.relation if spec.scope == "partition" else None, spec.reads, spec.expires_at)


def _stays_failed(spec: DbtCheck, context: CheckContext) -> bool:
    """Whether the rows that are still to come cannot cure a failure."""
    has_upper_bound = re.fullmatch(r"\s*(>=?\s*\d+|(!=|<>)\s*0)\s*", spec.error_if)
    return bool(has_upper_bound) and not (spec.sql and may_want_more_rows(spec.sql, context.dialect))


def _comparison(condition: str) -> Callable[[int], bool] | None:
    """None if the condition is SQL that only the database can judge."""
    if not (found := _COMPARISON.fullmatch(condition)):
        return None
    compare, bound = _OPERATORS[found[1]], int(found[2])
    return lambda failures: compare(failures, bound)


def _counted(spec: DbtCheck, failures: int) -> str:
    if not spec.test:
        return f"its query gives {count_of(failures, 'row')}"
    return f"{spec.column} has {count_of(failures, _NOUNS.get(spec.test, 'row'))}{_ROWS.get(spec.test, '')}"


def _shown(failures: int | None) -> str:
    return "(hidden)" if failures is None else f"{failures:,}"
