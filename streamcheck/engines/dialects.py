"""How engines differ. Other code asks this table about a behaviour, never about a vendor."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Literal
from zoneinfo import ZoneInfo

from streamcheck.engines.errors import MeasureError


@dataclass(frozen=True, eq=False)
class Dialect:
    """The defaults are standard SQL. A template that is None means that the engine cannot do it."""

    name: str
    sqlglot: str = ""

    # Names and literals
    quotes: str = '""'
    folds_to: Literal["lower", "upper"] | None = None
    """What the engine makes of an unquoted name, if quoted names are case-sensitive."""
    keeps_case: bool = True
    """False if the catalogue gives every name in lower case, however it was created."""
    backslash_escapes: bool = False
    text_prefix: str = ""
    booleans: tuple[str, str] = ("FALSE", "TRUE")
    date: str = "DATE '{}'"
    time: str = "TIME '{}'"
    timestamp: str = "TIMESTAMP '{}'"
    utc_timestamp: str = "TIMESTAMP WITH TIME ZONE '{}+00:00'"
    json: str = "CAST({} AS JSON)"
    timestamp_has_zone: bool = False
    """Whether the type called plain TIMESTAMP is an instant."""
    dates_are_text: bool = False

    # Expressions
    count_if: str = "COUNT(CASE WHEN {} THEN 1 END)"
    count: str = "COUNT"
    double: str = "DOUBLE PRECISION"
    single: str | None = "real"
    """The 4-byte float, as the catalogue names it."""
    text: str = "VARCHAR"
    wide_integer: str | None = None
    """The type to sum integers in, if the engine would sum them in their own."""
    unbounded_integer: str | None = None
    """A type to sum the largest integers and decimals in, if their own sums can overflow."""
    total: str = "SUM"
    """A sum for means, which may round but must not overflow."""
    length: str = "LENGTH({})"
    substring: str = "SUBSTR"
    without_clock: str = "LTRIM({}, '0123456789:.')"
    """Text less the digits, colons and points that it starts with."""
    exact_text: str = "{}"
    """Text that compares by its characters, whatever the column's collation."""
    json_value: str = "{0}"
    """JSON that compares by its content, whatever its spaces and the order of its keys."""
    any_value: str | None = None
    """A value of any type as something to compare, where some types have no equality, or a loose one."""
    sorted_map: str | None = None
    """A map's entries in the order of their keys, where that order would count when maps are compared."""
    regex_match: str | None = None
    """Whether {value} contains a match of {pattern}."""
    regex_flavour: Literal["re2", "are", "python", "pcre", "java"] = "re2"
    uncached: str = ""
    """Ends a correlated subquery's WHERE, on an engine that would reuse its answer for 'a' when asked about 'A'."""
    is_nan: str | None = None
    """None if numbers are never NaN."""
    only_number: str = "{0}"
    """A numeric column's value, or NULL if the engine let something else be stored in it."""
    instant_of_text: str | None = None
    """ISO text that ends in Z or an offset, as something to compare with a `utc_timestamp`."""
    variance: str | None = "VAR_POP({})"
    correlation: str | None = "CORR({}, {})"
    """Without these two, the rows are read twice: once for the means, and once for the spread."""

    # Statements
    limit: str = "{query} LIMIT {rows}"
    first_rows: str = "{query}"
    """Wraps a user's query, where the driver would otherwise fetch all of its result."""
    trial: str = "EXPLAIN {query}"
    """Has a query checked and planned, but not run."""
    max_columns: int = 900
    describe: str | None = None
    """Gives a table's (column, type) rows. It may use {table}, and as literals {quoted} and {name}."""
    tables: str = "SELECT table_schema, table_name FROM information_schema.tables WHERE LOWER(table_name) = {name}"
    """Gives (schema, name) of everything that can be selected from and has this name in any case."""
    type_of: str | None = None
    """Gives the type of the one column of {query}. Without it, a value is fetched to see."""
    begin: str | None = None
    """Starts a read-only transaction."""
    set_zone: str | None = None
    """Puts a session in the time {zone}, or at the fixed {offset} if the server does not know the name."""
    zone_outlasts_transaction: bool = True
    knows_zone: str | None = None
    """Gives a true value if the server knows the time {zone}. None if every server does."""
    passing_fault: str = r"(?i)timed out|connection (reset|refused|aborted)|temporarily unavailable"
    """Matches errors that trying again may cure."""

    # Speed. Each of these was measured; an engine that was not gets the plain plan.
    splits_distinct: bool = False
    """Whether COUNT(DISTINCT) is better off in a statement of its own."""
    by_bytes: str | None = None
    """Text for grouping by its bytes, where grouping rows costs less than matching each with a regex."""
    slow_grouping: bool = False
    """Whether COUNT(DISTINCT) of integers costs far less than grouping by them."""
    key_bit: str | None = None
    """An integer's bit within its 64-bit word, where counting those beats COUNT(DISTINCT)."""
    in_few_texts: str = "{value} IN ({texts})"
    seldom: str = "{}"
    """A condition that few rows meet, for an engine that has to be told so before it uses an index."""
    prunes_or: bool = True
    """False if ranges prune a table only when each has a SELECT of its own."""

    @property
    def enforces_types(self) -> bool:
        """Whether a column holds only values of its declared type."""
        return self.only_number == "{0}"

    def quote(self, name: str) -> str:
        opening, closing = self.quotes[0], self.quotes[1]
        return opening + name.replace(closing, closing * 2) + closing

    def fold(self, name: str) -> str:
        return {"lower": name.lower(), "upper": name.upper(), None: name}[self.folds_to]

    def literal(self, value: object) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, bool):
            return self.booleans[value]
        if isinstance(value, Fraction):
            value = Decimal(value.numerator) / value.denominator
        if isinstance(value, int | float | Decimal):
            return format(Decimal(str(value)), "f")
        if isinstance(value, datetime):
            if value.tzinfo is None:
                return self.timestamp.format(value.isoformat(" "))
            return self.utc_timestamp.format(value.astimezone(UTC).replace(tzinfo=None).isoformat(" "))
        if isinstance(value, date):
            return self.date.format(value.isoformat())
        text = str(value)
        escaped = text.replace("\\", "\\\\").replace("'", "\\'") if self.backslash_escapes else text.replace("'", "''")
        return f"{self.text_prefix}'{escaped}'"

    def zone_setting(self, timezone: str, at: datetime | None = None) -> str | None:
        """The statement that puts a session in a time zone. `at` is when its offset is taken, by default now."""
        if not self.set_zone or "{offset}" not in self.set_zone:  # it is asked for before every statement
            return self.set_zone and self.set_zone.format(zone=self.literal(timezone))
        offset = (at or datetime.now(UTC)).astimezone(ZoneInfo(timezone)).strftime("%z")
        return self.set_zone.format(zone=self.literal(timezone), offset=self.literal(f"{offset[:3]}:{offset[3:5]}"))

    def cannot(self, what: str) -> MeasureError:
        return MeasureError(f"streamcheck cannot {what} on {self.name}")


