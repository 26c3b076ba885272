"""Laying a dataset's settings over its templates, and over what dbt says of it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from streamcheck.config.base import as_list
from streamcheck.config.yaml_reader import Key
from streamcheck.values.errors import ConfigError, Problem, did_you_mean

if TYPE_CHECKING:
    from streamcheck.config.dbt.datasets import DbtDataset

MAX_TEMPLATES = 50  # behind one dataset, at any depth
_MERGED_BY_KEY = ("params", "partition", "file_options")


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


def over_dbt(own: dict[Key, Any], made: "DbtDataset", templates: Mapping[Key, Any]) -> dict[Key, Any]:
    """dbt's tests are added last, so that a check of the same name is refused, and does not replace one."""
    settings = _overlay(made.defaults, inherit(_overlay(made.meta, own), templates))
    checks = settings[Key("checks")] or []
    return settings | {Key("checks"): made.tests + checks} if isinstance(checks, list) else settings


def _name_of(check: Any) -> Any:
    return check.get("name") if isinstance(check, dict) else None
