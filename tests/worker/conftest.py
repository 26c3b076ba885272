import sqlite3
import uuid
from contextlib import closing

import pytest


@pytest.fixture
def shop(tmp_path):
    """A config without `kafka`. Its orders pass from 1 to 9 March 2026, and fail on the 10th."""
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
        database.execute("CREATE TABLE orders (ds TEXT, amount INTEGER)")
        rows = [(f"2026-03-{day:02}", 5 if day < 10 else -5) for day in range(1, 11)]
        database.executemany("INSERT INTO orders VALUES (?, ?)", rows)
    positive = {"name": "positive", "type": "column", "column_mapping": {"amount": {"min": {"geq_to": 0}}}}
    return {
        "connections": {"shop": f"sqlite:///{tmp_path / 'shop.db'}"},
        "datasets": {"orders": {"table": "orders", "checks": [positive]}},
    }


@pytest.fixture
def topics(kafka):
    """A `kafka` section with topics and a group of its own."""
    return {"brokers": kafka.brokers, "prefix": uuid.uuid4().hex[:12], "partitions": 4, "session_timeout": "6s"}
