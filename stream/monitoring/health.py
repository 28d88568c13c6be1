"""/healthz, /readyz and /metrics, and the watchdog. Both have threads of their own, to outlive a stuck worker."""

import asyncio
import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Protocol

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from boundfor.messages.errors import BoundforError
from boundfor.stream.web.connections import Limits
from boundfor.stream.web.limited import bind, port_of, serving

log = logging.getLogger(__name__)

FIRST_PORT = 9464
UNHEALTHY_S = 30
_LIMITS = Limits(connections=128, held_bytes=16 << 20)  # the worker's files and memory are for its work
_PORTS_TRIED = 256
_GRACE_CHECKS = 5  # one a second: a process that was paused gets this long to show that it works


class Watched(Protocol):
    def is_ready(self) -> bool: ...

    def stalled_s(self) -> float: ...


def _make_app(worker: Watched, registry: CollectorRegistry) -> web.Application:
    async def answer(request: web.Request) -> web.Response:
        if request.path == "/metrics":
            return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})
        if request.path not in ("/healthz", "/readyz"):
            raise web.HTTPNotFound(text="try /healthz, /readyz or /metrics\n")
        if worker.stalled_s() > UNHEALTHY_S:
            raise web.HTTPServiceUnavailable(text=f"no progress for {int(worker.stalled_s())} s\n")
        if request.path == "/readyz" and not worker.is_ready():
            raise web.HTTPServiceUnavailable(text="joining or recovering\n")
        return web.Response(text="ok\n")

    app = web.Application()
    app.add_routes([web.get("/{path:.*}", answer)])
    return app


@contextmanager
def serve_health(worker: Watched, registry: CollectorRegistry, host: str, port: int | None) -> Iterator[None]:
    """Serves health checks and metrics while the block runs.

    With no port given, takes the first free one, so that several workers can share a machine.
    """
    listeners = _listen(host, port)
    log.info("Health and metrics are at http://%s:%d", host, port_of(listeners))
    stopped: Future[None] = Future()

    async def serve() -> None:
        async with serving(_make_app(worker, registry), listeners, "health server", _LIMITS):
            await asyncio.wrap_future(stopped)

    thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set_result(None)
        thread.join()


def _listen(host: str, port: int | None) -> list[socket.socket]:
    candidates = range(FIRST_PORT, FIRST_PORT + _PORTS_TRIED) if port is None else [port]
    for candidate in candidates:
        try:
            return bind(host, candidate)
        except (OSError, OverflowError, UnicodeError) as error:
            cause = error
    raise BoundforError(f"cannot listen on {host}:{port or FIRST_PORT} ({cause}): change --http-host or --http-port")


def start_watchdog(worker: Watched, limit_s: float) -> None:
    """Starts a thread that ends the process once the worker has made no progress for `limit_s`."""

    def watch() -> None:
        failed_checks = 0
        while failed_checks < _GRACE_CHECKS:
            time.sleep(1)
            failed_checks = failed_checks + 1 if worker.stalled_s() > limit_s else 0
        log.critical("No progress for %d s, so this worker exits. Is Kafka up and writable?", worker.stalled_s())
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
