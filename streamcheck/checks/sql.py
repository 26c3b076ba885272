"""Airflow's SQL checks that need no history: `sql`, `value`, `threshold`, `column` and `table`."""

import json
import math
import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from fractions import Fraction
from functools import lru_cache
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pytimeparse2

from streamcheck.checks.item import CheckContext, Evidence, Item, Verdict, passes_if
from streamcheck.checks.volume import asks_only_for_volume, is_short, is_volume, without_least_volumes
from streamcheck.checks.wording import condition_in_words
from streamcheck.config.checks import (
    ColumnCheck,
    ColumnRule,
    QueryCheck,
    SqlCheck,
    Statistic,
    TableCheck,
    TableRule,
    ThresholdCheck,
    ValueCheck,
)
from streamcheck.config.templates import is_template, without_tags
from streamcheck.engines.catalogue import unquoted
from streamcheck.engines.errors import MeasureError
from streamcheck.engines.user_sql import bracketed, level_of
from streamcheck.metrics.base import Metric
from streamcheck.metrics.counts import Count, Distinct, Present, Share
from streamcheck.metrics.predicates import Fails, Holds, IsNull, Predicate, Repeated, all_of
from streamcheck.metrics.queries import Answers, FirstRow, expression_metric
from streamcheck.metrics.statistics import Extreme
from streamcheck.readers.definitions import Source, Template
from streamcheck.values.numbers import Exact, count_of, exact, is_nan, is_number, show, show_beside
from streamcheck.values.paths import EACH

ITEM = "query"
_NO_ROWS = "the query returned no rows"


def compile_sql(spec: SqlCheck, context: CheckContext) -> list[Item]:
    query = _query(spec, context)
    of_volume = asks_only_for_volume(query, context)

    def judge(evidence: Evidence) -> Verdict:
        row = evidence.value(query)
        verdict = _judge_row(row, lambda cell: bool(cell) and not is_nan(cell), "true or non-zero")
        return replace(verdict, shortfall=of_volume and row is not None and None not in row)

    return [context.item(ITEM, [query], judge)]


def compile_value(spec: ValueCheck, context: CheckContext) -> list[Item]:
    query, template = _query(spec, context), context.template(str(spec.pass_value))
    of_volume = is_volume(query, context)

    def judge(evidence: Evidence) -> Verdict:
        row, wanted = evidence.value(query), evidence.render(template)
        number = exact(wanted)
        if number is None:
            return _judge_row(row, lambda cell: _spells(cell, wanted), show(wanted))
        low, high = band(number, spec.tolerance)
        expected = f"between {show(low)} and {show(high)}" if low != high else show(number)
        verdict = _judge_row(row, lambda cell: (found := exact(cell)) is not None and low <= found <= high, expected)
        shortfall = of_volume and all(is_short(cell, high) for cell in row or [None])
        return replace(verdict, shortfall=shortfall, bound=low if is_short(verdict.value, low) else high)

    return [context.item(ITEM, [query], judge, templates=[template])]


def compile_threshold(spec: ThresholdCheck, context: CheckContext) -> list[Item]:
    query = _query(spec, context)
    bounds = [_bound(text, context) for text in (spec.min_threshold, spec.max_threshold)]
    of_volume = is_volume(query, context)

    def judge(evidence: Evidence) -> Verdict:
        row = evidence.value(query)
        low, high = (_value_of(bound, evidence) for bound in bounds)
        expected = f"between {show(low)} and {show(high)}"
        if row is None or row[0] is None:
            return Verdict("fail", _NO_ROWS if row is None else "the query returned NULL", expected=expected)
        if low is None or high is None:
            return Verdict("fail", "the query for a bound gave NULL or no rows", row[0], expected)
        above, below = (in_like_terms(row[0], bound, context.source.timezone) for bound in (low, high))
        within = above[0] >= above[1] and below[0] <= below[1]
        message = f"{show(row[0])} is {expected}" if within else f"{show_beside(row[0], expected)} is not {expected}"
        shortfall, bound = of_volume and is_short(row[0], low), None if within else low if above[0] < above[1] else high
        return Verdict(passes_if(within), message, row[0], expected, shortfall=shortfall, bound=bound)

    metrics = [query, *(bound for bound in bounds if isinstance(bound, FirstRow))]
    templates = [bound for bound in bounds if isinstance(bound, Template)]
    return [context.item(ITEM, metrics, judge, templates=templates)]


def _query(spec: QueryCheck, context: CheckContext) -> FirstRow:
    return FirstRow(context.source, context.template(spec.sql), json.dumps(spec.parameters))


