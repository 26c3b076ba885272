"""SQLite, which keeps dates as text and lets any column hold any value."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote
from uuid import UUID

from sqlalchemy import URL, Engine, event
from sqlalchemy.exc import DisconnectionError

from streamcheck.engines.catalogue import NUMERIC, TEMPORAL, Column, Kind, kind_of
from streamcheck.engines.dialects.duckdb import DUCKDB, as_json, is_nested
from streamcheck.engines.drivers import ConnectionUse, Driver, inode_of
from streamcheck.engines.errors import WriteError
from streamcheck.engines.losses import FLOAT_DIGITS, holds_all
from streamcheck.engines.regex_search import is_found
from streamcheck.engines.statement import Row
from streamcheck.engines.writing import MARK, BulkRows, StoredTable, WritableDialect, WriteConnection, reaches_beyond

if TYPE_CHECKING:
    from sqlglot.expressions import Expr

_MAY_QUOTE_ROWS = ("SQLITE_ERROR", "SQLITE_CONSTRAINT_TRIGGER", "SQLITE_CONSTRAINT_FUNCTION", "SQLITE_CONSTRAINT_VTAB")
_DATE_PARTS = {"year": "%Y", "month": "%m", "day": "%d", "dayofmonth": "%d", "hour": "%H", "minute": "%M"}
_GLOB_WILDCARDS = {"%": "*", "_": "?"}
_BATCH_ROWS = 2048
_FRACTIONS = "DOUBLE PRECISION"  # NUMERIC would keep 15.00 as the integer 15, of which half is 7
_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r" \d\d:\d\d:\d\d(\.\d+)?"
_WRITTEN_TIMES: dict[Kind, str] = {
    "date": _DAY,
    "timestamp": _DAY + _CLOCK,
    "timestamptz": rf"{_DAY}{_CLOCK}[+-]\d\d:\d\d",
}
_LIST = "{list} AS {element}_list"
_EACH = "json_each({element}_list) sc_each"
_ELEMENT = (  # as JSON, which json_each has taken apart
    "CASE WHEN sc_each.type IN ('true', 'false') THEN sc_each.type WHEN sc_each.type IN ('object', 'array') "
    "THEN sc_each.value ELSE json_quote(sc_each.value) END AS {element}"
)
_CHILDREN = (
    "SELECT DISTINCT child.name FROM sqlite_master AS child, pragma_foreign_key_list(child.name) "
    "WHERE child.type = 'table' AND lower([table]) = lower({name}) AND lower(child.name) != lower({name})"
)
_ORPHANS = "SELECT [table], [rowid] FROM pragma_foreign_key_check(?1) WHERE lower(parent) = lower(?2)"


class SQLiteDriver(Driver):
    packages = ("sqlite3",)

    def create_engine(self, url: URL, use: ConnectionUse, **options: Any) -> Engine:
        path = url.database or ":memory:"
        if use.read_only and path != ":memory:":
            # Opened this way, a mistyped path is an error and not a new, empty database.
            url = url.set(database=f"file:{quote(path)}").update_query_dict({"mode": "ro", "uri": "true"})
        engine = super().create_engine(url, use, connect_args={"check_same_thread": False}, **options)
        event.listen(engine, "connect", lambda new, _: new.create_function("regexp", 2, _regexp, deterministic=True))
        if use.for_checks and path != ":memory:":
            _follow_replacements(engine, Path(path))
        return engine

    def cancel(self, engine: Engine, connection: Any, cursor: Any) -> None:
        connection.interrupt()

    def quotes_no_rows(self, error: Any) -> bool:
        code = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
        is_of_statement = code == "SQLITE_ERROR" and str(error).startswith(("no such ", "unrecognized token"))
        return is_of_statement or code not in _MAY_QUOTE_ROWS


def _regexp(pattern: str, value: object) -> bool | None:
    return None if value is None else is_found(pattern, str(value))


def _follow_replacements(engine: Engine, path: Path) -> None:
    """A loader may rename a new file over the old one, which a pooled connection would go on reading."""

    @event.listens_for(engine, "do_connect")
    def note(_: object, record: Any, *__: object) -> None:
        record.info["inode"] = inode_of(path)

    @event.listens_for(engine, "checkout")
    def compare(_: object, record: Any, __: object) -> None:
        if record.info["inode"] != inode_of(path):
            raise DisconnectionError(f"{path} was replaced")


class SQLite(WritableDialect):
    sqlglot = "sqlite"
    driver = SQLiteDriver()
    is_file = True
    passing_fault = r"database (table )?is locked|disk I/O error"

    date = timestamp = utc_timestamp = "'{}'"
    json = "{}"
    dates_are_text = True
    enforces_types = False
    double = "REAL"
    single = None
    text = "TEXT"
    total = "TOTAL"
    exact_text = by_bytes = "{} COLLATE BINARY"
    json_value = (
        "CASE WHEN json_valid({0}) THEN (SELECT group_concat(sc_node) FROM (SELECT fullkey || ' ' || type || "
        "quote(atom) AS sc_node FROM (SELECT {0} AS sc_json), json_tree(sc_json) ORDER BY 1)) ELSE {0} END"
    )
    regex_match = "{value} REGEXP {pattern}"
    regex_flavour = "python"
    only_number = "CASE WHEN typeof({0}) IN ('integer', 'real') THEN {0} END"
    instant_of_text = "strftime('%Y-%m-%d %H:%M:%f', {wall} || {offset})"
    variance = None
    correlation = None
    arrays = "none"
    describe = "SELECT name, type FROM pragma_table_xinfo({name}) WHERE hidden != 1"
    seldom = "likelihood({}, 0.001)"

    # The subqueries keep json_each's own columns, such as id and type, apart from the table's.
    unnest = f"(SELECT sc_row.*, {_ELEMENT} FROM (SELECT *, {_LIST} FROM {{rows}}) sc_row, {_EACH})"
    any_element = f"EXISTS (SELECT 1 FROM (SELECT {_ELEMENT} FROM (SELECT {_LIST}), {_EACH}) WHERE {{test}})"
    any_element_by_query = any_element
    list_or_null = "COALESCE({0}, '[null]')"
    json_in_text = True
    json_document = "CASE WHEN json_valid({0}) THEN {0} END"
    json_field = "({value} -> {path})"
    json_text = "CASE json_type({0}) WHEN 'text' THEN {0} ->> '$' WHEN 'null' THEN NULL ELSE CAST({0} AS TEXT) END"
    json_list = "CASE WHEN json_type({0}) = 'array' THEN {0} END"

    # Writing
    loaded_types = {
        r"BLOB": "BLOB",
        r"U?HUGEINT|UBIGINT|DECIMAL\((19|[23]\d), ?0\)": "TEXT",  # it would turn them into floats
        r"DECIMAL\(\d+, ?[1-9]\d*\)": _FRACTIONS,
    }
    placeholder = "?{}"
    begin_write = ("BEGIN IMMEDIATE",)
    create = (f"CREATE TABLE {{table}} (/* {MARK} */ {{columns}})",)
    # A table's own ON CONFLICT clause could delete another date's row, or drop the new one.
    insert = "INSERT OR ABORT INTO"
    update = "UPDATE OR ABORT"
    differs = "{} IS NOT {}"
    find = (
        "SELECT 'main', name, sql, type = 'view' FROM sqlite_master WHERE type IN ('table', 'view') "
        "AND lower(name) = lower({name})"
    )
    declared_types = "SELECT name, type FROM pragma_table_info({name})"
    default_schema = "SELECT 'main'"
    has_schema = None
    views_on = "SELECT name FROM sqlite_master WHERE type = 'view' AND instr(lower(sql), lower({name}))"
    indexes_and_triggers = (
        "SELECT sql FROM sqlite_master WHERE type IN ('index', 'trigger') AND lower(tbl_name) = lower({name}) "
        "AND sql IS NOT NULL"
    )

    def from_spark(self, node: "Expr") -> "Expr | None":
        from streamcheck.engines import spark_gaps as gaps

        return (
            gaps.text_compared(node, loosely_typed=True)
            or gaps.zero_start(node)
            or (_as_glob(node) if gaps.is_literal_like(node) else None)
            or _date_function(gaps.days_added(node) or node)
        )

    def bindable(self, value: object) -> object:
        if isinstance(value, Decimal):
            return float(value)
        return str(value) if isinstance(value, date | time | UUID) else value

    def loss(self, column: Column, target: Column, *, rounds: bool = False) -> str | None:
        value = column.sql
        if holds_all(target, column):
            return None
        if target.kind == "boolean":
            return f"typeof({value}) IN ('integer', 'real') AND {value} NOT IN (0, 1)"
        if target.kind == "text":  # it prints a float with 15 digits
            return f"typeof({value}) = 'real' AND CAST(CAST({value} AS TEXT) AS REAL) <> {value}"
        if target.kind in NUMERIC:
            as_type = {"integer": "INTEGER", "decimal": "NUMERIC", "float": "REAL"}[target.kind]
            digits = f"length(trim(replace({value}, '.', ''), '+-0'))"
            too_long = f"typeof({value}) = 'text' AND typeof({value} + 0) = 'real' AND {digits} > {FLOAT_DIGITS}"
            return f"CAST({value} AS {as_type}) <> {value} OR {too_long} AND CAST({value} + 0 AS TEXT) <> {value}"
        return f"{value} IS NOT NULL AND julianday({value}) IS NULL" if target.kind in TEMPORAL else None

    def load_loss(self, column: Column, target: Column) -> str | None:
        """It has 64-bit integers, floats without NaN, and text."""
        if column.kind not in NUMERIC or target.kind == "text":
            return None
        if target.kind == "boolean":
            return DUCKDB.loss(column, target)
        if column.kind == "float":
            return f"isnan({column.sql})"
        is_exact = column.kind == "integer" and target.kind != "float"
        return None if is_exact else DUCKDB.loss(column, Column("", "DOUBLE", "float", ""))

    def bulk_insert(self, conn: WriteConnection, rows: BulkRows) -> int:
        inserted, result = 0, rows.reader.execute(rows.select(_for_binding, rows.source))
        while batch := result.fetchmany(_BATCH_ROWS):
            conn.connection.executemany(f"{self.insert} {rows.into} VALUES ({', '.join('?' * len(batch[0]))})", batch)
            inserted += len(batch)
        return inserted

    def export_as(self, conn: WriteConnection, table: StoredTable, column: Column) -> tuple[str, str]:
        """Any column can hold any value, so its declared type counts only if its values bear that out."""
        value = column.sql

        def all_are(test: str) -> bool:
            return not conn.has_any(f"{table.sql} WHERE {value} IS NOT NULL AND ({test}) IS NOT TRUE")

        if conn.has_any(f"{table.sql} WHERE typeof({value}) = 'blob'") or column.family == "bytes":
            return f"CASE WHEN {value} IS NOT NULL THEN hex({value}) END", "BLOB"
        if column.kind == "text":
            return value, "VARCHAR"
        if column.kind in TEMPORAL:
            day = f"substr({value}, 1, 10)"
            is_time = f"julianday({value}) AND date({day}, '+0 days') = {day} AND {value} NOT REGEXP '\\.\\d{{7}}'"
            kinds = sorted(_WRITTEN_TIMES, key=lambda kind: kind != column.kind)
            fitting = (kind for kind in kinds if all_are(f"{conn.matches(column, _WRITTEN_TIMES[kind])} AND {is_time}"))
            return value, DUCKDB.types[next(fitting, "text")]
        if column.kind == "boolean" and all_are(f"typeof({value}) = 'integer' AND {value} IN (0, 1)"):
            return value, "BOOLEAN"
        is_fraction = column.kind in ("float", "decimal")
        tests = {"BIGINT": f"typeof({value}) = 'integer'"}
        tests["DOUBLE"] = f"typeof({value}) <> 'text' AND CAST({value} AS REAL) = {value}"
        return value, next((own for own in sorted(tests, reverse=is_fraction) if all_are(tests[own])), "VARCHAR")

    @contextmanager
    def refusing_cascades(self, conn: WriteConnection, table: StoredTable) -> Iterator[None]:
        """SQLite asks about each trigger's statements as it prepares ours. It does not enforce foreign keys."""
        from sqlite3 import SQLITE_DELETE, SQLITE_OK, SQLITE_UPDATE

        reached: list[str] = []

        def authorize(action: int, name: str, _column: str, _database: str, trigger: str | None) -> int:
            # Updating its own table is the only way for a trigger to fill in a column.
            if trigger and (action == SQLITE_DELETE or (action == SQLITE_UPDATE and name != table.parts[-1])):
                reached.append(name)
            return SQLITE_OK

        orphans = _orphans(conn, table)
        conn.connection.set_authorizer(authorize)
        try:
            yield
        finally:
            conn.connection.set_authorizer(None)
        if reached:
            raise reaches_beyond(table, reached[0])
        for child, _ in _orphans(conn, table) - orphans:
            raise WriteError(
                f"writing {table.label} would break a foreign key of {child}; publish with a `merge`, which deletes "
                "nothing, or write `cascade: true` if that is meant"
            )

    def retype(self, conn: WriteConnection, table: StoredTable, wider: Mapping[Column, Column], staying: str) -> None:
        """It cannot change a column's type, so the table is made again."""
        copy = conn.create_temporary(table.label, table.columns)
        conn.change(f"INSERT INTO {copy.sql} SELECT * FROM {table.sql}")
        with conn.dropped(table):
            conn.create(table, [wider.get(column, column) for column in table.columns])
            conn.change(f"INSERT INTO {table.sql} SELECT * FROM {copy.sql}")
        conn.rows(f"DROP TABLE {copy.sql}")

    def typed_result(self, conn: WriteConnection, table: StoredTable) -> StoredTable:
        return replace(table, columns=tuple(_typed_by_values(conn, table, column) for column in table.columns))


