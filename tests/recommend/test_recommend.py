import json
import re
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from streamcheck.engines.dialects.duckdb import DUCKDB_SETTINGS
from streamcheck.recommend import profile as sample
from streamcheck.recommend.discovery import setup_of
from streamcheck.store.recommendations import save_recommendation
from tests.recommend import shop
from tests.warehouses import Warehouse

DAYS = 28
LAST = shop.day(DAYS - 1)


def recommend(warehouse, to=LAST, days=DAYS, **dataset):
    with warehouse.load({"t": {"table": "t", **dataset}}) as project:
        return project.recommend("t", to, days)


def failed(warehouse, ruleset, date, **dataset):
    run = warehouse.check({"type": "dqdl", "rules": ruleset}, date=date, **dataset)
    return [item.item for item in run.checks if item.status not in ("pass", "skip")]


def rules_in(ruleset):
    """Without their evidence, and without the clause that leaves NULLs to another rule."""
    rules = re.findall(r"^    (.*?),?  # ", ruleset, re.MULTILINE)
    return [re.sub(r' where "`[^`]+` is not null"', "", rule) for rule in rules]


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    warehouse = Warehouse(f"sqlite:///{folder}/shop.db", folder)
    shop.create(warehouse, DAYS + 40)
    return warehouse, recommend(warehouse).ruleset


CONTRACT = [
    'IsPrimaryKey "order_id"',
    'IsComplete "status"',
    'ColumnValues "status" in ["new", "paid", "sent"]',
    'IsComplete "region"',
    'ColumnValues "region" in ["asia", "eu", "us"]',
    'IsComplete "sku"',
    'ColumnValues "sku" matches "[A-Z]{2}-[0-9]{4}"',
    'IsComplete "amount"',
    'ColumnValues "amount" >= 0',
    'IsComplete "Net Change"',
    'IsComplete "email"',
    'IsComplete "handler"',
    'ColumnValues "parcel" matches "[A-Z][0-9]{6}"',
    'IsComplete "month"',
]


def test_each_engine_gives_the_same_contract(every_warehouse, monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 1200)
    shop.create(every_warehouse, 15)
    ruleset = recommend(every_warehouse, shop.day(13)).ruleset
    assert [rule.lower() for rule in rules_in(ruleset)] == [rule.lower() for rule in CONTRACT]
    assert "could not be run" not in ruleset
    assert failed(every_warehouse, ruleset, shop.day(14)) == []


def test_is_quiet_while_ids_and_the_month_move_on(learnt):
    warehouse, ruleset = learnt
    with warehouse.load({"t": {"table": "t", "checks": [{"type": "dqdl", "rules": ruleset}]}}) as project:
        runs = project.backfill("t", shop.day(DAYS), shop.day(DAYS + 39))
    assert [run.partition for run in runs if run.status != "pass"] == []


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"order_id": 70_002}, 'IsPrimaryKey "order_id"'),
        ({"order_id": None}, 'IsPrimaryKey "order_id"'),
        ({"status": "PAID"}, 'ColumnValues "status"'),
        ({"status": None}, 'IsComplete "status"'),
        ({"sku": "AX-12"}, 'ColumnValues "sku"'),
        ({"sku": None}, 'IsComplete "sku"'),
        ({"amount": -0.01}, 'ColumnValues "amount"'),
        ({"amount": None}, 'IsComplete "amount"'),
        ({"amount": 0}, None),
        ({"amount": 10**6, "order_id": 10**12, "parcel": None, "handler": "Edsger Dijkstra"}, None),
    ],
)
def test_one_bad_row_fails_one_rule(learnt, change, rule):
    warehouse, ruleset = learnt
    first, *others = shop.orders(70)
    warehouse.execute(f"DELETE FROM t WHERE ds = '{shop.day(70)}'")
    warehouse.insert("t", [row.values() for row in (first | change, *others[:2])])
    assert [item[: len(rule or "")] for item in failed(warehouse, ruleset, shop.day(70))] == [rule] * bool(rule)


def test_it_takes_few_statements_however_many_partitions(new_warehouse, sent):
    warehouse = new_warehouse("duckdb")
    shop.create(warehouse, 56)
    recommend(warehouse, shop.day(55), days=56)
    scans = [sql for sql in sent if str(shop.day(56)) in sql and "sc_sample" not in sql]
    assert len(scans) == 4  # the counts, the sample, the key and the other rules
    assert len(sent) < 10


def test_a_rule_must_hold_for_rows_that_the_sample_missed(sqlite, monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 800)
    shop.create(sqlite, DAYS)
    sqlite.execute("UPDATE t SET amount = -1, sku = NULL, status = 'void', order_id = 5002 WHERE order_id = 5050")
    lost = set(CONTRACT) - set(rules_in(recommend(sqlite).ruleset))
    assert lost == {CONTRACT[0], CONTRACT[2], CONTRACT[5], CONTRACT[8]}


