"""DetectAnomalies: another rule type's metric, against a forecast from its own history."""

from dataclasses import replace
from typing import Any

from streamcheck.checks.anomaly.settings import Basis
from streamcheck.checks.anomaly.watch import EXPECTED, Watch
from streamcheck.checks.item import Evidence, Item, Point, Verdict
from streamcheck.dqdl.conditions import is_finite
from streamcheck.dqdl.errors import NoValue, RuleError
from streamcheck.dqdl.measures.numbers import NumberIs
from streamcheck.dqdl.rule_context import RuleContext
from streamcheck.dqdl.rule_types import statistics_of
from streamcheck.dqdl.signatures import SIGNATURES
from streamcheck.dqdl.statistic import Statistic, applicable, named_values
from streamcheck.measure.metrics import Commonest, Count, Metric, Share
from streamcheck.measure.predicates import Fails, IsNull
from streamcheck.values.errors import did_you_mean
from streamcheck.values.numbers import exact, share, show

_WORST_FIRST = ("fail", "pass", "skip")
# These are noisier on a date with few rows.
_SHARES = ("Completeness", "Uniqueness", "UniqueValueRatio", "Distribution")
_AVERAGES = ("Mean", "StandardDeviation", "Variance", "Entropy", "ColumnCorrelation")
# The mix of values shifts with every promotion and storm, so more of a change is slight. No change of schema is.
_SLACK = {"Distribution": 3, "ColumnCount": 0}
_MOST_EDGES = 20


def detect_anomalies(context: RuleContext) -> Item:
    """Raises RuleError."""
    watched, rows = _watched(context), Count(context.source)
    kind = watched.rule.type
    mix = Commonest(context.source, watched.column, context.flag("hideValues")) if kind == "Distribution" else None
    if not mix and (tag := next((tag for tag in ("edges", "hideValues") if tag in context.rule.tags), None)):
        raise RuleError(f'{tag} goes with "Distribution" only')
    statistics = _below_edges(watched) if mix else statistics_of(watched)
    is_row_count = kind == "RowCount"
    watch = Watch.of("", context.check, is_row_count=is_row_count)
    watch = replace(watch, tolerance=replace(watch.tolerance, slack=watch.tolerance.slack * _SLACK.get(kind, 1)))

    def verdict_on(statistic: Statistic, evidence: Evidence) -> Verdict:
        named = replace(watch, name=statistic.name.removeprefix(watched.name("")).removeprefix("Dataset.*."))
        try:
            value = statistic.value(evidence)
        except NoValue as reason:
            return Verdict("fail", str(reason))
        basis = _basis(watch, evidence, kind, statistic.metrics[0] if mix else rows)
        return named.verdict(evidence, value, statistic.history(evidence, watch.rhythm.points), basis)

    def judge(evidence: Evidence) -> Verdict:
        verdict = watch.verdict_if_empty(evidence, rows)
        if verdict:
            return verdict if is_row_count else Verdict(verdict.status, verdict.message)
        verdicts = []
        if mix:
            from streamcheck.checks.anomaly.mix import verdict_on_mix  # numpy is slow to import

            verdicts.append(verdict_on_mix(replace(watch, name=mix.column), evidence, mix))
        if not mix or evidence.value(mix)[0]:
            verdicts += [verdict_on(statistic, evidence) for statistic in applicable(statistics, evidence)]
        worst = min(verdicts, key=lambda verdict: _WORST_FIRST.index(verdict.status))
        message = "; ".join(verdict.message for verdict in verdicts if verdict.status == worst.status)
        if mix and worst.value is not None and worst.status != "skip":
            failed_edges = sum(verdict.status == "fail" for verdict in verdicts[1:])
            worst = Verdict(worst.status, message, (verdicts[0].value or 0) + failed_edges)
        return replace(worst, message=message, metrics=named_values(statistics, evidence))

    metrics: list[Metric] = [metric for statistic in statistics for metric in statistic.metrics]
    metrics += [mix] if mix else []
    metrics += [rows] * rows.source.has_rows
    lookbacks = map(watch.lookback, metrics)
    forecasts = watch.weight * (len(statistics) + bool(mix))
    return context.item(metrics, judge, EXPECTED, lookbacks=lookbacks, forecasts=forecasts)


def _basis(watch: Watch, evidence: Evidence, kind: str, counted: Metric) -> Basis | None:
    """`counted` is a Count, or a Share of the rows that matter."""
    if kind not in _AVERAGES and kind not in _SHARES:
        return None

    def draws(value: Any) -> float:
        # Uniqueness is lost two rows at a time.
        return float(value[1] if isinstance(counted, Share) else value) / (2 if kind == "Uniqueness" else 1)

    earlier = [Point(date, draws(value)) for date, value in evidence.history(watch.lookback(counted))]
    return Basis(draws(evidence.value(counted)), watch.series(evidence.partition, earlier), is_share=kind in _SHARES)


def _below_edges(context: RuleContext) -> list[Statistic]:
    """The share of a column's numbers that lie below each of the rule's `edges`."""
    statistics: list[Statistic] = []
    for text in context.tag("edges").replace(",", " ").split():
        edge = exact(text)
        if edge is None or not is_finite(edge) or len(statistics) == _MOST_EDGES:
            raise RuleError(f'edges takes up to {_MOST_EDGES} numbers, as in "0, 10, 100"')
        below = Share(context.source, NumberIs(context.column, "<", (edge,)), Fails(IsNull(context.column)))
        statistics.append(Statistic(context.name(f"ShareBelow({show(edge)})"), (below,), lambda counts: share(*counts)))
    return statistics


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
