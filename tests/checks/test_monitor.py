import random
import sqlite3
from contextlib import closing
from datetime import date, datetime, time, timedelta

import pytest

from streamcheck import ConfigError
from streamcheck.engines.scan_count import count_scans
from streamcheck.values.calendar import Calendar
from tests.warehouses import DAY, own_items

TODAY = date.fromisoformat(DAY)
MONITOR = {"type": "monitor"}
COLUMNS = {"ds": "date", "region": "text", "code": "text", "amount": "double", "seen": "timestamp", "paid": "boolean"}
REGIONS = ["eu"] * 10 + ["us"] * 8 + ["asia"] * 2


@pytest.fixture
def duckdb(new_warehouse):
    return new_warehouse("duckdb")


def orders(day, rows=200):
    dice = random.Random(day.toordinal())
    return [
        {
            "ds": day,
            "region": REGIONS[number % 20],
            "code": f"Ab{dice.randrange(10_000, 99_999)}",
            "amount": round(dice.lognormvariate(3, 0.3), 2),
            "seen": datetime.combine(day, time()) + timedelta(seconds=dice.randrange(86_400)),
            "paid": dice.random() < 0.7,
        }
        for number in range(rows + dice.randrange(5))
    ]


def past(days=21, rows=200):
    return [row for back in range(days, 0, -1) for row in orders(TODAY - timedelta(back), rows)]


def create(warehouse, rows, columns=COLUMNS):
    warehouse.create("t", columns, [tuple(row[name] for name in columns) for row in rows])


def changed(column, change, region=None):
    return lambda rows: [
        row | {column: change(row[column])} if region in (None, row["region"]) else row for row in rows
    ]


def failures(run):
    return {item.item: item.message for item in own_items(run) if item.status in ("fail", "error")}


def load(warehouse, check=MONITOR, **dataset):
    return warehouse.load({"t": {"table": "t", "checks": [check], **dataset}})


def test_it_works_on_day_one_on_every_engine(every_warehouse):
    create(every_warehouse, past(8, 100) + changed("amount", lambda _: None, "asia")(orders(TODAY, 100)))
    with load(every_warehouse, explain_by="none") as project:
        good, bad = project.backfill("t", TODAY - timedelta(1), TODAY)
        alone = project.check("t", TODAY + timedelta(1))
    names = ["schema", "volume", *(f"column {name}" for name in list(COLUMNS)[1:]), "segments"]
    assert [(item.item.lower(), item.status) for item in own_items(good)] == [(name, "pass") for name in names]
    [(item, message)] = failures(bad).items()
    assert item.lower() == "column amount"
    assert "where region is 'asia', 100% of amount is null" in message.lower()
    assert [item.status for item in alone.checks] == ["fail", "skip"]


@pytest.mark.parametrize(
    ("spoil", "item", "told"),
    [
        (lambda rows: rows[:100], "volume", "the row count is 100, below"),
        (lambda rows: rows + rows[:40], "volume", "of the rows repeat another"),
        (lambda _: changed("ds", lambda _: TODAY)(orders(TODAY - timedelta(1))), "volume", "stale copy"),
        (changed("amount", lambda amount: amount * 100), "column amount", "the typical size of amount is"),
        (changed("amount", lambda amount: -amount), "column amount", "100% of the values of amount are negative"),
        (changed("amount", lambda amount: amount * 2, "asia"), "column amount", "where region is 'asia', the typical"),
        (changed("code", str.upper), "column code", "0% of the values of code have small letters"),
        (changed("code", lambda code: code[:-1]), "column code", "the typical length of code is 0.857 times"),
        (changed("code", lambda code: "Ab00000" if code[-1] < "3" else code), "column code", "'Ab00000' is"),
        (changed("region", str.upper, "asia"), "column region", "'ASIA' is 9.9% of region"),
        (changed("seen", lambda at: at + timedelta(hours=5)), "column seen", "before the partition's end"),
        (changed("paid", lambda paid: not paid), "column paid", "are 0 or false"),
        (changed("region", lambda _: "eu", "asia"), "segments", "no rows for 'asia' of region, where about 20"),
    ],
)
def test_one_cause_fails_one_item(duckdb, spoil, item, told):
    create(duckdb, past() + spoil(orders(TODAY)))
    found = failures(duckdb.check(MONITOR, explain_by="none"))
    assert list(found) == [item]
    assert told in found[item]


