import json
from datetime import UTC, date, datetime, timedelta

import pytest
import yaml
from sqlalchemy import make_url

from streamcheck.engines.errors import Unavailable
from streamcheck.recommend import starter
from tests.recommend import shop


def test_writes_a_project_that_passes_as_it_stands(warehouse, invoke, tmp_path, monkeypatch):
    shop.create(warehouse, 4, "orders")
    warehouse.create("countries", {"code": "text", "joined": "date"}, [("de", shop.day(-900)), ("fr", shop.day(0))])
    warehouse.create("unused", {"id": "bigint"})
    result = invoke("init", "--from", warehouse.url)
    assert result.exit_code == 0, result.stderr
    assert "unused: left out" in result.stderr

    text = (tmp_path / "streamcheck.yaml").read_text()
    partitions = {name: dataset["partition"] for name, dataset in yaml.safe_load(text)["datasets"].items()}
    assert partitions == {"countries": "none", "orders": {"column": "ds"}}
    assert all({"type": "monitor"} in dataset["checks"] for dataset in yaml.safe_load(text)["datasets"].values())
    if password := make_url(warehouse.url).password:
        assert password not in text + result.output
        monkeypatch.setenv("DATABASE_PASSWORD", password)
    assert invoke("check", "orders", "--date", shop.day(3)).exit_code == 0
    assert invoke("check", "countries").exit_code == 0
    warehouse.insert("orders", [shop.orders(3)[0].values()])
    assert invoke("check", "orders", "--date", shop.day(3)).exit_code == 1


def test_a_table_that_rests_at_weekends_fails_only_when_rows_were_due(sqlite, invoke):
    rows = [row.values() for number in range(26) if number % 7 < 5 for row in shop.orders(number)]
    sqlite.create("orders", shop.COLUMNS, rows)
    assert invoke("init", "--from", sqlite.url).exit_code == 0
    friday_to_monday = [invoke("check", "orders", "--date", shop.day(number)).exit_code for number in range(25, 29)]
    assert friday_to_monday == [0, 0, 0, 1]
    sqlite.execute(f"UPDATE orders SET status = 'lost' WHERE ds = '{shop.day(25)}' AND order_id % 50 = 0")
    assert invoke("check", "orders", "--date", shop.day(25)).exit_code == 1


@pytest.mark.parametrize(
    ("kind", "dates", "partition"),
    [
        ("date", [shop.day(7 * n + 6) for n in range(6)], {"grain": "week", "week_starts": "sunday"}),
        ("date", [date(2026, n, 1) - timedelta(1) for n in range(1, 7)], {"grain": "month"}),
        ("text", [f"2026-0{n}-01" for n in range(1, 7)], {"grain": "month"}),
        ("bigint", [20260001 + 100 * n for n in range(1, 7)], {"grain": "month", "format": "%Y%m%d"}),
    ],
)
def test_a_weekly_or_monthly_table_gets_its_grain(sqlite, invoke, tmp_path, kind, dates, partition):
    sqlite.create("t", {"ds": kind, "id": "bigint"}, [(each, n) for each in dates for n in range(20)])
    result = invoke("init", "--from", sqlite.url)
    dataset = yaml.safe_load((tmp_path / "streamcheck.yaml").read_text())["datasets"]["t"]
    assert (dataset["partition"], "allow_empty" in dataset) == ({"column": "ds", **partition}, False)
    suggested = result.stdout.splitlines()[-1].split()[1:]
    assert invoke(*suggested).exit_code == 0
    sqlite.insert("t", [(dates[-1], 0)])
    assert invoke(*suggested).exit_code == 1


def test_prefers_the_time_of_arrival_and_finds_its_database_from_another_folder(sqlite, invoke, tmp_path):
    columns = {"updated_at": "timestamp", "paid_at": "timestamp", "createdAt": "text"}
    sqlite.create("Web Orders", columns, [[f"{shop.day(number)} 10:00:00"] * 3 for number in range(9)])
    assert invoke("init", "project", "--from", "sqlite:///warehouse.sqlite").exit_code == 0
    config = tmp_path / "project" / "streamcheck.yaml"
    assert yaml.safe_load(config.read_text())["datasets"]["web_orders"]["partition"] == {"column": "createdAt"}
    assert invoke("check", "web_orders", "--date", shop.day(8), "-c", config).exit_code == 0


