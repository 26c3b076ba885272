"""The config's connections, each opened when first needed."""

import threading

from streamcheck.config.connections import ConnectionSettings
from streamcheck.config.model import Config
from streamcheck.engines.database import Database
from streamcheck.engines.dialects import Dialect, dialect_of
from streamcheck.engines.errors import MeasureError
from streamcheck.readers.definitions import FILES, Source

_FILES_URL = "duckdb:///:memory:streamcheck_files"


def connection_dialect(config: Config, connection: str) -> Dialect:
    """It opens nothing. A name that the config lacks is taken for the one that reads files."""
    settings = config.connections.get(connection)
    return dialect_of(settings.url if settings else _FILES_URL)


class Databases:
    def __init__(self, config: Config) -> None:
        self.shortcut_pays: dict[tuple[object, ...], tuple[bool, float]] = {}
        """Whether each shortcut paid when last tried, and when that was."""
        self.row_counts: dict[Source, int] = {}
        """How many rows each source had on the last date that had any."""
        self.repeating: set[str] = set()
        """The keys of the metrics whose column was taken for a key, and is none."""
        self._config = config
        self._open: dict[tuple[str, str | None], Database] = {}
        self._lock = threading.Lock()

    def get(self, connection: str, database: str | None = None) -> Database:
        with self._lock:
            if (connection, database) not in self._open:
                self._open[connection, database] = Database(
                    connection or "files", self._settings(connection), self._config.folder, database
                )
            return self._open[connection, database]

    def close(self) -> None:
        with self._lock:
            while self._open:
                self._open.popitem()[1].close()

    def _settings(self, connection: str) -> ConnectionSettings:
        if connection == FILES:
            return ConnectionSettings(url=_FILES_URL)
        if connection not in self._config.connections:
            raise MeasureError(f"there is no connection '{connection}'")
        return self._config.connections[connection]
