import subprocess
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import update

from streamcheck.store import requests, schema
from streamcheck.store.requests import Request
from streamcheck.values.numbers import to_json
from streamcheck.web import reader
from streamcheck.web.gauges import Exposition, labels
from streamcheck.web.summaries import as_float
from tests.services.fixtures import skip_if_not_installed, started
from tests.services.postgres import Postgres
from tests.services.server import find_program
from tests.web.conftest import ORDERS, VOLUME


def test_a_dataset_that_never_ran_has_no_verdict(open_site):
    _, site = open_site(public_url="https://checks.example.org/dq/")
    assert site.series("dataset_status") == site.series("check_passed") == {}
    assert set(site.series("runs_total", "status").values()) == {0}
    assert site.series("dataset_info", "owner", "url") == {"payments https://checks.example.org/dq/datasets/orders": 1}


def test_gauges_follow_the_newest_partition_not_the_latest_run(open_site, store_url):
    project, site = open_site(store=store_url)
    project.runner.clock = lambda: datetime(2026, 3, 4, 12, tzinfo=UTC)
    for date in ("2026-03-03", "2026-03-02", "2026-03-06"):  # the last is too early to be the newest
        project.run("orders", date)
    assert site.series("dataset_status", "status") == {"pass": 0, "warn": 0, "fail": 1, "error": 0, "missing": 0}
    assert site.series("check_passed", "check", "severity") == {"not_empty error": 1, "volume error": 0}
    assert site.series("check_value", "item", check="volume") == {"COUNT(*)": 4}
    assert site.series("check_reference_value", "check") == {"volume": 10}
    assert site.series("partition_timestamp_seconds") == {"": datetime(2026, 3, 3, tzinfo=UTC).timestamp()}
    assert site.series("runs_total", "status") == {"pass": 1, "warn": 0, "fail": 2, "error": 0, "missing": 0}


def test_a_failure_is_unresolved_until_repaired_or_accepted(open_site, store_url, sqlite):
    project, site = open_site(store=store_url)

    def unresolved():
        return site.series("unresolved_partitions", status="fail")[""]

    project.backfill("orders", "2026-03-01", "2026-03-03")
    assert unresolved() == 0, "a backfill pages nobody"
    for date in ("2026-02-28", "2026-03-03", "2026-03-04"):
        project.run("orders", date)
    assert unresolved() == 2
    project.runner.accept("orders", "2026-03-03", "a holiday")
    assert unresolved() == 1
    sqlite.insert("orders", [("2026-02-28", 1)])
    project.run("orders", "2026-02-28")
    assert unresolved() == 0


def test_a_failure_stops_alerting_after_a_week(open_site):
    project, site = open_site()
    project.runner.clock = lambda: datetime.now(UTC) - timedelta(days=8)
    project.run("orders", "2026-03-03")
    assert site.series("unresolved_partitions", status="fail") == {"": 0}
    assert site.series("dataset_status", status="fail") == {"": 1}


def test_skipped_and_broken_items_have_no_check_passed(open_site):
    broken = {"name": "broken", "type": "sql", "sql": "SELECT nothing FROM nowhere"}
    project, site = open_site({"orders": ORDERS | {"checks": [VOLUME, broken]}})
    assert [item.status for item in project.run("orders", "2026-03-01").checks] == ["pass", "skip", "error"]
    assert site.series("check_passed", "check") == {"not_empty": 1}


def test_what_leaves_the_config_leaves_the_metrics(open_site, sqlite):
    project, site = open_site({"orders": ORDERS, "old": ORDERS})
    project.run("orders", "2026-03-03")
    project.run("old", "2026-03-03")
    with sqlite.load({"orders": {"table": "orders"}}) as reloaded:
        site.config = reloaded.config
    assert site.series("check_passed", "dataset", "check") == {"orders not_empty": 1}
    assert '"old"' not in site.get("metrics")[1]


def test_only_requests_that_could_run_are_due(open_site, store_url):
    project, site = open_site(store=store_url)
    now = datetime.now(UTC)
    due = Request("orders", "2026-03-01", "event", now, now - timedelta(hours=1))
    others = [
        replace(due, run_id="later", partition="2026-03-02", not_before=now + timedelta(hours=1)),
        replace(due, run_id="blocked", partition="2026-03-03", blocker="a date", created_at=now - timedelta(days=2)),
        replace(due, run_id="blocked backfill", partition="2026-03-05", blocker="a date", backfill="b"),
        replace(due, run_id="backfill", partition="2026-03-04", backfill="b", not_before=now - timedelta(days=1)),
    ]
    with project.runner.store.writing() as connection:
        requests.add(connection, [due, *others])
    assert site.series("due_requests") == site.series("blocked_requests") == {"": 1}
    assert site.series("due_request_age_seconds")[""] == pytest.approx(3600, abs=300)
    assert site.series("blocked_request_age_seconds")[""] == pytest.approx(2 * 86400, abs=300)


