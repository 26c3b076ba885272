"""From streamcheck.yaml and its includes to a Config, or to problems that name their file and line."""

import glob
import os
import re
import threading
from collections.abc import Callable, Collection, ItemsView, Iterable, Iterator, Mapping, Sequence, ValuesView
from contextlib import suppress
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from streamcheck.config.base import Reads, as_list, note_read, noting_reads, read_text
from streamcheck.config.catalogs import catalog_of
from streamcheck.config.checks import DbtCheck, QueryCheck, RowsCheck
from streamcheck.config.dataset import Dataset
from streamcheck.config.dbt.settings import DbtSettings
from streamcheck.config.entries import Miscut, parsed, read_outline
from streamcheck.config.environment import expand
from streamcheck.config.model import Config
from streamcheck.config.reuse import Known, KnownDataset, Watched
from streamcheck.config.yaml_reader import Key, read_yaml
from streamcheck.values.errors import ConfigError, Place, Problem, UsageError, did_you_mean
from streamcheck.values.secrets import redact

if TYPE_CHECKING:
    from streamcheck.config.dbt.datasets import DbtDataset
    from streamcheck.config.dbt.manifest import Manifest

Model = TypeVar("Model", bound=BaseModel)
Compiler = Callable[[Config, Dataset], Iterable[Problem]]
"""It leaves what it makes of a sound dataset in the config's `compiled`."""

MAX_TEMPLATES = 50  # behind one dataset, at any depth
_MERGED_BY_KEY = ("params", "partition", "file_options")
_INCLUDABLE = ("datasets", "templates")
_SHARED = ("holidays", "rulesets", "storage")  # with the connections' URLs, what reading or compiling a dataset may use
_DATASET_NAME = re.compile(r"\w[\w.-]{0,199}")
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


def inherit(settings: dict[Key, Any], templates: Mapping[Key, Any]) -> dict[Key, Any]:
    """`settings` laid over the templates that it extends, later ones winning."""
    layers: dict[str, dict[Key, Any]] = {}
    _collect(settings, templates, (), layers)
    merged: dict[Key, Any] = {}
    for layer in (*layers.values(), settings):
        merged = _overlay(merged, layer)
    return merged


def _collect(
    settings: dict[Key, Any], templates: Mapping[Key, Any], chain: tuple[str, ...], layers: dict[str, dict[Key, Any]]
) -> None:
    for key in (key for key in settings if key == "extends"):
        for name in map(str, as_list(settings[key])):
            template = templates.get(Key(name))
            if not isinstance(template, dict):
                problem = f"there is no template '{name}'{did_you_mean(name, templates)}"
            elif name in chain:
                problem = f"templates extend each other in a circle: {' -> '.join((*chain, name))}"
            elif len(chain) + len(layers) >= MAX_TEMPLATES:
                problem = f"extends more than the limit of {MAX_TEMPLATES} templates"
            else:
                if name not in layers:
                    _collect(template, templates, (*chain, name), layers)
                    layers[name] = template
                continue
            raise ConfigError([Problem(key.place, problem)])


def _overlay(base: dict[Key, Any], over: dict[Key, Any]) -> dict[Key, Any]:
    # The overriding keys go in first, so that errors point at them.
    merged = dict(over)
    for key, below in base.items():
        above = merged.setdefault(key, below)
        if above is below:
            continue
        if key == "checks" and isinstance(above, list) and isinstance(below, list):
            replaced = [_name_of(check) for check in above if _name_of(check) is not None]
            merged[key] = [check for check in below if _name_of(check) not in replaced] + above
        elif key in _MERGED_BY_KEY and isinstance(above, dict) and isinstance(below, dict):
            merged[key] = above | {name: value for name, value in below.items() if name not in above}
    return merged


def _over_dbt(own: dict[Key, Any], made: "DbtDataset", templates: Mapping[Key, Any]) -> dict[Key, Any]:
    """dbt's tests are added last, so that a check of the same name is refused, and does not replace one."""
    settings = _overlay(made.defaults, inherit(_overlay(made.meta, own), templates))
    checks = settings[Key("checks")] or []
    return settings | {Key("checks"): made.tests + checks} if isinstance(checks, list) else settings


def _name_of(check: Any) -> Any:
    return check.get("name") if isinstance(check, dict) else None


