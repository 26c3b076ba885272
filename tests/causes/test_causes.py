"""A shop in four countries with three apps, in which one thing at a time goes wrong."""

import json
import math
import random
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

from streamcheck.causes import segments
from streamcheck.causes.chance import exact_evidence
from streamcheck.engines.database import Database
from streamcheck.engines.errors import MeasureError, TimedOut, Unavailable
from streamcheck.evaluation import failures
from streamcheck.evaluation.history import EmptyRepository
from streamcheck.values.time_limit import TimeLimit
from tests.warehouses import DAY, own_items

COLUMNS = {"ds": "text", "id": "bigint", "country": "text", "app": "text", "status": "text", "amount": "double"}
STORY = {"country": "US", "app": "android"}
DAYS = [str(date.fromisoformat(DAY) - timedelta(back)) for back in range(29)]


def orders(day):
    draw = random.Random(day)
    return [
        {"ds": day, "id": n, "country": country, "app": app, "status": draw.choice(["new", "paid"]), "amount": amount}
        for n, (country, app) in enumerate(
            [(c, a) for c in ("US", "DE", "FR", "JP") for a in ("android", "ios", "web")] * 20
        )
        for amount in [round(draw.uniform(15, 25), 2)]
    ]


def shop(fault, within=STORY, on=(DAY,), days=DAYS):
    """`fault` gives the rows that take the place of one."""
    return [
        tuple(each.values())
        for day in days
        for row in orders(day)
        for each in (fault(row) if day in on and within.items() <= row.items() else [row])
    ]


def cents(row):
    return [row | {"amount": row["amount"] * 100}]


def setting(**values):
    return lambda row: [row | values]


def dqdl(rule):
    return {"type": "dqdl", "rules": f"Rules = [{rule}]"}


def interval(metric, limit=1.05, **more):
    return {"type": "interval", "metrics_thresholds": {metric: limit}, **more}


def failed(warehouse, *checks, **dataset):
    items = own_items(warehouse.check(*({"name": f"c{n}", **check} for n, check in enumerate(checks)), **dataset))
    assert [item for item in items if item.status != "fail"] == []
    return items


def segment_of(item):
    return item.cause and {name.lower(): value for name, value in item.cause.segment.items()}


OF_AMOUNTS = [
    interval("SUM(amount)", 1.5),
    interval("AVG(amount)", 1.5),
    interval("MAX(amount)", 1.5),
    interval("SUM(amount) / COUNT(*)", 1.5),
    {"type": "anomaly", "metrics": "SUM(amount)"},
    {"type": "column", "column_mapping": {"amount": {"max": {"leq_to": 100}}}},
    {
        "type": "table",
        "checks": {"rows": {"check_statement": "amount < 99"}, "all": {"check_statement": "SUM(amount) < 9999"}},
    },
    dqdl('Mean "amount" between 15 and 25, Sum "amount" < avg(last(3)) * 2, StandardDeviation "amount" < 9'),
    dqdl('DetectAnomalies "Mean" "amount", DetectAnomalies "ColumnValues" "amount", ColumnValues "amount" < 100'),
    dqdl('(RowCount > 0) and (Mean "amount" < 25), RowCount = 0 where "amount > 100"'),
    dqdl('CustomSql "select avg(amount) from primary" < 25'),
]
OF_ROWS = [interval("COUNT(*)"), interval("SUM(amount)"), dqdl("RowCount between 230 and 250")]


def test_amounts_in_cents_from_one_app_in_one_country(sqlite):
    sqlite.create("t", COLUMNS, shop(cents))
    for item in failed(sqlite, *OF_AMOUNTS):
        assert segment_of(item) == STORY, item
        assert item.cause.share >= 0.9
        assert "in country = 'US' and app = 'android'" in item.message
        assert sqlite.execute(item.sql)


def test_on_every_engine(every_warehouse):
    every_warehouse.create("t", COLUMNS, shop(lambda row: cents(row | {"status": "?"}) * 2, days=DAYS[:8:7]))
    checks = [interval("SUM(amount)"), dqdl('ColumnValues "status" in ["new", "paid"], IsUnique "id"')]
    items = failed(every_warehouse, *checks, explain_by=["country", "app"])
    assert [segment_of(item) for item in items] == [STORY] * 3
    assert items[1].message.endswith("include '?' (40 rows)")


