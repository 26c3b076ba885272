"""Markers are planted in rows and in the environment, things go wrong in each way, and no output may hold one."""

import json
import logging
import re
from contextlib import closing
from sqlite3 import connect

import pytest

from streamcheck.config.loader import load_config
from streamcheck.values.secrets import MASKS
from streamcheck.worker.logs import JsonFormatter, TextFormatter
from tests.warehouses import DAY, own_items, statuses
from tests.web.sites import served

MARKER = re.compile(r"zq7|4,?915,?100,?0|(?<!\d)77,?123", re.IGNORECASE)
COLUMNS = {"ds": "text", "email": "text", "note": "text", "phone": "bigint", "grade": "text", "pay": "bigint"}
COLUMNS |= {"channel": "text"}
ROWS = [
    (DAY, f"zq7.{n % 39}@x.test", f'Zq7 isn\'t "{n}"', 4915100000 + n, f"zq7{'ab'[n % 2]}", 77123 + n * 10**6, channel)
    for n, channel in enumerate(["web"] * 37 + ["zq7rare"] * 3)
]
HEADER = ",".join(COLUMNS)
GOOD_LINE = f"{DAY},zq7@x.test,Zq7 note,4915100000,zq7a,77123,web"
FILES = {
    "twice.csv": f"{HEADER}\n{GOOD_LINE}\n{GOOD_LINE}\n",
    "words.csv": f"{HEADER}\n{GOOD_LINE.replace('4915100000', 'zq7 none')}\n",
    "ragged.csv": f"{HEADER}\n{GOOD_LINE}\n{GOOD_LINE},zq7,zq7\n{GOOD_LINE}\n",
    "quote.csv": f'{HEADER}\n{GOOD_LINE}\n{DAY},"zq7,zq7,1,a,1,web\n{GOOD_LINE}\n',
    "latin.csv": f"{HEADER}\n{GOOD_LINE}\n{GOOD_LINE}\udce9\n",
    "dates.csv": f"{HEADER}\n{GOOD_LINE}\n{GOOD_LINE.replace(DAY, 'zq7 day')}\n",
    "broken.jsonl": '{"email": "zq7@x.test"}\n{"email": zq7 "zq7"}\n',
    "mixed.jsonl": '{"phone": 4915100000}\n{"phone": {"zq": "zq7"}}\n',
    "text.parquet": GOOD_LINE * 9,
    "cast.sql": "SELECT ds, CAST(note AS INTEGER) AS n, json_extract('{}', note) AS j FROM people",
    "pipelines.py": """
import streamcheck

@streamcheck.transform
def parse():
    int(open(__file__.replace("pipelines.py", "words.csv")).read().split(",")[-4])
""",
}
RULES = """Rules = [
    IsUnique "email", IsPrimaryKey "email", ColumnValues "note" in ["a"], ColumnValues "email" matches "a",
    ColumnValues "pay" < 5, ColumnValues "note" > 5, ColumnLength "note" < 2, ColumnDataType "note" = "DATE",
    DataFreshness "note" < 1 days, Mean "note" > 1, CustomSql "select max(note) from primary" > 1,
    CustomSql "select email from primary where pay < 0", ReferentialIntegrity "email" "other.note" = 1,
    DetectAnomalies "Distribution" "grade", DetectAnomalies "Distribution" "email",
    DetectAnomalies "Distribution" "channel"
]
Analyzers = [
    Distribution "email", Distribution "note", Distribution "grade", Distribution "pay", Distribution "channel",
    AllStatistics "pay", AllStatistics "note"
]"""
CHECKS = [
    {"type": "dqdl", "rules": RULES, "references": {"other": "people"}},
    {"type": "column", "column_mapping": {name: {"min": {"equal_to": 1}} for name in ("email", "grade", "pay")}},
    {"type": "table", "checks": {"text": {"check_statement": "MAX(note)"}, "rows": {"check_statement": "note = 'a'"}}},
    {"type": "interval", "metrics_thresholds": {"MAX(email)": 2}},
    {"type": "interval", "metrics_thresholds": {"MAX(email)": 2}, "by": ["ds"]},
    {"type": "anomaly", "metrics": ["MAX(email)"]},
]
QUERIES = [
    {"type": "sql", "sql": "SELECT email, note, 0 FROM people"},
    {"type": "value", "sql": "SELECT email FROM people", "pass_value": "a"},
    {
        "type": "value",
        "sql": "SELECT ARRAY[email], note || note || note || note || note || note || note FROM people",
        "pass_value": "a",
    },
    {"type": "value", "sql": "SELECT email FROM people", "pass_value": 1},
    {"type": "value", "sql": "SELECT pay AS least FROM people ORDER BY 1", "pass_value": 1},
    {"type": "threshold", "sql": "SELECT note FROM people", "min_threshold": 1, "max_threshold": 2},
    {"type": "threshold", "sql": "SELECT 1", "min_threshold": "SELECT MAX(note) FROM people", "max_threshold": 2},
    *(
        {"type": "sql", "sql": f"SELECT {expression} FROM people"}
        for expression in (
            "CAST(note AS INTEGER)",
            "CAST(email AS DATE)",
            "CAST(phone AS SMALLINT) < 0",
            "CAST(phone AS DECIMAL(4, 2)) < 0",
            "CAST(note AS JSON)",
            "json_extract('{}', note)",
            "phone * phone * phone < 0",
            "ARRAY[email], 0",
            "CAST(email AS BYTEA), 0",
        )
    ),
]


