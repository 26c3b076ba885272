"""What is enough for a rule, and what held only by luck."""

import random
from datetime import datetime, time, timedelta

import pytest

from tests.recommend.shop import day
from tests.recommend.test_recommend import failed, recommend, rules_in

DAYS, ROWS = 16, 60


def contract(warehouse, dataset=None, **columns):
    """Each column is a function of chance, the day's number and the row's."""
    chance = random.Random(0)
    rows = [(day(d), *(make(chance, d, n) for make in columns.values())) for d in range(DAYS) for n in range(ROWS)]
    kinds = {int: "bigint", float: "double", str: "text", datetime: "timestamp"}
    warehouse.create("t", {"ds": "date"} | {n: kinds[type(v)] for n, v in zip(columns, rows[0][1:], strict=True)}, rows)
    return rules_in(recommend(warehouse, **dataset or {}).ruleset)


def one_of(*values):
    return lambda chance, d, n: chance.choice(values)


def test_a_few_negative_prices_fail_where_there_were_none(sqlite):
    chance = random.Random(1)
    prices = [(d, n, 0 if n % 20 == 0 else round(chance.uniform(1, 50), 2)) for d in range(22) for n in range(200)]
    rows = [(day(d), -price if d == 21 and n % 25 == 1 else price) for d, n, price in prices]
    sqlite.create("t", {"ds": "text", "price": "real"}, rows)
    ruleset = recommend(sqlite, day(20), 21).ruleset
    assert failed(sqlite, ruleset, day(21)) == ['ColumnValues "price" >= 0 where "`price` is not null"']


@pytest.mark.parametrize(
    ("name", "make", "condition"),
    [
        ("state", one_of("it's", "# no", "100%"), None),
        ("state", one_of("it's", "# no", "é"), 'in ["# no", "it\'s", "é"]'),
        ("state", one_of("ok", 'say "hi"'), None),
        ("state", one_of("ok", "{{ ds }}"), None),
        ("state", one_of("ok"), None),
        ("state", lambda chance, d, n: chance.choice(["new", "paid", "sent"][: 2 + (d > 5)]), None),
        ("state", lambda chance, d, n: "rare" if n == 0 and d % 2 else "ab"[n % 2], None),
        ("state", lambda chance, d, n: "ab"[n < 2], None),
        ("babies", lambda chance, d, n: int(n < 2), ">= 0"),
        ("state", lambda chance, d, n: "abcd"[(n < 3) + (n < 9) + (n < 24)], 'in ["a", "b", "c", "d"]'),
        ("part", lambda chance, d, n: "ab"[d % 2], None),
        ("ship_country", one_of("DE", "FR"), None),
        ("build", one_of("v1", "v2"), None),
        ("is_gift", one_of(0, 1), "in [0, 1]"),
        ("bucket", one_of("anna quill", "omar vance"), None),
        ("bearbeiter", one_of("a.quill", "o.vance"), None),
        ("analyst", one_of("alice", "bob"), None),
        ("visits", lambda chance, d, n: int(chance.expovariate(0.1)), ">= 0"),
        ("debit", lambda chance, d, n: -chance.expovariate(0.1), "<= 0"),
        ("price", lambda chance, d, n: chance.uniform(90, 110), ">= 0"),
        ("salary", lambda chance, d, n: chance.expovariate(0.001), '>= 0 with hideValues = "true"'),
        ("celsius", lambda chance, d, n: 5 + 2 * d + chance.uniform(-3, 3), None),
        ("change", one_of(0.0), None),
        ("huge", lambda chance, d, n: chance.choice((1e-305, 1.7e308)), ">= 0"),
        ("ticket", lambda chance, d, n: f"T-{100 + n // 2}", 'matches "[A-Z]-[0-9]+"'),
    ],
)
def test_rules_on_values(sqlite, name, make, condition):
    expected = [f'IsComplete "{name}"', *[f'ColumnValues "{name}" {condition}'] * bool(condition)]
    assert contract(sqlite, other=one_of(1.5), **{name: make})[1:] == expected


@pytest.mark.parametrize(("since", "is_listed"), [(0, True), (12, False)])
def test_a_whole_tables_list_must_have_stopped_growing(sqlite, since, is_listed):
    rules = contract(sqlite, {"partition": "none"}, tier=lambda _, d, n: "abc"[n % (2 + (d >= since))])
    assert ('ColumnValues "tier" in ["a", "b", "c"]' in rules) == is_listed


def test_a_private_column_is_not_listed(sqlite):
    assert contract(sqlite, {"private": ["GRADE"]}, grade=one_of("a", "b")) == ['IsComplete "grade"']


def test_refunds_in_one_amount_may_reach_the_others(sqlite):
    rules = contract(sqlite, net_amount=one_of(-5, 5, 9), tax_amount=one_of(0, 1, 2), price=one_of(5, 9))
    assert [rule for rule in rules if ">=" in rule] == ['ColumnValues "price" >= 0']


def minute(chance, d, n):
    return datetime.combine(day(d), time()) + timedelta(minutes=n // 3)


@pytest.mark.parametrize(
    ("columns", "key"),
    [
        ({"customer_id": one_of(1, 2), "order_id": lambda _, d, n: d * ROWS + n}, '"order_id"'),
        ({"order_id": lambda _, d, n: d * ROWS + n // 3, "line_no": lambda _, d, n: n % 3}, '"order_id" "line_no"'),
        ({"store": lambda _, d, n: n}, '"store"'),
        ({"sensor": lambda _, d, n: "abc"[n % 3], "at": minute}, '"sensor" "at"'),
        ({"at": lambda _, d, n: minute(_, d, 3 * n)}, None),
        ({"total": lambda _, d, n: d * ROWS + n}, None),
        # A customer comes back now and then, so some day one will order twice.
        ({"customer_id": lambda _, d, n: n if n < 2 and d < 2 else d * ROWS + n}, None),
    ],
)
def test_keys(sqlite, columns, key):
    assert [rule for rule in contract(sqlite, **columns) if "Key" in rule] == [f"IsPrimaryKey {key}"] * bool(key)


def test_a_wide_table_keeps_its_key_and_a_rule_for_as_many_columns_as_fit(sqlite):
    notes = {f"note{number}": one_of("x") for number in range(20)}
    rules = contract(sqlite, **notes, state=one_of("a", "b"), price=one_of(5, 9), id=lambda _, d, n: d * ROWS + n)
    others = ['IsPrimaryKey "id"', 'ColumnValues "state" in ["a", "b"]', 'ColumnValues "price" >= 0']
    assert (len(rules), [rule for rule in rules if "note" not in rule]) == (20, others)
