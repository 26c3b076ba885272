"""Metrics of the files at a path. Each value is a FileTally as a plain tuple, however many files there are."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from zoneinfo import ZoneInfo

from streamcheck.engines.errors import MeasureError
from streamcheck.engines.regex_search import is_found_in_name
from streamcheck.engines.watchdog import raise_if_over
from streamcheck.metrics.base import Computed
from streamcheck.metrics.comparisons import holds
from streamcheck.metrics.dates import Moment, instant_of
from streamcheck.metrics.regex import translate_regex
from streamcheck.readers.definitions import Definition, Template, definition
from streamcheck.readers.session import Scope
from streamcheck.values.numbers import Exact

if TYPE_CHECKING:
    from streamcheck.readers.files.listing import FileInfo

_NAMED_FILES = 3
_CHUNK_BYTES = 2**20


class FileTally(NamedTuple):
    good: int
    total: int
    some_bad: tuple[str, ...]
    smallest: int | None
    largest: int | None


@definition("FileChoice(path, filters)")
class FileChoice(Definition):
    """A path or glob, and the filters that narrow it, in order: a regex for the path, or how many of the newest."""

    path: Template
    filters: tuple[str | int, ...] = ()

    def files(self, scope: Scope) -> list["FileInfo"]:
        files = list(scope.session.files(scope.render(self.path)))
        for narrowing in self.filters:
            if isinstance(narrowing, int):
                files = sorted(files, key=lambda file: _known(file, "modified"))[-narrowing:]
            else:
                # A search would find a place where an opening `(?!...)` holds in any path at all.
                anchored = f"^{narrowing}" if narrowing.startswith("(?!") else narrowing
                pattern = translate_regex(anchored, "python", whole=False)
                files = [file for file in files if is_found_in_name(pattern, file.path)]
        return files


@definition()
class OverFiles(Computed):
    choice: FileChoice

    def compute(self, scope: Scope) -> Any:
        files = self.choice.files(scope)
        return _tally(files, self._test(files, scope))

    def _test(self, files: Sequence["FileInfo"], scope: Scope) -> Callable[["FileInfo"], bool]:
        raise NotImplementedError


@definition("FilesOfSize(source, choice, operator, sizes)")
class FilesOfSize(OverFiles):
    operator: str
    sizes: tuple[Exact, ...]

    def _test(self, files: Sequence["FileInfo"], scope: Scope) -> Callable[["FileInfo"], bool]:
        return lambda file: holds(self.operator, _known(file, "size"), self.sizes)


@definition("FilesModified(source, choice, operator, moments, timezone)")
class FilesModified(OverFiles):
    operator: str
    moments: tuple[Moment, ...]
    timezone: str

    def _test(self, files: Sequence["FileInfo"], scope: Scope) -> Callable[["FileInfo"], bool]:
        instants = [instant_of(moment, scope.now, ZoneInfo(self.timezone)) for moment in self.moments]
        return lambda file: holds(self.operator, _known(file, "modified"), instants)


@definition("FilesWithoutTwin(source, choice, by_name)")
class FilesWithoutTwin(OverFiles):
    by_name: bool

    def _test(self, files: Sequence["FileInfo"], scope: Scope) -> Callable[["FileInfo"], bool]:
        sizes = Counter(file.size for file in files)

        def identity(file: "FileInfo") -> object:
            if self.by_name:
                return _name(file)
            return _checksum(file, "sha256", scope) if sizes[file.size] > 1 else file.size  # only equal sizes are read

        identities = {file: identity(file) for file in files}
        copies = Counter(identities.values())
        return lambda file: copies[identities[file]] == 1


@definition("FilesWithChecksum(source, choice, operator, checksums, algorithm)")
class FilesWithChecksum(OverFiles):
    operator: str
    checksums: tuple[str, ...]
    algorithm: str

    def _test(self, files: Sequence["FileInfo"], scope: Scope) -> Callable[["FileInfo"], bool]:
        return lambda file: holds(self.operator, _checksum(file, self.algorithm, scope), self.checksums)


@definition("FilesOnBothSides(source, choices, by_name)")
class FilesOnBothSides(Computed):
    """Of the files at either path, those whose content the other path has just as often."""

    choices: tuple[FileChoice, FileChoice]
    by_name: bool

    def compute(self, scope: Scope) -> Any:
        sides = [choice.files(scope) for choice in self.choices]
        files = [*sides[0], *sides[1]]
        identities = {file: (_checksum(file, "sha256", scope), self.by_name and _name(file)) for file in files}
        first, second = (Counter(identities[file] for file in side) for side in sides)
        return _tally(files, lambda file: first[identities[file]] == second[identities[file]])


def _tally(files: Sequence["FileInfo"], is_good: Callable[["FileInfo"], bool]) -> tuple[Any, ...]:
    bad = [file.label for file in files if not is_good(file)]
    sizes = [file.size for file in files if file.size is not None]
    return (
        len(files) - len(bad),
        len(files),
        tuple(bad[:_NAMED_FILES]),
        min(sizes, default=None),
        max(sizes, default=None),
    )


def _known(file: "FileInfo", attribute: str) -> Any:
    if (value := getattr(file, attribute)) is None:
        raise MeasureError(f"the server does not give '{attribute}' for {file.label}")
    return value


def _name(file: "FileInfo") -> str:
    return file.label.rpartition("/")[2]


def _checksum(file: "FileInfo", algorithm: str, scope: Scope) -> str:
    from streamcheck.readers.files.locate import open_file

    digest = hashlib.new(algorithm, usedforsecurity=False)
    with open_file(file, scope.session.config.storage) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            raise_if_over(*scope.session.time_limits)
            digest.update(chunk)
    return digest.hexdigest()
