"""/metrics, /healthz and /readyz."""

import logging
from collections.abc import Callable
from functools import partial
from importlib.metadata import version

from aiohttp import web
from prometheus_client import CollectorRegistry, generate_latest

from streamcheck.config.model import Config
from streamcheck.store.store import StoreError
from streamcheck.values.secrets import redact
from streamcheck.web.gauges import Exposition, labels, store_metrics
from streamcheck.web.reader import Reader

log = logging.getLogger(__name__)

Probe = Callable[[], str | None]
"""Returns what is wrong, or None."""

DESCRIPTIONS = {
    "info": "This process's version, and the address of the status page. Always 1.",
    "healthy": "1 while /healthz answers 200.",
    "ready": "1 while /readyz answers 200.",
    "store_up": "0 if the store is read-only, or this scrape could not read it and so lacks its metrics.",
}
_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Probes:
    def __init__(
        self, reader: Reader, get_config: Callable[[], Config], registry: CollectorRegistry, health: Probe, ready: Probe
    ) -> None:
        self._reader = reader
        self._get_config = get_config
        self._registry = registry
        self._health = health
        self._ready = ready
        self._version = version("streamcheck")

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/metrics", self._metrics),
            web.get("/healthz", partial(_answer, self._health)),
            web.get("/readyz", partial(_answer, self._ready)),
        ]

    async def _metrics(self, request: web.Request) -> web.Response:
        try:
            from_store = await self._reader.read(store_metrics)
        except StoreError as error:
            log.warning("/metrics lacks the metrics of datasets: %s", error)
            from_store = b""
        own = Exposition(DESCRIPTIONS)
        own["info"][labels(version=self._version, url=self._get_config().public_url or "")] = 1
        own["healthy"][""] = self._health() is None
        own["ready"][""] = self._ready() is None
        own["store_up"][""] = bool(from_store) and not self._reader.store.is_read_only
        body = own.render() + generate_latest(self._registry) + from_store
        response = web.Response(body=body, headers={"Content-Type": _CONTENT_TYPE})
        response.enable_compression()
        return response


async def _answer(probe: Probe, request: web.Request) -> web.Response:
    problem = probe()
    return web.Response(text="ok\n") if problem is None else web.Response(status=503, text=f"{redact(problem)}\n")
