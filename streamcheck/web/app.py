"""The HTTP server of a worker, and of `streamcheck ui`."""

import asyncio
import logging
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, generate_latest

from streamcheck.config.model import Config
from streamcheck.scheduler.rechecker import Rechecker
from streamcheck.store.store import Store, StoreError
from streamcheck.values.errors import StreamcheckError, UsageError
from streamcheck.values.secrets import redact
from streamcheck.web.access import admit, admit_action, is_loopback
from streamcheck.web.actions import Actions
from streamcheck.web.gauges import process_metrics, store_metrics
from streamcheck.web.pages import explain_errors, page_routes
from streamcheck.web.reader import StoreReader

log = logging.getLogger(__name__)

Probe = Callable[[], str | None]
"""Returns what is wrong, or None."""

_SHUTDOWN_SECONDS = 2
_RELOAD_SECONDS = 1
_MOST_ON_LOOP = 2**16  # bytes; more is compressed in a thread, as the event loop also consumes Kafka
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # under no-referrer, our own forms would send `Origin: null`
    "Cache-Control": "private, no-cache",
}


def create_app(
    get_config: Callable[[], Config],
    get_store: Callable[[], Store],
    *,
    registry: CollectorRegistry,
    health: Probe,
    ready: Probe,
) -> web.Application:
    """Serve it on the config's `http` address. `registry` holds the process's own metrics.

    It needs no store to start. `health` and `ready` are called on the event loop, so they must not block.
    """
    # A reader each, so that visitors cannot delay a scrape.
    for_metrics, for_pages = StoreReader(get_config, get_store), StoreReader(get_config, get_store)
    scrape = partial(store_metrics, known={})

    async def metrics(request: web.Request) -> web.Response:
        try:
            from_store = await for_metrics.read(scrape)
        except StoreError as error:
            log.warning("/metrics lacks the metrics of datasets: %s", error)
            from_store = b""
        store_up = bool(from_store) and not get_store().is_read_only
        own = process_metrics(get_config(), healthy=health() is None, ready=ready() is None, store_up=store_up)
        body = own + generate_latest(registry) + from_store
        response = web.Response(body=body, headers={"Content-Type": _METRICS_TYPE}, zlib_executor_size=_MOST_ON_LOOP)
        response.enable_compression()
        return response

    probes = [
        web.get("/metrics", metrics),
        web.get("/healthz", partial(_answer, health)),
        web.get("/readyz", partial(_answer, ready)),
    ]
    open_paths = {route.path for route in probes}
    bound_to = get_config().http.host  # a reloaded config does not move the socket

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in open_paths:
            admit(request, get_config(), bound_to)
        if request.method not in ("GET", "HEAD"):
            admit_action(request, get_config())
        return await handler(request)

    app = web.Application(middlewares=[guard, explain_errors])
    pages = page_routes(for_pages, Actions(get_config, get_store))
    app.add_routes([*probes, *pages, web.static("/static", Path(__file__).with_name("static"))])
    app.on_response_prepare.append(_add_headers)
    if get_config().kafka is None:
        app.cleanup_ctx.append(partial(_run_rechecks, get_config, get_store))
    return app


async def _run_rechecks(
    get_config: Callable[[], Config], get_store: Callable[[], Store], app: web.Application
) -> AsyncIterator[None]:
    rechecker = Rechecker(get_store(), get_config)
    rechecker.start()
    yield
    await asyncio.to_thread(rechecker.stop)


async def _answer(probe: Probe, request: web.Request) -> web.Response:
    problem = probe()
    return web.Response(text="ok\n") if problem is None else web.Response(status=503, text=f"{redact(problem)}\n")


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


@asynccontextmanager
async def serve(app: web.Application, host: str, port: int) -> AsyncIterator[str]:
    """Yields the address of the status page. Port 0 takes any free one."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_SHUTDOWN_SECONDS)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
            raise StreamcheckError(f"cannot listen on {host}:{port}: {cause}; choose another `http` address") from None
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()


async def serve_until_stopped(
    get_config: Callable[[], Config], reload_config: Callable[[], object], announce: Callable[[str], None]
) -> None:
    config = get_config()
    if not (config.http_token or is_loopback(config.http.host)):
        raise UsageError(f"{config.http.host} is not loopback, so the status page needs `http_token` in the config")
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    with closing(Store(config.store, create=False)) as store:
        app = create_app(get_config, lambda: store, registry=CollectorRegistry(), health=_fine, ready=_fine)
        async with serve(app, *config.http) as url:
            announce(url)
            while not stopping.is_set():
                await asyncio.to_thread(reload_config)
                with suppress(TimeoutError):
                    await asyncio.wait_for(stopping.wait(), _RELOAD_SECONDS)


def _fine() -> None:
    """With no work to do, answering at all is all the health there is."""
