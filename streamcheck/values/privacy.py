"""Telling which values and columns may point at a person, and so are not shown."""

import re
from collections.abc import Collection
from decimal import Decimal
from typing import Any
from zlib import crc32

FEWEST_ROWS_SHOWN = 10
"""A value that fewer rows share is no category."""

_IDENTIFYING = re.compile(
    r"\S@\S|^@\w"  # an email address or a handle
    r"|(\d[ ().+/-]{0,2}){7}"  # a phone, card or social security number, or a date of birth
    r"|\d\.\d+\.\d+\.\d|([0-9a-fA-F]{0,4}:){3}"  # a network address
    r"|^\d+\w? \w+ \w"  # a street address
    r"|(?=[\w-]{0,19}\d)[\w-]{20}"  # a token or a UUID
)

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
_SERIAL_NUMBER = re.compile(r"[A-Z]?[-_]?[0-9]+")  # a second letter could make initials
_LEAST_PHONE_NUMBER = 10**9
_IDENTIFIER_WORDS = {"id", "key", "uuid", "guid", "pk", "no", "num", "number", "code"}
_MEASURE_WORDS = {"cents", "micros", "amount", "revenue", "budget", "price", "cost", "balance", "value", "total", "sum"}
_MEASURE_WORDS |= {"count", "bytes", "size", "volume", "time", "timestamp", "ts", "at", "epoch", "ms", "us", "ns"}


def may_identify(text: str) -> bool:
    return bool(_IDENTIFYING.search(text))


def hidden_name(name: str) -> str:
    """A checksum that follows a value from date to date, and is too short to tell whose it is. It starts with #."""
    return f"#{crc32(name.encode(errors='replace')) % 65536:04x}"


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def named_like_identifier(column: str) -> bool:
    return not _IDENTIFIER_WORDS.isdisjoint(words_of(column)[-1:])


def named_like_a_measure(column: str) -> bool:
    return not (named_like_identifier(column) or _MEASURE_WORDS.isdisjoint(words_of(column)))


def is_listed(column: str, names: Collection[str]) -> bool:
    """Whether a list in the config, such as `private`, has the column. Case and quotes make no difference."""
    return bool(names) and column.strip('"`[]').casefold() in (name.strip('"`[]').casefold() for name in names)


def looks_personal(column: str, values: Collection[Any]) -> bool:
    """By its name, or by most of its distinct `values`."""
    numbers = [value for value in values if isinstance(value, int | float | Decimal)]
    texts = [value for value in values if isinstance(value, str)]
    if set(numbers) == {0, 1} and len(values) == 2:
        return False  # `is_mobile` holds no phone number
    words = words_of(column)
    if _PERSONAL_NAME.search("".join(words)) or not _PERSONAL_WORDS.isdisjoint(words):
        return True
    subject = words[:-1] if named_like_identifier(column) or words[-1:] == ["name"] else words
    if subject and not _PEOPLE.isdisjoint((subject[-1], _ENDING.sub("", subject[-1]))):
        return bool(texts) or not subject[-1].endswith("s")  # `passengers` and `guests` are counts
    if not texts:
        # Phone and card numbers are whole, and may be kept in any type.
        long = sum(float(number) >= _LEAST_PHONE_NUMBER and float(number) % 1 == 0 for number in numbers)
        return not named_like_a_measure(column) and 2 * long > len(values)
    # Nothing tells "Ann Arbor" from "Ann Archer" but the column's name.
    full_names = sum(map(_looks_like_a_name, texts))
    has_names = "name" in words and not all(map(_SERIAL_NUMBER.fullmatch, texts))
    return _THINGS.isdisjoint(words) and (has_names or full_names > len(values) / 2)


def _looks_like_a_name(value: str) -> bool:
    """Some scripts have no capitals."""
    return bool(_TWO_WORDS.fullmatch(value)) and not (value[0].islower() or re.split("[ ,]", value)[-1][0].islower())
