"""What /metrics says of incidents, warnings and waits."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from streamcheck.web.alerting import listed
from streamcheck.web.gauges import store_metrics
from tests.scheduler.rig import NO_NEGATIVES, Rig, day
from tests.scheduler.test_incidents import bad, good, start

FEW = {"name": "few", "type": "table", "checks": {"rows": {"check_statement": "COUNT(*) > 1"}}}


@pytest.fixture
def rig(sqlite, store_url):
    with Rig(sqlite, store_url) as rig:
        yield rig


def samples(rig, name):
    with rig.store.reading() as connection:
        families = text_string_to_metric_families(store_metrics(connection, rig.config, rig.now).decode())
    return [each for family in families for each in family.samples if each.name == f"streamcheck_{name}"]


def values(rig, name):
    return [each.value for each in samples(rig, name)]


def said(rig, *keys):
    return [tuple(each.labels[key] for key in keys) for each in samples(rig, "incident_info")]


def test_an_incident_is_four_series_until_it_closes(rig):
    root = {"owner": "payments", "runbook": "https://wiki.example.org/orders"}
    rig.configure({"public_url": "https://checks.example.org"}, orders=root, revenue={"depends_on": "orders"})
    rig.worker()
    assert values(rig, "open_incidents") == [0]
    run, opened_at = bad(rig, "orders", 12), rig.now
    rig.advance(minutes=5)
    bad(rig, "orders", 13), bad(rig, "revenue", 13)
    [info] = samples(rig, "incident_info")
    assert info.labels == root | {
        "incident": run["incident"],
        "dataset": "orders",
        "connection": "",
        "status": "fail",
        "partition": day(13),
        "checks": "amounts: positive",
        "url": f"https://checks.example.org/incidents/{run['incident']}",
    }
    names = ["open_incidents", "incident_datasets", "incident_partitions", "incident_opened_timestamp_seconds"]
    assert [values(rig, name) for name in names] == [[1], [2], [3], [opened_at.timestamp()]]
    good(rig, "orders", 12), good(rig, "orders", 13)
    assert said(rig, "dataset", "status", "partition", "checks") == [("orders", "recovered", "", "")]
    good(rig, "revenue", 13)
    assert [values(rig, name) for name in names] == [[0], [], [], []]


def test_later_errors_hide_no_failed_check(rig):
    start(rig, {"orders": {}})
    bad(rig, "orders", 1)
    rig.configure(orders={"checks": [{"name": "broken", "type": "sql", "sql": "SELECT nothing"}]})
    for number in range(2, 9):
        good(rig, "orders", number)
    assert said(rig, "status", "partition", "checks") == [("fail", day(1), "amounts: positive; broken: query")]


def test_a_broken_step_is_named(rig):
    start(rig, {"orders": {"on_pass": [{"name": "publish", "job": ["false"]}]}})
    good(rig, "orders", 12)
    assert said(rig, "status", "checks") == [("error", "on_pass step: publish")]


def test_an_outage_names_its_connection_and_no_dataset(rig):
    start(rig, {"orders": {"owner": "payments"}, "refunds": {}})
    [file] = [each for each in rig.warehouse.folder.iterdir() if str(each) in rig.warehouse.url]
    file.rename(file.with_name("away"))
    rig.land("orders", day(14)), rig.land("refunds", day(14))
    for _ in range(7):
        rig.settle()
        rig.advance(seconds=30)
    assert said(rig, "connection", "dataset", "owner", "status", "checks") == [("warehouse", "", "", "error", "")]
    assert values(rig, "incident_datasets") == [2]


def test_an_incident_leaves_with_its_last_dataset(rig):
    start(rig, {"orders": {}, "revenue": {"depends_on": "orders"}})
    bad(rig, "orders", 12), bad(rig, "revenue", 12)
    rig.configure(revenue={})
    assert values(rig, "incident_datasets") == [1]
    rig.configure(other={})
    assert (values(rig, "open_incidents"), said(rig)) == ([0], [])


def test_a_shortfall_that_is_expected_is_no_warning(rig):
    start(rig, {"orders": {"settles_after": "3d", "checks": [FEW, NO_NEGATIVES | {"severity": "warn"}]}})
    assert good(rig, "orders", 14)["status"] == "warn"
    assert samples(rig, "dataset_warnings") == []
    bad(rig, "orders", 14)
    [warning] = samples(rig, "dataset_warnings")
    assert (warning.labels, warning.value) == ({"dataset": "orders", "checks": "amounts: positive"}, 1)


@pytest.mark.parametrize("severity", ["error", "warn"])
def test_nor_is_a_muted_failure(rig, severity):
    start(rig, {"orders": {"checks": [NO_NEGATIVES | {"severity": severity}]}})
    bad(rig, "orders", 13)
    assert len(said(rig) + samples(rig, "dataset_warnings")) == 1
    rig.runner().mute("orders", until="1d", reason="a migration", by="ann")
    rig.settle()
    assert said(rig) == samples(rig, "dataset_warnings") == []
    assert bad(rig, "orders", 14)["status"] == "warn"
    assert said(rig) == samples(rig, "dataset_warnings") == []


def waits(rig, kind):
    return {each.labels["dataset"] for each in samples(rig, f"{kind}_request_age_seconds") if each.value}


def test_what_waits_on_an_incident_is_not_stranded(rig):
    chain = {"revenue": {"upstream": "orders"}, "report": {"upstream": ["revenue", "rates"]}}
    start(rig, {"orders": {}, "rates": {}, **chain})
    bad(rig, "orders", 12), good(rig, "rates", 12)
    rig.advance(hours=1)
    assert (waits(rig, "blocked"), waits(rig, "stranded")) == ({"report"}, set())
    good(rig, "rates", 13)  # orders never lands that day
    rig.advance(hours=1)
    assert max(values(rig, "stranded_request_age_seconds")) == 3600
    assert max(values(rig, "blocked_request_age_seconds")) == 7200


@pytest.mark.parametrize(("order", "failing"), [("depends_on_past", "orders"), ("wait_for_downstream", "revenue")])
def test_nor_is_a_date_behind_an_earlier_bad_one(rig, order, failing):
    start(rig, {"orders": {order: True}, "revenue": {"upstream": "orders"}})
    for name in ("orders", "revenue"):
        rig.fill(name, day(11), day(12), amount=-1 if name == failing else 1)
    for number in (11, 12, 13):
        rig.land("orders", day(number))
        rig.settle()
    rig.advance(hours=1)
    assert (waits(rig, "blocked"), waits(rig, "stranded")) == ({"orders"}, set())


@given(st.lists(st.text(max_size=300) | st.just("a\n" * 200)))
def test_a_list_of_checks_is_one_short_line(names):
    line = listed(names)
    assert len(line) < 550 and len(line.splitlines()) <= 1


def test_it_counts_those_that_it_leaves_out():
    assert listed("abacdefg") == "a; b; c; d; e; and 2 more"
