import asyncio
import base64
import os
import socket
from contextlib import ExitStack

import orjson
import pytest
import requests
from aiohttp.test_utils import TestClient, TestServer

from boundfor.messages.errors import BoundforError
from boundfor.stream.dashboard.feed import Feed
from boundfor.stream.dashboard.frames import Row
from boundfor.stream.dashboard.guard import Guard
from boundfor.stream.dashboard.places import Places
from boundfor.stream.dashboard.server import make_app
from boundfor.stream.kafka.topics import Topics
from boundfor.stream.local.processes import free_port
from tests.engine.pings.rig import Rig, keyed
from tests.feeds import drive
from tests.stream.dashboard.browser import dashboard
from tests.stream.web.stalling import open_files_limited_to, stalled_clients
from tests.traffic import run, streets

TOKEN = "correct horse battery"
PATHS = (
    "/",
    "/frame",
    "/setting",
    "/tracks",
    "/page/main.js",
    "/leaflet/leaflet.css",
    "/api/status",
    "/api/openapi.json",
)


def serving(feed=None, **guard):
    app = make_app(feed or Feed({}, Topics(), 60), Guard(host="127.0.0.1", **guard), streets(), Places(), "")
    return TestClient(TestServer(app))


def login(password):
    return {"Authorization": "Basic " + base64.b64encode(f"me:{password}".encode()).decode()}


@pytest.mark.parametrize(
    ("token", "cases"),
    [
        (
            None,
            [
                ({}, 200),
                ({"Host": "LOCALHOST:9000", "Origin": "http://localhost:9000"}, 200),
                ({"Host": "[::1]:9000"}, 200),
                ({"Host": "other.example"}, 403),
                ({"Host": "127.0.0.1.other.example", "Origin": "http://127.0.0.1.other.example"}, 403),
                ({"Origin": "http://other.example"}, 403),
                ({"Origin": "http://127.0.0.1:1"}, 403),
                ({"Origin": "null"}, 403),
            ],
        ),
        (
            TOKEN,
            [
                (login(TOKEN) | {"Host": "fleet.example", "Origin": "https://fleet.example"}, 200),
                (login(TOKEN) | {"Origin": "http://other.example"}, 403),
                ({"Authorization": f"Bearer {TOKEN}"}, 200),
                ({"Authorization": f"Bearer {TOKEN}x"}, 401),
                ({"Authorization": "Bearer"}, 401),
                ({}, 401),
                (login(TOKEN[:-1]), 401),
                ({"Authorization": "Basic é="}, 401),
            ],
        ),
    ],
)
def test_every_path_is_guarded(token, cases):
    async def check():
        async with serving(token=token) as client:
            for headers, status in cases:
                for path in PATHS:
                    response = await client.get(path, headers=headers)
                    assert response.status == status, (path, headers)
                    assert response.headers["Content-Security-Policy"].endswith("img-src 'self'")
                    await response.read()

    asyncio.run(check())


def test_an_unknown_path_or_method_of_the_api_is_answered_in_json():
    async def check():
        async with serving() as client:
            for method, path, status in (("GET", "/api/vans/7", 404), ("GET", "/api", 404), ("PUT", "/api/sites", 405)):
                response = await client.request(method, path)
                assert (response.status, list(await response.json())) == (status, ["error"])

    asyncio.run(check())


def test_tiles_open_the_policy_to_their_server_alone():
    async def policy():
        async with serving(tiles="https://{s}.tiles.example/{z}/{x}/{y}.png?key=1") as client:
            return (await client.get("/frame")).headers["Content-Security-Policy"]

    assert asyncio.run(policy()).endswith("img-src 'self' data: https://*.tiles.example")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"host": host}, "needs a token") for host in ("0.0.0.0", "::", "", "localhost.example")),
        ({"token": ""}, "16 characters"),
        ({"tiles": "osm"}, "--tiles"),
        ({"tiles": "https://a.example;script-src/{z}/{x}/{y}"}, "--tiles"),
        ({"tiles": "https://a.example/{z}/{x}/{y}/{key}"}, "--tiles"),
    ],
)
def test_unsafe_settings_are_refused(options, cause):
    with pytest.raises(BoundforError, match=cause):
        Guard(**{"host": "127.0.0.1"} | options)


def test_a_port_in_use_gets_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run("dashboard", "--port", taken.getsockname()[1])
    (line,) = done.stderr.splitlines()
    assert (done.returncode, "change --host or --port" in line) == (1, True)


def test_a_malformed_request_leaves_no_token_in_the_log():
    env = os.environ | {"BOUNDFOR_DASHBOARD_TOKEN": TOKEN, "BOUNDFOR_BROKERS": f"127.0.0.1:{free_port()}"}
    with dashboard(env, port := free_port()) as process, socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"GET / HTTP/1.1\r\nHost: localhost\r\nAuthorization : {TOKEN}\r\n\r\n".encode())
        assert b" 400 " in connection.recv(100)
    assert TOKEN.encode() not in process.stderr.read()


def test_the_page_is_served_while_more_connections_stall_than_the_dashboard_may_open_files():
    port = free_port()
    with ExitStack() as running:
        with open_files_limited_to(256):
            process = running.enter_context(
                dashboard(os.environ | {"BOUNDFOR_BROKERS": f"127.0.0.1:{free_port()}"}, port)
            )
        with stalled_clients(port, 340):
            answer = requests.get(f"http://127.0.0.1:{port}/page/main.js", timeout=20)
    assert (answer.status_code, "javascript" in answer.headers["Content-Type"]) == (200, True)
    assert process.stderr.read().count(b"at its limit of 85 connections") == 1


def test_a_burst_of_requests_for_one_route_does_not_hold_up_another():
    async def check():
        async with serving() as client:
            burst = [asyncio.ensure_future(client.get("/api/openapi.json")) for _ in range(40)]
            await asyncio.wait(burst, return_when=asyncio.FIRST_COMPLETED)
            assert (await client.get("/api/status")).status == 200
            assert sum(request.done() for request in burst) < 20
            assert {answer.status for answer in await asyncio.gather(*burst)} == {200}

    asyncio.run(check())


def test_nothing_is_queued_for_a_browser_that_does_not_read():
    feed, first = Feed({}, Topics(), 60), Rig().feed(keyed(drive(1))).messages("predictions")[0]

    def publish(lat):
        for number in range(5000):
            message = first | {"vehicle_id": f"{number:0250}", "lat": lat}
            feed.board.add(Topics.predictions, orjson.dumps(message), 0)

    async def check():
        async with serving(feed) as client:
            publish(41)
            _, stalled = await asyncio.open_connection("127.0.0.1", client.port)
            stalled.write(b"GET /frame HTTP/1.1\r\nHost: localhost\r\n\r\n" * 30)
            for lat in range(10):
                publish(lat)
                body = await (await client.get("/frame")).read()
                assert {Row(*row).lat for row in orjson.loads(body)["rows"]} == {lat}
            waiting = [handler.transport.get_write_buffer_size() for handler in client.server.runner.server.connections]
            stalled.transport.abort()
            assert 0 < max(waiting) < 2 * len(body)

    asyncio.run(check())
