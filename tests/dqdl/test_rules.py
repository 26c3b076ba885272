"""Cases that the public ones and the comparison with Python leave out."""

import json
from datetime import UTC, date, datetime

import pytest

from streamcheck.engines.database import Database
from streamcheck.evaluation.explain import explain
from streamcheck.metrics.base import Aggregate
from streamcheck.metrics.custom_sql import CustomQuery, OneNumber, one_number
from streamcheck.readers.definitions import Source, Template
from streamcheck.values.errors import ConfigError
from tests.dqdl.support import WHOLE, assert_verdicts, dataset, evaluate, judged
from tests.warehouses import DAY


def test_a_failing_rule_reports_its_rows_metrics_and_labels(sqlite):
    sqlite.create("t", {"n": "integer"}, [[5], [-2], [None], [7]])
    (item,) = judged(sqlite, ['ColumnValues "N" > 0 labels=["team"="a"] with threshold >= 0.75'])
    assert (item.item, item.status, item.value) == ('ColumnValues "N" > 0 with threshold >= 0.75', "fail", 0.5)
    assert (
        item.message == "the share of good rows is 0.5 (2 of 4 rows have a value of N that is not more than 0), "
        "but should be at least 0.75"
    )
    assert item.metrics == {"Column.N.Minimum": -2, "Column.N.ColumnValues.Compliance": 0.5}
    assert (item.failed_rows, item.labels) == (2, {"team": "a"})
    assert sqlite.execute(item.sql) == [(-2,), (None,)]


def test_a_missing_or_unfit_column_fails_and_bad_sql_is_an_error_that_spares_the_rest(warehouse):
    warehouse.create("t", {"id": "integer", "name": "text"}, [[1, "a"]])
    expected = {
        "RowCount = 1": "pass",
        'IsComplete "nane"': "fail",
        'Mean "name" > 0': "fail",
        'ColumnValues "name" > 0': "fail",
        'ColumnLength "id" > 0': "fail",
        'DataFreshness "id" < 1 days': "fail",
        'ColumnExists "ID"': "fail",
        'IsComplete "id" where "gone > 1"': "error",
        'IsComplete "id" where "id > 1) or (1 = 1"': "error",
        'CustomSql "delete from t" > 0': "error",
        'CustomSql "select 1; select 2" > 0': "error",
        'CustomSql "select id, id from primary" > 0': "error",
        'CustomSql "select name from primary" > 0': "error",
        'CustomSql "select max(name) from primary" > 0': "error",
        'CustomSql "select id from primary where id > 5" = 0': "error",
        'RowCountMatch "nowhere" = 1': "error",
        "RowCount > average(last(3))": "error",
        'ColumnValues "id" > last()': "error",
        'ColumnValues "name" matches "("': "error",
        'ColumnValues "name" > "2026-02-30"': "error",
        'ColumnDataType "name" = "String"': "error",
        "FileSize > 0": "error",
    }
    items = assert_verdicts(warehouse, expected)
    assert "did you mean 'name'" in items['IsComplete "nane"'].message
    assert "`references`" in items['RowCountMatch "nowhere" = 1'].message


def test_composites_decide_without_an_operand_only_if_it_cannot_matter(sqlite):
    sqlite.create("t", {"id": "integer"}, [[1]])
    yes, no, broken, early = "RowCount = 1", "RowCount = 2", 'RowCount = 1 where "x >"', "RowCount > last()"
    expected = {
        f"({yes}) or ({broken})": "pass",
        f"({no}) or ({broken})": "error",
        f"({yes}) and ({broken})": "error",
        f"({no}) and ({broken})": "fail",
        f"({yes}) and ({early})": "skip",
        f"({no}) or ({early})": "skip",
        f"({no}) and ({early})": "fail",
        '(ColumnExists "gone") and (IsComplete "gone")': "fail",
        f'({yes}) and (RowCount = 0 where "id > 1")': "pass",
    }
    *_, last = assert_verdicts(sqlite, expected).values()
    assert last.metrics == {"Dataset.*.RowCount": 1, "Dataset.*.RowCount (2)": 0}


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_nan_never_passes(new_warehouse, engine):
    warehouse = new_warehouse(engine)
    warehouse.create("t", {"x": "double"}, [[1], ["NaN"]])
    rules = ['ColumnValues "x" > 0', 'ColumnValues "x" != 5', 'Mean "x" != 0', 'Sum "x" > 0', 'Range "x" >= 0']
    assert_verdicts(warehouse, dict.fromkeys(rules, "fail"))


