"""PostgreSQL, through psycopg."""

import os
import re
from collections import Counter
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, date, datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from sqlalchemy import URL, Engine, event

from streamcheck.engines import drivers
from streamcheck.engines.catalogue import NESTED, Column
from streamcheck.engines.column_types import decimal_size
from streamcheck.engines.dialects.duckdb import DUCKDB, as_json, is_nested
from streamcheck.engines.drivers import STATES_NOT_ABOUT_ROWS, ConnectionUse, Driver, commented, package_of
from streamcheck.engines.errors import WriteError
from streamcheck.engines.statement import Row, Statement
from streamcheck.engines.writing import BulkRows, StoredTable, WritableDialect, WriteConnection, reaches_beyond
from streamcheck.values.error_text import GAP, without_values

if TYPE_CHECKING:
    from sqlglot.expressions import Expr

# The keepalives notice a peer that vanished, which would otherwise hang a statement for hours.
_LIBPQ_DEFAULTS = {
    "application_name": "streamcheck",
    "client_encoding": "utf8",  # or psycopg would give an SQL_ASCII database's text as bytes
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
_COPY_BLOCK_BYTES = 128 << 10
_SAME_IN_READER = (
    r"smallint|integer|bigint|real|double precision|boolean|date|uuid|time(stamp)? without time zone"
    r"|timestamp with time zone"
)


class Psycopg(Driver):
    packages = ("psycopg", "psycopg2")
    extra = "postgres"

    def create_engine(self, url: URL, use: ConnectionUse, **options: Any) -> Engine:
        if url.get_driver_name() in self.packages:
            defaults = {"connect_timeout": drivers.CONNECT_SECONDS, **_LIBPQ_DEFAULTS}
            url = url.update_query_dict({key: str(value) for key, value in {**defaults, **url.query}.items()})
            options |= {"isolation_level": "AUTOCOMMIT"} if use.for_checks else {}
        if url.get_driver_name() == "psycopg":
            # No statement is run twice, and preparing breaks behind PgBouncer.
            options["connect_args"] = {"prepare_threshold": None}
        engine = super().create_engine(url, use, **options)
        if use.for_checks and url.get_driver_name() == "psycopg":
            event.listen(engine, "connect", _read_infinities)
        return engine

    def execute(self, cursor: Any, begin: str | None, statement: Statement) -> bool:
        if statement.parameters or not begin or package_of(cursor) != "psycopg":
            return super().execute(cursor, begin, statement)
        cursor.execute(f"{begin};\n{commented(statement)}\n;ROLLBACK")  # one round trip in place of three
        for _ in begin.split(";"):
            cursor.nextset()
        return False

    def cancel(self, engine: Engine, connection: Any, cursor: Any) -> None:
        if hasattr(connection, "cancel_safe"):
            connection.cancel_safe(timeout=drivers.CONNECT_SECONDS)
        else:
            super().cancel(engine, connection, cursor)

    def quotes_no_rows(self, error: Any) -> bool:
        """For an error that is not the server's answer."""
        return type(error).__name__ in ("OperationalError", "InterfaceError", "ConnectionTimeout")

    def error_message(self, error: Any, *known: str) -> str:
        diag: Any = getattr(error, "diag", None)
        if not getattr(diag, "message_primary", None):
            return super().error_message(error, *known)
        is_users_own = diag.source_function == "exec_stmt_raise"  # a trigger can say anything, under any code
        if not is_users_own and (diag.statement_position or diag.sqlstate.startswith(STATES_NOT_ABOUT_ROWS)):
            return ". ".join(filter(None, [diag.message_primary, diag.message_detail]))
        places = {kind: name for kind in ("table", "column", "constraint") if (name := getattr(diag, f"{kind}_name"))}
        names = (*known, *places.values(), diag.datatype_name or "")
        message = without_values(diag.message_primary, *names)
        # The detail is mostly the row itself, but for a key it lists the columns.
        if key := re.match(r"Key \((.+?)\)=\(", diag.message_detail or ""):
            places["key"] = key[1]
        notes = [f"{kind} {name}" for kind, name in places.items() if kind == "key" or f'"{name}"' not in message]
        if not is_users_own and diag.sqlstate == "22003" and diag.message_detail:
            message += f". {without_values(diag.message_detail, *names)}"
        if function := is_users_own and re.match(r"PL/pgSQL function (\S+) line \d+", diag.context or ""):
            notes.append(f"raised by {function[1]}")
        if GAP in message:
            notes.append(f"SQLSTATE {diag.sqlstate}")
        message += f" ({', '.join(notes)})" if notes else ""
        if copy := re.search(r"^COPY (\S+), line (\d+)(, column [^:\n]+)?", diag.context or "", re.MULTILINE):
            message += f" CONTEXT: {copy[0]}"
        return message


def _read_infinities(connection: Any, _: object) -> None:
    """psycopg refuses the date 'infinity'. Checks read it as the last one that Python has."""
    from psycopg.types.datetime import DateLoader, TimestampLoader, TimestamptzLoader

    for name, loader, first, last in (
        ("date", DateLoader, date.min, date.max),
        ("timestamp", TimestampLoader, datetime.min, datetime.max),
        ("timestamptz", TimestamptzLoader, datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)),
    ):
        connection.adapters.register_loader(name, _with_ends(loader, first, last))