def test_the_next_key_is_tried_only_if_the_first_has_a_repeat(sqlite, monkeypatch, sent):
    monkeypatch.setattr(sample, "MOST_ROWS", 200)
    rows = [(shop.day(n // 100), n, -n) for n in range(100 * DAYS)]
    sqlite.create("t", {"ds": "date", "order_id": "bigint", "parcel_id": "bigint"}, rows)
    assert rules_in(recommend(sqlite).ruleset)[0] == 'IsPrimaryKey "order_id"'
    statements = len(sent)
    sqlite.execute("UPDATE t SET order_id = 502 WHERE order_id = 550")
    sent.clear()
    assert rules_in(recommend(sqlite).ruleset)[0] == 'IsPrimaryKey "parcel_id"'
    assert len(sent) > statements


def test_a_single_partition_gives_fewer_rules_that_last(sqlite):
    shop.create(sqlite, 45)
    ruleset = recommend(sqlite, shop.day(0), days=1).ruleset
    assert rules_in(ruleset) == [*CONTRACT[:3], *CONTRACT[7:9]]  # 16 rows for `asia` leave room for a rarer region
    assert "little to go on" in ruleset
    assert [failed(sqlite, ruleset, shop.day(number)) for number in (0, 5, 44)] == [[], [], []]


def test_an_empty_partition_passes_if_the_dataset_allows_it(sqlite):
    shop.create(sqlite, 3)
    ruleset = recommend(sqlite, allow_empty=True, checks=[{"type": "anomaly"}]).ruleset
    assert failed(sqlite, ruleset, shop.day(3), allow_empty=True) == []
    sqlite.execute("UPDATE t SET amount = NULL WHERE order_id = 1")
    assert failed(sqlite, ruleset, shop.day(0), allow_empty=True) == ['(RowCount = 0) or (IsComplete "amount")']


@pytest.mark.parametrize(("first", "rule"), [("id", 'IsPrimaryKey "id"'), ("size", "ColumnCount > 0")])
def test_a_tiny_table_without_partitions(sqlite, first, rule):
    sqlite.create("t", {first: "bigint", "note": "text", 'odd"name': "text"}, [(1, "a", "a"), (2, "b", "b")])
    found = recommend(sqlite, partition="none")
    assert (found.partitions, found.rows, rules_in(found.ruleset)) == (1, 2, [rule])
    assert failed(sqlite, found.ruleset, LAST, partition="none") == []


def test_a_column_that_later_files_gained_gets_its_rules(sqlite, tmp_path):
    for number in range(8):
        lines = [f"{n}" + f",{('new', 'paid')[n % 2]}" * (number > 4) for n in range(40)]
        (tmp_path / f"{shop.day(number)}.csv").write_text("\n".join(["id" + ",status" * (number > 4), *lines]))
    found = recommend(sqlite, table=None, files="{{ ds }}.csv")
    assert found.first_partition == str(shop.day(5))
    assert 'ColumnValues "status" in ["new", "paid"]' in rules_in(found.ruleset)


def test_files_and_where(sqlite, tmp_path):
    for number in range(3):
        rows = "SELECT range AS id, ['a', 'b', 'c'][range % 3 + 1] AS kind FROM range(90)"
        with duckdb.connect(config=dict(DUCKDB_SETTINGS)) as database:
            database.sql(f"COPY ({rows}) TO '{tmp_path}/{shop.day(number)}.parquet'")
    found = recommend(sqlite, shop.day(4), table=None, files="{{ ds }}.parquet", where="kind <> 'c'")
    assert (found.partitions, found.rows) == (3, 180)
    assert 'ColumnValues "kind" in ["a", "b"]' in found.ruleset


def test_the_command_saves_a_ruleset_and_keeps_its_runs_for_90_days(sqlite, invoke, tmp_path):
    shop.create(sqlite, 3)
    config = sqlite.config({"t": {"table": "t", "checks": [{"type": "dqdl", "ruleset": "first"}]}})
    printed = invoke("recommend", "t", "--to", shop.day(2), "--save", "first", "-c", config)
    assert printed.exit_code == 0
    assert (tmp_path / "rulesets" / "first.dqdl").read_text() == printed.stdout
    again = invoke("recommend", "t", "--to", shop.day(2), "--save", "first", "-c", config)
    assert (again.exit_code, "--update" in again.stderr) == (2, True)

    with sqlite.load({"t": {"table": "t"}}) as project:
        for age in (89, 91):
            save_recommendation(project.runner.store, "t", "a", "b", f"{age}", datetime.now(UTC) - timedelta(age))
    listed = [
        json.loads(line) for line in invoke("recommend", "t", "--list", "--json", "-c", config).stdout.splitlines()
    ]
    assert [run["ruleset"] for run in listed] == [printed.stdout, printed.stdout, "89"]
    assert invoke("recommend", "t", "--run", listed[0]["id"], "-c", config).stdout == printed.stdout


def test_update_replaces_only_what_nobody_has_edited(sqlite, invoke, tmp_path):
    shop.create(sqlite, 14)
    config, file = sqlite.config({"t": {"table": "t"}}), tmp_path / "rulesets" / "r.dqdl"

    def save(days):
        (tmp_path / "streamcheck.db").unlink(missing_ok=True)  # as in another checkout
        return invoke("recommend", "t", "--to", shop.day(13), "--days", days, "--save", "r", "--update", "-c", config)

    assert "add: {type: monitor}" in save(1).stderr
    longer = save(14)
    assert (longer.exit_code, file.read_text()) == (0, longer.stdout)
    assert '\n+ IsComplete "sku"\n' in longer.stderr

    file.write_text(noted := "# Agreed with finance.\n" + longer.stdout)
    assert (save(14).exit_code, file.read_text()) == (0, noted)
    file.write_text(edited := longer.stdout.replace('IsComplete "sku"', 'Completeness "sku" > 0.9'))
    refused = save(14)
    assert (refused.exit_code, file.read_text()) == (2, edited)
    assert re.findall(r"(?m)^[-+] .*", refused.stderr) == ['- Completeness "sku" > 0.9', '+ IsComplete "sku"']


def test_a_ruleset_of_the_first_release_runs_and_can_be_updated(sqlite, invoke, tmp_path):
    old = """Rules = [
        DetectAnomalies "RowCount", DetectAnomalies "Distribution" "status", Mean "amount" != last(),
        Completeness "parcel" >= median(last(14)) - 0.4, RowCount <= max(last(28)) * 10 where "`sku` is null"
    ]\n"""
    shop.create(sqlite, 15)
    assert failed(sqlite, old, shop.day(14)) == []
    with sqlite.load({"t": {"table": "t"}}) as project:
        run = save_recommendation(project.runner.store, "t", "a", "b", old, datetime.now(UTC))
    save = ("recommend", "t", "--save", "r", "-c", sqlite.config({"t": {"table": "t"}}))
    assert invoke(*save, "--run", run).exit_code == 0
    assert invoke(*save, "--to", shop.day(14), "--update").exit_code == 0
    assert rules_in((tmp_path / "rulesets" / "r.dqdl").read_text()) == CONTRACT


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["t", "--to", "2020-01-01"], 2, "has no rows from 2019-11-07 to 2020-01-01"),
        (["t", "--days", "0"], 2, "from 1 to 1000 partitions"),
        (["t", "--save", "../up"], 2, "not a ruleset's name"),
        (["t", "--run", "nothing"], 2, "no recommendation 'nothing'"),
        (["gone"], 3, "has no table gone"),
    ],
)
def test_the_command_says_what_is_wrong(sqlite, invoke, arguments, status, message):
    shop.create(sqlite, 1)
    result = invoke("recommend", *arguments, "-c", sqlite.config({"t": {"table": "t"}, "gone": {"table": "gone"}}))
    assert (result.exit_code, message in result.stderr) == (status, True), result.stderr


