import json
import logging
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psutil
import pytest

from streamcheck.steps import job_supervisor, jobs
from streamcheck.values.secrets import remember_secret
from streamcheck.values.time_limit import Cancelled, TimeLimit
from tests.warehouses import DAY

WITH_A_CHILD = ["sh", "-c", "sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; echo waiting; wait"]


@pytest.fixture
def site(site_on):
    return site_on("duckdb")


def python(code, *arguments, **options):
    return {"job": [sys.executable, "-c", code, *arguments], **options}


def eventually(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.02)
    raise AssertionError("it never happened")


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_arguments_are_templates_and_no_shell_reads_them(site):
    step = python("import sys; print(sys.argv[1:])", "{{ ds }}", "a b; touch x $HOME", 5)
    assert site.ok(step).output == f"['{DAY}', 'a b; touch x $HOME', '5']"


def test_it_gets_the_run(site):
    variables = {"job": ["sh", "-c", "echo $STREAMCHECK_RUN_ID $DAY"], "env": {"DAY": "{{ ds_nodash }}"}}
    first, second = site.run(variables, {"job": ["cat"]})
    run = json.loads(second.output)
    assert first.output == "r1 20260314"
    assert (run["run_id"], run["status"], run["phase"], len(run["steps"])) == ("r1", "pass", "on_pass", 1)
    assert "status" not in json.loads(site.ok({"job": ["cat"]}, phase="before").output)


def test_all_output_is_logged_and_its_tail_kept_without_secrets(site, caplog):
    remember_secret("job-s3cret")
    code = "import sys; [print('line', n) for n in range(500)]; sys.stdout.buffer.write(b'\\xff'); "
    code += "sys.exit('job-' + 's3cret')"
    with caplog.at_level(logging.INFO):
        [result] = site.run(python(code))
    assert (result.status, result.message) == ("error", "exited with status 1")
    assert result.output.endswith("line 499\n\ufffd***")
    assert "line 0\n" not in result.output
    assert "line 0\n" in caplog.text
    assert "job-s3cret" not in caplog.text


def test_retries(site):
    third_time = {"job": ["sh", "-c", "test $STREAMCHECK_ATTEMPT = 3"], "retry_delay": 0}
    assert site.ok({**third_time, "retries": 5}).message == "succeeded on attempt 3"
    assert site.refused({**third_time, "retries": 1}) == "exited with status 1 on the last of 2 attempts"


@pytest.mark.parametrize("wait", [True, False])
def test_a_missing_program(site, wait):
    assert "cannot start no-such-program" in site.refused({"job": ["no-such-program"], "wait": wait})


@pytest.mark.parametrize("whose", ["step", "run"])
def test_a_timeout_ends_the_whole_group(site, whose):
    step, context = ({"timeout": 1}, {}) if whose == "step" else ({}, {"time_limit": TimeLimit(timedelta(seconds=2))})
    [result] = site.run({"job": WITH_A_CHILD, **step}, **context)
    assert (result.status, result.output) == ("error", "waiting")
    assert "timed out" in result.message
    assert has_ended(int((site.folder / "pid").read_text()))


def test_a_job_that_ignores_the_signal_is_killed(monkeypatch):
    monkeypatch.setattr(job_supervisor, "GRACE_SECONDS", 0.1)
    command = ["sh", "-c", "trap '' TERM; echo; sleep 600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as job:
        job.stdout.readline()
        job_supervisor._end_group(job)
    assert job.returncode == -9


def test_a_shutdown_ends_the_whole_group(site):
    time_limit, pid = TimeLimit(), site.folder / "pid"
    threading.Thread(target=lambda: (eventually(pid.exists), time_limit.cancel())).start()
    with pytest.raises(Cancelled):
        site.run({"job": WITH_A_CHILD}, time_limit=time_limit)
    assert has_ended(int(pid.read_text()))


def test_runs_of_one_job_take_turns(site):
    alone = {"job": ["sh", "-c", "mkdir busy && sleep 0.2 && rmdir busy"]}
    together = {"job": ["sh", "-c", "touch $$.here; until [ $(ls *.here | wc -l) = 3 ]; do sleep 0.02; done"]}
    with ThreadPoolExecutor(3) as threads:
        for step in (alone, {**together, "concurrent_run_limit": 3, "timeout": 60}):
            assert {result.status for result in threads.map(site.ok, [step] * 3)} == {"ok"}


def test_a_job_that_is_not_waited_for_keeps_its_slot(site):
    step = {"job": ["sh", "-c", "until [ -e go ]; do sleep 0.02; done; echo done"], "name": "slow", "timeout": 60}
    log = site.folder / site.ok({**step, "wait": False}).message.rpartition(" ")[2]
    assert "concurrent_run_limit" in site.refused({**step, "timeout": 0.2})
    site.write("go", "")
    site.ok(step)
    assert log.read_text() == "done\n"
    log.unlink()


def test_a_job_can_open_the_duckdb_file_that_a_step_just_wrote(site):
    site.write("in.csv", "id\n7\n")
    reading = python("import duckdb; print(duckdb.connect('warehouse.duckdb').execute('FROM t').fetchall())")
    assert site.ok({"load": "in.csv", "into": "t", "mode": "replace_table"}, reading).output == "[(7,)]"


def test_a_job_does_not_outlive_its_supervisor(site, monkeypatch):
    step = {"job": ["sh", "-c", "echo $$ > pid; until [ -e go ]; do sleep 0.02; done; kill -9 $PPID; sleep 600"]}
    report = jobs._Job._report
    monkeypatch.setattr(jobs._Job, "_report", lambda *arguments: (report(*arguments), site.write("go", ""))[0])
    assert site.refused(step) == "was ended from outside"
    eventually(lambda: has_ended(int((site.folder / "pid").read_text())))
