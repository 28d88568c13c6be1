"""Sends the fault suite's pings and taps, by every way of choosing a partition, and by clocks that are off."""

import time
import zlib
from collections import Counter

from boundfor.stream.runtime.homing import home_of
from boundfor.tracks.ping import encode_ping
from tests.feeds import drive

PARTITIONS = 4
WAYS = ("at home", "at home", "librdkafka", "librdkafka", "changing", "keyless", "at home")
CLOCKS_S = (0, 0, 5, -5, 3000)  # how far a vehicle's sender is ahead. Kafka refuses over an hour
QUIET_S = 240  # between a vehicle's pings: the default --stop-s, less a minute for the clocks that are off


def stamp(ahead_s):
    return round(1000 * (time.time() + ahead_s))


class Feeder:
    """Sends evenly over the faults, and never so far ahead that a fault could find nothing under way."""

    def __init__(self, site, records, taps, faults):
        self.site, self.records, self.taps, self.share = site, records, taps, len(records) // (faults + 1)
        self.allowed = self.sent = 0
        self.producer, self.failures = site.producer(), []
        self.turns, self.unconfirmed = Counter(), set()
        self.heard_at, self.once_quiet = {}, set()

    def introduce_strays(self):
        """Until a home has seen one keyed vehicle change its partition, it has no reason to hold any ping back."""
        names = {home_of(f"first-{n}".encode(), PARTITIONS): f"first-{n}" for n in range(50)}.values()
        sent = []
        for partition in (0, 1):
            for name in names:
                ping = drive(2, vehicle=name)[partition]._replace(end=partition == 1)
                sent.append((name.encode(), encode_ping(ping)))
                self._produce("pings", *sent[-1], partition=partition)
            self.producer.flush(60)
            self.site.wait_for_pings(len(sent))
        return sent

    def run(self):
        while self.sent < len(self.records):
            step = 20 + max(0, self.allowed - self.sent) // 20 if self.allowed > self.sent else 4
            for key, value in self.records[self.sent : self.sent + step]:
                self._send_ping(key, value)
            first, last = (len(self.taps) * sent // len(self.records) for sent in (self.sent, self.sent + step))
            for key, value in self.taps[first:last]:
                self._produce("taps", key, value)
            self.sent += step
            self.producer.poll(0)
            time.sleep(0.1)
        assert self.producer.flush(300) == 0
        assert not any(self.failures)

    def _note_silence(self, key, value):
        """Notes the vehicles that rest for so long, by the wall clock, that a worker may take them to have arrived."""
        if value == b"junk":
            return
        now = time.monotonic()
        if now - self.heard_at.get(key, now) > QUIET_S:
            self.once_quiet.add(key.decode())
        self.heard_at[key] = now

    def _send_ping(self, key, value):
        self._note_silence(key, value)
        way = WAYS[zlib.adler32(key) % len(WAYS)]
        ahead_s = CLOCKS_S[zlib.crc32(key) % len(CLOCKS_S)]
        if way == "changing":  # in a backlog, a keyed record from far ahead takes the time of its neighbours
            ahead_s = min(ahead_s, 5)
        if way in ("at home", "librdkafka"):
            options = {"partition": home_of(key, PARTITIONS)} if way == "at home" else {}
            return self._produce("pings", key, value, timestamp=stamp(ahead_s), **options)
        if key in self.unconfirmed:  # pings on different partitions have an order only if one is sent after the other
            assert self.producer.flush(300) == 0
            self.unconfirmed.clear()
            time.sleep(0.002)
        self.unconfirmed.add(key)
        self.turns[key] += 1
        partition, sent_key = self.turns[key] % PARTITIONS, key if way == "changing" else None
        return self._produce("pings", sent_key, value, partition=partition, timestamp=stamp(ahead_s))

    def _produce(self, kind, key, value, **options):
        note = lambda error, _: self.failures.append(error)  # noqa: E731
        self.producer.produce(self.site.topic(kind), value, key, on_delivery=note, **options)
