"""The rules. Each holds the topics, the store and the warehouse against what was sent, and names what breaks it."""

import json
import re
from base64 import b64decode
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import Any

from tests.chaos.evidence import Evidence
from tests.chaos.plan import DEPENDS_ON, IN_PARTS, LOOKED_AT, MONITORED, PUBLISHING, SPLIT, UNDATED, Garbage, Load, Part
from tests.chaos.warehouse import HALVES, TARGETS

Run = dict[str, Any]


def check(evidence: Evidence) -> dict[str, list[str]]:
    """The rules that were broken, each with its cases."""
    checker = _Checker(evidence)
    rules = {
        "no landing without its result": checker.lost_landings,
        "no garbage without its dead letter": checker.wrong_dead_letters,
        "no wrong verdict": checker.wrong_verdicts,
        "one content per run_id": checker.differing_copies,
        "no older run replacing a newer one": checker.steps_back,
        "no row published twice": checker.wrong_rows,
        "no row lost or misplaced by a quarantine": checker.wrong_halves,
        "no run before its last part": checker.early_runs,
        "no fault missed or made up by the monitor": checker.wrong_findings,
        "each bad date in one open incident, and no other date": checker.wrong_incidents,
        "no notification lost or out of turn": checker.wrong_notifications,
        "no worker stuck yet healthy": checker.stuck_workers,
        "no worker giving up": checker.quitters,
    }
    return {name: cases for name, rule in rules.items() if (cases := list(rule()))}


def _values(run: Run) -> dict[str, Any]:
    return {item["name"]: item["value"] for item in run["checks"] if item["name"] in ("not_empty", "amounts")}


def _load_seen(run: Run) -> int:
    """The number of the load that a run judged, or 0."""
    return 0 if run["status"] == "error" else abs(_values(run).get("amounts") or 0)


def _start(run: Run) -> datetime:
    return datetime.fromisoformat(run["started_at"])


def _ancestors(name: str) -> list[str]:
    return [DEPENDS_ON[name], *_ancestors(DEPENDS_ON[name])] if name in DEPENDS_ON else []


def _name(run: Run) -> str:
    return f"{run['dataset']} {run['partition']} (sequence {run['sequence']})"


