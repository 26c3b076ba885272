"""Run the contestants interleaved, confirm their verdicts and print the table.

`python -m benchmarks.peers` sets everything up and calls this. A contestant is NAME or NAME:VARIANT.
"""

import argparse
import contextlib
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median, median_low

import psycopg
import suite as s

HERE = Path(__file__).resolve().parent
OURS, PEERS = ["streamcheck:plain", "streamcheck:dqdl"], ["soda4", "soda3", "gx", "airflow"]
WITHOUT_CAUSES = [f"{each}+no-causes" for each in OURS]
CONTESTANTS = ["floor", *OURS, *WITHOUT_CAUSES, "soda4:tuned", *PEERS]
ONLY_ON = {"gx": "postgres", "airflow": "postgres"}
ROUNDS = {"bad": 1, "1k": 21, "100k": 11, "1m": 7, "90d": 3}


class Worker:
    """One contestant's process, kept alive between requests."""

    def __init__(self, args, contestant, engine, target, size):
        name, _, variant = contestant.partition(":")
        script = HERE / ("floor.py" if name == "floor" else f"peer_{name}.py")
        ours = args.baseline if variant == "baseline" else args.streamcheck
        python = ours if name == "streamcheck" else args.venvs / name / "bin" / "python"
        self.contestant, self.size = contestant, size
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115 - closed with the worker
        self.process = subprocess.Popen(
            [python, script, engine, target, variant],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )

    def ask(self, days):
        print(json.dumps({"days": days}), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            self.log.seek(0)
            raise SystemExit(f"{self.contestant} died:\n{self.log.read()[-3000:]}")
        reply = json.loads(line)
        for ds in days:
            failing = s.expected_failures(self.size, ds)
            wrong = [c for c in s.CHECKS if reply["verdicts"][ds].get(c) != (c not in failing)]
            if wrong:
                raise SystemExit(f"{self.contestant} is wrong on {ds}: {wrong}")
        return reply

    def close(self):
        self.process.communicate()
        self.log.close()


def postgres_statement_count(server, size):
    """Queries this database has run so far, transaction control left out; None if unknown."""
    try:
        with psycopg.connect(f"{server.rstrip('/')}/postgres", autocommit=True) as con:
            con.execute("CREATE EXTENSION IF NOT EXISTS pg_stat_statements")
            return con.execute(
                "SELECT coalesce(sum(calls), 0)::INT FROM pg_stat_statements JOIN pg_database d ON d.oid = dbid "
                "WHERE datname = %s AND query !~* '^(begin|commit|rollback|deallocate)'",
                [f"orders_{size}"],
            ).fetchone()[0]
    except psycopg.Error:
        return None


def measure(args, engine, size):
    target = str(args.data / f"orders_{size}.duckdb") if engine == "duckdb" else s.database_url(args.pg, size)
    names = [c for c in args.contestants if ONLY_ON.get(c, engine) == engine]
    days = s.days_to_check(size)
    results = {
        c: {"engine": engine, "size": size, "contestant": c, "warm": [], "cold": [], "statements": []} for c in names
    }
    workers = {}
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: [worker.close() for worker in workers.values()])
        for _ in range(args.cold if size == "1k" else 1):
            for c in names:
                if c in workers:
                    workers.pop(c).close()
                start = time.perf_counter()
                workers[c] = Worker(args, c, engine, target, size)
                workers[c].ask(days[-1:])
                results[c]["cold"].append(time.perf_counter() - start)
        order = random.Random(0)
        for _ in range(args.rounds or ROUNDS[size]):
            for c in order.sample(names, len(names)):
                before = postgres_statement_count(args.pg, size) if engine == "postgres" else None
                reply = workers[c].ask(days)
                count = len(reply["statements"]) if engine == "duckdb" else None
                if before is not None:
                    count = postgres_statement_count(args.pg, size) - before
                results[c]["warm"].append(reply["seconds"])
                results[c]["statements"].append(count)
                results[c]["rss_mb"] = reply["rss_mb"]
    return list(results.values())


def headline(rows, spellings):
    """Our slower spelling, against the best peer's built-in checks and against hand-tuned SQL."""
    warm = {r["contestant"]: median(r["warm"]) for r in rows}
    ours = max(warm.keys() & spellings, key=warm.get, default=None)
    peer = min(warm.keys() & PEERS, key=warm.get, default=None)
    ratios = [f"{warm[peer] / warm[ours]:.2f} times as fast as {peer}"] if ours and peer else []
    ratios += [f"{warm[ours] / warm['floor']:.2f} times hand-tuned SQL"] if ours and "floor" in warm else []
    return f"\n{rows[0]['engine']}, {rows[0]['size']}: {ours} is {', and '.join(ratios)}" if ratios else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--venvs", type=Path, required=True)
    parser.add_argument("--streamcheck", required=True, help="the Python that has streamcheck installed")
    parser.add_argument("--baseline", help="a Python that has another version, to run as streamcheck:baseline")
    parser.add_argument("--data", type=Path, help="folder of DuckDB files; without it DuckDB is skipped")
    parser.add_argument("--pg", help="server URL without a database; without it PostgreSQL is skipped")
    parser.add_argument("--sizes", nargs="+", choices=s.SIZES, default=list(s.SIZES))
    parser.add_argument("--contestants", nargs="+", default=CONTESTANTS, help="ratios are to the first")
    parser.add_argument("--rounds", type=int, help=f"default: {ROUNDS}")
    parser.add_argument("--cold", type=int, default=5, help="cold starts at size 1k (one at other sizes)")
    parser.add_argument("--json", type=Path, help="write every sample here")
    args = parser.parse_args()
    if args.baseline:
        args.contestants.append("streamcheck:baseline")
    print("| engine | size | contestant | warm s | min-max s | ratio | statements | peak RSS MB | cold s |")
    print("|---" * 9 + "|")
    everything, headlines = [], []
    for engine in [e for e, given in (("duckdb", args.data), ("postgres", args.pg)) if given]:
        for size in args.sizes:
            rows = measure(args, engine, size)
            if size == "bad":  # verdicts only
                continue
            for r in rows:
                warm = median(r["warm"])
                statements = "?" if None in r["statements"] else median_low(r["statements"])
                print(
                    f"| {engine} | {size} | {r['contestant']} | {warm:.4f} "
                    f"| {min(r['warm']):.4f}-{max(r['warm']):.4f} | {warm / median(rows[0]['warm']):.2f} "
                    f"| {statements} | {r['rss_mb']:.0f} | {median(r['cold']):.2f} |",
                    flush=True,
                )
            everything += rows
            headlines += [headline(rows, OURS), headline(rows, WITHOUT_CAUSES)]
    print("".join(headlines))
    if args.json:
        args.json.write_text(json.dumps(everything) + "\n")


if __name__ == "__main__":
    main()
