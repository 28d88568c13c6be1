"""A street graph learned from trips. It holds only what several vehicles share, so that no one vehicle shows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, haversine_m, wrap_lon
from boundfor.tracks.trip import CADENCE_S

CELL_M = 50
MIN_VEHICLES = 4  # on a street, and at an origin or a destination
MAX_EDGES = 30_000  # the busiest are kept; twice this many nodes still fit 16 bits
SPEEDS_M_S = (1, 45)  # slower is standing still; faster is a GPS jump
BATCH_TRIPS = 2000  # also the most that are read of one vehicle
COLUMN_BITS = 20

Ticks = NDArray[np.float64]  # [ticks, 2] of (lat, lon)
Keys = NDArray[np.int64]
Sums = tuple[Keys, NDArray[np.float64]]  # distinct keys in order, and [keys, n] sums for them


@dataclass(frozen=True)
class StreetMap:
    """Every count is of vehicles, so a route does not stand out however often one vehicle drives it."""

    nodes: NDArray[np.float32]  # [nodes, 2] of (lat, lon)
    origins: NDArray[np.uint16]  # vehicles that began a trip at each node
    destinations: NDArray[np.uint16]
    edges: NDArray[np.uint16]  # [edges, 2] of (from, to)
    trips: NDArray[np.uint16]  # vehicles that drove each edge; trips, in bundles of release 0.1
    speed_m_s: NDArray[np.float16]

    @classmethod
    def learn(cls, fleet: Iterable[Iterable[Ticks]]) -> Self:
        """From the trips of each vehicle. Empty if too few vehicles share a street."""
        cells = _summed(np.empty(0, np.int64), np.empty((0, 5)))
        links = _summed(np.empty(0, np.int64), np.empty((0, 2)))
        for batch, vehicle in _batches(fleet):
            more_cells, more_links = _survey(batch, np.array(vehicle))
            cells = _added(cells, more_cells)
            links = _added(links, more_links)

        vehicles, pace = links[1].T
        kept = np.sort(np.argsort(-vehicles, kind="stable")[: min(MAX_EDGES, int((vehicles >= MIN_VEHICLES).sum()))])
        keys, edges = np.unique(_ends(links[0][kept]), return_inverse=True)
        weight, lat, lon, origins, destinations = cells[1][cells[0].searchsorted(keys)].T
        return cls(
            nodes=np.stack([lat / weight, lon / weight], axis=1).astype(np.float32),
            origins=_shared(origins),
            destinations=_shared(destinations),
            edges=edges.reshape(-1, 2).astype(np.uint16),
            trips=_shared(vehicles[kept]),
            speed_m_s=(vehicles[kept] / pace[kept]).astype(np.float16),
        )

    def __len__(self) -> int:
        return len(self.edges)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {field.name: np.ascontiguousarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        if missing := [field.name for field in fields(cls) if field.name not in arrays]:
            raise BoundforError(f"the street map is damaged: it lacks {', '.join(missing)}")
        streets = cls(**{field.name: arrays[field.name] for field in fields(cls)})
        nodes = streets.origins.size
        edges = streets.trips.size
        shapes = [(nodes, 2), (nodes,), (nodes,), (edges, 2), (edges,), (edges,)]
        if [array.shape for array in streets.to_arrays().values()] != shapes or (streets.edges >= nodes).any():
            raise BoundforError("the street map is damaged: its nodes and edges do not match")
        return streets


def _batches(fleet: Iterable[Iterable[Ticks]]) -> Iterator[tuple[list[Ticks], list[int]]]:
    """Trips, and the number of each one's vehicle. A vehicle is never split, so the batches' sums can be added."""
    batch = list[Ticks]()
    vehicle = list[int]()
    for number, trips in enumerate(fleet):
        batch += islice((ticks for ticks in trips if len(ticks) > 1 and np.isfinite(ticks).all()), BATCH_TRIPS)
        vehicle += [number] * (len(batch) - len(vehicle))
        if len(batch) >= BATCH_TRIPS:
            yield batch, vehicle
            batch = []
            vehicle = []
    if batch:
        yield batch, vehicle


def _survey(batch: list[Ticks], vehicle: Keys) -> tuple[Sums, Sums]:
    """Sums by cell (weight, lat, lon, origins, destinations) and by link between cells (vehicles, seconds a metre)."""
    lat, lon = np.concatenate(batch).T
    sizes = np.array([len(ticks) for ticks in batch])
    last = sizes.cumsum() - 1
    step_m = np.append(haversine_m(lat[:-1], lon[:-1], lat[1:], lon[1:]), 0)
    driven = step_m <= SPEEDS_M_S[1] * CADENCE_S
    driven[last] = False

    # Walk each step in strides of half a cell at most, so that no cell on the way is missed.
    strides = np.where(driven, step_m // (CELL_M / 2) + 1, 1).astype(np.int64)
    tick = np.repeat(np.arange(len(lat)), strides)
    at_tick = strides.cumsum() - strides
    along = (np.arange(len(tick)) - at_tick[tick]) / strides[tick]
    walk_lat = lat[tick] + along * np.diff(lat, append=0)[tick]
    walk_lon = wrap_lon(lon[tick] + along * wrap_lon(np.diff(lon, append=0))[tick])
    row, column = _cell(walk_lat, walk_lon)
    cell = row << COLUMN_BITS | column

    weight = np.where(along == 0, 1, 0.05)  # ticks lie on the street; the strides between them cut corners
    by_cell = np.stack([weight, weight * walk_lat, weight * walk_lon, 0 * weight, 0 * weight], axis=1)
    by_cell[at_tick[last - sizes + 1], 3] = by_cell[at_tick[last], 4] = 1

    crossing = np.flatnonzero((cell[:-1] != cell[1:]) & driven[tick[:-1]])
    link = (cell[crossing] << 2 | row[crossing + 1] - row[crossing] + 1) << COLUMN_BITS | column[crossing + 1]
    pace = 1 / np.clip(step_m[tick[crossing]] / CADENCE_S, *SPEEDS_M_S)

    # However often a vehicle passes, it counts once.
    driver = np.repeat(vehicle, sizes)[tick]
    cell, by_cell = _summed_by_vehicle(cell, driver, by_cell)
    by_cell[:, :3] /= np.maximum(by_cell[:, :1], 1)
    by_cell[:, 3:] = by_cell[:, 3:] > 0
    link, by_link = _summed_by_vehicle(link, driver[crossing], np.stack([np.ones(len(link)), pace], axis=1))
    return _summed(cell, by_cell), _summed(link, by_link / by_link[:, :1])


def _cell(lat: NDArray[np.float64], lon: NDArray[np.float64]) -> tuple[Keys, Keys]:
    """Rows of equal height, each cut into square cells, so that one grid serves the whole globe."""
    degrees = CELL_M / METRES_PER_DEGREE
    row = np.floor((lat + 90) / degrees)
    column = (lon + 180) / degrees * np.abs(np.cos(np.radians(row * degrees - 90)))
    return row.astype(np.int64), column.astype(np.int64)


def _ends(links: Keys) -> Keys:
    """[links, 2] of the cells that links lead from and to."""
    start = links >> COLUMN_BITS + 2
    row = (start >> COLUMN_BITS) + (links >> COLUMN_BITS & 3) - 1
    return np.stack([start, row << COLUMN_BITS | links & (1 << COLUMN_BITS) - 1], axis=1)


def _summed(keys: Keys, values: NDArray[np.float64]) -> Sums:
    distinct, index = np.unique(keys, return_inverse=True)
    return distinct, np.stack([np.bincount(index, column, len(distinct)) for column in values.T], axis=1, dtype=float)


def _summed_by_vehicle(keys: Keys, vehicle: Keys, values: NDArray[np.float64]) -> Sums:
    """A row for each key and vehicle, so keys repeat."""
    distinct, index = np.unique(keys, return_inverse=True)
    pairs, sums = _summed(index << 32 | vehicle, values)
    return distinct[pairs >> 32], sums


def _added(a: Sums, b: Sums) -> Sums:
    return _summed(np.concatenate([a[0], b[0]]), np.concatenate([a[1], b[1]]))


def _shared(vehicles: NDArray[np.float64]) -> NDArray[np.uint16]:
    return np.where(vehicles >= MIN_VEHICLES, np.minimum(vehicles, np.iinfo(np.uint16).max), 0).astype(np.uint16)