def _judge_row(row: Sequence[Any] | None, is_right: Callable[[Any], bool], expected: str) -> Verdict:
    if row is None:
        return Verdict("fail", _NO_ROWS, expected=expected)
    value = row[0] if len(row) == 1 else row
    for number, cell in enumerate(row, 1):
        if not is_right(cell):
            where = f" in column {number}" if len(row) > 1 else ""
            return Verdict(
                "fail", f"the query returned {show_beside(cell, expected)}{where}, not {expected}", value, expected
            )
    return Verdict("pass", f"the query returned {', '.join(map(show, row))}", value, expected)


def _spells(cell: Any, wanted: str) -> bool:
    # Engines without a boolean type answer 1 and 0.
    is_flag = type(cell) is int and cell in (0, 1)
    return str(cell) == wanted or (is_flag and str(bool(cell)) == wanted)


def _bound(text: str, context: CheckContext) -> FirstRow | Template:
    template = context.template(text)
    has_words = re.search("[a-zA-Z]{2}", without_tags(template.text, "1"))
    is_number = not has_words if template.dated else exact(template.text) is not None
    return template if is_number else FirstRow(context.source, template)


def _value_of(bound: FirstRow | Template, evidence: Evidence) -> Any:
    if isinstance(bound, FirstRow):
        row = evidence.value(bound)
        return row[0] if row else None
    text = evidence.render(bound)
    if (number := exact(text)) is None:
        raise MeasureError(f"the bound {show(text)} is neither a number nor a query")
    return number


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
        _column_item(spec, context, column, statistic, rule)
        for column, rules in spec.column_mapping.items()
        for statistic, rule in rules.items()
    ]


def _column_item(spec: ColumnCheck, context: CheckContext, column: str, statistic: Statistic, rule: ColumnRule) -> Item:
    source, where = context.rows(spec.table, spec.partition_clause), None
    if rule.partition_clause and spec.table:
        source = source.narrowed(context.template(rule.partition_clause))  # it may be what prunes the table
    elif rule.partition_clause:
        where = Holds(context.template(rule.partition_clause))
    metric, read, offending = _statistic(statistic, source, column, where, rule)
    bounds = {name: context.template(bound) for name, bound in rule.bounds.items() if is_template(str(bound))}
    meaning = _MEANING[statistic].format(unquoted(column))
    lacking = f"there are no {'rows' if statistic == 'null_check' else 'values'}, so {meaning}"

    @lru_cache(maxsize=1)  # most bounds are the same on every date
    def limits_of(**rendered: Any) -> tuple[dict[str, Any], str]:
        limits = _with_tolerance(rule.bounds | rendered, rule.tolerance)
        return limits, " and ".join(f"{_BOUNDS[name][0]} {show(limit)}" for name, limit in limits.items())

    def judge(evidence: Evidence) -> Verdict:
        value = read(evidence.value(metric))
        rendered = {name: _typed_like(value, evidence.render(bound)) for name, bound in bounds.items()}
        limits, expected = limits_of(**rendered)
        if value is None and not spec.accept_none:
            return Verdict("fail", f"{lacking} cannot be worked out", expected=expected)
        unmet = [
            name for name in limits if not _meets(0 if value is None else value, name, limits[name], source.timezone)
        ]
        met = not unmet
        shown = show(value) if met else show_beside(value, expected)
        message = f"{lacking} counts as 0" if value is None else f"{meaning} is {shown}"
        wanted = " and ".join(condition_in_words(_BOUNDS[name][0], [limit]) for name, limit in limits.items())
        shows_rows = offending is not None and bool(value)
        return Verdict(
            passes_if(met),
            message if met else f"{message}, but should be {wanted}",
            value,
            expected,
            failed_rows=value if shows_rows and EACH not in column else None,  # in lists it counts elements
            shows_rows=shows_rows,
            bound=limits[unmet[0]] if unmet else None,
            broken_bounds=tuple((_BOUNDS[name][0], limits[name]) for name in unmet),
            shortfall=statistic == "distinct_check"
            and all(_BOUNDS[name][2] == 0 and is_short(value, limits[name]) for name in unmet),
        )

    offenders = Count(source, all_of(where, offending)) if offending else None
    return context.item(
        f"{unquoted(column)}.{statistic}", [metric], judge, templates=bounds.values(), offenders=offenders
    )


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
            of_numbers = source.has_inferred_types and any(map(is_number, rule.bounds.values()))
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


def compile_table(spec: TableCheck, context: CheckContext) -> list[Item]:
    return [_table_item(spec, context, name, rule) for name, rule in spec.checks.items()]


