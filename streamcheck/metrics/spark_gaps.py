"""Common Spark SQL that sqlglot would translate into something the database refuses, or answers differently."""

import re
from collections.abc import Callable

from sqlglot import exp

from streamcheck.engines.catalogue import NUMERIC, TEMPORAL
from streamcheck.metrics.spellings import PLAIN_NUMBER

KIND = "kind"
"""The key in a node's `meta` for the kind of its value, where the catalogue gives it."""

_KINDS: dict[type[exp.Expr], str] = {
    **dict.fromkeys((exp.Div, exp.Avg), "float"),
    **dict.fromkeys((exp.Year, exp.Month, exp.Day, exp.Length, exp.Count), "integer"),
    **dict.fromkeys((exp.CurrentDate, exp.TsOrDsAdd, exp.TsOrDsToDate), "date"),
    **dict.fromkeys((exp.Substring, exp.Trim), "text"),
    exp.CurrentTimestamp: "timestamp",
}
_KEEP_THE_KIND = (exp.Paren, exp.Neg, exp.Abs, exp.Round, exp.Sum, exp.Min, exp.Max, exp.Coalesce)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between, exp.In)
_SQLITE_DATE_PARTS: dict[type[exp.Expr], str] = {
    exp.Year: "%Y",
    exp.Month: "%m",
    exp.Day: "%d",
    exp.DayOfMonth: "%d",
    exp.Hour: "%H",
    exp.Minute: "%M",
}
_TRUTH_VALUES = {"true": True, "1": True, "false": False, "0": False}
_GLOB_WILDCARDS = {"%": "*", "_": "?"}


def fill_gap(node: exp.Expr, dialect: str) -> exp.Expr:
    """An equivalent of `node` that sqlglot can write for the dialect. It may be `node` itself, changed or not."""
    kind = _kind(node)
    for fill in (_null_test, _truth_value, *_FILLS.get(dialect, ())):
        if (filled := fill(node, dialect)) is not None:
            filled.meta[KIND] = kind
            return filled
    return node


def _kind(node: exp.Expr) -> str | None:
    if KIND in node.meta:
        kind: str | None = node.meta[KIND]
        return kind
    if isinstance(node, exp.Literal):
        return None if node.is_string else "integer" if node.is_int else "decimal"
    if isinstance(node, exp.Cast):
        return {"DATE": "date", "TIMESTAMP": "timestamp"}.get(node.to.this.name)
    if isinstance(node, _KEEP_THE_KIND):
        return _kind(node.this)
    if isinstance(node, exp.Add | exp.Sub | exp.Mul):
        left, right = _kind(node.this), _kind(node.expression)
        return None if right in TEMPORAL or left == "text" else right if right in ("float", "decimal") else left
    return "timestamp" if _is_call(node, "now") else _KINDS.get(type(node))


def _is_call(node: exp.Expr, *names: str) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.lower() in names


def _call(name: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=list(arguments))


def _null_test(node: exp.Expr, _: str) -> exp.Expr | None:
    if not (_is_call(node, "isnull", "isnotnull") and node.expressions):
        return None
    is_null = exp.paren(exp.paren(node.expressions[0]).is_(exp.null()))
    return is_null if node.name.lower() == "isnull" else exp.paren(is_null.not_())


def _truth_value(node: exp.Expr, _: str) -> exp.Expr | None:
    """Compared with a boolean, 'true' and 1 are TRUE."""
    if not (isinstance(node, exp.Literal) and isinstance(node.parent, exp.EQ | exp.NEQ)):
        return None
    truth = _TRUTH_VALUES.get(node.name.lower()) if _kind(node.parent.this) == "boolean" else None
    return None if truth is None else exp.Boolean(this=truth)


def _whole_part(node: exp.Expr, _: str) -> exp.Expr | None:
    """A cast to an integer drops the fraction. Most engines round."""
    if not (isinstance(node, exp.Cast) and node.is_type(*exp.DataType.INTEGER_TYPES)):
        return None
    if _kind(value := node.this) not in ("float", "decimal"):
        return None
    node.set("this", exp.case().when(exp.paren(value) < 0, _call("CEIL", value)).else_(_call("FLOOR", value)))
    return node


def _text_compared(node: exp.Expr, dialect: str) -> exp.Expr | None:
    """Text that is compared with a number or a date is read as one."""
    if not isinstance(node, _COMPARISONS):
        return None
    operands = list(node.iter_expressions())
    texts = [operand for operand in operands if _kind(operand) == "text"]
    # SQLite does so itself against a numeric column, where it can still use an index.
    kinds = {_kind(each) for each in operands if not (dialect == "sqlite" and isinstance(each, exp.Column))}
    for text in texts:
        if kinds.intersection(NUMERIC):
            is_number = exp.RegexpLike(this=text.copy(), expression=exp.Literal.string(f"^(?:{PLAIN_NUMBER})$"))
            text.replace(exp.case().when(is_number, exp.cast(text, "double")))
        elif kinds.intersection(TEMPORAL) and dialect != "sqlite":
            text.replace(
                exp.TryCast(this=text.copy(), to=exp.DataType.build("date" if "date" in kinds else "timestamp"))
            )
    return node


def _literal_like(node: exp.Expr) -> bool:
    return isinstance(node, exp.Like) and node.expression.is_string and not isinstance(node.parent, exp.Escape)


def _escaped_like(node: exp.Expr, _: str) -> exp.Expr | None:
    if not (_literal_like(node) and "\\" in node.expression.name):
        return None
    return exp.Escape(this=node.copy(), expression=exp.Literal.string("\\"))


