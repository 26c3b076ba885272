"""How long a scrape and each page take, with 1,000 datasets of ten items and a year of daily runs.

    python -m benchmarks.web [--small] [--store sqlite|postgres]

It times `streamcheck ui` over HTTP, after six weeks of runs and again after a year. The runs are made up and are
written straight to the store, which grows to about 1.5 GB. It exits with 1 if a median is over the limit.
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
from sqlalchemy import case, delete, func, insert, literal, select, update

from streamcheck.store import schema
from streamcheck.store.store import Store
from streamcheck.values.messages import ItemResult, Run
from tests.services.postgres import Postgres
from tests.web.sites import Ui

LIMIT_MS = 500
DAYS, FIRST_DAYS = 365, 42
METRICS = [f"SUM(amount_{number})" for number in range(10)]
FAILS_EVERY = 40
REPEATS = 9


def write_config(folder, store_url, names):
    check = {"name": "volume", "type": "interval", "metrics_thresholds": dict.fromkeys(METRICS, 1.5)}
    config = {
        "store": store_url,
        "public_url": "https://checks.example.org",
        "connections": {"warehouse": "sqlite:///never-opened.db"},
        "templates": {"usual": {"table": "t", "checks": [check]}},
        "datasets": {name: {"extends": "usual", "owner": f"team-{number % 20}"} for number, name in enumerate(names)},
    }
    path = folder / "streamcheck.yaml"
    path.write_text(json.dumps(config))
    return path


def body_of(moment, status):
    """A run of the dataset called @."""
    items = [
        ItemResult(
            name="volume",
            item=metric,
            type="interval",
            status=status,
            value=900.25 + moment.day,
            reference=911.5,
            reference_partition=str(moment.date() - timedelta(days=7)),
            expected="a ratio of less than 1.5 to the reference",
            message=f"{metric} rose from 911.5 to {900.25 + moment.day}, a ratio of 1.02 where the limit is 1.5",
        )
        for metric in METRICS
    ]
    names = {"run_id": f"@-{moment.date()}", "dataset": "@", "partition": str(moment.date()), "trigger": "event"}
    return Run(**names, status=status, score=1, started_at=moment, finished_at=moment, checks=items).model_dump_json()


def add_day(connection, number, body_of):
    """One run for each dataset."""
    moment, dataset = datetime.now(UTC) - timedelta(days=DAYS - number), schema.datasets.c
    date, instant = str(moment.date()), literal(moment, schema.Instant)
    failed = (dataset.token + number) % FAILS_EVERY == 0
    both = {
        "dataset": dataset.name,
        "partition": literal(date),
        "sequence": literal(number),
        "run_id": dataset.name + f"-{date}",
        "status": case((failed, "fail"), else_="pass"),
        "finished_at": instant,
    }
    body = func.replace(case((failed, body_of(moment, "fail")), else_=body_of(moment, "pass")), "@", dataset.name)
    run = both | {"trigger": literal("event"), "published": literal(True), "body": body}
    alert = {"unresolved": case((failed, "fail")), "unresolved_at": case((failed, instant))}
    for table, columns in ((schema.runs, run), (schema.partitions, both | alert | {"starts_at": instant})):
        connection.execute(insert(table).from_select(list(columns), select(*columns.values())))
    connection.execute(update(schema.datasets).values(newest_partition=date, sequence=number, runs_pass=number))


def open_incidents(connection, last_number):
    """One for each failure of the last week."""
    date = schema.partitions.c
    both = {"dataset": date.dataset}
    incident = both | {"id": date.run_id, "faults": literal(""), "opened_at": date.finished_at}
    member = both | {"incident": date.run_id, "is_root": literal(True)}
    member |= {name: date[name] for name in ("partition", "status", "run_id")}
    for table, columns in ((schema.incidents, incident), (schema.incident_dates, member)):
        recent = select(*columns.values()).where(date.status == "fail", date.sequence > last_number - 7)
        connection.execute(delete(table))
        connection.execute(insert(table).from_select(list(columns), recent))


def add_days(store, numbers, body_of=body_of):
    for number in numbers:
        with store.writing() as connection:
            add_day(connection, number, body_of)
    with store.writing() as connection:
        open_incidents(connection, numbers[-1])
    if store.engine.name == "postgresql":  # as autovacuum would have, over those months
        with store.reading() as connection:
            connection.exec_driver_sql("ANALYZE")


def time_pages(ui, name, repeats=REPEATS):
    """For each page, its median and its longest time in ms, the server's CPU time for one request, and its size."""
    run_id = json.loads(ui.get(f"api/datasets/{name}"))["newest"]["run_id"]
    incident = re.search(rb'incidents/([^"]+)"', ui.get(""))[1].decode()
    paths = {
        "scrape": "metrics",
        "grid": "",
        "grid, one owner": "?owner=team-3",
        "dataset": f"datasets/{name}",
        "run": f"runs/{run_id}",
        "incident": f"incidents/{incident}",
        "grid as JSON": "api/datasets",
        "dataset as JSON": f"api/datasets/{name}",
    }
    figures, server = {}, psutil.Process(ui.pid)
    for title, path in paths.items():
        times, cpu_before = [], sum(server.cpu_times()[:2])
        for _ in range(repeats):
            start = time.perf_counter()
            body = ui.get(path)
            times.append((time.perf_counter() - start) * 1000)
        cpu = (sum(server.cpu_times()[:2]) - cpu_before) * 1000 / repeats
        figures[title] = (statistics.median(times), max(times), cpu, len(body))
    return figures


def measure(kind, count):
    names = [f"dataset_{number:04}" for number in range(count)]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(Postgres()).new_database() if kind == "postgres" else f"sqlite:///{folder}/store.db"
        store = stack.enter_context(closing(Store(url)))
        with store.writing() as connection:
            connection.execute(insert(schema.datasets), [{"name": name, "token": n} for n, name in enumerate(names)])
        add_days(store, range(1, FIRST_DAYS + 1))
        ui = stack.enter_context(Ui(write_config(folder, url, names)))
        young = time_pages(ui, names[-1])
        add_days(store, range(FIRST_DAYS + 1, DAYS + 1))
        old = time_pages(ui, names[-1])
        series = [line for line in ui.get("metrics").splitlines() if not line.startswith(b"#")]
    assert sum(line.startswith(b"streamcheck_check_value{") for line in series) == count * len(METRICS)
    print(f"\n{kind}: {count:,} datasets, {count * DAYS:,} runs, {len(series):,} series")
    print(f"{'':<17}{'median ms':>10}{'longest ms':>12}{'CPU ms':>8}{'kB':>7}{'against six weeks':>19}")
    for title, (median, longest, cpu, size) in old.items():
        ratio = median / young[title][0]
        print(f"{title:<17}{median:>10.0f}{longest:>12.0f}{cpu:>8.0f}{size / 1000:>7.0f}{ratio:>18.2f}x")
    return max(median for median, *_ in old.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true", help="50 datasets")
    parser.add_argument("--store", choices=["sqlite", "postgres"], help="the default is both")
    options = parser.parse_args()
    kinds = [options.store] if options.store else ["sqlite", "postgres"]
    slowest = max(measure(kind, 50 if options.small else 1000) for kind in kinds)
    sys.exit(slowest > LIMIT_MS)


if __name__ == "__main__":
    main()
