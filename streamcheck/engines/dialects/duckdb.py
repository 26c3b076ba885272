"""DuckDB, as a user's database and as the embedded engine that reads files."""

import os
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakSet

from sqlalchemy import URL, Connection, Engine, Pool, QueuePool
from sqlalchemy.engine.default import DefaultDialect

from streamcheck.engines.catalogue import Column
from streamcheck.engines.drivers import ConnectionUse, Driver
from streamcheck.engines.writing import BulkRows, WritableDialect, WriteConnection

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection
    from sqlglot.expressions import DataType, Expr

DUCKDB_SETTINGS = {"autoinstall_known_extensions": False}
MOST_IDLE_INSTANCES = 8  # each has its threads, and some megabytes
# Any other setting may forbid attaching a file, or apply only to the one that an instance is started on.
_ALLOW_ATTACHING = {*DUCKDB_SETTINGS, "threads", "memory_limit", "temp_directory"}
_IS_OURS = "database_name = current_database()"
_NOT_ABOUT_ROWS = ("Parser", "Binder", "Catalog", "Dependency", "Permission", "Connection", "IO", "OutOfMemory")


class _Session:
    """A connection whose cursors share it. DuckDB's own are further connections, with other settings and tables."""

    def __init__(self, connection: "DuckDBPyConnection") -> None:
        self._connection = connection

    def __getattr__(self, name: str) -> Any:
        return getattr(self._connection, name)

    def cursor(self) -> "_Cursor":
        return _Cursor(self._connection)


class _Cursor(_Session):
    def close(self) -> None:
        pass


class _AttachedFile:
    """A file to read. Starting an instance on it takes 10 ms, so an empty one is kept, and it is attached to that."""

    _idle: ClassVar["WeakSet[_AttachedFile]"] = WeakSet()

    def __init__(self, path: str, config: dict[str, Any], settings: Sequence[str]) -> None:
        self._path, self._config, self._settings = path, {"temp_directory": f"{path}.tmp", **config}, settings
        self._lock = threading.Lock()
        self._instance: DuckDBPyConnection | None = None
        self._name = self._named_file = ""
        self._is_attached = False

    def connect(self) -> "DuckDBPyConnection":
        with self._lock:
            if not (self._instance and self._is_attached):
                self._idle.discard(self)
                instance, self._instance = self._instance, None  # one that fails may be broken for good
                self._instance, self._is_attached = self._attach(instance or self._start()), True
            return self._instance.cursor().execute(f"USE {self._name}")

    def detach(self) -> None:
        import duckdb

        with self._lock:
            if not (self._instance and self._is_attached):
                return
            instance, self._instance, self._is_attached = self._instance, None, False
            if len(self._idle) < MOST_IDLE_INSTANCES:
                with suppress(duckdb.Error):
                    # What its views have read from other files goes too.
                    forget = "SET enable_external_file_cache = false; RESET enable_external_file_cache"
                    self._instance = instance.execute(f"DETACH {self._name}; {forget}")
                    self._idle.add(self)
                    return
            instance.close()

    def _start(self) -> "DuckDBPyConnection":
        import duckdb

        # The file, or one of its schemas, may be called `memory`.
        renaming = "ATTACH ':memory:' AS sc_idle (READ_WRITE); USE sc_idle; DETACH memory"
        setting = [f"SET GLOBAL {each}" for each in self._settings]
        return duckdb.connect(":memory:", False, self._config).execute("; ".join([renaming, *setting]))

    def _attach(self, instance: "DuckDBPyConnection") -> "DuckDBPyConnection":
        file = os.path.realpath(self._path)  # opened directly, a database is named after the file behind any link
        instance.execute(f"ATTACH {DUCKDB.literal(file)} (READ_ONLY)")
        if file != self._named_file:
            [(name,)] = instance.execute("SELECT database_name FROM duckdb_databases() WHERE readonly").fetchall()
            self._name, self._named_file = DUCKDB.quote(name), file
        return instance


class _DetachingEngine(Engine):
    def __init__(self, pool: Pool, url: URL, detach: Callable[[], None]) -> None:
        super().__init__(pool, DefaultDialect(), url)
        self._detach = detach

    def dispose(self, close: bool = True) -> None:
        super().dispose(close)
        self._detach()