def _table_item(spec: TableCheck, context: CheckContext, name: str, rule: TableRule) -> Item:
    source = context.rows(spec.table, spec.partition_clause, rule.partition_clause)
    condition, rows = context.template(rule.check_statement), Count(source)
    level = "unknown" if "{%" in condition.text else level_of(without_tags(condition.text, "1"), context.dialect)
    metric: Metric = Answers(source, condition)
    if level == "row":
        metric = Share(source, Holds(condition))
    elif level == "aggregate":
        metric = _as_number(source, condition)
    # If what is left of it is true, only volume is lacking.
    rest = without_least_volumes(condition.text, context) if context.dataset.settles_after and level != "row" else None
    others = [_as_number(source, Template(rest))] if rest else []

    def judge(evidence: Evidence) -> Verdict:
        measured, row_count, text = evidence.value(metric), evidence.value(rows), evidence.render(condition)
        true, answers = (measured, 1) if level == "aggregate" else measured
        if not answers or (not row_count and spec.accept_none):
            return Verdict(passes_if(spec.accept_none), "there are no rows to check", expected=text)
        if level != "row" and answers == 1:
            shortfall = not true and rest is not None and all(map(evidence.value, others))
            return Verdict(
                passes_if(true), f"{text} is {'true' if true else 'not true'}", true, text, shortfall=shortfall
            )
        false = answers - true
        if not false:
            return Verdict("pass", f"{text} is true of {count_of(answers, 'row')}", 0, text)
        has_window = re.search(r"(?i)\bover\b", text)  # which no WHERE may have
        message = f"{text} is not true of {false:,} of {count_of(answers, 'row')}"
        return Verdict("fail", message, false, text, failed_rows=false, shows_rows=level == "row" or not has_window)

    offenders = None if level == "aggregate" else Count(source, Fails(Holds(condition)))
    return context.item(name, [metric, rows, *others], judge, offenders=offenders)


def _as_number(source: Source, condition: Template) -> Metric:
    return expression_metric(
        source, replace(condition, text=f"CASE WHEN {bracketed(condition.text)} THEN 1 ELSE 0 END")
    )


_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_CLOCK = re.compile(r"\d\d:\d\d")


def band(centre: Exact, tolerance: Fraction | None) -> tuple[Exact, Exact]:
    margin = abs(Fraction(centre)) * tolerance if tolerance and math.isfinite(centre) else 0
    return centre - margin, centre + margin


def in_like_terms(value: Any, bound: Any, timezone: str) -> tuple[Any, Any]:
    """The two as things that Python can order. Only texts that spell no date or time are compared as texts."""
    if is_number(value) and (number := exact(bound)) is not None:
        return exact(value), number
    pair = value, bound
    with suppress(ValueError):
        if any(isinstance(each, date) for each in pair) or _both_spell(_DAY, pair):
            return _instant(value, timezone), _instant(bound, timezone)
        if any(isinstance(each, time) for each in pair) or _both_spell(_CLOCK, pair):
            return _clock(value), _clock(bound)
        if any(isinstance(each, timedelta) for each in pair):
            return _duration(value), _duration(bound)
        if any(isinstance(each, UUID) for each in pair):
            return UUID(str(value)), UUID(str(bound))
    if isinstance(value, str) and isinstance(bound, str):
        return pair
    raise MeasureError(f"cannot compare {show(value)} with {show(bound)}")


def _both_spell(start: re.Pattern[str], pair: tuple[Any, Any]) -> bool:
    return all(isinstance(each, str) and start.match(each) for each in pair)


def _instant(value: Any, timezone: str) -> tuple[timedelta, Fraction]:
    moment = datetime.fromisoformat(str(value))
    moment = moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone))
    return moment - datetime(1970, 1, 1, tzinfo=UTC), _beyond_microseconds(value)


def _clock(value: Any) -> tuple[time, Fraction]:
    clock = time.fromisoformat(str(value))
    if clock.tzinfo or not _CLOCK.match(str(value)):
        raise ValueError  # with an offset, the order depends on the day
    return clock, _beyond_microseconds(value)


def _beyond_microseconds(value: Any) -> Fraction:
    digits = re.search(r"\.\d{6}(\d+)", str(value))
    return Fraction(f"0.{digits[1]}" if digits else 0)


def _duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    # A bare number has no unit, and 1:30 may be hours or minutes.
    is_unclear = exact(value) not in (None, 0) or str(value).count(":") == 1
    seconds = None if is_unclear else pytimeparse2.parse(str(value))
    if seconds is None:
        raise ValueError
    # Databases order intervals with a year of 12 months of 30 days, where pytimeparse2 counts 365.
    years = re.match(r"\s*(-?)([\d.]+)\s*y", str(value), re.IGNORECASE)
    return timedelta(seconds=seconds, days=-5 * float(years[1] + years[2]) if years else 0)
