"""Cutting a file's datasets out of its text, so that each is parsed only if it is needed.

Parsing is most of what a large config costs. The cuts follow the indentation, and the parser has the last word: if what
is left, or any piece, does not read as expected, the file is read whole.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from streamcheck.config.yaml_reader import MAX_VALUES, Node, YamlReader, read_yaml
from streamcheck.values.errors import ConfigError

_SECTION = re.compile(r"^datasets:(?: +(?:#.*)?)?\n(?: *(?:#.*)?\n)*+(?= +\S)", re.MULTILINE)
_NEXT_SECTION = re.compile(r"\n[^\s#]")
_NAME = re.compile(r""" +(?:[\w.-]+|"[\w.-]+"|'[\w.-]+'):(?=\s)""")
_ANCHOR, _ALIAS = re.compile(r"&[\w-]"), re.compile(r"\*([\w-]+)", re.ASCII)
_OTHER_LINE_ENDS = "\r\x85\u2028\u2029"


class Miscut(Exception):
    """The file that it names has to be read whole, to find its mistake or to find that it has none."""


@dataclass(slots=True, repr=False)
class Unparsed:
    """One dataset's name and settings."""

    text: str
    file: str
    line: int
    anchors: Mapping[str, Node]
    share: int
    """Its part of the file's limit on values."""

    def parse(self) -> Any:
        reader = YamlReader(self.file, self.line, depth=1, most_values=max(len(self.text), self.share))
        reader.anchors.update(self._aliased())
        with suppress(ConfigError):
            if len(data := reader.read(self.text)) == 1:
                return data.popitem()[1]
        raise Miscut(self.file)

    def _aliased(self) -> dict[str, Node]:
        named = {name: self.anchors.get(name) for name in (_ALIAS.findall(self.text) if self.anchors else ())}
        return {name: anchor for name, anchor in named.items() if anchor and anchor.line < self.line}

    def __repr__(self) -> str:
        """As that of parsed data, it changes whenever the settings do."""
        return self.text + repr([anchor.data for anchor in self._aliased().values()])


def parsed(settings: Any) -> Any:
    """Raises Miscut."""
    return settings.parse() if isinstance(settings, Unparsed) else settings


def read_outline(text: str, file: str) -> Any:
    """As `read_yaml`, but with an Unparsed in place of each dataset's settings that could be cut out."""
    if not (section := _SECTION.search(text)) or any(end in text for end in _OTHER_LINE_ENDS):
        return read_yaml(text, file)
    start, following = section.end(), _NEXT_SECTION.search(text, section.end())
    end = following.start() + 1 if following else len(text)
    outline, pieces, line = [text[:start]], {}, text.count("\n", 0, start) + 1
    for piece in _pieces(text, start, end):
        name, lines = _NAME.match(piece), piece.count("\n")
        if name and not _ANCHOR.search(piece):
            pieces[line] = piece
            outline.append(name[0] + "\n" * lines)
        else:
            outline.append(piece)
        line += lines
    reader = YamlReader(file)
    with suppress(ConfigError):
        data = reader.read("".join([*outline, text[end:]]))
        datasets = data.get("datasets") if reader.is_plain and isinstance(data, dict) else None
        names = [name for name in datasets if name.place.line in pieces] if isinstance(datasets, dict) else []
        if len(names) == len(pieces) and all(data["datasets"][name] is None for name in names):
            for name, (line, piece) in zip(names, pieces.items(), strict=True):
                data["datasets"][name] = Unparsed(piece, file, line, reader.anchors, MAX_VALUES // len(pieces))
            return data
    return read_yaml(text, file)


def _pieces(text: str, start: int, end: int) -> Iterator[str]:
    """Each begins with a line that is indented as the first is."""
    indent = next(index for index in range(start, end) if text[index] != " ") - start
    starts = [found.start() + 1 for found in re.compile(rf"\n{' ' * indent}[^\s#]").finditer(text, start, end)]
    return (text[first:last] for first, last in pairwise([start, *starts, end]))