def test_text_in_a_numeric_column_of_sqlite_is_not_a_large_number(sqlite):
    sqlite.create("t", {"n": "integer"}, [[1], [""]])
    assert_verdicts(sqlite, {'ColumnValues "n" > 0': ("fail", 0.5)})


def test_types_that_engines_treat_their_own_way(every_warehouse):
    columns = {"Order": "boolean", "single": "real", "price": "decimal(20,2)", "big": "bigint", "name": "text"}
    rows = [[True, 0.1, 0.1, 2**53 + 1, "ÉTÉ"], [False, 0.1, 0.2, 2**53 + 1, "Été"]]
    every_warehouse.create("t", columns, rows)
    expected = {
        'ColumnExists "Order"': "pass",
        'ColumnNamesMatchPattern "^(Order|[a-z]+|[A-Z]+)$"': "pass",
        'ColumnValues "order" in ["true", "FALSE"]': "pass",
        'ColumnValues "order" = 1': ("fail", 0.5),
        'ColumnDataType "order" = "Boolean"': "pass",
        'ColumnValues "single" = 0.1': "pass",
        'ColumnValues "price" <= 0.1': ("fail", 0.5),
        'ColumnValues "price" < 1 / 3': "pass",
        f'ColumnValues "big" > {2**53}': "pass",
        'ColumnValues "big" matches "\\d{16}"': "pass",
        'ColumnDataType "big" = "Integer"': "fail",
        'ColumnDataType "big" in ["Date", "long"]': "pass",
        'ColumnValues "name" = "été" with ignoreCase = "true"': "pass",
        'ColumnLength "name" = 3': "pass",
        'StandardDeviation "single" = 0': "pass",
    }
    assert_verdicts(every_warehouse, expected)


def test_enums_uuids_and_json_on_postgres(new_warehouse):
    warehouse = new_warehouse("postgres")
    warehouse.execute("CREATE TYPE mood AS ENUM ('sad', 'ok')")
    key = "123e4567-e89b-12d3-a456-426614174000"
    warehouse.create("t", {"mood": "mood", "id": "uuid", "body": "json"}, [["ok", key, "{}"]])
    warehouse.create("r", {"id": "text"}, [[key]])
    rules = [
        'ColumnValues "mood" in ["ok", "glad"]',
        'ColumnValues "id" matches "[-0-9a-f]+"',
        'ColumnLength "id" = 36',
    ]
    rules += ["DuplicateRowCount = 0", 'CustomSql "select * from primary"', 'ReferentialIntegrity "id" "r.id" = 1']
    assert_verdicts(warehouse, dict.fromkeys(rules, "pass"), references={"r": "r"})


def test_rules_read_every_spelling_that_the_partition_filter_does(every_warehouse):
    clocks = {"": "10", "Z": "10", " UTC": "10", "GMT": "10", "+00": "10", "-05": "05", "+0100": "11", " +02:00": "12"}
    ten = [f"2026-03-14T{hour}:00{seconds}{zone}" for zone, hour in clocks.items() for seconds in ("", ":00", ":00.0")]
    ten += ["2026-03-14 10", "2026-03-14 15:30+0530"]
    every_warehouse.create("t", {"v": "text"}, [[value] for value in ten])
    expected = {
        'ColumnValues "v" = "10:00"': ("pass", 1),
        'ColumnValues "v" != "2026-03-14"': ("fail", 0),
        'DataFreshness "v" = 2 hours': ("pass", 1),
    }
    assert_verdicts(every_warehouse, expected)


