"""Types and arithmetic in which PostgreSQL differs from Spark, or from Python."""

import pytest

from tests.warehouses import DAY, own_items, statuses


@pytest.fixture
def postgresql(new_warehouse):
    return new_warehouse("postgres")


def values(warehouse, *rules):
    run = warehouse.check({"type": "dqdl", "rules": f"Rules = [{', '.join(rules)}]"})
    return [(item.status, item.value) for item in own_items(run)]


def test_a_number_in_a_filter_finds_the_real_that_is_written_so(postgresql):
    postgresql.create("t", {"ds": "text", "c": "real", "n": "int"}, [(DAY, 0.1, 1), (DAY, -0.3, 0), (DAY, 2, 5)])
    kept = {"c = 0.1": 1, "c in (0.1, -0.3)": 2, "0.1 >= c": 2, "c < 1e300": 3, "0.5 between c and n": 1}
    found = values(postgresql, *(f'RowCount > 0 where "{where}"' for where in kept))
    assert found == [("pass", rows) for rows in kept.values()]


def test_decimals_are_divided_exactly_and_integers_are_not_cut(postgresql):
    postgresql.create("t", {"ds": "text", "c": "numeric(22, 2)", "n": "int"}, [(DAY, 20000000000000002, 3)])
    queries = ("sum(c) / 2 - 10000000000000000", "sum(n) / 2")
    found = values(postgresql, *(f'CustomSql "select {query} from primary" > 0' for query in queries))
    assert found == [("pass", 1), ("pass", 1.5)]


def test_an_address_is_matched_as_it_is_shown(postgresql):
    postgresql.create("t", {"ds": "text", "c": "inet"}, [(DAY, "10.0.0.1")])
    assert values(postgresql, 'ColumnValues "c" matches "[0-9.]+"') == [("pass", 1)]


@pytest.mark.parametrize("sql_type", ["date", "timestamp", "timestamptz"])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Lima"])
def test_infinity_is_later_than_any_date(postgresql, sql_type, zone):
    postgresql.create("t", {"ds": "text", "c": sql_type}, [(DAY, "-infinity"), (DAY, DAY), (DAY, "infinity")])
    rules = {"max": {"leq_to": "2030-01-01"}, "min": {"leq_to": "2000-01-01"}}
    run = postgresql.check(
        {"type": "column", "column_mapping": {"c": rules}}, partition={"column": "ds", "timezone": zone}
    )
    assert statuses(run) == ["fail", "pass"], run.checks
