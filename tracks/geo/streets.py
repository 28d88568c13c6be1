"""A street graph learned from trips. It holds only what several vehicles share, so that no one vehicle shows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from boundfor.messages.errors import BoundforError
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, haversine_m, wrap_lon

CELL_M = 50
MIN_VEHICLES = 4  # on a street, and at an origin or a destination
MAX_EDGES = 30_000  # the busiest are kept; twice this many nodes still fit 16 bits
SLOWEST_M_S = 1  # slower is standing still
FASTEST_M_S = 45  # faster is a GPS jump
BATCH_TRIPS = 2000  # also the most that are read of one vehicle
BETWEEN_TICKS_WEIGHT = 0.05  # in placing a node: ticks lie on the street, and the points between them cut corners

# A cell's key is its row, then its column. A link's is the cell that it leaves, the change of row plus 1, and the
# column that it enters.
COLUMN_BITS = 20
_ROW_CHANGE_BITS = 2
_VEHICLE_BITS = 32

Ticks = NDArray[np.float64]  # [ticks, 2] of (lat, lon)
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


class _Sums(NamedTuple):
    """Columns of numbers, summed by cell or by link.

    A cell's are: weight, weighted latitude, weighted longitude, origins and destinations.
    A link's are: vehicles, and their seconds a metre.
    """

    keys: Ints  # distinct, and in order
    values: Floats  # [keys, columns]

    @classmethod
    def of(cls, keys: Ints, values: Floats) -> "_Sums":
        distinct, index = np.unique(keys, return_inverse=True)
        columns = [np.bincount(index, column, len(distinct)) for column in values.T]
        return cls(distinct, np.stack(columns, axis=1, dtype=float))

    @classmethod
    def empty(cls, columns: int) -> "_Sums":
        return cls(np.empty(0, np.int64), np.empty((0, columns)))

    def plus(self, other: "_Sums") -> "_Sums":
        return self.of(np.concatenate([self.keys, other.keys]), np.concatenate([self.values, other.values]))


@dataclass(frozen=True)
class StreetMap:
    """Nodes, and one-way edges between them.

    Every count is of vehicles, so a route does not stand out however often one vehicle drives it.
    """

    nodes: NDArray[np.float32]  # [nodes, 2] of (lat, lon)
    origins: NDArray[np.uint16]  # vehicles that began a trip at each node
    destinations: NDArray[np.uint16]
    edges: NDArray[np.uint16]  # [edges, 2] of (from, to)
    trips: NDArray[np.uint16]  # vehicles that drove each edge; trips, in bundles of release 0.1
    speed_m_s: NDArray[np.float16]

    @classmethod
    def learn(cls, fleet: Iterable[Iterable[Ticks]], cadence_s: float) -> Self:
        """The map of each vehicle's trips, with ticks `cadence_s` apart. Empty if too few vehicles share a street."""
        cells = _Sums.empty(columns=5)
        links = _Sums.empty(columns=2)
        for trips, vehicle_numbers in _batches(fleet):
            walk = _Walk.along(trips, np.array(vehicle_numbers), cadence_s)
            cells = cells.plus(walk.cell_sums())
            links = links.plus(walk.link_sums())

        vehicles, pace = links.values.T
        shared_links = int((vehicles >= MIN_VEHICLES).sum())
        busiest_first = np.argsort(-vehicles, kind="stable")
        kept = np.sort(busiest_first[: min(MAX_EDGES, shared_links)])
        node_cells, edges = np.unique(_ends(links.keys[kept]), return_inverse=True)
        weight, lat, lon, origins, destinations = cells.values[cells.keys.searchsorted(node_cells)].T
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
        missing = [field.name for field in fields(cls) if field.name not in arrays]
        if missing:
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
    batch: list[Ticks] = []
    vehicles: list[int] = []
    for number, trips in enumerate(fleet):
        usable = (ticks for ticks in trips if len(ticks) > 1 and np.isfinite(ticks).all())
        for ticks in islice(usable, BATCH_TRIPS):
            batch.append(ticks)
            vehicles.append(number)
        if len(batch) >= BATCH_TRIPS:
            yield batch, vehicles
            batch = []
            vehicles = []
    if batch:
        yield batch, vehicles


