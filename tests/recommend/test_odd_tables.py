"""Tables that once broke the recommender, or drew rules from it that could not last."""

import random
import re

import pytest

from streamcheck.recommend import profile as sample
from streamcheck.recommend.text_rules import MIXED_CASE
from tests.recommend.shop import day
from tests.recommend.test_recommend import failed


def ruleset_for(warehouse, last, days, **dataset):
    with warehouse.load({"t": {"table": "t", "checks": [{"type": "anomaly"}], **dataset}}) as project:
        return project.recommend("t", day(last), days).ruleset


def fill(warehouse, name, kind, value, days):
    rows = [(day(number), value(number)) for number in days for _ in range(30)]
    warehouse.create("t", {"ds": "date", name: kind}, rows)


def test_a_personal_value_that_fills_a_partition_is_not_listed(sqlite):
    fill(sqlite, "card", "bigint", lambda number: 4111111111111000 + number % 3, range(15))
    ruleset = ruleset_for(sqlite, 14, 15)
    assert 'Completeness "card" >= 0.9' in ruleset
    assert "41111" not in ruleset


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("bigint", lambda number: day(number).weekday()),
        ("text", lambda number: f"{day(number):%B}"),
    ],
)
def test_a_part_of_the_date_may_move_on_whatever_it_is_called(sqlite, kind, value):
    fill(sqlite, "part", kind, value, range(29))
    assert failed(sqlite, ruleset_for(sqlite, 4, 4), day(28)) == []


