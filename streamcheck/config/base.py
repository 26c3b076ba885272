"""What every section of the config is made from."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar

import pytimeparse2
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationInfo,
    model_validator,
)

from streamcheck.config.yaml_reader import Key
from streamcheck.values.errors import UsageError, did_you_mean
from streamcheck.values.secrets import remember_secret


class Section(BaseModel):
    """A mapping in the config. Its attribute docstrings become the JSON Schema's descriptions."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True)

    REFUSED: ClassVar[Mapping[str, str]] = {}
    """Keys that people are likely to write, each with what to write instead."""

    @model_validator(mode="before")
    @classmethod
    def _explain_unknown_keys(cls, data: Any) -> Any:
        # Pydantic's error for an unknown key does not say which model refused it.
        for key in data if isinstance(data, dict) else ():
            if isinstance(key, Key) and key not in cls.model_fields:
                known = [field.alias or name for name, field in cls.model_fields.items()]
                key.hint = f": {cls.REFUSED[key]}" if key in cls.REFUSED else did_you_mean(key, known)
        return data


def config_folder(info: ValidationInfo) -> Path:
    """The folder of the config file being read, where relative paths start."""
    return Path((info.context or {}).get("folder", "."))


def read_beside_config(name: str | Path, info: ValidationInfo) -> str:
    """The text of a file that the config names. The worker watches every such file for changes."""
    return read_text(config_folder(info) / name)


def parse_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    seconds = pytimeparse2.parse(value) if isinstance(value, str | int | float) else None
    if not isinstance(seconds, int | float) or not 0 <= seconds <= 3660 * 86400:
        raise ValueError(f"{value!r} is not a duration of up to ten years, such as 30s, 10m or 6h")
    return timedelta(seconds=seconds)


def _secret(value: str) -> str:
    remember_secret(value)
    return value


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


Duration = Annotated[timedelta, BeforeValidator(parse_duration, json_schema_input_type=str | float)]
FilePath = Annotated[Path, AfterValidator(lambda path, info: config_folder(info) / path.expanduser())]
Text = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | float)]
Secret = Annotated[Text, AfterValidator(_secret)]
Name = Annotated[Text, StringConstraints(min_length=1, max_length=200)]
Names = Annotated[tuple[Text, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
"""One string, or a list of them."""


MAX_FILE_BYTES = 16 * 2**20

Reads = dict[Path, int | None]
"""The hash of each file's text, or None if there was none to be had."""
_reads: ContextVar[tuple[Reads, ...]] = ContextVar("reads", default=())
_announce: ContextVar[Callable[[Path], None]] = ContextVar("announce", default=lambda _: None)


@contextmanager
def noting_reads() -> Iterator[Reads]:
    """Every file that is read meanwhile, or tried. What is made from them holds for as long as they do."""
    reads: Reads = {}
    token = _reads.set((*_reads.get(), reads))
    try:
        yield reads
    finally:
        _reads.reset(token)


@contextmanager
def before_reads(listener: Callable[[Path], None]) -> Iterator[None]:
    """Meanwhile, `listener` is given each file just before it is read."""
    token = _announce.set(listener)
    try:
        yield
    finally:
        _announce.reset(token)


def will_read(path: Path) -> None:
    """For a file that is not read with `read_text`."""
    _announce.get()(path)
    _note_read(path, None)


def _note_read(path: Path, text: str | None) -> None:
    for reads in _reads.get():
        reads.setdefault(path, None if text is None else hash(text))  # a later version must not vouch for this one


def read_text(path: Path) -> str:
    """A UTF-8 file's text, without a byte order mark and with plain line ends."""
    text = None
    _announce.get()(path)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MB")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path} is not UTF-8 text (line {line}): save it as UTF-8") from None
    finally:
        _note_read(path, text)
    return text
