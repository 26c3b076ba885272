"""DetectAnomalies: another rule type's metric, against a forecast from its own history."""

from dataclasses import replace

from streamcheck.checks.anomaly.mix import verdict_on_mix
from streamcheck.checks.anomaly.watch import EXPECTED, Watch
from streamcheck.checks.item import Evidence, Item, Verdict
from streamcheck.dqdl.errors import NoValue, RuleError
from streamcheck.dqdl.rule_context import RuleContext
from streamcheck.dqdl.rule_types import statistics_of
from streamcheck.dqdl.signatures import SIGNATURES
from streamcheck.dqdl.statistic import Statistic, applicable, named_values
from streamcheck.measure.metrics import Commonest, Count
from streamcheck.values.errors import did_you_mean

_WORST_FIRST = ("fail", "pass", "skip")
# These are noisier on a date with few rows.
_SHARES = ("Completeness", "Uniqueness", "UniqueValueRatio")
_AVERAGES = ("Mean", "StandardDeviation", "Variance", "Entropy", "ColumnCorrelation")


def detect_anomalies(context: RuleContext) -> Item:
    """Raises RuleError."""
    watched, rows = _watched(context), Count(context.source)
    kind = watched.rule.type
    if kind == "Distribution":
        return _distribution(watched, rows)
    statistics = statistics_of(watched)
    watch = Watch.of("", context.check, is_row_count=statistics[0].metrics == (rows,))
    if kind == "ColumnCount":
        watch = replace(watch, tolerance=replace(watch.tolerance, slack=0))  # no change of schema is slight

    def verdict_on(statistic: Statistic, evidence: Evidence) -> Verdict:
        named = replace(watch, name=statistic.name.rpartition(".")[2])
        try:
            value = statistic.value(evidence)
        except NoValue as reason:
            return Verdict("fail", str(reason))
        basis = None
        if kind in _AVERAGES or kind in _SHARES:
            earlier = [point.value for point in evidence.history(watch.lookback(rows))]
            basis = watch.basis(evidence.value(rows), earlier, is_share=kind in _SHARES)
        return named.verdict(evidence, value, statistic.history(evidence, watch.rhythm.points), basis)

    def judge(evidence: Evidence) -> Verdict:
        verdict = watch.verdict_if_empty(evidence, rows)
        if verdict:
            return verdict if statistics[0].metrics == (rows,) else Verdict(verdict.status, verdict.message)
        verdicts = [verdict_on(statistic, evidence) for statistic in applicable(statistics, evidence)]
        worst = min(verdicts, key=lambda verdict: _WORST_FIRST.index(verdict.status))
        message = "; ".join(verdict.message for verdict in verdicts if verdict.status == worst.status)
        return replace(worst, message=message, metrics=named_values(statistics, evidence))

    metrics = [metric for statistic in statistics for metric in statistic.metrics] + [rows] * rows.source.has_rows
    lookbacks = map(watch.lookback, metrics)
    return context.item(metrics, judge, EXPECTED, lookbacks=lookbacks, forecasts=watch.weight * len(statistics))


def _distribution(context: RuleContext, rows: Count) -> Item:
    values = Commonest(context.source, context.column, context.flag("hideValues"))
    watch = Watch.of(context.column, context.check, is_row_count=False)

    def judge(evidence: Evidence) -> Verdict:
        if verdict := watch.verdict_if_empty(evidence, rows):
            return Verdict(verdict.status, verdict.message)
        return verdict_on_mix(watch, evidence, values)

    lookbacks = map(watch.lookback, (values, rows))
    return context.item([values, rows], judge, EXPECTED, lookbacks=lookbacks, forecasts=watch.weight)


def _watched(context: RuleContext) -> RuleContext:
    """The rule that the parameters name. Glue's guide spells CustomSql both ways."""
    written, *parameters = context.rule.parameters
    kind = "CustomSql" if written == "CustomSQL" else written
    if kind not in SIGNATURES:
        raise RuleError(f"DetectAnomalies takes a rule type first, not '{written}'{did_you_mean(written, SIGNATURES)}")
    signature = SIGNATURES[kind]
    if not signature.fewest <= len(parameters) <= signature.most:
        raise RuleError(f"wrong number of parameters for {kind}, which is written {kind} {signature.example}")
    return replace(context, rule=replace(context.rule, type=kind, parameters=tuple(parameters)))
