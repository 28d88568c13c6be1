"""What is known at the moment of entering a cell: as lengths and speeds, and as whole-number traits to count by."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from boundfor.models.next_cell.visits import APPROACH_MS, TRAIL, Visits
from boundfor.models.serving import Floats, Ints
from boundfor.tracks.fix import UNITS
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, wrap_lon
from boundfor.tracks.geo.geohash import CELL_DEGREES, SIDE, joined, wrapped

LEGS = len(APPROACH_MS) + TRAIL - 1
HOUR_MS = 3_600_000
_HEADING_LEG = 1  # from 10 s before the entry
_SPEED_LEG = 2  # from 30 s before
_SPEEDS_M_S = (2.2, 5.5, 12)  # the edges of the classes of pace
_DISTRICT_CELLS = 4  # along a side


@dataclass(frozen=True)
class Motion:
    """How some cells were entered.

    A leg is the straight line to the entry from a fix of its approach, from an earlier entry or from the start.
    """

    cell: Ints  # [n, 2]
    cell_m: Floats  # [n, 2] height and width
    spot: Floats  # [n, 2] where in the cell it was entered, from 0 to 1
    legs_m: Floats  # [n, LEGS, 2] north and east
    legs_s: Floats  # [n, LEGS]
    trail: Ints  # [n, TRAIL, 2] the cells before this one, and lastly the trip's first, as moves from here
    ts_ms: Ints
    vehicle: Ints

    @classmethod
    def of(cls, visits: Visits, at: Ints) -> Self:
        earlier = np.column_stack([visits.trail(at)[:, 1:], visits.first[at]])
        cell = visits.cells[at]
        entry = visits.approach[at, 0]  # like every fix here: time, latitude and longitude
        leg_starts = np.concatenate([visits.approach[at, 1:], visits.approach[earlier, 0]], axis=1)
        legs = entry[:, None] - leg_starts
        degrees = entry[:, 1:] / UNITS
        east_scale = np.cos(np.radians(degrees[:, 0]))
        scale = METRES_PER_DEGREE * np.column_stack([np.ones(len(at)), east_scale])  # to metres north and east
        return cls(
            cell=cell,
            cell_m=CELL_DEGREES * scale,
            spot=degrees / CELL_DEGREES - cell,
            legs_m=wrap_lon(legs[..., 1:] / UNITS) * scale[:, None],
            legs_s=legs[..., 0] / 1000,
            trail=wrapped(visits.cells[earlier] - cell[:, None]),
            ts_ms=entry[:, 0],
            vehicle=visits.vehicles[visits.trip[at]],
        )

    def traits(self) -> dict[str, Ints]:
        """What a context can name. Bundles hold hashes of these names and their values."""
        north, east = self.legs_m[:, _HEADING_LEG].T
        turns = np.arctan2(east, north) / (2 * np.pi)
        speed = np.hypot(*self.legs_m[:, _SPEED_LEG].T) / (self.legs_s[:, _SPEED_LEG] + 0.1)
        trail = joined(self.trail)
        solar_hour = (self.ts_ms + self.cell[:, 1] * 24 * HOUR_MS // SIDE) // HOUR_MS
        return {
            "cell": joined(self.cell),
            **{f"back{k}": trail[:, k - 1] for k in range(1, TRAIL)},
            "origin": trail[:, -1],
            "district": joined((self.cell + self.trail[:, -1]) // _DISTRICT_CELLS),
            **{f"spot{parts}": joined((self.spot * parts).astype(np.int64)) for parts in (5, 13, 32)},
            **{f"heading{parts}": (turns * parts).round().astype(np.int64) % parts for parts in (8, 24)},
            "pace": np.digitize(speed, _SPEEDS_M_S),
            "hours": solar_hour // 4 % 6,  # the day in six parts
            "half": (solar_hour - 2) // 12 % 2,  # and in two, which change at 2:00 and 14:00
            "second": self.ts_ms // 1000,
            "vehicle": self.vehicle,
        }