class _Checker:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._landings = [sent for sent in evidence.sent if isinstance(sent.event, Load)]
        self._loads: dict[tuple[str, str], dict[int, Load]] = defaultdict(dict)
        for load, *_ in self._landings:
            self._loads[load.dataset, load.date][load.number] = load
        distinct = {run["run_id"]: run for run in map(json.loads, evidence.results)}
        self._runs = sorted(distinct.values(), key=lambda run: run["sequence"])
        self._runs_of: dict[tuple[str, str], list[Run]] = defaultdict(list)
        for run in self._runs:
            self._runs_of[run["dataset"], run["partition"]].append(run)

    def lost_landings(self) -> Iterator[str]:
        for load, partition, offset, at in self._landings:
            # A run that an earlier landing started may happen to see these rows, so its start counts too.
            # A look may rightly find them before they are announced.
            runs = self._runs_of.get((load.dataset, load.date), [])
            answered = any(
                _load_seen(run) >= load.number and (load.dataset in LOOKED_AT or _start(run) >= at) for run in runs
            )
            stored = load.dataset, "" if load.dataset == UNDATED else load.date, partition, offset
            if not answered:
                yield f"{load} has no result; its date's last run is {runs[-1:]}"
            elif offset is not None and stored not in self._evidence.stored_landings:
                yield f"{load} never reached the store"

    def wrong_dead_letters(self) -> Iterator[str]:
        sent = self._evidence.sent
        garbage = {(each.partition, each.offset, each.event.value) for each in sent if isinstance(each.event, Garbage)}
        letters = {
            (letter["partition"], letter["offset"], None if letter["value"] is None else b64decode(letter["value"]))
            for letter in map(json.loads, self._evidence.dead_letters)
        }
        yield from (f"the garbage at {place[:2]} has no dead letter with its bytes" for place in garbage - letters)
        yield from (f"the dead letter for {place[:2]} is not garbage that was sent" for place in letters - garbage)

    def wrong_verdicts(self) -> Iterator[str]:
        """No outage of a fault run is long enough to excuse an `error`. Only an unanswered statement does."""
        statuses: dict[str, dict[str, str]] = defaultdict(dict)
        for run in self._runs:
            dates = statuses[run["dataset"]]
            before = dates.get(max((date for date in dates if date <= run["partition"]), default=""))
            dates[run["partition"]] = run["status"]
            if run["status"] == "error" and self._met_silence(run):
                continue
            load = self._loads.get((run["dataset"], run["partition"]), {}).get(_load_seen(run))
            if load is None:
                yield f"{_name(run)} is {run['status']}, and of none of its loads: {run['message']} {run['checks']}"
            elif _values(run) != {"not_empty": load.rows, "amounts": load.amount}:
                yield f"{_name(run)} measured {_values(run)} in {load}"
            elif run["status"] != ("pass" if load.good else "fail"):
                yield f"{_name(run)} is {run['status']} for {load}: {run['message']}"
            elif run["dataset"] not in LOOKED_AT and int(run["id"]) > load.number:
                yield f"{_name(run)} answers load {run['id']} with the older {load}"
            fails, failed = run["status"] == "fail", before == "fail"
            change = ("ongoing" if failed else "new") if fails else ("recovered" if failed else None)
            if run["change"] != change and before != "error":
                yield f"{_name(run)} has change {run['change']}, not {change}"
        landings = Counter((load.dataset, load.date) for load, *_ in self._landings)
        looks = sum(load.dataset == UNDATED for load, *_ in self._landings)  # each checks the failed dates again
        for date, runs in self._runs_of.items():
            if sum(run["status"] != "error" for run in runs) > (looks if date[0] == UNDATED else landings[date]):
                yield f"{date} has more verdicts than landings"

    def _met_silence(self, run: Run) -> bool:
        started, finished = (datetime.fromisoformat(run[name]) for name in ("started_at", "finished_at"))
        return any(began <= finished and started <= ended for began, ended in self._evidence.unanswered)

    def differing_copies(self) -> Iterator[str]:
        evidence = self._evidence
        stored = {body.encode() for body in evidence.stored_runs}
        contents = Counter(json.loads(body)["run_id"] for body in {*evidence.results, *evidence.failures, *stored})
        yield from (f"run {run_id} has {count} contents" for run_id, count in contents.items() if count > 1)
        failing = {body for body in stored if json.loads(body)["status"] != "pass"}
        for topic, found, due in (("results", evidence.results, stored), ("failures", evidence.failures, failing)):
            yield from (f"{_name(json.loads(body))} is stored but not in {topic}" for body in due - set(found))
            yield from (f"{_name(json.loads(body))} is in {topic}, unlike the store" for body in set(found) - due)

    def steps_back(self) -> Iterator[str]:
        numbers = Counter((run["dataset"], run["sequence"]) for run in self._runs)
        yield from (f"{count} runs share {number}" for number, count in numbers.items() if count > 1)
        for date, runs in self._runs_of.items():
            for earlier, later in pairwise(filter(_load_seen, runs)):
                if _load_seen(later) < _load_seen(earlier):
                    yield f"{_name(later)} measured an older load than {_name(earlier)}"
            last, standing = runs[-1], self._evidence.standings.get(date)
            if standing != (last["run_id"], last["status"], None if last["status"] == "pass" else last["status"]):
                yield f"the store has {standing} in place of {_name(last)}"

    def wrong_rows(self) -> Iterator[str]:
        """A target has each row of a good load once: that of the last pass, or of a later run that was cut short."""
        published = self._evidence.published
        expected = {(*date, target) for date in self._loads if date[0] in PUBLISHING for target in TARGETS}
        for name, date, target in sorted(expected | {each for each in published if each[0] != SPLIT}):
            passes = [_load_seen(run) for run in self._runs_of.get((name, date), ()) if run["status"] == "pass"]
            allowed = [
                [(row, load.amount) for row in range(load.rows)]
                for load in self._loads.get((name, date), {}).values()
                if load.good and load.number >= max(passes, default=0)
            ]
            rows = published.get((name, date, target), [])
            if rows not in allowed and (rows or passes):
                yield f"{name}_{target} has {rows} for {date}, whose passes were of loads {passes}"

    def wrong_halves(self) -> Iterator[str]:
        """The two targets hold one load between them: the last that was judged, or a later one."""
        published = self._evidence.published
        for date in sorted({key[1] for key in (*self._loads, *published) if key[0] == SPLIT}):
            judged = max(map(_load_seen, self._runs_of.get((SPLIT, date), ())), default=0)
            allowed = [
                [
                    [(row, load.amount) for row in range(load.rows) if bool(load.good or row % 2) == is_kept]
                    for is_kept in (True, False)
                ]
                for load in self._loads.get((SPLIT, date), {}).values()
                if load.number >= judged
            ]
            halves = [published.get((SPLIT, date, half), []) for half in HALVES]
            if halves not in allowed and (judged or any(halves)):
                yield f"{date} was split into {halves}, though load {judged} was judged last"

    def early_runs(self) -> Iterator[str]:
        firsts: dict[tuple[str, type], datetime] = {}
        for event, *_, at in self._evidence.sent:
            if isinstance(event, Part) or (isinstance(event, Load) and event.dataset == IN_PARTS):
                firsts.setdefault((event.date, type(event)), at)
        for run in (run for run in self._runs if run["dataset"] == IN_PARTS):
            sent = [firsts.get((run["partition"], kind)) for kind in (Part, Load)]
            if None in sent or _start(run) < max(sent):
                yield f"{_name(run)} started at {run['started_at']}, and its parts were sent at {sent}"

    def wrong_findings(self) -> Iterator[str]:
        for run in (run for run in self._runs if run["dataset"] == MONITORED and _load_seen(run)):
            items = {item["item"]: item["status"] for item in run["checks"] if item["name"] == "monitor"}
            due = dict.fromkeys(("schema", "volume", "segments", "column note"), "pass")
            # Without their notes the rows also repeat each other, which is one cause.
            if items != due | ({} if _values(run)["amounts"] > 0 else {"column note": "fail", "volume": "skip"}):
                yield f"{_name(run)} has {items} for the amount {_values(run)['amounts']}"

    def wrong_incidents(self) -> Iterator[str]:
        incidents = self._evidence.incidents
        held = Counter(date for each in incidents.values() for date in each.bad_dates)
        bad = Counter(date for date, runs in self._runs_of.items() if runs[-1]["status"] != "pass")
        for date in sorted(date for date in held.keys() | bad.keys() if held[date] != bad[date]):
            yield f"{date} is {'bad' if bad[date] else 'good'}, and {held[date]} incidents hold it"
        for id, incident in incidents.items():
            if incident.is_closed == bool(incident.bad_dates):
                yield f"{id} is {'closed' if incident.is_closed else 'open'} with the bad dates {incident.bad_dates}"
        for run in (run for run in self._runs if run["status"] != "pass"):
            root = run.get("caused_by")
            of_root = {each["status"] for each in self._runs_of.get((root, run["partition"]), ())}
            if run.get("incident") not in incidents:
                yield f"{_name(run)} is {run['status']}, and in no incident"
            elif root and not (root in _ancestors(run["dataset"]) and of_root & {"fail", run["status"]}):
                yield f"{_name(run)} is put down to {root}, which cannot account for it"

    def wrong_notifications(self) -> Iterator[str]:
        """Of each incident: its opening, any worsening, and its closing if it has closed. A message may repeat."""
        told: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for post in self._evidence.notifications:
            id = re.search(r"^Incident (\w+)", post["message"], re.MULTILINE)[1]
            told[id].append((post["title"], post["message"]))
        for id in sorted(told.keys() | self._evidence.incidents.keys()):
            titles = [title for title, _ in dict.fromkeys(told[id])]
            kinds = " ".join(title.partition(":")[0] if ": " in title else "Opened" for title in titles)
            incident = self._evidence.incidents.get(id)
            if not (incident and re.fullmatch("Opened( Worse)*" + " (Resolved|Closed)" * incident.is_closed, kinds)):
                yield f"{id}, which is {incident}, was told as {titles}"

    def stuck_workers(self) -> Iterator[str]:
        for number, call in enumerate(self._evidence.roll_calls, start=1):
            for answer in call.answers:
                if answer.healthy and not answer.worked:
                    yield f"after round {number}, {answer.worker} was healthy but ran nothing in {call.seconds:.0f} s"
            if call.backlog and all(answer.healthy for answer in call.answers):
                yield f"after round {number}, all were healthy but {call.backlog} items were left waiting"

    def quitters(self) -> Iterator[str]:
        yield from self._evidence.exits
        for number, call in enumerate(self._evidence.roll_calls, start=1):
            yield from (
                f"after round {number}, {each.worker} stayed unhealthy" for each in call.answers if not each.healthy
            )
