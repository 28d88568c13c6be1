"""The stations that a model knows, numbered from 1, with their links and distances. Number 0 is any other."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import coo_array, csgraph, eye_array
from torch import Tensor

from boundfor.messages.errors import BoundforError
from boundfor.models.serving import Floats, Ints
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.transit.history import UNKNOWN, Stations
from boundfor.tracks.transit.network import MAX_STATIONS, StationNetwork

NEIGHBOURS = 4  # each station is joined to so many of the nearest, where only places are given
FAR = 10.0  # stands in for a distance that is not known


@dataclass(frozen=True)
class Graph:
    names: list[str]
    links: Ints  # [links, 2]
    places: Floats  # [size, 2] lat, lon, or NaN
    flows: NDArray[np.int32]  # [size, size] the journeys from each station to each, in training

    @classmethod
    def of(cls, network: StationNetwork, used: Iterable[str]) -> Self:
        names = sorted({*network.stations(), *used})
        if not 2 <= len(names) <= MAX_STATIONS:
            raise BoundforError(f"a model takes 2 to {MAX_STATIONS:,} stations, and there are {len(names):,}")
        numbers = {name: number for number, name in enumerate(names, 1)}
        nowhere = (np.nan, np.nan)
        places = np.array([nowhere, *(network.places.get(name, nowhere) for name in names)])
        if network.links:
            links = np.array([(numbers[one], numbers[other]) for one, other in network.links], np.int64)
        else:
            links = _links_to_nearest(places)
        links = links[links[:, 0] != links[:, 1]]
        links = np.unique(np.sort(links, axis=1), axis=0)  # each once, whichever way round it was given
        return cls(names, links, places, np.zeros((len(places), len(places)), np.int32))

    @property
    def size(self) -> int:
        return len(self.names) + 1

    def numbering(self, stations: Stations) -> Ints:
        """The number of each code that a history can hold."""
        numbers = {name: number for number, name in enumerate(self.names, 1)}
        of_no_station = [0] * (UNKNOWN + 1)  # the codes below the first station's
        return np.array(of_no_station + [numbers.get(name, 0) for name in stations.codes])

    def adjacency(self) -> coo_array:
        start, end = np.concatenate([self.links, self.links[:, ::-1]]).T.astype(np.int32)
        return coo_array((np.ones(len(start), np.float32), (start, end)), (self.size, self.size))

    def convolution(self) -> Tensor:
        """Kipf and Welling's D^-1/2 (A + I) D^-1/2, sparse."""
        looped = (self.adjacency() + eye_array(self.size)).tocoo()
        scale = looped.sum(axis=1) ** -0.5
        values = torch.tensor(scale[looped.row] * scale[looped.col], dtype=torch.float32)
        return torch.sparse_coo_tensor(
            torch.tensor(np.array(looped.coords)), values, looped.shape, check_invariants=True
        ).coalesce()

    def distances(self) -> Tensor:
        """[size, size] in usual steps between stations: as the crow flies if places are known, else along links."""
        apart = _metres_apart(self.places)
        to_nearest = apart[np.isfinite(apart).any(axis=1)].min(axis=1)
        if len(to_nearest):
            apart /= max(1, np.median(to_nearest))
        else:
            apart = csgraph.shortest_path(self.adjacency(), unweighted=True)
        apart[~np.isfinite(apart)] = FAR
        np.fill_diagonal(apart, 0)
        apart[0, 0] = FAR  # two unknown stations need not be the same
        return torch.tensor(apart, dtype=torch.float32)


def spread(convolution: Tensor, x: Tensor) -> Tensor:
    """[n, stations, channels]: each station's values, mixed with those of its neighbours."""
    mixed: Tensor = torch.sparse.mm(convolution, x.transpose(0, 1).flatten(1))
    return mixed.view(len(mixed), len(x), -1).transpose(0, 1)


def _links_to_nearest(places: Floats) -> Ints:
    """[links, 2] from each station that has a place to the nearest few."""
    metres = _metres_apart(places)
    nearest = metres.argsort(axis=1, kind="stable")[:, :NEIGHBOURS]
    is_placed = np.isfinite(np.take_along_axis(metres, nearest, axis=1))
    stations, _ = is_placed.nonzero()
    return np.column_stack([stations, nearest[is_placed]])


def _metres_apart(places: Floats) -> NDArray[np.float32]:
    """[size, size] metres between stations: infinite from a station to itself, and to one with no place."""
    metres = np.array([haversine_m(lat, lon, *places.T) for lat, lon in places], np.float32)
    np.fill_diagonal(metres, np.inf)
    return np.nan_to_num(metres, copy=False, nan=np.inf, posinf=np.inf)
