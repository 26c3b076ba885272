"""Telling which columns may be about people. Rules are shared and committed, so such values stay out of them."""

import re

from streamcheck.runs.recommend.profile import ColumnProfile, words_of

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

_PERSONAL_VALUE = re.compile(
    r"\S@\S"  # an email address
    r"|(\d[ ().+/-]{0,2}){7}"  # a phone, card or social security number, or a date of birth
    r"|\d+\.\d+\.\d+\.\d+|([0-9a-fA-F]{0,4}:){3}"  # a network address
    r"|^\d+\w? \w+ \w+"  # a street address
    r"|(?=[\w-]*\d)[\w-]{20}"  # a token or a UUID
)
_TWO_WORDS = re.compile(r"[^\W\d_]+\.?,?( [^\W\d_][\w.'-]*){1,3}")


def looks_personal(column: ColumnProfile) -> bool:
    if column.kind == "boolean" or (column.kind == "integer" and column.counts.keys() == {0, 1}):
        return False  # `is_mobile` holds no phone number
    words = words_of(column.name)
    if _PERSONAL_NAME.search("".join(words)) or not _PERSONAL_WORDS.isdisjoint(words):
        return True
    subject = words[:-1] if column.named_like_identifier else words
    if not _PEOPLE.isdisjoint(subject[-1:]):
        return True
    if column.kind != "text":
        return False
    if any(_PERSONAL_VALUE.search(value) for value in column.counts):
        return True
    # Nothing tells "Ann Arbor" from "Ann Archer" but the column's name.
    full_names = sum(_looks_like_a_name(value) for value in column.counts)
    return _THINGS.isdisjoint(words) and ("name" in words or full_names > len(column.counts) / 2)


def may_hold_anything(column: ColumnProfile) -> bool:
    """A token may stand for a person, and free text may name one, whatever the sample had."""
    if column.kind != "text":
        return column.kind == "token"
    return 2 * len(column.counts) > len(column.values) and 2 * sum(" " in each for each in column.counts) > len(
        column.counts
    )


def _looks_like_a_name(value: str) -> bool:
    return bool(_TWO_WORDS.fullmatch(value)) and value[0].isupper() and value.split()[-1][0].isupper()
