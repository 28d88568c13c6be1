"""The dashboard's server in a thread, on a board that a test writes to in place of Kafka."""

import asyncio
import time
from contextlib import contextmanager
from threading import Thread

import orjson
from aiohttp.test_utils import TestServer

from boundfor.stream.dashboard.board import Board
from boundfor.stream.dashboard.feed import Feed
from boundfor.stream.dashboard.guard import Guard
from boundfor.stream.dashboard.server import make_app
from boundfor.stream.kafka.topics import Topics
from tests.stream.dashboard.test_board import TIMEOUT_S, status
from tests.traffic import streets

TICK_S = 0.2


class StagedFeed(Feed):
    state = "live"


class Stage:
    def __init__(self, loop, places):
        self._loop = loop
        self.feed = StagedFeed({}, Topics(), TIMEOUT_S)
        self.server = TestServer(make_app(self.feed, Guard(host="127.0.0.1"), streets(), places, ""))
        self.totals = {}  # of the worker's report

    def clear(self):
        self.feed.board = Board(Topics(), TIMEOUT_S)
        self.feed.state = "live"
        self.totals = {"rejects_by_reason": {}}

    def publish(self, kind, messages, ago_s=0):
        async def add():
            for message in messages:
                value = orjson.dumps(message) if isinstance(message, dict) else message
                self.feed.board.add(getattr(Topics, kind), value, time.time() - ago_s)
            self._tick()

        self.run(add())

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def keep_ticking(self):
        while True:
            self._tick()
            await asyncio.sleep(TICK_S)

    def _tick(self):
        now = time.time()
        topic, report = status(0, now, 0, **self.totals)
        self.feed.board.add(topic, orjson.dumps(report), now)
        self.feed.board.tick(now)


@contextmanager
def staged(places):
    loop = asyncio.new_event_loop()
    thread = Thread(target=loop.run_forever)
    stage = Stage(loop, places)
    thread.start()
    ticking = asyncio.run_coroutine_threadsafe(stage.keep_ticking(), loop)
    try:
        stage.run(stage.server.start_server())
        yield stage
    finally:
        ticking.cancel()
        stage.run(stage.server.close())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
