"""How many batches a worker runs at once.

Datasets that wait on the same things share a pool. So a database that hangs, or a row of long jobs, fills its own
pool and no other.
"""

from typing import NamedTuple

from streamcheck.config.dataset import Dataset
from streamcheck.config.model import Config

SMALLEST_POOL = 16


class Pool(NamedTuple):
    connections: frozenset[str | None]
    has_steps: bool
    width: int


def pool_of(config: Config, dataset: Dataset) -> Pool:
    used = frozenset([dataset.connection, *(check.connection or check.conn_id for check in dataset.checks)])
    # Twice the connections keeps them busy while batches are claimed and judged.
    widths = [2 * config.connections[name].max_connections for name in used if name]
    return Pool(used, dataset.has_steps, max([SMALLEST_POOL, *widths]))
