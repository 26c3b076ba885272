"""Who is told what, and how often."""

from streamcheck.scheduler.retention import apply_retention
from streamcheck.store import notifications
from tests.scheduler.rig import NO_NEGATIVES, day, eventually
from tests.scheduler.test_incidents import bad, good, land

SMALL = {"name": "size", "type": "column", "column_mapping": {"amount": {"min": {"geq_to": -5}}}}
CHAIN = {
    "orders": {"owner": "payments", "runbook": "https://wiki.example/orders", "checks": [NO_NEGATIVES, SMALL]},
    "revenue": {"depends_on": "orders", "owner": "finance"},
    "report": {"depends_on": "revenue", "owner": "finance"},
}


def start(rig, *notify, datasets=CHAIN):
    rig.configure({"notify": list(notify), "public_url": "https://checks.example/"}, **datasets)
    rig.worker()


def unsent(rig):
    with rig.store.reading() as connection:
        return {name: backlog.count for name, backlog in notifications.backlogs(connection).items()}


def delivered(rig):
    eventually(lambda: not unsent(rig))


def test_one_message_at_first_one_for_a_further_check_and_one_at_the_end(rig, inbox):
    start(rig, {"url": inbox.hook})
    run = bad(rig, "orders", 13)
    bad(rig, "revenue", 13), bad(rig, "report", 13), bad(rig, "orders", 13), bad(rig, "orders", 14)
    land(rig, "orders", 14, -9), land(rig, "orders", 13, -9)
    good(rig, "orders", 13), good(rig, "orders", 14), good(rig, "revenue", 13), good(rig, "report", 13)
    delivered(rig)
    assert inbox.titles == [
        "orders 2026-03-13 failed",
        "Worse: orders 2026-03-14 failed",
        "Resolved: orders 2026-03-14",
    ]
    first, worse, closing = (post["message"] for post in inbox.posts)
    [failed] = [item for item in run["checks"] if item["status"] == "fail"]
    assert first.splitlines() == [
        f"- amounts: {failed['message']}",
        "Affects 2 datasets downstream: revenue, report",
        f"Incident {run['incident']}, owner payments",
        f"Details: https://checks.example/runs/{run['run_id']}",
        "Runbook: https://wiki.example/orders",
    ]
    assert "- size: " in worse and "-9" in worse and "amounts" not in worse
    assert closing.startswith("orders 2026-03-13, orders 2026-03-14, report 2026-03-13, revenue 2026-03-13: passed\n")
    assert [post["type"] for post in inbox.posts] == ["failure", "failure", "success"]


def test_a_failed_step_is_not_told_as_a_date_that_could_not_be_checked(sqlite_rig, inbox):
    datasets = {
        "orders": {"on_pass": [{"merge": "absent", "into": "published", "keys": ["ds"]}]},
        "report": {"checks": [{"type": "sql", "sql": "SELECT nothing"}]},
    }
    start(sqlite_rig, {"url": inbox.hook}, datasets=datasets)
    good(sqlite_rig, "orders", 13), good(sqlite_rig, "report", 13)
    delivered(sqlite_rig)
    assert inbox.titles == ["orders 2026-03-13 has a step that failed", "report 2026-03-13 could not be checked"]


def test_owners_and_statuses_choose_and_only_those_told_get_the_closing(sqlite_rig, new_inbox):
    rig, (finance, other, errors, twice) = sqlite_rig, (new_inbox() for _ in range(4))
    start(
        rig,
        {"url": finance.hook, "owners": "finance"},
        {"url": other.hook, "owners": ["growth"]},
        {"url": errors.hook, "statuses": ["error"]},
        {"url": twice.hook, "owners": "finance"},
        {"url": twice.hook, "owners": "payments"},
    )
    bad(rig, "orders", 14)
    delivered(rig)
    assert finance.titles == []
    bad(rig, "revenue", 14), bad(rig, "report", 14)
    good(rig, "orders", 14), good(rig, "revenue", 14), good(rig, "report", 14)
    delivered(rig)
    assert finance.titles == ["revenue 2026-03-14 failed, downstream of orders", "Resolved: orders 2026-03-14"]
    assert "Upstream, orders 2026-03-14 failed:\n- amounts: " in finance.posts[0]["message"]
    assert twice.titles == ["orders 2026-03-14 failed", "Resolved: orders 2026-03-14"]
    assert other.titles == errors.titles == []


def test_a_date_that_turns_from_error_to_fail_then_concerns_those_who_take_only_fail(sqlite_rig, inbox):
    rig = sqlite_rig
    start(rig, {"url": inbox.hook, "statuses": "fail"})
    rig.warehouse.execute("ALTER TABLE orders RENAME TO away")
    rig.land("orders", day(14))
    assert rig.settle() == [("orders", day(14), "error")]
    rig.warehouse.execute("ALTER TABLE away RENAME TO orders")
    bad(rig, "orders", 14)
    delivered(rig)
    assert inbox.titles == ["orders 2026-03-14 failed"]


