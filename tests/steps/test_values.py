"""A value stays what was written, through loads, merges and changes of type."""

import json
import random
from decimal import Decimal

import duckdb
import pytest

from streamcheck.steps import loading
from tests.steps.conftest import WHOLE
from tests.warehouses import DAY

BEFORE, NEXT = "2026-03-13", "2026-03-15"
OWN = {"table": "t"}
LOAD = {"load": "in.csv", "into": "t"}
MERGE = {"merge": "t", "into": "pub", "keys": "section"}


def exactly(site, table, column):
    return sorted(Decimal(str(value)) for (value,) in site.execute(f"SELECT {column} FROM {table}"))


def parquet(site, query):
    with duckdb.connect() as writer:
        writer.execute(f"COPY ({query}) TO '{site.folder / 'a.parquet'}'")
    return {"load": "a.parquet", "into": "t", **WHOLE}


@pytest.mark.parametrize("sample_above", [0, loading.SAMPLE_ABOVE_BYTES])
def test_long_numbers(site, monkeypatch, sample_above):
    monkeypatch.setattr(loading, "SAMPLE_ABOVE_BYTES", sample_above)
    site.replace("iccid,balance\n89440000000000000011,1.123456789012345678\n89440000000000000029,2.5\n")
    assert exactly(site, "t", "iccid") == [89440000000000000011, 89440000000000000029]
    assert exactly(site, "t", "balance") == [Decimal("1.123456789012345678"), Decimal("2.5")]
    assert site.warehouse.engine != "sqlite" or ("2.5",) in site.rows("t", "balance")


def test_keys_are_not_made_equal_by_their_type(site):
    for date, text in ((BEFORE, "4,a\n"), (DAY, "4.1,b\n4.2,c\n"), (NEXT, "4.10,d\n")):
        site.write("in.csv", "section,title\n" + text)
        site.ok(LOAD, MERGE, dataset=OWN, date=date)
    assert site.rows("pub", "section, title") == [("4", "a"), ("4.1", "b"), ("4.10", "d"), ("4.2", "c")]


def test_nor_by_a_table_that_holds_them_as_numbers(site):
    site.execute("CREATE TABLE pub (section DOUBLE PRECISION, title text)", "INSERT INTO pub VALUES (4.1, 'a')")
    site.write("in.csv", "section,title\n4.10,b\n")
    assert "4.1 and 4.10" in site.refused(LOAD, MERGE, dataset=OWN)
    assert site.rows("pub") == [(4.1, "a")]
    site.ok(LOAD | {"file_options": {"types": {"section": "decimal"}}}, MERGE, dataset=OWN)
    assert site.rows("pub") == [(4.1, "b")]


@pytest.mark.parametrize("values", [("9007199254740993", "1.5e-7"), ("1.5e-7", "9007199254740993")])
def test_widening_rounds_nothing(site, values):
    kept = []
    for date, value in zip((DAY, NEXT), values, strict=True):
        site.write("in.csv", f"n\n{value}\n")
        [result] = site.run(LOAD, dataset=OWN, date=date)
        kept += [Decimal(value)] if result.status == "ok" else []
    assert exactly(site, "t", "n") == sorted(kept)
    assert len(kept) == 2 or site.warehouse.engine != "postgresql"


@pytest.mark.parametrize(
    ("engines", "kind", "value"),
    [
        (["sqlite", "duckdb", "postgres"], "DOUBLE PRECISION", "9007199254740993"),
        (["duckdb", "postgres"], "REAL", "16777217"),
        (["duckdb", "postgres"], "NUMERIC(20, 2)", "12345678901234567.891"),
        (["duckdb", "postgres"], "TIMESTAMP(0)", "2026-03-14 10:00:00.5"),
        (["sqlite"], "NUMERIC", "1.123456789012345678"),
    ],
)
def test_a_users_column_does_not_round(site_on, engines, kind, value):
    for site in map(site_on, engines):
        site.execute(f"CREATE TABLE t (id int, n {kind})")
        assert "'n'" in site.replace(f"id,n\n1,{value}\n", expect="refused")
        site.replace(f"id,n\n1,{value}\n", "s")
        if site.warehouse.engine != "sqlite" or "TIME" not in kind:
            assert "would change" in site.refused({"merge": "s", "into": "t", "keys": "id"})
        assert site.rows("t") == []


@pytest.mark.parametrize("warehouse", ["duckdb"], indirect=True)
def test_a_column_that_nan_made_a_float_rounds_no_later_date(site):
    site.load("amount\n10.10\nNaN\n", dataset=OWN)
    assert "would change" in site.load("amount\n1234567890123.4567\n", dataset=OWN, date=NEXT, expect="refused")


@pytest.mark.parametrize("warehouse", ["duckdb", "postgres"], indirect=True)
def test_a_timestamp_widens_for_offsets(site):
    berlin = {"dataset": OWN | {"partition": {"column": "ts", "timezone": "Europe/Berlin"}}}
    site.load("ts\n2026-10-24 01:30:00\n", date="2026-10-24", **berlin)
    site.load("ts\n2026-10-25T02:30:00+02:00\n2026-10-25T02:30:00+01:00\n", date="2026-10-25", **berlin)
    in_utc = [("2026-10-23 23:30:00",), ("2026-10-25 00:30:00",), ("2026-10-25 01:30:00",)]
    assert site.rows("t", "ts AT TIME ZONE 'UTC'") == in_utc


