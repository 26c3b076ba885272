"""DetectAnomalies: another rule type's metric, against a forecast from its own history."""

from dataclasses import replace

from streamcheck.checks.anomaly.detector import EXPECTED, Detector
from streamcheck.checks.item import Evidence, Item, Point, Verdict
from streamcheck.dqdl.errors import NoValue, RuleError
from streamcheck.dqdl.rule_context import RuleContext
from streamcheck.dqdl.rule_types import MANY, RULE_TYPES, RuleType, statistics_of
from streamcheck.dqdl.statistic import RuleStatistic, applicable, named_values
from streamcheck.dqdl.wording import in_words
from streamcheck.metrics.base import Metric
from streamcheck.metrics.comparisons import NumberIs
from streamcheck.metrics.counts import Count, Share
from streamcheck.metrics.distribution import Commonest, Mix
from streamcheck.metrics.predicates import Fails, IsNull
from streamcheck.values.errors import did_you_mean
from streamcheck.values.messages import WORST_FIRST
from streamcheck.values.numbers import exact, is_finite, share, show
from streamcheck.values.paths import overlaps

# These are noisier on a date with few rows.
_SHARES = ("Completeness", "Uniqueness", "UniqueValueRatio", "Distribution")
_AVERAGES = ("Mean", "StandardDeviation", "Variance", "Entropy", "ColumnCorrelation")
# Factors on the smallest change that can alarm. The mix of values shifts all the time; any change of schema matters.
_SLACK = {"Distribution": 3, "ColumnCount": 0}
_MOST_EDGES = 20


@RuleType("DetectAnomalies", '"Mean" "amount"', parameters=(1, MANY))
def detect_anomalies(context: RuleContext) -> Item:
    inner = _inner_rule(context)
    kind = inner.rule.type
    detector = Detector.of("", context.check, is_row_count=kind == "RowCount")
    tolerance = replace(detector.tolerance, slack=detector.tolerance.slack * _SLACK.get(kind, 1))
    detector, rows = replace(detector, tolerance=tolerance), Count(context.source)
    with_rows = (_of_a_mix if kind == "Distribution" else _of_statistics)(inner, detector)

    def judge(evidence: Evidence) -> Verdict:
        if verdict := detector.verdict_if_empty(evidence, rows):
            return verdict if kind == "RowCount" else Verdict(verdict.status, verdict.message)
        return with_rows.judge(evidence)

    metrics = [*with_rows.metrics, rows] if rows.source.has_rows else with_rows.metrics
    lookbacks, forecasts = map(detector.lookback, metrics), detector.weight * with_rows.forecasts
    return context.item(metrics, judge, EXPECTED, lookbacks=lookbacks, forecasts=forecasts)


def _of_statistics(context: RuleContext, detector: Detector) -> Item:
    if tag := next((tag for tag in ("edges", "hideValues") if tag in context.rule.tags), None):
        raise RuleError(f'{tag} goes with "Distribution" only')
    statistics, rows = statistics_of(context), Count(context.source)

    def judge(evidence: Evidence) -> Verdict:
        suitable = applicable(statistics, evidence.value)
        verdicts = {each.name: _verdict_on(each, rows, context, detector, evidence) for each in suitable}
        return replace(_worst(verdicts), metrics=named_values(statistics, evidence.value))

    metrics = [metric for statistic in statistics for metric in statistic.metrics]
    return context.item(metrics, judge, EXPECTED, forecasts=len(statistics))


