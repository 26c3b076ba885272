import math
from fractions import Fraction

import pytest

from streamcheck.dqdl.conditions import TooLittleHistory, bounds, defies_precedence, history_needed
from streamcheck.dqdl.errors import RuleError
from streamcheck.dqdl.parser import parse
from streamcheck.metrics.comparisons import holds

HISTORY = [10, 40, 20, 30]  # the newest first


def condition(text):
    return parse(f"Rules = [ RowCount {text} ]").rules[0].condition


@pytest.mark.parametrize(
    ("expression", "needs", "value"),
    [
        ("2 + 1 * 3 - 4", 0, 5),
        ("8.0 * (5.0 - (1.0 + (4.0 / 2.0)))", 0, 16),
        ("0.1 + 0.2", 0, Fraction(3, 10)),
        ("last()", 1, 10),
        ("last(1) -1", 1, 9),
        ("avg(last(3))", 3, Fraction(70, 3)),
        ("avg(last(9))", 9, 25),
        ("median(last(4))", 4, 25),
        ("max(last(3)) - min(last(2))", 3, 30),
        ("max(last(1), 15)", 1, 15),
        ("sum(last(2))", 2, 50),
        ("std(last(2))", 2, 15),
        ("abs(last() - 25)", 1, 15),
        ("index(last(4), 2)", 4, 20),
    ],
)
def test_expressions(expression, needs, value):
    assert history_needed(condition(f"= {expression}")) == needs
    assert bounds(condition(f"= {expression}"), HISTORY) == [value]


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        ("average(last(3))", "unknown function"),
        ("last(3)", "is a list"),
        ("last(3) * 2", "is a list"),
        ("abs(last(3))", "is a list"),
        ("avg(last(0))", "from 1 to 1000"),
        ("avg(last(2.5))", "from 1 to 1000"),
        ("avg(last(1001))", "from 1 to 1000"),
        ("index(last(3), 3)", "from 0 to k - 1"),
        ("avg()", "one argument"),
        ("NULL", "only with numbers"),
    ],
)
def test_what_can_never_be_worked_out(expression, complaint):
    with pytest.raises(RuleError, match=complaint):
        history_needed(condition(f"= {expression}"))


@pytest.mark.parametrize(("expression", "history"), [("last()", []), ("index(last(7), 6)", HISTORY)])
def test_too_little_history(expression, history):
    with pytest.raises(TooLittleHistory):
        bounds(condition(f"> {expression}"), history)


def test_division_by_zero_is_an_error():
    with pytest.raises(RuleError, match="divides by zero"):
        bounds(condition("> 1 / last()"), [0])


def test_between_excludes_its_ends():
    assert [holds("between", value, [1, 3]) for value in (1, 2, 3)] == [False, True, False]
    assert [holds("not between", value, [1, 3]) for value in (1, 2, 3)] == [True, False, True]


@pytest.mark.parametrize("operator", ["=", "!=", "<", ">=", "not in", "not between"])
def test_nan_meets_no_condition(operator):
    assert not holds(operator, math.nan, [1, 2])


@pytest.mark.parametrize(
    ("expression", "differs"),
    [("1 - 2 * 3", True), ("abs(1 + 2 / 3)", True), ("1 * 2 - 3", False), ("1 - (2 * 3)", False), ("1 * 2 / 3", False)],
)
def test_spots_arithmetic_that_reads_two_ways(expression, differs):
    assert defies_precedence(condition(f"> {expression}").operands[0]) == differs
