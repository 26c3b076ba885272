"""Rules that compare the dataset with another, and CustomSql, which may join them."""

import math
import re
from dataclasses import replace
from fractions import Fraction
from typing import Any

from streamcheck.checks.item import Item
from streamcheck.checks.volume import is_volume
from streamcheck.dqdl.errors import NoValue, RuleError
from streamcheck.dqdl.rule_context import RuleContext
from streamcheck.dqdl.rule_types import RuleType, statistic_rule
from streamcheck.dqdl.statistic import ALL, RuleStatistic, item_for, share_of_rows
from streamcheck.metrics.counts import Count
from streamcheck.metrics.custom_sql import CustomQuery, NotReturned, RowsReturned, is_shifted, one_number
from streamcheck.metrics.joins import KeysFound, Pairs, RowsMatched, Unmatched
from streamcheck.metrics.statistics import Mean, Sum
from streamcheck.values.numbers import exact, is_finite, share, show

_REFERENCE_COLUMNS = re.compile(r"(.+?)\.(\{.+\}|[^.]+)", re.DOTALL)
_AGGREGATE = re.compile(r"\s*(sum|avg)\s*\(\s*(.+?)\s*\)\s*", re.IGNORECASE | re.DOTALL)


def _matched_share(counts: tuple[int, ...]) -> Fraction | None:
    matched, rows, *bad_keys = counts
    for side, count in zip(("dataset", "reference"), bad_keys, strict=True):
        if count:
            raise NoValue(f"the keys must identify rows, but in the {side} {count:,} are repeated or have a NULL")
    return share(matched, rows)


def _split(columns: str) -> list[str]:
    """Splits at each comma that is not in backticks."""
    return [column.strip() for column in re.split(r",(?=[^`]*(?:`[^`]*`[^`]*)*$)", columns)]


@statistic_rule("ReferentialIntegrity", '"customer_id" "customers.id" = 1.0', parameters=(2, 2))
def referential_integrity(context: RuleContext) -> RuleStatistic:
    ours, theirs = context.rule.parameters
    alias, columns = context.split_alias(theirs)
    if alias is None and (found := _REFERENCE_COLUMNS.fullmatch(theirs)):
        alias, columns = found.groups()
    is_list = columns.startswith("{") and columns.endswith("}")
    lefts, rights = _split(ours), _split(columns[1:-1] if is_list else columns)
    if alias is None or len(lefts) != len(rights):
        raise RuleError(
            'write the keys as "a" "alias.x", or as "a,b" "alias.{x,y}" with as many on each side; '
            "put a name that has a comma in backticks"
        )
    keys = tuple(zip(lefts, rights, strict=True))
    reference = context.reference(alias)
    metric, offenders = KeysFound(context.source, reference, keys), Unmatched(reference, keys)
    return share_of_rows(f"Column.{alias}.ReferentialIntegrity", metric, f"have no match in {alias}", offenders)


def _mapping(text: str) -> Pairs:
    """Reads pairs of columns, such as "a->x,b"."""
    entries = [[name.strip() for name in entry.split("->")] for entry in _split(text)]
    if any(len(names) > 2 or not all(names) for names in entries):
        raise RuleError(f'"{text}" is not a list of columns, such as "a->x,b"')
    return tuple((names[0], names[-1]) for names in entries)


@statistic_rule("DatasetMatch", '"reference" "id" = 1.0', parameters=(2, 3))
def dataset_match(context: RuleContext) -> RuleStatistic:
    alias, *mappings = context.rule.parameters
    keys, values = _mapping(mappings[0]), _mapping(mappings[1]) if mappings[1:] else None
    reference = context.reference(alias)
    metric, offenders = RowsMatched(context.source, reference, keys, values), Unmatched(reference, keys, values)
    matched = share_of_rows(f"Dataset.{alias}.DatasetMatch", metric, f"differ from {alias}", offenders)
    return replace(matched, formula=_matched_share)


