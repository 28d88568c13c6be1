"""Riders as changelog entries, in format 1.

An entry is `_ENTRY`, a rider's id and the whole of that rider, or nothing for one who has gone. The entry with no id is
a JSON list of the stations, whose codes count up from 2. Code 0 is no station, and 1 one that no model knew.

A rider is one `RIDER`, then a `JOURNEY` for each journey, oldest first. Times are Unix seconds. Workers hold riders as
these very bytes, so that a million fit in a gigabyte.
"""

import struct
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

STATIONS = ""  # in place of a rider's id
RIDER = np.dtype(
    [
        ("heard_s", ">u4"),  # on its partition's clock
        ("predicted_ts", ">u4"),  # the tap-in whose prediction awaits its tap-out, or 0
        ("predicted_stations", ">u2", 3),
    ]
)
JOURNEY = np.dtype([("ts", "<u4"), ("seconds", "<u2"), ("origin", "<u2"), ("destination", "<u2")])
_ENTRY = struct.Struct("<HI")  # bytes of the id, and of the rider


class Entry(Struct, frozen=True, gc=False):
    rider_id: str
    value: bytes
    end: int  # where the next entry begins


def encode_entry(rider_id: str, value: bytes) -> bytes:
    name = rider_id.encode()
    return _ENTRY.pack(len(name), len(value)) + name + value


def read_entries(entries: bytes) -> Iterator[Entry]:
    """Those that are complete."""
    at = 0
    while at + _ENTRY.size <= len(entries):
        id_size, value_size = _ENTRY.unpack_from(entries, at)
        id_at = at + _ENTRY.size
        value_at = id_at + id_size
        at = value_at + value_size
        if at > len(entries):
            return
        yield Entry(entries[id_at:value_at].decode(), entries[value_at:at], at)
