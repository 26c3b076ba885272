"""Reading fetched batches: the same records as the libraries give, and none that is too large."""

import tracemalloc

import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.legacy_records import LegacyRecordBatchBuilder
from hypothesis import given
from hypothesis import strategies as st

from streamcheck.kafka.records import MAX_HEADERS, MAX_RECORD_BYTES, Refused
from streamcheck.worker.patches import batches_in

CODECS = GZIP, SNAPPY, LZ4, ZSTD = 1, 2, 3, 4


def batch_of(records, codec):
    builder = DefaultRecordBatchBuilder(2, codec, 0, -1, -1, -1, 2**30)
    for offset, (key, value, headers) in enumerate(records):
        builder.append(offset, 1000 + offset, key, value, headers)
    return bytes(builder.build())


def read(batch):
    return iter(batches_in(batch).next_batch())


CONTENT = st.none() | st.binary(max_size=300)


@given(
    records=st.lists(st.tuples(CONTENT, CONTENT, st.lists(st.tuples(st.text(), CONTENT), max_size=3)), min_size=1),
    codec=st.sampled_from([0, *CODECS]),
)
def test_records_come_back_as_they_were_written(records, codec):
    found = [
        (each.offset, each.timestamp, each.key, each.value, each.headers) for each in read(batch_of(records, codec))
    ]
    assert found == [(offset, 1000 + offset, *record) for offset, record in enumerate(records)]


@pytest.mark.parametrize("codec", CODECS)
def test_a_huge_record_is_refused_in_little_memory_and_its_neighbours_are_read(codec):
    huge = b"start" + bytes(40 * 2**20)
    records = [(None, b"before", []), (b"key", huge, []), (huge, b"value", []), (None, b"after", [])]
    batch = batch_of(records, codec)
    tracemalloc.start()
    before, long_value, long_key, after = (record.value for record in read(batch))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (before, after, long_value.start[:5], long_key.start) == (b"before", b"after", b"start", b"")
    assert "limit for a compressed message is 8,388,608 bytes" in long_value.reason
    assert peak < (3 * 22 * len(batch) if codec == SNAPPY else 16 * 2**20)


def test_a_batch_of_many_sound_records_is_read_whole_but_never_held_whole():
    batch = batch_of([(None, bytes(2**20), [])] * 64, ZSTD)
    tracemalloc.start()
    sizes = [len(record.value) for record in read(batch)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (sizes, peak < 8 * 2**20) == ([2**20] * 64, True)


def test_the_limits_are_exact_enough_and_spare_what_was_not_compressed():
    def value_read(codec, size=0, headers=0):
        return next(read(batch_of([(None, bytes(size), [("", None)] * headers)], codec))).value

    assert not isinstance(value_read(ZSTD, MAX_RECORD_BYTES - 20), Refused)
    assert isinstance(value_read(ZSTD, MAX_RECORD_BYTES), Refused)
    assert not isinstance(value_read(0, MAX_RECORD_BYTES), Refused)
    assert not isinstance(value_read(ZSTD, headers=MAX_HEADERS), Refused)
    assert "10,001 headers" in value_read(ZSTD, headers=MAX_HEADERS + 1).reason


@pytest.mark.parametrize("codec", CODECS)
def test_a_damaged_batch_is_refused_at_its_last_offset(codec):
    batch = bytearray(batch_of([(None, b"sound" * 100, [])] * 3, codec))
    batch[61:] = b"\xff" * (len(batch) - 61)
    [record] = read(bytes(batch))
    assert (record.offset, "offsets 0 to 2 cannot be read" in record.value.reason) == (2, True)


@pytest.mark.parametrize("magic", [0, 1])
def test_a_batch_in_an_old_format_is_read(magic):
    builder = LegacyRecordBatchBuilder(magic, GZIP, 2**30)
    builder.append(0, 1000, None, b"value")
    assert [record.value for record in read(bytes(builder.build()))] == [b"value"]
