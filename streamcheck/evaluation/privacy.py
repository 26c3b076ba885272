"""Keeping rows' values out of results and the store, where a metric's value is one: MIN(name), or a query's cell."""

import re
from collections.abc import Collection, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

from streamcheck.checks.item import Item
from streamcheck.config.dataset import Dataset
from streamcheck.config.templates import without_tags
from streamcheck.engines.errors import MeasureError
from streamcheck.metrics.base import Metric, PerSegment
from streamcheck.metrics.custom_sql import OneNumber, PlainAggregate
from streamcheck.metrics.measure import Readings
from streamcheck.metrics.queries import Expression, FirstRow
from streamcheck.metrics.statistics import Extreme, LeastAndGreatest, ShortestAndLongest
from streamcheck.values.calendar import Partition
from streamcheck.values.messages import Finding, ItemResult
from streamcheck.values.numbers import exact, show, show_beside, to_json
from streamcheck.values.paths import overlaps
from streamcheck.values.privacy import is_listed, may_identify
from streamcheck.values.secrets import redact, redact_within

HIDDEN = "(hidden)"
_FIGURES = (int, float, Decimal, Fraction, date, time, timedelta, type(None))
_WITH_ROW_VALUES = (Extreme, Expression, PlainAggregate, OneNumber, PerSegment, FirstRow)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d(:\d\d){0,2}[\d.]*(Z|[+-][\d:]+)?)?")  # SQLite has them as text
_EXTREME = re.compile(r"Column\.(.+)\.(Minimum|Maximum)")
_PARTITION_OR_NUMBER = re.compile(r"(\d{4}-\d\d-\d\d\w*)|(?<![\w.])-?\d+(?:[.,]\d+)*(?:[eE][+-]?\d+)?(?!\w)")


def screened(result: ItemResult, item: Item, dataset: Dataset, readings: Readings, partition: Partition) -> ItemResult:
    """`result` with no row's value, of any date, and nothing from the environment."""
    dataset = _with_private_of_references(dataset, item)
    # A bound that the config gives is no secret, but a threshold's may come from a query.
    given = "" if item.type == "threshold" else result.expected
    # Only a number can pass a comparison with history, and private numbers are dealt with below.
    dates = readings.values() if item.lookbacks and result.status not in ("pass", "skip") else [readings[partition]]
    hidden = [
        cell
        for metric in item.metrics
        if isinstance(metric, _WITH_ROW_VALUES)
        for date in dates
        for cell in _row_values(metric, date.get(metric.key), dataset)
        if not (isinstance(cell, str) and (show(cell) in given or _is_in_sql(cell, metric)))
    ]
    message, expected = result.message, result.expected
    whole = f"{result.item} {message} {expected} {result.value} {result.reference} {result.labels} {result.metrics}"
    whole += f" {result.findings}" if result.findings else ""
    if not (hidden or dataset.private) and redact(whole) == whole:
        return result  # nearly always, and a run can have thousands
    for cell in hidden:
        for text in {text for text in (show(cell), show_beside(cell, show(cell))) if text in message + expected}:
            spelling, times = rf"(?<![\w.]){re.escape(text)}(?!\w)", int(isinstance(cell, _FIGURES))
            message = re.sub(spelling, HIDDEN, message, count=times)
            expected = given or re.sub(spelling, HIDDEN, expected)
    shown = {
        "item": result.item,
        "title": result.title,
        "labels": result.labels,
        "message": message,
        "expected": expected,
        "value": _without(result.value, to_json(hidden)),
        "reference": HIDDEN if hidden and isinstance(result.reference, str) else result.reference,
    }
    if has_private_past := any(_is_private(lookback.metric, dataset) for lookback in item.lookbacks):
        # Earlier values, and the bounds and forecasts made from them, give away as much as the value itself.
        shown |= {name: _without_numbers(shown[name], item) for name in ("message", "expected", "value", "reference")}
        shown["expected_range"] = None
    changes = {name: redact_within(value) for name, value in shown.items()}
    if hidden or has_private_past or redact(whole) != whole:
        findings = [Finding(name=redact(each.name), value=HIDDEN) for each in result.findings or ()]
        changes |= {"bound": None, "findings": findings or None}
    metrics = screened_metrics(result.metrics, item, dataset, readings[partition])
    return result.model_copy(update=changes | {"metrics": metrics})