def _of_a_mix(context: RuleContext, detector: Detector) -> Item:
    hides_values = context.flag("hideValues") or overlaps(context.column, context.check.dataset.private)
    mix, edges = Commonest(context.source, context.column, hides_values), _below_edges(context)

    def judge(evidence: Evidence) -> Verdict:
        from streamcheck.checks.anomaly.mix import verdict_on_mix  # numpy is slow to import

        of_values = verdict_on_mix(replace(detector, name=mix.column), evidence, mix)
        if not Mix(*evidence.value(mix)).rows:
            return of_values
        of_edges = {edge.name: _verdict_on(edge, edge.metrics[0], context, detector, evidence) for edge in edges}
        worst = _worst({mix.column: of_values, **of_edges})
        failed = (of_values.value or 0) + sum(verdict.status == "fail" for verdict in of_edges.values())
        value = None if worst.status == "skip" else failed
        metrics = named_values(edges, evidence.value)
        return Verdict(
            worst.status, worst.message, value, metrics=metrics, metric=worst.metric or mix, findings=worst.findings
        )

    return context.item([*(edge.metrics[0] for edge in edges), mix], judge, EXPECTED, forecasts=len(edges) + 1)


def _verdict_on(
    statistic: RuleStatistic, counted: Metric, context: RuleContext, detector: Detector, evidence: Evidence
) -> Verdict:
    named = replace(detector, name=in_words(statistic.name), is_volume=statistic.is_volume)
    named = replace(named, is_share=context.rule.type in _SHARES)
    try:
        value = statistic.value(evidence.value)
    except NoValue as reason:
        return Verdict("fail", str(reason))
    rows = _rows_behind(detector, evidence, context.rule.type, counted)
    history = statistic.history(evidence, detector.seasonality.points, detector.seasonality.every)
    verdict = named.verdict(evidence, statistic.metrics[0], value, history, rows)
    verdict.metric = statistic.metrics[0]
    return verdict


def _worst(verdicts: dict[str, Verdict]) -> Verdict:
    worst = min(verdicts.values(), key=lambda verdict: WORST_FIRST.index(verdict.status))
    told = [(name, each) for name, each in verdicts.items() if each.status == worst.status]
    return replace(worst, message="; ".join(each.message for _, each in told), findings=told)


def _rows_behind(detector: Detector, evidence: Evidence, kind: str, counted: Metric) -> list[Point]:
    """On the date, and then on earlier ones. `counted` is a Count, or a Share of the rows that matter."""
    if kind not in _AVERAGES and kind not in _SHARES:
        return []
    points = [Point(evidence.partition, evidence.value(counted)), *evidence.history(detector.lookback(counted))]
    # Each repeat makes two rows non-unique, so the rows are not independent draws.
    each = 2 if kind == "Uniqueness" else 1
    return [Point(date, float(value[1] if isinstance(counted, Share) else value) / each) for date, value in points]


def _below_edges(context: RuleContext) -> list[RuleStatistic]:
    """The share of a column's numbers that lie below each of the rule's `edges`."""
    statistics: list[RuleStatistic] = []
    for text in context.tag("edges").replace(",", " ").split():
        edge = exact(text)
        if edge is None or not is_finite(edge) or len(statistics) == _MOST_EDGES:
            raise RuleError(f'edges takes up to {_MOST_EDGES} numbers, as in "0, 10, 100"')
        below = Share(context.source, NumberIs(context.column, "<", (edge,)), Fails(IsNull(context.column)))
        name = context.name(f"ShareBelow({show(edge)})")
        statistics.append(RuleStatistic(name, (below,), lambda counts: share(*counts)))
    return statistics


def _inner_rule(context: RuleContext) -> RuleContext:
    """The rule that the parameters name. Glue's guide spells CustomSql both ways."""
    written, *parameters = context.rule.parameters
    kind = "CustomSql" if written == "CustomSQL" else written
    if kind not in RULE_TYPES:
        raise RuleError(f"DetectAnomalies takes a rule type first, not '{written}'{did_you_mean(written, RULE_TYPES)}")
    (fewest, most), example = RULE_TYPES[kind].parameters, RULE_TYPES[kind].example
    if not fewest <= len(parameters) <= most:
        raise RuleError(f"wrong number of parameters for {kind}, which is written {kind} {example}")
    return replace(context, rule=replace(context.rule, type=kind, parameters=tuple(parameters)))
