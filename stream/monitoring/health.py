"""/healthz, /readyz and /metrics, and the watchdog. Both have threads of their own, to outlive a stuck worker."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple, Protocol

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from boundfor.messages.errors import BoundforError

log = logging.getLogger(__name__)

FIRST_PORT = 9464
UNHEALTHY_S = 30
_PORTS_TRIED = 256
_GRACE_CHECKS = 5  # one a second: a process that was paused gets this long to show that it works


class Watched(Protocol):
    def is_ready(self) -> bool: ...

    def stalled_s(self) -> float: ...


class _Answer(NamedTuple):
    status: HTTPStatus
    body: bytes
    media_type: str = "text/plain"


def _answer(path: str, worker: Watched, registry: CollectorRegistry) -> _Answer:
    if path == "/metrics":
        return _Answer(HTTPStatus.OK, generate_latest(registry), CONTENT_TYPE_LATEST)
    if path not in ("/healthz", "/readyz"):
        return _Answer(HTTPStatus.NOT_FOUND, b"try /healthz, /readyz or /metrics\n")
    if worker.stalled_s() > UNHEALTHY_S:
        return _Answer(HTTPStatus.SERVICE_UNAVAILABLE, b"no progress for %d s\n" % worker.stalled_s())
    if path == "/readyz" and not worker.is_ready():
        return _Answer(HTTPStatus.SERVICE_UNAVAILABLE, b"joining or recovering\n")
    return _Answer(HTTPStatus.OK, b"ok\n")


@contextmanager
def serve_health(worker: Watched, registry: CollectorRegistry, host: str, port: int | None) -> Iterator[None]:
    """Serves health checks and metrics while the block runs.

    With no port given, takes the first free one, so that several workers can share a machine.
    """

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path, _, _ = self.path.partition("?")
            answer = _answer(path, worker, registry)
            self.send_response(answer.status)
            self.send_header("Content-Type", answer.media_type)
            self.send_header("Content-Length", str(len(answer.body)))
            self.end_headers()
            self.wfile.write(answer.body)

        def log_message(self, format: str, *args: object) -> None:
            """Logs nothing, as probes come every few seconds."""

    with _listen(host, port, Handler) as server:
        log.info("Health and metrics are at http://%s:%d", host, server.server_port)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def _listen(host: str, port: int | None, handler: type[BaseHTTPRequestHandler]) -> ThreadingHTTPServer:
    candidates = range(FIRST_PORT, FIRST_PORT + _PORTS_TRIED) if port is None else [port]
    for candidate in candidates:
        try:
            return ThreadingHTTPServer((host, candidate), handler)
        except (OSError, OverflowError) as error:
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
