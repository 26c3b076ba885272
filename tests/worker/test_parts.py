"""The parts of the worker that need no broker."""

import json
import logging
import time

import pytest
from faust.types import TP
from hypothesis import given
from hypothesis import strategies as st

from streamcheck.config.loader import config_from_text, load_config
from streamcheck.kafka.dead_letters import DeadLetter
from streamcheck.values.errors import ConfigError
from streamcheck.values.secrets import remember_secret
from streamcheck.worker.assignment import Assignment
from streamcheck.worker.group import routing_of, work_partition
from streamcheck.worker.logs import JsonFormatter, TextFormatter
from streamcheck.worker.reloading import LiveConfig

DATASET = "{files: a.csv}"


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ("{brokers: localhost}", "host:port"),
        ("{brokers: 'kafka://localhost:9092'}", "host:port"),
        ("{brokers: [embedded, 'localhost:9092']}", "by itself"),
        ("{brokers: embedded, tls: true}", "neither tls nor sasl"),
        ("{brokers: embedded, prefix: 'a b'}", "cannot name a topic"),
        ("{brokers: embedded, topics: {results: streamcheck.landed}}", "two roles"),
        ("{brokers: 'a:1', tls: {key_file: key.pem}}", "cert_file"),
        ("{brokers: 'a:1', security_protocol: SSL}", "tls: true"),
        ("{brokers: 'a:1', session_timeout: 1s}", "from 6s"),
    ],
)
def test_a_bad_kafka_section_is_refused(section, complaint, tmp_path):
    with pytest.raises(ConfigError, match=complaint):
        config_from_text(f"kafka: {section}", tmp_path)


def test_the_prefix_names_whatever_is_not_named(tmp_path):
    text = "kafka: {brokers: 'a:1, [::1]:2', prefix: dq, topics: {results: verdicts}, tls: true}"
    kafka = config_from_text(text, tmp_path).kafka
    assert (kafka.brokers, kafka.group_id, kafka.tls.verify) == (("a:1", "[::1]:2"), "dq", True)
    assert kafka.own_topics == ("dq.landed", "dq.work", "verdicts", "dq.failures", "dq.dead-letters")


def test_datasets_go_where_kafkas_own_partitioner_puts_them():
    # From the test of Java's murmur2: "21" hashes to -973932308, and "foobar" to -790332482.
    assert work_partition("21", 1000) == (-973932308 & 0x7FFFFFFF) % 1000
    assert work_partition("foobar", 1000) == (-790332482 & 0x7FFFFFFF) % 1000


def test_only_what_routes_events_makes_workers_disagree(tmp_path):
    def digest(datasets):
        return routing_of(config_from_text(f"datasets: {datasets}", tmp_path))

    first = digest(f"{{a: {DATASET}, b: {DATASET}}}")
    assert digest(f"{{b: {DATASET}, a: {{files: other.csv, owner: me}}}}") == first
    assert digest(f"{{a: {DATASET}}}") != first
    assert digest(f"{{a: {DATASET}, b: {{files: a.csv, partition: {{grain: hour}}}}}}") != first


@given(
    key=st.none() | st.binary(),
    value=st.none() | st.binary(),
    copies=st.sampled_from([1, 1000, 20_000]),
    headers=st.lists(st.tuples(st.text(max_size=20), st.none() | st.binary()), max_size=3),
    reason=st.text(),
)
def test_a_dead_letter_fits_and_gives_back_the_bytes(key, value, copies, headers, reason):
    value = value and value * copies
    body = DeadLetter(reason=reason * copies, topic="t", partition=0, offset=1).carrying(key, value, headers, 16_384)
    letter = DeadLetter.model_validate_json(body)
    assert len(body) <= 16_384
    if letter.truncated:
        assert (value or b"").startswith(letter.original_value or b"")
    else:
        assert (letter.original_key, letter.original_value, letter.original_headers) == (key, value, headers)


@pytest.mark.parametrize("formatter", [JsonFormatter(), TextFormatter()])
def test_logs_hide_secrets_even_in_a_traceback(formatter):
    secret = 'quo"ted-sécret'
    remember_secret(secret)
    error = OSError(f"postgresql://me:unheard-of@db and {secret}")  # a kind of error whose text is shown
    record = logging.makeLogRecord(
        {"name": "test", "msg": "with %s", "args": (secret,), "exc_info": (OSError, error, None)}
    )
    line = formatter.format(record)
    assert line.count("***") == 3
    assert "cret" not in line
    assert "unheard-of" not in line


def test_a_json_log_line_is_one_line_with_the_runs_context():
    about = {"dataset": "orders", "partition": "2026-03-14", "run_id": "r1"}
    line = JsonFormatter().format(
        logging.makeLogRecord({"name": "test", "msg": "two\nlines", "levelname": "INFO", **about})
    )
    assert "\n" not in line
    assert json.loads(line).items() >= {"level": "info", "message": "two\nlines", **about}.items()


def test_deadlines_wait_until_no_old_record_is_unread():
    tp, now = TP("landed", 0), time.time()

    def caught_up(**state):
        return Assignment({tp: 5}, **{"began_at": now - 60, "heard_at": {tp: now}} | state).caught_up()

    assert caught_up()
    assert caught_up(unfetched={tp: 3}, written_at={tp: now})  # busy, but not behind
    assert not caught_up(unfetched={tp: 3}, written_at={tp: now - 60})
    assert not caught_up(fetched={tp: 9})
    assert not caught_up(heard_at={})
    assert not caught_up(began_at=now)
    assert not caught_up(heard_at={tp: now - 60})


def test_a_new_include_is_noticed_and_the_store_stays_as_it_started(tmp_path, caplog):
    path = tmp_path / "streamcheck.yaml"
    (tmp_path / "team-a.yaml").write_text(f"datasets: {{a: {DATASET}}}")
    path.write_text("include: team-*.yaml")
    live = LiveConfig(lambda: load_config(path))
    store = live.current.store
    assert not live.refresh()

    (tmp_path / "team-b.yaml").write_text(f"datasets: {{b: {DATASET}}}")
    assert live.refresh()
    assert list(live.current.datasets) == ["a", "b"]

    path.write_text("include: team-*.yaml\nstore: sqlite:///elsewhere.db")
    assert live.refresh()
    assert live.current.store == store
    assert "`store` has changed" in caplog.text

    path.unlink()
    assert not live.refresh()
    assert "streamcheck.yaml" in live.problem
    assert list(live.current.datasets) == ["a", "b"]