@dataclass(frozen=True)
class _Walk:
    """Points along some trips, at each tick and at most half a cell apart, so that no cell on the way is missed."""

    lat: Floats  # [points]
    lon: Floats
    row: Ints
    column: Ints
    vehicle: Ints
    is_tick: NDArray[np.bool_]
    is_driven: NDArray[np.bool_]  # whether the way on from it is neither a GPS jump nor the start of another trip
    speed_m_s: Floats
    origins: Ints  # [trips] the point at which each begins
    destinations: Ints

    @classmethod
    def along(cls, trips: list[Ticks], vehicles: Ints, cadence_s: float) -> Self:
        lat, lon = np.concatenate(trips).T
        lengths = np.array([len(ticks) for ticks in trips])
        last_ticks = lengths.cumsum() - 1
        step_m = np.append(haversine_m(lat[:-1], lon[:-1], lat[1:], lon[1:]), 0)
        is_driven = step_m <= FASTEST_M_S * cadence_s
        is_driven[last_ticks] = False

        strides = np.where(is_driven, step_m // (CELL_M / 2) + 1, 1).astype(np.int64)  # from each tick to the next
        tick = np.repeat(np.arange(len(lat)), strides)  # of each point, the last one that it has reached
        point_of_tick = strides.cumsum() - strides
        share_of_step = (np.arange(len(tick)) - point_of_tick[tick]) / strides[tick]
        point_lat = lat[tick] + share_of_step * np.diff(lat, append=0)[tick]
        point_lon = wrap_lon(lon[tick] + share_of_step * wrap_lon(np.diff(lon, append=0))[tick])
        row, column = _row_and_column(point_lat, point_lon)
        return cls(
            lat=point_lat,
            lon=point_lon,
            row=row,
            column=column,
            vehicle=np.repeat(vehicles, lengths)[tick],
            is_tick=share_of_step == 0,
            is_driven=is_driven[tick],
            speed_m_s=step_m[tick] / cadence_s,
            origins=point_of_tick[last_ticks - lengths + 1],
            destinations=point_of_tick[last_ticks],
        )

    def cell_sums(self) -> _Sums:
        """The sums of each cell. However often a vehicle passes, it counts once at most."""
        weight = np.where(self.is_tick, 1, BETWEEN_TICKS_WEIGHT)
        is_origin = np.bincount(self.origins, minlength=len(weight))
        is_destination = np.bincount(self.destinations, minlength=len(weight))
        values = np.stack([weight, weight * self.lat, weight * self.lon, is_origin, is_destination], axis=1)
        cells, sums = _summed_by_vehicle(_cell_key(self.row, self.column), self.vehicle, values)
        weighted, trip_ends = np.hsplit(sums, [3])
        total_weight = weighted[:, :1]
        return _Sums.of(cells, np.hstack([weighted / np.maximum(total_weight, 1), trip_ends > 0]))

    def link_sums(self) -> _Sums:
        """The sums of each link from a cell to the next. A vehicle counts once, with its mean pace."""
        cell = _cell_key(self.row, self.column)
        leaving = np.flatnonzero((cell[:-1] != cell[1:]) & self.is_driven[:-1])
        row_change = self.row[leaving + 1] - self.row[leaving]
        link = ((cell[leaving] << _ROW_CHANGE_BITS) | (row_change + 1)) << COLUMN_BITS | self.column[leaving + 1]
        pace = 1 / np.clip(self.speed_m_s[leaving], SLOWEST_M_S, FASTEST_M_S)
        links, sums = _summed_by_vehicle(link, self.vehicle[leaving], np.stack([np.ones(len(link)), pace], axis=1))
        passings = sums[:, :1]
        return _Sums.of(links, sums / passings)


def _row_and_column(lat: Floats, lon: Floats) -> tuple[Ints, Ints]:
    """Each point's cell. Rows are of equal height and cut into squares, so that one grid serves the whole globe."""
    degrees = CELL_M / METRES_PER_DEGREE
    row = np.floor((lat + 90) / degrees)
    column = (lon + 180) / degrees * np.abs(np.cos(np.radians(row * degrees - 90)))
    return row.astype(np.int64), column.astype(np.int64)


def _cell_key(row: Ints, column: Ints) -> Ints:
    return (row << COLUMN_BITS) | column


def _ends(links: Ints) -> Ints:
    """[links, 2] of the cells that links lead from and to."""
    rest, column = np.divmod(links, 1 << COLUMN_BITS)
    start, row_change_plus_1 = np.divmod(rest, 1 << _ROW_CHANGE_BITS)
    row = (start >> COLUMN_BITS) + row_change_plus_1 - 1
    return np.stack([start, _cell_key(row, column)], axis=1)


def _summed_by_vehicle(keys: Ints, vehicle: Ints, values: Floats) -> tuple[Ints, Floats]:
    """Keys and sums, with a row for each key and vehicle, so keys repeat."""
    distinct, index = np.unique(keys, return_inverse=True)
    pairs, sums = _Sums.of((index << _VEHICLE_BITS) | vehicle, values)
    return distinct[pairs >> _VEHICLE_BITS], sums


def _shared(vehicles: Floats) -> NDArray[np.uint16]:
    """Counts of vehicles as they are stored: 0 where there are too few to hide one."""
    return np.where(vehicles >= MIN_VEHICLES, np.minimum(vehicles, np.iinfo(np.uint16).max), 0).astype(np.uint16)