def nested(value):
    return json.loads(value) if isinstance(value, str) else value


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_nested_values_of_a_later_date_keep_their_fields_and_fractions(site, kind):
    days = {
        DAY: {"id": 1, "item": {"price": 10}, "weights": [1, 2]},
        NEXT: {"id": 2, "item": {"price": 19.99, "coupon": "X1"}, "weights": [0.4, 1.5]},
    }
    for date, row in days.items():
        site.write("a.jsonl", json.dumps(row) + "\n")
        parquet(site, f"FROM read_json('{site.folder / 'a.jsonl'}')")
        site.ok({"load": f"a.{kind}", "into": "t"}, MERGE | {"keys": "id"}, dataset=OWN, date=date)
    for table in ("t", "pub"):
        stored = site.execute(f"SELECT item, weights FROM {table} ORDER BY id")
        for (item, weights), row in zip(stored, days.values(), strict=True):
            assert {key: value for key, value in nested(item).items() if value is not None} == row["item"]
            assert nested(weights) == row["weights"]


@pytest.mark.parametrize("value", ['{"n": 1.5}', '{"n": 1, "more": 2}'])
def test_a_users_nested_column_changes_no_value(site_on, value):
    site = site_on("duckdb")
    site.execute("CREATE TABLE t (c STRUCT(n BIGINT))")
    site.write("a.jsonl", f'{{"c": {value}}}\n')
    assert "would change" in site.refused({"load": "a.jsonl", "into": "t", **WHOLE})


def test_nan_inside_a_nested_value(site):
    site.ok(parquet(site, "SELECT {'f': 'nan'::DOUBLE, 'g': ['-inf'::DOUBLE, 1.5], 's': 'a \"NaN\" \\'} AS c"))
    [(value,)] = site.execute("SELECT c FROM t")
    value = nested(value)
    assert [str(float(value["f"])), *map(float, value["g"]), value["s"]] == ["nan", float("-inf"), 1.5, 'a "NaN" \\']


def test_nan_does_not_become_null_in_sqlite(site_on):
    site = site_on("sqlite")
    assert "'f' that the type" in site.refused(parquet(site, "SELECT 'nan'::DOUBLE AS f"))


@pytest.mark.parametrize(("good", "repaired"), [("7", "6"), ("7.5", "6"), ("7", "6.25"), (DAY, NEXT)])
def test_a_column_gets_its_type_once_the_bad_date_is_repaired(site, good, repaired):
    site.load("id,v\n1,n/a\n", dataset=OWN, date=BEFORE)
    site.load(f"id,v\n2,{good}\n", dataset=OWN)
    assert site.rows("t", "v") == [(good,), ("n/a",)]
    site.load(f"id,v\n1,{repaired}\n", dataset=OWN, date=BEFORE)
    typed = str if good == DAY else float
    assert site.rows("t", "id, v") == [(1, typed(repaired)), (2, typed(good))]


def test_but_codes_stay_text(site):
    site.load("zip,section\n00501,4.1\n10001,x\n", dataset=OWN, date=BEFORE)
    site.load("zip,section\n00501,4.1\n10001,4.10\n", dataset=OWN)
    site.load("zip,section\n90210,5\n", dataset=OWN, date=BEFORE)
    assert site.rows("t", "zip, section") == [("00501", "4.1"), ("10001", "4.10"), ("90210", "5")]


@pytest.mark.parametrize("seed", range(4))
def test_a_load_keeps_distinct_values_distinct(site, seed):
    chance = random.Random(seed)

    def digits(count):
        return str(chance.randrange(10 ** (count - 1), 10**count))

    def neighbours():
        whole, fraction = digits(chance.choice([1, 9, 16, 18, 20, 40])), digits(chance.choice([1, 6, 16, 19]))
        return chance.choice(
            [
                [whole + "1", whole + "2"],
                [f"{whole}.{fraction}1", f"{whole}.{fraction}2"],
                [f"{whole}.{fraction}", f"{whole}.{fraction}0"],
                [whole, "0" + whole],
                [whole, "+" + whole],
            ]
        )

    for number in range(4):
        table, loaded = f"t{number}", set()
        for date in (BEFORE, DAY, NEXT):
            values = neighbours()
            site.write("in.csv", "id,v\n" + "".join(f"1,{value}\n" for value in values))
            [result] = site.run(LOAD | {"into": table}, dataset={"table": table}, date=date)
            assert result.status == "ok" or loaded, result.message
            loaded |= {(date, value) for value in values} if result.status == "ok" else set()
            stored = [(str(day), value) for day, value in site.execute(f"SELECT DISTINCT ds, v FROM {table}")]
            assert sorted((day, Decimal(str(value))) for day, value in stored) == sorted(
                (day, Decimal(value)) for day, value in loaded
            )
