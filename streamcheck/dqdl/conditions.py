"""Checking and working out the expressions in a condition, such as `avg(last(7)) * 0.8`."""

import operator
import re
import statistics
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, TypeGuard

from streamcheck.dqdl.errors import RuleError
from streamcheck.dqdl.syntax import Arithmetic, Condition, FunctionCall, Operand
from streamcheck.values.errors import did_you_mean
from streamcheck.values.numbers import Exact, exact

LONGEST_HISTORY = 1000
_SUMMARIES: dict[str, Callable[[list[Any]], Any]] = {
    "avg": lambda values: _divide(sum(values), len(values)),
    "median": lambda values: _divide(statistics.median_low(values) + statistics.median_high(values), 2),
    "min": min,
    "max": max,
    "sum": sum,
    "std": lambda values: exact(statistics.pstdev(values)),
}
_FUNCTIONS = ("last", "index", "abs", *_SUMMARIES)


class TooLittleHistory(Exception):
    """The condition needs earlier values that do not exist yet, so the rule is skipped."""


def bounds(condition: Condition, history: Sequence[Exact] = ()) -> list[Exact]:
    """The condition's operands as numbers. `history` holds the metric's earlier values, the newest first."""
    return [_values(operand, history)[0] for operand in condition.operands]


def history_needed(condition: Condition) -> int:
    """How many earlier values the condition looks at. Raises a RuleError if it could never be worked out."""
    return max(_check_number(operand) for operand in condition.operands)


def defies_precedence(operand: Operand) -> bool:
    """Whether working from left to right gives another reading than multiplying and dividing first."""
    if isinstance(operand, Arithmetic) and re.search(r"[+-][*/]", operand.signs):
        return True
    return isinstance(operand, Arithmetic | FunctionCall) and any(map(defies_precedence, operand.arguments))


def _check_number(operand: Operand) -> int:
    if isinstance(operand, Fraction):
        return 0
    if isinstance(operand, Arithmetic):
        return max(map(_check_number, operand.arguments))
    if not isinstance(operand, FunctionCall):
        raise RuleError("a metric can be compared only with numbers, and NULL is not one")
    name, arguments = operand.name, operand.arguments
    if name not in _FUNCTIONS:
        hint = did_you_mean(name, _FUNCTIONS) or f"; the functions are {', '.join(_FUNCTIONS)}"
        raise RuleError(f"unknown function '{name}'{hint}")
    if name == "last":
        if (count := _count_of_last(operand)) > 1:
            raise RuleError(f"last({count}) is a list; make it a number, as in avg(last({count}))")
        return 1
    if name == "index":
        count = _count_of_last(arguments[0]) if len(arguments) == 2 and _is_last(arguments[0]) else 0
        if not (count and _is_whole(arguments[1], below=count)):
            raise RuleError("index takes last(k) and a position from 0 to k - 1, as in index(last(7), 6)")
        return count
    if not arguments or (name == "abs" and len(arguments) > 1):
        raise RuleError(f"{name} takes one argument")
    takes_lists = name != "abs"
    return max(_count_of_last(each) if takes_lists and _is_last(each) else _check_number(each) for each in arguments)


def _is_last(operand: Operand) -> TypeGuard[FunctionCall]:
    return isinstance(operand, FunctionCall) and operand.name == "last"


def _is_whole(operand: Operand, *, below: int) -> bool:
    return isinstance(operand, Fraction) and operand.denominator == 1 and 0 <= operand < below


def _count_of_last(call: FunctionCall) -> int:
    count, *extra = call.arguments or (Fraction(1),)
    if extra or not isinstance(count, Fraction) or not _is_whole(count - 1, below=LONGEST_HISTORY):
        raise RuleError(f"last takes a whole number from 1 to {LONGEST_HISTORY}")
    return int(count)


def _values(operand: Operand, history: Sequence[Exact]) -> list[Exact]:
    """What an expression that has passed `history_needed` comes to: one number, or several for `last(k)`."""
    if isinstance(operand, Fraction):
        return [operand]
    if isinstance(operand, Arithmetic):
        result = _values(operand.arguments[0], history)[0]
        for sign, right in zip(operand.signs, operand.arguments[1:], strict=True):
            result = _ARITHMETIC[sign](result, _values(right, history)[0])
        return [result]
    assert isinstance(operand, FunctionCall)
    if operand.name == "last":
        if not history:
            raise TooLittleHistory("there is no earlier partition to compare with yet")
        return list(history[: _count_of_last(operand)])
    values = [value for argument in operand.arguments for value in _values(argument, history)]
    if operand.name == "abs":
        return [values[0] if values[0] >= 0 else -values[0]]
    if operand.name == "index":
        position = int(values.pop())
        if position >= len(values):
            raise TooLittleHistory(f"this needs {position + 1} earlier partitions, and only {len(values)} exist yet")
        return [values[position]]
    return [_SUMMARIES[operand.name](values)]


def _divide(dividend: Exact, divisor: Exact) -> Exact:
    if divisor == 0:
        raise RuleError("the condition divides by zero")
    return Fraction(dividend) / Fraction(divisor)


_ARITHMETIC: dict[str, Callable[[Exact, Exact], Exact]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
}