def test_it_names_added_dropped_and_retyped_columns(duckdb):
    create(duckdb, past(8) + [row for ahead in range(3) for row in orders(TODAY + timedelta(ahead))])
    with load(duckdb) as project:
        project.run("t", TODAY)
    duckdb.execute("ALTER TABLE t ADD COLUMN note TEXT")
    with load(duckdb) as project:
        schema = own_items(project.run("t", TODAY + timedelta(1)))[0]
    assert (schema.status, schema.message) == ("warn", "note was added")
    duckdb.execute("ALTER TABLE t DROP COLUMN code", "ALTER TABLE t ALTER amount TYPE TEXT")
    with load(duckdb) as project:
        [(item, message)] = failures(project.run("t", TODAY + timedelta(2))).items()
    assert item == "schema"
    assert message.startswith("amount has changed from float to text; code was dropped")


def test_a_run_takes_four_scans_and_none_of_a_stored_past(duckdb, sent):
    more = {f"n{number}": "bigint" for number in range(9)}
    rows = changed("code", lambda code: code[:3])(past(60, 30))  # a key would spare the scan for repeated rows
    create(duckdb, [row | dict.fromkeys(more, n % 7) for n, row in enumerate(rows)], COLUMNS | more)
    with load(duckdb) as project:
        project.run("t", TODAY - timedelta(2))
        assert sum(count_scans(sql, duckdb.dialect) for sql in sent) < 12  # the whole past shares its scans
        sent.clear()
        assert project.run("t", TODAY - timedelta(1)).status == "pass"
    queries = [sql for sql in sent if not sql.startswith("DESCRIBE")]
    assert sum(count_scans(sql, duckdb.dialect) for sql in queries) == 4
    assert [sql for sql in queries if str(TODAY - timedelta(1)) not in sql or str(TODAY - timedelta(2)) in sql] == []