@pytest.fixture
def outputs(invoke, tmp_path, caplog, monkeypatch):
    """Runs each dataset, and gives (the runs by dataset, all that was printed, logged, served and stored)."""
    monkeypatch.setattr(MASKS, "_shown_as", {})
    caplog.set_level(logging.DEBUG, "streamcheck")
    for name, text in FILES.items():
        (tmp_path / name).write_text(text, errors="surrogateescape")

    def of(path, *more):
        def printed(*arguments):
            return invoke(*arguments, "-c", path).output

        config = load_config(path)
        said = [printed("validate", "--connect"), *(printed(*command) for command in more)]
        for name in config.datasets:
            said += [printed(command, name, "--date", DAY) for command in ("run", "explain")]
            said += [printed("history", name), printed("explain", name, "--date", DAY, "--json")]
        said += [formatter.format(each) for each in caplog.records for formatter in (JsonFormatter(), TextFormatter())]
        with closing(connect(tmp_path / "streamcheck.db")) as store:
            # Baselines need the extremes of numbers, even of private ones.
            said += (line.replace("77123", "") for line in store.iterdump())
        runs = {name: json.loads(printed("history", name, "--json").splitlines()[0]) for name in config.datasets}
        with served(config) as site:
            pages = [page for name, run in runs.items() for page in (f"datasets/{name}", f"runs/{run['run_id']}")]
            for page in ("", "metrics", *pages, *(f"api/{page}" for page in pages)):
                status, text = site.get(page)
                assert status == 200, page
                said.append(text)
        return runs, "\n".join([*said, json.dumps(runs)])

    return of


def named(checks):
    return [{"name": f"c{number}", **check} for number, check in enumerate(checks)]


def leaks(text):
    return [text[max(found.start() - 150, 0) : found.end()] for found in MARKER.finditer(text)]


def messages(run):
    return "\n".join([run["message"], *(each["message"] for each in run["steps"] + run["checks"])])


def test_no_check_shows_a_rows_value(warehouse, outputs):
    warehouse.create("people", COLUMNS, [*ROWS, ("2026-03-07", "zq7.old@x.test", *ROWS[0][2:])])
    people = {"table": "people", "private": ["grade", "PAY"], "checks": named(CHECKS + QUERIES)}
    undated = {"table": "people", "partition": {"column": "note"}}
    runs, said = outputs(warehouse.config({"people": people, "undated": undated}), ("recommend", "people", "--to", DAY))
    assert leaks(said) == []
    assert runs["people"]["metrics"]["Column.channel.Distribution"] == {"web": 37, "(hidden 2)": 3}
    assert "# Recommended for people" in said


