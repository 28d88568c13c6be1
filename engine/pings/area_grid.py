"""Where a trained model's area is, by cell, so that a ping can be routed without being projected."""

from math import floor

from boundfor.models.forecast.predictor import Predictor
from boundfor.tracks.fix import UNITS, Fix

# Where a tick lies. As bits, these say whether the trained model is asked, and whether memory must be.
INSIDE = 1
OUTSIDE = 2
EDGE = INSIDE | OUTSIDE

_COARSE_BITS = 23  # a fix's units in about 0.8 degrees
_FINE = 256  # cells to a degree
_COLUMNS = 360 * _FINE + 1
_BLOCK = 16  # cells to its side
_MAX_CELLS = 200_000

Cell = tuple[int, int]  # row and column


class AreaGrid:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._is_near: dict[Cell, bool] = {}  # by coarse cell
        self._blocks: dict[Cell, int] = {}
        self._sides: dict[int, int] = {}  # by a cell's number, which is quicker to look up than a pair

    def is_near(self, fix: Fix) -> bool:
        """Whether any of the area may lie in the fix's coarse cell, or in one next to it."""
        cell = (fix.lat >> _COARSE_BITS, fix.lon >> _COARSE_BITS)
        near = self._is_near.get(cell)
        if near is None:
            south, west = (((n - 1) << _COARSE_BITS) / UNITS for n in cell)
            north, east = (((n + 2) << _COARSE_BITS) / UNITS for n in cell)
            near = self._predictor.covers_box(west, south, east, north) is not False
            self._is_near[cell] = near
        return near

    def side_of(self, lat: float, lon: float) -> int:
        row = floor(lat * _FINE)
        column = floor(lon * _FINE)
        number = row * _COLUMNS + column
        side = self._sides.get(number)
        if side is None:
            side = self._find_side(row, column)
            self._sides[number] = side
        return side

    def _find_side(self, row: int, column: int) -> int:
        """Works out a cell's side. Most cells share that of their block."""
        if len(self._sides) >= _MAX_CELLS:
            self._sides.clear()
            self._blocks.clear()
        block = (row // _BLOCK, column // _BLOCK)
        if block not in self._blocks:
            self._blocks[block] = self._ask(block, _BLOCK / _FINE)
        side = self._blocks[block]
        return self._ask((row, column), 1 / _FINE) if side == EDGE else side

    def _ask(self, cell: Cell, degrees: float) -> int:
        south, west = (n * degrees for n in cell)
        north, east = ((n + 1) * degrees for n in cell)
        covered = self._predictor.covers_box(west, south, east, north)
        if covered is None:
            return EDGE
        return INSIDE if covered else OUTSIDE