def test_one_hour_does_not_rule_out_midnight(sqlite):
    fill(sqlite, "hour", "bigint", lambda number: 0 if number else 20, range(2))
    assert failed(sqlite, ruleset_for(sqlite, 0, 1), day(1)) == []


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("sizes", [[1e308, -1e308], [1e300], [1e-305], [1] * 50 + [1.7e308]])
def test_numbers_of_any_size(sqlite, sizes):
    chance = random.Random(0)
    rows = [(day(n // 30), chance.random() * chance.choice(sizes), chance.random()) for n in range(450)]
    sqlite.create("t", {"ds": "date", "size": "double", "other": "double"}, rows)
    assert 'Completeness "size" >= 0.9' in ruleset_for(sqlite, 14, 15)


@pytest.mark.parametrize(("last", "days"), [(4, 1), (6, 7)])
def test_an_empty_weekend_is_allowed_before_one_was_seen_between_rows(sqlite, last, days):
    fill(sqlite, "region", "text", lambda _: "eu", range(5))
    rules = ruleset_for(sqlite, last, days, allow_empty=True)
    run = sqlite.check({"type": "dqdl", "rules": rules}, date=day(5), allow_empty=True)
    assert [item.item for item in run.checks if item.status == "fail" and "DetectAnomalies" not in item.item] == []


def test_readings_may_dip_below_zero_where_counts_may_not(sqlite):
    def rows(number, negative=0):
        signs = [-1] * negative + [1] * (1000 - negative)
        return [(day(number), sign * (n % 97) / 8, sign * (n % 97), n % 3) for n, sign in enumerate(signs)]

    columns = {"ds": "date", "level": "double", "visits": "bigint", "site_id": "bigint"}
    sqlite.create("t", columns, [*(row for number in range(20) for row in rows(number)), *rows(20, 35), *rows(21, 90)])
    ruleset = ruleset_for(sqlite, 19, 20)
    signs = [[item.split('"')[1] for item in failed(sqlite, ruleset, day(n)) if '" >= 0 ' in item] for n in (20, 21)]
    assert signs == [["visits"], ["level", "visits"]]
    assert '"Mean" "visits"' in ruleset
    assert '"Mean" "site_id"' not in ruleset


def moody(number, change=lambda row: row):
    """Names of every shape, and readings whose size follows the day's weather."""
    chance = random.Random(number)
    names = ("Blue Note", "deadmau5", "ABBA Live", "iTunes Hits", "The Band of 1970", "Zed", "mcKay & Co", "Big AL")
    wind = chance.choice((0.03, 0.3, 1))
    rows = [
        (f"{chance.choice(names)} {chance.choice(names)}{n}", max(chance.uniform(-200, 2000) * wind, -chance.random()))
        for n in range(200)
    ]
    return [(day(number), *change(row)) for row in rows]


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        (lambda row: row, None),
        (lambda row: (row[0].lower(), row[1]), MIXED_CASE),
        (lambda row: (row[0].upper(), row[1]), MIXED_CASE),
        (lambda row: (row[0], -row[1]), '"power" between'),
        (lambda row: (row[0], row[1] / 1000), "abs(`power`) >"),
    ],
)
def test_columns_with_no_steady_form_or_size_are_still_watched(sqlite, change, rule):
    rows = [row for number in range(28) for row in moody(number)] + moody(30, change)
    sqlite.create("t", {"ds": "date", "title": "text", "power": "double"}, rows)
    failures = failed(sqlite, ruleset_for(sqlite, 27, 28), day(30))
    assert any(rule in item for item in failures) if rule else failures == []


def test_a_column_that_later_files_gained_is_watched(sqlite, tmp_path):
    for number in range(23):
        has_country = 5 <= number != 21
        lines = [f"{n}" + f",{('DE', 'FR')[n % 2] * (number != 22)}" * has_country for n in range(40)]
        (tmp_path / f"{day(number)}.csv").write_text("\n".join(["id" + ",country" * has_country, *lines]))
    files = {"table": None, "files": f"{tmp_path}/{{{{ ds }}}}.csv"}
    ruleset = ruleset_for(sqlite, 19, 20, **files)
    whole, dropped, emptied = (failed(sqlite, ruleset, day(number), **files) for number in (20, 21, 22))
    assert whole == []
    assert "ColumnCount = 2" in dropped
    assert any(item.startswith('Completeness "country"') for item in emptied)


def test_nulls_that_the_sample_missed_do_not_hide_those_of_another_column(sqlite, monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 400)
    rows = [(day(number), n % 5, n % 7) for number in range(21) for n in range(500)]
    rows[5021], rows[-1] = (day(10), None, 1), (day(20), 1, None)
    sqlite.create("t", {"ds": "date", "a": "bigint", "b": "bigint"}, rows)
    assert failed(sqlite, ruleset_for(sqlite, 19, 20), day(20)) == [
        'RowCount <= max(last(28)) * 10 where "`b` is null"'
    ]


def test_one_persons_values_reach_no_result_and_no_store(sqlite):
    chance = random.Random(0)
    columns = {
        "ds": "date",
        "user_id": "bigint",
        "salary": "double",
        "lat": "double",
        "remark": "text",
        "state": "text",
    }
    rows = [
        (
            day(number),
            5_550_000 + number,
            None if n else 91_234.5 + number,
            51.507351 + chance.random() / 10**7,
            "no comment" if n > 2 else f"Spoke to Ann about case {number} {n}",
            "ann@example.com" if (number, n) == (20, 0) else "new",
        )
        for number in range(21)
        for n in range(60)
    ]
    sqlite.create("t", columns, rows)
    checks = [{"type": "dqdl", "rules": ruleset_for(sqlite, 19, 20)}]
    with sqlite.load({"t": {"table": "t", "checks": checks}}) as project:
        run = project.run("t", day(20))
        seen = f"{run.to_dict()['checks']} {project.runner.repository('t').values(str(day(0)), str(day(20)))}"
    assert run.status == "fail"
    assert re.search(r"'#\w+'", seen)  # the one address was measured, and is known only by a checksum
    assert not re.search(r"55500|912\d\d\.5|51\.507|Spoke|example", seen)


def test_a_large_daily_total_is_neither_a_key_nor_personal(sqlite):
    totals = [5_000_000_000 + 1_234_567 * number for number in range(21)]
    totals[20] *= 100
    sqlite.create("t", {"ds": "date", "revenue_cents": "bigint"}, [(day(n), total) for n, total in enumerate(totals)])
    ruleset = ruleset_for(sqlite, 19, 20)
    assert not re.search("IsPrimaryKey|no gaps|personal", ruleset)
    assert any("Mean" in item for item in failed(sqlite, ruleset, day(20)))
