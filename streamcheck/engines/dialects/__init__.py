"""A module for each engine, named as its URLs start: `postgresql://` leads to `POSTGRESQL` in postgresql.py.

To add an engine, add such a module, with a `Dialect` that says where the engine departs from standard SQL. Give it a
`Driver` if its library needs help, and make it a `WritableDialect` if steps are to write there. Other code asks a
dialect about a behaviour, and never for its name. A module imports its library, and sqlglot, only inside functions.
"""

import pkgutil
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Literal
from zoneinfo import ZoneInfo

from streamcheck.engines.drivers import Driver
from streamcheck.engines.errors import MeasureError

if TYPE_CHECKING:
    from sqlalchemy import URL
    from sqlglot.expressions import Expr

RegexFlavour = Literal["re2", "are", "python", "pcre", "java", "posix"]
BACKSLASH_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r"})


class Dialect:
    """The defaults are standard SQL. A template that is None means that the engine cannot do it."""

    sqlglot: str = ""
    """sqlglot's name for it."""

    # Connecting
    driver: Driver | None = None
    """Without one, that of the engine whose library the URL names, or else the plain `Driver`."""
    is_file: bool = False
    """Whether a URL names a file, which this process opens itself."""
    passing_fault: str = r"(?i)timed out|connection (reset|refused|aborted)|temporarily unavailable"
    """Matches errors that trying again may cure."""

    # Names and literals
    quotes: str = '""'
    folds_to: Literal["lower", "upper"] | None = None
    """What the engine makes of an unquoted name, if quoted names are case-sensitive."""
    quotes_whole_paths: bool = False
    """Whether a dot inside quotes still separates the parts of a table's name."""
    keeps_case: bool = True
    """False if the catalogue gives every name in lower case, however it was created."""
    escapes: Mapping[int, str] = str.maketrans({"'": "''"})
    """How characters are written in a string."""
    text_prefix: str = ""
    booleans: tuple[str, str] = ("FALSE", "TRUE")
    date: str = "DATE '{}'"
    time: str = "TIME '{}'"
    timestamp: str = "TIMESTAMP '{}'"
    utc_timestamp: str = "TIMESTAMP WITH TIME ZONE '{}+00:00'"
    json: str = "CAST({} AS JSON)"
    usual_types: Mapping[str, str] = {}
    """By a regex for a type whose own name would mislead, the name that other engines give it."""
    timestamp_has_zone: bool = False
    """Whether the type called plain TIMESTAMP is an instant."""
    dates_are_text: bool = False
    empty_text_is_null: bool = False
    enforces_types: bool = True
    """Whether a column holds only values of its declared type."""

    # Expressions
    count_if: str = "COUNT(CASE WHEN {} THEN 1 END)"
    count: str = "COUNT"
    double: str = "DOUBLE PRECISION"
    single: str | None = "real"
    """The 4-byte float, as the catalogue names it."""
    text: str = "VARCHAR"
    rounds_singles: bool = False
    """Whether it sends only six digits of one."""
    fractions_are_floats: bool = False
    """Whether a bare 19.99 is a float, even beside a decimal."""
    boolean_as_number: str | None = None
    """Where a boolean is a small integer, which may also hold 2."""
    integer_bits: int = 128
    """A longer literal may be refused."""
    wide_integer: str | None = None
    """The type to sum integers in, if the engine would sum them in their own."""
    wide_decimal: str | None = None
    """The same for decimals of a given {scale}."""
    unbounded_integer: str | None = None
    """A type to sum the largest integers and decimals in, if their own sums can overflow."""
    total: str = "SUM"
    """A sum for means, which may round but must not overflow."""
    length: str = "LENGTH({})"
    substring: str = "SUBSTR"
    remainder: str = "{} % {}"
    log: str = "LN"
    """The natural logarithm."""
    row_number: str = "ROW_NUMBER() OVER ()"
    """In any order."""
    concat: str = "({} || {})"
    without_clock: str = "LTRIM({}, '0123456789:.')"
    """Text less the digits, colons and points that it starts with."""
    shown_text: Mapping[str, str] = {}
    """By type, the text that users see, where a cast gives another."""
    exact_text: str = "{}"
    """Text that compares by its characters, whatever the column's collation."""
    uncollated: str = "{}"
    """A column of the type that `usual_type` calls `collated text`, without its collation."""
    float_value: str = "{}"
    """A float such that 0 and -0 fall into one group."""
    json_value: str = "{0}"
    """JSON that compares by its content, whatever its spaces and the order of its keys."""
    any_value: str | None = None
    """A value of any type as something to compare, where some types have no equality, or a loose one."""
    money_as_number: str | None = None
    """A value of the type `money` as a decimal, where it is not one already."""
    regex_match: str | None = None
    """Whether {value} contains a match of {pattern}."""
    regex_flavour: RegexFlavour = "re2"
    row: str | None = "{}"
    """A list of values, as a subquery selects it for `(a, b) IN (...)`. None if only one value can be looked for."""
    same: str = "({0} = {1} OR {0} IS NULL AND {1} IS NULL)"
    """Equality of two values of one type in a correlated subquery, where NULL equals NULL."""
    join_key: str | None = None
    """A value as something that is never NULL, for an engine that refuses a correlated subquery with no `=`."""
    uncached: str = ""
    """Ends a correlated subquery's WHERE, on an engine that would reuse its answer for 'a' when asked about 'A'."""
    is_nan: str | None = None
    """None if numbers are never NaN."""
    decimals_hold_nan: bool = False
    max_sees_nan: bool = False
    """Whether MAX gives NaN if any value is NaN."""
    only_number: str = "{0}"
    """A numeric column's value, or NULL if the engine let something else be stored in it."""
    instant_of_text: str | None = None
    """An ISO {wall} time with seconds, at an {offset} such as +02:00, made to compare with a `utc_timestamp`."""
    variance: str | None = "VAR_POP({})"
    correlation: str | None = "CORR({}, {})"
    """Without these two, the rows are read twice: once for the means, and once for the spread."""

    # Nested paths. See paths.py.
    struct_field: str | None = None
    """The field of the struct {value} that has this quoted {name}, and this {position} from 1."""
    unnest: str | None = None
    """A FROM clause with each of {rows} once for each {element} of its {list}. It adds no name that they may have."""
    any_element: str | None = None
    """Whether some {element} of a {list} meets a {test}. It goes with `unnest`."""
    any_element_by_query: str | None = None
    """The same, for a test that holds a subquery, as that of a lambda cannot."""
    list_or_null: str = "{0}"
    """A list, or in place of NULL a list of one NULL."""
    json_in_text: bool = False
    """Whether JSON is kept in text columns."""
    json_document: str = "{0}"
    """A column as the JSON that the next three take."""
    json_field: str | None = None
    """The JSON that {value} has under a {key}, or at that key's {path}. Both are literals."""
    json_text: str | None = None
    """A JSON string without its quotes, NULL for null, and any other JSON as it is written."""
    json_list: str | None = None
    """A JSON array as a list for `unnest`, and anything else as NULL."""
    json_path: str = '$."{}"'

    # Statements
    no_table: str = ""
    """Ends a SELECT that reads no table."""
    nests_with: bool = True
    """Whether a subquery may start with WITH."""
    first_rows: str = "{query}"
    """Wraps a user's query, where the driver would otherwise fetch all of its result."""
    trial: str = "EXPLAIN {query}"
    """Has a query checked and planned, but not run."""
    max_columns: int = 900
    describe: str | None = None
    """Gives a table's (column, type) rows. It may use {table}, and as literals {quoted} and {name}.

    Without it, the driver is asked.
    """
    quick_describe: str | None = None
    """Tried before `describe`. It gives NULL for a type that only `describe` can work out."""
    tables: str | None = (
        "SELECT table_schema, table_name FROM information_schema.tables WHERE LOWER(table_name) = {name}"
    )
    """Gives (schema, name) of all that can be selected from and has this name in any case. Or the driver lists them."""
    system_schemas: str = r"(?i)information_schema|performance_schema|pg_.*|mysql|sys|system|temp"
    """Matches the schemas that hold none of the user's tables."""
    type_of: str | None = None
    """Gives the type of the one column of {query}. Without it, the driver is asked, or a value is fetched."""
    begin: str | None = None
    """Starts a read-only transaction."""
    set_zone: str | None = None
    """Puts a session in the time {zone}, or at the fixed {offset} if the server does not know the name."""
    zone_outlasts_transaction: bool = True
    knows_zone: str | None = None
    """Gives a true value if the server knows the time {zone}. None if every server does."""

    # Spark SQL, in which DQDL is written. See `from_spark` too.
    reads_spark_quotes: bool = False
    """Whether backticks and double quotes in SQL that cannot be translated may be left as they are."""
    arrays: Literal["none", "as in spark", "from one", "unknown"] = "unknown"
    """How it counts positions in arrays. The next three are for those that count from one."""
    array_type: str = "%]"
    """A LIKE pattern for the `typeof` of an array."""
    array_length: str | None = None
    """The function to work out a slice with. None if its slices and positions are Spark's already."""
    arrays_have_bounds: bool = False
    """Whether an array may start at any position."""

    # Speed. Each of these was measured; an engine that was not gets the plain plan.
    bills_by_scan: bool = False
    """Whether each statement is charged for the bytes that it reads."""
    splits_distinct: bool = False
    """Whether COUNT(DISTINCT) is better off in a statement of its own."""
    distinct_of_few: str = "COUNT(DISTINCT {})"
    """The same among a few thousand rows."""
    by_bytes: str | None = None
    """Text for grouping by its bytes, where grouping rows costs less than matching each with a regex."""
    slow_grouping: bool = False
    """Whether COUNT(DISTINCT) of integers costs far less than grouping by them."""
    quick_byte_length: str | None = None
    """A text's size, if that is stored and its characters have to be counted."""
    key_bit: str | None = None
    """An integer's bit within its 64-bit word, where counting those beats COUNT(DISTINCT)."""
    grouping_sets: bool = False
    """Whether GROUPING SETS beat a join that gives each row once for each set."""
    most_first: str = "{count} DESC, {value}"
    """An ORDER BY for a window of which only the first rows are kept."""
    is_padded: str | None = None
    """Whether TRIM would shorten a text, where that can be told more quickly than by trying."""
    in_few_texts: str = "{value} IN ({texts})"
    seldom: str = "{}"
    """A condition that few rows meet, for an engine that has to be told so before it uses an index."""
    prunes_or: bool = True
    """False if ranges prune a table only when each has a SELECT of its own."""

    # OpenLineage's naming conventions
    lineage_server: tuple[str, int] | None = None
    """The scheme of a namespace, and the port to assume."""
    lineage_parts: int = 3
    """How many parts a table's full name has."""
    usual_schema: str | None = None
    """The schema of a table, where neither its name nor the URL gives one."""

    def __init__(self, name: str) -> None:
        self.name = name

    def quote(self, name: str) -> str:
        opening, closing = self.quotes[0], self.quotes[1]
        return opening + name.replace(closing, closing * 2) + closing

    def column_sql(self, name: str, table: str | None) -> str:
        """`table` is the last part of the name of the table that has it."""
        return self.quote(name)

    def usual_type(self, spelled: str) -> str:
        """A type, in lower case, under the name that other engines give it."""
        for own, usual in self.usual_types.items():
            if found := re.fullmatch(own, spelled, re.DOTALL):
                return found.expand(usual)
        return spelled

    def type_in_cast(self, spelled: str) -> str:
        """A column's type as a CAST names it."""
        return spelled.partition(" unsigned")[0]

    def limited(self, query: str, rows: int) -> str:
        """One of our own SELECTs, cut off after `rows`."""
        return f"{query} LIMIT {rows}"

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
        return f"{self.text_prefix}'{str(value).translate(self.escapes)}'"

    def zone_setting(self, timezone: str, at: datetime | None = None) -> str | None:
        """The statement that puts a session in a time zone. `at` is when its offset is taken, by default now."""
        if not self.set_zone or "{offset}" not in self.set_zone:  # it is asked for before every statement
            return self.set_zone and self.set_zone.format(zone=self.literal(timezone))
        offset = (at or datetime.now(UTC)).astimezone(ZoneInfo(timezone)).strftime("%z")
        return self.set_zone.format(zone=self.literal(timezone), offset=self.literal(f"{offset[:3]}:{offset[3:5]}"))

    def cannot(self, what: str) -> MeasureError:
        return MeasureError(f"streamcheck cannot {what} on {self.name}")

    def url_of_database(self, url: "URL", database: str) -> "URL":
        """For a check that names another `database`."""
        return url.set(database=database)

    def locks_file(self, url: "URL") -> bool:
        """Whether nobody else can write to the database while this process has it open."""
        return False

    def comparable_nested(self, sql: str, sql_type: str) -> str | None:
        """An array, map or struct as something that compares by its content. None if it does so as it is."""
        return None

    def from_spark(self, node: "Expr") -> "Expr | None":
        """An equivalent of a node of Spark SQL that sqlglot would get wrong here, or None. See spark_gaps.py."""
        return None

    def lineage_name(self, url: "URL", parts: Sequence[str]) -> tuple[str, str]:
        """The OpenLineage namespace and name of the table whose dotted name has these parts."""
        if self.lineage_server is None:
            return f"{self.name}://{url.host or url.database or ''}", ".".join(parts)
        scheme, port = self.lineage_server
        return f"{scheme}://{url.host or 'localhost'}:{url.port or port}", self.full_name(url.database, parts)

    def full_name(self, database: str | None, parts: Sequence[str]) -> str:
        """`parts` with what they leave to the URL's `database`, in which a slash may separate a schema."""
        above = list(filter(None, [*(database or "").split("/"), self.usual_schema]))
        return ".".join([*above[: max(0, self.lineage_parts - len(parts))], *parts])


def engine_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


@cache
def dialect_named(backend: str) -> Dialect:
    """An engine that has no module gets standard SQL."""
    if backend not in engine_names():
        return Dialect(backend)
    dialect: Dialect = getattr(import_module(f"{__name__}.{backend}"), backend.upper())
    return dialect


def dialect_of(url: str) -> Dialect:
    return dialect_named(re.split("[+:]", url)[0])


@cache
def driver_named(package: str) -> Driver:
    """The driver for a library, whichever engine it is used with."""
    drivers = (dialect_named(name).driver for name in engine_names())
    return next((driver for driver in drivers if driver and package in driver.packages), Driver())
