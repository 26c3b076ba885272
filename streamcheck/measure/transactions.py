"""A transaction that writes to one of the user's databases. It commits in time or never."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from datetime import timedelta
from typing import Any

from streamcheck.measure.database import Database
from streamcheck.measure.watchdog import GRACE_SECONDS, current
from streamcheck.values.budget import TimeLimit

# A COMMIT that is held up on its way, or in a frozen backend, then finds its session ended by the time we give up.
_COMMIT_SOON = f"SET LOCAL idle_in_transaction_session_timeout = {int(GRACE_SECONDS * 1000)}"
# Asked inside the transaction, since a pooler hides the backend. Its start tells it from the backend's later ones.
_WHICH = "SELECT pg_backend_pid(), date_part('epoch', now())"
_END = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = %s AND date_part('epoch', xact_start) = %s"
_END_SECONDS = 0.5


@contextmanager
def transaction(
    database: Database, connection: Any, begin: Sequence[str], timeout: timedelta | None, *time_limits: TimeLimit
) -> Iterator[None]:
    """Runs `begin` on a DBAPI connection, and commits after the block or rolls back. Driver's errors pass through."""
    on_postgres, which = database.dialect.name == "postgresql", None
    try:
        with database.watching(connection, None, timeout, *time_limits):
            for statement in begin:
                connection.execute(statement)
            which = connection.execute(_WHICH).fetchone() if on_postgres else None
            yield
            if on_postgres:
                connection.execute(_COMMIT_SOON)
        # Not interrupted, since that could not tell whether it came too late.
        with (
            current.task.committing if current.task else nullcontext(),
            database.watching(connection, None, timeout, *time_limits, interrupts=False),
        ):
            connection.execute("COMMIT")
    except BaseException:
        if not _rolled_back(database, connection) and which:
            ending = threading.Thread(target=_end, args=(database, which), daemon=True)
            ending.start()
            ending.join(_END_SECONDS)
        raise


def _rolled_back(database: Database, connection: Any) -> bool:
    # PostgreSQL has nothing to undo, so its answer is due at once. A file may take long.
    limit = timedelta(seconds=1) if database.dialect.name == "postgresql" else None
    try:
        with database.watching(connection, None, limit, interrupts=False):
            connection.execute("ROLLBACK")
    except Exception:  # noqa: BLE001 - none had begun, or the connection is gone
        return False
    return True


def _end(database: Database, which: tuple[int, float]) -> None:
    """A server that never heard that we hung up would keep the transaction's locks."""
    with suppress(Exception), closing(database.connect(database.engine)) as pooled:
        pooled.cursor().execute(_END, which)
