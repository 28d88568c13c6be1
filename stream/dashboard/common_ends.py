"""Makes sites of the places where most trips end, for a demo that was given none."""

import asyncio
import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from boundfor.stream.dashboard.feed import Feed
from boundfor.tracks.geo.distances import METRES_PER_DEGREE
from boundfor.tracks.geo.sites import Site, Sites

MAX_SITES = 20
RADIUS_M = 200.0
_MIN_ENDS = 2
_EVERY_S = 5
_SURE_ENDS = "end", "stop", "next_trip"  # after a timeout, the tracker may only have died


class CommonEnds:
    """Keeps `sites`, and writes them to a file for the worker. A site keeps its name and place while it is listed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._named = 0
        self.sites = Sites([])

    async def follow(self, feed: Feed) -> None:
        """Learns from the trips that ended last, for ever."""
        while True:
            await asyncio.sleep(_EVERY_S)
            self.learn([ending.place for ending in feed.board.fleet.trips.endings() if ending.reason in _SURE_ENDS])

    def learn(self, ends: Sequence[tuple[float, float]]) -> None:
        """Takes the (lat, lon) of each end."""
        known = [self.sites[name] for name in self.sites.names]
        centres = [(site.lat, site.lon) for site in known] + list(ends)
        sites = []
        for index in _commonest(centres, ends, favoured=len(known)):
            if index < len(known):
                sites.append(known[index])
            else:
                self._named += 1
                sites.append(Site(f"Place {self._named}", *centres[index], RADIUS_M))
        if sites and set(sites) != set(known):
            self.sites = Sites(sites)
            write_sites(self._path, sites)


def write_sites(path: Path, sites: Sequence[Site]) -> None:
    """Replaces the file in one step, as a worker may be reading it."""
    unfinished = path.with_suffix(".part")
    with unfinished.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("name", "lat", "lon", "radius_m"))
        writer.writerows((site.name, site.lat, site.lon, site.radius_m) for site in sites)
    unfinished.replace(path)


def _commonest(centres: Sequence[tuple[float, float]], ends: Sequence[tuple[float, float]], favoured: int) -> list[int]:
    """The indexes of the centres that have most ends near them, of which no two circles overlap.

    The first so many are `favoured`: one gives way only to a centre with twice as many ends.
    """
    if not ends:
        return []
    points = _in_metres(centres, ends)
    near, _ = shapely.STRtree(_in_metres(ends, ends)).query(points, "dwithin", RADIUS_M)
    counts = np.bincount(near, minlength=len(centres))
    merits = np.where(np.arange(len(centres)) < favoured, 2 * counts, counts)
    chosen: list[int] = []
    for index in np.argsort(-merits, kind="stable").tolist():
        is_apart = not shapely.dwithin(points[chosen], points[index], 2 * RADIUS_M).any()
        if counts[index] >= _MIN_ENDS and is_apart:
            chosen.append(index)
        if len(chosen) == MAX_SITES:
            break
    return chosen


def _in_metres(places: Sequence[tuple[float, float]], around: Sequence[tuple[float, float]]) -> np.ndarray:
    """The places as points on a flat map, whose scale is true at the middle latitude of those `around`."""
    lat, lon = np.transpose(places)
    squeeze = np.cos(np.radians(np.median(around, axis=0)[0]))
    return np.asarray(shapely.points(lon * squeeze * METRES_PER_DEGREE, lat * METRES_PER_DEGREE))
