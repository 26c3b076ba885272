"""Telling the workers that partitions have landed."""

import time
from collections.abc import Sequence

from streamcheck.events.formats.landing import LandingMessage
from streamcheck.kafka.clients import SEND_SECONDS, Cluster
from streamcheck.kafka.topics import ensure_topics
from streamcheck.values.messages import origin_of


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
