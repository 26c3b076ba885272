"""A backfill of the flights on DuckDB against as many single runs, each with a SQLite store of its own.

    python -m benchmarks.backfill [--small]

Both run in this process, so neither pays for starting Python. The target is under a fifth of the time.
"""

import argparse
import json
import time
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

import streamcheck
from benchmarks.tables import FLIGHTS
from streamcheck.engines.dialects.duckdb import DUCKDB_SETTINGS

CHECKS = [
    {"name": "volume", "type": "interval", "metrics_thresholds": {"COUNT(dep_time)": 1.5, "SUM(distance)": 1.5}},
    {
        "name": "columns",
        "type": "column",
        "column_mapping": {"origin": {"distinct_check": {"equal_to": 3}}, "carrier": {"null_check": {"equal_to": 0}}},
    },
    {"name": "sane", "type": "table", "checks": {"distance": {"check_statement": "distance > 0"}}},
    {"name": "rules", "type": "dqdl", "rules": 'Rules = [Completeness "tailnum" > 0.9, Mean "dep_delay" < 60]'},
]


def timed(folder: Path, name: str, work):
    """The verdicts that `work` gives on a new store, and its seconds."""
    config = {
        "store": f"sqlite:///{name}.db",
        "connections": {"warehouse": "duckdb:///flights.duckdb"},
        "datasets": {"flights": {"table": "flights", "checks": CHECKS}},
    }
    (folder / "streamcheck.yaml").write_text(json.dumps(config))
    with streamcheck.load(folder / "streamcheck.yaml") as project:
        project.run("flights", "2012-01-01")  # an empty date, to create the store and warm up
        evaluate, evaluating = project.evaluator.evaluate, []

        def timed_evaluate(*arguments, **options):
            began = time.perf_counter()
            evaluations = evaluate(*arguments, **options)
            evaluating.append(time.perf_counter() - began)
            return evaluations

        project.evaluator.evaluate = timed_evaluate
        began = time.perf_counter()
        runs = work(project)
        seconds = time.perf_counter() - began
    print(f"{name:12} {seconds:7.3f} s, of which the store and the run path {seconds - sum(evaluating):.3f} s")
    return [(run.partition, run.status, run.checks) for run in runs], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="90 days, not 365")
    parser.add_argument("--flights", type=Path, default=FLIGHTS, help="all of nycflights13, with a date column ds")
    arguments = parser.parse_args()
    days = [date(2013, 1, 1) + timedelta(number) for number in range(90 if arguments.small else 365)]
    with TemporaryDirectory() as name:
        folder = Path(name)
        with duckdb.connect(folder / "flights.duckdb", config=dict(DUCKDB_SETTINGS)) as database:
            database.execute("CREATE TABLE flights AS FROM read_parquet(?) ORDER BY ds", [str(arguments.flights)])
        singly, slow = timed(folder, "single runs", lambda project: [project.run("flights", day) for day in days])
        together, quick = timed(folder, "backfill", lambda project: project.backfill("flights", days[0], days[-1]))
    if together != singly:
        raise SystemExit("the verdicts differ")
    print(f"{len(days)} days, equal verdicts: the backfill took 1/{slow / quick:.0f} of the time")


if __name__ == "__main__":
    main()
