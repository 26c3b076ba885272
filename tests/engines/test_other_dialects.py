"""Engines that cannot be run here: what would be sent to each must at least parse as its own SQL."""

import pytest
import sqlglot

import streamcheck
from streamcheck.engines import catalogue
from streamcheck.engines.database import Database
from streamcheck.engines.dialects import dialect_named
from streamcheck.engines.errors import MeasureError
from tests.warehouses import DAY

RULES = """Rules = [
    RowCount > avg(last(5)), IsComplete "name", IsPrimaryKey "id", Uniqueness "id" "name" > 0.5, Sum "id" > 0,
    Mean "amount" > 0 where "name <> 'x'", StandardDeviation "amount" > 0, DistinctValuesCount "name" > 1,
    Entropy "name" > 0, ColumnLength "name" < 9, ColumnValues "name" in ["a'b", "c"], ColumnValues "amount" > 0.5,
    ColumnValues "name" matches "\\\\d+", DataFreshness "at" < 24 hours, ColumnCorrelation "id" "amount" > 0,
    ReferentialIntegrity "id" "other.id" = 1, CustomSql "select count(*) from primary" > 0
]"""
CONFIG = """
connections: {w: '%s://user@127.0.0.1/db'}
datasets:
  t:
    table: shop.t
    partition: {column: %s}
    checks:
      - {type: interval, metrics_thresholds: {"SUM(amount)": 2}, by: name}
      - {type: column, column_mapping: {id: {unique_check: {equal_to: 0}, min: {geq_to: 0}}}}
      - {type: table, checks: {rows: {check_statement: amount > 0}, all: {check_statement: MAX(id) > 0}}}
      - {type: dqdl, ruleset: all, references: {other: shop.other}}
"""
COLUMNS = (("ds", "DATE"), ("at", "DATETIME"), ("id", "INTEGER"), ("amount", "FLOAT"), ("name", "VARCHAR(20)"))


@pytest.mark.parametrize("column", ["ds", "at"])
@pytest.mark.parametrize("backend", ["snowflake", "bigquery", "databricks", "redshift", "mssql", "unheardof"])
def test_statements_parse_and_what_cannot_be_done_says_so(tmp_path, monkeypatch, backend, column):
    sent = []

    def record(database, statement, *time_limits):
        sent.append(statement.sql)
        raise MeasureError("there is no server")

    monkeypatch.setattr(catalogue, "_reflect", lambda database, parts: COLUMNS)
    monkeypatch.setattr(Database, "query", record)
    (tmp_path / "rulesets").mkdir()
    (tmp_path / "rulesets" / "all.dqdl").write_text(RULES)
    (tmp_path / "streamcheck.yaml").write_text(CONFIG % (backend, column))
    with streamcheck.load(tmp_path / "streamcheck.yaml") as project:
        run = project.check("t", DAY)
    dialect = dialect_named(backend)
    assert len(sent) > 6
    for sql in sent:
        assert isinstance(sqlglot.parse_one(sql, read=dialect.sqlglot or None), sqlglot.exp.Query)
    refused = [item.item.split()[2] for item in run.checks if f"cannot match a regex on {backend}" in item.message]
    assert refused == ([] if dialect.regex_match else ["matches"])
