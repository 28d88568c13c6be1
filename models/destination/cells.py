"""Which rows of the default model's embedding tables a position, a heading or a trip's start stands for."""

import numpy as np

from boundfor.models.destination.area import Points
from boundfor.models.destination.context import MINUTES_A_DAY
from boundfor.models.ragged import firsts
from boundfor.models.serving import Ints

BLANK = 0  # the row of either table that stands in for a dropped lookup

# A grid of unit cells and two deeper levels of its quadtree, the deeper ones split again by heading. Cells share
# rows by hashing, so the tables have one size for any area.
TICK_SIDES = np.array([1, 1 / 2, 1 / 8], np.float32)
TICK_HEADINGS = np.array([0, 611_953, 611_953])
TICK_SIZES = np.array([1024, 8192, 24_576])
TICK_ROWS = 1 + int(TICK_SIZES.sum())
STILL = 0.02  # units: a shorter move has no heading

ORIGIN_SIDES = np.array([1 / 2, 1 / 8], np.float32)
START_SIZES = np.array([1024, 4096, 48, 7, 48])  # two origin cells, half hour, weekday, hour by weekend or not
START_ROWS = 1 + int(START_SIZES.sum())


def tick_rows(xy: Points, move: Points) -> Ints:
    east, north = move.T
    octant = 4 * (east > 0) + 2 * (north > 0) + (abs(east) > abs(north))
    heading = np.where(east * east + north * north < STILL**2, 8, octant)
    return _stacked(_hashed(xy, TICK_SIDES) + heading[:, None] * TICK_HEADINGS, TICK_SIZES)


def start_rows(origins: Points, context: Ints) -> Ints:
    """The origin's cells, the time, and then the vocabulary's rows, which come after all others in the table."""
    day, minute = np.divmod(context[:, :1], MINUTES_A_DAY)
    keys = np.concatenate([_hashed(origins, ORIGIN_SIDES), minute // 30, day, (day > 4) * 24 + minute // 60], axis=1)
    return np.concatenate([_stacked(keys, START_SIZES), START_ROWS + context[:, 1:]], axis=1)


def _hashed(xy: Points, sides: Points) -> Ints:
    cell = np.floor(xy[:, :, None] / sides).astype(np.int64)
    return np.asarray(cell[:, 0] * 7919 + cell[:, 1] * 104_729)


def _stacked(keys: Ints, sizes: Ints) -> Ints:
    return keys % sizes + firsts(sizes) + 1
