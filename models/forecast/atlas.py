"""The ids of candidates and regions: a trained model's own numbers, or else cells of worldwide grids."""

import math
from typing import NamedTuple, Self

import numpy as np

from boundfor.models.compiling.compiled import inner
from boundfor.models.serving import Floats
from boundfor.tracks.geo.distances import wrap_lon

WEST, SOUTH, EAST, NORTH = range(4)  # the columns of bounds
_FAR = 180  # degrees


class Atlas(NamedTuple):
    """What a trained model has numbered."""

    places: Floats  # [candidates, 2] lat, lon
    region_bounds: Floats  # [regions, 4] row by row, from the south-west
    # The same with longitudes east of `lon`, and with no outer edge: an end outside counts for the nearest region.
    region_reaches: Floats
    lon: float

    @classmethod
    def of(cls, places: Floats, region_bounds: Floats, lon: float) -> Self:
        """`lon` is that of the model's middle."""
        side = math.isqrt(len(region_bounds))
        reaches = region_bounds.reshape(side, side, 4).copy()
        reaches[..., [WEST, EAST]] = wrap_lon(reaches[..., [WEST, EAST]] - lon)
        reaches[:, 0, WEST] -= _FAR
        reaches[0, :, SOUTH] -= _FAR
        reaches[:, -1, EAST] += _FAR
        reaches[-1, :, NORTH] += _FAR
        return cls(places, region_bounds, reaches.reshape(-1, 4), lon)


NO_ATLAS = Atlas(np.empty((0, 2)), np.empty((0, 4)), np.empty((0, 4)), 0.0)


class Cell(NamedTuple):
    id: int  # the same for every fleet, and under 2^53
    west: float
    south: float
    east: float
    north: float


@inner
def cell_at(lat: float, lon: float, level: int) -> Cell:
    """The cell that holds a point, in the grid whose cells are 360 / 2^level degrees high.

    Rows nearer the poles have fewer columns, so that cells are about square.
    """
    turn = 1 << level  # cells round the equator
    height = 360 / turn
    row = min(int((lat + 90) / height), turn // 2 - 1)
    south = row * height - 90
    columns = max(round(turn * math.cos(math.radians(south + height / 2))), 1)
    column = min(int((lon + 180) / 360 * columns), columns - 1)
    west = column * 360 / columns - 180
    east = (column + 1) * 360 / columns - 180
    return Cell(((turn | row) << level) + column, west, south, east, south + height)
