"""Every rider's recent journeys, as one bytes object each so that a million fit in a gigabyte.

A rider is `_HEAD`, then the rows of `history`. The head has when the rider was last heard, big-endian so that riders
sort by it, and the prediction that awaits its tap-out: the time of its tap-in and its first three stations.
"""

import heapq
import struct
from typing import NamedTuple

from boundfor.messages.errors import UnusableError
from boundfor.tracks.transit.history import (
    DAY_S,
    HISTORY_DAYS,
    MAX_ROWS,
    ROW,
    Row,
    Stations,
    insert,
    row_at,
    rows_before,
)

_HEAD = struct.Struct(">II3H")
_HEARD = 4  # bytes
_AGREEING = 3  # rows that it takes to show that time has passed: one may be from a wrong clock


class Placed(NamedTuple):
    row: Row  # the tap's own
    past: bytearray  # the rows before it


class Riders:
    def __init__(self, history_days: int) -> None:
        self.held: dict[str, bytes] = {}
        self.changed: set[str] = set()  # since the last checkpoint, those that have gone included
        self.stations = Stations()
        # With no history a rider has only a tap-in that awaits its tap-out, and is dropped after a day of silence.
        self._keep_s = min(max(1, history_days), HISTORY_DAYS) * DAY_S
        self._keeps_none = not history_days

    def add(self, rider_id: str, ts: int, station: int, entering: bool, heard_s: int, present_s: int) -> Placed:
        """If it raises UnusableError, nothing has changed."""
        held = self.held.get(rider_id, b"")
        if held < _heard(heard_s - self._keep_s + 1):
            held = b""
        rows = bytearray(held[_HEAD.size :])
        at = insert(rows, ts, station, entering)
        count = len(rows) // ROW.size
        latest = min(row_at(rows, max(0, count - _AGREEING)).ts, present_s)
        dropped = max(count - MAX_ROWS, rows_before(rows, latest - self._keep_s))
        if at < dropped:
            raise UnusableError("late")
        past = rows[rows_before(rows, ts - self._keep_s) * ROW.size : at * ROW.size]
        if self._keeps_none:
            dropped = count - (not row_at(rows, count - 1).destination)
            past = bytearray()
        guess = held[_HEARD : _HEAD.size] or bytes(_HEAD.size - _HEARD)
        self.held[rider_id] = b"".join((_heard(heard_s), guess, rows[dropped * ROW.size :]))
        self.changed.add(rider_id)
        return Placed(row_at(rows, at), past)

    def swap_guess(self, rider_id: str, ts: int = 0, stations: tuple[int, ...] = ()) -> tuple[int, list[int]]:
        """Keeps this prediction, or none, and returns the one that was kept."""
        held = self.held[rider_id]
        heard_s, old_ts, *old_stations = _HEAD.unpack_from(held)
        self.held[rider_id] = _HEAD.pack(heard_s, ts, *(*stations, 0, 0, 0)[:3]) + held[_HEAD.size :]
        return old_ts, old_stations

    def erase(self, rider_id: str) -> None:
        if self.held.pop(rider_id, None):
            self.changed.add(rider_id)

    def expire(self, now_s: int) -> int:
        """Drops the riders who have been silent for too long, and returns how many."""
        limit = _heard(now_s - self._keep_s + 1)
        return self._drop([rider_id for rider_id, held in self.held.items() if held < limit])

    def trim(self, most: int) -> int:
        """Drops the longest silent of more riders than this, and a few besides, so that it is seldom needed."""
        if (excess := len(self.held) - most) <= 0:
            return 0
        return self._drop(heapq.nsmallest(excess + most // 100, self.held, key=self.held.__getitem__))

    def _drop(self, rider_ids: list[str]) -> int:
        for rider_id in rider_ids:
            self.erase(rider_id)
        return len(rider_ids)


def _heard(seconds: int) -> bytes:
    return max(0, seconds).to_bytes(_HEARD)
