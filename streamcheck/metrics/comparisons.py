"""Comparing with a rule's numbers, in Python and in SQL, so that neither side is rounded or overflows."""

import math
import operator
from collections.abc import Sequence
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

from streamcheck.engines.catalogue import NUMERIC, Column
from streamcheck.engines.column_types import (
    PLAIN_NUMBER,
    as_number,
    as_text,
    as_zero_or_one,
    digits_of,
    may_be_nan,
    wide_integer_bits,
    wrong_type,
)
from streamcheck.engines.dialects import Dialect
from streamcheck.engines.errors import MeasureError
from streamcheck.metrics.predicates import OnColumn
from streamcheck.metrics.regex import regex_test
from streamcheck.metrics.statistics import length_of
from streamcheck.readers.definitions import definition
from streamcheck.readers.session import Scope
from streamcheck.values.numbers import Exact, is_nan

_DIGITS = Context(prec=1000)
_SINGLES = (1.2e-38, 3.4e38)
_WHOLE = Column("", "bigint", "integer", "")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def holds(comparison: str, value: Any, operands: Sequence[Any]) -> bool:
    """Compares numbers, or anything else that has an order. NaN meets no condition, not even `!=`."""
    if is_nan(value) or any(map(is_nan, operands)):
        return False
    if comparison in _COMPARISONS:
        return bool(_COMPARISONS[comparison](value, operands[0]))
    inside = operands[0] < value < operands[1] if comparison.endswith("between") else value in operands
    return inside != is_negative(comparison)


def is_negative(comparison: str) -> bool:
    return comparison.startswith(("not ", "!"))


def compared(sql: str, operator: str, numbers: Sequence[Exact], column: Column, dialect: Dialect) -> str:
    """`sql` has the type of `column`. It is not true of NULL. `between` leaves out its ends, as in DQDL."""
    if operator.endswith("between"):
        signs, joint = ((">", "<"), " AND ") if operator == "between" else (("<=", ">="), " OR ")
        ends = (compared(sql, sign, [end], column, dialect) for sign, end in zip(signs, numbers, strict=True))
        return f"({joint.join(ends)})"
    step, least, greatest = _values_of(column, dialect)
    always, never = f"{sql} IS NOT NULL", "1 = 0"
    if operator in _COMPARISONS:
        [number] = numbers
        if step:  # among whole numbers, x > 0.5 is x > 0, and x >= 0.5 is x >= 1
            number = (math.floor if operator in (">", "<=") else math.ceil)(number / step) * step
        if not least <= number <= greatest:
            return always if _COMPARISONS[operator](0, number) else never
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
        bits = wide_integer_bits(column)
        half = 1 << ((bits or dialect.integer_bits) - 1)
        return Fraction(1), *((0, 2 * half - 1) if bits and column.type.startswith("u") else (-half, half - 1))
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
    is_safe = is_short and not dialect.fractions_are_floats
    if not is_safe and digits_of(column) and dialect.enforces_types:  # bare, it may be read as a float, or refused
        return f"CAST('{decimal:f}' AS {dialect.type_in_cast(column.type)})"
    return f"{decimal:f}" if decimal == ratio else dialect.literal(float(number))


@definition("NumberIs(column, operator, numbers)")
class NumberIs(OnColumn):
    """NaN meets no condition. NULL meets only `!=` and `not in`."""

    operator: str
    numbers: tuple[Exact, ...]

    def sql(self, scope: Scope) -> str:
        dialect = scope.dialect
        is_equality = self.operator in ("=", "!=", "in", "not in")
        column = scope.column(self.column) if is_equality else scope.read_as(self.column, "number")
        column = typed = as_number(column, dialect)
        if column.kind in (*NUMERIC, "unknown"):
            value = dialect.only_number.format(column.sql)
        elif column.kind == "boolean":
            value, typed = as_zero_or_one(column, dialect), _WHOLE
        elif column.kind == "text" and is_equality:
            text = as_text(column, dialect)
            is_number = regex_test(text, PLAIN_NUMBER, dialect)
            value = f"CASE WHEN {is_number} THEN CAST({text} AS {dialect.double}) END"
            typed = Column(column.name, "double", "float", value)
            if any(not -(2**53) < number < 2**53 for number in self.numbers):
                raise MeasureError(
                    f"'{column.name}' is text, so put numbers this long in quotes to compare all their digits"
                )
        else:
            raise wrong_type(column, "a number")
        test = compared(value, self.operator, self.numbers, typed, dialect)
        # Wherever an engine sorts NaN, it is not between two numbers.
        if self.operator != "between" and may_be_nan(column, dialect):
            test = f"({test} AND NOT {str(dialect.is_nan).format(column.sql)})"
        return f"({test} OR {value} IS NULL)" if self.operator in ("!=", "not in") else test


@definition("IsZero(column)")
class IsZero(OnColumn):
    def sql(self, scope: Scope) -> str:
        return f"{scope.column(self.column, *NUMERIC).sql} = 0"


@definition("IsNoNumber(column)")
class IsNoNumber(OnColumn):
    """A value in JSON that is not NULL, and spells no number."""

    def sql(self, scope: Scope) -> str:
        return f"({scope.column(self.column).sql} IS NOT NULL AND {scope.column(self.column, *NUMERIC).sql} IS NULL)"


@definition("LengthIs(column, operator, numbers, as_written)")
class LengthIs(OnColumn):
    operator: str
    numbers: tuple[Exact, ...]
    as_written: bool = False

    def sql(self, scope: Scope) -> str:
        length = length_of(self.column, scope, as_written=self.as_written)
        test = compared(length, self.operator, self.numbers, _WHOLE, scope.dialect)
        if self.operator in ("<", "<=") and (byte_length := scope.dialect.quick_byte_length):
            size = byte_length.format(as_text(scope.column(self.column), scope.dialect))
            return f"({compared(size, self.operator, self.numbers, _WHOLE, scope.dialect)} OR {test})"
        return test
