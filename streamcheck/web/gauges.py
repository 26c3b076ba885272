"""What /metrics says. Every worker exports the same metrics from the store, for every configured dataset."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from prometheus_client.utils import floatToGoString
from sqlalchemy import Connection

from streamcheck.config.dataset import NOT_EMPTY, Dataset
from streamcheck.config.model import Config
from streamcheck.store import datasets, incidents, mutes, notifications, views
from streamcheck.values.errors import UsageError
from streamcheck.values.messages import FAILING, PASSING
from streamcheck.web.alerting import listed, stranded_since, summarize, warnings_among
from streamcheck.web.summaries import as_float

PREFIX = "streamcheck_"
_VERSION = version("streamcheck")


def labels(**values: str) -> str:
    escaped = (text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") for text in values.values())
    return ",".join([f'{name}="{text}"' for name, text in zip(values, escaped, strict=True)])


class Exposition:
    """Prometheus's text format. `exposition[name][labels] = value` adds a series of a metric in `descriptions`.

    A thousand datasets make some 50,000 series. prometheus-client sorts and validates the labels of each one, which
    takes several times as long as everything else in the scrape; here a set of labels is written once and reused.
    """

    def __init__(self, descriptions: Mapping[str, str]) -> None:
        self._descriptions = descriptions
        self._series: dict[str, dict[str, float]] = defaultdict(dict)
        self._written: dict[str, list[str]] = defaultdict(list)

    def __getitem__(self, name: str) -> dict[str, float]:
        return self._series[name]

    def written(self) -> dict[str, str]:
        """The lines of each metric, for another's `include`."""
        return {
            name: "".join([f"{PREFIX}{name}{key and f'{{{key}}}'} {_number(value)}\n" for key, value in series.items()])
            for name, series in self._series.items()
        }

    def include(self, written: Mapping[str, str]) -> None:
        for name, lines in written.items():
            self._written[name].append(lines)

    def render(self) -> bytes:
        lines, own = [], self.written()
        for name, description in self._descriptions.items():
            full, kind = PREFIX + name, "counter" if name.endswith("_total") else "gauge"
            lines += [f"# HELP {full} {description}\n# TYPE {full} {kind}\n", own.get(name, ""), *self._written[name]]
        return "".join(lines).encode(errors="replace")


def _number(value: float) -> str:
    return str(value) if type(value) is int else floatToGoString(value)  # type: ignore[no-untyped-call]


PROCESS_DESCRIPTIONS = {
    "info": "This process's version, and the address of the status page. Always 1.",
    "healthy": "1 while /healthz answers 200.",
    "ready": "1 while /readyz answers 200.",
    "store_up": "0 if the store is read-only, or this scrape could not read it and so lacks its metrics.",
}
DESCRIPTIONS = {
    "dataset_info": "A configured dataset's owner, runbook and page. Always 1.",
    "dataset_status": "1 for the status of the dataset's newest partition, 0 for the others.",
    "dataset_score": "The share of judged items that passed, in the newest partition.",
    "partition_timestamp_seconds": "When the dataset's newest checked partition starts.",
    "last_run_timestamp_seconds": "When that partition was last checked.",
    "unresolved_partitions": "Dates with a failure published in the last week, neither repaired nor accepted.",
    "dataset_warnings": "Items of the newest partition that warn, and are neither muted nor expected. Absent if none.",
    "open_incidents": "How many incidents are open.",
    "incident_info": "An open incident's root or connection, and what is wrong there now. Always 1.",
    "incident_opened_timestamp_seconds": "When it opened.",
    "incident_datasets": "How many datasets are bad in it, the root included.",
    "incident_partitions": "How many of their dates are bad.",
    "check_passed": "1 or 0 for an item of the newest partition. Absent if it was skipped or could not be evaluated.",
    "check_value": "What the item measured, if that is a number.",
    "check_reference_value": "What it was compared with, if that came from the data.",
    "check_expected_min": "The low end of the range that a forecast allows.",
    "check_expected_max": "The high end of the range that a forecast allows.",
    "runs_total": "Runs stored, by any worker or command.",
    "run_seconds_total": "The time that those runs took.",
    "due_requests": "Requests that are running or could be, other than backfills.",
    "due_request_age_seconds": "How long the oldest of them has been due.",
    "blocked_requests": "Requests that wait for another date or dataset, other than backfills.",
    "blocked_request_age_seconds": "How long ago the oldest of them was made.",
    "stranded_request_age_seconds": "The same, of those that do not wait on an open incident.",
    "unsent_messages": "Results that are stored, and that the broker has not accepted yet.",
    "unsent_message_age_seconds": "How long the oldest of them has waited.",
    "unsent_notifications": "Messages about incidents that a destination of `notify` has not accepted yet.",
    "unsent_notification_age_seconds": "How long the oldest of them has waited.",
}
_STATUSES = (*PASSING, *FAILING)
_NUMBERS = ("check_value", "check_reference_value", "check_expected_min", "check_expected_max")
_PASSED = {"pass": 1, "warn": 0, "fail": 0}


