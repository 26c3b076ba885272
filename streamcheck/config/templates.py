"""Sandboxed Jinja with Airflow's variables, macros and filters."""

import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from streamcheck.values.calendar import Calendar, Partition
from streamcheck.values.errors import UsageError, did_you_mean
from streamcheck.values.secrets import MASKS, redact

if TYPE_CHECKING:
    from streamcheck.config.template_limits import LimitedEnvironment

_FORMATS: dict[str, Callable[[datetime], str]] = {
    "ds": lambda moment: moment.strftime("%Y-%m-%d"),
    "ds_nodash": lambda moment: moment.strftime("%Y%m%d"),
    "ts": lambda moment: moment.isoformat(),
    "ts_nodash": lambda moment: moment.strftime("%Y%m%dT%H%M%S"),
    "ts_nodash_with_tz": lambda moment: moment.strftime("%Y%m%dT%H%M%S%z"),
}


class TemplateError(UsageError):
    """A template cannot be rendered."""


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text or "{#" in text


def without_tags(text: str, filler: str) -> str:
    """`text` with `filler` for each expression, to see what kind of thing it is before there is a date."""
    return re.sub(r"\{%.*?%\}|\{#.*?#\}", " ", re.sub(r"(\{\{.*?\}\})+", filler, text, flags=re.S), flags=re.S)


def render(text: str, variables: Mapping[str, Any]) -> str:
    if not is_template(text):
        return text
    try:
        return _compiled(text)(variables)
    except Exception as error:  # noqa: BLE001 - a user's expression can raise anything
        unknown = sorted(names_in(text) - variables.keys() - _environment().globals.keys())
        hint = did_you_mean(unknown[0], variables) if unknown else ""
        raise TemplateError(f"cannot render the template: {redact(str(error))[:500]}{hint}") from None


def pieces_of(text: str) -> list[tuple[str, str]]:
    """Its tokens as (kind, text), as far as it can be read. Text in a raw block has the kind `raw`."""
    from jinja2 import TemplateSyntaxError

    pieces: list[tuple[str, str]] = []
    with suppress(TemplateSyntaxError):
        for _, kind, piece in _environment().lex(text):
            pieces.append(("raw" if pieces and pieces[-1][0] == "raw_begin" and kind == "data" else kind, piece))
    return pieces


@lru_cache(maxsize=4096)
def names_in(text: str) -> frozenset[str]:
    """The variables that a template reads."""
    if not is_template(text):
        return frozenset()
    from jinja2 import TemplateSyntaxError, meta

    try:
        return frozenset(meta.find_undeclared_variables(_environment().parse(text)))
    except TemplateSyntaxError as error:
        raise TemplateError(f"bad template on its line {error.lineno}: {redact(error.message or '')}") from None
    except RecursionError:
        raise TemplateError("the template is nested too deeply") from None
    except ValueError:  # Python reads no longer number
        raise TemplateError("the template has a number with too many digits") from None


def date_variables(partition: Partition, calendar: Calendar, params: Mapping[str, Any]) -> dict[str, Any]:
    """What a template can say about a partition. Times are in the dataset's time zone."""
    return {**_dates(partition, calendar), **fixed_variables(params)}


def fixed_variables(params: Mapping[str, Any]) -> dict[str, Any]:
    """The variables that are the same on every date."""
    return {"params": params, "var": _VAR}


class _AirflowVariables:
    """Airflow's `var.value.x` and `var.json.x`, from where Airflow also looks: AIRFLOW_VAR_X."""

    def __init__(self, read: Callable[[str], Any]) -> None:
        self._read = read

    def __getitem__(self, name: str) -> Any:
        variable = f"AIRFLOW_VAR_{name.upper()}"
        if variable not in os.environ:
            raise ValueError(f"the environment variable {variable} is not set")
        MASKS.add_variable(variable, os.environ[variable])
        value = self._read(os.environ[variable])
        MASKS.add_within(variable, value)
        return value


_VAR = SimpleNamespace(value=_AirflowVariables(str), json=_AirflowVariables(json.loads))


@lru_cache(maxsize=1024)
def _dates(partition: Partition, calendar: Calendar) -> dict[str, Any]:
    start, end = (instant.astimezone(calendar.zone) for instant in (partition.start, partition.end))
    previous = calendar.previous(partition).start.astimezone(calendar.zone)
    variables: dict[str, Any] = {name: write(start) for name, write in _FORMATS.items()}
    day = timedelta(days=1)
    for name, moment in {"yesterday": start - day, "tomorrow": start + day, "prev": previous, "next": end}.items():
        variables |= {f"{name}_{form}": _FORMATS[form](moment) for form in ("ds", "ds_nodash")}
    return variables | {
        "partition": partition.name,
        "logical_date": start,
        "execution_date": start,
        "data_interval_start": start,
        "data_interval_end": end,
        "prev_execution_date": previous,
        "next_execution_date": end,
        "macros": _macros(),
    }


@cache
def _macros() -> SimpleNamespace:
    from dateutil import parser, relativedelta, tz

    def ds_format(text: object, given: str, wanted: str) -> str:
        return datetime.strptime(str(text), given).strftime(wanted)

    def gettz(name: str) -> tzinfo | None:
        """By name only. Left to itself, dateutil would open any path, or read TZ."""
        return tz.gettz(name) if re.fullmatch(r"\w[\w/+:-]*", name) else None

    return SimpleNamespace(
        ds_add=lambda ds, days: (date.fromisoformat(str(ds)) + timedelta(days=days)).isoformat(),
        ds_format=ds_format,
        datetime=datetime,
        timedelta=timedelta,
        # Chosen names, not whole modules: through those a template could reach the rest of Python.
        dateutil=SimpleNamespace(
            parser=SimpleNamespace(parse=parser.parse, isoparse=parser.isoparse),
            relativedelta=SimpleNamespace(**{name: getattr(relativedelta, name) for name in relativedelta.__all__}),
            tz=SimpleNamespace(gettz=gettz, UTC=UTC),
        ),
    )


@lru_cache(maxsize=4096)
def _compiled(text: str) -> Callable[[Mapping[str, Any]], str]:
    return _environment().limited(text)


@cache
def _environment() -> "LimitedEnvironment":
    from streamcheck.config.template_limits import LimitedEnvironment  # Jinja is slow to import

    return LimitedEnvironment(_FORMATS)
