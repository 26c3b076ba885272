"""What can go wrong with the store."""

from streamcheck.values.errors import StreamcheckError


class StoreError(StreamcheckError):
    """The store cannot be used as it is."""


class StoreUnavailable(StoreError):
    """The store could not be reached, or was busy. Trying again may help."""


class NewerStore(StoreError):
    """A later version has migrated the store, so this one must leave it alone."""
