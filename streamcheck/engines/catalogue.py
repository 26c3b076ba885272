"""Looking up tables and their columns, so that names resolve whatever their case or quoting."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, TypeVar

from streamcheck.engines.database import Database, Statement
from streamcheck.engines.dialects import Dialect
from streamcheck.engines.errors import MeasureError, NoColumn, NoTable, TimedOut, Unavailable
from streamcheck.values.errors import did_you_mean
from streamcheck.values.time_limit import TimeLimit

T = TypeVar("T")
Kind = Literal["integer", "decimal", "float", "text", "boolean", "date", "timestamp", "timestamptz", "other", "unknown"]
Use = Literal["text", "identity", "number"]
NUMERIC: tuple[Kind, ...] = ("integer", "decimal", "float")
TEMPORAL: tuple[Kind, ...] = ("date", "timestamp", "timestamptz")
NESTED = ("array", "map", "struct")

MAX_COLUMNS = 100_000
# Each matches whole words, since a user's own type may be called `date_parts` or `realm`.
_KINDS: list[tuple[Kind, str]] = [
    ("other", r".*\]$"),
    ("timestamptz", r"timestamp.*with time zone|timestamp_?l?tz|datetimeoffset"),
    ("timestamp", r"timestamp(_?ntz|_[mn]?s)?|(small)?datetime\d*"),
    ("date", r"date(32)?"),
    ("boolean", r"bool(ean)?|tinyint\(1\)"),
    ("integer", r"(unsigned |u)?(tiny|small|medium|big ?|huge|byte)?int(eger|\d+)?"),
    ("decimal", r"numeric|decimal\d*|number|bignumeric"),
    ("float", r"float\d*|double(_precision)?|real"),
    ("text", r"n?(var)?char(acter|2)?|bpchar|(tiny|medium|long|n|collated |(.*\.)?ci)?text|string|enum\d*|name|n?clob"),
]
_FAMILIES = {
    "array": r".*\]$|array",
    "map": r"map",
    "struct": r"struct|row",
    "json": r"jsonb?",
    "bytes": r"bytea|(tiny|medium|long)?blob|(var)?binary|bytes",
    "uuid": r"uuid|uniqueidentifier",
    "time": r"time(tz|_ns)?",
    "interval": r"interval",
}
_PART = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|\[[^\]]+\]|[^."`\[\]()]+'
_MISSING = re.compile(r"(does not|doesn't) exist|not found|NOT_FOUND", re.IGNORECASE)


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """As the engine spells it, and in a `Relation` that was looked up, in lower case. Empty if it does not say."""
    kind: Kind
    sql: str

    @property
    def family(self) -> str:
        """The kind; or within "other", a name such as "array" or "json", and failing that the type."""
        if self.kind != "other":
            return self.kind
        return _first_match(_FAMILIES.items(), self.type.lower()) or self.type


@dataclass(frozen=True, eq=False)
class Relation:
    """Something to select from. Its `columns` are None if the database was not asked."""

    sql: str
    label: str
    dialect: Dialect
    columns: tuple[Column, ...] | None
    sql_without_copies: str | None = None
    """In files, `sql` has further columns for `read_as`."""

    @property
    def sql_for_users(self) -> str:
        """For SQL that may select `*`, which must find only `columns`."""
        return self.sql_without_copies or self.sql

    def find(self, written: str) -> Column | None:
        """The column that a user means by `written`."""
        bare = unquoted(written)
        if self.columns is None:
            return Column(bare, "", "unknown", self.dialect.quote(bare))
        matches = self._by_folded_name.get(written.casefold()) or self._by_folded_name.get(bare.casefold(), [])
        exact = [column for column in matches if column.name in (written, bare)]
        if len(matches) > 1 and not exact:
            raise MeasureError(f"'{written}' could be {' or '.join(column.sql for column in matches)}")
        return next(iter(exact or matches), None)

    def column(self, written: str) -> Column:
        if column := self.find(written):
            return column
        refuse_misspelt(unquoted(written), self.columns or ())
        hint = did_you_mean(unquoted(written), [column.name for column in self.columns or ()])
        raise NoColumn(f"{self.label} has no column '{written}'{hint}")

    def read_as(self, written: str, use: Use) -> Column:
        """The column for its spelling, for telling values apart, or for arithmetic. These differ only in files."""
        return self.column(written)

    @cached_property
    def compiled(self) -> dict[str, Sequence[str]]:
        """The expressions of undated metrics, by key."""
        return {}

    @cached_property
    def misread_names(self) -> dict[str, str]:
        """Columns that the engine would not find by their bare name: folded name to quoted."""
        fold = self.dialect.fold
        alone = (columns[0] for columns in self._by_folded_name.values() if len(columns) == 1)
        return {fold(column.name): column.sql for column in alone if fold(column.name) != column.name}

    @cached_property
    def _by_folded_name(self) -> dict[str, list[Column]]:
        found: dict[str, list[Column]] = {}
        for column in self.columns or ():
            found.setdefault(column.name.casefold(), []).append(column)
        return found


def refuse_misspelt(name: str, columns: Sequence[Column]) -> None:
    """For a name that no column has. A nested path, or a comma taken the wrong way, is no fault of the data's."""
    folded = re.sub('[`"]', "", name).casefold()
    for column in columns:
        own = column.name.casefold()
        if folded.startswith((f"{own}.", f"{own}[")) and column.kind in ("other", "unknown"):
            raise MeasureError(
                f"'{name}' is a path into the column '{column.name}', and nested paths are not supported yet; "
                "test it with SQL, or select it in a view"
            )
        if folded in _listed(own):
            raise MeasureError(f"there is no column '{name}'; in a list of columns, put `{column.name}` in backticks")
    if "," in name and set(_listed(folded)) <= {column.name.casefold() for column in columns}:
        apart = " ".join(f'"{part}"' for part in _listed(name))
        raise MeasureError(f"'{name}' is read as one column's name; where a rule takes several, write {apart}")


