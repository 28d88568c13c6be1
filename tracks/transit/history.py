"""One rider's taps, paired into journeys and packed in time order at ten bytes each.

A tap-out belongs to the tap just before it in time, if that is a tap-in. A tap with no partner keeps a row of
its own, so the rows depend on which taps have come and not on their order, and no tap is ever applied twice.
"""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from boundfor.messages.errors import UnusableError

MAX_ROWS = 96
HISTORY_DAYS = 180
DAY_S = 86_400
MIN_JOURNEY_S = 60  # to leave sooner is to have changed one's mind
MAX_JOURNEY_S = 4 * 3600  # taps further apart are of two journeys
DOUBLE_TAP_S = 60

# In place of a station's code:
MISSING = 0  # that tap has not come
UNKNOWN = 1  # it was at a station that has no code

ROW = struct.Struct("<IHHH")
ROWS = np.dtype([("ts", "<u4"), ("seconds", "<u2"), ("origin", "<u2"), ("destination", "<u2")])


class Row(NamedTuple):
    """A journey, or a tap with no partner."""

    ts: int  # of its first tap, in Unix seconds
    seconds: int  # from tap-in to tap-out
    origin: int
    destination: int


_Tap = tuple[int, bool, int]  # time, whether it is a tap-in, and station: the order in which taps are sorted


class Stations:
    """Gives each station a code that it keeps for good, whichever model is served."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.codes: dict[str, int] = {}
        for name in names:
            self.code(name)

    def code(self, name: str) -> int:
        return self.codes.setdefault(name, len(self.codes) + UNKNOWN + 1)


def insert(rows: bytearray, ts: int, station: int, entering: bool) -> int:
    """Puts the tap in its place and returns the number of its row. Of taps in one second, the tap-out is first."""
    # Only the rows just before and after it can change.
    following = len(rows) // ROW.size
    if following and row_at(rows, following - 1).ts >= ts:
        bisect = bisect_right if entering else bisect_left
        following = bisect(range(following), ts, key=lambda number: row_at(rows, number).ts)
    first = max(0, following - 1)
    near = slice(first * ROW.size, (following + 1) * ROW.size)

    taps = _unpaired(rows[near])
    tap = (ts, entering, station)
    if tap in taps:
        raise UnusableError("repeat")
    place = bisect_left(taps, tap)
    for other_ts, other_entering, other_station in taps[max(0, place - 1) : place + 1]:
        if other_entering == entering and other_station == station and abs(other_ts - ts) <= DOUBLE_TAP_S:
            raise UnusableError("double_tap")

    taps.insert(place, tap)
    rows[near] = _paired(taps)
    rows_up_to_tap = len(_paired(taps[: place + 1])) // ROW.size
    return first + rows_up_to_tap - 1


def row_at(rows: bytes | bytearray, number: int) -> Row:
    return Row._make(ROW.unpack_from(rows, number * ROW.size))


def rows_before(rows: bytes | bytearray, ts: int) -> int:
    """How many rows begin before this time."""
    if not rows or row_at(rows, 0).ts >= ts:
        return 0
    return bisect_left(range(len(rows) // ROW.size), ts, key=lambda number: row_at(rows, number).ts)


def _unpaired(rows: bytearray) -> list[_Tap]:
    taps = []
    for ts, seconds, origin, destination in ROW.iter_unpack(rows):
        if origin != MISSING:
            taps.append((ts, True, origin))
        if destination != MISSING:
            taps.append((ts + seconds, False, destination))
    return taps


def _paired(taps: list[_Tap]) -> bytes:
    rows: list[bytes] = []
    entry_ts = 0
    origin = MISSING  # of the tap before, if that was a tap-in
    for ts, entering, station in taps:
        if entering:
            rows.append(ROW.pack(ts, 0, station, MISSING))
        elif origin != MISSING and ts - entry_ts <= MAX_JOURNEY_S:
            rows[-1] = ROW.pack(entry_ts, ts - entry_ts, origin, station)
        else:
            rows.append(ROW.pack(ts, 0, MISSING, station))
        entry_ts = ts
        origin = station if entering else MISSING
    return b"".join(rows)