def test_times_of_each_kind_are_profiled(every_warehouse):
    moments = [datetime(2026, 3, 14, hour, tzinfo=UTC) for hour in range(24)] * 3
    rows = [(at.date(), at, at.replace(tzinfo=None)) for at in moments]
    every_warehouse.create("t", {"ds": "date", "instant": "timestamptz", "wall": "timestamp"}, rows)
    ruleset = recommend(every_warehouse, "2026-03-14", 1, partition="none").ruleset.lower()
    assert rules_in(ruleset) == ['iscomplete "ds"', 'iscomplete "instant"', 'iscomplete "wall"']


@pytest.mark.parametrize("kind", ["timestamp", "timestamptz"])
def test_init_finds_a_column_of_times(every_warehouse, kind):
    zone = UTC if kind == "timestamptz" else None
    rows = [(at, at) for at in (datetime(2026, 3, day, 9, tzinfo=zone) for day in (6, 9, 10, 11, 12, 13))]
    every_warehouse.create("t", {"ds": kind, "seen_at": kind}, rows)
    with every_warehouse.load({"t": {"table": "t", "partition": "none"}}) as project:
        whole = project.config.dataset("t")
        with project.evaluator.session(whole) as session:
            setup = setup_of(session, whole)
    assert (setup.summary.lower(), setup.last.name) == ("checked by ds", "2026-03-13")
    assert every_warehouse.check(*setup.checks, **setup.settings).status == "pass"