@pytest.mark.parametrize("grain", ["15m", "hour", "day", "week", "month"])
def test_every_grain(duckdb, grain):
    calendar = Calendar(grain)
    last, step = calendar.containing(datetime(2026, 3, 14, 9)), calendar.per_days() if calendar.splits_days else 1
    dates = [calendar.shifted(last, -step * back) for back in range(10)]
    rows = [
        (each.wall_start, None if each == last and n % 2 else n + back)
        for back, each in enumerate(dates)
        for n in range(500, 600)
    ]
    duckdb.create("t", {"ds": "timestamp", "amount": "double"}, rows)
    with load(duckdb, partition={"grain": grain}) as project:
        assert {item.status for item in own_items(project.run("t", dates[1].name))} == {"pass"}
        assert list(failures(project.run("t", last.name))) == ["column amount"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_files(duckdb, suffix):
    create(duckdb, past(8) + changed("amount", lambda amount: -amount)(orders(TODAY)))
    for day in (TODAY - timedelta(back) for back in range(9)):
        duckdb.execute(f"COPY (SELECT * EXCLUDE (ds) FROM t WHERE ds = '{day}') TO '{duckdb.folder}/{day}.{suffix}'")
    assert list(failures(duckdb.check(MONITOR, table=None, files=f"{{{{ ds }}}}.{suffix}"))) == ["column amount"]


def lasting(warehouse, days):
    later = [row for ahead in range(days) for row in orders(TODAY + timedelta(ahead), 60)]
    create(warehouse, past(28, 60) + changed("amount", lambda amount: amount * 100)(later))


@pytest.mark.parametrize(
    "check", [MONITOR, {"type": "anomaly", "metrics": "AVG(amount)"}], ids=lambda each: each["type"]
)
class TestALastingFault:
    def test_fails_for_28_days_and_the_run_that_gives_in_says_so(self, duckdb, check):
        lasting(duckdb, 31)
        with load(duckdb, check, explain_by="none") as project:
            runs = project.backfill("t", TODAY, TODAY + timedelta(30))
        assert [run.status for run in runs] == ["fail"] * 28 + ["pass"] * 3
        said = [any("has lasted 28 days" in item.message for item in run.checks) for run in runs]
        assert said == [False] * 28 + [True, False, False]

    def test_is_learnt_only_as_a_new_normal(self, duckdb, check):
        lasting(duckdb, 4)
        with load(duckdb, check, explain_by="none") as project:
            project.run("t", TODAY)
            project.accept("t", TODAY, "let it stand")
            assert project.run("t", TODAY + timedelta(1)).status == "fail"
            project.accept("t", TODAY + timedelta(1), "amounts are in cents now", new_normal=True)
            assert project.run("t", TODAY + timedelta(2)).status == "pass"
        duckdb.execute(f"UPDATE t SET amount = amount / 100 WHERE ds = '{TODAY + timedelta(3)}'")
        with load(duckdb, check, explain_by="none") as project:
            assert project.run("t", TODAY + timedelta(3)).status == "fail"


def test_a_segment_that_stays_away_is_missed_for_28_days_however_short_its_past(duckdb):
    later = [row for ahead in range(30) for row in orders(TODAY + timedelta(ahead), 100)]
    create(duckdb, past(10, 100) + changed("region", lambda _: "eu", "asia")(later))
    with load(duckdb, explain_by="none") as project:
        runs = project.backfill("t", TODAY, TODAY + timedelta(29))
    assert [list(failures(run)) for run in runs] == [["segments"]] * 28 + [[]] * 2
    assert "has lasted 28 days" in runs[28].checks[-1].message


def stock(day, broken=None):
    age = (day - TODAY).days + 100
    return [(day, f"sku{n}", 0 if n == broken else 7_000 * (n + 1) + age * (n % 5)) for n in range(40)]


def test_each_key_is_held_to_its_own_past_and_named_only_if_the_config_names_its_column(sqlite):
    rows = [row for back in range(1, 15) for row in stock(TODAY - timedelta(back))]
    sqlite.create("t", {"ds": "date", "sku": "text", "held": "bigint"}, rows + stock(TODAY, broken=7))
    assert failures(sqlite.check(MONITOR)) == {
        "column held": "for one value of sku, held is far from its earlier values"
    }
    named = failures(sqlite.check(MONITOR | {"key": "sku"}))
    assert named == {"column held": "where sku is 'sku7', held is far from its earlier values"}


def readings(day):
    """On each day, another meter happens to have a whole value, a 0, a negative and a code without capitals."""
    dice, turn = random.Random(day.toordinal()), day.toordinal() % 39 + 1
    for n in range(40):
        level = dice.randrange(95, 105) + (0 if n == turn else 0.25)
        flow = 500 + dice.randrange(9) if n == 0 else 0 if n == turn else dice.choice([1, 2, 3])
        drift = 500 + dice.randrange(9) if n == 0 else dice.choice([1, 2, 3]) * (-1 if n == turn else 1)
        code = f"{'7' if n == turn else 'F'}{dice.randrange(1000, 9999)}"
        yield {"ds": day, "meter": f"m{n}", "level": level, "flow": flow, "drift": drift, "code": code}


@pytest.mark.parametrize(("column", "value"), [("level", 0), ("level", None), ("flow", 0), ("drift", -504)])
def test_a_keys_share_may_flip_by_chance_but_not_from_far_away(sqlite, column, value):
    rows = [row for ahead in range(-21, 2) for row in readings(TODAY + timedelta(ahead))]
    rows = [row | {column: value} if row["ds"] >= TODAY and row["meter"] == "m0" else row for row in rows]
    kinds = {"ds": "date", "meter": "text", "level": "double", "flow": "bigint", "drift": "bigint", "code": "text"}
    create(sqlite, rows, kinds)
    with load(sqlite, explain_by="none") as project:
        runs = project.backfill("t", TODAY - timedelta(4), TODAY + timedelta(1))
    assert [list(failures(run)) for run in runs] == [[]] * 4 + [[f"column {column}"]] * 2


@pytest.mark.parametrize("good", [3, 4, 5])
def test_a_fault_in_a_young_dataset_is_not_taken_for_its_noise(sqlite, good):
    sqlite.create("t", {"id": "bigint", "amount": "double"}, [(n, n * 1.37) for n in range(1, 401)])
    found = []
    with load(sqlite, partition="none", explain_by="none") as project:
        for ahead in range(good + 16):
            if ahead == good:
                sqlite.execute("UPDATE t SET amount = NULL WHERE id % 2 = 0")
            found.append(list(failures(project.run("t", TODAY + timedelta(ahead)))))
    assert found == [[]] * good + [["column amount"]] * 16


@pytest.mark.parametrize("dataset", [{}, {"partition": "none"}], ids=["by day", "whole"])
def test_a_schema_fault_and_its_acceptance_outlast_an_edit_of_the_check(sqlite, dataset):
    days = [TODAY + timedelta(ahead) for ahead in range(9)]
    create(sqlite, [row for day in days for row in orders(day, 40)])

    def schema(day, **keys):
        with load(sqlite, MONITOR | keys, explain_by="none", **dataset) as project:
            item = own_items(project.run("t", day))[0]
        return item.status, item.message

    assert [schema(day)[0] for day in days[:4]] == ["pass"] * 4
    sqlite.execute("ALTER TABLE t DROP COLUMN code")
    assert schema(days[4]) == ("fail", "code was dropped")
    assert schema(days[5], exclude="code") == ("pass", "5 columns")
    assert schema(days[6], exclude="paid") == ("fail", "code was dropped")
    with load(sqlite, MONITOR | {"exclude": "paid"}, **dataset) as project:
        project.accept("t", days[6], "it is no longer needed", new_normal=True)
    assert schema(days[7]) == ("pass", "5 columns")


def test_a_declared_key_that_repeats_fails_however_long_it_has(sqlite):
    def rows(day, again):  # so many that some of their checksums are equal
        return [(day, f"s{n % 5}", f"sku{n % 1000 // 5}", 900 + n + day.day) for n in range(1000 + again)]

    days = [TODAY + timedelta(ahead) for ahead in range(-4, 6)]
    kinds = {"ds": "date", "store": "text", "sku": "text", "held": "bigint"}
    sqlite.create("t", kinds, [row for day in days for row in rows(day, 8 * (day >= TODAY))])
    check = MONITOR | {"key": ["store", "sku"]}
    with load(sqlite, check, explain_by="none") as project:
        found = [failures(project.check("t", day)) for day in (days[3], TODAY, days[-1])]
    assert found == [{}] + [{"volume": "the key (store, sku) has 8 values with more than one row"}] * 2


def test_a_segment_that_is_gone_stays_missed_on_quiet_dates(sqlite):
    monday = TODAY - timedelta(TODAY.weekday())
    days = [monday + timedelta(ahead) for ahead in range(-28, 9)]
    rows = [row for day in days for row in orders(day, 40 if day.weekday() > 4 else 100)]
    create(sqlite, [row for row in rows if row["region"] != "asia" or not days[-6] <= row["ds"] < days[-1]])
    with load(sqlite, explain_by="none") as project:
        runs = project.backfill("t", days[-6], days[-1])
    assert [list(failures(run)) for run in runs] == [["segments"]] * 5 + [[]]


@pytest.mark.parametrize("key", [["sku"], ["sku", "store"]])
def test_a_missing_keys_item_has_as_its_sql_the_rows_of_each_key(sqlite, key):
    rows = [(*row, f"s{n}") for back in range(9) for row in stock(TODAY - timedelta(back)) for n in range(len(key))]
    sqlite.create("t", {"ds": "date", "sku": "text", "held": "bigint", "store": "text"}, rows[1:])
    [item] = [item for item in sqlite.check(MONITOR | {"key": key}).checks if item.status == "fail"]
    with closing(sqlite3.connect(sqlite.folder / "warehouse.sqlite")) as database:
        listed = set(database.execute(item.sql))
    left = {(*(sku, store)[: len(key)], 1) for day, sku, _, store in rows[1:] if day == TODAY}
    assert (item.item, listed) == ("segments", left)


def test_no_private_personal_or_rare_value_is_shown_or_stored(sqlite, tmp_path):
    def rows(day, shift):
        return [(day, f"secret{n % 2 + shift}", f"person{n % 3 + shift}", f"rare{n % 20 + shift}") for n in range(60)]

    earlier = [row for back in range(1, 15) for row in rows(TODAY - timedelta(back), 0)]
    sqlite.create("t", {"ds": "date", "tier": "text", "email": "text", "tag": "text"}, earlier + rows(TODAY, 30))
    with load(sqlite, private="tier") as project:
        run = project.run("t", TODAY)
    with closing(sqlite3.connect(tmp_path / "streamcheck.db")) as store:
        told = "\n".join(store.iterdump()) + str(run.to_dict())
    assert run.status == "fail"
    assert [word for word in ("secret", "person", "rare") if word in told] == []


def test_columns_and_exclude(duckdb):
    create(duckdb, past(8) + changed("amount", lambda _: None)(orders(TODAY)))
    assert duckdb.check(MONITOR | {"exclude": "amount"}).status == "pass"
    run = duckdb.check(MONITOR | {"columns": ["region", "amuont"]})
    assert [item.item for item in own_items(run)] == ["schema", "volume", "column region", "segments"]
    assert failures(run) == {"schema": "`columns` names amuont, which the table does not have"}
    assert "has no column 'regoin'" in failures(duckdb.check(MONITOR | {"by": "regoin"}))["volume"]


def test_without_a_past_it_skips_all_but_the_schema(duckdb):
    create(duckdb, orders(TODAY))
    assert [item.status for item in own_items(duckdb.check(MONITOR))] == ["pass"] + ["skip"] * 7


VOLUMES = [
    MONITOR,
    {"type": "anomaly"},
    {"type": "dqdl", "rules": 'Rules = [DetectAnomalies "RowCount"]'},
    {"type": "interval", "days_back": -1, "metrics_thresholds": {"COUNT(*)": 1.5}},
]


@pytest.mark.parametrize("rows", [40, 500])
@pytest.mark.parametrize("check", VOLUMES, ids=lambda each: each["type"])
def test_on_a_holiday_a_change_of_volume_only_warns_and_is_no_baseline(duckdb, check, rows):
    days = [TODAY + timedelta(ahead) for ahead in range(-21, 2)]
    create(duckdb, [row for day in days for row in orders(day, rows if -4 < (day - TODAY).days <= 0 else 100)])
    holidays = {"dates": [str(TODAY - timedelta(back)) for back in range(4)]}
    with duckdb.load({"t": {"table": "t", "checks": [check], "explain_by": "none"}}, holidays=holidays) as project:
        holiday, after = project.check("t", TODAY), project.check("t", days[-1])
    assert [(item.status, item.excused) for item in holiday.checks if item.status == "warn"] == [("warn", "holiday")]
    assert (holiday.status, after.status) == ("warn", "pass")


def test_a_holiday_excuses_no_bad_values(duckdb):
    create(duckdb, past() + changed("amount", lambda _: None)(orders(TODAY, 60)))
    run = duckdb.check(MONITOR, holidays={"dates": [DAY]})
    assert {item.item: item.status for item in run.checks if item.status in ("warn", "fail")} == {
        "volume": "warn",
        "column amount": "fail",
    }


def test_holidays_are_the_librarys_and_a_datasets_own_come_first(sqlite):
    datasets = {"a": {"table": "t"}, "b": {"table": "t", "holidays": "none"}}
    datasets["c"] = {"table": "t", "holidays": {"country": "DE", "subdiv": "BY"}}
    with sqlite.load(datasets, holidays="US") as project:
        found = [
            [dataset.holiday(Calendar().parse(day)) for day in ("2026-11-26", "2026-01-06")]
            for dataset in project.config.datasets.values()
        ]
    assert found == [["Thanksgiving Day", None], [None, None], [None, "Epiphany"]]
    with pytest.raises(ConfigError, match="no holidays are known for 'Narnia'"):
        sqlite.load(datasets, holidays="Narnia")


def visits(day):
    """A dozen people a day, each with many rows, and a few with very many."""
    dice = random.Random(day.toordinal())
    codes = ["10001", "94105", "60601", "73301"] * 4 + ["K1A0B"]
    people = [
        (
            dice.choice(["eu", "eu", "us", "us", "asia"]),
            dice.choice(codes),
        )
        for _ in range(12)
    ]
    return [
        {"ds": day, "region": region, "code": code, "amount": round(dice.lognormvariate(3, 0.3), 6)}
        for region, code in people
        for _ in range(10 + round(dice.expovariate(1 / 25)))
    ]


def test_rows_that_come_in_groups_page_nobody_and_hide_no_nulls(sqlite):
    rows = [row for back in range(70, 0, -1) for row in visits(TODAY - timedelta(back))]
    today = [row | {"code": None} if at % 20 == 0 else row for at, row in enumerate(visits(TODAY))]
    create(sqlite, rows + today, {name: COLUMNS[name] for name in today[0]})
    with load(sqlite, explain_by="none") as project:
        *good, bad = project.backfill("t", TODAY - timedelta(40), TODAY)
    assert any(all(row["region"] != "asia" for row in visits(date.fromisoformat(run.partition))) for run in good)
    assert [failures(run) for run in good if failures(run)] == []
    assert list(failures(bad)) == ["column code"]


@pytest.mark.parametrize(
    ("column", "values", "told"),
    [
        ("amount", [None] * 3, "of amount is NULL"),
        ("amount", [-20.5] * 3, "of the values of amount are negative"),
        ("region", ["e-u", "u-s", "a-sia"], "new values are"),
    ],
)
def test_a_few_rows_of_an_unheard_of_kind_fail_a_small_table(sqlite, column, values, told):
    today = orders(TODAY, 40)
    for row, value in zip(today, values, strict=False):
        row[column] = value
    create(sqlite, past(28, 40) + today)
    [(item, message)] = failures(sqlite.check(MONITOR, explain_by="none")).items()
    assert item == f"column {column}"
    assert told in message


def test_a_table_of_one_row_a_day_has_its_sizes_watched(sqlite):
    rows = [{"ds": TODAY - timedelta(back), "amount": 1000.5 + back % 5 if back else 100_000.5} for back in range(20)]
    create(sqlite, rows, {"ds": "date", "amount": "double"})
    assert list(failures(sqlite.check(MONITOR, explain_by="none"))) == ["column amount"]


def verdicts_from(warehouse, rows, columns, first, days):
    create(warehouse, rows, columns)
    with load(warehouse, explain_by="none") as project:
        runs = project.backfill("t", first, first + timedelta(days - 1))
    assert not [run for run in runs if run.status == "error"]
    return [list(failures(run)) for run in runs]


def test_columns_that_restate_the_date_may_change_with_it_and_no_others(duckdb):
    first = date(2025, 12, 20)

    def more(day):
        at = (day - first).days
        return {
            "weekend": day.weekday() > 4,
            "week": day.isocalendar().week,
            "dom": day.day,
            "mon": None if at == 19 else day.strftime("%b"),
            "yr": day.year,
            "rate": (100 if at == 16 else 1) * (1.101 + at / 1000),  # on a Monday
            "unit": "kg" if at < 21 else "lb",
        }

    rows = [row | more(row["ds"]) for at in range(25) for row in orders(first + timedelta(at), 30)]
    kinds = {"ds": "date", "code": "text", "weekend": "boolean", "mon": "text", "rate": "double", "unit": "text"}
    found = verdicts_from(duckdb, rows, kinds | dict.fromkeys(["week", "dom", "yr"], "bigint"), first, 25)
    expected = {16: ["column rate"], 19: ["column mon"]} | {at: ["column unit"] for at in range(21, 25)}
    assert {at: items for at, items in enumerate(found) if items} == expected


def failing_days(warehouse, more, kinds, days=40, history=60):
    """From the 26th of January. `more` gives a row's further columns, from its date's place and its amount."""
    first = date(2026, 1, 26)
    rows = [
        row | more(row["ds"], at, row["amount"], number)
        for at in range(-history, days)
        for number, row in enumerate(orders(first + timedelta(at), 100))
    ]
    found = verdicts_from(warehouse, rows, {"ds": "date", "region": "text", "amount": "double"} | kinds, first, days)
    return {at: items for at, items in enumerate(found) if items}


def test_figures_that_start_again_each_month_fail_only_for_faults(duckdb):
    def more(day, at, amount, number):
        return {
            "month_start": day if at == 12 else day.replace(day=1),
            "month_end": (day.replace(day=28) + timedelta(4)).replace(day=1) - timedelta(1),
            "so_far": amount * day.day * (2.5 if at == 15 else 1),
            "never_reset": amount * (day.day + 28 * (at == 35)),
            "until_yesterday": round(amount * (day.day - 1)),
            "orders_so_far": (day.day + number % 10) // 10,
            "budget_left": (100 - 3 * day.day + amount / 10) * (-1 if at == 20 else 1),
            "growing": amount * (at + 100) * 1.0123 / (100 if at == 34 else 1),  # on the 1st of March
        }

    kinds = dict.fromkeys(["month_start", "month_end"], "date")
    kinds |= dict.fromkeys(["until_yesterday", "orders_so_far"], "bigint")
    kinds |= dict.fromkeys(["so_far", "never_reset", "budget_left", "growing"], "double")
    faults = {12: "month_start", 15: "so_far", 20: "budget_left", 34: "growing", 35: "never_reset"}
    assert failing_days(duckdb, more, kinds) == {at: [f"column {name}"] for at, name in faults.items()}


@pytest.mark.parametrize("wrong", [0, -1, 20260200])
def test_a_period_key_that_breaks_as_it_turns_fails_until_it_is_repaired(duckdb, wrong):
    def more(day, at, *_):
        return {"period": wrong if at in (6, 7) else int(f"{day:%Y%m}"), "is_last": (day + timedelta(1)).day == 1}

    found = failing_days(duckdb, more, {"period": "bigint", "is_last": "boolean"}, days=12)
    assert found == {6: ["column period"], 7: ["column period"]}


def test_a_period_key_may_turn_late_but_not_change_in_mid_period(duckdb):
    def more(day, at, *_):
        return {"period": "2026-01" if at in (6, 7) else "1970-01" if at == 20 else f"{day:%Y-%m}"}

    assert failing_days(duckdb, more, {"period": "text"}, days=30) == {20: ["column period"]}


def test_versions_and_counters_may_follow_each_other(duckdb):
    def more(day, at, _, number):
        return {
            "app": None if at == 10 else f"4.{(at + 100 - number % 10) // 14}",
            "pay_period": (at + 64) // 14 % 7 + 1,
            "run": f"run_{at + 85}",
        }

    found = failing_days(duckdb, more, {"app": "text", "pay_period": "bigint", "run": "text"}, days=30)
    assert found == {10: ["column app"]}


def test_values_that_come_in_bursts_are_not_taken_for_versions(duckdb):
    def more(day, at, _, number):
        job = "abcde"[at % 5] if at < -45 else "fgh"[at % 3] if at < -25 else "ijk"[at % 3]
        return {"job": (f"job {job}" if number % 10 < 5 else f"job {number + 7 * at + 500}") * (3 if at == 3 else 1)}

    assert 3 in failing_days(duckdb, more, {"job": "text"}, days=4, history=56)


def test_a_stand_in_for_a_date_that_lies_ahead_fails(duckdb):
    def more(day, at, *_):
        return {"due": date(9999, 12, 31) if at == 2 else day + timedelta(30)}

    assert failing_days(duckdb, more, {"due": "date"}, days=4, history=14) == {2: ["column due"]}


def test_a_segment_that_came_during_a_fault_does_not_fail_its_repair(duckdb):
    first = date(2026, 1, 30)
    rows = [
        row
        | {"mon": row["ds"].month, "amount": row["amount"] * (100 if 0 <= at < 10 else 1)}
        | ({"region": "new"} if at >= 3 and row["region"] == "us" else {})
        for at in range(-20, 12)
        for row in orders(first + timedelta(at), 30)
    ]
    found = verdicts_from(duckdb, rows, COLUMNS | {"mon": "bigint"}, first, 12)
    assert ["column amount" in items for items in found] == [True] * 10 + [False] * 2


def test_a_column_whose_nulls_swing_widely_fails_for_as_long_as_it_is_all_null(duckdb):
    dice = random.Random(1)
    nulls = {at: 100 if 0 <= at < 10 else dice.choice([0, 3, 10, 30, 60]) for at in range(-30, 11)}
    rows = [
        row | {"amount": None} if number < count else row
        for at, count in nulls.items()
        for number, row in enumerate(orders(TODAY + timedelta(at), 80))
    ]
    found = verdicts_from(duckdb, rows, {"ds": "date", "code": "text", "amount": "double"}, TODAY, 11)
    assert found == [["column amount"]] * 10 + [[]]