@pytest.mark.parametrize("kind", ["csv", "parquet", "dated", "delta"])
def test_on_every_reader(sqlite, tmp_path, kind):
    table = pd.DataFrame(shop(cents, days=DAYS[:15:7]), columns=list(COLUMNS))
    if kind == "delta":
        pytest.importorskip("deltalake").write_deltalake(tmp_path / "t", table, partition_by=["ds"])
    elif kind == "dated":
        for day, rows in table.groupby("ds"):
            rows.to_csv(tmp_path / f"{day}.csv", index=False)
    else:
        getattr(table, f"to_{kind}")(tmp_path / f"t.{kind}", index=False)
    where = {"delta": {"delta": "t"}, "dated": {"files": "{{ ds }}.csv"}}.get(kind, {"files": f"t.{kind}"})
    items = failed(sqlite, interval("SUM(amount)"), dqdl('ColumnValues "amount" < 100'), table=None, **where)
    assert [segment_of(item) for item in items] == [STORY] * 2
    assert all(item.sql for item in items)


@pytest.mark.parametrize("within", [STORY, {"app": "web"}])
@pytest.mark.parametrize(
    ("fault", "checks", "ending"),
    [
        (lambda row: [], OF_ROWS, ", which has no rows"),
        (lambda row: [row, row], [*OF_ROWS, dqdl('IsUnique "id"')], "'"),
        (setting(status=None), [dqdl('Completeness "status" > 0.99, DetectAnomalies "Completeness" "status"')], "'"),
    ],
)
def test_lost_rows_doubled_rows_and_nulls(sqlite, within, fault, checks, ending):
    sqlite.create("t", COLUMNS, shop(fault, within))
    for item in failed(sqlite, *checks):
        assert segment_of(item) == within, item
        assert item.message.endswith(ending)


@pytest.mark.parametrize(
    ("fault", "checks"),
    [
        (cents, OF_AMOUNTS),
        (lambda row: [row] * (row["id"] % 7 < 3), OF_ROWS),
        (lambda row: [row | {"status": None}] if row["id"] in (0, 12) else [row], [dqdl('IsComplete "status"')]),
    ],
    ids=["cents", "rows lost", "two rows prove nothing"],
)
def test_nothing_is_said_of_a_change_that_is_spread_evenly(sqlite, fault, checks):
    sqlite.create("t", COLUMNS, shop(fault, {}))
    assert [item for item in failed(sqlite, *checks) if item.cause or "% of the" in item.message] == []


def test_a_fault_that_has_lasted_keeps_its_cause(sqlite):
    sqlite.create("t", COLUMNS, shop(cents, on=DAYS[:9]))
    items = failed(sqlite, dqdl('Mean "amount" < 25, ColumnValues "amount" < 100'))
    assert [segment_of(item) for item in items] == [STORY] * 2


WITH_NO_REFERENCE = [
    dqdl('Mean "amount" < 25, Sum "amount" < 30000'),
    {"type": "table", "checks": {"mean": {"check_statement": "AVG(amount) < 25"}}},
]


@pytest.mark.parametrize("within", [STORY, {}], ids=["in a segment", "everywhere"])
@pytest.mark.parametrize(("lasted", "days"), [(4, 16), (9, 23), (16, 29)])
def test_a_fault_that_most_earlier_dates_share_is_compared_with_those_before_it(sqlite, within, lasted, days):
    sqlite.create("t", COLUMNS, shop(cents, within, on=DAYS[:lasted], days=DAYS[:days]) * 5)
    assert [segment_of(item) for item in failed(sqlite, *WITH_NO_REFERENCE)] == [within or None] * 3


def test_noise_is_no_cause_of_a_failure_that_has_always_been(sqlite):
    sqlite.create("t", COLUMNS, shop(cents, on=()) * 5)
    checks = [
        dqdl('Mean "amount" < 10') | {"name": "rule"},
        {"type": "table", "checks": {"mean": {"check_statement": "AVG(amount) < 10"}}},
    ]
    with sqlite.load({"t": {"table": "t", "checks": checks}}) as project:
        items = [item for day in DAYS[:14] for item in own_items(project.check("t", day))]
    assert [(item.status, item.cause) for item in items] == [("fail", None)] * 28


@pytest.mark.parametrize("cheap", [[DAYS[1], DAYS[8], DAYS[2]], [DAYS[7]]], ids=["other weekdays", "one fault"])
def test_the_few_dates_within_a_bound_are_not_taken_for_the_usual_ones(sqlite, cheap):
    rows = shop(lambda row: [row | {"amount": 1}], {"country": "US"}, on=cheap)
    sqlite.create("t", COLUMNS, rows * 5)
    assert segment_of(*failed(sqlite, dqdl('Mean "amount" < 17'))) is None


