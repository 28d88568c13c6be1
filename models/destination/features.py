"""What the default network is given of a trip: numbers that describe its motion, and rows of its embedding tables.

Training and serving both use these, and they need no torch.
"""

from typing import Any, NamedTuple

import numpy as np

from boundfor.models.bundle import Arrays
from boundfor.models.destination.area import Points
from boundfor.models.destination.context import IDS, MINUTE, MINUTES_A_DAY, day_and_minute
from boundfor.models.destination.model import Setting
from boundfor.models.ragged import Waves, firsts, spans
from boundfor.models.serving import Ints

WINDOW = 4  # ticks under the backward GRU
TRAIL = 12  # positions kept
LAGS = np.array([1, 4, TRAIL])  # ticks over which moves are measured
SCALES = np.array([[0.05], [0.2], [0.5], [1]], np.float32)  # of those moves, and of the move from the origin
MOTION = 3 + 3 * len(SCALES)  # numbers for each tick: its place, its count, and three for each move
PLENTY = 100_000  # trips. With fewer the network would overfit, so it is regularised more.

# The facts of a trip are one row: its ticks so far, its origin, what the network is told of its outset, and its trail.
COUNT = slice(0, 1)
ORIGIN = slice(1, 3)
OUTSET = slice(3, 7)
FACTS = OUTSET.stop + 2 * TRAIL
_TRAIL = slice(OUTSET.stop, FACTS)
OUTSET_WIDTH = OUTSET.stop - OUTSET.start  # the origin's place, and the time of day as a point on a circle

BLANK = 0  # the row of either table that stands in for a dropped lookup

# A grid of unit cells and two deeper levels of its quadtree, the deeper ones split again by heading. Cells share
# rows by hashing, so the tables have one size for any area.
TICK_SIDES = np.array([1, 1 / 2, 1 / 8], np.float32)
TICK_HEADINGS = np.array([0, 611_953, 611_953])
TICK_SIZES = np.array([1024, 8192, 24_576])
TICK_ROWS = 1 + int(TICK_SIZES.sum())
STILL = 0.02  # units: a shorter move has no heading
_NO_HEADING = 8  # after the eight octants

ORIGIN_SIDES = np.array([1 / 2, 1 / 8], np.float32)
START_SIZES = np.array([1024, 4096, 48, 7, 48])  # two origin cells, half hour, weekday, hour by weekend or not
START_ROWS = 1 + int(START_SIZES.sum())
ORIGIN_LOOKUPS = len(ORIGIN_SIDES)  # the first so many of a trip's start rows are of its origin
_SATURDAY = 5
_COLUMN_PRIME = 7919
_ROW_PRIME = 104_729

_TICK_FIRSTS = 1 + firsts(TICK_SIZES)
_START_FIRSTS = 1 + firsts(START_SIZES)
_TRAIL_STEPS = np.arange(-TRAIL, 0)
_HEADING_LAG = 2
# How far back the positions lie that a tick is compared with: itself, the lags, the origin, and one for its heading.
_LOOKED_BACK = np.array([0, *LAGS, 0, _HEADING_LAG])
_AT_ORIGIN = 1 + len(LAGS)  # this one is filled in apart


class Ticks(NamedTuple):
    """Some trips' next ticks, laid out as `waves`."""

    waves: Waves
    here: Points
    so_far: Points  # [ticks, 1] ticks of the trip so far
    motion: Points
    rows: Ints
    facts: Points  # [trips, FACTS] after the ticks


def scarcity(setting: Setting) -> float:
    """How much more to regularise: 1 with plenty of trips, and more with fewer."""
    return float(max(1, PLENTY / setting.trips) ** 0.3)


def constants(setting: Setting) -> Arrays:
    """What the network holds beside its weights."""
    dropout = min(0.2 * scarcity(setting), 0.9)
    numbers = {"cell_dropout": dropout, "start_dropout": min(1.5 * dropout, 1), "typical_ticks": setting.typical_ticks}
    return {name: np.array(number, np.float32) for name, number in numbers.items()}


