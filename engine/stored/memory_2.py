"""Remembered trips, in format 2. Each is a trip of format 1, followed by digests of its labels.

The keys, the pages and the heads of the values are as in `memory_1`, but for the format in their first byte.
"""

import struct

import numpy as np
from msgspec import Struct

from boundfor.engine.stored import memory_1
from boundfor.engine.stored.memory_1 import format_of
from boundfor.engine.stored.snapshot import Memory

FORMAT = 2
MAX_LABELS = 17
# A label's digest is the 4-byte BLAKE2b of a name, a zero byte and a value, with its lowest bit set. A trip id has the
# empty name and comes first. The fields of `meta` follow in the order of their names, and then zeros.
TRIP = np.dtype([*memory_1.TRIP.descr, ("labels", "<i4", MAX_LABELS)])
_PAGE = struct.Struct("<Bqq")  # format, heard_ms, lag_ms
_SHARED = struct.Struct("<Bq")  # format, heard_ms


class Page(Struct, frozen=True, gc=False):
    """Some of one vehicle's trips. The page that was written last has the vehicle's current times."""

    heard_ms: int  # when the vehicle last finished a trip, on the partition's clock
    lag_ms: int  # how far that trip's own time was behind, as it is when history is replayed
    trips: bytes

    def encode(self) -> bytes:
        return _PAGE.pack(FORMAT, self.heard_ms, self.lag_ms) + self.trips

    @classmethod
    def decode(cls, value: bytes) -> "Page":
        _, heard_ms, lag_ms = _PAGE.unpack_from(value)
        return cls(heard_ms, lag_ms, value[_PAGE.size :])


class SharedTrip(Struct, frozen=True, gc=False):
    heard_ms: int  # when it was heard of, on its partition's clock
    trip: bytes  # empty if the record has another format

    def encode(self) -> bytes:
        return _SHARED.pack(FORMAT, self.heard_ms) + self.trip

    @classmethod
    def decode(cls, value: bytes) -> "SharedTrip | None":
        """None for a value too short to be one."""
        if len(value) < _SHARED.size:
            return None
        stored_format, heard_ms = _SHARED.unpack_from(value)
        trip = value[_SHARED.size :]
        is_readable = stored_format == FORMAT and len(trip) == TRIP.itemsize and format_of(trip) == FORMAT
        return cls(heard_ms, trip if is_readable else b"")


def migrate(memory: Memory) -> Memory:
    """The same trips, with no labels. A value that is not of format 1 is left as it is."""
    return Memory(
        own={key: _migrate_page(value) for key, value in memory.own.items()},
        shared={key: _migrate_shared(value) for key, value in memory.shared.items()},
    )


def _migrate_page(value: bytes) -> bytes:
    if format_of(value) != memory_1.FORMAT:
        return value
    page = memory_1.Page.decode(value)
    return Page(page.heard_ms, page.lag_ms, _migrate_trips(page.trips)).encode()


def _migrate_shared(value: bytes) -> bytes:
    shared = memory_1.SharedTrip.decode(value)
    if shared is None or not shared.trip:
        return value
    return SharedTrip(shared.heard_ms, _migrate_trips(shared.trip)).encode()


def _migrate_trips(trips: bytes) -> bytes:
    size = memory_1.TRIP.itemsize
    no_labels = bytes(TRIP.itemsize - size)
    return b"".join(bytes([FORMAT]) + trips[at + 1 : at + size] + no_labels for at in range(0, len(trips), size))
