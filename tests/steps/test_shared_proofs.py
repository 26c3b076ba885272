"""The checks, the search for causes and the steps of a run prove a file's types once, unless it changes."""

import gzip
import json
import sys
from collections import Counter

import pyarrow.parquet
import pytest

from streamcheck.readers.files import conversion, csv_files, json_lines, reader

RULES = 'Rules = [ColumnValues "amount" > 0, IsUnique "version"]'
SPLIT = {"quarantine": "bad/", "rest": "good/"}
ROWS = [{"id": n, "amount": n % 50 and 100, "version": f"4.{n}", "day": "2026-03-14"} for n in range(300)]
CSV = "id,amount,version,day\n" + "".join(",".join(map(str, row.values())) + "\n" for row in ROWS)
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
FILES = {
    "a.csv": CSV.encode(),
    "a.jsonl": LINES.encode(),
    "a.csv.gz": gzip.compress(CSV.encode()),
    "mixed.csv": CSV.replace("\n200,", "\r\n200,").encode(),
    "stray.csv": CSV.replace("\n280,", "\nn/a,").encode(),
    "long.jsonl": (LINES + '{"id": 300, "amount": 1.123456789012345678901, "version": "x"}').encode(),
}


@pytest.fixture
def split(sqlite, tmp_path):
    def run(name, *earlier_steps):
        checks = [{"type": "dqdl", "rules": RULES}]
        dataset = {"files": name, "partition": "none", "checks": checks, "on_fail": [*earlier_steps, SPLIT]}
        (tmp_path / name).write_bytes(FILES[name])
        with sqlite.load({"d": dataset}) as project:
            found = project.run("d", "2026-03-14")
        assert found.status == "fail", found.message
        halves = (pyarrow.parquet.read_table(tmp_path / half).sort_by("id") for half in SPLIT.values())
        return [(each.status, each.message) for each in found.checks], *halves

    return run


@pytest.mark.parametrize("name", FILES)
def test_sharing_changes_no_result(split, monkeypatch, name):
    shared = split(name)
    monkeypatch.setattr(reader, "_version", lambda file: object())
    assert split(name) == shared


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_nothing_is_proved_twice(split, monkeypatch, name):
    passes = Counter()

    def count(owner, function, what):
        original = getattr(owner, function)
        monkeypatch.setattr(owner, function, lambda *given: (passes.update(what(*given)), original(*given))[1])

    count(conversion, "profile", lambda _, profiles: [each.text for each in profiles])
    count(csv_files.Csv, "_survey", lambda *_: ["file"])
    count(json_lines.JsonLines, "_group", lambda *_: ["file"])
    split(name)
    assert {"file", '"day"'} <= passes.keys()
    assert set(passes.values()) == {1}


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_a_file_that_changes_but_keeps_its_size_and_date_is_proved_again(split, name):
    rewrite = (
        "import os, re, sys; name = sys.argv[1]; was, text = os.stat(name), open(name).read();"
        "open(name, 'w').write(re.sub('(?<=[, ])100,(?=.*4.299)', '1.5,', text));"
        "os.utime(name, ns=(was.st_atime_ns, was.st_mtime_ns))"
    )
    *_, good = split(name, {"job": [sys.executable, "-c", rewrite, name]})
    assert good["amount"].to_pylist()[-2:] == [100, 1.5]
