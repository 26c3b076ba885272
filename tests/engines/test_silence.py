"""A checked database whose connections stay open and say nothing. Each block here would otherwise never end."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import make_url

from streamcheck.engines import database, watchdog
from streamcheck.engines.errors import TimedOut, Unavailable
from streamcheck.engines.watchdog import Threads
from streamcheck.engines.writing import WriteConnection
from streamcheck.values.time_limit import TimeLimit
from tests.services.proxy import Proxy
from tests.warehouses import DAY, Warehouse

SERVERS = ["postgres", "mariadb", "trino"]
SECOND = timedelta(seconds=1)


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(watchdog, "GRACE_SECONDS", 0.5)


@pytest.fixture
def direct(request, new_warehouse):
    return new_warehouse(getattr(request, "param", "postgres"))


@pytest.fixture
def proxy(direct):
    with Proxy(make_url(direct.url).port) as proxy:
        yield proxy


@pytest.fixture
def proxied(direct, proxy, tmp_path):
    """With room for one statement, so that one which kept its place would hold up the next."""
    connections = {"warehouse": {"url": proxy.url(direct.url), "max_connections": 1}}
    with Warehouse(direct.url, tmp_path).load({}, connections=connections) as project:
        yield project.evaluator.databases.get("warehouse")


def ask(proxied, sql="SELECT 1", *, timeout=None, time_limit=None):
    return proxied.query(database.Statement(sql, timeout=timeout), time_limit or TimeLimit()).rows


@pytest.mark.parametrize("direct", SERVERS, indirect=True)
def test_a_silent_connection_ends_with_its_timeout_and_the_next_statement_works(proxied, proxy):
    assert ask(proxied) == [(1,)]
    proxy.go_quiet()
    time_limit, before = TimeLimit(), proxy.accepted
    with pytest.raises(TimedOut, match="after 1 s: the connection was silent"):
        ask(proxied, timeout=SECOND, time_limit=time_limit)
    assert time_limit.met_silence
    assert ask(proxied) == [(1,)]
    assert proxy.accepted - before <= 4  # the cancels, and the new connection


@pytest.mark.parametrize("direct", SERVERS, indirect=True)
def test_a_server_that_is_silent_from_the_start_is_out_of_reach(proxied, proxy):
    proxy.go_quiet(new_too=True)
    with pytest.raises(Unavailable, match="did not answer in time"):
        ask(proxied, time_limit=TimeLimit(SECOND))
    proxy.resume()
    assert ask(proxied) == [(1,)]


def test_a_frozen_backend_is_left(proxied):
    [(pid,)] = ask(proxied, "SELECT pg_backend_pid()")
    os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(TimedOut, match="silent"):
            ask(proxied, time_limit=TimeLimit(SECOND))
        assert ask(proxied, "SELECT pg_backend_pid()") != [(pid,)]
    finally:
        os.kill(pid, signal.SIGCONT)


def write(proxied, meanwhile):
    with closing(WriteConnection(proxied)) as conn, conn.transaction(timeout=SECOND):
        conn.rows("LOCK TABLE t; INSERT INTO t VALUES ('new')")
        meanwhile(conn)


def test_a_write_that_meets_silence_keeps_no_lock_and_never_commits(direct, proxied, proxy):
    direct.create("t", {"ds": "text"}, [(DAY,)])
    with pytest.raises(TimedOut, match="silent"):
        write(proxied, lambda _: proxy.go_quiet())
    assert direct.execute("SET lock_timeout = '20s'", "SELECT ds FROM t") == [(DAY,)]
    proxy.resume()
    write(proxied, lambda _: None)
    assert direct.execute("SELECT ds FROM t") == [(DAY,), ("new",)]


def test_work_that_was_given_up_cannot_commit_later(direct, proxied):
    direct.create("t", {"ds": "text"}, [(DAY,)])
    free, ended = threading.Event(), threading.Event()

    def stuck():
        try:
            write(proxied, lambda _: free.wait())
        finally:
            ended.set()

    with pytest.raises(TimedOut):
        proxied.threads.run(stuck)
    free.set()
    assert ended.wait(30)
    assert direct.execute("SELECT ds FROM t") == [(DAY,)]


def test_a_task_that_waits_for_a_thread_ends_with_its_time_limit_and_never_begins():
    threads, free, begun = Threads(1, "test"), threading.Event(), []
    first = threads.submit(free.wait)
    with pytest.raises(TimedOut):
        threads.run(begun.append, "late", time_limits=[TimeLimit(timedelta(seconds=0.1))])
    free.set()
    threads.run(begun.append, "next")
    assert (first.result(), begun) == (True, ["next"])


def test_a_command_exits_although_its_connection_is_still_silent(direct, proxy, tmp_path):
    checks = [{"type": "sql", "sql": "SELECT 'last words'"}]
    config = Warehouse(proxy.url(direct.url), tmp_path).config({"t": {"checks": checks, "timeout": "2s"}})
    proxy.go_quiet_after(b"last words")
    command = [sys.executable, "-m", "streamcheck", "check", "t", "--date", DAY, "--config", config]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (ended.returncode, "the connection was silent" in ended.stdout) == (3, True), ended