_POSTGRESQL = Dialect(
    "postgresql",
    sqlglot="postgres",
    folds_to="lower",
    count_if="COUNT(*) FILTER (WHERE {})",
    text="TEXT",
    regex_match="{value} ~ {pattern}",
    regex_flavour="are",
    is_nan="{} = 'NaN'",
    instant_of_text="CAST({0} AS TIMESTAMPTZ)",
    first_rows="SELECT * FROM (\n{query}\n) AS first_rows LIMIT {rows}",
    json_value="CAST({0} AS JSONB)",
    any_value="to_jsonb({0})",
    # A domain counts as the type beneath it, which may be another domain.
    describe=(
        "WITH RECURSIVE typed AS (SELECT attnum, attname, attcollation, atttypid, atttypmod FROM pg_attribute "
        "WHERE attrelid = to_regclass({quoted}) AND attnum > 0 "
        "UNION ALL SELECT attnum, attname, attcollation, typbasetype, typtypmod FROM typed "
        "JOIN pg_type ON pg_type.oid = atttypid WHERE typtype = 'd') "
        "SELECT attname, CASE WHEN typtype = 'e' THEN 'enum' WHEN typcategory = 'S' AND attcollation IN "
        "(SELECT oid FROM pg_collation WHERE NOT collisdeterministic) THEN 'collated text' "
        "ELSE format_type(atttypid, atttypmod) END FROM typed JOIN pg_type ON pg_type.oid = atttypid "
        "WHERE typtype != 'd' ORDER BY attnum"
    ),
    tables=(
        "SELECT nspname, relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace "
        "WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND LOWER(relname) = {name}"
    ),
    # Compiling a statement with many aggregates takes longer than running it.
    begin="BEGIN READ ONLY; SET LOCAL jit = off",
    set_zone="SET LOCAL TIME ZONE {zone}",
    zone_outlasts_transaction=False,
    type_of="SELECT CAST(pg_typeof(({query} LIMIT 0)) AS TEXT)",
    passing_fault=r"^(08|40|53|57P|55P03)",
    splits_distinct=True,
    by_bytes='{} COLLATE "C"',
    slow_grouping=True,
)
_MYSQL = Dialect(
    "mysql",
    sqlglot="mysql",
    quotes="``",
    backslash_escapes=True,
    utc_timestamp="CONVERT_TZ('{}', '+00:00', @@session.time_zone)",
    timestamp_has_zone=True,
    double="DOUBLE",
    single="float",
    text="CHAR",
    length="CHAR_LENGTH({})",
    without_clock="REGEXP_REPLACE({}, '^[0-9:.]+', '')",
    exact_text="CAST(CONVERT({} USING utf8mb4) AS BINARY)",
    regex_match="CONVERT({value} USING utf8mb4) COLLATE utf8mb4_bin REGEXP {pattern}",
    regex_flavour="pcre",
    uncached=" AND RAND() >= 0",  # for MariaDB, which a mysql:// URL may lead to as well
    instant_of_text=(
        "CONVERT_TZ(CAST(REGEXP_REPLACE({0}, '(Z|[-+]..:..)$', '') AS DATETIME(6)), "
        "IF(RIGHT({0}, 1) = 'Z', '+00:00', RIGHT({0}, 6)), @@session.time_zone)"
    ),
    correlation=None,
    describe="SHOW COLUMNS FROM {table}",
    begin="START TRANSACTION READ ONLY",
    # A server knows zones by name only once its time zone tables have been loaded.
    set_zone="SET time_zone = IF(CONVERT_TZ('2000-01-01', '+00:00', {zone}) IS NULL, {offset}, {zone})",
    knows_zone="SELECT CONVERT_TZ('2000-01-01', '+00:00', {zone}) IS NOT NULL",
    passing_fault=r"^\((1040|1053|1205|1213|1927|20\d\d),",
)
_LAKEHOUSE = Dialect("", quotes="``", backslash_escapes=True, single="float", text="STRING", timestamp_has_zone=True)

