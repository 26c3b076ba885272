"""Writes the dumps beside this file. It runs only on ccaf016, whose internals it uses, and pytest never runs it.

From a checkout of that commit: `python -c "$(cat FOLDER/write.py)" FOLDER`
"""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from streamcheck.project import load_checked_config
from streamcheck.scheduler.backfills import BackfillOptions, begin_backfill
from streamcheck.store import recommendations, requests
from streamcheck.values.errors import StreamcheckError
from tests.scheduler.rig import Rig, day, eventually
from tests.services.postgres import Postgres
from tests.warehouses import Warehouse

HERE = Path(sys.argv[1])


def fill(folder, url):
    os.environ["STORE_URL"] = url
    warehouse = sqlite3.connect(folder / "warehouse.db", isolation_level=None)
    warehouse.executescript((HERE / "warehouse.sql").read_text())
    with Rig(Warehouse(f"sqlite:///{folder}/warehouse.db", folder), url) as rig:
        rig.config = load_checked_config(shutil.copy(HERE / "streamcheck.yaml", folder))
        runner = rig.runner()
        for number in (12, 13):
            rig.now = datetime(2026, 3, number + 1, 1, tzinfo=UTC)
            warehouse.execute(f"INSERT INTO customers VALUES ({number})")
            runner.run("customers", day(number))
        rig.now = datetime(2026, 3, 15, 1, tzinfo=UTC)
        runner.backfill("orders", day(9), day(10))
        runner.run("everything", day(9))
        worker = rig.worker()
        rig.land("orders", day(11), day(12))
        rig.land("ordered", day(12))
        rig.settle()
        rig.land("ordered", day(13))
        rig.land("clicks", day(14), id="load-7")
        eventually(lambda: rig.blockers("ordered") and rig.open_requests("expected"))
        rig.stop(worker)
        runner.accept("orders", day(11), "a refund, and it's real")
        rig.broker.up = False
        with suppress(StreamcheckError):
            runner.run("orders", day(13))
        # As kill -9 leaves a backfill: its first date has started.
        plan = runner.plan_backfill("interrupted", day(1), day(2), BackfillOptions())
        dates = begin_backfill(rig.store, plan, "gone", rig.now)
        with rig.store.writing() as connection:
            requests.add(connection, dates)
            requests.start(connection, dates[:1])
        recommendations.save_recommendation(rig.store, "orders", day(1), day(10), 'Rules = [IsComplete "id"]', rig.now)


with TemporaryDirectory() as scratch:
    fill(Path(scratch), f"sqlite:///{scratch}/store.db")
    (HERE / "v1.sqlite.sql").write_text("\n".join(sqlite3.connect(f"{scratch}/store.db").iterdump()) + "\n")

with TemporaryDirectory() as scratch, Postgres() as server:
    url = server.new_database()
    fill(Path(scratch), url)
    dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", url], text=True)
    (HERE / "v1.postgresql.sql").write_text(re.sub(r"(?m)^(--.*|\\.*|SET .*|SELECT pg_catalog.*|)\n", "", dump))
