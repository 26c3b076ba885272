"""Leaving out the time before a dataset began changes no result."""

from datetime import datetime, timedelta
from unittest.mock import patch

import pytest

NOW = datetime(2026, 4, 2, 2, 30)  # the clocks skipped this time four days earlier
RULES = 'Rules = [DetectAnomalies "RowCount", DetectAnomalies "Mean" "x"]'


def make_table(warehouse, days_back):
    times = [NOW - timedelta(days=day, minutes=minutes) for day in days_back for minutes in (0, 15)]
    warehouse.create("t", {"ts": "timestamp", "x": "integer"}, [(time, time.day) for time in times])


def load(warehouse):
    partition = {"column": "ts", "grain": "15m", "timezone": "Europe/Berlin"}
    dataset = {"table": "t", "partition": partition, "checks": [{"type": "dqdl", "rules": RULES}], "explain_by": "none"}
    return warehouse.load({"t": dataset})


def assert_same_without_horizon(project):
    def items():
        return [run.checks for run in project.backtest("t", "2026-04-02T02:15", "2026-04-02T02:30")]

    found = items()
    with patch("streamcheck.evaluation.evaluate.horizon_of", return_value=None):
        assert found == items()
    return found[-1][-1]


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_the_results_are_the_same_at_every_age(new_warehouse, engine):
    warehouse = new_warehouse(engine)
    with load(warehouse) as project:
        for days_back in (range(1), range(4), range(6), range(17), range(18), [0, 55, 56, 57], [0, 167, 168, 169]):
            make_table(warehouse, days_back)
            has_forecast = assert_same_without_horizon(project).expected_range is not None
            assert has_forecast == (len(days_back) > 3), days_back


def test_stored_values_outlive_their_rows(new_warehouse):
    warehouse = new_warehouse("duckdb")
    make_table(warehouse, range(20))
    with load(warehouse) as project:
        project.run("t", "2026-04-01T02:30")
        make_table(warehouse, [0])
        assert assert_same_without_horizon(project).expected_range


def test_the_time_before_the_first_row_is_not_measured(new_warehouse, sent):
    warehouse = new_warehouse("duckdb")
    make_table(warehouse, range(3))
    with load(warehouse) as project:
        project.check("t", "2026-04-02T02:30")
    measuring = " ".join(sql for sql in sent if "COUNT(" in sql)
    assert "2026-03-31" in measuring
    assert "2026-03-2" not in measuring.replace("2026-03-29", "")