def _orphans(conn: WriteConnection, table: StoredTable) -> Counter[Row]:
    """The (table, rowid) of other tables' rows that refer to a row that `table` does not have."""
    from sqlite3 import OperationalError

    found: Counter[Row] = Counter()
    for (child,) in conn.ask(_CHILDREN, table):
        try:
            found.update(conn.rows(_ORPHANS, [child, table.parts[-1]]))
        except OperationalError as error:
            if "foreign key mismatch" not in str(error):  # one that refers to no unique key binds nobody
                raise
    return found


def _typed_by_values(conn: WriteConnection, table: StoredTable, column: Column) -> Column:
    """A computed column has no type, and a date or a decimal has the type NUM."""
    if ":" in column.name and column.name.rpartition(":")[2].isdigit():  # how it tells two of one name apart
        raise WriteError(f"{table.label} gives the column {column.name.rpartition(':')[0]!r} twice")
    if column.type not in ("", "NUM"):
        return column
    held = {row[0] for row in conn.rows(f"SELECT DISTINCT typeof({column.sql}) FROM {table.sql}")} - {"null"}
    if not held:
        return conn.column(column.name, "", "unknown")
    if held == {"text"}:
        for kind, pattern in _WRITTEN_TIMES.items():
            if not conn.has_any(f"{table.sql} WHERE NOT {conn.matches(column, pattern)}"):
                return conn.column(column.name, conn.dialect.types[kind])
    sql_type = "BLOB" if "blob" in held else "TEXT" if "text" in held else _FRACTIONS if "real" in held else "BIGINT"
    return conn.column(column.name, sql_type)


