"""Where a model works: its flat map, the cells that it covers and its grid of regions, all found from trips."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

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


@dataclass(frozen=True)
class Area:
    lat: float
    lon: float
    unit_m: float  # 1 km for a city's taxis. Networks measure in it, so the same ones suit bicycles and lorries.
    west: float  # the square that the grid divides, in units
    south: float
    side: float
    q1: int  # the grid has 2^q1 regions a side
    cover: list[int]  # in order

    @classmethod
    def learn(cls, origins: Floats, ends: Floats, q1: int) -> Self:
        both = np.concatenate([origins, ends])
        lat, lon = centre_of(both[:, 0], both[:, 1])
        typical_m = max(float(np.median(haversine_m(*origins.T, *ends.T))), 300)
        unit_m = 1000 * 2.0 ** round(math.log2(typical_m / 1000 / UNITS_A_TRIP))
        xy = Projection(lat, lon).to_metres(both[:, 0], both[:, 1]) / unit_m
        low, high = np.quantile(xy[len(origins) :], [0.005, 0.995], axis=0)
        side = float((high - low).max()) + 1
        west, south = ((low + high - side) / 2).tolist()
        cells, counts = np.unique(_cover_cells(xy), return_counts=True)
        around = np.arange(-COVER_MARGIN, COVER_MARGIN + 1)
        busy = cells[counts >= min(max(3, COVER_SHARE * len(xy)), counts.max())]
        cover = np.unique(busy[:, None, None] + (around[:, None] << 20) + around)
        return cls(lat, lon, unit_m, west, south, side, q1, cover.tolist())

    @property
    def regions(self) -> int:
        return 1 << 2 * self.q1

    def project(self, lat: Floats, lon: Floats) -> Points:
        return (self._projection.to_metres(lat, lon) / self.unit_m).astype(np.float32)

    def degrees(self, xy: Points | Floats) -> Floats:
        return self._projection.to_degrees(xy.astype(np.float64) * self.unit_m)

    def covers(self, xy: Points) -> Mask:
        cells = _cover_cells(xy)
        return np.asarray(self._cover.take(self._cover.searchsorted(cells), mode="clip") == cells)

    def covers_box(self, west: float, south: float, east: float, north: float) -> bool | None:
        """True if it covers all of the box, False if none of it, and otherwise None."""
        lat, lon = np.meshgrid(np.linspace(south, north, 3).clip(-90, 90), np.linspace(west, east, 3))
        xy = self.project(lat.ravel(), lon.ravel())
        margin = np.ptp(xy, axis=0).max() / 10  # its sides bend on the map
        low, high = np.floor(np.stack([xy.min(0) - margin, xy.max(0) + margin]) / COVER_CELL)
        column = self._cover + (1 << 19) >> 20
        cells = np.column_stack([column, self._cover - (column << 20)])
        count = int(((low <= cells) & (cells <= high)).all(1).sum())
        return True if count == (high - low + 1).prod() else None if count else False

    def cell(self, xy: Points, level: int) -> Ints:
        """(column, row) on the square's grid of 2^level a side. A point outside belongs to the nearest cell."""
        share = (xy.astype(np.float64) - (self.west, self.south)) / self.side
        return np.asarray(np.floor(share * 2**level).clip(0, 2**level - 1), np.int64)

    def region(self, xy: Points) -> Ints:
        cell = self.cell(xy, self.q1)
        return cell[..., 1] << self.q1 | cell[..., 0]

    def region_bounds(self) -> Floats:
        """[regions, 4] of west, south, east, north. Across the 180th meridian, west is greater than east."""
        row, column = np.divmod(np.arange(self.regions), 2**self.q1)
        west, south, east, north = (
            self.degrees(np.stack([column + x, row + y], 1) * self.side / 2**self.q1 + (self.west, self.south))
            for x, y in ((0, 0.5), (0.5, 0), (1, 0.5), (0.5, 1))
        )
        return np.stack([west[:, 1], south[:, 0], east[:, 1], north[:, 0]], axis=1)

    @cached_property
    def _projection(self) -> Projection:
        return Projection(self.lat, self.lon)

    @cached_property
    def _cover(self) -> Ints:
        return np.array(self.cover, np.int64)


def _cover_cells(xy: Points | Floats) -> Ints:
    cell = np.floor(xy / COVER_CELL).astype(np.int64)
    return (cell[:, 0] << 20) + cell[:, 1]
