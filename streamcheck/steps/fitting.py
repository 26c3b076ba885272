"""Matching incoming rows with a table's columns.

A table that the user defined keeps its types: rows fit them or are refused. One that a step created follows its data.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from streamcheck.engines.catalogue import NESTED, NUMERIC, TEMPORAL, Column
from streamcheck.engines.column_types import decimal_size
from streamcheck.engines.writing import StoredTable, WriteConnection
from streamcheck.readers.files.sql import same_column
from streamcheck.steps.errors import StepError
from streamcheck.steps.rows import Pairs, Rows, TableRows
from streamcheck.steps.slices import Slice

# Text that reads the same as a value of each kind, on every engine.
_PLAIN_PATTERNS = {
    "integer": r"0|-?[1-9][0-9]{0,8}",
    "decimal": r"-?(0|[1-9][0-9]{0,8})(\.[0-9]{1,6})?",
    "date": r"[12][0-9]{3}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)",
}
_UNTYPED = '"NULL"'


@dataclass(frozen=True)
class Fit:
    """A table that is ready for the rows, and which of their columns fills which of its own."""

    table: StoredTable
    pairs: Pairs
    left_out: Sequence[str] = ()
    """Incoming columns that the table has no place for."""

    def unfilled(self, filled_otherwise: Collection[Column]) -> list[str]:
        return [each.name for each in self.table.columns if each not in (*self.pairs, *filled_otherwise)]

    def remarks(self, filled_otherwise: Collection[Column]) -> str:
        """The end of a step's message."""
        unfilled = self.unfilled(filled_otherwise)
        remarks = {"not in the table, so left out": self.left_out, "not given": unfilled}
        return "".join(f"; {what}: {', '.join(names)}" for what, names in remarks.items() if names)


def pair_up(table: Sequence[Column], incoming: Sequence[Column]) -> dict[Column, Column]:
    by_name = {column.name: column for column in table}
    pairs: dict[Column, Column] = {}
    for column in sorted(incoming, key=lambda column: column.name not in by_name):  # exact names choose first
        if (name := same_column(column.name, by_name)) is not None:
            pairs[by_name.pop(name)] = column
    return pairs


def create_for(conn: WriteConnection, table: StoredTable, incoming: Sequence[Column], part: Slice) -> Fit:
    """Makes a table for the incoming columns: a new one, or in place of a step's whose rows are all replaced."""
    old = {column: target for target, column in pair_up(table.columns, incoming).items()}
    columns = [_renewed(conn, old.get(column), column) for column in incoming]
    for name, kind in part.stamp_spec.new_columns().items() if part.stamp_spec else ():
        if same_column(name, [column.name for column in columns]) is None:
            columns.append(conn.column(name, conn.dialect.types[kind]))
    if not table.exists:
        table = conn.create(table, columns)
    elif _shape(columns) != _shape(table.columns):
        table = conn.remake(table, columns)
    return Fit(table, pair_up(table.columns, incoming))


