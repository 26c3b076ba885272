"""The Compose stack without its containers: its config, SQL, rules and dashboard, on real servers."""

import json
import math
import re
from collections import Counter
from string import Template
from types import SimpleNamespace
from uuid import uuid4

import psycopg
import pytest
import yaml

from tests.deploy.test_alerting import prometheus_config
from tests.deploy.test_files import DEPLOY, output_of
from tests.services.fixtures import started
from tests.services.prometheus import Prometheus
from tests.services.server import find_program
from tests.worker.workers import WorkerProcess, until

DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/streamcheck.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
VARIABLES = {"job": "streamcheck", "owner": ".*", "dataset": "orders", "check": ".*", "__rate_interval": "10m"}
OTHERS = [f"other_{number}" for number in range(7)]


def with_variables(query, **chosen):
    return Template(query).substitute(VARIABLES | chosen)


def worker_config(kafka, database):
    config = yaml.safe_load((DEPLOY / "compose/config/streamcheck.yaml").read_text())
    del config["http"]
    config["datasets"] |= {name: {"table": "shop.orders"} for name in OTHERS}
    config["datasets"]["broken"] = {"table": "shop.nothing", "owner": "finance"}
    return config | {
        "kafka": {"brokers": kafka.brokers, "prefix": f"deploy-{uuid4().hex[:8]}"},
        "store": database,
        "connections": {"warehouse": database},
        "http_token": "a-token",
    }


@pytest.fixture(scope="module")
def stack(kafka, postgres):
    database = postgres.new_database()
    with psycopg.connect(database) as connection:
        connection.execute((DEPLOY / "compose/orders.sql").read_text())
        yesterday = connection.execute("SELECT max(ds) FROM shop.orders").fetchone()[0]
    config = worker_config(kafka, database)
    with (
        WorkerProcess(config) as first,
        WorkerProcess(config) as second,
        started(Prometheus, prometheus_config([first, second])) as prometheus,
    ):
        # Counters must be seen at zero, for their rates to be right.
        until(lambda: len(prometheus.query("streamcheck_ready == 1 and streamcheck_owned_datasets > 0")) == 2)
        for name in config["datasets"]:
            first.land(name, str(yesterday))
        first.land("unknown", str(yesterday))
        settled = (
            "sum by (instance) (streamcheck_runs_total) == 9"
            " and on (instance) streamcheck_unsent_messages == 0"
            " and on (instance) sum by (instance) (streamcheck_consumer_lag) == 0"
            " and on () sum(streamcheck_run_duration_seconds_count) == 9"
        )
        until(lambda: len(prometheus.query(settled)) == 2)
        # A rate is extrapolated past the last scrape, which can double it while there are only two.
        until(lambda: prometheus.query("min(count_over_time(streamcheck_runs_total[10m])) >= 7"))
        yield SimpleNamespace(prometheus=prometheus, workers=[first, second], yesterday=yesterday)


def shown(stack, title, **variables):
    """What a panel would draw: each series' value, by its legend."""
    series = [
        (re.sub(r"{{(\w+)}}", lambda found, labels=labels: labels[found[1]], target["legendFormat"]), value)
        for target in PANELS[title]["targets"]
        for found, value in stack.prometheus.query(with_variables(target["expr"], **variables))
        for labels in [{"connection": ""} | found]
    ]
    assert max(Counter(legend for legend, _ in series).values(), default=1) == 1, f"{title} repeats a series"
    return dict(series)


@pytest.mark.parametrize("title", [title for title, panel in PANELS.items() if panel["type"] != "table"])
def test_every_panel_has_data_and_no_series_twice(stack, title):
    values = shown(stack, title).values()
    assert values and all(map(math.isfinite, values))


def test_nothing_is_counted_twice(stack):
    totals = {
        "Open incidents": 2,
        "Datasets affected": 2,
        "Datasets": 9,
        "Passing": 7,
        "Failed dates": 1,
        "Missing dates": 0,
        "Dates in error": 1,
        "Dates due": 0,
        "Healthy workers": 2,
        "Store": 1,
        "Config": 1,
        "Unsent results": 0,
        "Datasets by worker": 9,
        "Consumer lag": 0,
        "Oldest due date": 0,
    }
    assert {title: sum(shown(stack, title).values()) for title in totals} == totals
    runs, events = shown(stack, "Runs a minute"), shown(stack, "Events a minute")
    assert runs["pass"] / runs["fail"] == pytest.approx(7, rel=0.3)
    assert sum(runs.values()) == pytest.approx(events["landing"], rel=0.4)


