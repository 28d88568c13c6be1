"""Riders as changelog entries, and back. `stored.riders_1` has their layout.

Nothing of a model's is stored, so any model can take the riders over.
"""

from collections.abc import Hashable

import orjson

from boundfor.engine.stored.migrations import RIDER_FORMATS
from boundfor.engine.stored.riders_1 import STATIONS, encode_entry, read_entries
from boundfor.tracks.transit.history import Stations
from boundfor.tracks.transit.riders import Riders


class RiderStore:
    formats = RIDER_FORMATS
    round_s = 3600.0  # an erased rider is in no block after two rounds
    last_serial: int | None = None

    def __init__(self, riders: Riders) -> None:
        self._riders = riders
        self._stations_saved = 0

    def keys(self) -> list[Hashable]:
        if self._riders.held or self._stations_saved:
            return [*self._riders.held, STATIONS]
        return []

    def write_changes(self, entries: bytearray) -> None:
        riders = self._riders
        if len(riders.stations.codes) > self._stations_saved:
            self.write_whole(STATIONS, entries)
        for rider_id in riders.changed:
            entries += encode_entry(rider_id, riders.held.get(rider_id, b""))
        riders.changed = set()

    def write_whole(self, key: str, entries: bytearray) -> None:
        riders = self._riders
        if key == STATIONS:
            self._stations_saved = len(riders.stations.codes)
            entries += encode_entry(key, orjson.dumps(list(riders.stations.codes)))
        elif key in riders.held:
            entries += encode_entry(key, riders.held[key])

    def read(self, entries: bytes) -> int:
        riders = self._riders
        size = 0
        for entry in read_entries(entries):
            if entry.rider_id == STATIONS:
                riders.stations = Stations(orjson.loads(entry.value))
            elif entry.value:
                riders.held[entry.rider_id] = entry.value
            else:
                riders.held.pop(entry.rider_id, None)
            size = entry.end
        return size

    def finish_reading(self) -> None:
        self._stations_saved = len(self._riders.stations.codes)
