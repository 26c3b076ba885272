import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, inspect, select

from streamcheck.store import datasets, requests, schema
from streamcheck.store.recommendations import list_recommendations, save_recommendation
from streamcheck.store.store import Store, StoreError, StoreUnavailable
from streamcheck.values.errors import UsageError
from streamcheck.values.messages import Landing
from tests.scheduler.rig import eventually
from tests.services.server import free_port

NOW = datetime(2026, 3, 15, tzinfo=UTC)
REMEMBER = """
import sys
from streamcheck.store.store import Store
store = Store(sys.argv[1])
print("ready", flush=True)
sys.stdin.read()
print(store.remember("id", sys.argv[2]), "alembic" in sys.modules)
"""


def remember_in_processes(url, count):
    commands = [[sys.executable, "-c", REMEMBER, url, str(number)] for number in range(count)]
    processes = [subprocess.Popen(each, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for each in commands]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    answers = [process.stdout.read().split() for process in processes]
    assert [process.wait() for process in processes] == [0] * count
    return answers


def test_migrations_give_the_schema(store):
    options = {"version_table": schema.VERSION_TABLE, "compare_server_default": True}
    with store.reading() as connection:
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == schema.REVISION
        for table in schema.metadata.tables.values():
            key = inspect(connection).get_pk_constraint(table.name)["constrained_columns"]
            assert key == table.primary_key.columns.keys()


def test_several_processes_may_create_it_at_once_and_later_ones_need_no_alembic(store_url):
    kept = {value for value, _ in remember_in_processes(store_url, 3)}
    assert len(kept) == 1
    assert remember_in_processes(store_url, 1) == [[kept.pop(), "False"]]


def test_a_newer_store_is_refused_untouched(store, store_url):
    with store.writing() as connection:
        migrate_further(connection)
    with pytest.raises(StoreError, match="newer streamcheck") as refusal:
        Store(store_url).remember("key", "value")
    assert not isinstance(refusal.value, StoreUnavailable)
    with store.reading() as connection:
        assert connection.exec_driver_sql(f"SELECT * FROM {schema.VERSION_TABLE}").all() == [("0999",)]
        assert connection.scalar(select(func.count()).select_from(schema.facts)) == 0


def migrate_further(connection):
    connection.exec_driver_sql(f"UPDATE {schema.VERSION_TABLE} SET version_num = '0999'")


def test_a_store_that_is_migrated_while_it_is_open_is_written_no_more(store, store_url):
    store.open()
    with closing(Store(store_url)) as newer:
        with newer.writing() as connection:
            migrate_further(connection)
        with pytest.raises(StoreError, match="newer streamcheck"):
            store.remember("key", "value")
        with pytest.raises(StoreError, match="newer streamcheck"), store.reading():
            pass
        with newer.reading() as connection:
            assert connection.scalar(select(func.count()).select_from(schema.facts)) == 0


def test_a_write_that_begins_during_a_migration_waits_for_it_and_is_refused(postgres, monkeypatch):
    url, writes = postgres.new_database(), []

    def someone_waits():
        with old.reading() as connection:
            return connection.exec_driver_sql("SELECT count(*) FROM pg_locks WHERE NOT granted").scalar()

    def migration(connection):
        migrate_further(connection)
        writes.append(pool.submit(old.remember, "key", "value"))
        eventually(lambda: writes[0].done() or someone_waits())

    with closing(Store(url)) as old, closing(Store(url)) as newer, ThreadPoolExecutor() as pool:
        old.open()
        monkeypatch.setattr("streamcheck.store.store.upgrade", migration)
        newer._migrate()
        with pytest.raises(StoreError, match="newer streamcheck"):
            writes[0].result()


def test_looking_creates_nothing(store_url, tmp_path):
    store = Store(store_url, create=False)
    with pytest.raises(StoreError, match="does not exist yet"):
        store.open()
    assert not store.exists()
    assert list(tmp_path.iterdir()) == []


def test_a_transaction_that_fails_leaves_nothing(store):
    with pytest.raises(ZeroDivisionError), store.writing() as connection:
        datasets.lock(connection, ["orders"])
        raise ZeroDivisionError
    with store.reading() as connection:
        assert datasets.read_all(connection) == []


def test_only_landings_not_seen_before_are_new(store):
    first, repair = Landing("orders", "2026-03-14", "t/0/1@5"), Landing("orders", "2026-03-14", "t/0/1@9")
    other_date = Landing("orders", "2026-03-15", "t/0/1@5")
    with store.writing() as connection:
        assert requests.add_landings(connection, [first, first], NOW) == [first]
        assert requests.add_landings(connection, [repair, first, other_date], NOW) == [repair, other_date]
        assert requests.add_landings(connection, [first], NOW) == []


def test_an_unreachable_store_is_a_passing_fault_that_shows_no_password():
    store = Store(f"postgresql://checker:hunter2secret@127.0.0.1:{free_port()}/store")
    with pytest.raises(StoreUnavailable, match=r"127\.0\.0\.1") as fault:
        store.open()
    assert "hunter2secret" not in str(fault.value)


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    path = Path(tmp_path / "notes.db")
    path.write_text("my notes\n" * 100)
    with pytest.raises(StoreError, match=r"notes\.db: file is not a database"):
        Store(f"sqlite:///{path}").open()
    assert path.read_text() == "my notes\n" * 100


@pytest.mark.parametrize("url", ["sqlite://", "sqlite:///:memory:", "duckdb:///store.duckdb"])
def test_other_databases_are_refused(url):
    with pytest.raises(UsageError, match="SQLite file"):
        Store(url)


def test_recommendations_are_kept_for_90_days(store):
    old = save_recommendation(store, "orders", "2026-01-01", "2026-02-25", "Rules = []", NOW)
    assert [each.id for each in list_recommendations(store, "orders", NOW + timedelta(days=90))] == [old]
    new = save_recommendation(store, "orders", "2026-04-01", "2026-05-26", "Rules = []", NOW + timedelta(days=91))
    assert [each.id for each in list_recommendations(store, "orders", NOW)] == [new]
