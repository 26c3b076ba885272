"""The envelope that EventBridge puts around the events of every AWS service."""

from typing import Any

from streamcheck.events.event import NotALanding, field, peek, shown


def is_eventbridge(body: Any) -> bool:
    return peek(body, "detail-type") is not None


def require(body: Any, source: str, detail_type: str) -> None:
    """Skip any event but the kind named."""
    found = field(body, "source", kind=str), field(body, "detail-type", kind=str)
    if found != (source, detail_type):
        raise NotALanding(f"the event is {shown(found[1])} from {shown(found[0])}, not '{detail_type}'")