class DuckDBDriver(Driver):
    """SQLAlchemy has no dialect for it, and lends only its pool."""

    packages = ("duckdb",)

    def create_engine(self, url: URL, use: ConnectionUse, **options: Any) -> Engine:
        import duckdb

        config: dict[str, Any] = {**DUCKDB_SETTINGS, **url.query, **use.settings.connect_args}
        path, read_only = url.database or ":memory:", use.read_only and DUCKDB.locks_file(url)
        # A verdict must not depend on the time zone or the working folder of whoever runs it.
        settings = ["TimeZone = 'UTC'", f"file_search_path = {DUCKDB.literal(use.folder)}"]
        settings += ["lambda_syntax = 'ENABLE_SINGLE_ARROW'"]  # x -> x + 1, as in Spark and in DuckDB 1
        file = _AttachedFile(path, config, settings) if read_only and config.keys() <= _ALLOW_ATTACHING else None
        # Under `python -c`, what `duckdb.connect` gives would draw a progress bar on standard output.
        setting = "; ".join(f"SET {each}" for each in [*settings, "enable_progress_bar = false"])

        def connect(rec: Any) -> Any:
            rec.info["zone"] = DUCKDB.zone_setting("UTC")  # so that the first statement does not set it again
            return _Session(file.connect() if file else duckdb.connect(path, read_only, config).execute(setting))

        pool = QueuePool(connect, options["pool_size"], max_overflow=-1, use_lifo=True, reset_on_return=None)
        return _DetachingEngine(pool, url, file.detach) if file else Engine(pool, DefaultDialect(), url)

    def type_of_result(self, column: Sequence[Any]) -> str:
        return str(column[1]).lower()

    def table_names(self, connection: Connection, schema: str | None) -> list[str]:
        where = DUCKDB.literal(schema) if schema else "current_schema()"
        listing = f"SELECT table_name FROM duckdb_tables() WHERE {_IS_OURS} AND lower(schema_name) = lower({where})"
        return _first_column(connection, listing)

    def default_schema(self, connection: Connection) -> str | None:
        return _first_column(connection, "SELECT current_schema()")[0]

    def schema_names(self, connection: Connection) -> list[str]:
        return _first_column(connection, f"SELECT DISTINCT schema_name FROM duckdb_tables() WHERE {_IS_OURS}")

    def cancel(self, engine: Engine, connection: Any, cursor: Any) -> None:
        connection.interrupt()

    def quotes_no_rows(self, error: Any) -> bool:
        is_of_schema = re.match(r"Constraint Error: (NOT NULL|CHECK) constraint failed", str(error))
        return bool(is_of_schema) or type(error).__name__.removesuffix("Exception") in _NOT_ABOUT_ROWS


def _first_column(connection: Connection, sql: str) -> list[str]:
    return [name for (name,) in connection.connection.execute(sql).fetchall()]


