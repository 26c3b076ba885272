"""The status page's routes. Each page is one view of the store, as HTML, or as JSON under /api."""

from collections.abc import Callable
from datetime import datetime
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic_core import to_json
from sqlalchemy import Connection

from streamcheck.config.model import Config
from streamcheck.store.store import StoreError
from streamcheck.values.errors import UsageError
from streamcheck.web.dataset_view import dataset_view
from streamcheck.web.overview import overview
from streamcheck.web.query import NotFound, PageQuery
from streamcheck.web.reader import Reader
from streamcheck.web.rendering import render
from streamcheck.web.run_view import run_view

View = Callable[[Connection, Config, datetime, PageQuery], object]

_PAGES: list[tuple[str, str, View, str]] = [
    ("/", "/api/datasets", overview, "overview.html"),
    ("/datasets/{name}", "/api/datasets/{name}", dataset_view, "dataset.html"),
    ("/runs/{name}", "/api/runs/{name}", run_view, "run.html"),
]


class Pages:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(path, partial(self._show, view, template))
            for page_path, api_path, view, page_template in _PAGES
            for path, template in ((page_path, page_template), (api_path, None))
        ]

    @web.middleware
    async def explain_errors(self, request: web.Request, handler: Handler) -> web.StreamResponse:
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

    async def _show(self, view: View, template: str | None, request: web.Request) -> web.Response:
        query = PageQuery.of(request)

        def respond(connection: Connection, config: Config, now: datetime) -> web.Response:
            shown = view(connection, config, now, query)
            if template is None:
                return web.Response(body=to_json(shown, inf_nan_mode="strings"), content_type="application/json")
            return _html(render(template, request.rel_url, view=shown, query=query, now=now))

        return await self._reader.read(respond)


def _error(request: web.Request, status: int, title: str, message: str) -> web.Response:
    if request.path.startswith("/api/"):
        return web.json_response({"error": message}, status=status)
    return _html(render("error.html", request.rel_url, title=title, message=message), status)


def _html(text: str, status: int = 200) -> web.Response:
    return web.Response(body=text.encode(errors="replace"), status=status, content_type="text/html", charset="utf-8")
