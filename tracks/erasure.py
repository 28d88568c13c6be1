"""The record on gps.pings that asks for a vehicle to be forgotten.

It is no tombstone, as it is for a rider: a key need not be a vehicle's id, and other systems send tombstones too.
"""

import orjson
from msgspec import DecodeError, Struct, json

from boundfor.tracks.values import MAX_ID_LENGTH

_MAX_BYTES = 8 * MAX_ID_LENGTH


class _Request(Struct, forbid_unknown_fields=True):
    erase: str


def encode_erasure(vehicle_id: str) -> bytes:
    return orjson.dumps({"erase": vehicle_id})


def read_erasure(value: bytes | None) -> str | None:
    """The vehicle, if the value is such a record and nothing more."""
    if not value or len(value) > _MAX_BYTES:
        return None
    try:
        return json.decode(value, type=_Request).erase
    except (DecodeError, UnicodeDecodeError):
        return None
