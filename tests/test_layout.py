"""Each engine is one module in streamcheck/engines/dialects, and no other code knows it by name."""

import ast
import re
import subprocess
import sys
import textwrap
from fnmatch import fnmatch
from pathlib import Path

import pytest

import streamcheck
from streamcheck.engines import dialects
from streamcheck.engines.dialects import dialect_named, driver_named, engine_names
from tests.warehouses import DAY, Warehouse, own_items

SOURCE = Path(streamcheck.__file__).parent
OTHER_NAMES = ["postgres", "psycopg", "pg_", "tsql", "sql server", "oracle", "athena", "clickhouse"]
# Where a name may stand outside `engines`, and why.
ALLOWED = {
    "sqlite|postgres|psycopg|pg_": ["store/*", "config/model.py"],  # the store's two databases
    "duckdb": ["readers/*", "steps/*"],  # it reads files, for checks and for loads
    "sqlite|duckdb|postgres": ["config/connections.py"],  # URLs are completed before any engine is imported
    "sqlite|duckdb": ["cli/demo.py", "cli/init.py"],  # they make a sample warehouse
}


def code_of(path):
    """Its names, short texts and SQL, each with its line. A comment or a sentence for users may name a vendor."""
    for node in ast.walk(ast.parse(path.read_text())):
        for _, value in ast.iter_fields(node):
            if isinstance(value, str) and (len(value.split()) < 5 or "SELECT " in value):
                yield getattr(node, "lineno", 0), value


def test_no_vendor_is_named_outside_engines():
    vendors = re.compile("|".join([*engine_names(), *OTHER_NAMES]))
    found = []
    for path in SOURCE.rglob("*.py"):
        name = path.relative_to(SOURCE).as_posix()
        allowed = [words for words, places in ALLOWED.items() if any(fnmatch(name, place) for place in places)]
        for line, text in () if name.startswith("engines/") else code_of(path):
            words = vendors.findall(text.lower())
            found += [f"{name}:{line}: {word}" for word in words if not any(re.match(each, word) for each in allowed)]
    assert not found, "\n".join(found)


def test_shared_code_asks_no_dialect_for_its_name():
    """The store, which has SQLAlchemy's dialects and not ours, may."""
    asking = re.compile(r"(dialect\.(name|sqlglot)|get_backend_name\(\))( [=!]=| (not )?in [(\[{]|\.startswith)")
    shared = (path for path in SOURCE.rglob("*.py") if path.parent.name not in ("dialects", "store"))
    assert [str(path) for path in shared if asking.search(path.read_text())] == []


NEW_ENGINE = '''
    """SQLite under another name, with a function that it lacks."""

    from streamcheck.engines.dialects import Dialect
    from streamcheck.engines.drivers import Driver


    class ToyDriver(Driver):
        def create_engine(self, url, use, **options):
            url = url.set(drivername="sqlite")
            return super().create_engine(url, use, connect_args={"check_same_thread": False}, **options)


    class Toy(Dialect):
        sqlglot = "sqlite"
        driver = ToyDriver()
        length = "(100 + LENGTH({}))"
        describe = "SELECT name, type FROM pragma_table_info({name})"


    TOY = Toy("toy")
'''


@pytest.fixture
def toy_engine(tmp_path, monkeypatch):
    (tmp_path / "toy.py").write_text(textwrap.dedent(NEW_ENGINE))
    monkeypatch.setattr(dialects, "__path__", [*dialects.__path__, str(tmp_path)])
    yield
    sys.modules.pop(f"{dialects.__name__}.toy", None)
    dialect_named.cache_clear()
    driver_named.cache_clear()


def test_a_new_engine_is_one_file(toy_engine, tmp_path):
    warehouse = Warehouse(f"sqlite:///{tmp_path}/toy.db", tmp_path)
    warehouse.create("t", {"ds": "text", "name": "text"}, [(DAY, "ann"), (DAY, None), ("2026-03-13", "bob")])
    warehouse.url = f"toy:///{tmp_path}/toy.db"
    rules = """Rules = [RowCount = 2, IsComplete "name", ColumnLength "name" = 103 where "name is not null"]"""
    run = warehouse.check({"type": "dqdl", "rules": rules})
    assert [item.status for item in own_items(run)] == ["pass", "fail", "pass"]
    with pytest.raises(streamcheck.ConfigError, match="is toy, and load, transform and merge write only to"):
        warehouse.check(before=[{"load": "rows.csv", "into": "t"}])


def test_a_check_imports_no_other_engine_and_no_other_driver(sqlite):
    sqlite.create("t", {"ds": "text"}, [(DAY,)])
    script = (
        f"import sys, streamcheck; streamcheck.load(sys.argv[1]).check('t', '{DAY}');"
        "print(*(name for name in sys.modules if '.' not in name or name.startswith('streamcheck.engines.dialects.')))"
    )
    command = [sys.executable, "-c", script, sqlite.config({"t": {"table": "t"}})]
    imported = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    # DuckDB's module says how rows are loaded into the others.
    assert {name.rpartition(".")[2] for name in imported if "." in name} == {"sqlite", "duckdb"}
    assert not imported & {"duckdb", "psycopg", "pymysql", "trino", "sqlglot"}
