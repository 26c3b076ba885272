"""From the monitor's findings to its items: one cause fails one of them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from streamcheck.checks.anomaly.settings import FEWEST_POINTS, Past, Tolerance
from streamcheck.checks.item import Verdict
from streamcheck.checks.monitor import findings as watched
from streamcheck.checks.monitor.calendar_figures import calendar_figures
from streamcheck.checks.monitor.figures import figures
from streamcheck.checks.monitor.findings import Finding, Kind, findings
from streamcheck.checks.monitor.leads import leads
from streamcheck.checks.monitor.mixes import mixes
from streamcheck.checks.monitor.months import Months
from streamcheck.checks.monitor.profiles import Profiles
from streamcheck.metrics.base import Metric
from streamcheck.metrics.counts import Present
from streamcheck.metrics.profile import WHOLE, Profile, RowsByValue
from streamcheck.metrics.statistics import Mean
from streamcheck.values.calendar import Partition
from streamcheck.values.numbers import count_of
from streamcheck.values.privacy import is_listed

SCHEMA, VOLUME, SEGMENTS = "schema", "volume", "segments"
_MOST_TOLD = 3
_OF_VOLUME = (Kind.VOLUME, Kind.GONE, Kind.SHIFT)


def all_findings(
    profiles: Profiles, previous: str | None, past: Past, date: Partition, tolerance: Tolerance
) -> list[Finding]:
    """Each sort of series has an equal part of the false alarms, so that many small ones do not blunt the few."""
    sorts, is_of_calendar = defaultdict(list), calendar_figures(profiles, [*past.dates, date])
    of_figures = list(figures(profiles))
    months = Months(past, date, [(each.column, each.series) for each in of_figures if not each.in_segment])
    totals = [column for column in months.columns if (column, "size") in profiles.today.figures]
    for watch in (*watched.copies(profiles, previous), *of_figures, *mixes(profiles)):
        # The values of a running total are no categories: which rows have one changes through the month.
        is_of_values = watch.figure in ("mix", "gone")
        if not (is_of_calendar(watch.column, watch.figure) or (is_of_values and watch.column in totals)):
            own = replace(watch, can_fail=watch.can_fail & ~np.isin(watch.by, totals)) if totals else watch
            sorts[watch.in_segment, watch.figure if is_of_values else ""].append(own)
    found = [each for sort in sorts.values() for each in findings(sort, past, tolerance.shared_by(len(sorts)), months)]
    return [*found, *watched.repeated_keys(profiles)]


def verdicts(
    profile: Profile,
    profiles: Profiles,
    found: Sequence[Finding],
    schema: Verdict,
    volume: Verdict,
    past: Past,
    *,
    is_lenient: bool,
) -> dict[str, Verdict]:
    """By item. `is_lenient` says that a change of volume will be excused, so it must not stand for other faults."""
    is_known = sum(date is not None for date in past.dates) >= FEWEST_POINTS
    usual = Verdict("pass", "as expected") if is_known else Verdict("skip", past.why_too_short)
    columns = [_item_of(column) for column, figure in profiles.today.figures if figure == "values"]
    items = {SCHEMA: schema, VOLUME: volume, **dict.fromkeys(columns, usual), SEGMENTS: usual}
    if volume.status == "fail":
        found = [Finding(Kind.VOLUME, WHOLE, "rows", volume.message, volume.lasted, 1, volume.shortfall), *found]
    # That a segment has no rows also shows in the figures of its own column.
    gone = {each.column: each.lasted for each in found if each.kind == Kind.GONE}
    found = [each for each in found if each.column not in gone or each.figure in ("gone", "values", "mix")]
    # The shift in its mix is as old as that, though a quiet date may have hidden it.
    found = [
        replace(each, lasted=gone[each.column]) if each.column in gone and each.kind == Kind.SHIFT else each
        for each in found
    ]
    causes: dict[tuple[int, bool], list[Finding]] = defaultdict(list)
    for each in sorted(found, key=lambda each: (each.kind, each.in_segment, -each.strength)):
        if each.figure != "key" and (why := past.why_given_in(each.lasted)):
            items[_item_for(each, columns)] = Verdict("pass", f"{each.text}; {why}")
        else:
            causes[each.lasted, is_lenient and each.kind in _OF_VOLUME].append(each)

    failed: dict[str, list[Finding]] = defaultdict(list)
    for cause in causes.values():
        failed[_item_for(cause[0], columns)] += cause
    for name, own in failed.items():
        for other in {_item_for(each, columns) for each in own} - failed.keys():
            items[other] = Verdict("skip", f"it changed together with {name}, which tells of it")
        is_of_volume = all(each.kind in _OF_VOLUME for each in own)
        base = volume if own[0].kind == Kind.VOLUME else Verdict("fail", metric=_metric_behind(own[0], profile))
        shortfall = is_of_volume and all(each.is_fall for each in own if each.kind == Kind.VOLUME)
        added = f"; {items[name].message}" if items[name].status == "warn" else ""
        items[name] = replace(base, message=_told(own) + added, of_volume=is_of_volume, shortfall=shortfall)
        items[name].leads = leads(own, profile, profiles)
        items[name].findings = [_named(each, volume) for each in own]
    return items


def on_new_columns(types: Sequence[Mapping[str, str]]) -> Verdict:
    """A new column breaks no reader, so it warns, once."""
    now = types[-1]
    before = next(filter(None, types[-2::-1]), now)
    if added := [name for name in now if name not in before]:
        return Verdict("warn", f"{', '.join(added)} {'were' if added[1:] else 'was'} added", len(now))
    return Verdict("pass", count_of(len(now), "column"), len(now))


def _item_of(column: str) -> str:
    return f"column {column}"


def _item_for(finding: Finding, columns: Sequence[str]) -> str:
    if finding.column == WHOLE:
        return SCHEMA if finding.kind == Kind.SCHEMA else VOLUME
    item = _item_of(finding.column)
    return item if finding.kind != Kind.GONE and item in columns else SEGMENTS


def _metric_behind(finding: Finding, profile: Profile) -> Metric | None:
    """A plain one, whose SQL is shown."""
    source, column, key = profile.source, finding.column, profile.unique_key
    if finding.figure == "values":
        return Present(source, column)
    if finding.figure == "size" and not finding.in_segment:
        return Mean(source, column)
    if finding.figure == "key" or (key and is_listed(column, [", ".join(key)])):
        return RowsByValue(source, key)
    return None if column == WHOLE else RowsByValue(source, (column,))


def _named(finding: Finding, volume: Verdict) -> tuple[str, Verdict]:
    name = " ".join(filter(None, [finding.column, finding.figure, finding.series, "fell" * finding.is_fall]))
    return name, volume if finding.kind == Kind.VOLUME else Verdict("fail", value=finding.size, bound=1)


def _told(found: Iterable[Finding]) -> str:
    """Of what shows in many segments, the clearest will do."""
    firsts: dict[tuple[str, str, bool], str] = {}
    for each in found:
        firsts.setdefault((each.column, each.figure, each.in_segment or each.is_fall), each.text)
    texts = list(dict.fromkeys(firsts.values()))
    schema = [each.text for each in found if each.kind == Kind.SCHEMA]
    texts = list(dict.fromkeys([*schema, *texts]))
    most = max(_MOST_TOLD, len(schema))
    return "; ".join(texts[:most] + [f"and {len(texts) - most} more"] * (len(texts) > most))
