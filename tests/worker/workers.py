"""`streamcheck worker` as a process of its own, for tests and benchmarks."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

from prometheus_client.parser import text_string_to_metric_families

from streamcheck.config.loader import load_config
from streamcheck.kafka.clients import Cluster
from streamcheck.kafka.subscriber import Tail
from tests.services.server import HOST, Server, accepts_connections

STREAMCHECK = Path(sys.executable).with_name("streamcheck")
_MAIN = "from streamcheck.cli.main import main; main()"

T = TypeVar("T")


def until(condition: Callable[[], T], seconds: float = 90) -> T:
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return outcome


class WorkerProcess(Server):
    """`start` returns once it is in its group; with `joins=False`, as soon as it serves HTTP.

    Its folder is a project: `with WorkerProcess(config).unstarted() as project` runs commands there, and no worker.
    `prelude` is Python to run first, such as to shorten a wait.
    """

    def __init__(
        self,
        config: dict[str, Any],
        *arguments: str,
        joins: bool = True,
        prelude: str = "",
    ) -> None:
        super().__init__()
        self.config_file = self.folder / "streamcheck.yaml"
        self._arguments = arguments
        self._joins = joins
        self._prelude = prelude
        self.configure(config)

    def configure(self, config: dict[str, Any]) -> None:
        self.config_file.write_text(json.dumps({"http": f"{HOST}:{self.port}"} | config, indent=1))
        self.cluster = Cluster(load_config(self.config_file))

    @contextmanager
    def unstarted(self) -> Iterator[Self]:
        with ExitStack() as stack:
            stack.push(self)
            yield self

    def command(self) -> list[str | Path]:
        program = [sys.executable, "-c", f"{self._prelude}\n{_MAIN}"] if self._prelude else [STREAMCHECK]
        return [*program, "worker", *self._arguments]

    def is_ready(self) -> bool:
        return accepts_connections(self.port) and (not self._joins or self.get("/readyz")[0] == 200)

    def __exit__(self, *exception: object) -> None:
        if any(exception) and self.log.exists():
            print(self.log.read_text()[-6000:])
        super().__exit__(*exception)

    def pause(self) -> None:
        os.kill(self.pid, signal.SIGSTOP)

    def resume(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    def ask_to_stop(self) -> None:
        os.kill(self.pid, signal.SIGTERM)

    def wait(self) -> int:
        """The exit status."""
        status = self._running[0].wait(60)
        self.kill()
        return status

    def terminate(self) -> int:
        self.ask_to_stop()
        return self.wait()

    def cli(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([STREAMCHECK, *arguments], cwd=self.folder, capture_output=True, text=True, timeout=120)

    def get(self, path: str) -> tuple[int, str]:
        try:
            with urllib.request.urlopen(f"http://{HOST}:{self.port}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name: str, **labels: str) -> float | None:
        """The sum of the series that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [each for family in families for each in family.samples if each.name == f"streamcheck_{name}"]
        values = [sample.value for sample in samples if labels.items() <= sample.labels.items()]
        return sum(values) if values else None

    def logged(self) -> list[dict[str, str]]:
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def messages(self, level: str) -> list[str]:
        return [line["message"] for line in self.logged() if line["level"] == level]

    def land(self, dataset: str, *dates: str) -> None:
        values = [json.dumps({"dataset": dataset, "partition": date}).encode() for date in dates]
        self.cluster.send(self.cluster.settings.landed_topic, [(None, value) for value in values])

    def read(self, role: str, enough: Callable[[list[Any]], object] = lambda messages: True) -> list[Any]:
        """Everything on the `results`, `failures` or `dead_letters` topic, once that is enough."""
        with Tail(self.cluster, getattr(self.cluster.settings, f"{role}_topic"), from_start=True) as tail:
            messages = [json.loads(record.value) for record in tail.backlog()]

            def poll() -> object:
                messages.extend(json.loads(record.value) for record in tail.poll())
                return enough(messages)

            if not enough(messages):
                until(poll)
        return messages

    def results_for(self, dataset: str, *dates: str) -> dict[str, Any]:
        """The latest result of each of the dataset's dates, once these have one."""

        def by_date(runs: list[Any]) -> dict[str, Any]:
            return {run["partition"]: run for run in runs if run["dataset"] == dataset}

        return by_date(self.read("results", lambda runs: by_date(runs).keys() >= set(dates)))
