"""Records that one home passes on to another through the app's internal topic, in format 1.

Each Kafka record there has no key, and is one `Envelope` in MessagePack. Each type is an array of its fields, in order.
A passed record's *place*, by which a cursor notes that it waits, is the envelope's offset and then its number in it.
"""

import math
from typing import Final, Literal

from msgspec import DecodeError, Struct, msgpack

FORMAT: Final = 1
PLACE_BITS = 16  # of a record's number within its envelope
ENVELOPE_BYTES = 400_000  # an envelope is closed once it has this many


class Passed(Struct, frozen=True, array_like=True, gc=False):
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None


class Parcel(Struct, frozen=True, array_like=True):
    """Records from one poll of one partition."""

    topic: str
    source: int  # the partition
    read_ms: int
    live: bool  # whether they were read as they came, rather than from a backlog
    records: list[Passed]


class Watermark(Struct, frozen=True, array_like=True):
    source: int  # a partition of the input
    record_ms: float  # the record time that its reader has reached
    end_ms: int  # when it was last read to the end
    live_ms: float = -math.inf  # the time of its last record, if read as it came. Commit 648e52c wrote none


class Envelope(Struct, frozen=True, array_like=True):
    format: Literal[1]
    sender: int  # a home
    sent_ms: int
    needed_ms: int  # some home has records that wait for every source to be read up to this time
    parcels: list[Parcel]
    watermarks: list[Watermark] | None  # they hold once these parcels have arrived
    sites: int = 0  # with the watermarks, a digest of the sender's sites. Commit 648e52c wrote none, and ignores it
    relayed: bool = False  # whether the watermarks stand for those of every home. Likewise

    def encode(self) -> bytes:
        return msgpack.encode(self)


_DECODER = msgpack.Decoder(Envelope)


def open_envelope(key: bytes | None, value: bytes | None) -> Envelope | None:
    """None for a record that is no envelope."""
    if key or not value:
        return None
    try:
        return _DECODER.decode(value)
    except DecodeError:
        return None