def test_a_closing_names_the_incident_that_takes_over(sqlite_rig, inbox):
    rig = sqlite_rig
    start(rig, {"url": inbox.hook})
    bad(rig, "orders", 14), bad(rig, "revenue", 14), good(rig, "orders", 14)
    heir = bad(rig, "revenue", 14)["incident"]
    delivered(rig)
    assert inbox.titles[1:] == ["Closed: orders 2026-03-14", "revenue 2026-03-14 failed"]
    assert inbox.posts[1]["message"].splitlines()[:2] == [
        f"revenue 2026-03-14: still bad, and handed to incident {heir}",
        "orders 2026-03-14: passed",
    ]


def test_a_closing_does_not_hide_warnings(sqlite_rig, inbox):
    checks = [SMALL, NO_NEGATIVES | {"severity": "warn"}]
    start(sqlite_rig, {"url": inbox.hook}, datasets={"orders": {"checks": checks}})
    land(sqlite_rig, "orders", 14, -9), land(sqlite_rig, "orders", 14, -1)
    delivered(sqlite_rig)
    assert "orders 2026-03-14 still has warnings" in inbox.posts[1]["message"]


def test_a_dataset_that_leaves_the_config_closes_its_incident(sqlite_rig, inbox):
    rig = sqlite_rig
    start(rig, {"url": inbox.hook})
    bad(rig, "orders", 14)
    rig.configure({"notify": [{"url": inbox.hook}]}, other={})
    rig.advance(days=2)
    apply_retention(rig.workers[0]._context, lambda name: True)
    delivered(rig)
    assert inbox.posts[1]["message"].startswith("orders 2026-03-14: no longer in the config\n")


def test_an_outage_is_one_message(sqlite_rig, inbox):
    rig = sqlite_rig
    start(rig, {"url": inbox.hook}, datasets={"a": {}, "b": {}})
    rig.fill("a", day(14)), rig.fill("b", day(14))
    [file] = [each for each in rig.warehouse.folder.iterdir() if str(each) in rig.warehouse.url]
    file.rename(away := file.with_name("away"))
    rig.land("a", day(14)), rig.land("b", day(14))
    for _ in range(7):
        rig.settle()
        rig.advance(seconds=30)
    away.rename(file)
    rig.advance(seconds=30)
    rig.settle()
    delivered(rig)
    assert inbox.titles[1:] == ["Resolved: the outage of warehouse"]
    assert inbox.posts[0]["message"].startswith("The connection warehouse is out of reach")


def test_a_private_column_stays_private(sqlite_rig, inbox):
    start(sqlite_rig, {"url": inbox.hook}, datasets={"orders": {"private": ["amount"], "checks": [SMALL]}})
    land(sqlite_rig, "orders", 14, -73519)
    delivered(sqlite_rig)
    assert "- size: " in inbox.posts[0]["message"]
    assert "519" not in inbox.posts[0]["message"].partition("\nIncident")[0]


def test_commands_send_theirs_with_no_kafka(sqlite, invoke, inbox):
    sqlite.create("t", {"ds": "text", "amount": "integer"}, [(day(number), -1) for number in (10, 11, 12)])
    config = sqlite.config({"orders": {"table": "t", "checks": [NO_NEGATIVES]}}, notify=[{"url": inbox.hook}])
    span = ("orders", "--from", day(10), "--to", day(12), "-c", config)
    invoke("check", "orders", "--date", day(10), "-c", config), invoke("backfill", *span)
    assert inbox.titles == []
    assert invoke("backfill", *span, "--publish", "--reprocess", "all").exit_code == 1
    assert len(inbox.titles) == 1
    sqlite.execute(f"UPDATE t SET amount = 1 WHERE ds > '{day(10)}'")
    for number in (11, 12):
        assert invoke("run", "orders", "--date", day(number), "-c", config).exit_code == 0
    assert (
        invoke("accept", "orders", "--date", day(10), "--reason", "refunds", "--by", "ann", "-c", config).exit_code == 0
    )
    assert inbox.titles[1:] == ["Closed: orders 2026-03-12"]
    assert inbox.posts[1]["message"].splitlines()[:2] == [
        "orders 2026-03-10: accepted by ann: refunds",
        "orders 2026-03-11, orders 2026-03-12: passed",
    ]


def test_the_cause_is_told_once_with_what_its_check_adds(sqlite_rig, inbox):
    rig, countries = sqlite_rig, ["US", "US", "DE", "FR"] * 30
    rows = [(day(n), country, 5) for n in range(1, 15) for country in countries if (n, country) != (14, "US")]
    rig.warehouse.create("t", {"ds": "text", "country": "text", "amount": "integer"}, rows)
    volume = {"name": "volume", "type": "interval", "metrics_thresholds": {"COUNT(*)": 1.5, "SUM(amount)": 1.5}}
    rig.configure({"notify": [{"url": inbox.hook}]}, t={"checks": [volume]})
    rig.runner().run("t", day(14))
    cause, *rest = inbox.posts[0]["message"].splitlines()
    assert cause == "Cause: country = 'US', which has no rows (100% of the failure)"
    assert [line.startswith("- volume: ") for line in rest] == [True, True, False] and "US" not in str(rest)
