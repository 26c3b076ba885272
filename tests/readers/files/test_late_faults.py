"""What shows only once DuckDB reads a file's values, which may be long after it was opened."""

import csv
import io
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamcheck.readers.files import csv_files
from streamcheck.readers.files.listing import BadFile
from tests.dqdl.support import dataset


@pytest.mark.parametrize("title", ["", "Notes\n\n"], ids=["as it is", "tidied"])
@pytest.mark.parametrize("seed", range(6))
def test_line_breaks_in_fields_survive_the_ends_of_buffers(read, monkeypatch, title, seed):
    monkeypatch.setattr(csv_files, "_STRICT", "strict_mode = true, max_line_size = 500, buffer_size = 2000")
    random, text = Random(seed), io.StringIO()
    parts = ["words", '"', ",", "\n", "\n5,y\n", "\r\n", "\n\n"]
    notes = ["plain"] * 300 + ["a" + "".join(random.choices(parts, k=8)) for _ in range(1500)]
    writer = csv.writer(text, lineterminator="\r\n" if seed % 2 else "\n", quoting=csv.QUOTE_ALL)
    writer.writerows([("id", "note"), *enumerate(notes)])
    assert [(row["id"], row["note"]) for row in read(title + text.getvalue())] == list(enumerate(notes))


@pytest.mark.parametrize(
    ("name", "first", "row"), [("a.csv", b"id,t\n", b"1,%b\n"), ("a.jsonl", b"{}\n", b'{"t": "%b"}\n')]
)
def test_a_bad_byte_is_reported_with_its_line(read, name, first, row):
    with pytest.raises(BadFile, match="is not utf-8 text in line 5002; "):
        read(first + row % "\ufffd".encode() * 5000 + row % b"\xe9", name)


@pytest.mark.parametrize(("usual", "warns"), [("words", False), ("7", True)])
def test_a_column_that_starts_empty_has_a_stray_word_only_among_numbers(read, caplog, usual, warns):
    read("id,note\n" + "1,\n" * 300 + f"2,{usual}\n" * 20 + "3,n/a\n")
    assert ("is not a number" in caplog.text) == warns


def damaged_parquet(compression):
    stream = io.BytesIO()
    pq.write_table(pa.table({"n": range(3000)}), stream, compression=compression)
    content, at = stream.getvalue(), 4 if compression == "none" else 100
    return content[:at] + b"\xff" * 300 + content[at + 300 :]


GOOD = b'{"n": 1, "o": {"x": 1}}\n' * 3
FAULTS = {
    "twice.jsonl": (GOOD + b'{"n": 1, "n": -5}\n', ", line 4: an object has the same key twice"),
    "half.jsonl": (GOOD + b'{"n": 1, "t": ["\\ud800"]}\n', ", line 4: a string has half of a surrogate pair"),
    "header.parquet": (damaged_parquet("none"), " is not a Parquet file, or is damaged"),
    "page.parquet": (damaged_parquet("snappy"), " is not a Parquet file, or is damaged"),
}


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.parametrize("into", [None, "loaded", "out/"])
def test_a_value_that_cannot_be_read_is_reported_with_its_file(sqlite, tmp_path, name, into):
    content, cause = FAULTS[name]
    (tmp_path / name).write_bytes(content)
    before = [{"load": name, "into": into, **({} if "/" in into else {"mode": "replace_table"})}] if into else []
    settings = dataset(['Sum "n" > 0'], table=None, files=name, partition="none", before=before)
    with sqlite.load({"t": settings}) as project:
        run = project.run("t", "2026-03-14")
    assert run.status == "error"
    assert name + cause in (run.steps[0] if into else run.checks[-1]).message


def test_a_mistake_in_a_query_is_not_blamed_on_the_file(sqlite, tmp_path):
    (tmp_path / "a.parquet").write_bytes(damaged_parquet("none"))
    rules = ['CustomSql "select count(missing) from primary" > 0']
    with sqlite.load({"t": dataset(rules, table=None, files="a.parquet", partition="none")}) as project:
        assert "missing" in project.check("t", "2026-03-14").checks[-1].message
