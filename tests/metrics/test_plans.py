"""However the planner arranges the work, each metric has the value that it has when measured alone."""

from datetime import date, datetime, timedelta
from fractions import Fraction
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamcheck.engines.errors import MeasureError
from streamcheck.metrics.base import PerSegment
from streamcheck.metrics.counts import Count, Distinct, Frequencies, Present, Share
from streamcheck.metrics.measure import measure
from streamcheck.metrics.predicates import Holds
from streamcheck.metrics.queries import expression_metric
from streamcheck.metrics.shortcuts import Shortcut
from streamcheck.metrics.statistics import Extreme, Mean, Sum
from streamcheck.metrics.text import MatchesRegex
from streamcheck.readers.definitions import Source, Template
from tests.warehouses import DAY, SLOWER, own_items

FIRST = date(2026, 3, 27)
DAYS = 6
SPELLINGS = {
    "date": lambda day, hour: day,
    "timestamp": lambda day, hour: datetime(day.year, day.month, day.day, hour),
    "text": lambda day, hour: day.isoformat(),
    "integer": lambda day, hour: int(day.strftime("%Y%m%d")),
}

rows = st.lists(
    st.tuples(
        st.integers(0, DAYS - 1),
        st.sampled_from([0, 23]),
        st.none() | st.integers(-3, 3) | st.sampled_from([63, 64, -64, -65, 2**40]),
        st.none() | st.floats(0.5, 1000),
        st.none() | st.sampled_from(["a", "A", "b1", "", "b2"]),
    ),
    max_size=30,
)


def all_metrics(source):
    positive = Holds(Template("n > 0"))
    aggregates = ["SUM(n)", "sum( f )", "COUNT(DISTINCT s)", "COALESCE(MAX(n), -9)", "COUNT(s)", "6 / (COUNT(*) - 2)"]
    return [
        *(expression_metric(source, Template(sql)) for sql in aggregates),
        *(kind(source, "n", where) for kind in (Present, Distinct, Extreme, Sum, Mean) for where in (None, positive)),
        Count(source),
        Mean(source, "f"),
        Distinct(source, "s"),
        Sum(source, "absent"),
        Share(source, positive),
        Share(source, MatchesRegex("s", "[a-z][0-9]?")),
        Share(source, MatchesRegex("s", "(?i)[a-z]?[0-9]?"), Holds(Template("s IS NOT NULL"))),
        Frequencies(source, ("n",), positive),
        Frequencies(source, ("s",)),
        Frequencies(source, ("n",)),
        Frequencies(source, ("s", "n"), positive),
        PerSegment(source, Sum(source, "n"), ("n",)),
    ]


def comparable(value):
    if isinstance(value, MeasureError):
        return "error"
    return pytest.approx(float(value), rel=1e-9, nan_ok=True) if isinstance(value, float | Fraction) else value


def assert_same_as_alone(warehouse, kind, rows, picks, days, shortcuts=False):
    spell = SPELLINGS[kind]
    columns = {"ds": kind, "n": "bigint", "f": "double", "s": "text"}
    warehouse.create("t", columns, [(spell(FIRST + timedelta(day), hour), *rest) for day, hour, *rest in rows])
    with warehouse.load({"t": {"table": "t"}}) as project:
        dataset = project.config.datasets["t"]
        metrics = [metric for number, metric in enumerate(all_metrics(Source.of(dataset))) if number in picks]
        dates = [dataset.calendar.parse(FIRST + timedelta(day)) for day in days]
        with project.evaluator.session(dataset) as session, patch.object(Shortcut, "is_worth_it") as takes_shortcuts:
            takes_shortcuts.return_value = shortcuts
            together = measure(session, dict.fromkeys(dates, metrics))
            takes_shortcuts.return_value = False
            for day in dates:
                for metric in metrics:
                    alone = measure(session, {day: [metric]})[day][metric.key]
                    found = together[day][metric.key]
                    assert ("error" if isinstance(found, MeasureError) else found) == comparable(alone), (day, metric)


@settings(max_examples=25)
@given(
    kind=st.sampled_from(list(SPELLINGS)),
    rows=rows,
    left_out=st.sets(st.integers(0, 30), max_size=15),
    days=st.sets(st.integers(0, DAYS), min_size=1),
    shortcuts=st.sampled_from([True, True, False]),
)
def test_every_plan_gives_the_naive_plans_values(warehouse, kind, rows, left_out, days, shortcuts):
    assert_same_as_alone(warehouse, kind, rows, set(range(31)) - left_out, days, shortcuts)