def test_brief_gauges_keep_what_is_wrong_and_follow_each_run_and_each_edit(open_site, store_url):
    project, site = open_site(store=store_url)
    everything = site.config
    brief = everything.datasets["orders"].model_copy(update={"gauges": "brief"})
    project.run("orders", "2026-03-02")
    run = project.run("orders", "2026-03-03")
    assert site.series("due_requests") == {"": 0}
    site.config = everything.model_copy(update={"datasets": {"orders": brief}})
    assert site.series("check_passed", "check") == {"not_empty": 1, "volume": 0}
    assert site.series("due_requests") == site.series("blocked_request_age_seconds") == {}

    loose = {"type": "interval", "name": "volume", "days_back": -1, "metrics_thresholds": {"COUNT(*)": 100}}
    repaired, _ = open_site({"orders": ORDERS | {"checks": [loose]}}, store=store_url)
    assert repaired.run("orders", run.partition).status == "pass"
    with project.runner.store.writing() as connection:
        requests.add(connection, [Request("orders", "2026-03-01", "event", run.started_at, run.started_at)])
    assert site.series("check_passed", "check") == {"not_empty": 1}
    assert site.series("due_requests") == {"": 1}
    site.config = everything
    assert site.series("check_passed", "check") == {"not_empty": 1, "volume": 1}


def test_a_range_with_no_end_does_not_break_the_scrape(open_site):
    project, site = open_site()
    run = project.run("orders", "2026-03-03")
    run.checks[1] = run.checks[1].model_copy(update={"expected_range": (1.0, float("inf"))})
    with project.runner.store.writing() as connection:
        connection.execute(update(schema.runs).values(body=run.model_dump_json()))
    assert site.series("check_expected_min", "check") == {"volume": 1}


def test_a_store_that_is_away_is_reported_and_read_again_later(open_site):
    with started(Postgres) as server:
        project, site = open_site(store=server.new_database())
        project.run("orders", "2026-03-03")
        server.stop()
        assert (site.series("store_up"), site.series("dataset_status")) == ({"": 0}, {})
        status, page = site.get("")
        assert status == 503 and "The store cannot be read" in page and "pg-test-secret" not in page
        server.start()
        assert (site.series("store_up"), site.series("dataset_status", status="fail")) == ({"": 1}, {"": 1})


def test_a_store_that_hangs_does_not_hang_the_scrape(open_site, postgres, monkeypatch):
    monkeypatch.setattr(reader, "READ_SECONDS", 0.2)
    project, site = open_site(store=postgres.new_database())
    with project.runner.store.writing() as connection:
        connection.exec_driver_sql("LOCK TABLE streamcheck_datasets")
        assert site.series("store_up") == {"": 0}


def test_health_says_why_not(open_site):
    _, site = open_site()
    assert site.get("healthz") == site.get("readyz") == (200, "ok\n")
    site.trouble = "cannot reach postgresql://me:hunter2@db"
    assert site.get("healthz") == (503, "cannot reach postgresql://me:***@db\n")
    assert site.series("healthy") == {"": 0}


def test_promtool_accepts_awkward_names_and_values(open_site):
    with skip_if_not_installed():
        promtool = find_program("promtool", "install Prometheus")
    name = 'a "b" \\ \n é {c}'
    check = {"name": name, "type": "threshold", "sql": "SELECT 9e999", "min_threshold": 0, "max_threshold": 1}
    project, site = open_site({"orders": ORDERS | {"owner": name, "checks": [check]}})
    project.run("orders", "2026-03-03")
    linted = subprocess.run(
        [promtool, "check", "metrics"], input=site.get("metrics")[1], text=True, capture_output=True
    )
    assert (linted.returncode, linted.stderr) == (0, "")
    assert site.series("check_value", check=name) == {"": float("inf")}


@given(st.text(st.characters(codec="utf-8") | st.sampled_from('\\"\n{},=')), st.floats(allow_nan=False))
def test_any_label_and_value_are_read_back(text, value):
    exposition = Exposition({"x": "A gauge."})
    exposition["x"][labels(name=text)] = value
    [family] = text_string_to_metric_families(exposition.render().decode())
    assert [(sample.labels, sample.value) for sample in family.samples] == [({"name": text}, value)]


@given(st.decimals(-(10**30), 10**30) | st.floats(allow_nan=False) | st.integers(-(10**30), 10**30))
def test_every_measured_number_is_exported(number):
    assert as_float(to_json(number)) == pytest.approx(float(number))


@pytest.mark.parametrize("value", [None, "12", "1.5", "2026-03-14", "nan", [1, 2], {"a": 1}, 10**400])
def test_other_values_are_not(value):
    assert as_float(value) is None