def test_a_snapshot_is_checked_by_its_own_date_and_not_by_when_its_rows_were_created(sqlite, invoke, tmp_path):
    rows = [(f"{shop.day(born)} 10:00:00", shop.day(day), born) for day in range(20) for born in range(-90, day + 1)]
    sqlite.create("accounts", {"created_at": "timestamp", "as_of": "date", "id": "bigint"}, rows)
    assert invoke("init", "--from", sqlite.url).exit_code == 0
    dataset = yaml.safe_load((tmp_path / "streamcheck.yaml").read_text())["datasets"]["accounts"]
    assert dataset["partition"] == {"column": "as_of"}


def test_takes_a_stand_in_date_and_a_name_like_a_variable(sqlite, invoke, tmp_path):
    yesterday = datetime.now(UTC).date() - timedelta(1)
    sqlite.execute('CREATE TABLE "${HOME}" (ds DATE)')
    for ds in ("0001-01-01", "9999-12-31", *(yesterday - timedelta(back) for back in range(5))):
        sqlite.execute(f"INSERT INTO \"${{HOME}}\" VALUES ('{ds}')")
    assert invoke("init", "--from", sqlite.url).exit_code == 0
    assert yaml.safe_load((tmp_path / "streamcheck.yaml").read_text())["datasets"]["home"]["partition"] == {
        "column": "ds"
    }
    assert invoke("check", "home", "--date", yesterday).exit_code == 0


def test_looks_in_other_schemas_when_the_default_is_empty(new_warehouse, invoke, tmp_path):
    for engine in ("postgres", "duckdb"):
        warehouse = new_warehouse(engine)
        warehouse.execute("CREATE SCHEMA shop", "CREATE TABLE shop.items AS SELECT 1 AS id")
        for folder, options in ((engine, []), (f"{engine}2", ["--schema", "shop"])):
            assert invoke("init", folder, "--from", warehouse.url, *options).exit_code == 0
            assert [path.name[-15:] for path in (tmp_path / folder / "rulesets").iterdir()] == ["shop_items.dqdl"]


def test_writes_nothing_when_it_cannot_finish(sqlite, invoke, tmp_path):
    shop.create(sqlite, 1)
    assert invoke("init", "new", "--from", "not a url").exit_code == 2
    assert invoke("init", "new", "--from", "sqlite:///absent.db").exit_code == 3
    assert invoke("init", "new", "--from", sqlite.url, "--table", "t", "--table", "absent").exit_code == 3
    assert invoke("init", "new", "--table", "t").exit_code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["warehouse.sqlite"]


def days_ago(days):
    return datetime.now(UTC).date() - timedelta(days)


def statuses_on(invoke, day, *names):
    return [json.loads(invoke("check", name, "--date", day, "--json").stdout)["status"] for name in names]


@pytest.mark.parametrize(("column", "kind"), [("created_at", "timestamp"), ("date", "date"), ("signup_day", "text")])
def test_emptying_a_dimension_or_spoiling_its_old_rows_fails(new_warehouse, invoke, tmp_path, column, kind):
    warehouse = new_warehouse("duckdb")
    columns = {"id": "bigint", "tier": "text", column: kind}
    warehouse.create("customers", columns, [(n, ["gold", "basic"][n % 7 % 2], days_ago(n % 30)) for n in range(900)])
    warehouse.create("products", columns, [(n, "basic", days_ago(n % 15 * 2)) for n in range(300)])
    assert invoke("init", "--from", warehouse.url).exit_code == 0
    assert "nothing proves that its old rows never change" in (tmp_path / "streamcheck.yaml").read_text()
    assert statuses_on(invoke, days_ago(1), "customers", "products") == ["pass", "pass"]
    warehouse.insert("customers", [(900 + n, ["gold", "basic"][n % 2], days_ago(-1 - n % 60)) for n in range(1800)])
    assert statuses_on(invoke, days_ago(1), "customers") == ["pass"]
    warehouse.execute("UPDATE customers SET tier = '???' WHERE id % 30 > 3", "DELETE FROM products")
    assert statuses_on(invoke, days_ago(1), "customers", "products") == ["fail", "fail"]


def test_emptying_a_table_that_may_rest_fails(sqlite, invoke):
    sqlite.create("t", {"ds": "date", "n": "integer"}, [(days_ago(back), n) for back in (1, 4, 9) for n in range(20)])
    assert invoke("init", "--from", sqlite.url).exit_code == 0
    assert statuses_on(invoke, days_ago(2), "t") == ["pass"]
    sqlite.execute("DELETE FROM t")
    assert statuses_on(invoke, days_ago(2), "t") == ["fail"]