def _link_problems(
    dataset: Dataset, connections: Collection[str], catalogs: Collection[str], datasets: Collection[str]
) -> Iterator[Problem]:
    """`connections` and `datasets` are all the names declared, with those whose own settings were refused."""
    for problem in (*_connection_problems(dataset, connections), *_upstream_problems(dataset, datasets)):
        yield Problem(problem.place, f"datasets.{dataset.name}: {problem.message}")
    if (catalog := catalog_of(dataset.iceberg or "/")) and catalog not in catalogs:
        hint = did_you_mean(catalog, catalogs) or ": declare it under `catalogs`"
        yield Problem(dataset.place_of("iceberg"), f"datasets.{dataset.name}: there is no catalog '{catalog}'{hint}")


def _circle_among(datasets: Mapping[str, Dataset]) -> list[str]:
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


def load_config(path: str | Path, **options: Any) -> Config:
    """Raises ConfigError. The options are those of `read_config`."""
    config, problems = read_config(path, **options)
    if problems:
        raise ConfigError(problems)
    return config


def read_config(
    path: str | Path, *, only: str | None = None, known: Known | None = None, compiler: Compiler | None = None
) -> tuple[Config, list[Problem]]:
    """As much of the config as is sound, and what is wrong with the rest.

    With `only`, any other dataset is read when it is first asked for, and raises ConfigError then.
    What is `known` is not read or compiled again unless it has changed.
    """
    reader = _Reader(Path(path).absolute().parent, Path(path), known={} if known is None else known)
    return reader.read(only, compiler), reader.problems


def config_from_text(text: str, folder: Path) -> Config:
    """A config that is in no file."""
    reader = _Reader(folder, Path("config"), texts={Path("config"): text})
    config = reader.read()
    if reader.problems:
        raise ConfigError(reader.problems)
    return config


class _OnDemand(Mapping[str, Dataset]):
    """Datasets that are read when they are asked for. Raises ConfigError."""

    def __init__(self, reader: "_Reader", found: dict[str, Dataset]) -> None:
        self._reader, self._found, self._has_all = reader, found, False
        self._lock = threading.RLock()

    def __getitem__(self, name: str) -> Dataset:
        with self._lock:
            if name not in self._found and name in self:
                reader = self._reader
                reader.problems = []
                try:
                    dataset = reader.dataset(reader.names[name])
                except Miscut:
                    return self._all()[name]
                if dataset is None or reader.problems:
                    raise ConfigError(reader.problems)
                self._found[name] = dataset
            return self._found[name]

    def _all(self) -> dict[str, Dataset]:
        with self._lock:
            if not self._has_all:
                reader = replace(self._reader)
                datasets = reader.read().datasets
                if reader.problems:
                    raise ConfigError(reader.problems)
                self._found = {name: self._found.get(name, each) for name, each in datasets.items()}
                self._has_all = True
            return self._found

    def __contains__(self, name: object) -> bool:
        return name in (self._found if self._has_all else self._reader.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self._found if self._has_all else self._reader.names)

    def __len__(self) -> int:
        return len(self._found if self._has_all else self._reader.names)

    def items(self) -> ItemsView[str, Dataset]:
        return self._all().items()

    def values(self) -> ValuesView[Dataset]:
        return self._all().values()