def _listed(names: str) -> list[str]:
    return [name.strip() for name in names.split(",")] if "," in names else []


def unquoted(name: str) -> str:
    is_quoted = len(name) > 1 and name[0] + name[-1] in ('""', "``", "[]")
    return name[1:-1].replace(name[-1] * 2, name[-1]) if is_quoted else name


def name_parts(written: str, dialect: Dialect) -> list[str] | None:
    """A dotted name's parts as the engine reads them; None if it is no name but, say, a subquery."""
    if not re.fullmatch(rf"({_PART})(\.({_PART}))*", written) or re.search(r"\sjoin\s", written, re.IGNORECASE):
        return None
    parts = [part.strip() for part in re.findall(_PART, written)]
    return [dialect.fold(part) if unquoted(part) == part else unquoted(part) for part in parts]


def may_be_same_table(one: str, other: str, dialect: Dialect) -> bool:
    """With no database to ask: whatever their case and quotes, and taking a name without a schema to be in any."""
    ours, theirs = (reversed(name_parts(name, dialect) or [name]) for name in (one, other))
    return all(left.casefold() == right.casefold() for left, right in zip(ours, theirs, strict=False))


def table_sql(parts: Sequence[str], dialect: Dialect) -> str:
    return ".".join(map(dialect.quote, parts))


def unchecked_relation(written: str, dialect: Dialect) -> Relation:
    """For when the database is not to be asked."""
    parts = name_parts(written, dialect)
    return Relation(table_sql(parts, dialect) if parts else written, written, dialect, None)


def look_up(database: Database, written: str, *time_limits: TimeLimit) -> Relation:
    """Raises NoTable. It asks on every run, since a stale type would give a wrong partition filter."""
    dialect = database.dialect
    parts = name_parts(written, dialect)
    if parts is None:
        return look_up_query(database, written, written, *time_limits)
    columns = _describe(database, parts, time_limits)
    if not columns:
        parts = _in_another_case(database, written, parts, time_limits)
        columns = _describe(database, parts, time_limits)
    if not columns:
        raise NoTable(f"'{database.name}' has no table {written}")
    return _relation(table_sql(parts, dialect), written, dialect, columns)


def look_up_query(database: Database, sql: str, label: str, *time_limits: TimeLimit) -> Relation:
    """For a FROM clause that is not a table's name."""
    describe = database.dialect.describe or ""
    if "SELECT * FROM {table}" in describe:
        rows = database.query(Statement(describe.format(table=sql), MAX_COLUMNS), *time_limits).rows
        return _relation_of_query(sql, label, database.dialect, tuple(row[:2] for row in rows))
    names = database.query(Statement(f"SELECT * FROM {sql} WHERE 1 = 0"), *time_limits).columns
    return _relation_of_query(sql, label, database.dialect, tuple((name, "") for name in names))


