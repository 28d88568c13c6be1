"""GTFS's stops as sites. A feed has a stop for each platform and each side of the street, most with the same name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from boundfor.replay.sites.rows import StopFacts
from boundfor.tracks.geo.distances import distance_m, haversine_m, wrap_lon
from boundfor.tracks.geo.sites import Site

STOPS_FILE = "stops.txt"
_STATION = "1"  # a location_type
_OTHER_LOCATIONS = ("2", "3", "4")  # entrances, nodes of pathways and boarding areas
_FURTHEST_APART_M = 200  # from their middle, for stops of one name to be one site
_FURTHEST_PLATFORM_M = 1000  # and for the platforms of one station


class Stop(NamedTuple):
    where: str  # in the file
    facts: StopFacts
    site: Site  # as its row alone gives it


def is_boarded_at(stop: StopFacts) -> bool:
    """Whether it is a stop, a platform or a station."""
    return stop.location_type not in _OTHER_LOCATIONS


def sites_of_stops(stops: Sequence[Stop]) -> Iterator[tuple[str, Site]]:
    """A site for each station, and for stops of one name that lie together, after where it stands in the file.

    Places that share a name and lie apart also get their `stop_id`.
    """
    stations = {stop.facts.stop_id: stop for stop in stops if stop.facts.location_type == _STATION}
    by_name: dict[str, dict[Stop, list[Site]]] = defaultdict(lambda: defaultdict(list))
    for stop in stops:
        head = stations.get(stop.facts.parent_station, stop)
        if distance_m(stop.site.lat, stop.site.lon, head.site.lat, head.site.lon) > _FURTHEST_PLATFORM_M:
            head = stop
        by_name[head.site.name][head].append(stop.site)

    for name, places in by_name.items():
        members = [site for sites in places.values() for site in sites]
        together = _covering(name, members)
        if len(places) == 1 or together.radius_m <= _FURTHEST_APART_M + members[0].radius_m:
            yield next(iter(places)).where, together
        else:
            for head, sites in places.items():
                yield head.where, _covering(f"{name} ({head.facts.stop_id})", sites)


def _covering(name: str, sites: list[Site]) -> Site:
    """The circle round the middle of these sites that holds them all."""
    first = sites[0]
    if len(sites) == 1:
        return first._replace(name=name)
    lats = np.array([site.lat for site in sites])
    lons = np.array([site.lon for site in sites])
    lat = float(lats.mean())
    lon = float(wrap_lon(first.lon + wrap_lon(lons - first.lon).mean()))
    reach_m = haversine_m(lat, lon, lats, lons) + [site.radius_m for site in sites]
    return Site(name, lat, lon, float(reach_m.max()))
