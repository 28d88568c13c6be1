"""Runs an aiohttp app within `Limits`. aiohttp itself bounds neither its connections nor how long a request takes."""

import asyncio
import errno
import logging
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from http import HTTPStatus
from typing import cast

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from boundfor.stream.web.connections import Connection, Connections, Limits
from boundfor.stream.web.throttling import ThrottledWarning

log = logging.getLogger(__name__)

_ACCEPT_RETRY_S = 0.1
_NO_SUCH_ADDRESS = (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)  # as for localhost's ::1, on a machine without IPv6


class _Protocol(web.RequestHandler):
    """aiohttp's side of one connection, which reports to `Connections`."""

    def __init__(self, server: web.Server, connections: Connections, connection: Connection) -> None:
        # aiohttp would also inflate the body of a request that was refused. `bodies` inflates those that are wanted.
        no_log = cast(logging.Logger, None)
        super().__init__(server, loop=asyncio.get_running_loop(), access_log=no_log, auto_decompress=False)
        self.connections = connections
        self.connection = connection

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.connection.transport = self.transport

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if data:
            self.connections.note_received(self.connection, len(data))

    def connection_lost(self, exc: BaseException | None) -> None:
        self.connections.remove(self.connection)
        super().connection_lost(exc)


def bind(host: str, port: int) -> list[socket.socket]:
    """A listening socket for each of the host's addresses that this machine has."""
    found = socket.getaddrinfo(host or None, 0, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    families = {address: family for family, _, _, _, address in found}
    listeners = []
    with ExitStack() as unless_all_is_well:
        for (ip, _, *scope), family in families.items():
            try:
                listener = socket.create_server((ip, port, *scope), family=family)
            except OSError as error:
                if error.errno not in _NO_SUCH_ADDRESS:
                    raise
            else:
                listeners.append(unless_all_is_well.enter_context(listener))
        if not listeners:
            raise OSError("this machine has no such address")
        unless_all_is_well.pop_all()
    return listeners


def port_of(listeners: Sequence[socket.socket]) -> int:
    _, port, *_ = listeners[0].getsockname()
    return int(port)


@asynccontextmanager
async def serving(
    app: web.Application, listeners: Sequence[socket.socket], name: str, limits: Limits
) -> AsyncIterator[None]:
    """Serves `app` while the block runs, and then closes the listeners. `name` is the server's, for the log."""
    logging.getLogger("aiohttp.server").addFilter(_quotes_no_request)
    app.middlewares.insert(0, _report_request)
    runner = web.AppRunner(app, shutdown_timeout=1)
    await runner.setup()
    assert runner.server
    connections = Connections(name, limits)
    tasks = [asyncio.create_task(_accept(listener, runner.server, connections, name)) for listener in listeners]
    tasks.append(asyncio.create_task(connections.keep_time()))
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        for listener in listeners:
            listener.close()
        await runner.cleanup()


def owe_answer(request: web.Request) -> None:
    """Notes that the request is whole. From now until its answer, the client is not the one who is slow."""
    cast(_Protocol, request.protocol).connection.is_owed_answer = True


async def _accept(listener: socket.socket, server: web.Server, connections: Connections, name: str) -> None:
    """Takes each new connection once there is room for it. Until then the others wait in the system's queue."""
    loop = asyncio.get_running_loop()
    cannot_accept = ThrottledWarning(log, f"The {name} could not accept a connection. Is it out of open files?")
    listener.settimeout(0)  # never blocks
    listener.listen(connections.most)  # no longer a queue than can be let in at one go
    async with asyncio.TaskGroup() as setting_up:
        while True:
            try:
                client, _ = await loop.sock_accept(listener)
            except OSError:
                cannot_accept.note()
                await asyncio.sleep(_ACCEPT_RETRY_S)
                continue
            protocol = _Protocol(server, connections, await connections.add())
            setting_up.create_task(_set_up(client, protocol))


async def _set_up(client: socket.socket, protocol: _Protocol) -> None:
    try:
        await asyncio.get_running_loop().connect_accepted_socket(lambda: protocol, client)
    except OSError:  # the client has gone already
        client.close()
        protocol.connections.remove(protocol.connection)


@web.middleware
async def _report_request(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Tells `Connections` of each request and its answer."""
    protocol = cast(_Protocol, request.protocol)
    connection = protocol.connection
    connection.in_handler = True
    try:
        response = await handler(request)
    except web.HTTPException as refusal:
        # As a plain response, it has no traceback to keep the request's body in memory.
        response = web.Response(status=refusal.status, headers=refusal.headers, body=refusal.body)
    finally:
        connection.in_handler = False
        connection.is_owed_answer = False
    if protocol.connections.is_full or response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        response.force_close()  # it gives up its place after this answer
    head_bytes = max(0, connection.received - request.content.total_bytes)
    protocol.connections.note_answer(connection, retained=head_bytes + (response.content_length or 0))
    return response


def _quotes_no_request(record: logging.LogRecord) -> bool:
    """Whether a log record is safe to keep. aiohttp quotes a malformed request, which may hold the token."""
    if not record.exc_info:
        return True
    _, error, _ = record.exc_info
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)
