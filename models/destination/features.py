"""What the default network is given of a trip: numbers that describe its motion, and rows of its embedding tables.

Training and serving both use these, and they need no torch.
"""

from typing import Any, NamedTuple

import numpy as np

from boundfor.models.bundle import Arrays
from boundfor.models.destination.area import Points
from boundfor.models.destination.context import MINUTES_A_DAY
from boundfor.models.destination.model import Setting
from boundfor.models.ragged import Waves, firsts, spans
from boundfor.models.serving import Ints

WINDOW = 4  # ticks under the backward GRU
TRAIL = 12  # positions kept
LAGS = np.array([1, 4, TRAIL])  # ticks over which moves are measured
SCALES = np.array([[0.05], [0.2], [0.5], [1]], np.float32)  # of those moves, and of the move from the origin
MOTION = 3 + 3 * len(SCALES)
PLENTY = 100_000  # trips. With fewer the network would overfit, so it is regularised more.

# The facts of a trip are one row: its ticks so far, its origin, what the network is told of its outset, and its trail.
COUNT = slice(0, 1)
ORIGIN = slice(1, 3)
OUTSET = slice(3, 7)
FACTS = 7 + 2 * TRAIL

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

_TICK_FIRSTS = 1 + firsts(TICK_SIZES)
_START_FIRSTS = 1 + firsts(START_SIZES)
_TRAIL_STEPS = np.arange(-TRAIL, 0)
_LOOKED_BACK = np.array([0, *LAGS, 0, 2])  # the last but one is for the origin, and the last for the heading


class Ticks(NamedTuple):
    """Some trips' next ticks, laid out as `waves`."""

    waves: Waves
    here: Points
    so_far: Points  # [ticks, 1] ticks of the trip so far
    motion: Points
    rows: Ints
    facts: Points  # [trips, FACTS] after the ticks


def scarcity(setting: Setting) -> float:
    return float(max(1, PLENTY / setting.trips) ** 0.3)


def constants(setting: Setting) -> Arrays:
    """What the network holds beside its weights."""
    dropout = min(0.2 * scarcity(setting), 0.9)
    numbers = {"cell_dropout": dropout, "start_dropout": min(1.5 * dropout, 1), "typical_ticks": setting.typical_ticks}
    return {"places": setting.candidates} | {name: np.array(number, np.float32) for name, number in numbers.items()}


def first_facts(origins: Points, context: Ints) -> Points:
    """Of trips that have yet to be given their first tick, which is at `origins`."""
    angle = context[:, :1] * (2 * np.pi / MINUTES_A_DAY)
    parts = [0 * angle, origins, _place(origins), np.sin(angle), np.cos(angle), np.tile(origins, TRAIL)]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def next_ticks(facts: Points, xy: Points, lengths: Ints) -> Ticks:
    """`xy` has `lengths` positions for each trip. They are laid end to end with the trips' trails."""
    waves = Waves(lengths)
    ends = (lengths + TRAIL).cumsum()
    begin = ends - lengths
    track = np.empty(ends[-1], np.complex64)  # a position as one item is quicker to move
    track[begin[:, None] + _TRAIL_STEPS] = facts[:, OUTSET.stop :].view(np.complex64)
    track[spans(begin, lengths)] = xy.view(np.complex64)[:, 0]
    earlier = track[(begin[waves.row] + waves.step)[:, None] - _LOOKED_BACK]
    earlier[:, -2] = facts[waves.row, ORIGIN].view(np.complex64)[:, 0]
    here = earlier[:, :1].copy().view(np.float32)
    moves = (earlier[:, :1] - earlier[:, 1:]).view(np.float32)
    count = facts[waves.row, COUNT] + (waves.step[:, None] + 1).astype(np.float32)
    parts = [_place(here), squashed(moves[:, :-2].reshape(len(here), -1, 2), SCALES).reshape(len(here), -1)]
    motion = np.concatenate([*parts, np.log(count) / 2 - 1.5], axis=1)
    after = facts.copy()
    trail = track[ends[:, None] + _TRAIL_STEPS]
    after[:, 0] += lengths
    after[:, OUTSET.stop :] = trail.view(np.float32)
    return Ticks(waves, here, count, motion, _tick_rows(here, moves[:, -2:]), after)


def squashed(moves: Points, scale: Any) -> Points:
    """[..., 2] -> [..., 3]: the move with its length made logarithmic, and that length."""
    east = moves[..., :1]
    north = moves[..., 1:]
    result = np.empty((*moves.shape[:-1], 3), np.float32)
    length = np.sqrt(east * east + north * north) + 1e-6
    log_length = result[..., 2:] = np.log1p(length / scale)
    result[..., :2] = moves * (log_length / length)
    return result


def _place(xy: Points) -> Points:
    return np.asarray(np.arcsinh(xy / 3) * 1.5)


def _tick_rows(xy: Points, move: Points) -> Ints:
    east, north = move.T
    octant = 4 * (east > 0) + 2 * (north > 0) + (abs(east) > abs(north))
    heading = np.where(east * east + north * north < STILL**2, 8, octant)
    return np.asarray((_hashed(xy, TICK_SIDES) + heading[:, None] * TICK_HEADINGS) % TICK_SIZES + _TICK_FIRSTS)


def start_rows(origins: Points, context: Ints) -> Ints:
    """The origin's cells, the time, and then the vocabulary's rows, which come after all others in the table."""
    day, minute = np.divmod(context[:, :1], MINUTES_A_DAY)
    keys = np.concatenate([_hashed(origins, ORIGIN_SIDES), minute // 30, day, (day > 4) * 24 + minute // 60], axis=1)
    return np.concatenate([keys % START_SIZES + _START_FIRSTS, START_ROWS + context[:, 1:]], axis=1)


def _hashed(xy: Points, sides: Points) -> Ints:
    cell = np.floor(xy[:, :, None] / sides).astype(np.int64)
    return np.asarray(cell[:, 0] * 7919 + cell[:, 1] * 104_729)