def test_one_large_row_does_not_make_its_segment_a_cause(sqlite):
    sqlite.create("t", COLUMNS, shop(setting(amount=9000), {"id": 0}))
    assert [segment_of(item) for item in failed(sqlite, interval("SUM(amount)"), interval("AVG(amount)"))] == [None] * 2


@pytest.mark.parametrize(("old", "new", "cause"), [(1.5, 1.5, None), (1, 100, {"app": "v2"})])
def test_a_new_label_is_a_sum_s_cause_only_if_its_amounts_differ(sqlite, old, new, cause):
    def relabelled(row):
        is_new = row["id"] // 12 % 3 == 0
        return [row | {"app": "v2" if is_new else row["app"], "amount": row["amount"] * (new if is_new else old)}]

    sqlite.create("t", COLUMNS, shop(relabelled, {}))
    assert segment_of(*failed(sqlite, interval("SUM(amount)"))) == cause


def test_another_fault_among_the_earlier_dates_hides_no_cause(sqlite):
    rows = shop(lambda row: [row | {"amount": row["amount"] * 3}], {"country": "DE"})
    sqlite.create("t", COLUMNS, [(*row[:5], row[5] * (0.3 if row[0] == DAYS[14] else 1)) for row in rows] * 5)
    items = failed(sqlite, interval("AVG(amount)"), dqdl('Mean "amount" < 25'))
    assert [segment_of(item) for item in items] == [{"country": "DE"}] * 2


def test_a_check_by_segment_gets_only_a_cause_of_the_segments_that_failed(sqlite):
    check = interval("SUM(amount)", 2.5, by=["country"])
    rows = shop(lambda row: [row] * 4, {"app": "web"})
    sqlite.create("t", COLUMNS, rows + [(day, 999, "LU", "ios", "new", 20) for day in DAYS[1:]])
    [item] = failed(sqlite, check)
    assert (item.value, item.cause) == (1, None)
    sqlite.create("t", COLUMNS, shop(cents, {"app": "web"}))
    assert segment_of(*failed(sqlite, check)) == {"app": "web"}


def test_an_even_change_of_a_sum_is_not_put_down_to_its_largest_amounts(sqlite):
    rows = shop(cents, {"country": "JP"}, on=DAYS)
    sqlite.create("t", COLUMNS, [(*row[:5], row[5] * (10 if row[0] == DAY else 1)) for row in rows])
    items = failed(sqlite, interval("SUM(amount)"), interval("AVG(amount)"), dqdl('ColumnValues "amount" < 5000'))
    assert [segment_of(item) for item in items] == [None, None, {"country": "JP"}]


def test_a_few_nulls_all_over_do_not_hide_where_a_sum_has_leapt(sqlite):
    rows = [(*row[:5], None if row[0] == DAY and row[1] % 17 == 1 else row[5]) for row in shop(cents)]
    sqlite.create("t", COLUMNS, rows)
    items = failed(sqlite, interval("SUM(amount)"), dqdl('IsComplete "amount"'))
    assert [segment_of(item) for item in items] == [STORY, None]


def test_segments_tell_letter_case_apart_whatever_the_collation(new_warehouse):
    duckdb = new_warehouse("duckdb")
    rows = [(*row[:2], "us" if row[2] == "JP" else row[2], *row[3:]) for row in shop(cents, {"country": "JP"})]
    duckdb.create("t", COLUMNS, rows)
    duckdb.execute("ALTER TABLE t ALTER country TYPE VARCHAR COLLATE NOCASE")
    assert segment_of(*failed(duckdb, interval("SUM(amount)"))) == {"country": "us"}


def test_a_monitor_finds_the_segment_with_nan(new_warehouse):
    duckdb = new_warehouse("duckdb")
    rows = [
        (*row[:2], "LU" if row[1] < 5 else row[2], *row[3:5], row[5] + n)
        for n in range(9)
        for row in shop(cents, on=())
    ]
    duckdb.create("t", COLUMNS, rows)
    duckdb.execute(f"UPDATE t SET amount = 'nan' WHERE ds = '{DAY}' AND country = 'LU'")
    items = own_items(duckdb.check({"type": "monitor"}))
    assert [segment_of(item) for item in items if item.status == "fail"] == [{"country": "LU"}]


