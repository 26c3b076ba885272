"""`init --from`: a dataset, a contract and a monitor for each of a database's tables, in a new config or an old one."""

import os
import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, count
from pathlib import Path
from typing import Any

import yaml
from sqlalchemy import URL, make_url

from streamcheck.config.dataset import Dataset
from streamcheck.config.editing import Entry, with_datasets
from streamcheck.config.loader import config_from_text, load_config
from streamcheck.config.model import Config
from streamcheck.config.selection import in_brief
from streamcheck.dqdl.library import Rulesets
from streamcheck.engines.catalogue import name_parts, table_sql
from streamcheck.engines.database import Database
from streamcheck.engines.errors import MeasureError, Unavailable
from streamcheck.engines.lookup import default_schema, table_names
from streamcheck.evaluation.evaluate import Evaluator
from streamcheck.readers.session import Session
from streamcheck.recommend.discovery import DAYS, TableSetup, setup_of
from streamcheck.recommend.recommender import NothingToProfile, Recommendation, recommend
from streamcheck.values.errors import ConfigError, UsageError, did_you_mean
from streamcheck.values.numbers import count_of
from streamcheck.values.secrets import redact
from streamcheck.values.time_limit import Interrupt, TimeLimit

CONNECTION = "warehouse"
PASSWORD_VARIABLE = "DATABASE_PASSWORD"
URL_VARIABLE = "DATABASE_URL"

_WHOLE = ".whole"  # no name that init gives a dataset has a dot
_HEADER = """\
# The rules are in rulesets/, each with its evidence. Review them, and each dataset's `partition`, which is a guess.
# Dates are in UTC unless `partition` names a `timezone`.
"""

Report = Callable[[str], None]
Profiled = tuple[TableSetup, list[Recommendation]]


@dataclass(frozen=True)
class Starter:
    rulesets: Path
    added: int
    example: Recommendation | None
    """That of the largest table, which the user is told to try first."""
    variable: str | None
    """The environment variable that stands in a new config for a secret."""
    unread: list[str]
    """The tables that were left out because of an error."""


def write_starter(path: Path, source: str, tables: Sequence[str], schema: str | None, report: Report) -> Starter:
    """`source` is a URL, or a connection of the config. Writes nothing until the end, and overwrites nothing."""
    is_new = not path.exists()
    config, connection = (_config_of_url(source), CONNECTION) if is_new else _project(path, source)
    rulesets = Rulesets(path.parent / config.rulesets.name if is_new else config.rulesets)
    if not is_new:  # so that a config that cannot be added to is refused before the work
        with_datasets(_text_of(path), {".trial": Entry({})}, str(path))
    with closing(_Profiler(config)) as profiler:
        database = profiler.databases.get(connection)
        with database.hold():
            listed = list(dict.fromkeys(tables or table_names(database, schema)))
            known = _datasets_of(listed, config, database)
            for table, name in known.items():
                report(f"{table}: skipped, as it is the dataset {name} already")
            named = _named([table for table in listed if table not in known], {*config.datasets, *rulesets.names()})
            others = _references(named, config, database)
            profiled, unread = profiler.profile(connection, named, others, report, strictly=bool(tables))
    if unread and not profiled:
        raise MeasureError(f"could not read {in_brief(unread)}, so nothing was written")
    if not (profiled or known):
        raise UsageError("found no table with rows; name one with --table, or a schema with --schema")

    own = {"connection": connection} if len(config.connections) > 1 else {}
    entries = {name: _entry(named[name], setup, found, own) for name, (setup, found) in profiled.items()}
    recommendations = [each for _, found in profiled.values() for each in found]
    variable = None
    if entries:
        # An old config is read again, as someone may have edited it meanwhile.
        start, variable = _new_config(source, config, path.parent) if is_new else (_text_of(path), None)
        text = with_datasets(start, entries, str(path))
        for each in recommendations:
            rulesets.save(each.dataset, each.ruleset)
        _write(path, text, is_new=is_new)
    example = max((each for each in recommendations if each.dataset in named), key=lambda each: each.rows, default=None)
    return Starter(rulesets.folder, len(entries), example, variable, unread)


def _config_of_url(url: str) -> Config:
    try:
        return config_from_text(yaml.safe_dump({"connections": {CONNECTION: url}}), Path.cwd())
    except ConfigError as error:
        raise UsageError(f"--from: {error.problems[0].message}") from None


