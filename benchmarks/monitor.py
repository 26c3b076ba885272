"""What `init --from` costs, and a run of the contract and the monitor that it sets up.

    python -m benchmarks.monitor [duckdb] [postgres] [worker] [--shape orders|wide|text] [--rows 270000] [--days 28]

Each time is also given in scans of one day. A plain scan takes the COUNT, MIN and MAX of every column, which is the
least that reads them all; a counting scan takes each one's COUNT(DISTINCT) too, as a profile by hand would. The targets
are a run on `orders` in 4 plain scans on DuckDB, and 25 ms of the worker's CPU for a run on few rows.

It uses only the command line and the Python API, so it measures whichever streamcheck comes first on PYTHONPATH, if
Python is started with -P.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import duckdb
import psycopg
import yaml
from sqlalchemy import make_url

import streamcheck
from tests.services.postgres import Postgres

FIRST_DAY = date(2026, 1, 1)
RUNS = 7
SETTINGS = {"autoinstall_known_extensions": False}


def one_of(seed: int, *values: str) -> str:
    """The earlier values are the commoner."""
    return f"{list(values)}[1 + floor({len(values)} * pow({chance(seed)}, 2))::INT]"


def chance(seed: int) -> str:
    return f"(hash(hash(r) // 7 + {seed}) % 1000003 / 1000003)"


ORDERS = {
    "order_id": "r",
    "customer_id": f"floor(2e6 * {chance(1)})::BIGINT",
    "created_at": f"ds + to_seconds(floor(86400 * {chance(2)}))",
    "status": one_of(3, "paid", "shipped", "new", "returned", "cancelled"),
    "country": one_of(4, *(first + second for first in "ABCDEF" for second in "RSTUV")),
    "channel": one_of(5, "web", "android", "ios"),
    "sku": f"'SKU-' || (10000 + floor(5000 * pow({chance(6)}, 2))::INT)",
    "email": "'user' || customer_id || '@example.com'",
    "coupon": f"CASE WHEN {chance(7)} < 0.2 THEN {one_of(8, 'WELCOME', 'SPRING', 'LOYAL', 'STAFF')} END",
    "quantity": f"1 + floor(8 * pow({chance(9)}, 3))::INT",
    "price": f"exp(1 + 4 * {chance(10)})::DECIMAL(10, 2)",
    "discount": f"CASE WHEN {chance(11)} < 0.7 THEN 0 ELSE round(0.3 * {chance(12)}, 3) END",
    "weight": f"0.1 + 20 * {chance(13)}",
    "is_gift": f"{chance(14)} < 0.1",
}
SHAPES = {
    "orders": ORDERS,
    "wide": ORDERS
    | {f"reading_{number}": f"round(100 * {chance(20 + number)}, 2)" for number in range(45)}
    | {f"label_{number}": one_of(70 + number, *"abcdefgh"[: 2 + number % 7]) for number in range(20)},
    "text": {"order_id": "r", "status": ORDERS["status"]}
    | {f"note_{number}": f"repeat(md5((r + {number})::TEXT), {1 + number % 3})" for number in range(12)},
}


def rows_of(shape: str, rows: int, days: range) -> str:
    """Days differ in size by up to 2%."""
    numbers = f"range({days.start * rows}, {days.stop * rows}) AS numbers(r)"
    dated = f"SELECT r, DATE '{FIRST_DAY}' + (r // {rows})::INT AS ds FROM {numbers}"
    columns = ", ".join(f"{sql} AS {name}" for name, sql in SHAPES[shape].items())
    return f"SELECT ds, {columns} FROM ({dated}) WHERE r % {rows} >= hash(ds) % {rows // 50 + 1}"


class InDuckDB:
    def __init__(self, folder: Path) -> None:
        self.file = folder / "shop.duckdb"
        self.url = f"duckdb:///{self.file}"

    def add(self, rows: str) -> None:
        with duckdb.connect(self.file, config=SETTINGS) as database:
            database.execute(f"CREATE TABLE IF NOT EXISTS orders AS {rows} LIMIT 0; INSERT INTO orders {rows}")

    def connect(self):
        return duckdb.connect(self.file, read_only=True, config=SETTINGS)


class InPostgres:
    def __init__(self, folder: Path, postgres: Postgres) -> None:
        self.file, self.url = folder / "rows.csv", postgres.new_database()
        os.environ["DATABASE_PASSWORD"] = make_url(self.url).password  # `init` keeps it out of the config

    def add(self, rows: str) -> None:
        with duckdb.connect(config=SETTINGS) as maker, self.connect() as database:
            found = maker.sql(rows)
            found.write_csv(str(self.file), header=False)
            types = (str(each).replace("DOUBLE", "FLOAT8") for each in found.types)
            columns = ", ".join(map(" ".join, zip(found.columns, types, strict=True)))
            database.execute(f"CREATE TABLE IF NOT EXISTS orders ({columns})")
            with database.cursor().copy("COPY orders FROM STDIN (FORMAT csv)") as copy, self.file.open("rb") as file:
                while block := file.read(1 << 20):
                    copy.write(block)
            database.execute("CREATE INDEX IF NOT EXISTS by_day ON orders (ds)")
            database.execute("VACUUM ANALYZE orders")

    def connect(self):
        return psycopg.connect(self.url, autocommit=True, options="-c jit=off")


def day(number: int) -> str:
    return str(FIRST_DAY + timedelta(number))


def seconds_for(work: Callable, *arguments) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def init(folder: Path, url: str) -> None:
    command = [sys.executable, "-P", "-m", "streamcheck", "init", str(folder), "--from", url]
    subprocess.run(command, check=True, capture_output=True)


def scans_of(shape: str, on: str) -> dict[str, str]:
    columns = [f"{name}::INT" if name.startswith("is_") else name for name in SHAPES[shape]]
    plain = [f"COUNT({name}), MIN({name}), MAX({name})" for name in columns]
    lists = {"plain": plain, "counting": plain + [f"COUNT(DISTINCT {name})" for name in columns]}
    return {name: f"SELECT {', '.join(each)} FROM orders WHERE ds = '{on}'" for name, each in lists.items()}


def in_scans(folder: Path, table: InDuckDB | InPostgres, shape: str, rows: int, days: int) -> None:
    table.add(rows_of(shape, rows, range(days)))
    times = {f"init --from, over {days} days": [seconds_for(init, folder, table.url)]}
    table.add(rows_of(shape, rows, range(days, days + 1 + RUNS)))
    scans: dict[str, list[float]] = {}
    with streamcheck.load(folder / "streamcheck.yaml") as project:

        def run(on: str) -> None:
            found = project.run("orders", on)
            if found.status != "pass":
                raise SystemExit(f"{on} did not pass: {[each for each in found.checks if each.status != 'pass']}")

        times["the first run, which measures those days"] = [seconds_for(run, day(days))]
        for on in map(day, range(days + 1, days + 1 + RUNS)):
            times.setdefault("a later run", []).append(seconds_for(run, on))
            for name, sql in scans_of(shape, on).items():
                with closing(table.connect()) as database:  # as for a run, none of the file is in DuckDB's memory
                    scans.setdefault(name, []).append(seconds_for(database.execute, sql))
    print("  a scan:", ", ".join(f"{name} {1000 * median(each):.0f} ms" for name, each in scans.items()))
    for what, seconds in times.items():
        ratios = " or ".join(f"{median(seconds) / median(each):.1f} {name}" for name, each in scans.items())
        print(f"  {what}: {median(seconds):.2f} s, {ratios} scans", flush=True)


def in_a_worker(folder: Path, postgres: Postgres, shape: str) -> None:
    """The history is as long as it gets, and a run's queries take another process's CPU."""
    from benchmarks.worker import Bench
    from tests.services.kafka import Kafka

    table, history, runs = InPostgres(folder, postgres), 120, 15
    names = [f"orders_{number}" for number in range(4)]  # as in real use, too many to keep their pasts parsed
    table.add(rows_of(shape, 1000, range(history + runs)))
    init(folder, table.url)
    dataset = yaml.safe_load((folder / "streamcheck.yaml").read_text())["datasets"]["orders"]
    for check in dataset["checks"]:
        if name := check.pop("ruleset", None):
            check["rules"] = (folder / "rulesets" / f"{name}.dqdl").read_text()
    with Kafka() as kafka:
        bench = Bench(kafka, postgres, small=True)
        bench.warehouse = table.url
        with bench.rig(dict.fromkeys(names, dataset)) as rig:
            rig.seconds_for(names, [day(history - 1)])
            cpu = rig.cpu_seconds()
            for number in range(history, history + runs):
                for name in names:
                    rig.seconds_for([name], [day(number)])
            print(f"  a run: {1000 * (rig.cpu_seconds() - cpu) / runs / len(names):.0f} ms of the worker's CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["duckdb", "worker"], help="duckdb, postgres or worker")
    parser.add_argument("--shape", choices=SHAPES, default="orders")
    parser.add_argument("--rows", type=int, default=270_000, help="a day")
    parser.add_argument("--days", type=int, default=28)
    options = parser.parse_args()
    if unknown := set(options.parts) - {"duckdb", "postgres", "worker"}:
        parser.error(f"there is no part {unknown.pop()}")
    size = options.shape, options.rows, options.days
    for part in options.parts:
        rows = 1000 if part == "worker" else options.rows
        print(f"{part}: {len(SHAPES[options.shape]) + 1} columns, {rows:,} rows a day", flush=True)
        with TemporaryDirectory() as name:
            folder = Path(name)
            if part == "duckdb":
                in_scans(folder, InDuckDB(folder), *size)
                continue
            with Postgres() as postgres:
                if part == "worker":
                    in_a_worker(folder, postgres, options.shape)
                else:
                    in_scans(folder, InPostgres(folder, postgres), *size)


if __name__ == "__main__":
    main()