def test_dates_in_text(every_warehouse):
    fresh = ["2026-03-14 10:00", "2026-03-14T11:59:59.5", "2026-03-14T10:00:00Z", "2026-03-14 19:00:00+09:00"]
    stale = ["2026-03-14", "2026-03-14 09:59:59", "2026-03-14T11:00:00+02:00", "2026-02-30", "soon", None]
    every_warehouse.create("t", {"v": "text"}, [[value] for value in fresh + stale])
    expected = {
        'DataFreshness "v" <= 2 hours': ("fail", 0.4),
        'ColumnValues "v" = "2026-03-14"': ("fail", 0.7),
        'ColumnValues "v" not between "2026-03-13" and "2026-03-15"': ("fail", 0),
        'ColumnValues "v" < "10:00"': ("fail", 0.2),
    }
    freshness, *_ = assert_verdicts(every_warehouse, expected).values()
    assert {value for (value,) in every_warehouse.execute(freshness.sql)} == set(stale)


def test_the_ends_of_the_calendar_and_instants(warehouse):
    row = [date.min, date.max, datetime(2026, 3, 13, 16, tzinfo=UTC)]
    warehouse.create("t", {"since": "date", "until": "date", "at": "timestamptz"}, [row])
    expected = {
        'ColumnValues "until" = "9999-12-31"': "pass",
        'ColumnValues "until" < "9999-12-31"': "fail",
        'ColumnValues "since" = "0001-01-01"': "pass",
        'ColumnValues "at" > "0001-01-01" with timeZone = "Asia/Tokyo"': "pass",
        'ColumnValues "at" <= "9999-12-31" with timeZone = "America/Denver"': "pass",
        'DataFreshness "at" = 20 hours': "pass",
    }
    assert_verdicts(warehouse, expected)


def test_a_timestamp_without_a_zone_is_in_the_datasets(warehouse):
    warehouse.create("t", {"ds": "date", "at": "timestamp"}, [[date(2026, 3, 14), datetime(2026, 3, 14)]])
    rules = ['DataFreshness "at" <= 18 hours', 'DataFreshness "at" = 19 hours']
    with warehouse.load({"t": dataset(rules, table="t", partition={"timezone": "Asia/Tokyo"})}) as project:
        items = evaluate(project, clock=datetime(2026, 3, 14, 10, tzinfo=UTC)).items
    assert [item.status for item in items] == ["pass", "fail", "pass"]


def test_an_old_date_is_judged_as_at_its_deadline(warehouse):
    warehouse.create("t", {"ds": "date", "at": "timestamp"}, [[date(2026, 3, 14), datetime(2026, 3, 14, 23)]])
    rules = [
        'DataFreshness "at" = 3 hours',
        'RowCount = 1 where "`at` > current_timestamp() - interval 4 hours"',
        'CustomSql "select count(*) from primary where datediff(current_date, ds) = 1" = 1',
    ]
    with warehouse.load({"t": dataset(rules, table="t", deadline="2h")}) as project:
        items = evaluate(project, clock=datetime(2031, 1, 1, tzinfo=UTC)).items
    assert [item.status for item in items] == ["pass"] * 4


def test_spark_sql(every_warehouse):
    rows = [["A", 1, 2, date(2026, 3, 14), "K42"], ["b", 3, 2, date(2025, 1, 1), "5%"], [None, None, 1, None, "Kdd"]]
    every_warehouse.create(
        "t", {"ship mode": "text", "Qty": "integer", "order": "integer", "d": "date", "c": "text"}, rows
    )
    filters = [
        r"`ship mode` = \"A\"",
        "qty / `order` between 0.4 and 0.6",
        "round(QTY / 2, 1) = 1.5",
        r"c rlike '^K\\d+'",
        "c like '5%' and c = '5%' -- a comment",
        "isnull(qty) and nvl(qty, 0) <=> 0",
        "year(d) = 2025 and d < date_sub(current_date(), 7)",
        "cast(qty as string) = '3'",
        "d = date '{{ ds }}'",
    ]
    queries = [
        'CustomSql "select sum(qty) from primary;" = 4',
        'CustomSql "with big as (select * from `primary` where qty > 1) select count(*) from big, primary p" = 3',
        'CustomSql "select count(*) from primary join t on primary.c = t.c join db.t on db.t.c = primary.c" = 3',
        'CustomSql "select `ship mode`, qty from primary where qty is null or qty > 0"',
    ]
    rules = [*(f'RowCount = 1 where "{sql}"' for sql in filters), *queries]
    assert_verdicts(every_warehouse, dict.fromkeys(rules, "pass"), references={"t": "t", "db.t": "t"})


