"""Geohash cells of six characters, as rows and columns: 611 m high, and 1,222 m wide at the equator."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from boundfor.tracks.geo.distances import HALF_TURN

Ints = NDArray[np.int64]
Whole = TypeVar("Whole", int, Ints)

BITS = 15  # of a row, and of a column
SIDE = 1 << BITS
CELL_DEGREES = np.array([180, 360]) / SIDE

_POLE = HALF_TURN // 2
_HALF = SIDE // 2
_ALPHABET = np.frombuffer(b"0123456789bcdefghjkmnpqrstuvwxyz", "S1")
_LETTERS = 6
_BIT_VALUES = (16, 8, 4, 2, 1)  # of the five bits of a letter


def cell_of(lat: Whole, lon: Whole) -> tuple[Whole, Whole]:
    """Row north of the equator and column east of Greenwich, from a fix's units. 90° N and 180° E lie in the last."""
    row = lat * _HALF // _POLE - (lat == _POLE)
    column = lon * _HALF // HALF_TURN - (lon == HALF_TURN)
    return row, column


def wrapped(cells: Ints) -> Ints:
    """[..., 2] cells, or moves between cells, with columns taken the short way round the globe."""
    return np.stack([cells[..., 0], (cells[..., 1] + _HALF) % SIDE - _HALF], axis=-1)


def joined(cells: Ints) -> Ints:
    """One number for each cell or move."""
    return (cells[..., 0] << (BITS + 1)) + cells[..., 1]


def exists(cells: Ints) -> NDArray[np.bool_]:
    """Whether each cell is on the globe, and not beyond a pole."""
    return (cells[..., 0] >= -_HALF) & (cells[..., 0] < _HALF)


def centres(cells: Ints) -> NDArray[np.float64]:
    """[..., 2] of (lat, lon)."""
    return np.asarray((cells + 0.5) * CELL_DEGREES)


def names(cells: Ints) -> NDArray[np.str_]:
    """Each cell's geohash: the bits of its column and its row in turn, highest first, five to a letter."""
    column_and_row = cells[..., None, ::-1] + _HALF  # counted from the south-west corner
    shifts = np.arange(BITS)[::-1, None]
    bits = (column_and_row >> shifts) & 1  # [..., BITS, 2]
    letters = _ALPHABET[bits.reshape(*cells.shape[:-1], _LETTERS, len(_BIT_VALUES)) @ _BIT_VALUES]
    return np.asarray(letters.view(f"S{_LETTERS}")[..., 0], np.str_)
