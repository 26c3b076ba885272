import os
import tempfile
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import streamcheck
from streamcheck.config.files import StorageSettings
from streamcheck.engines.errors import MeasureError, Unavailable
from streamcheck.readers.files.locate import find_files, open_file
from tests.services.server import HOST, free_port

NAMES = ["ds=1/a.csv", "ds=1/B.CSV", "ds=1/_SUCCESS", "ds=1/_temporary/x.csv", "ds=1/h=2/c.csv", "ds=10/d.csv"]
PATTERNS = {
    "ds=1/a.csv": ["a.csv"],
    "ds=1/*.csv": ["B.CSV", "a.csv"],
    "ds=1": ["B.CSV", "a.csv", "c.csv"],
    "ds=1/": ["B.CSV", "a.csv", "c.csv"],
    "ds=1/**/[ac].csv": ["a.csv", "c.csv"],
    "ds=1*/?.csv": ["B.CSV", "a.csv", "d.csv"],
    "ds=1/_SUCCESS": ["_SUCCESS"],
    "ds=2/*.csv": [],
    "ds=2": [],
}
CSV = b"id,zip\n1,007\n"


@pytest.fixture(autouse=True)
def no_instance_metadata(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


def storage_of(s3, **changes):
    keys = {"access_key_id": s3.access_key, "secret_access_key": s3.secret_key}
    return StorageSettings(s3={"endpoint": s3.endpoint, "region": s3.region, **keys, **changes})


def found(pattern, folder, storage):
    return [file.path.rpartition("/")[2] for file in find_files(pattern, folder, storage)]


def test_local_patterns(tmp_path):
    folder = tmp_path / "odd [folder]"
    for name in NAMES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(CSV)
    assert {pattern: found(pattern, folder, StorageSettings()) for pattern in PATTERNS} == PATTERNS


def test_only_the_dates_own_folder_is_listed(tmp_path, monkeypatch):
    for day in range(20):
        (tmp_path / f"ds={day}").mkdir()
        (tmp_path / f"ds={day}" / "a.csv").write_bytes(CSV)
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    assert found("ds=7/*.csv", tmp_path, StorageSettings()) == ["a.csv"]
    assert listed == [f"{tmp_path}/ds=7/"]


def test_a_folder_that_cannot_be_read_is_not_empty(tmp_path):
    (tmp_path / "loop").symlink_to("loop")  # unlike permissions, this stops root too
    with pytest.raises(MeasureError, match="cannot read"):
        find_files("loop/*.csv", tmp_path, StorageSettings())


def test_s3_patterns(s3, tmp_path, read_pattern):
    bucket, storage = s3.new_bucket(), storage_of(s3)
    for name in NAMES:
        s3.put(bucket, f"lake/{name}", CSV)
    assert {pattern: found(f"s3://{bucket}/lake/{pattern}", tmp_path, storage) for pattern in PATTERNS} == PATTERNS
    [file] = find_files(f"s3://{bucket}/lake/ds=10/", tmp_path, storage)
    with open_file(file, storage) as stream:
        assert (stream.read(), file.size, file.modified.utcoffset().seconds) == (CSV, len(CSV), 0)
    s3.put(bucket, "lake/ds=10/d.csv", b"id\n2\n")  # a repair is seen at once
    assert read_pattern(f"s3://{bucket}/lake/ds=10/", storage) == [{"id": 2, "ds": 10}]


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/1.metadata.json"])
def test_a_lake_table_on_s3_is_refused(s3, read_pattern, log):
    bucket = s3.new_bucket()
    for name in (f"t/{log}", "t/data/ds=1/a.csv"):
        s3.put(bucket, name, CSV)
    with pytest.raises(MeasureError, match=r"/t/ is an? \w+ table"):
        read_pattern(f"s3://{bucket}/t/data/ds=1/", storage_of(s3))


@pytest.mark.parametrize("path", ["a.csv", "*.csv"])
def test_s3_faults_are_never_an_empty_partition(s3, tmp_path, path):
    bucket = s3.new_bucket()
    for changes in ({"access_key_id": s3.denied_access_key}, {"secret_access_key": "not-the-secret"}):
        with pytest.raises(MeasureError, match="denied") as refusal:
            find_files(f"s3://{bucket}/{path}", tmp_path, storage_of(s3, **changes))
        assert not isinstance(refusal.value, Unavailable)
    with pytest.raises(MeasureError, match="bucket"):
        find_files(f"s3://no-such-thing/{path}", tmp_path, storage_of(s3))
    with pytest.raises(Unavailable):
        find_files(f"s3://{bucket}/{path}", tmp_path, storage_of(s3, endpoint=f"http://{HOST}:{free_port()}"))


def test_a_dataset_on_s3_with_credentials_from_the_environment(s3, sqlite, monkeypatch):
    bucket = s3.new_bucket()
    s3.put(bucket, "ds=2026-03-14/a.csv", CSV)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.access_key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3.secret_key)
    pattern = f"s3://{bucket}/ds={{{{ ds }}}}/*.csv"
    datasets = {"lake": {"files": pattern}, "loaded": {"table": "t", "before": [{"load": pattern, "into": "t"}]}}
    with sqlite.load(datasets, storage={"s3": {"endpoint": s3.endpoint}}) as project:
        assert [project.check("lake", day).status for day in ("2026-03-14", "2026-03-15")] == ["pass", "fail"]
        assert project.run("loaded", "2026-03-14").status == "pass"
    assert sqlite.execute("SELECT zip FROM t") == [("007",)]
    denied = storage_of(s3, access_key_id=s3.denied_access_key).model_dump(exclude_none=True)
    with streamcheck.load(sqlite.config(datasets, storage=denied)) as project:
        assert project.check("lake", "2026-03-14").status == "error"


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.partition("?")[0].strip("/").removesuffix(".csv")
        allowed = name != "private" or self.headers["Authorization"] == "Basic " + b64encode(b"me:p@ss").decode()
        self.send_response(int(name) if name.isdigit() else 200 if allowed else 401)
        self.send_header("Content-Length", str(len(CSV) + 6 * (name == "cut")))
        self.end_headers()
        self.wfile.write(CSV)

    def log_message(self, *_):
        pass


@pytest.fixture
def web():
    with ThreadingHTTPServer((HOST, 0), Files) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"{HOST}:{server.server_port}"
        server.shutdown()


def test_http(web, read_pattern, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for url in (f"http://{web}/a b.csv?signature=x", f"http://me:p%40ss@{web}/private.csv"):
        assert read_pattern(url) == [{"id": 1, "zip": "007"}]
    assert find_files(f"http://{web}/404.csv", tmp_path, StorageSettings()) == ()
    assert list(tmp_path.iterdir()) == []  # the downloads are gone


@pytest.mark.parametrize(("name", "worth_retrying"), [("private", False), ("403", False), ("503", True), ("cut", True)])
def test_http_faults(web, read_pattern, name, worth_retrying):
    with pytest.raises(MeasureError) as fault:
        read_pattern(f"http://{web}/{name}.csv?signature=t0ken")
    assert isinstance(fault.value, Unavailable) == worth_retrying
    assert "t0ken" not in str(fault.value)