@pytest.mark.parametrize(
    ("engine", "marks"), [("duckdb", ["sc_values", "sc_word"]), ("postgres", ["sc_values", 'COUNT(DISTINCT "id")'])]
)
@pytest.mark.parametrize("suited", [True, False])
def test_shortcuts_are_taken_only_where_the_data_suits_them(new_warehouse, sent, engine, marks, suited):
    warehouse = new_warehouse(engine)
    key, code = ("n", "n % 100") if suited else ("n / 2 * 1000", "n")
    rows = f"SELECT '{DAY}' AS ds, CAST(FLOOR({key}) AS BIGINT) AS id, 'K' || ({code}) AS code"
    warehouse.execute(f"CREATE TABLE t AS {rows} FROM generate_series(0, 29999) AS series(n)")
    rules = 'Rules = [ColumnValues "code" matches "K[0-9]+", IsUnique "id"]'
    run = warehouse.check({"type": "dqdl", "rules": rules}, explain_by="none")  # only the measuring is of interest
    assert [item.status for item in own_items(run)] == ["pass", "pass" if suited or engine == "duckdb" else "fail"]
    assert [any(mark in sql for sql in sent) for mark in marks] == [suited, suited]


@pytest.mark.parametrize("kind", ["date", "timestamp"])
@pytest.mark.parametrize("engine", SLOWER)
def test_the_same_on_the_slower_engines(new_warehouse, engine, kind):
    rows = [(0, 0, 1, 1.5, "a"), (0, 23, 1, None, "A"), (1, 0, None, 2.5, None), (3, 23, -2, 0.5, "a")]
    assert_same_as_alone(new_warehouse(engine), kind, rows, range(0, 31, 1 if engine == "mariadb" else 5), [0, 2, 3])


def test_the_keys_of_stored_metrics_never_change():
    """A changed key would orphan every value that users have stored under it."""
    source = Source("warehouse", table=Template("orders"), column="ds")
    assert [metric.key for metric in (Count(source), Sum(source, "amount"), Frequencies(source, ("id",)))] == [
        "79c4621f70dcebff8d",
        "43f931e0ac1c3ac44a",
        "d1b1ecbdbc2317ba8d",
    ]


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_a_small_partitions_key_shares_the_scan_until_a_value_repeats(new_warehouse, sent, engine):
    warehouse = new_warehouse(engine)
    warehouse.create("t", {"ds": "text", "s": "text"}, [(DAY, "a"), (DAY, "A"), (DAY, None), (DAY, None)])
    unique = {"type": "dqdl", "rules": 'Rules = [IsUnique "s"]'}
    with warehouse.load({"t": {"table": "t", "checks": [unique], "explain_by": "none"}}) as project:

        def check():
            sent.clear()
            [item] = own_items(project.check("t", DAY))
            return item.value, *(any(mark in sql for sql in sent) for mark in ("COUNT(DISTINCT", "AS sc_rows"))

        assert [check(), check()] == [(1, False, True), (1, True, False)]
        warehouse.insert("t", [(DAY, "b"), (DAY, "b")])
        assert [check(), check()] == [(0.5, True, True), (0.5, False, True)]


def test_a_limit_on_length_counts_characters_and_not_bytes(warehouse):
    warehouse.create("t", {"ds": "text", "s": "text"}, [(DAY, text) for text in ("ab", "é€", "abc", "é€é", "", None)])
    rules = 'Rules = [ColumnLength "s" <= 2, ColumnLength "s" < 2, ColumnLength "s" < 0, ColumnLength "s" <= 3]'
    run = warehouse.check({"type": "dqdl", "rules": rules})
    assert [item.failed_rows for item in own_items(run)] == [2, 4, 6, None]


def test_a_distinct_count_shares_the_scan_once_the_partition_is_known_to_be_small(new_warehouse, sent):
    warehouse = new_warehouse("duckdb")
    warehouse.create("t", {"ds": "text", "s": "text"}, [(DAY, "a")])
    unique = {"type": "column", "column_mapping": {"s": {"unique_check": {"equal_to": 0}}}}
    with warehouse.load({"t": {"table": "t", "checks": [unique]}}) as project:
        assert [project.check("t", DAY).status for _ in range(2)] == ["pass", "pass"]
    assert ["COUNT(*)" in sql for sql in sent if "COUNT(DISTINCT" in sql] == [False, True]
