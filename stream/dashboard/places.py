"""Zones and sites: where they are, and finding them by name."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
import shapely

from boundfor.messages.base import Bounds
from boundfor.stream.dashboard.answers import ZoneForecast
from boundfor.tracks.geo.sites import Sites
from boundfor.tracks.geo.zones import Zone, box_zone

MAX_BOXES = 5000
_NO_SITES = Sites([])
_NOWHERE = shapely.Polygon()
_STROKED = str.maketrans("øłđħı", "oldhi")  # letters whose mark Unicode does not split off


def folded(text: str) -> str:
    """The text in lower case and without accents, for a search."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold()).translate(_STROKED)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


class SiteSource(Protocol):
    """Has sites, which it may replace at any time."""

    sites: Sites


class Places:
    """The zones and sites that the dashboard was given, and the zones that it has learned from forecasts."""

    def __init__(self, zones: Sequence[Zone] = (), site_file: SiteSource | None = None) -> None:
        self.zones = zones
        self._site_file = site_file
        self._shapes = {zone.name: zone.shape for zone in zones}
        self.bounds: dict[str, Bounds] = {zone.name: zone.shape.bounds for zone in zones}
        self._learned: Sequence[ZoneForecast] = ()
        self._index()

    @property
    def sites(self) -> Sites:
        return self._site_file.sites if self._site_file else _NO_SITES

    def learn(self, forecast: Sequence[ZoneForecast]) -> None:
        """Takes each zone to be its box in the forecast, unless outlines were given.

        A zone stays known when nobody is expected there.
        """
        if self.zones or forecast is self._learned:
            return
        self._learned = forecast
        new = {zone.id: zone.bounds for zone in forecast if self.bounds.get(zone.id) != zone.bounds}
        if not new:
            return
        boxes = list((self.bounds | new).items())
        self.bounds = dict(boxes[-MAX_BOXES:])
        shapes = self._shapes | {name: box_zone(name, *bounds).shape for name, bounds in new.items()}
        self._shapes = {name: shapes[name] for name in self.bounds}
        self._index()

    def shape_of(self, name: str) -> Any:
        """A zone's outline or box, which is empty if the zone is not known."""
        return self._shapes.get(name, _NOWHERE)

    def zones_at(self, places: Sequence[tuple[float, float]]) -> list[str | None]:
        """For each (lat, lon), the smallest zone that holds it."""
        lat, lon = np.reshape(places, (-1, 2)).T
        point_numbers, zone_numbers = self._tree.query(shapely.points(lon, lat), predicate="intersects")
        names = [*self._names, None]  # from the smallest zone, to no zone
        smallest = np.full(len(places), len(self._names))
        np.minimum.at(smallest, point_numbers, zone_numbers)
        return [names[number] for number in smallest.tolist()]

    def in_zone(self, name: str, places: Sequence[tuple[float, float]]) -> list[int]:
        """The indexes of those (lat, lon) that lie in the zone."""
        lat, lon = np.reshape(places, (-1, 2)).T
        return np.flatnonzero(shapely.intersects_xy(self._shapes[name], lon, lat)).tolist()

    def find_sites(self, wanted: str, bbox: str | None) -> list[str]:
        """The names that hold the folded text `wanted`, of the sites in `bbox`."""
        sites = self.sites
        numbers = np.arange(len(sites))
        if bbox:
            west, south, east, north = map(float, bbox.split(","))
            width = east - west if east >= west else east - west + 360
            numbers = numbers[(sites.lat >= south) & (sites.lat <= north) & ((sites.lon - west) % 360 <= width)]
        if not wanted:
            return [sites.names[number] for number in numbers.tolist()]
        names = _folded_names(sites)
        return [sites.names[number] for number in numbers.tolist() if wanted in names[number]]

    def _index(self) -> None:
        self._names = sorted(self._shapes, key=lambda name: self._shapes[name].area)
        self._tree = shapely.STRtree([self._shapes[name] for name in self._names])


@lru_cache(maxsize=1)
def _folded_names(sites: Sites) -> list[str]:
    return [folded(name) for name in sites.names]