@pytest.mark.parametrize(
    ("kind", "junk"), [("text", ["n/a", "", "jo@example.test", "0000-00-00", "14/03/2026", None]), ("bigint", [-1, 0])]
)
def test_junk_among_dates_costs_a_table_neither_its_partitions_nor_its_rows(warehouse, invoke, tmp_path, kind, junk):
    days = [str(days_ago(back)) if kind == "text" else int(f"{days_ago(back):%Y%m%d}") for back in range(1, 21)]
    rows = [(day, n) for day in days for n in range(20)]
    warehouse.create("t", {"ds": kind, "n": "integer"}, rows + [(value, 1) for value in junk])
    assert invoke("init", "--from", warehouse.url).exit_code == 0
    config = tmp_path / "streamcheck.yaml"
    assert "example.test" not in config.read_text()
    assert yaml.safe_load(config.read_text())["datasets"]["t"]["partition"] == {"column": "ds"}
    config.write_text(config.read_text().replace("${DATABASE_PASSWORD}", make_url(warehouse.url).password or ""))
    assert statuses_on(invoke, days_ago(1), "t") == ["pass"]
    warehouse.execute(f"DELETE FROM t WHERE ds = {warehouse.dialect.literal(days[0])}")
    assert [statuses_on(invoke, days_ago(back), "t") for back in (1, 2)] == [["fail"], ["pass"]]
    warehouse.insert("t", [(junk[0], 1)])
    assert statuses_on(invoke, days_ago(2), "t") == ["fail"]


def init_from(warehouse, invoke, monkeypatch):
    monkeypatch.setenv("DATABASE_PASSWORD", make_url(warehouse.url).password or "")
    result = invoke("init", "--from", warehouse.url)
    assert result.exit_code == 0, result.stderr


