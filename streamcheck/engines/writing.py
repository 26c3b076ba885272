"""How the engines that steps can write to differ. Each of them can roll back a CREATE or a DROP."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sqlalchemy import URL

from streamcheck.steps.errors import StepError

if TYPE_CHECKING:
    from streamcheck.engines.catalogue import Kind

MARK = "Made by streamcheck"
"""The comment on a table that a step created, and may therefore reshape."""

_TYPES: "dict[Kind, str]" = {
    "text": "TEXT",
    "unknown": "TEXT",
    "other": "TEXT",
    "integer": "BIGINT",
    "decimal": "NUMERIC",
    "float": "DOUBLE PRECISION",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMP WITH TIME ZONE",
}


@dataclass(frozen=True)
class Engine:
    name: str
    types: "Mapping[Kind, str]"
    placeholder: str
    """A bound value, by its number."""
    begin: tuple[str, ...]
    """Starts a write in the time {zone}."""
    find: str
    """The (schema, name, comment, is a view) of the table {name} in {schema}, or else where the engine looks."""
    describe: str
    """The (column, type) rows of {table}, or as literals of {quoted} or {name}."""
    create: tuple[str, ...] = ("CREATE TABLE {table} ({columns})", f"COMMENT ON TABLE {{table}} IS '{MARK}'")
    default_schema: str = "SELECT current_schema()"
    has_schema: str | None = "SELECT 1 FROM information_schema.schemata WHERE schema_name = {schema}"
    lock: str | None = None
    """Keeps other writers of the table {name} waiting. Without it, a process runs one write at a time."""
    analyze: str | None = None
    """Gives the planner the statistics of a {table} that was just filled."""
    has_views: str | None = None
    """A row if a view holds the columns of the table {quoted} in place."""
    views_on: str | None = None
    """The names of the views that read the table {quoted}, or whose SQL has its {name}."""
    holds_types: str | None = None
    """A row if something keeps the types of the table {quoted}, or {name}, from being changed."""
    server: str | None = None
    """What tells this database from all others, and last the schema in which it finds the table {quoted}."""
    is_furnished: str | None = None
    """A row if the table {quoted} has grants, indexes or the like, for whose sake it is altered and not dropped."""
    indexes_and_triggers: str | None = None
    """The statements that give the table {name} in {schema} its indexes and triggers back after a DROP."""
    insert: str = "INSERT INTO"
    update: str = "UPDATE"
    matches: str = "{} ~ {}"
    differs: str = "{} IS DISTINCT FROM {}"
    enforces_types: bool = True
    longest_name: int | None = None
    """How many bytes of a name the engine keeps."""


_POSTGRESQL_VIEWS = (
    "SELECT DISTINCT relname FROM pg_depend JOIN pg_rewrite ON pg_rewrite.oid = objid JOIN pg_class "
    "ON pg_class.oid = ev_class WHERE refobjid = to_regclass({quoted}) AND classid = 'pg_rewrite'::regclass"
)

_ENGINES = {
    "postgresql": Engine(
        "postgresql",
        _TYPES,
        placeholder="${}",
        begin=(
            # At a stricter level the snapshot would date from before the wait for the lock.
            "BEGIN ISOLATION LEVEL READ COMMITTED",
            "SET LOCAL TIME ZONE {zone}",
            # If this machine vanishes, the server would otherwise keep its locks for two hours.
            "SET LOCAL tcp_keepalives_idle = 30",
            "SET LOCAL tcp_keepalives_interval = 10",
            "SET LOCAL tcp_keepalives_count = 3",
        ),
        find=(
            "SELECT nspname, relname, obj_description(pg_class.oid, 'pg_class'), relkind IN ('v', 'm') "
            "FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace "
            "WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND lower(relname) = lower({name}) "
            "AND CASE {schema} WHEN '' THEN pg_table_is_visible(pg_class.oid) ELSE lower(nspname) = lower({schema}) END"
        ),
        describe=(
            "SELECT attname, CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) "
            "ELSE format_type(atttypid, atttypmod) END FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid "
            "WHERE attrelid = to_regclass({quoted}) AND attnum > 0 ORDER BY attnum"
        ),
        has_schema="SELECT 1 FROM pg_namespace WHERE nspname = {schema}",
        # Unlike LOCK TABLE, this works before the table exists.
        lock="SELECT pg_advisory_xact_lock(hashtext('streamcheck'), hashtext({name}))",
        analyze="ANALYZE {table}",
        has_views=_POSTGRESQL_VIEWS,
        views_on=_POSTGRESQL_VIEWS,
        holds_types=_POSTGRESQL_VIEWS,
        server=(
            "SELECT current_database(), pg_postmaster_start_time(), coalesce((SELECT relnamespace::regnamespace::text "
            "FROM pg_class WHERE oid = to_regclass({quoted})), quote_ident(current_schema()))"
        ),
        is_furnished=(
            "SELECT 1 FROM pg_class WHERE oid = to_regclass({quoted}) AND (relacl IS NOT NULL OR relrowsecurity "
            "OR pg_get_userbyid(relowner) <> current_user OR relkind <> 'r' "
            "OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = pg_class.oid AND attacl IS NOT NULL) "
            "OR EXISTS (SELECT FROM pg_depend WHERE refobjid = pg_class.oid AND deptype <> 'i'))"
        ),
        longest_name=63,
    ),
    "duckdb": Engine(
        "duckdb",
        _TYPES | {"text": "VARCHAR", "unknown": "VARCHAR"},
        placeholder="${}",
        begin=("SET SESSION TimeZone = {zone}", "BEGIN"),
        find=(
            "SELECT table_schema, table_name, table_comment, table_type = 'VIEW' FROM information_schema.tables "
            "WHERE lower(table_name) = lower({name}) AND table_catalog = current_database() "
            "AND lower(table_schema) = lower(CASE WHEN {schema} IN ('', current_database()) "
            "THEN current_schema() ELSE {schema} END)"
        ),
        describe="DESCRIBE SELECT * FROM {table}",
        views_on="SELECT view_name FROM duckdb_views() WHERE NOT internal AND instr(lower(sql), lower({name}))",
        holds_types="SELECT 1 FROM duckdb_indexes() WHERE table_name = {name}",
        indexes_and_triggers=(
            "SELECT sql FROM duckdb_indexes() WHERE table_name = {name} AND database_name = current_database() "
            "AND schema_name = CASE WHEN {schema} = '' THEN current_schema() ELSE {schema} END"
        ),
    ),
    "sqlite": Engine(
        "sqlite",
        _TYPES,
        placeholder="?{}",
        begin=("BEGIN IMMEDIATE",),
        find=(
            "SELECT 'main', name, sql, type = 'view' FROM sqlite_master WHERE type IN ('table', 'view') "
            "AND lower(name) = lower({name})"
        ),
        describe="SELECT name, type FROM pragma_table_info({name})",
        create=(f"CREATE TABLE {{table}} (/* {MARK} */ {{columns}})",),
        default_schema="SELECT 'main'",
        has_schema=None,
        indexes_and_triggers=(
            "SELECT sql FROM sqlite_master WHERE type IN ('index', 'trigger') AND lower(tbl_name) = lower({name}) "
            "AND sql IS NOT NULL"
        ),
        views_on="SELECT name FROM sqlite_master WHERE type = 'view' AND instr(lower(sql), lower({name}))",
        # A table's own ON CONFLICT clause could delete another date's row, or drop the new one.
        insert="INSERT OR ABORT INTO",
        update="UPDATE OR ABORT",
        matches="{} REGEXP {}",
        differs="{} IS NOT {}",
        enforces_types=False,
    ),
}


def refuse_path(into: str) -> str:
    """An engine would take it for the odd name of a table, and nobody would get a file."""
    if re.search(r"[/\\]|\.(parquet|csv|tsv|json|jsonl|ndjson|txt|xlsx|gz|zst)$", re.sub(r'"[^"]*"', "_", into), re.I):
        raise StepError("`into` is a path, and steps write only to tables: use a `job`, or quote a table's odd name")
    return into


def engine_of(connection: str, url: URL) -> Engine:
    name = url.get_backend_name()
    if name not in _ENGINES:
        raise StepError(
            f"connection '{connection}' is {name}, and load, transform and merge write only to PostgreSQL, DuckDB "
            "and SQLite, where a failure can be rolled back whole; use a job to write there"
        )
    if name == "postgresql" and url.drivername not in ("postgresql", "postgresql+psycopg"):
        raise StepError(f"connection '{connection}': steps need psycopg 3, so start its URL with postgresql://")
    return _ENGINES[name]
