"""Cloud Storage notifications, through Pub/Sub or as CloudEvents."""

from collections.abc import Iterator

from streamcheck.config.sources import EventSource
from streamcheck.events.event import Event, FileWritten, NotALanding, OtherFormat, field, peek, shown

_FINALIZED = "google.cloud.storage.object.v1.finalized"
_ATTRIBUTES = ("eventType", "bucketId", "objectId", "objectGeneration", "eventTime")
# Where bridges put Pub/Sub's attributes when not in headers: Kafka Connect with a schema, a pull, a push.
_PLACES = ("payload", "attributes", "message.attributes")


def read(event: Event, source: EventSource) -> Iterator[FileWritten]:
    in_headers = {name: event.headers.get(name.lower()) for name in _ATTRIBUTES}
    places = (in_headers, event.body, *(peek(event.body, place) for place in _PLACES))
    if attributes := next((place for place in places if peek(place, "bucketId") is not None), None):
        _require(field(attributes, "eventType", kind=str), "OBJECT_FINALIZE")
        bucket, name = field(attributes, "bucketId", kind=str), field(attributes, "objectId", kind=str)
        generation, time = attributes.get("objectGeneration"), attributes.get("eventTime")
    elif "ce_type" in event.headers:
        _require(event.headers["ce_type"], _FINALIZED)
        bucket, name = field(event.body, "bucket", kind=str), field(event.body, "name", kind=str)
        generation, time = event.body.get("generation"), event.body.get("timeCreated")
    else:
        raise OtherFormat(
            "not a Cloud Storage notification: the attributes eventType, bucketId and objectId are in neither "
            "its headers nor its value, and without them a new object cannot be told from a deleted one"
        )
    yield FileWritten(f"gs://{bucket}/{name}", id=generation, time=time)


def _require(event_type: str, wanted: str) -> None:
    if event_type != wanted:
        raise NotALanding(f"the event is {shown(event_type)}, not '{wanted}'")
