"""The worker and its commands on the embedded broker, which needs no Java."""

import json
import subprocess
from base64 import b64decode

from streamcheck.kafka.embedded import ADDRESS_FILE, embedded_broker, find_embedded_broker
from tests.worker.workers import STREAMCHECK, WorkerProcess, until

EMBEDDED = {"kafka": {"brokers": "embedded"}}


def test_a_landing_becomes_a_verdict_on_kafka_in_the_log_and_in_the_gauges(shop):
    with WorkerProcess(shop | EMBEDDED) as worker:
        good = worker.cli("emit", "orders", "--date", "2026-03-01", "--id", "load-1", "--wait", "--json")
        run = json.loads(good.stdout)
        assert (good.returncode, run["status"], run["id"], run["trigger"]) == (0, "pass", "load-1", "event")

        bad = worker.cli("emit", "orders", "--from", "2026-03-09", "--to", "2026-03-10", "--wait", "--json")
        assert bad.returncode == 1
        assert [json.loads(line)["status"] for line in bad.stdout.splitlines()] == ["pass", "fail"]
        assert worker.results_for("orders", "2026-03-10")["2026-03-01"] == run

        command = [STREAMCHECK, "tail", "--failures", "--from-start", "--json"]
        with subprocess.Popen(command, cwd=worker.folder, stdout=subprocess.PIPE) as tail:
            failure = json.loads(tail.stdout.readline())
            tail.terminate()
        assert (failure["partition"], failure["change"]) == ("2026-03-10", "new")

        garbage = [b"\xff\x00", None, b'{"dataset": "ordres", "partition": "2026-03-01"}']
        worker.cluster.send("streamcheck.landed", [(b"key", value) for value in garbage])
        worker.cluster.send("streamcheck.work", [(b"orders", b"{}")])
        letters = worker.read("dead_letters", lambda letters: len(letters) == 4)
        landed = [letter for letter in letters if letter["topic"] == "streamcheck.landed"]
        assert [letter["value"] and b64decode(letter["value"]) for letter in landed] == garbage
        assert "did you mean 'orders'" in landed[2]["reason"]

        assert worker.metric("dataset_status", dataset="orders", status="fail") == 1
        assert worker.metric("events_total", outcome="landing") == 3
        until(lambda: worker.metric("events_total", outcome="dead_letter") == 4)
        assert (worker.metric("owned_datasets"), worker.get("/healthz")[0]) == (1, 200)

        assert worker.terminate() == 0
        about_the_run = [line for line in worker.logged() if line.get("run_id") == run["run_id"]]
        assert [(line["dataset"], line["partition"]) for line in about_the_run] == [("orders", "2026-03-01")]
        assert not [line for line in worker.logged() if line["level"] == "error"]

        alone = worker.cli("emit", "orders", "--date", "2026-03-01")
        assert alone.returncode == 3
        assert "embedded broker is not running" in alone.stderr


def test_changes_take_effect_without_a_restart_and_a_broken_file_does_not(shop):
    with WorkerProcess(shop | EMBEDDED) as worker:
        ruleset = worker.folder / "rulesets" / "size.dqdl"
        ruleset.parent.mkdir()
        ruleset.write_text("Rules = [RowCount > 0]")
        shop["datasets"]["sized"] = {"table": "orders", "checks": [{"name": "size", "type": "dqdl", "ruleset": "size"}]}
        worker.configure(shop | EMBEDDED)
        worker.land("sized", "2026-03-01")  # before the worker has looked at its files again
        assert worker.results_for("sized", "2026-03-01")["2026-03-01"]["status"] == "pass"

        ruleset.write_text("Rules = [RowCount >]")
        until(lambda: worker.metric("config_valid") == 0)
        assert any("size.dqdl" in line["message"] for line in worker.logged() if line["level"] == "error")
        worker.land("sized", "2026-03-02")
        assert worker.results_for("sized", "2026-03-02")["2026-03-02"]["status"] == "pass"

        ruleset.write_text("Rules = [RowCount > 100]")
        until(lambda: worker.metric("config_valid") == 1)
        worker.land("sized", "2026-03-03")
        assert worker.results_for("sized", "2026-03-03")["2026-03-03"]["status"] == "fail"
        assert worker.read("dead_letters") == []


def test_the_address_of_a_broker_that_died_is_not_used(tmp_path):
    (tmp_path / ADDRESS_FILE).write_text("127.0.0.1:1-left-by-a-crash")
    assert find_embedded_broker(tmp_path) is None
    with embedded_broker(tmp_path, {}) as address:
        assert address.startswith("127.0.0.1:")
        assert find_embedded_broker(tmp_path) == address
    assert not list(tmp_path.iterdir())