def fit_into(
    conn: WriteConnection,
    table: StoredTable,
    rows: Rows,
    part: Slice,
    staying: str | None = None,
    skipped: Collection[str] = (),
) -> Fit:
    """Fits rows to a table that the user defined, or that keeps the rows for which `staying` holds: in a merge, all.

    The source has the `skipped` columns, but they are not copied.
    """
    is_merged, staying = staying is None, staying or "1 = 1"
    unsettled = unsettled_columns(conn, table, staying, is_merged=is_merged)
    settled = [each for each in table.columns if not table.ours or (each.kind == "text" and each not in unsettled)]
    incoming = rows.columns(settled)
    pairs = pair_up(table.columns, incoming)
    extra = [column for column in incoming if column not in pairs.values()]
    stamped = part.stamps(conn, table, pairs)
    unfilled = [column for column in table.columns if column not in pairs and column not in stamped]
    unfilled = [column for column in unfilled if not same_column(column.name, skipped)]
    if extra and pairs and table.ours and not is_merged:
        unfilled = _still_in_use(conn, table, unfilled, part, staying)
    if not (pairs or isinstance(rows, TableRows)):  # the names may be a row's values, so none is shown
        raise StepError(
            f"{rows.label} has none of the columns of {table.label}; if it has no header, set file_options.columns"
        )
    if extra and (unfilled or not pairs):  # more likely a renamed column than a new one and a lost one
        raise StepError(
            f"{rows.label} has {_listed(extra)}, which {table.label} does not, and lacks {_listed(unfilled)}; "
            "if that is meant, rename or add the column in the table"
        )
    if table.ours:
        kept, retyped = TableRows(conn, table, staying), {}
        for target, column in pairs.items():
            if target in unsettled:
                new = _narrower(conn, kept, target, column)
            else:
                new = _wider(conn, kept, target, rows, column)
            if new:
                retyped[target] = conn.column(target.name, new)
                if target not in unsettled:
                    kept.require_fit(target, retyped[target])
        table, extra = conn.extend(table, retyped, extra, staying), []
        pairs = pair_up(table.columns, incoming)
        if any(_may_not_fit(column, target) for target, column in pairs.items()):
            pairs = pair_up(table.columns, rows.columns(table.columns))
    elif extra and rows.from_query:
        if part != Slice():
            raise StepError(f"{table.label} has no column {extra[0].name!r}, which {rows.label} gives")
        table, extra = conn.extend(table, {}, extra), []
        pairs = pair_up(table.columns, incoming)
    return Fit(table, pairs, [column.name for column in extra])


def _still_in_use(
    conn: WriteConnection, table: StoredTable, columns: Sequence[Column], part: Slice, staying: str
) -> list[Column]:
    """Those that have a value on the newest date that stays. One that the files dropped earlier was not renamed now."""
    rows = f"{table.sql} WHERE {staying}"
    if columns and part.spec and (date := part.dates(conn, table).column).kind in TEMPORAL:
        rows += f" AND date({date.sql}) = (SELECT date(MAX({date.sql})) FROM {rows})"
    return [column for column in columns if conn.has_any(f"{rows} AND {column.sql} IS NOT NULL")]


def _may_not_fit(column: Column, target: Column) -> bool:
    """Numbers are not read again as the table's kind, which could round them before they are tested."""
    return column.kind != target.kind and not (column.kind in NUMERIC and target.kind in NUMERIC)


def unsettled_columns(
    conn: WriteConnection, table: StoredTable, staying: str = "1 = 1", *, is_merged: bool = False
) -> list[Column]:
    """The columns that may be text only for want of a value, or because of a bad one that has since been replaced.

    What a merge has published as text stays text.
    """
    if not table.ours:
        return []
    is_held = bool(conn.ask(conn.dialect.holds_types, table))

    def may_change(column: Column) -> bool:
        plain = conn.matches(column, "|".join(_PLAIN_PATTERNS.values()))
        first = conn.rows(f"SELECT {plain} FROM {table.sql} WHERE {staying} AND {column.sql} IS NOT NULL LIMIT 1")
        return not first or (bool(first[0][0]) and not is_merged)

    texts = (column for column in table.columns if column.kind == "text" and column.sql not in staying)
    return [column for column in texts if not is_held and may_change(column)]


def _narrower(conn: WriteConnection, kept: TableRows, text: Column, column: Column) -> str | None:
    """The type of the incoming values, if the text that stays in the table is of that type too."""
    if column.kind in ("text", "unknown"):
        return None
    if not conn.has_any(f"{kept.sql} AND {text.sql} IS NOT NULL"):
        return column.type

    def all_are(kind: str) -> bool:
        return not conn.has_any(f"{kept.sql} AND NOT {conn.matches(text, _PLAIN_PATTERNS[kind])}")

    if column.kind in ("integer", "date") and all_are(column.kind):
        return conn.dialect.types[column.kind] if _bytes(column) <= 8 else column.type
    if column.kind not in NUMERIC or not all_are("decimal"):
        return None
    decimal = conn.dialect.wide_decimal
    counts = f"COUNT(DISTINCT {text.sql}) = COUNT(DISTINCT CAST({text.sql} AS {decimal}))"  # 4.1 is not 4.10
    if not conn.rows(f"SELECT {counts} FROM {kept.sql}")[0][0]:
        return None
    return _wider_number(conn, conn.column("", decimal), column) or decimal


