"""Refusing the files of a Delta or Iceberg table. Only its log says which of them, and of their rows, still count."""

import os
from collections.abc import Iterable

from streamcheck.config.files import StorageSettings
from streamcheck.engines.errors import MeasureError, Unavailable
from streamcheck.readers.files.info import BadFile, is_http, is_s3
from streamcheck.readers.files.local import LocalTree
from streamcheck.readers.files.s3 import S3Tree
from streamcheck.readers.files.walking import Tree


def refuse_tables(paths: Iterable[str], storage: StorageSettings) -> None:
    """Raises a BadFile if any of these absolute paths or URLs is inside such a table."""
    logs: dict[tuple[str, str], None] = {}
    for path in paths:
        if is_http(path):
            continue
        parts = (path if is_s3(path) else os.path.realpath(path)).split("/")
        for depth in range(3 if is_s3(path) else 1, len(parts)):
            folder = "/".join(parts[:depth]) + "/"
            logs[folder, "_delta_log"] = None
            if parts[depth] in ("data", "metadata") or not is_s3(path):  # each look costs S3 a request
                logs[folder, "metadata"] = None
    for folder, log in logs:
        if _has_log(S3Tree(storage.s3) if is_s3(folder) else LocalTree(), folder, log):
            raise BadFile(
                f"{folder} is {'a Delta' if log == '_delta_log' else 'an Iceberg'} table (it has {log}/), whose files "
                "include deleted and replaced rows, so they cannot be read as plain files. "
                "Check it as a `table` through an engine that reads it, such as Trino"
            )


def _has_log(tree: Tree, folder: str, log: str) -> bool:
    try:
        names = (name for name, _ in tree.entries(f"{folder}{log}/", ""))
        return any(log == "_delta_log" or name.endswith((".metadata.json", ".metadata.json.gz")) for name in names)
    except Unavailable:
        raise
    except MeasureError:
        return False  # access is often granted to one folder, and not to those above it
