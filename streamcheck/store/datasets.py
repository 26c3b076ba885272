"""Each dataset's own row: its lock, its lease and its totals."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields

from sqlalchemy import Connection, bindparam, select, update

from streamcheck.store.schema import Upsert, among, datasets
from streamcheck.values.messages import Run


@dataclass
class DatasetRow:
    name: str
    holder: str | None
    """The id of its lease owner."""
    token: int
    """Rises each time that the lease is taken. A run is stored only under the token that it started with."""
    sequence: int
    newest_partition: str | None
    newest_written: str | None
    runs_pass: int
    runs_warn: int
    runs_fail: int
    runs_error: int
    runs_missing: int
    run_seconds: float

    def count(self, run: Run) -> None:
        self.sequence += 1
        total = f"runs_{run.status}"
        setattr(self, total, getattr(self, total) + 1)
        self.run_seconds += max(0, (run.finished_at - run.started_at).total_seconds())


_ALL = select(*(datasets.c[field.name] for field in fields(DatasetRow))).order_by(datasets.c.name)
_LOCK = _ALL.where(among(datasets.c.name, "names")).with_for_update()
_ADD = Upsert(datasets)
_SAVE = update(datasets).where(datasets.c.name == bindparam("dataset"))
_RELEASE = (
    update(datasets).where(datasets.c.holder == bindparam("me"), ~among(datasets.c.name, "kept")).values(holder=None)
)


def lock(connection: Connection, names: Collection[str]) -> dict[str, DatasetRow]:
    """Keep other writers off these datasets until the transaction ends. Name order prevents deadlocks."""
    rows = {row.name: DatasetRow(*row) for row in connection.execute(_LOCK, {"names": list(names)})}
    if new := sorted(set(names) - rows.keys()):
        _ADD.run(connection, [{"name": name} for name in new])
        return lock(connection, names)
    return rows


def release(connection: Connection, owner_id: str, *, but: Collection[str]) -> None:
    """Give up an owner's leases, except those of these datasets."""
    connection.execute(_RELEASE, {"me": owner_id, "kept": list(but)})


def read_all(connection: Connection) -> list[DatasetRow]:
    return [DatasetRow(*row) for row in connection.execute(_ALL)]


def save(connection: Connection, rows: Iterable[DatasetRow]) -> None:
    changes = [dict(vars(row)) for row in rows]
    for change in changes:
        change["dataset"] = change.pop("name")
    if changes:
        connection.execute(_SAVE, changes)