@pytest.mark.parametrize(
    ("engine", "sql"),
    [
        ("postgres", r"\"shipDate\"::text ~ '^2026' and to_char(\"shipDate\", 'YYYY-MM-DD') = '2026-03-14'"),
        ("postgres", r"to_date('14.03.2026', 'DD.MM.YYYY') = \"shipDate\""),
        ("duckdb", r"strftime(\"shipDate\", '%d') = '14' and list_contains([1, 2], 2)"),
        ("sqlite", r"date(\"shipDate\", '+1 day') = '2026-03-15' and shipDate glob '2026*'"),
    ],
)
def test_the_databases_own_sql(new_warehouse, engine, sql):
    warehouse = new_warehouse(engine)
    warehouse.create("t", {"shipDate": "date"}, [[date(2026, 3, 14)], [date(2025, 1, 1)]])
    rules = [f'RowCount = 1 where "{sql}"', f'CustomSql "select count(*) from primary where {sql}" = 1']
    assert_verdicts(warehouse, dict.fromkeys(rules, "pass"))


def test_every_statement_keeps_to_the_date_and_a_bare_table_is_read_whole(warehouse):
    today, yesterday = date(2026, 3, 14), date(2026, 3, 13)
    for table in ("t", "copy"):
        warehouse.create(table, {"ds": "date", "id": "integer"}, [[today, 1], [yesterday, 99], [yesterday, 1]])
    warehouse.create("customers", {"id": "text"}, [["1"], ["2"]])
    rules = ['ReferentialIntegrity "id" "c.id" = 1', 'DatasetMatch "copy" "id" = 1', 'RowCountMatch "copy" = 1']
    rules += ['RowCountMatch "c" = 0.5', 'CustomSql "select count(*) from primary, d" = 1', 'Skewness "id" = 0']
    rules += ['InterquartileRange "id" = 0', 'IsPrimaryKey "id"', 'CustomSql "select id from primary where id = 1"']
    datasets = {"t": dataset(rules, {"c": "customers", "d": "copy"}, table="t"), "copy": {"table": "copy"}}
    with warehouse.load(datasets) as project:
        assert [item for item in evaluate(project).items if item.status != "pass"] == []


def test_aggregates_compare_across_connections_but_rows_do_not(new_warehouse):
    first, second = new_warehouse("sqlite"), new_warehouse("duckdb")
    for warehouse in (first, second):
        warehouse.create("t", {"id": "integer", "name": "text"}, [[1, "a"], [2, "b"]])
    rules = ['RowCountMatch "far" = 1', 'AggregateMatch "sum(id)" "avg(far.id)" = 2', 'SchemaMatch "far" = 1']
    datasets = {
        "t": dataset([*rules, 'DatasetMatch "far" "id" = 1'], table="t", connection="first", **WHOLE),
        "far": {"table": "t", "connection": "second", "partition": "none"},
    }
    with first.load(datasets, connections={"first": first.url, "second": second.url}) as project:
        items = evaluate(project).items
    assert [item.status for item in items] == ["pass", "pass", "pass", "error"]
    assert "one connection" in items[-1].message


