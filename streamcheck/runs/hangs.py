"""Telling a hung database from a slow query. Both end in a timeout, but only the first is an outage."""

from datetime import timedelta

from streamcheck.config.connections import FILE_ENGINES
from streamcheck.measure.database import Database, Statement
from streamcheck.measure.errors import MeasureError, TimedOut, Unavailable

_PROBE = Statement("SELECT 1", timeout=timedelta(seconds=10))


def is_hung(database: Database) -> bool:
    if database.dialect.name in FILE_ENGINES:  # it runs in this process
        return False
    try:
        # On an old connection to a hung server, this probe and later runs would each wait out a whole timeout.
        database.engine.dispose()
        database.query(_PROBE)
    except MeasureError as error:
        return isinstance(error, Unavailable | TimedOut)
    return False
