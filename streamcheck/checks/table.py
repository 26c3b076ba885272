"""The `table` check: statements that must be true, of every row or of all rows together."""

from dataclasses import replace

from streamcheck.checks.context import CheckContext
from streamcheck.checks.item import Evidence, Item, Verdict, passes_if
from streamcheck.config.checks import TableCheck, TableRule
from streamcheck.config.templates import without_tags
from streamcheck.engines.user_sql import bracketed, level_of
from streamcheck.metrics.base import Metric
from streamcheck.metrics.counts import Count, Share
from streamcheck.metrics.predicates import Fails, Holds
from streamcheck.metrics.queries import Answers, expression_metric
from streamcheck.values.numbers import count_of


def compile_table(spec: TableCheck, context: CheckContext) -> list[Item]:
    return [_item(spec, context, name, rule) for name, rule in spec.checks.items()]


def _item(spec: TableCheck, context: CheckContext, name: str, rule: TableRule) -> Item:
    source = context.rows(spec.table, spec.partition_clause, rule.partition_clause)
    condition, rows = context.template(rule.check_statement), Count(source)
    level = "unknown" if "{%" in condition.text else level_of(without_tags(condition.text, "1"), context.dialect)
    metric: Metric = Answers(source, condition)
    if level == "row":
        metric = Share(source, Holds(condition))
    elif level == "aggregate":
        as_number = f"CASE WHEN {bracketed(condition.text)} THEN 1 ELSE 0 END"
        metric = expression_metric(source, replace(condition, text=as_number))

    def judge(evidence: Evidence) -> Verdict:
        measured, row_count, text = evidence.value(metric), evidence.value(rows), evidence.render(condition)
        true, answers = (measured, 1) if level == "aggregate" else measured
        if not answers or (not row_count and spec.accept_none):
            return Verdict(passes_if(spec.accept_none), "there are no rows to check", expected=text)
        if level != "row" and answers == 1:
            return Verdict(passes_if(true), f"{text} is {'true' if true else 'not true'}", true, text)
        false = answers - true
        if not false:
            return Verdict("pass", f"{text} is true of {count_of(answers, 'row')}", 0, text)
        offenders = Count(source, Fails(Holds(condition))) if level == "row" else None
        message = f"{text} is not true of {false:,} of {count_of(answers, 'row')}"
        return Verdict("fail", message, false, text, failed_rows=false, offenders=offenders)

    return context.item(name, [metric, rows], judge)
