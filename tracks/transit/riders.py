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
    MISSING,
    ROW,
    Row,
    Stations,
    insert,
    row_at,
    rows_before,
)

_HEAD = struct.Struct(">II3H")
_HEARD_BYTES = 4
_NO_GUESS = bytes(_HEAD.size - _HEARD_BYTES)
_GUESSED_STATIONS = 3
_TRIM_SPARE = 100  # a trim drops one in so many riders more than it must
_AGREEING = 3  # rows that it takes to show that time has passed: one may be from a wrong clock


class Guess(NamedTuple):
    """The prediction that awaits a rider's tap-out."""

    ts: int  # of its tap-in, or 0 if there is none
    stations: list[int]  # the likeliest exits first


class Placed(NamedTuple):
    """Where a tap fell in its rider's history."""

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
        """Puts a tap in its rider's history, and drops what is too old. If it raises UnusableError, nothing changes."""
        held = self.held.get(rider_id, b"")
        if held < self._silence_limit(heard_s):
            held = b""
        rows = bytearray(held[_HEAD.size :])
        at = insert(rows, ts, station, entering)
        count = len(rows) // ROW.size
        latest_s = min(row_at(rows, max(0, count - _AGREEING)).ts, present_s)
        dropped = max(count - MAX_ROWS, rows_before(rows, latest_s - self._keep_s))
        if at < dropped:
            raise UnusableError("late")

        if self._keeps_none:
            is_riding = row_at(rows, count - 1).destination == MISSING
            dropped = count - 1 if is_riding else count
            past = bytearray()
        else:
            oldest = rows_before(rows, ts - self._keep_s)
            past = rows[oldest * ROW.size : at * ROW.size]
        guess = held[_HEARD_BYTES : _HEAD.size] or _NO_GUESS
        self.held[rider_id] = b"".join((_heard(heard_s), guess, rows[dropped * ROW.size :]))
        self.changed.add(rider_id)
        return Placed(row_at(rows, at), past)

    def swap_guess(self, rider_id: str, ts: int = 0, stations: tuple[int, ...] = ()) -> Guess:
        """Keeps this prediction, or none, and returns the one that was kept."""
        held = self.held[rider_id]
        heard_s, old_ts, *old_stations = _HEAD.unpack_from(held)
        padded = stations + (MISSING,) * _GUESSED_STATIONS
        self.held[rider_id] = _HEAD.pack(heard_s, ts, *padded[:_GUESSED_STATIONS]) + held[_HEAD.size :]
        return Guess(old_ts, old_stations)

    def erase(self, rider_id: str) -> None:
        if self.held.pop(rider_id, None):
            self.changed.add(rider_id)

    def expire(self, now_s: int) -> int:
        """Drops the riders who have been silent for too long, and returns how many."""
        limit = self._silence_limit(now_s)
        return self._drop([rider_id for rider_id, held in self.held.items() if held < limit])

    def trim(self, most: int) -> int:
        """Drops the longest silent of more riders than this, and a few besides, so that it is seldom needed."""
        excess = len(self.held) - most
        if excess <= 0:
            return 0
        return self._drop(heapq.nsmallest(excess + most // _TRIM_SPARE, self.held, key=self.held.__getitem__))

    def _silence_limit(self, now_s: int) -> bytes:
        """A rider whose bytes sort before these has been silent for too long."""
        return _heard(now_s - self._keep_s + 1)

    def _drop(self, rider_ids: list[str]) -> int:
        for rider_id in rider_ids:
            self.erase(rider_id)
        return len(rider_ids)


def _heard(seconds: int) -> bytes:
    return max(0, seconds).to_bytes(_HEARD_BYTES)
