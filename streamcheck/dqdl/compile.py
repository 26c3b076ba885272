"""From a `dqdl` check to its items, one for each top-level rule and analyzer, and to warnings about its rules."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from streamcheck.checks.item import CheckContext, Evidence, Item, Verdict
from streamcheck.config.checks import DqdlCheck
from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.dqdl.conditions import defies_precedence
from streamcheck.dqdl.errors import RuleError, UnknownAlias
from streamcheck.dqdl.library import rulesets_of
from streamcheck.dqdl.rule_context import RuleContext
from streamcheck.dqdl.rules import COMPILERS, RULE_TYPES
from streamcheck.dqdl.rules.analyzers import as_analyzer
from streamcheck.dqdl.syntax import Composite, Rule, Ruleset
from streamcheck.engines.errors import MeasureError, NoColumn, NoFiles, Unavailable
from streamcheck.metrics.base import Unworkable
from streamcheck.values.errors import did_you_mean
from streamcheck.values.messages import ItemStatus

# A composite's status is the first of these that any operand has, so an error counts only if no operand settles it.
_PRECEDENCE: dict[str, tuple[ItemStatus, ...]] = {
    "and": ("fail", "error", "warn", "skip", "pass"),
    "or": ("pass", "error", "skip", "warn", "fail"),
}
_FILE_TAGS = ("recentFiles", "uriRegex", "filterOrder", "failFast", "matchFileName", "hashAlgorithm", "dataFrame")
_TAGS = ("ignoreCase", "format", "timeZone", "bins", "rebin", "edges", "hideValues", *_FILE_TAGS)


def _composite(composite: Composite, operands: Sequence[Item], context: CheckContext) -> Item:
    def judge(evidence: Evidence) -> Verdict:
        verdicts = [(operand, _verdict(operand, evidence)) for operand in operands]
        seen = {verdict.status for _, verdict in verdicts}
        status = next(status for status in _PRECEDENCE[composite.operator] if status in seen)
        told = [(operand, verdict) for operand, verdict in verdicts if verdict.status in (status, "error")]
        # An error says what went wrong, and not in which rule.
        said = (f"{rule.item}: " * (verdict.status == "error") + verdict.message for rule, verdict in told)
        message = "; ".join(dict.fromkeys(said))
        short = [verdict.shortfall for _, verdict in verdicts if verdict.failed]
        shortfall = (all(short) and "error" not in seen) if composite.operator == "and" else any(short)
        failed = next((verdict.operand or (operand, verdict) for operand, verdict in verdicts if verdict.failed), None)
        metrics = _merged([verdict for _, verdict in verdicts])
        findings = [(rule.item, verdict) for rule, verdict in told]
        return Verdict(status, message, metrics=metrics, shortfall=shortfall, operand=failed, findings=findings)

    return context.item(
        composite.text,
        [metric for operand in operands for metric in operand.metrics],
        judge,
        "all pass" if composite.operator == "and" else "at least one passes",
        lookbacks=[lookback for operand in operands for lookback in operand.lookbacks],
        labels=composite.labels,
        forecasts=sum(operand.forecasts for operand in operands),
    )


def _verdict(operand: Item, evidence: Evidence) -> Verdict:
    try:
        return operand.judge(evidence)
    except (Unavailable, NoFiles):
        raise  # these are about the whole run
    except MeasureError as error:
        return Verdict("error", str(error))


def _merged(verdicts: Sequence[Verdict]) -> dict[str, Any]:
    """Operands with different filters may give one name different values; the later ones are numbered."""
    merged: dict[str, Any] = {}
    for number, verdict in enumerate(verdicts, 1):
        for name, value in verdict.metrics.items():
            merged[name if merged.get(name, value) == value else f"{name} ({number})"] = value
    return merged


def compile_dqdl(spec: DqdlCheck, context: CheckContext) -> list[Item]:
    """Raises ConfigError for text that is not DQDL. A rule that parses but makes no sense ends as `error`."""
    items = []
    for ruleset in rulesets_of(spec, context.config.rulesets).values():
        items += [_top_level(rule, spec, context) for rule in ruleset.rules]
        items += [_leaf(RuleContext(context, spec, rule), _analyzer) for rule in ruleset.analyzers]
    return items


def _top_level(rule: Rule | Composite, spec: DqdlCheck, context: CheckContext) -> Item:
    if isinstance(rule, Composite):
        return _composite(rule, [_top_level(operand, spec, context) for operand in rule.operands], context)
    return _leaf(RuleContext(context, spec, rule), _rule)


def _analyzer(context: RuleContext) -> Item:
    name = context.rule.type
    return (COMPILERS[name] if RULE_TYPES[name].analyzer_only else as_analyzer)(context)


def _rule(context: RuleContext) -> Item:
    item, doubts = COMPILERS[context.rule.type](context), list(_doubts_about(context.rule))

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


def _doubts_about(rule: Rule) -> Iterator[str]:
    for condition in filter(None, (rule.condition, rule.threshold)):
        if any(map(defies_precedence, condition.operands)):
            yield f"DQDL works out '{condition.text}' from left to right, not * and / first: add parentheses"
    for tag in rule.tags:
        if tag not in _TAGS:
            yield f"`with {tag}` has no effect{did_you_mean(tag, (*_TAGS, 'threshold'))}"


def review(ruleset: Ruleset) -> Iterator[str]:
    """Warnings about rules that Glue accepts but that are probably mistakes, whatever the dataset."""
    spec = DqdlCheck.model_validate({"type": "dqdl", "ruleset": "any"})
    return _review(ruleset, spec, CheckContext(Config(), Dataset(files="*"), spec), knows_aliases=False)


def review_check(spec: DqdlCheck, context: CheckContext) -> Iterator[str]:
    for origin, ruleset in rulesets_of(spec, context.config.rulesets).items():
        yield from (f"{origin}, {warning}" for warning in _review(ruleset, spec, context))


def _review(ruleset: Ruleset, spec: DqdlCheck, context: CheckContext, *, knows_aliases: bool = True) -> Iterator[str]:
    rules = [(leaf, _rule) for rule in ruleset.rules for leaf in rule.leaves()]
    for rule, compiler in (*rules, *((analyzer, _analyzer) for analyzer in ruleset.analyzers)):
        warnings = list(_doubts_about(rule))
        try:
            compiler(RuleContext(context, spec, rule))
        except RuleError as error:
            if knows_aliases or not isinstance(error, UnknownAlias):
                warnings.append(f"{rule.type} will end as `error`: {error}")
        yield from (f"line {rule.line}: {warning}" for warning in warnings)
