"""Plain words for what goes wrong with Kafka."""

from collections.abc import Iterator
from contextlib import contextmanager

from kafka import errors

from streamcheck.values.errors import StreamcheckError
from streamcheck.values.secrets import redact

# By class name, as kafka-python and aiokafka each have their own classes.
_REFUSALS = {
    "SaslAuthenticationFailed": "Kafka refused the login: check kafka.sasl's username, password and mechanism",
    "UnsupportedSaslMechanismError": "Kafka does not offer the mechanism in kafka.sasl",
    "IllegalSaslStateError": "this Kafka listener takes no login: remove kafka.sasl, or use the SASL listener's port",
    "TopicAuthorizationFailedError": "Kafka denied access to a topic; `streamcheck doctor` lists what to ask for",
    "GroupAuthorizationFailedError": "Kafka denied access to the consumer group; ask for Read on it",
    "ClusterAuthorizationFailedError": "Kafka denied the request; `streamcheck doctor` lists what to ask for",
    "MessageSizeTooLargeError": "Kafka refused a message as too large: lower kafka.max_message_bytes",
    "InvalidSessionTimeoutError": "Kafka does not allow this kafka.session_timeout",
    "InconsistentGroupProtocolError": "another program is using the consumer group: set kafka.group",
}


class KafkaProblem(StreamcheckError):
    """Kafka could not be used. It may be worth trying again."""


class KafkaRefusal(KafkaProblem):
    """Kafka said no, and will again until somebody changes a setting or a permission."""


def plain(error: BaseException, doing: str) -> KafkaProblem:
    """A client library's error, as a user should see it."""
    if advice := _REFUSALS.get(type(error).__name__):
        return KafkaRefusal(redact(f"cannot {doing}: {advice} ({error})"))
    return KafkaProblem(redact(f"cannot {doing}: {str(error) or type(error).__name__}"))


@contextmanager
def plain_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        raise plain(error, doing) from error
