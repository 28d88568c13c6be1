"""Whether the sites are where the fleet is. Their file alone cannot show that latitude and longitude are swapped."""

import logging
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boundfor.tracks.fix import UNITS, Fix
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.geo.sites import Sites

log = logging.getLogger(__name__)

LAT_FIRST_CURE = "If a column of WKT or WKB is latitude first, as Traccar's is, call it `wkt_lat_first`"
_SAMPLED_VEHICLES = 8
_FAR_M = 200_000
_LEAST_SWAPPED_M = 30_000  # where latitude and longitude are nearly equal, a swap moves a site only a little
_NEAR_IF_SWAPPED_M = 100_000
_TIMES_NEARER_IF_SWAPPED = 10


class Misplacement(NamedTuple):
    sentence: str
    is_swap: bool  # if not, the sites are only far away, as a ship's ports may be

    def log(self) -> None:
        log.log(logging.ERROR if self.is_swap else logging.WARNING, "In the file of sites, %s", self.sentence)


class PlacementCheck:
    """Compares sites with a few vehicles' positions, ever more seldom, and finds each fault once for each file."""

    def __init__(self) -> None:
        self._sites: Sites | None = None
        self._turns = 0  # with these sites, and with vehicles
        self._found = set[bool]()  # the `is_swap` of each fault so far

    def new_fault(self, sites: Sites, fixes: Iterable[Fix]) -> Misplacement | None:
        """Takes a turn. `fixes` are the vehicles' latest."""
        if sites is not self._sites:
            self._sites = sites
            self._turns = 0
            self._found.clear()
        sample = [(fix.lat / UNITS, fix.lon / UNITS) for fix in islice(fixes, _SAMPLED_VEHICLES)]
        if not sample:
            return None
        self._turns += 1
        is_due = self._turns.bit_count() == 1  # a power of two
        fault = _misplacement(sites, np.array(sample)) if is_due else None
        if fault is None or fault.is_swap in self._found:
            return None
        self._found.add(fault.is_swap)
        return fault


def _misplacement(sites: Sites, positions: NDArray[np.float64]) -> Misplacement | None:
    """What is wrong, if anything. One file may have its circles right and its polygons swapped."""
    lat, lon = positions.T[:, :, None]  # [vehicles, 1]
    away_m = haversine_m(lat, lon, sites.lat, sites.lon).min(axis=0) - sites.radius_m
    away_if_swapped_m = haversine_m(lat, lon, sites.lon, sites.lat).min(axis=0)
    away_if_swapped_m[abs(sites.lon) > 90] = np.inf
    has_outline = np.zeros(len(sites), bool)
    has_outline[list(sites.outlines)] = True

    for kind in (has_outline, ~has_outline):
        nearest_m = away_m[kind].min(initial=np.inf)
        near_m = min(_NEAR_IF_SWAPPED_M, nearest_m / _TIMES_NEARER_IF_SWAPPED)
        swapped = np.flatnonzero(kind & (away_if_swapped_m < near_m))
        if nearest_m > _LEAST_SWAPPED_M and swapped.size:
            example = f"{sites.names[swapped[0]]!r} is {away_m[swapped[0]] / 1000:,.0f} km from the fleet"
            problem = f"latitude and longitude are swapped: {example}, and beside it the other way round"
            return Misplacement(f"{problem}. Swap them. {LAT_FIRST_CURE}", is_swap=True)
    if away_m.min() > _FAR_M:
        example = f"{sites.names[int(away_m.argmin())]!r}, is {away_m.min() / 1000:,.0f} km from the vehicles so far"
        advice = "check the signs, and that latitude and longitude are not swapped"
        return Misplacement(f"the nearest site, {example}: {advice}", is_swap=False)
    return None
