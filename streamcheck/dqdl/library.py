"""Named rulesets: the .dqdl files of one folder. A description is kept in the file, as its opening comment."""

import os
import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from streamcheck.config.base import read_text
from streamcheck.config.checks import DqdlCheck
from streamcheck.dqdl.errors import DqdlError
from streamcheck.dqdl.parser import parse
from streamcheck.dqdl.syntax import Ruleset
from streamcheck.values.errors import ConfigError, Place, Problem, StreamcheckError, UsageError, did_you_mean

_NAME = re.compile(r"\w[\w.-]{0,199}")
_SUFFIX = ".dqdl"
_DESCRIPTION = "# Description: "


@dataclass(frozen=True)
class Rulesets:
    folder: Path

    def names(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob(f"*{_SUFFIX}") if _NAME.fullmatch(path.stem))

    def path(self, name: str) -> Path:
        if not _NAME.fullmatch(name):
            raise UsageError(f"{name[:80]!r} is not a ruleset's name, which takes up to 200 letters, digits, _ . and -")
        return self.folder / (name.removesuffix(_SUFFIX) + _SUFFIX)

    def text(self, name: str) -> str:
        if not self.path(name).exists():
            raise UsageError(f"there is no ruleset '{name}' in {self.folder}{did_you_mean(name, self.names())}")
        return read_text(self.path(name))

    def load(self, name: str) -> Ruleset:
        return parse(self.text(name), str(self.path(name)))

    def description(self, name: str) -> str:
        return _split_description(self.text(name))[0]

    def save(self, name: str, text: str, *, description: str | None = None, update: bool = False) -> Path:
        """Writes `text` if it parses. An update keeps the old description unless it brings one."""
        path = self.path(name)
        parse(text, name)
        if path.exists() and not update:
            raise UsageError(f"the ruleset '{name}' exists already; --update replaces it")
        own, body = _split_description(text)
        if description is None:
            description = own or (self.description(name) if path.exists() else "")
        heading = "".join(f"{_DESCRIPTION}{line}\n" for line in description.splitlines())
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            draft.write_text(heading + body.rstrip("\n") + "\n", encoding="utf-8")
            draft.replace(path)  # a worker that reloads never sees half a file
        except OSError as error:
            raise StreamcheckError(f"cannot write {path}: {error.strerror}") from None
        return path


def rulesets_of(spec: DqdlCheck, folder: Path) -> dict[str, Ruleset]:
    """A check's rulesets, by where they are written. Raises ConfigError."""
    rulesets, problems, library = {}, [], Rulesets(folder)
    for name in spec.ruleset:
        try:
            rulesets[str(library.path(name))] = library.load(name)
        except DqdlError as error:
            problems.append(_placed(error, Place(str(library.path(name)))))
        except UsageError as error:
            problems.append(Problem(spec.place_of("ruleset"), str(error)))
    if spec.rules:
        try:
            rulesets[f"the rules at {spec.place_of('rules')}"] = parse(spec.rules)
        except DqdlError as error:
            problems.append(_placed(error, spec.place_of("rules")))
    if problems:
        raise ConfigError(problems)
    return rulesets


def _placed(error: DqdlError, text: Place) -> Problem:
    """`text` is where the rules stand: a whole file, or a line of the config."""
    if text.line is None:
        return Problem(Place(text.file, error.line), f"column {error.column}: {error.detail}")
    return Problem(text, f"line {error.line}, column {error.column} of the rules: {error.detail}")


def _split_description(text: str) -> tuple[str, str]:
    lines = text.split("\n")
    heading = list(takewhile(lambda line: line.startswith(_DESCRIPTION), lines))
    return "\n".join(line.removeprefix(_DESCRIPTION) for line in heading), "\n".join(lines[len(heading) :])
