"""What a statement does with a column, which decides whether the column's type matters to it."""

import re
from collections.abc import Iterator
from functools import lru_cache

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from streamcheck.readers.files.conversion import Need

_ORDERINGS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between, exp.Greatest, exp.Least)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Neg, exp.Sum, exp.Avg, exp.Median)
_SAME_VALUE = (exp.Paren, exp.Trim, exp.Coalesce, exp.Nullif, exp.Collate, exp.Lag, exp.Lead, exp.Window, exp.AnyValue)


@lru_cache(maxsize=4)
def _tree(sql: str) -> exp.Expr | None:
    try:
        return parse_one(sql, read="duckdb")
    except (SqlglotError, RecursionError):
        return None


class ColumnUses:
    """A statement that cannot be parsed is taken to do everything with the column."""

    def __init__(self, sql: str, name: str) -> None:
        self._tree, self._name = _tree(sql), name.casefold()

    @property
    def need_a_type(self) -> bool:
        """False if the column is only counted, tested for NULL, or shown."""
        return self._tree is None or not all(map(_is_typeless, self._places(self._name)))

    @property
    def tell_values_apart(self) -> bool:
        """Whether it groups or joins on the column, or matches it with text."""
        return self._tree is None or any(map(_is_key, self._places(self._name)))

    @property
    def needs_of_text(self) -> set[Need]:
        """The ways in which it takes a text column for numbers or dates, under its own name or an alias."""
        needs: set[Need] = set() if self._tree else {"cast", "order", "date"}
        names = [self._name]
        for name in names:
            for use in map(_with_wrappers, self._places(name)):
                needs.update(_needs(use))
                if isinstance(use.parent, exp.Alias) and use.parent.alias.casefold() not in names:
                    names.append(use.parent.alias.casefold())
        return needs

    def _places(self, name: str) -> list[exp.Expr]:
        identifiers = self._tree.find_all(exp.Identifier) if self._tree else ()
        found = (each.parent for each in identifiers if each.name.casefold() == name)
        return [each for each in found if isinstance(each, exp.Column | exp.Join)]


def _is_typeless(use: exp.Expr) -> bool:
    parent = use.parent
    if isinstance(parent, exp.If) and use.arg_key == "true" and parent.parent:
        parent = parent.parent.parent
    is_shown = isinstance(parent, exp.Select) and parent.parent is None
    return is_shown or isinstance(parent, exp.Count) or (isinstance(parent, exp.Is) and parent.expression == exp.Null())


def _is_key(use: exp.Expr) -> bool:
    parent = use.parent.parent if isinstance(use.parent, exp.Tuple | exp.Alias) else use.parent
    if isinstance(parent, exp.EQ | exp.NEQ | exp.In):
        others = [each for each in parent.iter_expressions() if each is not use]
        is_joined = use.find_ancestor(exp.Join) is not None
        return is_joined or any(each.is_string or isinstance(each, exp.Subquery) for each in others)
    is_distinct = isinstance(parent, exp.Select) and bool(parent.args.get("distinct"))
    return is_distinct or isinstance(use, exp.Join) or isinstance(parent, exp.Distinct | exp.Group | exp.Window)


def _with_wrappers(use: exp.Expr) -> exp.Expr:
    """The largest expression that still has the column's value."""
    while parent := use.parent:
        is_branch = isinstance(parent, exp.If | exp.Case) and use.arg_key != "this"
        is_text = isinstance(parent, exp.Cast) and parent.to.is_type(*exp.DataType.TEXT_TYPES)
        if not (is_branch or is_text or (isinstance(parent, _SAME_VALUE) and use.arg_key != "partition_by")):
            break
        use = parent
    return use


def _needs(use: exp.Expr) -> Iterator[Need]:
    parent = use.parent
    if isinstance(parent, exp.Cast):
        yield "date" if parent.to.is_type(*exp.DataType.TEMPORAL_TYPES) else "cast"
    elif isinstance(parent, _ARITHMETIC):
        yield from ("order", "date")
    elif isinstance(parent, exp.Min | exp.Max | exp.Ordered):
        group = parent.parent_select and parent.parent_select.args.get("group")
        if not (group and use in group.walk()):  # which only names or sorts the groups
            yield from (0, "date")
    elif isinstance(parent, (*_ORDERINGS, exp.EQ, exp.NEQ, exp.In)):
        orders = isinstance(parent, _ORDERINGS)
        for other in (each for each in parent.iter_expressions() if each is not use):
            if not other.is_string:
                yield from ("order", "date") if orders else ()
            elif re.match(r"\d{4}-\d\d", other.name):
                yield "date"
            elif orders and re.fullmatch(r"-?[\d.]+", other.name):
                yield from (len(other.name) if other.name.isdecimal() else "order", "date")