def test_no_sql_or_forecast_shows_a_private_number(sqlite, outputs):
    days = [f"2026-03-{number:02}" for number in range(1, 15)]
    rows = [(day, n, 77123400 + 7 * n + 300 * (day == DAY)) for day in days for n in range(3)]
    sqlite.create("t", {"ds": "text", "id": "integer", "pay": "bigint"}, rows)
    queries = [
        "SELECT * FROM t",
        "SELECT t.*, 1 FROM t",
        "SELECT max(pay) FROM t",
        "SELECT x FROM (SELECT pay x FROM t) q",
        "WITH a AS (SELECT * FROM t), b AS (SELECT pay + 1 AS y FROM a) SELECT y FROM b",
        "SELECT 1 WHERE 1 = 0 UNION ALL SELECT pay FROM t",
        "SELECT CAST(pay AS TEXT), (SELECT min(pay) FROM t) FROM t",
        "SELECT `pay` FROM t",
    ]
    rules = """Rules = [
        DetectAnomalies "ColumnValues" "pay",
        CustomSql "select max(pay) from primary" < 5, CustomSql "select pay from primary limit 1" > max(last(2)),
        DetectAnomalies "CustomSql" "select min(pay) from primary"
    ] Analyzers = [CustomSql "select max(pay) from primary"]"""
    checks = [
        *({"type": "value", "sql": sql, "pass_value": 1} for sql in queries),
        {"type": "threshold", "sql": "SELECT 1", "min_threshold": "SELECT min(pay) FROM t", "max_threshold": 2},
        {"type": "interval", "metrics_thresholds": {"MAX(pay)": 1.5, "MIN(pay)": 1.0000001}},
        {"type": "interval", "metrics_thresholds": {"MAX(pay)": 1.0000001}, "by": "id"},
        {"type": "anomaly", "metrics": ["MAX(pay)"]},
        {"type": "dqdl", "rules": rules},
    ]
    runs, said = outputs(sqlite.config({"t": {"table": "t", "private": ["pay"], "checks": named(checks)}}))
    assert leaks(said) == []
    assert not re.search(r"[78]\d{7}", messages(runs["t"]))  # nor a forecast's range
    assert [item["message"] for item in runs["t"]["checks"] if item["status"] == "error"] == []
    assert "MAX(pay) rose from (hidden) to (hidden), a ratio of (hidden) where the limit is 1.5" in messages(runs["t"])


def test_a_column_stays_private_in_the_rules_of_another_dataset(sqlite, outputs):
    days = [f"2026-03-{number:02}" for number in range(1, 15)]
    rows = [(day, n, (77123400 + 7 * n) * (100 if day == DAY else 1)) for day in days for n in range(3)]
    sqlite.create("staff", {"ds": "text", "id": "integer", "pay": "bigint"}, rows)
    sqlite.create("t", {"ds": "text", "pay": "bigint"}, [(day, 4) for day in days])
    least = 'CustomSql "select min(pay) from people"'
    rules = f"""Rules = [
        CustomSql "select max(id) from people" = 0, CustomSql "select max(pay) from primary" = 0,
        {least} < 5, ({least} < 5) or (RowCount = 0), {least} < max(last(2)),
        DetectAnomalies "CustomSql" "select max(pay) from people"
    ] Analyzers = [{least}]"""
    check = {"type": "dqdl", "rules": rules, "references": {"people": "staff"}}
    datasets = {"staff": {"table": "staff", "private": ["pay"]}}
    datasets["t"] = {"table": "t", "sample_columns": ["pay"], "checks": [check]}
    runs, said = outputs(sqlite.config(datasets))
    assert leaks(said) == []
    assert [item["value"] for item in runs["t"]["checks"][1:4]] == [2, 4, "(hidden)"]
    assert [item["status"] for item in runs["t"]["checks"][1:]] == ["fail"] * 6


def test_counts_sums_and_comparisons_of_a_private_column_are_shown(sqlite):
    sqlite.create("t", {"ds": "text", "id": "integer", "pay": "bigint"}, [(DAY, 1, 10), (DAY, 2, 20)])
    sql = "SELECT count(*), sum(pay), max(pay) > 5, max(id) FROM (SELECT * FROM t WHERE pay > 0) q"
    [item] = own_items(sqlite.check({"type": "sql", "sql": sql}, private=["pay"]))
    assert item.value == [2, 30, 1, 2]


