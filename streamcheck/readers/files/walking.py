"""Matching a glob one folder at a time, so that only folders with a wildcard are ever listed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Protocol

from streamcheck.readers.files.info import FileInfo

_WILDCARD = re.compile(r"[*?\[]")
# What writers leave beside their data: _SUCCESS, _temporary/, .part.crc, and Excel's lock files.
_HIDDEN = ("_", ".", "~$")


class Tree(Protocol):
    """Folders and files. A folder's path ends with a slash. What does not exist is empty; what is denied raises."""

    def file(self, path: str) -> FileInfo | None: ...

    def entries(self, folder: str, prefix: str) -> Iterable[tuple[str, FileInfo | None]]:
        """The names in `folder` that start with `prefix`, each with its file, or with None if it is a folder."""


def walk(tree: Tree, folder: str, parts: Sequence[str]) -> Iterator[FileInfo]:
    """The files that `parts` match below `folder`. A folder that matches stands for every file in it."""
    part, rest = parts[0], parts[1:]
    wildcard = _WILDCARD.search(part)
    if wildcard and "*" not in part and "?" not in part and _exists(tree, folder, part):
        wildcard = None  # brackets that are part of a name, as in "report [1].csv"
    if part == "**":
        yield from _at_any_depth(tree, folder, rest or ["*"])
    elif wildcard:
        for name, file in tree.entries(folder, part[: wildcard.start()]):
            if not _matches(name, part):
                continue
            if file is None:
                yield from walk(tree, f"{folder}{name}/", rest or ["*"])
            elif not rest:
                yield file
    elif not rest and (file := tree.file(folder + part)):
        yield file
    else:
        yield from walk(tree, f"{folder}{part}/", rest or ["*"])


def _exists(tree: Tree, folder: str, name: str) -> bool:
    return any(found == name for found, _ in tree.entries(folder, name))


def _at_any_depth(tree: Tree, folder: str, parts: Sequence[str]) -> Iterator[FileInfo]:
    yield from walk(tree, folder, parts)
    for name, file in tree.entries(folder, ""):
        if file is None and _matches(name, "*"):
            yield from _at_any_depth(tree, f"{folder}{name}/", parts)


def _matches(name: str, pattern: str) -> bool:
    if name.startswith(_HIDDEN) and not pattern.startswith(_HIDDEN):
        return False
    # The extension may be in any letter case, or *.csv would pass over EXPORT.CSV without a word.
    stem, dot, extension = name.rpartition(".")
    return name == pattern or fnmatchcase(name, pattern) or fnmatchcase(stem + dot + extension.lower(), pattern)
