"""Sources, OpenLineage results and dead letters, with a real worker on Apache Kafka."""

import json

from streamcheck.kafka.subscriber import Tail
from tests.events.support import s3_event
from tests.worker.workers import WorkerProcess, until


def lines(finished):
    return [json.loads(line) for line in finished.stdout.splitlines()]


def test_a_notification_ends_in_a_result_and_a_dead_letter_can_be_replayed(shop, topics):
    lake, lineage = f"{topics['prefix']}.lake", f"{topics['prefix']}.lineage"
    orders = shop["datasets"]["orders"] | {"landed_when": {"path": "s3://lake/orders/dt={date}/_SUCCESS"}}
    config = shop | {
        "kafka": topics | {"openlineage": {"topic": lineage}},
        "sources": [{"topic": lake, "format": "s3"}, {"topic": lineage, "format": "openlineage"}],
        "datasets": {"orders": orders},
    }
    worker = WorkerProcess(config)
    with worker.cluster.admin() as admin:
        admin.create_topics([lake], wait_for_metadata=True)
    with worker:
        notification = s3_event("orders/dt%3D2026-03-10/_SUCCESS", "orders/dt%3D2026-02-30/_SUCCESS")
        worker.cluster.send(lake, [(None, json.dumps(notification).encode())])
        worker.land("refunds", "2026-03-01")
        result = worker.results_for("orders", "2026-03-10")["2026-03-10"]
        assert result["status"] == "fail"

        with Tail(worker.cluster, lineage, from_start=True) as tail:
            event = json.loads(until(tail.poll)[0].value)
        figures = event["inputs"][0]["inputFacets"]["dataQualityMetrics"]
        assert event["run"]["runId"] == result["run_id"]
        assert (figures["rowCount"], figures["columnMetrics"]) == (1, {"amount": {"min": -5}})

        worker.read("dead_letters", lambda letters: len(letters) == 2)
        listing = worker.cli("dead-letters", "list", "--since", "1h").stdout
        assert "there is no dataset 'refunds'" in listing
        assert f"{lake}/0/0" in listing
        assert listing.endswith("2 dead letters\n")

        worker.configure(config | {"datasets": {"orders": orders, "refunds": shop["datasets"]["orders"]}})
        rehearsal = worker.cli("dead-letters", "replay", "--dry-run", worker.cluster.settings.landed_topic)
        assert rehearsal.returncode == 0
        assert "refunds 2026-03-01\nwould replay 1 dead letter" in rehearsal.stdout
        replayed = worker.cli("dead-letters", "replay", "--json")
        assert replayed.returncode == 1
        assert {each["origin"].startswith(lake): each["replayed"] for each in lines(replayed)} == {
            True: False,
            False: True,
        }
        assert worker.results_for("refunds", "2026-03-01")["2026-03-01"]["status"] == "pass"
        assert [each["topic"] for each in lines(worker.cli("dead-letters", "list", "--json"))] == [lake]
        assert len(worker.read("results")) == 2
