"""BigQuery. Written from its manual, and never run."""

from streamcheck.engines.dialects import Dialect


class BigQuery(Dialect):
    sqlglot = "bigquery"
    quotes = "``"
    backslash_escapes = True
    timestamp = "DATETIME '{}'"
    utc_timestamp = "TIMESTAMP '{}+00:00'"
    timestamp_has_zone = True
    double = "FLOAT64"
    single = "float"
    text = "STRING"
    wide_integer = "NUMERIC"
    regex_match = "REGEXP_CONTAINS({value}, {pattern})"
    trial = "SELECT * FROM ({query}) LIMIT 0"


BIGQUERY = BigQuery("bigquery")