def process_metrics(config: Config, **states: bool) -> bytes:
    series = Exposition(PROCESS_DESCRIPTIONS)
    series["info"][labels(version=_VERSION, url=config.public_url or "")] = 1
    for name, state in states.items():
        series[name][""] = state
    return series.render()


@dataclass(frozen=True)
class NewestRun:
    """What a scrape makes of a dataset's newest run. Reading all their bodies would take most of each scrape."""

    date: views.DateStatus
    dataset: Dataset
    series: dict[str, str]
    warned: list[dict[str, Any]]


def store_metrics(
    connection: Connection, config: Config, now: datetime, known: dict[str, NewestRun] | None = None
) -> bytes:
    """`known` is kept from one scrape for the next."""
    series = Exposition(DESCRIPTIONS)
    keys = {name: labels(dataset=name) for name in config.datasets}
    for name, key in keys.items():
        series["dataset_info"][f"{key},{_description(config, name, f'datasets/{quote(name)}')}"] = 1
    muted = defaultdict(list)
    for mute in mutes.in_force(connection, now):
        muted[mute.dataset].append(mute)
    for name, run in _newest_runs(connection, config, {} if known is None else known).items():
        series.include(run.series)
        if warnings := warnings_among(run.warned, muted[name]):
            series["dataset_warnings"][f"{keys[name]},{labels(checks=listed(warnings))}"] = len(warnings)
    _add_totals(series, keys, connection, now)
    _add_backlog(series, keys, connection, config, now)
    _add_notifications(series, connection, config, now)
    _add_incidents(series, keys, connection, config, now)
    return series.render()


def _description(config: Config, name: str, page: str) -> str:
    dataset, url = config.datasets.get(name), f"{config.public_url.rstrip('/')}/{page}" if config.public_url else ""
    return labels(owner=(dataset and dataset.owner) or "", runbook=(dataset and dataset.runbook) or "", url=url)


def _newest_runs(connection: Connection, config: Config, known: dict[str, NewestRun]) -> dict[str, NewestRun]:
    dates = {name: date for name, date in views.newest_dates(connection).items() if name in config.datasets}
    found = {
        name: run
        for name, run in known.copy().items()  # two scrapes may run at once
        if run.date == dates.get(name) and run.dataset is config.datasets[name]
    }
    for run in views.plain_runs(connection, [date.run_id for name, date in dates.items() if name not in found]):
        name, series = run["dataset"], Exposition(DESCRIPTIONS)
        dataset, key = config.datasets[name], labels(dataset=name)
        configured = {NOT_EMPTY, *(check.name for check in dataset.checks)}
        items = [item for item in run["checks"] if item["name"] in configured]
        _add_newest_run(series, key, dataset, run)
        _add_items(series, key, items if dataset.gauges == "all" else filter(_is_notable, items))
        warned = [item for item in items if item["status"] == "warn"]
        found[name] = known[name] = NewestRun(dates[name], dataset, series.written(), warned)
    for name in known.copy().keys() - found.keys():
        known.pop(name, None)
    return found


