"""What a shortfall in volume is: no rows, or too little of a number that only grows as rows arrive.

Those numbers are counts, distinct counts and sums. A share, a mean or an extreme can move either way, so it is none.
"""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from streamcheck.checks.item import CheckContext
from streamcheck.config.templates import without_tags
from streamcheck.engines.user_sql import bracketed
from streamcheck.metrics.base import Metric, PerSegment
from streamcheck.metrics.counts import Count
from streamcheck.metrics.custom_sql import CountWhere, OneNumber, PlainAggregate
from streamcheck.metrics.queries import Expression, FirstRow
from streamcheck.metrics.statistics import Sum
from streamcheck.values.numbers import exact, is_finite

if TYPE_CHECKING:
    from sqlglot import exp


def is_short(value: Any, wanted: Any) -> bool:
    """Whether a volume that failed has yet to reach `wanted`. A sum below zero has not been growing."""
    value, wanted = exact(value), exact(wanted)
    return is_finite(value) and is_finite(wanted) and bool(0 <= value <= wanted)


def is_volume(metric: Metric, context: CheckContext) -> bool:
    """It takes a parser to tell, so it is False where volume is never excused and partitions are of one length."""
    if not (context.dataset.excuses_volume or context.dataset.calendar.is_uneven):
        return False
    if isinstance(metric, PerSegment):
        return is_volume(metric.metric, context)
    selected = _selected_by(metric, context.dialect.sqlglot)
    return type(metric) in (Count, Sum) or (bool(selected) and all(map(_grows, selected)))


def is_of_every_row(metric: Metric, dialect: str | None = None) -> bool:
    """Whether it adds up a column over all the rows, so that it can hardly lack much unless the rows do."""
    from sqlglot import exp

    if isinstance(metric, Sum):
        return metric.where is None
    picks_rows = (exp.Case, exp.If, exp.Filter, exp.CountIf, exp.Distinct)
    selected = _selected_by(metric, dialect) if isinstance(metric, Expression | PlainAggregate) else []
    return any(each.find(exp.Column) and not each.find(*picks_rows) for each in selected)


def asks_only_for_volume(query: FirstRow, context: CheckContext) -> bool:
    """Whether enough rows would make each of its cells true."""
    selected = _selected_by(query, context.dialect.sqlglot) if context.dataset.excuses_volume else []
    return bool(selected) and all(_relaxed(each) is None for each in selected)


def without_least_volumes(condition: str, context: CheckContext) -> str | None:
    """A condition on aggregates, less its demands for enough volume: "" if that leaves nothing, None if it has none."""
    selected = select_list(f"SELECT {bracketed(condition)}", context.dialect.sqlglot)
    if len(selected) != 1:
        return None
    if (relaxed := _relaxed(selected[0])) is None:
        return ""
    is_exact = without_tags(condition, "1") == condition
    return relaxed.sql(context.dialect.sqlglot or None) if is_exact and relaxed != selected[0] else None


def _selected_by(metric: Metric, dialect: str | None) -> "list[exp.Expr]":
    match metric:
        case Expression():
            return select_list(f"SELECT {bracketed(metric.sql.text)}", dialect)
        case PlainAggregate():
            return select_list(f"SELECT {metric.sql.text}", "spark")
        case OneNumber() | CountWhere():
            return select_list(metric.query.text.text, "spark")
        case FirstRow():
            return select_list(metric.sql.text, dialect)
    return []


@lru_cache(maxsize=1024)
def select_list(query: str, dialect: str | None) -> "list[exp.Expr]":
    """Empty if it is not known to be one row of aggregates."""
    from sqlglot import exp, parse_one
    from sqlglot.errors import SqlglotError

    try:
        tree = parse_one(without_tags(query, "1"), read=dialect or None)
    except (SqlglotError, RecursionError):
        return []
    is_one_row = isinstance(tree, exp.Select) and not tree.args.get("group")
    return [each.unalias().unnest() for each in tree.expressions] if is_one_row else []


def _grows(node: "exp.Expr") -> bool:
    from sqlglot import exp

    match node:
        case exp.Count() | exp.CountIf() | exp.ApproxDistinct() | exp.Sum():
            return True
        case exp.Paren() | exp.Cast() | exp.Round() | exp.Filter() | exp.Coalesce():
            return _grows(node.this)
        case exp.Add():
            return _grows(node.left) and _grows(node.right)
        case exp.Mul() | exp.Div() if isinstance(node.right, exp.Literal):
            return _grows(node.left)
        case exp.Mul() if isinstance(node.left, exp.Literal):
            return _grows(node.right)
    return False


def _is_fixed(node: "exp.Expr") -> bool:
    """A subquery counts as fixed, since it is what the partition is held against."""
    from sqlglot import exp

    own = node.walk(prune=lambda each: isinstance(each, exp.Subquery))
    return not any(isinstance(each, exp.AggFunc | exp.Column) for each in own)


def _relaxed(node: "exp.Expr") -> "exp.Expr | None":
    """What is left of a condition once its lower bounds on volumes are met. None is true."""
    from sqlglot import exp

    node = node.unnest()
    if isinstance(node, exp.And | exp.Or):
        rest = [each for each in map(_relaxed, (node.left, node.right)) if each is not None]
        if isinstance(node, exp.Or):
            return exp.or_(*rest) if len(rest) == 2 else None
        return exp.and_(*rest) if rest else None
    if isinstance(node, exp.Between) and _grows(node.this) and _is_fixed(node.args["low"]):
        return exp.LTE(this=node.this.copy(), expression=node.args["high"].copy())
    if isinstance(node, exp.GT | exp.GTE | exp.LT | exp.LTE | exp.EQ):
        orders = [(node.left, node.right), (node.right, node.left)]
        if not isinstance(node, exp.EQ):
            orders = orders[:1] if isinstance(node, exp.GT | exp.GTE) else orders[1:]
        for volume, bound in orders:
            if _grows(volume) and _is_fixed(bound):
                return exp.LTE(this=volume.copy(), expression=bound.copy()) if isinstance(node, exp.EQ) else None
    return None if _grows(node) else node
