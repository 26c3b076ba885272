from contextlib import ExitStack

import pytest

from tests.store.fixtures import store_url  # noqa: F401
from tests.web.sites import served

VOLUME = {"name": "volume", "type": "interval", "days_back": -1, "metrics_thresholds": {"COUNT(*)": 1.5}}
ORDERS = {"table": "orders", "owner": "payments", "runbook": "https://wiki.example.org/orders", "checks": [VOLUME]}
ROWS_BY_DAY = {"2026-03-01": 10, "2026-03-02": 10, "2026-03-03": 4, "2026-03-04": 9}


@pytest.fixture
def open_site(sqlite):
    """From datasets and settings to a project and its site. The table `orders` is short of rows on 3 March alone."""
    rows = [(day, number) for day, count in ROWS_BY_DAY.items() for number in range(count)]
    sqlite.create("orders", {"ds": "text", "id": "bigint"}, rows)
    with ExitStack() as stack:

        def open_site(datasets=None, **settings):
            project = stack.enter_context(sqlite.load(datasets or {"orders": ORDERS}, **settings))
            project.runner.store.open()
            return project, stack.enter_context(served(project.config))

        yield open_site
