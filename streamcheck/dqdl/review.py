"""What parses but is unlikely to do what its author means. Glue accepts all of it, so these are only warnings."""

from collections.abc import Iterator

from streamcheck.checks.item import CheckContext
from streamcheck.config.checks import DqdlCheck
from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config
from streamcheck.dqdl.analyzers import analyzer_item
from streamcheck.dqdl.conditions import defies_precedence
from streamcheck.dqdl.errors import RuleError, UnknownAlias
from streamcheck.dqdl.library import rulesets_of
from streamcheck.dqdl.rule_context import RuleContext
from streamcheck.dqdl.rule_types import rule_item
from streamcheck.dqdl.syntax import Rule, Ruleset
from streamcheck.values.errors import did_you_mean

_FILE_TAGS = ("recentFiles", "uriRegex", "filterOrder", "failFast", "matchFileName", "hashAlgorithm", "dataFrame")
_TAGS = ("ignoreCase", "format", "timeZone", "bins", "rebin", "edges", "hideValues", *_FILE_TAGS)


def doubts_about(rule: Rule) -> Iterator[str]:
    for condition in filter(None, (rule.condition, rule.threshold)):
        if any(map(defies_precedence, condition.operands)):
            yield f"DQDL works out '{condition.text}' from left to right, not * and / first: add parentheses"
    for tag in rule.tags:
        if tag not in _TAGS:
            yield f"`with {tag}` has no effect{did_you_mean(tag, (*_TAGS, 'threshold'))}"


def review(ruleset: Ruleset) -> Iterator[str]:
    """A line for each rule that would be doubtful on any dataset."""
    check = DqdlCheck.model_validate({"type": "dqdl", "ruleset": "any"})
    return _review(ruleset, CheckContext(Config(), Dataset(files="*"), check), None)


def review_check(spec: DqdlCheck, context: CheckContext) -> Iterator[str]:
    for origin, ruleset in rulesets_of(spec, context.config.rulesets).items():
        yield from (f"{origin}, {warning}" for warning in _review(ruleset, context, spec.references))


def _review(ruleset: Ruleset, context: CheckContext, references: dict[str, str] | None) -> Iterator[str]:
    rules = [(leaf, rule_item) for rule in ruleset.rules for leaf in rule.leaves()]
    for rule, compiler in (*rules, *((analyzer, analyzer_item) for analyzer in ruleset.analyzers)):
        warnings = list(doubts_about(rule))
        try:
            compiler(RuleContext(context, rule, references or {}))
        except RuleError as error:
            if references is not None or not isinstance(error, UnknownAlias):
                warnings.append(f"{rule.type} will end as `error`: {error}")
        yield from (f"line {rule.line}: {warning}" for warning in warnings)
