"""The status page's routes. Each page is one view of the store, as HTML, or as JSON under /api.

A page's forms post to the page itself.
"""

import glob
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any
from urllib.parse import quote

from aiohttp import web
from aiohttp.typedefs import Handler
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic_core import to_json
from sqlalchemy import Connection
from yarl import URL

from streamcheck.causes.search import clause_on, spelt
from streamcheck.config.model import Config
from streamcheck.scheduler.rechecks import ready_dates
from streamcheck.scheduler.signatures import LONGEST_NAME, LONGEST_REASON
from streamcheck.store.store import StoreError
from streamcheck.values.calendar import Calendar
from streamcheck.values.errors import UsageError
from streamcheck.values.messages import Cause
from streamcheck.values.numbers import count_of, show
from streamcheck.web import charts
from streamcheck.web.access import refusal_to_act
from streamcheck.web.actions import Act, Actions, Form, act_on_dataset, act_on_incident, act_on_run
from streamcheck.web.dataset_view import dataset_view, is_compliance
from streamcheck.web.incident_view import incident_view
from streamcheck.web.overview import overview
from streamcheck.web.query import MOST_MORE, NotFound, PageQuery
from streamcheck.web.reader import StoreReader
from streamcheck.web.run_view import run_view
from streamcheck.web.summaries import mark_of, worst_first

View = Callable[[Connection, Config, datetime, PageQuery], object]

_PAGES: list[tuple[str, str, View, str, Act | None]] = [
    ("/", "/api/datasets", overview, "overview.html", None),
    ("/datasets/{name}", "/api/datasets/{name}", dataset_view, "dataset.html", act_on_dataset),
    ("/incidents/{name}", "/api/incidents/{name}", incident_view, "incident.html", act_on_incident),
    ("/runs/{name}", "/api/runs/{name}", run_view, "run.html", act_on_run),
]
_FILTERS = ("owner", "q")
_SPANS = (("day", timedelta(days=1)), ("hour", timedelta(hours=1)), ("minute", timedelta(minutes=1)))


def page_routes(reader: StoreReader, actions: Actions) -> list[web.RouteDef]:
    routes = []
    for path, api_path, view, template, act in _PAGES:
        routes += [web.get(path, partial(_show, reader, view, template))]
        routes += [web.get(api_path, partial(_show, reader, view, None))]
        routes += [web.post(path, partial(_act, reader, view, template, actions, act))] if act else []
    return routes


@web.middleware
async def explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPNotFound:
        return _error(request, 404, "Not found", "there is no such page")
    except NotFound as error:
        return _error(request, 404, "Not found", str(error))
    except UsageError as error:
        return _error(request, 400, "That address makes no sense", str(error))
    except StoreError as error:
        response = _error(request, 503, "The store cannot be read", str(error))
        response.headers["Refresh"] = "5"  # so that a screen on a wall comes back by itself
        return response


async def _act(
    reader: StoreReader, view: View, template: str, actions: Actions, act: Act, request: web.Request
) -> web.Response:
    """A form that is refused comes back as it was filled in."""
    form, query = await Form.of(request), PageQuery.of(request)
    shown = await reader.read(lambda connection, config, now: view(connection, config, now, query))
    try:
        await actions.carry_out(act, shown, form)
    except UsageError as error:
        return await _show(reader, view, template, request, form, str(error))
    except StoreError as error:
        return _error(request, 503, "The store did not confirm that", f"{error}. Go back, and see whether it was done.")
    url, anchor = request.rel_url, "#mutes" if form.action == "mute" else ""
    return web.Response(status=303, headers={"Location": f"./{url.raw_name}{_changed_query(url).rstrip('?')}{anchor}"})


async def _show(
    reader: StoreReader,
    view: View,
    template: str | None,
    request: web.Request,
    form: Form | None = None,
    refused: str | None = None,
) -> web.Response:
    query = PageQuery.of(request)

    def respond(connection: Connection, config: Config, now: datetime) -> web.Response:
        shown = view(connection, config, now, query)
        if template is None:
            return web.Response(body=to_json(shown, inf_nan_mode="strings"), content_type="application/json")
        acting: dict[str, Any] = {
            "form": form or Form(),
            "refused": refused,
            "only_looks": refusal_to_act(request, config),
        }
        acting["has_kafka"] = config.kafka is not None
        return _html(template, request.rel_url, 400 if refused else 200, view=shown, query=query, now=now, **acting)

    return await reader.read(respond)


def _error(request: web.Request, status: int, title: str, message: str) -> web.Response:
    if request.path.startswith("/api/"):
        return web.json_response({"error": message}, status=status)
    return _html("error.html", request.rel_url, status, title=title, message=message)


def _html(template: str, url: URL, status: int = 200, **variables: Any) -> web.Response:
    """Links are relative, so that the pages work under any path behind a proxy."""
    root = "../" * (url.raw_path.count("/") - 1) or "./"
    filters = _changed_query(URL(), **{name: url.query.get(name) for name in _FILTERS}).rstrip("?")
    links = {"root": root, "filters": filters, "query_with": partial(_changed_query, url)}
    text = _templates.get_template(template).render(**links, **variables)
    return web.Response(body=text.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8")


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


def without(message: str, cause: Cause | None) -> str:
    """For a message that has its cause shown beside it."""
    clause = clause_on(cause, message) if cause else None
    return message.replace(clause[0], "") if clause and not (clause["state"] or clause["against"]) else message


def utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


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
_templates.globals.update(charts=charts, MOST_MORE=MOST_MORE, LONGEST_NAME=LONGEST_NAME, LONGEST_REASON=LONGEST_REASON)
_templates.tests.update(compliance=is_compliance)
_templates.filters.update(
    counted=count_of,
    ready_dates=ready_dates,
    relative=relative,
    short_date=short_date,
    duration=duration,
    utc=utc,
    as_glob=glob.escape,
    spelt=spelt,
    without=without,
    show=show,
    mark=mark_of,
    worst_first=worst_first,
    moment=datetime.fromisoformat,
    segment=partial(quote, safe=""),
)
