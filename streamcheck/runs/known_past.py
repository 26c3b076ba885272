"""What one evaluation knows of the past without measuring it. The store is read as late and as little as possible."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from streamcheck.values.lazy import lazy
from streamcheck.values.partitions import Partition

UNKNOWN = object()

Rows = Mapping[str, Mapping[str, Any]]
"""Values, by date and then by metric key."""


class Summary(NamedTuple):
    first_date: str | None = None
    """The earliest that has run, or is about to."""
    new_normals: Rows = {}


class Repository(Protocol):
    """What the store knows of one dataset. Dates are partition names, and both ends are included."""

    def values(self, first: str, last: str, only: Collection[str] | None = None) -> Rows: ...

    def summary(self) -> Summary: ...


class EmptyRepository:
    def values(self, first: str, last: str, only: Collection[str] | None = None) -> Rows:
        return {}

    def summary(self) -> Summary:
        return Summary()


class CachedRepository:
    """The store as it would be if each date of an evaluation up to `last` had been saved as soon as it was judged."""

    def __init__(self, past: Repository, last: Partition) -> None:
        self.unsaved: dict[str, Mapping[str, Any]] = {}
        """The values that would have been saved so far."""
        self._past, self._last = past, last
        self._rows: dict[str, Mapping[str, Any]] = {}
        self._loaded_from: Partition | None = None

    @lazy
    def summary(self) -> Summary:
        return self._past.summary()

    def note(self, date: Partition, values: Mapping[str, Any]) -> None:
        self.unsaved[date.name] = values

    def refresh(self, date: Partition, key: str, value: Any) -> None:
        self.unsaved[date.name] = {**self.unsaved.get(date.name, {}), key: value}

    def value(self, date: Partition, key: str) -> Any:
        if key in self.unsaved.get(date.name, ()):
            return self.unsaved[date.name][key]
        return self.saved_row(date).get(key, UNKNOWN)

    def saved_row(self, date: Partition) -> Mapping[str, Any]:
        if date.name not in self._rows:
            self.load_from(date)
        return self._rows.get(date.name, {})

    def load(self, dates: Iterable[Partition]) -> None:
        """In one query, and without the dates between them."""
        if names := {date.name for date in dates} - self._rows.keys():
            self._rows |= {name: {} for name in names} | dict(self._past.values(min(names), max(names), names))

    def load_from(self, date: Partition) -> None:
        """In one query, for a caller that is about to walk back that far."""
        if self._loaded_from is None or date.name < self._loaded_from.name:
            self._rows |= self._past.values(date.name, (self._loaded_from or self._last).name)
            self._loaded_from = date