def _for_binding(target: Column, sql: str, own_type: str) -> str:
    if is_nested(own_type):
        return as_json(sql, own_type)
    kind = kind_of(own_type.lower(), DUCKDB)
    if kind == "timestamptz":  # its date functions give NULL for +02, and need +02:00
        return rf"regexp_replace(CAST({sql} AS VARCHAR), '([+-]\d\d)$', '\1:00')"
    is_number = kind in ("integer", "float", "boolean")
    return sql if own_type == "BLOB" or (is_number and target.kind != "text") else f"CAST({sql} AS VARCHAR)"


def _as_glob(like: "Expr") -> "Expr":
    """Its LIKE ignores case."""
    from sqlglot import exp

    pattern = re.sub(
        r"\\.|[%_*?\[]",
        lambda found: _GLOB_WILDCARDS.get(found[0]) or re.sub(r"[*?\[]", r"[\g<0>]", found[0][-1]),
        like.expression.name,
    )
    glob = exp.paren(exp.Glob(this=like.this, expression=exp.Literal.string(pattern)))
    return exp.paren(glob.not_()) if like.args.get("negate") else glob


def _date_function(node: "Expr") -> "Expr | None":
    from sqlglot import exp

    from streamcheck.engines.spark_gaps import call, node_kind

    def moved(function: str, count: "Expr", unit: str) -> "Expr":
        amount = exp.DPipe(this=exp.paren(count), expression=exp.Literal.string(f" {unit.lower()}"))
        return call(function, node.this, amount)

    if node.key in _DATE_PARTS:
        return exp.cast(call("strftime", exp.Literal.string(_DATE_PARTS[node.key]), node.this), "int")
    if isinstance(node, exp.TsOrDsAdd):
        return moved("date", node.expression, node.text("unit") or "day")
    if isinstance(node, exp.Add | exp.Sub) and isinstance(interval := node.expression, exp.Interval):
        count = interval.this if isinstance(node, exp.Add) else exp.Neg(this=exp.paren(interval.this))
        keeps_days = node_kind(node.this) == "date" and interval.text("unit").startswith(("DAY", "MONTH", "YEAR"))
        return moved("date" if keeps_days else "datetime", count, interval.text("unit"))
    return None


SQLITE = SQLite("sqlite")
