"""Each rule trips on the damage that it is for, and on no sound evidence."""

import json
from base64 import b64encode
from datetime import UTC, datetime, timedelta

import pytest

from tests.chaos.checker import check
from tests.chaos.evidence import Answer, Evidence, Incident, RollCall, Sent
from tests.chaos.plan import (
    DATASETS,
    IN_PARTS,
    MONITORED,
    QUARTER_HOURLY,
    SERVER_FAULTS,
    SPLIT,
    UNDATED,
    WATCHED,
    WEBHOOK_FAULT,
    WORKER_FAULTS,
    Garbage,
    Load,
    Part,
    plan,
)

DATASET, DATE = "publishing0", "2020-01-01"
BAD, REPAIR = Load(1, DATASET, DATE, good=False), Load(2, DATASET, DATE, good=True, is_repair=True)
NOON = datetime(2026, 3, 14, 12, tzinfo=UTC)
ROWS = [(0, 2), (1, 2)]


def run(load, sequence, change, **differences):
    checks = [{"name": "not_empty", "value": load.rows}, {"name": "amounts", "value": load.amount}]
    sound = {
        "run_id": f"run{sequence}",
        "dataset": load.dataset,
        "partition": load.date,
        "incident": "i1",
        "status": "pass" if load.good else "fail",
        "sequence": sequence,
        "id": str(load.number),
        "change": change,
        "message": "",
        "started_at": (NOON + timedelta(seconds=5)).isoformat(),
        "finished_at": (NOON + timedelta(seconds=6)).isoformat(),
        "checks": checks,
    }
    return sound | differences


FAILED, PASSED = run(BAD, 1, "new"), run(REPAIR, 2, "recovered")
TIMED_OUT = run(REPAIR, 2, "ongoing", status="error")
SILENCE = [(NOON, NOON + timedelta(minutes=1))]


def encoded(*messages):
    return [json.dumps(message).encode() for message in messages]


def letter(offset, value):
    return encoded({"partition": 0, "offset": offset, "value": b64encode(value).decode()})


def told(*titles, incident="i1"):
    return [{"title": title, "message": f"- amounts\nIncident {incident}"} for title in titles]


OPENED, RESOLVED = f"{DATASET} {DATE} failed", f"Resolved: {DATASET} {DATE}"


def evidence(runs=(FAILED, PASSED), loads=(BAD, REPAIR), **differences):
    """The topics, the store and the webhook agree on these runs."""
    last = {(each["dataset"], each["partition"]): each for each in runs}
    bad = {date for date, each in last.items() if each["status"] != "pass"}
    sound = {
        "sent": sent(*loads),
        "incidents": {"i1": Incident(DATASET, not bad, bad)},
        "notifications": told(OPENED) if bad else told(OPENED, RESOLVED),
        "results": encoded(*runs),
        "failures": encoded(*(each for each in runs if each["status"] != "pass")),
        "dead_letters": letter(2, b"?"),
        "stored_runs": [body.decode() for body in encoded(*runs)],
        "stored_landings": {(load.dataset, load.date, 0, offset) for offset, load in enumerate(loads)},
        "standings": {
            date: (each["run_id"], each["status"], each["status"] if date in bad else None)
            for date, each in last.items()
        },
        "published": published(ROWS) if loads[0].dataset == DATASET else {},
        "roll_calls": roll_call(),
    }
    return Evidence(**sound | differences)


def sent(*loads):
    return [Sent(event, 0, offset, NOON) for offset, event in enumerate([*loads, Garbage(b"?")])]


def of(dataset, date=DATE, *, failed=(), passed=(), runs=2, **differences):
    """The same two loads, of another dataset. `failed` and `passed` change their runs."""
    loads = [load._replace(dataset=dataset, date=date) for load in (BAD, REPAIR)]
    own = [run(loads[0], 1, "new", **dict(failed)), run(loads[1], 2, "recovered", **dict(passed))]
    return evidence(own[:runs], loads, **differences)


def undated(**differences):
    return of(UNDATED, stored_landings={(UNDATED, "", 0, 0), (UNDATED, "", 0, 1)}, **differences)


def watched(**differences):
    commits = [Sent(load._replace(dataset=WATCHED), None, None, NOON) for load in (BAD, REPAIR)]
    return of(WATCHED, sent=[*commits, sent(BAD, REPAIR)[-1]], stored_landings=set(), **differences)


def in_parts(*seconds):
    """The other part was sent that long after noon."""
    parts = [Sent(Part(DATE), 1, 0, NOON + timedelta(seconds=each)) for each in seconds]
    return of(IN_PARTS, sent=of(IN_PARTS).sent + parts)


