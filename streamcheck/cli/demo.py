"""streamcheck demo"""

import asyncio
import shutil
import sqlite3
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import duckdb

from streamcheck.cli.options import json_option
from streamcheck.cli.render import COLOURS, console, plain, print_json, status_text
from streamcheck.cli.worker import exit_soon, stop_on_signals
from streamcheck.config.model import Address, Config
from streamcheck.events.formats.landing import LandingMessage
from streamcheck.kafka.clients import Cluster, deliver
from streamcheck.kafka.subscriber import Tail
from streamcheck.values.errors import StreamcheckError
from streamcheck.values.messages import FAILING, Run
from streamcheck.worker.logs import configure_logging

if TYPE_CHECKING:
    from streamcheck.worker.worker import Worker

DATA = Path(__file__).parent.parent / "demo"
DATASET = "flights"
FIRST_LANDING = "2013-01-25"  # the week before it is in the table from the start, to compare with

_VERDICT_SECONDS = 60
_BAR_WIDTH = 25
_FLIGHTS_IN_A_CELL = 40


class Pipeline:
    """Creating one sets up a project in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.config_file = Path(shutil.copy(DATA / "streamcheck.yaml", folder))
        self._warehouse = folder / "warehouse.db"
        self._days: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as reader:
            flights = reader.read_parquet(str(DATA / "flights.parquet"))
            columns = ", ".join(f"{name} {kind}" for name, kind in zip(flights.columns, flights.types, strict=True))
            for day, *rest in flights.fetchall():
                self._days[str(day)].append((str(day), *rest))
        with closing(sqlite3.connect(self._warehouse)) as warehouse:
            warehouse.executescript(f"CREATE TABLE flights ({columns}); CREATE INDEX by_day ON flights (ds)")
        for day in [day for day in self._days if day < FIRST_LANDING]:
            self._load(day)

    def land(self, config: Config, stopped: Callable[[], bool]) -> Iterator[Run]:
        """Land the days one by one. A worker must be running, and this ends early once it has `stopped`."""
        cluster = Cluster(config)
        with cluster.producer() as producer, Tail(cluster, cluster.settings.results_topic) as results:
            for day in list(self._days):
                self._load(day)
                landing = LandingMessage(dataset=DATASET, partition=day).model_dump_json().encode()
                deliver(producer, [(cluster.settings.landed_topic, None, landing)])
                deadline = time.monotonic() + _VERDICT_SECONDS
                while not (records := results.poll()):
                    if stopped():
                        return
                    if time.monotonic() > deadline:
                        raise StreamcheckError(f"no verdict for {day} came within {_VERDICT_SECONDS} s")
                yield from (Run.model_validate_json(record.value) for record in records)

    def _load(self, day: str) -> None:
        rows = self._days.pop(day)
        with closing(sqlite3.connect(self._warehouse)) as warehouse, warehouse:
            warehouse.executemany(f"INSERT INTO flights VALUES ({', '.join('?' * len(rows[0]))})", rows)


@click.command()
@click.option("--serve", is_flag=True, help="Keep running afterwards, with the status page and /metrics.")
@click.option("--port", type=click.IntRange(0, 65535), default=9464, show_default=True, help="For --serve.")
@json_option
def command(serve: bool, port: int, as_json: bool) -> None:
    """Land three weeks of real flights, and watch the verdicts come back from Kafka. Nothing is left behind."""
    if not as_json:
        _introduce()  # before the slow imports
    from streamcheck.project import load_checked_config
    from streamcheck.worker.worker import Worker

    configure_logging(as_json=False, level="warning")
    with tempfile.TemporaryDirectory(prefix="streamcheck-demo-") as folder:
        pipeline = Pipeline(Path(folder))

        def load() -> Config:
            address = Address("127.0.0.1", port if serve else 0)
            return load_checked_config(pipeline.config_file).model_copy(update={"http": address})

        asyncio.run(_run(Worker(load, grace=5), pipeline, load(), serve=serve, as_json=as_json))


async def _run(worker: "Worker", pipeline: Pipeline, config: Config, *, serve: bool, as_json: bool) -> None:
    def show() -> None:
        runs = []
        for run in pipeline.land(config, stopped=working.done):
            runs.append(run)
            print_json(run.to_dict()) if as_json else _print_day(run)
        if not as_json and not working.done():
            _conclude(runs)
            _point_onwards(worker.url if serve else None, pipeline.config_file)
        elif serve and not working.done():
            click.echo(f"status page: {worker.url}", err=True)

    stop_on_signals(worker)
    working = asyncio.ensure_future(worker.run())
    while worker.not_ready() and not working.done():
        await asyncio.sleep(0.02)
    try:
        if not working.done():
            await asyncio.to_thread(show)
        if serve:
            await asyncio.wait([working])
    finally:
        worker.stop()
        await working
    exit_soon(0)


def _say(*parts: str | tuple[str, str]) -> None:
    line = plain("").join(plain(part) if isinstance(part, str) else plain(*part) for part in parts)
    line.rstrip()
    console().print(line, soft_wrap=True)


def _introduce() -> None:
    _say()
    _say(("streamcheck demo", "bold"), ": every flight out of New York, three weeks of 2013")
    _say()
    _say("Each day is loaded into SQLite and announced on Kafka (an in-memory broker).")
    _say("A worker checks it in the database. These verdicts are read back from Kafka.")
    _say()
    _say((f"  {'landed':<12}{'verdict':<9}{'departures':<{_BAR_WIDTH + 5}}{'a week before':>13}", "dim"))


def _print_day(run: Run) -> None:
    day = f"  {date.fromisoformat(run.partition):%a %d %b}  "
    verdict = status_text(run.status)
    departures = next((item for item in run.checks if item.item == "COUNT(dep_time)" and item.reference), None)
    figures: list[str | tuple[str, str]] = []
    if departures:
        bar = ("▇" if console().encoding.startswith("utf") else "#") * round(departures.value / _FLIGHTS_IN_A_CELL)
        change = f"{round(100 * departures.value / departures.reference) - 100:+}%"
        emphasis = "bold red" if departures.status == "fail" else "dim"
        figures = [
            f"{departures.value:>4} ",
            (f"{bar:<{_BAR_WIDTH}}", COLOURS[run.status]),
            (f"{departures.reference:>7}{change:>6}", emphasis),
        ]
    _say(day, (f"{verdict.plain:<9}", str(verdict.style)), *figures)


def _conclude(runs: list[Run]) -> None:
    for run in runs:
        wrong = [item for item in run.checks if item.status not in ("pass", "skip")]
        if wrong:
            where = "on the failures topic too" if run.status in FAILING else "a warning pages nobody"
            _say()
            _say((f"{run.dataset} {run.partition}", f"bold {COLOURS[run.status]}"), (f"  {where}", "dim"))
        for item in wrong:
            _say((f"  {item.name:<8}", "cyan"), item.message)
    _say()
    _say("A blizzard hit New York on 8 and 9 February. Cancelled flights still have")
    _say("their rows, so a row count saw nothing wrong. ", ("COUNT(dep_time)", "cyan"), " did.")
    _say()


def _point_onwards(url: str | None, config_file: Path) -> None:
    if url is None:
        _say(("  streamcheck demo --serve", "bold"), "   keeps it running, with the status page")
        _say(("  streamcheck init        ", "bold"), "   starts a project for a table of your own")
    else:
        _say("  status page   ", (url, "bold underline"))
        _say("  metrics       ", f"{url.rstrip('/')}/metrics")
        _say("  config        ", str(config_file))
        _say()
        _say("Edit the config, and land a day again from another terminal. Ctrl-C stops.")
        _say((f"  streamcheck emit flights --date 2013-02-08 --wait -c {config_file}", "bold"))
    _say()
