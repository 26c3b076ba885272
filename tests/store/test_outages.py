"""A PostgreSQL store that is silent, read-only, or behind a pooler."""

import os
import signal
from contextlib import closing, contextmanager

import psycopg
import pytest
from sqlalchemy import make_url, select

from streamcheck.scheduler.diagnosis import diagnose_store
from streamcheck.store import owners
from streamcheck.store import postgres as connections
from streamcheck.store.schema import facts
from streamcheck.store.store import Store, StoreUnavailable
from tests.scheduler.rig import Rig, day, eventually
from tests.services.fixtures import started
from tests.services.pgbouncer import PgBouncer
from tests.services.postgres import Postgres
from tests.services.proxy import Proxy
from tests.warehouses import Warehouse


@pytest.fixture(autouse=True)
def quick_to_ask(monkeypatch):
    monkeypatch.setattr(connections, "ASK_AFTER_SECONDS", 0.3)


@pytest.fixture
def proxy(postgres):
    with Proxy(postgres.port) as proxy:
        yield proxy


@pytest.fixture
def proxied(postgres, proxy):
    with closing(Store(proxy.url(postgres.new_database()))) as store:
        store.open()
        yield store


@contextmanager
def read_only(url):
    name = make_url(url).database

    def switch(value):
        with psycopg.connect(url, dbname="postgres", autocommit=True) as admin:
            admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")

    switch("on")
    with psycopg.connect(url, dbname="postgres", autocommit=True) as admin:
        admin.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name])
    yield
    switch("off")  # sessions that are open stay read-only, like those on a former primary


def test_silent_pooled_connections_are_all_replaced_after_one_wait(proxied, proxy, caplog):
    with proxied.reading(), proxied.reading(), proxied.reading():
        pass
    proxy.go_quiet()
    assert [proxied.remember(key, "kept") for key in "abcd"] == ["kept"] * 4
    assert caplog.text.count("the store has not answered") == 1


def test_silence_in_a_transaction_is_an_outage(proxied, proxy):
    with pytest.raises(StoreUnavailable, match="did not answer"), proxied.writing() as connection:
        proxy.go_quiet()
        connection.execute(facts.insert(), [{"key": key, "value": "lost"} for key in "ab"])
    assert proxied.remember("c", "kept") == "kept"


def test_a_store_that_is_silent_on_new_connections_too(proxied, proxy):
    with pytest.raises(StoreUnavailable), proxied._transaction(long=True) as connection:
        proxy.go_quiet(new_too=True)
        connection.execute(select(facts))
    proxy.resume()
    assert proxied.remember("a", "kept") == "kept"


def test_a_frozen_backend_is_left(proxied):
    with proxied.reading() as connection:
        pid = connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
    os.kill(pid, signal.SIGSTOP)
    try:
        assert [proxied.remember(key, "kept") for key in "ab"] == ["kept"] * 2
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_slow_statement_is_not_cut_short_and_a_long_one_has_no_limit(postgres, monkeypatch):
    monkeypatch.setattr(connections, "STATEMENT_SECONDS", 1)
    with closing(Store(postgres.new_database())) as store:
        with store.reading() as connection:
            assert connection.exec_driver_sql("SELECT 1 FROM pg_sleep(0.8)").scalar() == 1
        with pytest.raises(StoreUnavailable, match="statement timeout"), store.writing() as connection:
            connection.exec_driver_sql("SELECT pg_sleep(5)")
        monkeypatch.setattr(connections, "_MOST_SECONDS", 0.1)
        with store._transaction(long=True) as connection:
            assert connection.exec_driver_sql("SELECT 1 FROM pg_sleep(1.3)").scalar() == 1


@pytest.mark.parametrize("lost", range(1, 5))
def test_a_command_whose_commit_gets_no_answer_runs_and_publishes_once(sqlite, postgres, proxy, lost, monkeypatch):
    with Rig(sqlite, proxy.url(postgres.new_database())) as rig:
        rig.configure(orders={})
        rig.fill("orders", day(14))
        rig.store.open()
        commits, commit = [], connections.StoreConnection.commit

        def unanswered(connection):
            commits.append(connection)
            if len(commits) == lost:
                proxy.go_quiet_after(b"COMMIT\0")
            commit(connection)

        monkeypatch.setattr(connections.StoreConnection, "commit", unanswered)
        runner = rig.runner()
        run = runner.run("orders", day(14))
        assert len(commits) > lost
        assert [each.run_id for each in runner.history("orders").runs] == [run.run_id]
        assert [(each["run_id"], each["status"]) for each in rig.broker.results] == [(run.run_id, "pass")]
        assert (len(rig.calls), rig.open_requests("orders")) == (1, [])


