"""Reading the records of a fetched batch, in place of both client libraries.

They expand a compressed batch whole, and raise on a header name that is not UTF-8, so that one record could stop every
reader for good. Here a batch is expanded record by record, and one that cannot be taken becomes a `Refused` value.
"""

import gzip
import io
import struct
import sys
from collections.abc import Iterator
from typing import IO, Any, NamedTuple, Self

import lz4.frame  # type: ignore[import-untyped]

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_RECORD_BYTES = 8 * 2**20
"""Of a key, a value and headers together, once expanded."""
MAX_HEADERS = 10_000

_PIECE_BYTES = 2**20
_START_BYTES = 1024
_CODEC, _LOG_APPEND_TIME = 0x07, 0x08
# The first offset, attributes, the last offset's distance, the first and last timestamps, and the number of records.
_HEADER = struct.Struct(">q13xhiqq14xi")
_MAGIC_AT = 16


class Refused(bytes):
    """Stands for the value of a record that was not read. It is empty."""

    reason: str
    start: bytes
    """The first bytes of the value, if they are known."""

    def __new__(cls, reason: str, start: bytes = b"") -> Self:
        refused = super().__new__(cls)
        refused.reason, refused.start = reason, start
        return refused


class Record(NamedTuple):
    """With what the libraries ask of their own records."""

    offset: int
    timestamp: int
    timestamp_type: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]
    size_in_bytes: int = 0
    checksum: None = None

    def validate_crc(self) -> bool:
        return True  # the batch has the checksum


class Batches:
    """Wraps a library's `MemoryRecords`. Its batches still answer for their headers and checksums."""

    def __init__(self, records: Any, limit: int = MAX_RECORD_BYTES) -> None:
        self._records, self._limit = records, limit

    def __getattr__(self, name: str) -> Any:
        return getattr(self._records, name)

    def next_batch(self) -> Any:
        data = self._records._next_slice
        batch = self._records.next_batch()
        if batch is None or data[_MAGIC_AT] < 2 or batch.is_control_batch:  # before 2 is before Kafka 0.11
            return batch
        return _Batch(batch, bytes(data), self._limit)


class _Batch:
    def __init__(self, batch: Any, data: bytes, limit: int) -> None:
        self._batch, self._data, self._limit = batch, data, limit

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Record]:
        base, attributes, last, first_time, last_time, count = _HEADER.unpack_from(self._data)
        stamped = int(bool(attributes & _LOG_APPEND_TIME))
        try:
            source = _decompressed(attributes & _CODEC, self._data[_HEADER.size :])
            for _ in range(count):
                size = _number(source)
                fits = size <= self._limit or not attributes & _CODEC  # what was not compressed is here already
                fields = io.BytesIO(_read(source, size if fits else _START_BYTES))
                fields.read(1)  # attributes, of which there are none
                timestamp, offset = first_time + _number(fields), base + _number(fields)
                if fits:
                    content = _content(fields)
                else:
                    _skip(source, size - _START_BYTES)
                    reason = f"the limit for a compressed message is {self._limit:,} bytes, and this one has {size:,}"
                    content = None, Refused(reason, _start_of_value(fields)), []
                yield Record(offset, last_time if stamped else timestamp, stamped, *content, size)
        except Exception as error:  # noqa: BLE001 (each codec has errors of its own)
            reason = f"the batch of offsets {base} to {base + last} cannot be read to its end: {error}"
            yield Record(base + last, last_time, stamped, None, Refused(reason), [])


def _decompressed(codec: int, data: bytes) -> Any:
    """A file of what `data` stands for."""
    source = io.BytesIO(data)
    match codec:
        case 0:
            return source
        case 1:
            return gzip.GzipFile(fileobj=source)
        case 2:  # Snappy cannot be read in pieces, but nor does it shrink anything more than 22 times
            from aiokafka.codec import snappy_decode

            return io.BytesIO(snappy_decode(data))
        case 3:
            return lz4.frame.LZ4FrameFile(source)
        case 4:
            return zstd.ZstdFile(source)
    raise ValueError(f"compression {codec} is unknown")


def _content(fields: IO[bytes]) -> tuple[bytes | None, bytes | None, list[tuple[str, bytes | None]]]:
    key, value, count = _bytes(fields), _bytes(fields), _number(fields)
    if count > MAX_HEADERS:
        reason = f"the message has {count:,} headers; the limit is {MAX_HEADERS:,}"
        return None, Refused(reason, (value or b"")[:_START_BYTES]), []
    return key, value, [((_bytes(fields) or b"").decode(errors="replace"), _bytes(fields)) for _ in range(count)]


def _start_of_value(fields: IO[bytes]) -> bytes:
    fields.read(max(0, _number(fields)))
    try:
        return fields.read(max(0, _number(fields)))
    except ValueError:  # the key is what is long
        return b""


def _number(source: IO[bytes]) -> int:
    """A varint, in zigzag encoding."""
    number = 0
    for shift in range(0, 70, 7):
        [byte] = source.read(1)
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return (number >> 1) ^ -(number & 1)
    raise ValueError("a number has no end")


def _bytes(source: IO[bytes]) -> bytes | None:
    size = _number(source)
    return None if size < 0 else _read(source, size)


def _read(source: IO[bytes], size: int) -> bytes:
    if size < 0 or len(data := source.read(size)) < size:
        raise ValueError("a record is cut short")
    return data


def _skip(source: IO[bytes], size: int) -> None:
    for left in range(size, 0, -_PIECE_BYTES):
        _read(source, min(left, _PIECE_BYTES))
