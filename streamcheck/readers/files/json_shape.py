"""A regular expression for the JSON rows that add nothing to known types: no key, no other kind and no long number.

It is only ever tried on text that DuckDB has parsed, so it need not tell JSON from what is not.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

_STRING = r'"(?:[^"\\]|\\.)*"'
# At most 12 digits before the point and 17 in all, as json_lines.py takes more for a long number.
_FRACTIONS = "|".join(rf"[1-9]\d{{{more}}}(?:\.\d{{1,{16 - more}}})?" for more in range(12))
_FLOAT = rf"-?(?:{_FRACTIONS}|0(?:\.0*(?:[1-9]\d{{0,16}})?)?|[\d.]+[eE][-+]?\d+)"
_LONGEST = 20_000
"""With a longer pattern, the table of states that makes a search quick may not fit in the memory that it gets."""


class _NoPattern(Exception):
    pass


def may_have_floats(types: Mapping[str, Any]) -> bool:
    return any(re.search("DOUBLE|JSON", str(each)) for each in types.values())


def row_pattern(types: Mapping[str, Any]) -> str | None:
    """`types` are DuckDB's for some of the rows. None if no pattern can prove them."""
    digits = rf"\d{{1,{15 if may_have_floats(types) else 18}}}"
    scalars = {"BOOLEAN": "true|false", "DOUBLE": _FLOAT, "VARCHAR": _STRING, "JSON": "null", '"NULL"': "null"}
    scalars |= {"BIGINT": digits, "HUGEINT": f"-?{digits}"}  # as DuckDB types whole numbers of both signs

    def value(kind: Any, *, is_column: bool = False) -> str:
        if kind.id == "struct":
            return members(kind.children)
        if kind.id == "list":
            item = f"(?:{value(kind.children[0][1])}|null)"
            return rf"\[\s*(?:{item}\s*,\s*)*(?:{item}\s*)?\]"
        if is_column and re.match("UUID|DATE|TIME", str(kind)):  # a column of these is read as text
            return _STRING
        if str(kind) not in scalars:
            raise _NoPattern
        return scalars[str(kind)]

    def members(fields: Iterable[tuple[str, Any]], *, are_columns: bool = False) -> str:
        keys: dict[str, list[str]] = defaultdict(list)
        for name, kind in fields:
            spellings = {json.dumps(name), json.dumps(name, ensure_ascii=False)}
            keys[value(kind, is_column=are_columns)] += map(_escaped, sorted(spellings))
        pairs = "|".join(rf"(?:{'|'.join(names)})\s*:\s*(?:{each}|null)" for each, names in keys.items())
        return rf"\{{\s*(?:(?:{pairs})\s*,?\s*)*\}}"

    try:
        pattern = members(types.items(), are_columns=True) + r"\s*"
    except _NoPattern:
        return None
    return pattern if len(pattern) <= _LONGEST else None


def _escaped(text: str) -> str:
    return re.sub(r"[^\w\x80-\U0010ffff]", lambda found: rf"\x{ord(found[0]):02x}", text)
