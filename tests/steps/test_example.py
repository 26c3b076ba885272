"""examples/write_audit_publish, as its README goes through it."""

import shutil
import uuid
from pathlib import Path

import pytest
import yaml

from tests.steps.conftest import rows_of
from tests.worker.workers import WorkerProcess

EXAMPLE = Path(__file__).parents[2] / "examples" / "write_audit_publish"
GOOD, BAD = "2026-03-13", "2026-03-14"
FIRST = [("0001", 5200), ("0002", 4800.5), ("0003", 4100)]
REPAIRED = [("0001", 5200), ("0002", 4800.5), ("0003", 4300), ("0004", 3900)]


def copy_example(folder):
    shutil.copytree(
        EXAMPLE, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.duckdb*", "*.db*", "receipts")
    )


def repair(folder):
    shutil.copy(folder / "repaired" / "employees_20260314.csv", folder / "incoming")


def published(warehouse):
    return rows_of(warehouse, "employees", '"Serial Number", salary')


@pytest.mark.parametrize("warehouse", ["duckdb", "postgres"], indirect=True)
def test_by_command(warehouse, invoke, tmp_path, monkeypatch):
    copy_example(tmp_path)
    monkeypatch.setenv("WAREHOUSE_URL", warehouse.url)

    def run(dataset, date):
        return invoke("run", dataset, "--date", date).exit_code

    assert run("employees", GOOD) == 0
    assert run("employees", BAD) == 1
    assert published(warehouse) == FIRST
    assert rows_of(warehouse, "rejected_employees", '"Serial Number"') == [("0003",), ("0004",)]
    assert [path.stem for path in (tmp_path / "receipts").iterdir()] == [GOOD]
    repair(tmp_path)
    assert [run("employees", BAD), run("employees", BAD), run("headcount", BAD)] == [0, 0, 0]
    assert published(warehouse) == REPAIRED
    assert rows_of(warehouse, "headcount", "ds, people") == [
        *[(GOOD, 1), (GOOD, 2)],
        *[(BAD, 1), (BAD, 1), (BAD, 2)],
    ]

    # The older file would take back a raise.
    assert run("employees", GOOD) == 3
    assert published(warehouse) == REPAIRED
    assert invoke("run", "employees", "--date", GOOD, "--force").exit_code == 0
    assert ("0003", 4100) in published(warehouse)


def test_through_the_worker(new_warehouse, kafka):
    warehouse = new_warehouse("postgres")
    config = yaml.safe_load((EXAMPLE / "streamcheck.yaml").read_text())
    config["connections"]["warehouse"] = warehouse.url
    config["kafka"] = {"brokers": kafka.brokers, "prefix": uuid.uuid4().hex[:12], "partitions": 2}
    worker = WorkerProcess(config)
    copy_example(worker.folder)
    worker.configure(config)
    with worker:
        worker.land("employees", GOOD)
        assert worker.results_for("headcount", GOOD)[GOOD]["status"] == "pass"
        steps = worker.results_for("employees", GOOD)[GOOD]["steps"]
        assert [(step["type"], step["rows"]) for step in steps] == [
            ("load", 3),
            ("merge", 3),
            ("transform", 2),
            ("job", None),
        ]

        worker.land("employees", BAD)
        [failure] = worker.read("failures", len)
        assert (failure["dataset"], failure["partition"], failure["status"]) == ("employees", BAD, "fail")
        assert published(warehouse) == FIRST

        repair(worker.folder)
        worker.land("employees", BAD)
        assert worker.results_for("headcount", BAD)[BAD]["status"] == "pass"
        assert worker.results_for("employees", BAD)[BAD]["change"] == "recovered"
        assert published(warehouse) == REPAIRED
        assert any("wrote receipts" in line["message"] for line in worker.logged())