def test_analyzers_record_metrics_and_no_item(every_warehouse):
    every_warehouse.create("t", {"n": "integer", "s": "text"}, [[0, "a"], [20, "a"], [40, "bcd"], [None, None]])
    n, s = map(every_warehouse.stored, "ns")
    analyzers = 'RowCount, ColumnValues "n", ColumnValues "s", Distribution "n" with bins = 2, Distribution "s"'
    texts = {"some": f"Analyzers = [ {analyzers} ]", "all": "Analyzers = [ AllStatistics AllColumns ]"}
    texts["each"] = f'Analyzers = [ AllStatistics "{n}", AllStatistics "{s}" ]'
    with every_warehouse.load({name: dataset(text, table="t", **WHOLE) for name, text in texts.items()}) as project:
        some, everything, each = (evaluate(project, name) for name in texts)
    assert some.items == everything.items == each.items == []
    assert some.metrics == {
        "Dataset.*.RowCount": 4,
        "Column.n.Minimum": 0,
        "Column.n.Maximum": 40,
        "Column.s.MinimumLength": 0,
        "Column.s.MaximumLength": 3,
        "Column.n.Distribution": {"0 to 20": 1, "20 to 40": 2},
        "Column.s.Distribution": {"(hidden 1)": 2, "(hidden 2)": 1},
    }
    assert everything.metrics == each.metrics
    assert each.metrics[f"Column.{n}.StandardDeviation"] == pytest.approx(16.33, abs=0.01)
    assert f"Column.{s}.Mean" not in each.metrics


def test_custom_analyzers_keep_their_own_numbers(sqlite):
    sqlite.create("t", {"n": "integer"}, [[1], [5]])
    text = 'Analyzers = [ CustomSql "select min(n) from primary", CustomSql "select max(n) from primary" ]'
    with sqlite.load({"t": dataset(text, table="t", **WHOLE)}) as project:
        assert list(evaluate(project).metrics.values()) == [1, 5]


def test_an_analyzer_that_cannot_measure_is_an_error(sqlite):
    sqlite.create("t", {"n": "integer"}, [[1]])
    assert [item.status for item in judged(sqlite, 'Analyzers = [ Mean "gone", ColumnValues "gone" ]')] == ["error"] * 2


def test_rules_share_one_statement_with_sql_checks(new_warehouse):
    warehouse = new_warehouse("duckdb")
    warehouse.create("t", {"ds": "date", "n": "integer", "s": "text"})
    rules = ['IsComplete "n"', 'Mean "n" > 0 where "s = \'a\'"', 'ColumnValues "s" matches "a+"', 'Variance "n" < 9']
    settings = dataset(rules, table="t")
    settings["checks"].append({"type": "column", "column_mapping": {"n": {"null_check": {"equal_to": 0}}}})
    with warehouse.load({"t": settings}) as project:
        found = project.config.dataset("t")
        (statement,) = explain(project.evaluator, found, found.calendar.parse(DAY)).statements
    assert statement.sql.count('COUNT("n")') == 1


def test_two_thousand_rules_on_a_wide_table(warehouse, monkeypatch):
    names = [f"c{number}" for number in range(500)]
    warehouse.create("t", dict.fromkeys(names, "integer"), [range(500), [None] * 499 + [0]])
    kinds = (
        'Completeness "{0}" = 0.5',
        'Sum "{0}" = {1}',
        'ColumnValues "{0}" >= {1} with threshold = 0.5',
        'Mean "{0}" = {1}',
    )
    statements, query = [], Database.query
    monkeypatch.setattr(Database, "query", lambda *arguments: statements.append(1) or query(*arguments))
    items = judged(warehouse, [kind.format(name, number) for number, name in enumerate(names) for kind in kinds])
    assert len(items) == 2000
    assert [item.item for item in items if item.status != "pass"] == ['Completeness "c499" = 0.5', 'Mean "c499" = 499']
    assert len(statements) < 10


def test_a_syntax_error_is_a_config_error_with_its_place(sqlite):
    (sqlite.folder / "rulesets").mkdir()
    (sqlite.folder / "rulesets" / "bad.dqdl").write_text('Rules = [\n  RowCount > 0\n  IsComplete "a"\n]')
    checks = [
        {"type": "dqdl", "ruleset": ["bad", "bda"]},
        {"type": "dqdl", "name": "b", "rules": "Rules = [ Rowcount > 0 ]"},
    ]
    with pytest.raises(ConfigError) as caught:
        sqlite.load({"t": {"table": "t", "checks": checks}})
    assert "bad.dqdl:3: column 3: a comma is missing" in str(caught.value)
    assert "did you mean 'bad'" in str(caught.value)
    assert "line 1, column 11 of the rules: unknown rule type 'Rowcount'" in str(caught.value)


