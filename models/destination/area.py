"""Where a model works: its flat map, the cells that it covers and its grid of regions, all found from trips."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from boundfor.models.serving import Floats, Ints, Mask
from boundfor.tracks.geo.distances import haversine_m
from boundfor.tracks.geo.projection import Projection, centre_of

Points = NDArray[np.float32]  # [..., 2] east and north of the centre, in the area's units

UNITS_A_TRIP = 2.4  # between the ends of the median trip, give or take the rounding of the unit
COVER_CELL = 4  # units
COVER_MARGIN = 3  # cells around those where trips begin or end
COVER_SHARE = 2e-4  # of all beginnings and ends, for a cell to count
COVER_LEAST = 3  # and the fewest of them
SHORTEST_TYPICAL_M = 300  # of the median trip, so that a fleet of round trips still has a unit
GRID_QUANTILES = (0.005, 0.995)  # of the ends, each way, between which the grid lies
_DEEPEST_LEVEL = 10  # of the quadtree. Points outside the grid may share a cell at any level.
_ROW_BITS = 20  # a covered cell's number is its column shifted by so many bits, plus its row. Either may be negative.


class _Group(NamedTuple):
    """The points in one cell of a quadtree."""

    numbers: Ints
    level: int

    @property
    def crowding(self) -> int:
        """How many of them a split might part from the first."""
        return len(self.numbers) - 1 if self.level < _DEEPEST_LEVEL else 0


@dataclass(frozen=True)
class Area:
    """A flat map round a centre, with the cells that a model covers and its grid of regions."""

    lat: float
    lon: float
    unit_m: float  # 1 km for a city's taxis. Networks measure in it, so the same ones suit bicycles and lorries.
    west: float  # the square that the grid divides, in units
    south: float
    side: float
    q1: int  # the grid has 2^q1 regions a side
    cover: list[int]  # the numbers of the covered cells, in order

    @classmethod
    def learn(cls, origins: Floats, ends: Floats, q1: int) -> Self:
        both = np.concatenate([origins, ends])
        lat, lon = centre_of(both[:, 0], both[:, 1])
        typical_m = max(float(np.median(haversine_m(*origins.T, *ends.T))), SHORTEST_TYPICAL_M)
        unit_m = 1000 * 2.0 ** round(math.log2(typical_m / 1000 / UNITS_A_TRIP))
        xy = Projection(lat, lon).to_metres(both[:, 0], both[:, 1]) / unit_m
        low, high = np.quantile(xy[len(origins) :], GRID_QUANTILES, axis=0)
        side = float((high - low).max()) + 1
        west, south = ((low + high - side) / 2).tolist()
        return cls(lat, lon, unit_m, west, south, side, q1, _cover_of(xy).tolist())

    @property
    def regions(self) -> int:
        return 1 << (2 * self.q1)

    def project(self, lat: Floats, lon: Floats) -> Points:
        return (self._projection.to_metres(lat, lon) / self.unit_m).astype(np.float32)

    def degrees(self, xy: Points | Floats) -> Floats:
        return self._projection.to_degrees(xy.astype(np.float64) * self.unit_m)

    def covers(self, xy: Points) -> Mask:
        cells = _cover_cells(xy)
        return np.asarray(self._cover.take(self._cover.searchsorted(cells), mode="clip") == cells)

    def covers_box(self, west: float, south: float, east: float, north: float) -> bool | None:
        """Whether the area covers a box: True if it covers all of it, False if none of it, and otherwise None."""
        lat, lon = np.meshgrid(np.linspace(south, north, 3).clip(-90, 90), np.linspace(west, east, 3))
        xy = self.project(lat.ravel(), lon.ravel())
        margin = np.ptp(xy, axis=0).max() / 10  # its sides bend on the map
        low, high = np.floor(np.stack([xy.min(0) - margin, xy.max(0) + margin]) / COVER_CELL)
        column = (self._cover + (1 << (_ROW_BITS - 1))) >> _ROW_BITS  # rounded, as a negative row borrows from it
        row = self._cover - (column << _ROW_BITS)
        cells = np.column_stack([column, row])
        covered = int(((low <= cells) & (cells <= high)).all(1).sum())
        if covered == (high - low + 1).prod():
            return True
        return None if covered else False

    def cell(self, xy: Points, level: int) -> Ints:
        """(column, row) on the square's grid of 2^level a side. A point outside belongs to the nearest cell."""
        share = (xy.astype(np.float64) - (self.west, self.south)) / self.side
        return np.asarray(np.floor(share * 2**level).clip(0, 2**level - 1), np.int64)

    def region(self, xy: Points) -> Ints:
        cell = self.cell(xy, self.q1)
        column = cell[..., 0]
        row = cell[..., 1]
        return (row << self.q1) | column

    def groups_of(self, xy: Points, most: int) -> list[Ints]:
        """The points' numbers in up to `most` groups, which are the cells of a quadtree, in its order."""
        groups = [_Group(np.arange(len(xy)), level=0)]
        while True:
            fullest = int(np.argmax([group.crowding for group in groups]))
            numbers, level = groups[fullest]
            cells, quarter = np.unique(self.cell(xy[numbers], level + 1), axis=0, return_inverse=True)
            if not groups[fullest].crowding or len(groups) - 1 + len(cells) > most:
                return [group.numbers for group in groups]
            groups[fullest : fullest + 1] = [_Group(numbers[quarter == each], level + 1) for each in range(len(cells))]

    def region_bounds(self) -> Floats:
        """[regions, 4] of west, south, east, north. Across the 180th meridian, west is greater than east."""
        row, column = np.divmod(np.arange(self.regions), 2**self.q1)

        def degrees_at(across: float, up: float) -> Floats:
            """[2, regions] lat, lon of the point that lies these shares of the way across and up each region."""
            xy = np.stack([column + across, row + up], 1) * self.side / 2**self.q1 + (self.west, self.south)
            return self.degrees(xy).T

        _, west = degrees_at(0, 0.5)
        south, _ = degrees_at(0.5, 0)
        _, east = degrees_at(1, 0.5)
        north, _ = degrees_at(0.5, 1)
        return np.stack([west, south, east, north], axis=1)

    @cached_property
    def _projection(self) -> Projection:
        return Projection(self.lat, self.lon)

    @cached_property
    def _cover(self) -> Ints:
        return np.array(self.cover, np.int64)


def _cover_of(xy: Floats) -> Ints:
    """The cells in which enough of these points lie, and those around them."""
    cells, counts = np.unique(_cover_cells(xy), return_counts=True)
    enough = min(max(COVER_LEAST, COVER_SHARE * len(xy)), counts.max())
    busy = cells[counts >= enough]
    around = np.arange(-COVER_MARGIN, COVER_MARGIN + 1)
    return np.unique(busy[:, None, None] + (around[:, None] << _ROW_BITS) + around)


def _cover_cells(xy: Points | Floats) -> Ints:
    cell = np.floor(xy / COVER_CELL).astype(np.int64)
    return (cell[:, 0] << _ROW_BITS) + cell[:, 1]