@statistic_rule("RowCountMatch", '"reference" = 1.0')
def row_count_match(context: RuleContext) -> RuleStatistic:
    alias = context.rule.parameters[0]
    return RuleStatistic(
        f"Dataset.{alias}.RowCountMatch",
        (Count(context.source), Count(context.reference(alias))),
        lambda ours, theirs: Fraction(ours, theirs) if theirs else math.inf if ours else math.nan,
        detail=lambda ours, theirs: f"{ours:,} rows against {theirs:,}",
        is_volume=True,
    )


@statistic_rule("AggregateMatch", '"sum(amount)" "sum(reference.amount)" = 1.0', parameters=(2, 2))
def aggregate_match(context: RuleContext) -> RuleStatistic:
    first, second = (_aggregate(context, text) for text in context.rule.parameters)
    dotted = [each.column for each in (first, second) if each.source == context.source and "." in each.column]
    return RuleStatistic(
        f"Column.{','.join(dict.fromkeys([first.column, second.column]))}.AggregateMatch",
        (first, second),
        _ratio,
        detail=lambda first, second: f"{show(first)} against {show(second)}",
        doubt=f"there is no reference or dataset '{dotted[0].rpartition('.')[0]}'" if dotted else "",
        is_volume=type(first) is Sum and first.source == context.source != second.source,
    )


def _aggregate(context: RuleContext, text: str) -> Sum | Mean:
    found = _AGGREGATE.fullmatch(text)
    if not found:
        raise RuleError(f'"{text}" is not sum(column) or avg(column)')
    alias, column = context.split_alias(found[2])
    source = context.reference(alias) if alias and alias.lower() != "primary" else context.source
    return (Sum if found[1].lower() == "sum" else Mean)(source, column)


def _ratio(first: Any, second: Any) -> Any:
    """As in Glue, no values count as 0, 0 / 0 is 1, and anything else over 0 is 0."""
    first, second = exact(first) or 0, exact(second) or 0
    if not (is_finite(first) and is_finite(second)):
        return math.nan
    return Fraction(first) / second if second else int(not first)


def _query(context: RuleContext) -> CustomQuery:
    text = context.rule.parameters[0]
    if not text.strip():
        raise RuleError("CustomSql needs a query")
    # An alias counts only where a table can stand; the same word may be a column.
    used = (
        alias for alias in context.spec.references if re.search(rf"(?is)\bfrom\b.*(?<![\w.]){re.escape(alias)}\b", text)
    )
    sql, references = context.check.template(text), tuple((alias, context.reference(alias)) for alias in used)
    datasets = (context.check.config.datasets.get(context.spec.references[alias]) for alias, _ in references)
    private = tuple(column for dataset in datasets if dataset for column in dataset.hidden_columns)
    return CustomQuery(sql, references, is_shifted(sql, context.check.dialect), private)


def _returned(context: RuleContext) -> list[RuleStatistic]:
    def detail(value: Any) -> str:
        return "the query gave NULL, which counts as 0" if value is None else ""

    metric = one_number(context.source, _query(context))
    of_volume = is_volume(metric, context.check)
    return [RuleStatistic("Dataset.*.CustomSQL", (metric,), lambda value: value or 0, detail, is_volume=of_volume)]


@RuleType("CustomSql", '"select count(*) from primary" > 0', kinds=("number",), threshold=True, statistics=_returned)
def custom_sql(context: RuleContext) -> Item:
    rule = context.rule
    if rule.condition and rule.threshold:
        raise RuleError("CustomSql takes a condition on its one number, or a threshold on its rows, but not both")
    if rule.condition:
        return item_for(context, _returned(context)[0], rule.condition)
    query = _query(context)
    metric, complaint = RowsReturned(context.source, query), "are not returned by the query"
    statistic = share_of_rows("Dataset.*.CustomSQL.Compliance", metric, complaint, NotReturned(query))
    return item_for(context, statistic, rule.threshold or ALL)
