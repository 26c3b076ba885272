"""What is said of an incident. It is made of stored runs, which hold nothing private."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import Connection

from streamcheck.config.model import Config
from streamcheck.scheduler.faults import fault_of
from streamcheck.scheduler.lineage import Lineage
from streamcheck.scheduler.notify.message import Message, inert, one_line
from streamcheck.store import acceptances, incidents, partitions, runs
from streamcheck.store.incidents import Incident, IncidentDate
from streamcheck.values.messages import FAILING, WORST_FIRST, ItemResult, Run
from streamcheck.values.numbers import count_of
from streamcheck.values.secrets import redact

MOST_LISTED = 3

_HAS = {"fail": "failed", "error": "could not be checked", "missing": "is missing"}


class Wording:
    def __init__(self, connection: Connection, config: Config, lineage: Lineage, incident: Incident) -> None:
        self._connection, self._config, self._lineage, self._incident = connection, config, lineage, incident

    def first(self, date: IncidentDate) -> Message:
        """For a destination that this date concerns."""
        incident, run = self._incident, self._run(date)
        title, cause = _headline(date, run), _main_cause(run)
        lines = [*_told(cause), *_faults(run, cause)]
        roots = [each for each in incident.bad_dates if each.is_root]
        if incident.connection and date.is_root:
            names = _some(each.dataset for each in roots)
            lines = [
                f"The connection {incident.connection} is out of reach, so far for {names}.",
                *_faults(run, None, 1),
            ]
        elif roots and not date.is_root:
            root = next((each for each in roots if each.partition == date.partition), roots[-1])
            title, root_run = f"{title}, downstream of {root.dataset}", self._run(root)
            cause = _main_cause(root_run)
            upstream = [f"Upstream, {_headline(root, root_run)}:", *_faults(root_run, cause, 2)]
            lines = [*_told(cause), *_faults(run, cause, 2), *upstream]
        others = [each.partition for each in incident.bad_dates if each.dataset == date.dataset and each is not date]
        lines += [f"Also bad: {_some(others)}"] if others else []
        return self._alarm(title, [*lines, *self._downstream(date)], date)

    def worse(self, date: IncidentDate, faults: Collection[str]) -> Message:
        run = self._run(date)
        title = f"Worse: {_headline(date, run)}"
        if run:
            new = {
                name: [each for each in getattr(run, name) if fault_of(each) in faults] for name in ("checks", "steps")
            }
            run = run.model_copy(update=new)
        cause = _main_cause(run)
        lines = [*_told(cause), *_faults(run, cause), *self._downstream(date)]
        return self._alarm(title, lines, date)

    def closing(self) -> Message:
        incident, ends = self._incident, defaultdict(list)
        heirs = incidents.open_among(self._connection, {each.dataset for each in incident.dates})
        for date in incident.dates:
            ends[self._end_of(date, heirs)].append(f"{date.dataset} {date.partition}")
        lines = [f"{_some(ends[end])}: {end}" for end in sorted(ends, key=lambda end: end == "passed")]
        roots = [each for each in incident.dates if each.is_root and each.dataset == incident.dataset]
        root = max(roots or incident.dates, key=lambda each: each.partition)
        state = partitions.get(self._connection, root.dataset, root.partition)
        about = f"{root.dataset} {root.partition}"
        if incident.connection:
            about = f"the outage of {inert(one_line(incident.connection))}"
        is_repaired = all(each.outcome == "passed" for each in incident.dates)
        title = f"{'Resolved' if is_repaired else 'Closed'}: {about}"
        lines = _first_few(lines, MOST_LISTED + 1)
        lines += [f"{root.dataset} {root.partition} still has warnings"] if state and state.status == "warn" else []
        links = self._run_link(state.run_id if state else root.run_id)
        return Message("success" if is_repaired else "info", title, _clean([*lines, f"Incident {incident.id}"]), links)

    def _end_of(self, date: IncidentDate, heirs: Sequence[Incident]) -> str:
        if date.outcome == "accepted":
            decided = acceptances.between(self._connection, date.dataset, date.partition, date.partition)
            latest = list(decided.get(date.partition, {}).values())[-1:]
            return latest[0].describe() if latest else "accepted"
        if date.outcome == "moved":
            for heir in heirs:
                if any((each.dataset, each.partition) == (date.dataset, date.partition) for each in heir.bad_dates):
                    return f"still bad, and handed to incident {heir.id}"
            return "handed to another incident"
        return "no longer in the config" if date.outcome == "removed" else str(date.outcome)

    def _run(self, date: IncidentDate) -> Run | None:
        return runs.get(self._connection, date.run_id)

    def _downstream(self, date: IncidentDate) -> list[str]:
        names = self._lineage.descendants(date.dataset)
        if not names:
            return []
        bad = len({each.dataset for each in self._incident.bad_dates}.intersection(names))
        return [
            f"Affects {count_of(len(names), 'dataset')} downstream{f', {bad} bad so far' * bool(bad)}: {_some(names)}"
        ]

    def _alarm(self, title: str, lines: list[str], date: IncidentDate) -> Message:
        dataset, links = self._config.datasets.get(date.dataset), self._run_link(date.run_id)
        runbook, owner = (dataset.runbook, dataset.owner) if dataset else (None, None)
        if runbook and re.fullmatch(r"https?://\S{1,500}", runbook):
            links["Runbook"] = runbook
        elif runbook:
            lines = [*lines, f"Runbook: {runbook}"]
        footer = f"Incident {self._incident.id}" + (f", owner {owner}" if owner else "")
        return Message("failure", title, _clean([*lines, footer]), links)

    def _run_link(self, run_id: str) -> dict[str, str]:
        url = self._config.public_url
        return {"Details": f"{url.rstrip('/')}/runs/{run_id}"} if url else {}


def _headline(date: IncidentDate, run: Run | None) -> str:
    is_of_a_step = date.status == "error" and run and any(step.status == "error" for step in run.steps)
    return f"{date.dataset} {date.partition} {'has a step that failed' if is_of_a_step else _HAS[date.status]}"


def _main_cause(run: Run | None) -> ItemResult | None:
    """The failed item whose cause says most."""
    items = [(item, item.cause) for item in (run.checks if run else ()) if item.cause and item.status in FAILING]
    return max(items, key=lambda pair: (len(pair[1].segment), pair[1].share))[0] if items else None


def _told(item: ItemResult | None) -> list[str]:
    if not (item and item.cause):
        return []
    from streamcheck.causes.search import clause_on, spelt

    clause = clause_on(item.cause, item.message)
    state, against = clause.group("state", "against") if clause else ("", "")
    return [f"Cause: {spelt(item.cause.segment)}{state} ({item.cause.share:.0%} of the failure){against}"]


def _faults(run: Run | None, told: ItemResult | None, most: int = MOST_LISTED) -> list[str]:
    """Without the cause of `told`, which has a line of its own."""
    if run is None:
        return []
    items = sorted(
        (each for each in run.checks if each.status in FAILING), key=lambda each: WORST_FIRST.index(each.status)
    )
    said = [f"- step {step.name}: {step.message}" for step in run.steps if step.status == "error"]
    said += [f"- {item.name}: {_sentence(item, told)}" for item in items]
    return _first_few(said, most) or ([f"- {run.message}"] if run.message else [])


def _sentence(item: ItemResult, told: ItemResult | None) -> str:
    message = item.message
    if told and told.cause and item.cause and item.cause.segment == told.cause.segment:
        from streamcheck.causes.search import clause_on

        message = message.replace(clause[0], "") if (clause := clause_on(item.cause, message)) else message
    return f"{item.title}: {message}" if item.title and item.title not in message else message or item.item


def _first_few(lines: list[str], most: int) -> list[str]:
    return lines if len(lines) <= most + 1 else [*lines[:most], f"and {len(lines) - most:,} more"]


def _some(names: Iterable[str]) -> str:
    return ", ".join(_first_few(list(dict.fromkeys(names)), MOST_LISTED))


def _clean(lines: Iterable[str]) -> list[str]:
    return [one_line(redact(line)) for line in lines]
