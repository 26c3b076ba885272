"""Snowflake. Written from its manual, and never run."""

from streamcheck.engines.dialects import Dialect


class Snowflake(Dialect):
    sqlglot = "snowflake"
    folds_to = "upper"
    backslash_escapes = True
    timestamp = "'{}'::TIMESTAMP_NTZ"
    utc_timestamp = "'{} +00:00'::TIMESTAMP_TZ"
    set_zone = "ALTER SESSION SET TIMEZONE = {zone}"


SNOWFLAKE = Snowflake("snowflake")
