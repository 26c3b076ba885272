"""The values that a column's type would change without a word: by rounding them, or by cutting them short."""

import re

from streamcheck.engines.catalogue import NUMERIC, TEMPORAL, Column
from streamcheck.steps.errors import StepError

FLOAT_DIGITS = 15
"""A float gives back any number of this many digits."""


def loss(engine: str, column: Column, target: Column, *, rounds: bool = False) -> str | None:
    """The condition, in that engine's SQL, on a value of `column` that `target` would not give back.

    With `rounds`, a decimal column may round to its scale. Floats may always be, as they are inexact anyway.
    """
    value = column.sql
    if column.type.lower() == target.type.lower() or (column.kind == "float" and "double" in target.type.lower()):
        return None
    if engine == "sqlite":
        return _in_sqlite(column, target)
    exact = "NUMERIC" if engine == "postgresql" else "DECIMAL(38, 18)" if column.kind == "text" else column.type
    if target.kind == "float" and column.kind in ("integer", "decimal", "text"):
        # Through text, since the engines' own casts between floats and decimals are inexact.
        printed = f"CAST(CAST(CAST({value} AS TEXT) AS {target.type}) AS TEXT)"
        cast = "CAST" if engine == "postgresql" else "TRY_CAST"
        differs = f"{cast}({printed} AS {exact}) IS DISTINCT FROM {cast}({value} AS {exact})"
        size = decimal_size(column) if column.kind == "decimal" else None
        if size and "double" in target.type.lower():  # most numbers are short, which is quick to see
            return f"CASE WHEN ABS({value}) >= 1e{FLOAT_DIGITS - size[1]} THEN {differs} END"
        return differs
    if target.kind == column.kind == "float" and not rounds:  # a whole number may be an id
        stored = f"CAST(CAST({value} AS {target.type}) AS {column.type})"
        return f"{value} = ROUND({value}) AND ABS({value}) < 1e{FLOAT_DIGITS} AND {stored} <> {value}"
    if target.kind == "integer" and column.kind in ("text", "decimal", "float"):
        number = f"CAST({value} AS {exact})" if column.kind == "text" else value
        return f"{number} <> ROUND({number})"
    size, own_size = decimal_size(target), decimal_size(column) if column.kind == "decimal" else None
    if target.kind == "decimal" and column.kind in ("text", "decimal") and size and not rounds:
        if own_size and own_size[1] <= size[1]:
            return None
        number = f"CAST({value} AS {exact})"
        # A printed float may lose its noise: 0.30000000000000004.
        error = f"CAST(ABS({number} - CAST({value} AS {target.type})) AS DOUBLE PRECISION)"
        return f"{error} > LEAST(1e-9, ABS(CAST({value} AS DOUBLE PRECISION)) * 1e-15)"
    if column.kind in TEMPORAL and target.kind in TEMPORAL and _second_digits(target) < _second_digits(column):
        if engine == "duckdb" and target.kind != "date":
            return f"nanosecond({value}) % {10 ** (9 - _second_digits(target))} <> 0"
        return f"CAST({value} AS {target.type}) <> {value}"
    return None


def _in_sqlite(column: Column, target: Column) -> str | None:
    value = column.sql
    if target.kind == "text":  # it prints a float with 15 digits
        return f"typeof({value}) = 'real' AND CAST(CAST({value} AS TEXT) AS REAL) <> {value}"
    if target.kind in NUMERIC:
        as_type = {"integer": "INTEGER", "decimal": "NUMERIC", "float": "REAL"}[target.kind]
        digits = f"length(trim(replace({value}, '.', ''), '+-0'))"
        too_long = f"typeof({value}) = 'text' AND typeof({value} + 0) = 'real' AND {digits} > {FLOAT_DIGITS}"
        return f"CAST({value} AS {as_type}) <> {value} OR {too_long} AND CAST({value} + 0 AS TEXT) <> {value}"
    return f"{value} IS NOT NULL AND julianday({value}) IS NULL" if target.kind in TEMPORAL else None


def decimal_size(column: Column) -> tuple[int, int] | None:
    """The digits before the point and after it."""
    found = re.search(r"\((\d+)(?:, ?(\d+))?\)", column.type)
    return (int(found[1]) - int(found[2] or 0), int(found[2] or 0)) if found else None


def _second_digits(moment: Column) -> int:
    """How many digits of a second it keeps."""
    sql_type = moment.type.lower()
    if found := re.search(r"\((\d)\)", sql_type):
        return int(found[1])
    return {"date": -1, "timestamp_s": 0, "timestamp_ms": 3, "timestamp_ns": 9}.get(sql_type, 6)


def misfit(label: str, column: Column, target: Column) -> StepError:
    return StepError(
        f"{label} has a value in the column {column.name!r} that the type {target.type.lower()} would change; give the "
        "table's column a type that holds it, or load the column as text with file_options.types"
    )
