"""The values that a cast would silently change: by rounding them, or by cutting them short."""

import re

from streamcheck.engines.catalogue import NESTED, NUMERIC, TEMPORAL, Column
from streamcheck.engines.column_types import decimal_size

FLOAT_DIGITS = 15
"""A float gives back any number of this many digits."""


def holds_all(target: Column, column: Column) -> bool:
    wanted = target.type.lower()
    return column.type.lower() == wanted or (column.kind == "float" and "double" in wanted)


def cast_loss(column: Column, target: Column, *, rounds: bool, any_number: str | None) -> str | None:
    """See `WritableDialect.loss`. An engine that has no type for `any_number` must have TRY_CAST."""
    if holds_all(target, column):
        return None
    value, cast = column.sql, "CAST" if any_number else "TRY_CAST"
    if column.family in NESTED and target.family in NESTED:
        return f"{cast}({cast}({value} AS {target.type}) AS {column.type}) IS DISTINCT FROM {value}"
    if column.kind in TEMPORAL and target.kind in TEMPORAL:
        return _time_loss(column, target)
    if column.kind == "text" and target.kind in TEMPORAL:  # the server's settings would decide which is the month
        return f"CAST({value} AS TEXT) ~ '^ *[0-9]{{1,2}}[/.-][0-9].*'"
    if column.kind in NUMERIC and target.kind == "boolean":
        return f"{value} NOT IN (0, 1)"
    exact = any_number or ("DECIMAL(38, 18)" if column.kind == "text" else column.type)
    if target.kind == "float" and column.kind in ("integer", "decimal", "text"):
        # Through text, since the engines' own casts between floats and decimals are inexact.
        printed = f"CAST(CAST(CAST({value} AS TEXT) AS {target.type}) AS TEXT)"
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
        # A printed float may lose its noise: 0.30000000000000004.
        error = f"CAST(ABS(CAST({value} AS {exact}) - CAST({value} AS {target.type})) AS DOUBLE PRECISION)"
        return f"{error} > LEAST(1e-9, ABS(CAST({value} AS DOUBLE PRECISION)) * 1e-15)"
    return None


def _time_loss(column: Column, target: Column) -> str | None:
    value, digits, losses = column.sql, _second_digits(target), []
    if target.kind == "date":
        return None if column.kind == "date" else f"CAST({value} AS DATE) <> {value}"
    if (column.kind, target.kind) == ("timestamptz", "timestamp"):  # when clocks go back, an hour comes twice
        losses.append(f"CAST(CAST({value} AS TIMESTAMP) AS {column.type}) <> {value}")
    if digits < (own_digits := _second_digits(column)):
        unit, unit_digits = ("NANOSECOND({})", 9) if own_digits > 6 else ("EXTRACT(MICROSECONDS FROM {})", 6)
        losses.append(f"CAST({unit.format(value)} AS BIGINT) % {10 ** (unit_digits - digits)} <> 0")
    return " OR ".join(losses) or None


def _second_digits(moment: Column) -> int:
    """How many digits of a second it keeps."""
    sql_type = moment.type.lower()
    if found := re.search(r"\((\d+)\)", sql_type):
        return int(found[1])
    return {"date": -1, "timestamp_s": 0, "timestamp_ms": 3, "timestamp_ns": 9}.get(sql_type, 6)
