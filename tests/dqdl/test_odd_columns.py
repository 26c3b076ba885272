"""Columns whose names or values are easily mistaken."""

import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.dqdl.support import WHOLE, assert_verdicts, judged
from tests.warehouses import statuses


def on_parquet(warehouse, columns, expected, **settings):
    pq.write_table(pa.table(columns), warehouse.folder / "t.parquet")
    return assert_verdicts(warehouse, expected, table=None, files="t.parquet", **settings)


def test_a_name_may_have_a_dot_or_a_comma(warehouse):
    warehouse.create("t", {"net.total": "int", "a, b": "int", "tx": "int", "n": "int"}, [[1, 1, 1, 1], [2, 2, 1, 2]])
    expected = {
        'ReferentialIntegrity "net.total" "r.net.total" = 1': "pass",
        'ReferentialIntegrity "net.total,`a, b`" "shop.r.{net.total,`a, b`}" = 1': "pass",
        'ReferentialIntegrity "net.total" "r.tx" = 1': ("fail", 0.5),
        'AggregateMatch "sum(net.total)" "sum(r.net.total)" = 1': "pass",
        'AggregateMatch "sum(net.total)" "sum(typo.n)" = 1': "error",
        'DatasetMatch "r" "`a, b`" "net.total->n" = 1': "pass",
        'DatasetMatch "r" "n" = 1': "pass",
        'IsUnique "a, b"': "pass",
        'IsUnique "tx,gone"': "fail",
        'DatasetMatch "r" "a, b" = 1': "error",
        'IsUnique "tx,n"': "error",
    }
    *_, split, joined = assert_verdicts(warehouse, expected, references={"r": "t", "shop.r": "t"}).values()
    assert "put `a, b` in backticks" in split.message
    assert 'write "tx" "n"' in joined.message


def test_a_nested_path_is_an_error(sqlite):
    columns = {"customer": [{"email": "a@x.org", "age": 30}], "tags": [["a"]], "n": [1]}
    paths = ['IsComplete "customer.email"', 'ColumnValues "Customer.age" >= 0', 'ColumnExists "customer.age"']
    items = on_parquet(sqlite, columns, dict.fromkeys([*paths, 'IsUnique "tags[0]"'], "error"))
    assert all("nested paths" in item.message for item in items.values())
    on_parquet(sqlite, columns, {'IsComplete "n.x"': "fail"})


def test_a_list_is_not_text(sqlite):
    rules = ['ColumnValues "tags" != EMPTY', 'ColumnValues "tags" matches ".+"', 'ColumnLength "tags" > 0']
    on_parquet(sqlite, {"tags": [["a"], []]}, dict.fromkeys(rules, "fail"))


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
@pytest.mark.parametrize("odd", ["NaN", "Infinity"])
def test_the_spread_of_a_column_with_nan_or_infinity_fails(engine, odd, new_warehouse):
    warehouse = new_warehouse(engine)
    warehouse.create("t", {"id": "int", "w": "double"}, [[1, 101], [2, odd], [3, 150]])
    expected = {f'{rule} "w" != 7': "fail" for rule in ("StandardDeviation", "Variance", "Skewness", "Kurtosis")}
    expected |= {
        'ColumnCorrelation "id" "w" != 7': "fail",
        'StandardDeviation "w" = 24.5 where "id != 2"': "pass",
        'StandardDeviation "w" != 7 where "id = 2"': "fail",
    }
    assert_verdicts(warehouse, expected)


def test_nan_in_a_file_fails_its_spread(sqlite):
    on_parquet(sqlite, {"w": [101.0, math.nan, 150.0]}, {'StandardDeviation "w" < 100': ("fail", "NaN")})


def test_a_small_float_in_a_file_meets_the_bound_that_it_was_written_as(sqlite):
    pq.write_table(pa.table({"v": pa.array([0.1, 0.3], pa.float32())}), sqlite.folder / "t.parquet")
    check = {"type": "column", "column_mapping": {"v": {"max": {"leq_to": 0.3}, "min": {"greater_than": 0.1}}}}
    assert statuses(sqlite.check(check, table=None, files="t.parquet", **WHOLE)) == ["pass", "fail"]


def test_a_materialized_view_is_found_in_any_case(new_warehouse):
    warehouse = new_warehouse("postgres")
    warehouse.execute('CREATE SCHEMA "Shop"', 'CREATE MATERIALIZED VIEW "Shop".daily AS SELECT 1 AS n')
    assert [item.status for item in judged(warehouse, ['Sum "n" = 1'], table="Shop.daily")] == ["pass"]