def screened_metrics(
    metrics: Mapping[str, Any], item: Item, dataset: Dataset, row: Mapping[str, Any]
) -> dict[str, Any]:
    """DQDL's metrics, without those that are a value of a private column. `row` has the date's readings."""
    if (dataset := _with_private_of_references(dataset, item)).private:
        hidden = [cell for metric in item.metrics for cell in _row_values(metric, row[metric.key], dataset)]
        metrics = {
            name: value
            for name, value in metrics.items()
            if not ((found := _EXTREME.fullmatch(name)) and overlaps(found[1], dataset.private))
            and value not in to_json(hidden)
        }
    return {redact(name): redact_within(value) for name, value in metrics.items()}


def may_store(metric: Metric, value: Any, dataset: Dataset) -> bool:
    """Of rows' values, only the numbers that a baseline may need are stored."""
    hidden = _row_values(metric, value, dataset)
    return not hidden or (not isinstance(metric, Extreme | FirstRow) and None not in map(exact, hidden))


def _with_private_of_references(dataset: Dataset, item: Item) -> Dataset:
    """A column stays private when another dataset's rule reads it, whatever that dataset shows of its own."""
    theirs = [column for metric in item.metrics if isinstance(metric, OneNumber) for column in metric.query.private]
    if not theirs:
        return dataset
    shown = tuple(column for column in dataset.sample_columns if not overlaps(column, theirs))
    return dataset.model_copy(update={"private": (*dataset.private, *theirs), "sample_columns": shown})


def _row_values(metric: Metric, value: Any, dataset: Dataset) -> list[Any]:
    """The parts of a metric's value that must not be shown."""
    if not isinstance(metric, _WITH_ROW_VALUES) or value is None or isinstance(value, MeasureError):
        return []
    if type(value) in (int, float) and not dataset.private:
        return []  # the usual case, which the rules below would be slow to reach
    if isinstance(metric, PerSegment):
        return [cell for _, each in value for cell in _row_values(metric.metric, each, dataset)]
    if isinstance(metric, FirstRow):
        return _hidden_cells(metric, value, dataset)
    if isinstance(metric, Extreme):
        may_show = _is_figure(value) or is_listed(metric.column, dataset.sample_columns)
    else:
        may_show = _is_computed(value)
    return [] if may_show and not _is_private(metric, dataset) else [value]


def _hidden_cells(metric: FirstRow, row: tuple[Any, ...], dataset: Dataset) -> list[Any]:
    origins = _origins(metric.sql.text) if dataset.private or dataset.sample_columns else ()
    hidden = []
    for number, cell in enumerate(row):
        columns = origins[number] if len(origins) == len(row) else frozenset().union(*origins)
        is_named = bool(columns) and all(_is_sampled(column, dataset) for column in columns)
        if cell is not None and (_has_private(columns, dataset) or not (is_named or _is_computed(cell))):
            hidden.append(cell)
    return hidden


def _is_private(metric: Metric, dataset: Dataset) -> bool:
    """Whether its value may be one row's value of a `private` column."""
    if not dataset.private:
        return False
    match metric:
        case PerSegment():
            return _is_private(metric.metric, dataset)
        case Extreme() | LeastAndGreatest() if not isinstance(metric, ShortestAndLongest):
            return overlaps(metric.column, dataset.private) and not is_listed(metric.column, dataset.sample_columns)
        case Expression() | PlainAggregate():
            return any(_has_private(columns, dataset) for columns in _origins(f"SELECT {metric.sql.text}"))
        case OneNumber():
            return any(_has_private(columns, dataset) for columns in _origins(metric.query.text.text))
    return False


