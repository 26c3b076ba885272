"""Our topics: looking them up, creating them, and announcing landings."""

import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from kafka import KafkaAdminClient, TopicPartition, errors

from streamcheck.config.kafka import KafkaSettings
from streamcheck.events.formats.landing import LandingMessage
from streamcheck.kafka.clients import SEND_SECONDS, Cluster, KafkaProblem, KafkaRefusal
from streamcheck.values.messages import origin_of

log = logging.getLogger(__name__)

_BROKER_DEFAULT = -1


@dataclass(frozen=True)
class Topic:
    id: str
    """It changes when a topic is deleted and made again. Brokers before Kafka 2.8 give none."""
    partitions: int
    writable: bool = field(compare=False)


def wanted_partitions(settings: KafkaSettings) -> dict[str, int]:
    """Only the work topic limits how many workers can help. The others get a few, to spread over brokers."""
    return dict.fromkeys(settings.own_topics, min(3, settings.partitions)) | {settings.work_topic: settings.partitions}


def describe_topics(admin: KafkaAdminClient, names: Iterable[str]) -> dict[str, Topic]:
    """Those of the topics that exist."""
    found, denied = {}, []
    for topic in admin.describe_topics(sorted(names)):
        error = errors.for_code(topic["error_code"])
        if error is errors.NoError:
            writable = "WRITE" in (topic.get("authorized_operations") or ["WRITE"])  # not every broker says
            found[topic["name"]] = Topic(str(topic.get("topic_id") or ""), len(topic["partitions"]), writable)
        elif error is errors.TopicAuthorizationFailedError:
            denied.append(topic["name"])
        elif error is not errors.UnknownTopicOrPartitionError:
            raise KafkaProblem(f"cannot look up topic {topic['name']}: {error.__name__}")
    if denied:
        raise denial("access to", denied)
    return found


def require_topic(cluster: Cluster, name: str) -> list[TopicPartition]:
    """Its partitions."""
    with cluster.admin() as admin:
        topic = describe_topics(admin, [name]).get(name)
    if topic is None:
        raise KafkaProblem(f"topic {name} does not exist; a worker creates it when it starts")
    return [TopicPartition(name, number) for number in range(topic.partitions)]


def denial(what: str, topics: Iterable[str]) -> KafkaRefusal:
    return KafkaRefusal(f"Kafka denied {what} {', '.join(sorted(topics))}; `streamcheck doctor` lists what to ask for")


def ensure_topics(admin: KafkaAdminClient, settings: KafkaSettings, names: Iterable[str]) -> None:
    """Create those of these topics of ours that are missing, if the config allows it."""
    names = set(names)
    missing = sorted(names - describe_topics(admin, names).keys())
    if not missing:
        return
    if not settings.create_topics:
        raise KafkaRefusal(f"kafka.create_topics is false, and these topics do not exist: {', '.join(missing)}")
    partitions = wanted_partitions(settings)
    replication = settings.replication or _BROKER_DEFAULT
    request = {name: {"num_partitions": partitions[name], "replication_factor": replication} for name in missing}
    for topic in admin.create_topics(request, raise_errors=False)["topics"]:
        error = errors.for_code(topic["error_code"])
        if error is errors.NoError:
            log.info("created topic %s", topic["name"])
        elif error is not errors.TopicAlreadyExistsError:  # another worker was quicker
            problem = KafkaProblem if error.retriable else KafkaRefusal
            raise problem(f"cannot create topic {topic['name']}: {topic.get('error_message') or error.__name__}")
    admin.wait_for_topics(missing)


def announce(cluster: Cluster, landings: Sequence[LandingMessage]) -> list[str]:
    """Returns once the broker has them all, with the origin by which a worker will know each."""
    topic = cluster.settings.landed_topic
    with cluster.admin() as admin:
        ensure_topics(admin, cluster.settings, [topic])
    now = round(time.time() * 1000)
    with cluster.producer() as producer:
        receipts = [
            # Keyed, so that a dataset's dates arrive in the order given.
            producer.send(topic, landing.model_dump_json().encode(), landing.dataset.encode(), timestamp_ms=now)
            for landing in landings
        ]
        records = [receipt.get(2 * SEND_SECONDS) for receipt in receipts]
    # A broker may stamp a record with its own time. The embedded one says that it has, but has not.
    embedded = cluster.settings.embedded
    return [origin_of(topic, each.partition, each.offset, now if embedded else each.timestamp) for each in records]