def monitored(failed="fail", passed="pass"):
    def checks(amount, status):
        items = {
            "schema": "pass",
            "volume": "skip" if amount < 0 else "pass",
            "segments": "pass",
            "column note": status,
        }
        own = [{"name": "not_empty", "value": 40}, {"name": "amounts", "value": amount}]
        return {"checks": own + [{"name": "monitor", "item": item, "status": each} for item, each in items.items()]}

    return of(MONITORED, failed=checks(-1, failed), passed=checks(2, passed))


def split(kept, rejected):
    """A good load, and then a bad one."""
    loads = [Load(1, SPLIT, DATE, good=True), Load(2, SPLIT, DATE, good=False, is_repair=True)]
    halves = {(SPLIT, DATE, "kept"): kept, (SPLIT, DATE, "rejected"): rejected}
    return evidence([run(loads[0], 1, None), run(loads[1], 2, "new")], loads, published=halves)


def put_down_to(root, *, root_is_good=False):
    loads = [Load(1, root, DATE, root_is_good), Load(2, "plain3", DATE, good=False)]
    runs = [run(loads[0], 1, None if root_is_good else "new"), run(loads[1], 2, "new", caused_by=root)]
    return evidence(runs, loads)


def published(rows):
    return {(DATASET, DATE, "merged"): rows, (DATASET, DATE, "replaced"): ROWS}


def roll_call(healthy=True, worked=True, backlog=0):
    return [RollCall([Answer("one", healthy=True, worked=True), Answer("two", healthy, worked)], backlog, 1)]


SOUND = {
    "as it should be": evidence(),
    "repeats": evidence(results=encoded(FAILED, PASSED, FAILED), dead_letters=letter(2, b"?") * 2),
    "two landings folded into one run": evidence([run(REPAIR, 1, None)]),
    "a recheck after silence": evidence([FAILED, TIMED_OUT, run(REPAIR, 3, "recovered")], unanswered=SILENCE),
    "a look that was ahead of its landing": undated(passed={"started_at": "2026-01-01T00Z"}),
    "commits": watched(),
    "parts": in_parts(1),
    "a monitor": monitored(),
    "a quarantine": split([(1, -2)], [(0, -2)]),
    "a quarter of an hour": of(QUARTER_HOURLY, f"{DATE}T23:45"),
    "a grandparent's fault": put_down_to("plain0"),
    "notifications repeat": evidence(notifications=told(OPENED, OPENED, f"Worse: {OPENED}", RESOLVED, RESOLVED)),
}

