import gzip
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from threading import Timer

import duckdb
import pytest

from streamcheck.engines import database
from streamcheck.engines.dialects.duckdb import DUCKDB_SETTINGS, MOST_IDLE_INSTANCES, _AttachedFile
from tests.warehouses import DAY, Warehouse, statuses


def test_a_file_of_an_earlier_version_opens_and_is_left_as_it_was(new_warehouse):
    warehouse = new_warehouse("duckdb")
    file, old = warehouse.folder / "warehouse.duckdb", Path(__file__).with_name("made_by_1.5.duckdb.gz")
    file.write_bytes(gzip.decompress(old.read_bytes()))
    run = warehouse.check({"type": "dqdl", "rules": 'Rules = [Sum "id" = 4950, IsUnique "name", IsUnique "tags"]'})
    assert statuses(run) == ["pass"] * 3
    assert file.read_bytes() == gzip.decompress(old.read_bytes())


def test_the_lambdas_of_earlier_versions_still_run(new_warehouse):
    warehouse = new_warehouse("duckdb")
    warehouse.create("t", {"ds": "text"}, [(DAY,)])
    check = {"type": "value", "sql": "SELECT list_transform([1], x -> x + 1)[1]", "pass_value": 2}
    assert statuses(warehouse.check(check)) == ["pass"]


def counted(project, dataset="t"):
    [item] = project.check(dataset, DAY).checks
    return item.value if item.status == "pass" else item.message


@pytest.mark.parametrize("name", ["shop", "memory", "main", "it's 1.0"])
@pytest.mark.parametrize("settings", ["", "?threads=1", "?enable_external_access=false"])
def test_each_run_sees_the_file_as_it_is_and_leaves_it_free(tmp_path, name, settings):
    warehouse = Warehouse(f"duckdb:///{tmp_path}/{name}.duckdb{settings}", tmp_path)
    warehouse.create("t", {"ds": "text"}, [(DAY,)])
    [(own_name,)] = warehouse.execute("SELECT current_database()")
    warehouse.execute(f'CREATE VIEW v AS FROM "{own_name}".main.t')
    with warehouse.load({"t": {"table": "v"}}) as project:
        assert counted(project) == 1
        warehouse.execute("INSERT INTO t FROM t")
        assert counted(project) == 2
        (tmp_path / f"{name}.duckdb").unlink()
        assert "does not exist" in counted(project)
        warehouse.create("v", {"more": "integer", "ds": "text"}, [(1, DAY)] * 3)
        assert counted(project) == 3


def test_a_writer_in_this_process_keeps_its_lock(new_warehouse, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.1)
    warehouse = new_warehouse("duckdb")
    warehouse.create("t", {"ds": "text"}, [(DAY,)])
    file = str(warehouse.folder / "warehouse.duckdb")
    with warehouse.load({"t": {"table": "t"}}) as project:
        assert counted(project) == 1
        with duckdb.connect(file, config=dict(DUCKDB_SETTINGS)):
            assert project.check("t", DAY).status == "error"
            opening = [sys.executable, "-c", f"import duckdb; duckdb.connect({file!r})"]
            assert b"Could not set lock" in subprocess.run(opening, capture_output=True).stderr
        assert counted(project) == 1


def test_the_file_is_free_after_a_statement_that_failed_or_timed_out(new_warehouse):
    warehouse = new_warehouse("duckdb")
    warehouse.create("t", {"ds": "text"}, [(DAY,)])
    slow = {"type": "value", "sql": "SELECT sum(hash(range)) FROM t, range(1e12::BIGINT)", "timeout": "100ms"}
    checks = [{**slow, "pass_value": 1}, {"type": "sql", "sql": "SELECT ds::INT FROM t"}]
    with warehouse.load({"t": {"table": "t", "checks": checks}}) as project:
        assert statuses(project.check("t", DAY)) == ["error", "error"]
        warehouse.execute("DROP TABLE t")


def test_a_view_reads_its_files_anew_in_each_run(new_warehouse):
    warehouse = new_warehouse("duckdb")
    write = f"COPY (SELECT '{DAY}' AS ds FROM range({{}})) TO '{warehouse.folder}/rows.parquet'".format
    warehouse.execute(write(1), f"CREATE VIEW t AS FROM '{warehouse.folder}/rows.parquet'")
    with warehouse.load({"t": {"table": "t"}}) as project:
        assert counted(project) == 1
        warehouse.execute(write(2))
        assert counted(project) == 2


def test_only_a_few_instances_are_kept_between_runs(tmp_path):
    files = [Warehouse(f"duckdb:///{tmp_path}/{number}.duckdb", tmp_path) for number in range(MOST_IDLE_INSTANCES + 2)]
    with ExitStack() as stack:
        for warehouse in files:
            warehouse.create("t", {"ds": "text"}, [(DAY,)])
            project = stack.enter_context(warehouse.load({"t": {"table": "t"}}))
            assert counted(project) == counted(project) == 1
            warehouse.execute("DROP TABLE t")
            assert len(_AttachedFile._idle) <= MOST_IDLE_INSTANCES


def with_rows(folder, name, count):
    warehouse = Warehouse(f"duckdb:///{folder}/{name}.duckdb", folder)
    warehouse.create("t", {"ds": "text"}, [(DAY,)] * count)
    return folder / f"{name}.duckdb"


@pytest.mark.parametrize("settings", ["", "?enable_external_access=false"])
def test_a_run_never_joins_another_on_a_file_that_was_replaced(tmp_path, monkeypatch, settings):
    file, new = with_rows(tmp_path, "shop", 1), with_rows(tmp_path, "new", 2)
    with Warehouse(f"duckdb:///{file}{settings}", tmp_path).load({"t": {"table": "t"}}) as project:
        with ExitStack() as other_run:
            other_run.enter_context(project.evaluator.databases.get("warehouse").hold())
            assert counted(project) == 1
            new.replace(file)
            with monkeypatch.context() as patch:
                patch.setattr(database, "LOCK_WAIT_SECONDS", 0)
                assert "its file was replaced" in counted(project)
            Timer(0.1, other_run.pop_all().close).start()
        assert counted(project) == 2


@pytest.mark.parametrize("settings", ["", "?enable_external_access=false"])
def test_a_run_waits_for_a_writer_in_this_process(tmp_path, settings):
    file = with_rows(tmp_path, "shop", 1)
    with Warehouse(f"duckdb:///{file}{settings}", tmp_path).load({"t": {"table": "t"}}) as project:
        assert counted(project) == 1
        writer = duckdb.connect(file, config=dict(DUCKDB_SETTINGS)).execute("INSERT INTO t FROM t")
        Timer(0.2, writer.close).start()
        assert counted(project) == 2


@pytest.mark.parametrize("settings", ["", "?enable_external_access=false"])
def test_a_database_behind_a_link_has_its_own_name(tmp_path, settings):
    link = tmp_path / "current.duckdb"
    datasets = {name: {"table": f"{name}.main.t"} for name in ("blue", "green")}
    with Warehouse(f"duckdb:///{link}{settings}", tmp_path).load(datasets) as project:
        for count, name in enumerate(datasets, 1):
            link.unlink(missing_ok=True)
            link.symlink_to(with_rows(tmp_path, name, count))
            assert counted(project, name) == count