def _add_newest_run(series: Exposition, key: str, dataset: Dataset, run: dict[str, Any]) -> None:
    for status in _STATUSES:
        series["dataset_status"][f'{key},status="{status}"'] = int(status == run["status"])
    if run["score"] is not None:
        series["dataset_score"][key] = run["score"]
    series["last_run_timestamp_seconds"][key] = datetime.fromisoformat(run["finished_at"]).timestamp()
    # The name does not parse if the dataset's grain has changed since.
    with suppress(UsageError):
        series["partition_timestamp_seconds"][key] = dataset.calendar.parse(run["partition"]).start.timestamp()


def _add_items(series: Exposition, dataset_key: str, items: Iterable[dict[str, Any]]) -> None:
    for item in items:
        key = f"{dataset_key},{labels(check=item['name'], item=item['item'])}"
        if item["status"] in _PASSED:
            series["check_passed"][f'{key},severity="{item["severity"]}"'] = _PASSED[item["status"]]
        values = (item["value"], item["reference"], *item.get("expected_range", ()))
        for name, value in zip(_NUMBERS, values, strict=False):
            if (number := as_float(value)) is not None:
                series[name][key] = number


def _is_notable(item: dict[str, Any]) -> bool:
    return item["status"] in ("warn", "fail") or item["name"] == NOT_EMPTY or "expected_range" in item


def _add_totals(series: Exposition, keys: dict[str, str], connection: Connection, now: datetime) -> None:
    rows = {row.name: row for row in datasets.read_all(connection)}
    unresolved = Counter((date.dataset, date.status) for date in views.unresolved_dates(connection, now))
    for name, key in keys.items():
        row = rows.get(name)
        series["run_seconds_total"][key] = row.run_seconds if row else 0
        for status in _STATUSES:
            series["runs_total"][f'{key},status="{status}"'] = getattr(row, f"runs_{status}") if row else 0
        for status in FAILING:
            series["unresolved_partitions"][f'{key},status="{status}"'] = unresolved[name, status]


def _add_backlog(
    series: Exposition, keys: dict[str, str], connection: Connection, config: Config, now: datetime
) -> None:
    for kind, found in (("due", views.due_requests(connection, now)), ("blocked", views.blocked_requests(connection))):
        sizes, ages = series[f"{kind}_requests"], series[f"{kind}_request_age_seconds"]
        for name, key in keys.items():
            if name in found or config.datasets[name].gauges == "all":
                sizes[key], ages[key] = _size_and_age(found.get(name), now)
    unsent = views.unsent_messages(connection)
    series["unsent_messages"][""], series["unsent_message_age_seconds"][""] = _size_and_age(unsent, now)


def _add_notifications(series: Exposition, connection: Connection, config: Config, now: datetime) -> None:
    unsent = notifications.backlogs(connection)
    for name in config.destinations:
        key, waiting = labels(destination=name), _size_and_age(unsent.get(name), now)
        series["unsent_notifications"][key], series["unsent_notification_age_seconds"][key] = waiting


def _add_incidents(
    series: Exposition, keys: dict[str, str], connection: Connection, config: Config, now: datetime
) -> None:
    still_open = incidents.all_open(connection)
    for each in summarize(connection, config, still_open):
        incident, key = each.incident, labels(incident=each.incident.id)
        root = "" if incident.connection else incident.dataset
        where = labels(dataset=root, connection=incident.connection or "")
        what = labels(status=each.status, partition=each.partition, checks=each.checks)
        series["incident_info"][f"{key},{where},{what},{_description(config, root, f'incidents/{incident.id}')}"] = 1
        series["incident_opened_timestamp_seconds"][key] = incident.opened_at.timestamp()
        series["incident_datasets"][key], series["incident_partitions"][key] = each.datasets, each.partitions
    series["open_incidents"][""] = len(series["incident_info"])
    stranded = stranded_since(connection, config, still_open)
    for name, key in keys.items():
        series["stranded_request_age_seconds"][key] = max(0, (now - stranded.get(name, now)).total_seconds())


def _size_and_age(backlog: views.Backlog | None, now: datetime) -> tuple[int, float]:
    return (backlog.count, max(0, (now - backlog.since).total_seconds())) if backlog else (0, 0)
