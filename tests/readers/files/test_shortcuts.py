"""What spares a large file a slow look gives the same answer as that look."""

import json
from decimal import Decimal
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcheck.readers.files import json_lines, totals
from streamcheck.readers.files.csv_files import Csv
from streamcheck.readers.files.listing import BadFile
from streamcheck.readers.files.sql import literal, path_list

SCALARS = [
    ["1", "0", "999999999999999", "1000000000000000", "999999999999999999", "9223372036854775808"],
    ["-1", "7", "-0", "-999999999999999"],
    ["1.5", "-0.0", "2", "1e400", "1.5E-3", "0.30000000000000004", "0.123456789012345678", "1234567890123.5"],
    ["123456789012.12345", "123456789012.123456", "0.00000000000000000001", "NaN"],
    ['"a"', '""', r'"\"k\":1\\"', '"é,}"', '"12"'],
    ['"2026-03-14"', '"10:00:00"', '"9f1b1c3e-1111-4222-8333-444455556666"'],
    ["true", "false"],
    ["null"],
]
KEYS = ["a", "ab", "b.c", "é", 'q"', "a b"]


def json_writer(random, depth=0):
    """Gives values that are mostly of one shape."""
    kind = random.choice(["scalar"] * 4 + ["list", "object"] * (depth < 3)) if depth else "object"
    usual = random.choice(SCALARS)[: random.choice([1, 2, 3, 9])]
    parts = {} if kind == "scalar" else {key: json_writer(random, depth + 1) for key in random.sample(KEYS, 2)}

    def write():
        if random.random() < 0.03:
            return random.choice(
                [*(random.choice(SCALARS) if depth else ["null"]), "{}", "[]" if depth else "{}", '{"new": 1}']
            )
        if kind == "scalar":
            return random.choice(usual)
        if kind == "list":
            return f"[{', '.join(next(iter(parts.values()))() for _ in range(random.randrange(3)))}]"
        keys = [key for key in parts if random.random() < 0.9]
        return "{" + ",".join(f"{json.dumps(key, ensure_ascii=depth > 0)}: {parts[key]()}" for key in keys) + "}"

    return write


def test_json_rows_that_are_like_the_first_have_the_types_of_all(embedded, tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "_FIRST_ROWS", 2)
    random, path, proved = Random(1), tmp_path / "a.jsonl", 0
    arguments = f"{path_list([path])}, format = 'newline_delimited'"
    for _ in range(150):
        write = json_writer(random)
        path.write_text(text := "".join(f"{write()}\n" for _ in range(6)), encoding="utf-8")
        if types := json_lines._types_of_uniform_rows(embedded, arguments):
            proved += 1
            found = [types, json_lines._types(embedded, arguments, -1)]
            ours, every = ([json_lines._column(name, str(each[name]), False) for name in each] for each in found)
            assert ours == every, text
            assert json_lines._oddities(embedded, f"read_json_objects({arguments})", types) == {None}, text
    assert 15 < proved < 135


@pytest.mark.parametrize(
    ("usual", "late", "expected"),
    [
        ("{}", '{"a": 1}', 1),
        ("{}", '{"a": "x"}', "x"),
        ('{"a": 1}', '{"a": 1.5}', 1.5),
        ('{"a": null}', '{"a": true}', True),
        ('{"a": 1.5}', '{"a": 12345678901234567.5}', Decimal("12345678901234567.5")),
        ('{"a": {"b": 1}}', '{"a": {"c": 2}}', {"b": None, "c": 2}),
    ],
)
def test_a_late_json_row_that_differs_keeps_its_value(read, usual, late, expected):
    assert read(f"{usual}\n" * 5000 + late, "a.jsonl")[-1] == {"a": expected}


PIECES = st.sampled_from([*"0159.,-()$€e+' \u2212\u00a0\u2009\t", "000", "123", "nan"])


@given(st.lists(st.lists(PIECES, max_size=6).map("".join), min_size=1, max_size=30), st.sampled_from(".,"))
def test_duckdb_reads_the_numbers_of_a_total_as_python_does(embedded, texts, point):
    column = totals._Column([["x"]], 0, 0, point)
    values = ", ".join(f"({literal(text)})" for text in texts)
    found = embedded.execute(f"SELECT {column.float_sql('text')} FROM (VALUES {values}) AS cells(text)").fetchall()
    numbers = (column.number([text]) for text in texts)
    assert found == [(None if number is None else float(number),) for number in numbers]


@pytest.mark.parametrize("spell", ["{:.2f}".format, lambda number: f"{number:,.2f}".translate({44: 46, 46: 44})])
def test_only_a_true_total_has_all_rows_of_a_large_file_read_in_python(read, monkeypatch, spell):
    random, rows, seen = Random(1), Csv._rows, []
    amounts = [Decimal(random.randrange(-9000, 9000)) / 100 for _ in range(5000)]
    data = "name;amount\n" + "".join(f"r;{spell(amount)}\n" for amount in amounts)
    monkeypatch.setattr(Csv, "_rows", lambda *given: (seen.append(row) or row for row in rows(*given)))
    assert len(read(f"{data};{spell(sum(amounts) + Decimal('0.02'))}\n")) == 5001
    assert len(seen) < 1000
    with pytest.raises(BadFile, match="line 5002 has the total"):
        read(f"{data};{spell(sum(amounts) + Decimal('0.01'))}\n")  # rounding may be a cent off


@pytest.mark.parametrize("late", [" 7", "7\u00a0", " "])
def test_a_late_value_with_spaces_keeps_its_column_a_number(read, late):
    rows = read("name,n\n" + "a,1\n" * 300 + f"b,{late}\n")
    assert (rows[0]["n"], rows[-1]["n"]) == (1, 7 if "7" in late else None)


@pytest.mark.parametrize("header", ["id,name", '"id","name"', ",name", '"","name"', "é,name"])
@pytest.mark.parametrize("odd", ["HEADER", "\ufeffHEADER", "", ",", '"",""', " , "])
def test_a_repeated_header_or_an_empty_row_is_found_far_down(read, header, odd):
    data = f"1,{'a' * 1000}\n" * 100
    rows = read(f"{header}\n{data}{odd.replace('HEADER', header.upper())}\n{data}")
    assert [next(iter(row.values())) for row in rows] == [1] * 200
