import gzip
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import duckdb
import pytest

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


def test_a_writer_in_this_process_keeps_its_lock(new_warehouse):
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
