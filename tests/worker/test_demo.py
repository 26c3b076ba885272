import json
import os
import signal
import subprocess
import urllib.request

from tests.worker.workers import STREAMCHECK


def start_demo(folder, *options):
    environment = os.environ | {"TMPDIR": str(folder)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([STREAMCHECK, "demo", *options], cwd=folder, env=environment, **pipes)


def test_it_finds_the_blizzard_and_leaves_nothing_behind(tmp_path):
    demo = start_demo(tmp_path)
    output, errors = demo.communicate()
    assert (demo.returncode, errors) == (0, "")
    assert [output.count(status) for status in ("PASS", "WARN", "FAIL")] == [18, 1, 2]
    assert "fell from 911 to 458" in output
    assert "fell from 680 to 291" in output
    assert not list(tmp_path.iterdir())


def test_serving_goes_on_until_it_is_interrupted(tmp_path):
    demo = start_demo(tmp_path, "--serve", "--port", "0", "--json")
    try:
        runs = [json.loads(demo.stdout.readline()) for _ in range(21)]
        assert [run["partition"] for run in runs if run["status"] == "fail"] == ["2013-02-08", "2013-02-09"]
        with urllib.request.urlopen(demo.stderr.readline().split()[-1]) as page:
            assert b"flights" in page.read()
    finally:
        demo.send_signal(signal.SIGINT)
        demo.communicate()
    assert demo.returncode == 0
