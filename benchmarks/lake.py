"""One partition of a Delta and of an Iceberg table of 1,000, against the same rows as plain Parquet.

    python -m benchmarks.lake [ROWS...]

The other partitions have 100 rows each. A warm run is `project.check` in a kept process, and a cold one is the command.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import duckdb
from pyarrow import parquet

import streamcheck
from streamcheck.engines.dialects.duckdb import DUCKDB_SETTINGS
from tests.lake import FORMATS, new_table

DAY = date(2026, 3, 14)
ROWS = """
    SELECT DATE '{day}' - CAST(i % {days} AS INT) AS ds, i AS id, 'c' || hash(i) % 50000 AS customer,
           ['new', 'paid', 'sent'][1 + i % 3] AS status, hash(i) % 10000 / 100 AS amount, md5(CAST(i AS TEXT)) AS note
    FROM range({rows}) AS numbers(i)
"""
RULES = """Rules = [
    IsComplete "customer", IsUnique "id", ColumnValues "status" in ["new", "paid", "sent"],
    ColumnValues "amount" >= 0, Mean "amount" between 40 and 60, ColumnValues "customer" matches "c[0-9]+"
]"""
# ru_maxrss would start from the parent's.
PEAK_MEMORY = """
import atexit, re, sys
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr))
"""
COMMAND = f"{PEAK_MEMORY}from streamcheck.cli.main import main; main()"


def write_project(folder: Path, rows: int) -> Path:
    with duckdb.connect(config=dict(DUCKDB_SETTINGS)) as maker:
        earlier = maker.sql(ROWS.format(day=DAY - timedelta(1), days=999, rows=99_900)).to_arrow_table()
        own = maker.sql(ROWS.format(day=DAY, days=1, rows=rows)).to_arrow_table()
    (folder / f"ds={DAY}").mkdir()
    parquet.write_table(own.drop_columns("ds"), folder / f"ds={DAY}" / "part.parquet", row_group_size=2**17)
    places, settings = {"parquet": {"files": "ds={{ ds }}/*.parquet"}}, {}
    for kind in FORMATS:
        table = new_table(kind, folder, own.schema, ["ds"])
        table.append(earlier)
        table.append(own)
        places[kind], settings = table.dataset, settings | table.settings
    datasets = {name: place | {"checks": [{"type": "dqdl", "rules": RULES}]} for name, place in places.items()}
    (folder / "streamcheck.yaml").write_text(json.dumps({"datasets": datasets, **settings}))
    return folder / "streamcheck.yaml"


def compare(rows: int) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        streamcheck.load(config := write_project(Path(folder), rows)) as project,
    ):
        warm, cold, memory = ({name: [] for name in project.config.datasets} for _ in range(3))
        for name in [*warm] * 9:
            started = time.perf_counter()
            run = project.check(name, DAY)
            warm[name].append(time.perf_counter() - started)
            assert (run.status, run.checks[0].value) == ("pass", rows), run.checks
        for name in [*cold] * 3:
            started = time.perf_counter()
            command = [sys.executable, "-c", COMMAND, "check", name, "--date", str(DAY), "-c", config]
            memory[name].append(int(subprocess.run(command, capture_output=True, check=True).stderr) // 1024)
            cold[name].append(time.perf_counter() - started)
    for name in warm:
        medians = [(statistics.median(times[name]), statistics.median(times["parquet"])) for times in (warm, cold)]
        cells = " | ".join(f"{1000 * own:.0f} ms | {own / plain:.2f}" for own, plain in medians)
        print(f"| {rows:,} | {name} | {cells} | {max(memory[name])} MB |")


if __name__ == "__main__":
    print("| rows | format | warm | ratio | cold | ratio | peak memory |\n|---|---|---|---|---|---|---|")
    for size in sys.argv[1:] or (10_000, 1_000_000, 10_000_000):
        compare(int(size))