def test_nulls_that_a_segment_always_has_are_not_the_cause(sqlite):
    rows = shop(setting(status=None), {"app": "ios", "country": "FR"})
    sqlite.create("t", COLUMNS, [(*row[:4], None if row[2] == "JP" else row[4], row[5]) for row in rows])
    assert segment_of(*failed(sqlite, dqdl('Completeness "status" > 0.7'))) == {"country": "FR", "app": "ios"}


def test_new_and_missing_values_are_named(sqlite):
    sqlite.create("t", COLUMNS, shop(setting(country="DE"), {"country": "JP"}))
    [item] = failed(sqlite, dqdl('DistinctValuesCount "country" = 4'))
    assert item.message.endswith("; the missing values of country include 'JP'")
    sqlite.create("t", COLUMNS, shop(setting(country="USA")))
    [item] = failed(sqlite, interval("COUNT(DISTINCT country)"))
    assert item.message.endswith("; the new values of country include 'USA' (20 rows)")


def test_explain_by_chooses_the_columns(sqlite, sent):
    sqlite.create("t", COLUMNS, shop(cents))
    assert segment_of(*failed(sqlite, OF_AMOUNTS[0], explain_by="APP")) == {"app": "android"}
    sent.clear()
    assert segment_of(*failed(sqlite, OF_AMOUNTS[0], explain_by="none")) is None
    assert not any("sc_0" in sql for sql in sent)


@pytest.mark.parametrize(
    ("column", "value", "rows", "dataset"),
    [
        ("app", "zq7", 20, {"private": "app"}),
        ("app", "zq7", 20, {"private": "app", "explain_by": "app"}),
        ("app", "zq7@x.test", 20, {}),
        ("app", "zq7", 9, {}),
        ("customer", "zq7", 20, {"explain_by": "customer"}),
    ],
)
def test_only_categories_are_shown(sqlite, invoke, column, value, rows, dataset):
    table = [(DAY, value, -1)] * rows + [(DAY, "other", 1)] * 300
    sqlite.create("t", {"ds": "text", column: "text", "n": "bigint"}, table)
    checks = [dqdl(f'ColumnValues "n" > 0, ColumnValues "{column}" in ["other"]')]
    config = sqlite.config({"t": {"table": "t", "checks": checks, **dataset}})
    said = invoke("why", "t", "--date", DAY, "--json", "-c", config).output
    assert len(json.loads(said)["failures"]) == 2
    assert "zq7" not in said
    config = sqlite.config({"t": {"table": "t", "checks": checks, **dataset, "sample_columns": column}})
    said = invoke("why", "t", "--date", DAY, "--json", "-c", config).output
    assert json.loads(said)["failures"][0]["item"]["cause"] == {"segment": {column: value}, "share": 1}


def test_a_pass_costs_nothing_and_failures_share_few_statements(sqlite, sent):
    def count(day, **dataset):
        sent.clear()
        sqlite.check(*({"name": f"c{n}", **each} for n, each in enumerate(OF_AMOUNTS)), date=day, **dataset)
        return len(sent)

    sqlite.create("t", COLUMNS, shop(cents))
    assert count(DAYS[1]) == count(DAYS[1], explain_by="none")
    assert count(DAY) - count(DAY, explain_by="none") <= 20


def test_a_range_explains_its_latest_dates_and_backfills_a_few_an_hour(sqlite):
    sqlite.create("t", COLUMNS, shop(cents, on=DAYS))
    with sqlite.load({"t": {"table": "t", "checks": [dqdl('ColumnValues "amount" < 99')]}}) as project:
        dataset, start = project.config.dataset("t"), datetime(2026, 4, 1, tzinfo=UTC)

        def explained(days, clock=start, backfill=True):
            dates = [dataset.calendar.parse(day) for day in days]
            found = project.evaluator.evaluate(
                dataset, dates, EmptyRepository(), clock=clock, time_limit=TimeLimit(), backfill=backfill
            )
            return sum(bool(each.items[1].cause) for each in found[:3]), sum(
                bool(each.items[1].cause) for each in found
            )

        assert [explained(DAYS) for _ in range(5)] == [(3, 3)] * 3 + [(1, 1), (0, 0)]
        assert explained(DAYS, backfill=False) == explained(DAYS, start + timedelta(hours=1)) == (3, 3)


