"""Fares for the simulator: routes between popular places, along the streets that drivers favour."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from boundfor.messages.errors import BoundforError
from boundfor.tracks.geo.distances import haversine_m, wrap_lon
from boundfor.tracks.geo.streets import StreetMap

ORIGINS = 96
ROUTES_AN_ORIGIN = 24
SAMPLE_S = 5
# Distances from a route's origin, in a straight line.
SHORTEST_M = 500
USUAL_M = 2500
WRONG_WAY_COST = 30  # times that of the right way
TRAFFIC_PULL = 0.3  # the power of its trips by which a street is favoured
ANYWHERE_TRIPS = 10  # that start and end all over the map, for one with no popular places
# Lights and queues.
STOP_EVERY_M = 1000
STOP_S = 20


@dataclass(frozen=True)
class Routes:
    """Many routes, end to end in one array."""

    points: NDArray[np.float64]  # [samples, 2] of (lat, lon) every SAMPLE_S; a route's longitudes are unwrapped
    first: NDArray[np.int64]  # each route's first and last row in `points`
    last: NDArray[np.int64]


def plan_routes(streets: StreetMap, rng: np.random.Generator) -> Routes:
    routes = _routes(streets, rng) if len(streets) else []
    if not routes:
        raise BoundforError("too few vehicles share streets in the model's trips, so there is nothing to simulate")
    sizes = np.array([len(route) for route in routes])
    ends = sizes.cumsum()
    return Routes(np.concatenate(routes), first=ends - sizes, last=ends - 1)


def _routes(streets: StreetMap, rng: np.random.Generator) -> list[NDArray[np.float64]]:
    lat, lon = streets.nodes.astype(np.float64).T
    start, end = streets.edges.astype(np.int32).T
    trips = streets.trips.astype(np.float64)
    speed = streets.speed_m_s.astype(np.float64)
    cost = (haversine_m(lat[start], lon[start], lat[end], lon[end]) + 1) / np.sqrt(speed) / trips**TRAFFIC_PULL
    forwards = csr_array((cost, (start, end)), shape=(len(lat), len(lat)))
    wrong_way = forwards.T - forwards.T.multiply(forwards > 0)  # only where nobody drove that way
    graph = forwards + WRONG_WAY_COST * wrong_way
    traffic = np.bincount(start, trips, len(lat)) + np.bincount(end, trips, len(lat))
    node_speed = (np.bincount(start, trips * speed, len(lat)) + np.bincount(end, trips * speed, len(lat))) / traffic
    anywhere = ANYWHERE_TRIPS * traffic / traffic.sum()

    routes = []
    origins = streets.origins + anywhere
    for origin in rng.choice(len(lat), ORIGINS, p=origins / origins.sum()).tolist():
        _, previous = dijkstra(graph, indices=origin, return_predecessors=True)
        away_m = haversine_m(lat[origin], lon[origin], lat, lon)
        possible = (previous >= 0) & (away_m > SHORTEST_M)
        appeal = (streets.destinations + anywhere) * possible / (away_m + USUAL_M)
        if not appeal.any():
            continue
        before = previous.tolist()
        for destination in rng.choice(len(lat), ROUTES_AN_ORIGIN, p=appeal / appeal.sum()).tolist():
            path = _path(origin, destination, before)
            routes.append(_driven(lat[path], lon[path], node_speed[path], rng))
    return routes


def _path(origin: int, destination: int, before: list[int]) -> NDArray[np.int64]:
    """The nodes on the way, given the one before each."""
    backwards = [destination]
    while backwards[-1] != origin:
        backwards.append(before[backwards[-1]])
    return np.array(backwards[::-1])


def _driven(
    lat: NDArray[np.float64], lon: NDArray[np.float64], speed_m_s: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.float64]:
    """Where a cab that drives through these nodes is, every SAMPLE_S."""
    lon = lon[0] + wrap_lon(lon - lon[0])
    metres = haversine_m(lat[:-1], lon[:-1], lat[1:], lon[1:])
    stops_s = (rng.random(len(metres)) < metres / STOP_EVERY_M) * rng.exponential(STOP_S, len(metres))
    reached_s = np.append(0, np.cumsum(metres / speed_m_s[1:] + stops_s))
    times = np.arange(0, reached_s[-1] + SAMPLE_S, SAMPLE_S)
    return np.stack([np.interp(times, reached_s, lat), np.interp(times, reached_s, lon)], axis=1)
