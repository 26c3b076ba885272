"""Parquet on S3 is fetched only in part, and gives what the same files give on disk."""

import io
from datetime import date, timedelta
from decimal import Decimal
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamcheck.engines.errors import Unavailable
from streamcheck.readers.files.remote import S3Tree
from tests.dqdl.support import WHOLE, dataset, evaluate
from tests.services.proxy import Proxy
from tests.warehouses import DAY, own_items

ROWS_A_DAY, DAYS = 20_000, 10
SUM = 'Sum "amount" > 0'


def parquet(columns, **options):
    pq.write_table(pa.table(columns), content := io.BytesIO(), use_dictionary=False, **options)
    return content.getvalue()


def orders(seed=1):
    """A row group for each day. `amount` is a fifth of the bytes."""
    random, rows = Random(seed), range(DAYS * ROWS_A_DAY)
    columns = {
        "dt": [date.fromisoformat(DAY) - timedelta(row // ROWS_A_DAY) for row in rows],
        "note": [random.randbytes(24) for _ in rows],
        "amount": [random.getrandbits(62) for _ in rows],
    }
    return parquet(columns, row_group_size=ROWS_A_DAY, compression="none")


@pytest.fixture(scope="module")
def large():
    return orders()


@pytest.fixture(scope="module")
def bucket(s3):
    return s3.new_bucket()  # the server takes a while to find room for each


@pytest.fixture
def lake(s3, bucket, sqlite):
    """The same files in a bucket, behind a proxy that counts bytes, and on disk."""

    class Lake:
        url = f"s3://{bucket}/{sqlite.folder.name}"

        def put(self, name, content):
            s3.put(bucket, f"{sqlite.folder.name}/{name}", content)
            (path := sqlite.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

        def load(self, files, *rules, on_s3=True, **settings):
            keys = {"access_key_id": s3.access_key, "secret_access_key": s3.secret_key}
            storage = {"s3": {"endpoint": proxy.url(s3.endpoint), "region": s3.region, **keys}}
            files, proxy.received = f"{self.url}/" * on_s3 + files, 0
            return sqlite.load({"t": dataset(rules, files=files, **settings)}, storage=storage)

        def run(self, *arguments, **settings):
            with self.load(*arguments, **settings) as project:
                run = project.run("t", DAY)
            self.fetched = proxy.received
            return run

        def same_as_on_disk(self, *arguments, **settings):
            runs = [self.run(*arguments, on_s3=on_s3, **settings) for on_s3 in (False, True)]
            local, remote = ([(item.name, item.status, item.value) for item in run.checks] for run in runs)
            assert remote == local
            return runs[1]

    with Proxy(s3.port) as proxy:
        yield Lake()


@pytest.mark.parametrize("name", ["a.parquet", "000000_0"])
def test_only_the_columns_that_rules_read_are_fetched_and_only_once(lake, large, name):
    lake.put(name, large)
    assert lake.same_as_on_disk(name, SUM, 'IsUnique "amount"', **WHOLE).status == "pass"
    assert len(large) / 5 < lake.fetched < len(large) * 0.3


@pytest.mark.parametrize("files", [1, 2])
def test_only_the_row_groups_of_the_date_are_fetched(lake, large, files):
    for number in range(files):
        lake.put(f"l/{number}.parquet", large)
    run = lake.same_as_on_disk("l/", SUM, partition={"column": "dt"})
    assert (run.status, run.checks[0].value) == ("pass", files * ROWS_A_DAY)
    assert lake.fetched < files * len(large) / 10


def test_folders_brackets_and_exact_values(lake):
    for region, amount in (("eu", 10**40), ("us", 10**40 + 1)):
        columns = {"amount": pa.array([Decimal(amount)], pa.decimal256(50)), "note": [None]}
        lake.put(f"l/region={region}[1]/a.parquet", parquet(columns))
    rules = 'IsUnique "amount"', 'ColumnValues "region" in ["eu[1]"]'
    unique, region = own_items(lake.same_as_on_disk("l/", *rules, **WHOLE))
    assert (unique.status, region.status, region.value) == ("pass", "fail", 0.5)
    assert f"{lake.url}/l/" in region.sql
    assert "sc-ranges" not in region.sql


def test_a_quarantine_gets_every_column(lake, sqlite):
    lake.put("a.parquet", parquet({"amount": [1, -1], "note": ["good", "bad"]}))
    lake.run("a.parquet", 'ColumnValues "amount" > 0', **WHOLE, on_fail=[{"quarantine": "bad/{{ ds }}/"}])
    assert pq.read_table(sqlite.folder / "bad" / DAY)["note"].to_pylist() == ["bad"]


@pytest.mark.parametrize("content", [b"", b"PAR1", b"PAR1" + bytes(100_000)], ids=len)
def test_a_damaged_file_is_named(lake, content):
    lake.put("a.parquet", content)
    [item] = own_items(lake.run("a.parquet", SUM, **WHOLE))
    assert f"{lake.url}/a.parquet is not a Parquet file" in item.message


@pytest.mark.parametrize("reads_before", [0, 1, 3])
@pytest.mark.parametrize("fault", ["outage", "replaced"])
def test_a_fault_between_two_requests_is_an_error_and_no_damage(lake, large, monkeypatch, fault, reads_before):
    lake.put("a.parquet", large)
    read_range, reads = S3Tree.read_range, iter(range(1000))
    # After the first request, even a file of the same size is told apart.
    other = large[:100] + b"other" + large[105 if reads_before else 106 :]

    def faulty(self, *arguments):
        if next(reads) == reads_before:
            if fault == "outage":
                raise Unavailable("cannot reach it")
            lake.put("a.parquet", other)
        return read_range(self, *arguments)

    monkeypatch.setattr(S3Tree, "read_range", faulty)
    with lake.load("a.parquet", SUM, **WHOLE) as project:
        [item] = evaluate(project).items  # a run would try again
    assert item.status == "error"
    assert item.message.endswith("cannot reach it" if fault == "outage" else "changed while it was being read")