def _renewed(conn: WriteConnection, old: Column | None, new: Column) -> Column:
    """The old column's name, and its type if that will do, so that the table need not be made again."""
    if old is None:
        return conn.column(new.name, new.type)
    both_exact = {old.kind, new.kind} <= {"integer", "decimal"}
    if new.kind == "unknown" or (both_exact and not _wider_number(conn, old, new)):
        return old
    return old if old.type.lower() == new.type.lower() else conn.column(old.name, new.type)


def _wider(conn: WriteConnection, kept: Rows, target: Column, rows: Rows, column: Column) -> str | None:
    """The type that a column needs in order to hold both what it has and what is coming, if not its own."""
    if target.kind in NUMERIC and column.kind in NUMERIC:
        return _wider_number(conn, target, column)
    if target.kind in TEMPORAL and column.kind in TEMPORAL[TEMPORAL.index(target.kind) + 1 :]:
        return column.type
    if target.family in NESTED and column.family == target.family and target.type != column.type:
        common = _common_type(conn, _proven_type(kept, target), _proven_type(rows, column))
        return None if common == target.type else common
    if target.kind == "text" or column.kind != "text":
        return None
    if not rows.needs_text(column, target):
        return None
    if _loses_spelling(conn, target) and column.name not in rows.spellings.declared_text:
        raise StepError(
            f"{rows.label} needs text in the column {column.name!r}, whose earlier values are stored as numbers and "
            "may have lost their spelling, as 250.10 does; in the load's file_options.types, give it the type "
            "decimal, or else the type text and then run the earlier dates again"
        )
    return conn.dialect.types["text"]


def _proven_type(rows: Rows, column: Column) -> str:
    """DuckDB reads an empty list or a null field as JSON. With no value there, any other type may take its place."""
    untyped = replace(column, type=re.sub(r"\bJSON(?=[\[,)])", _UNTYPED, column.type))
    return column.type if untyped == column or rows.would_change(column, untyped) else untyped.type


def _common_type(conn: WriteConnection, *nested_types: str) -> str:
    """The engine's own choice for a union of them."""
    union = " UNION ALL ".join(f"SELECT CAST(NULL AS {each})" for each in nested_types)
    [(common,)] = conn.rows(str(conn.dialect.type_of).format(query=union))
    return str(common).replace(_UNTYPED, "JSON")


def _loses_spelling(conn: WriteConnection, column: Column) -> bool:
    """Fractions do, unless their type keeps each value's own number of places."""
    if column.kind != "decimal":
        return column.kind == "float"
    size = decimal_size(column)
    return size[1] > 0 if size else not conn.dialect.any_number


def _wider_number(conn: WriteConnection, old: Column, new: Column) -> str | None:
    if old.kind == new.kind == "float":
        return conn.dialect.types["float"] if _bytes(new) > _bytes(old) else None
    if "float" in (old.kind, new.kind):
        both = conn.column("", conn.dialect.any_number or conn.dialect.types["float"])
        return None if (both.kind, _bytes(both), None) == (old.kind, _bytes(old), decimal_size(old)) else both.type
    if new.kind == "integer" and old.kind == "integer":
        return new.type if _bytes(new) > _bytes(old) else None
    old_size, new_size = decimal_size(old), decimal_size(new) or ((19, 0) if new.kind == "integer" else None)
    if old.kind == "decimal" and not old_size:
        return None  # it takes any number of digits
    if not new_size:
        return new.type
    if old_size and new_size[0] <= old_size[0] and new_size[1] <= old_size[1]:
        return None
    scale = max(new_size[1], old_size[1] if old_size else 0)
    return None if old_size == (38 - scale, scale) else f"DECIMAL(38, {scale})"


def _bytes(number: Column) -> int:
    sizes = {"tiny": 1, "small": 2, "big": 8, "double": 8, "huge": 16}
    return next((size for word, size in sizes.items() if word in number.type.lower()), 4)


def _shape(columns: Sequence[Column]) -> set[tuple[str, str]]:
    return {(column.name, column.type.lower()) for column in columns}


def _listed(columns: Sequence[Column]) -> str:
    return ", ".join(repr(column.name) for column in columns[:5]) + (" and more" if columns[5:] else "") or "nothing"
