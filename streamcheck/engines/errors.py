"""Why a statement gave no answer. None of these is ever reported as bad data."""

from streamcheck.values.errors import StreamcheckError


class MeasureError(StreamcheckError):
    """A metric could not be measured: bad SQL, a missing column, an unreadable file."""


class Unavailable(MeasureError):
    """The database or file store could not be reached. Trying again later may help."""


class TimedOut(MeasureError):
    """A statement ran past its time limit and was cancelled."""


class NoFiles(MeasureError):
    """No file exists for the date, so there is nothing to run SQL on."""


class NoTable(MeasureError):
    """The table does not exist."""


class NoColumn(MeasureError):
    """The table has no such column, or it is of the wrong type."""


class WriteError(MeasureError):
    """A write was refused, and has changed nothing."""
