"""From a `dqdl` check to its items: one for each top-level rule and each analyzer."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from streamcheck.checks.context import CheckContext
from streamcheck.checks.item import Evidence, Item, Verdict
from streamcheck.config.checks import DqdlCheck
from streamcheck.dqdl.analyzers import analyzer_item
from streamcheck.dqdl.composite import composite_item
from streamcheck.dqdl.errors import RuleError
from streamcheck.dqdl.library import rulesets_of
from streamcheck.dqdl.review import doubts_about
from streamcheck.dqdl.rule_context import RuleContext
from streamcheck.dqdl.rule_types import rule_item
from streamcheck.dqdl.syntax import Composite, Rule
from streamcheck.measure.definitions import definition
from streamcheck.measure.errors import MeasureError, NoColumn
from streamcheck.measure.metrics import Aggregate
from streamcheck.measure.scope import Scope


def compile_dqdl(spec: DqdlCheck, context: CheckContext) -> list[Item]:
    """Raises ConfigError for text that is not DQDL. A rule that parses but makes no sense ends as `error`."""
    items = []
    for ruleset in rulesets_of(spec, context.config.rulesets).values():
        items += [_top_level(rule, spec, context) for rule in ruleset.rules]
        items += [_leaf(RuleContext(context, rule, spec.references), analyzer_item) for rule in ruleset.analyzers]
    return items


def _top_level(rule: Rule | Composite, spec: DqdlCheck, context: CheckContext) -> Item:
    if isinstance(rule, Composite):
        return composite_item(rule, [_top_level(operand, spec, context) for operand in rule.operands], context)
    return _leaf(RuleContext(context, rule, spec.references), _rule)


def _rule(context: RuleContext) -> Item:
    item, doubts = rule_item(context), list(doubts_about(context.rule))

    def judge(evidence: Evidence) -> Verdict:
        try:
            verdict = item.judge(evidence)
        except NoColumn as error:  # as in Glue, a column that is missing or of the wrong type is the data's fault
            return Verdict("fail", str(error))
        return replace(verdict, message="; ".join([verdict.message, *doubts])) if doubts else verdict

    return replace(item, judge=judge)


def _leaf(context: RuleContext, compiler: Callable[[RuleContext], Item]) -> Item:
    try:
        return compiler(context)
    except RuleError as error:
        verdict = Verdict("error", str(error))
        return context.item([Unworkable(context.source, f"{context.rule.text[:80]}: {error}")], lambda _: verdict, "")


@definition("Unworkable(source, reason)")
class Unworkable(Aggregate):
    """Stands for a rule that can never be judged, so that `explain` and `validate --connect` report it."""

    reason: str

    def expressions(self, scope: Scope) -> Sequence[str]:
        raise MeasureError(self.reason)
