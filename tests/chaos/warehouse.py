"""The data that is checked, and the config that checks it."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path
from typing import Any

import psycopg
import pyarrow
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from tests.chaos.plan import (
    DATASETS,
    DEPENDS_ON,
    FIRST_DATE,
    IN_PARTS,
    MONITORED,
    PLAIN,
    PUBLISHING,
    QUARTER_HOURLY,
    SPLIT,
    UNDATED,
    WATCHED,
    WEEK_BEFORE,
    Load,
)
from tests.lake import Delta

TARGETS = ("merged", "replaced")
"""Each publishing dataset has a table of each kind. Neither has a key, so nothing but the steps prevents doubles."""
HALVES = ("kept", "rejected")

_CHECK = {"name": "amounts", "type": "column", "column_mapping": {"amount": {"min": {"geq_to": 0}}}}
_ROW_RULE = {"name": "rows", "type": "table", "checks": {"fit": {"check_statement": "amount >= 0 OR id % 2 = 1"}}}
_MONITORED_PAST = [
    Load(1, MONITORED, f"{FIRST_DATE - timedelta(days=days):%Y-%m-%d}", good=True) for days in range(1, 29)
]


def datasets(folder: Path) -> dict[str, Any]:
    """The config's datasets. Their SQL files are written to `folder`."""
    copy = folder / "copy.sql"
    copy.write_text("SELECT * FROM {{ source }} WHERE ds = '{{ ds }}'")

    def copying(source: str, target: str) -> dict[str, Any]:
        return {"transform": str(copy), "args": {"source": {"table": source}}, "into": target}

    publishing = {
        name: {
            "table": f"{name}_staged",
            "before": [copying(name, f"{name}_staged")],
            "checks": [_CHECK],
            "on_pass": [
                {"merge": f"{name}_staged", "into": f"{name}_merged", "keys": ["ds", "id"]},
                copying(f"{name}_staged", f"{name}_replaced"),
            ],
        }
        for name in PUBLISHING
    }
    split = [{"quarantine": f"{SPLIT}_rejected", "rest": f"{SPLIT}_kept"}]
    featured = {
        MONITORED: {"checks": [_CHECK, {"name": "monitor", "type": "monitor", "columns": ["note"]}]},
        IN_PARTS: {"parts": {"region": ["eu", "us"]}},
        UNDATED: {"partition": {"grain": "week"}, "start_date": WEEK_BEFORE, "lookback": "3650d"},
        SPLIT: {"checks": [_CHECK, _ROW_RULE], "on_pass": split, "on_fail": split},
        QUARTER_HOURLY: {"partition": {"grain": "15m"}},
        **{name: {"depends_on": parent} for name, parent in DEPENDS_ON.items()},
    }
    tables = {name: {"table": name, "checks": [_CHECK], **featured.get(name, {})} for name in (*PLAIN, *featured)}
    return tables | publishing | {WATCHED: {"delta": f"{folder}/delta", "watch": "1s", "checks": [_CHECK]}}


def _rows(load: Load) -> list[tuple]:
    """Those of a quarter of an hour lie at both of its ends."""
    start = datetime.fromisoformat(load.date)
    ends = [start, start + timedelta(minutes=15, microseconds=-1)] if load.dataset == QUARTER_HOURLY else [start.date()]
    notes = [f"{load.date}/{row:03}" if load.good else None for row in range(load.rows)]
    return [(ends[row % len(ends)], row, load.amount, note) for row, note in enumerate(notes)]


class Warehouse:
    def __init__(self, url: str, folder: Path) -> None:
        self.url = url
        self._connection: Any = None
        self._delta = Delta(folder, pyarrow.schema({"ds": "date32", "id": "int32", "amount": "int32"}), ["ds"])
        self.committed_at = datetime.now(UTC)
        """The time of the Delta table's last commit."""

    def create(self, loads: Iterable[Load]) -> None:
        firsts = [load for load in (*loads, *_MONITORED_PAST) if not load.is_written_late]
        made_by_steps = [f"{name}_{kind}" for name in PUBLISHING for kind in ("staged", *TARGETS)]
        with psycopg.connect(self.url) as connection:
            for table in (*DATASETS, *made_by_steps):
                time = "timestamp" if table == QUARTER_HOURLY else "date"
                connection.execute(f"CREATE TABLE {table} (ds {time}, id integer, amount integer, note text)")
                _copy(connection, table, [load for load in firsts if load.dataset == table])

    @retry(retry=retry_if_exception_type(psycopg.OperationalError), wait=wait_fixed(0.2), stop=stop_after_delay(300))
    def write(self, load: Load) -> None:
        """In place of its date's rows, all at once."""
        if load.dataset == WATCHED:
            rows = [dict(zip(("ds", "id", "amount"), row, strict=False)) for row in _rows(load)]
            self._delta.overwrite(rows, f"ds = '{load.date}'")
            self.committed_at = datetime.now(UTC)
            return
        if self._connection is None or self._connection.closed:
            self._connection = psycopg.connect(self.url, autocommit=True)
        with self._connection.transaction():
            times = list({row[0] for row in _rows(load)})
            self._connection.execute(f"DELETE FROM {load.dataset} WHERE ds = ANY(%s)", [times])
            _copy(self._connection, load.dataset, [load])

    def published(self) -> dict[tuple[str, str, str], list[tuple[int, int]]]:
        """The (id, amount) rows of each (dataset, date, target)."""
        found: dict[tuple[str, str, str], list[tuple[int, int]]] = {}
        with psycopg.connect(self.url, autocommit=True) as connection:
            for name, target in [*product(PUBLISHING, TARGETS), *product([SPLIT], HALVES)]:
                with suppress(psycopg.errors.UndefinedTable):  # no run has made it
                    for ds, *row in connection.execute(f"SELECT ds::text, id, amount FROM {name}_{target} ORDER BY id"):
                        found.setdefault((name, ds, target), []).append(tuple(row))
        return found

    def close(self) -> None:
        if self._connection:
            self._connection.close()


def _copy(connection: psycopg.Connection, table: str, loads: Iterable[Load]) -> None:
    with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for load in loads:
            for row in _rows(load):
                copy.write_row(row)
