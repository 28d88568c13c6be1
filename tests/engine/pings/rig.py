"""The processor and its checkpoints, driven by hand."""

from collections import defaultdict
from copy import copy
from functools import cache

import orjson

from boundfor.engine.changelog import Changelog
from boundfor.engine.encoding.encoder import Encoder
from boundfor.engine.pings.processor import PingProcessor
from boundfor.engine.state import SHARED, Record
from boundfor.engine.stored.head import HEAD, ITEM
from boundfor.models.bundle import SHIPPED, load_predictor
from boundfor.stream.runtime.sharing import gather
from boundfor.tracks.ping import encode_ping
from boundfor.tracks.rules import Rules
from boundfor.tracks.wire import Wire

HOUR_MS = 3_600_000
NOW_MS = 1_800_000_000_000


@cache
def predictor():
    return load_predictor(SHIPPED)


class Rig:
    """A worker's partition without Kafka: dicts stand for the compacted topics."""

    def __init__(
        self, changelog=None, rules=Rules(), followers=(), destination=True, inbound=False, zones=None, **more
    ):
        """`more` is for the processor."""
        self.rules, self.followers, self.inbound, self.zones, self.more = rules, followers, inbound, zones, more
        self.predictor = predictor() if destination else None
        self.changelog, self.sent, self.offset = dict(changelog or {}), defaultdict(list), 0
        self.shared = {}
        self.restart()

    def restart(self):
        wire = Wire(trip_when="meter")
        self.processor = PingProcessor(copy(self.predictor), wire, self.rules, self.followers, **self.more)
        self.processor.shared.take_over(0, self.shared)
        self.sent[SHARED].clear()
        if self.inbound:
            self.processor.destinations.forecast_inbound(self.zones)
        self.state = self.processor.new_state()
        self.state.outbox, self.encoder = self.sent, Encoder()
        self.log = Changelog(self.state, self.processor.store_of(self.state))
        for key, value in self.changelog.items():
            if key.startswith(ITEM):
                self.log.read_item(key, value)
        for key in self.log.read_head(self.changelog[HEAD]) if self.changelog else ():
            block = self.changelog[key]
            for start in range(0, len(block), 1000):  # an entry may be cut anywhere
                self.log.read_block(block[start : start + 1000])
        self.log.finish_reading()
        list(self.processor.prepare(self.state))

    def feed(self, records, record_ms=NOW_MS, present_ms=NOW_MS + 100 * HOUR_MS):
        batch = [Record("in", 0, self.offset + n, record_ms, *record) for n, record in enumerate(records)]
        self.offset += len(batch)
        self.encoder.post(self.processor.process([(self.state, batch)], present_ms), [self.state])
        return self

    def close(self, only_ended=False):
        self.encoder.post(self.processor.close(self.state, only_ended=only_ended), [self.state])
        return self

    def checkpoint(self, elapsed_s=0.1):
        records, self.changelog = self.log.checkpoint(elapsed_s), dict(self.changelog)
        for key, value in records:  # as in a compacted log, a key's place is that of its last record
            self.changelog.pop(key, None)
            self.changelog |= {} if value is None else {key: value}
        gather((Record("", 0, 0, 0, *output) for output in self.sent.pop(SHARED, ())), self.shared)
        return sum(len(value or b"") for _, value in records)

    def values(self, kind):
        return [value for _, value in self.sent[kind]]

    def messages(self, kind):
        return [orjson.loads(value) for value in self.values(kind)]


def keyed(pings):
    return [(ping.vehicle_id.encode(), encode_ping(ping)) for ping in pings]