DIALECTS = {
    dialect.name: dialect
    for dialect in (
        _POSTGRESQL,
        Dialect(
            "duckdb",
            sqlglot="duckdb",
            double="DOUBLE",
            single="float",
            unbounded_integer="BIGNUM",
            exact_text="{} COLLATE C",
            json_value=(
                "(SELECT bit_xor(md5_number(concat_ws(' ', sc_node.fullkey, sc_node.type, sc_node.atom))) "
                "FROM json_tree({0}) AS sc_node)"
            ),
            sorted_map="list_sort(map_entries({0}))",
            regex_match="regexp_matches({value}, {pattern})",
            is_nan="isnan({})",
            instant_of_text="CAST({0} AS TIMESTAMPTZ)",
            describe="DESCRIBE SELECT * FROM {table}",
            type_of="SELECT typeof(({query} LIMIT 0))",
            begin="BEGIN TRANSACTION READ ONLY",
            set_zone="SET SESSION TimeZone = {zone}",
            passing_fault=r"Could not set lock|database has been invalidated",
            splits_distinct=True,
            by_bytes="{} COLLATE C",
            key_bit="1::UBIGINT << ({} & 63)::UBIGINT",
            in_few_texts="list_contains([{texts}], {value})",  # unlike IN, it works on a column's dictionary
            prunes_or=False,
        ),
        Dialect(
            "sqlite",
            sqlglot="sqlite",
            date="'{}'",
            timestamp="'{}'",
            utc_timestamp="'{}'",
            json="{}",
            dates_are_text=True,
            double="REAL",
            single=None,
            text="TEXT",
            total="TOTAL",
            exact_text="{} COLLATE BINARY",
            json_value=(
                "CASE WHEN json_valid({0}) THEN (SELECT group_concat(sc_node) FROM (SELECT fullkey || ' ' || type || "
                "quote(atom) AS sc_node FROM (SELECT {0} AS sc_json), json_tree(sc_json) ORDER BY 1)) ELSE {0} END"
            ),
            regex_match="{value} REGEXP {pattern}",
            regex_flavour="python",
            only_number="CASE WHEN typeof({0}) IN ('integer', 'real') THEN {0} END",
            instant_of_text="strftime('%Y-%m-%d %H:%M:%f', {0})",
            variance=None,
            correlation=None,
            describe="SELECT name, type FROM pragma_table_xinfo({name}) WHERE hidden != 1",
            passing_fault=r"database (table )?is locked|disk I/O error",
            by_bytes="{} COLLATE BINARY",
            seldom="likelihood({}, 0.001)",
        ),
        _MYSQL,
        replace(_MYSQL, name="mariadb"),
        Dialect(
            "trino",
            sqlglot="trino",
            keeps_case=False,
            utc_timestamp="TIMESTAMP '{} UTC'",
            json="JSON {}",
            double="DOUBLE",
            wide_integer="DECIMAL(38, 0)",
            regex_match="regexp_like({value}, {pattern})",
            regex_flavour="java",
            is_nan="is_nan({})",
            instant_of_text="from_iso8601_timestamp(replace({0}, ' ', 'T'))",
            max_columns=200,
            type_of="SELECT typeof(({query} LIMIT 0))",
            set_zone="SET TIME ZONE {zone}",
            describe="SHOW COLUMNS FROM {table}",
            passing_fault=(
                r"^(failed to (execute|fetch)|error (429|50\d))|name=(SERVER_(STARTING_UP|SHUTTING_DOWN)|"
                r"NO_NODES_AVAILABLE|REMOTE_(TASK_ERROR|HOST_GONE)|TOO_MANY_REQUESTS_FAILED|PAGE_TRANSPORT_\w+|"
                r"QUERY_QUEUE_FULL|CLUSTER_OUT_OF_MEMORY),"
            ),
        ),
        # The rest were written from their manuals, and never run.
        Dialect(
            "redshift",
            sqlglot="redshift",
            backslash_escapes=True,
            text="VARCHAR(MAX)",
            correlation=None,
            wide_integer="DECIMAL(38, 0)",
            first_rows=_POSTGRESQL.first_rows,
            substring="SUBSTRING",
            begin="BEGIN READ ONLY",
            set_zone="SET timezone TO {zone}",
        ),
        Dialect(
            "snowflake",
            sqlglot="snowflake",
            folds_to="upper",
            backslash_escapes=True,
            timestamp="'{}'::TIMESTAMP_NTZ",
            utc_timestamp="'{} +00:00'::TIMESTAMP_TZ",
            set_zone="ALTER SESSION SET TIMEZONE = {zone}",
        ),
        replace(
            _LAKEHOUSE,
            name="bigquery",
            sqlglot="bigquery",
            timestamp="DATETIME '{}'",
            utc_timestamp="TIMESTAMP '{}+00:00'",
            double="FLOAT64",
            trial="SELECT * FROM ({query}) LIMIT 0",
            wide_integer="NUMERIC",
            regex_match="REGEXP_CONTAINS({value}, {pattern})",
        ),
        replace(
            _LAKEHOUSE,
            name="databricks",
            sqlglot="databricks",
            timestamp="TIMESTAMP_NTZ '{}'",
            utc_timestamp="TIMESTAMP '{}+00:00'",
            double="DOUBLE",
            wide_integer="DECIMAL(38, 0)",
            without_clock="TRIM(LEADING '0123456789:.' FROM {})",
            set_zone="SET TIME ZONE {zone}",
            regex_match="{value} RLIKE {pattern}",
            regex_flavour="java",
        ),
        Dialect(
            "mssql",
            sqlglot="tsql",
            quotes="[]",
            text_prefix="N",
            booleans=("0", "1"),
            date="CAST('{}' AS DATE)",
            time="CAST('{}' AS TIME)",
            timestamp="CAST('{}' AS DATETIME2)",
            utc_timestamp="CAST('{} +00:00' AS DATETIMEOFFSET)",
            count="COUNT_BIG",
            count_if="COUNT_BIG(CASE WHEN {} THEN 1 END)",
            double="FLOAT",
            text="NVARCHAR(MAX)",
            variance="VARP({})",
            correlation=None,
            wide_integer="DECIMAL(38, 0)",
            length="(LEN({} + 'x') - 1)",  # LEN leaves out trailing spaces
            substring="SUBSTRING",
            exact_text="{} COLLATE Latin1_General_BIN2",
            limit="SELECT TOP {rows} * FROM ({query}) AS limited",
            trial="SET FMTONLY ON {query} SET FMTONLY OFF",
        ),
    )
}


@cache
def dialect_named(backend: str) -> Dialect:
    return DIALECTS.get(backend) or Dialect(backend)
