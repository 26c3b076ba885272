"""The planner's choices against the naive plan, on tables that it was not tuned to.

    python -m benchmarks.plans [--small]

The naive plan is the same checks with every speed setting of the dialect switched off. The two take turns.
It also times a Parquet lake with 10 and with 1,000 partitions, and the command's cold start.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from copy import copy
from datetime import date, timedelta
from pathlib import Path
from statistics import median

import duckdb
import psycopg

import streamcheck
from benchmarks.tables import FLIGHTS
from streamcheck.engines.dialects import Dialect
from streamcheck.engines.dialects.duckdb import DUCKDB_SETTINGS
from tests.services.postgres import Postgres
from tests.warehouses import Warehouse

DAY = "2013-06-14"

SPEED_SETTINGS = ("splits_distinct", "by_bytes", "slow_grouping", "key_bit", "in_few_texts")
FLIGHT_RULES = [
    'IsComplete "carrier"',
    'Completeness "dep_time" > 0.5',
    'ColumnValues "origin" in ["EWR", "JFK", "LGA"]',
    'ColumnValues "tailnum" matches "[A-Z0-9]{5,6}" with threshold > 0.8',
    'ColumnValues "dest" matches "[A-Z]{3}"',
    'Uniqueness "flight" > 0',
    'DistinctValuesCount "dest" > 10',
    'Mean "distance" > 500',
]


def tables(rows):
    """Name, query, rules, and partitioning."""
    day = f"DATE '{DAY}' AS ds"
    if FLIGHTS.exists():
        yield "flights, a day", f"FROM '{FLIGHTS}'", FLIGHT_RULES, {}
        yield "flights, the year as one", f"FROM '{FLIGHTS}'", FLIGHT_RULES, "none"
    wide = ", ".join(f"(hash(range, {n}) % {10 ** (1 + n % 5)})::INT AS c{n}" for n in range(200))
    rules = [f'{rule} "c{n}"{rest}' for n in range(200) for rule, rest in [("IsComplete", ""), ("Mean", " > 0")]]
    rules += [f'DistinctValuesCount "c{n}" > 1' for n in range(0, 200, 9)]
    yield "200 columns", f"SELECT {day}, {wide} FROM range({rows // 10})", rules, {}
    keys = "md5(range::TEXT) AS token, (hash(range) >> 1)::BIGINT AS id, left(md5(range::TEXT), 1) AS shard"
    rules = ['IsUnique "token"', 'IsUnique "id"', 'ColumnValues "token" matches "[0-9a-f]{32}"']
    rules += [f'ColumnValues "token" not in {json.dumps(list("abcdefgh"))}', 'DistinctValuesCount "shard" = 16']
    yield "sparse text keys", f"SELECT {day}, {keys} FROM range({rows})", rules, {}


def fill(warehouse, query):
    path = warehouse.folder / "warehouse.duckdb"
    with duckdb.connect(str(path), config=DUCKDB_SETTINGS) as source:
        source.execute(f"CREATE OR REPLACE TABLE t AS {query}")
        if warehouse.engine == "duckdb":
            return
        source.table("t").write_csv(str(warehouse.folder / "t.csv"), header=False)
        warehouse.create("t", {name: kind for name, kind, *_ in source.execute("DESCRIBE t").fetchall()})
    with psycopg.connect(warehouse.url, autocommit=True) as target:
        with target.cursor().copy("COPY t FROM STDIN (FORMAT csv)") as copy:
            copy.write((warehouse.folder / "t.csv").read_bytes())
        target.execute("CREATE INDEX ON t (ds)")
        target.execute("VACUUM ANALYZE t")


def in_turns(rounds, *works):
    """Each one's median milliseconds, after a round to warm up."""
    seconds = [[] for _ in works]
    for _ in range(rounds + 1):
        for taken, work in zip(seconds, works, strict=True):
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
    return [median(taken[1:]) * 1000 for taken in seconds]


def compare_plans(warehouse, rules, partition, rounds):
    checks = [{"type": "dqdl", "rules": f"Rules = [{', '.join(rules)}]"}]
    with ExitStack() as stack:
        datasets = {"t": {"table": "t", "partition": partition, "checks": checks}}
        chosen, naive = (stack.enter_context(warehouse.load(datasets)) for _ in range(2))
        database = naive.evaluator.databases.get("warehouse")
        database.dialect = copy(database.dialect)
        vars(database.dialect).update({name: getattr(Dialect, name) for name in SPEED_SETTINGS})
        stack.enter_context(database.hold())
        stack.enter_context(chosen.evaluator.databases.get("warehouse").hold())
        found = [[(item.status, item.message) for item in each.check("t", DAY).checks] for each in (chosen, naive)]
        if found[0] != found[1] or any(status == "error" for status, _ in found[0]):
            raise SystemExit(f"the plans disagree, or a rule is broken: {found}")
        return in_turns(rounds, lambda: chosen.check("t", DAY), lambda: naive.check("t", DAY))


def compare_lakes(folder, rounds):
    with ExitStack() as stack:
        works = []
        for count in (10, 1000):
            first = date.fromisoformat(DAY) - timedelta(count - 1)
            rows = f"SELECT DATE '{first}' + (range % {count})::INT AS ds, range AS id FROM range({count * 1000})"
            with duckdb.connect(config=DUCKDB_SETTINGS) as writer:
                writer.execute(f"COPY ({rows} ORDER BY ds) TO '{folder}/lake{count}' (FORMAT parquet, PARTITION_BY ds)")
            checks = [{"type": "interval", "metrics_thresholds": {"SUM(id)": 2}}]
            dataset = {"files": f"lake{count}/ds={{{{ ds }}}}/*.parquet", "checks": checks}
            (folder / f"lake{count}.yaml").write_text(json.dumps({"datasets": {"t": dataset}}))
            project = stack.enter_context(streamcheck.load(folder / f"lake{count}.yaml"))
            works.append(lambda project=project: project.check("t", DAY))
        return in_turns(rounds, *works)


def time_commands(folder, rounds):
    def command(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)

    command("-m", "streamcheck", "init")()
    check = command("-m", "streamcheck", "check", "orders", "--date", "yesterday")
    return in_turns(rounds, command("-c", "pass"), command("-m", "streamcheck", "--help"), check)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--small", action="store_true")
    rows, rounds = (30_000, 3) if parser.parse_args().small else (300_000, 15)
    with tempfile.TemporaryDirectory() as name, Postgres({"work_mem": "64MB", "shared_buffers": "1GB"}) as server:
        folder = Path(name)
        print("| engine | table | chosen ms | naive ms | naive ÷ chosen |\n|---|---|---|---|---|")
        for url in (f"duckdb:///{folder}/warehouse.duckdb", server.new_database()):
            warehouse = Warehouse(url, folder)
            for table, query, rules, partition in tables(rows):
                fill(warehouse, query)
                chosen, naive = compare_plans(warehouse, rules, partition, rounds)
                print(
                    f"| {warehouse.engine} | {table} | {chosen:.1f} | {naive:.1f} | {naive / chosen:.2f} |", flush=True
                )
        few, many = compare_lakes(folder, rounds * 5)
        print(f"\nParquet, 10 partitions: {few:.1f} ms; 1,000 partitions: {many:.1f} ms ({many / few:.2f}x)")
        python, help_text, check = time_commands(folder, rounds)
        print(f"Cold: Python alone {python:.0f} ms; --help {help_text:.0f} ms; the starter's check {check:.0f} ms")


if __name__ == "__main__":
    main()
