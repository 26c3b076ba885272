import pytest

from streamcheck.scheduler import dispatcher, outbox
from tests.scheduler.rig import Rig
from tests.store.fixtures import store_url

__all__ = ["store_url"]


@pytest.fixture
def quick_polls(monkeypatch):
    monkeypatch.setattr(dispatcher, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(outbox, "POLL_SECONDS", 0.05)


@pytest.fixture
def rig(sqlite, store_url, quick_polls):
    """On each kind of store."""
    with Rig(sqlite, store_url) as rig:
        yield rig


@pytest.fixture
def sqlite_rig(sqlite, tmp_path, quick_polls):
    """For what does not depend on the kind of store."""
    with Rig(sqlite, f"sqlite:///{tmp_path}/store.db") as rig:
        yield rig
