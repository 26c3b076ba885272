"""Transforms written in Python: `Table` and `@transform`, calling one outside any run, and finding a step's."""

import functools
import hashlib
import importlib
import inspect
import linecache
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, Self, overload

from pydantic import ValidationError

from streamcheck.config.base import read_text
from streamcheck.config.connections import ConnectionSettings
from streamcheck.config.loader import load_config
from streamcheck.config.steps import TableArgument, TransformStep
from streamcheck.config.templates import render
from streamcheck.engines.database import Database
from streamcheck.engines.dialects import dialect_of
from streamcheck.engines.error_messages import describe
from streamcheck.engines.writing import StoredTable, WriteConnection
from streamcheck.steps.errors import StepError
from streamcheck.steps.queries import Query, TableName, run_query
from streamcheck.steps.replacing import replace_rows
from streamcheck.steps.rows import TableRows
from streamcheck.steps.slices import Slice
from streamcheck.values.errors import StreamcheckError, UsageError, did_you_mean


@dataclass(frozen=True)
class Table(TableName):
    """A table for a transform to read or write. One without a name is temporary.

    `connection` is a SQLAlchemy URL, or the name of a connection in streamcheck.yaml. A temporary table lasts until
    it is closed, nothing refers to it any more, or the process ends.
    """

    _temporary: "_TemporaryTable | None" = field(default=None, repr=False, kw_only=True)

    def rows(self) -> list[dict[str, Any]]:
        """All of the table's rows."""
        with _shared_connection(self).transaction() as conn:
            stored = _resolve(conn, self, None)
            names = [column.name for column in stored.columns]
            return [dict(zip(names, row, strict=True)) for row in conn.rows(f"SELECT * FROM {stored.sql}")]

    def close(self) -> None:
        """Drops the table if it is temporary."""
        if self._temporary:
            self._temporary.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Transform:
    """A function that returns SQL. Calling it runs that SQL, and returns the table that holds the result."""

    def __init__(self, function: Callable[..., Any], connection: str | None = None) -> None:
        self.function = function
        self.connection = connection
        self.name: str = getattr(function, "__name__", "transform")
        functools.update_wrapper(self, function)

    def __call__(self, *args: Any, output_table: Table | str | None = None, **kwargs: Any) -> Table:
        output = Table(output_table) if isinstance(output_table, str) else output_table or Table()
        return _run(self.query(*args, **kwargs), self.name, output)

    def query(self, *args: Any, **kwargs: Any) -> Query:
        """Calls the function, and runs nothing."""
        signature = inspect.signature(self.function)
        given = signature.bind(*args, **kwargs)
        given.apply_defaults()
        arguments = dict(given.arguments)
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments |= arguments.pop(name)
        match self.function(*args, **kwargs):
            case str(sql):
                return Query(sql, arguments, {}, self.connection)
            case (str(sql), Mapping() as parameters):
                return Query(sql, arguments, parameters, self.connection)
            case other:
                raise StepError(
                    f"{self.name} returned {type(other).__name__}, not SQL, or SQL and a dict of parameters"
                )


@overload
def transform(function: Callable[..., Any], /) -> Transform: ...
@overload
def transform(*, connection: str | None = None) -> Callable[[Callable[..., Any]], Transform]: ...
def transform(function: Callable[..., Any] | None = None, /, *, connection: str | None = None) -> Any:
    """Makes a function that returns a SELECT, or a SELECT and a dict of parameters, into a transform.

    In the SQL, `{{ name }}` is a quoted table for a Table or a DataFrame, and a bound value for anything else.
    `connection` is needed only if no table says where to run.
    """
    return Transform(function, connection) if function else functools.partial(Transform, connection=connection)


class _SharedConnection:
    """A connection that stays open for as long as a call or a temporary table needs it."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.conn: WriteConnection | None = None
        self.users = 0
        self.abandoned: list[StoredTable] = []
        self.lock = threading.RLock()

    @contextmanager
    def transaction(self) -> Iterator[WriteConnection]:
        with self.lock:
            self.users += 1
            try:
                self.conn = self.conn or WriteConnection(self.database)
                with self.conn.transaction():
                    yield self.conn
            finally:
                self.release()

    def release(self, table: StoredTable | None = None) -> None:
        """The garbage collector may call this at any moment, so a table is only noted here and dropped later."""
        self.abandoned += [table] if table else []
        with self.lock:
            self.users -= 1
            if self.conn and not self.users:
                self.conn.close()
                self.database.close()
                self.conn, self.abandoned = None, []
            elif self.conn and table is None:
                self._drop_abandoned(self.conn)

    def _drop_abandoned(self, conn: WriteConnection) -> None:
        with suppress(StreamcheckError), conn.plain_errors():  # at worst they go with the connection
            while self.abandoned:
                conn.rows(f"DROP TABLE IF EXISTS {self.abandoned.pop().sql}")


class _TemporaryTable:
    """Keeps a temporary table's connection open."""

    def __init__(self, shared: _SharedConnection, table: StoredTable) -> None:
        self.shared = shared
        self.table = table
        shared.users += 1
        self.close = weakref.finalize(self, shared.release, table)


_shared: weakref.WeakValueDictionary[str, _SharedConnection] = weakref.WeakValueDictionary()
_shared_lock = threading.Lock()


