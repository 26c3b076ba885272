from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from streamcheck.scheduler import foreground
from tests.scheduler.rig import Rig, day, eventually


@pytest.fixture
def duckdb_rig(new_warehouse, tmp_path):
    with Rig(new_warehouse("duckdb"), f"sqlite:///{tmp_path}/store.db") as rig:
        rig.configure(orders={})
        rig.fill("orders", *map(day, range(1, 13)))
        yield rig


def batch_sizes(rig):
    return [len(dates) for _, dates in rig.calls]


def test_a_quick_backfill_on_a_duckdb_file_is_one_batch(duckdb_rig, monkeypatch):
    monkeypatch.setattr(foreground, "TRIAL_SECONDS", 60)
    assert len(duckdb_rig.runner().backfill("orders", day(1), day(12))) == 12
    assert batch_sizes(duckdb_rig) == [12]


def test_a_slow_one_is_called_off_and_goes_in_batches(duckdb_rig, monkeypatch):
    rig = duckdb_rig
    monkeypatch.setattr(foreground, "TRIAL_SECONDS", 0.01)
    gate = rig.gate("orders")
    with ThreadPoolExecutor() as pool:
        backfill = pool.submit(rig.runner().backfill, "orders", day(1), day(12))
        eventually(lambda: len(rig.calls) == 2)
        started = [each.started for each in rig.open_requests("orders")]
        gate.set()
    assert started == [True] * 8 + [False] * 4  # started dates would go before a landing
    assert [(run.partition, run.status) for run in backfill.result()] == [(day(n), "pass") for n in range(1, 13)]
    assert rig.runner().history("orders").backfills == []


@pytest.mark.parametrize(
    ("settings", "empty", "seconds", "sizes"),
    [
        pytest.param({}, False, lambda dates: dates / 4, [40, 40, 40, 40], id="ten seconds' worth"),
        pytest.param({}, False, lambda dates: dates * 60, [1, 2, 2, 2], id="slow dates"),
        pytest.param({}, False, lambda dates: 60, [1, 2, 5, 12], id="a slow scan, however many dates"),
        pytest.param({"timeout": "4s"}, False, lambda dates: dates / 4, [8, 8, 8, 8], id="within the timeout"),
        pytest.param({}, True, lambda dates: 0.01, [8, 8, 8, 8], id="empty dates prove nothing"),
    ],
)
def test_the_size_of_later_batches(sqlite_rig, settings, empty, seconds, sizes):
    rig = sqlite_rig
    rig.configure(orders=settings)
    rig.fill("orders", day(1))
    outcome = SimpleNamespace(run=rig.runner().run("orders", day(2 if empty else 1)))
    pace = foreground.Pace(SimpleNamespace(config=rig.config), rig.config.dataset("orders"), parallel=1)
    for size in sizes:
        batch = SimpleNamespace(requests=[None] * pace.dates)
        pace.note(SimpleNamespace(batch=batch, finished=[outcome] * pace.dates), seconds(pace.dates))
        assert pace.dates == size