def _describe(database: Database, parts: list[str], time_limits: tuple[TimeLimit, ...]) -> tuple[tuple[str, str], ...]:
    dialect, table = database.dialect, table_sql(parts, database.dialect)
    if dialect.describe is None:
        return _reflect(database, parts)

    def columns_by(template: str) -> tuple[tuple[str, str], ...]:
        sql = template.format(table=table, quoted=dialect.literal(table), name=dialect.literal(parts[-1]))
        return tuple(row[:2] for row in database.query(Statement(sql, MAX_COLUMNS), *time_limits).rows)

    try:
        if dialect.quick_describe and table not in database.tables_with_own_types:
            columns = columns_by(dialect.quick_describe)
            if all(spelled for _, spelled in columns):
                return columns
            database.tables_with_own_types.add(table)
        return columns_by(dialect.describe)
    except MeasureError as error:
        # A view whose own table is gone says the same, about another name.
        is_missing = _MISSING.search(str(error)) and parts[-1].casefold() in str(error).casefold()
        if isinstance(error, Unavailable | TimedOut) or not is_missing:
            raise
        return ()


def _reflect(database: Database, parts: list[str]) -> tuple[tuple[str, str], ...]:
    from sqlalchemy import inspect
    from sqlalchemy.exc import NoSuchTableError, SQLAlchemyError

    engine = database.engine
    database.connect(engine).close()
    # SQLAlchemy spells a name that the engine keeps in capitals in small letters.
    restore = engine.dialect.denormalize_name if engine.dialect.requires_name_normalize else str
    try:
        found = inspect(engine).get_columns(parts[-1], ".".join(parts[:-1]) or None)
        return tuple((restore(column["name"]), column["type"].compile(engine.dialect)) for column in found)
    except NoSuchTableError:
        return ()
    except SQLAlchemyError as error:
        raise database.explain_error(error) from None


def _in_another_case(
    database: Database, written: str, parts: list[str], time_limits: tuple[TimeLimit, ...]
) -> list[str]:
    """`parts` as the catalogue spells them."""
    listing = database.dialect.tables.format(name=database.dialect.literal(parts[-1].lower()))
    try:
        rows = database.query(Statement(listing, 1000), *time_limits).rows
    except (Unavailable, TimedOut):
        raise
    except MeasureError:
        return parts  # the engine has no such listing
    wanted = [part.casefold() for part in parts[-2:]]
    spellings = {row[-len(wanted) :] for row in rows if [part.casefold() for part in row[-len(wanted) :]] == wanted}
    if len(spellings) > 1:
        raise MeasureError(f"'{written}' could be {' or '.join(sorted('.'.join(name) for name in spellings))}")
    return [*parts[:-2], *spellings.pop()] if spellings else parts


def _make_relation(sql: str, label: str, dialect: Dialect, columns: tuple[tuple[str, str], ...]) -> Relation:
    typed = ((name, str(spelled).lower()) for name, spelled in columns)
    described = (Column(name, spelled, kind_of(spelled, dialect), dialect.quote(name)) for name, spelled in typed)
    return Relation(sql, label, dialect, tuple(described))


# The same object for as long as a table is unchanged, so that what was compiled for it is kept.
_relation = lru_cache(maxsize=4096)(_make_relation)
_relation_of_query = lru_cache(maxsize=32)(_make_relation)  # each date's files are another query


def kind_of(spelled: str, dialect: Dialect) -> Kind:
    if dialect.timestamp_has_zone and re.fullmatch(r"timestamp(\(\d\))?", spelled):
        return "timestamptz"
    if spelled == "bit" and dialect.booleans == ("0", "1"):  # elsewhere it is a string of bits
        return "boolean"
    return (_first_match(_KINDS, spelled) or "other") if spelled else "unknown"


def _first_match(patterns: Iterable[tuple[T, str]], spelled: str) -> T | None:
    return next((name for name, pattern in patterns if re.match(rf"(?:{pattern})(?![\w.])", spelled)), None)
