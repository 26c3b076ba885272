import json
import sqlite3
from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

import streamcheck
from streamcheck.engines.database import Database
from streamcheck.evaluation.lookbacks import timeline
from streamcheck.values.calendar import Calendar

CALENDAR = Calendar("hour", "America/New_York")  # the clocks skip an hour on 8 March
HOURS = list(CALENDAR.between(CALENDAR.parse("2026-03-05T00"), CALENDAR.parse("2026-03-08T08")))


@given(st.integers(70, 76), st.integers(0, 3), st.sampled_from([1, 5, 40]), st.sampled_from([None, 48, 72, 79]))
def test_a_timeline_has_the_dates_of_a_plain_walk(first, more, reach, start):
    found = timeline(CALENDAR, HOURS[first], HOURS[first + more], reach, start and HOURS[start])
    assert list(found) == HOURS[max(first - reach, start or 0) : first + more + 1]


def test_no_statement_asks_what_an_empty_earlier_date_gives(tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "t.db")) as db, db:
        db.execute("CREATE TABLE t (ds TEXT, amount INTEGER)")
        db.executemany("INSERT INTO t VALUES (?, 5)", [(f"2026-03-{day:02}",) for day in range(1, 29)])
    check = {"name": "change", "type": "interval", "metrics_thresholds": {"SUM(amount)": 1.5}}
    config = {"connections": {"db": "sqlite:///t.db"}, "datasets": {"t": {"table": "t", "checks": [check]}}}
    (tmp_path / "streamcheck.yaml").write_text(json.dumps(config))
    sent, query = [], Database.query
    monkeypatch.setattr(Database, "query", lambda db, each, *limits: sent.append(each.sql) or query(db, each, *limits))
    with streamcheck.load(tmp_path / "streamcheck.yaml") as project:
        runs = project.backfill("t", "2026-03-08", "2026-03-28")
    assert [run.checks[-1].status for run in runs] == ["pass"] * 21
    assert any("2026-02-" in sql and "GROUP BY" in sql and "SUM(amount)" in sql for sql in sent)
    assert not any(sql.endswith("1 = 0") for sql in sent)
