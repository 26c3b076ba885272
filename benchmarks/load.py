"""A load step against a bare COPY of the same CSV file into PostgreSQL, and finding one date's files among many.

    python -m benchmarks.load [--small]

The step is timed as its result reports it: finding the file, typing it, making the table, COPY and commit.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import psycopg

import streamcheck
from streamcheck.config.files import StorageSettings
from streamcheck.readers.files.locate import find_files
from tests.services.postgres import Postgres

DAY = "2026-03-14"
COLUMNS = "id BIGINT, name TEXT, zip TEXT, amount NUMERIC, ds DATE, seen TIMESTAMP"
ROWS = f"""
    SELECT i AS id, 'customer ' || i AS name, lpad(CAST(i % 99991 AS TEXT), 5, '0') AS zip,
           CAST(i % 100000 / 100 AS DECIMAL(10, 2)) AS amount, DATE '{DAY}' AS ds,
           TIMESTAMP '{DAY}' + to_seconds(i % 86400) AS seen
    FROM range({{}}) AS numbers(i)
"""
# ru_maxrss would start from the parent's.
PEAK_MEMORY = """
import re, sys, streamcheck
with streamcheck.load(sys.argv[1]) as project:
    assert project.run("orders", sys.argv[2]).status == "pass"
print(int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024)
"""


def bare_copy(url: str, path: Path) -> float:
    started = time.perf_counter()
    with psycopg.connect(url) as connection, path.open("rb") as file:
        connection.execute(f"CREATE TABLE orders ({COLUMNS})")
        with connection.cursor().copy("COPY orders FROM STDIN (FORMAT csv, HEADER)") as copy:
            while block := file.read(128 << 10):
                copy.write(block)
    return time.perf_counter() - started


def load_step(config: Path, rows: int) -> float:
    with streamcheck.load(config) as project:
        [step] = project.run("orders", DAY).steps
    assert step.rows == rows, step.message
    return step.seconds


def reset(url: str) -> None:
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("DROP TABLE IF EXISTS orders")
        connection.execute("CHECKPOINT")


def peak_megabytes(config: Path) -> int:
    return int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, config, DAY]))


def finding_microseconds(folder: Path, partitions: int) -> float:
    for number in range(partitions):
        (folder / f"ds={number}").mkdir(parents=True)
        (folder / f"ds={number}" / "part-0.parquet").touch()
    storage, times = StorageSettings(), []
    for _ in range(500):
        started = time.perf_counter()
        find_files("ds=5/*.parquet", folder, storage)
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a tenth of the rows")
    rows = 100_000 if parser.parse_args().small else 1_000_000
    with Postgres() as server, tempfile.TemporaryDirectory() as name:
        folder, url = Path(name), server.new_database()
        path, config = folder / "orders.csv", folder / "streamcheck.yaml"
        dataset = {"table": "orders", "before": [{"load": path.name, "into": "orders"}]}
        config.write_text(json.dumps({"connections": {"warehouse": url}, "datasets": {"orders": dataset}}))

        duckdb.execute(f"COPY ({ROWS.format(rows)}) TO '{path}'")
        pairs = []
        for _ in range(5):
            reset(url)
            bare = bare_copy(url, path)
            reset(url)
            pairs.append((bare, load_step(config, rows)))
        bare, step = (statistics.median(times) for times in zip(*pairs, strict=True))
        print(f"{rows:,} rows, median of 5: bare COPY {bare:.2f} s, load {step:.2f} s, ratio {step / bare:.2f}")
        print(f"loading them again, in place of the old ones: {load_step(config, rows):.2f} s")

        reset(url)
        few = peak_megabytes(config)
        reset(url)
        duckdb.execute(f"COPY ({ROWS.format(10 * rows)}) TO '{path}'")
        many = peak_megabytes(config)
        print(f"peak memory: {few} MB at {rows:,} rows, {many} MB at {10 * rows:,}, ratio {many / few:.2f}")

        ten, thousand = (finding_microseconds(folder / str(count), count) for count in (10, 1000))
        print(f"finding a date's files: {ten:.0f} µs among 10 partitions, {thousand:.0f} µs among 1,000")


if __name__ == "__main__":
    main()
