"""TLS, mutual TLS and SASL on Apache Kafka, with certificates made here."""

import json
import uuid

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ACLResourcePatternType, ResourcePattern, ResourceType

from streamcheck.config.model import Config
from streamcheck.kafka.clients import Cluster, KafkaProblem, KafkaRefusal
from streamcheck.values.errors import UsageError
from tests.services.fixtures import started
from tests.services.kafka import Kafka
from tests.worker.workers import WorkerProcess

PASSWORD = "kafka-test-secret"
KEY_PASSWORD = "key-test-secret"
SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")


def pkcs8(certificate, encryption):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """The path of a PEM file, by name."""
    folder = tmp_path_factory.mktemp("certificates")
    authority = trustme.CA()
    broker, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("worker.invalid")
    contents = {
        "ca": authority.cert_pem.bytes(),
        "other-ca": trustme.CA().cert_pem.bytes(),
        "broker": pkcs8(broker, serialization.NoEncryption()) + broker.cert_chain_pems[0].bytes(),
        "client": client.cert_chain_pems[0].bytes(),
        "client-key": pkcs8(client, serialization.BestAvailableEncryption(KEY_PASSWORD.encode())),
    }
    for name, content in contents.items():
        (folder / f"{name}.pem").write_bytes(content)
    return lambda name: str(folder / f"{name}.pem")


@pytest.fixture(scope="module")
def secured(pem):
    """Its SSL listener wants a client certificate. `admin` may do anything, and `guest` nothing."""
    plain = "org.apache.kafka.common.security.plain.PlainLoginModule required"
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": pem("broker"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": pem("ca"),
        "listener.name.ssl.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:^.*$/admin/",
        "sasl.enabled.mechanisms": ",".join(["PLAIN", *SCRAM]),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:admin",
    }
    for listener in ("sasl_ssl", "sasl_plaintext"):
        users = f'user_admin="{PASSWORD}" user_guest="{PASSWORD}";'
        properties[f"listener.name.{listener}.plain.sasl.jaas.config"] = f"{plain} {users}"
        properties |= {f"listener.name.{listener}.{name.lower()}.sasl.jaas.config": scram for name in SCRAM}
    accounts = [part for name in SCRAM for part in ("--add-scram", f"{name}=[name=admin,password={PASSWORD}]")]
    listeners = ["SSL", "SASL_SSL", "SASL_PLAINTEXT"]
    with started(Kafka, properties=properties, listeners=listeners, format_options=accounts) as broker:
        yield broker


def login(mechanism="PLAIN", username="admin", password=PASSWORD):
    return {"mechanism": mechanism, "username": username, "password": password}


def connect(**settings):
    with Cluster(Config(kafka=settings)).admin() as admin:
        return admin.describe_cluster()["cluster_id"]


@pytest.mark.parametrize("way", ["mutual TLS", "PLAIN", *SCRAM])
def test_the_worker_and_the_commands_work(way, secured, pem, shop):
    trust = {"ca_file": pem("ca")}
    identity = {"cert_file": pem("client"), "key_file": pem("client-key"), "key_password": KEY_PASSWORD}
    settings = {
        "mutual TLS": {"brokers": secured.address("SSL"), "tls": trust | identity},
        "PLAIN": {"brokers": secured.address("SASL_SSL"), "tls": trust, "sasl": login()},
        "SCRAM-SHA-256": {"brokers": secured.address("SASL_PLAINTEXT"), "sasl": login("SCRAM-SHA-256")},
        "SCRAM-SHA-512": {"brokers": secured.address("SASL_SSL"), "tls": trust, "sasl": login("SCRAM-SHA-512")},
    }[way]
    config = shop | {"kafka": settings | {"prefix": uuid.uuid4().hex, "partitions": 1}}
    with WorkerProcess(config, "--log-level", "debug") as worker:
        assert worker.cli("emit", "orders", "--date", "2026-03-10").returncode == 0
        assert [run["status"] for run in worker.read("failures", len)] == ["fail"]
        assert "test-secret" not in json.dumps(worker.logged())


def test_the_brokers_certificate_and_name_are_verified_unless_that_is_turned_off(secured, pem):
    address = secured.address("SASL_SSL")
    by_name = address.replace("127.0.0.1", "localhost")
    for brokers, tls in [(address, True), (address, {"ca_file": pem("other-ca")}), (by_name, {"ca_file": pem("ca")})]:
        with pytest.raises(KafkaRefusal, match="is not trusted"):
            connect(brokers=brokers, tls=tls, sasl=login())
    assert connect(brokers=by_name, tls={"verify": False}, sasl=login())


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_wrong_password_is_refused(mechanism, secured):
    with pytest.raises(KafkaRefusal, match="refused the login"):
        connect(brokers=secured.address("SASL_PLAINTEXT"), sasl=login(mechanism, password="not-the-one"))


def test_missing_or_needless_security_is_named(secured, pem):
    with pytest.raises(KafkaProblem, match=r"kafka\.tls\.cert_file"):
        connect(brokers=secured.address("SSL"), tls={"ca_file": pem("ca")})
    with pytest.raises(KafkaProblem, match="TLS port"):
        connect(brokers=secured.brokers, tls=True)
    with pytest.raises(KafkaRefusal, match="takes no login"):
        connect(brokers=secured.brokers, sasl=login())
    with pytest.raises(KafkaProblem, match=r"want kafka\.tls"):
        connect(brokers=secured.address("SASL_SSL"), sasl=login())
    with pytest.raises(UsageError, match="cert_file"):
        connect(brokers=secured.address("SSL"), tls={"cert_file": pem("client"), "key_file": pem("client-key")})


def test_a_missing_permission_ends_the_worker_with_the_cause(secured, shop):
    config = shop | {"kafka": {"brokers": secured.address("SASL_PLAINTEXT"), "sasl": login(username="guest")}}

    def refusal_with(kind, *operations):
        resource = ResourcePattern(ResourceType[kind], "streamcheck", ACLResourcePatternType.PREFIXED)
        grants = [ACL("User:guest", "*", ACLOperation[each], ACLPermissionType.ALLOW, resource) for each in operations]
        with Cluster(Config(kafka={"brokers": secured.brokers})).admin() as admin:
            admin.create_acls(grants)
        with WorkerProcess(config).unstarted() as project:
            refused = project.cli("worker")
        assert refused.returncode == 3
        return json.loads(refused.stderr.splitlines()[-1])["message"]

    assert "denied access to streamcheck.dead-letters" in refusal_with("GROUP", "DESCRIBE")
    assert "denied writing to streamcheck.dead-letters" in refusal_with("TOPIC", "CREATE", "READ")
    assert "denied access to the consumer group" in refusal_with("TOPIC", "WRITE")