@pytest.mark.parametrize(
    ("engine", "expression", "cause"),
    [
        ("mariadb", "phone * phone * phone", "out of range"),
        ("mysql", "phone * phone * phone", "out of range"),
        ("trino", "CAST(note AS INTEGER)", "Cannot cast … to INT"),
        ("bigquery", "CAST(note AS INT64)", "Bad int64 value"),
        ("clickhouse", "toInt32(assumeNotNull(note))", "CANNOT_PARSE"),
        ("snowflake", "CAST(note AS INTEGER)", "100035"),
        ("databricks", "CAST(note AS INTEGER)", "CAST_INVALID_INPUT"),
    ],
)
def test_the_errors_of_other_engines_show_no_value(new_warehouse, engine, expression, cause):
    warehouse = new_warehouse(engine)
    warehouse.create("t", COLUMNS, ROWS[:1])
    run = warehouse.check({"type": "sql", "sql": f"SELECT {expression} FROM t"}).to_dict()
    assert leaks(json.dumps(run)) == []
    assert cause in messages(run)


def test_validate_names_a_private_column_that_does_not_exist(sqlite, invoke):
    sqlite.create("t", COLUMNS, ROWS)
    said = invoke(
        "validate", "--connect", "-c", sqlite.config({"t": {"table": "t", "private": ["PAY", "grde"]}})
    ).output
    assert re.findall("no column '(.*)'", said) == ["grde"]


def test_the_columns_that_the_config_names_are_shown(sqlite):
    sqlite.create("t", COLUMNS, ROWS[:1])
    query = {"type": "value", "sql": "SELECT email AS address, note, pay + 1 FROM t", "pass_value": "a"}
    extreme = {"type": "column", "column_mapping": {"email": {"min": {"equal_to": "a"}}}}
    values = [item.value for item in own_items(sqlite.check(query, extreme, sample_columns=["email"]))]
    assert values == [["zq7.0@x.test", "(hidden)", 77124], "zq7.0@x.test"]


@pytest.mark.parametrize(
    ("column", "rows", "private", "named"),
    [("region", 10, [], True), ("region", 9, [], False), ("region", 10, ["region"], False), ("surname", 10, [], False)],
)
def test_a_category_is_named_if_ten_rows_share_it(sqlite, column, rows, private, named):
    usual = [(f"2026-03-{day:02}", value) for day in range(1, 14) for value in ("north", "south") * 6]
    sqlite.create("t", {"ds": "text", column: "text"}, usual + [(DAY, "east")] * rows)
    rules = {"type": "dqdl", "rules": f'Rules = [DetectAnomalies "Distribution" "{column}"]'}
    [item] = own_items(sqlite.check(rules, private=private))
    assert (item.status, "east" in item.message) == ("fail", named)


def test_a_category_is_the_same_with_its_name_and_without(sqlite):
    usual = [(f"2026-03-{day:02}", value) for day in range(1, 14) for value in ("north", "south") * 10]
    sqlite.create("t", {"ds": "text", "region": "text"}, usual + [(DAY, "north"), (DAY, "south")] * 9)
    assert statuses(sqlite.check({"type": "dqdl", "rules": 'Rules = [DetectAnomalies "Distribution" "region"]'})) == [
        "pass"
    ]


