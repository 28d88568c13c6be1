"""How people have travelled through each spot: where the rail lines are, and where buses stop."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from boundfor.models.mode.stretches import MODES, UNLABELLED, Stretches
from boundfor.models.serving import Ints

# A spot is a cell, alone or with a class of speed or heading.
CELLS_PER_DEGREE = np.array([3600, 900, 225, 1800, 450, 900])
SPEEDS_M_S = (0.7, 2.2, 6, 12)
VOTES = len(CELLS_PER_DEGREE) * len(MODES)
_SPOT_BITS = 48
_USER_BITS = 15


def spots_of(fixes: Stretches) -> Ints:
    """[kinds, fixes]"""
    move, seconds = fixes.moves()
    speed = np.digitize(abs(move) / np.maximum(seconds, 1), SPEEDS_M_S)
    heading = np.where(speed > 0, np.round(np.angle(move) * 4 / np.pi).astype(np.int64) % 8, 8)
    classes = np.stack([0 * speed, 0 * speed, 0 * speed, speed, speed, heading])
    row, column = (np.outer(CELLS_PER_DEGREE, x).astype(np.int64) for x in (fixes.lat + 90, fixes.lon + 180))
    return np.asarray(np.arange(len(classes))[:, None] << 45 | row << 25 | column << 4 | classes)


def owned(spots: Ints, user: Ints) -> Ints:
    return (user % (1 << _USER_BITS)) << _SPOT_BITS | spots


@dataclass(frozen=True)
class Places:
    spots: Ints  # sorted
    votes: NDArray[np.uint16]  # [spots, modes]

    @classmethod
    def of_each_user(cls, trips: Stretches) -> Self:
        """Keyed by `owned`. A user's votes grow with the logarithm of their trips, so that no commute dominates."""
        spots = spots_of(trips)
        known = trips.mode != UNLABELLED
        parts = []
        for kind in owned(spots, trips.user[trips.row])[:, known]:
            distinct, spot = np.unique(kind, return_inverse=True)
            visits = np.sort((spot * len(MODES) + trips.mode[known]) * len(trips) + trips.row[known])
            counts = np.bincount(
                visits[np.diff(visits, prepend=-1) > 0] // len(trips), None, len(distinct) * len(MODES)
            )
            parts.append((distinct, np.log2(1 + counts).round().reshape(-1, len(MODES))))
        return cls._summed(*map(np.concatenate, zip(*parts, strict=True)))

    def pooled(self) -> Self:
        return self._summed(self.spots % (1 << _SPOT_BITS), self.votes)

    def __add__(self, other: Self) -> Self:
        return self._summed(np.append(self.spots, other.spots), np.concatenate([self.votes, other.votes]))

    def at(self, spots: Ints) -> NDArray[np.float32]:
        """[fixes, VOTES]"""
        found = np.minimum(self.spots.searchsorted(spots), len(self.spots) - 1)
        votes = self.votes.take(found.T, axis=0) * (self.spots[found] == spots).T[..., None]
        return np.asarray(votes.reshape(-1, VOTES), np.float32)

    @classmethod
    def _summed(cls, spots: Ints, votes: NDArray[np.generic]) -> Self:
        distinct, spot = np.unique(spots, return_inverse=True)
        sums = np.stack([np.bincount(spot, column) for column in votes.T], axis=1)
        return cls(distinct, np.minimum(sums, np.iinfo(np.uint16).max).astype(np.uint16))
