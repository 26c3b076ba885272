import os
import subprocess
import sys
from pathlib import Path

from tests.services.server import accepts_connections
from tests.worker.workers import until

ROOT = Path(__file__).parents[2]
OWNER = """
import sys
from tests.services.server import HOST, Server

class Files(Server):
    def command(self):
        return [sys.executable, "-m", "http.server", "--bind", HOST, str(self.port)]

with Files() as server:
    print(server.port, flush=True)
    input()
"""


def test_a_server_dies_with_an_owner_that_is_killed(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", OWNER], cwd=ROOT, env=environment, **pipes) as owner:
        port = int(owner.stdout.readline())
        assert accepts_connections(port)
        owner.kill()
    until(lambda: not accepts_connections(port))


def test_an_absent_server_skips_but_fails_in_ci(tmp_path):
    (tmp_path / "test_it.py").write_text("def test_it(s3): pass")
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}

    def pytest(*options):
        command = [sys.executable, "-m", "pytest", "-ra", "-p", "tests.services.fixtures", *options]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    relaxed, strict = pytest(), pytest("--no-skips")
    assert (relaxed.returncode, strict.returncode) == (0, 1)
    assert "seaweedfs is not downloaded" in relaxed.stdout and "seaweedfs is not downloaded" in strict.stdout
