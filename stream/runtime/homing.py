"""Each vehicle and each rider has one home partition, and records that land on another are passed on to it.

They go through the app's internal topic, many to an envelope, and are sent only as a transaction commits: an open
transaction there would hide every later envelope from its reader. `engine.stored.envelopes_1` has their layout.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from aiokafka.partitioner import murmur2
from msgspec.structs import replace

from boundfor.engine.state import Output, Record
from boundfor.engine.stored import envelopes_1 as stored
from boundfor.engine.stored.envelopes_1 import ENVELOPE_BYTES, Envelope, Parcel, Passed
from boundfor.stream.runtime.watermarks import Watermark, Watermarks

_RECORD_BYTES = 32  # beside key and value
_KEY_BYTES = 1024
_SIGNLESS = 0x7FFFFFFF


def home_of(key: bytes, partitions: int) -> int:
    """The partition that a Java producer would choose."""
    return _hash(key) % partitions


@lru_cache(maxsize=1 << 16)
def _hash(key: bytes) -> int:
    return int(murmur2(key)) & _SIGNLESS


def records_of(parcel: Parcel) -> list[Record]:
    """A parcel's records, as they were read from their source."""
    topic = parcel.topic
    source = parcel.source
    return [Record(topic, source, each.offset, each.timestamp, each.key, each.value) for each in parcel.records]


def watermarks_of(envelope: Envelope) -> list[Watermark]:
    return [Watermark(mark.source, mark.record_ms, mark.end_ms, mark.live_ms) for mark in envelope.watermarks or ()]


class Forwarder:
    """What one home has yet to pass on to the others."""

    def __init__(self, number: int, watermarks: Watermarks) -> None:
        self._number = number
        self._watermarks = watermarks
        self.parcels: defaultdict[int, list[Parcel]] = defaultdict(list)  # by home

    def add(self, home: int, records: list[Record], read_ms: int, *, live: bool) -> None:
        """Takes records of one poll of one source."""
        passed = [
            Passed(each.offset, each.timestamp, each.key and each.key[:_KEY_BYTES], each.value) for each in records
        ]
        first = records[0]
        self.parcels[home].append(Parcel(first.topic, first.partition, read_ms, live, passed))

    def take(self, now_ms: int, sites: int, *, heartbeat: bool) -> dict[int, list[Output]]:
        """The envelopes to send, by home. If there are watermarks to tell, every peer gets one."""
        parcels = self.parcels
        self.parcels = defaultdict(list)
        watermarks = self._watermarks
        marks = watermarks.tell(anyway=heartbeat)
        told = set() if marks is None else set(watermarks.peers)
        empty = Envelope(stored.FORMAT, self._number, now_ms + watermarks.skew_ms, watermarks.needed_ms, [], None)
        news = [stored.Watermark(mark.source, mark.record_ms, mark.end_ms, mark.live_ms) for mark in marks or ()]
        outputs: dict[int, list[Output]] = {}
        for home in told | parcels.keys():
            envelopes = [replace(empty, parcels=group) for group in _packed(parcels[home])]
            if home in told:
                envelopes[-1] = replace(envelopes[-1], watermarks=news, sites=sites, relayed=watermarks.is_relay)
            outputs[home] = [(None, envelope.encode()) for envelope in envelopes]
        return outputs


def _packed(parcels: list[Parcel]) -> Iterator[list[Parcel]]:
    """The parcels in one or more groups that each fit a Kafka record."""
    group: list[Parcel] = []
    size = 0
    for parcel in parcels:
        first = 0
        size += len(parcel.topic)
        for at, passed in enumerate(parcel.records):
            if size >= ENVELOPE_BYTES:
                yield [*group, replace(parcel, records=parcel.records[first:at])]
                group = []
                size = 0
                first = at
            size += _RECORD_BYTES + len(passed.key or b"") + len(passed.value or b"")
        group.append(replace(parcel, records=parcel.records[first:]))
    yield group
