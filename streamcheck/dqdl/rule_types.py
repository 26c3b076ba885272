"""What a rule type is, and the two decorators with which the modules in `rules` define one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from streamcheck.checks.item import Item
from streamcheck.dqdl.errors import RuleError
from streamcheck.dqdl.rule_context import RuleContext
from streamcheck.dqdl.statistic import RuleStatistic, item_for
from streamcheck.dqdl.syntax import OperandKind

Compiler: TypeAlias = Callable[[RuleContext], Item]
Formula: TypeAlias = Callable[[RuleContext], RuleStatistic]

MANY = 1000


@dataclass(frozen=True)
class RuleType:
    """Put it above the function that compiles such a rule, which may raise RuleError."""

    name: str
    example: str
    """What follows the name in a typical rule. Error messages show it."""
    parameters: tuple[int, int] = (1, 1)
    """The fewest and the most."""
    kinds: tuple[OperandKind, ...] = ()
    """The kinds of condition that it takes; none for a yes/no rule."""
    where: bool = False
    threshold: bool = False
    statistics: Callable[[RuleContext], list[RuleStatistic]] | None = None
    """What it measures with no condition: as an analyzer, or in DetectAnomalies."""
    analyzer_only: bool = False

    def __call__(self, compiler: Compiler) -> Compiler:
        RULE_TYPES[self.name], COMPILERS[self.name] = self, compiler
        return compiler


RULE_TYPES: dict[str, RuleType] = {}
COMPILERS: dict[str, Compiler] = {}


def statistic_rule(
    name: str, example: str, parameters: tuple[int, int] = (1, 1), *, where: bool = False
) -> Callable[[Formula], Formula]:
    """For the usual rule type, which holds one statistic to its condition. Put it above the statistic's function."""

    def register(statistic: Formula) -> Formula:
        rule_type = RuleType(name, example, parameters, ("number",), where, statistics=lambda rule: [statistic(rule)])
        rule_type(lambda context: item_for(context, statistic(context), context.condition))
        return statistic

    return register


def statistics_of(context: RuleContext) -> list[RuleStatistic]:
    """What a rule type measures, given only its parameters. Raises RuleError."""
    if statistics := RULE_TYPES[context.rule.type].statistics:
        return statistics(context)
    raise RuleError(f"{context.rule.type} measures nothing without a condition")
