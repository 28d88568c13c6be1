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

MISSING = 0
UNKNOWN = 1  # in place of a station's code
ROW = struct.Struct("<IHHH")
ROWS = np.dtype([("ts", "<u4"), ("seconds", "<u2"), ("origin", "<u2"), ("destination", "<u2")])


class Row(NamedTuple):
    ts: int
    seconds: int
    origin: int
    destination: int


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
    at = len(rows) // ROW.size
    if at and row_at(rows, at - 1).ts >= ts:
        at = (bisect_right if entering else bisect_left)(range(at), ts, key=lambda n: row_at(rows, n).ts)
    first = max(0, at - 1)
    tap = (ts, entering, station)
    near = slice(first * ROW.size, (at + 1) * ROW.size)
    taps = _unpaired(rows[near])
    if tap in taps:
        raise UnusableError("repeat")
    place = bisect_left(taps, tap)
    if any(
        other[1:] == tap[1:] and abs(other[0] - ts) <= DOUBLE_TAP_S for other in taps[max(0, place - 1) : place + 1]
    ):
        raise UnusableError("double_tap")
    taps.insert(place, tap)
    rows[near] = _paired(taps)
    return first + len(_paired(taps[: place + 1])) // ROW.size - 1


def row_at(rows: bytes | bytearray, number: int) -> Row:
    return Row._make(ROW.unpack_from(rows, number * ROW.size))


def rows_before(rows: bytes | bytearray, ts: int) -> int:
    """How many rows begin before this time."""
    if not rows or row_at(rows, 0).ts >= ts:
        return 0
    return bisect_left(range(len(rows) // ROW.size), ts, key=lambda n: row_at(rows, n).ts)


def _unpaired(rows: bytearray) -> list[tuple[int, bool, int]]:
    taps = []
    for ts, seconds, origin, destination in ROW.iter_unpack(rows):
        if origin:
            taps.append((ts, True, origin))
        if destination:
            taps.append((ts + seconds, False, destination))
    return taps


def _paired(taps: list[tuple[int, bool, int]]) -> bytes:
    rows: list[bytes] = []
    entry = None
    for ts, entering, station in taps:
        if entering:
            rows.append(ROW.pack(ts, 0, station, MISSING))
        elif entry and ts - entry[0] <= MAX_JOURNEY_S:
            rows[-1] = ROW.pack(entry[0], ts - entry[0], entry[1], station)
        else:
            rows.append(ROW.pack(ts, 0, MISSING, station))
        entry = (ts, station) if entering else None
    return b"".join(rows)
