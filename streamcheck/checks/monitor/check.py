"""Compiling a monitor. Its columns are known only once it has measured, so its verdict has a part for each item."""

from dataclasses import dataclass, replace

from streamcheck.checks.anomaly.detector import Detector
from streamcheck.checks.anomaly.settings import TOLERANCES, Past, Tolerance
from streamcheck.checks.item import CheckContext, Evidence, Item, Recent, Verdict
from streamcheck.config.checks import MonitorCheck
from streamcheck.metrics.counts import Count
from streamcheck.metrics.profile import ColumnTypes, Profile
from streamcheck.values.errors import UsageError
from streamcheck.values.privacy import is_listed

_WEIGHT = 10  # as how many forecasts it counts, when the dataset's false alarms are shared out


def compile_monitor(spec: MonitorCheck, context: CheckContext) -> list[Item]:
    source, dataset = context.source, context.dataset
    if not source.has_rows:
        raise UsageError("a monitor needs the dataset's `table` or `files`")
    if both := [name for name in spec.columns if is_listed(name, spec.exclude)]:
        raise UsageError(f"'{both[0]}' is in both `columns` and `exclude`")
    profile = Profile(source, spec.columns, spec.exclude, spec.by, spec.key, dataset.sample_columns, dataset.private)
    volume = replace(Detector.of("the row count", context, is_row_count=True), is_volume=True)
    judge = _Monitor(
        profile, Count(source), ColumnTypes(source), volume, TOLERANCES[dataset.sensitivity], dataset.allow_empty
    )
    metrics = [profile, judge.rows, judge.types]
    lookbacks = [*map(volume.lookback, (judge.rows, profile, judge.types)), Recent(profile, 1)]
    return [context.item("volume", metrics, judge, "as forecast", lookbacks=lookbacks, forecasts=_WEIGHT)]


@dataclass(frozen=True)
class _Monitor:
    profile: Profile
    rows: Count
    types: ColumnTypes
    volume: Detector
    tolerance: Tolerance
    allows_empty: bool

    def __call__(self, evidence: Evidence) -> Verdict:
        from streamcheck.checks.monitor.findings import findings, schema  # numpy is slow to import
        from streamcheck.checks.monitor.profiles import Profiles
        from streamcheck.checks.monitor.verdicts import SCHEMA, all_findings, on_new_columns, verdicts

        rows, today = evidence.value(self.rows), evidence.value(self.profile)
        if not (rows and today):
            empty = self.volume.verdict_if_empty(evidence, self.rows) if self.allows_empty else None
            return empty or Verdict("skip", "there are no rows")  # `not_empty` tells
        volume = self.volume.verdict(evidence, self.rows, rows, evidence.history(self.volume.lookback(self.rows)))
        earlier = dict(evidence.history(self.volume.lookback(self.profile)))
        # New normals are known by the types, so that they too outlast a change of the check's keys.
        past = Past.of(evidence, self.volume.seasonality, self.types, list(earlier))
        profiles = Profiles([*(earlier[date] if date else None for date in past.dates), today], past.seasonality.period)
        previous = next((point.value for point in evidence.history(Recent(self.profile, 1))), None)
        tolerance = self.tolerance.shared_by(evidence.forecasts / _WEIGHT)
        found = all_findings(profiles, previous, past, evidence.partition, tolerance)
        past_of_types, types = self._schemas(evidence)
        found += findings(list(schema(types)), past_of_types, self.tolerance)
        volume.metric = self.rows
        parts = verdicts(
            self.profile, profiles, found, on_new_columns(types), volume, past, is_lenient=evidence.excuses_volume
        )
        lacking = [name for name in self.profile.columns if not is_listed(name, types[-1])]
        if lacking and parts[SCHEMA].status != "fail":
            parts[SCHEMA] = Verdict("fail", f"`columns` names {', '.join(lacking)}, which the table does not have")
        return Verdict("pass", parts=parts)

    def _schemas(self, evidence: Evidence) -> tuple[Past, list[dict[str, str]]]:
        """The types of the columns that are watched now: on each date of the past, and then on this one."""
        past = Past.of(evidence, self.volume.seasonality, self.types)
        earlier = dict(evidence.history(self.volume.lookback(self.types)))
        dates = [*(earlier[date] if date else None for date in past.dates), evidence.value(self.types)]
        return past, [{name: kind for name, kind in each or () if self.profile.includes(name)} for each in dates]