@cache
def _with_ends(loader: Any, first: date, last: date) -> type:
    ends = {b"-infinity": first, b"infinity": last}

    def load(self: object, data: bytes) -> object:
        return ends.get(bytes(data)) or loader.load(self, data)

    return type(f"Infinite{loader.__name__}", (loader,), {"load": load})


_MAY_CASCADE = (
    "SELECT 1 FROM pg_class WHERE oid = to_regclass({quoted}) AND (relhastriggers OR relhasrules OR relhassubclass)"
)
# The partitions of a table are that table, and have no name here.
_ROWS_CHANGED = (
    "SELECT CASE WHEN relid = to_regclass({quoted}) OR relid IN (SELECT relid FROM pg_partition_tree({quoted})) "
    "THEN '' ELSE relid::regclass::text END, n_tup_upd + n_tup_del FROM pg_stat_xact_user_tables "
    "WHERE n_tup_upd + n_tup_del > 0 AND schemaname NOT LIKE 'pg_temp%'"
)


class PostgreSQL(WritableDialect):
    sqlglot = "postgres"
    driver = Psycopg()
    passing_fault = r"^(08|40|53|57P|55P03)"
    lineage_server = ("postgres", 5432)
    usual_schema = "public"

    folds_to = "lower"
    count_if = "COUNT(*) FILTER (WHERE {})"
    text = "TEXT"
    regex_match = "{value} ~ {pattern}"
    regex_flavour = "are"
    is_nan = "{} = 'NaN'"
    decimals_hold_nan = max_sees_nan = True
    instant_of_text = "CAST({wall} || {offset} AS TIMESTAMPTZ)"
    uncollated = '({} COLLATE "C")'
    json_value = "CAST({0} AS JSONB)"
    any_value = "to_jsonb({0})"
    money_as_number = "CAST({} AS NUMERIC)"
    shown_text = {"inet": "ABBREV({})"}
    arrays = "from one"
    array_length = "CARDINALITY"
    arrays_have_bounds = True

    unnest = "{rows} CROSS JOIN LATERAL (SELECT unnest({list}) AS {element}) AS {element}_of"
    any_element = "EXISTS (SELECT 1 FROM (SELECT unnest({list}) AS {element}) AS {element}_of WHERE {test})"
    any_element_by_query = any_element
    list_or_null = "COALESCE({0}, '{{NULL}}')"
    json_document = "CAST({0} AS JSONB)"
    json_field = "({value} -> {key})"
    json_text = "({0} #>> '{{}}')"
    json_list = "CASE WHEN jsonb_typeof({0}) = 'array' THEN ARRAY(SELECT jsonb_array_elements({0})) END"

    first_rows = "SELECT * FROM (\n{query}\n) AS first_rows LIMIT {rows}"
    # Types below 10000 are built in, and 100 is the default collation.
    quick_describe = (
        "SELECT attname, CASE WHEN atttypid < 10000 AND attcollation <= 100 THEN format_type(atttypid, atttypmod) END "
        "FROM pg_attribute WHERE attrelid = to_regclass({quoted}) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
    )
    # A domain counts as the type beneath it, which may be another domain.
    describe = (
        "WITH RECURSIVE typed AS (SELECT attnum, attname, attcollation, atttypid, atttypmod FROM pg_attribute "
        "WHERE attrelid = to_regclass({quoted}) AND attnum > 0 "
        "UNION ALL SELECT attnum, attname, attcollation, typbasetype, typtypmod FROM typed "
        "JOIN pg_type ON pg_type.oid = atttypid WHERE typtype = 'd') "
        "SELECT attname, CASE WHEN typtype = 'e' THEN 'enum' WHEN typcategory = 'S' AND attcollation IN "
        "(SELECT oid FROM pg_collation WHERE NOT collisdeterministic) THEN 'collated text' "
        "ELSE format_type(atttypid, atttypmod) END FROM typed JOIN pg_type ON pg_type.oid = atttypid "
        "WHERE typtype != 'd' ORDER BY attnum"
    )
    tables = (
        "SELECT nspname, relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace "
        "WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND LOWER(relname) = {name}"
    )
    type_of = "SELECT CAST(pg_typeof(({query} LIMIT 0)) AS TEXT)"
    # Compiling a statement with many aggregates takes longer than running it.
    begin = "BEGIN READ ONLY; SET LOCAL jit = off"
    set_zone = "SET LOCAL TIME ZONE {zone}"
    zone_outlasts_transaction = False

    splits_distinct = True
    by_bytes = '{} COLLATE "C"'
    slow_grouping = True
    grouping_sets = True
    quick_byte_length = "OCTET_LENGTH({})"

    # Writing
    loaded_types = {
        r"U?HUGEINT|UBIGINT": "NUMERIC",
        r"FLOAT": "REAL",
        r"BLOB": "BYTEA",
        r"JSON|.*\]|(STRUCT|MAP)\(.*": "JSONB",
        r"UUID": "UUID",
        r"TIME": "TIME",
        r"INTERVAL": "INTERVAL",
    }
    any_number = "NUMERIC"
    text_list = "TEXT[]"
    text_list_of_json = "ARRAY(SELECT json_array_elements_text(CAST({} AS JSON)))"
    longest_name = 63
    begin_write = (
        # At a stricter level the snapshot would date from before the wait for the lock.
        "BEGIN ISOLATION LEVEL READ COMMITTED",
        "SET LOCAL TIME ZONE {zone}",
        # If this machine vanishes, the server would otherwise keep its locks for two hours.
        "SET LOCAL tcp_keepalives_idle = 30",
        "SET LOCAL tcp_keepalives_interval = 10",
        "SET LOCAL tcp_keepalives_count = 3",
    )
    # A COMMIT that is held up on its way, or in a frozen backend, then finds its session ended by the time we give up.
    before_commit = "SET LOCAL idle_in_transaction_session_timeout = '{seconds:g}s'"
    # A pooler hides the backend. The transaction's start tells it from the backend's later ones.
    transaction_id = "SELECT pg_backend_pid(), date_part('epoch', now())"
    kill_transaction = (
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = %s AND date_part('epoch', xact_start) = %s"
    )
    # Unlike LOCK TABLE, this works before the table exists.
    lock = "SELECT pg_advisory_xact_lock(hashtext('streamcheck'), hashtext({name}))"
    analyze = "ANALYZE {table}"
    find = (
        "SELECT nspname, relname, obj_description(pg_class.oid, 'pg_class'), relkind IN ('v', 'm') "
        "FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace "
        "WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND lower(relname) = lower({name}) "
        "AND CASE {schema} WHEN '' THEN pg_table_is_visible(pg_class.oid) ELSE lower(nspname) = lower({schema}) END"
    )
    declared_types = (
        "SELECT attname, CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) "
        "ELSE format_type(atttypid, atttypmod) END FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid "
        "WHERE attrelid = to_regclass({quoted}) AND attnum > 0 ORDER BY attnum"
    )
    has_schema = "SELECT 1 FROM pg_namespace WHERE nspname = {schema}"
    views_on = has_views = holds_types = (
        "SELECT DISTINCT relname FROM pg_depend JOIN pg_rewrite ON pg_rewrite.oid = objid JOIN pg_class "
        "ON pg_class.oid = ev_class WHERE refobjid = to_regclass({quoted}) AND classid = 'pg_rewrite'::regclass"
    )
    has_dependents = (
        "SELECT 1 FROM pg_class WHERE oid = to_regclass({quoted}) AND (relacl IS NOT NULL OR relrowsecurity "
        "OR pg_get_userbyid(relowner) <> current_user OR relkind <> 'r' "
        "OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = pg_class.oid AND attacl IS NOT NULL) "
        "OR EXISTS (SELECT FROM pg_depend WHERE refobjid = pg_class.oid AND deptype <> 'i'))"
    )
    server = (
        "SELECT current_database(), pg_postmaster_start_time(), coalesce((SELECT relnamespace::regnamespace::text "
        "FROM pg_class WHERE oid = to_regclass({quoted})), quote_ident(current_schema()))"
    )

    def from_spark(self, node: "Expr") -> "Expr | None":
        from sqlglot import exp

        from streamcheck.engines import spark_gaps as gaps

        if isinstance(node, exp.Round):  # that of a float takes no places, and goes to the even number
            return exp.Round(this=exp.cast(node.this, "decimal"), decimals=node.args.get("decimals"))
        if isinstance(node, exp.Hour | exp.Minute | exp.Quarter):
            return exp.Extract(this=exp.var(node.key.upper()), expression=node.this)
        if isinstance(node, exp.RegexpSplit) and not node.args.get("limit"):
            return gaps.call("REGEXP_SPLIT_TO_ARRAY", node.this, node.expression)
        if isinstance(node, exp.Div) and "decimal" in map(gaps.node_kind, node.iter_expressions()):
            node.set("typed", True)  # or it would be divided as a double
            return node
        if node.is_number and not node.is_int and isinstance(node.parent, gaps.COMPARISONS):
            # In quotes, 0.1 takes the column's type, and so equals the 0.1 of a `real`.
            others = (each for each in node.parent.iter_expressions() if not each.is_number)
            kinds = {isinstance(each, exp.Column) and gaps.node_kind(each) for each in others}
            return exp.Literal.string(node.sql()) if kinds == {"float"} and 1e-37 < abs(node.to_py()) < 1e38 else None
        if (start := gaps.fixed_start(node) or 0) < 0:  # it counts from the end
            node.set("start", exp.Length(this=node.this.copy()) - (-start - 1))
            return node
        return (
            gaps.interpolated(node)
            or gaps.whole_part(node)
            or gaps.text_compared(node)
            or gaps.zero_start(node)
            or gaps.named_subquery(node)
        )

    def refuse_url(self, url: URL) -> str | None:
        is_fit = url.drivername in ("postgresql", "postgresql+psycopg")
        return None if is_fit else "steps need psycopg 3, so start its URL with postgresql://"

    def prepare_to_write(self, connection: Any) -> None:
        from psycopg import RawCursor

        connection.autocommit = True
        connection.cursor_factory = RawCursor  # binds $1, and leaves % alone

    def load_loss(self, column: Column, target: Column) -> str | None:
        # The reader does not know every type that an array may have here.
        return None if target.family in NESTED else DUCKDB.loss(column, target)

    def bulk_insert(self, conn: WriteConnection, rows: BulkRows) -> int:
        """DuckDB writes CSV into a pipe while COPY takes it from the other end."""
        select = rows.select(_for_copy, rows.text_source)
        # Alone on a line and without quotes, \. would end the data.
        options = "FORMAT csv, HEADER false, USE_TMP_FILE false" + (", FORCE_QUOTE *" if len(rows.values) == 1 else "")
        outlet, inlet = os.pipe()

        def produce() -> int:
            try:
                return int(rows.reader.execute(f"COPY ({select}) TO '/dev/fd/{inlet}' ({options})").fetchall()[0][0])
            finally:
                os.close(inlet)

        with ThreadPoolExecutor(1) as thread, conn.connection.cursor() as cursor:
            produced = thread.submit(produce)
            try:
                with cursor.copy(f"COPY {rows.into} FROM STDIN (FORMAT csv, ENCODING 'UTF8')") as copy:
                    while block := os.read(outlet, _COPY_BLOCK_BYTES):
                        copy.write(block)
                    sent = produced.result()
            finally:
                while os.read(outlet, _COPY_BLOCK_BYTES):  # after a failure: DuckDB cannot stop while it waits to write
                    rows.reader.interrupt()
                os.close(outlet)
            if cursor.rowcount != sent:
                raise WriteError(f"the table took {cursor.rowcount} of {sent} rows; does a trigger leave some out?")
        return sent

    def export_as(self, conn: WriteConnection, table: StoredTable, column: Column) -> tuple[str, str]:
        if column.family in ("json", "array"):  # an array's type does not say how deep it is
            return column.sql if column.family == "json" else f"to_json({column.sql})", "JSON"
        if column.family == "bytes":
            return f"encode({column.sql}, 'hex')", "BLOB"
        if column.kind == "decimal":
            return column.sql, _reader_decimal(conn, table, column)
        plain = re.sub(r"\(\d\)", "", column.type.lower())
        return column.sql, plain if re.fullmatch(_SAME_IN_READER, plain) else "VARCHAR"

    def stream(self, conn: WriteConnection, query: str) -> Generator[Row, None, None]:
        conn.rows("SET LOCAL DateStyle = ISO")
        conn.rows("SET LOCAL extra_float_digits = 3")
        with conn.connection.cursor() as cursor, cursor.copy(f"COPY ({query}) TO STDOUT") as copy:
            yield from copy.rows()

    @contextmanager
    def refusing_cascades(self, conn: WriteConnection, table: StoredTable) -> Iterator[None]:
        if not conn.ask(_MAY_CASCADE, table):
            yield
            return
        before, own = _rows_changed(conn, table), conn.changed
        yield
        conn.rows("SET CONSTRAINTS ALL IMMEDIATE")  # deferred triggers would fire only at the commit
        if beyond := _rows_changed(conn, table) - before - Counter({"": conn.changed - own}):
            raise reaches_beyond(table, max(beyond) or table.label)


