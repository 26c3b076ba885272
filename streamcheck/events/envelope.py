"""From a Kafka record's bytes to the JSON inside, past CloudEvents and SNS wrappers."""

from base64 import b64decode
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic_core import from_json

from streamcheck.events.errors import MAX_FAN_OUT, MAX_MESSAGE_BYTES, Malformed, shown

RawHeaders = Iterable[tuple[str, bytes | None]] | Mapping[str, bytes | None] | None

_T = TypeVar("_T")
_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "an object"}


@dataclass(frozen=True)
class Event:
    body: Any
    """The JSON value, or None if there is none."""
    headers: Mapping[str, str]
    """By lower-case name. A CloudEvent's attributes are here as `ce_*`, whichever mode it came in."""


def unwrap(value: bytes | None, raw_headers: RawHeaders) -> Event:
    pairs = raw_headers.items() if isinstance(raw_headers, Mapping) else raw_headers or ()
    headers = {name.lower(): content.decode(errors="replace") for name, content in pairs if content is not None}
    body = _parse(value)
    if peek(body, "Type") == "Notification" and "TopicArn" in body:
        body = _parse(field(body, "Message", kind=str).encode())
    # Bridges often drop headers, so a structured CloudEvent is also known by its required attributes.
    structured = headers.get("content-type", "").lower().startswith("application/cloudevents")
    if structured or (isinstance(body, dict) and body.keys() >= {"specversion", "type", "source"}):
        return _from_cloudevent(body, headers)
    return Event(body, headers)


def peek(body: Any, path: str) -> Any:
    """The member at a dotted path, or None."""
    for name in path.split("."):
        body = body.get(name) if isinstance(body, dict) else None
    return body


def field(body: Any, path: str, *, kind: type[_T]) -> _T:
    """The member at a dotted path, which must be there."""
    value = peek(body, path)
    if not isinstance(value, kind):
        raise Malformed(f"{path} is missing" if value is None else f"{path} must be {_KINDS[kind]}, not {shown(value)}")
    if isinstance(value, list) and len(value) > MAX_FAN_OUT:
        raise Malformed(f"{path} has {len(value):,} entries; the limit is {MAX_FAN_OUT:,}")
    return value


def _parse(value: bytes | None) -> Any:
    if not value:
        return None
    if len(value) > MAX_MESSAGE_BYTES:
        raise Malformed(f"the message is larger than the limit of {MAX_MESSAGE_BYTES // 2**20} MB")
    try:
        return from_json(value.removeprefix(BOM_UTF8))  # refuses nesting past 200 levels
    except ValueError as error:
        hint = "; it starts like a schema registry's Avro or Protobuf, which is not read" if value[0] == 0 else ""
        raise Malformed(f"not JSON: {error}{hint}") from None


def _from_cloudevent(body: Any, headers: dict[str, str]) -> Event:
    if not isinstance(peek(body, "type"), str):
        raise Malformed("a structured CloudEvent must be one object with a type; batches are not read")
    attributes = {f"ce_{name}": value for name, value in body.items() if isinstance(value, str)}
    data = body.get("data")
    if body.get("data_base64") is not None:
        try:
            data = _parse(b64decode(field(body, "data_base64", kind=str), validate=True))
        except ValueError:
            raise Malformed("data_base64 is not base64") from None
    elif isinstance(data, str):
        data = _parse(data.encode())
    return Event(data, headers | attributes)
