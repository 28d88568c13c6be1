"""A finished trip, and the ticks that a model sees of it."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from boundfor.tracks.geo.distances import wrap_lon

CADENCE_S = 15
ARRIVALS = frozenset({"end", "stop", "timeout", "next_trip"})


@dataclass(frozen=True, slots=True)
class Trip:
    """One vehicle's cleaned fixes from start to end, in time order."""

    vehicle_id: str
    trip_id: str
    ts_ms: NDArray[np.int64]
    lat: NDArray[np.float64]
    lon: NDArray[np.float64]
    meta: dict[str, str] = field(default_factory=dict)
    run: str | None = None
    reason: str = "end"  # why it ended: one of ARRIVALS, or unfinished, clock, too_long or too_many_trips
    jumps: int = 0  # impossibly fast steps that cleaning met on the way

    @property
    def arrived(self) -> bool:
        """Whether its last fix is where it was going. If not, it was cut short, and teaches nothing about that."""
        return self.reason in ARRIVALS

    def ticks(self, cadence_s: int = CADENCE_S) -> NDArray[np.float64]:
        """[ticks, 2] of (lat, lon) at first fix + k * cadence, interpolated between fixes."""
        return ticks_of(self.ts_ms, self.lat, self.lon, cadence_s * 1000)


def ticks_of(
    ts_ms: NDArray[np.int64], lat: NDArray[np.float64], lon: NDArray[np.float64], cadence_ms: int, first_ms: int = 0
) -> NDArray[np.float64]:
    """[ticks, 2] from `first_ms`, or else the first fix, up to the last fix."""
    times = np.arange(first_ms or ts_ms[0], ts_ms[-1] + 1, cadence_ms)
    east = lon - 360 * np.round((lon - lon[0]) / 360)  # continuous across the 180th meridian
    return np.stack([np.interp(times, ts_ms, lat), wrap_lon(np.interp(times, ts_ms, east))], axis=1)
