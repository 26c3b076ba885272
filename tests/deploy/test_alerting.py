"""The shipped rules and Alertmanager config, in the real programs, from a bad load to a message in Slack."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import yaml

from tests.deploy.test_files import DEPLOY
from tests.services.alertmanager import Alertmanager, SlackWebhook
from tests.services.fixtures import started
from tests.services.prometheus import Prometheus
from tests.services.server import HOST
from tests.web.sites import Ui
from tests.worker.workers import until

DAY = "2026-03-14"
MODELS = [f"model_{number}" for number in range(22)]


def prometheus_config(servers, alertmanagers=(), scrape_interval="2s", evaluation_interval="1s"):
    """Ours, but for the targets, and quicker."""
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    for section, found in ((config["scrape_configs"], servers), (config["alerting"]["alertmanagers"], alertmanagers)):
        section[0]["static_configs"] = [{"targets": [f"{HOST}:{each.port}" for each in found]}]
    rules = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    intervals = {"scrape_interval": scrape_interval, "evaluation_interval": evaluation_interval}
    return config | {"global": intervals, "rule_files": rules}


@pytest.fixture
def paging(tmp_path):
    """Alertmanager with our config, but for where its files are, and quicker."""
    config = yaml.safe_load((DEPLOY / "alertmanager/alertmanager.yml").read_text())
    config["global"]["slack_api_url_file"] = str(secret := tmp_path / "slack_webhook_url")
    config["templates"] = [str(DEPLOY / "alertmanager" / name) for name in config["templates"]]
    config["route"] |= {"group_wait": "300ms", "group_interval": "300ms"}
    with SlackWebhook() as slack, started(Alertmanager, config) as alertmanager:
        secret.write_text(f"{slack.url}{slack.PATH}\n")

        def messages(at_least=0):
            until(lambda: len(slack.messages) >= at_least)
            return [attachment for message in slack.messages for attachment in message["attachments"]]

        yield SimpleNamespace(slack=slack, alertmanager=alertmanager, messages=messages)


def rule(name, statement, **more):
    return {"name": name, "type": "table", "checks": {statement: {"check_statement": statement}}, **more}


def test_a_root_and_22_dependents_are_one_message_and_one_on_repair(sqlite, paging):
    def load(amount, quantity=1):
        sqlite.execute("DELETE FROM orders")
        sqlite.insert("orders", [(DAY, amount, quantity)])

    def summary():
        alerts = prometheus.api("alerts")["alerts"]
        [incident] = [each for each in alerts if each["labels"]["alertname"] == "StreamcheckIncident"]
        return "{summary}. {checks}. {description}".format_map(incident["annotations"])

    def evaluate_thrice():
        [(_, now)] = prometheus.query("vector(time())")
        until(lambda: prometheus.query(f"timestamp(job:streamcheck_info:one) > {now + 1.5}"))

    sqlite.create("orders", {"ds": "text", "amount": "bigint", "quantity": "bigint"}, [])
    amounts = rule("amounts", "amount < 100")
    root = {"owner": "payments", "runbook": "https://wiki.example.org/orders"}
    datasets = {
        "orders": {"table": "orders", "checks": [amounts, rule("quantities", "quantity > 0")], **root},
        "survey": {"table": "orders", "checks": [rule("answers", "COUNT(*) > 5", severity="warn")]},
        **{name: {"table": "orders", "depends_on": "orders", "checks": [amounts]} for name in [*MODELS, "late"]},
    }
    with ExitStack() as stack:
        path = sqlite.config(datasets, public_url="https://checks.example.org")
        project = stack.enter_context(sqlite.load(datasets, public_url="https://checks.example.org"))
        load(amount=1999)
        for name in ["orders", "survey", *MODELS]:
            project.run(name, DAY)
        servers = [stack.enter_context(Ui(path)) for _ in range(2)]
        config = prometheus_config(servers, [paging.alertmanager], "1s", "500ms")
        prometheus = stack.enter_context(started(Prometheus, config))

        [message] = paging.messages(1)
        assert (message["title"], message["color"]) == (f"orders failed its checks for {DAY}", "danger")
        assert message["title_link"] == f"https://checks.example.org/incidents/{project.incidents()[0].id}"
        assert message["text"].splitlines() == [
            "Checks: amounts: amount &lt; 100",
            "23 datasets are affected. Repair the data and announce the date again, or accept it.",
            "Owner: payments",
            "Runbook: https://wiki.example.org/orders",
        ]

        load(amount=1999, quantity=0)
        project.run("orders", DAY), project.run("late", DAY)
        until(lambda: "amounts: amount < 100; quantities: quantity > 0. 24 datasets" in summary())
        for server in servers:
            server.kill()
        until(lambda: not prometheus.query("streamcheck_open_incidents"))
        evaluate_thrice()
        assert "quantities: quantity > 0. 24 datasets" in summary()
        sqlite.execute("ALTER TABLE orders RENAME TO away")
        assert project.run("orders", DAY).status == "error"
        servers[0].start()
        until(lambda: "orders could not be checked" in summary())
        sqlite.execute("ALTER TABLE away RENAME TO orders")
        load(amount=19)
        project.run("orders", DAY)
        until(lambda: "orders has recovered" in summary())
        assert len(paging.messages()) == 1

        for name in [*MODELS, "late"]:
            project.run(name, DAY)
        assert paging.messages(2)[1]["title"].startswith("Resolved: orders ")
        servers[0].kill()
        until(lambda: not prometheus.query("streamcheck_open_incidents"))
        evaluate_thrice()
        assert [each["color"] for each in paging.messages()] == ["danger", "good"]
        assert len(prometheus.query('count_over_time(ALERTS{alertname="StreamcheckIncident"}[1h])')) == 1
        assert {each["health"] for group in prometheus.api("rules")["groups"] for each in group["rules"]} == {"ok"}

    [warning] = paging.alertmanager.api("alerts")
    assert (warning["labels"]["dataset"], warning["receivers"]) == ("survey", [{"name": "nobody"}])
    assert warning["annotations"]["checks"] == "answers: COUNT(*) > 5"


def alert(name, labels=(), **annotations):
    labels = {"alertname": f"Streamcheck{name}", "job": "streamcheck", "severity": "warning", **dict(labels)}
    return {"labels": labels, "annotations": {"summary": name, "description": "Look.", **annotations}}


def test_users_text_stays_text(paging):
    text = "<!channel> <https://example.org|*a*> &lt; {{ .Status }} é"
    escaped = "&lt;!channel&gt; &lt;https://example.org|*a*&gt; &amp;lt; {{ .Status }} é"
    annotations = dict.fromkeys(["summary", "description", "checks", "runbook_url"], text)
    paging.alertmanager.receive([alert("Incident", {"owner": text}, **annotations)])
    [message] = paging.messages(1)
    assert message["title"] == message["fallback"] == escaped
    assert message["text"] == f"Checks: {escaped}\n{escaped}\nOwner: {escaped}\nRunbook: {escaped}"
    assert not any(message.get(field) for field in message["mrkdwn_in"])
    assert not paging.slack.messages[0].get("link_names")


def test_incidents_have_a_message_each_and_other_alerts_share_one(paging):
    backlogs = [alert("DatasetBacklog", {"dataset": name}, summary=f"<{name}>") for name in "abcdefghijkl"]
    incidents = [alert("Incident", {"incident": name}, summary=name) for name in ("one", "two")]
    paging.alertmanager.receive(backlogs + incidents)
    texts = {each["title"]: each["text"] for each in paging.messages(3)}
    listed = [f"&lt;{name}&gt;" for name in "abcdefghij"]
    assert texts == {
        "one": "Look.",
        "two": "Look.",
        "12 alerts of StreamcheckDatasetBacklog": "\n".join([*listed, "These are the first 10.", "Look."]),
    }


@pytest.mark.parametrize(
    ("cause", "effects"),
    [
        ("StoreDown", ["NoWorker", "WorkerStalled", "WorkerDown"]),
        ("NoWorker", ["WorkerDown", "WorkerRestarting", "ResultsUnsent", "NotificationsUnsent", "DatasetBacklog"]),
    ],
)
def test_a_broken_service_sends_its_cause_alone_and_hides_no_incident(paging, cause, effects):
    paging.alertmanager.receive([alert(name) for name in [cause, *effects, "Incident"]])
    assert sorted(each["title"] for each in paging.messages(2)) == ["Incident", cause]
    assert len(paging.alertmanager.api("alerts?active=false")) == len(effects)


def test_a_message_outlasts_slacks_outage_and_the_secret_is_not_shown(paging):
    paging.slack.stop()
    paging.alertmanager.receive([alert("Incident")])
    until(lambda: "connection refused" in paging.alertmanager.log.read_text())
    paging.slack.start()
    assert [each["title"] for each in paging.messages(1)] == ["Incident"]
    assert "webhook-test-secret" not in paging.alertmanager.log.read_text() + str(paging.alertmanager.api("status"))
