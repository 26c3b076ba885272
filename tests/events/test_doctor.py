import json
import shlex

import pytest
from click.testing import CliRunner
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType
from sqlalchemy import create_engine, make_url

from streamcheck.cli.main import cli
from streamcheck.config.model import Config
from streamcheck.kafka.clients import Cluster
from streamcheck.store.store import Store
from tests.services.fixtures import started
from tests.services.kafka import Kafka
from tests.services.server import free_port
from tests.worker.workers import WorkerProcess, until

PASSWORD = "doctor-test-secret"


@pytest.fixture
def doctor(tmp_path):
    def run(config):
        (tmp_path / "streamcheck.yaml").write_text(json.dumps(config))
        result = CliRunner().invoke(
            cli, ["doctor", "--json", "-c", str(tmp_path / "streamcheck.yaml")], catch_exceptions=False
        )
        assert PASSWORD not in result.output
        report = json.loads(result.stdout)
        assert result.exit_code == (0 if report["healthy"] else 3)
        return {each["subject"]: each for each in report["findings"]}

    return run


def troubles(findings):
    return {subject: each["status"] for subject, each in findings.items() if each["status"] != "ok"}


def test_a_sound_setup_passes_and_nothing_is_created(doctor, shop, topics, tmp_path):
    findings = doctor(shop | {"kafka": topics})
    assert not troubles(findings)
    assert "1 table can be read" in findings["connection shop"]["message"]
    assert not (tmp_path / "streamcheck.db").exists()
    with Cluster(Config(kafka=topics)).admin() as admin:
        assert not [name for name in admin.list_topics() if name.startswith(topics["prefix"])]


def test_everything_that_is_down_is_reported_at_once(doctor, shop):
    nobody = f"127.0.0.1:{free_port()}"
    url = f"postgresql://checker:{PASSWORD}@{nobody}/shop"
    shop["connections"] |= {"warehouse": url, "typo": "sqlite:///shpo.db"}
    shop["datasets"] = {"orders": {"connection": "shop", "table": "ordres", "landed_when": {"name": "orders"}}}
    findings = doctor(shop | {"kafka": {"brokers": nobody}, "store": url})
    broken = ["kafka", "store", "connection warehouse", "connection typo", "dataset orders"]
    assert troubles(findings) == dict.fromkeys(broken, "error")
    assert all(findings[subject]["fix"] for subject in broken)
    assert "its path" in findings["connection typo"]["fix"] and "its host" in findings["connection warehouse"]["fix"]


def test_a_claim_that_no_source_can_meet(doctor, shop):
    shop["datasets"]["orders"]["landed_when"] = {"path": "s3://lake/{date}/_SUCCESS"}
    findings = doctor(shop | {"kafka": {"brokers": "embedded"}, "sources": [{"topic": "t", "format": "glue"}]})
    assert troubles(findings) == {"dataset orders": "warn"}


def test_missing_and_small_topics(doctor, topics):
    prefix = topics["prefix"]
    with Cluster(Config(kafka=topics)).admin() as admin:
        admin.create_topics({f"{prefix}.results": {"configs": {"max.message.bytes": "50000"}}}, wait_for_metadata=True)
    findings = doctor({"kafka": topics | {"create_topics": False}, "sources": [{"topic": "absent", "format": "s3"}]})
    assert findings[f"topic {prefix}.work"]["fix"].endswith(f"--create --topic {prefix}.work --partitions 4")
    assert "below 50000" in findings[f"topic {prefix}.results"]["fix"]
    assert findings["topic absent"]["status"] == "error"
    assert "replication factor" in doctor({"kafka": topics | {"replication": 3}})[f"topic {prefix}.work"]["message"]


def test_the_grants_that_postgres_needs(doctor, postgres):
    url = make_url(postgres.new_database())
    owner = create_engine(url, isolation_level="AUTOCOMMIT")
    with owner.connect() as admin:
        admin.exec_driver_sql(f"CREATE TABLE orders (ds date); CREATE USER patient PASSWORD '{PASSWORD}'")
        limited = url.set(username="patient", password=PASSWORD).render_as_string(hide_password=False)
        config = {"store": limited, "connections": {"db": limited}, "datasets": {"orders": {"table": "orders"}}}
        findings = doctor(config)
        assert troubles(findings) == {"store": "error", "dataset orders": "error"}
        for subject in troubles(findings):
            admin.exec_driver_sql(findings[subject]["fix"].removeprefix("ask for: ").partition(", and")[0])
        assert not troubles(doctor(config))

        store = Store(limited)
        store.open()
        store.close()
        assert "read and written" in doctor(config)["store"]["message"]
        admin.exec_driver_sql("ALTER USER patient SET default_transaction_read_only = on")
        assert "read-only" in doctor(config)["store"]["message"]
    owner.dispose()


def grant(admin, fix):
    """Do what the kafka-acls.sh command in a fix would."""
    words = shlex.split(fix)
    principal = words[words.index("--allow-principal") + 1]
    resource = ResourcePattern(ResourceType[words[-2].removeprefix("--").upper()], words[-1])
    operations = [words[index + 1].upper() for index, word in enumerate(words) if word == "--operation"]
    admin.create_acls(
        [ACL(principal, "*", ACLOperation[each], ACLPermissionType.ALLOW, resource) for each in operations]
    )


def test_the_permissions_it_asks_for_are_enough_for_a_worker(doctor, shop):
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_checker="{PASSWORD}";'
    properties = {
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": login,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with (
        started(Kafka, properties=properties, listeners=["SASL_PLAINTEXT"]) as broker,
        Cluster(Config(kafka={"brokers": broker.brokers})).admin() as admin,
    ):
        settings = {"brokers": broker.address("SASL_PLAINTEXT"), "sasl": {"username": "checker", "password": PASSWORD}}
        config = shop | {"kafka": settings, "sources": [{"topic": "lake", "format": "s3"}]}
        wrong = settings | {"sasl": {"username": "checker", "password": "not-the-password"}}
        assert "refused the login" in doctor({"kafka": wrong})["kafka"]["message"]

        denied = {subject: each for subject, each in doctor(config).items() if each["status"] != "ok"}
        assert len(denied) == 7
        names = [subject.removeprefix("topic ") for subject in denied if subject.startswith("topic ")]
        admin.create_topics(names, wait_for_metadata=True)
        grant(admin, denied["topic streamcheck.work"]["fix"].replace("--operation Write", ""))
        grant(admin, denied["topic streamcheck.landed"]["fix"].replace("--operation Write", ""))
        until(lambda: troubles(doctor(config))["topic streamcheck.landed"] == "warn")
        assert doctor(config)["topic streamcheck.work"]["message"] == "no permission to Write"

        for finding in denied.values():
            grant(admin, finding["fix"])
        until(lambda: not troubles(doctor(config)))
        with WorkerProcess(config) as worker:
            assert worker.cli("emit", "orders", "--date", "2026-03-01", "--wait").returncode == 0
            assert "group streamcheck: 1 worker running" in worker.cli("doctor").stdout