def test_a_landing_whose_commit_gets_no_answer_is_offered_again_and_runs_once(sqlite, postgres, proxy):
    with Rig(sqlite, proxy.url(postgres.new_database())) as rig:
        rig.configure(orders={})
        rig.fill("orders", day(14))
        rig.store.open()
        worker, landing = rig.worker(), rig.landing("orders", day(14))
        rig.stop(worker)  # it still takes landings in, and nothing else commits
        proxy.go_quiet_after(b"COMMIT\0")
        with pytest.raises(StoreUnavailable):
            worker.submit([landing])
        rig.worker()
        assert rig.settle() == [("orders", day(14), "pass")]
        worker.submit([landing])
        assert rig.settle() == []


def test_a_worker_keeps_its_verdict_while_the_store_is_read_only(sqlite, postgres, caplog):
    with Rig(sqlite, postgres.new_database()) as rig:
        rig.configure(orders={})
        rig.fill("orders", day(14))
        gate = rig.gate("orders")
        rig.worker()
        rig.land("orders", day(14))
        eventually(lambda: rig.calls)
        with read_only(rig.store_url):
            gate.set()
            eventually(lambda: "it is read-only" in caplog.text)
            with pytest.raises(StoreUnavailable, match="read-only"):
                rig.store.remember("a", "b")
            assert rig.store.is_read_only
            assert "read-only" in diagnose_store(rig.config)[0].message
        assert rig.settle() == [("orders", day(14), "pass")]
        assert len(rig.calls) == 1


def test_of_several_hosts_the_one_that_takes_writes_is_used(postgres):
    url = make_url(postgres.new_database())
    with started(Postgres) as former:
        with psycopg.connect(former.url(), autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {url.database}")
            admin.execute(f"ALTER DATABASE {url.database} SET default_transaction_read_only = on")
        hosts = [("host", f"{url.host}:{server.port}") for server in (former, postgres)]
        both = url._replace(host=None, port=None).update_query_pairs(hosts)
        with closing(Store(both.render_as_string(hide_password=False))) as store:
            assert store.remember("a", "kept") == "kept"


def test_behind_a_transaction_pooler_as_store_and_as_checked_database(postgres, tmp_path):
    with started(PgBouncer, postgres) as pooler:
        url = pooler.url(postgres.new_database())
        with Rig(Warehouse(url, tmp_path), url) as rig:
            names = [f"d{number}" for number in range(4)]
            rig.configure(**{name: {} for name in names})
            for name in names:
                rig.warehouse.insert(name, [(day(number), 1) for number in range(1, 11)])
            rig.worker()
            for number in range(1, 11):
                for name in names:
                    rig.land(name, day(number))
                assert sorted(rig.settle()) == [(name, day(number), "pass") for name in names]
            assert diagnose_store(rig.config)[0].status == "ok"
            with rig.store.writing() as connection:
                assert connection.exec_driver_sql("SHOW statement_timeout").scalar() == "30s"
                assert connection.exec_driver_sql("SELECT 1 FROM pg_sleep(0.8)").scalar() == 1
            left = "SELECT current_setting('statement_timeout'), (SELECT count(*) FROM pg_prepared_statements)"
            assert [rig.warehouse.execute(left) for _ in range(6)] == [[("0", 0)]] * 6


def test_long_work_goes_on_behind_a_pooler_that_has_no_connection_to_ask_on(postgres):
    with (
        started(PgBouncer, postgres, size=1) as pooler,
        closing(Store(pooler.url(postgres.new_database()))) as store,
        store._transaction(long=True) as connection,
    ):
        assert connection.exec_driver_sql("SELECT 1 FROM pg_sleep(1.5)").scalar() == 1


@pytest.mark.parametrize("synced", [False, True])
def test_a_session_that_falls_silent_within_a_batch_loses_its_locks(synced, postgres, monkeypatch):
    monkeypatch.setattr(owners, "SILENT_SECONDS", 0.2)
    url = postgres.new_database()
    with closing(Store(url)) as store, closing(psycopg.connect(url, application_name=owners.SESSION_NAME)) as silent:
        store.remember("key", "value")
        silent.execute(f"DELETE FROM {facts.name}")
        silent.pgconn.enter_pipeline_mode()
        silent.pgconn.send_query_params(b"SELECT 1", None)
        if synced:  # it is then listed as idle, and the flush stops the server's own timer
            silent.pgconn.pipeline_sync()
        silent.pgconn.send_flush_request()
        silent.pgconn.flush()

        def is_free():
            with store.reading() as connection:
                owners.cut_off_silent(connection)
            with store.writing() as connection:
                return connection.execute(select(facts).with_for_update(skip_locked=True)).all()

        eventually(is_free)
