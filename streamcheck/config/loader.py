"""From streamcheck.yaml and its includes to a Config, or to problems that name their file and line."""

import gc
import glob
import os
import re
import threading
from collections.abc import Callable, ItemsView, Iterable, Iterator, Mapping, Sequence, ValuesView
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ValidationError

from streamcheck.config.base import Reads, as_list, noting_reads, read_text, will_read
from streamcheck.config.dataset import Dataset
from streamcheck.config.dbt.settings import DbtSettings
from streamcheck.config.entries import Miscut, parsed, read_outline
from streamcheck.config.environment import expand
from streamcheck.config.inheritance import inherit, over_dbt
from streamcheck.config.model import Config
from streamcheck.config.problems import circle_among, link_problems, problems_of
from streamcheck.config.reuse import Known, KnownDataset, Watched
from streamcheck.config.yaml_reader import Key, read_yaml
from streamcheck.values.errors import ConfigError, Place, Problem, UsageError

if TYPE_CHECKING:
    from streamcheck.config.dbt.datasets import DbtDataset
    from streamcheck.config.dbt.manifest import Manifest

Model = TypeVar("Model", bound=BaseModel)
Compiler = Callable[[Config, Dataset], Iterable[Problem]]
"""It leaves what it makes of a sound dataset in the config's `compiled`."""

_INCLUDABLE = ("datasets", "templates")
_SHARED = ("holidays", "rulesets", "storage")  # with the connections' URLs, what reading or compiling a dataset may use
_DATASET_NAME = re.compile(r"\w[\w.-]{0,199}")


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
    with _without_collections():
        return reader.read(only, compiler), reader.problems


@contextmanager
def _without_collections() -> Iterator[None]:
    """Nearly all that reading makes is kept, and looking for garbage in it took a third of a large config's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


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
        settings = Dataset.model_fields
        with noting_reads() as reads:
            while True:
                try:
                    self._read_settings()
                    # One that is named like a setting may be a line of the wanted one, indented too little.
                    names = [name for name in self.names.values() if only in (None, name) or name in settings]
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
        will_read(settings.manifest)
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
        for path in (path for path in known.files if path not in self._hashes):
            with noting_reads() as reads, suppress(UsageError):
                read_text(path)
            self._hashes |= reads
        return (
            known.templates.items() <= self._template_hashes.items()
            and known.files.items() <= self._hashes.items()
            and not any(self._link_problems(known.dataset))
        )

    def _link_problems(self, dataset: Dataset) -> Iterator[Problem]:
        return link_problems(dataset, self.connections, self._catalogs, self.names)

    def _build(self, name: Key, templates: Mapping[Key, Any]) -> Dataset | None:
        written = expand(parsed(self.entries[name]), name.place, self.problems, ("datasets", name))
        if (own := self._settings_in("datasets", name, written)) is None:
            return None
        if not _DATASET_NAME.fullmatch(name):
            self.problems.append(Problem(name.place, f"'{name}': a name takes up to 200 letters, digits, _ . and -"))
            return None
        try:
            made = self.from_dbt.get(name)
            merged = over_dbt(own, made, templates) if made else inherit(own, templates)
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
        if circle := circle_among(datasets):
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
                known = replace(known, compiled=view.compiled.pop(dataset.name), files=files | known.files)
                known = replace(known, others=others.asked, names=names if others.was_listed else None)
                if dataset.name in self.known:
                    self.known[dataset.name] = known
            config.compiled[dataset.name] = known.compiled
        # Compiled checks hold the view, and would keep every past version of the config alive.
        del others.source, others.asked

    def _validate(self, model: type[Model], data: dict[Any, Any], place: Place, path: str = "") -> Model | None:
        try:
            return model.model_validate(data, context={"folder": self.folder})
        except ValidationError as error:
            self.problems += problems_of(error, data, place, path)
            return None
