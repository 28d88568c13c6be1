"""Remembered trips, in format 1. Each is one `TRIP`, and is stored twice.

A vehicle's own trips are in its home's changelog, dealt into 16 pages by their start time:

    key     b"item-memory-<page, one hex digit>-<vehicle id>"
    value   `Page`; null once it is empty

The fleet's latest trips are in the memory topic, in the partition of their home:

    key     the bytes of the trip's `vehicle` and `began`
    value   `SharedTrip`; null once it is deleted
"""

import struct
from typing import NamedTuple, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from boundfor.engine.stored.head import ITEM

FORMAT = 1
PAGES = 16
POINTS = 24
# Angles are in 2^-32 of a turn. Times are Unix seconds less 2^31.
TRIP = np.dtype(
    [
        ("format", "u1"),
        ("vehicle", "<i8"),  # the 8-byte BLAKE2b digest of its id
        ("began", "<i4"),
        ("known", "<i4"),  # when it was seen to have ended
        ("duration_s", "<i4"),
        ("length_m", "<i4"),
        ("end_lat", "<i4"),
        ("end_lon", "<i4"),
        ("lat", "<i4"),
        ("lon", "<i4"),
        ("step", "<i4"),  # the angle in which `path` is counted from `lat` and `lon`
        ("path", [("east", "<i2"), ("north", "<i2")], POINTS),  # evenly spaced along the way
        ("times", "<i2", POINTS),  # at each point, the share of the duration that had passed, of 2^15 - 1
    ]
)
_PAGE_KEY = ITEM + b"memory-"
_PAGE = struct.Struct("<Bqq")  # format, heard_ms, lag_ms
_SHARED = struct.Struct("<Bq")  # format, heard_ms
_PRIME = 251  # timetables start trips on round numbers, and this spreads those over the pages

Began = TypeVar("Began", int, NDArray[np.int32])


class PageKey(NamedTuple):
    number: int
    vehicle_id: str

    def encode(self) -> bytes:
        return _PAGE_KEY + b"%x-%b" % (self.number, self.vehicle_id.encode())

    @classmethod
    def decode(cls, key: bytes) -> "PageKey":
        number, _, vehicle_id = key.removeprefix(_PAGE_KEY).partition(b"-")
        return cls(int(number, 16), vehicle_id.decode())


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


def format_of(value: bytes) -> int:
    """The format of a page, a shared trip or a trip, of any release."""
    return value[0]


def page_of(began: Began) -> Began:
    """The page of a trip that began then, or of each of an array of them."""
    return began % _PRIME % PAGES
