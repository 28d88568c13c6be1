"""An app's input buffers over logs in memory, with a clock that the test moves."""

import copy
import random
from collections import defaultdict
from contextlib import nullcontext
from typing import NamedTuple

from boundfor.engine.state import Cursor, Erasure, PartitionState, Record
from boundfor.stream.kafka.polls import Fetched
from boundfor.stream.runtime import input_buffer
from boundfor.stream.runtime.homing import home_of
from boundfor.stream.runtime.input_buffer import InputBuffer

NOW_MS = 1_800_000_000_000
TIMEOUT_MS = 1_800_000


class Message(NamedTuple):
    name: str
    ts_ms: int


def decode(record):
    name, _, number = record.value.decode().partition(" ")
    return Erasure(name) if number == "erase" else Message(name, int(number)) if number else "junk"


class Home:
    def __init__(self, app, number):
        self.app, self.number, self.done = app, number, []
        self.saved = PartitionState(number=number, homes=app.count, cursors=[Cursor("own", number, 0)])
        self.recover()

    def recover(self):
        self.state, self.uncommitted = copy.deepcopy(self.saved), []
        cursors = self.state.cursors
        cursors += [Cursor("in", n, 0) for n in range(self.number, self.app.width, self.app.count)[len(cursors) - 1 :]]
        with self.app.clock_of(self.number):
            self.buffer = InputBuffer(self.state, cursors[1:], cursors[0], decode, TIMEOUT_MS)

    def poll(self, most=1000, meanwhile=lambda: None):
        with self.app.clock_of(self.number) as now_ms:
            poll = {}
            for place, start in self.buffer.positions().items():
                log = self.app.logs[place]
                records = [Record(*place, start + n, *entry) for n, entry in enumerate(log[start : start + most])]
                poll[place] = Fetched(start, start + len(records), records, len(log), now_ms)
            meanwhile()
            records = self.buffer.take(poll, most)
        for record in records:
            if type(record.decoded) is Message:
                self.state.clock.observe(record.timestamp, record.decoded.name, now_ms)
        self.uncommitted += [record.decoded for record in records]
        return [record.decoded for record in records]

    def commit(self, heartbeat=False):
        with self.app.clock_of(self.number) as now_ms:
            for home, envelopes in self.buffer.checkpoint(heartbeat).items():
                self.app.logs["own", home] += [(now_ms, *envelope) for envelope in envelopes]
        self.saved = copy.deepcopy(self.state)
        self.done += self.uncommitted
        self.uncommitted = []


class App:
    def __init__(self, monkeypatch, count=4, width=None, skews_ms=()):
        self.count, self.width, self.now_ms, self._skews_ms = count, width or count, NOW_MS, dict(enumerate(skews_ms))
        self.logs, self._skew_ms = defaultdict(list), 0
        monkeypatch.setattr(input_buffer, "_now_ms", lambda: self.now_ms + self._skew_ms)
        self.homes = [Home(self, number) for number in range(count)]

    def clock_of(self, number):
        self._skew_ms = self._skews_ms.get(number, 0)
        return nullcontext(self.now_ms + self._skew_ms)

    def send(self, name, number, partition=None, record_ms=None, keyed=True):
        partition = home_of(name.encode(), self.width) if partition is None else partition
        entry = record_ms or self.now_ms, name.encode() if keyed else None, f"{name} {number}".encode()
        self.logs["in", partition].append(entry)

    def home(self, name):
        return self.homes[home_of(name.encode(), self.count)]

    def run(self, rounds, homes=None, step_ms=100):
        for number in range(rounds):
            self.now_ms += step_ms
            for home in homes or self.homes:
                home.poll()
                home.commit(heartbeat=number % 30 == 0)
        return self

    def stumble(self, rounds, seed):
        """Homes read at different speeds, commit when they like, and go back to their last commits."""
        rng = random.Random(seed)
        for _ in range(rounds):
            self.now_ms += 20
            home = rng.choices(self.homes, range(1, self.count + 1))[0]
            home.poll(rng.choice([1, 7, 50]))
            if (roll := rng.random()) < 0.4:
                home.commit(heartbeat=roll < 0.05)
            elif roll < 0.45:
                home.recover()
        return self

    def numbers(self, name):
        return [m.ts_ms if type(m) is Message else "erase" for m in self.home(name).done if m[0] == name]
