"""What a worker keeps from one reading of its config for the next, so that an edit costs only what it changes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from streamcheck.config.dataset import Dataset

Name = TypeVar("Name", bound=str)
Value = TypeVar("Value")


@dataclass(frozen=True, slots=True)
class KnownDataset:
    """A sound dataset, with a hash of each thing that it was made from."""

    dataset: Dataset
    settings: int
    templates: dict[str, int]
    files: dict[Path, int | None]
    """Its SQL, and once it is compiled its rulesets and its steps' code."""
    compiled: Any = None
    others: dict[str, Dataset | None] = field(default_factory=dict)
    """The datasets that compiling it asked for, and what it got."""
    names: int | None = None
    """Of all datasets, if compiling it listed them."""

    def is_compiled_for(self, datasets: Mapping[str, Dataset], names: int) -> bool:
        same = all(datasets.get(name) is other for name, other in self.others.items())
        return self.compiled is not None and same and self.names in (None, names)


Known = dict[str, KnownDataset]
"""Start with an empty one, and pass it to each reading of the config."""


class Watched(Mapping[Name, Value]):
    """A mapping that notes what it is asked."""

    def __init__(self, source: Mapping[Name, Value]) -> None:
        self.source = source
        self.reset()

    def reset(self) -> None:
        self.asked: dict[Name, Value | None] = {}
        self.was_listed = False

    def __getitem__(self, name: Name) -> Value:
        self.asked[name] = self.source.get(name)
        return self.source[name]

    def __iter__(self) -> Iterator[Name]:
        self.was_listed = True
        return iter(self.source)

    def __len__(self) -> int:
        self.was_listed = True
        return len(self.source)