def customers(date_of, more=lambda n: ()):
    """Six on each of the last 60 days, oldest first."""
    return [(n, ["gold", "basic"][n % 7 % 2], date_of(n, days_ago(60 - n // 6)), *more(n)) for n in range(360)]


@pytest.mark.parametrize(
    ("kind", "spell"), [("timestamp", str), ("text", str), ("bigint", lambda day: int(f"{day:%Y%m%d}"))]
)
def test_a_bad_row_fails_no_date_before_its_own_but_is_never_out_of_sight(warehouse, invoke, monkeypatch, kind, spell):
    warehouse.create("t", {"id": "bigint", "tier": "text", "signup_day": kind}, customers(lambda n, day: spell(day)))
    init_from(warehouse, invoke, monkeypatch)

    def whole_table_fails(first, last):
        output = invoke("backfill", "t", "--from", days_ago(first), "--to", days_ago(last), "--json").stdout
        runs = sorted(map(json.loads, output.splitlines()), key=lambda run: run["partition"])
        return [any(each["name"] == "whole_table" and each["status"] != "pass" for each in r["checks"]) for r in runs]

    warehouse.execute("UPDATE t SET tier = NULL WHERE id = 330")  # five days ago
    assert whole_table_fails(7, 4) == [False, False, True, True]
    warehouse.execute("UPDATE t SET tier = 'gold' WHERE id = 330")
    warehouse.insert("t", [(360, None, spell(days_ago(0)))])
    assert whole_table_fails(1, 1) == [True]


def test_a_dimensions_rows_with_junk_for_a_date_are_checked_too(sqlite, invoke, monkeypatch):
    rows = customers(lambda n, day: str(day) if n % 12 else "unknown")
    sqlite.create("t", {"id": "bigint", "tier": "text", "created_at": "text"}, rows)
    init_from(sqlite, invoke, monkeypatch)
    assert statuses_on(invoke, days_ago(1), "t") == ["pass"]
    sqlite.execute("UPDATE t SET id = 1, tier = NULL WHERE created_at = 'unknown'")
    assert statuses_on(invoke, days_ago(1), "t") == ["fail"]


@pytest.mark.parametrize(
    ("kind", "spell", "strays"),
    [
        ("text", str, [None, "n/a", "9999-12-31"]),
        ("bigint", lambda day: int(f"{day:%Y%m%d}"), [None, -1, 19700101]),
        ("date", lambda day: day, [None, days_ago(20_000), days_ago(-30)]),
    ],
    ids=["text", "number", "date"],
)
def test_stray_rows_do_not_hide_that_a_table_was_emptied(warehouse, invoke, monkeypatch, kind, spell, strays):
    rows = [(spell(days_ago(back)), n) for back in range(1, 12) if back % 7 > 1 for n in range(9)]
    warehouse.create("t", {"ds": kind, "n": "integer"}, rows + [(stray, -1) for stray in strays])
    init_from(warehouse, invoke, monkeypatch)
    assert statuses_on(invoke, days_ago(1), "t") == ["pass"]
    warehouse.execute("DELETE FROM t WHERE n >= 0")
    assert statuses_on(invoke, days_ago(1), "t") == ["fail"]


@pytest.mark.parametrize(("column", "rows", "lost"), [("created_at", 360, 54), ("name", 360, 54), ("name", 8, 4)])
def test_a_dimension_that_loses_rows_fails_before_it_has_a_history(sqlite, invoke, monkeypatch, column, rows, lost):
    sqlite.create("t", {"id": "bigint", "tier": "text", column: "text"}, customers(lambda n, day: str(day))[-rows:])
    init_from(sqlite, invoke, monkeypatch)
    sqlite.execute(f"DELETE FROM t WHERE id = {360 - rows}")
    assert statuses_on(invoke, days_ago(1), "t") == ["pass"]
    sqlite.execute(f"DELETE FROM t WHERE id < {360 - rows + lost}")
    assert statuses_on(invoke, days_ago(1), "t") == ["fail"]


@pytest.mark.parametrize(
    ("column", "value", "status"),
    [
        ("valid_to", lambda n: None, "fail"),
        ("closed_on", lambda n: None if n % 50 else days_ago(2), "fail"),
        ("closed_on", lambda n: date(9999, 12, 31) if n % 50 else days_ago(2), "fail"),
        ("check_in", lambda n: days_ago(50 - n // 6 - n % 6), "pass"),  # it was ahead when its row came
        ("loaded_on", lambda n: days_ago(59 - n // 6), "pass"),  # rows are only added, so old ones are not read
    ],
)
def test_old_rows_are_checked_if_they_show_signs_of_change(sqlite, invoke, monkeypatch, column, value, status):
    rows = customers(lambda n, day: day, lambda n: [value(n)])
    sqlite.create("t", {"id": "bigint", "tier": "text", "dt": "date", column: "date"}, rows)
    init_from(sqlite, invoke, monkeypatch)
    assert statuses_on(invoke, days_ago(1), "t") == ["pass"]
    sqlite.execute("UPDATE t SET tier = NULL WHERE id < 200")
    assert statuses_on(invoke, days_ago(1), "t") == [status]


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_infinity_costs_a_table_none_of_its_checks(new_warehouse, invoke, monkeypatch, tmp_path, kind):
    warehouse = new_warehouse("postgres")
    rows = customers(lambda n, day: day, lambda n: [None])
    warehouse.create("t", {"id": "bigint", "tier": "text", "dt": "date", "valid_to": kind}, rows)
    warehouse.execute(
        f"UPDATE t SET valid_to = (ARRAY['infinity', '-infinity', '20266-01-01'])[id % 3 + 1]::{kind}",
        "UPDATE t SET dt = 'infinity' WHERE id = 0",
    )
    init_from(warehouse, invoke, monkeypatch)
    assert yaml.safe_load((tmp_path / "streamcheck.yaml").read_text())["datasets"]["t"]["partition"] == {"column": "dt"}
    assert statuses_on(invoke, days_ago(1), "t") == ["pass"]


def test_a_table_that_cannot_be_read_is_an_error(sqlite, invoke, tmp_path):
    sqlite.execute("CREATE TABLE broken (n INTEGER)", f"INSERT INTO broken VALUES ({-(2**63)})")
    sqlite.execute("ALTER TABLE broken ADD size INTEGER AS (abs(n))")  # it overflows when it is read
    alone = invoke("init", "--from", sqlite.url)
    assert (alone.exit_code, "could not read broken" in alone.stderr) == (3, True)
    shop.create(sqlite, 1)
    assert invoke("init", "--from", sqlite.url).exit_code == 3
    assert list(yaml.safe_load((tmp_path / "streamcheck.yaml").read_text())["datasets"]) == ["t"]


def test_tables_whose_names_differ_only_in_case_are_two(new_warehouse, invoke):
    postgres = new_warehouse("postgres")
    postgres.create("orders", {"id": "bigint"}, [(1,)])
    assert invoke("init", "--from", postgres.url).exit_code == 0
    assert "skipped" in invoke("init", "--from", postgres.url, "--table", '"ORDERS"').stderr
    postgres.create("Orders", {"id": "bigint"}, [(1,)])
    assert "Added 1 dataset" in invoke("init", "--from", postgres.url, "--table", '"Orders"').stdout


def test_adds_to_a_project_what_it_lacks_and_keeps_what_people_wrote(warehouse, invoke, tmp_path):
    warehouse.create("orders", {"id": "bigint"}, [(1,)])
    assert invoke("init", "--from", warehouse.url).exit_code == 0
    config = tmp_path / "streamcheck.yaml"
    ours = "# mine\r\n" + config.read_text().replace("\n", "\r\n") + "  items:   {table: 'orders'}  # misnamed"
    config.write_bytes(ours.encode())
    config.chmod(0o640)
    (tmp_path / "rulesets" / "stock.dqdl").write_text("my own")
    for table in ("items", "stock"):
        warehouse.create(table, {"id": "bigint"}, [(1,)])

    result = invoke("init", "--from", warehouse.url)
    assert (result.exit_code, "Added 2 datasets" in result.stdout) == (0, True), result.stderr
    assert "orders: skipped, as it is the dataset orders already" in result.stderr
    text = config.read_bytes().decode()
    assert (text.startswith(ours), config.stat().st_mode & 0o777) == (True, 0o640)
    tables = {name: each["table"] for name, each in yaml.safe_load(text)["datasets"].items()}
    assert tables == {"orders": "orders", "items": "orders", "items_2": "items", "stock_2": "stock"}
    assert (tmp_path / "rulesets" / "stock.dqdl").read_text() == "my own"

    password = {"DATABASE_PASSWORD": make_url(warehouse.url).password or ""}
    again = invoke("init", "--from", "warehouse", env=password)
    assert (again.exit_code, "nothing to add" in again.stdout, config.read_bytes().decode()) == (0, True, text)
    assert invoke("check", "--select", "*_2", env=password).exit_code == 0


@pytest.mark.parametrize(("engine", "default"), [("postgres", "public"), ("duckdb", "main")])
def test_a_table_is_known_by_its_connection_and_schema(new_warehouse, invoke, tmp_path, engine, default):
    warehouse = new_warehouse(engine)
    tables = (f"CREATE TABLE {name} AS SELECT 1 AS id" for name in ("a", "b", "c", "d", "old.a", "old.b", "old.c"))
    warehouse.execute("CREATE SCHEMA old", *tables)
    known = {"one": f"{default}.A", "two": "old.b", "three": "c"}
    datasets = {name: {"connection": "db", "table": table} for name, table in known.items()}
    (tmp_path / "more.yaml").write_text(
        json.dumps({"datasets": datasets | {"four": {"connection": "x", "table": "d"}}})
    )
    config = tmp_path / "streamcheck.yaml"
    config.write_text(f"connections: {{db: '{warehouse.url}', x: 'sqlite:///x.db'}}\ninclude: more.yaml\nrulesets: r\n")
    assert invoke("init", "--from", "db").exit_code == 0
    assert invoke("init", "--from", warehouse.url, "--schema", "old").exit_code == 0
    assert list(yaml.safe_load(config.read_text())["datasets"]) == ["b", "d", "old_a", "old_c"]
    assert invoke("check", "--select", "[bd]", "--select", "old_*").exit_code == 0


@pytest.mark.parametrize(
    ("source", "more", "message"),
    [
        ("sqlite:///other.db", "", "has no connection to that database"),
        ("shops", "", "did you mean 'shop'"),
        ("shop", "datasets: ~\n", "cannot add to"),
        ("shop", "stor: x\n", "unknown key 'stor'"),
    ],
)
def test_leaves_a_project_alone_that_it_cannot_add_to(sqlite, invoke, tmp_path, source, more, message):
    shop.create(sqlite, 1)
    text = f"connections: {{shop: '{sqlite.url}'}}\n{more}"
    (tmp_path / "streamcheck.yaml").write_text(text)
    result = invoke("init", "--from", source)
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert ((tmp_path / "streamcheck.yaml").read_text(), (tmp_path / "rulesets").exists()) == (text, False)


def test_takes_any_number_of_tables_and_keeps_those_done_before_an_outage(sqlite, invoke, tmp_path, monkeypatch):
    sqlite.execute(*(f"CREATE TABLE t{number:02} AS SELECT 1 AS id" for number in range(52)))
    set_up = starter._set_up

    def until_the_outage(evaluator, connection, name, *more):
        if name >= "t40":
            raise Unavailable("it has gone")
        return set_up(evaluator, connection, name, *more)

    def datasets():
        return sorted(yaml.safe_load((tmp_path / "streamcheck.yaml").read_text())["datasets"])

    with monkeypatch.context() as patch:
        patch.setattr(starter, "_set_up", until_the_outage)
        assert invoke("init", "--from", sqlite.url).exit_code == 3
    assert ("t00" in datasets(), "t40" in datasets()) == (True, False)
    assert invoke("init", "--from", sqlite.url).exit_code == 0
    assert datasets() == [f"t{number:02}" for number in range(52)]
