"""Telling which columns may be about people. Rules are shared and committed, so such values stay out of them."""

from streamcheck.runs.recommend.profile import ColumnProfile
from streamcheck.values import identifying

HIDE_VALUES = ' with hideValues = "true"'

_MANY_TEXTS = 20


def looks_personal(column: ColumnProfile) -> bool:
    if column.private or (column.kind == "text" and any(map(identifying.may_identify, column.counts))):
        return True
    has_values = column.kind in ("text", "integer", "number")
    return column.kind != "boolean" and identifying.looks_personal(column.name, column.counts if has_values else ())


def may_hold_anything(column: ColumnProfile) -> bool:
    """A token may stand for a person, and free text may name one, whatever the sample had."""
    if column.kind != "text":
        return column.kind == "token"
    # Counted by value, since most rows may hold one stock phrase.
    one_offs = sum(" " in value and count == 1 for value, count in column.counts.items())
    is_mostly_distinct = 2 * len(column.counts) > len(column.values)
    sentences = sum(" " in value for value in column.counts)
    return 2 * sentences > len(column.counts) and (is_mostly_distinct or one_offs >= _MANY_TEXTS)