def _has_private(columns: Collection[str], dataset: Dataset) -> bool:
    private = dataset.hidden_columns
    names = [name for column in columns for name in _readings(column)]
    return bool(private) and any(name == "*" or overlaps(name, private) for name in names)


def _is_sampled(column: str, dataset: Dataset) -> bool:
    return any(is_listed(name, dataset.sample_columns) for name in _readings(column))


def _readings(column: str) -> list[str]:
    """In SQL, `a.b` may be a table's column or a column's field."""
    parts = column.split(".")
    return [".".join(parts[start:]) for start in range(len(parts))]


def _is_figure(cell: Any) -> bool:
    return isinstance(cell, _FIGURES) or (isinstance(cell, str) and bool(_MOMENT.fullmatch(cell)))


def _is_computed(cell: Any) -> bool:
    """What a user's SQL may well have worked out, as opposed to read."""
    return (
        _is_figure(cell) or cell == "" or (isinstance(cell, str) and exact(cell) is not None and not may_identify(cell))
    )


def _is_in_sql(text: str, metric: Metric) -> bool:
    return isinstance(metric, FirstRow | Expression) and "'{}'".format(text.replace("'", "''")) in metric.sql.text


@lru_cache(maxsize=1024)
def _origins(sql: str) -> tuple[frozenset[str], ...]:
    """For each item of a query's select list, the columns whose values it may pass on. In doubt it names too many."""
    from sqlglot import exp, parse_one
    from sqlglot.errors import SqlglotError

    # No row's value comes through these.
    sums = (exp.Count, exp.CountIf, exp.ApproxDistinct, exp.Sum, exp.Avg, exp.Stddev, exp.StddevPop, exp.StddevSamp)
    opaque = (*sums, exp.Variance, exp.VariancePop, exp.Corr, exp.Predicate, exp.Where)

    def dotted(node: exp.Expr) -> str:
        return ".".join(part.name for part in node.parts) if isinstance(node, exp.Column) and not node.is_star else "*"

    def passed_on(item: exp.Expr) -> set[str]:
        nodes = item.walk(prune=lambda node: isinstance(node, opaque))
        # `f(1)(pay)` is read as aliases, and `columns('pa')` picks columns by a pattern.
        named = (node for node in nodes if isinstance(node, exp.Column | exp.Star | exp.Aliases | exp.Columns))
        return {dotted(node) for node in named}

    try:
        query = parse_one(without_tags(sql, "x"))
    except (SqlglotError, RecursionError):
        query = None
    if not isinstance(query, exp.Query):
        return (frozenset(re.findall(r"\w+|(?<!\()\*", sql)),)
    inner = [item for select in query.find_all(exp.Select) if select is not query for item in select.selects]
    inner += query.find_all(exp.Unnest, exp.Lateral)  # these give a column's elements new names
    inner += [table.this for table in query.find_all(exp.Table) if isinstance(table.this, exp.Func)]
    from_inside = set().union(*map(passed_on, inner))
    if not isinstance(query, exp.Select):
        return (frozenset(from_inside),)  # a union
    # A subquery may rename a column, but its star renames none.
    return tuple(frozenset(own and own | (from_inside - {"*"})) for own in map(passed_on, query.selects))


def _without_numbers(shown: Any, item: Item) -> Any:
    """It keeps partitions' names, and the numbers that the config gives."""
    if not isinstance(shown, str):
        return None if shown is None else HIDDEN
    given = {found[0] for found in _PARTITION_OR_NUMBER.finditer(f"{item.item} {item.expected}")}
    return _PARTITION_OR_NUMBER.sub(lambda found: found[0] if found[1] or found[0] in given else HIDDEN, shown)


def _without(value: Any, hidden: list[Any]) -> Any:
    if value in hidden:
        return HIDDEN
    return [HIDDEN if cell in hidden else cell for cell in value] if isinstance(value, list) else value
