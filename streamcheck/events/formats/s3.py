"""Notifications from S3, MinIO and other stores that copy their shape, and S3's events on EventBridge."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote_plus

from streamcheck.config.sources import EventSource
from streamcheck.events.event import (
    Event,
    FileWritten,
    Malformed,
    NotALanding,
    OtherFormat,
    field,
    is_eventbridge,
    peek,
    require_eventbridge,
    shown,
)

# MinIO files these under ObjectCreated, though they write no data.
_METADATA_ONLY = ("Tagging", "Retention", "LegalHold")


def read(event: Event, source: EventSource) -> Iterator[FileWritten | NotALanding | Malformed]:
    body = event.body
    if is_eventbridge(body):
        yield _from_eventbridge(body)
    elif peek(body, "Event") == "s3:TestEvent":
        raise NotALanding("it is S3's test event")
    elif peek(body, "Records") is not None:
        for record in field(body, "Records", kind=list):
            try:
                yield _from_record(record)
            except (NotALanding, Malformed) as problem:
                yield problem
    elif peek(body, "eventName") is not None:  # a bridge has split the records up
        yield _from_record(body)
    else:
        raise OtherFormat("not an S3 notification: it has neither Records nor detail-type")


def _from_record(record: Any) -> FileWritten:
    name = field(record, "eventName", kind=str)
    if not name.removeprefix("s3:").startswith("ObjectCreated:") or name.endswith(_METADATA_ONLY):
        raise NotALanding(f"the event is {shown(name)}, which creates no object")
    bucket, key = field(record, "s3.bucket.name", kind=str), field(record, "s3.object.key", kind=str)
    request = peek(record, "responseElements.x-amz-request-id")
    return FileWritten(f"s3://{bucket}/{unquote_plus(key)}", id=request, time=record.get("eventTime"))


def _from_eventbridge(body: dict[str, Any]) -> FileWritten:
    require_eventbridge(body, "aws.s3", "Object Created")
    bucket, key = field(body, "detail.bucket.name", kind=str), field(body, "detail.object.key", kind=str)
    # AWS does not say whether these keys are encoded.
    plain, decoded = (f"s3://{bucket}/{spelling}" for spelling in (key, unquote_plus(key)))
    return FileWritten(plain, decoded, id=body.get("id"), time=body.get("time"))