def _reader_decimal(conn: WriteConnection, table: StoredTable, column: Column) -> str:
    """The reader's decimals have one scale, 38 digits and no NaN. A column that needs more travels as text."""
    value = column.sql
    needs = f"MAX(scale({value})), MAX(length(trunc(abs({value}))::text)), COUNT({value}) - COUNT(scale({value}))"
    [(scale, whole_digits, not_finite)] = conn.rows(f"SELECT {needs} FROM {table.sql}")
    size = decimal_size(column)
    if not (size and 0 <= size[1] <= size[0] <= 38):
        size = (38, scale or 0) if (whole_digits or 0) + (scale or 0) <= 38 else None
    return f"DECIMAL({size[0]}, {size[1]})" if size and not not_finite else "VARCHAR"


def _for_copy(target: Column, sql: str, own_type: str) -> str:
    if own_type == "BLOB":
        return rf"'\x' || hex({sql})"
    if own_type.endswith("]") and target.type.endswith("]"):
        return f"'{{' || CAST(to_json({sql}) AS VARCHAR)[2:-2] || '}}'"
    return as_json(sql, own_type) if is_nested(own_type) else sql


def _rows_changed(conn: WriteConnection, table: StoredTable) -> Counter[str]:
    """How many rows of each table the server has lately seen this connection update or delete."""
    if conn.rows("SHOW track_counts") != [("on",)]:
        raise WriteError(
            f"track_counts is off, so what writing {table.label} reaches is unknown: write `cascade: true`"
        )
    counts: Counter[str] = Counter()
    for name, rows in conn.ask(_ROWS_CHANGED, table):
        counts[name] += rows
    return counts


POSTGRESQL = PostgreSQL("postgresql")
