"""Many taps, as columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from boundfor.tracks.transit.tap import Tap

# Where a file gives whole journeys, a tap-in also has the station and the time of its tap-out. Else they are -1.
TAPS = np.dtype(
    {"names": ["rider", "ts_ms", "station", "entering", "exit", "exit_ms", "path"], "formats": [*"iqi?iqi"]}
)
_BLOCK = 65_536


@dataclass(frozen=True)
class TapLog:
    riders: list[str]
    stations: list[str]
    taps: NDArray[np.void]  # of TAPS, in time order, with riders, stations and the paths that were read as numbers

    def first(self, journeys: int | None) -> Iterator[Tap]:
        """So many tap-ins with their tap-outs, or all."""
        begun = 0
        riding = set[str]()
        for tap in self:
            if begun != journeys:
                begun += tap.entering
                (riding.add if tap.entering else riding.discard)(tap.rider_id)
                yield tap
            elif not riding:
                return
            elif tap.rider_id in riding:
                riding.remove(tap.rider_id)
                yield from () if tap.entering else [tap]

    def __iter__(self) -> Iterator[Tap]:
        for start in range(0, len(self.taps), _BLOCK):
            for rider, ts_ms, station, entering, *_ in self.taps[start : start + _BLOCK].tolist():
                yield Tap(self.riders[rider], ts_ms, self.stations[station], entering)
