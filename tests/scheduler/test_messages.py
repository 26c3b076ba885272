import json
from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from streamcheck.scheduler.outbox import fitted
from streamcheck.values.messages import ItemResult, Run, StepResult
from tests.scheduler.rig import day

NOW = datetime(2026, 3, 15, tzinfo=UTC)
LIMIT = 16_384  # the least that the config allows
BOUNDS = {"amount": {"min": {"geq_to": 0}, "max": {"leq_to": 9}}}
AMOUNTS = {"good": [1], "low": [-1], "high": [10], "both": [-1, 10]}


def run_with(items, **details):
    about = {"run_id": "r", "dataset": "orders", "partition": day(14), "status": "fail", "trigger": "event"}
    return Run(**about, started_at=NOW, finished_at=NOW, checks=items, **details)


def load(rig, number, kind):
    rig.warehouse.execute(f"DELETE FROM orders WHERE ds = '{day(number)}'")
    rig.warehouse.insert("orders", [(day(number), amount) for amount in AMOUNTS[kind]])


def test_change_compares_with_the_same_date_and_else_the_nearest_earlier_one(rig):
    rig.configure(orders={"checks": [{"name": "bounds", "type": "column", "column_mapping": BOUNDS}]})
    runner = rig.runner()
    story = [
        (2, "good", None),
        (3, "low", "new"),
        (5, "low", "ongoing"),
        (6, "both", "new"),
        (7, "high", "ongoing"),
        (8, "good", "recovered"),
        (4, "low", "ongoing"),
        (3, "good", "recovered"),
        (3, "good", None),
        (1, "high", "new"),
    ]
    for number, kind, change in story:
        load(rig, number, kind)
        assert runner.run("orders", day(number)).change == change, (number, kind)


def test_change_within_a_burst_and_past_unpublished_runs(rig):
    rig.configure(orders={"checks": [{"name": "bounds", "type": "column", "column_mapping": BOUNDS}]})
    for number, kind in enumerate(["low", "low", "low", "good", "good", "low", "good"], start=1):
        load(rig, number, kind)
    rig.runner().backfill("orders", day(1), day(1))
    rig.runner().run("orders", day(6))
    rig.settle()
    rig.worker()
    rig.land("orders", *map(day, (2, 3, 4, 5, 7)))
    rig.settle()
    assert [run["change"] for run in rig.last] == ["new", "ongoing", "recovered", None, "recovered"]


def test_a_large_run_is_stored_whole_and_published_with_its_failures(sqlite_rig):
    rig = sqlite_rig
    rules = {f"rule_{number}": {"check_statement": f"amount > {number - 198}"} for number in range(201)}
    kafka = {"kafka": {"brokers": "embedded", "max_message_bytes": LIMIT}}
    rig.configure(kafka, orders={"checks": [{"name": "many", "type": "table", "checks": rules}]})
    rig.fill("orders", day(14))
    whole = rig.runner().run("orders", day(14))
    [message] = rig.broker.results
    assert len(whole.checks) == len(message["checks"]) + message["omitted_checks"] == 202
    assert [(item["item"], item["status"]) for item in message["checks"][-2:]] == [
        ("rule_199", "fail"),
        ("rule_200", "fail"),
    ]
    assert rig.runner().history("orders").runs == [whole]


texts = st.builds(str.__mul__, st.sampled_from(["a", "\x01", "😀"]), st.sampled_from([0, 20, 400, 20_000]))
items = st.builds(
    lambda status, text, label: ItemResult(
        name="check", item=text, type="sql", status=status, value=[text], message=text, sql=text, labels={"a": label}
    ),
    st.sampled_from(["pass", "fail"]),
    texts,
    texts,
)


@given(st.lists(items, max_size=30), texts, st.integers(0, 40))
def test_any_run_fits(items, text, steps):
    step = StepResult(phase="before", type="job", name=text, status="error", message=text, output=text)
    run = run_with(items, id=text, owner=text, runbook=text, message=text, metrics={"m": text}, steps=[step] * steps)
    body = fitted(run, run.model_dump_json(), LIMIT)
    message = Run.model_validate(json.loads(body))
    assert len(body) <= LIMIT
    assert (message.status, len(message.checks) + (message.omitted_checks or 0)) == ("fail", len(items))
