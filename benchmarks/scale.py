"""What thousands of datasets cost: a command about one of them, an edit under a worker, a scrape and each page.

    python -m benchmarks.scale [--small] [commands] [worker] [pages]

Each dataset is a copy of what `init --from` sets up for a table of 22 columns, with a ruleset of its own. Times are
processor time, but for the pages. It exits with 1 if a target is missed.
"""

import argparse
import json
import os
import random
import resource
import sqlite3
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
from sqlalchemy import insert

from benchmarks import web
from streamcheck.store import schema
from streamcheck.store.store import Store
from tests.services.server import HOST, Server
from tests.web.sites import Ui
from tests.worker.workers import until

MOST_SLOWER = 1.5
MOST_OF_A_START = 0.1
MOST_SERIES, MOST_BYTES = 680_000 / 5 / 5000, 78e6 / 5 / 5000  # for each dataset
ROUNDS = 3
IDLE_SECONDS = 11  # long enough for a broken config to be tried again
PROGRAM = [sys.executable, "-m", "streamcheck"]
DAY = datetime.now(UTC).date() - timedelta(days=1)


def command(folder, *arguments):
    """Its output, and its processor time."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    config = {"STREAMCHECK_CONFIG": str(folder / "streamcheck.yaml")}
    done = subprocess.run([*PROGRAM, *arguments], env=os.environ | config, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


class Shop:
    """A table, and what `init --from` makes of it."""

    def __init__(self, folder):
        self.folder, self.url, chance = folder, f"sqlite:///{folder}/shop.db", random.Random(1)
        with closing(sqlite3.connect(folder / "shop.db")) as database, database:
            columns = ", ".join(f"amount_{n} REAL, category_{n} TEXT" for n in range(10))
            database.execute(f"CREATE TABLE orders (id INTEGER PRIMARY KEY, ds DATE, {columns})")
            for day in (DAY - timedelta(days=back) for back in range(59, -1, -1) for _ in range(200)):
                values = [each for _ in range(10) for each in (chance.random(), chance.choice("abcd"))]
                database.execute(f"INSERT INTO orders VALUES (NULL, ?{', ?' * 20})", [str(day), *values])
        command(folder, "init", "--from", self.url)
        self.run = command(folder, "run", "orders", "--date", str(DAY), "--json")[0]
        self.rules = (folder / "rulesets/orders.dqdl").read_text()
        self.usual = (folder / "streamcheck.yaml").read_text().partition("datasets:\n")[2]
        self.small = "  orders:\n    table: orders\n    checks:\n    - {type: dqdl, rules: 'Rules = [RowCount > 0]'}\n"
        rules = ",\n".join(f'ColumnValues "amount_{n % 10}" >= -{n}' for n in range(45))
        self.inline = "  orders:\n    table: orders\n    checks:\n    - type: dqdl\n      rules: |\n"
        self.inline += textwrap.indent(f"Rules = [\n{rules}\n]\n", " " * 8)

    def project(self, entry, count, top=""):
        """The last dataset is `orders`."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        (folder / "rulesets").mkdir()
        text = [f"connections:\n  warehouse: {self.url}\n{top}datasets:\n"]
        for name in names_of(count):
            text.append(entry.replace("  orders:", f"  {name}:").replace("ruleset: orders", f"ruleset: {name}"))
            if "ruleset:" in entry:
                (folder / f"rulesets/{name}.dqdl").write_text(f"# {name}\n{self.rules}")
        (folder / "streamcheck.yaml").write_text("".join(text))
        return folder


def names_of(count):
    return [*(f"dataset_{number:04}" for number in range(count - 1)), "orders"]


