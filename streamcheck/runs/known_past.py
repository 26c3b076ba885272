"""What one evaluation knows of the past without measuring it. The store is read as late and as little as possible."""

from collections.abc import Mapping
from typing import Any, Protocol

from streamcheck.values.partitions import Partition
from streamcheck.values.results import RunStatus

UNKNOWN = object()


class Past(Protocol):
    """What the store knows of one dataset. Dates are partition names, and both ends are included."""

    def values(self, first: str, last: str) -> Mapping[str, Mapping[str, Any]]: ...

    def statuses(self, first: str, last: str) -> Mapping[str, RunStatus]: ...


class NoPast:
    def values(self, first: str, last: str) -> Mapping[str, Mapping[str, Any]]:
        return {}

    def statuses(self, first: str, last: str) -> Mapping[str, RunStatus]:
        return {}


class KnownPast:
    """The store as it would be if each date of an evaluation up to `last` had been saved as soon as it was judged."""

    def __init__(self, past: Past, last: Partition) -> None:
        self.unsaved: dict[str, Mapping[str, Any]] = {}
        """The values that would have been saved so far."""
        self._past, self._last = past, last
        self._rows: dict[str, Mapping[str, Any]] = {}
        self._loaded_from: Partition | None = None
        self._statuses: dict[str, RunStatus | None] = {}

    def note(self, date: Partition, status: RunStatus, values: Mapping[str, Any]) -> None:
        self._statuses[date.name], self.unsaved[date.name] = status, values

    def refresh(self, date: Partition, key: str, value: Any) -> None:
        self.unsaved[date.name] = {**self.unsaved.get(date.name, {}), key: value}

    def status_of(self, date: Partition) -> RunStatus | None:
        if date.name not in self._statuses:
            self._statuses[date.name] = self._past.statuses(date.name, date.name).get(date.name)
        return self._statuses[date.name]

    def value(self, date: Partition, key: str) -> Any:
        if key in self.unsaved.get(date.name, ()):
            return self.unsaved[date.name][key]
        return self.saved_row(date).get(key, UNKNOWN)

    def saved_row(self, date: Partition) -> Mapping[str, Any]:
        self.load_from(date)
        return self._rows.get(date.name, {})

    def load_from(self, date: Partition) -> None:
        """In one query, for a caller that is about to walk back that far."""
        if self._loaded_from is None or date.name < self._loaded_from.name:
            self._rows |= self._past.values(date.name, (self._loaded_from or self._last).name)
            self._loaded_from = date
