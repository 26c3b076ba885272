"""YAML into plain data whose keys remember where they stand."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self

import yaml

from streamcheck.values.errors import ConfigError, Place, Problem

MAX_DEPTH = 40
MAX_VALUES = 2_000_000  # with aliases expanded

# YAML 1.2's reading of bare words. PyYAML's own is 1.1, where the country NO is false and 06:00 is 360.
_BARE_WORDS: list[tuple[re.Pattern[str], Callable[[str], Any]]] = [
    (re.compile(r"|~|null|Null|NULL"), lambda _: None),
    (re.compile(r"true|True|TRUE|false|False|FALSE"), lambda word: word.lower() == "true"),
    (re.compile(r"[-+]?(0|[1-9][0-9]{0,99})"), int),
    (re.compile(r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)"), float),
    (re.compile(r"[-+]?\.(inf|Inf|INF|nan|NaN|NAN)"), lambda word: float(word.replace(".", ""))),
]


class Key(str):
    """A mapping's key, with its place in the file."""

    place: Place
    hint = ""
    """What to write instead, if the key turns out to be unknown."""
    written: Any = None
    """Its value before environment variables were filled in."""

    @classmethod
    def at(cls, text: str, place: Place) -> Self:
        key = cls(text)
        key.place = place
        return key


@dataclass
class _Value:
    data: Any
    place: Place
    anchor: str | None = None
    size: int = 1
    depth: int = 0
    key: Key | None = None
    merged: dict[Key, Any] = field(default_factory=dict)


def read_yaml(text: str, file: str) -> Any:
    """Raises ConfigError. It reads events, not a tree, so that the limits hold before memory is spent."""
    builder = _Builder(file)
    try:
        for event in yaml.parse(text, Loader=yaml.CSafeLoader):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        began = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        _refuse(Place(file, mark.line + 1 if mark else None), f"not valid YAML: {error.problem}{began}")
    except yaml.YAMLError as error:
        _refuse(Place(file), f"not valid YAML: {error}")
    return builder.documents[0] if builder.documents else None


def _refuse(place: Place, message: str) -> NoReturn:
    raise ConfigError([Problem(place, message)])


class _Builder:
    def __init__(self, file: str) -> None:
        self.file = file
        self.documents: list[Any] = []
        self.open: list[_Value] = []
        self.anchors: dict[str | None, _Value] = {}

    def take(self, event: Any) -> None:
        place = Place(self.file, event.start_mark.line + 1)
        if getattr(event, "tag", None):
            _refuse(place, f"YAML tags such as {event.tag} are not supported: put the value in quotes")
        if isinstance(event, yaml.ScalarEvent):
            self._add(_Value(self._scalar(event), place, event.anchor))
        elif isinstance(event, yaml.CollectionStartEvent):
            self.open.append(_Value({} if isinstance(event, yaml.MappingStartEvent) else [], place, event.anchor))
            if len(self.open) > MAX_DEPTH:
                _refuse(place, f"nested deeper than the limit of {MAX_DEPTH} levels")
        elif isinstance(event, yaml.CollectionEndEvent):
            value = self.open.pop()
            for key, item in value.merged.items():
                value.data.setdefault(key, item)
            self._add(value)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                _refuse(place, f"*{event.anchor} names no earlier anchor; put the value in quotes if it is text")
            self._add(self.anchors[event.anchor])

    def _scalar(self, event: Any) -> Any:
        is_key = self.open and isinstance(self.open[-1].data, dict) and self.open[-1].key is None
        if event.style or is_key:
            return event.value
        return next((read(event.value) for word, read in _BARE_WORDS if word.fullmatch(event.value)), event.value)

    def _add(self, value: _Value) -> None:
        if value.anchor:
            self.anchors[value.anchor] = value
        if not self.open:
            if self.documents and value.data is not None:
                _refuse(value.place, "a second YAML document starts here; use `include` to split a config")
            self.documents.append(value.data)
            return
        parent = self.open[-1]
        parent.size += value.size
        parent.depth = max(parent.depth, value.depth + 1)
        if parent.size > MAX_VALUES or parent.depth > MAX_DEPTH:
            _refuse(value.place, f"aliases expand past the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels")
        if isinstance(parent.data, list):
            parent.data.append(value.data)
        elif parent.key is None:
            parent.key = _new_key(parent.data, value)
        else:
            _set(parent, parent.key, value.data)
            parent.key = None


def _new_key(mapping: dict[Key, Any], value: _Value) -> Key:
    if not isinstance(value.data, str):
        _refuse(value.place, "a key must be plain text; a value that starts with {{ needs quotes")
    if value.data in mapping:
        first = next(key for key in mapping if key == value.data)
        _refuse(value.place, f"'{first}' is given twice; the first is on line {first.place.line}")
    return Key.at(value.data, value.place)


def _set(parent: _Value, key: Key, data: Any) -> None:
    if key != "<<":
        parent.data[key] = data
        return
    for mapping in data if isinstance(data, list) else [data]:
        if not isinstance(mapping, dict):
            _refuse(key.place, "<< merges a mapping or a list of mappings")
        parent.merged = mapping | parent.merged
