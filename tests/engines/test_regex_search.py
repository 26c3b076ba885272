"""Regexes that run in this process: on SQLite, and on the names of files and columns."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamcheck.engines import regex_search
from streamcheck.engines.errors import MeasureError
from tests.warehouses import DAY, own_items

# The library sees through many patterns that take `re` for ever, but not through this one.
ENDLESS, VALUE = "(a|aa)+", "a" * 90 + "!"


def matches(pattern, **options):
    return {"type": "dqdl", "rules": f'Rules = [ColumnValues "name" matches "{pattern}"]', **options}


@pytest.mark.parametrize(
    ("pattern", "value", "code"),
    [
        ("([A-Za-z]+ ?)+", "The quick brown fox jumps over the lazy dog and runs away 1", 1),
        (ENDLESS, VALUE, 3),
    ],
    ids=["words", "endless"],
)
def test_a_regex_cannot_freeze_the_process(sqlite, pattern, value, code):
    sqlite.create("t", {"ds": "text", "name": "text"}, [(DAY, value)])
    config = sqlite.config({"t": {"table": "t", "checks": [matches(pattern, timeout="1s")]}})
    command = [sys.executable, "-m", "streamcheck", "check", "t", "--date", DAY, "--config", config]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert ended.returncode == code, ended


def test_other_datasets_are_checked_while_a_regex_runs(sqlite, monkeypatch):
    searching, search = threading.Event(), regex_search._search_patiently
    monkeypatch.setattr(regex_search, "_search_patiently", lambda *arguments: searching.set() or search(*arguments))
    sqlite.create("t", {"ds": "text", "name": "text"}, [(DAY, VALUE)])
    datasets = {"slow": {"table": "t", "checks": [matches(ENDLESS, timeout="3s")]}, "quick": {"table": "t"}}
    with sqlite.load(datasets) as project, ThreadPoolExecutor() as threads:
        slow = threads.submit(project.check, "slow", DAY)
        assert searching.wait(30)
        assert (project.check("quick", DAY).status, slow.done()) == ("pass", False)
        [item] = own_items(slow.result())
    assert (item.status, "timed out after 3 s" in item.message) == ("error", True)


def test_a_search_that_outlasts_its_first_try_still_gives_its_answer(monkeypatch):
    monkeypatch.setattr(regex_search, "_FIRST_TRY_SECONDS", 0.0001)
    slow = f"^(?:{ENDLESS}$|.*!)"
    assert [regex_search.is_found(slow, "a" * 22 + end) for end in "!?"] == [True, False]


def test_a_name_has_a_limit_of_its_own(monkeypatch):
    monkeypatch.setattr(regex_search, "NAME_SECONDS", 0.1)
    with pytest.raises(MeasureError, match="simplify its repeats"):
        regex_search.is_found_in_name(f"^{ENDLESS}$", VALUE)


def test_repeats_that_would_take_all_memory_are_refused(sqlite):
    sqlite.create("t", {"ds": "text", "name": "text"}, [(DAY, "a")])
    [item] = own_items(sqlite.check(matches("((a{1000}){1000}){1000}")))
    assert (item.status, "too many repeats" in item.message) == ("error", True)
