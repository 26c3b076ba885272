"""Which datasets claim an announcement, through their `landed_when`, and for which partition."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from streamcheck.config.dataset import Dataset
from streamcheck.config.path_patterns import PathPattern, usual_spelling, words_of
from streamcheck.config.sources import LandedWhen
from streamcheck.events.announcements import Announcement, FileWritten, TableWritten
from streamcheck.events.dates import key_value, partition_at, partition_in_keys, partition_in_path
from streamcheck.events.errors import MAX_NAME_CHARACTERS, Malformed, NotALanding, Undated, shown
from streamcheck.values.calendar import Partition


@dataclass(frozen=True)
class Claim:
    dataset: Dataset
    rule: LandedWhen

    def partition_of(self, announcement: Announcement, envelope_time: str | None) -> Partition | None:
        """None if the announcement is about something else. Raises NotALanding or Malformed with the reason."""
        try:
            if isinstance(announcement, TableWritten):
                return self._partition_of_table(announcement)
            return self._partition_of_file(announcement)
        except Undated:
            time = announcement.time or envelope_time
            if self.dataset.partition is not None or time is None:
                raise
            return partition_at(self.dataset, time)

    def _partition_of_file(self, file: FileWritten) -> Partition | None:
        pattern = self.rule.pattern
        assert pattern is not None
        for path in _spellings(file):
            if (parts := pattern.match(path)) is not None:
                folders = (folder.partition("=") for folder in path.split("/"))
                self._require_match(parts | {key.lower(): unquote(value) for key, equals, value in folders if equals})
                if not parts:
                    raise Undated("the path names no date")
                return partition_in_path(self.dataset, parts)
            if (
                self.dataset.partition
                and self.rule.names_marker_file
                and path == pattern.fixed_folder + pattern.segments[-1]
            ):
                raise Undated("the marker is at the table's root, so it names no date; see `quiet_period`")
        return None

    def _partition_of_table(self, table: TableWritten) -> Partition:
        if self.rule.namespace not in (None, table.namespace):
            raise NotALanding(f"its namespace is {shown(table.namespace)}, not '{self.rule.namespace}'")
        if table.partition is None:
            problem = Malformed if table.promises_date and self.dataset.partition else Undated
            raise problem("the event names no date")
        keys = self._keys(table.partition)
        if keys is None:  # a bare date covers every value of the other keys
            return partition_at(self.dataset, table.partition)
        self._require_match(keys)
        return partition_in_keys(self.dataset, keys, self.rule.date)

    def _keys(self, partition: Any) -> dict[str, Any] | None:
        if isinstance(partition, dict):
            return {name.lower(): value for name, value in partition.items()}
        if not isinstance(partition, list):
            return None
        if not self.rule.keys and (self.rule.match or self.rule.date):
            raise Malformed("the event gives partition values without names: list them in landed_when's `keys`")
        names = self.rule.keys or [f"#{position}" for position in range(len(partition))]
        if len(names) != len(partition):
            raise Malformed(f"landed_when lists {len(names)} `keys`, but the event has {len(partition)} values")
        return {name.lower(): value for name, value in zip(names, partition, strict=True)}

    def _require_match(self, keys: Mapping[str, Any]) -> None:
        for name, wanted in self.rule.match.items():
            value = key_value(keys, name)
            if _comparable(value) not in map(_comparable, wanted):
                raise NotALanding(f"its {name} is {shown(value)}, not {' or '.join(map(repr, wanted))}")


class Claims:
    """Every dataset's claims, indexed so that a look-up costs about the same however many there are."""

    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self._by_name: dict[str, list[Claim]] = defaultdict(list)
        self._by_own_name: dict[str, list[Claim]] = defaultdict(list)
        paths: list[tuple[PathPattern, Claim]] = []
        for dataset in datasets:
            if not dataset.landed_when:
                self._by_own_name[dataset.name.casefold()].append(Claim(dataset, LandedWhen(name=dataset.name)))
            for rule in dataset.landed_when:
                if rule.pattern:
                    paths.append((rule.pattern, Claim(dataset, rule)))
                else:
                    self._by_name[str(rule.name).casefold()].append(Claim(dataset, rule))
        # Each pattern is filed under its rarest word, which every path that it matches must hold.
        uses = Counter(word for pattern, _ in paths for word in set(pattern.words))
        self._by_word: dict[str, list[Claim]] = defaultdict(list)
        for pattern, claim in paths:
            self._by_word[min(pattern.words, key=uses.__getitem__, default="")].append(claim)

    def candidates(self, announcement: Announcement, *, by_own_name: bool) -> Iterator[Claim]:
        """The claims that may cover it. With `by_own_name`, a dataset with no `landed_when` claims its own name."""
        if len(announcement.subject) > MAX_NAME_CHARACTERS:
            raise Malformed(f"{announcement} is longer than the limit of {MAX_NAME_CHARACTERS:,} characters")
        if isinstance(announcement, TableWritten):
            name = announcement.name.casefold()
            yield from self._by_name.get(name, ())
            yield from self._by_own_name.get(name, ()) if by_own_name else ()
        else:
            for word in dict.fromkeys(["", *words_of(" ".join(_spellings(announcement)))]):
                yield from self._by_word.get(word, ())


def _spellings(file: FileWritten) -> list[str]:
    return [usual_spelling(path) for path in dict.fromkeys((file.path, file.other_spelling)) if path]


def _comparable(value: Any) -> str:
    """YAML reads `hour: 05` as the number 5, so padding does not count."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return text.lstrip("0") or "0" if text.isdigit() else text
