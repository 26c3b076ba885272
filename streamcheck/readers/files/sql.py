"""Column names and values, as the DuckDB SQL that reads files has them."""

import glob
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

ROWS = "\0rows"
"""Stands for the files' rows in a statement."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str | None) -> str:
    return "NULL::VARCHAR" if text is None else "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def literals(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"


def path_list(paths: Iterable[Path | str]) -> str:
    """DuckDB takes every path for a glob, so one with brackets has to be escaped."""
    return literals(glob.escape(str(path)) for path in paths)


def column_types(types: Mapping[str, str]) -> str:
    return "{" + ", ".join(f"{literal(name)}: {literal(type_name)}" for name, type_name in types.items()) + "}"


def trimmed(text: str) -> str:
    """Without the spaces around it, and NULL if nothing is left. `trim` is slow, so values that need none avoid it."""
    needs_none = f"{text} BETWEEN '!' AND '~' AND NOT suffix({text}, ' ') AND NOT suffix({text}, chr(160))"
    return f"CASE WHEN {needs_none} THEN {text} ELSE nullif(trim({text}), '') END"


def same_column(name: str, known: Iterable[str]) -> str | None:
    """The one of `known` that `name` means: itself, or else itself in another letter case or with _ for a space."""
    names = list(known)
    for fold in (str, str.casefold, lambda text: re.sub(r"[\s_]+", "_", text.strip().casefold())):
        matches = [candidate for candidate in names if fold(candidate) == fold(name)]
        if len(matches) == 1:
            return matches[0]
    return None
