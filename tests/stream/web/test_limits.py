"""The limits that all our servers share, made small and quick, on both event loops that they run in."""

import asyncio
import gc
import logging
import socket
import time
import tracemalloc
from contextlib import asynccontextmanager, suppress

import pytest
import uvloop
from aiohttp import web

from boundfor.stream.web import connections, throttling
from boundfor.stream.web.bodies import read_body
from boundfor.stream.web.connections import Limits
from boundfor.stream.web.limited import bind, port_of, serving
from boundfor.stream.web.throttling import ThrottledWarning
from tests.stream.web.stalling import GET, HEAD, STALLS, post

MB = 1 << 20
TICK_S = 0.02
GET_LARGE = b"GET /large HTTP/1.1\r\n" + HEAD + b"\r\n"
LARGE = 8 * MB  # more than the system's own buffers take


@pytest.fixture(params=[asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def run(request, monkeypatch):
    monkeypatch.setattr(connections, "_TICK_S", TICK_S)
    monkeypatch.setattr(connections, "_GRACE_S", 5 * TICK_S)
    return lambda check: request.param(asyncio.wait_for(check(), 60))


class Client:
    """Reads only when it is told to."""

    def __init__(self):
        self.socket = socket.socket()
        self.socket.settimeout(0)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)

    async def send(self, data):
        await asyncio.get_running_loop().sock_sendall(self.socket, data)

    async def read(self):
        with suppress(ConnectionResetError):
            return await asyncio.get_running_loop().sock_recv(self.socket, 1 << 16)
        return b""

    async def is_served(self):
        return (await self.read()).startswith(b"HTTP/1.1 200")

    async def read_until_closed(self, pause_s=0):
        size = 0
        while piece := await self.read():
            size += len(piece)
            await asyncio.sleep(pause_s)
        return size


@asynccontextmanager
async def server(**limits):
    """Yields a function that connects a new client, and sends it some bytes."""

    async def answer(request):
        await read_body(request, MB)
        await asyncio.sleep(float(request.query.get("work_s", 0)))
        time.sleep(float(request.query.get("block_s", 0)))
        return web.Response(body=bytes(LARGE) if request.path == "/large" else b"ok")

    async def connect(start):
        clients.append(Client())
        client = clients[-1]
        await asyncio.get_running_loop().sock_connect(client.socket, ("127.0.0.1", port_of(listeners)))
        with suppress(ConnectionError):
            await client.send(start)
        return client

    app = web.Application()
    app.add_routes([web.route("*", "/{path:.*}", answer)])
    listeners = bind("127.0.0.1", 0)
    clients = []
    async with serving(app, listeners, "server", Limits(**limits)):
        await asyncio.sleep(0)
        listeners[0].listen(1000)  # or a client waits a second to try again
        try:
            yield connect
        finally:
            for client in clients:
                client.socket.close()


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_connection_is_closed_wherever_it_stalls_and_one_line_says_so(run, caplog):
    async def check():
        async with server(patience_s=0.3) as connect:
            deaf = await connect(GET_LARGE)
            for client in [await connect(start) for start in STALLS.values()]:
                await client.read_until_closed()
            await (await connect(b"")).read_until_closed()
            assert 0 < await deaf.read_until_closed() < LARGE

    run(check)
    assert warnings(caplog) == ["The server closed a connection that kept it waiting for 0.3 s"]


def test_closing_an_idle_connection_is_not_news(run, caplog):
    async def check():
        async with server(patience_s=0.1) as connect:
            assert await (await connect(GET)).read_until_closed()

    run(check)
    assert warnings(caplog) == []


@pytest.mark.parametrize("start", [b"GET / HTTP/1.1\r\nX: ", post(10_000)], ids=["headers", "body"])
def test_a_trickle_does_not_keep_a_connection_open(run, start):
    async def check():
        async with server(patience_s=0.2) as connect:
            client = await connect(start)
            with pytest.raises(ConnectionError):
                for _ in range(200):
                    await client.send(b"x")
                    await asyncio.sleep(TICK_S)

    run(check)


def test_a_steady_client_may_take_longer_than_a_silent_one_and_so_may_the_server(run):
    async def upload(client):
        for _ in range(40):
            await client.send(bytes(1000))
            await asyncio.sleep(TICK_S)
        assert await client.is_served()

    async def check():
        async with server(patience_s=0.5) as connect:
            kept_waiting = await connect(GET.replace(b"/ ", b"/?work_s=0.8 "))
            reader = await connect(GET_LARGE.replace(HEAD, HEAD + b"Connection: close\r\n"))
            _, size = await asyncio.gather(upload(await connect(post(40_000))), reader.read_until_closed(0.004))
            assert size > LARGE
            assert await kept_waiting.is_served()

    run(check)


def test_no_client_is_blamed_for_a_time_when_the_server_was_busy(run):
    async def check():
        async with server(patience_s=0.3) as connect:
            patient = await connect(GET[:5])
            assert await (await connect(GET.replace(b"/ ", b"/?block_s=0.5 "))).is_served()
            await asyncio.sleep(TICK_S)
            await patient.send(GET[5:])
            assert await patient.is_served()

    run(check)


@pytest.mark.parametrize("start", [*STALLS.values(), GET_LARGE], ids=[*STALLS, "in reading the answer"])
def test_a_good_client_is_served_while_more_than_the_limit_stall(run, start):
    async def check():
        async with server(connections=4, patience_s=600) as connect:
            stalled = [await connect(start) for _ in range(8)]
            assert await (await connect(GET)).is_served()
            closed = asyncio.as_completed([client.read_until_closed() for client in stalled])
            for _ in range(5):
                await next(closed)
            for client in stalled:
                with suppress(OSError):
                    client.socket.shutdown(socket.SHUT_RDWR)
            await asyncio.gather(*closed)

    run(check)


def test_a_full_server_keeps_a_request_that_was_let_in_and_says_once_that_it_is_full(run, caplog):
    async def check():
        async with server(connections=4, patience_s=600) as connect:
            on_a_poor_link = await connect(post(2) + b"{")
            for _ in range(9):
                await connect(b"GET")
            assert await (await connect(GET)).is_served()
            await on_a_poor_link.send(b"}")
            assert await on_a_poor_link.is_served()

    run(check)
    assert warnings(caplog) == ["The server is at its limit of 4 connections, and closed one that was stalled or idle"]


def test_more_good_clients_than_the_limit_wait_their_turn(run):
    async def check():
        async with server(connections=4) as connect:
            clients = [await connect(GET.replace(b"/ ", b"/?work_s=0.2 ")) for _ in range(12)]
            assert [await client.is_served() for client in clients] == [True] * 12

    run(check)


@pytest.mark.parametrize(
    ("start", "count", "most_mb"),
    [
        (post(MB) + bytes(MB - 1), 60, 15),
        (b"GET / HTTP/1.1\r\n" + b"X: %s\r\n" % (b"x" * 8000) * 120, 60, 25),
        (GET_LARGE, 25, 110),
    ],
    ids=["bodies", "headers", "answers"],
)
def test_memory_is_bounded_however_many_leave_much_unfinished(run, caplog, start, count, most_mb):
    async def check():
        async with server(held_bytes=6 * MB, patience_s=600) as connect:
            for _ in range(count):
                await connect(start)
                await asyncio.sleep(TICK_S / 2)
            assert await (await connect(post(MB) + bytes(MB))).is_served()
            _, peak = tracemalloc.get_traced_memory()
            assert peak < most_mb * MB

    gc.disable()  # a full collection can be a long time coming
    tracemalloc.start()
    try:
        run(check)
    finally:
        tracemalloc.stop()
        gc.enable()
    (line,) = warnings(caplog)
    assert "its limit of 6 MB" in line


def test_a_warning_comes_at_once_and_then_with_a_count(monkeypatch, caplog):
    monkeypatch.setattr(throttling, "QUIET_S", 0.01)

    async def check():
        warning = ThrottledWarning(logging.getLogger(__name__), "Trouble")
        for _ in range(100):
            warning.note()
        for _ in range(3):
            await asyncio.sleep(0.02)
        warning.note()

    asyncio.run(check())
    assert warnings(caplog) == ["Trouble", "Trouble (99 more in the last 0.01 s)", "Trouble"]
