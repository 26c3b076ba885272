"""Positions in arrays. Spark's brackets count from 0, and sqlglot shifts them only where it can see an array."""

from collections.abc import Iterator

from sqlglot import exp
from sqlglot.optimizer.annotate_types import annotate_types

from streamcheck.engines.catalogue import NUMERIC, TEMPORAL
from streamcheck.engines.dialects import Dialect
from streamcheck.engines.errors import MeasureError
from streamcheck.engines.spark_gaps import KIND, call

_MAKE_ARRAYS = (exp.Array, exp.RegexpSplit, exp.RegexpExtractAll, exp.ArraySort)
_SCALARS = (*NUMERIC, *TEMPORAL, "text", "boolean")


def with_positions(node: exp.Expr, dialect: Dialect) -> exp.Expr:
    """An equivalent of `node` whose positions are the dialect's. It may be `node` itself, changed or not."""
    if dialect.arrays == "as in spark":
        return node
    if lookup := _lookup(node):
        return _element(node, *lookup, dialect)
    if dialect.arrays != "from one":
        return node
    if isinstance(node, exp.ArrayPosition):  # a value that is not there is at 0
        are_known = exp.and_(*(exp.paren(part).is_(exp.null()).not_() for part in (node.this, node.expression)))
        return exp.case().when(are_known, exp.Coalesce(this=node.copy(), expressions=[exp.Literal.number(0)]))
    if isinstance(node, exp.ArraySlice) and dialect.array_length:
        return _slice(node, dialect.array_length)
    if place := _lambda_position(node):
        for name in list(node.this.find_all(exp.Identifier)):
            if name.name.casefold() == place.casefold():
                use = name.parent if isinstance(name.parent, exp.Column) else name
                use.replace(exp.paren(exp.column(place) - 1))
    return node


def shifted_positions(tree: exp.Expr, dialect: Dialect) -> Iterator[exp.Expr]:
    """The nodes that mean something else in sqlglot's own translation, so far as the text alone can tell."""
    for node in tree.walk() if dialect.arrays == "from one" else ():
        if isinstance(node, exp.Bracket) and (lookup := _lookup(node)):
            base, position, first = lookup
            is_fixed = position.is_int and position.to_py() >= 0
            if first:
                is_same = is_fixed or not dialect.arrays_have_bounds
            else:
                is_same = base.is_string or (is_fixed and isinstance(base, _MAKE_ARRAYS))
            if not (is_same or _is_key(base, position)):
                yield node
        elif (isinstance(node, exp.ArrayPosition | exp.ArraySlice) and dialect.array_length) or _lambda_position(node):
            yield node


def _lookup(node: exp.Expr) -> tuple[exp.Expr, exp.Expr, int] | None:
    """Of `a[i]`, `get(a, i)` or `element_at(a, i)`: a, i, and the position of a's first element."""
    if isinstance(node, exp.Anonymous) and node.name.lower() == "get" and len(node.expressions) == 2:
        return node.expressions[0], node.expressions[1], 0
    if isinstance(node, exp.Bracket) and len(node.expressions) == 1 and not node.expressions[0].find(exp.Slice):
        return node.this, node.expressions[0], node.args.get("source_offset") or 0
    return None


def _lambda_position(node: exp.Expr) -> str | None:
    """The `i` of `transform(a, (x, i) -> ...)`."""
    has_one = isinstance(node, exp.Lambda) and isinstance(node.parent, exp.Transform | exp.ArrayFilter)
    return node.expressions[1].name if has_one and len(node.expressions) == 2 else None


def _family(base: exp.Expr) -> str | None:
    if isinstance(base, exp.Paren) and KIND not in base.meta:
        return _family(base.this)
    if isinstance(base, exp.Column) and any(
        alias.name.casefold() == base.name.casefold() and isinstance(alias.parent, exp.Alias | exp.TableAlias)
        for alias in base.root().find_all(exp.Identifier)
    ):
        return None  # the query may have given the column's name to something else
    if isinstance(base, exp.Map | exp.VarMap):
        return "map"
    return "array" if isinstance(base, _MAKE_ARRAYS) else base.meta.get(KIND)


def _is_key(base: exp.Expr, position: exp.Expr) -> bool:
    if (family := _family(base)) in ("array", "map", "struct", "json"):
        return family != "array"
    return position.meta.get(KIND) in ("text", *TEMPORAL) or annotate_types(position.copy()).is_type(
        *exp.DataType.TEXT_TYPES
    )


def _element(node: exp.Expr, base: exp.Expr, position: exp.Expr, first: int, dialect: Dialect) -> exp.Expr:
    """NULL where there is none, as in Spark without ANSI mode. Only `element_at` counts back from the end."""
    family = _family(base)
    if dialect.arrays == "none" or family in _SCALARS:
        raise MeasureError(f"{node.sql('spark')[:80]} needs an array or a map")
    if _is_key(base, position):
        return _at(base, position) if dialect.arrays == "from one" else node
    if first and family == "array" and position.is_int and position.to_py() == 0:
        raise MeasureError("element_at counts from 1; use get or brackets to count from 0")
    if dialect.arrays != "from one":
        if first:
            raise MeasureError(
                f"streamcheck cannot translate element_at on {dialect.name}; use brackets, which count from 0"
            )
        return node
    if dialect.arrays_have_bounds:
        return _from_bounds(base, position, first)
    if first:
        return _at(base, position)
    shifted = _from_one(position)
    if family != "array":  # a map's keys stay as they are, and the database knows which it is
        is_array = call("typeof", base.copy()).like(exp.convert(dialect.array_type))
        shifted = exp.case().when(is_array, shifted).else_(position)
    return _at(base, shifted)


def _from_one(position: exp.Expr) -> exp.Expr:
    if position.is_int and position.to_py() >= 0:
        return exp.Literal.number(position.to_py() + 1)
    return exp.case().when(exp.paren(position) >= 0, exp.paren(position) + 1)


def _at(base: exp.Expr, position: exp.Expr) -> exp.Expr:
    """With a position that sqlglot leaves alone."""
    is_bare = isinstance(base, exp.Column | exp.Bracket | exp.Dot | exp.Paren)
    return exp.Bracket(this=base if is_bare else exp.paren(base), expressions=[position], source_offset=1, safe=True)


def _from_bounds(base: exp.Expr, position: exp.Expr, first: int) -> exp.Expr:
    """For an engine whose arrays may start anywhere, and where an array of arrays is one array with more dimensions."""
    array, dimension = base, 1
    while isinstance(array, exp.Bracket) and not array.find(exp.Slice):
        array, dimension = array.this, dimension + 1
    if _family(array) == "json":
        return _at(base, position)
    lower, upper = (call(name, array.copy(), exp.Literal.number(dimension)) for name in ("ARRAY_LOWER", "ARRAY_UPPER"))
    steps = exp.paren(position)
    if not first:
        return _at(base, lower + steps)
    return _at(base, exp.case().when(steps < 0, upper + steps + 1).else_(lower + steps - 1))


def _slice(node: exp.ArraySlice, length_function: str) -> exp.Expr:
    """Spark's takes a start, from 1 or back from the end, and a length."""
    array, start, length = (exp.paren(node.args[name]) for name in ("this", "start", "end"))
    size = call(length_function, array.copy())
    first = exp.case().when(start > 0, start).when(start + size >= 0, start + size + 1).else_(size + 1)
    part = exp.Bracket(this=array, expressions=[exp.Slice(this=first, expression=first + length - 1)], source_offset=1)
    whole = exp.paren(part)
    whole.meta[KIND] = "array"
    return whole