def commands(shop, count):
    print(f"\n{'a command about one dataset':<52}{'of one, s':>10}{'of many, s':>12}")
    top, ratios = f"store: sqlite:///{shop.folder}/streamcheck.db\n", []
    for name, entry, many, shape in (
        ("check", shop.small, count * 2 // 5, "of one rule"),
        ("wait", shop.small, count * 2 // 5, "of one rule"),
        ("check", shop.usual, count, "as init sets them up"),
        ("check", shop.inline, count, "with 45 rules in the config"),
    ):
        folders = [shop.project(entry, size, top) for size in (1, many)]
        rounds = [[command(each, name, "orders", "--date", str(DAY))[1] for each in folders] for _ in range(ROUNDS)]
        alone, among = map(min, zip(*rounds, strict=True))
        ratios.append(among / alone)
        print(f"{f'{name}, among {many:,} {shape}':<52}{alone:>10.2f}{among:>12.2f}{ratios[-1]:>8.2f}x")
    return max(ratios) <= MOST_SLOWER


class Worker(Server):
    def __init__(self, shop, count):
        super().__init__()
        self.project = shop.project(shop.usual, count, f"kafka: {{brokers: embedded}}\nhttp: {HOST}:{self.port}\n")

    def command(self):
        return [*PROGRAM, "worker", "--config", self.project / "streamcheck.yaml"]

    def is_ready(self):
        return True  # it takes longer to start than a test's server may

    def cost_of(self, action, logs=None, seconds=2):
        """Processor time and MB of further memory, up to that line of the log and for some seconds more."""
        process, logged = psutil.Process(self.pid), len(self.log.read_text())
        time_before, memory_before = sum(process.cpu_times()[:2]), process.memory_info().rss
        action()
        until(lambda: logs is None or logs in self.log.read_text()[logged:], 600)
        time.sleep(seconds)
        return sum(process.cpu_times()[:2]) - time_before, (process.memory_info().rss - memory_before) / 1e6

    def edit(self, file, old, new):
        path = self.project / file
        return lambda: path.write_text(path.read_text().replace(old, new, 1))


def worker(shop, count):
    config, reloaded, broken = "streamcheck.yaml", "reloaded the config", "the config is broken"
    with Worker(shop, count) as running:
        start = running.cost_of(lambda: None, "ready:")
        print(f"\n{f'a worker of {count:,} datasets':<52}{'s':>10}{'MB more':>12}{'of its start':>14}")
        costs = {"starting": start, f"idle for {IDLE_SECONDS} s": running.cost_of(lambda: None, seconds=IDLE_SECONDS)}
        for title, edit, logs in (
            ("a line added to the first dataset", (config, "    table:", "    owner: payments\n    table:"), reloaded),
            ("a line changed in a ruleset", ("rulesets/orders.dqdl", ">= 0", ">= -1"), reloaded),
            ("a line broken", (config, "owner: payments", "ownr: payments"), broken),
            (f"left broken for {IDLE_SECONDS} s", None, None),
            ("mended", (config, "ownr:", "owner:"), reloaded),
        ):
            action = running.edit(*edit) if edit else lambda: None
            costs[title] = running.cost_of(action, logs, 2 if edit else IDLE_SECONDS)
    for title, (seconds, memory) in costs.items():
        print(f"{title:<52}{seconds:>10.2f}{memory:>12.0f}{seconds / start[0]:>13.3f}x")
    return all(seconds <= start[0] * MOST_OF_A_START for seconds, _ in list(costs.values())[1:])


def pages(shop, count):
    run = json.loads(shop.run)

    def body_of(moment, status):
        items = [*run["checks"][:-1], run["checks"][-1] | {"status": status}]
        names = {"run_id": f"@-{moment.date()}", "dataset": "@", "partition": str(moment.date())}
        return json.dumps(run | names | {"status": status, "checks": items}, separators=(",", ":"))

    url, names = f"sqlite:///{shop.folder}/pages.db", names_of(count)
    with closing(Store(url)) as store:
        with store.writing() as connection:
            connection.execute(insert(schema.datasets), [{"name": name, "token": n} for n, name in enumerate(names)])
        web.add_days(store, range(web.DAYS - 2, web.DAYS + 1), body_of)
    sizes = {}
    for gauges in ("all", "brief"):
        folder = shop.project(shop.usual.replace("gauges: brief", f"gauges: {gauges}"), count, f"store: {url}\n")
        with Ui(folder / "streamcheck.yaml") as ui:
            scrape = ui.get("metrics")
            assert b"\nstreamcheck_store_up 1" in scrape, "the scrape ran out of time"
            sizes[gauges] = scrape.count(b"\nstreamcheck_"), len(scrape)
            figures = web.time_pages(ui, "orders", repeats=3)
        print(f"\n{count:,} datasets of {len(run['checks'])} items, gauges: {gauges}; {sizes[gauges][0]:,} series")
        print(f"{'':<17}{'median ms':>10}{'longest ms':>12}{'CPU ms':>8}{'kB':>7}")
        for title, (median, longest, cpu, size) in figures.items():
            print(f"{title:<17}{median:>10.0f}{longest:>12.0f}{cpu:>8.0f}{size / 1000:>7.0f}")
    (series, size), (all_series, all_size) = sizes["brief"], sizes["all"]
    print(f"brief has {series / all_series:.2f} of the series and {size / all_size:.2f} of the bytes")
    return series <= MOST_SERIES * count and size <= MOST_BYTES * count


def main():
    parts = {each.__name__: each for each in (commands, worker, pages)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true", help="200 datasets, and no targets")
    parser.add_argument("parts", nargs="*", help="the default is all three")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        shop = Shop(Path(folder))
        met = [parts[name](shop, 200 if options.small else 5000) for name in options.parts or parts]
    sys.exit(not (options.small or all(met)))


if __name__ == "__main__":
    main()
