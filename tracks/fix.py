"""A fix, which is sixteen bytes of time and place, and a series of them."""

import math
import struct
from bisect import bisect_left
from math import floor

import numpy as np
from numpy.typing import NDArray

from boundfor.tracks.geo.distances import HALF_TURN, METRES_PER_DEGREE
from boundfor.tracks.ping import Ping

Fix = tuple[int, int, int]  # Unix milliseconds; latitude and longitude in units of 1e-7 degrees
PACKED = struct.Struct("<qii")
SIZE = PACKED.size
UNITS = 1e7  # to a degree

_COLUMNS = np.dtype([("ts_ms", "<i8"), ("lat", "<i4"), ("lon", "<i4")])
METRES_PER_UNIT = METRES_PER_DEGREE / UNITS
_RADIANS_PER_UNIT = math.radians(1 / UNITS)
_EARLIEST_MS = 631_152_000_000  # 1990: clocks that were never set say 1970, or 1980 if they are GPS clocks
_LATEST_MS = 4_102_444_800_000  # 2100


class Fixes:
    """Packed fixes in time order.

    Whoever keeps a copy has a mark: the leading bytes that are as it last saw them. It moves its mark to the end when
    it catches up, and any change moves every mark back.
    """

    __slots__ = ("data", "followed", "judged", "stored")

    def __init__(self, data: bytes = b"") -> None:
        self.data = bytearray(data)
        self.stored = self.followed = self.judged = 0  # the marks of the changelog, the models of fixes and cleaning

    def __len__(self) -> int:
        return len(self.data) // SIZE

    def __getitem__(self, index: int) -> Fix:
        return PACKED.unpack_from(self.data, index * SIZE)

    def index(self, ts_ms: int) -> int:
        return index_at(self.data, ts_ms)

    def truncate(self, index: int) -> None:
        del self.data[index * SIZE :]
        self._touch(index)

    def insert(self, index: int, fix: Fix) -> None:
        self.data[index * SIZE : index * SIZE] = PACKED.pack(*fix)
        self._touch(index)

    def drop_before(self, index: int) -> None:
        """Leaves the old `data` as it was, for whoever still holds it."""
        self.data = self.data[index * SIZE :]
        self._touch(0)

    def _touch(self, index: int) -> None:
        at = index * SIZE
        self.stored = min(self.stored, at)
        self.followed = min(self.followed, at)
        self.judged = min(self.judged, at)


def index_at(packed: bytearray, ts_ms: int) -> int:
    """The first fix at or after the time."""
    return bisect_left(memoryview(packed).cast("q")[::2], ts_ms)


def fix_of(ping: Ping) -> Fix | str:
    """The ping's fix, or why it is wrong whatever came before it."""
    ts_ms = ping.ts_ms
    lat = ping.lat
    lon = ping.lon
    if not (-90.0 <= lat <= 90.0 and -180.0 <= lon <= 180.0):
        swapped = abs(lon) <= 90 and abs(lat) <= 180
        return "swapped_lat_lon" if swapped else "no_fix" if math.isnan(lat) else "impossible_position"
    if -0.001 < lat < 0.001 and -0.001 < lon < 0.001:
        return "no_fix"
    if not _EARLIEST_MS < ts_ms < _LATEST_MS:
        return "wrong_clock"
    return ts_ms, floor(lat * UNITS + 0.5), floor(lon * UNITS + 0.5)  # quicker than round()


def metres(a: Fix, b: Fix) -> float:
    """Flat-earth distance: right where it is compared with a threshold, and merely large beyond."""
    east = b[2] - a[2]
    if not -HALF_TURN < east < HALF_TURN:
        east = 2 * HALF_TURN - abs(east)
    return math.hypot(b[1] - a[1], east * math.cos(a[1] * _RADIANS_PER_UNIT)) * METRES_PER_UNIT


def grain_m(*fixes: Fix) -> float:
    """How far apart rounding alone can put two such fixes, if they have three decimals or fewer. Else 0."""
    step = math.gcd(100_000, *(fix[1] for fix in fixes), *(fix[2] for fix in fixes))
    return 1.5 * step * METRES_PER_UNIT if step >= 10_000 else 0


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
