"""What is wrong with settings, or with how they refer to each other, in plain words and with its place."""

import re
from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from streamcheck.config.catalogs import catalog_of
from streamcheck.config.checks import DbtCheck, QueryCheck, RowsCheck
from streamcheck.config.dataset import Dataset
from streamcheck.config.yaml_reader import Key
from streamcheck.values.errors import Place, Problem, did_you_mean
from streamcheck.values.secrets import redact

_PLAIN = {
    "dict_type": "expected a mapping of keys and values",
    "model_type": "expected a mapping of keys and values",
    "model_attributes_type": "expected a mapping of keys and values",
    "tuple_type": "expected a list",
    "string_type": "expected text",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
    "union_tag_not_found": "`type` is missing",
}


def problems_of(error: ValidationError, data: Any, place: Place, path: str = "") -> Iterator[Problem]:
    """`data` is what was validated; it stands at `place`, under the dotted `path`."""
    located = [(details, *_follow(details["loc"], data, place, path)) for details in error.errors()]
    hints = {(details["loc"][:-1], key.hint) for details, _, _, key in located if key is not None}
    for details, found_place, found_path, key in located:
        last = str(details["loc"][-1]) if details["loc"] else ""
        if details["type"] == "missing" and (details["loc"][:-1], did_you_mean(last, [last])) in hints:
            continue  # its misspelling is reported
        if details["type"] == "extra_forbidden":
            found_path = found_path.removesuffix(last).rstrip(".")
            message = f"unknown key '{last}'{key.hint if key is not None else ''}"
        else:
            message = f"`{last}` is missing" if details["type"] == "missing" else _describe(details)
        yield Problem(found_place, f"{found_path}: {message}" if found_path else message)


def _follow(steps: tuple[int | str, ...], data: Any, place: Place, path: str) -> tuple[Place, str, Key | None]:
    """The last place on an error's path. The path also holds the tags of unions, which are not in the data."""
    key = None
    for index, step in enumerate(steps):
        is_tag = isinstance(data, dict) and index + 1 < len(steps) and steps[index + 1] in data and _is_tag(step, data)
        if isinstance(data, dict) and step in data and not is_tag:
            key = next((known for known in data if known == step and isinstance(known, Key)), None)
            place, path, data = key.place if key is not None else place, f"{path}.{step}".lstrip("."), data[step]
        elif isinstance(data, list) and isinstance(step, int) and step < len(data):
            path, data = f"{path}[{step}]", data[step]
            place = next((known.place for known in data), place) if isinstance(data, dict) else place
    return place, path, key


def _is_tag(step: int | str, data: dict[Any, Any]) -> bool:
    return not isinstance(data.get(step), dict | list)


def _describe(details: ErrorDetails) -> str:
    kind, context = details["type"], details.get("ctx", {})
    if kind in ("literal_error", "union_tag_invalid"):
        given = redact(str(context.get("tag", details["input"])))[:80]
        choices = re.findall(r"'([^']*)'", context.get("expected") or context["expected_tags"])
        return f"'{given}' is not one of {', '.join(choices)}{did_you_mean(given, choices)}"
    if kind == "value_error":
        return str(context["error"])
    return _PLAIN.get(kind) or details["msg"].replace("Input should be", "expected")


def link_problems(
    dataset: Dataset, connections: Collection[str], catalogs: Collection[str], datasets: Collection[str]
) -> Iterator[Problem]:
    """`connections` and `datasets` are all the names declared, with those whose own settings were refused."""
    for problem in (*_connection_problems(dataset, connections), *_upstream_problems(dataset, datasets)):
        yield Problem(problem.place, f"datasets.{dataset.name}: {problem.message}")
    if (catalog := catalog_of(dataset.iceberg or "/")) and catalog not in catalogs:
        hint = did_you_mean(catalog, catalogs) or ": declare it under `catalogs`"
        yield Problem(dataset.place_of("iceberg"), f"datasets.{dataset.name}: there is no catalog '{catalog}'{hint}")


def circle_among(datasets: Mapping[str, Dataset]) -> list[str]:
    upstream = {name: names for name, each in datasets.items() if (names := each.upstream + each.depends_on)}
    try:
        TopologicalSorter(upstream).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def _connection_problems(dataset: Dataset, known: Collection[str]) -> Iterator[Problem]:
    named = [(dataset.connection, dataset.place_of("connection"))]
    named += [(check.connection or check.conn_id, check.place_of("connection")) for check in dataset.checks]
    for name, place in named:
        if name and name not in known:
            yield Problem(place, f"there is no connection '{name}'{did_you_mean(name, known)}")
    self_sufficient = not dataset.table and all(check.connection or check.conn_id for check in dataset.checks)
    if not (dataset.connection or dataset.is_embedded or self_sufficient):
        fix = f"choose one of {', '.join(known)}" if known else "declare one under `connections`"
        yield Problem(dataset.place_of("table"), f"`connection` is missing: {fix}")
    for check in () if dataset.has_rows else dataset.checks:
        if not (isinstance(check, QueryCheck | DbtCheck) or getattr(check, "table", None)):
            either = "the check a `table`, or " * isinstance(check, RowsCheck)
            yield Problem(
                check.place_of(), f"'{check.name}' has no rows to read: give {either}the dataset `table` or `files`"
            )


def _upstream_problems(dataset: Dataset, known: Collection[str]) -> Iterator[Problem]:
    for key, names in (("upstream", dataset.upstream), ("depends_on", dataset.depends_on)):
        for name in (name for name in names if name not in known):
            yield Problem(dataset.place_of(key), f"there is no upstream dataset '{name}'{did_you_mean(name, known)}")