class DuckDB(WritableDialect):
    sqlglot = "duckdb"
    driver = DuckDBDriver()
    is_file = True
    passing_fault = r"Could not set lock|Unique file handle|file with a different config|database has been invalidated"

    double = "DOUBLE"
    single = "float"
    unbounded_integer = "BIGNUM"
    exact_text = "{} COLLATE C"
    json_value = (
        "(SELECT bit_xor(md5_number(concat_ws(' ', sc_node.fullkey, sc_node.type, sc_node.atom))) "
        "FROM json_tree({0}) AS sc_node)"
    )
    regex_match = "regexp_matches({value}, {pattern})"
    is_nan = "isnan({})"
    max_sees_nan = True
    instant_of_text = "CAST({wall} || {offset} AS TIMESTAMPTZ)"
    arrays = "from one"
    array_length = "LEN"

    struct_field = "({value}).{name}"
    unnest = "{rows} CROSS JOIN (SELECT UNNEST({list}) AS {element}) AS {element}_of"  # a bare UNNEST is far slower
    any_element = "len(list_filter({list}, lambda {element}: {test})) > 0"
    any_element_by_query = "EXISTS (SELECT 1 FROM (SELECT UNNEST({list}) AS {element}) WHERE {test})"
    list_or_null = "COALESCE({0}, [NULL])"
    json_field = "json_extract({value}, {path})"
    json_text = "json_extract_string({0}, '$')"
    json_list = "CASE WHEN json_type({0}) = 'ARRAY' THEN json_extract({0}, '$[*]') END"

    describe = declared_types = "DESCRIBE SELECT * FROM {table}"
    type_of = "SELECT typeof(({query} LIMIT 0))"
    begin = "BEGIN TRANSACTION READ ONLY"
    set_zone = "SET SESSION TimeZone = {zone}"

    splits_distinct = True
    by_bytes = "{} COLLATE C"
    key_bit = "1::UBIGINT << ({} & 63)::UBIGINT"
    distinct_of_few = "COALESCE(list_unique(list({})), 0)"  # each DISTINCT takes 1.5 ms to set up
    grouping_sets = True
    most_first = "row(-{count}, {value})"  # with one key it keeps a heap, and sorts nothing
    is_padded = (  # its TRIM also takes the spaces that ASCII lacks
        "CASE WHEN strlen({0}) = length({0}) THEN starts_with({0}, ' ') OR ends_with({0}, ' ') "
        "ELSE length(trim({0})) < length({0}) END"
    )
    # It works on a column's dictionary, which IN and list_contains do not.
    in_few_texts = "list_position([{texts}], {value}) IS NOT NULL"
    prunes_or = False

    # Writing. It has neither cascades nor triggers.
    types = {**WritableDialect.types, "text": "VARCHAR", "unknown": "VARCHAR"}
    runs_reader_sql = True
    wide_decimal = "DECIMAL(38, 6)"
    text_list = "VARCHAR[]"
    text_list_of_json = "CAST(CAST({} AS JSON) AS VARCHAR[])"
    nested_as_text = "to_json({})"
    begin_write = ("SET SESSION TimeZone = {zone}", "BEGIN")
    find = (
        "SELECT table_schema, table_name, table_comment, table_type = 'VIEW' FROM information_schema.tables "
        "WHERE lower(table_name) = lower({name}) AND table_catalog = current_database() "
        "AND lower(table_schema) = lower(CASE WHEN {schema} IN ('', current_database()) "
        "THEN current_schema() ELSE {schema} END)"
    )
    views_on = "SELECT view_name FROM duckdb_views() WHERE NOT internal AND instr(lower(sql), lower({name}))"
    holds_types = "SELECT 1 FROM duckdb_indexes() WHERE table_name = {name}"
    indexes_and_triggers = (
        "SELECT sql FROM duckdb_indexes() WHERE table_name = {name} AND database_name = current_database() "
        "AND schema_name = CASE WHEN {schema} = '' THEN current_schema() ELSE {schema} END"
    )

    def locks_file(self, url: URL) -> bool:
        return not (url.database or ":memory:").startswith((":memory:", "md:"))

    def comparable_nested(self, sql: str, sql_type: str) -> str | None:
        if not re.search(r"\b(map\(|json\b)|\[\d+\]", sql_type):
            return None
        from sqlglot import exp

        return self._in_order(sql, exp.DataType.build(sql_type, self.sqlglot))

    def _in_order(self, sql: str, of: "DataType", depth: int = 0) -> str:
        """A nested value with the keys of its maps in order, at any depth."""
        item = f"sc_item_{depth}"
        if of.is_type("json"):
            return f"json({sql})"  # only without its spaces, since a lambda can hold no subquery
        if of.is_type("array", "list"):
            return f"list_transform({sql}, lambda {item}: {self._in_order(item, of.expressions[0], depth + 1)})"
        if of.is_type("map"):
            value = self._in_order(f"{item}['value']", of.expressions[1], depth + 1)
            return f"list_transform(list_sort(map_entries({sql})), lambda {item}: row({item}['key'], {value}))"
        if of.is_type("struct"):
            fields = (
                f"{self.quote(field.name)} := "
                + self._in_order(f"{sql}[{self.literal(field.name)}]", field.args["kind"], depth)
                for field in of.expressions
            )
            return f"CASE WHEN {sql} IS NOT NULL THEN struct_pack({', '.join(fields)}) END"
        return sql

    def from_spark(self, node: "Expr") -> "Expr | None":
        from sqlglot import exp

        from streamcheck.engines import spark_gaps as gaps

        if type(node) is exp.Quantile:  # Spark's interpolates
            return gaps.call("QUANTILE_CONT", node.this, node.args["quantile"])
        return gaps.whole_part(node) or gaps.text_compared(node) or gaps.zero_start(node) or gaps.escaped_like(node)

    def bulk_insert(self, conn: WriteConnection, rows: BulkRows) -> int:
        def spell(target: Column, sql: str, own_type: str) -> str:
            return as_json(sql, own_type) if target.kind == "text" and is_nested(own_type) else sql

        return conn.change(f"INSERT INTO {rows.into} {rows.select(spell, rows.source)}")


def is_nested(own_type: str) -> bool:
    return own_type.endswith("]") or own_type.startswith(("STRUCT", "MAP"))


def as_json(sql: str, own_type: str) -> str:
    """A nested value, for an engine that has no such type. JSON has no NaN or Infinity, so they go in quotes."""
    if not re.search(r"\b(DOUBLE|FLOAT)\b", own_type):
        return f"to_json({sql})"
    pieces = rf"""regexp_extract_all(to_json({sql}), '"(?:[^"\\]|\\.)*"|-?Infinity|NaN|[^"]')"""
    quoting = """lambda piece: if(piece IN ('NaN', 'Infinity', '-Infinity'), '"' || piece || '"', piece)"""
    is_odd = f"regexp_matches(to_json({sql}), 'NaN|Infinity')"
    return f"if({is_odd}, array_to_string(list_transform({pieces}, {quoting}), ''), CAST(to_json({sql}) AS VARCHAR))"


DUCKDB = DuckDB("duckdb")
