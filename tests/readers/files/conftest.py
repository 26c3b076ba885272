import duckdb
import pytest

from streamcheck.config.files import FileOptions, StorageSettings
from streamcheck.engines.dialects.duckdb import DUCKDB_SETTINGS
from streamcheck.readers.files import formats
from streamcheck.readers.files.locate import find_files


@pytest.fixture(scope="session")
def embedded():
    with duckdb.connect(config=DUCKDB_SETTINGS) as connection:
        yield connection


@pytest.fixture
def read_pattern(embedded, tmp_path):
    """The rows that a pattern stands for, with their column names in small letters."""

    def read(pattern, storage=None, **options):
        storage = storage or StorageSettings()
        with formats.open_files(find_files(pattern, tmp_path, storage), FileOptions(**options), storage) as files:
            result = embedded.execute(f"SELECT * FROM {formats.read(embedded, files).sql}")
            names = [column[0].lower() for column in result.description]
            return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    return read


@pytest.fixture
def read(read_pattern, tmp_path):
    """The rows of a file with this content."""

    def write_and_read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_pattern(name, **options)

    return write_and_read