def test_a_checks_timeout_reaches_every_analyzer(sqlite):
    endless = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 1e10) SELECT MAX(n) FROM c"
    sqlite.create("one", {"id": "integer"}, [[1]])
    sqlite.execute(f"CREATE VIEW t AS SELECT ({endless}) AS n FROM one")  # only counting its rows is quick
    check = {"type": "dqdl", "rules": 'Analyzers = [ AllStatistics "n", Distribution "n" ]', "timeout": "0.1s"}
    run = sqlite.check(check, partition="none", allow_empty=True, timeout="20s")
    assert [item.message for item in run.checks] == ["timed out after 0.1 s, and was cancelled"] * 2


def test_a_query_that_shares_a_scan_gives_what_its_own_statement_would(warehouse):
    warehouse.create("t", {"n": "integer", "none": "integer"}, [[1, None], [2, None]])
    selected = ["sum(n) / count(*)", "-max(N) + 3.5", "sum(none)", "count(*) / 0", "1 /*count(*)*/", "count(*) 2"]
    shared, alone = (
        judged(warehouse, [f'CustomSql "select {sql} from primary{where}" > 0' for sql in selected])
        for where in ("", " where n > 0")
    )
    assert [(item.status, item.value) for item in shared] == [(item.status, item.value) for item in alone]
    assert shared[0].value == 1.5


def test_a_count_of_the_rows_that_meet_a_condition_shares_the_scan_and_keeps_its_value(warehouse):
    warehouse.create("t", {"x": "integer", "s": "text"}, [(1, "a"), (2, "from"), (2, None), (None, "b")])
    conditions = {
        "x > 1": 2,
        "x > 1 or s = 'a'": 3,
        'not (x = 1) and s != "b"': 1,
        "x is null ": 1,
        "x > 5": 0,
        "s rlike '^[ab]$'": 2,
        "s = 'from'": 1,
        "x > 1 group by x": 2,
        "x < (select max(x) from primary)": 1,
        "primary.x = 1": 1,
        "x = 1 -- or x = 2": 1,
    }
    query = "select count(*) from primary {}where {}".format
    rules = {
        f"CustomSql {json.dumps(query(alias, condition.replace('primary.', 'p.' if alias else 'primary.')))} = {count}"
        for condition, count in conditions.items()
        for alias in ("", "p ")  # with an alias it has a statement of its own
    }
    assert_verdicts(warehouse, dict.fromkeys(rules, "pass"))
    source = Source("warehouse")
    queries = [CustomQuery(Template(query("", condition))) for condition in conditions]
    assert [isinstance(one_number(source, each), Aggregate) for each in queries] == [True] * 6 + [False] * 5
    assert [one_number(source, each).key for each in queries] == [OneNumber(source, each).key for each in queries]


def test_leaving_out_a_columns_nulls_gives_the_same_in_any_spelling(warehouse, sent):
    warehouse.create("t", {"x": "double", "y": "integer"}, [(1.5, None), (None, 1), (-2, 2), (4, 3), (None, None)])
    rules = ["RowCount > 9", 'ColumnValues "x" > 0', 'Mean "x" > 0', 'Sum "y" > 0', 'IsComplete "y"', 'IsUnique "x"']

    def results(where):
        sent.clear()
        items = judged(warehouse, [f'{rule} where "{where}"' for rule in rules], explain_by="none")
        return [(item.status, item.value, item.metrics, item.failed_rows) for item in items]

    assert results("x is not null and 1 = 1") == results("not x is null") == results("x is not null")
    assert any('MIN("x")' in sql for sql in sent) or warehouse.engine == "sqlite"


def test_accepted_texts_are_exact_whatever_the_columns_collation(new_warehouse):
    warehouse = new_warehouse("duckdb")
    warehouse.execute("CREATE TABLE t (s VARCHAR COLLATE NOCASE)", "INSERT INTO t VALUES ('a'), ('A'), ('b'), (NULL)")
    rules = {'ColumnValues "s" in ["a", "c"]': ("fail", 0.25), 'ColumnValues "s" not in ["a", "c"]': ("fail", 0.75)}
    assert_verdicts(warehouse, rules)
