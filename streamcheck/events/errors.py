"""The ways in which reading an event ends without a landing, and the limits on an event."""

import reprlib
from datetime import datetime, timedelta
from typing import Any

from streamcheck.values.calendar import Partition

# Unlike repr, it does not spell out a huge value only to have it cut.
_BRIEF = reprlib.Repr()
_BRIEF.maxstring, _BRIEF.maxdict, _BRIEF.maxlevel = 300, 6, 2


class Malformed(Exception):
    """The message, or a part of it, cannot be understood. It becomes a dead letter."""


class OtherFormat(Malformed):
    """The message is not in the reader's format at all, though another source on the topic may read it."""


class NotALanding(Exception):
    """The message is fine, but announces no data. It is counted and skipped."""


class Undated(NotALanding):
    """The event is about a dataset of ours but names no date, which its owner will want to know."""


def shown(value: Any) -> str:
    """A value from an event, cut short and with control characters escaped, fit for a reason."""
    text = _BRIEF.repr(value)
    return text if len(text) <= _BRIEF.maxstring else text[: _BRIEF.maxstring] + "..."


MAX_MESSAGE_BYTES = 4 * 2**20
MAX_FAN_OUT = 10_000  # files, partitions or landings in one message: a year of hours fits
MAX_NAME_CHARACTERS = 2048  # of a path or a table; S3 and GCS allow keys of 1,024 bytes
MAX_ID_CHARACTERS = 256
MAX_AHEAD = timedelta(days=2)  # a mistyped year would page someone, and run steps for a date that has no data


def too_far_ahead(partition: Partition, now: datetime) -> str | None:
    """Why the partition cannot have landed, if it cannot."""
    if partition.start > now + MAX_AHEAD:
        return f"{partition} is more than {MAX_AHEAD.days} days in the future"
    return None
