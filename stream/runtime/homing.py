"""Each vehicle and each rider has one home partition, and records that land on another are passed on to it.

They go through the app's internal topic, many to an envelope, and are sent only as a transaction commits: an open
transaction there would hide every later envelope from its reader.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from aiokafka.partitioner import murmur2
from msgspec import DecodeError, Struct, msgpack

from boundfor.engine.state import Output, Record
from boundfor.stream.runtime.watermarks import Watermark

PLACE_BITS = 16  # of a record's number within its envelope
MOVED_MS = -1  # the record time of handed-over state, which goes before all records
_ENVELOPE_BYTES = 400_000  # an envelope is closed once it has this many
_RECORD_BYTES = 32  # beside key and value
_KEY_BYTES = 1024

Passed = tuple[int, int, bytes | None, bytes | None]  # offset, record time, key, value


def home_of(key: bytes, partitions: int) -> int:
    """The partition that a Java producer would choose."""
    return _hash(key) % partitions


@lru_cache(maxsize=1 << 16)
def _hash(key: bytes) -> int:
    return int(murmur2(key)) & 0x7FFFFFFF


class Parcel(Struct, array_like=True):
    """Records from one poll of one partition."""

    topic: str
    source: int
    read_ms: int
    live: bool
    records: list[Passed]


class Envelope(Struct, array_like=True):
    format: Literal[1]
    sender: int
    sent_ms: int
    needed_ms: int
    parcels: list[Parcel]
    watermarks: list[Watermark] | None  # they hold once these parcels have arrived


_DECODER = msgpack.Decoder(Envelope)


def open_envelope(record: Record) -> Envelope | None:
    """None for a record that is no envelope. With state of format 1, records were passed on one by one."""
    try:
        return None if record.key else _DECODER.decode(record.value or b"")
    except DecodeError:
        return None


class Forwarder:
    """What one home has yet to pass on to the others."""

    def __init__(self, number: int, homes: int) -> None:
        self._number = number
        self._homes = homes
        self.parcels: defaultdict[int, list[Parcel]] = defaultdict(list)  # by home

    def add(self, home: int, records: list[Record], read_ms: int, live: bool) -> None:
        passed = [(r.offset, r.timestamp, r.key and r.key[:_KEY_BYTES], r.value) for r in records]
        self.parcels[home].append(Parcel(records[0].topic, records[0].partition, read_ms, live, passed))

    def add_state(self, home: int, entries: bytes) -> None:
        starts = range(0, len(entries), _ENVELOPE_BYTES)
        parts: list[Passed] = [(at, MOVED_MS, None, entries[at : at + _ENVELOPE_BYTES]) for at in starts]
        self.parcels[home].append(Parcel("", self._number, 1, False, parts))

    def take(self, now_ms: int, needed_ms: int, marks: list[Watermark] | None) -> dict[int, list[Output]]:
        """By home. With watermarks, every other home gets an envelope."""
        parcels = self.parcels
        self.parcels = defaultdict(list)
        outputs: dict[int, list[Output]] = {}
        for home in parcels if marks is None else set(range(self._homes)) - {self._number}:
            envelopes = [Envelope(1, self._number, now_ms, needed_ms, some, None) for some in _packed(parcels[home])]
            envelopes[-1].watermarks = marks
            outputs[home] = [(None, msgpack.encode(envelope)) for envelope in envelopes]
        return outputs


def _packed(parcels: list[Parcel]) -> Iterator[list[Parcel]]:
    """In one or more groups that each fit a Kafka record."""
    group: list[Parcel] = []
    size = 0
    for parcel in parcels:
        first = 0
        size += len(parcel.topic)
        for at, (_, _, key, value) in enumerate(parcel.records):
            if size >= _ENVELOPE_BYTES:
                yield [*group, _part(parcel, first, at)]
                group = []
                size = 0
                first = at
            size += _RECORD_BYTES + len(key or b"") + len(value or b"")
        group.append(_part(parcel, first, len(parcel.records)))
    yield group


def _part(parcel: Parcel, start: int, stop: int) -> Parcel:
    return Parcel(parcel.topic, parcel.source, parcel.read_ms, parcel.live, parcel.records[start:stop])
