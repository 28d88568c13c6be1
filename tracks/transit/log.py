"""Many taps, as columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from boundfor.tracks.transit.tap import Tap

TAPS = np.dtype(
    [
        ("rider", np.int32),
        ("ts_ms", np.int64),
        ("station", np.int32),
        ("entering", np.bool_),
        ("exit", np.int32),  # where a file gives whole journeys, the station of a tap-in's tap-out. Else -1
        ("exit_ms", np.int64),  # and its time, likewise
        ("path", np.int32),  # which of the paths it was read from
    ]
)
_BLOCK = 65_536


@dataclass(frozen=True)
class TapLog:
    riders: list[str]
    stations: list[str]
    taps: NDArray[np.void]  # of TAPS, in time order, with riders and stations as their places in those lists

    def first(self, journeys: int | None) -> Iterator[Tap]:
        """The first so many tap-ins with their tap-outs, or with None all taps."""
        begun = 0
        riding = set[str]()
        for tap in self:
            if begun != journeys:
                if tap.entering:
                    begun += 1
                    riding.add(tap.rider_id)
                else:
                    riding.discard(tap.rider_id)
                yield tap
            elif not riding:
                return
            elif tap.rider_id in riding:
                riding.remove(tap.rider_id)
                if not tap.entering:
                    yield tap

    def __iter__(self) -> Iterator[Tap]:
        for start in range(0, len(self.taps), _BLOCK):
            for rider, ts_ms, station, entering, *_ in self.taps[start : start + _BLOCK].tolist():
                yield Tap(self.riders[rider], ts_ms, self.stations[station], entering)
