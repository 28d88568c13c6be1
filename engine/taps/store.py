"""Riders as changelog entries, and back.

An entry is `_ENTRY`, a rider's id and the whole of that rider, or nothing for one who has gone. The entry with no id
lists the stations in the order of their codes. Nothing of a model's is stored, so any model can take the riders over.
"""

import struct
from collections.abc import Hashable
from typing import Any

import orjson

from boundfor.tracks.transit.history import Stations
from boundfor.tracks.transit.riders import Riders

_ENTRY = struct.Struct("<HI")  # bytes of the id, and of the rider
_STATIONS = ""


class RiderStore:
    format = 1
    round_s = 3600.0  # an erased rider is in no block after two rounds

    def __init__(self, riders: Riders) -> None:
        self._riders = riders
        self.stored_format = self.format
        self._stations_saved = 0
        self.facts: dict[str, Any] = {}

    def keys(self) -> list[Hashable]:
        return [*self._riders.held, _STATIONS] if self._riders.held or self._stations_saved else []

    def write_changes(self, entries: bytearray) -> None:
        riders = self._riders
        if len(riders.stations.codes) > self._stations_saved:
            self.write_whole(_STATIONS, entries)
        for rider_id in riders.changed:
            _write(rider_id, riders.held.get(rider_id, b""), entries)
        riders.changed = set()

    def write_whole(self, key: str, entries: bytearray) -> None:
        if key == _STATIONS:
            self._stations_saved = len(self._riders.stations.codes)
            _write(key, orjson.dumps(list(self._riders.stations.codes)), entries)
        elif held := self._riders.held.get(key):
            _write(key, held, entries)

    def read(self, entries: bytes) -> int:
        riders = self._riders
        at = 0
        while at + _ENTRY.size <= len(entries):
            id_size, size = _ENTRY.unpack_from(entries, at)
            held_at = at + _ENTRY.size + id_size
            if held_at + size > len(entries):
                break
            key = entries[held_at - id_size : held_at].decode()
            held = entries[held_at : held_at + size]
            at = held_at + size
            if key == _STATIONS:
                riders.stations = Stations(orjson.loads(held))
            elif held:
                riders.held[key] = held
            else:
                riders.held.pop(key, None)
        return at

    def finish_reading(self) -> None:
        self._stations_saved = len(self._riders.stations.codes)


def _write(key: str, value: bytes, entries: bytearray) -> None:
    name = key.encode()
    entries += _ENTRY.pack(len(name), len(value)) + name + value
