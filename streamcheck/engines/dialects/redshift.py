"""Amazon Redshift. Written from its manual, and never run."""

from streamcheck.engines.dialects import Dialect


class Redshift(Dialect):
    sqlglot = "redshift"
    backslash_escapes = True
    text = "VARCHAR(MAX)"
    wide_integer = "DECIMAL(38, 0)"
    substring = "SUBSTRING"
    correlation = None
    first_rows = "SELECT * FROM (\n{query}\n) AS first_rows LIMIT {rows}"
    begin = "BEGIN READ ONLY"
    set_zone = "SET timezone TO {zone}"


REDSHIFT = Redshift("redshift")
