"""Clients that stop in each part of a request, for servers that a test has started on loopback."""

import resource
import socket
from contextlib import ExitStack, contextmanager

HEAD = b"Host: localhost\r\n"
GET = b"GET / HTTP/1.1\r\n" + HEAD + b"\r\n"


def post(length):
    return b"POST / HTTP/1.1\r\n" + HEAD + b"Content-Length: %d\r\n\r\n" % length


# What each sends before it stops.
STALLS = {
    "before the first byte": b"",
    "in the request line": b"GET /he",
    "in the headers": b"POST / HTTP/1.1\r\nHo",
    "in the body": post(100) + b"{",
    "in a chunk": b"POST / HTTP/1.1\r\n" + HEAD + b"Transfer-Encoding: chunked\r\n\r\nff\r\n{",
    "between requests": GET,
    "in its second request": GET + b"GET / HT",
    "in a TLS handshake": b"\x16\x03\x01\x02\x00\x01",
}


@contextmanager
def stalled_clients(port, count):
    """`count` connections, with as many of each kind of stall."""
    starts = list(STALLS.values())
    with ExitStack() as connections:
        for number in range(count):
            connection = connections.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
            connection.sendall(starts[number % len(starts)])
        yield


@contextmanager
def open_files_limited_to(count):
    """For the processes that are started in the block."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