def test_the_overview_names_each_dataset_once_and_filters_by_owner(stack):
    title = "Status of the newest partition"
    words = PANELS[title]["fieldConfig"]["defaults"]["mappings"][0]["options"]
    statuses = {name: words[str(int(value))]["text"] for name, value in shown(stack, title).items()}
    assert statuses == {"orders": "fail", "broken": "error"} | dict.fromkeys(OTHERS, "pass")
    assert list(shown(stack, title, owner="finance")) == ["broken"]
    assert shown(stack, "Failed dates", owner="finance") == {"": 0}
    rows = stack.prometheus.query(with_variables(PANELS["Unresolved dates"]["targets"][0]["expr"]))
    assert sorted((labels["dataset"], labels["owner"], labels["status"], value) for labels, value in rows) == [
        ("broken", "finance", "error", 1),
        ("orders", "payments", "fail", 1),
    ]


def test_incidents_are_listed_once_each_and_filtered_by_owner(stack):
    rows = stack.prometheus.query(with_variables(PANELS["What is broken"]["targets"][0]["expr"]))
    assert sorted((labels["dataset"], labels["owner"], labels["status"], value) for labels, value in rows) == [
        ("broken", "finance", "error", 1),
        ("orders", "payments", "fail", 1),
    ]
    assert shown(stack, "Datasets affected", owner="finance") == {"broken": 1}
    for title in ("Open incidents", "Datasets that warn"):
        assert shown(stack, title, owner="nobody") == {"": 0}


def test_every_query_runs_over_a_range(stack):
    [(_, now)] = stack.prometheus.query("vector(time())")
    span = {"start": str(now - 60), "end": str(now), "step": "1"}
    for title, panel in PANELS.items():
        for target in panel["targets"]:
            assert stack.prometheus.api("query_range", query=with_variables(target["expr"]), **span)["result"], title


def test_a_dataset_shows_its_metrics_against_their_references(stack):
    volume, basket = shown(stack, "$check", check="volume"), shown(stack, "$check", check="basket")
    assert (volume["COUNT(*)"], volume["COUNT(*) (reference)"]) == (400, 1000)
    assert basket["AVG(amount) (expected from)"] <= basket["AVG(amount) (expected to)"]
    checks = shown(stack, "Checks")
    assert (checks["volume: COUNT(*)"], checks["not_empty: rows"]) == (0, 1)
    days = (stack.yesterday - stack.yesterday.fromisoformat("1970-01-01")).days
    assert shown(stack, "Newest partition") == {"": days * 86_400_000}


def test_every_variable_has_choices(stack):
    choices = {}
    for variable in DASHBOARD["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", with_variables(variable["query"])).groups()
        choices[variable["name"]] = stack.prometheus.api(f"label/{label}/values", **{"match[]": selector})
    assert choices == {
        "job": ["streamcheck"],
        "owner": ["finance", "payments"],
        "dataset": ["broken", "orders", *OTHERS],
        "check": ["basket", "not_empty", "shape", "volume"],
    }


def test_one_failure_is_one_alert_with_its_owner_and_links(stack):
    def firing():
        alerts = [alert for alert in stack.prometheus.api("alerts")["alerts"] if alert["state"] == "firing"]
        alerts = [alert for alert in alerts if alert["labels"]["severity"] != "info"]
        return len(alerts) >= 2 and sorted(alerts, key=lambda alert: alert["labels"]["alertname"])

    dead_letters, failing = until(firing)
    assert failing["annotations"]["checks"] == "volume: COUNT(*); volume: SUM(amount)"
    assert (failing["labels"]["alertname"], failing["labels"]["owner"]) == ("StreamcheckIncident", "payments")
    assert failing["annotations"]["runbook_url"] == "https://wiki.example.org/orders"
    assert failing["annotations"]["status_page"] == f"http://127.0.0.1:9464/incidents/{failing['labels']['incident']}"
    assert dead_letters["labels"]["alertname"] == "StreamcheckDeadLetters"
    assert dead_letters["annotations"]["status_page"] == "http://127.0.0.1:9464"


def test_rules_and_docs_name_only_and_all_the_metrics_that_exist(stack):
    text = stack.workers[0].get("/metrics")[1]
    exported = set(re.findall(r"# TYPE (streamcheck_\w+)", text))
    assert set(re.findall(r"(?<!:)\bstreamcheck_\w+", (DEPLOY / "prometheus/alerts.yml").read_text())) <= exported
    manual = (DEPLOY.parent / "docs/monitoring.md").read_text()
    unlisted = {name for name in exported if f"`{name.removeprefix('streamcheck_')}`" not in manual}
    assert unlisted == {"streamcheck_run_duration_seconds_created"}
    assert output_of(find_program("promtool", "install Prometheus"), "check", "metrics", input=text) == ""
