"""Telling which columns may be about people. Rules are shared and committed, so such values stay out of them."""

import re

from streamcheck.runs.recommend.profile import ColumnProfile, words_of
from streamcheck.values.identifying import may_identify

HIDE_VALUES = ' with hideValues = "true"'

_PERSONAL_NAME = re.compile(
    r"e?mail|phone|mobile|passport|passw|secret|token|birth|address|street|salary|surname|(first|last|full|nick|user)name"
    r"|postcode|postal|zipcode|licen[cs]e|diagnos"
)
_PERSONAL_WORDS = {"ssn", "sin", "nino", "dob", "ip", "iban", "tel", "fax", "zip", "addr", "login", "pan", "mrn", "pwd"}
_PERSONAL_WORDS |= {"lat", "latitude", "lon", "lng", "long", "longitude", "by", "wage", "income", "fname", "lname"}
# Personal alone or as an identifier (`customer`, `customer_id`), but not as the owner of a trait (`customer_tier`).
_PEOPLE = {"user", "customer", "client", "patient", "employee", "person", "member", "owner", "author", "manager"}
_PEOPLE |= {"agent", "driver", "student", "contact", "assignee", "buyer", "seller", "sender", "recipient", "rep"}
_PEOPLE |= {"account", "card", "household", "doctor", "cashier", "operator", "reviewer", "approver", "salesperson"}
_PEOPLE |= {"analyst", "technician", "engineer", "officer", "clerk", "nurse", "physician", "teacher", "supervisor"}
_PEOPLE |= {"handler", "creator", "editor", "reporter", "requester", "courier", "guest", "passenger", "applicant"}
_THINGS = {"city", "country", "state", "region", "county", "borough", "neighborhood", "district", "zone", "station"}
_THINGS |= {"product", "category", "event", "status", "type", "method", "plan", "store", "brand", "department"}

# PostgreSQL makes `customerid` of an unquoted CustomerId.
_ENDING = re.compile(r"(id|key|no|num|number|code|s)$")
_TWO_WORDS = re.compile(r"[^\W\d_]+\.?((, ?| )[^\W\d_][\w.'-]*){1,3}")
_LEAST_PHONE_NUMBER = 10**9
_MANY_TEXTS = 20


def looks_personal(column: ColumnProfile) -> bool:
    if column.kind == "boolean" or (column.kind == "integer" and column.counts.keys() == {0, 1}):
        return False  # `is_mobile` holds no phone number
    words = words_of(column.name)
    if _PERSONAL_NAME.search("".join(words)) or not _PERSONAL_WORDS.isdisjoint(words):
        return True
    subject = words[:-1] if column.named_like_identifier else words
    if subject and not _PEOPLE.isdisjoint((subject[-1], _ENDING.sub("", subject[-1]))):
        # `passengers` and `guests` are counts.
        return column.kind == "text" or not subject[-1].endswith("s")
    if column.kind in ("integer", "number"):
        return not column.named_like_a_measure and _are_long_numbers(column)
    if column.kind != "text":
        return False
    if any(may_identify(value) for value in column.counts):
        return True
    # Nothing tells "Ann Arbor" from "Ann Archer" but the column's name.
    full_names = sum(_looks_like_a_name(value) for value in column.counts)
    return _THINGS.isdisjoint(words) and ("name" in words or full_names > len(column.counts) / 2)


def may_hold_anything(column: ColumnProfile) -> bool:
    """A token may stand for a person, and free text may name one, whatever the sample had."""
    if column.kind != "text":
        return column.kind == "token"
    # Counted by value, since most rows may hold one stock phrase.
    one_offs = sum(" " in value and count == 1 for value, count in column.counts.items())
    is_mostly_distinct = 2 * len(column.counts) > len(column.values)
    sentences = sum(" " in value for value in column.counts)
    return 2 * sentences > len(column.counts) and (is_mostly_distinct or one_offs >= _MANY_TEXTS)


def _are_long_numbers(column: ColumnProfile) -> bool:
    """Phone and card numbers are whole, and may be kept in any type."""
    long = sum(value >= _LEAST_PHONE_NUMBER and value % 1 == 0 for value in column.counts)
    return 2 * long > len(column.counts)


def _looks_like_a_name(value: str) -> bool:
    """Some scripts have no capitals."""
    return bool(_TWO_WORDS.fullmatch(value)) and not (value[0].islower() or re.split("[ ,]", value)[-1][0].islower())