def _project(path: Path, source: str) -> tuple[Config, str]:
    """An existing config, and its connection to `source`. A further one could leave its datasets without theirs."""
    if "://" not in source and "${" not in source:
        config = load_config(path)
        if source not in config.connections:
            raise UsageError(f"--from: {path} has no connection '{source}'{did_you_mean(source, config.connections)}")
        return config, source
    url = make_url(_config_of_url(source).connections[CONNECTION].url)
    with _assuming({PASSWORD_VARIABLE: url.password, URL_VARIABLE: source}):  # as an earlier init wrote them
        config = load_config(path)
    same = [name for name, each in config.connections.items() if _place(make_url(each.url)) == _place(url)]
    if not same:
        raise UsageError(
            f"{path} has no connection to that database: declare it under `connections`, and give its name to --from"
        )
    return config, next((name for name in same if make_url(config.connections[name].url) == url), same[0])


def _place(url: URL) -> tuple[Any, ...]:
    database = url.database if url.host or not url.database else os.path.realpath(url.database)
    return url.get_backend_name(), url.host, url.port, database


@contextmanager
def _assuming(variables: Mapping[str, str | None]) -> Iterator[None]:
    unset = {name: value for name, value in variables.items() if value and name not in os.environ}
    os.environ.update(unset)
    try:
        yield
    finally:
        for name in unset:
            del os.environ[name]


def _datasets_of(tables: Sequence[str], config: Config, database: Database) -> dict[str, str]:
    """The name of a dataset for each of the tables that has one."""
    datasets = [each for each in config.datasets.values() if each.table and each.connection == database.name]
    schema = default_schema(database) if datasets else None

    def parts_of(table: str) -> list[str]:
        """Its name, then its schema and its database as far as they are known."""
        parts = name_parts(table, database.dialect) or [table]
        name, *outer = reversed([schema, *parts] if schema and len(parts) == 1 else parts)
        return [name, *(part.casefold() for part in outer)]

    def are_two(ours: list[str], theirs: list[str]) -> bool:
        """Letter case tells tables apart only where the schema has both spellings."""
        if ours[0] == theirs[0]:
            return False
        listed = table_names(database, ours[1] if ours[1:] and ours[1] != str(schema).casefold() else None)
        return {ours[0], theirs[0]} <= {parts_of(each)[0] for each in listed}

    by_name = defaultdict(list)
    for dataset in datasets:
        parts = parts_of(str(dataset.table))
        by_name[parts[0].casefold()].append((parts, dataset.name))
    found: dict[str, str] = {}
    for table in tables:
        ours = parts_of(table)
        for theirs, name in by_name[ours[0].casefold()]:
            if ours[1 : len(theirs)] == theirs[1 : len(ours)] and not are_two(ours, theirs):
                found.setdefault(table, name)
    return found


def _named(tables: Sequence[str], in_use: set[str]) -> dict[str, str]:
    """Each table under a name that suits both a dataset and a file, and that none has yet."""
    taken = {name.casefold().removesuffix(_WHOLE) for name in in_use}
    named: dict[str, str] = {}
    for table in tables:
        stem = re.sub(r"[^a-z0-9_]+", "_", table.lower()).strip("_")[:80] or "table"
        names = chain([stem], (f"{stem}_{number}" for number in count(2)))
        named[next(name for name in names if name not in taken and name not in named)] = table
    return named


def _references(named: Mapping[str, str], config: Config, database: Database) -> dict[str, str]:
    """The tables that a foreign key may lead to. In quotes none is a dataset's name, so each is read whole."""
    known = (each for each in config.datasets.values() if each.connection == database.name)
    tables = {each.name: each.table for each in known if each.table and each.name.isidentifier()} | dict(named)
    parts = {alias: name_parts(table, database.dialect) for alias, table in tables.items() if "{" not in table}
    return {alias: table_sql(each, database.dialect) for alias, each in parts.items() if each}


