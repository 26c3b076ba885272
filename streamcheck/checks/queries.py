"""The checks that judge a query's first row: `sql`, `value` and `threshold`."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from streamcheck.checks.bounds import band, in_like_terms
from streamcheck.checks.context import CheckContext
from streamcheck.checks.item import Evidence, Item, Verdict, passes_if
from streamcheck.config.checks import QueryCheck, SqlCheck, ThresholdCheck, ValueCheck
from streamcheck.config.templates import without_tags
from streamcheck.engines.errors import MeasureError
from streamcheck.metrics.queries import FirstRow
from streamcheck.readers.definitions import Template
from streamcheck.values.numbers import exact, is_nan, show

ITEM = "query"
_NO_ROWS = "the query returned no rows"


def compile_sql(spec: SqlCheck, context: CheckContext) -> list[Item]:
    query = _query(spec, context)

    def judge(evidence: Evidence) -> Verdict:
        return _judge_row(evidence.value(query), lambda cell: bool(cell) and not is_nan(cell), "true or non-zero")

    return [context.item(ITEM, [query], judge)]


def compile_value(spec: ValueCheck, context: CheckContext) -> list[Item]:
    query, template = _query(spec, context), context.template(str(spec.pass_value))

    def judge(evidence: Evidence) -> Verdict:
        row, wanted = evidence.value(query), evidence.render(template)
        number = exact(wanted)
        if number is None:
            return _judge_row(row, lambda cell: _spells(cell, wanted), show(wanted))
        low, high = band(number, spec.tolerance)
        expected = f"between {show(low)} and {show(high)}" if low != high else show(number)
        return _judge_row(row, lambda cell: (found := exact(cell)) is not None and low <= found <= high, expected)

    return [context.item(ITEM, [query], judge, templates=[template])]


def compile_threshold(spec: ThresholdCheck, context: CheckContext) -> list[Item]:
    query = _query(spec, context)
    bounds = [_bound(text, context) for text in (spec.min_threshold, spec.max_threshold)]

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
        return Verdict(passes_if(within), f"{show(row[0])} is {'' if within else 'not '}{expected}", row[0], expected)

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
            return Verdict("fail", f"the query returned {show(cell)}{where}, not {expected}", value, expected)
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
