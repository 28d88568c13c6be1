"""Adds up what each open trip is expected to bring to each zone, for gps.inbound."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boundfor.models.serving import HORIZONS_S
from boundfor.tracks.zones import Zone

_WHOLE = 2**16 - 1  # a chance is kept in two bytes
_ROWS_AT_ONCE = 4096


class InboundSums:
    """Sums are made afresh from the trips that are open, so they cannot drift, and a restart changes nothing."""

    def __init__(self, zones: Sequence[Zone]) -> None:
        self._zones = [{"id": zone.name, "bounds": np.round(zone.shape.bounds, 6).tolist()} for zone in zones]
        self._chances = np.zeros((0, len(HORIZONS_S), len(zones)), np.uint16)  # by slot

    def note(self, slots: list[int], chances: NDArray[np.float32]) -> None:
        if (last := max(slots)) >= len(self._chances):
            self._chances.resize((last + last // 8 + 64, *chances.shape[1:]), refcheck=False)
        self._chances[slots] = chances * _WHOLE + 0.49

    def report(self, slots: list[int]) -> dict[str, Any]:
        sums = np.zeros(self._chances.shape[1:])
        for first in range(0, len(slots), _ROWS_AT_ONCE):
            sums += self._chances[slots[first : first + _ROWS_AT_ONCE]].sum(0, np.uint32)
        expected = (sums.T / _WHOLE).round(3).tolist()
        zones = [zone | {"expected": row} for zone, row in zip(self._zones, expected, strict=True)]
        return {"horizons_s": HORIZONS_S, "open_trips": len(slots), "zones": zones}
