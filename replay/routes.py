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
SHORTEST_M = 500
USUAL_M = 2500  # in a straight line
WRONG_WAY_COST = 30
STOP_EVERY_M = 1000
STOP_S = 20  # lights and queues


@dataclass(frozen=True)
class Routes:
    points: NDArray[np.float64]  # [samples, 2] of (lat, lon) every SAMPLE_S; a route's longitudes are unwrapped
    first: NDArray[np.int64]  # each route's first and last row in `points`
    last: NDArray[np.int64]


def plan_routes(streets: StreetMap, rng: np.random.Generator) -> Routes:
    routes = _routes(streets, rng) if len(streets) else []
    if not routes:
        raise BoundforError("too few vehicles share streets in the model's trips, so there is nothing to simulate")
    sizes = np.array([len(route) for route in routes])
    return Routes(np.concatenate(routes), sizes.cumsum() - sizes, sizes.cumsum() - 1)


def _routes(streets: StreetMap, rng: np.random.Generator) -> list[NDArray[np.float64]]:
    lat, lon = streets.nodes.astype(np.float64).T
    start, end = streets.edges.astype(np.int32).T
    trips = streets.trips.astype(np.float64)
    speed = streets.speed_m_s.astype(np.float64)
    cost = (haversine_m(lat[start], lon[start], lat[end], lon[end]) + 1) / np.sqrt(speed) / trips**0.3
    forwards = csr_array((cost, (start, end)), shape=(len(lat), len(lat)))
    graph = forwards + WRONG_WAY_COST * (forwards.T - forwards.T.multiply(forwards > 0))
    traffic = np.bincount(start, trips, len(lat)) + np.bincount(end, trips, len(lat))
    node_speed = (np.bincount(start, trips * speed, len(lat)) + np.bincount(end, trips * speed, len(lat))) / traffic
    anywhere = 10 * traffic / traffic.sum()  # ten trips' worth, for a map with no popular places

    routes = []
    origins = streets.origins + anywhere
    for origin in rng.choice(len(lat), ORIGINS, p=origins / origins.sum()).tolist():
        previous = dijkstra(graph, indices=origin, return_predecessors=True)[1]
        away_m = haversine_m(lat[origin], lon[origin], lat, lon)
        appeal = (streets.destinations + anywhere) * (previous >= 0) * (away_m > SHORTEST_M) / (away_m + USUAL_M)
        if not appeal.any():
            continue
        before = previous.tolist()
        for destination in rng.choice(len(lat), ROUTES_AN_ORIGIN, p=appeal / appeal.sum()).tolist():
            backwards = [destination]
            while backwards[-1] != origin:
                backwards.append(before[backwards[-1]])
            path = np.array(backwards[::-1])
            routes.append(_driven(lat[path], lon[path], node_speed[path], rng))
    return routes


def _driven(
    lat: NDArray[np.float64], lon: NDArray[np.float64], speed_m_s: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.float64]:
    lon = lon[0] + wrap_lon(lon - lon[0])
    metres = haversine_m(lat[:-1], lon[:-1], lat[1:], lon[1:])
    stops_s = (rng.random(len(metres)) < metres / STOP_EVERY_M) * rng.exponential(STOP_S, len(metres))
    reached_s = np.append(0, np.cumsum(metres / speed_m_s[1:] + stops_s))
    times = np.arange(0, reached_s[-1] + SAMPLE_S, SAMPLE_S)
    return np.stack([np.interp(times, reached_s, lat), np.interp(times, reached_s, lon)], axis=1)
