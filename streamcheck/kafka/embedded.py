"""A Kafka broker in this process's memory: librdkafka's mock cluster.

It listens on a random loopback port, which it writes to a file beside the config so that other commands find it.
"""

import ctypes
import fcntl
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from streamcheck.values.errors import StreamcheckError

ADDRESS_FILE = ".streamcheck-broker"

_POINTER, _TEXT, _INT = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int
_PRODUCER = 0
# confluent-kafka's Python API cannot set a topic's partitions or the delay before a group forms, so we call C.
_SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "rd_kafka_conf_new": (_POINTER, []),
    "rd_kafka_conf_set": (_INT, [_POINTER, _TEXT, _TEXT, _TEXT, ctypes.c_size_t]),
    "rd_kafka_new": (_POINTER, [_INT, _POINTER, _TEXT, ctypes.c_size_t]),
    "rd_kafka_destroy": (None, [_POINTER]),
    "rd_kafka_mock_cluster_new": (_POINTER, [_POINTER, _INT]),
    "rd_kafka_mock_cluster_destroy": (None, [_POINTER]),
    "rd_kafka_mock_cluster_bootstraps": (_TEXT, [_POINTER]),
    "rd_kafka_mock_group_initial_rebalance_delay_ms": (None, [_POINTER, _INT]),
    "rd_kafka_mock_topic_create": (_INT, [_POINTER, _TEXT, _INT, _INT]),
}


def find_embedded_broker(folder: Path) -> str | None:
    """The address of the broker that runs for this folder. Its lock tells it from a file left by a crash."""
    with suppress(FileNotFoundError), (folder / ADDRESS_FILE).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read() or None
    return None


@contextmanager
def embedded_broker(folder: Path, partitions: Mapping[str, int]) -> Iterator[str]:
    """Run a broker that has these topics, and yield its address."""
    path = folder / ADDRESS_FILE
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("a"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            raise StreamcheckError(f"cannot note the embedded broker's address in {path}: {error.strerror}") from None
        stack.callback(path.unlink, missing_ok=True)
        file.truncate(0)
        address = stack.enter_context(_mock_cluster(partitions))
        file.write(address)
        file.flush()
        yield address


@contextmanager
def _mock_cluster(partitions: Mapping[str, int]) -> Iterator[str]:
    library = _librdkafka()
    error = ctypes.create_string_buffer(512)
    settings = library.rd_kafka_conf_new()
    library.rd_kafka_conf_set(settings, b"log_level", b"0", error, len(error))
    handle = library.rd_kafka_new(_PRODUCER, settings, error, len(error))
    cluster = handle and library.rd_kafka_mock_cluster_new(handle, 1)
    if not cluster:
        raise StreamcheckError(f"the embedded broker did not start: {error.value.decode() or 'no loopback port'}")
    try:
        library.rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0)
        for topic, count in partitions.items():
            library.rd_kafka_mock_topic_create(cluster, topic.encode(), count, 1)
        yield library.rd_kafka_mock_cluster_bootstraps(cluster).decode()
    finally:
        library.rd_kafka_mock_cluster_destroy(cluster)
        library.rd_kafka_destroy(handle)


def _librdkafka() -> ctypes.CDLL:
    from confluent_kafka import cimpl

    library = ctypes.CDLL(cimpl.__file__)  # its symbols include those of the librdkafka that it links to
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library