def _like_as_glob(node: exp.Expr, _: str) -> exp.Expr | None:
    """SQLite's LIKE ignores case."""
    if not _literal_like(node):
        return None
    pattern = re.sub(
        r"\\.|[%_*?\[]",
        lambda found: _GLOB_WILDCARDS.get(found[0]) or re.sub(r"[*?\[]", r"[\g<0>]", found[0][-1]),
        node.expression.name,
    )
    glob = exp.paren(exp.Glob(this=node.this, expression=exp.Literal.string(pattern)))
    return exp.paren(glob.not_()) if node.args.get("negate") else glob


def _substring_start(node: exp.Expr, dialect: str) -> exp.Expr | None:
    """0 is the first character too, and a negative start counts from the end."""
    start = node.args.get("start") if isinstance(node, exp.Substring) else None
    if start is None or not start.is_int:
        return None
    if start.to_py() == 0:
        node.set("start", exp.Literal.number(1))
    elif start.to_py() < 0 and dialect == "postgres":
        node.set("start", exp.Length(this=node.this.copy()) - (-start.to_py() - 1))
    return node


def _percentile(node: exp.Expr, dialect: str) -> exp.Expr | None:
    """It interpolates."""
    if type(node) is not exp.Quantile:
        return None
    if dialect == "duckdb":
        return _call("QUANTILE_CONT", node.this, node.args["quantile"])
    order = exp.Order(expressions=[node.this])
    return exp.WithinGroup(this=exp.PercentileCont(this=node.args["quantile"]), expression=order)


def _for_postgres(node: exp.Expr, _: str) -> exp.Expr | None:
    if isinstance(node, exp.Round) and node.args.get("decimals"):
        return exp.Round(this=exp.cast(node.this, "decimal"), decimals=node.args["decimals"])
    if isinstance(node, exp.Hour | exp.Minute | exp.Quarter):
        return exp.Extract(this=exp.var(node.key.upper()), expression=node.this)
    return None


def _named_subquery(node: exp.Expr, _: str) -> exp.Expr | None:
    if not (isinstance(node, exp.Subquery) and isinstance(node.parent, exp.From | exp.Join)) or node.alias:
        return None
    if node.arg_key != "this" or not isinstance(node.this, exp.Query):
        return None
    place = node.parent.index + 1 if node.parent.index is not None else 0
    node.set("alias", exp.TableAlias(this=exp.to_identifier(f"sc_subquery_{place}")))
    return node


def _days_added(node: exp.Expr, _: str) -> exp.Expr | None:
    """A number that is added to a date counts days."""
    if not isinstance(node, exp.Add | exp.Sub) or (_kind(node.this), _kind(node.expression)) != ("date", "integer"):
        return None
    days = node.expression if isinstance(node, exp.Add) else exp.Neg(this=exp.paren(node.expression))
    return exp.TsOrDsAdd(this=node.this, expression=days, unit=exp.var("DAY"))


def _local_times(node: exp.Expr, _: str) -> exp.Expr | None:
    """Instants and times written as text are in the session's zone. Trino would keep the zone that each value has."""
    if isinstance(node, exp.Column) and _kind(node) == "timestamptz":
        is_read = isinstance(node.parent, exp.Func | exp.Add | exp.Sub | exp.Paren)  # a bare column can still prune
        return exp.AtTimeZone(this=node.copy(), zone=exp.Anonymous(this="current_timezone")) if is_read else None
    if isinstance(node, exp.Literal) and node.is_string and isinstance(node.parent, _COMPARISONS):
        kinds = set(map(_kind, node.parent.iter_expressions()))
        return exp.cast(node, "date" if "date" in kinds else "timestamp") if kinds.intersection(TEMPORAL) else None
    return None


def _sqlite_date_function(node: exp.Expr, dialect: str) -> exp.Expr | None:
    node = _days_added(node, dialect) or node
    if type(node) in _SQLITE_DATE_PARTS:
        return exp.cast(_call("strftime", exp.Literal.string(_SQLITE_DATE_PARTS[type(node)]), node.this), "int")
    if isinstance(node, exp.TsOrDsAdd):
        return _call("date", node.this, _amount(node.expression, node.text("unit") or "day"))
    if isinstance(node, exp.Add | exp.Sub) and isinstance(interval := node.expression, exp.Interval):
        count = interval.this if isinstance(node, exp.Add) else exp.Neg(this=exp.paren(interval.this))
        keeps_days = _kind(node.this) == "date" and interval.text("unit").startswith(("DAY", "MONTH", "YEAR"))
        return _call("date" if keeps_days else "datetime", node.this, _amount(count, interval.text("unit")))
    return None


def _amount(count: exp.Expr, unit: str) -> exp.Expr:
    return exp.DPipe(this=exp.paren(count), expression=exp.Literal.string(f" {unit.lower()}"))


# Each gives None for a node that is not its business.
_FILLS: dict[str, tuple[Callable[[exp.Expr, str], exp.Expr | None], ...]] = {
    "duckdb": (_whole_part, _text_compared, _substring_start, _escaped_like, _percentile),
    "postgres": (_whole_part, _text_compared, _substring_start, _named_subquery, _percentile, _for_postgres),
    "trino": (_whole_part, _text_compared, _substring_start, _escaped_like, _days_added, _local_times),
    "mysql": (_whole_part, _substring_start, _named_subquery, _days_added),
    "sqlite": (_text_compared, _substring_start, _like_as_glob, _sqlite_date_function),
}