def _run(query: Query, label: str, output: Table) -> Table:
    first = query.first_table
    output = replace(
        output,
        connection=output.connection or query.connection or first.connection,
        database=output.database or first.database,
        schema=output.schema or first.schema,
    )
    shared = _shared_connection(output)
    for table in query.tables:
        at_home = replace(table, connection=table.connection or output.connection)
        if _shared_connection(replace(at_home, database=table.database or output.database)) is not shared:
            raise UsageError(f"{label}: all its tables must be in one database, and {table.name} is in another")
    with shared.transaction() as conn:
        schema = query.default_schema(conn)
        result = run_query(conn, query, label, lambda table: _resolve(conn, table, schema), {})
        output = replace(output, schema=output.schema or schema)
        if not output.name:
            return replace(output, name=result.parts[0], _temporary=_TemporaryTable(shared, result))
        rows = TableRows(conn, result, from_query=True)
        replace_rows(conn, conn.look_up(_full_name(conn, output), to_write=True), rows, Slice())
        conn.rows(f"DROP TABLE {result.sql}")
    return output


def _resolve(conn: WriteConnection, table: TableName, default_schema: str | None) -> StoredTable:
    if isinstance(table, Table) and table._temporary:
        if not table._temporary.close.alive:
            raise StepError(f"the temporary table of {table._temporary.table.label} has been closed")
        return table._temporary.table
    qualified = conn.look_up(_full_name(conn, replace(table, schema=table.schema or default_schema)))
    return qualified if qualified.exists else conn.existing(_full_name(conn, table))


def _full_name(conn: WriteConnection, table: TableName) -> str:
    takes_schema = table.schema and conn.dialect.has_schema and len(conn.parts_of(table.name)) == 1
    return f"{table.schema}.{table.name}" if takes_schema else table.name


def _shared_connection(table: TableName) -> _SharedConnection:
    if isinstance(table, Table) and table._temporary:
        return table._temporary.shared
    name, settings, folder = _connection(table.connection)
    database = Database(name, settings, folder, None if dialect_of(settings.url).is_file else table.database)
    with _shared_lock:
        return _shared.setdefault(database.url.render_as_string(hide_password=False), _SharedConnection(database))


def _connection(written: str | None) -> tuple[str, ConnectionSettings, Path]:
    if written is None:
        raise UsageError("no connection: give one to the first Table, to output_table or to @transform")
    if "://" in written:
        try:
            settings = ConnectionSettings.model_validate(written, context={"folder": Path.cwd()})
        except ValidationError as error:  # its own text would quote the URL, password and all
            raise UsageError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
        return written.partition(":")[0], settings, Path.cwd()
    config = load_config(os.environ.get("STREAMCHECK_CONFIG") or "streamcheck.yaml")
    if written not in config.connections:
        raise UsageError(f"there is no connection '{written}'{did_you_mean(written, config.connections)}")
    return written, config.connections[written], config.folder


def _find_transform(reference: str, folder: Path) -> Transform:
    """`reference` is module:function. A module beside the config is read again when it changes."""
    module_name, name = reference.split(":")
    path = folder / (module_name if module_name.endswith(".py") else f"{module_name}.py")
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # last, so that a file there cannot hide a library
    try:
        module = _run_file(path, path.read_bytes()) if path.is_file() else importlib.import_module(module_name)
    except (Exception, SystemExit) as error:  # noqa: BLE001 - a user's module can raise anything
        raise StepError(f"cannot import {module_name}: {_described(error)}") from None
    if not hasattr(module, name):
        raise StepError(f"{module_name} has no function '{name}'{did_you_mean(name, vars(module))}")
    found = getattr(module, name)
    if not isinstance(found, Transform):
        raise StepError(f"{reference} is not a transform: put @streamcheck.transform above it")
    return found


def _described(error: BaseException) -> str:
    """An error in a user's code, with the line that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    if frames[-1].name == "_bind":  # `inspect` refused the arguments, so none of their code ran
        return f"{type(error).__name__}: {error}"
    theirs = [frame for frame in frames if not frame.filename.startswith(("<", str(Path(__file__).parent)))]
    # Its text may quote rows that the code has read, so only what the user's own file spells out is kept.
    text = describe(error, *linecache.getlines((theirs or frames)[0].filename))
    last = frames[-1]
    return text + (f" ({Path(last.filename).name}:{last.lineno})" if last in theirs else "")


@lru_cache(maxsize=128)
def _run_file(path: Path, source: bytes) -> ModuleType:
    # Named after its path, since two projects in one process may each have a pipelines.py.
    module = ModuleType(f"_streamcheck_{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def written_query(step: TransformStep, folder: Path, variables: dict[str, Any]) -> Query:
    """What the config and its files say of the step's query. It has no SQL if only a function can give that."""
    arguments = {name: _argument(value, variables) for name, value in step.args.items()}
    return Query(read_text(folder / step.transform) if step.is_sql_file else "", arguments)


def query_of(step: TransformStep, folder: Path, variables: dict[str, Any]) -> Query:
    """The step's SQL with its arguments. This calls its function, if it has one."""
    written = written_query(step, folder, variables)
    if step.is_sql_file:
        return written
    function = _find_transform(step.transform, folder)
    try:
        return function.query(**written.arguments)
    except StreamcheckError:
        raise
    except (Exception, SystemExit) as error:  # noqa: BLE001 - a user's function can raise anything
        raise StepError(f"{step.transform} failed: {_described(error)}") from None


def _argument(value: Any, variables: dict[str, Any]) -> Any:
    if isinstance(value, TableArgument):
        return Table(render(value.table, variables), value.connection)
    if isinstance(value, list):
        return [_argument(item, variables) for item in value]
    return render(value, variables) if isinstance(value, str) else value
