"""Comparing a column with a rule's numbers, so that no engine rounds either side or overflows."""

import math
import operator as python
from collections.abc import Sequence
from decimal import Context, Decimal
from fractions import Fraction

from streamcheck.engines.catalogue import Column
from streamcheck.engines.column_types import digits_of
from streamcheck.engines.dialects import Dialect
from streamcheck.values.numbers import Exact

_ORDERS = {"<": python.lt, "<=": python.le, ">": python.gt, ">=": python.ge}
_DIGITS = Context(prec=1000)
_SINGLES = (1.2e-38, 3.4e38)
_INTEGERS = (-(2**127), 2**127 - 1)


def compared(sql: str, operator: str, numbers: Sequence[Exact], column: Column, dialect: Dialect) -> str:
    """`sql` has the type of `column`. It is not true of NULL. `between` leaves out its ends, as in DQDL."""
    if operator.endswith("between"):
        signs, joint = ((">", "<"), " AND ") if operator == "between" else (("<=", ">="), " OR ")
        ends = (compared(sql, sign, [end], column, dialect) for sign, end in zip(signs, numbers, strict=True))
        return f"({joint.join(ends)})"
    step, least, greatest = _values_of(column, dialect)
    always, never = f"{sql} IS NOT NULL", "1 = 0"
    if operator in _ORDERS:
        [number] = numbers
        if step:  # among whole numbers, x > 0.5 is x > 0, and x >= 0.5 is x >= 1
            number = (math.floor if operator in (">", "<=") else math.ceil)(number / step) * step
        if not least <= number <= greatest:
            return always if _ORDERS[operator](0, number) else never
        return f"{sql} {operator} {_literal(number, column, dialect)}"
    possible = [number for number in numbers if least <= number <= greatest and not (step and number % step)]
    literals, is_wanted = [_literal(number, column, dialect) for number in possible], operator in ("=", "in")
    if not literals:
        return never if is_wanted else always
    if operator.endswith("in"):
        return f"{sql} {operator.upper()} ({', '.join(literals)})"
    return f"{sql} {'=' if is_wanted else '<>'} {literals[0]}"


def _values_of(column: Column, dialect: Dialect) -> tuple[Fraction | None, Exact, Exact]:
    """The step between the values that the column can hold, if it has one, and bounds on them."""
    if dialect.enforces_types and column.kind == "integer":
        return Fraction(1), *((0, 2**128 - 1) if column.type == "uhugeint" else _INTEGERS)
    if dialect.enforces_types and (digits := digits_of(column)):
        precision, step = digits[0], Fraction(1, 10 ** digits[1])
        greatest = (10**precision - 1) * step
        return step, -greatest, greatest
    return None, -math.inf, math.inf


def _literal(number: Exact, column: Column, dialect: Dialect) -> str:
    ratio = Fraction(number)
    decimal = _DIGITS.divide(Decimal(ratio.numerator), ratio.denominator)
    is_short = len(decimal.as_tuple().digits) <= 15
    if column.type == dialect.single and _SINGLES[0] < abs(ratio) < _SINGLES[1]:
        # A 4-byte float column holds no 0.1, so the literal is rounded as the column's values were.
        return f"CAST('{float(number)!r}' AS {column.type})"
    if column.kind == "float" and not (is_short and -15 < decimal.adjusted() < 15):
        return f"{float(number):.17e}"  # not every engine turns a long decimal into the nearest float
    if not is_short and digits_of(column) and dialect.enforces_types:  # bare, it may be read as a float, or refused
        return f"CAST('{decimal:f}' AS {column.type.partition(' unsigned')[0]})"
    return f"{decimal:f}" if decimal == ratio else dialect.literal(float(number))