@pytest.mark.parametrize("error", [MeasureError, TimedOut, Unavailable, RuntimeError, "bug", "no time"])
def test_whatever_goes_wrong_the_verdict_stands(sqlite, monkeypatch, error):
    sqlite.create("t", COLUMNS, shop(cents))
    plain, query = failed(sqlite, OF_AMOUNTS[0], explain_by="none"), Database.query

    def failing(database, statement, *limits):
        if "sc_0" in statement.sql:
            raise error("it broke")
        return query(database, statement, *limits)

    if error == "bug":
        monkeypatch.setattr(segments, "split", None)
    elif error == "no time":
        monkeypatch.setitem(vars(failures.ON_A_RUN), "time", timedelta(0))
    else:
        monkeypatch.setattr(Database, "query", failing)
    with sqlite.load({"t": {"table": "t", "checks": [{"name": "c0", **OF_AMOUNTS[0]}]}}) as project:
        assert own_items(project.run("t", DAY)) == plain


def test_why_ranks_segments_and_values(sqlite, invoke):
    sqlite.create("t", COLUMNS, shop(lambda row: cents(row | {"status": "PAID"})))
    rules = 'Mean "amount" < 25 labels=["name"="plausible amounts"], ColumnValues "status" in ["new", "paid"]'
    config = sqlite.config({"t": {"table": "t", "checks": [dqdl(rules)], "explain_by": ["country", "app", "typo"]}})
    result = invoke("why", "t", "--date", DAY, "-c", config)
    assert result.exit_code == 1
    for text in ("dqdl plausible amounts", "offending in status: 'PAID', 20 rows", "there is no column 'typo'"):
        assert text in result.output
    mean, _ = json.loads(invoke("why", "t", "--date", DAY, "--json", "-c", config).output)["failures"]
    assert (mean["item"]["item"], mean["item"]["title"]) == ('Mean "amount" < 25', "plausible amounts")
    assert [each["segment"] for each in mean["segments"]] == [STORY, {"country": "US"}, {"app": "android"}]
    assert invoke("why", "t", "--date", DAYS[1], "-c", config).exit_code == 0
    assert not (sqlite.folder / "streamcheck.db").exists()


def test_every_failed_item_has_sql_that_runs(warehouse):
    warehouse.create("t", COLUMNS, shop(cents, days=[DAY]))
    checks = [
        {"type": "sql", "sql": "SELECT COUNT(*) = 0 FROM t"},
        {"type": "threshold", "sql": "SELECT MAX(amount) FROM t", "min_threshold": "0", "max_threshold": "1"},
        dqdl('ColumnExists "x", IsComplete "x", ColumnCount = 1, Entropy "app" > 9, InterquartileRange "id" < 1'),
    ]
    for item in failed(warehouse, *checks):
        assert bool(warehouse.execute(item.sql)) != item.sql.endswith("1 = 0")


def test_an_opposite_change_is_not_hidden(sqlite, invoke):
    factors = {"US": 10, "DE": -2}
    sqlite.create(
        "t", COLUMNS, shop(lambda row: [row | {"amount": row["amount"] * factors.get(row["country"], 1)}], {})
    )
    checks = [interval("SUM(amount)", 1.5), dqdl('Mean "amount" < 25')]
    config = sqlite.config({"t": {"table": "t", "checks": checks}})
    total, mean = json.loads(invoke("why", "t", "--date", DAY, "--json", "-c", config).output)["failures"]
    for each in (total, mean):
        assert each["item"]["cause"] == {"segment": {"country": "US"}, "share": 1}
        shares = {
            one["segment"]["country"]: one["share"] for one in each["segments"] if [*one["segment"]] == ["country"]
        }
        assert shares == pytest.approx({"US": 1.5, "DE": -0.5}, abs=0.06)
        ending = f"in country = 'US', while country = 'DE' moved the other way ({shares['DE']:.0%})"
        assert each["item"]["message"].endswith(f"; {shares['US']:.0%} of the change is {ending}")


def test_a_column_that_looks_personal_is_named_without_its_value(sqlite, invoke):
    sqlite.create("t", {"ds": "text", "full_name": "text", "n": "bigint"}, [(DAY, "zq7", -1), (DAY, "zq8", 1)] * 20)
    check = dqdl('ColumnValues "n" > 0')
    config = sqlite.config({"t": {"table": "t", "checks": [check]}})
    said = invoke("why", "t", "--date", DAY, "--json", "-c", config).output
    assert "100% of these rows are in a hidden value of full_name" in said
    assert "zq" not in said
    assert "full_name" not in failed(sqlite, check, private="full_name")[0].message


