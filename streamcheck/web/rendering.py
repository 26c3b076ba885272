"""The templates, and the words and formats that they use."""

import shlex
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from yarl import URL

from streamcheck.values.calendar import Calendar
from streamcheck.values.numbers import count_of, show
from streamcheck.web import charts
from streamcheck.web.summaries import mark_of, worst_first

_SPANS = (("day", timedelta(days=1)), ("hour", timedelta(hours=1)), ("minute", timedelta(minutes=1)))


def relative(moment: datetime, now: datetime) -> str:
    """Coarse, so that a page that refreshes itself seldom changes."""
    distance = abs(now - moment)
    span = next((count_of(distance // size, unit) for unit, size in _SPANS if distance >= size), None)
    if moment > now:
        return f"in {span or 'under a minute'}"
    return f"{span} ago" if span else "just now"


def short_date(partition: str) -> str:
    calendar = Calendar.of_name(partition)
    return calendar.label(calendar.parse(partition))


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def _changed_query(url: URL, **changes: object) -> str:
    query = {name: str(value) for name, value in {**url.query, **changes}.items() if value}
    return f"?{URL.build(query=query).raw_query_string}"


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(charts=charts)
_templates.filters.update(
    counted=count_of,
    relative=relative,
    short_date=short_date,
    duration=duration,
    show=show,
    mark=mark_of,
    worst_first=worst_first,
    moment=datetime.fromisoformat,
    segment=partial(quote, safe=""),
    shell_word=shlex.quote,
)


def render(template: str, url: URL, **variables: Any) -> str:
    """Links are relative, so that the pages work under any path behind a proxy."""
    root = "../" * (url.raw_path.count("/") - 1) or "./"
    return _templates.get_template(template).render(root=root, query_with=partial(_changed_query, url), **variables)
