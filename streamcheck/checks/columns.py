"""The `column` check: statistics of columns, held to bounds."""

import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from streamcheck.checks.bounds import band, in_like_terms
from streamcheck.checks.context import CheckContext
from streamcheck.checks.item import Evidence, Item, Verdict, passes_if
from streamcheck.config.checks import ColumnCheck, ColumnRule, Statistic
from streamcheck.config.templates import is_template
from streamcheck.engines.catalogue import unquoted
from streamcheck.engines.errors import MeasureError
from streamcheck.metrics.base import Metric
from streamcheck.metrics.counts import Count, Distinct, Present
from streamcheck.metrics.predicates import Holds, IsNull, Predicate, Repeated, all_of
from streamcheck.metrics.statistics import Extreme
from streamcheck.readers.definitions import Source
from streamcheck.values.numbers import exact, is_number, show

# For each bound: its sign, its test, and the end of its tolerance band that applies.
_BOUNDS: dict[str, tuple[str, Callable[[Any, Any], bool], int]] = {
    "equal_to": ("=", operator.eq, 0),
    "greater_than": (">", operator.gt, 0),
    "geq_to": (">=", operator.ge, 0),
    "less_than": ("<", operator.lt, 1),
    "leq_to": ("<=", operator.le, 1),
}
_MEANING: dict[Statistic, str] = {
    "null_check": "the number of NULLs in {}",
    "distinct_check": "the number of distinct values in {}",
    "unique_check": "the number of surplus duplicates in {}",
    "min": "the minimum of {}",
    "max": "the maximum of {}",
}


def compile_column(spec: ColumnCheck, context: CheckContext) -> list[Item]:
    return [
        _item(spec, context, column, statistic, rule)
        for column, rules in spec.column_mapping.items()
        for statistic, rule in rules.items()
    ]


def _item(spec: ColumnCheck, context: CheckContext, column: str, statistic: Statistic, rule: ColumnRule) -> Item:
    source, where = context.rows(spec.table, spec.partition_clause), None
    if rule.partition_clause and spec.table:
        source = source.narrowed(context.template(rule.partition_clause))  # it may be what prunes the table
    elif rule.partition_clause:
        where = Holds(context.template(rule.partition_clause))
    metric, read, offending = _statistic(statistic, source, column, where, rule)
    bounds = {name: context.template(bound) for name, bound in rule.bounds.items() if is_template(str(bound))}
    meaning = _MEANING[statistic].format(unquoted(column))
    lacking = f"there are no {'rows' if statistic == 'null_check' else 'values'}, so {meaning}"

    def judge(evidence: Evidence) -> Verdict:
        value = read(evidence.value(metric))
        rendered = {name: _typed_like(value, evidence.render(bound)) for name, bound in bounds.items()}
        limits = _with_tolerance(rule.bounds | rendered, rule.tolerance)
        expected = " and ".join(f"{_BOUNDS[name][0]} {show(limit)}" for name, limit in limits.items())
        if value is None and not spec.accept_none:
            return Verdict("fail", f"{lacking} cannot be worked out", expected=expected)
        met = all(_meets(0 if value is None else value, name, limit, source.timezone) for name, limit in limits.items())
        message = f"{lacking} counts as 0" if value is None else f"{meaning} is {show(value)}"
        shows_rows = offending is not None and bool(value)
        return Verdict(
            passes_if(met),
            message if met else f"{message}, expected {expected}",
            value,
            expected,
            failed_rows=value if shows_rows else None,
            offenders=Count(source, all_of(where, offending)) if shows_rows else None,
        )

    return context.item(f"{unquoted(column)}.{statistic}", [metric], judge, templates=bounds.values())


def _statistic(
    statistic: Statistic, source: Source, column: str, where: Predicate | None, rule: ColumnRule
) -> tuple[Metric, Callable[[Any], Any], Predicate | None]:
    """What to measure, how to read the statistic from it, and which rows it counts."""
    match statistic:
        case "null_check":
            # As in Airflow, it is NULL when there are no rows.
            return Present(source, column, where), lambda n: n[1] - n[0] if n[1] else None, IsNull(column)
        case "distinct_check":
            return Distinct(source, column, where), lambda n: n[0], None
        case "unique_check":
            return Distinct(source, column, where), lambda n: n[1] - n[0], Repeated((column,), where)
        case _:
            of_numbers = bool(source.files) and any(map(is_number, rule.bounds.values()))
            extreme = Extreme(source, column, where, "MIN" if statistic == "min" else "MAX", of_numbers)
            return extreme, lambda value: value, None


def _typed_like(value: Any, text: str) -> Any:
    """A template always gives text, even when it is meant as a number."""
    number = exact(text)
    return number if number is not None and (value is None or is_number(value)) else text


def _with_tolerance(bounds: dict[str, Any], tolerance: Fraction | None) -> dict[str, Any]:
    if not tolerance:
        return bounds
    if "equal_to" in bounds:
        bounds = dict.fromkeys(("geq_to", "leq_to"), bounds["equal_to"])
    widened = {}
    for name, bound in bounds.items():
        if (number := exact(bound)) is None:
            raise MeasureError(f"a tolerance needs a number, and {show(bound)} is none")
        widened[name] = band(number, tolerance)[_BOUNDS[name][2]]
    return widened


def _meets(value: Any, name: str, limit: Any, timezone: str) -> bool:
    if name == "equal_to" and is_number(value) and isinstance(limit, str):
        return False  # as in Airflow, a number never equals a text
    return _BOUNDS[name][1](*in_like_terms(value, limit, timezone))
