"""SQL Server. Written from its manual, and never run."""

from streamcheck.engines.dialects import Dialect


class SQLServer(Dialect):
    sqlglot = "tsql"
    quotes = "[]"
    text_prefix = "N"
    booleans = ("0", "1")
    date = "CAST('{}' AS DATE)"
    time = "CAST('{}' AS TIME)"
    timestamp = "CAST('{}' AS DATETIME2)"
    utc_timestamp = "CAST('{} +00:00' AS DATETIMEOFFSET)"
    count = "COUNT_BIG"
    count_if = "COUNT_BIG(CASE WHEN {} THEN 1 END)"
    double = "FLOAT"
    text = "NVARCHAR(MAX)"
    wide_integer = "DECIMAL(38, 0)"
    length = "(LEN({} + 'x') - 1)"  # LEN leaves out trailing spaces
    substring = "SUBSTRING"
    exact_text = "{} COLLATE Latin1_General_BIN2"
    variance = "VARP({})"
    correlation = None
    arrays = "none"
    limit = "SELECT TOP {rows} * FROM ({query}) AS limited"
    trial = "SET FMTONLY ON {query} SET FMTONLY OFF"


MSSQL = SQLServer("mssql")