DAMAGED = {
    "no landing without its result": {
        "the repair was not checked": evidence([FAILED]),
        "nor checked again after silence": evidence([FAILED, TIMED_OUT], unanswered=SILENCE),
        "its rows were seen only by a run from before it": evidence(
            [FAILED, PASSED | {"started_at": "2026-01-01T00Z"}]
        ),
        "it was lost, though a later one covers for it": evidence(stored_landings={(DATASET, DATE, 0, 1)}),
        "a look missed the repair": undated(runs=1),
        "a commit went unseen": watched(runs=1),
    },
    "no garbage without its dead letter": {
        "none": evidence(dead_letters=[]),
        "other bytes": evidence(dead_letters=letter(2, b"!")),
        "a landing among them": evidence(dead_letters=letter(2, b"?") + letter(1, b"{}")),
    },
    "no wrong verdict": {
        "a silent pass": evidence([FAILED | {"status": "pass", "change": None}, PASSED | {"change": None}]),
        "a false alarm": evidence([FAILED, PASSED | {"status": "fail", "change": "ongoing"}]),
        "an error": evidence([FAILED | {"status": "error", "checks": [], "change": None}, PASSED | {"change": None}]),
        "rows counted twice": evidence(
            [FAILED, PASSED | {"checks": [*PASSED["checks"], {"name": "not_empty", "value": 4}]}]
        ),
        "stale data for a new landing": evidence([FAILED | {"id": "2"}, PASSED]),
        "no page": evidence([FAILED | {"change": "ongoing"}, PASSED]),
        "a redelivery ran again": evidence([FAILED, PASSED, run(REPAIR, 3, None)]),
        "a quarter of an hour lost its last row": of(
            QUARTER_HOURLY,
            f"{DATE}T23:45",
            passed={"checks": [{"name": "not_empty", "value": 4}, {"name": "amounts", "value": 2}]},
        ),
    },
    "one content per run_id": {
        "a repeat differs": evidence(results=encoded(FAILED, PASSED | {"message": "?"}, PASSED)),
        "two runs share an id": evidence([FAILED, run(REPAIR, 2, None, run_id="run1")]),
        "a failure is not on its topic": evidence(failures=[]),
        "a pass is": evidence(failures=encoded(FAILED, PASSED)),
        "a result was never stored": evidence(stored_runs=[json.dumps(FAILED)]),
    },
    "no older run replacing a newer one": {
        "in the sequence": evidence([run(REPAIR, 1, None), run(BAD, 2, "new")]),
        "in the store": evidence(standings={(DATASET, DATE): ("run1", "fail", "fail")}),
        "in the alert": evidence(standings={(DATASET, DATE): ("run2", "pass", "fail")}),
        "with no telling which is which": evidence([FAILED, PASSED | {"sequence": 1}]),
    },
    "no row published twice": {
        "twice": evidence(published=published(ROWS * 2)),
        "in part": evidence(published=published(ROWS[:1])),
        "not at all": evidence(published=published([])),
        "of a bad load": evidence(published=published([(0, -1), (1, -1)])),
        "of a date that never landed": evidence(published=published(ROWS) | {(DATASET, "2020-01-02", "merged"): ROWS}),
    },
    "no row lost or misplaced by a quarantine": {
        "lost": split([(1, -2)], []),
        "in both": split([(0, -2), (1, -2)], [(0, -2)]),
        "one half is of an older load": split([(1, 1)], [(0, -2)]),
        "both are": split([(0, 1), (1, 1)], []),
    },
    "no run before its last part": {"it came later": in_parts(6), "it never came": in_parts()},
    "no fault missed or made up by the monitor": {
        "missed": monitored(failed="pass"),
        "made up": monitored(passed="fail"),
        "it lost its history": monitored(passed="skip"),
    },
    "each bad date in one open incident, and no other date": {
        "a repair left it bad": evidence(
            incidents={"i1": Incident(DATASET, False, {(DATASET, DATE)})}, notifications=told(OPENED)
        ),
        "a repair left it open": evidence(
            incidents={"i1": Incident(DATASET, False, set())}, notifications=told(OPENED)
        ),
        "a failure opened none": evidence([FAILED | {"incident": None}, PASSED]),
        "one closed too early": evidence(
            [run(BAD._replace(dataset="plain0"), 1, "new")],
            [BAD._replace(dataset="plain0")],
            dead_letters=letter(1, b"?"),
            incidents={"i1": Incident("plain0", True, set())},
            notifications=told(OPENED, RESOLVED),
        ),
        "blamed on a stranger": put_down_to("plain2"),
        "blamed on a good date": put_down_to("plain0", root_is_good=True),
    },
    "no notification lost or out of turn": {
        "the opening": evidence(notifications=told(RESOLVED)),
        "the closing": evidence(notifications=told(OPENED)),
        "both": evidence(notifications=[]),
        "reversed": evidence(notifications=told(RESOLVED, OPENED)),
        "paged twice": evidence(notifications=told(OPENED, f"plain1 {DATE} failed", RESOLVED)),
        "of an incident that was never stored": evidence(
            notifications=told(OPENED, RESOLVED) + told(OPENED, incident="i2")
        ),
    },
    "no worker stuck yet healthy": {
        "idle": evidence(roll_calls=roll_call(worked=False)),
        "busy, but not with what waits": evidence(roll_calls=roll_call(backlog=1)),
    },
    "no worker giving up": {
        "unhealthy": evidence(roll_calls=roll_call(healthy=False, worked=False, backlog=1)),
        "gone": evidence(exits=["two exited with 3"]),
    },
}


@pytest.mark.parametrize("case", SOUND)
def test_sound_evidence_breaks_no_rule(case):
    assert check(SOUND[case]) == {}


@pytest.mark.parametrize(("rule", "case"), [(rule, case) for rule, cases in DAMAGED.items() for case in cases])
def test_damage_breaks_its_rule_and_no_other(rule, case):
    assert list(check(DAMAGED[rule][case])) == [rule]


@pytest.mark.parametrize(("short", "landings"), [(True, 1000), (False, 10_000)])
@pytest.mark.parametrize("seed", range(3))
def test_a_seed_gives_one_plan_with_every_kind_of_fault(seed, short, landings):
    rounds = plan(seed, short=short)
    assert rounds == plan(seed, short=short) != plan(seed + 1, short=short)
    assert sum(isinstance(event, Load) for each in rounds for event in each.events) == landings
    assert {fault.name for each in rounds for fault in each.faults} == {*SERVER_FAULTS, *WORKER_FAULTS, WEBHOOK_FAULT}
    assert {event.dataset for each in rounds for event in each.events if isinstance(event, Load)} == set(DATASETS)
