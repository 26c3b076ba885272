"""Keeping rows' values out of results and the store, where a metric's value is one: MIN(name), or a query's cell."""

import re
from collections.abc import Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import product, repeat
from typing import Any

from streamcheck.checks.item import Item
from streamcheck.config.dataset import Dataset
from streamcheck.config.templates import without_tags
from streamcheck.engines.errors import MeasureError
from streamcheck.metrics.base import Metric, PerSegment
from streamcheck.metrics.measure import Readings
from streamcheck.metrics.queries import Expression, FirstRow
from streamcheck.metrics.statistics import Extreme
from streamcheck.values.calendar import Partition
from streamcheck.values.messages import ItemResult
from streamcheck.values.numbers import exact, show, to_json
from streamcheck.values.privacy import is_listed, may_identify
from streamcheck.values.secrets import redact, redact_within

HIDDEN = "(hidden)"
_FIGURES = (int, float, Decimal, Fraction, date, time, timedelta, type(None))
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d(:\d\d){0,2}[\d.]*(Z|[+-][\d:]+)?)?")  # SQLite has them as text
_EXTREME = re.compile(r"Column\.(.+)\.(Minimum|Maximum)")


def screened(result: ItemResult, item: Item, dataset: Dataset, readings: Readings, partition: Partition) -> ItemResult:
    """`result` with no row's value, of any date, and nothing from the environment."""
    # A bound that the config gives is no secret, but a threshold's may come from a query.
    given = "" if item.type == "threshold" else result.expected
    # Only a number can pass a comparison with the past.
    dates = readings.values() if item.lookbacks and result.status not in ("pass", "skip") else [readings[partition]]
    hidden = [
        cell
        for metric, date in product(item.metrics, dates)
        for cell in _row_values(metric, date.get(metric.key), dataset)
        if not (isinstance(cell, str) and (show(cell) in given or _is_in_sql(cell, metric)))
    ]
    message, expected = result.message, result.expected
    whole = f"{result.item} {message} {expected} {result.value} {result.reference} {result.labels} {result.metrics}"
    if not (hidden or dataset.private) and redact(whole) == whole:
        return result  # nearly always, and a run can have thousands
    for cell in hidden:
        if show(cell) in message + expected:
            spelling, times = rf"(?<![\w.]){re.escape(show(cell))}(?!\w)", int(isinstance(cell, _FIGURES))
            message = re.sub(spelling, HIDDEN, message, count=times)
            expected = given or re.sub(spelling, HIDDEN, expected)
    shown = {
        "item": result.item,
        "labels": result.labels,
        "message": message,
        "expected": expected,
        "value": _without(result.value, to_json(hidden)),
        "reference": HIDDEN if hidden and isinstance(result.reference, str) else result.reference,
    }
    changes = {name: redact_within(value) for name, value in shown.items()}
    return result.model_copy(update=changes | {"metrics": screened_metrics(result.metrics, dataset)})


def screened_metrics(metrics: Mapping[str, Any], dataset: Dataset) -> dict[str, Any]:
    """DQDL's metrics, without the least and greatest values of private columns."""
    return {
        redact(name): redact_within(value)
        for name, value in metrics.items()
        if not (dataset.private and (found := _EXTREME.fullmatch(name)) and is_listed(found[1], dataset.private))
    }


def may_store(metric: Metric, value: Any, dataset: Dataset) -> bool:
    """Only numbers are looked back on, so no baseline is lost by this."""
    is_looked_back_on = isinstance(metric, Expression | PerSegment)
    return all(is_looked_back_on and exact(cell) is not None for cell in _row_values(metric, value, dataset))


def _row_values(metric: Metric, value: Any, dataset: Dataset) -> Iterator[Any]:
    if value is None or isinstance(value, MeasureError):
        return
    match metric:
        case Extreme() if not _is_figure(value) or is_listed(metric.column, dataset.private):
            if not is_listed(metric.column, dataset.sample_columns):
                yield value
        case Expression() if not _is_computed(value):
            yield value
        case PerSegment():
            yield from (cell for _, each in value for cell in _row_values(metric.metric, each, dataset))
        case FirstRow():
            names = _selected_names(metric.sql.text) if dataset.private or dataset.sample_columns else ()
            for name, cell in zip(names if len(names) == len(value) else repeat(""), value, strict=False):
                is_read = is_listed(name, dataset.private) or not _is_computed(cell)
                if is_read and cell is not None and not is_listed(name, dataset.sample_columns):
                    yield cell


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
def _selected_names(sql: str) -> tuple[str, ...]:
    """The column that each of a query's cells is read from, or "", as far as its text tells."""
    from sqlglot import exp, parse_one
    from sqlglot.errors import SqlglotError

    try:
        query = parse_one(without_tags(sql, "x"))
    except (SqlglotError, RecursionError):
        return ()
    selects = query.selects if isinstance(query, exp.Query) else []
    return tuple(each.name if isinstance(each, exp.Column) else "" for each in (each.unalias() for each in selects))


def _without(value: Any, hidden: list[Any]) -> Any:
    if value in hidden:
        return HIDDEN
    return [HIDDEN if cell in hidden else cell for cell in value] if isinstance(value, list) else value