def test_no_step_shows_a_rows_value(warehouse, outputs):
    warehouse.create("people", COLUMNS, ROWS)
    guards = {"unique": {"email": "text UNIQUE"}, "checked": {"pay": "bigint CHECK (pay < 0)"}}
    guards |= {"required": {"more": "text NOT NULL"}, "words": {}, "merge": {}}
    for name, guard in guards.items():
        warehouse.create(f"t_{name}", COLUMNS | guard)
    steps = {name: {"load": "twice.csv", "into": f"t_{name}"} for name in ("unique", "checked", "required")} | {
        "words": {"load": "words.csv", "into": "t_words"},
        "merge": {"merge": "people", "into": "t_merge", "keys": ["email"]},
        "cast": {"transform": "cast.sql", "into": "t_cast"},
        "python": {"transform": "pipelines:parse", "into": "t_python"},
    }
    runs, said = outputs(
        warehouse.config({name: {"table": "people", "on_pass": [step]} for name, step in steps.items()})
    )
    assert leaks(said) == []
    assert {run["status"] for run in runs.values()} == {"error"}
    for name, cause in {
        "unique": "unique",
        "words": "line 2",
        "required": "more",
        "merge": "email",
        "python": "pipelines.py:6",
    }.items():
        assert cause in messages(runs[name]).lower()
    assert "check constraint" in messages(runs["checked"]).lower()


def test_no_file_shows_a_rows_value(sqlite, outputs):
    checks = [{"type": "dqdl", "rules": 'Rules = [Sum "phone" < 0, IsUnique "email", ColumnValues "phone" < 0]'}]
    datasets = {}
    for name in (name for name in FILES if not name.endswith((".py", ".sql", "twice.csv"))):
        partition = {"column": "ds"} if name == "dates.csv" else "none"
        datasets[name] = {"files": name, "partition": partition, "private": ["phone"], "checks": checks}
        datasets[f"load-{name}"] = {"before": [{"load": name, "into": f"t_{name.replace('.', '_')}"}]}
    runs, said = outputs(sqlite.config(datasets))
    assert leaks(said) == []
    for name in ("ragged.csv", "broken.jsonl", "text.parquet"):
        assert name in messages(runs[name])


def test_a_crash_shows_no_value(sqlite, outputs, monkeypatch):
    sqlite.create("people", COLUMNS, ROWS)
    monkeypatch.setattr("streamcheck.evaluation.evaluate.judge", lambda *_: {}[ROWS[0]])
    runs, said = outputs(sqlite.config({"people": {"table": "people"}}))
    assert leaks(said) == []
    assert "KeyError" in runs["people"]["message"]
    assert "test_markers.py" in said


def test_no_output_shows_a_variables_value(warehouse, outputs, monkeypatch):
    variables = {"HOOK": "https://hooks.example/T0/zq7-hook", "WORD": "zq7{{x", "OTHER": "zq7-not-in-the-config"}
    for name, value in (variables | {"AIRFLOW_VAR_TOKEN": "zq7-token", "TABLE": "zq7_table", "PLAIN": "zq7"}).items():
        monkeypatch.setenv(name, value)
    warehouse.create("t", {"ds": "text", "a": "text"}, [(DAY, "x")])
    statements = ["a = '{{ var.value.token }}'", "a = '{{ params.word }}'", "CAST('{{ params.word }}' AS DATE) IS NULL"]
    checks = [{"type": "table", "checks": {"c": {"check_statement": statement}}} for statement in statements]
    checks.append({"type": "value", "sql": "SELECT 'a'", "pass_value": "${WORD}", "labels": {"page": "${HOOK}"}})
    jobs = [
        ["echo", "${HOOK}"],
        ["true", "${PLAIN}"],
        ["echo", "{{ var.value.token }}"],
        ["printenv", "OTHER"],
        ["${WORD}"],
    ]
    datasets = {
        "checks": {"table": "t", "params": {"word": "${WORD}"}, "runbook": "${HOOK}", "checks": named(checks)},
        "jobs": {"table": "t", "on_pass": [{"job": job} for job in jobs]},
        "table": {"table": "${TABLE}"},
        "files": {"files": "${TABLE}/{{ ds }}.csv"},
        "load": {"table": "t", "before": [{"load": "${TABLE}.csv", "into": "t"}]},
    }
    runs, said = outputs(warehouse.config(datasets))
    assert leaks(said) == []
    assert "${TABLE}" in messages(runs["table"])
    assert [step.get("output") for step in runs["jobs"]["steps"][:4]] == [
        "${HOOK}",
        "",
        "${AIRFLOW_VAR_TOKEN}",
        "${OTHER}",
    ]
