"""Three rules on a file, against DuckDB's own query on it; then the bytes that they fetch of Parquet on S3.

    python -m benchmarks.files [--others]

Warm is `project.check` in a kept process. Cold is the command, against a new Python that runs DuckDB's query.
`--others` takes files of other shapes, and also loads each into a DuckDB table, against CREATE TABLE AS.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb

import streamcheck
from benchmarks.lake import COMMAND, PEAK_MEMORY
from streamcheck.engines.dialects.duckdb import DUCKDB_SETTINGS
from tests.services.proxy import Proxy
from tests.services.s3 import S3

DAY = "2026-03-14"
ROWS = f"""
    SELECT i AS id, CASE WHEN i % 1000 > 0 THEN 'customer ' || hash(i) % 50000 END AS customer,
           ['new', 'paid', 'sent'][1 + i % 3] AS status, CAST(hash(-i) % 100000 / 100 AS DECIMAL(10, 2)) AS amount,
           DATE '{DAY}' - CAST(i * 20 // {{rows}} AS INT) AS ds, TIMESTAMP '{DAY}' + to_seconds(i % 86400) AS seen,
           md5(CAST(i AS TEXT)) AS note {{more}}
    FROM range({{rows}}) AS numbers(i)
"""
RULES = 'Rules = [Completeness "customer" > 0.99, ColumnValues "status" in ["new", "paid", "sent"], Mean "amount" > 1]'
QUERY = "SELECT count(*), count(customer), count_if(status IN ('new', 'paid', 'sent')), avg(amount) FROM '{}'"
OWN = f"{PEAK_MEMORY}\nimport duckdb\nduckdb.connect(config={DUCKDB_SETTINGS}).execute(sys.argv[1]).fetchall()"
WIDE = "".join(f", (hash(i + {n}) % 20000)::INT / 8 - 999 AS x{n}, 'k' || i % {n + 2} AS k{n}" for n in range(100))
NESTED = ", {'city': 'c' || i % 99, 'at': [i / 7, i % 90 / 4]} AS place"
MANY = ", i % 200 AS part"
# The pattern, the rows, further columns, and COPY's options.
FILES = {
    "CSV": ("a.csv", 2_000_000, "", "FORMAT csv"),
    "JSON Lines": ("a.jsonl", 1_000_000, "", "FORMAT json"),
    "Parquet": ("a.parquet", 20_000_000, "", "FORMAT parquet"),
}
OTHERS = {
    "CSV of 207 columns": ("a.csv", 50_000, WIDE, "FORMAT csv"),
    "CSV, all in quotes, CRLF": ("a.csv", 500_000, "", "FORCE_QUOTE *, NEW_LINE '\\r\\n'"),
    "CSV, gzip": ("a.csv.gz", 500_000, "", "FORMAT csv"),
    "CSV in 200 files": ("a/*/*.csv", 200_000, MANY, "FORMAT csv, PARTITION_BY part"),
    "JSON Lines of 207 keys": ("a.jsonl", 20_000, WIDE, "FORMAT json"),
    "JSON Lines, nested": ("a.jsonl", 300_000, NESTED, "FORMAT json"),
    "Parquet in 200 files": ("a/*/*.parquet", 200_000, MANY, "FORMAT parquet, PARTITION_BY part"),
}


def write_file(folder: Path, pattern: str, rows: int, more: str, options: str) -> None:
    with duckdb.connect(config=dict(DUCKDB_SETTINGS)) as maker:
        maker.execute("SET enable_progress_bar = false")
        maker.execute(f"COPY ({ROWS.format(rows=rows, more=more)}) TO '{folder / pattern.split('/')[0]}' ({options})")


def write_config(folder: Path, datasets: dict, **settings: object) -> Path:
    (folder / "streamcheck.yaml").write_text(json.dumps({"datasets": datasets, **settings}))
    return folder / "streamcheck.yaml"


def checked(files: str, partition: object = "none") -> dict:
    return {"files": files, "partition": partition, "checks": [{"type": "dqdl", "rules": RULES}]}


def race(ours: Callable[[], object], theirs: Callable[[], object], rounds: int) -> str:
    """Our median time, and the medians of its ratio to DuckDB's in each round."""
    times = []
    for work in (ours, theirs) * rounds:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    ratio = statistics.median(own / other for own, other in zip(times[::2], times[1::2], strict=True))
    return f"{statistics.median(times[::2]):.2f} s | {ratio:.1f}"


def compare(name: str, pattern: str, rows: int, *shape: str, with_load: bool) -> None:
    with tempfile.TemporaryDirectory() as text, duckdb.connect(f"{text}/own.duckdb", config={**DUCKDB_SETTINGS}) as own:
        write_file(folder := Path(text), pattern, rows, *shape)
        own.execute("SET enable_progress_bar = false")
        load = {"table": "t", "partition": "none", "before": [{"load": pattern, "into": "t"}]}
        config = write_config(folder, {"file": checked(pattern), "load": load}, connections={"w": "duckdb:///w.duckdb"})
        query, peaks = QUERY.format(folder / pattern), {COMMAND: 0, OWN: 0}

        def passes(run: Callable, dataset: str) -> None:
            result = run(dataset, DAY)
            assert (result.status, result.checks[0].value) == ("pass", rows), result

        def cold(program: str, *arguments: object) -> None:
            done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, check=True)
            peaks[program] = max(peaks[program], int(done.stderr) // 1024)

        with streamcheck.load(config) as project:
            cells = [race(partial(passes, project.check, "file"), lambda: own.execute(query).fetchall(), 5)]
            if with_load:
                create = f"CREATE OR REPLACE TABLE t AS FROM '{folder / pattern}'; CHECKPOINT"
                cells.append(race(partial(passes, project.run, "load"), partial(own.execute, create), 1))
        if not with_load:
            command = partial(cold, COMMAND, "check", "file", "--date", DAY, "-c", config)
            cells += [race(command, partial(cold, OWN, query), 3), f"{peaks[COMMAND]} MB | {peaks[OWN]} MB"]
    print(f"| {name} | {rows:,} | {' | '.join(cells)} |", flush=True)


def count_bytes(rows: int = 2_000_000) -> None:
    with tempfile.TemporaryDirectory() as text, S3() as s3, Proxy(s3.port) as proxy:
        write_file(folder := Path(text), "a.parquet", rows, "", "FORMAT parquet")
        s3.put(bucket := s3.new_bucket(), "a.parquet", content := (folder / "a.parquet").read_bytes())
        keys = {"access_key_id": s3.access_key, "secret_access_key": s3.secret_key}
        storage = {"s3": {"endpoint": proxy.url(s3.endpoint), "region": s3.region, **keys}}
        files = f"s3://{bucket}/a.parquet"
        datasets = {"every_row": checked(files), "one_date_of_20": checked(files, {"column": "ds"})}
        with streamcheck.load(write_config(folder, datasets, storage=storage)) as project:
            for name in datasets:
                proxy.received = 0
                assert project.check(name, DAY).status == "pass"
                fetched = f"{proxy.received / 1e6:.1f} of {len(content) / 1e6:.0f} MB"
                print(
                    f"Parquet on S3, {name.replace('_', ' ')}: fetched {fetched}, {proxy.received / len(content):.1%}"
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--others", action="store_true", help="files of other shapes, and loads")
    others = parser.parse_args().others
    heads = ["load", "ratio"] if others else ["cold", "ratio", "peak memory", "DuckDB's"]
    print(f"| file | rows | warm | ratio | {' | '.join(heads)} |\n{'|---' * (4 + len(heads))}|")
    for name, file in (OTHERS if others else FILES).items():
        compare(name, *file, with_load=others)
    if not others:
        count_bytes()


if __name__ == "__main__":
    main()