def first_facts(origins: Points, context: Ints) -> Points:
    """The facts of trips that have yet to be given their first tick, which is at `origins`."""
    angle = context[:, MINUTE] * (2 * np.pi / MINUTES_A_DAY)
    count = np.zeros_like(angle)
    outset = [_place(origins), np.sin(angle), np.cos(angle)]
    return np.concatenate([count, origins, *outset, np.tile(origins, TRAIL)], axis=1, dtype=np.float32)


def next_ticks(facts: Points, xy: Points, lengths: Ints) -> Ticks:
    """Describes the next ticks of the trips that have these facts. `xy` has `lengths` positions for each trip."""
    waves = Waves(lengths)

    # 1. Each trip's trail and then its new positions, end to end. As one complex number, a position is quicker to move.
    ends = (lengths + TRAIL).cumsum()
    begin = ends - lengths
    track = np.empty(ends[-1], np.complex64)
    track[begin[:, None] + _TRAIL_STEPS] = facts[:, _TRAIL].view(np.complex64)
    track[spans(begin, lengths)] = xy.view(np.complex64)[:, 0]

    # 2. Each tick's moves from earlier positions.
    earlier = track[(begin[waves.row] + waves.step)[:, None] - _LOOKED_BACK]
    earlier[:, _AT_ORIGIN] = facts[waves.row, ORIGIN].view(np.complex64)[:, 0]
    here = earlier[:, :1].copy().view(np.float32)
    all_moves = (earlier[:, :1] - earlier[:, 1:]).view(np.float32).reshape(len(here), -1, 2)
    moves = squashed(all_moves[:, :-1], SCALES).reshape(len(here), -1)
    heading_move = all_moves[:, -1]
    count = facts[waves.row, COUNT] + (waves.step[:, None] + 1).astype(np.float32)
    motion = np.concatenate([_place(here), moves, np.log(count) / 2 - 1.5], axis=1)

    # 3. The facts afterwards.
    after = facts.copy()
    after[:, COUNT.start] += lengths
    after[:, _TRAIL] = track[ends[:, None] + _TRAIL_STEPS].view(np.float32)
    return Ticks(waves, here, count, motion, _tick_rows(here, heading_move), after)


def squashed(moves: Points, scale: Any) -> Points:
    """[..., 2] -> [..., 3]: the move with its length made logarithmic, and that length."""
    east = moves[..., :1]
    north = moves[..., 1:]
    result = np.empty((*moves.shape[:-1], 3), np.float32)
    length = np.sqrt(east * east + north * north) + 1e-6
    log_length = np.log1p(length / scale)
    result[..., :2] = moves * (log_length / length)
    result[..., 2:] = log_length
    return result


def _place(xy: Points) -> Points:
    """A position as an input, with far ones drawn in."""
    return np.asarray(np.arcsinh(xy / 3) * 1.5)


def _tick_rows(xy: Points, move: Points) -> Ints:
    """[ticks, 3] rows of the table of cells, for ticks at `xy` that have just made `move`."""
    east, north = move.T
    octant = 4 * (east > 0) + 2 * (north > 0) + (abs(east) > abs(north))
    heading = np.where(east * east + north * north < STILL**2, _NO_HEADING, octant)
    return np.asarray((_hashed(xy, TICK_SIDES) + heading[:, None] * TICK_HEADINGS) % TICK_SIZES + _TICK_FIRSTS)


def start_rows(origins: Points, context: Ints) -> Ints:
    """Each trip's rows in the table of starts: its origin's cells, its time, and its ids, which come last there."""
    day, minute = day_and_minute(context)
    half_hour = minute // 30
    hour_by_weekend = (day >= _SATURDAY) * 24 + minute // 60
    keys = np.concatenate([_hashed(origins, ORIGIN_SIDES), half_hour, day, hour_by_weekend], axis=1)
    return np.concatenate([keys % START_SIZES + _START_FIRSTS, START_ROWS + context[:, IDS]], axis=1)


def _hashed(xy: Points, sides: Points) -> Ints:
    """[points, sides] a hash of each point's cell, on grids whose cells have these sides."""
    cell = np.floor(xy[:, :, None] / sides).astype(np.int64)
    return np.asarray(cell[:, 0] * _COLUMN_PRIME + cell[:, 1] * _ROW_PRIME)
