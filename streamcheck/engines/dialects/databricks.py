"""Databricks. Written from its manual, and never run."""

from streamcheck.engines.dialects import Dialect


class Databricks(Dialect):
    sqlglot = "databricks"
    quotes = "``"
    backslash_escapes = True
    timestamp = "TIMESTAMP_NTZ '{}'"
    utc_timestamp = "TIMESTAMP '{}+00:00'"
    timestamp_has_zone = True
    double = "DOUBLE"
    single = "float"
    text = "STRING"
    wide_integer = "DECIMAL(38, 0)"
    without_clock = "TRIM(LEADING '0123456789:.' FROM {})"
    regex_match = "{value} RLIKE {pattern}"
    regex_flavour = "java"
    arrays = "as in spark"
    set_zone = "SET TIME ZONE {zone}"


DATABRICKS = Databricks("databricks")
