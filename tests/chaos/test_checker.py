"""Each rule trips on the damage that it is for, and on no sound evidence."""

import json
from base64 import b64encode
from datetime import UTC, datetime, timedelta

import pytest

from tests.chaos.checker import check
from tests.chaos.evidence import Answer, Evidence, RollCall, Sent
from tests.chaos.plan import SERVER_FAULTS, WORKER_FAULTS, Garbage, Load, plan

DATASET, DATE = "publishing0", "2020-01-01"
BAD, REPAIR = Load(1, DATASET, DATE, good=False), Load(2, DATASET, DATE, good=True, is_repair=True)
NOON = datetime(2026, 3, 14, 12, tzinfo=UTC)
ROWS = [(0, 2), (1, 2)]


def run(load, sequence, change, **differences):
    checks = [{"name": "not_empty", "value": load.rows}, {"name": "amounts", "value": load.amount}]
    sound = {
        "run_id": f"run{sequence}",
        "dataset": DATASET,
        "partition": DATE,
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


def evidence(runs=(FAILED, PASSED), **differences):
    """The topics and the store agree on these runs."""
    last = runs[-1]
    sound = {
        "sent": [Sent(event, 0, offset, NOON) for offset, event in enumerate([BAD, REPAIR, Garbage(b"?")])],
        "results": encoded(*runs),
        "failures": encoded(*(each for each in runs if each["status"] != "pass")),
        "dead_letters": letter(2, b"?"),
        "stored_runs": [body.decode() for body in encoded(*runs)],
        "stored_landings": {(DATASET, DATE, 0, 0), (DATASET, DATE, 0, 1)},
        "standings": {
            (DATASET, DATE): (last["run_id"], last["status"], None if last["status"] == "pass" else last["status"])
        },
        "published": published(ROWS),
        "roll_calls": roll_call(),
    }
    return Evidence(**sound | differences)


def published(rows):
    return {(DATASET, DATE, "merged"): rows, (DATASET, DATE, "replaced"): ROWS}


def roll_call(healthy=True, worked=True, backlog=0):
    return [RollCall([Answer("one", healthy=True, worked=True), Answer("two", healthy, worked)], backlog, 1)]


SOUND = {
    "as it should be": evidence(),
    "repeats": evidence(results=encoded(FAILED, PASSED, FAILED), dead_letters=letter(2, b"?") * 2),
    "two landings folded into one run": evidence([run(REPAIR, 1, None)]),
    "a recheck after silence": evidence([FAILED, TIMED_OUT, run(REPAIR, 3, "recovered")], unanswered=SILENCE),
}

DAMAGED = {
    "no landing without its result": {
        "the repair was not checked": evidence([FAILED]),
        "nor checked again after silence": evidence([FAILED, TIMED_OUT], unanswered=SILENCE),
        "its rows were seen only by a run from before it": evidence(
            [FAILED, PASSED | {"started_at": "2026-01-01T00Z"}]
        ),
        "it was lost, though a later one covers for it": evidence(stored_landings={(DATASET, DATE, 0, 1)}),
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
    assert {fault.name for each in rounds for fault in each.faults} == {*SERVER_FAULTS, *WORKER_FAULTS}
