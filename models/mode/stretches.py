"""Stretches of track, end to end in arrays: trips, the legs of one mode in them, and the protocol's segments."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from boundfor.models.ragged import firsts, spans
from boundfor.models.serving import Floats, Ints, Mask
from boundfor.tracks.geo.distances import METRES_PER_DEGREE, wrap_lon

MODES = ("walk", "bike", "bus", "car", "rail")
UNLABELLED = -1
LEAST_FIXES = 10  # in a segment
MOST_FIXES = 200
PAPER_CADENCES_S = (10, 20, 30)
TIME_BITS = 40  # of a key that sorts by a stretch or a user first, and then by time


@dataclass(frozen=True)
class Stretches:
    """The first four columns have a value for each fix, and the last two for each stretch."""

    ts_ms: Ints  # [fixes]
    lat: Floats
    lon: Floats
    mode: NDArray[np.int8]  # an index into MODES, or UNLABELLED
    lengths: Ints  # [stretches] each 1 or more
    user: Ints

    @classmethod
    def joined(cls, parts: Sequence["Stretches"]) -> "Stretches":
        return cls(*(np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(cls)))

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def first(self) -> Ints:
        """Each stretch's first fix."""
        return firsts(self.lengths)

    @property
    def last(self) -> Ints:
        """Each stretch's last fix."""
        return self.first + self.lengths - 1

    @cached_property
    def row(self) -> Ints:
        """Each fix's stretch."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def place(self) -> Ints:
        """How many fixes of its stretch come before each fix."""
        return np.arange(len(self.row)) - self.first[self.row]

    @cached_property
    def clock_ms(self) -> Ints:
        """Each fix's time on a clock that rises through all the stretches, so that one search serves them all."""
        return (self.row << TIME_BITS) + self.ts_ms - self.ts_ms[self.first][self.row]

    def before(self, lag: int) -> Ints:
        """For each fix, the one `lag` earlier, or else the first of its stretch."""
        return np.arange(len(self.row)) - np.minimum(self.place, lag)

    def moves(self, lag: int = 1) -> tuple[NDArray[np.complex128], Floats]:
        """From `before(lag)` to each fix: metres east + i north, and seconds."""
        since = self.before(lag)
        east = wrap_lon(self.lon - self.lon[since]) * np.cos(np.radians(self.lat))
        move = np.asarray(METRES_PER_DEGREE * (east + 1j * (self.lat - self.lat[since])), np.complex128)
        return move, (self.ts_ms - self.ts_ms[since]) / 1000

    def cut(self, begin: Ints, lengths: Ints) -> "Stretches":
        """New stretches, each of so many fixes from one of these."""
        return self._of(spans(begin, lengths), lengths, self.user[self.row[begin]])

    def pick(self, rows: Ints | Mask | slice) -> "Stretches":
        """Some of the stretches, whole."""
        return self.cut(self.first[rows], self.lengths[rows])

    def keep(self, fixes: Mask) -> "Stretches":
        """Every stretch, with only these of its fixes."""
        return self._of(np.flatnonzero(fixes), np.bincount(self.row[fixes], minlength=len(self)), self.user)

    def on_grid(self, step_s: float | Floats, origin_ms: Ints | None = None) -> Mask:
        """The first fix in each step of time since its stretch's origin, by default the first fix."""
        origin_ms = self.ts_ms[self.first] if origin_ms is None else origin_ms
        step_ms = np.broadcast_to(np.round(step_s * 1000).astype(np.int64), len(self))
        steps = (self.ts_ms - origin_ms[self.row]) // step_ms[self.row]
        return np.asarray((self.place == 0) | (steps != np.roll(steps, 1)))

    def sampled(self, step_s: float | Floats) -> "Stretches":
        """With only the first fix in each step of time. The step is the same for all, or given for each stretch."""
        return self.keep(self.on_grid(step_s))

    def spaced(self, cadence_s: int) -> "Stretches":
        """Thinned as in the paper: each fix kept is the first that is `cadence_s` or more after the one before."""
        if not cadence_s:
            return self
        following = self.clock_ms.searchsorted(self.clock_ms + 1000 * cadence_s)
        kept = np.zeros(len(following), np.bool_)
        at = 0
        while at < len(kept):
            kept[at] = True
            at = following.item(at)
        return self.keep(kept)

    def legs(self) -> tuple[Ints, Ints]:
        """The first fix and the length of each run of one labelled mode."""
        begin = np.flatnonzero((self.place == 0) | (self.mode != np.roll(self.mode, 1)))
        labelled = self.mode[begin] != UNLABELLED
        return begin[labelled], np.diff(begin, append=len(self.mode))[labelled]

    def segments(self, cadence_s: int) -> "Stretches":
        """The legs at a cadence (0: as recorded), cut every 200 fixes. Pieces of under 10 are left out."""
        legs = self.cut(*self.legs()).spaced(cadence_s)
        begin = np.flatnonzero(legs.place % MOST_FIXES == 0)
        lengths = np.diff(begin, append=len(legs.mode))
        long_enough = lengths >= LEAST_FIXES
        return legs.cut(begin[long_enough], lengths[long_enough])

    def mixed_segments(self) -> "Stretches":
        """The segments at all of the paper's cadences, for one model to learn from."""
        return self.joined([self.segments(cadence_s) for cadence_s in PAPER_CADENCES_S])

    def _of(self, at: Ints, lengths: Ints, user: Ints) -> "Stretches":
        return Stretches(self.ts_ms[at], self.lat[at], self.lon[at], self.mode[at], lengths, user)
