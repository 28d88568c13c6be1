"""Places for simulated vans to call at, and the quickest ways between them."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from boundfor.messages.errors import BoundforError
from boundfor.replay.routes import STOP_EVERY_M, STOP_S
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.geo.streets import Floats, Ints, StreetMap

DEPOT = 0  # the address of the depot
_MOST_ADDRESSES = 120
_FURTHEST_M = 5000  # from the depot
_TOP_SPEED_M_S = 11  # over any stretch of street
_APART_M = 400  # at least, so that a halt at one address is not taken for a call at the next


class Leg(NamedTuple):
    after_s: Floats  # [points] since it began
    points: Floats  # [points, 2] of (lat, lon)


class Addresses:
    """A depot and its customers, numbered from 0. Every street can be driven both ways, so each can reach the rest."""

    def __init__(self, streets: StreetMap, rng: np.random.Generator) -> None:
        self._points = streets.nodes.astype(np.float64)
        graph = _seconds_along_edges(streets)
        self._nodes = self._spread_out(_by_appeal(streets, graph, rng)) if len(streets) else []
        if len(self._nodes) < 2:
            raise BoundforError("too few vehicles share streets in the model's trips, so there is nothing to simulate")
        # From each address to each node: the time, and the node before it on the way.
        self._seconds, self._previous = dijkstra(graph, directed=False, indices=self._nodes, return_predecessors=True)
        self.drive_s: Floats = self._seconds[:, self._nodes]  # from each address to each

    def position(self, address: int) -> tuple[float, float]:
        lat, lon = self._points[self._nodes[address]].round(6).tolist()
        return lat, lon

    def leg(self, origin: int, destination: int) -> Leg:
        path = [self._nodes[origin]]
        while path[-1] != self._nodes[destination]:
            path.append(self._previous.item(destination, path[-1]))
        to_go_s = self._seconds[destination, path]
        return Leg(to_go_s[0] - to_go_s, self._points[path])

    def _spread_out(self, nodes: Ints) -> list[int]:
        """The first of these nodes, for the depot, and then the first of those around it that are well apart."""
        lat, lon = self._points[nodes].T
        nodes = nodes[haversine_m(lat[0], lon[0], lat, lon) <= _FURTHEST_M]
        chosen: list[int] = []
        while len(nodes) and len(chosen) < _MOST_ADDRESSES:
            chosen.append(nodes.item(0))
            lat, lon = self._points[nodes].T
            nodes = nodes[haversine_m(lat[0], lon[0], lat, lon) >= _APART_M]
        return chosen


def _seconds_along_edges(streets: StreetMap) -> csr_array:
    lat, lon = streets.nodes.astype(np.float64).T
    start, end = streets.edges.astype(np.int32).T
    metres = haversine_m(lat[start], lon[start], lat[end], lon[end]) + 1  # an edge of no length would be no edge
    waiting_s = metres / STOP_EVERY_M * STOP_S  # at lights, on average
    seconds = metres / np.minimum(streets.speed_m_s, _TOP_SPEED_M_S) + waiting_s
    return csr_array((seconds, (start, end)), shape=(len(lat), len(lat)))


def _by_appeal(streets: StreetMap, graph: csr_array, rng: np.random.Generator) -> Ints:
    """The nodes of the largest connected part of the map, in a random order that favours the ends of trips."""
    _, part = connected_components(graph, directed=False)
    nodes = np.flatnonzero(part == np.bincount(part).argmax())
    appeal = (streets.destinations[nodes] + 1.0) ** 2
    return nodes[(rng.exponential(size=len(nodes)) / appeal).argsort()]
