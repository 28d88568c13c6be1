"""/healthz, /readyz and /metrics, and the watchdog. Both have threads of their own, to outlive a stuck worker."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Protocol

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from boundfor.messages.errors import BoundforError

log = logging.getLogger(__name__)

FIRST_PORT = 9464
UNHEALTHY_S = 30


class Watched(Protocol):
    def is_ready(self) -> bool: ...

    def stalled_s(self) -> float: ...


@contextmanager
def serve_health(worker: Watched, registry: CollectorRegistry, host: str, port: int | None) -> Iterator[None]:
    """With no port given, takes the first free one, so that several workers can share a machine."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            kind = "text/plain"
            if path == "/metrics":
                status = 200
                body = generate_latest(registry)
                kind = CONTENT_TYPE_LATEST
            elif path not in ("/healthz", "/readyz"):
                status = 404
                body = b"try /healthz, /readyz or /metrics\n"
            elif worker.stalled_s() > UNHEALTHY_S:
                status = 503
                body = b"no progress for %d s\n" % worker.stalled_s()
            elif path == "/readyz" and not worker.is_ready():
                status = 503
                body = b"joining or recovering\n"
            else:
                status = 200
                body = b"ok\n"
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Probes come every few seconds, and are not news."""

    with _listen(host, port, Handler) as server:
        log.info("Health and metrics are at http://%s:%d", host, server.server_port)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def _listen(host: str, port: int | None, handler: type[BaseHTTPRequestHandler]) -> ThreadingHTTPServer:
    for candidate in range(FIRST_PORT, FIRST_PORT + 256) if port is None else [port]:
        try:
            return ThreadingHTTPServer((host, candidate), handler)
        except (OSError, OverflowError) as error:
            cause = error
    raise BoundforError(f"cannot listen on {host}:{port or FIRST_PORT} ({cause}): change --http-host or --http-port")


def start_watchdog(worker: Watched, limit_s: float) -> None:
    def watch() -> None:
        strikes = 0
        while strikes < 5:  # a process that was paused gets a few seconds to show that it works
            time.sleep(1)
            strikes = strikes + 1 if worker.stalled_s() > limit_s else 0
        log.critical("No progress for %d s, so this worker exits. Is Kafka up and writable?", worker.stalled_s())
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
