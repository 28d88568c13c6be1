"""A fix, which is sixteen bytes of time and place, and a series of them."""

import math
import struct
from bisect import bisect_left
from collections.abc import Iterator
from itertools import starmap
from math import cos, floor, hypot

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from boundfor.tracks.geo.distances import HALF_TURN, METRES_PER_DEGREE
from boundfor.tracks.ping import Ping

PACKED = struct.Struct("<qii")
SIZE = PACKED.size
PLACE = struct.Struct("<ii")  # the second half of a packed fix
UNITS = 1e7  # to a degree
METRES_PER_UNIT = METRES_PER_DEGREE / UNITS
RADIANS_PER_UNIT = math.radians(1 / UNITS)

_COLUMNS = np.dtype([("ts_ms", "<i8"), ("lat", "<i4"), ("lon", "<i4")])
_EARLIEST_MS = 631_152_000_000  # 1990: clocks that were never set say 1970, or 1980 if they are GPS clocks
_LATEST_MS = 4_102_444_800_000  # 2100
_TWO_DECIMALS = 100_000  # units
_THREE_DECIMALS = 10_000


class Fix(Struct, frozen=True, order=True, array_like=True, gc=False):
    """A position at a time. It can also be unpacked and indexed, like a named tuple, which is slower to make."""

    ts_ms: int  # Unix milliseconds
    lat: int  # in units of 1e-7 degrees
    lon: int

    def __iter__(self) -> Iterator[int]:
        return iter(astuple(self))

    def __getitem__(self, index: int) -> int:
        return int(astuple(self)[index])

    def is_at(self, other: "Fix") -> bool:
        """Whether the two have the very same coordinates."""
        return self.lat == other.lat and self.lon == other.lon


class Fixes:
    """Packed fixes in time order."""

    __slots__ = ("_unchanged_bytes", "data")

    def __init__(self, data: bytes = b"") -> None:
        self.data = bytearray(data)
        self._unchanged_bytes = 0

    def __len__(self) -> int:
        return len(self.data) // SIZE

    def __getitem__(self, index: int) -> Fix:
        return Fix(*PACKED.unpack_from(self.data, index * SIZE))

    def index(self, ts_ms: int) -> int:
        """The index of the first fix at or after the time."""
        return index_at(self.data, ts_ms)

    def slice(self, first: int, stop: int) -> list[Fix]:
        return list(starmap(Fix, PACKED.iter_unpack(self.data[first * SIZE : stop * SIZE])))

    def truncate(self, index: int) -> None:
        del self.data[index * SIZE :]
        self._unchanged_bytes = min(self._unchanged_bytes, index * SIZE)

    def drop_before(self, index: int) -> None:
        """Forgets the oldest fixes. The old `data` stays as it was, for whoever still holds it."""
        self.data = self.data[index * SIZE :]
        self._unchanged_bytes = 0

    def mark_saved(self) -> int:
        """Notes that a checkpoint is taking the fixes. Returns how many leading bytes the one before it still has."""
        unchanged_bytes = self._unchanged_bytes
        self._unchanged_bytes = len(self.data)
        return unchanged_bytes


def index_at(packed: bytearray, ts_ms: int) -> int:
    """The index of the first packed fix at or after the time."""
    return bisect_left(times_of(packed), ts_ms)


def times_of(packed: bytearray) -> memoryview:
    """A view of the times of packed fixes. They cannot be added to while it is held."""
    return memoryview(packed).cast("q")[::2]


def fix_of(ping: Ping) -> Fix | str:
    """The ping's fix, or why it is wrong whatever came before it."""
    ts_ms = ping.ts_ms
    lat = ping.lat
    lon = ping.lon
    if not (-90.0 <= lat <= 90.0 and -180.0 <= lon <= 180.0):
        if abs(lon) <= 90 and abs(lat) <= 180:
            return "swapped_lat_lon"
        return "no_fix" if math.isnan(lat) else "impossible_position"
    if -0.001 < lat < 0.001 and -0.001 < lon < 0.001:  # what devices send when they have no position
        return "no_fix"
    if not _EARLIEST_MS < ts_ms < _LATEST_MS:
        return "wrong_clock"
    return Fix(ts_ms, floor(lat * UNITS + 0.5), floor(lon * UNITS + 0.5))  # quicker than round()


def metres(a: Fix, b: Fix) -> float:
    """Flat-earth distance: right where it is compared with a threshold, and merely large beyond."""
    east = abs(b.lon - a.lon)
    if east > HALF_TURN:
        east = 2 * HALF_TURN - east
    return hypot(b.lat - a.lat, east * cos(a.lat * RADIANS_PER_UNIT)) * METRES_PER_UNIT


def speed_m_s(a: Fix, b: Fix) -> float:
    """The average speed, in a straight line, from one fix to a later one."""
    return 1000 * metres(a, b) / (b.ts_ms - a.ts_ms)


def grain_m(*fixes: Fix) -> float:
    """How far apart rounding alone can put two such fixes, if they have three decimals or fewer. Else 0."""
    step = _TWO_DECIMALS
    for fix in fixes:
        step = math.gcd(step, fix.lat, fix.lon)
        if step < _THREE_DECIMALS:
            return 0
    return 1.5 * step * METRES_PER_UNIT  # the diagonal of a step, and a little


def columns(packed: bytes | bytearray) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]:
    """Packed fixes as milliseconds, latitudes and longitudes."""
    fixes = np.frombuffer(packed, _COLUMNS)
    return fixes["ts_ms"].copy(), fixes["lat"] / UNITS, fixes["lon"] / UNITS


def pack(ts_ms: NDArray[np.int64], lat: NDArray[np.float64], lon: NDArray[np.float64]) -> list[bytes]:
    fixes = np.empty(len(ts_ms), _COLUMNS)
    fixes["ts_ms"] = ts_ms
    fixes["lat"] = (lat * UNITS).round()
    fixes["lon"] = (lon * UNITS).round()
    return list(fixes.view(f"V{SIZE}").tolist())
