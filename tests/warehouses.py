"""A scratch database on any engine, and projects that check it."""

import json
import uuid
from contextlib import closing
from pathlib import Path

from sqlalchemy import NullPool, create_engine, make_url

import streamcheck
from streamcheck.engines.dialects import dialect_named
from streamcheck.engines.dialects.duckdb import DUCKDB_SETTINGS

DAY = "2026-03-14"

# Where an engine spells a type its own way.
_TYPES = {
    "postgresql": {"double": "DOUBLE PRECISION"},
    "sqlite": {"timestamptz": "TIMESTAMP"},
    "mariadb": {"timestamp": "DATETIME(6)", "timestamptz": "TIMESTAMP(6) NULL", "text": "VARCHAR(400)"},
    "trino": {"text": "VARCHAR", "timestamp": "TIMESTAMP(6)", "timestamptz": "TIMESTAMP(6) WITH TIME ZONE"},
}


class Warehouse:
    def __init__(self, url, folder: Path):
        self.url = url
        self.folder = folder
        backend = make_url(url).get_backend_name()
        self.engine = "mariadb" if backend == "mysql" else backend
        self.dialect = dialect_named(backend)
        arguments = {"config": dict(DUCKDB_SETTINGS)} if backend == "duckdb" else {}
        self._engine = create_engine(url, poolclass=NullPool, connect_args=arguments)

    def execute(self, *statements):
        """Runs and commits them, and returns the last one's rows."""
        with closing(self._engine.raw_connection()) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
                rows = [tuple(row) for row in cursor.fetchall()] if cursor.description else []
            connection.commit()
        return rows

    def create(self, table, columns, rows=()):
        """Makes or replaces a table. `columns` maps names to types, such as text, bigint, double, date, timestamp."""
        quote, spelled = self.dialect.quote, _TYPES.get(self.engine, {})
        definitions = ", ".join(f"{quote(name)} {spelled.get(kind.lower(), kind)}" for name, kind in columns.items())
        drop, create = f"DROP TABLE IF EXISTS {quote(table)}", f"CREATE TABLE {quote(table)} ({definitions})"
        self.execute(drop, create, *self._inserts(table, rows))

    def insert(self, table, rows):
        self.execute(*self._inserts(table, rows))

    def _inserts(self, table, rows):
        values = ", ".join(f"({', '.join(map(self.dialect.literal, row))})" for row in rows)
        return [f"INSERT INTO {self.dialect.quote(table)} VALUES {values}"] if values else []

    def config(self, datasets, **settings):
        """Writes a config whose only connection is this database, and returns its path."""
        path = self.folder / f"streamcheck-{uuid.uuid4().hex[:8]}.yaml"
        config = {"connections": {"warehouse": self.url}, "datasets": datasets, **settings}
        path.write_text(json.dumps(config, indent=1, default=str, ensure_ascii=False))
        return path

    def load(self, datasets, **settings):
        return streamcheck.load(self.config(datasets, **settings))

    def check(self, *checks, date=DAY, **dataset):
        """Checks one date of the table `t`, unless `dataset` says otherwise."""
        settings = {"table": "t", "checks": list(checks), **dataset}
        with self.load({"t": {key: value for key, value in settings.items() if value is not None}}) as project:
            return project.check("t", date)


def own_items(run):
    """A run's items without the built-in one."""
    return [item for item in run.checks if item.name != "not_empty"]


def statuses(run):
    return [item.status for item in own_items(run)]
