"""YAML into plain data whose keys remember where they stand."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import yaml

from streamcheck.values.errors import ConfigError, Place, Problem

MAX_DEPTH = 40
MAX_VALUES = 2_000_000  # with aliases expanded

# YAML 1.2's reading of bare words. PyYAML's own is 1.1, where the country NO is false and 06:00 is 360.
_BARE_WORDS: list[tuple[str, Callable[[str], Any]]] = [
    (r"|~|null|Null|NULL", lambda _: None),
    (r"true|True|TRUE|false|False|FALSE", lambda word: word.lower() == "true"),
    (r"[-+]?(?:0|[1-9][0-9]{0,99})", int),
    (r"[-+]?(?:(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)", float),
    (r"[-+]?\.(?:inf|Inf|INF|nan|NaN|NAN)", lambda word: float(word.replace(".", ""))),
]
_BARE_WORD = re.compile("|".join(f"({word})" for word, _ in _BARE_WORDS))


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


@dataclass(slots=True)
class Node:
    data: Any
    line: int
    anchor: str | None = None
    size: int = 1
    depth: int = 0
    key: Key | None = None
    merged: dict[Key, Any] | None = None


def read_yaml(text: str, file: str) -> Any:
    """Raises ConfigError."""
    return YamlReader(file).read(text)


class YamlReader:
    """It reads events, not a tree, so that the limits hold before memory is spent.

    For a part of a file, `line` and `depth` say where the part stands.
    """

    def __init__(self, file: str, line: int = 1, *, depth: int = 0, most_values: int = MAX_VALUES) -> None:
        self.anchors: dict[str, Node] = {}
        self.is_plain = True
        """No anchor is given twice, and the top is not in brackets."""
        self._file, self._first_line, self._most_depth, self._most_values = file, line, MAX_DEPTH - depth, most_values
        self._documents: list[Any] = []
        self._open: list[Node] = []

    def read(self, text: str) -> Any:
        """Raises ConfigError."""
        try:
            for event in yaml.parse(text, Loader=yaml.CSafeLoader):
                self._take(event)
        except yaml.MarkedYAMLError as error:
            mark, first = error.problem_mark or error.context_mark, self._first_line
            began = f" ({error.context}, from line {error.context_mark.line + first})" if error.context_mark else ""
            self._refuse(mark.line + first if mark else None, f"not valid YAML: {error.problem}{began}")
        except yaml.YAMLError as error:
            self._refuse(None, f"not valid YAML: {error}")
        return self._documents[0] if self._documents else None

    def _refuse(self, line: int | None, message: str) -> NoReturn:
        raise ConfigError([Problem(Place(self._file, line), message)])

    def _take(self, event: Any) -> None:
        line = event.start_mark.line + self._first_line
        if getattr(event, "tag", None):
            self._refuse(line, f"YAML tags such as {event.tag} are not supported: put the value in quotes")
        if isinstance(event, yaml.ScalarEvent):
            self._add(Node(self._scalar(event), line, event.anchor))
        elif isinstance(event, yaml.CollectionStartEvent):
            self.is_plain &= bool(self._open) or not event.flow_style
            self._open.append(Node({} if isinstance(event, yaml.MappingStartEvent) else [], line, event.anchor))
            if len(self._open) > self._most_depth:
                self._refuse(line, f"nested deeper than the limit of {MAX_DEPTH} levels")
        elif isinstance(event, yaml.CollectionEndEvent):
            value = self._open.pop()
            for key, item in value.merged.items() if value.merged else ():
                value.data.setdefault(key, item)
            self._add(value)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                self._refuse(line, f"*{event.anchor} names no earlier anchor; put the value in quotes if it is text")
            self._add(self.anchors[str(event.anchor)])

    def _scalar(self, event: Any) -> Any:
        is_key = self._open and self._open[-1].key is None and isinstance(self._open[-1].data, dict)
        if event.style or is_key or not (word := _BARE_WORD.fullmatch(event.value)):
            return event.value
        return _BARE_WORDS[(word.lastindex or 0) - 1][1](event.value)

    def _add(self, value: Node) -> None:
        if value.anchor:
            self.is_plain &= self.anchors.get(value.anchor, value) is value
            self.anchors[value.anchor] = value
        if not self._open:
            if self._documents and value.data is not None:
                self._refuse(value.line, "a second YAML document starts here; use `include` to split a config")
            self._documents.append(value.data)
            return
        parent = self._open[-1]
        parent.size += value.size
        if value.depth >= parent.depth:
            parent.depth = value.depth + 1
        if parent.size > self._most_values or parent.depth > self._most_depth:
            self._refuse(value.line, f"aliases expand past the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels")
        if isinstance(parent.data, list):
            parent.data.append(value.data)
        elif parent.key is None:
            parent.key = self._new_key(parent.data, value)
        else:
            self._set(parent, parent.key, value.data)
            parent.key = None

    def _new_key(self, mapping: dict[Key, Any], value: Node) -> Key:
        if not isinstance(value.data, str):
            self._refuse(value.line, "a key must be plain text; a value that starts with {{ needs quotes")
        if value.data in mapping:
            first = next(key for key in mapping if key == value.data)
            self._refuse(value.line, f"'{first}' is given twice; the first is on line {first.place.line}")
        return Key.at(value.data, Place(self._file, value.line))

    def _set(self, parent: Node, key: Key, data: Any) -> None:
        if key != "<<":
            parent.data[key] = data
            return
        for mapping in data if isinstance(data, list) else [data]:
            if not isinstance(mapping, dict):
                self._refuse(key.place.line, "<< merges a mapping or a list of mappings")
            parent.merged = mapping | (parent.merged or {})