class _Profiler(Evaluator):
    """Profiles tables side by side, since most of the time goes on waiting for the database."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._interrupt = Interrupt()

    def session(
        self, dataset: Dataset, clock: datetime | None = None, time_limit: TimeLimit | None = None, **options: Any
    ) -> Session:
        return super().session(dataset, clock, self._interrupt.reaching(time_limit or TimeLimit()), **options)

    def profile(
        self, connection: str, named: Mapping[str, str], others: Mapping[str, str], report: Report, *, strictly: bool
    ) -> tuple[dict[str, Profiled], list[str]]:
        """What was found, and the tables that could not be read. `strictly`, any table that is left out is an error."""
        profiled: dict[str, Profiled] = {}
        unread: list[str] = []
        outage = threading.Event()  # the tables that are done are kept, and the others do not each wait for it

        def set_up(name: str) -> Profiled:
            if outage.is_set():
                raise MeasureError("the database was out of reach")
            try:
                return _set_up(self, connection, name, named[name], others)
            except Unavailable:
                outage.set()
                raise

        pool = ThreadPoolExecutor(self.config.connections[connection].max_connections, "streamcheck-init")
        try:
            for number, (name, future) in enumerate([(name, pool.submit(set_up, name)) for name in named], start=1):
                heading = f"[{number}/{len(named)}] {named[name]}"
                try:
                    setup, found = profiled[name] = future.result()
                except (NothingToProfile, MeasureError) as error:
                    if strictly:
                        raise
                    report(f"{heading}: left out, as {error}")
                    unread += [named[name]] * isinstance(error, MeasureError)
                else:
                    report(f"{heading}: {count_of(sum(each.rules for each in found), 'rule')}, {setup.summary}")
        finally:
            self._interrupt.fire()
            pool.shutdown(cancel_futures=True)
        return profiled, unread


def _set_up(evaluator: Evaluator, connection: str, name: str, table: str, others: Mapping[str, str]) -> Profiled:
    """Each recommendation is under the name of its ruleset."""

    def dataset(name: str, **settings: Any) -> Dataset:
        return Dataset.model_validate(
            {"name": name, "connection": connection, "table": table, "checks": [_rules(name, others)], **settings}
        )

    whole = dataset(name, partition="none")
    with evaluator.session(whole) as session:
        setup = setup_of(session, whole)
    datasets = [dataset(name, **setup.settings)]
    if setup.also_whole:
        datasets.append(dataset(name + _WHOLE, partition="none"))
    return setup, [recommend(evaluator, each, setup.last, DAYS) for each in datasets]


def _rules(ruleset: str, references: Mapping[str, str]) -> dict[str, Any]:
    check = {"name": "recommended", "type": "dqdl", "ruleset": ruleset}
    return {**check, "references": dict(references)} if references else check


def _entry(table: str, setup: TableSetup, found: Sequence[Recommendation], own: Mapping[str, str]) -> Entry:
    """The dataset as the config holds it, under the reasons for its layout."""
    contract, *whole = (_rules(each.dataset, each.references) for each in found)
    # A check's own `table` is not narrowed by the dataset's `where`, so it has the rows without a date too.
    all_rows = {"name": "whole_table", "table": table, "partition_clause": setup.whole_clause}
    checks = [contract, {"type": "monitor"}, *(each | all_rows for each in whole)]
    reasons = setup.reasons
    if whole or setup.settings["partition"] == "none":
        # The monitor cannot look at how large a whole table was before its first run.
        floor = f"Rules = [RowCount >= {max(found[-1].rows * 9 // 10, 1)}]"
        checks.append({"name": "keeps_rows", "type": "dqdl", "rules": floor} | ({"table": table} if whole else {}))
        reasons = [*reasons, "`keeps_rows` asks for 90% of today's rows. Delete it if the table may shrink."]
    return Entry({**own, "table": table, **setup.settings, "gauges": "brief", "checks": checks + setup.checks}, reasons)


def _new_config(url: str, config: Config, folder: Path) -> tuple[str, str | None]:
    """Its text without datasets, and the variable that stands for its secret."""
    written, variable = (url, None) if "${" in url else _for_the_config(config.connections[CONNECTION].url, folder)
    return _HEADER + yaml.safe_dump({"connections": {CONNECTION: written}}, allow_unicode=True), variable


def _text_of(path: Path) -> str:
    return path.read_bytes().decode()  # with its own line ends and byte order mark


def _write(path: Path, text: str, *, is_new: bool) -> None:
    if is_new:
        with path.open("xb") as file:
            file.write(text.encode())
        return
    # A full disk must not cost what people wrote, and a worker that reloads must not see half of it.
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch()
        shutil.copymode(path, draft)
        draft.write_bytes(text.encode())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _for_the_config(url: str, folder: Path) -> tuple[str, str | None]:
    """The URL to write, and the variable that replaces its secret. A file beside the config gets a relative path."""
    parsed = make_url(url)
    if any(redact(value) != value for values in parsed.normalized_query.values() for value in values):
        return f"${{{URL_VARIABLE}}}", URL_VARIABLE
    if parsed.password:
        return str(parsed).replace(":***@", f":${{{PASSWORD_VARIABLE}}}@", 1), PASSWORD_VARIABLE
    file = Path(parsed.database or "")
    if file.is_absolute() and file.resolve().is_relative_to(folder.resolve()):
        return str(parsed.set(database=str(file.resolve().relative_to(folder.resolve())))), None
    return url, None