@dataclass
class _Reader:
    folder: Path
    path: Path
    known: Known = field(default_factory=dict)
    texts: dict[Path, str] = field(default_factory=dict)
    """Of the config and its includes, so that reading them again gives the same."""
    uncut: set[str] = field(default_factory=set)

    def read(self, only: str | None = None, compiler: Compiler | None = None) -> Config:
        with noting_reads() as reads:
            while True:
                try:
                    self._read_settings()
                    names = [name for name in self.names.values() if only in (None, name)]
                    found = {each.name: each for each in map(self.dataset, names) if each}
                    break
                except Miscut as error:
                    self.uncut.add(str(error))
        config = self.settings.model_copy(update={"datasets": found if only is None else _OnDemand(self, found)})
        config._files_read, config._manifest = tuple(path.absolute() for path in reads), self.manifest
        if only is None:
            self._refuse_circles(found)
        if compiler:
            self._compile(config, list(found.values()), compiler)
        if not self.problems:
            for name in self.known.keys() - self.names.keys():
                del self.known[name]
        return config

    def _read_settings(self) -> None:
        """All but the datasets, of which it takes the names."""
        self.problems: list[Problem] = []
        self.manifest: Manifest | None = None
        self.entries: dict[Key, Any] = {}
        self.templates: dict[Key, Any] = {}
        self._hashes: Reads = {}
        data = self._read_file(self.path)
        for document in (data, *self._includes(data)):
            for key in [key for key in document if key in _INCLUDABLE]:
                self._gather(key, document.pop(key), self.entries if key == "datasets" else self.templates)
        self._template_hashes = {str(name): hash(repr(name.written)) for name in self.templates}
        sound = {name: self._settings_in("templates", name, each) for name, each in self.templates.items()}
        self.templates = {name: each for name, each in sound.items() if each is not None}
        connections = data["connections"] if isinstance(data.get("connections"), dict) else {}
        self.connections = list(connections)
        self._catalogs = data["catalogs"] if isinstance(data.get("catalogs"), dict) else {}
        self.from_dbt = self._from_dbt(data)
        self.entries |= {name: {} for name in self.from_dbt if name not in self.entries}
        self.names = {str(name): name for name in self.entries}
        if not (settings := self._validate(Config, data, Place(str(self.path)))):
            self.known = dict(self.known)  # what is made with the defaults must not be kept
        rulesets = {"rulesets": data["rulesets"]} if isinstance(data.get("rulesets"), str) else {}
        self.settings = settings or Config.model_validate(rulesets, context={"folder": self.folder})
        self.settings._folder = self.folder
        urls = {name: each.get("url") if isinstance(each, dict) else each for name, each in connections.items()}
        self._shared = repr([urls, *map(data.get, _SHARED)])

    def _read_file(self, path: Path) -> dict[Any, Any]:
        file = str(path)
        try:
            text = self.texts[path] = self.texts[path] if path in self.texts else read_text(path)
        except UsageError as error:
            hint = "" if path.exists() else "; `streamcheck init` writes a starter, and --config names another file"
            raise ConfigError([Problem(Place(file), f"{error}{hint}")]) from None
        data = (read_yaml if file in self.uncut else read_outline)(text, file)
        if not isinstance(data, dict):
            raise ConfigError([Problem(Place(file, 1), "expected a mapping with keys such as `datasets`")])
        others = {key: value for key, value in data.items() if key != "datasets"}
        expanded = data | expand(others, Place(file), self.problems)
        return {key: value for key, value in expanded.items() if value is not None}

    def _from_dbt(self, data: dict[Any, Any]) -> "dict[Key, DbtDataset]":
        """Raises ConfigError, since without dbt's datasets the others' problems would mislead."""
        if "dbt" not in data:
            return {}
        from streamcheck.config.dbt.datasets import dbt_datasets
        from streamcheck.config.dbt.manifest import read_manifest

        place, connections = next(key.place for key in data if key == "dbt"), self.connections
        if not (settings := self._validate(DbtSettings, data["dbt"], place, "dbt")):
            raise ConfigError(self.problems)
        note_read(settings.manifest)
        try:
            if settings.connection not in connections and (settings.connection or len(connections) != 1):
                fix = f"one of {', '.join(connections)}" if connections else "one that is declared under `connections`"
                raise UsageError(f"`connection` must be {fix}")
            self.manifest = read_manifest(settings.manifest)
        except UsageError as error:
            raise ConfigError([*self.problems, Problem(place, f"dbt: {error}")]) from None
        sources = [source for source in as_list(data.get("sources")) if isinstance(source, dict)]
        hears_lineage = any(source.get("format") == "openlineage" for source in sources)
        models = {model.name for model in self.manifest.models.values()}
        owns = {name: parsed(own) for name, own in self.entries.items() if name in models}
        declared = {name: own for name, own in owns.items() if isinstance(own, dict)}
        return dbt_datasets(self.manifest, settings, declared, hears_lineage=hears_lineage)

    def _includes(self, data: dict[Key, Any]) -> Iterator[dict[Any, Any]]:
        seen, here = {self.path.absolute()}, Path.cwd()
        for key in [key for key in data if key == "include"]:
            for pattern in map(str, as_list(data[key])):
                paths = sorted(self.folder / name for name in glob.glob(pattern, root_dir=self.folder, recursive=True))  # noqa: PTH207
                if not paths:
                    self.problems.append(Problem(key.place, f"include: no file matches '{pattern}'"))
                for path in (path for path in paths if path not in seen):
                    seen.add(path)
                    yield self._include(Path(os.path.relpath(path)) if path.is_relative_to(here) else path)

    def _include(self, path: Path) -> dict[Any, Any]:
        try:
            document = self._read_file(path)
        except ConfigError as error:
            self.problems += error.problems
            return {}
        for key in document.keys() - set(_INCLUDABLE):
            self.problems.append(Problem(key.place, f"an included file holds `datasets` and `templates`, not '{key}'"))
        return document

    def _gather(self, section: Key, entries: Any, into: dict[Key, Any]) -> None:
        if not isinstance(entries, dict):
            self.problems.append(Problem(section.place, f"{section}: expected a mapping from names to settings"))
            return
        for name, settings in entries.items():
            if name in into:
                first = next(known for known in into if known == name)
                self.problems.append(Problem(name.place, f"{section}: '{name}' is already defined at {first.place}"))
            else:
                into[name] = settings

    def _settings_in(self, section: str, name: Key, settings: Any) -> dict[Key, Any] | None:
        if isinstance(settings, dict):
            return {key: value for key, value in settings.items() if value is not None or key != "checks"}
        self.problems.append(Problem(name.place, f"{section}.{name}: expected a mapping of keys and values"))
        return None

    def dataset(self, name: Key) -> Dataset | None:
        """The known one if nothing has changed that it was made from. Its lines may have, so it is never blamed."""
        settings = hash((self._shared, repr(self.entries[name]), repr(self.from_dbt.get(name))))
        if (known := self.known.get(name)) and known.settings == settings and self._holds(known):
            return known.dataset
        templates, before = Watched(self.templates), len(self.problems)
        with noting_reads() as files:
            dataset = self._build(name, templates)
        self.problems += self._link_problems(dataset) if dataset else ()
        self.known.pop(name, None)
        if dataset and len(self.problems) == before:
            hashes = {str(each): self._template_hashes[each] for each in templates.asked}
            self.known[dataset.name] = KnownDataset(dataset, settings, hashes, files)
        return dataset

    def _holds(self, known: KnownDataset) -> bool:
        for path in known.files.keys() - self._hashes.keys():
            with noting_reads() as reads, suppress(UsageError):
                read_text(path)
            self._hashes |= reads
        return (
            known.templates.items() <= self._template_hashes.items()
            and known.files.items() <= self._hashes.items()
            and not any(self._link_problems(known.dataset))
        )

    def _link_problems(self, dataset: Dataset) -> Iterator[Problem]:
        return _link_problems(dataset, self.connections, self._catalogs, self.names)

    def _build(self, name: Key, templates: Mapping[Key, Any]) -> Dataset | None:
        written = expand(parsed(self.entries[name]), name.place, self.problems, ("datasets", name))
        if (own := self._settings_in("datasets", name, written)) is None:
            return None
        if not _DATASET_NAME.fullmatch(name):
            self.problems.append(Problem(name.place, f"'{name}': a name takes up to 200 letters, digits, _ . and -"))
            return None
        try:
            made = self.from_dbt.get(name)
            merged = _over_dbt(own, made, templates) if made else inherit(own, templates)
            settings: dict[Any, Any] = {**merged, "name": str(name)}
        except ConfigError as error:
            self.problems += error.problems
            return None
        if len(self.connections) == 1:
            settings.setdefault("connection", self.connections[0])
        dataset = self._validate(Dataset, settings, name.place, f"datasets.{name}")
        if dataset and self.settings.holidays and dataset.holidays is None:
            return dataset.model_copy(update={"holidays": self.settings.holidays})
        return dataset

    def _afresh(self, dataset: Dataset) -> Dataset:
        """With its keys on the lines where they stand now."""
        return self._build(self.names[dataset.name], self.templates) or dataset

    def _refuse_circles(self, datasets: Mapping[str, Dataset]) -> None:
        if circle := _circle_among(datasets):
            first = self._afresh(datasets[circle[0]])
            place = first.place_of("upstream" if circle[-2] in first.upstream else "depends_on")
            self.problems.append(Problem(place, f"datasets wait for each other in a circle: {' -> '.join(circle)}"))

    def _compile(self, config: Config, datasets: Sequence[Dataset], compiler: Compiler) -> None:
        others, names = Watched(config.datasets), hash(tuple(config.datasets))
        view = self.settings.model_copy(update={"datasets": others})
        view._compiled = {}
        for dataset in datasets:
            known = self.known.get(dataset.name) or KnownDataset(dataset, 0, {}, {})
            if not known.is_compiled_for(config.datasets, names):
                others.reset()
                with noting_reads() as files:
                    problems = list(compiler(view, dataset))
                if problems:
                    self.problems += list(compiler(view, self._afresh(dataset))) or problems
                    self.known.pop(dataset.name, None)
                    continue
                known.compiled, known.files = view.compiled.pop(dataset.name), files | known.files
                known.others, known.names = others.asked, names if others.was_listed else None
            config.compiled[dataset.name] = known.compiled
        # Compiled checks hold the view, and would keep every past version of the config alive.
        del others.source, others.asked

    def _validate(self, model: type[Model], data: dict[Any, Any], place: Place, path: str = "") -> Model | None:
        try:
            return model.model_validate(data, context={"folder": self.folder})
        except ValidationError as error:
            self.problems += problems_of(error, data, place, path)
            return None