@pytest.mark.parametrize(("bad", "cause"), [(10, {"app": "ios"}), (2, None)])
def test_a_small_partition_gets_a_cause_if_chance_would_not_give_it(sqlite, bad, cause):
    rows = [(DAY, "ios", -1)] * bad + [(DAY, "ios", 1)] * (10 - bad) + [(DAY, "web", 1)] * 9
    sqlite.create("t", {"ds": "text", "app": "text", "n": "bigint"}, rows)
    assert segment_of(*failed(sqlite, dqdl('ColumnValues "n" > 0'))) == cause


def test_the_exact_test_is_the_tail_of_the_hypergeometric_distribution():
    draw = random.Random(1)
    for _ in range(200):
        rows = draw.randint(2, 300)
        inside, bad = draw.randint(1, rows - 1), draw.randint(1, rows - 1)
        seen = draw.randint(bad * inside // rows + 1, min(bad, inside))
        ways = sum(math.comb(inside, n) * math.comb(rows - inside, bad - n) for n in range(seen, bad + 1))
        assert exact_evidence(seen, inside, bad, rows) == pytest.approx(math.log(math.comb(rows, bad) / ways))


@pytest.mark.parametrize(
    ("column", "rule", "ids"),
    [
        ("n", {"min": {"greater_than": 0}}, [0, 1]),
        ("n", {"min": {"geq_to": 0}}, [0]),
        ("n", {"max": {"leq_to": 5, "tolerance": 0.5}}, [3]),
        ("n", {"max": {"less_than": 5, "partition_clause": "id < 3"}}, [2]),
        ("n", {"max": {"equal_to": 0}}, [2, 3]),
        ("n", {"min": {"equal_to": 0}}, [0]),
        ("n", {"max": {"geq_to": 10}}, [0, 1, 2, 3]),
        ("n", {"max": {"equal_to": 10}}, [9]),  # no row is at fault, so it gives the maximum
        ("due", {"max": {"less_than": "2026-01-03"}}, [2, 3]),
    ],
)
def test_the_sql_of_a_minimum_or_maximum_shows_the_rows_beyond_the_bound(sqlite, column, rule, ids):
    rows = [(place, DAY, n, f"2026-01-0{place + 1}") for place, n in enumerate([-1, 0, 6, 9])] + [(4, DAY, None, None)]
    sqlite.create("t", {"id": "bigint", "ds": "text", "n": "bigint", "due": "text"}, rows)
    [item] = failed(sqlite, {"type": "column", "column_mapping": {column: rule}})
    assert sorted(row[0] for row in sqlite.execute(item.sql)) == ids


def test_a_segment_that_has_gone_is_named_though_the_day_is_quiet_too(sqlite):
    rows = shop(lambda row: [row] * (row["country"] != "JP" and row["id"] < 120), {})
    sqlite.create("t", COLUMNS, rows)
    assert segment_of(*failed(sqlite, interval("COUNT(*)"))) == {"country": "JP"}


def test_repeats_explain_a_forecast_of_uniqueness(sqlite):
    sqlite.create("t", COLUMNS, shop(lambda row: [row, row]))
    assert segment_of(*failed(sqlite, dqdl('DetectAnomalies "Uniqueness" "id"'))) == STORY


@pytest.mark.parametrize(("copies", "dates"), [(1, 12), (5, 5)])
def test_a_small_partition_is_compared_with_more_dates(sqlite, copies, dates):
    sqlite.create("t", COLUMNS, shop(cents) * copies)
    with sqlite.load({"t": {"table": "t", "checks": [OF_AMOUNTS[0]]}}) as project:
        assert len(project.why("t", DAY).failures[0].compared_with) == dates


def test_a_sample_spares_counting_a_key_and_hides_no_late_category(sqlite, sent):
    rows = [(DAY, n, "DE", f"a{max(n, 2100) // 2}", "new", 1.0) for n in range(2700)]
    rows += [(DAY, n, "US", "a0", "new", -1.0) for n in range(2700, 3000)]
    sqlite.create("t", COLUMNS, rows)
    [item] = own_items(sqlite.check(dqdl('ColumnValues "amount" > 0')))
    assert item.cause.segment == {"country": "US"}
    counted = "".join(sql for sql in sent if "DISTINCT" in sql and "LIMIT 2000" not in sql)
    assert ('"app"' in counted, '"id"' in counted) == (True, False)
