from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcheck.readers.files.listing import BadFile


@pytest.mark.parametrize(
    "content",
    [
        '{"id": 1, "zip": "12", "day": "2026-03-14"}\n{"id": 2, "zip": "007"}\n',
        '\ufeff{"id": 1, "zip": "12", "day": "14/03/2026"}\r\n\r\n{"zip": "007", "id": 2, "day": null}',
        '[\n  {"id": 1, "zip": "12", "day": "2026-03-14"},\n  {"id": 2, "zip": "007"}\n]',
        '{"id": 1, "zip": "12", "day": "2026-03-14"}\n{"ID": "2", "Zip": "007"}\n',
    ],
)
def test_json_lines(read, content):
    assert read(content, "a.jsonl") == [
        {"id": 1, "zip": "12", "day": date(2026, 3, 14)},
        {"id": 2, "zip": "007", "day": None},
    ]


def test_json_keeps_late_keys_time_zones_and_nesting(read):
    last = '{"id": 2, "at": "2026-03-14T10:00:00+02:00", "tags": ["a"]}'
    row = read('{"id": 1}\n' * 30_000 + last, "a.ndjson")[-1]
    assert row == {"id": 2, "at": datetime(2026, 3, 14, 8, tzinfo=UTC), "tags": ["a"]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"a": 1}\n\n{"a": \n', "line 3: not a whole JSON object"),
        ('{"a": 1}\n7\n', "line 2: not a JSON object"),
        ('{"a": 1}\n\n null \r\n{"a": 2}', r"a\.jsonl, line 3: not a JSON object"),
        ("null\n", "line 1: not a JSON object"),
        ('[{"a": 1},\n 7]', "line 2: not a JSON object"),
        ('{"a": 1}\n{"a": 2, "day": "01-02-2026"}', "line 2: a value in the column 'day' may have the day first"),
    ],
)
def test_malformed_json(read, content, cause):
    with pytest.raises(BadFile, match=cause):
        read(content, "a.jsonl")


@given(st.lists(st.from_regex(r"-?[1-9][0-9]{0,24}(\.[0-9]{1,2})?", fullmatch=True), min_size=1, max_size=3))
def test_a_json_number_keeps_its_digits(read, numbers):
    rows = read("".join(f'{{"n": {number}}}\n' for number in numbers), "a.jsonl")
    assert [Decimal(str(row["n"])) for row in rows] == list(map(Decimal, numbers))


def test_an_empty_string_among_dates_is_no_null(read):
    assert read('{"d": "2026-03-14"}\n{"d": ""}\n', "a.jsonl") == [{"d": "2026-03-14"}, {"d": ""}]


def test_nested_values_as_text_are_json(read):
    assert read('{"box": {"a": "X 1"}}\n', "a.jsonl", types={"box": "text"}) == [{"box": '{"a":"X 1"}'}]


def test_an_object_without_values_is_a_row(read):
    assert read('{"a": 1}\n{}\n\t{"a": null}\n', "a.jsonl") == [{"a": 1}, {"a": None}, {"a": None}]


def test_parquet_parts_and_their_folders(embedded, read_pattern, tmp_path):
    parts = {"ds=2026-03-14/r=eu/part-0": "1 AS n, '7' AS code", "ds=2026-03-14/r=us/part-0": "2.5 AS n, true AS new"}
    for name, columns in parts.items():
        (tmp_path / name).parent.mkdir(parents=True)
        embedded.execute(f"COPY (SELECT {columns}) TO '{tmp_path / name}' (FORMAT parquet)")
    day = {"ds": date(2026, 3, 14)}
    assert read_pattern("ds=2026-03-14") == [
        {"n": 1, "code": "7", "new": None, "r": "eu", **day},
        {"n": 2.5, "code": None, "new": True, "r": "us", **day},
    ]


@pytest.mark.parametrize("damaged", [b"", b"PAR1 and no more"])
def test_a_damaged_part_is_named(embedded, read_pattern, tmp_path, damaged):
    embedded.execute(f"COPY (SELECT 1 AS n) TO '{tmp_path}/a.parquet'")
    (tmp_path / "b.parquet").write_bytes(damaged)
    with pytest.raises(BadFile, match=r"b\.parquet is not a Parquet file"):
        read_pattern("*.parquet")
