"""How people have travelled through each spot: where the rail lines are, and where buses stop."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from boundfor.models.mode.stretches import MODES, UNLABELLED, Stretches
from boundfor.models.serving import Ints

# A spot is a cell with a class. Three kinds have one class alone, two have classes of speed, and the last of heading.
CELLS_PER_DEGREE = np.array([3600, 900, 225, 1800, 450, 900])
SPEEDS_M_S = (0.7, 2.2, 6, 12)
VOTES = len(CELLS_PER_DEGREE) * len(MODES)
_HEADINGS = 8  # and one more class, for standing still

# A spot's number holds, from its highest bits down: its kind, row, column and class. A user's number may lie above.
_COLUMN_SHIFT = 4
_ROW_SHIFT = 25
_KIND_SHIFT = 45
_SPOT_BITS = 48
_USER_BITS = 15


def spots_of(fixes: Stretches) -> Ints:
    """[kinds, fixes] the numbers of the spots that each fix is in."""
    move, seconds = fixes.moves()
    speed = np.digitize(abs(move) / np.maximum(seconds, 1), SPEEDS_M_S)
    compass_point = np.round(np.angle(move) * (_HEADINGS / 2) / np.pi).astype(np.int64) % _HEADINGS
    heading = np.where(speed > 0, compass_point, _HEADINGS)
    no_class = np.zeros_like(speed)
    classes = np.stack([no_class, no_class, no_class, speed, speed, heading])
    kind = np.arange(len(classes))[:, None]
    row = np.outer(CELLS_PER_DEGREE, fixes.lat + 90).astype(np.int64)
    column = np.outer(CELLS_PER_DEGREE, fixes.lon + 180).astype(np.int64)
    return np.asarray((kind << _KIND_SHIFT) | (row << _ROW_SHIFT) | (column << _COLUMN_SHIFT) | classes)


def owned(spots: Ints, user: Ints) -> Ints:
    """The spots' numbers with their users' added, so that each user's votes are kept apart."""
    return ((user % (1 << _USER_BITS)) << _SPOT_BITS) | spots


@dataclass(frozen=True)
class Places:
    """The votes for each mode in each spot."""

    spots: Ints  # sorted
    votes: NDArray[np.uint16]  # [spots, modes]

    @classmethod
    def of_each_user(cls, trips: Stretches) -> Self:
        """Each user's votes, in `owned` spots. They grow with the logarithm of the trips, so no commute dominates."""
        labelled = trips.mode != UNLABELLED
        mode = trips.mode[labelled]
        trip = trips.row[labelled]
        spots = []
        votes = []
        for of_one_kind in owned(spots_of(trips), trips.user[trips.row])[:, labelled]:
            distinct, spot = np.unique(of_one_kind, return_inverse=True)
            # A trip counts once for a spot and a mode, however many fixes it has there.
            visits = np.sort((spot * len(MODES) + mode) * len(trips) + trip)
            visits = visits[np.diff(visits, prepend=-1) > 0]
            counts = np.bincount(visits // len(trips), minlength=len(distinct) * len(MODES))
            spots.append(distinct)
            votes.append(np.log2(1 + counts).round().reshape(-1, len(MODES)))
        return cls._summed(np.concatenate(spots), np.concatenate(votes))

    def pooled(self) -> Self:
        """With all users' votes for a spot added up."""
        return self._summed(self.spots % (1 << _SPOT_BITS), self.votes)

    def __add__(self, other: Self) -> Self:
        return self._summed(np.append(self.spots, other.spots), np.concatenate([self.votes, other.votes]))

    def at(self, spots: Ints) -> NDArray[np.float32]:
        """[fixes, VOTES] the votes in each fix's spots: 0 in one that nobody has been in."""
        found = np.minimum(self.spots.searchsorted(spots), len(self.spots) - 1)
        votes = self.votes.take(found.T, axis=0) * (self.spots[found] == spots).T[..., None]
        return np.asarray(votes.reshape(-1, VOTES), np.float32)

    @classmethod
    def _summed(cls, spots: Ints, votes: NDArray[np.generic]) -> Self:
        distinct, spot = np.unique(spots, return_inverse=True)
        sums = np.stack([np.bincount(spot, column) for column in votes.T], axis=1)
        return cls(distinct, np.minimum(sums, np.iinfo(np.uint16).max).astype(np.uint16))
