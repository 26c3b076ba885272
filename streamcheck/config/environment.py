"""${VAR} and ${VAR:-default} in config values."""

import json
import os
import re
from typing import Any
from urllib.parse import quote, unquote

from streamcheck.config.templates import is_template, pieces_of
from streamcheck.config.yaml_reader import Key
from streamcheck.values.errors import Place, Problem
from streamcheck.values.secrets import MASKS, redact

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)(?::-([^}]*))?\}")
_STAND_IN = re.compile(r"(\{*)__streamcheck_variable_(\d+)__")
_BEFORE_LOGIN = re.compile(r"[\w+]+://[^/@]*")

# SQL and DQDL have their own uses for $, and their text is shown in results.
_CODE_KEYS = {"sql", "rules", "where", "partition_clause", "check_statement", "metrics"}
_NUMBER_OR_CODE_KEYS = {"min_threshold", "max_threshold"}
# Of a dataset, a check or a step. The first are there to be published. Any key not listed may be a template.
_SHOWN_KEYS = {"owner", "runbook", "labels", "name"}
_NOT_TEMPLATES = {"params", "parameters", "landed_when", "file_options", "partition"}
_LISTS = {"checks", "before", "on_pass", "on_fail"}


def expand(data: Any, place: Place, problems: list[Problem], path: tuple[str, ...] = ()) -> Any:
    """A copy of `data` with its variables filled in. Each key keeps its value as it was written."""
    if isinstance(data, dict):
        for key, value in data.items():
            key.written = value
        return {
            key: value if _is_code(key, value) else expand(value, key.place, problems, (*path, key))
            for key, value in data.items()
        }
    if isinstance(data, list):
        return [expand(item, place, problems, path) for item in data]
    if not isinstance(data, str) or "${" not in data:
        return data
    values: list[tuple[str, str]] = []
    text = _VARIABLE.sub(lambda found: _stand_in(found, values, place, problems), data)
    setting = _setting_at(path)
    if setting and setting not in _SHOWN_KEYS | _NOT_TEMPLATES:
        return _typed(_filled_template(text, values, place, problems))
    text = _STAND_IN.sub(lambda found: found[1] + values[int(found[2])][1], text)
    return _typed(redact(text) if setting in _SHOWN_KEYS else text)


def _setting_at(path: tuple[str, ...]) -> str | None:
    """The key of a dataset, or of one of its checks or steps, that a value is under."""
    if len(path) < 3 or path[0] not in ("datasets", "templates"):
        return None
    return path[3] if path[2] in _LISTS and len(path) > 3 else path[2]


def _typed(text: str) -> str | int | float:
    """A number only if it spells the same text again, since it may be a password."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    return float(text) if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and str(float(text)) == text else text


def _is_code(key: Key, value: Any) -> bool:
    if key in _NUMBER_OR_CODE_KEYS:
        return not _VARIABLE.fullmatch(str(value))
    return key in _CODE_KEYS and not isinstance(value, dict)


def _stand_in(found: re.Match[str], values: list[tuple[str, str]], place: Place, problems: list[Problem]) -> str:
    """What the config itself says, or else a mark for the variable, whose name and value it adds to `values`."""
    escaped, name, default = found.groups()
    if escaped:
        return found[0][1:]
    value = os.environ.get(name)
    if not value and default is not None:
        return default
    if value is None:
        problems.append(Problem(place, f"the environment variable {name} is not set"))
        return "unset"
    before, after = found.string[: found.start()], found.string[found.end() :]
    in_login = bool(_BEFORE_LOGIN.fullmatch(before)) and "@" in after
    MASKS.add_variable(name, value, is_password=in_login and before.count(":") > 1)
    # A password such as p@ss/w0rd would otherwise be read as part of the host.
    values.append((name, quote(value, safe="") if in_login and quote(unquote(value), safe="") != value else value))
    return f"__streamcheck_variable_{len(values) - 1}__"


def _filled_template(text: str, values: list[tuple[str, str]], place: Place, problems: list[Problem]) -> str:
    """A template that has each value as text, or as a number, and never as code."""
    pieces = pieces_of(text) if values and is_template(text) else []
    kinds = {found[2]: kind for kind, piece in pieces for found in _STAND_IN.finditer(piece)}

    def fill(found: re.Match[str]) -> str:
        braces, (name, value), kind = found[1], values[int(found[2])], kinds.get(found[2], "data")
        if kind in ("data", "raw"):
            if not re.search(r"\{[{%#]|\{$", braces[-1:] + value):
                return braces + value
            quoted = f"{{{{ {json.dumps(braces + value, ensure_ascii=False)} }}}}"
            return f"{{% endraw %}}{quoted}{{% raw %}}" if kind == "raw" else quoted
        if kind == "string":
            return braces + re.sub(r"""[\\"']""", r"\\\g<0>", value)
        if kind == "comment":
            return braces + value.replace("#", "")
        if not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value):
            advice = "put quotes around it, or pass it through `params`"
            problems.append(Problem(place, f"${{{name}}} is no number, and would be run as a template: {advice}"))
            return f"{braces}0"
        return braces + value

    return _STAND_IN.sub(fill, text)
