"""Rules on how a value is spelt see a file's text, and the rules beside them its types."""

import json

import duckdb
import pytest

from streamcheck.engines.dialects.duckdb import DUCKDB_SETTINGS
from tests.dqdl.support import assert_verdicts, dataset

CSV = """id,day,price,paid,units
1,3/14/2026,1.50,TRUE,"1,200"
2,03/15/2026,2.5,false,7
3,2026-03-16,10.25,true, 8
4,,,,
"""
ISO_DAY = r'ColumnValues "day" matches "\d{4}-\d\d-\d\d"'
CENTS = r'ColumnValues "price" matches "\d+\.\d\d" where "price > 2"'


@pytest.fixture
def on_file(sqlite):
    def check(name, content, expected, **settings):
        (sqlite.folder / name).write_text(content)
        return assert_verdicts(sqlite, expected, table=None, files=name, **settings)

    return check


def rows_of(sql):
    with duckdb.connect(config=DUCKDB_SETTINGS) as connection:
        return connection.execute(sql).fetchall()


def test_spelling_and_meaning_in_one_ruleset(on_file):
    items = on_file(
        "a.csv",
        CSV,
        {
            ISO_DAY: ("fail", 0.25),
            'ColumnValues "DAY" not matches ".*/.*"': ("fail", 0.25),
            CENTS: ("fail", 0.5),
            'ColumnValues "paid" matches "true|false"': ("fail", 0.5),
            r'ColumnValues "units" matches "\d+"': ("fail", 0.25),
            'ColumnDataType "day" = "Date"': ("fail", 0.25),
            'ColumnDataType "day" = "Date" with format = "MM/dd/yyyy"': ("fail", 0.25),
            'ColumnDataType "day" = "Date" with format = "dd/MM/yyyy"': ("fail", 0),
            'ColumnDataType "units" = "Integer"': ("fail", 0.5),
            'ColumnLength "day" = 10': ("fail", 0.5),
            'ColumnLength "price" < 6': "pass",
            'Sum "price" = 14.25': "pass",
            'Sum "units" = 1215': "pass",
            'ColumnValues "day" between "2026-03-13" and "2026-03-17"': ("fail", 0.75),
        },
    )
    assert items['ColumnLength "price" < 6'].metrics["Column.price.MaximumLength"] == 5


def test_a_listed_string_may_be_the_text_or_the_value(on_file):
    on_file(
        "a.csv",
        CSV,
        {
            'ColumnValues "day" != "3/14/2026"': ("fail", 0.75),
            'ColumnValues "units" in ["1,200", "7.0", "8", NULL]': "pass",
            'ColumnValues "paid" in ["true", "false", EMPTY]': "pass",
        },
    )


def test_options_clean_the_text_but_a_declared_type_does_not_hide_it(on_file):
    options = {"trim_spaces": True, "null_values": ["NA"], "types": {"n": "integer"}}
    expected = {'ColumnLength "n" in [0, 3]': "pass", 'ColumnValues "n" matches "007"': ("fail", 0.5)}
    on_file("a.csv", "id,n\n1, 007 \n2,NA\n", expected | {'Sum "n" = 7': "pass"}, file_options=options)


def test_json_strings_that_spell_dates(on_file):
    lines = '{"id": 1, "day": "14/03/2026"}\n{"id": 22, "day": "2026-03-15"}\n'
    expected = {
        ISO_DAY: ("fail", 0.5),
        'ColumnLength "day" = 10': "pass",
        'ColumnLength "id" = 2': ("fail", 0.5),
        'ColumnValues "day" > "2026-03-13"': "pass",
    }
    assert [row[0] for row in rows_of(on_file("a.jsonl", lines, expected)[ISO_DAY].sql)] == [1]


def test_the_query_for_failed_rows_finds_them(on_file):
    too_dear = 'ColumnValues "price" < 10 where "id < 4"'
    items = on_file("a.csv", CSV, {CENTS: "fail", too_dear: "fail"}, sample_columns=["id"])
    assert ([row[0] for row in rows_of(items[CENTS].sql)], items[CENTS].sample) == ([2], [{"id": 2}])
    assert [(row[0], len(row)) for row in rows_of(items[too_dear].sql)] == [(3, 5)]


def test_a_query_that_needs_no_text_names_only_the_files(on_file, sqlite):
    (sqlite.folder / "b.csv").write_text("id,name\n1,a\n2,b\n4,d\n")
    rule = 'ReferentialIntegrity "id" "other.id" = 1'
    sql = on_file("a.csv", CSV, {rule: "fail"}, references={"other": "b.csv"})[rule].sql
    assert ("as written" in sql, [row[0] for row in rows_of(sql)]) == (False, [3])


def test_the_statement_that_explain_prints_can_be_run(invoke, sqlite):
    (sqlite.folder / "a.csv").write_text(CSV)
    config = sqlite.config({"t": dataset([CENTS], files="a.csv", partition="none")})
    (statement,) = json.loads(invoke("explain", "t", "--json", "--config", config).stdout)["statements"]
    assert rows_of(statement["sql"]) == [(4, 1, 2)]


def test_the_text_is_no_column_of_the_dataset(on_file, sqlite):
    count_columns = "select count(*) from (describe select * from {})".format
    expected = {ISO_DAY: "fail", "ColumnCount = 5": "pass", 'CustomSql "select * from primary"': "pass"}
    on_file("a.csv", CSV, expected)
    check = {"type": "value", "sql": count_columns("{{ table }}"), "pass_value": 5}
    assert sqlite.check(check, table=None, files="a.csv", partition="none").status == "pass"


def test_checking_a_file_without_a_config(invoke, tmp_path):
    (tmp_path / "a.csv").write_text("id,day\n1,3/14/26\n")
    assert invoke("check", "--file", "a.csv", "--rules", f"Rules = [ {ISO_DAY} ]").exit_code == 1
